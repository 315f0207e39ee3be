"""What the design studies found. Every tuple of scores follows the order of `PhantomDesign.targets`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.base.results import Result
from breastiq.base.rows import Cell, Row
from breastiq.observers.fitting import HumanMatch
from breastiq.phantom.design.humans import HumanScore
from breastiq.phantom.score.observer import PhantomObserver
from breastiq.regions.layout import Target

OBSERVER_FILE = "observer.json"


class DesignCandidate(Frozen):
    """Channels or a signal. Only `chosen_match` is on the choosing scans."""

    name: str
    parameters: dict[str, float] = Field(default_factory=dict)
    pc: tuple[Estimate, ...]
    match: HumanMatch | None
    chosen_match: HumanMatch | None
    chosen: bool

    @property
    def label(self) -> str:
        values = ", ".join(f"{name} {value:g}" for name, value in self.parameters.items())
        return f"{self.name} ({values})" if values else self.name


class ParameterCurve(Frozen):
    """(values, targets) proportions correct as one parameter moves away from `held`."""

    channels: str
    parameter: str
    held: float
    values: tuple[float, ...]
    pc: tuple[tuple[float, ...], ...]


class ChannelStudy(Frozen):
    families: tuple[DesignCandidate, ...]
    curves: tuple[ParameterCurve, ...]
    settings_tried: int
    criterion: str | None
    left_out_rmse: float | None
    """The error in a target's score when the channels are tuned on the other targets."""


class Course(Frozen):
    """One target's scores as training changes. `limit` is the last step that stays within `band`."""

    pc: tuple[float, ...]
    band: Estimate
    limit: int

    @property
    def gain(self) -> float:
        return self.pc[-1] - self.pc[0]


class TrainingStudy(Frozen):
    signal: str
    scans: tuple[int, ...]
    courses: tuple[Course, ...]
    close: tuple[int, ...]
    """The fewest scans from which each score stays within 0.02 of that with the most."""
    absent_per_scan: float

    @property
    def needed(self) -> float:
        return float(np.mean([course.limit for course in self.courses]))

    @property
    def finding(self) -> str:
        enough, most = max(self.close), self.scans[-1]
        settled = (
            f"{enough} keep every score within 0.02 of that with {most}"
            if enough < most
            else f"the scores have not settled within 0.02 by {most}"
        )
        return f"{settled}; {self.needed:.1f} by the paper's rule"

    def absent_regions(self, course: Course) -> int:
        return round(course.limit * self.absent_per_scan)

    def present_regions(self, course: Course) -> int:
        return 3 * course.limit


class BiasStudy(Frozen):
    """Scores as 0 to `scans` of the training scans are replaced by those that are read."""

    dose: str
    scans: int
    courses: tuple[Course, ...]


class Repeats(Frozen):
    """One target's scores in separate sets of scans."""

    model: tuple[float, ...]
    human: tuple[float, ...]
    model_sd: float
    human_sd: float | None


class DoseLevel(Frozen):
    dose: str
    mas: float | None
    scans_read: int
    pc: tuple[Estimate, ...]
    human: tuple[float | None, ...]
    human_se: tuple[float | None, ...]
    match: HumanMatch | None


