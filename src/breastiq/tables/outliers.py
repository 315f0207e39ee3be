"""Rows at a table's ends that may be no cases, where the cases' names have no numbers to show it."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from breastiq.tables.cells import stem
from breastiq.tables.summaries import last_digit
from breastiq.tables.table import Numbers

FEWEST_CASES = 8
_MOST_ROWS, _MOST_COLUMNS, _UNLIKELY = 5, 300, 0.002
_QUARTILES: Any = ("linear", "weibull", "averaged_inverted_cdf")  # As Excel and R, SPSS, and SAS define them.
_TRAITS: tuple[Callable[[str], Hashable], ...] = (
    lambda name: "0" in stem(name),
    lambda name: len(name.split()),
    len,
    str.isupper,
)


def doubtful_end(scores: Numbers, names: Sequence[str], fixed: Any) -> tuple[int, str] | None:
    """A first or last row of (cases, readers) that is not `fixed` and is unlike a case, and how."""
    last, scores = len(names) - 1, scores[:, :_MOST_COLUMNS]
    ends = [end for end in (last, 0) if not fixed[end]] if len(names) > FEWEST_CASES else []
    with warnings.catch_warnings(action="ignore"):
        if last in ends and _ends_in_quartiles(scores):
            return last, "may sum up the cases"
        for end in ends:
            if _named_apart(names, end):
                return end, "is named unlike the cases"
            # Sizes are skewed, and the largest is no outlier among their logarithms.
            scales = [scores, np.log(scores)] if np.nanmin(scores) > 0 else [scores]
            if all(_scored_apart(own, end) for own in scales):
                return end, "is scored unlike any case"
    return None


def _ends_in_quartiles(scores: Numbers) -> bool:
    """A row of grades that a case has too is often a quartile by chance, but seldom are three such rows."""
    for count in range(1, min(_MOST_ROWS, len(scores) - FEWEST_CASES) + 1):
        rows, above = scores[-count:], scores[:-count]
        new = any(not (np.isnan(row) | (above == row)).all(axis=1).any() for row in rows)
        if (new or len(np.unique(rows, axis=0)) > 2) and _are_quartiles(rows, above):
            return True
    return False


def _are_quartiles(rows: Numbers, above: Numbers) -> bool:
    """Whether each row is one quartile, the median or an extreme of every column, to the digits shown."""
    shares, shown = np.linspace(0, 1, 5), np.isfinite(rows)
    quartiles = np.vstack([np.nanquantile(above, shares, axis=0, method=method) for method in _QUARTILES])
    step = np.minimum(last_digit(rows), last_digit(above[:_MOST_COLUMNS]).min())
    # Rounded to a coarse grade, a quartile would match too many real cases.
    slack = np.where(step < np.nanstd(above) / 5, step / 2, 0) + 1e-9
    equal = (np.abs(rows - quartiles[:, None]) <= slack).all(axis=2, where=shown)
    return bool((equal.any(axis=0) & (shown.sum(axis=1) > 1)).all())


def _named_apart(names: Sequence[str], end: int) -> bool:
    """Whether all the names but a few at the ends have something in common that this one lacks."""
    for trait in _TRAITS:
        found = list(map(trait, names))
        usual, count = Counter(found).most_common(1)[0]
        together = found[(first := found.index(usual)) : first + count].count(usual) == count
        if together and found[end] != usual and count >= max(FEWEST_CASES, len(names) - _MOST_ROWS):
            return True
    return False


def _scored_apart(scores: Numbers, row: int) -> bool:
    """Whether its mean, or its readers' disagreement, lies well beyond any other row's, and chance."""
    others = np.arange(len(scores)) != row
    centred = scores - np.nanmean(scores[others], axis=0)
    counts = np.isfinite(centred).sum(axis=1) - 1
    levels, spreads = np.nanmean(centred, axis=1) ** 2, np.nanvar(centred, axis=1, ddof=1)
    # In a table sorted by score, the ends hold the most extreme of all the cases by design.
    trend = np.corrcoef(np.flatnonzero(others), np.nan_to_num(np.nanmean(centred[others], axis=1)))[0, 1]
    unlikely = _UNLIKELY / (len(scores) if abs(trend) > 0.8 else 1)
    for squares, freedom in ((levels, np.ones_like(counts)), (spreads, counts)):
        if squares[row] > 2 * np.nanmax(squares[others]):
            from scipy.special import fdtrc

            ratio = squares[row] / np.nanmean(squares[others])
            if fdtrc(freedom[row], freedom[others].clip(0).sum(), ratio) < unlikely:
                return True
    return False
