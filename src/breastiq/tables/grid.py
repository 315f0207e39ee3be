"""A CSV or XLSX file as a grid of text."""

import csv
import re
import warnings
import zipfile
from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, choose, spell
from breastiq.base.progress import announce
from breastiq.base.rows import FORMULA
from breastiq.tables.cells import is_number

MAX_ROWS = 2_000_000
MAX_CELLS = 12_000_000
MAX_BYTES = 200_000_000
_MAX_EMPTY_CELLS = 50_000_000  # Spreadsheets also save the empty cells of formatted rows and columns.
_MAX_LINE, _SAMPLE_ROWS = 5_000_000, 200


class TextGrid(NamedTuple):
    """Row `lines[i]` of the file, from 1, holds `texts[codes[i]]`. Code 0 is an empty cell."""

    codes: NDArray[np.int32]
    texts: list[str]
    lines: NDArray[np.int64]
    separator: str | None = None


def read_grid(path: Path, sheet: str | None) -> TextGrid:
    """The rows of a file that are not empty."""
    _check_size(path, size=path.stat().st_size)
    if path.suffix.lower() in {".xls", ".ods", ".numbers"}:
        raise InputError("this kind of spreadsheet cannot be read. Save it as XLSX or CSV.", file=path.name)
    workbook = path.suffix.lower() in {".xlsx", ".xlsm"} or zipfile.is_zipfile(path)
    return _read_workbook(path, sheet) if workbook else _read_text(path)


