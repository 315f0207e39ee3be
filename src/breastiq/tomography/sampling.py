"""Which filtered samples a grid reads, in which batches of views."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.tomography.geometry import Geometry, Upright
from breastiq.tomography.grid import Grid

SPARE = 16  # Kernels read up to this many samples at once across the detector.
_PLACE_IT = "Check shape, voxel_mm and centre_mm, which are all (z, y, x)."


@dataclass(frozen=True, eq=False)
class ViewBatch:
    """What a back-projection kernel needs to add some views to one grid.

    Filtered data is (along, view, across) over the two ranges of samples, which may run past the detector
    into zeros; `last_across` indexes the last one that does not. `matrices` (view, 3, 4) lead from a voxel's
    indices in `shape`, upright axis last, to depth * (along, across, 1), as indices of that data.

    With `positions` (view, line of voxels), the data has instead a line for each line of voxels, taken at
    that sample, and then one of zeros.
    """

    views: slice
    along: range
    across: range
    last_across: int
    matrices: NDArray[np.float64]
    shape: tuple[int, ...]
    largest_step: float
    positions: NDArray[np.float64] | None = None

    @property
    def size(self) -> int:
        return len(self.along) * len(self.matrices) * len(self.across)

    def with_own_lines(self) -> "ViewBatch":
        a, b = np.indices(self.shape[:2]).reshape(2, -1)
        along, _, depth = (self.matrices[..., [0, 1, 3]] @ [a, b, np.ones(len(a))]).swapaxes(0, 1)
        return replace(self, along=range(len(a) + 1), positions=self.along.start + along / depth)


class UprightGrid:
    """A grid as the detector sees it, with its axes ordered so that the upright one is last and rises."""

    def __init__(self, grid: Grid, geometry: Geometry, upright: Upright) -> None:
        axes, sides = list(upright.volume_order), [*upright.detector_order, 2]
        self.shadow = geometry.shadow(grid.corners(), "The reconstruction", _PLACE_IT)[..., sides]
        rises = geometry.rays[:, upright.detector_axis, upright.volume_axis] > 0
        if rises.any() != rises.all():
            raise InputError("The detector turns upside down between views. Flip those projections first.")
        to_mm, strides = np.diag([*grid.voxel_mm, 1.0]), [math.prod(grid.shape[axis + 1 :]) for axis in axes]
        to_mm[:3, 3] = grid.corners()[0]
        self.shape, self.origin = tuple(grid.shape[axis] for axis in axes), 0
        if not rises[0]:
            to_mm[:, 3] += to_mm[:, axes[2]] * (self.shape[2] - 1)
            to_mm[:, axes[2]] *= -1
            self.origin, strides[2] = strides[2] * (self.shape[2] - 1), -strides[2]
        self.strides = tuple(strides)
        self._matrices = (geometry.matrices @ to_mm)[:, sides][..., [*axes, 3]]

    def batch(
        self, views: slice, along: range, across: range, folds: tuple[int, int], last: int
    ) -> ViewBatch:
        matrices = np.ascontiguousarray(self._matrices[views] * np.array([*folds, 1.0])[:, None])
        matrices[:, :2] -= np.array([along.start, across.start])[:, None] * matrices[:, 2:]
        step = float((matrices[:, 1, 2] / self.shadow[views, 0, 2]).max())
        return ViewBatch(
            views, along, across, min(last, across[-1]) - across.start, matrices, self.shape, step
        )


def require_in_field(grid: Grid, geometry: Geometry, *, half_fan: bool) -> None:
    """Refuse a grid of which no voxel has the views that it needs. Its corners and the voxels nearest the
    middle of the field speak for all."""
    pivot, sources = np.array(geometry.pivot_mm[::-1]), geometry.sources[:, ::-1]
    depths = geometry.matrices[:, 2] @ [*pivot, 1]
    middle = (sources + depths[:, None] * (geometry.centres[:, ::-1] - sources)).mean(axis=0)
    first, last = grid.corners()[[0, -1]]
    steps = np.round((np.clip([first, last, pivot, middle], first, last) - first) / grid.voxel_mm)
    voxels = np.array([*product(*(first + steps * grid.voxel_mm).T, [1.0])])
    mapped = geometry.matrices @ voxels.T
    pixels = mapped[:, :2] / mapped[:, 2:]
    seen = ((pixels > -1) & (pixels < np.array(geometry.detector_shape)[:, None])).all(axis=1)
    if not seen.any():
        raise InputError(f"No ray passes through the reconstruction's voxels. {_PLACE_IT}")
    if not geometry.limited_angle and seen.mean(axis=0).max() < (0.45 if half_fan else 1):
        raise InputError(f"The whole reconstruction lies outside the field of view. {_PLACE_IT}")


def needed(shadows: NDArray[Any], fold: int, real: range, beyond: int) -> range:
    """The samples that interpolation reads at positions in pixels, at most `beyond` past the real ones."""
    low, high = math.floor(shadows.min() * fold - 1e-3), math.floor(shadows.max() * fold + 1e-3) + 2
    start = min(max(low, real.start - beyond), real.stop - 1)
    return range(start, max(min(high, real.stop + beyond), start + 2))