class PhantomDesign(Result):
    """A study that did not run is None or empty, and `not_run` says why."""

    layout_name: str
    targets: tuple[Target, ...]
    simulated_scans: bool
    simulated_readers: bool
    reference: DoseLevel
    """The chosen observer at the dose where it was chosen."""
    reading_scans: int
    choosing_scans: tuple[str, ...]
    scoring_scans: tuple[str, ...]
    observer: PhantomObserver
    signal: str
    tuning: ChannelStudy | None
    signals: tuple[DesignCandidate, ...]
    training: tuple[TrainingStudy, ...]
    bias: tuple[BiasStudy, ...]
    reproducibility: tuple[Repeats, ...]
    doses: tuple[DoseLevel, ...]
    not_run: dict[str, str]
    human_scores: tuple[HumanScore, ...]
    signal_images: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @property
    def readers(self) -> str:
        return "simulated readers" if self.simulated_readers else "readers"

    def summary(self) -> list[Row]:
        return [{"study": study, "finding": finding} for study, finding in self._findings()]

    def _findings(self) -> Iterator[tuple[str, str]]:
        for family in self.tuning.families if self.tuning else ():
            if family.chosen:
                yield "channels", family.label
        yield "expected signal", self.signal
        if match := self.reference.match:
            line = "".join(
                f", {name} {part.value:.2f}"
                for name, part in (("slope", match.slope), ("r", match.correlation))
                if part
            )
            verdict = f"{'within' if match.acceptable else 'outside'} the paper's limits"
            yield f"match to {self.readers}", f"mean error {match.mean_error.value:+.3f}{line}: {verdict}"
        for study in self.training:
            yield f"training scans, {study.signal}", study.finding
        for bias in self.bias:
            gain = np.mean([course.gain for course in bias.courses])
            yield "training bias", f"reading the training scans adds {gain:+.3f} at {bias.dose}"
        if self.reproducibility:
            spread = np.mean([repeats.model_sd for repeats in self.reproducibility])
            yield "reproducibility", f"SD {spread:.3f} over {len(self.reproducibility[0].model)} sets"
        for level in self.doses:
            yield (
                "dose",
                f"mean proportion correct {np.mean([pc.value for pc in level.pc]):.3f} at {level.dose}",
            )
        for name, reason in self.not_run.items():
            yield name, f"not run: {reason}"

    def remarks(self, out: Path | None) -> list[str]:
        return super().remarks(out) + ([f"Observer: {out / OBSERVER_FILE}"] if out else [])

    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = {
            "summary": self.summary(),
            "channels": self.candidate_rows(self.tuning.families if self.tuning else ()),
            "channel_curves": [
                dict[str, Cell]({"channels": curve.channels, "parameter": curve.parameter, "value": value})
                | self._wide(pc)
                for curve in (self.tuning.curves if self.tuning else ())
                for value, pc in zip(curve.values, curve.pc, strict=True)
            ],
            "signals": self.candidate_rows(self.signals),
            "training": self.training_rows(),
            "training_curves": [
                dict[str, Cell]({"signal": study.signal, "scans": scans})
                | self._wide([c.pc[at] for c in study.courses])
                for study in self.training
                for at, scans in enumerate(study.scans)
            ],
            "bias": self.bias_rows(),
            "bias_curves": [
                dict[str, Cell]({"dose": bias.dose, "bias": at / bias.scans})
                | self._wide([c.pc[at] for c in bias.courses])
                for bias in self.bias
                for at in range(bias.scans + 1)
            ],
            "reproducibility": self.reproducibility_rows(),
            "doses": [
                dict[str, Cell]({"dose": level.dose, "mas": level.mas})
                | match_row(level.match)
                | self._wide(level.pc)
                for level in self.doses
            ],
            "human_scores": [dict(score) for score in self.human_scores],
        }
        return {name: rows for name, rows in tables.items() if rows}

    def candidate_rows(self, candidates: Sequence[DesignCandidate]) -> list[Row]:
        return [
            dict[str, Cell]({"name": one.label, "chosen": one.chosen})
            | match_row(one.match)
            | self._wide(one.pc)
            for one in candidates
        ]

    def training_rows(self) -> list[Row]:
        return [
            {
                "signal": study.signal,
                "target": target.name,
                "scans_needed": course.limit,
                "absent_regions": study.absent_regions(course),
                "present_regions": study.present_regions(course),
                "scans_to_be_within_0.02": close,
            }
            for study in self.training
            for target, course, close in zip(self.targets, study.courses, study.close, strict=True)
        ]

    def bias_rows(self) -> list[Row]:
        return [
            {
                "dose": bias.dose,
                "target": target.name,
                "shared_scans_tolerated": course.limit,
                "of": bias.scans,
                "gain_at_full_bias": course.gain,
            }
            for bias in self.bias
            for target, course in zip(self.targets, bias.courses, strict=True)
        ]

    def reproducibility_rows(self) -> list[Row]:
        return [
            {
                "target": target.name,
                "sets": len(repeats.model),
                "model_mean": float(np.mean(repeats.model)),
                "model_sd": repeats.model_sd,
                "reader_sets": len(repeats.human),
                "reader_sd": repeats.human_sd,
            }
            for target, repeats in zip(self.targets, self.reproducibility, strict=False)
        ]

    def _wide(self, scores: Sequence[Cell]) -> dict[str, Cell]:
        return {f"pc_{target.name}": pc for target, pc in zip(self.targets, scores, strict=True)}


def match_row(match: HumanMatch | None) -> dict[str, Cell]:
    columns = ("mean_error", "slope", "correlation", "acceptable")
    return {column: getattr(match, column) for column in columns} if match else {}
