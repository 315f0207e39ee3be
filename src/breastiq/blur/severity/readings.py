"""A site's table of readers' scores, matched to its images."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from unicodedata import normalize

import numpy as np

from breastiq.base.errors import InputError, fold, spell
from breastiq.images import Exam
from breastiq.stats.scores import Floats
from breastiq.tables import READER, Role, Rows, Table, load_rows
from breastiq.tables.blur_area import area_category
from breastiq.tables.columns import stray_readers
from breastiq.tables.roles import renamed

# A column named density is passed over: BI-RADS categories are not volumetric.
_OPTIONAL = ("blur", "retake", "area_category", "area_fraction", "vbd")
_RANGE = re.compile(r"(?<![\w.])([01]) ?(?:-|\u2013|\.\.+|[^\W\d]+) ?(\d+)")


@dataclass(frozen=True)
class SeverityRatings:
    """Arrays are (views, readers), with NaN where a reader gave nothing. `files` stand for the exposures."""

    files: list[str]
    readers: list[str]
    severity: Floats
    blur: Floats
    retake: Floats
    area_category: Floats
    density_percent: Floats
    notes: list[str]
    recorded: dict[str, str]


def match_readings(
    table: Table, exams: Sequence[Exam], columns: Sequence[str] = (), readers: Sequence[str] = ()
) -> SeverityRatings:
    """Read a long table (a row for each reader and view) or a wide one (a severity column a reader)."""
    find = _finder(exams)
    rows = load_rows(table, renamed(columns, **_roles(table, find)), readers=readers, wide="related")
    names = _view_names(rows)
    for row, name in enumerate(names):
        if len(found := sorted(find(name))) != 1:
            cause = f"{name!r} could be {' or '.join(found[:2])}" if found else f"no image is named {name!r}"
            raise InputError(
                f"row {rows.line(row)}: {cause}. Name files as `blur check` does, such as "
                f"{exams[0].images[0].name!r}, and give the folder that holds them all.",
                file=table.name,
            )
    rows.relabelled["case"] = [min(find(name)) for name in names]
    rows.refuse_repeats()
    (reader_of, who), files = rows.levels("reader"), rows.levels("case")[1]
    severity, blur = rows.grid(rows.values("value", _severity)), rows.grid(rows.values("blur", Table.flags))
    for reader, highest in zip(who, np.fmax.reduce(severity), strict=True):
        if 0 < highest <= (1 if np.nanmax(severity) > 10 or _RANGE.search(rows.columns["value"][0]) else 10):
            raise InputError(
                f"no severity of {reader or 'the reader'} is above {highest:g}, but the scale is 0 to 100. "
                "Rescale the scores, or give their range in the heading, as in 'severity (0-10)'.",
                file=table.name,
            )
    _check_blur_calls(rows, severity, denied="blur=" in ",".join(columns))
    blur = np.sign(severity) if rows.wide else np.where(np.isnan(blur), np.sign(severity), blur)
    fractions, areas = rows.values("area_fraction", Table.proportions), rows.values("area_category")
    for column in rows.columns["area_category"]:
        own = rows.table.numbers(column)
        rows.table.check(column, ~np.isin(own, (0, 1, 2, 3)) & ~np.isnan(own), "is not 0, 1, 2 or 3")
    areas = np.where(np.isnan(areas), [f if np.isnan(f) else area_category(f) for f in fractions], areas)
    return SeverityRatings(
        files,
        [name or "reader" for name in who],
        np.where(np.isnan(severity) & (blur == 0), 0, severity),
        blur,
        rows.grid(rows.values("retake", Table.flags)),
        rows.grid(areas),
        rows.grid(100 * rows.values("vbd", Table.proportions)),
        notes=[*rows.notes, *stray_readers(who, np.bincount(reader_of))],
        recorded=rows.recorded,
    )


def _roles(table: Table, find: Callable[[str], set[str]]) -> dict[str, Role]:
    said = [c for c in table.columns if re.search(r"severity|(?<![a-z])vas\b", c, re.IGNORECASE)]
    file = Role("file", fits=lambda own, c: not own.is_numeric(c) and bool(find(own.texts(c)[0])))
    view = Role("exam", "case", "side", "view", several=True)
    return {
        "case": file if table.find("file") or not table.find("view") else view,
        "value": Role("severity", fits=lambda own, c: c in said if said[1:] else not own.is_binary(c)),
        "reader": READER,
        **{name: Role(name, required=False) for name in _OPTIONAL},
    }


def _check_blur_calls(rows: Rows, severity: Floats, *, denied: bool) -> None:
    """A column of yes and no that would change which views count must not be passed over."""
    table, named = rows.table, rows.columns["blur"]
    for column in [] if denied or (named and not rows.wide) else named or filter(table.is_binary, rows.spare):
        calls = rows.grid(np.resize(table.likely([column])[0], len(rows.texts("case")))) == 1
        if (calls.any(axis=1) != (severity > 0).any(axis=1)).any():
            cure = (
                "Give each reader's calls a row"
                if rows.wide
                else f"Pass {spell('columns', f'blur={column}')}"
            )
            raise InputError(
                f"does {column!r} say whether a view is blurred? It differs from the severities. {cure} if "
                f"so, or else pass {spell('columns', 'blur=')}.",
                file=table.name,
            )


def _severity(table: Table, column: str) -> Floats:
    """From 0 to 100. A heading may state another range, as `Severity (0-10)` does."""
    stated, values = _RANGE.search(column), table.numbers(column)
    low, high = map(int, stated.groups()) if stated else (0, 100)
    table.check(column, (values >= 0) & (low > 0 or not high), "is on a scale that has no 0. Rescale it")
    table.check(column, (values < 0) | (values > high), f"is not from 0 to {high}")
    return values * (100 / high)


def _finder(exams: Sequence[Exam]) -> Callable[[str], set[str]]:
    """The files that a name may mean: the raw ones, even if the readers saw their processed twins."""
    index: dict[str, set[str]] = defaultdict(set)
    exact: dict[str, str] = {}
    for exam in exams:
        for exposure in exam.exposures:
            for file in exposure.files:
                exact[_key(file.name)] = exposure.best.name
                parts = PurePosixPath(file.name).parts
                for tail in (PurePosixPath(*parts[start:]) for start in range(len(parts))):
                    for spelling in (tail, tail.with_suffix("")):
                        index[_key(str(spelling))].add(exposure.best.name)
            for name in {exam.name, exposure.best.folder, exposure.best.header.accession} - {None}:
                index[_key(f"{name}/{exposure.label}")].add(exposure.best.name)

    def find(name: str) -> set[str]:
        parts = _key(name).split("/")
        # A longer path, such as an absolute one, counts only if it ends in a file's whole name.
        whole = [
            exact[key] for key in ("/".join(parts[start:]) for start in range(len(parts))) if key in exact
        ]
        return {exact[_key(name)]} if _key(name) in exact else index.get(_key(name)) or set(whole[:1])

    return find


def _key(name: str) -> str:
    """macOS may store an accent apart from its letter."""
    return normalize("NFC", name).replace("\\", "/").casefold()


def _view_names(rows: Rows) -> list[str]:
    """From a file's column, or else those of the exam, perhaps the side, and the view."""
    first, *others = map(rows.table.texts, rows.columns["case"])
    sides = others[-2] if len(others) > 1 else [""] * len(first)
    sided = zip(sides, map(fold, others[-1] if others else first), strict=True)
    views = [view if view[1:] in ("cc", "mlo") else fold(side[:1]) + view for side, view in sided]
    return [f"{e}/{v[:1]}-{v[1:]}" for e, v in zip(first, views, strict=True)] if others else first
