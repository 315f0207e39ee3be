"""A crop as a picture, with its tint apart so that a page can switch it off."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from breastiq.blur import ViewAnalysis
from breastiq.blur.crops import Crop
from breastiq.blur.record import TILE
from breastiq.report.blur.overlay import hanging_side, heat_colours, stroke_ends

_OPACITY = 80
_STROKE_MM = 5.0


def motion_in(crop: Crop, heatmap: NDArray[Any]) -> float | None:
    """The median length of the motion at the crop's middle, or None where none was found."""
    middle = np.add(crop.origin, np.array(crop.grey.shape) / 2)
    near = heatmap[np.abs(heatmap[:, :2] - middle).max(axis=1) <= TILE]
    return round(float(np.median(near[:, 2])), 2) if len(near) else None


def tint(crop: Crop, heatmap: NDArray[Any], pixel_mm: tuple[float, float]) -> Image.Image:
    """The overlay's colours and strokes on a clear ground, to be laid over the crop."""
    colours = Image.new("RGBA", crop.grey.shape[::-1], (*map(round, heat_colours(0)), 0))
    tiles = (heatmap - [*crop.origin, 0, 0]).tolist()
    reach = TILE // 4
    pen = ImageDraw.Draw(colours)
    for row, column, length_mm, _ in tiles:
        colour = map(round, heat_colours(length_mm))
        pen.rectangle((column - reach, row - reach, column + reach, row + reach), (*colour, _OPACITY))
    colours = colours.filter(ImageFilter.BoxBlur(reach / 2))
    pen = ImageDraw.Draw(colours)
    for row, column, _, direction_deg in tiles:
        if row // (TILE // 2) % 3 == column // (TILE // 2) % 3 == 1:
            ends = stroke_ends(row, column, direction_deg, _STROKE_MM, pixel_mm)
            pen.line(ends.tolist(), (0, 0, 0, 200), 2)
    return Image.fromarray(np.asarray(colours) * (crop.grey > 0)[..., None])


def outlined(analysis: ViewAnalysis, crops: list[Crop]) -> ViewAnalysis:
    """With the crops' edges drawn on its thumbnail."""
    picture, step = Image.fromarray(analysis.thumbnail).copy(), analysis.thumbnail_step
    for crop in crops:
        (top, left), (bottom, right) = crop.origin, np.add(crop.origin, crop.grey.shape).tolist()
        ImageDraw.Draw(picture).rectangle([edge // step for edge in (left, top, right, bottom)], None, 255, 3)
    return analysis.model_copy(update={"thumbnail": np.asarray(picture) * (analysis.thumbnail > 0)})


def hung_png(picture: Image.Image, analysis: ViewAnalysis) -> bytes:
    """Mirrored where the overlay is: a left breast has its chest wall on the left."""
    if hanging_side(analysis)[1]:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return png(picture)


def png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "png", compress_level=1)
    return buffer.getvalue()
