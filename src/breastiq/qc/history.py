"""`qc history`: every unit's routine tests, against limits and baselines."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, get_args

from breastiq.base.errors import InputError, fold, suggest
from breastiq.base.files import write_text
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, Argument, Keywords, Option
from breastiq.base.outputs import Out
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.history.filing import Database, Filing, LimitsFile, Results, file_visits, given_results
from breastiq.history.limits import Limit, Limits, Schedule, load_limits
from breastiq.history.trends import Entry, Series, Standing, idle_limits, series_of
from breastiq.history.visits import Setup
from breastiq.qc.metrics import HEADLINES, METRICS, qc_metric
from breastiq.qc.result import QcResult
from breastiq.qc.visits import visits_of

STANDINGS: tuple[Standing, ...] = get_args(Standing)
"""From the gravest."""
DEFAULT_LIMITS = files(__package__) / "limits.toml"
_MOST_WARNINGS = 10


def findings(series: Series[Entry], today: date) -> list[str]:
    """Why a series is not fine."""
    latest = series.latest
    texts = {
        name: f"{_named(name)} "
        + (
            f"{change.difference.value / change.baseline:+.0%}"
            if change.baseline
            else f"{change.difference.value:+.3g}"
        )
        for name, change in latest.changes.items()
        if change.direction == "worse"
    }
    breaches = {
        one.metric: f"{_named(one.metric)} {one.value:.3g} (limit: {one.limit})" for one in latest.breaches
    }
    late = [f"due on {series.due}"] if series.due and today > series.due else []
    late += [f"lacks {', '.join(map(_named, lacking))}"] if (lacking := _lacking(series)) else []
    return [*breaches.values(), *(text for name, text in texts.items() if name not in breaches), *late]


def _named(metric: str) -> str:
    return qc_metric(metric).label.partition(",")[0]


def standing_of(series: Series[Entry], today: date) -> Standing:
    """A figure that is no longer measured must not pass for one that is fine: its test is still due."""
    standing = series.standing(today)
    return "overdue" if standing == "fine" and _lacking(series) else standing


def _lacking(series: Series[Entry]) -> list[str]:
    judged = (name for name in series.baseline[0].measures if qc_metric(name).share or series.limits_on(name))
    return [name for name in judged if name not in series.latest.measures]


class QcHistory(Result):
    """`units` gives each unit's standing on `today`, the gravest first."""

    today: date
    units: dict[str, Standing]
    series: tuple[Series[Entry], ...]
    added: tuple[int, ...] = ()

    def of_unit(self, unit: str) -> list[Series[Entry]]:
        own = (series for series in self.series if series.setup.system == unit)
        return sorted(own, key=lambda series: STANDINGS.index(standing_of(series, self.today)))

    def summary(self) -> list[Row]:
        return [
            {
                "unit": unit,
                "series": series.latest.series,
                "test": series.setup.test,
                "protocol": series.setup.protocol,
                "result": series.latest.id,
                "date": series.latest.day.isoformat(),
                "standing": standing_of(series, self.today),
                "why": "; ".join(findings(series, self.today)) or "the baseline" * series.latest.baseline,
            }
            for unit in self.units
            for series in self.of_unit(unit)
        ]

    def tables(self) -> dict[str, list[Row]]:
        """QATrack+ takes one test list at a time, with each value under a test's macro name."""
        lists: list[Row] = [
            {
                "unit": series.setup.system,
                "test_list": series.setup.test,
                "protocol": series.setup.protocol,
                "work_started": f"{entry.day} 12:00",
                "work_completed": f"{entry.day} 12:01",
                "comment": f"breastiq result {entry.id}" + " (simulated)" * series.setup.simulated,
                **{name: measure.value for name, measure in entry.measures.items()},
            }
            for series in self.series
            for entry in series.entries
        ]
        trends = [row for series in self.series for row in series.rows()]
        return {"units": self.summary(), "trends": trends, "qatrack": lists}

    @property
    def exit_status(self) -> int:
        asked = self.settings.get("exit_on")
        return int(
            bool(asked) and any(STANDINGS.index(one) <= STANDINGS.index(asked) for one in self.units.values())
        )


