"""The threshold diameter: where a psychometric curve through proportion correct reaches 62.5%."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.stats.intervals import Z_95, jackknife_estimate
from breastiq.stats.scores import Floats

CHANCE = 0.25
THRESHOLD_PC = 0.625
# Without a few lapses, one miss of the largest target would set the slope.
LAPSE = 0.01
_SLOPES = np.geomspace(0.7, 30.0, 64)
_THRESHOLDS = 241
# A scan's exact chance of a hit scatters about half as much as one trial's right or wrong.
_TRIALS_PER_SCAN = 2.0
# The profile likelihood's fall at the ends of a 95% interval.
_PROFILE_FALL = 1.92


class Bound(Frozen):
    """The end of the 95% interval that lies within the sizes, where the other does not."""

    under: float | None = None
    over: float | None = None

    def __str__(self) -> str:
        if self.under or self.over:
            return f"under {self.under:.3g} mm" if self.under else f"over {self.over:.3g} mm"
        return "not bracketed"


class Curve(Frozen):
    """A fit. Without a threshold, `reason` says why, and `bound` on which side it lies."""

    threshold: Estimate | None = None
    slope: float | None = None
    reason: str | None = None
    bound: Bound = Bound()


def psychometric(diameter: ArrayLike, threshold: ArrayLike, slope: ArrayLike) -> Any:
    """Proportion correct among four alternatives: logistic in the logarithm of the diameter."""
    span = 1 - CHANCE - LAPSE
    share = (THRESHOLD_PC - CHANCE) / span
    return CHANCE + span * expit(
        np.multiply(slope, np.log(np.divide(diameter, threshold))) + np.log(share / (1 - share))
    )


def fit_threshold(diameters: ArrayLike, pc: ArrayLike, left_out_pc: ArrayLike) -> Curve:
    """Fit (targets,) proportions correct, and give the threshold in the unit of `diameters`.

    `left_out_pc` is (scans, targets): the proportions with each scan left out in turn. The interval is
    their jackknife's, but never narrower than the likelihood allows at any slope, since a few scans can agree
    by luck, and sizes far apart leave the slope open. There is no threshold unless the scores rise with size
    beyond chance, and that whole interval lies within the sizes. It ends at a size whose own score is surely
    on the far side of 62.5%.
    """
    sizes, observed = np.asarray(diameters, float), np.asarray(pc, float)
    replicates = np.clip(np.asarray(left_out_pc, float), 0, 1)
    if len(np.unique(sizes)) < 2:
        return Curve(reason="A threshold needs targets of two or more sizes.")
    scans = len(replicates)
    grid, log_odds, log_misses = _models(tuple(sizes))
    joint = np.tensordot(np.vstack([observed, replicates]), log_odds, 1) + log_misses
    best, trials = joint.max(axis=2), _TRIALS_PER_SCAN * scans
    likelihood = trials * best + np.log(np.exp(trials * (joint - best[..., None])).sum(axis=2))
    value, *left_out = _peaks(grid, likelihood)
    by_scan = jackknife_estimate(value, left_out)
    mass = np.cumsum(np.exp(likelihood[0] - likelihood[0].max()))
    low, high = np.interp([0.025, 0.975], mass / mass[-1], grid + (grid[1] - grid[0]) / 2)
    profile = trials * best[0]
    likely = grid[profile >= profile.max() - _PROFILE_FALL]
    ends = [min(low, by_scan.low, likely[0]), max(high, by_scan.high, likely[-1])]
    bounds = np.exp(np.clip(ends, value - 5, value + 5))
    for side, (end, sign) in enumerate(((sizes.min(), -1), (sizes.max(), 1))):
        # One size that is surely on one side of 62.5% holds the threshold on the other.
        if sign * (np.exp(value) - end) <= 0 and _surely(sign, observed, replicates, sizes == end):
            bounds[side] = np.clip(bounds[side], sizes.min(), sizes.max())
        if sign * (np.exp(value) - end) > 0 and _surely(-sign, observed, replicates, sizes == end):
            bounds[1 - side] = end
    if curve := _in_doubt(sizes, observed, replicates, bounds, np.exp(value)):
        return curve
    at_threshold = joint[0, np.abs(grid - value).argmin()]
    weights = np.exp(trials * (at_threshold - at_threshold.max()))
    return Curve(
        threshold=Estimate(value=np.exp(value), low=bounds[0], high=bounds[1]),
        slope=np.exp(np.average(np.log(_SLOPES), weights=weights)),
    )


@lru_cache(maxsize=8)
def _models(sizes: tuple[float, ...]) -> tuple[Floats, Floats, Floats]:
    """The log thresholds tried, (sizes, thresholds, slopes) log odds, and the log chance of missing all."""
    grid = np.linspace(np.log(min(sizes)) - 1.0, np.log(max(sizes)) + 1.0, _THRESHOLDS)
    model = psychometric(np.array(sizes)[:, None, None], np.exp(grid)[:, None], _SLOPES)
    return grid, np.log(model / (1 - model)), np.log1p(-model).sum(axis=0)


def _surely(sign: int, pc: Floats, left_out_pc: Floats, chosen: Any) -> bool:
    """Whether one size scores above (1) or below (-1) 62.5%, beyond chance."""
    found = jackknife_estimate(pc[chosen].mean(), left_out_pc[:, chosen].mean(axis=1))
    least = Z_95 * np.sqrt(THRESHOLD_PC * (1 - THRESHOLD_PC) / _TRIALS_PER_SCAN / len(left_out_pc))
    return bool(sign * (found.value - THRESHOLD_PC) > max(found.high - found.value, least))


def _in_doubt(sizes: Floats, pc: Floats, left_out_pc: Floats, bounds: Floats, value: float) -> Curve | None:
    """A value from an end that brackets only by luck is always too far in, however honest its interval."""
    (low, high), least, most = bounds, sizes.min(), sizes.max()
    contrast = np.log(sizes) - np.log(sizes).mean()
    rise = jackknife_estimate(pc @ contrast, left_out_pc @ contrast)
    # Scores on both sides of 62.5% that fall with size fit no curve, and so bound nothing.
    fits = rise.value > 0 or not pc.min() < THRESHOLD_PC <= pc.max()
    if fits and min(low, value) < least and high <= most:
        reason = f"The threshold may lie below {least:g} mm, the smallest size."
        return Curve(reason=reason, bound=Bound(under=max(high, least)))
    if fits and max(high, value) > most and low >= least:
        reason = f"The threshold may lie above {most:g} mm, the largest size."
        return Curve(reason=reason, bound=Bound(over=min(low, most)))
    if rise.low <= 0:
        return Curve(reason="The larger targets score no better than the smaller ones, beyond chance.")
    if low < least or high > most:
        return Curve(reason="The threshold may lie outside the sizes tested, on either side.")
    return None


def _peaks(grid: Floats, curves: Floats) -> Floats:
    """Where each row is highest, by a parabola through its best three points."""
    best = np.clip(curves.argmax(axis=1), 1, len(grid) - 2)
    before, here, after = (curves[np.arange(len(curves)), best + step] for step in (-1, 0, 1))
    offset = (after - before) / (2 * np.maximum(2 * here - before - after, 1e-12))
    return grid[best] + np.clip(offset, -1, 1) * (grid[1] - grid[0])
