"""Contrasts between independent estimates: Welch's test of a weighted sum, and the interval of a ratio."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from breastiq.base.estimate import Estimate
from breastiq.stats.intervals import satterthwaite, within

# Units that are all alike leave no error to test against.
_SMALLEST_ERROR = 1e-9


class WelchTest(NamedTuple):
    difference: Estimate
    p_value: float
    smallest_detectable: float
    """The true difference that the test finds with the power asked for."""


def welch_test(
    difference: float,
    errors: Sequence[tuple[float, float]],
    *,
    tests: float = 1,
    alpha: float = 0.05,
    power: float = 0.8,
) -> WelchTest:
    """Test a sum of independent terms against 0. `errors` has each term's standard error and number of units.

    Every figure allows for `tests` such tests (Bonferroni).
    """
    terms = [(max(error, _SMALLEST_ERROR) ** 2, count - 1) for error, count in errors]
    error, freedom = math.sqrt(sum(variance for variance, _ in terms)), satterthwaite(*terms)
    limit = float(stdtrit(freedom, 1 - alpha / 2 / tests)) * error
    return WelchTest(
        within(difference, limit),
        min(2 * tests * float(stdtr(freedom, -abs(difference) / error)), 1.0),
        limit + float(stdtrit(freedom, power)) * error,
    )


def ratio_interval(new: Estimate, old: Estimate) -> Estimate:
    """Of two positive estimates. Their intervals' arms add in squares on the logarithmic scale."""
    value = new.value / old.value
    down = np.hypot(np.log(new.value / new.low), np.log(old.high / old.value))
    up = np.hypot(np.log(new.high / new.value), np.log(old.value / old.low))
    return Estimate(value=value, low=value * np.exp(-down), high=value * np.exp(up))
