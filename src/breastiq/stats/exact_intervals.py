"""Exact 95% intervals of d' for independent normal data with one covariance in both classes.

They describe the observer that unlimited training would give, not one trained on these images.
Each takes channel outputs, (n, channels) and (m, channels), or a fixed observer's scores, (n,) and (m,).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.stats.scores import Floats

_TAILS = (0.975, 0.025)


def cho_d_prime(present: ArrayLike, absent: ArrayLike) -> Estimate:
    """The channelised Hotelling observer's d', by inverting a noncentral F distribution."""
    difference, scatter, (n, m) = _moments(present, absent)
    channels = len(difference)
    distance = difference @ np.linalg.solve(scatter, difference)
    freedom, size = n + m - channels - 1, n * m / (n + m)
    statistic = distance * size * freedom / channels

    def below(d_prime: float) -> float:
        return special.ncfdtr(channels, freedom, size * d_prime**2, statistic)

    value = np.sqrt(distance * (freedom - 2))
    low, high = (_falling_root(below, tail, 0, 2 * np.sqrt(distance * (n + m)) + 8) for tail in _TAILS)
    return Estimate(value=value, low=low, high=high)


def fixed_template_d_prime(present: ArrayLike, absent: ArrayLike) -> Estimate:
    """A fixed observer's d', by inverting a noncentral t distribution."""
    difference, scatter, (n, m) = _moments(present, absent)
    freedom, root_size = n + m - 2, np.sqrt(n * m / (n + m))
    plug_in = difference.item() / np.sqrt(scatter.item() / freedom)

    def below(d_prime: float) -> float:
        chance = special.nctdtr(freedom, root_size * d_prime, root_size * plug_in)
        return float(d_prime < plug_in) if np.isnan(chance) else chance

    reach = 2 * abs(plug_in) + 8
    low, high = (_falling_root(below, tail, plug_in - reach, plug_in + reach) for tail in _TAILS)
    return Estimate(value=plug_in * _unbiasing(freedom) / np.sqrt(freedom), low=low, high=high)


def known_signal_d_prime(present: ArrayLike, absent: ArrayLike, signal: ArrayLike) -> Estimate:
    """The d' of either observer when the true mean difference is known, from a chi-squared distribution."""
    known = np.atleast_1d(np.asarray(signal, dtype=float))
    difference, scatter, (n, m) = _moments(present, absent)
    scatter = scatter + n * m / (n + m) * np.outer(difference - known, difference - known)
    root = np.sqrt(known @ np.linalg.solve(scatter, known))
    freedom = n + m - len(known)
    low, high = (root * np.sqrt(special.chdtri(freedom, tail)) for tail in _TAILS)
    return Estimate(value=root * _unbiasing(freedom), low=low, high=high)


def _moments(present: ArrayLike, absent: ArrayLike) -> tuple[Floats, Floats, tuple[int, int]]:
    """The mean difference, the pooled sums of squares and products, and the two sizes."""
    first, second = (np.column_stack([np.asarray(part, dtype=float)]) for part in (present, absent))
    residuals = np.concatenate([first - first.mean(axis=0), second - second.mean(axis=0)])
    channels = residuals.shape[1]
    if len(residuals) < channels + 4:
        raise InputError(f"An exact interval for {channels} channels needs {channels + 4} regions in all.")
    if np.linalg.matrix_rank(residuals / (np.abs(residuals).max(axis=0) + 1e-300), rtol=1e-7) < channels:
        raise InputError(
            "An exact interval needs channel outputs that vary independently. Use fewer channels."
        )
    return first.mean(axis=0) - second.mean(axis=0), residuals.T @ residuals, (len(first), len(second))


def _unbiasing(freedom: int) -> float:
    """The reciprocal of the mean of 1 / chi."""
    return np.sqrt(2) * np.exp(special.gammaln(freedom / 2) - special.gammaln((freedom - 1) / 2))


def _falling_root(function: Callable[[float], float], level: float, low: float, high: float) -> float:
    """Bisection, because SciPy's noncentral distributions give NaN far in the upper tail."""
    if not function(low) > level:
        return low
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (middle, high) if function(middle) > level else (low, middle)
    return low
