"""The figures of the design studies, after Petrov 2019, Figures 5 to 12."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, NullFormatter

from breastiq.base.estimate import Estimate
from breastiq.phantom.design.result import ChannelStudy, Course, DesignCandidate, DoseLevel, PhantomDesign
from breastiq.report.page import Picture
from breastiq.report.style import (
    COLOURS,
    figure,
    legend_above,
    panel_grid,
    picture,
    plot_estimates,
    short,
    show_image,
)
from breastiq.stats.psychometric import CHANCE

_PC = "Proportion correct"
_RANGE = (0, 1.03)
_PANELS_IN_A_ROW = 5
_LOG_PARAMETERS = ("t_w", "sigma_u")
_PARAMETERS = {
    "t_w": "width tw",
    "t_f": "frequency tf",
    "theta_deg": "angle θ (°)",
    "sigma0": "first width \N{GREEK SMALL LETTER SIGMA}₀",
    "alpha": "ratio \N{GREEK SMALL LETTER ALPHA}",
    "q": "bandwidth Q",
    "sigma_u": "width \N{GREEK SMALL LETTER SIGMA}u",
}


def label(candidate: DesignCandidate) -> str:
    values = ", ".join(f"{_PARAMETERS[name]} {value:g}" for name, value in candidate.parameters.items())
    return f"{candidate.name}: {values}" if values else candidate.name


def families(design: PhantomDesign, tuning: ChannelStudy) -> Picture:
    canvas, panels = figure(1, len(tuning.families), height_in=3.3, sharey=True)
    for axes, family in zip(panels, tuning.families, strict=True):
        if family.match:
            _against_readers(axes, design, design.reference, family.pc)
        else:
            plot_estimates(axes, _diameters(design), family.pc)
            axes.set(xlabel="Diameter (mm)", ylim=_RANGE)
        axes.set_title(
            label(family).replace(": ", "\n"), fontsize=9, fontweight="bold" if family.chosen else "normal"
        )
    panels[0].set_ylabel(f"{_PC}, observer")
    across = f", and the {design.readers}' standard errors" * bool(tuning.families[0].match)
    return picture(canvas, f"Each kind of channels, with 95% intervals by scan{across} (Figure 6).")


def parameters(design: PhantomDesign, tuning: ChannelStudy) -> Picture:
    canvas, panels = figure(2, 4, height_in=4.8, sharey=True)
    for axes, curve in zip(panels, tuning.curves, strict=False):
        axes.plot(curve.values, curve.pc, ".-", linewidth=1)
        axes.axvline(curve.held, color="grey", linestyle="--", linewidth=1)
        axes.set(xlabel=f"{curve.channels}: {_PARAMETERS[curve.parameter]}", ylim=_RANGE)
        if curve.parameter in _LOG_PARAMETERS:
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=LogFormatter(), minor_formatter=NullFormatter())
    for axes in panels[::4]:
        axes.set_ylabel(_PC)
    panels[-1].set_axis_off()
    names = [short(target.name) for target in design.targets]
    panels[-1].legend(panels[0].lines[: len(names)], names, frameon=False, loc="center")
    return picture(canvas, "One parameter varies while the others stay at the dashed lines (Figure 7).")


def signal_images(design: PhantomDesign) -> Picture:
    canvas, panels = figure(1, len(design.signals), height_in=1.5)
    for axes, signal in zip(panels, design.signals, strict=True):
        show_image(axes, design.signal_images[signal.name], signal.name)
    return picture(canvas, "The expected signals of the largest target (Figure 5).")


def signals(design: PhantomDesign) -> Picture:
    canvas, (axes,) = figure(height_in=3.4)
    ranked = sorted(
        design.signals,
        key=lambda one: -one.match.correlation.value if one.match and one.match.correlation else 2,
    )
    human = design.reference.human
    names = [design.readers.replace(" ", "\n")] * any(pc is not None for pc in human)
    first, width = len(names), 0.8 / len(design.targets)
    for index, target in enumerate(design.targets):
        offset, colour = (index + 0.5) * width - 0.4, COLOURS[index % len(COLOURS)]
        if human[index] is not None:
            axes.bar(offset, human[index] or 0, width, color=colour, hatch="//", edgecolor="white")
        places, scores = first + np.arange(len(ranked)) + offset, [one.pc[index] for one in ranked]
        axes.bar(places, [pc.value for pc in scores], width, color=colour, label=short(target.name))
        plot_estimates(axes, places, scores, fmt="none", ecolor="black", elinewidth=0.6, capsize=0)
    names += [one.name.replace("-", "\n") for one in ranked]
    axes.axhline(CHANCE, color="grey", linestyle=":")
    axes.set(xticks=range(len(names)), xticklabels=names, ylabel=_PC, ylim=_RANGE)
    legend_above(canvas, [axes])
    return picture(canvas, "Scores with each expected signal. The dotted line is chance (Figure 8).")


def training(design: PhantomDesign) -> Picture:
    lines = [(study.signal, study.scans, study.courses) for study in design.training]
    caption = "Bands are the paper's interval about the score with the most training scans. "
    return _courses(
        design, lines, "Training scans", caption + "Dashes mark where a score enters its band (Figure 9)."
    )


def bias(design: PhantomDesign) -> Picture:
    lines = [(study.dose, tuple(range(study.scans + 1)), study.courses) for study in design.bias]
    caption = "Training scans are replaced by those that are read. Bands are the paper's interval about the "
    return _courses(
        design, lines, "Shared scans", caption + "unbiased score; dashes mark its end (Figure 10)."
    )


def _courses(
    design: PhantomDesign, lines: Sequence[tuple[str, Sequence[int], Sequence[Course]]], x: str, caption: str
) -> Picture:
    canvas, panels = panel_grid(len(design.targets), _PANELS_IN_A_ROW, row_in=2.4, sharey=True)
    for index, (axes, target) in enumerate(zip(panels, design.targets, strict=True)):
        for name, steps, courses in lines:
            course = courses[index]
            colour = axes.plot(steps, course.pc, label=name)[0].get_color()
            axes.axhspan(course.band.low, course.band.high, color=colour, alpha=0.1, linewidth=0)
            axes.axvline(course.limit, color=colour, linestyle="--", linewidth=0.8)
        axes.set(title=short(target.name, 16), xlabel=x, ylim=_RANGE)
    panels[0].set_ylabel(_PC)
    legend_above(canvas, panels)
    return picture(canvas, caption)


def reproducibility(design: PhantomDesign) -> Picture:
    sides = {"Observer": [(one.model, one.model_sd) for one in design.reproducibility]}
    if any(one.human_sd is not None for one in design.reproducibility):
        sides[design.readers.capitalize()] = [
            (one.human, one.human_sd or 0) for one in design.reproducibility
        ]
    canvas, panels = figure(1, len(sides), height_in=3.0, sharey=True)
    for axes, (title, side) in zip(panels, sides.items(), strict=True):
        for place, (scores, spread) in enumerate(side):
            if scores:
                axes.plot(np.full(len(scores), place + 0.2), scores, ".", color=COLOURS[0])
                axes.errorbar(
                    place, np.mean(scores), spread, fmt="_", markersize=16, capsize=4, color="black"
                )
        axes.set(title=title, ylim=_RANGE, xlabel="Diameter (mm)")
        axes.set_xticks(range(len(side)), [f"{diameter:g}" for diameter in _diameters(design)])
    panels[0].set_ylabel(_PC)
    return picture(canvas, "Each set of scans, with the mean and the standard deviation (Figure 11).")


def doses(design: PhantomDesign) -> Picture:
    read = [level for level in design.doses if any(pc is not None for pc in level.human)]
    canvas, panels = figure(1, 1 + bool(read), height_in=3.8, sharey=True)
    for level, marker in zip(read, cycle("vo^sD")):
        style = {"label": level.dose, "fmt": marker, "markersize": 6, "color": "black", "ecolor": "silver"}
        _against_readers(panels[0], design, level, level.pc, **style)
    if read:
        panels[0].legend(frameon=False, loc="upper left")
    axes, places = panels[-1], np.arange(len(design.doses))
    for index, target in enumerate(design.targets):
        shifted, colour = places + 0.2 * (index / len(design.targets) - 0.5), COLOURS[index % len(COLOURS)]
        scores = [level.pc[index] for level in design.doses]
        plot_estimates(
            axes, shifted, scores, fmt="o-", color=colour, label=short(target.name), elinewidth=0.6
        )
        human = np.array([level.human[index] for level in design.doses], dtype=float)
        axes.plot(shifted, human, "x:", color=colour)
    axes.set(xticks=places, xticklabels=[level.dose for level in design.doses], ylim=_RANGE)
    panels[0].set_ylabel(f"{_PC}, observer")
    legend_above(canvas, [axes])
    readers = f"; crosses are the {design.readers}, and sideways bars their standard errors"
    return picture(canvas, f"The observer at each dose{readers * bool(read)} (Figure 12).")


def _against_readers(
    axes: Axes, design: PhantomDesign, level: DoseLevel, scores: Sequence[Estimate], **style: Any
) -> None:
    read = [index for index, pc in enumerate(level.human) if pc is not None]
    axes.plot(_RANGE, _RANGE, color="grey", linewidth=0.8)
    plot_estimates(
        axes,
        [level.human[index] for index in read],
        [scores[index] for index in read],
        xerr=[level.human_se[index] or 0 for index in read],
        elinewidth=0.8,
        **style,
    )
    axes.set(xlabel=f"{_PC}, {design.readers}", xlim=_RANGE, ylim=_RANGE)


def _diameters(design: PhantomDesign) -> list[float]:
    return [target.diameter_mm for target in design.targets]
