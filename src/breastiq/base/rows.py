"""Tables as lists of rows: shown as text or HTML, and written as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TypeAlias

from breastiq.base.estimate import Estimate
from breastiq.base.files import write_text

Cell: TypeAlias = str | int | float | bool | Estimate | None
Row: TypeAlias = Mapping[str, Cell]

# Text that a spreadsheet would run as a formula. It is written behind an apostrophe.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")

_UNITS = {"_per_mm": "1/mm", "_mm2": "mm²", "_mm": "mm", "_cm2": "cm²", "_deg": "°", "_mgy": "mGy"}
_SPELLINGS = {"pc": "proportion correct", "mas": "mAs", "kv": "kV", "holm": "(Holm)"} | {
    word: word.upper() for word in ("auc", "hvl", "icc", "rmse", "sd")
}


class Name(str):
    """A user's own name at the head of a column, which `heading` leaves as it is."""


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def cell_text(cell: Cell) -> str:
    """A cell as people read it."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "-"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return str(cell)


def heading(column: str) -> str:
    """A column's name as words, with the unit that ends it in brackets: `motion_mm` is "motion (mm)"."""
    if isinstance(column, Name):
        return column
    name, unit = next(
        ((column.removesuffix(end), f" ({unit})") for end, unit in _UNITS.items() if column.endswith(end)),
        (column, ""),
    )
    words = name.replace("d_prime", "d'").split("_")
    return " ".join(_SPELLINGS.get(word, word) for word in words) + unit


def html_table(rows: Sequence[Row]) -> str:
    columns = columns_of(rows)
    head = "".join(f"<th>{escape(heading(column))}</th>" for column in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(cell_text(row.get(column)))}</td>" for column in columns) + "</tr>"
        for row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def csv_text(rows: Sequence[Row]) -> str:
    """Flat CSV. An estimate in column `x` fills `x`, `x_low` and `x_high`."""
    estimated = {column for row in rows for column, cell in row.items() if isinstance(cell, Estimate)}
    flat = [_flatten(row, estimated) for row in rows]
    columns = columns_of(flat)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_inert(column) for column in columns)
    writer.writerows([_inert(row.get(column)) for column in columns] for row in flat)
    return buffer.getvalue()


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    write_text(path, csv_text(rows))


def _flatten(row: Row, estimated: set[str]) -> Row:
    flat: dict[str, Cell] = {}
    for column, cell in row.items():
        if column in estimated:
            parts = (cell.value, cell.low, cell.high) if isinstance(cell, Estimate) else (cell, None, None)
            flat |= zip((column, f"{column}_low", f"{column}_high"), parts, strict=True)
        else:
            flat[column] = cell
    return flat


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
