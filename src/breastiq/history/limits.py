"""A site's limits and the intervals between its tests, from a TOML file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from breastiq.base.errors import InputError, fold, suggest
from breastiq.base.frozen import Frozen
from breastiq.base.settings import Settings, load_settings
from breastiq.history.visits import Measure, Setup

Severity: TypeAlias = Literal["warning", "failure"]


class _Scoped(Settings):
    """It holds for every series unless it names a test, or text that the system or protocol must hold."""

    test: str | None = None
    system: str | None = None
    protocol: str | None = None
    source: str | None = None

    def applies_to(self, setup: Setup) -> bool:
        return (
            fold(self.test or setup.test) == fold(setup.test)
            and fold(self.system or "") in fold(setup.system)
            and fold(self.protocol or "") in fold(setup.protocol)
        )


class Limit(_Scoped):
    """`min` and `max` are absolute. `fall` and `rise` are fractions of the baseline."""

    metric: str
    level: Severity = "failure"
    min: float | None = None
    max: float | None = None
    fall: float | None = Field(default=None, ge=0, le=1)
    rise: float | None = Field(default=None, ge=0, lt=2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.min, self.max, self.fall, self.rise) == (None,) * 4:
            raise InputError(f"The limit on {self.metric!r} needs a min, max, fall or rise")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(f"The min of {self.metric!r} is above its max")
        return self

    def bounds(self, baseline: float | None) -> tuple[float | None, float | None]:
        """The lowest and the highest value allowed."""
        lows, highs = [self.min], [self.max]
        if baseline is not None:
            lows.append(None if self.fall is None else baseline - self.fall * abs(baseline))
            highs.append(None if self.rise is None else baseline + self.rise * abs(baseline))
        return (
            max((low for low in lows if low is not None), default=None),
            min((high for high in highs if high is not None), default=None),
        )

    def __str__(self) -> str:
        forms = {
            "min": "at least {:g}",
            "max": "at most {:g}",
            "fall": "at most {:.3g}% below the baseline",
            "rise": "at most {:.3g}% above the baseline",
        }
        return ", ".join(
            form.format(value * 100 if "%" in form else value)
            for name, form in forms.items()
            if (value := getattr(self, name)) is not None
        )


class Schedule(_Scoped):
    every_days: int = Field(ge=1, le=36_500)


class Breach(Frozen):
    """A value beyond a limit."""

    metric: str
    level: Severity
    value: float
    bound: float
    limit: str
    source: str | None = None
    settled: bool = True
    """False where the data leave open whether the value is beyond the limit."""


class Limits(Settings):
    """Every entry that applies to a series holds for it."""

    format_version: Literal[1] = 1
    name: str = ""
    limits: tuple[Limit, ...] = ()
    schedule: tuple[Schedule, ...] = ()

    def of(self, setup: Setup, metric: str) -> list[Limit]:
        return [each for each in self.limits if fold(each.metric) == fold(metric) and each.applies_to(setup)]

    def breaches(
        self, setup: Setup, measures: Mapping[str, Measure], baseline: Mapping[str, float]
    ) -> Iterator[Breach]:
        """The gravest breach of each metric. The value is judged, not its interval, as protocols do."""
        for name, measure in measures.items():
            found = [
                Breach(
                    metric=name,
                    level=limit.level,
                    value=measure.value,
                    bound=bound,
                    limit=str(limit),
                    source=limit.source,
                )
                for limit in self.of(setup, name)
                for bound, side in zip(limit.bounds(baseline.get(name)), (-1, 1), strict=True)
                if bound is not None and side * (measure.value - bound) > 0
            ]
            yield from sorted(found, key=lambda breach: breach.level != "failure")[:1]

    def due(self, setup: Setup, last: date) -> date | None:
        days = [entry.every_days for entry in self.schedule if entry.applies_to(setup)]
        return last + timedelta(min(days)) if days else None


def unknown_metrics(limits: Iterable[Limit], known: Sequence[str]) -> Iterator[str]:
    """A misspelt metric would otherwise pass for a limit that is met."""
    for name in (limit.metric for limit in limits):
        if fold(name) not in map(fold, known):
            yield f"No result has the metric {name!r}, so its limit is idle. {suggest(name, known)}"


def load_limits(limits: Limits | Traversable | Path | str | None) -> Limits:
    if limits is None or isinstance(limits, Limits):
        return limits or Limits()
    path = Path(limits) if isinstance(limits, str) else limits
    loaded = load_settings(Limits, path)
    if not loaded.model_fields_set:  # As a failed save leaves it.
        raise InputError("the file is empty, so every unit would pass. Save it again.", file=path.name)
    return loaded
