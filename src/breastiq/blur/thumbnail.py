"""A small picture of a view, with everything but usable tissue blanked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.images import Image
from breastiq.regions.cells import percentile, smooth_within
from breastiq.regions.mask import BreastMask

_STEP_MM = 0.42
FLATTENED_MM, FLATTENED_SHARE = 15.0, 0.8
"""Without most of the trend over this width, the thinning toward the skin would take all the greys."""


def make_thumbnail(image: Image, mask: BreastMask, *, raw: bool) -> tuple[NDArray[np.uint8], int]:
    """An 8-bit picture with tissue bright, and the number of image pixels to each of its own."""
    step = max(2, round(_STEP_MM / image.pixel_mm[0]))
    rows, columns = (length // step for length in image.shape)
    offsets = (step // 4, 3 * step // 4)
    samples = [image.values[r::step, c::step][:rows, :columns] for r in offsets for c in offsets]
    values: NDArray[Any] = np.array(samples, np.float32).mean(axis=0)
    down, across = ((np.arange(length) * step + step // 2) // mask.factor for length in (rows, columns))
    inside = mask.usable[down][:, across]
    if not inside.any():
        return np.zeros(inside.shape, np.uint8), step
    if image.header and image.header.linear:
        values = -np.log(np.maximum(values, 1e-6 * np.abs(values).max() + 1e-30))
    elif mask.tissue_bright is False or (mask.tissue_bright is None and image.inverted):
        values = -values
    if raw:
        side = round(FLATTENED_MM / _STEP_MM) | 1
        values = values - FLATTENED_SHARE * smooth_within(values, inside, side)
    return as_grey(values, inside, 8 if raw else 0.5), step


def as_grey(values: NDArray[Any], inside: NDArray[np.bool_], darkest_percent: float) -> NDArray[np.uint8]:
    """From 25 to 255 `inside`, so that 0 marks what is left out."""
    low, high = percentile(values[inside], (darkest_percent, 99.8))
    grey = np.clip(25 + (values - low) * (230 / max(high - low, 1e-30)), 25, 255)
    return (grey * inside).astype(np.uint8)
