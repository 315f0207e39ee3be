"""Differences between conditions, which a comparison's report leads with."""

from collections.abc import Mapping, Sequence

import numpy as np

from breastiq.base.estimate import Estimate
from breastiq.report.page import Picture
from breastiq.report.style import figure, legend_above, picture, plot_estimates, short


def verdict(change: Estimate, second: str) -> str:
    if change.covers(0):
        return "These images do not show a difference."
    return f"The lesion is {'easier' if change.value > 0 else 'harder'} to find with {second}."


def differences_picture(
    labels: Sequence[str], panels: Mapping[str, Mapping[str, Sequence[Estimate]]]
) -> Picture:
    """A row for each of `labels`. Each panel is a figure of merit, and holds a series for each observer."""
    series = max(map(len, panels.values()))
    height_in = 1.1 + len(labels) * (0.2 + 0.07 * series)
    canvas, all_axes = figure(1, len(panels), sharey=True, height_in=height_in)
    for axes, (name, observers) in zip(all_axes, panels.items(), strict=True):
        axes.axvline(0, color="0.4", linewidth=1)
        for index, (observer, changes) in enumerate(observers.items()):
            rows = np.arange(len(labels)) + 0.7 * ((index + 0.5) / len(observers) - 0.5)
            plot_estimates(axes, rows, changes, sideways=True, label=short(observer))
        axes.locator_params(axis="x", nbins=3)
        axes.set(xlabel=name, ylim=(len(labels) - 0.5, -0.5))
    all_axes[0].set_yticks(range(len(labels)), [short(label, 70) for label in labels], fontsize=8)
    if series > 1:
        legend_above(canvas, all_axes)
    return picture(canvas, "Differences with their 95% intervals. One that crosses the line may be none.")
