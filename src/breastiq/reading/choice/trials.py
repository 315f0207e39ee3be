"""Forced-choice answers as columns, from a study or from a table made elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.base.rows import Row
from breastiq.reading.study import Answer, ReaderStudy
from breastiq.regions.sets import Attribute
from breastiq.stats.forced_choice import MAX_ALTERNATIVES
from breastiq.stats.scores import Floats
from breastiq.tables import CASE, CONDITION, READER, Role, Rows, Table, load_rows

_NUMBERS = ("chosen_position", "lesion_position", "response_ms")


@dataclass(frozen=True)
class Trials:
    """One entry a test trial. `units` name what is independent: a woman, a scan or a simulated case.

    `choices` and `lesions` are positions on the screen, from 1. They and `response_ms` may be all NaN.
    """

    conditions: list[str]
    readers: list[str]
    cases: list[str]
    units: list[str]
    correct: Floats
    choices: Floats
    lesions: Floats
    response_ms: Floats
    alternatives: int | None
    attributes: dict[str, dict[str, Attribute]]
    """By condition, in the order to report."""
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def trials_of_study(study: ReaderStudy) -> Trials:
    answers, design = study.answers(), study.design
    rows = [_row(study, answer) for answer in answers if not design.is_training(answer.item)]
    conditions, readers, units, cases = (
        [str(row[name]) for row in rows] for name in ("condition", "reader", "unit", "case")
    )
    correct, choices, lesions, times = np.array(
        [[row[n] for n in ("correct", *_NUMBERS)] for row in rows], float
    ).T
    zooms = {(row["condition"], row["zoom"]) for row in rows if row["zoom"]}
    varied = len(zooms) > len({condition for condition, _ in zooms})
    return Trials(
        conditions,
        readers,
        cases,
        units,
        correct,
        choices,
        lesions,
        times,
        alternatives=design.choice.alternatives,
        attributes={condition.name: condition.attributes for condition in design.conditions},
        rows=rows,
        notes=study.unfinished(answers)
        + ["The images were not always shown at the same zoom. Use `read new --zoom` to fix it."] * varied,
    )


def _row(study: ReaderStudy, answer: Answer) -> Row:
    item, values = answer.item, answer.values
    condition, lesion = study.design.conditions[item.condition], item.placement.index(0)
    return {
        "condition": condition.name,
        "reader": answer.reader,
        "case": condition.regions[item.case][0] + 1,
        "unit": condition.units[item.case],
        "correct": int(values["choice"] == lesion),
        "order": answer.position + 1,
        "alternatives": len(item.placement),
        "chosen_position": values["choice"] + 1,
        "lesion_position": lesion + 1,
        "response_ms": values["response_ms"],
        "zoom": values["zoom"],
        "answered_at": answer.answered_at,
    }


def load_answers(
    table: Table,
    by: Sequence[str],
    case: Sequence[str],
    reader: str | None,
    readers: Sequence[str],
    correct: str | None,
) -> Rows:
    """A long table has the columns reader, case and correct. A wide one has a column of 1 and 0 a reader."""
    if not (correct or table.find("correct") or any(map(table.is_binary, table.columns))):
        raise InputError(
            "no right and wrong answers. Give the columns reader, case and correct, or a column of 1 and 0 "
            "for each reader. For scores, use `breastiq agreement` or `breastiq roc`.",
            file=table.name,
        )
    rows = load_rows(
        table,
        {
            name: Role(name, option="columns", required=False)
            for name in (*_NUMBERS, "alternatives", "unit", "truth")
        },
        case=CASE.named(case),
        reader=READER.named(reader),
        condition=CONDITION.named(by, "by"),
        value=Role("correct", fits=Table.is_binary).named(correct),
        readers=readers,
        wide="any",
    )
    truths = rows.columns["truth"] or [
        c for c in rows.spare if len({*rows.table.texts(c)}) == 2 and rows.per_case(c)
    ]
    if truths and not (correct or readers or table.find("correct")):
        raise InputError(
            f"beside {truths[0]!r}, 1 and 0 look like recalls, whose share is no proportion correct. Use "
            f"`breastiq roc`. If they are right and wrong answers, pass {rows.options()}",
            file=table.name,
            setting="correct",
        )
    rows.refuse_repeats()
    return rows


def trials_of_table(rows: Rows) -> Trials:
    table, correct = rows.table, rows.values("value", Table.flags)
    if not len(kept := np.flatnonzero(~np.isnan(correct))):
        raise InputError(f"the column {rows.columns['value'][0]!r} is empty.", file=table.name)
    roles = ("condition", "reader", "case", "unit" if rows.columns["unit"] else "case")
    conditions, readers, cases, units = (np.array(rows.labels(role), object)[kept].tolist() for role in roles)
    for column in rows.columns["alternatives"]:
        stated = table.numbers(column)
        wrong = ~np.isnan(stated) & ~np.isin(stated, range(2, MAX_ALTERNATIVES + 1))
        table.check(column, wrong, f"is no whole number from 2 to {MAX_ALTERNATIVES}. Correct it")
    choices, lesions, times, counts = (rows.values(role)[kept] for role in (*_NUMBERS, "alternatives"))
    values = {
        column: table.numbers(column).tolist()
        if np.isfinite(table.cells.likely[table.codes[column]]).all()
        else table.texts(column)
        for column in rows.columns["condition"]
        if [column] != table.find("condition")
    }
    last_rows = {name or "all": row for row, name in enumerate(rows.labels("condition")[: len(table)])}
    spare = [column for column in rows.spare if column not in ("order", "zoom", "answered_at")]
    unused = f"Columns not used: {', '.join(spare)}. If one names conditions, pass it to {spell('by')}."
    return Trials(
        [name or "all" for name in conditions],
        [name or rows.columns["value"][0] for name in readers],
        cases,
        units,
        correct[kept],
        choices,
        lesions,
        times,
        alternatives=int(counts[0]) if (counts == counts[0]).all() else None,
        attributes={name: {c: cells[row] for c, cells in values.items()} for name, row in last_rows.items()},
        notes=rows.notes + [unused] * bool(spare and not rows.wide),
    )
