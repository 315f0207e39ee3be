"""Ordered-subset SART, with total variation if asked."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from breastiq.base.memory import require_memory
from breastiq.base.options import Option
from breastiq.base.progress import announce, quietly
from breastiq.base.settings import Settings, parse_settings
from breastiq.images.pixels import Spacing, Volume
from breastiq.tomography.cpu.updates import correct, denoise
from breastiq.tomography.geometry import Geometry
from breastiq.tomography.grid import Grid, placed_grid
from breastiq.tomography.projection import RayGrid

Floats = NDArray[Any]
_SUBSETS = 25
_KEPT_BYTES = 2**27  # Of the subsets' voxel weights. The others are made again in every iteration.
_GRAZE = 0.01  # A path shorter than this share of a voxel is mostly rounding error.
_GROUP = "SART"


class Sart(Settings):
    """The settings of ordered-subset SART. `sart` explains them."""

    iterations: Annotated[int, Field(ge=1, le=10_000), Option("Passes over all views.", group=_GROUP)] = 5
    subsets: Annotated[
        int | None, Field(ge=1), Option("Updates in a pass. Default: one a view, up to 25.", group=_GROUP)
    ] = None
    relaxation: Annotated[
        float, Field(gt=0, lt=2), Option("The share of each correction that is applied.", group=_GROUP)
    ] = 1.0
    tv_per_mm: Annotated[
        float,
        Field(ge=0, le=1),
        Option("The weight of total variation, in 1/mm. Try half the voxels' noise.", group=_GROUP),
    ] = 0.0
    nonnegative: Annotated[bool, Option("Keep attenuation from going negative.", group=_GROUP)] = True


class SartPlan:
    """SART for scans that share a geometry and a grid. It keeps the weights, and threads may share it.

    `matter` is a box that holds all that the rays cross, where `grid` shows only a part of it.
    """

    def __init__(
        self, geometry: Geometry, grid: Grid, settings: Sart | None = None, *, matter: Grid | None = None
    ) -> None:
        self.geometry, self.grid, self.settings = geometry, grid, settings or Sart()
        self._rays = rays = RayGrid(geometry, _solved_grid(geometry, grid, matter or grid))
        count = min(self.settings.subsets or _SUBSETS, geometry.views)
        volume_bytes = 4 * math.prod(rays.packed_shape)
        kept = min(count, _KEPT_BYTES // volume_bytes) if self.settings.iterations > 1 else 0
        volumes = kept + (7 if self.settings.tv_per_mm else 3)
        needed = volumes * volume_bytes + 4 * math.prod(geometry.shape) * (2 + 2 / count)
        needed += 0 if rays.grid == grid else 8 * math.prod(grid.shape)
        require_memory(needed, "SART", "Use larger voxels, or filtered back-projection.")
        # Steps of the golden ratio keep each subset's directions far from those of the last few.
        firsts = np.argsort(np.argsort(np.arange(count) * (math.sqrt(5) - 1) / 2 % 1))
        self._subsets = [slice(first, None, count) for first in firsts]
        self._tracers = [rays.tracer.select(views) for views in self._subsets]
        self._least_mm = _GRAZE * min(rays.grid.voxel_mm)
        # One block gets large pages, which are quicker to touch than many small arrays.
        self._voxel_weights = np.empty((kept, *rays.packed_shape), np.float32)
        for tracer, weights in zip(self._tracers, self._voxel_weights, strict=False):
            weights.fill(0)
            with quietly():
                tracer.add_adjoint(np.ones((len(tracer.rays), *geometry.detector_shape), np.float32), weights)
        lengths = np.zeros(geometry.shape, np.float32)
        rays.tracer.measure(rays.packed_shape, lengths)
        lengths[lengths < self._least_mm] = np.inf
        self._ray_weights = np.divide(self.settings.relaxation, lengths, out=lengths)

    def reconstruct(self, projections: Floats, *, residuals: list[float] | None = None) -> Floats:
        """float32 (z, y, x) in 1/mm, from line integrals (view, row, column).

        `residuals` gains a number for each iteration: the RMS difference between the line integrals and the
        volume's projections, each subset's taken before its update.
        """
        *_, packed = self._passes(projections, None if residuals is None else residuals.append)
        return self._shown(packed)

    def iterate(self, projections: Floats) -> Iterator[Floats]:
        """The volume after each iteration."""
        return (self._shown(packed) for packed in self._passes(projections, None))

    def _shown(self, packed: Floats) -> Floats:
        """The solution at the grid's voxels: cut out along an axis of the same spacing, or interpolated."""
        values, solved, grid = self._rays.unpack(packed), self._rays.grid, self.grid
        starts = (grid.corners()[0] - solved.corners()[0]) / solved.voxel_mm
        for axis, (start, size) in enumerate(zip(starts, grid.shape, strict=True)):
            values, step = values.swapaxes(0, axis), grid.voxel_mm[axis] / solved.voxel_mm[axis]
            if step == 1:
                values = values[round(start) :][:size]
            else:
                shares, below = np.modf(np.maximum(start + step * np.arange(size), 0))
                low, high = (values[np.minimum(below.astype(int) + up, len(values) - 1)] for up in (0, 1))
                high -= low
                high *= shares[:, None, None]
                values = np.add(low, high, out=low)
            values = values.swapaxes(0, axis)
        return np.ascontiguousarray(values)

    def _passes(self, projections: Floats, note: Callable[[float], None] | None) -> Iterator[Floats]:
        scan, settings, shape = self._rays.scan(projections), self.settings, self._rays.packed_shape
        values, sums, spare = block = np.empty((3, *shape), np.float32)
        block[:2] = 0
        dual = np.zeros((3, *shape), np.float32) if settings.tv_per_mm else None
        floor, count = 0.0 if settings.nonnegative else -np.inf, len(self._subsets)
        for iteration in range(settings.iterations):
            squares = 0.0
            for index, (views, tracer) in enumerate(zip(self._subsets, self._tracers, strict=True)):
                announce("Reconstructing", iteration * count + index, settings.iterations * count)
                with quietly():
                    excess = np.negative(scan[views])
                    tracer.add_integrals(values, excess)
                    if note:
                        squares += np.square(excess).sum(dtype=float)
                    excess *= self._ray_weights[views]
                    if not (kept := index < len(self._voxel_weights)):
                        spare.fill(0)
                    tracer.add_adjoint(np.negative(excess, out=excess), sums, None if kept else spare)
                correct(values, sums, self._voxel_weights[index] if kept else spare, self._least_mm, floor)
            if dual is not None:
                denoise(values, tracer.length, tracer.voxel_mm, settings.tv_per_mm, dual)
                np.maximum(values, floor, out=values)
            if note:
                note(math.sqrt(squares / scan.size))
            yield values


