"""Correlations with their intervals: of independent pairs, and of pairs in groups, such as exams."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from breastiq.base.estimate import Estimate
from breastiq.stats.intervals import jackknife_estimate, normal_estimate
from breastiq.stats.scores import Codes, Floats


def fisher_interval(r: float, count: int) -> Estimate:
    """For Pearson's r of `count` independent pairs."""
    if count < 4:
        return Estimate(value=r, low=-1, high=1)
    z = normal_estimate(np.arctanh(np.clip(r, -1 + 1e-15, 1 - 1e-15)), 1 / np.sqrt(count - 3))
    return z.map(np.tanh).including(r)


def jackknife(statistic: Callable[[NDArray[np.bool_]], float], groups: Codes) -> Estimate:
    """A statistic of the cases flagged, with an interval from leaving out each group in turn."""
    left_out = [statistic(groups != group) for group in np.unique(groups)]
    return jackknife_estimate(statistic(np.ones(len(groups), bool)), left_out)


def correlation(first: Floats, second: Floats, groups: Codes) -> Estimate:
    """Pearson's r, with the jackknife on Fisher's scale. 0 where either does not vary."""

    def fisher_z(kept: NDArray[np.bool_]) -> float:
        a, b = first[kept] - first[kept].mean(), second[kept] - second[kept].mean()
        varies = np.ptp(a) > 0 and np.ptp(b) > 0
        r = a @ b / np.sqrt((a @ a) * (b @ b)) if varies else 0.0
        return float(np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12)))

    return jackknife(fisher_z, groups).map(np.tanh)


def r_squared(first: Floats, second: Floats, groups: Codes) -> Estimate:
    r = correlation(first, second, groups)
    low, high = sorted((r.low**2, r.high**2))
    return Estimate(value=r.value**2, low=0.0 if r.covers(0) else low, high=high)


def spearman(first: Floats, second: Floats, groups: Codes) -> Estimate:
    return correlation(_ranks(first), _ranks(second), groups)


def _ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
