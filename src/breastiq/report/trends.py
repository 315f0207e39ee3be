"""Trend charts of any history's metrics."""

from collections.abc import Sequence
from datetime import timedelta

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from breastiq.history.change import Metrics
from breastiq.history.trends import Entry, Series
from breastiq.report.page import Picture
from breastiq.report.style import COLOURS, legend_above, panel_grid, picture, short

# The marker and colour of each verdict. Shapes differ, so that colour is not needed.
_MARKS = {
    "baseline": ("s", "black"),
    "not tested": ("o", "0.5"),
    "within chance": ("o", COLOURS[0]),
    "worse": ("X", COLOURS[1]),
    "better": ("P", COLOURS[2]),
    "beyond warning": ("^", COLOURS[4]),
    "beyond failure": ("D", COLOURS[1]),
}
_LIMIT_LINES = {"warning": (":", COLOURS[4]), "failure": ("-", COLOURS[1])}


def trend_picture(series: Series[Entry], names: Sequence[str], metrics: Metrics, columns: int = 4) -> Picture:
    """One chart for each of `names`, which some visit must have."""
    canvas, axes = panel_grid(len(names), columns, row_in=1.8)
    for name, panel in zip(names, axes, strict=True):
        _draw_values(panel, series, name)
        _draw_limits(panel, series, name)
        _draw_dates(panel, series)
        panel.set_title(short(metrics(name).label, 34), fontsize=9)
        panel.tick_params(labelsize=8)
        # A common factor above the axis would overprint the title.
        panel.yaxis.set_major_formatter("{x:.6g}")
    legend_above(canvas, axes, ncols=6)
    return picture(canvas, "The dashed line is the baseline. A result outside its grey bar is flagged.")


def _draw_values(axes: Axes, series: Series[Entry], name: str) -> None:
    entries = [entry for entry in series.entries if name in entry.measures]
    if (level := series.level(name)) is not None:
        axes.axhline(level, color="black", linewidth=0.8, linestyle="--")
    if tested := [(date2num(entry.day), entry.changes[name]) for entry in entries if name in entry.changes]:
        low, high = ([c.baseline + side * c.chance_limit for _, c in tested] for side in (-1, 1))
        width = min(7, 100 / len(tested))
        days = [day for day, _ in tested]
        axes.vlines(days, low, high, color="0.85", linewidth=width, zorder=0, label="what chance allows")
    for verdict, (marker, colour) in _MARKS.items():
        if chosen := [entry for entry in entries if _verdict(entry, name) == verdict]:
            days, values = [date2num(e.day) for e in chosen], [e.measures[name].value for e in chosen]
            axes.plot(days, values, marker, color=colour, markersize=5, label=verdict)


def _verdict(entry: Entry, name: str) -> str:
    if levels := {breach.level for breach in entry.breaches if breach.metric == name}:
        return "beyond failure" if "failure" in levels else "beyond warning"
    untested = "baseline" if entry.baseline else "not tested"
    return entry.changes[name].direction if name in entry.changes else untested


def _draw_limits(axes: Axes, series: Series[Entry], name: str) -> None:
    for limit in series.limits_on(name):
        style, colour = _LIMIT_LINES[limit.level]
        for bound in limit.bounds(series.level(name)):
            if bound is not None:
                axes.axhline(bound, linestyle=style, color=colour, linewidth=1, label=f"{limit.level} limit")


def _draw_dates(axes: Axes, series: Series[Entry]) -> None:
    for entry in series.entries:
        if entry.new_software:
            axes.axvline(date2num(entry.day), color=COLOURS[3], linewidth=1, zorder=1, label="new software")
    first, last = series.entries[0].day, series.entries[-1].day
    margin = max((last - first) / 12, timedelta(days=4))
    axes.set_xlim(date2num(first) - margin.days, date2num(last) + margin.days)
    locator = AutoDateLocator(minticks=2, maxticks=5)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.xaxis.get_offset_text().set_fontsize(8)
