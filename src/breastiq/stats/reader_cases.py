"""Proportion correct with an interval that counts both readers and cases, in any design.

The variance is the U-statistic of Gallas, Pennello and Myers 2007, written as sums over readers, over
cases and over their pairs, so that it needs no full table. An AUC is the proportion correct of all pairs
of a case with and a case without a lesion, and `reader_auc` gives its sums.
"""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.stats.intervals import Z_95, proportion_interval, satterthwaite, student_estimate
from breastiq.stats.scores import Floats

Codes: TypeAlias = NDArray[np.int64]

_LEEWAY = 1.5


@dataclass(frozen=True)
class Margin:
    """For each reader, case or pair of them: its share of the trials, and its sum of residuals / trials."""

    keys: Codes
    shares: Floats
    residuals: Floats

    @classmethod
    def of(cls, codes: Codes, shares: Floats, residuals: Floats) -> Self:
        keys, index = np.unique(codes, return_inverse=True)
        return cls(
            keys,
            np.asarray(np.bincount(index, shares), float),
            np.asarray(np.bincount(index, residuals), float),
        )

    def products(self, other: Self) -> Floats:
        """Sums over the keys that both have, of this one's (residuals, shares) by the other's."""
        mine: Any = slice(None)
        theirs = mine
        if not np.array_equal(self.keys, other.keys):
            _, mine, theirs = np.intersect1d(self.keys, other.keys, assume_unique=True, return_indices=True)
        own, others = (
            (self.residuals[mine], self.shares[mine]),
            (other.residuals[theirs], other.shares[theirs]),
        )
        return np.array([[one @ another for another in others] for one in own])

    @property
    def freedom(self) -> float:
        return max(1 / float(self.shares @ self.shares) - 1, 1.0)


@dataclass(frozen=True)
class ReaderCaseCounts:
    """The trials of one condition, summed by reader, by case and by both."""

    pc: float
    trials: int
    readers: Margin
    cases: Margin
    pairs: Margin
    units: int
    """How many independent trials a result without any variance is worth."""
    couples: tuple[Margin, Margin] | None = None
    """Where a trial has two cases: the sums by both cases, and by the reader and both."""

    @classmethod
    def of(cls, correct: ArrayLike, readers: ArrayLike, cases: ArrayLike) -> Self:
        """One entry a trial: 1 or 0, and whole numbers from 0 that name its reader and its case.

        The case is the independent unit, and may hold several trials. Use the same numbers in every
        condition that is to be compared.
        """
        hits = np.asarray(correct, dtype=float)
        reader, case = np.asarray(readers, dtype=np.int64), np.asarray(cases, dtype=np.int64)
        if not (hits.size and hits.shape == reader.shape == case.shape and ((hits == 0) | (hits == 1)).all()):
            raise InputError("Give a 0 or 1, a reader and a case for each trial, and at least one trial.")
        terms = np.full(hits.size, 1 / hits.size), (hits - hits.mean()) / hits.size
        by_reader, by_case, by_both = (
            Margin.of(codes, *terms) for codes in (reader, case, reader << 32 | case)
        )
        units = max(len(by_reader.keys), len(by_case.keys))
        return cls(float(hits.mean()), hits.size, by_reader, by_case, by_both, units)

    def by_reader(self) -> dict[int, float]:
        """Each reader's own proportion."""
        own = np.clip(self.pc + self.readers.residuals / self.readers.shares, 0, 1).round(13)
        return dict(zip(self.readers.keys.tolist(), own.tolist(), strict=True))


class ReaderCaseEstimate(Frozen):
    """`unbiased_variance` can be negative. The interval uses `standard_error`, whose parts cannot."""

    estimate: Estimate
    standard_error: float
    unbiased_variance: float
    degrees_of_freedom: float


class ReaderCaseDifference(ReaderCaseEstimate):
    p: float


