"""Readers' proportions correct, from a table, matched to the targets and the dose levels."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from breastiq.base.errors import InputError, fold
from breastiq.base.frozen import Frozen
from breastiq.images.series import grouped
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.reading import ALTERNATIVES
from breastiq.regions.layout import Target
from breastiq.tables import READER, Role, Rows, Table, load_rows
from breastiq.tables.human_scores import COUNTS, PC, row_scores
from breastiq.tables.roles import renamed

_DIAMETER_TOLERANCE = 0.03
_MAS = re.compile(r"(\d+(?:\.\d+)?)\s*(?:mAs)?", re.IGNORECASE)


class HumanScore(Frozen):
    """One reader's score of one target. A `repeat` is a separate set of scans at the same dose."""

    dose: str
    target: str
    reader: str = ""
    repeat: str = ""
    trials: float | None = None
    pc: float


@dataclass(frozen=True)
class HumanScores:
    scores: tuple[HumanScore, ...] = ()
    simulated: bool = False
    notes: tuple[str, ...] = ()

    def pooled(self, dose: str, targets: Sequence[Target]) -> Floats:
        """Each target's proportion correct over all its trials, or NaN."""
        return np.array([_pooled(self._of(dose, target)) for target in targets])

    def by_repeat(self, dose: str, target: Target) -> list[float]:
        return self._by(dose, target, lambda score: score.repeat)

    def standard_error(self, dose: str, target: Target) -> float | None:
        """The paper's: that of the mean of the readers."""
        readers = self._by(dose, target, lambda score: score.reader)
        return float(np.std(readers, ddof=1) / math.sqrt(len(readers))) if len(readers) > 1 else None

    def _of(self, dose: str, target: Target) -> list[HumanScore]:
        return [score for score in self.scores if (score.dose, score.target) == (dose, target.name)]

    def _by(self, dose: str, target: Target, key: Callable[[HumanScore], Hashable]) -> list[float]:
        return [_pooled(part) for part in grouped(self._of(dose, target), key)]


def _pooled(scores: Sequence[HumanScore]) -> float:
    if not scores:
        return math.nan
    return float(np.average([score.pc for score in scores], weights=[score.trials or 1 for score in scores]))


def load_scores(table: Table, targets: Sequence[Target], kind: str, columns: Sequence[str] = ()) -> Rows:
    """The table's rows. What is wrong with them whatever the scans is refused."""
    names = {fold(target.name) for target in targets}
    roles = renamed(
        columns,
        case=Role(
            "target", required=False, fits=lambda t, column: bool(names & {*map(fold, t.texts(column))})
        ),
        size=Role("diameter_mm", "diameter", "size_mm", "size", required=False, key=True),
        value=PC,
        reader=READER,
        dose=Role("mas", "dose", required=False, key=True),
        **{name: Role(name, required=False, key=True) for name in ("group", "kind", "repeat")},
        **COUNTS,
    )
    rows = load_rows(table, roles)
    if (count := row_scores(rows)[2]) not in (None, ALTERNATIVES):
        raise InputError(
            f"readers chose among {count} alternatives, and the observer among {ALTERNATIVES}. Read the "
            f"scans with {ALTERNATIVES} alternatives.",
            file=table.name,
        )
    _target_names(rows, targets, kind)
    return rows


