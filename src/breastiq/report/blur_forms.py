"""The report of readers' blur forms."""

from collections import Counter
from itertools import cycle

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from PIL import Image

from breastiq.base.rows import Row
from breastiq.reading.blur_form.results import BlurReadings
from breastiq.report.agreement import scores_picture
from breastiq.report.page import Banner, Block, Heading, Picture, TableBlock, Text
from breastiq.report.style import COLOURS, figure, picture, short, show_image

_MOST_ROWS, _MOST_PICTURES = 30, 12


def blocks(result: BlurReadings) -> list[Block]:
    blurred = sorted((view for view in result.views if view.called_blurred), key=lambda view: -view.severity)
    retakes = sum(view.called_retake > 0 for view in blurred)
    page: list[Block] = [
        Heading("Readers' blur forms", 1),
        Banner(
            f"Of {len(result.views)} views, a reader called {len(blurred)} blurred, and {retakes} for retake."
        ),
        *[Text("The images in this study are simulated.")] * result.simulated,
        TableBlock(result.summary(), "The ICC is two-way random, absolute agreement, single reader."),
    ]
    if "severity" in result.agreement:
        page.append(scores_picture(result.agreement["severity"], "severity"))
    if blurred:
        caption = (
            "The readers' mean severity and largest area category, worst first. The category is Hill's, "
            "from the share of the breast that was outlined: 1 is under a quarter, 2 under a half, 3 a "
            "half or more, and 0 no blur. views.csv has every view."
        )
        page += [Heading("Blurred views"), TableBlock([dict(view) for view in blurred[:_MOST_ROWS]], caption)]
    if result.pictured:
        page += [Heading("Where the blur was seen"), _sketches_picture(result)]
    if result.map_comparisons:
        caption = (
            "Counts of views. Where both saw blur: the median Dice overlap, and the median share of the "
            "map that lies inside the sketch. The map leaves out the breast's rim, so Dice stays under 1."
        )
        page += [Heading("Against blur check"), TableBlock(_against_map(result), caption)]
    return [*page, Text("Next: give readings.csv to breastiq blur fit.")]


def _against_map(result: BlurReadings) -> list[Row]:
    rows: list[Row] = []
    for reader in dict.fromkeys(one.reader for one in result.map_comparisons):
        own = [one for one in result.map_comparisons if one.reader == reader]
        calls = Counter((one.reader_blur, one.verdict == "blurred") for one in own)
        both = [
            (one.dice or 0, one.map_in_sketch or 0) for one in own if one.reader_blur and one.map_fraction
        ]
        dice, inside = np.median(both, axis=0).tolist() if both else (None, None)
        rows.append(
            {
                "reader": reader,
                "both blurred": calls[1, True],
                "reader only": calls[1, False],
                "blur check only": calls[0, True],
                "both sharp": calls[0, False],
                "Dice": dice,
                "map inside sketch": inside,
            }
        )
    return rows


def _sketches_picture(result: BlurReadings) -> Picture:
    shown = sorted(result.pictured, key=lambda one: -one.view.severity)[:_MOST_PICTURES]
    readers = list(dict.fromkeys(sketch.reader for one in shown for sketch in one.sketches))
    colours = dict(zip(readers, cycle(COLOURS[1:6])))
    lines = -(-len(shown) // 4)
    canvas, panels = figure(lines, 4, height_in=3.3 * lines + 0.4)
    for axes in panels:
        axes.set_axis_off()
    for axes, one in zip(panels, shown, strict=False):
        with Image.open(one.picture) as full:
            grey, (width, height) = np.asarray(full.reduce(max(full.height // 500, 1))), full.size
        extent = (0, width, height, 0)
        show_image(axes, grey, short(one.view.file, 30), extent=extent, vmin=0, vmax=255)
        if one.mapped is not None:
            axes.imshow(one.mapped[..., None] * np.array(to_rgba(COLOURS[0], 0.5)), extent=extent)
        for sketch in one.sketches:
            across, down = (
                (np.arange(-1, count + 1) + 0.5) * length / count
                for length, count in zip((width, height), sketch.cells.shape[::-1], strict=True)
            )
            axes.contour(across, down, np.pad(sketch.cells, 1), [0.5], colors=colours[sketch.reader])
        axes.set(xlim=(0, width), ylim=(height, 0))
    keys = [Line2D([], [], color=colours[reader], label=short(reader)) for reader in readers]
    if keys:
        canvas.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False)
    mapped = " The blue area is blur check's map." if result.map_comparisons else ""
    caption = f"Each reader's outline, on the worst {len(shown)} of {len(result.pictured)} views.{mapped}"
    return picture(canvas, f"{caption} sketches.csv has them all.", photographic=True)
