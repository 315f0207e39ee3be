"""The report of `roc`, and of a rating study."""

import numpy as np

from breastiq.base.rows import Row
from breastiq.reading.rating.result import CURVE_FPF, FIGURES, RocResult
from breastiq.report.page import Banner, Block, Heading, Picture, TableBlock, Text
from breastiq.report.style import COLOURS, figure, picture, plot_readers, short

_MOST_ROWS, _MOST_CURVES, _MOST_READERS = 30, 8, 60


def blocks(result: RocResult) -> list[Block]:
    tables = result.tables()
    page: list[Block] = [Heading("Multi-reader ROC", 1), Banner(_finding(result))]
    if result.simulated:
        page.append(Text("The images in this study are simulated."))
    notes = "Intervals are 95%, for other readers and other cases like these. Present and absent count cases."
    if result.threshold is not None:
        side = "down" if result.settings.get("reverse") else "up"
        notes += f" A rating from {result.threshold:g} {side} counts as a yes."
    if result.conditions[0].lroc_curve:
        notes += " For the LROC area a lesion counts only if it was marked; localised is the share that were."
    page += [
        _curves(result),
        TableBlock(_only(tables["conditions"], "condition readers present absent"), notes),
    ]
    if result.differences:
        clearest = sorted(tables["differences"], key=lambda row: float(str(row["p_value"])))[:_MOST_ROWS]
        caption = f"Second less first: the clearest {len(clearest)} of {len(result.differences)}."
        page += [
            Heading("Differences"),
            TableBlock(
                _only(clearest, "first second", "p_value p_holm"), f"{caption} The p values are the AUC's."
            ),
        ]
    if result.sizes:
        size = result.sizes[0]
        caption = (
            f"For a power of {size.power:.0%} to show a difference of {size.difference:g} in AUC, two-sided "
            "at 5%, if every reader reads every case. A dash means that no number of cases will do. A "
            "small pilot gives only a rough guide."
        )
        rows = _only(tables["sizes"], "first second readers cases present absent")
        page += [Heading("Study size"), TableBlock(rows, caption)]
    shown = tables["readers"][:_MOST_READERS]
    caption = (
        f"{len(shown)} of the {len(tables['readers'])} rows of readers.csv. These intervals count cases only."
    )
    return [*page, Heading("Readers"), TableBlock(_only(shown, "condition reader present absent"), caption)]


def _only(rows: list[Row], before: str, after: str = "") -> list[Row]:
    names = (*before.split(), *FIGURES, *after.split())
    return [{name: row[name] for name in names if name in row} for row in rows]


def _finding(result: RocResult) -> str:
    if len(result.conditions) == 1:
        return f"AUC {result.conditions[0].auc}."
    if len(result.differences) == 1:
        (one,) = result.differences
        return f"AUC of {one.second} less {one.first}: {one.auc}, p = {one.p_value:.2g}."
    clear = sum(one.p_holm < 0.05 for one in result.differences)
    return f"{clear} of {len(result.differences)} differences in AUC have p under 0.05, by Holm's method."


def _curves(result: RocResult) -> Picture:
    shown = result.conditions[:_MOST_CURVES]
    count = 3 if shown[0].lroc_curve else 2
    canvas, (roc, *lroc, areas) = figure(1, count, height_in=4.6 if count == 2 else 3.8)
    for place, (condition, colour) in enumerate(zip(shown, COLOURS, strict=False)):
        for curve in list(result.reader_curves[condition.name].values())[: _MOST_READERS // len(shown)]:
            roc.plot(np.r_[0, CURVE_FPF], np.r_[0, curve], color=colour, alpha=0.2, linewidth=0.7)
        for axes, curve in zip((roc, *lroc), (condition.curve, condition.lroc_curve), strict=False):
            axes.plot(np.r_[0, CURVE_FPF], np.r_[0, curve], color=colour, linewidth=2, zorder=3)
        if condition.sensitivity and condition.specificity:
            roc.plot(
                1 - condition.specificity.value, condition.sensitivity.value, "o", color=colour, zorder=4
            )
        each = [reader.auc.value for reader in condition.readers if reader.auc]
        plot_readers(areas, place, condition.auc, each, colour)
    roc.plot([0, 1], [0, 1], ":", color="0.5")
    for axes, label in zip((roc, *lroc), ("true positive fraction", "found and localised"), strict=False):
        axes.set(xlabel="false positive fraction", ylabel=label, xlim=(-0.01, 1), ylim=(0, 1.01), aspect=1)
    areas.set_yticks(range(len(shown)), [short(condition.name) for condition in shown])
    areas.set(xlabel="AUC", ylim=(len(shown) - 0.4, -0.5))
    areas.grid(axis="x", color="0.92")
    some = f" The first {len(shown)} conditions." if len(shown) < len(result.conditions) else ""
    return picture(canvas, f"The readers' mean in bold, and single readers faint.{some}")
