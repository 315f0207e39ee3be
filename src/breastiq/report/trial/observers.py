"""Figures of a trial's observers: scores, agreement with readers, eye filters and tuning."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from breastiq.base.rows import heading
from breastiq.observers.models import NPWE
from breastiq.observers.sweep import Parameters
from breastiq.report.page import Picture
from breastiq.report.style import PAGE_WIDTH_IN, figure, picture, plot_estimates, short
from breastiq.report.trial.axes import ConditionAxes
from breastiq.trial.observers import REFIT
from breastiq.trial.result import ParameterSweep, Prediction, TrialResult, parameter_text


def scores(layout: ConditionAxes, observers: Sequence[str], caption: str, merit: str = "pc") -> Picture:
    columns = min(2, len(layout.series))
    rows = math.ceil(len(layout.series) / columns)
    canvas, panels = figure(
        rows, columns, sharey=True, height_in=3.3 * rows + 0.3, width_in=PAGE_WIDTH_IN if columns > 1 else 7
    )
    positions = np.arange(len(layout.labels))
    for axes, (name, conditions) in zip(panels, layout.series.items(), strict=False):
        for index, observer in enumerate(observers):
            shifted = positions + 0.25 * ((index + 0.5) / len(observers) - 0.5)
            estimates = [getattr(condition.observers[observer], merit) for condition in conditions]
            plot_estimates(
                axes,
                shifted,
                estimates,
                fmt="o" if merit == "auc" else "o-",
                linewidth=1,
                label=short(observer),
            )
        readers = np.array([condition.readers_pc for condition in conditions], dtype=float)
        if np.isfinite(readers).any():
            axes.plot(positions, readers, "ks--", markersize=6, label="human readers", zorder=5)
        layout.label_axis(axes)
        axes.set_title(short(name, 50), fontsize=10)
    for axes in panels[len(layout.series) :]:
        axes.set_axis_off()
    for axes in panels[::columns]:
        axes.set_ylabel("AUC" if merit == "auc" else "Proportion correct")
    canvas.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False, fontsize=8
    )
    return picture(canvas, caption)


def against_readers(result: TrialResult, observers: Sequence[str], note: str) -> Picture:
    canvas, panels = figure(
        1,
        len(observers),
        sharex=True,
        sharey=True,
        height_in=3,
        width_in=min(PAGE_WIDTH_IN, 3.2 * len(observers)),
    )
    for axes, observer in zip(panels, observers, strict=True):
        for plane in dict.fromkeys(row.plane for row in result.agreement):
            read = [c for c in result.conditions if c.plane == plane and c.readers_pc is not None]
            human, model = np.array([(c.readers_pc, c.observers[observer].pc.value) for c in read]).T
            (points,) = axes.plot(human, model, "o", markersize=4, label=plane)
            if np.ptp(human) > 0:
                ends = np.array([human.min(), human.max()])
                axes.plot(ends, np.polyval(np.polyfit(human, model, 1), ends), color=points.get_color())
        axes.set_title(short(observer), fontsize=10)
        axes.set_xlabel("Human readers")
    for axes in panels:
        _diagonal(axes)
    panels[0].set_ylabel("Model")
    panels[0].legend(frameon=False, fontsize=8)
    return picture(canvas, f"Proportion correct of models against readers, with regression lines{note}.")


def left_out(prediction: Prediction) -> Picture:
    canvas, (axes,) = figure(width_in=4, height_in=3.6)
    axes.plot(*zip(*[(row.readers_pc, row.predicted_pc) for row in prediction.left_out], strict=True), "o")
    _diagonal(axes)
    axes.set(xlabel="Human readers", ylabel="Predicted without that condition")
    return picture(canvas, "Each point's observer and parameters were chosen on the other conditions.")


def eye_filters(result: TrialResult, note: str) -> list[Picture]:
    filters: dict[tuple[float, float], list[str]] = {}
    for observer in result.study.observers:
        for condition in result.conditions if isinstance(observer.model, NPWE) else ():
            for name in {observer.name, observer.name + REFIT} & condition.observers.keys():
                model = observer.variant(condition.observers[name].parameters).model
                assert isinstance(model, NPWE)
                to_mm = 1 if model.unit == "mm" else result.study.region.pixel_mm**2
                filters.setdefault((model.falloff * to_mm, model.eye_exponent), []).append(name)
    if len(filters) < 2:
        return []
    canvas, (axes,) = figure(width_in=5, height_in=3)
    frequency = np.linspace(0, 0.5 / result.study.region.pixel_mm, 200)
    for (falloff, exponent), names in sorted(filters.items()):
        gain = frequency**exponent * np.exp(-falloff * frequency**2)
        axes.plot(frequency, gain / gain.max(), label=f"c = {falloff:.3g}: {', '.join(sorted(set(names)))}")
    axes.set(xlabel="Frequency, cycles/mm", ylabel="Relative gain")
    axes.legend(frameon=False, fontsize=7)
    return [picture(canvas, f"The eye filters{note}.")]


def tuning(found: ParameterSweep) -> Picture:
    canvas, (axes,) = figure(width_in=5, height_in=3)
    *others, along = found.best
    lines: dict[str, list[tuple[float, float]]] = {}
    for point, pc in zip(found.points, found.pc, strict=True):
        lines.setdefault(parameter_words({name: point[name] for name in others}), []).append(
            (point[along], pc)
        )
    for name, line in lines.items():
        axes.plot(*zip(*line, strict=True), ".-", linewidth=1, label=name or found.observer)
    axes.set(xlabel=heading(along), ylabel="Proportion correct")
    if len(lines) <= 12:
        axes.legend(frameon=False, fontsize=7, ncols=2)
    return picture(
        canvas,
        f"Tuning {found.observer} on training cases, averaged over the conditions. The best, "
        f"{parameter_words(found.best)}, is {found.observer}{REFIT}.",
    )


def parameter_words(parameters: Parameters) -> str:
    return parameter_text({heading(name): value for name, value in parameters.items()})


def _diagonal(axes: Axes) -> None:
    limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot(limits, limits, color="0.7", linestyle=":", zorder=0)
    axes.set(xlim=limits, ylim=limits)
