"""A study: its design, case counts, observers and readers, from a TOML file or a preset."""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from breastiq.base.errors import InputError, choose, fold, suggest
from breastiq.base.settings import Settings, load_settings, parse_settings, preset_names, read_toml
from breastiq.trial.design import TrialDesign, check_names
from breastiq.trial.observers import REFIT, CandidateObserver, TrialObserver
from breastiq.trial.store import CaseSet

FEWEST_CASES = 4
MOST_CASES = 1_000_000

Count = Annotated[int, Field(ge=FEWEST_CASES, le=MOST_CASES)]


class Cases(Settings):
    """How many independent cases each set holds. `training` and `covariance` count each class.

    Templates come from the training set. A CHO's covariance comes from it too, unless `covariance` is
    above 0. Scores come from the test sets alone.
    """

    training: Count = 200
    covariance: int = Field(0, ge=0, le=MOST_CASES)
    test_present: Count = 200
    test_absent: Count = 200

    def sets(self) -> dict[str, tuple[CaseSet, CaseSet]]:
        """The present and absent sets of each group."""
        counts = {
            "training": (self.training, self.training),
            "covariance": (self.covariance, self.covariance),
            "test": (self.test_present, self.test_absent),
        }
        return {
            group: (CaseSet(group, True, present), CaseSet(group, False, absent))
            for group, (present, absent) in counts.items()
            if present
        }

    def scaled(self, scale: float) -> dict[str, int]:
        if not 0 < scale * max(dict(self).values()) <= MOST_CASES:
            raise InputError(f"The scale must be above 0 and give at most {MOST_CASES:,} cases, not {scale}.")
        return {name: math.ceil(round(count * scale, 6)) for name, count in self if count}


class TrialSpectrum(Settings):
    """How beta is fitted, on the first `cases` lesion-free test cases. See `spectra.beta.fit_beta`."""

    cases: Count = 500
    method: Literal["corrected", "han"] = "corrected"
    fit_range: tuple[PositiveFloat, PositiveFloat] = (0.1, 0.48)
    search: bool = False


class Readers(Settings):
    """Human proportions correct, by the name of the condition, for as many conditions as were read."""

    source: str = ""
    alternatives: int | None = None
    pc: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)


class PublishedFigure(Settings):
    """A published AUC: the mean over the conditions `of`, less that over the conditions `less`."""

    name: str
    auc: float = Field(ge=-1, le=1)
    standard_error: PositiveFloat | None = None
    of: tuple[str, ...] = Field(min_length=1)
    less: tuple[str, ...] = ()


class Published(Settings):
    """Another trial's figures, for the report to set beside the first observer's, and how it differs."""

    source: str
    figures: tuple[PublishedFigure, ...] = ()
    differences: tuple[str, ...] = ()


def _default_observers() -> tuple[TrialObserver, ...]:
    settings = ({"name": "lg-cho", "kind": "cho", "channels": "lg"}, {"name": "npwe", "kind": "npwe"})
    return tuple(TrialObserver.model_validate(observer) for observer in settings)


class Study(TrialDesign):
    """A design, and how its images are read. Nothing added here changes the images.

    One observer is chosen from the `candidates` to predict the readers in every condition. `comparisons`
    are pairs of conditions, by name; by default, each condition meets one that differs in one thing. A
    search has found a lesion if it stops within `hit_mm` of it.
    """

    name: str = "Virtual trial"
    description: str = ""
    alternatives: int = Field(4, ge=2, le=100)
    cases: Cases = Field(default_factory=Cases)
    spectrum: TrialSpectrum = Field(default_factory=TrialSpectrum)
    observers: tuple[TrialObserver, ...] = Field(default_factory=_default_observers)
    readers: Readers = Field(default_factory=Readers)
    candidates: tuple[CandidateObserver, ...] = ()
    comparisons: tuple[tuple[str, str], ...] | None = None
    display_per_mm: tuple[float, float] | None = None
    hit_mm: PositiveFloat = 1.0
    published: Published | None = None

    @model_validator(mode="before")
    @classmethod
    def _observer_for_any_lesion(cls, given: Any) -> Any:
        """The two usual observers are blind to most of a cluster, so scanners are compared by another."""
        named = {fold(str(key)): value for key, value in given.items()} if isinstance(given, Mapping) else {}
        if named.get("scanners") and "observers" not in named:
            return {**given, "observers": [{"name": "auto", "kind": "auto"}]}
        return given

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        refits = [observer.name + REFIT for observer in self.observers if observer.fit or observer.tune]
        check_names("observers", [observer.name for observer in self.observers] + refits)
        if self.candidates:
            check_names("candidates", [candidate.name for candidate in self.candidates])
        if self.readers.alternatives not in (None, self.alternatives):
            raise InputError(
                f"The readers chose among {self.readers.alternatives} alternatives, and the study has "
                f"{self.alternatives}. Set the study's `alternatives` to theirs."
            )
        self.pairs()
        for figure in self.published.figures if self.published else ():
            self.indices([*figure.of, *figure.less])
        conditions, read = self.conditions(), self.readers_pc()
        if self.candidates and len(read) < 3:
            raise InputError("Choosing among `candidates` needs the readers' scores in 3 or more conditions.")
        if any(observer.fit for observer in self.observers):
            for plane in {condition.plane.plane for condition in conditions}:
                if sum(conditions[index].plane.plane == plane for index in read) < 2:
                    raise InputError(f"`fit` needs the readers' scores in 2 or more {plane} conditions.")
        return self

    def readers_pc(self) -> dict[int, float]:
        """The readers' scores, by the index of the condition."""
        read = dict(sorted(zip(self.indices(list(self.readers.pc)), self.readers.pc.values(), strict=True)))
        if len(read) < len(self.readers.pc):
            raise InputError("The readers have two scores for one condition. Keep one.")
        return read

    def pairs(self) -> list[tuple[int, int]]:
        """The conditions to compare. By default, one's last choice that is not a list's first is made so."""
        if self.comparisons is not None:
            return [(first, second) for first, second in map(self.indices, self.comparisons)]
        ranks = {condition.ranks: index for index, condition in enumerate(self.conditions())}
        pairs = []
        for own, index in ranks.items():
            last = max((place for place, rank in enumerate(own) if rank), default=None)
            # Masses and calcifications are separate questions, not rival ways to image.
            if last is not None and (last or not self.scanners):
                pairs.append((ranks[(*own[:last], *[0] * (len(own) - last))], index))
        return pairs

    def indices(self, names: Sequence[str]) -> list[int]:
        known = [condition.name for condition in self.conditions()]
        return [known.index(name if name in known else choose("condition", name, known)) for name in names]


def load_study(study: str | Path) -> tuple[Study, Path]:
    """A TOML file or a preset, and the folder in which the study's Python files are looked for."""
    path = Path(study)
    if path.is_file():
        if not (values := read_toml(path)):
            raise InputError(f"{path.name} holds no settings. Give at least the study's `name`.")
        return parse_settings(Study, values, source=path.name), path.parent
    for name, preset in presets().items():
        if fold(name) == fold(str(study)):
            return load_settings(Study, preset), Path()
    raise InputError(f"neither a TOML file nor a preset. {suggest(str(study), presets())}", file=study)


def presets() -> dict[str, Traversable]:
    """The study files that come with breastiq, by name."""
    folder = files("breastiq.trial") / "presets"
    return {name: folder / f"{name}.toml" for name in preset_names(folder)}
