"""Squares of a view at full resolution, so that a person can look at the tissue for themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.blur.record import TILE, ViewAnalysis
from breastiq.blur.thumbnail import FLATTENED_MM, FLATTENED_SHARE, as_grey
from breastiq.images import Image
from breastiq.regions.cells import smooth_within

CROP = 640
"""The side in pixels, which a tablet can show one to one."""
_MOST_MOVED = 2
# Fewer still tiles than this are the fringe of a motion, and no example of sharp tissue.
_LEAST_STILL_TILES = 25
_MOST_CENTRES = 400


@dataclass(frozen=True)
class Crop:
    origin: tuple[int, int]
    """The top-left pixel in the image, as (row, column)."""
    grey: NDArray[np.uint8]
    """Tissue bright, and 0 wherever the mask leaves something out."""


def cut_crops(image: Image, analysis: ViewAnalysis) -> list[Crop]:
    """One for each of the largest motions, and then one of the remaining tissue.

    They do not depend on the verdict, which an exam's later views may change once the pixels are gone.
    """
    if not len(analysis.origins):
        return []
    centres = analysis.origins + TILE // 2
    part_of = analysis.part_of if len(analysis.part_of) else np.full(len(centres), -1)
    groups = sorted((centres[part_of == part] for part in np.unique(part_of[part_of >= 0])), key=len)
    groups = groups[::-1][:_MOST_MOVED]
    if len(still := centres[part_of < 0]) >= (_LEAST_STILL_TILES if groups else 1):
        groups.append(still)
    return [_cut(image, analysis, _fullest(group)) for group in groups]


def _fullest(centres: NDArray[Any]) -> NDArray[Any]:
    """The tile with most of the others round it, and of equals the most central."""
    tried = centres[:: len(centres) // _MOST_CENTRES + 1]
    held = (np.abs(tried[:, None] - centres).max(axis=2) < CROP // 2).sum(axis=1)
    best = tried[held == held.max()]
    return np.asarray(best[np.square(best - centres.mean(axis=0)).sum(axis=1).argmin()])


def _cut(image: Image, analysis: ViewAnalysis, centre: NDArray[Any]) -> Crop:
    top, left = np.clip(centre - CROP // 2, 0, np.maximum(np.subtract(image.shape, CROP), 0)).tolist()
    values: NDArray[Any] = image.values[top : top + CROP, left : left + CROP].astype(np.float32)
    down, across = (
        (start + np.arange(length)) // analysis.thumbnail_step
        for start, length in zip((top, left), values.shape, strict=True)
    )
    # The thumbnail has the mask, and knows which way round the greys go.
    coarse = np.pad(analysis.thumbnail, (0, 1))[down][:, across].astype(np.float32)
    inside = coarse > 0
    if analysis.header.kind == "raw" and values[inside].min() > 0:
        values = np.log(values, out=np.zeros_like(values), where=inside)
    side = round(FLATTENED_MM / image.pixel_mm[0]) | 1
    trend = smooth_within(values, inside, side)
    agreement = np.sum((values - trend) * (coarse - smooth_within(coarse, inside, side)), where=inside)
    values = (values - FLATTENED_SHARE * trend) * (1 if agreement >= 0 else -1)
    return Crop((top, left), as_grey(values, inside, 1))
