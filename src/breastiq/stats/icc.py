"""The six intraclass correlations of Shrout and Fleiss 1979, for tables with or without gaps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, fdtri

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.stats.intervals import satterthwaite
from breastiq.stats.scores import Floats

# Keeps F finite where readers agree exactly. Scores are scaled to unit variance first.
_LEAST_MEAN_SQUARE = 1e-18
_MODELS = {
    "ICC1": "one-way random",
    "ICC2": "two-way random, absolute agreement",
    "ICC3": "two-way mixed, consistency",
}


class Icc(Frozen):
    """One ICC, and the F test that it is zero."""

    model: str
    estimate: Estimate
    f: float
    df: tuple[int, int]
    p: float


@dataclass(frozen=True)
class _MeanSquare:
    """`value` has the expectation: error variance + `size` x the effect's variance."""

    value: float
    df: int
    size: float

    @classmethod
    def of(cls, squares: float, df: int, weight: float = 0.0) -> "_MeanSquare":
        return cls(max(squares / df, _LEAST_MEAN_SQUARE), df, weight / df)


def intraclass_correlations(ratings: ArrayLike) -> dict[str, Icc]:
    """ICC1, ICC2 and ICC3 of one reader, and ICC1k, ICC2k and ICC3k of the readers' mean.

    `ratings` is (cases, readers), with NaN in the gaps. Intervals are those of McGraw and Wong 1996,
    which assume normal scores and independent cases. With gaps, the variance components come from
    fitting constants (Henderson's method III), k is the harmonic mean number of readings of a case,
    and the intervals are approximate. Gaps must not depend on the scores.
    """
    scores = _standardised(ratings)
    read = ~np.isnan(scores)
    per_case, total = read.sum(axis=1), int(read.sum())
    count, readers = scores.shape
    within_cases, within_readers = (_squares_about_mean(scores, axis) for axis in (1, 0))
    residual, rank = _additive_fit(scores)
    if not (count < rank < total and readers < rank):
        raise InputError("Too few cases were scored by the same readers. Two readers must share two cases.")
    error = _MeanSquare.of(residual, total - rank)
    cases = _MeanSquare.of(within_readers - residual, rank - readers, total - readers)
    raters = _MeanSquare.of(within_cases - residual, rank - count, total - count)
    between = _MeanSquare.of(total - within_cases, count - 1, total - (per_case**2).sum() / total)
    within = _MeanSquare.of(within_cases, total - count)
    singles = {
        "ICC1": (_ratio(between, within), between, within),
        "ICC2": (_absolute(cases, raters, error), cases, error),
        "ICC3": (_ratio(cases, error), cases, error),
    }
    found = {}
    for suffix, k in (("", 1.0), ("k", 1 / np.mean(1 / per_case))):
        for name, (single, above, below) in singles.items():
            value, low, high = (_of_mean(bound, k) for bound in single)
            f = above.value / below.value
            found[name + suffix] = Icc(
                model=f"{_MODELS[name]}, {'mean of readers' if suffix else 'single reader'}",
                estimate=Estimate(value=value, low=low, high=high),
                f=f,
                df=(above.df, below.df),
                p=fdtrc(above.df, below.df, f),
            )
    return found


def _standardised(ratings: ArrayLike) -> Floats:
    scores = np.asarray(ratings, dtype=float)
    if scores.ndim != 2 or np.isinf(scores).any():
        raise InputError("Ratings must be a (cases, readers) table of finite numbers, with NaN in the gaps.")
    read = ~np.isnan(scores)
    scores = scores[read.any(axis=1)][:, read.any(axis=0)]
    if min(scores.shape) < 2:
        raise InputError("An ICC needs at least two cases and two readers.")
    if np.nanmin(scores) == np.nanmax(scores):
        raise InputError("Every score is the same, so agreement is not defined.")
    return (scores - np.nanmean(scores)) / np.nanstd(scores)


def _squares_about_mean(scores: Floats, axis: int) -> float:
    return float(np.nansum((scores - np.nanmean(scores, axis=axis, keepdims=True)) ** 2))


def _additive_fit(scores: Floats) -> tuple[float, int]:
    """The residual sum of squares of case + reader effects, and the rank of that model."""
    scores = scores if scores.shape[0] >= scores.shape[1] else scores.T
    read = (~np.isnan(scores)).astype(float)
    shares = read / read.sum(axis=1, keepdims=True)
    centred = np.nan_to_num(scores - np.nanmean(scores, axis=1, keepdims=True))
    information, directions = np.linalg.eigh(np.diag(read.sum(axis=0)) - read.T @ shares)
    known = information > 1e-10 * len(scores)
    effects = directions[:, known] @ (centred.sum(axis=0) @ directions[:, known] / information[known])
    residuals = read * (centred - effects + (shares @ effects)[:, None])
    return float((residuals**2).sum()), len(scores) + int(known.sum())


def _f_factors(above: float, below: float) -> Floats:
    """What divides an F ratio to give itself, its lower bound and its upper bound."""
    return np.array([1.0, fdtri(above, below, 0.975), fdtri(above, below, 0.025)])


def _ratio(cases: _MeanSquare, error: _MeanSquare) -> Floats:
    f = cases.value / error.value / _f_factors(cases.df, error.df)
    return (f - 1) / (f + cases.size - 1)


def _absolute(cases: _MeanSquare, readers: _MeanSquare, error: _MeanSquare) -> Floats:
    k, n = cases.size, readers.size
    disagreement = (readers.value + (n - 1) * error.value) / n
    # Satterthwaite's weights. A negative ICC would give negative ones, and almost no degrees of freedom.
    odds = max(cases.value - error.value, 0) / disagreement
    df = satterthwaite(
        (odds / n * readers.value, readers.df), ((1 + odds * (n - 1) / n) * error.value, error.df)
    )
    excess = cases.value / _f_factors(cases.df, df) - error.value
    return excess / np.maximum(excess + k * disagreement, _LEAST_MEAN_SQUARE)


def _of_mean(single: float, k: float) -> float:
    """Spearman and Brown's formula, which has no lower limit.

    The bounds pass through it too, as in R's psych. R's irr differs for ICC2k.
    """
    spread = 1 + (k - 1) * single
    return float(k * single / spread) if spread > 0 else -np.inf
