"""How readings are laid out: a row each (long), a column a reader (wide), or a row a reader (turned)."""

import warnings
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations
from math import prod

import numpy as np

from breastiq.base.errors import InputError, fold
from breastiq.tables.cells import series
from breastiq.tables.roles import Rows
from breastiq.tables.summaries import without_footer
from breastiq.tables.table import Numbers, Table, Texts
from breastiq.tables.wide import choose_readers


def find_layout(rows: Rows, wide: str | None, readers: list[str], *, pooled: bool) -> None:
    """Fill the roles that options and headings have left open, and note any doubt."""
    table, columns, roles = rows.table, rows.columns, rows.roles
    named = bool(columns["case"] or columns["reader"] or rows.wide)
    keys = _find_cases(rows)
    rows.fit([key for key, role in roles.items() if role.per_case])
    long, fits = bool(keys or columns["reader"]), roles["value"].fits
    spare = [c for c in rows.spare if c not in keys and (not fits or fits(table, c))]
    varied = [c for c in spare if not (long and (rows.per_case(c) or table.counts_up(c)))]
    scores = _score_columns(table, varied or spare, 2 - long)
    several = bool(wide) and not columns["value"] and len(scores) > 1
    if several and not keys and not rows.has_cases and _turn(rows, scores):
        scores, rows.wide = rows.table.named(readers) or rows.spare, bool(readers)
        columns["value"] = scores * rows.wide
    across = rows.wide or (
        several and not columns["reader"] and (not keys or wide == "any" or series(scores))
    )
    if keys and several and not across and not columns["reader"] and _agree(table.likely(scores[-2:])):
        across, rows.doubt = True, f"{keys[-1]!r} may tell cases apart, or name the readers"
    if keys and not across and not columns["reader"]:
        columns["reader"] = [keys.pop(0)]
        if several or (not pooled and (keys or any(role.key for role in roles.values()))):
            rows.doubt = f"{columns['reader'][0]!r} may name the readers, or something else"
    if not pooled:
        columns["condition" if "condition" in roles else "case"] += sorted(keys, key=table.columns.index)
    if across and not rows.wide:
        choose_readers(rows, scores, related=wide != "any", nominal=wide == "nominal")
    elif not columns["value"]:
        columns["value"] = scores[:1]
        rows.doubt = f"{' or '.join(scores[:5])} could hold the scores" if scores[1:] else rows.doubt
    for column in () if columns["reader"] or rows.wide or rows.has_cases else rows.spare:
        steps = np.diff([*np.flatnonzero(filled := table.filled(column)), len(table)])
        if (
            filled[0] and len(steps) > 1 and steps.min() > max(2, steps.max() / 2)
        ):  # As merged cells are saved.
            table.check(column, ~filled, "is empty. Fill in every row, or delete a column of remarks")
    if columns["reader"] and not rows.has_cases and not roles["case"].required:
        rows.doubt = "no column names the cases"
    if (
        columns["value"]
        and wide != "any"
        and not (rows.doubt or rows.turned or roles["case"].given or pooled)
    ):
        _check_orientation(rows, named)


def _find_cases(rows: Rows) -> list[str]:
    """Cases are the most numerous of the columns that tell the rows apart. Gives the others."""
    table, columns, roles = rows.table, rows.columns, rows.key_roles()
    designs = _designs(table, [column for key in roles for column in columns[key]], rows.spare)
    keys = list(designs[0]) if designs else []
    for key in (key for key in roles if not columns[key]):
        columns[key] = [c for c in keys if fold(c).startswith(rows.roles[key].headings)][:1]  # "Reader ID".
        keys = [column for column in keys if column not in columns[key]]
    # A patient names cases beside a side or a view, which alone are too few.
    partial = (
        rows.roles["case"].several and len({*table.texts(columns["case"][0])} if columns["case"] else ()) == 2
    )
    if keys and (not rows.has_cases or (partial and table.pairs(keys[:1]) < table.pairs(columns["case"]))):
        columns["case"].insert(0, keys.pop(0))
        if any(table.pairs([designs[0][0], own[0]]) < table.pairs(own[:1]) for own in designs):
            rows.doubt = "more than one column could name the cases"
    return keys


