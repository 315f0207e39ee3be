"""The file that says which scan, patient or source image each region came from."""

from pathlib import Path

import numpy as np

from breastiq.base.errors import InputError, fold
from breastiq.regions.sets import SIDECAR, describe_stack
from breastiq.stats.scores import Labels
from breastiq.tables import Table, read_table
from breastiq.tables.columns import numbered

_GROUP_COLUMNS = ("group", "groups", "patient", "scan", "source", "image", "case", "unit", "id")
_CLASSES = {"present": True, "1": True, "yes": True, "true": True}
_CLASSES |= {"absent": False, "0": False, "no": False, "false": False}


def read_groups(path: Path, present: int, absent: int) -> tuple[Labels, Labels]:
    """One label for each of `present` and of `absent` regions, in the stacks' order.

    The table has columns `present` and `absent`; or `group` and `class`; or one column, with the present
    regions' labels and then the absent ones', or one list for both classes. An NPY file holds such a column.
    """
    if path.name == SIDECAR:
        first, second = (describe_stack(path.with_name(f"{name}.npy")) for name in ("present", "absent"))
        found = [(first.groups, second.groups)] if first and second else []
    elif path.suffix.casefold() == ".npy":
        found = _splits(_array_labels(path), present)
    else:
        found = _table_labels(read_table(path), present)
    for labels in found:
        if (len(labels[0]), len(labels[1])) == (present, absent):
            if "" in labels[0] or "" in labels[1]:
                raise InputError(f"{path.name}: a region has no group. Fill in every label.")
            codes, names = numbered([*labels[0], *labels[1]])  # P1 and p1 are one patient.
            return [names[code] for code in codes[:present]], [names[code] for code in codes[present:]]
    raise InputError(
        f"{path.name}: its labels do not number {present} present and {absent} absent regions. Give columns "
        "'present' and 'absent', or one column with a label for each present region and then each absent one."
    )


def _array_labels(path: Path) -> tuple[str, ...]:
    try:
        return tuple(np.load(path, allow_pickle=False).astype(str).ravel().tolist())
    except (ValueError, EOFError, AttributeError):
        raise InputError(f"{path.name}: not an array of numbers or text. Save the labels as CSV.") from None


def _splits(labels: tuple[str, ...], present: int) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    return [(labels[:present], labels[present:]), (labels, labels)]


def _table_labels(table: Table, present: int) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Each way to read the table. The regions' numbers then pick one."""
    columns = [table.find(name, f"{name} group", f"{name} groups") for name in ("present", "absent")]
    if columns[0] and columns[1]:
        return [(_without_tail(table.texts(columns[0])), _without_tail(table.texts(columns[1])))]
    if len(table.columns) == 1:
        whole = table.with_header_as_data()
        return [split for t in (table, whole) for split in _splits(tuple(t.texts(t.columns[0])), present)]
    labels = tuple(table.texts(table.require(*_GROUP_COLUMNS)))
    if (column := table.find("class", "truth", "stack", "label", "present")) is None:
        return _splits(labels, present)
    classes = [_CLASSES.get(fold(text)) for text in table.texts(column)]
    if None in classes:
        line = table.line_numbers[classes.index(None)]
        raise InputError(f"{table.name}, row {line}, column {column!r}: write present or absent.")
    rows = list(zip(labels, classes, strict=True))
    return [(tuple(label for label, has in rows if has), tuple(label for label, has in rows if not has))]


def _without_tail(labels: list[str]) -> tuple[str, ...]:
    """The shorter of two columns ends in empty cells."""
    return tuple(labels[: max((row + 1 for row, label in enumerate(labels) if label), default=0)])
