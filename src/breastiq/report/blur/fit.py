"""The report of `blur fit`, after Table 1 and Figure 3 of Hill 2018."""

import numpy as np
from matplotlib.axes import Axes

from breastiq.base.rows import Cell, Name, Row, heading
from breastiq.blur.severity.fit import SeverityFit
from breastiq.report.page import Banner, Block, Columns, Heading, TableBlock, Text
from breastiq.report.style import COLOURS, figure, picture

_DENSITY = {
    "table": "Volumetric density comes from the table.",
    "images": "An index of density, from the raw images, stands in for volumetric density.",
    None: "There is no volumetric density: the table gives none, and the images allow no estimate.",
}
_AREAS = {1: "under 25%", 2: "under 50%", 3: "the rest"}


def blocks(result: SeverityFit) -> list[Block]:
    tables, saved = result.tables(), result.saved
    found = sum(view.verdict == "blurred" for view in result.views)
    return [
        Heading("Blur severity model", 1),
        Banner(
            f"On exams left out, the model's RMS error is {saved.left_out_rmse:.1f} points of 100"
            + ", so the mean score predicts better" * bool(saved.left_out_r_squared <= 0),
            "neutral" if saved.left_out_r_squared > 0 else "bad",
        ),
        *[Text("The images are simulated.")] * result.simulated,
        Text(
            f"Readers ({', '.join(result.readers)}) called {len(result.views)} views blurred, and the check "
            f"finds motion in {found} of them. {_DENSITY[result.density_from]} {result.notice}"
        ),
        TableBlock(
            _models(result), "Left-out figures repeat the choice of band and predictors without each exam."
        ),
        _scores(result),
        Heading("Each predictor alone"),
        TableBlock(
            _univariate(result), "R² with 95% intervals by exam (the paper's Table 1). ns: p is 0.05 or more."
        ),
        Heading("The models"),
        Columns(
            [
                [TableBlock(_coefficients(result), "Chosen by AIC.")],
                [
                    TableBlock(
                        _agreement(result), "The retake AUC is that of the saved model's left-out scores."
                    )
                ],
            ]
        ),
        TableBlock(
            tables["explained"], "Fitted scores against each reader's, on the views that were fitted."
        ),
        _area_and_bands(result),
    ]


def _models(result: SeverityFit) -> list[Row]:
    return [
        {**row, "predictors": ", ".join(heading(term.predictor) for term in fit.terms[1:]) or "none"}
        for row, fit in zip(result.summary(), result.regressions.values(), strict=True)
    ]


def _coefficients(result: SeverityFit) -> list[Row]:
    """Without p values, which choosing the terms on the same views makes too small."""
    return [
        {"model": name, "predictor": heading(term.predictor), "coefficient": term.coefficient}
        for name, fit in result.regressions.items()
        for term in fit.terms
    ]


def _univariate(result: SeverityFit) -> list[Row]:
    rows: dict[str, dict[str, Cell]] = {}
    for fit in result.univariate:
        row = rows.setdefault(fit.predictor, {"predictor": heading(fit.predictor)})
        row[Name(fit.reader)] = f"{fit.r_squared:.2f}{' ns' if fit.p >= 0.05 else ''}"
    return list(rows.values())


def _agreement(result: SeverityFit) -> list[Row]:
    figures = {
        **{f"readers' {heading(name)}": value for name, value in result.agreement.items()},
        **{
            f"Spearman, area category: {heading(name)}": value for name, value in result.area_spearman.items()
        },
        "retake AUC": result.retake_auc,
    }
    return [{"figure": name, "value": value and f"{value:.2f}"} for name, value in figures.items()]


def _scores(result: SeverityFit) -> Block:
    canvas, panels = figure(1, 2, height_in=4.2, sharex=True, sharey=True)
    severity = np.array([view.severity for view in result.views])
    retake = np.array([bool(view.retake) for view in result.views])
    series = [
        ("The paper's model, fitted", result.paper.fitted, result.paper.fitted_sd),
        ("The saved model, exam left out", result.saved.left_out, np.zeros(len(severity))),
    ]
    for axes, (title, scores, spread) in zip(panels, series, strict=True):
        axes.plot([0, 100], [0, 100], color="0.75", linewidth=1)
        for chosen, style, label in ((~retake, "o", "no retake called"), (retake, "s", "retake called")):
            y, errors = np.array(scores)[chosen], np.array(spread)[chosen]
            axes.errorbar(severity[chosen], y, errors, fmt=style, markersize=4, label=label)
        axes.set(title=title, xlabel="readers' mean severity")
    panels[0].set_ylabel("model's severity")
    if retake.any():
        panels[0].legend()
    return picture(
        canvas, "Severity and retakes (Figure 3a). Bars are the SD over fits that leave out one view."
    )


def _area_and_bands(result: SeverityFit) -> Block:
    canvas, (areas, bands) = figure(1, 2)
    fractions = [
        [view.predictors["area_fraction"] or 0.0 for view in result.views if view.area_category == category]
        for category in _AREAS
    ]
    if any(fractions):
        areas.boxplot(fractions, tick_labels=list(_AREAS.values()), medianprops={"color": COLOURS[1]})
        areas.set(xlabel="readers' largest area category", ylabel="blurred fraction, paper's method")
    else:
        areas.text(0.5, 0.5, "The table gives no areas.", ha="center")
        areas.set_axis_off()
    _draw_bands(bands, result)
    return picture(canvas, "Blurred area (Figure 3b), and R² of all the paper's predictors in each band.")


def _draw_bands(axes: Axes, result: SeverityFit) -> None:
    low, high, fit = np.array([(b.low_per_mm, b.high_per_mm, b.r_squared) for b in result.bands]).T
    axes.figure.colorbar(
        axes.scatter(
            low, high, c=fit, vmin=min(fit.min(), fit.max() - 0.05), vmax=fit.max(), marker="s", s=260
        ),
        label="R²",
    )
    axes.plot(*result.paper.band_per_mm, "x", color=COLOURS[1], markersize=11, markeredgewidth=3)
    axes.margins(0.1)
    axes.set(xlabel="band from, cycles/mm (x: chosen)", ylabel="band to, cycles/mm")
