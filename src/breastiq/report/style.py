"""One look for every figure. Nothing here touches pyplot or Matplotlib's global settings."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import NDArray
from PIL import Image

from breastiq.base.estimate import Estimate
from breastiq.report.page import Picture

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
PAGE_WIDTH_IN = 10.0


def figure(
    rows: int = 1, columns: int = 1, *, height_in: float = 3.4, width_in: float = PAGE_WIDTH_IN, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `shared` is `sharex` and `sharey`."""
    canvas = Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")
    axes = list(canvas.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
    return canvas, axes


def panel_grid(count: int, most_columns: int, *, row_in: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """A `figure` of `count` panels, in rows that are `row_in` high."""
    columns = min(count, most_columns)
    rows = -(-count // columns)
    canvas, panels = figure(rows, columns, height_in=0.5 + row_in * rows, **options)
    for spare in panels[count:]:
        spare.remove()
    return canvas, panels[:count]


def short(name: str, length: int = 22) -> str:
    """A user's name that fits a figure. Names differ most at their ends, so the middle goes."""
    start = length // 3
    return name if len(name) <= length else f"{name[:start]}…{name[start + 1 - length :]}"


def show_image(axes: Axes, values: NDArray[Any], title: str = "", **options: Any) -> None:
    """A grey picture without ticks. `options` go to `imshow`."""
    axes.imshow(values, **{"cmap": "gray", "interpolation_stage": "data", **options})
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()


def contact_sheet(rows: Sequence[Sequence[NDArray[Any]]]) -> NDArray[Any]:
    """Images of one shape as one, with blank gaps. That draws several times as fast as axes for each."""
    height, width = rows[0][0].shape
    gap = max(1, width // 25)
    sheet = np.full((len(rows), height + gap, max(map(len, rows)), width + gap), np.nan)
    for index, row in enumerate(rows):
        sheet[index, :height, : len(row), :width] = np.stack(row, axis=1)
    return sheet.reshape(len(rows) * (height + gap), -1)[:-gap, :-gap]


def frequency_extent(shape: Sequence[int], pixel_mm: Sequence[float]) -> tuple[float, float, float, float]:
    """`imshow`'s extent, in cycles/mm, of a spectrum with zero frequency at [rows // 2, columns // 2]."""
    (top, bottom), (left, right) = (
        (np.array([0, count]) - count // 2 - 0.5) / (count * mm)
        for count, mm in zip(shape, pixel_mm, strict=True)
    )
    return left, right, bottom, top


def plot_estimates(
    axes: Axes, at: Any, estimates: Sequence[Estimate], *, sideways: bool = False, **options: Any
) -> None:
    """Points with their intervals, which lie along x if `sideways`. `options` go to `errorbar`."""
    value, low, high = np.array([(e.value, e.low, e.high) for e in estimates]).reshape(-1, 3).T
    spans = np.clip([value - low, high - value], 0, None)
    places = {"x": value, "y": at, "xerr": spans} if sideways else {"x": at, "y": value, "yerr": spans}
    axes.errorbar(**{"fmt": "o", "markersize": 4, "capsize": 2, **places, **options})


def plot_readers(axes: Axes, row: int, pooled: Estimate, readers: Sequence[float], colour: str) -> None:
    """A condition's figure with its interval, and faintly below it each reader's own."""
    axes.plot(readers, row + np.linspace(0.15, 0.35, len(readers)), ".", color=colour, alpha=0.4)
    plot_estimates(axes, [row], [pooled], sideways=True, color=colour, markersize=6)


def legend_above(canvas: Figure, panels: Sequence[Axes], **options: Any) -> None:
    """One key to all of `panels`, with each label once. `options` go to `legend`."""
    keys = {label: key for one in panels for key, label in zip(*one.get_legend_handles_labels(), strict=True)}
    style: dict[str, Any] = {"loc": "outside upper center", "ncols": 6, "frameon": False, "fontsize": 8}
    canvas.legend(keys.values(), keys, **style | options)


def picture(canvas: Figure, caption: str, *, photographic: bool = False) -> Picture:
    """Encode a figure. A `photographic` one is JPEG, which is several times smaller."""
    for panel in canvas.axes:
        # A title with a stated height saves measuring every tick, several times over.
        panel.set_title(panel.get_title(), y=1.0, fontproperties=panel.title.get_fontproperties().copy())
    for text in _texts(canvas):
        # Labels hold users' names, where a dollar sign is no formula. Use Unicode for symbols.
        text.set_parse_math("mathdefault" in text.get_text() or "$" not in text.get_text())
    painter = FigureCanvasAgg(canvas)
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box. The page's tables hold the name whole.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        painter.draw()  # `savefig` would draw twice.
    kind, options = ("jpeg", {"quality": 88}) if photographic else ("png", {"compress_level": 3})
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(painter.buffer_rgba())).convert("RGB").save(buffer, kind, **options)
    return Picture(buffer.getvalue(), caption, f"image/{kind}")


def _texts(canvas: Figure) -> list[Text]:
    """Every text that will show. Looking into hidden axes would build their ticks, which is slow."""
    parts: list[Artist] = [*canvas.legends, *canvas.texts]
    for panel in canvas.axes:
        parts += [part for part in panel.get_children() if panel.axison or not isinstance(part, Axis)]
    return [text for part in parts for text in part.findobj(Text)]
