"""Blur rates by room, view and month, and against exposure time, force and thickness."""

import json
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

from breastiq.base.rows import Row
from breastiq.stats.intervals import clustered_proportion

Grouping: TypeAlias = Callable[[sqlite3.Row], tuple[int, str]]
_TRACED = ("motion_mm", "direction_deg", "area_fraction", "at_most_mm", "severity", "retake", "reason")


def _by_text(column: str) -> Grouping:
    return lambda row: (0, row[column]) if row[column] else (1, "unknown")


def _month(row: sqlite3.Row) -> str:
    return str(row["time"][: len("2027-01")])


def _by_band(column: str, edges: Sequence[int]) -> Grouping:
    names = [
        f"under {edges[0]}",
        *map("{} to under {}".format, edges, edges[1:]),
        f"{edges[-1]} or more",
        "unknown",
    ]

    def band(row: sqlite3.Row) -> tuple[int, str]:
        index = len(edges) + 1 if row[column] is None else bisect_right(edges, row[column])
        return index, names[index]

    return band


GROUPINGS: dict[str, Grouping] = {
    "all": lambda row: (0, "all"),
    "room": _by_text("room"),
    "view": _by_text("label"),
    "month": lambda row: (0, _month(row)),
    "room_month": lambda row: (0, f"{row['room']}, {_month(row)}"),
    "exposure_ms": _by_band("exposure_ms", (750, 1000, 1500, 2000)),
    "force_n": _by_band("force_n", (60, 90, 120, 150)),
    "thickness_mm": _by_band("thickness_mm", (40, 50, 60, 70, 80)),
}


def audit(exposures: Sequence[sqlite3.Row]) -> list[Row]:
    """One row for each group of each grouping. The rate is among the views that were assessed."""
    rows: list[Row] = []
    for by, grouping in GROUPINGS.items():
        groups = defaultdict(list)
        for exposure in exposures:
            groups[grouping(exposure)].append(exposure)
        rows += [{"by": by, "group": key[1], **_counts(groups[key])} for key in sorted(groups)]
    return rows


def traced(exposures: Sequence[sqlite3.Row]) -> list[Row]:
    """One row an exposure, with what leads back to its exam."""
    rows: list[Row] = []
    for exposure in exposures:
        row = dict(exposure)
        finding = json.loads(row.pop("finding"))
        rows.append(row | {name: finding[name] for name in _TRACED} | {"page": f"/?exam={row['exam']}"})
    return rows


def _counts(exposures: Sequence[sqlite3.Row]) -> Row:
    assessed = Counter(row["exam"] for row in exposures if row["verdict"] != "not_assessed")
    blurred = Counter(row["exam"] for row in exposures if row["verdict"] == "blurred")
    decisions = Counter(row["decision"] for row in exposures)
    return {
        "views": len(exposures),
        "not_assessed": len(exposures) - assessed.total(),
        "blurred": blurred.total(),
        "blur_rate": clustered_proportion([(blurred[exam], views) for exam, views in assessed.items()]),
        "retaken": decisions["retaken"],
        "accepted": decisions["accepted"],
        "undecided": sum(row["verdict"] == "blurred" and not row["decision"] for row in exposures),
    }
