"""A figure of merit with its interval."""

from collections.abc import Callable

from breastiq.base.frozen import Frozen


class Estimate(Frozen):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def covers(self, truth: float) -> bool:
        return self.low <= truth <= self.high

    def map(self, function: Callable[[float], float]) -> "Estimate":
        """The estimate of a `function` of the figure, which must never fall."""
        return Estimate(value=function(self.value), low=function(self.low), high=function(self.high))

    def including(self, value: float) -> "Estimate":
        """Another `value` of the same figure, with the interval stretched to hold it."""
        return Estimate(value=value, low=min(self.low, value), high=max(self.high, value))

    def clipped(self, least: float, most: float) -> "Estimate":
        return self.map(lambda end: min(max(end, least), most))

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)
