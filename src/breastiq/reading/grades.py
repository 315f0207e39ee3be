"""Readers' ratings as numbers, whether they were written as numbers or as words."""

import re
from collections.abc import Sequence

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.stats.correlation import fisher_interval
from breastiq.stats.scores import Floats
from breastiq.tables import Rows, Table

MAX_WORDS = 50
_GAP_CODE = re.compile(r"-1|-?9+")
_LONGEST_SHORT_SCALE = 5
_HIGHEST_RELATIVE_GRADE = 2


def ratings_of(rows: Rows, order: Sequence[str], nominal: bool) -> tuple[Floats, list[str], bool]:
    """Each reading as a number, the words that the numbers stand for, and whether those have an order."""
    table, columns = rows.table, rows.columns["value"]
    used = np.unique([table.codes[column] for column in columns])
    used = used[~table.cells.gap[used]]
    numbers = np.isfinite(table.cells.likely[used])
    if not (order or numbers.all()) and np.isfinite(table.cells.flag[used]).all():
        return rows.values("value", Table.flags), ["no", "yes"], True
    if not order and (numbers.all() or (numbers.any() and not nominal)):
        return (
            rows.values("value", Table.proportions if len({*table.cells.percent[used]}) > 1 else None),
            [],
            True,
        )
    words = [word.strip().casefold() for word in order] or sorted(
        {w.casefold() for w in table.cells.text[used]}
    )
    if len(words) > MAX_WORDS:
        rows.stop(f"{len(words)} different words are no grades")
    if letters := not order and all(len(word) == 1 and "a" <= word <= "f" for word in words):
        words = list(map(chr, range(ord(words[0]), ord(words[-1]) + 1)))
    place = {word: index for index, word in enumerate(words)} | {"": np.nan}

    def places(table: Table, column: str) -> Floats:
        values = np.array([place.get(word.casefold(), -1) for word in table.texts(column)], float)
        table.check(column, values < 0, f"is not in {spell('order')}. List every grade")
        return values

    return rows.values("value", places), words, bool(order) or letters or len(words) == 2


def gap_codes(scores: Floats, *, outliers: bool = False) -> list[float]:
    """Statistics programs write a gap as -1, 99 or the like. These are such values, off the others' scale.

    With `outliers`, so is any value that lies five times their range away.
    """
    values, found = np.unique(scores[~np.isnan(scores)]), []
    for end, rest in ((values[0], values[1:]), (values[-1], values[:-1])) if len(values) > 2 else ():
        gap, span = np.abs(rest - end).min(), np.ptp(rest)
        below = end < 0 <= rest[0] and rest[-1] > -end  # Unlike in a scale from -1 to 1.
        coded = _GAP_CODE.fullmatch(f"{end:.15g}") and (below or (gap > 1 and gap >= span))
        if coded or (outliers and len(rest) > 2 and gap >= 5 * span):
            found.append(float(end))
    return found


def refuse_gap_codes(scores: Floats) -> None:
    """A code beside another reader's score would pass for disagreement."""
    for code in gap_codes(scores, outliers=True):
        others = ~np.isnan(scores) & (scores != code)
        if others[(scores == code).any(axis=1)].any() and not _is_lowest_grade(scores, code):
            raise InputError(
                f"{code:g} lies far from the other scores, {scores[others].min():g} to "
                f"{scores[others].max():g}. Empty its cells if it stands for a gap, or pass "
                f"{spell('scale')} if it is a score.",
                setting="scale",
            )


def _is_lowest_grade(scores: Floats, code: float) -> bool:
    """Relative visual grading runs from -2 to 2. Unlike a gap, its -1 falls where the others score low."""
    rest = np.where(scores == code, np.nan, scores)
    read = ~np.isnan(rest).all(axis=1)
    level, coded = np.nanmean(rest[read], axis=1), (scores[read] == code).any(axis=1)
    if code != -1 or np.nanmax(rest) > _HIGHEST_RELATIVE_GRADE or coded.all() or not np.ptp(level):
        return False
    return fisher_interval(np.corrcoef(level, coded)[0, 1], len(level)).high < 0


def refuse_mixed_scales(scores: Floats, readers: Sequence[str]) -> None:
    """One reader's proportions beside another's percentages would pass for disagreement."""
    highest = np.fmax.reduce(scores, axis=1)
    for reader, own in zip(readers, scores.T, strict=True):
        read = ~np.isnan(own)
        fractions = ((own[read] >= 0) & (own[read] <= 1)).all() and (own[read] % 1).any()
        if fractions and highest[read].max() > _LONGEST_SHORT_SCALE:
            raise InputError(
                f"{reader} scores from 0 to 1, and others give the same cases up to "
                f"{highest[read].max():g}. Put all the readers on one scale."
            )
