"""Cohen's and Fleiss's kappa."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from breastiq.base.errors import InputError, choose
from breastiq.base.estimate import Estimate
from breastiq.stats.intervals import Z_95, normal_estimate, proportion_interval
from breastiq.stats.scores import Floats

Weights: TypeAlias = Literal["none", "linear", "quadratic"]
MAX_CATEGORIES = 200
FEW_CASES = 30


def cohen_kappa(first: ArrayLike, second: ArrayLike, weights: Weights = "none") -> Estimate | None:
    """Two readers' agreement beyond chance, over the cases that both scored (NaN is a gap).

    Categories are numbers, and weights follow their differences, so a grade that nobody used still
    counts as a step. The interval uses the large-sample variance of Fleiss, Cohen and Everitt 1969,
    on Fisher's z scale for weighted kappa, which behaves as a correlation. Under 30 cases it also
    spans Wilson's interval of the observed agreement. None where the readers share under two cases, or use
    one category between them.
    """
    weights = choose("weights", weights, get_args(Weights))
    pairs = np.array([first, second], dtype=float)
    pairs = pairs.compress(~np.isnan(pairs[0] + pairs[1]), axis=1)
    levels, count = _levels(pairs), pairs.shape[1]
    if count < 2 or len(levels) < 2:
        return None
    # With the few categories of most scales, counting thresholds is much faster than a search.
    places = np.zeros(pairs.shape, np.uint8)
    for level in levels[1:]:
        places += pairs >= level
    (rows, columns), size = places.astype(np.intp), len(levels)
    shares = np.bincount(rows * size + columns, minlength=size**2).reshape(size, size) / count
    apart = np.abs(levels - levels[:, None]) / np.ptp(levels)
    credit = 1 - {"none": np.sign(apart), "linear": apart, "quadratic": apart**2}[weights]
    by_row, by_column = credit @ shares.sum(axis=0), credit @ shares.sum(axis=1)
    chance = float(shares.sum(axis=1) @ by_row)
    kappa = ((credit * shares).sum() - chance) / (1 - chance)
    influence = (credit - (by_row[:, None] + by_column) * (1 - kappa)) / (1 - chance)
    variance = (shares * (influence - (shares * influence).sum()) ** 2).sum() / count
    return _estimate(kappa, variance, chance, count, fisher=weights != "none")


def fleiss_kappa(ratings: ArrayLike) -> Estimate | None:
    """Many readers' agreement beyond chance (Fleiss 1971), from (cases, readers) with NaN in the gaps.

    Each case with two or more readings counts equally. The interval is the delta method's over
    cases, for these readers, and under 30 cases is widened as Cohen's is. None with under two such cases,
    or one category.
    """
    scores = np.asarray(ratings, dtype=float)
    scores = scores[(~np.isnan(scores)).sum(axis=1) > 1]
    levels = _levels(scores)
    if len(scores) < 2 or len(levels) < 2:
        return None
    votes = np.stack([(scores == level).sum(axis=1) for level in levels], axis=1)
    readings = votes.sum(axis=1)
    agreeing = (votes * (votes - 1)).sum(axis=1) / (readings * (readings - 1))
    shares = votes / readings[:, None]
    by_chance = shares @ shares.mean(axis=0)
    chance = float(by_chance.mean())
    kappa = (agreeing.mean() - chance) / (1 - chance)
    influence = (agreeing - 2 * (1 - kappa) * by_chance) / (1 - chance)
    return _estimate(
        kappa, influence.var(ddof=1) / len(scores), chance, len(scores), pairs=readings.mean() / 2
    )


def _levels(scores: Floats) -> Floats:
    levels = np.unique(scores[~np.isnan(scores)])
    if len(levels) > MAX_CATEGORIES:
        raise InputError(f"{len(levels)} different scores are too many for kappa: at most {MAX_CATEGORIES}.")
    return levels


def _estimate(
    kappa: float, variance: float, chance: float, cases: int, *, pairs: float = 1, fisher: bool = False
) -> Estimate:
    """`pairs` is how many disjoint pairs of readers a case has."""
    found = normal_estimate(kappa, error := np.sqrt(variance))
    if fisher and abs(kappa) < 1:
        found = normal_estimate(np.arctanh(kappa), error / (1 - kappa**2)).map(np.tanh)
    low, high = found.low, found.high
    if (constant := Z_95 * error < 1e-9) or cases < FEW_CASES:
        # Few cases, perfect agreement or a reader who never varies hide the scatter. The count still limits.
        observed = float(np.clip(chance + kappa * (1 - chance), 0, 1))
        trials = cases if constant else cases * pairs
        counted = proportion_interval(observed * trials, trials).map(lambda p: (p - chance) / (1 - chance))
        low, high = min(low, counted.low), max(high, counted.high)
    return Estimate(value=kappa, low=low, high=high).clipped(-1, 1).including(kappa)