def human_scores(
    found: Rows, targets: Sequence[Target], kind: str, doses: dict[str, float | None], tolerance: float
) -> HumanScores:
    """Match a table's rows to the `targets` of one kind, and to `doses`: each level's mAs by its name.

    A table without doses is taken for the first level. The `readers.csv` and `conditions.csv` of a reader
    study fit as they are.
    """
    table, (pc, trials, _) = found.table, row_scores(found)
    names, levels = _target_names(found, targets, kind), _level_names(found, doses, tolerance)
    readers, groups = found.texts("reader"), found.texts("group")
    # Sets of scans that were exported apart have their own group names, and so count as repeats.
    repeats = [" ".join(parts).strip() for parts in zip(found.texts("repeat"), groups, strict=True)]
    rows = [row for row in range(len(table)) if names[row] is not None and not np.isnan(pc[row])]
    matched = [row for row in rows if names[row] and levels[row]]
    scores = [
        HumanScore(
            dose=levels[row],
            target=names[row] or "",
            reader=readers[row],
            repeat=repeats[row],
            trials=None if trials is None else trials[row],
            pc=pc[row],
        )
        for row in matched
    ]
    if not scores:
        known = ", ".join(target.name for target in targets if target.kind == kind)
        raise InputError(
            f"no row has a score for one of the targets ({known}) at one of the doses ({', '.join(doses)}). "
            "Use those names, or the diameters in mm and the mAs.",
            file=table.name,
        )
    _check_distinct(table, scores, {groups[row].rpartition(", ")[0] for row in matched})
    notes = [*found.notes]
    if lost := sorted({*rows} - {*matched}):
        notes.append(
            f"{table.name}: {len(lost)} row(s), from row {table.line_numbers[lost[0]]}, match no target "
            "or no dose of these scans, and were left out."
        )
    if len(doses) > 1 and not dose_column(found):
        notes.append(f"{table.name} gives no dose, so its scores are taken to be at {next(iter(doses))}.")
    return HumanScores(tuple(scores), any(fold(name).startswith("simulated") for name in readers), (*notes,))


def _target_names(rows: Rows, targets: Sequence[Target], kind: str) -> list[str | None]:
    """Each row's target, by its name or else its diameter: None for another kind, and "" if unknown."""
    studied = [target for target in targets if target.kind == kind]
    by_name = {fold(target.name): target.name if target.kind == kind else None for target in targets}
    table, named = rows.table, rows.columns["case"]
    if not (sized := rows.columns["size"] or list(filter(table.is_numeric, named))) and not named:
        rows.stop("no column names the targets or their diameter_mm", "columns")
    labels = [fold(name.removeprefix("'")) for name in rows.texts("case")]
    diameters = table.numbers(sized[0]) if sized else np.full(len(table), np.nan)
    names: list[str | None] = []
    for label, own_kind, diameter in zip(labels, rows.texts("kind"), diameters, strict=True):
        alike = [t.name for t in studied if abs(diameter / t.diameter_mm - 1) <= _DIAMETER_TOLERANCE]
        if label in by_name or not fold(own_kind or kind).startswith(kind):
            names.append(by_name.get(label))
        elif len(alike) > 1:
            raise InputError(f"{' and '.join(alike)} have one size. Add a `target` column.", file=table.name)
        else:
            names.append("".join(alike))
    return names


def dose_column(rows: Rows) -> str | None:
    return next(iter(rows.columns["dose"] or rows.columns["group"]), None)


def _level_names(rows: Rows, doses: dict[str, float | None], tolerance: float) -> list[str]:
    """Each row's dose level, by its mAs or else its name. A row about another dose gives ""."""
    table, column = rows.table, dose_column(rows)
    if column is None:
        return [next(iter(doses))] * len(table)
    labels = [text.rpartition(", ")[2] for text in table.texts(column)]
    if np.isfinite(table.likely([column])[0])[table.filled(column)].all():
        given = table.numbers(column).tolist()
    else:
        given = [float(found[1]) if (found := _MAS.fullmatch(label)) else math.nan for label in labels]
    by_name = {fold(name): name for name in doses}

    def nearest(mas: float) -> str:
        gaps = [(abs(math.log(mas / own)), name) for name, own in doses.items() if own and mas > 0]
        return min(gaps)[1] if gaps and min(gaps)[0] <= math.log1p(tolerance) else ""

    return [by_name.get(fold(label)) or nearest(mas) for label, mas in zip(labels, given, strict=True)]


def _check_distinct(table: Table, scores: Sequence[HumanScore], systems: set[str]) -> None:
    if len(systems) > 1:
        raise InputError(f"scores of {' and '.join(sorted(systems))}. Keep the rows of one.", file=table.name)
    for same in grouped(scores, lambda score: (score.dose, score.target, score.reader, score.repeat)):
        if len(same) > 1:
            raise InputError(
                f"{len(same)} rows score {same[0].target} at {same[0].dose}. Tell them apart with a column "
                "named reader, repeat, kind or mas.",
                file=table.name,
            )