def _read_text(path: Path) -> TextGrid:
    from charset_normalizer import from_bytes

    matches = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    match = min(matches, key=lambda found: found.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise InputError("not a table of text. Save it as CSV (UTF-8) or XLSX.", file=path.name)
    with path.open(encoding=match.encoding, newline="") as file:
        del matches, match  # They hold the whole file, twice.
        text = _bounded(path, iter(partial(file.readline, _MAX_LINE), ""))
        head = [next(text, "").lstrip("\ufeff"), *islice(text, _SAMPLE_ROWS)]
        try:
            if declared := re.match(r"sep=([,;|\t])", head[0], re.IGNORECASE):
                head[0] = head[0][declared.end() :]
            separator = declared[1] if declared else _separator(head)
            return _grid(path, _split(chain(head, text), separator, strict=True))._replace(
                separator=separator
            )
        except csv.Error as error:
            raise InputError(
                f"not valid CSV ({error}). Look for a stray quotation mark.", file=path.name
            ) from None


def _bounded(path: Path, text: Iterable[str]) -> Iterator[str]:
    for line in text:
        if len(line) >= _MAX_LINE:
            raise InputError(f"a row is over {_MAX_LINE:,} characters long. Give a table.", file=path.name)
        yield line


def _split(text: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    if strict and separator != " ":  # Spaces that pad a quoted cell are harmless, but would be refused.
        text = (re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', line) if '" ' in line else line for line in text)
    return csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(text: list[str]) -> str:
    """A comma comes last, because it is also a decimal mark."""
    for separator in "\t;|,":
        rows = [row for row in _split(text, separator) if "".join(row).strip()]
        split = [row for row in rows if len(row) > 1]
        decimals = len(rows) > 1 and all(len(row) <= 2 and is_number(",".join(row)) for row in rows[1:])
        if separator == "," and decimals and len(rows[0]) == 1:  # One heading above rows such as 0,85.
            return ";"
        if len(split) > len(rows) / 2 or (len(split) > 1 and len(rows[-1]) > 1 and len(rows) < 12):
            return separator
    words = [row for row in _split(text, " ") if row]
    spaced = words and len(words[-1]) > 2 and all(map(is_number, filter(None, words[-1][1:])))
    return " " if spaced else "\t"


def _read_workbook(path: Path, sheet: str | None) -> TextGrid:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            archive, formulas = zipfile.ZipFile(file), False
            _check_size(path, size=sum(member.file_size for member in archive.infolist()))
            for xml in map(archive.read, archive.namelist()):  # Counting is far quicker than parsing.
                _check_size(path, xml.count(b"</c></row>"), xml.count(b"</v>") + xml.count(b"</is>"))
                formulas |= bool(re.search(rb"[/:]f>", xml))
            books = [load_workbook(file, read_only=True, data_only=d) for d in (True, False)[: 1 + formulas]]
            visible = [page.title for page in books[0].worksheets if page.sheet_state == "visible"]
            names = [choose("sheet", sheet, books[0].sheetnames)] if sheet else visible
            sheets = {name: _grid(path, _sheet_rows([book[name] for book in books])) for name in names}
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl raises every kind of error on damaged bytes.
        cause = str(error).partition("\n")[0][:100]
        raise InputError(f"not a readable XLSX workbook ({cause}). Save it again.", file=path.name) from None
    tables = [name for name in names if sheets[name].codes.shape[1] > 1]
    if len(tables := tables or [name for name in names if len(sheets[name].codes)]) > 1:
        raise InputError(
            f"several sheets hold tables ({', '.join(tables)}). Name one with {spell('sheet')}, or save it "
            "as a file of its own.",
            file=path.name,
            setting="sheet",
        )
    return sheets[tables[0]] if tables else _grid(path, iter(()))


def _sheet_rows(sheets: list[Any]) -> Iterator[list[str]]:
    """From a sheet's stored values and, if it has any, its formulas."""
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state a wrong size.
    for rows in zip(*(sheet.iter_rows() for sheet in sheets), strict=True):
        yield list(map(_cell_text, rows[0], rows[-1]))


def _cell_text(cell: Any, typed: Any) -> str:
    if cell.value is None and typed.data_type == "f" and cell.data_type == "n":
        raise InputError(
            f"cell {typed.coordinate} of {typed.parent.title!r} is a formula with no stored value. Open the "
            "workbook in a spreadsheet program, and save it again."
        )
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value)
    scaled = "%" in re.sub(r'"[^"]*"|[\\_*].', "", cell.number_format)  # A quoted sign is only shown.
    text = f"{100 * cell.value:.14g}" if scaled else str(cell.value)
    # A fourth decimal shows that 1.125 does not count thousands.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", text) + "%" * ("%" in cell.number_format)


class _Codes(dict[str, int]):
    """Numbers each different text, without its spare spaces or the apostrophe that disarms a formula."""

    def __init__(self) -> None:
        self[""], self.texts = 0, [""]

    def __missing__(self, cell: str) -> int:
        text = " ".join(normalize("NFC", cell).split())
        text = text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text
        code = self[cell] = self.setdefault(cell if text == cell else text, len(self.texts))
        if code == len(self.texts):
            self.texts.append(cell if text == cell else text)
        return code


def _grid(path: Path, rows: Iterator[list[str]]) -> TextGrid:
    codes, cells, lengths, seen = _Codes(), array("i"), array("i"), 0
    for row in rows:
        cells.extend(map(codes.__getitem__, row))
        lengths.append(len(row))
        if (seen := seen + len(row) + 1) > 200_000:
            announce(f"Reading {path.name}, row {len(lengths):,}")
            _check_size(path, len(lengths), len(cells) - _MAX_EMPTY_CELLS)
            seen = 0
    flat, ends = np.asarray(cells), np.cumsum(lengths, dtype=np.int32)
    _check_size(path, cells=int(np.count_nonzero(flat)))
    down = np.repeat(np.arange(len(ends), dtype=np.int32), lengths)[flat > 0]
    across = np.arange(len(flat), dtype=np.int32)[flat > 0] - (ends - lengths)[down]
    across -= across.min(initial=len(flat))  # An empty margin.
    filled, width = np.bincount(down) > 0, int(across.max(initial=-1)) + 1
    _check_size(path, int(filled.sum()), int(filled.sum()) * width)
    grid = np.zeros((filled.sum(), width), np.int32)
    grid[np.cumsum(filled, dtype=np.int32)[down] - 1, across] = flat[flat > 0]
    return TextGrid(grid, codes.texts, np.flatnonzero(filled) + 1)


def _check_size(path: Path, rows: int = 0, cells: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS or size > MAX_BYTES:
        limits = f"{MAX_ROWS:,} rows, {MAX_CELLS:,} cells or {MAX_BYTES // 10**6} MB"
        raise InputError(f"over {limits}. Split the table.", file=path.name)
