"""Figures of a trial's images: filters, examples, spectra and beta."""

import textwrap

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from breastiq.regions.sets import display_window
from breastiq.report.page import Picture
from breastiq.report.style import PAGE_WIDTH_IN, figure, picture, plot_estimates, short
from breastiq.report.trial.axes import ConditionAxes
from breastiq.tomography import Filter
from breastiq.trial.result import TrialResult

_MOST_COLUMNS, _SHOWN_SD = 8, 3.5
# Nearly all the power of a lesion lies below this many cycles for each of its diameters.
_CYCLES_PER_LESION = 2.0


def filters(result: TrialResult, note: str) -> list[Picture]:
    windows = {
        r.filter: r.filter_name if isinstance(r.filter, str) else r.label
        for r in result.study.reconstructions
        if r.is_fdk
    }
    if result.study.scanners or (len(windows) < 2 and all(isinstance(window, str) for window in windows)):
        return []
    canvas, (axes,) = figure(width_in=5, height_in=3)
    fraction, nyquist = np.linspace(0, 1, 101), 0.5 / result.study.scanner.pixel_mm
    for window, name in windows.items():
        axes.plot(fraction * nyquist, fraction * Filter(window).gain(fraction), label=name)
    axes.set(xlabel="Frequency on the detector, cycles/mm", ylabel="Gain")
    axes.legend(frameon=False, fontsize=8)
    return [picture(canvas, f"The reconstruction filters{note}.")]


def examples(result: TrialResult, layout: ConditionAxes, note: str, *, present: bool) -> Picture:
    rows, columns = len(layout.series), min(len(layout.labels), _MOST_COLUMNS)
    side_in = min(2.2, PAGE_WIDTH_IN / columns)
    # One set of axes for all the images is several times quicker than one each.
    canvas, (axes,) = figure(width_in=side_in * columns + 0.3, height_in=side_in * rows + 0.5)
    absent = np.array([condition.examples[0] for condition in result.conditions])
    black, white = result.study.display_per_mm or display_window(absent)
    for row, conditions in enumerate(layout.series.values()):
        for column, condition in enumerate(conditions[:columns]):
            if condition.scanner:
                middle, spread = (
                    condition.examples[int(present)].mean(),
                    _SHOWN_SD * condition.pixel_sd_per_mm,
                )
                black, white = result.study.display_per_mm or (middle - spread, middle + spread)
            edges = (column - 0.49, column + 0.49, row + 0.49, row - 0.49)
            axes.imshow(condition.examples[int(present)], "gray", vmin=black, vmax=white, extent=edges)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), frame_on=False)
    axes.set_xticks(
        range(columns),
        [textwrap.fill(label, int(12 * side_in), max_lines=3) for label in layout.labels[:columns]],
        fontsize=9,
    )
    axes.set_yticks(
        range(rows),
        [short(name, int(13 * side_in)) for name in layout.series],
        fontsize=9,
        rotation=90,
        va="center",
    )
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    side_mm = result.study.region.pixels * result.study.region.pixel_mm
    own = result.study.scanners and not result.study.display_per_mm
    unit = " per mm" * any(condition.modality != "mammography" for condition in result.conditions)
    window = (
        f"to {_SHOWN_SD:g} of its standard deviations" if own else f"from {black:.4g} to {white:.4g}{unit}"
    )
    return picture(
        canvas,
        f"One simulated case {'with the lesion' if present else 'without a lesion'}{note}. "
        f"Each image is {side_mm:.3g} mm wide, shown {window}.",
        photographic=True,
    )


def beta(layout: ConditionAxes, note: str) -> list[Picture]:
    if sum(bool(c.beta) for conditions in layout.series.values() for c in conditions) < 2:
        return []
    canvas, (axes,) = figure(width_in=5, height_in=3)
    # Lesions share their lesion-free images.
    distinct = {tuple(str(c.beta) for c in own): (name, own) for name, own in layout.series.items()}
    for name, conditions in distinct.values():
        fitted = {index: condition.beta for index, condition in enumerate(conditions) if condition.beta}
        if fitted:
            plot_estimates(axes, list(fitted), list(fitted.values()), fmt="o-", label=short(name, 40))
    layout.label_axis(axes)
    axes.set_ylabel("β")
    if len(distinct) > 1:
        axes.legend(frameon=False, fontsize=8)
    return [picture(canvas, f"The exponent of the lesion-free images' power spectrum{note}.")]


def spectra(result: TrialResult, layout: ConditionAxes, note: str) -> list[Picture]:
    # The images of different modalities are not in one unit.
    if len({c.modality for c in result.conditions}) > 1 or not any(
        condition.spectrum for condition in result.conditions
    ):
        return []
    highest = max(1.0, _CYCLES_PER_LESION / min(lesion.diameter_mm for lesion in result.study.lesions))
    canvas, panels = figure(
        1, len(layout.series), sharey=True, width_in=min(PAGE_WIDTH_IN, 5 * len(layout.series))
    )
    for axes, (name, conditions) in zip(panels, layout.series.items(), strict=True):
        for label, condition in zip(layout.labels, conditions, strict=True):
            if spectrum := condition.spectrum:
                shown = np.array(spectrum.frequency) <= max(highest, spectrum.fit_range[1]) * 1.01
                axes.loglog(np.array(spectrum.frequency)[shown], np.array(spectrum.power)[shown], label=label)
        axes.set(title=short(name, 80 // len(panels)), xlabel="Frequency, cycles/mm")
        # Plain numbers: typesetting powers of ten costs a second.
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if axis is axes.xaxis else (1, 3)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    flat = result.conditions[0].modality == "mammography"  # Its pixels are line integrals, with no unit.
    panels[0].set_ylabel("Power, mm²" if flat else "Power, (1/mm)² mm²")
    panels[0].legend(frameon=False, fontsize=8)
    return [picture(canvas, f"Radial power spectra of the lesion-free images{note}.")]