def reader_case_pc(readings: ReaderCaseCounts) -> ReaderCaseEstimate:
    """The share of trials that were right, for other readers and other cases like these.

    The interval is Wilson's, at the number of independent trials that would be as precise. With one
    reader it holds for that reader alone, and with one case for that case alone.
    """
    pc, parts = readings.pc, _covariances(readings, readings)
    variance, df = _total(parts, readings.readers.freedom, readings.cases.freedom, bool(readings.couples))
    spread = pc * (1 - pc)
    effective = spread / variance * (Z_95 / stdtrit(df, 0.975)) ** 2 if variance else readings.units
    # However alike they seem, readers and cases make trials no better than independent ones.
    effective = min(effective, readings.trials)
    bounds = proportion_interval(pc * effective, effective)
    return ReaderCaseEstimate(
        estimate=Estimate(value=pc, low=bounds.low, high=bounds.high),
        standard_error=np.sqrt(variance),
        unbiased_variance=parts[3],
        degrees_of_freedom=df,
    )


def reader_case_difference(first: ReaderCaseCounts, second: ReaderCaseCounts) -> ReaderCaseDifference:
    """`second` less `first`, paired as far as they share readers and cases. The interval is Student's."""
    parts = _covariances(first, first) + _covariances(second, second) - 2 * _covariances(first, second)
    case_df = min(first.cases.freedom, second.cases.freedom)
    variance, df = _total(
        parts, min(first.readers.freedom, second.readers.freedom), case_df, bool(first.couples)
    )
    # Pairing often leaves no variance between readers. The cases alone then give the estimate.
    df = case_df if parts[:3].max() <= parts[1] else df
    # Conditions that never differed in a trial are not thereby known to be equal: allow one that does.
    error = max(np.sqrt(variance), 1 / min(first.trials, second.trials))
    value = second.pc - first.pc
    return ReaderCaseDifference(
        estimate=student_estimate(value, error**2, df).clipped(-1, 1),
        standard_error=error,
        unbiased_variance=parts[3],
        degrees_of_freedom=df,
        p=2 * stdtr(df, -abs(value) / error),
    )


def holm(p_values: ArrayLike) -> Floats:
    """P-values that allow for there being several (Holm 1979)."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def shared_sums(first: ReaderCaseCounts, second: ReaderCaseCounts) -> Floats:
    """Over the pairs of trials that share a reader, a case, or both: the `Margin.products`."""
    sums = np.array(
        [getattr(first, name).products(getattr(second, name)) for name in ("readers", "cases", "pairs")]
    )
    if first.couples and second.couples:  # Trials that share both their cases were counted twice.
        sums[1:] -= [
            mine.products(theirs) for mine, theirs in zip(first.couples, second.couples, strict=True)
        ]
    return sums


def _covariances(first: ReaderCaseCounts, second: ReaderCaseCounts) -> Floats:
    """Of two proportions: with only readers drawn anew, only cases, both, and both as iMRMC has it."""
    sums = shared_sums(first, second)
    sums[2] = sums[0] + sums[1] - sums[2]
    apart = 1 - sums[:, 1, 1]
    sums *= np.where(apart > 1e-9, 1 / np.maximum(apart, 1e-9), 0)[:, None, None]
    if apart[2] <= 1e-9:
        sums[2] = sums[0] + sums[1]
    # iMRMC multiplies outcomes, not residuals. The further terms vanish in a balanced design.
    further = second.pc * sums[2, 0, 1] + first.pc * sums[2, 1, 0] if first.couples else 0
    return np.append(sums[:, 0, 0], sums[2, 0, 0] + further)


def _total(parts: Floats, reader_df: float, case_df: float, of_auc: bool) -> tuple[float, float]:
    """The variance, and Satterthwaite's degrees of freedom.

    A proportion's is never less than that of either source alone. An AUC's is iMRMC's, which gaps in the
    design make erratic and even negative, so it is held near that steady one.
    """
    by_reader, variance = max(parts[0], 0), float(parts[:3].max())
    if variance < 1e-18:
        return 0.0, case_df
    df = satterthwaite((by_reader, reader_df), (variance - by_reader, case_df))
    return (min(max(parts[3], variance / _LEEWAY), variance * _LEEWAY) if of_auc else variance), df
