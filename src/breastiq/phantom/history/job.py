"""`phantom history`: keep results, and set each against its baseline."""

from pathlib import Path
from typing import Annotated

from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, Argument, Keywords
from breastiq.base.outputs import Out
from breastiq.history.change import FALSE_FLAG_RATE, POWER
from breastiq.history.filing import Database, Filing, LimitsFile, Results, file_visits, given_results
from breastiq.history.limits import load_limits
from breastiq.history.trends import series_of
from breastiq.phantom.history.metrics import phantom_metric
from breastiq.phantom.history.result import PhantomHistory, PhantomSeries
from breastiq.phantom.history.visits import read_visits


@job()
def update_history(
    database: Database,
    results: Annotated[
        Results,
        Argument("Results of `phantom score` to add: folders or result.json.", "RESULT", typed_as=list[Path]),
    ] = (),
    *,
    limits: LimitsFile = None,
    filing: Annotated[Filing, Keywords()] = DEFAULTS,
    out: Out = DEFAULTS,
) -> PhantomHistory:
    """Keep phantom results, and say what differs from the baseline by more than chance allows.

    The first result of a series is its baseline until `baseline` numbers others. On an error nothing is
    changed. A verdict says whether chance explains a change; only your `limits` say what is fit for use.

    >>> update_history("qc.sqlite", "scores").added
    (1,)
    """
    given = given_results(results, "phantom score", out)
    read, limits = [read_visits(result, filing.day) for result in given], load_limits(limits)
    visits = [visit for found, _ in read for visit in found]
    filed = file_visits(
        database, visits, filing, out, shows=lambda test: test == "phantom", exact_digests=False
    )
    series = tuple(map(PhantomSeries.of, series_of(filed.kept, phantom_metric, limits)))
    return PhantomHistory(
        series=series,
        added=filed.added,
        settings={
            "database": Path(database).name,
            "system": filing.system,
            "false_flag_rate": FALSE_FLAG_RATE,
            "power": POWER,
        },
        inputs=tuple(result.path.name for result in given if result.path),
        warnings=(
            *(warning for _, unscored in read for warning in unscored),
            *filed.warnings,
            *(f"Result {each.latest.id}: {caution}" for each in series for caution in each.cautions()),
        ),
    )
