"""What a command asks of a table, and the rows that it gets."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Annotated, NoReturn

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, choose, spell
from breastiq.base.options import INPUT, Option
from breastiq.tables.columns import combined, numbered
from breastiq.tables.table import Numbers, Table

CaseColumns = Annotated[Sequence[str], Option("The columns that name a case.", "COLUMN", group=INPUT)]
ReaderColumn = Annotated[str | None, Option("The column that names the reader.", "COLUMN", group=INPUT)]
ReaderColumns = Annotated[
    Sequence[str],
    Option(
        "The readers to use: their columns in a wide table, or their names in a long one.",
        "A,B,...",
        group=INPUT,
    ),
]
ScoreColumn = Annotated[
    str | None, Option("The column of scores, in a table with one score a row.", "COLUMN", group=INPUT)
]
OtherColumns = Annotated[
    Sequence[str],
    Option(
        "Say which heading of your table holds the column NAME.", "NAME=HEADING", group=INPUT, flag="--column"
    ),
]


class Role:
    """A column that a command needs, by its documented `headings`; with `several`, all of them count.

    `option` names it outright. Failing both, it is the one column that `fits` and, if `per_case`, is the same
    throughout a case. Cases, readers and conditions tell rows apart, as any other `key` does, so they and
    the values also show in how the rows are laid out.
    """

    def __init__(
        self,
        *headings: str,
        option: str | None = None,
        required: bool = True,
        several: bool = False,
        fits: Callable[[Table, str], bool] | None = None,
        per_case: bool = False,
        key: bool = False,
    ) -> None:
        self.headings, self.option, self.required = headings, option or headings[0], required
        self.several, self.fits, self.per_case, self.key = several, fits, per_case, key
        self.given: list[str] = []

    def named(self, given: str | Sequence[str] | None, option: str | None = None) -> "Role":
        """With the columns that the user's option names."""
        role = copy(self)
        role.given = [given] if isinstance(given, str) else [*(given or ())]
        role.option = option or self.option
        return role


CASE = Role("case", "file", "exam", "side", "view", several=True, required=False)
READER = Role("reader", "rater", "observer", required=False)
CONDITION = Role("condition", "modality", "treatment", required=False)


def renamed(columns: Sequence[str], **roles: Role) -> dict[str, Role]:
    """Roles that have no option of their own take theirs from `columns`, as in "pc=Anteil"."""
    names = [role.headings[0] for role in roles.values()]
    pairs = [part.partition("=") for text in columns for part in re.split(r",(?=[\w ]+=)", text)]
    given = {choose("column", name, names): heading for name, _, heading in pairs}
    return {key: role.named(given.get(role.headings[0]) or None, "columns") for key, role in roles.items()}


