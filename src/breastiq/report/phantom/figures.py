"""The figures of the phantom reports."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from breastiq.phantom.registration.overlay import Overlay
from breastiq.phantom.registration.pose import Registration
from breastiq.phantom.score.result import GroupScore, ScanStatus
from breastiq.regions.layout import Layout
from breastiq.report.page import Picture
from breastiq.report.style import COLOURS, figure, panel_grid, picture, plot_estimates, short, show_image
from breastiq.stats.psychometric import CHANCE, THRESHOLD_PC, psychometric

KIND_NAMES = {"mass": "Masses", "spiculated": "Spiculated masses", "calcifications": "Calcifications"}
LEGEND = "Green: targets. Blue: backgrounds. Yellow circles: where the landmarks should be."
_TARGET, _BACKGROUND, _LANDMARK, _SEEN = "#00E08A", "#56B4E9", "#F0E442", "#FF5A36"
_SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0], [-1, -1, 0], [np.nan] * 3]) / 2
_COLUMNS = 6


def draw_overlay(
    axes: Axes, overlay: Overlay, layout: Layout, registration: Registration | None, title: str
) -> None:
    """A plane with the layout's regions on it, in the scan's millimetres."""
    # Masked air would take half of the grey scale.
    shown = overlay.picture[overlay.picture > overlay.picture.min()]
    middle = np.median(shown) if shown.size else 0.0
    reach = 3 * np.percentile(np.abs(shown - middle), 85) if shown.size else 0.0
    show_image(
        axes, overlay.picture, title, extent=overlay.extent_mm, vmin=middle - reach, vmax=middle + reach
    )
    axes.set_autoscale_on(False)
    if registration is None:
        return
    for places, colour, width in (
        (layout.backgrounds_mm, _BACKGROUND, 0.5),
        (layout.targets_mm, _TARGET, 0.9),
    ):
        corners = registration.place((places[:, None] + layout.roi_mm * _SQUARE).reshape(-1, 3))
        axes.plot(*corners.T[:2], color=colour, linewidth=width)
    axes.plot(
        *registration.place(layout.landmarks_mm).T[:2],
        "o",
        color=_LANDMARK,
        markerfacecolor="none",
        markersize=8,
    )


def registrations(scans: Sequence[ScanStatus], layout: Layout) -> Picture:
    rows = -(-len(scans) // _COLUMNS)
    tallest = max(np.divide(*scan.overlay.picture.shape) for scan in scans if scan.overlay)
    canvas, panels = figure(rows, _COLUMNS, height_in=rows * (0.25 + 1.6 * min(tallest, 2.2)))
    canvas.set_layout_engine(None)
    canvas.subplots_adjust(0.005, 0.005, 0.995, 1 - 0.22 / canvas.get_figheight(), 0.04, 0.14)
    for panel, scan in zip(panels, scans, strict=False):
        if scan.overlay:
            draw_overlay(panel, scan.overlay, layout, scan.registration, short(scan.source))
            panel.plot(*scan.overlay.seen_mm.T[:2], ".", color=_SEEN, markersize=2.5)
    for panel in panels[len(scans) :]:
        panel.remove()
    return picture(canvas, f"Registration. {LEGEND} Red dots: where they were found.", photographic=True)


def rejection(scan: ScanStatus, overlay: Overlay, layout: Layout) -> Picture:
    canvas, (panel, wanted) = figure(1, 2, height_in=5, width_in=8)
    draw_overlay(panel, overlay, layout, scan.registration, short(scan.source, 50))
    panel.plot(*overlay.seen_mm.T[:2], "o", color=_SEEN, markerfacecolor="none", markersize=11)
    wanted.plot(*layout.targets_mm.T[:2], "s", color=COLOURS[2], markerfacecolor="none")
    wanted.plot(*layout.landmarks_mm.T[:2], "o", color=COLOURS[1])
    for number, place in enumerate(layout.landmarks_mm, start=1):
        wanted.annotate(str(number), place[:2], xytext=(5, 5), textcoords="offset points")
    wanted.set(aspect="equal", xlabel="x (mm)", ylabel="y (mm)", title="The layout's landmarks")
    wanted.margins(0.12)
    wanted.invert_yaxis()
    return picture(
        canvas, f"{scan.source}: the small dense objects found are circled in red.", photographic=True
    )


def mean_images(group: GroupScore, layout: Layout) -> Picture:
    kinds = [
        sorted(
            (target for target in layout.targets if target.kind == kind),
            key=lambda target: target.diameter_mm,
        )
        for kind in KIND_NAMES
    ]
    columns = int(np.clip(max(map(len, kinds)), 5, 8))
    lines = [targets[at : at + columns] for targets in kinds for at in range(0, len(targets), columns)][:12]
    canvas, panels = figure(len(lines), columns, height_in=len(lines) * (0.25 + 8 / columns), width_in=8)
    canvas.set_layout_engine(None)
    canvas.subplots_adjust(0.005, 0.005, 0.995, 1 - 0.22 / canvas.get_figheight(), 0.04, 0.16)
    for panel in panels:
        panel.set_axis_off()
    for row, targets in enumerate(lines):
        images = [group.mean_images[target.name].values for target in targets]
        low, high = np.percentile(images, [0.5, 99.97])
        for panel, target, image in zip(panels[row * columns :], targets, images, strict=False):
            show_image(panel, image, short(target.name), vmin=low, vmax=high)
    caption = (
        f"The mean of {group.scans_scored} scans, {layout.roi_mm:g} mm across; calcifications are filtered "
        "and enlarged. Each target that can be seen should be in the middle."
    )
    return picture(canvas, caption, photographic=True)


def curves(groups: Sequence[GroupScore]) -> Picture:
    kinds = list(groups[0].curves)
    canvas, panels = figure(1, len(kinds), width_in=min(10, 1.5 + 3.6 * len(kinds)), sharey=True)
    for panel, kind in zip(panels, kinds, strict=True):
        for index, group in enumerate(groups):
            colour, targets = COLOURS[index % len(COLOURS)], [t for t in group.targets if t.kind == kind]
            sizes = np.array([target.diameter_mm for target in targets])
            nudge = 1.012 ** (index - (len(groups) - 1) / 2)
            plot_estimates(
                panel,
                sizes * nudge,
                [target.pc for target in targets],
                color=colour,
                label=short(group.name, 40),
            )
            curve = group.curves[kind]
            if curve.threshold and curve.slope:
                dense = np.geomspace(sizes.min(), sizes.max(), 100)
                panel.plot(
                    dense, psychometric(dense, curve.threshold.value, curve.slope), color=colour, linewidth=1
                )
                bounds = np.clip(
                    [curve.threshold.low, curve.threshold.high], sizes.min() / 1.1, sizes.max() * 1.1
                )
                panel.plot(
                    bounds, [THRESHOLD_PC + 0.5 * (nudge - 1)] * 2, color=colour, linewidth=4, alpha=0.45
                )
        for level, style in ((CHANCE, ":"), (THRESHOLD_PC, "--")):
            panel.axhline(level, color="grey", linestyle=style, linewidth=0.8)
        panel.set(xscale="log", ylim=(0, 1.03), title=KIND_NAMES[kind])
        panel.set_xlabel("grain diameter (mm)" if kind == "calcifications" else "diameter (mm)")
        panel.set_xticks(np.unique(sizes), [f"{size:g}" for size in np.unique(sizes)])
        panel.xaxis.set_minor_locator(NullLocator())
    panels[0].set_ylabel("proportion correct")
    if len(groups) > 1:
        panels[-1].legend(loc="lower right", fontsize=8, frameon=False)
    caption = "Scores and fits, with 95% intervals. Dotted: chance. Dashed: 62.5%. Bar: the threshold."
    return picture(canvas, caption)


def dose_response(groups: Sequence[GroupScore]) -> Picture:
    kinds = list(groups[0].curves)
    charts = [("mean d'", kind, [group.separations[kind].estimate for group in groups]) for kind in kinds]
    for kind in kinds:
        if len(found := [each for group in groups if (each := group.thresholds[kind])]) == len(groups):
            charts.append(("threshold (mm)", kind, found))
    canvas, panels = panel_grid(len(charts), 4, row_in=2.3, width_in=min(10, 1.5 + 3 * len(charts)))
    for panel, (label, kind, estimates) in zip(panels, charts, strict=True):
        plot_estimates(panel, range(len(groups)), estimates)
        panel.set(title=KIND_NAMES[kind], ylabel=label, xlim=(-0.5, len(groups) - 0.5))
        panel.set_xticks(range(len(groups)), [short(group.dose, 14) for group in groups])
    return picture(canvas, "Mean d', and the thresholds that every dose brackets, with 95% intervals.")
