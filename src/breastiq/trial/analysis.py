"""From stored cases to a trial's findings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.memory import memory_bytes, require_memory
from breastiq.base.progress import announce, track
from breastiq.base.threads import thread_imap
from breastiq.observers.sweep import Sweep
from breastiq.regions.planes import middle_planes
from breastiq.spectra.beta import BetaFit, estimate_beta
from breastiq.stats.comparison import difference_of
from breastiq.stats.detection import Analysis, analyse
from breastiq.stats.intervals import proportion_interval
from breastiq.stats.localisation import lroc_area
from breastiq.stats.scores import Floats, Scores
from breastiq.trial import choices, summaries
from breastiq.trial.breasts import techniques
from breastiq.trial.cases import Classes, StoredCases
from breastiq.trial.design import Condition
from breastiq.trial.observers import REFIT, Variant
from breastiq.trial.result import (
    ClassResult,
    ConditionDifference,
    ConditionResult,
    ObserverScore,
    ParameterSweep,
    Prediction,
)
from breastiq.trial.roster import Role, Roster

Output = TypeVar("Output")
_IMAGES_IN_MEMORY_BYTES = 2e9
_FEWEST_IN_A_CLASS = 10


@dataclass(frozen=True)
class _Read:
    """What is kept of a condition once its images are let go. `spectrum` may say why there is none."""

    condition: Condition
    reading: Sweep
    spectrum: BetaFit | str
    examples: NDArray[Any]


class Analyser:
    """Reads a study's cases, a few conditions at a time."""

    def __init__(self, stored: StoredCases, roster: Roster) -> None:
        self._study, self._roster, self._cases = (study := stored.study), roster, stored
        self._techniques = [techniques(stored.recipe, number) for number in range(len(stored.recipe.systems))]
        self._readers = study.readers_pc()
        cases = sum(part.count for pair in study.cases.sets().values() for part in pair)
        # Training may copy the images, so each pixel counts twice.
        self._condition_bytes = 8 * cases * study.region.pixels**2 * max(p.images for p in study.planes)
        require_memory(self._condition_bytes, "The images of one condition", "Use fewer cases or pixels.")

    def findings(self) -> dict[str, Any]:
        """The fields of `TrialResult` that come from the images."""
        tuned = self._tune()
        panel = [*self._roster.variants, *(best for best, _ in tuned.values())]
        read = self._each(lambda condition: self._read(condition, panel), "Reading conditions")
        announce("Fitting observers")
        chosen = self._roster.given | self._refit(read)
        chosen |= {(name + REFIT, plane): tuned[name][0] for name, plane in chosen if name in tuned}
        prediction = self._predict(read)
        scoring = thread_imap(lambda found: self._score(found, chosen), read)
        scored = list(track(scoring, "Estimating intervals", len(read)))
        conditions = [self._describe(index, read[index], scores) for index, scores in enumerate(scored)]
        analyses = [{name: found for name, (found, _) in scores.items()} for scores in scored]
        reasons = dict.fromkeys(found.spectrum for found in read if isinstance(found.spectrum, str))
        return {
            "conditions": conditions,
            "comparisons": [
                ConditionDifference(
                    first=conditions[first].name,
                    second=conditions[second].name,
                    observers={
                        name: difference_of(found, scored[second][name][0])
                        for name, (found, _) in scored[first].items()
                    },
                )
                for first, second in self._study.pairs()
            ],
            "agreement": choices.agreement(conditions),
            "tuning": [tuning for _, tuning in tuned.values()],
            "prediction": prediction,
            "sweeps": list(summaries.sweeps(self._study, analyses)),
            "published": list(summaries.beside_published(self._study, analyses)),
            "warnings": [f"Beta was not fitted. {reason}" for reason in reasons],
        }

    def _tune(self) -> dict[str, tuple[Variant, ParameterSweep]]:
        """Train on the covariance set and read the training set, or else use the latter's halves."""
        grids = self._roster.tunes

        def sweep(condition: Condition) -> dict[str, Floats]:
            present, absent = held_out = self._classes(condition, "training")
            if self._study.cases.covariance:
                seen = self._classes(condition, "covariance")
            else:
                seen, held_out = (present[::2], absent[::2]), (present[1::2], absent[1::2])
            reading = self._sweep(condition, self._roster.tuning_variants, seen, held_out)
            return {
                name: reading.proportions_correct([one.model for one in grid], self._study.alternatives)
                for name, grid in grids.items()
            }

        sweeps = self._each(sweep, "Tuning observers") if grids else []
        return {name: choices.tuned(name, grids[name], np.array([s[name] for s in sweeps])) for name in grids}

    def _read(self, condition: Condition, panel: list[Variant]) -> _Read:
        groups = {group: self._classes(condition, group) for group in self._study.cases.sets()}
        locate = bool(condition.lesion.place_mm)
        reading = self._sweep(
            condition, panel, groups["training"], groups["test"], groups.get("covariance"), locate=locate
        )
        present, absent = map(middle_planes, groups["test"])
        return _Read(condition, reading, self._spectrum(absent), np.stack([absent[0], present[0]]))

    def _sweep(
        self,
        condition: Condition,
        variants: list[Variant],
        training: Classes,
        test: Classes,
        covariance: Classes | None = None,
        *,
        locate: bool = False,
    ) -> Sweep:
        models, pixel_mm = [variant.model for variant in variants], self._study.region.pixel_mm
        signal = self._cases.signal(condition)
        return Sweep(
            models,
            training,
            test,
            pixel_mm=pixel_mm,
            covariance_from=covariance,
            signal=signal,
            locate=locate,
        )

    def _spectrum(self, absent: NDArray[Any]) -> BetaFit | str:
        options = dict(self._study.spectrum)
        try:
            return estimate_beta(absent[: options.pop("cases")], self._study.region.pixel_mm, **options)
        except InputError as error:
            return str(error)

    def _refit(self, read: list[_Read]) -> dict[Role, Variant]:
        refitted = {}
        for (name, plane), grid in self._roster.fits.items():
            shown = {
                read[i].reading: pc
                for i, pc in self._readers.items()
                if read[i].condition.plane.plane == plane
            }
            refitted[name + REFIT, plane] = choices.refitted(
                grid, list(shown), list(shown.values()), self._study.alternatives
            )
        return refitted

    def _predict(self, read: list[_Read]) -> Prediction | None:
        study, readers = self._study, list(self._readers.values())
        if not study.candidates:
            return None
        readings = {read[index].condition.name: read[index].reading for index in self._readers}
        planes = [read[index].condition.plane.plane for index in self._readers]
        return choices.predict_readers(self._roster.candidates, readings, planes, readers, study.alternatives)

    def _score(self, read: _Read, chosen: dict[Role, Variant]) -> dict[str, tuple[Analysis, Variant]]:
        return {
            name: (self._analyse(self._scores(read, variant)), variant)
            for (name, plane), variant in chosen.items()
            if plane == read.condition.plane.plane
        }

    def _scores(self, read: _Read, variant: Variant) -> Scores:
        present, absent = self._cases.groups
        return replace(read.reading.scores(variant.model), present_groups=present, absent_groups=absent)

    def _analyse(self, scores: Scores) -> Analysis:
        return analyse(scores, alternatives=self._study.alternatives, seed=self._study.seed)

    def _search(self, read: _Read, variant: Variant) -> dict[str, Estimate]:
        """Noise on the score has no place, so an observer with any is not localised."""
        found, scores = read.reading.places(variant.model), self._scores(read, variant)
        if found is None or scores.noise_sd:
            return {}
        errors_mm = found * self._study.region.pixel_mm - self._cases.places_mm(read.condition, "test")
        hits = np.hypot(*errors_mm.T) <= self._study.hit_mm
        return {"lroc": lroc_area(scores, hits), "localised": proportion_interval(hits.sum(), len(hits))}

    def _by_class(self, read: _Read, variants: dict[str, Variant]) -> list[ClassResult]:
        _, dose, scanner, *_ = read.condition.ranks
        results = []
        for number, shot in enumerate(self._techniques[scanner][dose] if self._techniques else ()):
            present, absent = (kinds == number for kinds in self._cases.kinds)
            enough = min(present.sum(), absent.sum()) >= max(_FEWEST_IN_A_CLASS, self._study.alternatives)
            observers = {}
            for name, variant in variants.items() if enough else ():
                every = read.reading.scores(variant.model)
                own = replace(every, present=every.present[present], absent=every.absent[absent])
                observers[name] = ObserverScore.of(self._analyse(own).detection, variant.parameters)
            results.append(
                ClassResult(
                    name=self._cases.recipe.classes[number].label,
                    present=present.sum(),
                    absent=absent.sum(),
                    mas=shot.mas,
                    air_kerma_mgy=shot.air_kerma_mgy,
                    mean_glandular_mgy=shot.mean_glandular_mgy and shot.mean_glandular_mgy.value,
                    observers=observers,
                )
            )
        return results

    def _describe(
        self, index: int, read: _Read, scores: dict[str, tuple[Analysis, Variant]]
    ) -> ConditionResult:
        condition, reconstruction = read.condition, read.condition.reconstruction
        spectrum = None if isinstance(read.spectrum, str) else read.spectrum
        classes = self._by_class(read, {name: variant for name, (_, variant) in scores.items()})
        doses = [(own.mean_glandular_mgy or 0, own.present + own.absent) for own in classes]
        filtered = reconstruction.is_fdk and condition.modality != "mammography"
        return ConditionResult(
            name=condition.name,
            lesion=condition.lesion.label,
            dose=condition.dose.label,
            view=condition.plane.label,
            reconstruction=reconstruction.label,
            plane=condition.plane.plane,
            filter=reconstruction.filter_name if filtered else None,
            interpolation=reconstruction.interpolation if filtered else None,
            beta=spectrum.beta if spectrum else None,
            spectrum=spectrum,
            pixel_sd_per_mm=read.reading.pixel_sd,
            readers_pc=self._readers.get(index),
            observers={
                name: ObserverScore.of(found.detection, v.parameters, **self._search(read, v))
                for name, (found, v) in scores.items()
            },
            scanner=condition.scanner.label if condition.scanner else None,
            modality=condition.modality,
            lesion_kind=condition.lesion.kind,
            mean_glandular_mgy=sum(mgy * n for mgy, n in doses) / sum(n for _, n in doses) if doses else None,
            classes=tuple(classes),
            examples=read.examples,
            scores={name: read.reading.scores(variant.model) for name, (_, variant) in scores.items()},
        )

    def _classes(self, condition: Condition, group: str) -> Classes:
        return self._cases.regions(condition, group, centred=group != "test")

    def _each(self, function: Callable[[Condition], Output], step: str) -> list[Output]:
        budget = max(_IMAGES_IN_MEMORY_BYTES, memory_bytes() / 16)
        conditions, at_once = self._study.conditions(), max(1, int(budget // self._condition_bytes))
        return list(track(thread_imap(function, conditions, threads=at_once), step, len(conditions)))
