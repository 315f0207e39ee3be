"""Names in a column that are no reader, case or condition: summaries and misspellings."""

from difflib import SequenceMatcher
from typing import Any

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.tables.cells import is_gap, series, stem
from breastiq.tables.columns import combined
from breastiq.tables.outliers import doubtful_end
from breastiq.tables.roles import Rows
from breastiq.tables.summaries import always_between, matches, summary_readers
from breastiq.tables.table import Numbers


def refuse_misspelt(rows: Rows, key: str) -> None:
    """A name with almost no readings, just those that a similar name lacks, is a slip for it."""
    codes, names = rows.levels(key)
    counts = np.bincount(codes)
    for stray in np.flatnonzero((counts <= 2) & (counts.max() > 4))[:10]:
        cells = combined([rows.levels(role)[0] for role in rows.key_roles(key)])
        sharing = np.unique(codes[np.isin(cells, cells[codes == stray])])
        lacking = np.setdiff1d(np.flatnonzero(counts > 4), sharing)[:200]
        meant = [other for other in lacking if _may_mean(names[stray], names[other])]
        # The name must share its other cases, or each might simply have its own.
        for other in meant[:10] if len(sharing) > 1 else ():
            if np.isin(cells[codes == other], cells[np.isin(codes, sharing)]).all():
                raise InputError(
                    f"row {rows.line(int(np.argmax(codes == stray)))}: the {key} {names[stray]!r} has only "
                    f"readings that {names[other]!r} lacks. Correct it, or name it less alike.",
                    file=rows.table.name,
                )


def _may_mean(typed: str, name: str) -> bool:
    alike = SequenceMatcher(None, typed.casefold(), name.casefold()).ratio() > 0.6
    return is_gap(typed) or (alike and not series([typed, name]))


def drop_summaries(rows: Rows, column: str) -> None:
    """Leave out the names in a column whose rows sum up the others', as those of a reader "Mean" do."""
    table, scores = rows.table, rows.columns["value"]
    others = [
        c for key in rows.key_roles() for c in rows.columns[key] if c != column and table.filled(c).all()
    ]
    down, names = table.levels([column]) if table.filled(column).all() else (np.zeros(0, int), [])
    if (fixed := np.isin(names, max(series(names), key=len, default=[]))).all():
        return
    across, cells = table.levels(others) if others else (0 * down, [""])
    if len(names) * len(cells) * len(scores) > 2_000_000:
        return
    grid: Numbers = np.full((len(names), len(cells), len(scores)), np.nan)
    grid[down, across] = table.likely(scores).T
    grid, of_readers = grid.reshape(len(names), -1), column in rows.columns["reader"]
    fixed &= of_readers or fixed.mean() > 0.25  # "Sum A" and "Sum B" are a series too.
    gone = summary_readers(grid, fixed, least=2 if of_readers else 0.7 * len(names))
    kept = np.delete(np.arange(len(names)), gone)
    graded = of_readers and not table.is_binary(scores[0])  # The best reader may be right whenever any is.
    doubted = list(kept[always_between(grid[kept], exactly=True)]) if graded else []
    if grid.shape[1] > 1 and (graded or not of_readers):
        doubted += _odd_names(grid, names, fixed, gone, of_readers=of_readers)
    for index in (index for index in doubted if not fixed[index]):
        likely = spell("readers", ",".join(names[other] for other in kept if other != index))
        cure = f"Name the readers. Likely: {likely}" if of_readers else "Delete it, or number it like them."
        raise InputError(f"{column} {names[index]!r} may sum up the others. {cure}", file=table.name)
    if grid.shape[1] > 1 and not (of_readers or rows.roles["case"].given):
        _check_ends(rows, grid[kept], [names[index] for index in kept], fixed[kept])
    rows.table = table.take(~np.isin(down, gone)) if gone else table
    rows.left_out += [names[index] for index in gone]


def _check_ends(rows: Rows, grid: Numbers, names: list[str], fixed: Any) -> None:
    """Stop at a row above or below the cases that may be none, such as the readers' years of experience."""
    if fixed.sum() > max(4, 0.75 * len(names)):
        for name in names[: fixed.argmax()] + names[len(names) - fixed[::-1].argmax() :]:
            if "0" not in stem(name):
                rows.stop(f"{name!r} has no number, unlike the cases. Delete it if it is none")
    # Only a case has a truth, and only an answer is right or wrong.
    proven = rows.columns.get("truth") or np.isin(grid[np.isfinite(grid)], (0, 1)).all()
    if not proven and (found := doubtful_end(grid, names, fixed)):
        rows.stop(f"{names[found[0]]!r} {found[1]}. Delete it if it is none")


def _odd_names(
    grid: Numbers, names: list[str], fixed: Any, gone: list[int], *, of_readers: bool
) -> list[int]:
    """Those that stand out, by their label, place or size, and so need less proof of being summaries."""
    kept = ~np.isin(np.arange(len(names)), gone)
    numbered = fixed.sum() > (1 if of_readers and grid.shape[1] > 9 else max(4, 0.6 * kept.sum()))
    usual = fixed if numbered else of_readers | ~(np.fmin.reduce(grid, 1) > 2.5 * np.nanmedian(np.abs(grid)))
    odd, found = np.flatnonzero(kept & ~usual).tolist(), []
    serial = {name for own in series(names) for name in own}
    for start, index in zip([0, *odd], odd if len(odd) <= 100 else [], strict=False):
        sources = [own for own in (grid[usual], grid[start:index][usual[start:index]]) if len(own) > 1]
        exact = any(matches(grid[[index]], own).exact[0] for own in sources)
        large = index - start > 3 and (grid[index] > 1.5 * np.fmax.reduce(grid[usual])).all()
        # Amid the cases, a row of ordinary grades often equals their median.
        grades = not of_readers and fixed[index:].any() and not (grid[index] % 1 > 0).any()
        found += [index] * bool(exact and (large or (numbered and names[index] not in serial and not grades)))
    # What follows a mean of the cases is some other summary, such as a confidence limit.
    below = [index for index in gone if index > len(names) / 2 and not of_readers]
    return found + [index for index in range(min(below, default=len(names)), len(names)) if kept[index]]
