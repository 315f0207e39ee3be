"""The report of `qc history`: all units on one page, each leading to its trends."""

from collections import Counter
from datetime import date
from typing import Any

from breastiq.base.rows import Row
from breastiq.history.trends import Entry, Series
from breastiq.qc.history import QcHistory, findings, standing_of
from breastiq.qc.metrics import HEADLINES, TEST_NAMES, qc_metric
from breastiq.report.page import Banner, Block, Contents, Heading, TableBlock, Text
from breastiq.report.trends import trend_picture

_TONES: dict[str, Any] = {"failed": "bad", "drifting": "caution", "overdue": "neutral", "fine": "good"}


def blocks(result: QcHistory) -> list[Block]:
    simulated = any(series.setup.simulated for series in result.series)
    page: list[Block] = [Heading(f"Quality control on {result.today}" + " (simulated images)" * simulated, 1)]
    if not result.units:
        return [*page, Text("The database holds no routine tests.")]
    counts = Counter(result.units.values())
    page += [
        Banner(
            ", ".join(f"{count} {standing}" for standing, count in counts.items()), _TONES[next(iter(counts))]
        ),
        Contents(
            [
                (f"unit-{number}", _TONES[standing], _unit_row(result, unit))
                for number, (unit, standing) in enumerate(result.units.items())
            ]
        ),
        Text(
            "Failed: beyond a failure limit. Drifting: beyond a warning limit, or worse than the baseline by "
            "more than chance allows. Overdue: late, or without a figure that its baseline has. "
            f"Limits: {result.settings['limits'] or 'your own'}."
        ),
    ]
    for number, unit in enumerate(result.units):
        page.append(Heading(f"{unit}: {result.units[unit]}", anchor=f"unit-{number}"))
        for series in result.of_unit(unit):
            page += series_blocks(series, result.today)
    return page


def _unit_row(result: QcHistory, unit: str) -> dict[str, str]:
    own = result.of_unit(unit)
    reasons = [(one.setup.test, ", ".join(findings(one, result.today)[:3])) for one in own]
    return {
        "unit": unit,
        "standing": result.units[unit],
        "last test": str(max(one.latest.day for one in own)),
        "next due": str(min((one.due for one in own if one.due), default="")),
        "why": " ".join(f"{TEST_NAMES[test]}: {reason}." for test, reason in reasons if reason),
    }


def series_blocks(series: Series[Entry], today: date) -> list[Block]:
    latest, setup = series.latest, series.setup
    flagged = [one.metric for one in latest.breaches] + [
        n for n, one in latest.changes.items() if one.flagged
    ]
    names = [
        name for name in dict.fromkeys([*flagged, *HEADLINES[setup.test], "mas"]) if name in latest.measures
    ]
    breaches = {one.metric: one for one in latest.breaches}
    rows: list[Row] = []
    for name in names:
        change, breach = latest.changes.get(name), breaches.get(name)
        limits = (f"{one} ({one.level}; {one.source or 'your own'})" for one in series.limits_on(name))
        rows.append(
            {
                "metric": qc_metric(name).label,
                "latest": latest.measures[name].value,
                "baseline": series.level(name),
                "finding": breach.level if breach else change.direction if change else "",
                "limits": "; ".join(limits),
            }
        )
    baseline = ", ".join(f"{entry.id} of {entry.day}" for entry in series.baseline)
    return [
        Heading(f"{TEST_NAMES[setup.test]}, {setup.protocol}: {standing_of(series, today)}", 3),
        TableBlock(
            rows, f"Series {latest.series}. Result {latest.id} of {latest.day}; the baseline is {baseline}."
        ),
        *([trend_picture(series, names[:12], qc_metric)] if names and len(series.entries) > 1 else []),
    ]
