"""The textbook 95% intervals: normal, Student's, of a proportion, by jackknife and by bootstrap."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy  # Its parts load on first use, which a normal interval is spared.
from numpy.typing import ArrayLike

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate

Z_95 = 1.959963984540054
_BOOTSTRAPS = 1000


def proportion_interval(
    correct: float, trials: float, method: Literal["wilson", "logit"] = "wilson"
) -> Estimate:
    """Wilson's score interval, or the logit interval, which yields to Wilson's at 0 and 1."""
    if not 0 <= correct <= trials or trials <= 0:
        raise InputError(f"{correct} correct out of {trials} trials is not a proportion.")
    value = correct / trials
    if method == "logit" and 0 < value < 1 and trials > 1:
        return logit_interval(value, value * (1 - value) / (trials - 1))
    pull = Z_95**2 / trials
    centre = (value + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = centre - reach if correct else 0.0, centre + reach if correct < trials else 1.0
    return Estimate(value=value, low=low, high=high)


def clustered_proportion(clusters: Sequence[tuple[int, int]]) -> Estimate | None:
    """Wilson's interval from each cluster's (hits, trials), at the effective number of trials.

    Where the data cannot show how alike a cluster's trials are, they count as one.
    """
    if not clusters:
        return None
    total = sum(trials for _, trials in clusters)
    rate = sum(hits for hits, _ in clusters) / total
    effective = fewest = total**2 / sum(trials**2 for _, trials in clusters)
    if 0 < rate < 1 and len(clusters) > 1:
        scatter = sum((hits - rate * trials) ** 2 for hits, trials in clusters) / total**2
        variance = max(scatter * len(clusters) / (len(clusters) - 1), 1e-300)
        effective = min(max(rate * (1 - rate) / variance, fewest), total)
    return proportion_interval(rate * effective, effective).including(rate)


def logit_interval(value: float, variance: float) -> Estimate:
    """A normal interval on the logit scale, for a proportion strictly between 0 and 1."""
    logits = normal_estimate(scipy.special.logit(value), math.sqrt(variance) / (value * (1 - value)))
    return Estimate(value=value, low=scipy.special.expit(logits.low), high=scipy.special.expit(logits.high))


def bootstrap_se(pc: float, trials: int, random: np.random.Generator) -> float:
    """The papers' standard error, from resampling right and wrong answers, which is a binomial draw."""
    return float(np.std(random.binomial(trials, pc, _BOOTSTRAPS) / trials, ddof=1))


def within(value: float, reach: float) -> Estimate:
    return Estimate(value=value, low=value - reach, high=value + reach)


def normal_estimate(value: float, standard_error: float) -> Estimate:
    return within(value, Z_95 * standard_error)


def student_estimate(value: float, variance: float, freedom: float) -> Estimate:
    return within(value, scipy.special.stdtrit(freedom, 0.975) * np.sqrt(variance))


def mean_of(samples: ArrayLike, inflation: float = 1.0) -> Estimate:
    """Of two or more samples. `inflation` multiplies the variance of those that overlap."""
    values = np.asarray(samples, float)
    return student_estimate(values.mean(), inflation * values.var(ddof=1) / len(values), len(values) - 1)


def satterthwaite(*terms: tuple[float, float]) -> float:
    """The degrees of freedom of a sum of independent variances, each given with its own."""
    total = sum(variance for variance, _ in terms)
    return total**2 / sum(variance**2 / freedom for variance, freedom in terms)


def at_least_jackknife(estimate: Estimate, left_out: Sequence[float]) -> Estimate:
    """An interval that took its cases for independent, widened to that of leaving out each group of them."""
    if len(left_out) < 2:
        return estimate
    found = jackknife_estimate(estimate.value, left_out)
    return Estimate(
        value=estimate.value, low=min(estimate.low, found.low), high=max(estimate.high, found.high)
    )


def jackknife_estimate(value: float, left_out: ArrayLike) -> Estimate:
    """`left_out` holds the statistic without each of two or more independent units in turn."""
    replicates = np.asarray(left_out, dtype=np.float64)
    freedom = len(replicates) - 1
    return student_estimate(value, freedom * float(replicates.var()), freedom)
