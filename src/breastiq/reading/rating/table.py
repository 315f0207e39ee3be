"""What the rows of a table of ratings mean: their truth, their scores, and their cases and patients."""

import re
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, choose, spell
from breastiq.reading.grades import gap_codes
from breastiq.reading.rating.analysis import Ratings
from breastiq.stats.reader_cases import Codes
from breastiq.stats.scores import Floats
from breastiq.tables import Rows, Table
from breastiq.tables.columns import combined, stray_readers

OBSERVED = ("class", "region", "group", "score")
"""The columns of the scores that `observe` writes."""
PARTS = ("region", "side", "view")
"""The headings that tell apart the parts of one case."""
_MOST_CONDITIONS = 20
_Words: TypeAlias = tuple[str, ...]


def ratings_of_rows(rows: Rows, present: str | None, missing: str | None) -> Ratings:
    table, notes = rows.table, list(rows.notes)
    (conditions, condition_names), (readers, reader_names) = rows.levels("condition"), rows.levels("reader")
    truth = _truth(rows, present)
    cases, patients = _cases(rows, truth, combined([conditions, readers]), notes)
    scores = _scores(rows, missing)
    if not (kept := ~np.isnan(scores)).any():
        raise InputError("there are no scores.", file=table.name)
    if not (rows.wide or kept.all()):
        notes.append(f"Rows without a score are left out: {np.count_nonzero(~kept)}.")
    return Ratings(
        scores[kept],
        truth[kept],
        conditions[kept],
        readers[kept],
        cases[kept],
        patients[kept],
        condition_names=[name or "all" for name in condition_names],
        reader_names=[name or "reader" for name in reader_names],
        localised=_localised(rows, truth & kept, conditions)[kept] if rows.columns["localised"] else None,
        notes=notes
        + _unused(rows)
        + _unshared(rows, conditions, readers, patients)
        + stray_readers(reader_names, np.bincount(readers[kept], minlength=len(reader_names))),
    )


def refuse_crossed_headings(rows: Rows) -> None:
    """R1_A, R1_B, R2_A and R2_B are two readers in two conditions, and not four readers."""
    headings = rows.columns["value"]
    words = [tuple(re.findall(r"\d+|[^\W\d_]+", heading.casefold())) for heading in headings]
    if any(_crossed(words, words[0][:cut], words[0][cut:]) for cut in range(1, len(words[0]))):
        raise InputError(
            f"headings such as {headings[0]!r} seem to name both a reader and a condition. Give each "
            f"condition its own rows, and name it in a column `condition`; or list {spell('readers')}.",
            file=rows.table.name,
            setting="readers",
        )


def _crossed(headings: list[_Words], start: _Words, end: _Words) -> bool:
    """Whether the headings are every start with every end, given the two parts of one of them."""
    known = set(headings)
    starts = {own[: -len(end)] for own in known if own[-len(end) :] == end}
    ends = {own[len(start) :] for own in known if own[: len(start)] == start}
    # One condition's name may hold another's, as "DBT with DM" does, so a part must also pair with a second.
    pairs = [
        (first, second) for first in starts - {start} for second in ends - {end} if first + second in known
    ]
    starts, ends = {start, *(first for first, _ in pairs)}, {end, *(second for _, second in pairs)}
    return bool(pairs) and {first + second for first in starts for second in ends} == known


def _truth(rows: Rows, present: str | None) -> np.ndarray:
    (column,) = rows.columns["truth"]
    codes, words = rows.levels("truth")
    if not present and {word.casefold() for word in words} == {"present", "absent"}:
        present = "present"
    if present:
        if len(words) > 2:
            raise InputError(
                f"{column!r} has {len(words)} values, and a truth has two.", file=rows.table.name
            )
        return np.asarray(codes == words.index(choose("present", present, words)))
    if len(words) == 2 and not rows.table.is_binary(column):
        raise InputError(
            f"the truth is {words[0]!r} or {words[1]!r}. Say which is the lesion with {spell('present')}.",
            file=rows.table.name,
            setting="present",
        )
    values = rows.values("truth", Table.flags)
    rows.table.check(column, np.isnan(values[: len(rows.table)]), "is no truth. Write 1 or 0")
    return np.asarray(values == 1)


