"""A view's thumbnail with its heatmap, drawn without Matplotlib so that a live page gets it at once."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from breastiq.blur import ViewAnalysis, ViewVerdict
from breastiq.blur.record import TILE

MOTION_SCALE_MM = (0.3, 2.0)
_HEAT_COLOURS = ((255, 225, 60), (255, 120, 0), (220, 0, 60))

_OPACITY = 0.5
_STROKE_EVERY_MM, _STROKE_MM = 17.0, 9.0
_BORDER_MM = 4.0


def overlay_jpeg(
    analysis: ViewAnalysis, verdict: ViewVerdict, *, frame_mm: tuple[float, float] | None = None
) -> bytes:
    """The breast, coloured by the length of its motion, with strokes along the direction.

    A right breast is hung with its chest wall on the right, and a left one on the left, however it was
    stored. Views drawn with one `frame_mm` (height, width) have one scale.
    """
    lengths = np.zeros(len(analysis.origins))
    if len(verdict.heatmap):
        moved = dict(zip(map(tuple, verdict.heatmap[:, :2].tolist()), verdict.heatmap[:, 2], strict=True))
        lengths[:] = [moved.get(tuple(centre), 0) for centre in (analysis.origins + TILE // 2).tolist()]
    picture = _coloured(analysis, lengths, MOTION_SCALE_MM)
    _draw_strokes(picture, analysis, verdict.heatmap)
    return _hung(picture, analysis, frame_mm)


def magnitude_jpeg(
    analysis: ViewAnalysis, magnitudes: NDArray[Any], *, frame_mm: tuple[float, float] | None = None
) -> bytes:
    """The same for the paper's heatmap: each tile's loss of power, from 0 to 1."""
    return _hung(_coloured(analysis, magnitudes, (0.0, 1.0)), analysis, frame_mm)


def frame_for(analyses: list[ViewAnalysis]) -> tuple[float, float]:
    """The (height, width) in mm that holds each of the breasts."""
    sizes = [(100.0, 60.0)]
    for analysis in analyses:
        if analysis.thumbnail.any():
            left, top, right, bottom = Image.fromarray(analysis.thumbnail).getbbox() or (0, 0, 0, 0)
            row_mm, column_mm = np.multiply(analysis.pixel_mm, analysis.thumbnail_step)
            sizes.append(((bottom - top) * row_mm, (right - left) * column_mm))
    height, width = np.max(sizes, axis=0)
    return float(height + 2 * _BORDER_MM), float(width + _BORDER_MM)


def heat_colours(values: ArrayLike, scale: tuple[float, float] = MOTION_SCALE_MM) -> NDArray[np.float64]:
    """(..., 3) colours, from yellow to red over `scale`."""
    stops = np.linspace(*scale, len(_HEAT_COLOURS))
    return np.stack([np.interp(np.asarray(values), stops, own) for own in np.transpose(_HEAT_COLOURS)], -1)


def stroke_ends(
    row: float, column: float, direction_deg: float, length_mm: float, pixel_mm: tuple[float, float]
) -> NDArray[np.float64]:
    """The (x, y, x, y) in pixels of a stroke along a tile's motion."""
    angle = math.radians(direction_deg)
    half = np.divide([math.cos(angle), math.sin(angle)], pixel_mm[::-1]) * length_mm / 2
    return np.ravel(np.add([column, row], [-half, half]))


def hanging_side(analysis: ViewAnalysis) -> tuple[str, bool]:
    """The side on which the chest wall is hung, and whether the stored image must be mirrored for that."""
    tissue = np.trim_zeros(np.count_nonzero(analysis.thumbnail, axis=0))
    stored = "L" if tissue[: len(tissue) // 2].sum() >= tissue[(len(tissue) + 1) // 2 :].sum() else "R"
    side = analysis.header.side or stored
    return side, side != stored


def _coloured(analysis: ViewAnalysis, values: NDArray[Any], scale: tuple[float, float]) -> Image.Image:
    """The thumbnail, tinted where a tile's value is above zero."""
    grey = analysis.thumbnail if analysis.thumbnail.size else np.zeros((1, 1), np.uint8)
    colours = np.repeat(grey[..., None], 3, axis=2).astype(np.float32)
    if values.any():
        marked, level = (_spread(analysis, field) for field in (values > 0, values))
        cover = np.maximum(_spread(analysis, np.ones(len(values))), 1e-3)
        tint = heat_colours(level / np.maximum(marked, 1e-3), scale)
        opacity = (_OPACITY * marked / cover * np.minimum(4 * cover, 1) * (grey > 0))[..., None]
        colours += opacity * (tint - colours)
    return Image.fromarray(colours.astype(np.uint8))


def _spread(analysis: ViewAnalysis, values: NDArray[Any]) -> NDArray[np.float32]:
    """Tiles' values on the thumbnail's pixels: linear between their centres, and level to their far edges."""
    step, first = TILE // 2, analysis.origins.min(axis=0)
    cells = (analysis.origins - first) // step
    grid = np.zeros(cells.max(axis=0) + 1, np.float32)
    grid[tuple(cells.T)] = values
    weights = []
    for pixels, tiles, start in zip(analysis.thumbnail.shape, grid.shape, first, strict=True):
        at = ((np.arange(pixels)[:, None] + 0.5) * analysis.thumbnail_step - start) / step - 1
        at = np.where((at > -1) & (at < tiles), np.clip(at, 0, tiles - 1), at)
        weights.append(np.maximum(1 - np.abs(at - np.arange(tiles)), 0))
    down, across = weights
    return down @ grid @ across.T


def _draw_strokes(picture: Image.Image, analysis: ViewAnalysis, heatmap: NDArray[Any]) -> None:
    pen = ImageDraw.Draw(picture)
    for row, column, _, direction_deg in heatmap.tolist():
        every = max(1, round(_STROKE_EVERY_MM / (analysis.pixel_mm[0] * TILE / 2)))
        if row // (TILE // 2) % every == column // (TILE // 2) % every == 0:
            ends = stroke_ends(row, column, direction_deg, _STROKE_MM, analysis.pixel_mm)
            pen.line((ends / analysis.thumbnail_step).tolist(), fill=(0, 0, 0), width=2)


def _hung(picture: Image.Image, analysis: ViewAnalysis, frame_mm: tuple[float, float] | None) -> bytes:
    height_mm, width_mm = frame_mm or frame_for([analysis])
    if box := picture.getbbox():
        picture = picture.crop(box)
        side, mirrored = hanging_side(analysis)
        if mirrored:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        row_mm, column_mm = np.multiply(analysis.pixel_mm, analysis.thumbnail_step)
        canvas = Image.new("RGB", (round(width_mm / column_mm), round(height_mm / row_mm)))
        canvas.paste(
            picture,
            (0 if side == "L" else canvas.width - picture.width, (canvas.height - picture.height) // 2),
        )
    else:
        canvas = Image.new("RGB", (round(width_mm), round(height_mm)))
    # The page scales pictures down to fit, never up.
    width = max(canvas.width, 540)
    buffer = io.BytesIO()
    canvas = canvas.resize((width, round(width * height_mm / width_mm)), Image.Resampling.BILINEAR)
    canvas.save(buffer, "jpeg", quality=90)
    return buffer.getvalue()
