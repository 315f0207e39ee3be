"""Totals, means and the like, found by their arithmetic."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from breastiq.tables.cells import stem
from breastiq.tables.table import Numbers, Table

_SURE, _POSSIBLE = 1e-5, 1e-2
_MAX_SUMMARIES, _MAX_COMPARED, _MAX_UNLABELLED = 10, 300, 5000


class Matches(NamedTuple):
    """`hit` is (statistics, lines, cells). `each` is the chance that a real score would come so close to a
    statistic, and `chance` that a whole line would; it is infinite for a line that does not.
    An `exact` line equals one statistic throughout."""

    hit: Any
    each: Numbers
    chance: Numbers
    exact: Any


def matches(lines: Numbers, sources: Numbers) -> Matches:
    """Where the lines equal a statistic of the sources, to the digits shown."""
    with warnings.catch_warnings(action="ignore"):
        # A table makes hundreds of calls, and NumPy's nanmedian and nanstd are slow to start. Gaps sort last.
        count, total = np.isfinite(sources).sum(axis=0), np.nansum(sources, axis=0)
        ranks = np.array([0 * count, (count - 1) // 2, count // 2, count - 1])
        low, below, above, high = np.take_along_axis(np.sort(sources, axis=0), ranks, 0)
        median, squares = (below + above) / 2, np.nansum((sources - total / count) ** 2, axis=0)
        sd = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
        levels = [total / count, total, median, low, high, count]
        spreads = [sd, np.sqrt(squares / count), sd / np.sqrt(count), sd**2]
        spreads += [high - low] * (len(sources) > 2)  # Of a sum and one term, it is the other.
        step, finest = last_digit(lines), last_digit(sources[:_MAX_COMPARED]).min()
        slack = (step + finest * (finest < 1)) / 2 + 1e-9  # Sources may themselves be shown rounded.
        error = np.abs(lines - np.array(levels + spreads)[:, None])
        hit = error <= slack
        # A grade of 0 or 1 is any small spread, rounded.
        hit[len(levels) :] &= (
            (error[len(levels) :] < 1e-9) | (step.min(axis=1, keepdims=True) < 1) | (lines > 2)
        )
        unlike = (step < finest) | (lines + slack < np.nanmin(low)) | (lines - slack > np.nanmax(high))
        each = np.fmin(1, 2 * slack / (high - low)) * np.where(unlike, 0.05, 1)
        each[np.array([(sources == line).any(axis=0) for line in lines])] = 1
        each[(lines == 0) & (low == high)] = 1  # Noughts below a run of ones are not its spread.
        if len(sources) > lines.shape[1] > 1:  # A case's readers agree, so familiar scores prove little.
            each[(step >= 1) & (np.abs(lines - np.nanmean(median)) <= np.nanmax(high - low) + step)] = 1
        shown = np.isfinite(lines) & (count > 1)
        chance = np.exp(np.where(hit, np.log(each), np.log(1e3)).sum(axis=2, where=shown))
    mostly = hit.sum(axis=2, where=shown) > 0.8 * shown.sum(axis=1)  # A few may have gone stale.
    return Matches(
        hit, each, np.where(mostly, chance, np.inf).min(axis=0), hit.all(axis=2, where=shown).any(axis=0)
    )


def last_digit(values: Numbers) -> Numbers:
    steps = 10.0 ** -np.arange(9)
    scaled = values[..., None] / steps
    whole = (np.abs(scaled - np.rint(scaled)) < 1e-6) | np.isnan(scaled) | (steps == steps[-1])
    return np.asarray(steps[whole.argmax(axis=-1)])


def _surest(
    values: Numbers, choices: Iterable[Sequence[int]], fixed: Any, adjacent: bool = False
) -> tuple[list[int], float]:
    """The lines that sum up one of these choices of sources, and the chance that they only seem to."""
    best: tuple[list[int], float] = ([], 1)
    for sources in choices:
        free = ~np.asarray(fixed)
        free[list(sources)] = False
        others = np.flatnonzero(free)
        if len(sources) > 1 and len(others):
            chance = matches(values[others], values[list(sources)]).chance
            found = others[chance <= 1]  # Only proof elsewhere in a line excuses a stale cell.
            if not found.size:
                continue
            joint = float(np.minimum(chance, 1).prod()) if np.isfinite(values[found]).sum() > 1 else 1
            joint = 1 if adjacent and 2 * len(found) <= len(others) + (others[0] not in found) else joint
            alone = ~np.isin(found + 1, found) & ~np.isin(found - 1, found) & (chance[chance <= 1] > _SURE)
            # Summaries stand together. A reader elsewhere is often near the others' median.
            joint = 1 if len(found) > 1 and alone.any() else joint
            best = min(best, (found.tolist(), joint), key=lambda one: one[1])
    return best


def summary_readers(values: Numbers, fixed: Any, least: float = 2) -> list[int]:
    """Which of (readers, cases) are no readers, but sum others up. The `fixed` ones are known to be,
    and so are `least` in all."""
    values, count = values[:, np.isfinite(values).sum(axis=0) > 2][:, :_MAX_COMPARED], len(values)
    ends = range(max(count - _MAX_SUMMARIES, 0), count + 1)
    choices = {tuple(range(start, end)) for start in range(5) for end in ends}
    choices |= {c for out in (1, 2) if 2 < count <= 12 for c in combinations(range(count), count - out)}
    found, chance = (
        _surest(values, sorted(c for c in choices if len(c) >= least), fixed) if values.size else ([], 1)
    )
    return found if chance < _SURE * 10 ** (len(found) > 1) else []


def always_between(values: Numbers, *, exactly: bool = False) -> list[int]:
    """A reader who never leaves the others' range, while they often do, may be their median or, unless
    the match must be `exactly` a statistic, their consensus."""
    count = len(values) * (2 < len(values) <= 30)
    rests = [np.delete(values, index, axis=0) for index in range(count)]
    pairs = zip(values, rests, strict=False)
    out = [((own < np.fmin.reduce(rest)) | (own > np.fmax.reduce(rest))).sum() for own, rest in pairs]
    for index in np.flatnonzero(np.array(out) == 0)[::-1].tolist():
        own, last, leaving = values[index], index == count - 1, sum(out) / (count - 1)
        varies = np.fmax.reduce(own) > np.fmin.reduce(own)
        differing = varies * (np.abs(rests[index] - own) > 0).sum() / (count - 1)
        exact = matches(values[[index]], rests[index]).exact[0]
        if (last and leaving >= 7 and not exactly) or (
            exact and (leaving >= 4 or differing >= (2 if last else 10))
        ):
            return [index]
    return []


def without_footer(table: Table, known: Callable[[str], bool] | None) -> tuple[Table, list[str]]:
    """The table without the notes and summaries below it, and their labels. A `known` label is data."""
    first, size, numbers = table.columns[0], len(table), list(filter(table.is_numeric, table.columns))
    tail = range(max(size - _MAX_SUMMARIES, 1), size)
    apart, fixed = np.zeros(size, bool), np.arange(size) < tail.start
    for row in tail:
        apart[row], fixed[row] = _standing(table, row, np.flatnonzero(~apart[: min(row, 99)]), known)
    if fixed[-1] or len(table.columns) < 2:
        return table, []
    values, top = table.likely(numbers).T, size - int(np.argmin(apart[::-1]))
    keep = np.isfinite(values).any(axis=1) | (np.arange(size) < top)
    doubtful = np.zeros(size, bool)
    if top < size and numbers:  # The label already sets these apart, so a little arithmetic will do.
        hit, each, *_ = matches(values[top:], values[:top])
        fits = hit.any(axis=0).sum(axis=1) >= np.isfinite(values[top:]).sum(axis=1) / 2
        if known or each[hit.any(axis=0)].prod() < 0.2 or (first in numbers and top > 4):
            keep[top:] = ~fits
        doubtful[top:] = fits & (top > 4)
    if not fixed[top - 1] and numbers and size <= _MAX_UNLABELLED:
        ends = range(max(np.flatnonzero(fixed)[-1] + 1, 4 * (first in numbers)), top)
        found, chance = _surest(values[:top], map(range, ends), fixed[:top], adjacent=True)
        chance = max(chance, _SURE * (found != [*range(top - len(found), top)]))  # Real rows lie among them.
        keep[found], doubtful[found] = chance >= _SURE, chance < _POSSIBLE
        if chance < _SURE and matches(values[found[:1]], values[: found[0]]).chance[0] > _POSSIBLE:
            # The first may be a real case, if the mean below it holds with it too.
            keep[found[0]] = _surest(values[:top], [range(found[0] + 1)], fixed[:top])[1] < _SURE
        for row in ends[-3:] if top > 7 and chance >= _SURE and first not in numbers else ():
            # A median or a maximum is some real score, but not in every column of a row that is new.
            last, above = values[row:top], values[:row]
            new = np.isfinite(last[0]).sum() > 1 and not (above == last[0]).all(axis=1).any()
            new |= np.flatnonzero(np.diff(table.line_numbers) > 1).tolist() == [row - 1]  # Or set apart.
            doubtful[row] |= new and matches(last, above).exact.all()
    cure = "Delete it, or move it up if it holds readings"
    table.check(first, doubtful & keep, f"may sum up the rows above it. {cure}")
    labels = zip(table.take(~keep).texts(first), table.line_numbers[~keep], strict=True)
    return table.take(keep), [label or f"row {line}" for label, line in labels]


def _standing(table: Table, row: int, rows: Any, known: Callable[[str], bool] | None) -> tuple[bool, bool]:
    """Whether a row's label sets it apart from these rows above, and whether it shows that it is data."""
    (first, *others), above = table.columns, table.take(rows)
    cells, labels = [table.cells.text[own[row]] for own in table.codes.values()], above.texts(first)
    numbered, label = all("0" in stem(own) for own in labels), cells[0]
    if known and (any(map(known, cells)) or not any(known(above.texts(c)[0]) for c in table.columns)):
        return False, True
    if " " in label and not any(cells[1:]) and stem(label) not in map(stem, labels):  # A note.
        return True, False
    recurs = label and (table.codes[first] == table.codes[first][row]).sum() > 1
    if "" in labels or recurs or (numbered and "0" in stem(label)):
        return False, not table.is_numeric(first)
    gaps = [not cell for column, cell in zip(others, cells[1:], strict=True) if above.filled(column).all()]
    grouped = len(set(labels)) <= len(labels) / 2
    return bool(known or numbered or not label or (grouped and any(gaps))), False