@job()
def update_qc_history(
    database: Database,
    results: Annotated[
        Results,
        Argument("Results of `qc measure` to add: folders or result.json.", "RESULT", typed_as=list[Path]),
    ] = (),
    *,
    limits: LimitsFile = None,
    today: Annotated[
        date | None, Option("The day on which tests count as due or overdue. Default: today.")
    ] = None,
    exit_on: Annotated[
        Literal["failed", "drifting", "overdue"] | None,
        Option("Exit with status 1 if a unit has this standing, or a worse one."),
    ] = None,
    filing: Annotated[Filing, Keywords()] = DEFAULTS,
    out: Out = DEFAULTS,
) -> QcHistory:
    """Keep routine tests, and say of each unit whether it is failed, drifting, overdue or fine.

    The first result of a series is its baseline until `baseline` numbers others. Without `limits`, the
    defaults apply, and are written beside the report for you to edit. On an error nothing is changed.

    >>> update_qc_history("units.sqlite", "today").added
    (1,)
    """
    given = given_results(results, "qc measure", out)
    if out.path and limits is None:
        name = "default-limits.toml"
        write_text(out.folder("limits", [name]) / name, DEFAULT_LIMITS.read_text("utf-8"))
    own, read = _checked(load_limits(limits or DEFAULT_LIMITS)), [one.read_as(QcResult) for one in given]
    visits = [visit for result in read for visit in visits_of(result, filing.day)]
    filed = file_visits(database, visits, filing, out, shows=HEADLINES.__contains__)
    series = series_of(filed.kept, qc_metric, own)
    today = today.date() if isinstance(today, datetime) else today or date.today()
    by_gravity = sorted((STANDINGS.index(standing_of(one, today)), one.setup.system) for one in series)
    units: dict[str, Standing] = {}
    for gravity, unit in by_gravity:
        units.setdefault(unit, STANDINGS[gravity])
    unmeasured = [
        f"{one.file} was not measured, and is not kept." for result in read for one in result.skipped
    ]
    return QcHistory(
        today=today,
        units=units,
        series=series,
        added=filed.added,
        settings={
            "database": Path(database).name,
            "limits": own.name,
            "system": filing.system,
            "exit_on": exit_on,
        },
        inputs=tuple(result.path.name for result in given if result.path),
        warnings=(
            *_few(unmeasured),
            *_few(list(filed.warnings)),
            *(idle_limits(series, own) if limits else ()),
            *(_unmatched(series, own, filing.system) if limits else ()),
        ),
    )


def _checked(limits: Limits) -> Limits:
    """A misspelt test or metric would pass for one that is fine. One file may serve the phantom too."""
    entries: list[Limit | Schedule] = [*limits.limits, *limits.schedule]
    tests = [*HEADLINES, phantom := Setup.model_fields["test"].default]
    for entry in entries:
        if entry.test and fold(entry.test) not in tests:
            raise InputError(
                f"The limits name a test {entry.test!r}. {suggest(entry.test, tests)}", setting="limits"
            )
    for limit in limits.limits:
        if fold(limit.test or "") != phantom and fold(limit.metric) not in map(fold, METRICS):
            raise InputError(
                f"No routine test has the metric {limit.metric!r}. {suggest(limit.metric, METRICS)} "
                f'A limit for the sphere phantom needs test = "{phantom}".',
                setting="limits",
            )
    return limits


def _unmatched(series: Sequence[Series[Entry]], limits: Limits, only: str | None) -> Iterator[str]:
    """A misspelt unit would otherwise pass for one that is fine, and never due."""
    entries: list[Limit | Schedule] = [*limits.limits, *limits.schedule]
    for system in dict.fromkeys(entry.system for entry in entries):
        if system and not only and not any(fold(system) in fold(one.setup.system) for one in series):
            yield f"No unit's name holds {system!r}, so its entries are idle."


def _few(warnings: list[str]) -> list[str]:
    more = len(warnings) - _MOST_WARNINGS
    return warnings[:_MOST_WARNINGS] + [f"There are {more} more like these."] * (more > 0)
