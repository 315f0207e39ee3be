"""The observers that a study names, and the grids on which their parameters are chosen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from breastiq.base.errors import InputError, choose, fold
from breastiq.base.settings import Settings, parse_settings
from breastiq.observers.channels import named_channels
from breastiq.observers.models import KINDS, Observer, OwnObserver
from breastiq.observers.sweep import MOST_GRID_POINTS, Parameters, grid_points, parameters_of, steps, varied
from breastiq.trial.design import PlaneName

REFIT = "-refit"


class Steps(Settings):
    """From `start` to `stop`, both included."""

    start: float = 0.0
    stop: float
    step: PositiveFloat


def _listed(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return steps(**dict(parse_settings(Steps, given)))


Values: TypeAlias = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1)]


@dataclass(frozen=True, eq=False)
class Variant:
    """An observer with every parameter settled. `parameters` are those that were set on top of its own."""

    model: Observer
    parameters: Parameters


class NamedObserver(Settings):
    """A model of `breastiq.observers`, whose settings may stand beside `name`, and grids to `fit` to readers.

    Its `kind` may be the user's own, as `file.py:name`. `masking` is the model's.
    """

    name: str = Field(min_length=1)
    model: Observer
    masking: NonNegativeFloat = 0.0
    fit: dict[str, Values] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _gather_model(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or "model" in given:
            return given
        names = {fold(name) for name in cls.model_fields}
        own = {key: value for key, value in given.items() if fold(key) in names}
        model = {key.casefold(): value for key, value in given.items() if key not in own}
        kind = str(model.get("kind", "cho"))
        model["kind"] = kind if ":" in kind else choose("observer kind", kind, KINDS)
        if isinstance(model.get("channels"), str):
            model["channels"] = named_channels(model["channels"])
        unnamed = "name" not in map(fold, own)
        return {**own, "model": model} | ({"name": model["kind"].rpartition(":")[2]} if unnamed else {})

    @model_validator(mode="after")
    def _grid_is_valid(self) -> Self:
        self._check(self.fit)
        return self

    def _check(self, values: Mapping[str, tuple[float, ...]]) -> None:
        """Each value by itself, which is far quicker than every combination."""
        grid_points(values)
        for name, own in values.items():
            self.grid({name: own})

    def grid(self, values: Mapping[str, tuple[float, ...]], base: Parameters | None = None) -> list[Variant]:
        """A variant for each combination of `values`, the last name varying fastest."""
        return [self.variant((base or {}) | point) for point in grid_points(values)]

    def variant(self, parameters: Parameters) -> Variant:
        """This observer with other values of its own settings or of its channels'."""
        known = parameters_of(self.model)
        named = {k if k in known else choose("parameter", k, known): v for k, v in parameters.items()}
        return Variant(varied(self.model, ({"masking": self.masking} if self.masking else {}) | named), named)

    def loaded(self, folder: Path) -> Self:
        """With the user's own observer at hand, whose file lies relative to `folder`."""
        own = isinstance(self.model, OwnObserver)
        return self.model_copy(update={"model": self.model.loaded(folder)}) if own else self  # type: ignore[union-attr]


class CandidateObserver(NamedObserver):
    """An observer that may be chosen to predict the readers. With `per_plane`, each plane has its own fit.

    `hindsight` declares that a setting outside `fit` was chosen with the readers' scores in view, so that it
    is one more parameter, which no leave-one-out counts.
    """

    per_plane: bool = False
    hindsight: bool = False

    @model_validator(mode="after")
    def _pairs_are_few(self) -> Self:
        if self.per_plane and math.prod(map(len, self.fit.values())) ** 2 > MOST_GRID_POINTS:
            raise InputError(f"With `per_plane`, a grid has at most {math.isqrt(MOST_GRID_POINTS)} points.")
        return self


class TrialObserver(NamedObserver):
    """An observer that reads every condition, trained anew for each.

    `by_plane` gives one plane other parameters. Either of two grids adds the observer `NAME-refit`: `fit`
    matches the readers in each plane, and `tune` finds the highest proportion correct on training cases.
    """

    by_plane: dict[PlaneName, Parameters] = Field(default_factory=dict)
    tune: dict[str, Values] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _grids_are_valid(self) -> Self:
        if self.fit and self.tune:
            raise InputError(f"{self.name!r} has both `fit` and `tune`. Keep one.")
        if self.tune and self.by_plane:
            raise InputError(f"{self.name!r} is tuned over every plane at once. Remove `by_plane` or `tune`.")
        self._check(self.tune)
        for plane in self.by_plane:
            self.given(plane)
        return self

    def given(self, plane: PlaneName) -> Variant:
        stated = {
            name: value for name in (*self.fit, *self.tune) if (value := self._stated(name)) is not None
        }
        return self.variant(stated | self.by_plane.get(plane, {}))

    def _stated(self, name: str) -> float | None:
        settings: dict[str, Any] = parameters_of(self.variant({}).model)
        return settings[choose("parameter", name, settings)]
