"""95% intervals for figures of merit, by independent unit, allowing for an observer's training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from breastiq.base.estimate import Estimate
from breastiq.stats.forced_choice import normal_model
from breastiq.stats.intervals import Z_95
from breastiq.stats.merit import FEW_GROUPS, Merit
from breastiq.stats.scores import Floats, Scores

# The number of wrong answers at which their own scatter and the normal model weigh equally.
_ERRORS_TO_TRUST = 5.0
_FEWEST_TO_TRUST = 6
# A faint signal is kept or shrunk away as chance has it, so such templates differ more. Set by simulation.
_LUCK_OF_SHRINKING = 1.5


@dataclass(frozen=True)
class Sampling:
    """What the sizes of the units say about any figure of merit made from some scores."""

    present: int
    absent: int
    leverage: Floats
    degrees_of_freedom: float
    grouped: bool
    few_groups: bool
    training_noise: float
    training_share: float
    shrunk: bool
    floored: bool

    @classmethod
    def of(cls, scores: Scores) -> "Sampling":
        units = scores.units
        sizes = len(units.present), len(units.absent)
        shares = units.present_sizes / sizes[0], units.absent_sizes / sizes[1]
        variance = shares[0] / sizes[0] + shares[1] / sizes[1]
        leverage = (shares[0] ** 2 / sizes[0] + shares[1] ** 2 / sizes[1]) / variance
        # Satterthwaite's count: unequal units give fewer degrees of freedom than equal ones.
        freedom = variance.sum() ** 2 / (variance**2 / (1 - leverage)).sum()
        few = units.grouped and units.count < FEW_GROUPS
        # The allowance for training is generous to a shrunk template, and stands in for the floor.
        trusted = few and scores.shrunk and bool(scores.training_noise) and units.count >= _FEWEST_TO_TRUST
        return cls(
            *sizes,
            leverage,
            max(float(freedom), 1.0) + trusted,
            units.grouped,
            few,
            scores.training_noise,
            scores.training_share,
            scores.shrunk,
            few and not trusted,
        )

    def covariance(self, first: Floats, second: Floats) -> float:
        """Of two figures, from the influence of each unit on them."""
        return float((first * second / (1 - self.leverage)).sum())

    def variance(self, influence: Floats) -> float:
        return self.covariance(influence, influence)

    def reach(self, dispersion: float, d_prime: Floats) -> Floats:
        """Half an interval at each true d', in standard errors of independent, normal, fixed scores.

        `dispersion` is the variance that the units show over that of such scores. In cross-validation each
        region also trains the templates that score the others, which by the delta method up to doubles the
        variance. Pairing the classes cancels that part only while it comes from the mean difference.
        A few groups can agree by luck, so they never earn a narrower interval than independent regions.
        """
        if self.training_noise and self.grouped and not self.few_groups:
            # Shared backgrounds steady a fixed observer more than a trained one. The powers are empirical.
            dispersion = max(dispersion, dispersion**0.75 if self.shrunk else np.sqrt(dispersion))
        aligned = self._aligned(d_prime)
        training = (1 + aligned) * (2 - aligned) ** 2 / 2 - 1
        if self.shrunk:
            training += _LUCK_OF_SHRINKING * aligned * (1 - aligned) ** 2
        variance = dispersion + training * (dispersion + aligned * max(1 - dispersion, 0))
        floor = Z_95**2 * (1 + training) if self.floored else 0.0
        return np.sqrt(np.maximum(stdtrit(self.degrees_of_freedom, 0.975) ** 2 * variance, floor))

    def fully_trained(self, d_prime: Floats) -> Floats:
        """The d' of an observer trained on every region, given that of one trained on a fold's share."""
        return d_prime / np.sqrt(1 - (1 - self.training_share) * (1 - self._aligned(d_prime)) * (d_prime > 0))

    def _aligned(self, d_prime: Floats) -> Floats:
        """The squared cosine between a trained template and the true one."""
        if not self.training_noise:
            return np.ones_like(d_prime)
        d_prime = np.maximum(d_prime, 0)
        return 2 * d_prime / (d_prime + np.sqrt(d_prime**2 + 4 * self.training_noise))


def proportion_estimate(
    merit: Merit, alternatives: int, sampling: Sampling, of_difference: Floats
) -> Estimate:
    """A score interval: the variance follows the normal model, scaled to the scatter between units.

    It stays inside 0..1, and has a width even when every trial is right. Few wrong answers say little of
    their own scatter, so the scale then leans on that of the mean difference of the scores.
    """
    model = normal_model(alternatives)
    variance = model.variance(sampling.present, sampling.absent)
    observed = sampling.variance(merit.influence) / np.interp(merit.value, model.pc, variance)
    expected = sampling.variance(of_difference) / (1 / sampling.present + 1 / sampling.absent) or 1.0
    errors = min(sampling.present, sampling.absent) * min(merit.value, 1 - merit.value)
    dispersion = (errors * observed + _ERRORS_TO_TRUST * expected) / (errors + _ERRORS_TO_TRUST)
    half_widths = sampling.reach(dispersion, model.d_prime) * np.sqrt(variance)
    # Near the ceiling, too many errors is the long tail: widen that side by the Cornish-Fisher term.
    skew = (half_widths / Z_95) ** 2 * np.maximum(2 * model.pc - 1, 0) / (model.pc * (1 - model.pc) + 1e-300)
    half_widths = half_widths + (Z_95**2 - 1) / 6 * skew * (model.pc > merit.value)
    truths = np.interp(sampling.fully_trained(model.d_prime), model.d_prime, model.pc)
    return _invert(merit.value, np.r_[0, model.pc, 1], np.r_[0, half_widths, 0], np.r_[0, truths, 1])


def d_prime_estimate(merit: Merit, sampling: Sampling, of_difference: Floats) -> Estimate:
    """A score interval likewise. Small samples understate the scatter of a variance, hence the two maxima."""

    def variance(d_prime: Any) -> Any:
        of_spread = d_prime**2 / 8 * (1 / (sampling.present - 1) + 1 / (sampling.absent - 1))
        return 1 / sampling.present + 1 / sampling.absent + of_spread

    observed = sampling.variance(merit.influence) / variance(merit.value)
    dispersion = max(observed, sampling.variance(of_difference) / variance(0)) or 1.0
    limit = 1.25 * sampling.reach(dispersion, np.zeros(1)).item() * np.sqrt(variance(merit.value))
    candidates = merit.value + limit * np.linspace(-1, 1, 81)
    spreads = np.sqrt(np.maximum(variance(candidates), variance(merit.value)))
    half_widths = sampling.reach(dispersion, candidates) * spreads
    return _invert(merit.value, candidates, half_widths, sampling.fully_trained(candidates))


def _invert(value: float, candidates: Floats, half_widths: Floats, truths: Floats) -> Estimate:
    """The `truths` whose expected results, the rising `candidates`, lie within a half width of `value`."""
    slack = half_widths - np.abs(candidates - value)
    here = np.interp(value, candidates, half_widths)

    def bound(side: Any) -> float:
        places, room = np.r_[value, candidates[side]], np.r_[here, slack[side]]
        outside = np.flatnonzero(room < 0)
        if not len(outside):
            return float(places[-1])
        crossing = [outside[0], outside[0] - 1]
        return float(np.interp(0, room[crossing], places[crossing]))

    below, above = np.flatnonzero(candidates < value)[::-1], np.flatnonzero(candidates > value)
    low, high = np.interp([bound(below), bound(above)], candidates, truths)
    return Estimate(value=value, low=min(low, value), high=max(high, value))
