"""Line integrals through a volume of voxels, and their adjoint."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.memory import require_memory
from breastiq.images.pixels import Spacing, Volume
from breastiq.tomography.checks import finite_floats
from breastiq.tomography.cpu.lanes import RUN
from breastiq.tomography.cpu.tracing import Tracer, whole_lanes
from breastiq.tomography.geometry import Geometry, Upright, pixel_bounds
from breastiq.tomography.grid import Grid, placed_grid

_PLACE_IT = "Check the volume's voxel_mm and centre_mm (z, y, x), and the geometry's distances."


def project(volume: Volume, geometry: Geometry, *, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Exact line integrals from the source to each pixel's centre: float32 (view, row, column).

    The values of `volume` are in 1/mm and constant within each voxel (Siddon 1985). One ray a pixel
    aliases detail finer than the pixels, and a ray that lies in a voxel face takes the higher side.
    With `out`, the integrals are added to it and only the volume's shadow is touched.
    """
    if not isinstance(volume, Volume):
        raise InputError("project needs the voxel size too. Pass Volume(values, voxel_mm=...).")
    rays = RayGrid(geometry, Grid(volume.shape, volume.voxel_mm, volume.centre_mm))
    out = empty_scan(geometry, out)
    rays.tracer.add_integrals(rays.pack(volume.values), out)
    return out


def backproject(
    projections: NDArray[Any],
    geometry: Geometry,
    *,
    shape: Sequence[int],
    voxel_mm: Spacing,
    centre_mm: Sequence[float] | None = None,
) -> Volume:
    """The exact adjoint of `project`: each voxel sums the rays' values times their lengths in it, in mm.

    It is no reconstruction; `fdk` and `sart` are. The grid is placed as in `fdk`.
    """
    grid = placed_grid(geometry, shape, voxel_mm, centre_mm)
    return Volume(RayGrid(geometry, grid).backproject(projections), grid.voxel_mm, grid.centre_mm)


class RayGrid:
    """A scan's rays through a grid. The kernels take its voxels packed: the upright axis last, and padded."""

    def __init__(self, geometry: Geometry, grid: Grid) -> None:
        shadow = geometry.shadow(grid.corners(outer=True), "The volume", _PLACE_IT)
        bounds = pixel_bounds(shadow[:, 0, :2], shadow[:, 1, :2], geometry.detector_shape)
        if not np.diff(bounds).all(axis=1).any():
            raise InputError(f"No ray passes through the volume. {_PLACE_IT}")
        upright = geometry.upright or Upright(0, 0)
        sides, axes = list(upright.detector_order), list(upright.volume_order)
        row_stride, (*sheet, length) = geometry.detector_shape[1], (grid.shape[axis] for axis in axes)
        self.geometry, self.grid, self._axes = geometry, grid, axes
        self.packed_shape = (*sheet, length + -length % RUN)
        rays = np.ascontiguousarray(_in_voxels(geometry, grid)[:, [*sides, 2, 3]][..., axes])
        layers_per_pixel = rays[:, 1, 2]
        self.tracer = Tracer(
            rays,
            np.array(grid.voxel_mm)[axes],
            np.ascontiguousarray(bounds[:, sides]),
            (1, row_stride) if upright.detector_axis == 0 else (row_stride, 1),
            length,
            upright=geometry.upright is not None,
            slanted=geometry.limited_angle and bool((np.abs(layers_per_pixel - 0.75) < 0.25 + 1e-9).all()),
        )

    def pack(self, values: NDArray[Any]) -> NDArray[Any]:
        """May be a view of `values`."""
        if np.shape(values) != self.grid.shape:
            raise InputError(f"The volume's shape is {np.shape(values)}, and the grid's {self.grid.shape}.")
        values = np.asarray(values)
        values = values if values.dtype == bool else finite_floats("volume", values)
        return whole_lanes(values.transpose(self._axes))

    def unpack(self, packed: NDArray[Any]) -> NDArray[Any]:
        return packed[..., : self.tracer.length].transpose(np.argsort(self._axes)).copy()

    def scan(self, projections: NDArray[Any]) -> NDArray[Any]:
        """The projections as the kernels take them, once they are known to fit."""
        if np.shape(projections) != self.geometry.shape:
            raise InputError(
                f"The projections have the shape {np.shape(projections)}, but the geometry's (view, row, "
                f"column) is {self.geometry.shape}."
            )
        return np.require(finite_floats("projections", np.asarray(projections)), requirements=["C", "W"])

    def backproject(self, projections: NDArray[Any]) -> NDArray[Any]:
        require_memory(8 * math.prod(self.packed_shape), "The back-projection", "Ask for fewer voxels.")
        packed = np.zeros(self.packed_shape, np.float32)
        self.tracer.add_adjoint(self.scan(projections), packed)
        return self.unpack(packed)


def empty_scan(geometry: Geometry, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Zeros to project into, or the caller's own array once it is known to fit."""
    if out is None:
        what = f"Projections of shape {geometry.shape}"
        require_memory(4 * math.prod(geometry.shape), what, "Use fewer views or pixels.")
        return np.zeros(geometry.shape, np.float32)
    fits = isinstance(out, np.ndarray) and out.shape == geometry.shape and out.dtype == np.float32
    if not (fits and out.flags.c_contiguous and out.flags.writeable):
        raise InputError(f"out must be a contiguous, writable float32 array of shape {geometry.shape}.")
    return out


def _in_voxels(geometry: Geometry, grid: Grid) -> NDArray[np.float64]:
    """`geometry.rays` in units where voxel i spans i to i + 1."""
    rays = geometry.rays / grid.voxel_mm
    sources = rays[:, 3] - grid.corners(outer=True)[0] / grid.voxel_mm
    # Rounding must not decide on which side of a face a ray runs.
    rays[:, 3] = np.where(np.abs(sources - np.round(sources)) < 1e-9, np.round(sources), sources)
    return rays
