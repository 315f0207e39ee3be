"""A picture of where regions were cut."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PolyCollection

from breastiq.detectability.tissue import RegionMap
from breastiq.report.page import Picture
from breastiq.report.style import figure, picture, short, show_image

_MOST_IMAGES = 6
_CORNERS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])


def placement_picture(placements: Sequence[RegionMap], colours: Sequence[str], caption: str) -> Picture:
    """Some of the images, with their regions outlined in `colours` by turns."""
    shown = placements[:: -(-len(placements) // _MOST_IMAGES)]
    canvas, panels = figure(1, len(shown), height_in=min(4.0, 13.5 / len(shown) + 0.3))
    for panel, placement in zip(panels, shown, strict=True):
        values, step = placement.preview.astype(np.float64), placement.preview_step
        tissue = values[tuple(((placement.origins + np.array(placement.size) // 2) // step).T)]
        low, high = np.percentile(values, [0.5, 99.5])
        raw = placement.source.file.header.kind == "raw"
        if raw:  # Air would take nearly the whole grey scale.
            high = min(high, 2 * tissue.max())
        inverted = raw or placement.source.file.header.inverted
        name = short(placement.source.file.name, 26)
        grey, aspect = "gray_r" if inverted else "gray", np.divide(*placement.pixel_mm)
        show_image(panel, values, name, cmap=grey, vmin=low, vmax=high, aspect=aspect)
        boxes = (placement.origins[:, None] + _CORNERS * placement.size - 0.5)[..., ::-1] / step
        panel.add_collection(
            PolyCollection(list(boxes), facecolors="none", edgecolors=colours, linewidths=0.7)
        )
    if len(shown) < len(placements):
        caption += f" {len(shown)} of {len(placements)} images are shown."
    return picture(canvas, caption, photographic=True)
