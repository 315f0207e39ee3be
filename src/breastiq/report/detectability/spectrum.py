"""The report of `spectrum`."""

import numpy as np
from matplotlib.axes import Axes

from breastiq.detectability.spectrum.job import SpectrumResult
from breastiq.report.detectability.region_maps import placement_picture
from breastiq.report.page import Banner, Block, Heading, TableBlock, Text
from breastiq.report.style import COLOURS, figure, frequency_extent, picture

_MOST_CURVES = 40


def blocks(result: SpectrumResult) -> list[Block]:
    low, high = result.fit.fit_range
    canvas, (radial, plane) = figure(1, 2, height_in=4.0, width_ratios=[1.3, 1])
    _plot_radial(radial, result)
    _plot_plane(plane, result)
    page: list[Block] = [
        Heading("Power spectrum", 1),
        Banner(f"Beta is {result.beta:.2f}, from {low:.2f} to {high:.2f} cycles/mm."),
        *[Text("The images are simulated.")] * result.simulated,
        TableBlock(result.summary()),
        picture(
            canvas, "The mean spectrum of all regions. The window and detrending bend its lowest frequencies."
        ),
    ]
    if result.placements:
        page.append(placement_picture(result.placements, COLOURS[4:5], "The regions, which overlap by half."))
    if len(result.images) > 1:
        page.append(
            TableBlock(
                result.tables()["images"], "Each file by itself, with an interval from its own regions."
            )
        )
    return page


def _plot_radial(axes: Axes, result: SpectrumResult) -> None:
    fit = result.fit
    frequency = np.array(fit.frequency)
    shown = frequency <= 0.5 / max(result.periodogram.spacing_mm)
    for number, image in enumerate(result.images[:_MOST_CURVES] if len(result.images) > 1 else ()):
        label = None if number else "Each file"
        axes.plot(frequency[shown], np.array(image.power)[shown], color="0.8", linewidth=0.7, label=label)
    axes.plot(frequency[shown], np.array(fit.power)[shown], ".-", markersize=3, label="Mean")
    fitted = (frequency >= fit.fit_range[0]) & (frequency <= fit.fit_range[1])
    axes.plot(frequency[fitted], fit.fitted, "--", linewidth=2, label=f"Fit, beta {fit.beta.value:.2f}")
    axes.axvspan(*fit.fit_range, color=COLOURS[1], alpha=0.07)
    axes.set(
        xscale="log", yscale="log", xlabel="Frequency (cycles/mm)", ylabel=f"Power ({result.power_unit})"
    )
    # Plain labels, since typesetting powers of ten takes longer than the analysis.
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.legend(frameon=False)


def _plot_plane(axes: Axes, result: SpectrumResult) -> None:
    logs = np.log10(np.maximum(result.power_2d, 1e-12 * result.power_2d.max()))
    shown = axes.imshow(
        logs, cmap="magma", extent=frequency_extent(logs.shape, result.periodogram.spacing_mm)
    )
    axes.figure.colorbar(shown, ax=axes, label="log₁₀ power", shrink=0.8)
    axes.set(xlabel="Along a row (cycles/mm)", ylabel="Along a column (cycles/mm)")
