"""Reading each region's group from a table or an array."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from breastiq.base.arrays import array_from
from breastiq.base.errors import InputError, fold, if_damaged
from breastiq.regions.sets import SIDECAR, describe_stack
from breastiq.stats.scores import Labels
from breastiq.tables import Role, Table, load_rows, read_table
from breastiq.tables.columns import numbered
from breastiq.tables.roles import renamed

_CLASSES = {"present": 1, "absent": 0}


def read_groups(
    path: Path, present: int, absent: int, columns: Sequence[str] = (), notes: list[str] | None = None
) -> tuple[Labels, Labels]:
    """One label for each of `present` and of `absent` regions, in the stacks' order.

    The table has columns `present` and `absent`; or `group` and `class`; or one column, with the present
    regions' labels and then the absent ones', or one list for both classes. An NPY file holds such a column.
    `notes` gets the reading, if the headings did not settle it.
    """
    if path.name == SIDECAR:
        first, second = (describe_stack(path.with_name(f"{name}.npy")) for name in ("present", "absent"))
        found = [(first.groups, second.groups)] if first and second else []
    elif path.suffix.casefold() == ".npy":
        found = _splits(_array_labels(path), present)
    else:
        found = _table_labels(read_table(path), present, columns, [] if notes is None else notes)
    for labels in found:
        if (len(labels[0]), len(labels[1])) == (present, absent):
            if "" in labels[0] or "" in labels[1]:
                raise InputError("a region has no group. Fill in every label.", file=path.name)
            codes, names = numbered([*labels[0], *labels[1]])  # P1 and p1 are one patient.
            return [names[code] for code in codes[:present]], [names[code] for code in codes[present:]]
    raise InputError(
        f"its labels do not number {present} present and {absent} absent regions. Give columns 'present' "
        "and 'absent', or one column with a label for each present region and then each absent one.",
        file=path.name,
    )


def _array_labels(path: Path) -> tuple[str, ...]:
    data = path.read_bytes()
    with if_damaged("not an array of numbers or text. Save the labels as CSV.", file=path.name):
        return tuple(array_from(data).ravel().astype(str).tolist())


def _splits(labels: tuple[str, ...], present: int) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    return [(labels[:present], labels[present:]), (labels, labels)]


def _table_labels(
    table: Table, present: int, columns: Sequence[str], notes: list[str]
) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Each way to read the table. The regions' numbers then pick one."""
    if len(table.columns) == 1:
        own = tuple(table.texts(table.columns[0]))
        return _splits(own, present) + _splits((table.columns[0], *own), present) * bool(table.header_line)
    if table.find("present") and table.find("absent"):
        first, second = (_without_tail(table.texts(table.require(name))) for name in _CLASSES)
        return [(first, second)]

    def counts(table: Table, column: str) -> list[int]:
        return np.bincount(numbered(table.texts(column))[0]).tolist()

    roles = renamed(
        columns,
        truth=Role(
            "class", required=False, fits=lambda *own: len(found := counts(*own)) == 2 and present in found
        ),
        group=Role("group", fits=lambda *own: len(table.columns) == 2 or max(counts(*own)) > 1),
    )
    rows = load_rows(table, roles)
    notes += rows.guesses
    labels = np.array(rows.texts("group"), object)
    for column in rows.columns["truth"]:
        classes = np.fmax(
            [_CLASSES.get(fold(text), np.nan) for text in rows.texts("truth")], rows.table.likely([column])[0]
        )
        rows.table.check(column, ~np.isin(classes, (0, 1)), "is no class. Write present or absent")
        return [(tuple(labels[classes == 1]), tuple(labels[classes == 0]))]
    return _splits(tuple(labels), present)


def _without_tail(labels: list[str]) -> tuple[str, ...]:
    """The shorter of two columns ends in empty cells."""
    return tuple(labels[: max((row + 1 for row, label in enumerate(labels) if label), default=0)])
