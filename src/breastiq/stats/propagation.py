"""Carrying 95% intervals through the arithmetic of a metric; and a robust SD."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from breastiq.base.estimate import Estimate
from breastiq.stats.intervals import within

MAD_TO_SD = 1.4826


def reach(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / 2


def exact(count: float) -> Estimate:
    return within(float(count), 0.0)


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Of independent estimates."""
    count = len(estimates)
    return within(sum(one.value for one in estimates) / count, math.hypot(*map(reach, estimates)) / count)


def product(*factors: tuple[Estimate, float], scale: float = 1.0) -> Estimate:
    """Of independent estimates, each to a power."""
    value = scale * math.prod(one.value**power for one, power in factors)
    shares = (power * reach(one) / one.value for one, power in factors if one.value)
    return within(value, abs(value) * math.hypot(*shares))


def robust_sd(values: ArrayLike) -> float:
    samples = np.asarray(values)
    return MAD_TO_SD * float(np.median(np.abs(samples - np.median(samples))))
