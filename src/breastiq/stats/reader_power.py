"""From a pilot study to the readers and cases that will show a difference."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, nctdtr, stdtrit

from breastiq.base.errors import InputError
from breastiq.stats.intervals import satterthwaite
from breastiq.stats.reader_cases import ReaderCaseCounts, shared_sums
from breastiq.stats.scores import Floats

MOST_CASES = 1_000_000


class VarianceComponents(NamedTuple):
    """Of a difference between conditions, in a crossed study of R readers and N cases like the pilot's:

        variance = reader / R + case / N + reader_case / (R N)

    N cases count as N / `cases_per_freedom` in the degrees of freedom.
    """

    reader: float
    case: float
    reader_case: float
    cases_per_freedom: float

    def power(self, difference: float, readers: int, cases: int) -> float:
        """The chance that a two-sided test at 5% shows a true `difference`."""
        by_reader = (self.reader + self.reader_case / cases) / readers
        variance = by_reader + self.case / cases
        case_df = max(cases / self.cases_per_freedom - 1, 1)
        df = satterthwaite((by_reader, readers - 1), (self.case / cases, case_df))
        missed = nctdtr(df, abs(difference) / np.sqrt(variance), stdtrit(df, 0.975))
        return 1 - float(np.nan_to_num(missed))

    def cases_needed(self, difference: float, readers: int, power: float) -> int | None:
        """None where these readers differ so much that no number of cases will do."""
        if self.power(difference, readers, MOST_CASES) < power:
            return None
        low, high = 1, MOST_CASES
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.power(difference, readers, middle) >= power else (middle, high)
        return high


def variance_components(first: ReaderCaseCounts, second: ReaderCaseCounts) -> VarianceComponents:
    """A component that comes out negative is taken as 0."""
    own = _components(first, first) + _components(second, second)
    parts = np.maximum(own - 2 * np.nan_to_num(_components(first, second)), 0)
    if np.isnan(parts).any() or not parts.any():
        raise InputError(
            "A pilot needs two or more readers who read the same cases, and conditions whose ratings differ."
        )
    spread = np.mean([len(one.cases.keys) * one.cases.shares @ one.cases.shares for one in (first, second)])
    sharing = np.mean([len(one.cases.keys) * shared_sums(one, one)[1, 1, 1] for one in (first, second)])
    reader, case, both = (parts * [1, sharing, sharing]).tolist()
    # A variance from few readers is more often too low than too high, which would plan too small a study.
    freedom = min(first.readers.freedom, second.readers.freedom)
    return VarianceComponents(reader * freedom / float(chdtri(freedom, 0.5)), case, both, float(spread))


def _components(first: ReaderCaseCounts, second: ReaderCaseCounts) -> Floats:
    """The covariance of two trials that is due to one reader, to one case, and to the two together."""
    reader, case, both = shared_sums(first, second).diagonal(axis1=1, axis2=2)
    products, shares = np.array([reader - both, case - both, both]).T
    if 1 - shares.sum() < 1e-9:
        return np.full(3, np.nan)
    # Residuals are from the study's own mean, which takes that mean's variance off every product.
    means = products / np.where(shares > 1e-12, shares, np.nan) + products.sum() / (1 - shares.sum())
    means[2] -= np.nansum(means[:2])
    return np.asarray(means)
