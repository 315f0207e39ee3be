"""What a report plots, read back from Matplotlib's artists."""

import re
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure

from breastiq.report import style
from breastiq.report.catalogue import report_blocks
from breastiq.report.page import Block, Picture, render


@dataclass
class Drawn:
    blocks: list[Block]
    figures: list[tuple[str, Figure]]

    def panels(self, words):
        """The axes of the one figure whose caption has these words."""
        (found,) = [canvas.axes for caption, canvas in self.figures if words in caption]
        return found

    def field_names(self):
        """Words such as `area_fraction`, on the page or in a figure's labels."""
        texts = [re.sub("<style>.*</style>|<[^>]*>", " ", render(self.blocks), flags=re.S)]
        for panel in (panel for _, canvas in self.figures for panel in canvas.axes):
            texts += [panel.get_title(), panel.get_xlabel(), panel.get_ylabel()]
            texts += panel.get_legend_handles_labels()[1]
        return set(re.findall(r"\w+_\w+(?<!_)", " ".join(texts)))


def no_painter(canvas):
    return SimpleNamespace(draw=lambda: None, buffer_rgba=lambda: np.zeros((1, 1, 4), np.uint8))


def drawn(result):
    """A result's report. Its figures are built but not painted, which takes most of the time."""
    canvases, captions = [], []

    def painter(canvas):
        canvases.append(canvas)
        return no_painter(canvas)

    def picture(data, caption, media_type):
        captions.append(caption)
        return Picture(data, caption, media_type)

    with patch.multiple(style, FigureCanvasAgg=painter, Picture=picture):
        return Drawn(report_blocks(result), list(zip(captions, canvases, strict=True)))


def same(plotted, expected, **tolerance):
    plotted, expected = np.asarray(plotted, float), np.asarray(expected, float)
    np.testing.assert_allclose(plotted, expected, strict=True, **{"atol": 1e-12} | tolerance)


def lines(axes):
    """The (x, y) of each line or set of points, in order, but for those that are part of error bars."""
    parts = {part for container in axes.containers for part in container.get_children()}
    return [line.get_xydata().T for line in axes.lines if line not in parts]


def labelled(axes):
    return {line.get_label(): line.get_xydata().T for line in axes.lines}


def error_bars(axes, along="y"):
    """For each series, where its bars stand and the (value, low, high) of each, as `triples` gives them."""
    axis, found = "xy".index(along), []
    for points, _, bars in (one for one in axes.containers if isinstance(one, ErrorbarContainer)):
        ends = np.reshape(bars[-axis].get_segments(), (-1, 2, 2))
        values = points.get_xydata()[:, axis] if points else np.full(len(ends), np.nan)
        found.append((ends[:, 0, 1 - axis], np.column_stack([values, ends[..., axis]])))
    return found


def triples(estimates):
    return [(one.value, one.low, one.high) for one in estimates]


def ticks(axis):
    """Each label with its place."""
    labels = [label.get_text().replace("\n", " ") for label in axis.get_ticklabels()]
    return dict(zip(labels, axis.get_ticklocs(), strict=True))


def pixels(axes, index=0):
    return np.ma.filled(axes.images[index].get_array().astype(float), np.nan)


def tiles(axes, shape):
    """The images of a contact sheet, (images, *shape), row by row."""
    sheet = pixels(axes)
    blank = np.isnan(sheet)
    packed = sheet[~blank.all(axis=1)][:, ~blank.all(axis=0)]
    found = packed.reshape(-1, shape[0], packed.shape[1] // shape[1], shape[1]).swapaxes(1, 2)
    return found[~np.isnan(found).all(axis=(2, 3))]


def pixel_centres(axes):
    """The y of each row and the x of each column of the first image."""
    left, right, bottom, top = axes.images[0].get_extent()
    return [
        np.linspace(first, last, 2 * count + 1)[1::2]
        for first, last, count in zip((top, left), (bottom, right), pixels(axes).shape, strict=False)
    ]