def _designs(table: Table, named: list[str], spare: list[str]) -> list[list[str]]:
    """The sets of further columns that tell all the rows apart by design, the plainest first.

    Scores repeat by chance, while a reader never meets a case twice. So each such column must part rows
    that chance would have left together, or complete a full crossing, or hold words beside a named column.
    """
    pairs = cache(lambda *columns: table.pairs([*named, *columns]))
    if not pairs():
        return []
    readers = {column for own in series(spare) for column in own}
    share = {c: table.pairs([c]) / table.pairs([]) for c in spare[:40] if table.filled(c).all()}
    factors = [column for column, own in share.items() if 0 < own < 1 and column not in readers]
    found: list[list[str]] = []
    for own in (own for count in (1, 2, 3) for own in combinations(factors[:12], count)):
        if not any(set(smaller) <= set(own) for smaller in found) and pairs(*own) <= 3:
            chance = [pairs(*(o for o in own if o != c)) * share[c] for c in own]
            full = prod(len(np.unique(table.codes[c])) for c in (*named, *own)) == len(table) > len(share)
            words = named and not any(map(table.is_numeric, own))
            # A row that was entered twice should be refused as such, and not hide the design.
            if min(chance) >= 3 + 7 * pairs(*own) or (not pairs(*own) and (full or words)):
                found.append(sorted(own, key=share.__getitem__))
    return sorted(found, key=lambda own: -prod(share[column] for column in own))


def _score_columns(table: Table, columns: list[str], least: int) -> list[str]:
    """Those with numbers or, failing `least` of them, those that share their words."""
    numeric, sample = list(filter(table.is_numeric, columns)), table.take(slice(2000))
    words = {c: [word.casefold() for word in sample.texts(c) if word] for c in columns if c not in numeric}
    users = Counter(word for own in words.values() for word in set(own))
    graded = [column for column, own in words.items() if np.mean([users[w] > 1 for w in own] or 0) > 0.5]
    return numeric if len(numeric) >= least or (numeric and not graded) else graded or list(words)


def _agree(two: Numbers) -> bool:
    with warnings.catch_warnings(action="ignore"):
        return bool(np.nanvar(two[0] - two[1]) < np.nanvar(two, axis=1).sum() / 2)


def _spread_ratio(values: Numbers) -> float:
    """How much more the first axis' means differ than the second's. Cases differ more than readers do."""
    with warnings.catch_warnings(action="ignore"):
        return float(np.nanstd(np.nanmean(values, axis=1)) / np.nanstd(np.nanmean(values, axis=0)))


def _check_orientation(rows: Rows, named: bool) -> None:
    """Doubt readers who are many, and differ more than the cases do."""
    if named and not (rows.wide and len(rows.columns["value"]) > len(rows.table)):
        return
    grid = rows.grid(rows.values("value", lambda table, column: table.likely([column])[0]))
    limit = 2 if named or len(grid) > grid.shape[1] else 0.5
    if (grid.shape[1] > 3 or not rows.wide) and _spread_ratio(grid.T) > limit:
        rows.doubt = "the readers would differ more than the cases do, so the two may be the other way round"
        columns = rows.columns
        columns["case"], columns["reader"] = columns["reader"], columns["case"]
        columns["value"] *= not rows.wide


def _turn(rows: Rows, scores: list[str]) -> bool:
    """If the rows are readers, make them columns."""
    table, label = rows.table, (rows.columns["reader"] or list(rows.table.columns))[0]
    cases = [column for column in scores if column != label]
    values, labelled = table.likely(cases), label not in scores or table.counts_up(label)
    evident = labelled and len(cases) > len(table) and _spread_ratio(values) > 1.5
    if not (rows.columns["reader"] or evident) or len(names := table.levels([label])[1]) < len(table):
        return False
    for column in (c for key, own in rows.columns.items() if key != "reader" for c in own):
        raise InputError(
            f"each row seems to be a reader, which leaves no place for {column!r}. Give each reading a row.",
            file=table.name,
        )
    for column in filter(table.is_numeric, cases):
        table.check(column, np.isnan(values[cases.index(column)]) & table.filled(column), "is not a number")
    codes = {label: len(table.cells.text) + np.arange(len(cases))}
    codes |= zip(names, np.transpose([table.codes[column] for column in cases]), strict=True)
    turned = replace(
        table, codes=codes, cells=Texts([*table.cells.text, *cases]), line_numbers=np.ones(len(cases), int)
    )
    if len(pattern := max(series(cases), key=len, default=[])) > len(cases) / 2:
        turned = turned.take(np.isin(cases, pattern))  # Without such as years of experience.
    rows.table = without_footer(turned, None)[0]
    rows.left_out += [case for case in cases if case not in rows.table.texts(label)]
    rows.columns["case"], rows.columns["reader"], rows.turned = [label], [], True
    return True
