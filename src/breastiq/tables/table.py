"""A table's columns, as text, names, numbers, proportions or flags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, suggest
from breastiq.tables.cells import FLAGS, is_gap, readings
from breastiq.tables.columns import combined, numbered

Numbers: TypeAlias = NDArray[np.float64]
# Every length is in millimetres, so a heading that names another unit is not the column asked for.
_UNIT_SUFFIX = re.compile(
    r"\s*([(\[](?![cuµμ]m\b).{0,200}[)\]]|%|\d{1,9} ?[-\u2013] ?\d+)\s*$", re.IGNORECASE
)


class Texts:
    """Each different text in a table, read once. `likely` is its number before any doubt is settled."""

    def __init__(self, texts: list[str]) -> None:
        self.text = np.array(texts, object)
        both = np.fromiter(chain.from_iterable(map(readings, texts)), float)
        self.point, self.comma = both.reshape(-1, 2).T
        self.likely = np.fmin(self.point, self.comma)
        words = np.isnan(self.likely)
        self.gap, self.flag = (
            np.zeros(len(texts), bool),
            np.where(np.isin(self.likely, (0, 1)), self.likely, np.nan),
        )
        self.gap[words] = list(map(is_gap, self.text[words]))
        self.flag[words] = [FLAGS.get(text.casefold(), np.nan) for text in self.text[words]]
        self.percent = np.array([text.endswith("%") for text in texts])

    def marks(self, codes: Any) -> set[str]:
        """The decimal marks that cells give away: `0,5` does, and `1,234` does not."""
        point, comma = np.isnan(self.point[codes]), np.isnan(self.comma[codes])
        return {mark for mark, only in ((".", comma & ~point), (",", point & ~comma)) if only.any()}


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name, as indices into `cells`. Without a header they are named "1", "2" and so on."""

    name: str
    codes: dict[str, NDArray[Any]]
    cells: Texts
    line_numbers: NDArray[np.int64]
    header_line: int | None
    separator: str | None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.codes)

    def __len__(self) -> int:
        return len(self.line_numbers)

    def take(self, rows: Any) -> "Table":
        codes = {column: own[rows] for column, own in self.codes.items()}
        return replace(self, codes=codes, line_numbers=self.line_numbers[rows])

    def find(self, *headings: str) -> list[str]:
        """The columns with the first of these headings, in any case or punctuation, and with any (unit)."""
        for heading in headings:
            for unit in ("$^", _UNIT_SUFFIX):
                if found := [c for c in self.codes if _letters(re.sub(unit, "", c)) == _letters(heading)]:
                    return [heading] if heading in found else found
        return []

    def require(self, heading: str) -> str:
        if len(found := self.find(heading)) != 1:
            hint = suggest(heading, self.columns, listed_as="Its columns")
            raise InputError(f"no single column named {heading!r}. {hint}", file=self.name)
        return found[0]

    def named(self, names: Sequence[str]) -> list[str]:
        """The columns that an option names, one at a time or with commas between."""
        parts = [part for name in names for part in ([name] if self.find(name) else name.split(","))]
        return list(dict.fromkeys(map(self.require, parts)))

    def pairs(self, columns: Sequence[str]) -> int:
        """How many pairs of rows are equal in all these columns."""
        keys = combined([self.codes[column] for column in columns] or [np.zeros(len(self), int)])
        counts = np.unique(keys, return_counts=True)[1]
        return int((counts * (counts - 1) // 2).sum())

    def texts(self, column: str) -> list[str]:
        """The cells of a column, with "" for a gap such as `NA`."""
        return list(self.cells.text[np.where(self.filled(column), self.codes[column], 0)])

    def filled(self, column: str) -> NDArray[np.bool_]:
        return ~self.cells.gap[self.codes[column]]

    def likely(self, columns: Sequence[str]) -> Numbers:
        """(columns, rows), for judging a table's structure: yes is 1, and other words are NaN."""
        codes = np.array([self.codes[column] for column in columns], int).reshape(-1, len(self))
        return np.asarray(np.fmax(self.cells.likely[codes], self.cells.flag[codes]))

    def is_numeric(self, column: str) -> bool:
        """Mostly, so that a slip in a reader's column is refused instead of hiding the reader."""
        return bool(np.isfinite(self.likely([column])).sum() > self.filled(column).sum() / 2)

    def is_binary(self, column: str) -> bool:
        """Whether it holds 1 and 0 or yes and no, but for slips."""
        return bool(np.isfinite(self.cells.flag[self.codes[column]]).sum() > 0.9 * self.filled(column).sum())

    def counts_up(self, column: str) -> bool:
        return len(self) > 2 and bool((np.diff(self.likely([column])) == 1).all())

    def in_percent(self, column: str) -> bool:
        return _says_percent(column) or bool(self.cells.percent[self.codes[column]].any())

    def levels(self, columns: Sequence[str]) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's name from these columns, as `numbered` gives them. A row must have one."""
        parts = [self.codes[column] for column in columns]
        self.check(columns[0], ~np.any(parts, axis=0), "is empty. Fill in every row")
        _, first, inverse = np.unique(combined(parts), return_index=True, return_inverse=True)
        cells = zip(*(self.cells.text[part[np.sort(first)]] for part in parts), strict=True)
        codes, names = numbered([", ".join(filter(None, own)) for own in cells])
        return codes[first.argsort().argsort()[inverse]], names

    def numbers(self, column: str, beside: Sequence[str] = ()) -> Numbers:
        """NaN for a gap. The columns `beside` it hold the same quantity, and so help to read `1,800`."""
        cells, codes = self.cells, self.codes[column]
        point, comma, values = cells.point[codes], cells.comma[codes], cells.likely[codes]
        self.check(column, np.isnan(values) & self.filled(column), "is not a number. Correct the cell")
        if (twofold := np.abs(point - comma) > 0).any():
            kin = np.concatenate([self.codes[other] for other in (column, *beside)])
            own = cells.marks(codes) or cells.marks(kin)
            marks = own or cells.marks(slice(None))
            decimal = "." if np.abs(point[twofold][0]) < np.abs(comma[twofold][0]) else ","
            usual = decimal == "." or self.separator == ";"
            large = not own and (np.abs(cells.point[kin][cells.point[kin] == cells.comma[kin]]) >= 10).any()
            if len(marks) > 1 or not (marks or usual) or (large and marks <= {decimal}):
                self.check(column, twofold, "may be decimal or count thousands. Write it without grouping")
            values = np.where(twofold, point if (marks or {decimal}) == {"."} else comma, values)
        return np.asarray(values)

    def flags(self, column: str) -> Numbers:
        """1 for yes, 0 for no, and NaN for a gap."""
        values = self.cells.flag[self.codes[column]]
        self.check(column, np.isnan(values) & self.filled(column), "is not yes or no. Write 1 or 0")
        return np.asarray(values)

    def proportions(self, column: str) -> Numbers:
        """Values in 0..1, from proportions or percentages. A column that could be either is refused."""
        values, signed = self.numbers(column), self.cells.percent[self.codes[column]]
        headed, above_one = _says_percent(column), (~signed & (values > 1)).any()
        if not (headed and above_one) and (headed or signed.any() or above_one):
            cure = "Write the whole column from 0 to 1 under a heading without 'percent', or add % signs"
            small = ~signed & (values > 0) & (values <= 1)
            self.check(column, small, f"could be a proportion or a percentage. {cure}")
        values = values / 100 if signed.any() or above_one else values
        self.check(column, (values < 0) | (values > 1), "is neither a proportion nor a percentage")
        return values

    def check(self, column: str, wrong: Any, problem: str) -> None:
        """Refuse the first cell that is `wrong`."""
        for row in np.flatnonzero(wrong)[:1]:
            cell = self.cells.text[self.codes[column][row]]
            where = f"row {self.line_numbers[row]}, column {column!r}: {repr(cell) if cell else 'it'}"
            raise InputError(f"{where} {problem}.", file=self.name)


def unit_of(heading: str) -> str:
    """A symbol in brackets at a heading's end, such as (mGy) or (1/mm), and not a word such as (resident)."""
    return found[1] if (found := re.search(r"[(\[]([\w%]{1,3}(/\w{1,3})?)[)\]]$", heading)) else ""


def _letters(heading: str) -> str:
    return re.sub(r"[^\w%]|_", "", heading.casefold()) or heading


def _says_percent(heading: str) -> bool:
    return "%" in heading or "percent" in heading.casefold()