@dataclass
class Rows:
    """A table's readings. A `wide` table has one in each cell of its readers' columns, reader by reader."""

    table: Table
    roles: dict[str, Role]
    columns: dict[str, list[str]]
    left_out: list[str]
    relabelled: dict[str, list[str]] = field(default_factory=dict)
    """A role's name in each row, where a command finds that different labels mean one thing."""
    wide: bool = False
    turned: bool = False
    doubt: str = ""

    @property
    def notes(self) -> list[str]:
        left_out = self.left_out + self.spare * self.wide
        return [f"Not counted as readings: {', '.join(left_out)}."] if left_out else []

    @property
    def spare(self) -> list[str]:
        taken = {column for own in self.columns.values() for column in own}
        return [c for c in self.table.columns if c not in taken and self.table.filled(c).any()]

    @property
    def has_cases(self) -> bool:
        return any(self.columns[key] for key in self.key_roles("condition") if key != "reader")

    def per_case(self, column: str) -> bool:
        """Whether cases recur, and the column is the same throughout each, as an age or a truth is."""
        case = self.columns["case"]
        return bool(case) and self.table.pairs([*case, column]) == self.table.pairs(case) > 0

    def fit(self, keys: Sequence[str]) -> None:
        """Give each of these roles that is still open the column that fits it."""
        for key, role in ((key, self.roles[key]) for key in keys if not self.columns[key]):
            found = [c for c in self.spare if role.fits and role.fits(self.table, c)]
            found = [column for column in found if not role.per_case or self.per_case(column)]
            self.columns[key] = found[:1]
            self.doubt = f"{' or '.join(found)} could be the {role.headings[0]}" if found[1:] else self.doubt

    @property
    def _repeats(self) -> int:
        return len(self.columns["value"]) if self.wide else 1

    def key_roles(self, but: str = "") -> list[str]:
        """The roles that tell readings apart."""
        others = [key for key, role in self.roles.items() if role.key]
        return [key for key in ("case", "reader", "condition", *others) if key in self.roles and key != but]

    def line(self, reading: int) -> int:
        return int(self.table.line_numbers[reading % len(self.table)])

    def levels(self, *roles: str) -> tuple[NDArray[np.int64], list[str]]:
        """Each reading's number for its name in these roles, and the names. Unnamed cases go by their row."""
        size, columns = len(self.table), [c for role in roles for c in self.columns.get(role, ())]
        if self.wide and roles == ("reader",):
            return np.repeat(np.arange(self._repeats), size), self.columns["value"]
        if roles[0] in self.relabelled:
            codes, names = numbered(self.relabelled[roles[0]])
        elif "case" in roles and not self.has_cases:
            codes, names = np.arange(size), [f"row {line}" for line in self.table.line_numbers]
        else:
            codes, names = self.table.levels(columns) if columns else (np.zeros(size, np.int64), [""])
        return np.tile(codes, self._repeats), names

    def labels(self, *roles: str) -> list[str]:
        codes, names = self.levels(*roles)
        return [names[code] for code in codes.tolist()]

    def texts(self, role: str) -> list[str]:
        """Unlike labels, these may be empty."""
        own = self.columns[role]
        return (self.table.texts(own[0]) if own else [""] * len(self.table)) * self._repeats

    def values(self, role: str, read: Callable[[Table, str], Numbers] | None = None) -> Numbers:
        """Numbers, or what `read` makes of a column. NaN for a gap, and for a role that the table lacks."""
        own = self.columns[role]
        parts = [read(self.table, c) if read else self.table.numbers(c, own) for c in own]
        whole = np.concatenate(parts) if parts else np.full(len(self.table), np.nan)
        return whole if role == "value" else np.tile(whole, self._repeats)

    def grid(self, values: Numbers) -> Numbers:
        """(cases in their conditions, readers), with NaN in the gaps."""
        (down, cases), (across, readers) = self.levels(*self.key_roles("reader")), self.levels("reader")
        if len(cases) * len(readers) > 20_000_000:
            raise InputError("cases times readers is over 20 million. Split the table.", file=self.table.name)
        grid = np.full((len(cases), len(readers)), np.nan)
        grid[down, across] = values
        return grid

    def refuse_repeats(self) -> None:
        keys = combined([self.levels(role)[0] for role in self.key_roles()])
        order = np.argsort(keys, kind="stable")
        if len(again := order[1:][np.diff(keys[order]) == 0]):
            row, case = int(again.min()), self.roles.get("condition", self.roles["case"])
            raise InputError(
                f"row {self.line(row)}: {self.labels('reader')[row] or 'the reader'} scores "
                f"{self.labels('case')[row]} a second time. Keep one score, or pass {spell(case.option)} "
                "with the columns that tell the rows apart.",
                file=self.table.name,
                setting=case.option,
            )

    def options(self) -> str:
        """The options that name this reading outright."""
        parts: dict[str, list[str]] = {}
        for key, role in self.roles.items():
            own, option = self.columns[key], "readers" if self.wide and key == "value" else role.option
            if self.turned and key == "case":
                option = self.roles["reader"].option
            if own and (option != "columns" or self.table.find(*role.headings) != own):
                name = "reader" if self.turned else role.headings[0]
                parts.setdefault(option, []).append(f"{name}=" * (option == "columns") + ",".join(own))
        return " ".join(spell(option, ",".join(own)) for option, own in parts.items())

    @property
    def recorded(self) -> dict[str, str]:
        """For a result's settings, from which a command prints it."""
        names = {key: role.headings[0] for key, role in self.roles.items()}
        names |= {"value": "readers"} if self.wide else {}
        names |= {"case": "rows are readers, named in"} if self.turned else {}
        parts = [f"{names[k]}: {shorten(', '.join(own), 300)}" for k, own in self.columns.items() if own]
        return {"table_read_as": "; ".join(parts)}

    @property
    def guesses(self) -> list[str]:
        """The notes and, unless names alone settled it, the reading: for a result that does not record it."""
        named = all(
            role.given or self.table.find(*role.headings) == self.columns[k] for k, role in self.roles.items()
        )
        return self.notes + [f"{self.table.name} was read as: {self.recorded['table_read_as']}."] * (
            not named
        )

    def stop(self, doubt: str, setting: str | None = None) -> NoReturn:
        """Refuse to guess, and offer the reading so far as the likely one."""
        likely = f" Likely: {options}" if (options := self.options()) else ""
        listed = shorten(", ".join(self.table.columns), 200)
        reason = f"{doubt}. Say which column is which ({listed}).{likely}"
        raise InputError(reason, file=self.table.name, setting=setting or ("readers" if self.wide else None))
