"""The report of `phantom layout`."""

from breastiq.phantom.layout.result import ProposedLayout
from breastiq.phantom.registration.pose import Registration
from breastiq.regions.layout import Pose
from breastiq.report.page import Banner, Block, Heading, TableBlock
from breastiq.report.phantom.figures import LEGEND, draw_overlay
from breastiq.report.style import figure, picture


def blocks(result: ProposedLayout) -> list[Block]:
    layout = result.layout
    page: list[Block] = [Heading(f"Proposed layout: {layout.name}", 1)]
    page += [Banner("This scan is simulated.")] * result.simulated
    page.append(
        Banner(
            "Check that each target is in the middle of its square and of the right kind, and that every "
            "background lies where the spheres will be. Edit layout.toml where not.",
            "caution",
        )
    )
    if result.overlay:
        rows, columns = result.overlay.picture.shape
        canvas, (panel,) = figure(
            height_in=min(13, 10 * rows / columns), width_in=min(10, 13 * columns / rows)
        )
        draw_overlay(panel, result.overlay, layout, Registration(Pose()), "")
        for found in result.objects:
            if label := found.target or (found.kind == "calcifications" and "cluster, no size"):
                x, y, _ = found.position_mm
                box = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1}
                panel.text(
                    x, y + 0.4 * layout.roi_mm, label, color="white", fontsize=7, ha="center", bbox=box
                )
        page.append(picture(canvas, LEGEND, photographic=True))
    counts = f"The layout has {len(layout.targets)} targets and {len(layout.backgrounds)} backgrounds."
    return [*page, TableBlock(result.summary(), counts)]