def _cases(rows: Rows, truth: NDArray[np.bool_], sessions: Codes, notes: list[str]) -> tuple[Codes, Codes]:
    """Each rating's case and patient. A session is one reader in one condition."""
    table, columns = rows.table, rows.columns
    cases = patients = rows.levels("patient", "case")[0]
    if columns["patient"]:
        patients = rows.levels("patient")[0]
    elif len(columns["case"]) > 1:  # Of the columns that name a case, one names the patient.
        wholes = [c for c in columns["case"] if not any(c in table.find(part) for part in PARTS)]
        wholes = [c for c in wholes if c in table.find("case", "exam")] or wholes or columns["case"]
        patients = np.resize(table.levels([min(wholes, key=lambda c: table.pairs([c]))])[0], len(cases))
    differs = truth != _first(truth, cases)
    role = rows.roles["condition"]
    guessed = [c for c in columns["condition"] if not role.given and c not in table.find(*role.headings)]
    parts = [*columns["patient"], *columns["case"], *guessed]
    if guessed and differs.any() and table.pairs([*parts, *columns["truth"]]) == table.pairs(parts):
        columns["condition"] = [column for column in columns["condition"] if column not in guessed]
        columns["case"] += guessed
        rows.stop(f"the truth changes with {guessed[0]!r}, which may tell cases apart, and not conditions")
    readings = combined([sessions, cases])
    if columns["patient"] and not columns["case"]:
        cases = combined([cases, truth.astype(np.int64), _repeat_numbers(2 * readings + truth)])
    elif _repeat_numbers(2 * readings + truth).any():
        rows.refuse_repeats()
    elif _repeat_numbers(readings).any():
        cases = 2 * cases + truth
        if table.columns != OBSERVED:
            notes.append("Some cases are rated both with and without a lesion, and count as two regions.")
    else:
        problem = "is not this case's truth in an earlier row. Correct one"
        table.check(columns["truth"][0], differs[: len(table)], problem)
    return cases, patients


def _scores(rows: Rows, missing: str | None) -> Floats:
    table, columns = rows.table, rows.columns["value"]
    worded = any(table.is_binary(c) and np.isnan(table.cells.likely[table.codes[c]]).all() for c in columns)
    scores = rows.values("value", Table.flags if worded else None)
    if missing is None:
        cure = f"Give it to {spell('missing')}, or pass {spell('missing', 'none')} if it is a rating"
        for code in gap_codes(scores):
            for column, own in zip(columns, np.split(scores, len(columns)), strict=True):
                table.check(column, own == code, f"is far from all others, and may mean no rating. {cure}")
        if columns[0] in table.find("birads"):
            problem = "is a recall in BI-RADS, and would count as the lowest rating. Give it its rank"
            table.check(columns[0], scores[: len(table)] == 0, problem)
    elif missing.casefold() != "none":
        try:
            scores = np.where(np.isin(scores, list(map(float, missing.split(",")))), np.nan, scores)
        except ValueError:
            raise InputError(f"{spell('missing')} takes numbers, or none.", setting="missing") from None
    return scores


def _localised(rows: Rows, lesions: NDArray[np.bool_], conditions: Codes) -> NDArray[np.bool_]:
    """An empty cell is a lesion that was not marked, unless its whole condition has no marks."""
    marks = rows.values("localised", Table.flags)
    unmarked = lesions & (np.bincount(conditions, lesions & ~np.isnan(marks)) == 0)[conditions]
    problem = "is empty for every lesion of this condition. Fill it in, or delete the column"
    rows.table.check(rows.columns["localised"][0], unmarked.reshape(-1, len(rows.table)).any(axis=0), problem)
    return np.asarray(marks == 1)


def _unused(rows: Rows) -> list[str]:
    """A note on the columns that might have named conditions or patients."""
    table, found = rows.table, []
    for column in () if rows.wide else rows.spare:
        count = len(np.unique(table.codes[column]))
        groups_cases = rows.per_case(column) and table.pairs([column]) > table.pairs(rows.columns["case"])
        if count > 1 and (groups_cases or (count <= _MOST_CONDITIONS and not table.is_numeric(column))):
            found.append(column)
    cure = f"If one names conditions, give it to {spell('by')}; if patients, to {spell('patient')}."
    return [f"Not used: {', '.join(found)}. {cure}"] if found else []


def _unshared(rows: Rows, conditions: Codes, readers: Codes, patients: Codes) -> list[str]:
    """Such designs exist, but more often one case has several names, which changes every interval."""
    if not rows.has_cases or rows.table.columns == OBSERVED:
        return []
    return [
        f"No case is shared by two {name}. If some are, give each the same name throughout."
        for name, codes in (("conditions", conditions), ("readers", readers))
        if codes.any() and (codes == _first(codes, patients)).all()
    ]


def _first(values: NDArray[Any], groups: Codes) -> NDArray[Any]:
    """For each entry, the first value of its group. Groups are numbered from 0 without gaps."""
    return values[np.unique(groups, return_index=True)[1]][groups]


def _repeat_numbers(keys: np.ndarray) -> np.ndarray:
    """How many earlier entries have each one's key."""
    order = np.argsort(keys, kind="stable")
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return numbers
