"""Filtered back-projection: of one scan, or prepared once for scans that share a geometry."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, choose
from breastiq.base.memory import require_memory
from breastiq.base.progress import track
from breastiq.base.threads import blocks
from breastiq.images.pixels import Image, Spacing, Volume, spacing_pair
from breastiq.tomography.checks import counts, finite_floats, numbers
from breastiq.tomography.cpu.backproject import add_views, batch_bytes
from breastiq.tomography.filters import Filter, FilterBank, Window
from breastiq.tomography.geometry import Geometry
from breastiq.tomography.grid import Grid, placed_grid
from breastiq.tomography.sampling import SPARE, UprightGrid, ViewBatch, needed, require_in_field
from breastiq.tomography.weights import RayWeights


class _Step(NamedTuple):
    """Filter some views once, and add them to one or more grids. The batches differ only in their grid."""

    bank: FilterBank
    reach: range
    outputs: slice
    grids: Sequence[int]
    batches: list[ViewBatch]


class FdkPlan:
    """Reconstructs every grid with every filter. Build it once; threads may share it.

    Only the detector lines that the grids need are filtered, and grids that overlap share that work.
    `rows` is the part of the detector that is read. See `fdk` for the method and its limits.
    """

    def __init__(self, geometry: Geometry, grids: Sequence[Grid], filters: Sequence[Filter]) -> None:
        if not grids or not filters:
            raise InputError("A reconstruction needs at least one grid and one filter.")
        if geometry.upright is None:
            raise InputError(
                "Filtered back-projection needs the detector's rows or columns to follow x, y or z in every "
                "view. This geometry can only be projected."
            )
        self.geometry, self.grids, self.filters = geometry, tuple(grids), tuple(filters)
        self._upright = geometry.upright
        output = 4 * len(filters) * sum(math.prod(grid.shape) for grid in grids)
        require_memory(output, "The reconstruction", "Ask for fewer voxels or planes.")
        self._targets = [UprightGrid(grid, geometry, self._upright) for grid in grids]
        weights = RayWeights(geometry, self._upright)
        for grid in grids:
            require_in_field(grid, geometry, half_fan=any(weights.margins))
        self._order: list[int] = []
        self._steps: list[_Step] = []
        for folds in dict.fromkeys(spec.folds for spec in filters):
            members = [index for index, spec in enumerate(filters) if spec.folds == folds]
            bank = FilterBank([filters[i] for i in members], geometry, self._upright, weights)
            self._steps += self._plan(bank, slice(len(self._order), len(self._order) + len(members)))
            self._order += members
        read = [step.bank.pixels_read(step.batches[0]) for step in self._steps]
        self._across = slice(min(part.start for part in read), max(part.stop for part in read))
        self.rows = self._across if self._upright.detector_axis == 0 else slice(0, geometry.shape[1])

    def reconstruct(self, projections: NDArray[Any]) -> list[NDArray[Any]]:
        """One float32 (filter, z, y, x) array in 1/mm for each grid.

        `projections` are line integrals (view, row, column), with every row or only `rows`.
        """
        lines, skipped = self._lines(projections), self._across.start
        outputs = [np.zeros((len(self.filters), math.prod(grid.shape)), np.float32) for grid in self.grids]
        for step in track(self._steps, "Reconstructing"):
            first = step.batches[0]
            read = step.bank.pixels_read(first)
            filtered = step.bank.apply(
                lines[first.views, :, read.start - skipped : read.stop - skipped], first, step.reach
            )
            for index, batch in zip(step.grids, step.batches, strict=True):
                target, out = self._targets[index], outputs[index][step.outputs]
                add_views(filtered, batch, out, target.strides, target.origin)
            del filtered
        if self._order != sorted(self._order):
            outputs = [out[np.argsort(self._order)] for out in outputs]
        return [out.reshape(-1, *grid.shape) for out, grid in zip(outputs, self.grids, strict=True)]

    def _window(self, bank: FilterBank, group: Sequence[int], views: slice) -> tuple[range, range]:
        shadows = np.stack([self._targets[index].shadow[views] for index in group])
        return (
            needed(shadows[..., 0], bank.folds[0], bank.along[0].samples, 1),
            needed(shadows[..., 1], bank.folds[1], bank.across.samples, SPARE),
        )

    def _plan(self, bank: FilterBank, outputs: slice) -> Iterator[_Step]:
        def area(group: Sequence[int]) -> int:
            return math.prod(map(len, self._window(bank, group, slice(None))))

        everything, views = range(len(self.grids)), self.geometry.views
        shared = area(everything) <= sum(area([index]) for index in everything)
        for group in [list(everything)] if shared else [[index] for index in everything]:
            output = 4 * len(bank.along) * sum(math.prod(self.grids[index].shape) for index in group)
            along, across = self._window(bank, group, slice(None))
            *sheet, length = self._targets[group[0]].shape
            # One plane along the upright axis reads few of a finely sampled line's values.
            lines = math.prod(sheet)
            own = len(group) == 1 < length and 2 * lines < len(along) and bank.by_matrix(lines, len(across))
            per_view = (
                4 * len(across) * (len(bank.along) * (lines if own else len(along)) + bank.along[0].length)
            )
            require_memory(per_view, "Filtering one view", "Use a smaller fold or grid.")
            count = math.ceil(views * per_view / batch_bytes(output, length))
            for part in blocks(views, math.ceil(views / count)):
                window = (part, *self._window(bank, group, part), bank.folds, bank.across.samples[-1])
                batches = [self._targets[index].batch(*window) for index in group]
                yield _Step(bank, along, outputs, group, [batches[0].with_own_lines()] if own else batches)

    def _lines(self, projections: NDArray[Any]) -> NDArray[Any]:
        """The part of the projections that is read, as (view, along, across)."""
        array, (views, _, columns) = np.asarray(projections), self.geometry.shape
        if array.shape == self.geometry.shape:
            array = array[:, self.rows]
        elif array.shape != (views, self.rows.stop - self.rows.start, columns):
            raise InputError(
                f"The projections have the shape {array.shape}, but the geometry's (view, row, column) is "
                f"{self.geometry.shape}."
            )
        if self._upright.detector_axis == 0:
            return finite_floats("projections", array).transpose(0, 2, 1)
        return finite_floats("projections", array[:, :, self._across])


def fdk(
    projections: NDArray[Any],
    geometry: Geometry,
    *,
    shape: Sequence[int],
    voxel_mm: Spacing,
    centre_mm: Sequence[float] | None = None,
    window: Window = "ram-lak",
    interpolation: str = "linear",
    fold: int = 8,
) -> Volume:
    """Filtered back-projection (Feldkamp, Davis and Kress 1984) of line integrals (view, row, column).

    The result is float32 (z, y, x) in 1/mm. `shape`, `voxel_mm` and `centre_mm` are (z, y, x) too; by
    default the grid is centred on the origin, or rests on the detector in tomosynthesis. `Filter`
    explains `window`, `interpolation` and `fold`.

    CT values hold where every view sees the voxel and the object fits the fan. They are exact in the
    plane of the orbit and drift as the cone widens. Tomosynthesis lacks most directions: only the middle
    of a round object at the pivot's height has its true value.
    """
    grid = placed_grid(geometry, shape, voxel_mm, centre_mm)
    plan = FdkPlan(geometry, [grid], [Filter(window, interpolation, fold)])
    return Volume(plan.reconstruct(projections)[0][0], grid.voxel_mm, grid.centre_mm)


def fdk_planes(
    projections: NDArray[Any],
    geometry: Geometry,
    *,
    positions_mm: Sequence[float],
    shape: Sequence[int],
    pixel_mm: Spacing,
    axis: str = "z",
    window: Window = "ram-lak",
    interpolation: str = "linear",
    fold: int = 8,
) -> list[Image]:
    """As `fdk`, for the planes at exactly these positions on one axis, each centred on that axis.

    Planes of "z" are (y, x), those of "y" are (z, x) and those of "x" are (z, y).
    """
    normal = "zyx".index(choose("axis", axis, ("z", "y", "x")))
    sizes, spacing = list(counts("shape (rows, columns)", shape, 2)), list(spacing_pair(pixel_mm))
    sizes.insert(normal, 1)
    spacing.insert(normal, spacing[0])
    positions = numbers("positions_mm", positions_mm, (np.size(positions_mm),))
    grids = [Grid(sizes, spacing, (position * np.eye(3)[normal]).tolist()) for position in positions]
    plan = FdkPlan(geometry, grids, [Filter(window, interpolation, fold)])
    return [Image(plane.reshape(shape), pixel_mm) for plane in plan.reconstruct(projections)]