def _solved_grid(geometry: Geometry, grid: Grid, matter: Grid) -> Grid:
    """One that holds both, in `grid`'s voxels but no finer than the rays, which would miss some."""
    ends = np.concatenate([grid.corners(outer=True), matter.corners(outer=True)])
    # A turn sees each voxel from near and far, but a sweep always sees the lowest plane from afar.
    points = ends if geometry.limited_angle else ends.mean(axis=0, keepdims=True)
    depth = (geometry.matrices[:, 2, :3] @ points.T + geometry.matrices[:, 2, 3:]).mean(axis=0).max()
    apart_mm = depth * np.abs(geometry.rays[:, :2]).max(axis=(0, 1))
    finer = np.array(grid.voxel_mm) < apart_mm * (1 - 1e-3)
    voxel_mm = np.where(finer, apart_mm, grid.voxel_mm)
    # In CT every view has its rays at the same heights, so new planes are centred on them.
    anchor = np.where(finer, geometry.rays[0, 3] + depth * geometry.rays[0, 2], grid.corners()[0])
    low = np.floor((ends.min(axis=0) - anchor) / voxel_mm + 0.5 + 1e-6)
    high = np.ceil((ends.max(axis=0) - anchor) / voxel_mm - 0.5 - 1e-6)
    shape = tuple((high - low + 1).astype(int).tolist())
    if shape == grid.shape and not finer.any():
        return grid
    return Grid(shape, voxel_mm.tolist(), (anchor + (low + high) / 2 * voxel_mm).tolist())


def sart(
    projections: Floats,
    geometry: Geometry,
    *,
    shape: Sequence[int],
    voxel_mm: Spacing,
    centre_mm: Sequence[float] | None = None,
    **settings: Any,
) -> Volume:
    """Ordered-subset SART (Andersen and Kak 1984) of line integrals (view, row, column), for any geometry.

    The result is float32 (z, y, x) in 1/mm, on a grid that is placed as in `fdk`. The grid must hold all the
    matter that the rays cross: what lies outside it is put into its voxels. Voxels finer than the rays'
    spacing are interpolated from a solution at that spacing.

    From an empty volume, each of `iterations` passes makes one update for each of `subsets` interleaved sets
    of views, scaled by `relaxation` and kept `nonnegative`. With `tv_per_mm`, each pass ends with
    total-variation denoising of that weight. `Sart` has the defaults.
    """
    grid = placed_grid(geometry, shape, voxel_mm, centre_mm)
    plan = SartPlan(geometry, grid, parse_settings(Sart, settings))
    return Volume(plan.reconstruct(projections), grid.voxel_mm, grid.centre_mm)
