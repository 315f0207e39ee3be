"""What a history keeps: visits, each with its measures."""

from datetime import date
from math import isclose
from typing import Any, Self

from pydantic import Field

from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.stats.intervals import Z_95, student_estimate

_LARGEST = 1e100
# In standard errors. New images move a metric by about one, and another processor by under 0.001.
_ROUNDING = 0.01


class Measure(Frozen):
    """One metric at one visit."""

    value: float = Field(gt=-_LARGEST, lt=_LARGEST)
    standard_error: float = Field(ge=0, lt=_LARGEST)
    scans: int | None = Field(default=None, ge=2)
    """The independent units behind the error, which has one degree of freedom less. None if it is known."""

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """From a normal 95% interval."""
        return cls(value=estimate.value, standard_error=(estimate.high - estimate.low) / (2 * Z_95))

    @property
    def units(self) -> float:
        return self.scans or 1e9

    @property
    def estimate(self) -> Estimate:
        return student_estimate(self.value, self.standard_error**2, self.units - 1)


class Setup(Frozen):
    """What must be the same for two visits to be compared. The dose is not: a drift in it is a finding."""

    system: str
    test: str = "phantom"
    protocol: str = ""
    layout_fingerprint: str = ""
    observer_fingerprint: str = ""
    simulated: bool = False


class Visit(Frozen):
    """The scans or exposures of one setup and dose level on one day."""

    setup: Setup
    day: date
    digest: str
    """Names the images by their pixels, so that they are kept once."""
    measures: dict[str, Measure] = Field(default_factory=dict)
    scans: int = 1
    mas: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    software: str | None = None
    operator: str | None = None
    warnings: tuple[str, ...] = ()
    details: dict[str, Any] = Field(default_factory=dict)
    """Whatever else the job keeps, as JSON."""
    scanned_as: str | None = None
    """The system and protocol in the headers, where the user filed the visit under others."""

    def repeats(self, other: "Visit") -> bool:
        """Whether the two differ only by rounding, which no two sets of noisy images do."""
        pairs = [(one, other.measures[name]) for name, one in self.measures.items() if name in other.measures]
        return (
            (self.setup, self.day, self.scans) == (other.setup, other.day, other.scans)
            and isclose(self.mas or 0, other.mas or 0)
            and any(one.standard_error for one, _ in pairs)
            and all(
                max(abs(a.value - b.value), abs(a.standard_error - b.standard_error))
                <= _ROUNDING * a.standard_error
                for a, b in pairs
                if a.standard_error
            )
        )

    def filed_under(self, setup: Setup) -> Self:
        if setup == self.setup:
            return self
        return self.model_copy(
            update={"setup": setup, "scanned_as": f"{self.setup.system}; {self.setup.protocol}"}
        )


class Kept(Visit):
    """A visit in the database. Users know it as result `id`."""

    id: int
    series: int
    baseline: bool
