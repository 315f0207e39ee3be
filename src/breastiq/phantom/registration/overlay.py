"""A small picture of a scan, to draw its registration on."""

from dataclasses import dataclass

import numpy as np

from breastiq.phantom.filters import binned
from breastiq.phantom.grid import Floats, Pixels, ScanGrid

_LONGEST_SIDE = 500


@dataclass(frozen=True, eq=False)
class Overlay:
    """One plane, its (left, right, bottom, top) in mm, and the (n, 3) specks that were seen."""

    picture: Pixels
    extent_mm: tuple[float, float, float, float]
    seen_mm: Floats


def overlay_of(grid: ScanGrid, seen_mm: Floats, longest_side: int = _LONGEST_SIDE) -> Overlay:
    """The plane of the first speck, or the middle one."""
    depth = seen_mm[0, 2] / grid.plane_mm if len(seen_mm) else grid.planes // 2
    plane = grid.nearest_plane(depth)
    factor = min(-(-max(grid.rows, grid.columns) // longest_side), grid.rows, grid.columns)
    picture = binned(grid.plane(plane), factor, factor)
    far = np.array(picture.shape[::-1]) * factor - 0.5
    (left, top, _), (right, bottom, _) = grid.to_mm(np.array([[-0.5, -0.5, plane], [*far, plane]]))
    return Overlay(picture, (left, right, bottom, top), seen_mm)
