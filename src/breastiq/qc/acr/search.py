"""The d' behind the best response of a search.

Objects are laid by hand, so each must be looked for, and the best of many places is high even in noise.
The distribution of that best response is known, and is inverted here.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr

from breastiq.base.estimate import Estimate
from breastiq.qc.boxes import Floats
from breastiq.stats.intervals import Z_95

_LEVELS, _D_PRIMES = np.linspace(-3, 18, 421), np.linspace(0, 12, 121)[:, None]


def roughness(scores: Floats, pixel_mm: tuple[float, float]) -> float:
    """The root of the determinant of the slopes' covariance, in 1/mm², for scores of unit variance."""
    down = (scores[1:, 1:] + scores[1:, :-1] - scores[:-1, 1:] - scores[:-1, :-1]) / (2 * pixel_mm[0])
    across = (scores[1:, 1:] - scores[1:, :-1] + scores[:-1, 1:] - scores[:-1, :-1]) / (2 * pixel_mm[1])
    known = np.isfinite(down)
    return float(np.sqrt(max(np.linalg.det(np.cov(down[known], across[known])), 0)))


def searched_d_prime(best: float, extent: float, objects: int = 1) -> Estimate:
    """`best` is the mean of the best scores of like objects, in SDs of the noise.

    `extent` is the area searched for each, times the scores' `roughness`. Noise alone then stays below u as
    often as the expected Euler characteristic of a Gaussian field says (Adler's formula).
    """
    high = np.maximum(_LEVELS, 1)
    peaks = (extent * high / (2 * np.pi) ** 1.5 + np.sqrt(extent / np.pi) / 2) * np.exp(-(high**2) / 2)
    chances = np.diff(_right_peak_below() * np.exp(-peaks), prepend=0)
    mean = chances @ _LEVELS
    error = np.sqrt((chances @ _LEVELS**2 - mean**2) / objects)
    beyond = max(best - mean[-1] + 2.5, 0)
    value, low, top = (
        float(np.interp(best - beyond, np.maximum.accumulate(mean + z * error), _D_PRIMES[:, 0]) + beyond)
        for z in (0, Z_95, -Z_95)
    )
    return Estimate(value=value, low=low, high=max(top, float(Z_95 / np.sqrt(objects))))


@cache
def _right_peak_below() -> Floats:
    """(d', level): the chance that the object's own response stays below the level."""
    # Even the right peak gains from its freedom to move in two directions.
    gained = np.sqrt(_D_PRIMES**2 + 2 * (1 - np.exp(-(_D_PRIMES**2) / 4)))
    return np.asarray(ndtr(_LEVELS - gained))
