"""Sharing the projector's work among threads, in parts that do not depend on their number."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from breastiq.base.memory import require_memory
from breastiq.base.progress import track
from breastiq.base.threads import blocks, thread_imap, thread_map
from breastiq.tomography.cpu.lanes import RUN
from breastiq.tomography.cpu.sheets import find_crossings, project_sheets, spread_sheets
from breastiq.tomography.cpu.siddon import measure_rays, trace_rays
from breastiq.tomography.cpu.slanted import project_slanted

Floats = NDArray[Any]
_VIEWS_PER_CALL = 8
_CALLS = 16
_LEAST_RAYS, _MOST_RAYS = 2**13, 2**19  # Of one call: worth a thread, and prompt after Ctrl-C.
_LAYERS, _VOXELS_PER_PART = 256, 2**22


@dataclass(frozen=True)
class Tracer:
    """Rays through `length` layers of voxels, whose array is padded by `whole_lanes`.

    `bounds` (view, along or across, start or stop) are the pixels that the volume can shade, and `strides`
    place them in a view. If `upright`, the step across the detector runs along the last axis. `slanted`
    rays suit `project_slanted`.
    """

    rays: Floats
    voxel_mm: Floats
    bounds: Floats
    strides: tuple[int, int]
    length: int
    upright: bool
    slanted: bool

    def select(self, views: slice) -> Self:
        return replace(self, rays=self.rays[views].copy(), bounds=self.bounds[views].copy())

    def add_integrals(self, values: Floats, scan: Floats) -> None:
        """`values` are floats or a mask."""
        flat, shape, radius = scan.reshape(len(scan), -1), values.shape, float(sum(values.shape))
        if values.dtype == bool and self.upright and not self.slanted:
            # Reading the voxels is most of a sheet's work, and a mask's need only a bit each.
            radius, values = _radius(values), np.packbits(values, bitorder="little")
        elif values.dtype == bool:
            values = values.astype(np.float32)

        def add(part: tuple[slice, int, int]) -> None:
            views, start, stop = part
            bounds = self.bounds[views].copy()
            np.minimum(np.maximum(bounds[:, 0], start), stop, out=bounds[:, 0])
            rays = self.rays[views], self.voxel_mm, bounds, flat[views], *self.strides
            if not self.upright:
                trace_rays(values, self.length, *rays, False)
            elif self.slanted:
                project_slanted(values, self.length, *rays)
            else:
                crossings = find_crossings((*shape[:2], self.length), self.rays[views], bounds)
                project_sheets(values, shape, radius, *rays, crossings)

        groups = blocks(len(scan), _VIEWS_PER_CALL)
        firsts, parts = [views.start for views in groups], []
        lows = np.minimum.reduceat(self.bounds[..., 0], firsts).tolist()
        highs = np.maximum.reduceat(self.bounds[..., 1], firsts).tolist()
        for views, (start, first), (stop, last) in zip(groups, lows, highs, strict=True):
            rays = (stop - start) * (last - first) * (views.stop - views.start)
            cuts = max(1, min(_CALLS // len(groups), rays // _LEAST_RAYS), rays // _MOST_RAYS)
            edges = [start + (stop - start) * cut // cuts for cut in range(cuts + 1)]
            parts += [(views, edges[cut], edges[cut + 1]) for cut in range(cuts)]
        for _ in track(thread_imap(add, parts), "Projecting", len(parts)):
            pass

    def measure(self, packed_shape: tuple[int, ...], scan: Floats) -> None:
        """Set the shaded pixels to their rays' lengths in the volume."""
        shape, flat = (*packed_shape[:2], self.length), scan.reshape(len(scan), -1)

        def fill(view: int) -> None:
            measure_rays(shape, self.rays[view], self.voxel_mm, self.bounds[view], flat[view], *self.strides)

        thread_map(fill, range(len(scan)))

    def add_adjoint(self, scan: Floats, values: Floats, weights: Floats | None = None) -> None:
        """`weights` gain the adjoint of ones, which costs less on the same way.

        Each thread has its own voxels: a block of layers within a slab of the first axis.
        """
        if weights is not None and not self.upright:
            self.add_adjoint(np.ones_like(scan), weights)
        flat = scan.reshape(len(scan), -1)
        layers = blocks(self.length, _LAYERS if self.upright else self.length)
        # Every slab repeats the work of starting a ray, so only large volumes get many.
        count = min(max(values.size // _VOXELS_PER_PART, 2), _CALLS)
        slabs = blocks(len(values), math.ceil(len(values) / math.ceil(count / len(layers))))

        def add(work: tuple[slice, slice, slice]) -> None:
            views, slab, block = work
            rays, bounds, own = self.rays[views].copy(), self.bounds[views], values[slab]
            rays[:, 3] -= slab.start, 0, block.start
            rest = rays, self.voxel_mm, bounds, flat[views], *self.strides
            if self.upright:
                crossings = find_crossings((*own.shape[:2], block.stop - block.start), rays, bounds)
                ones = None if weights is None else weights[slab]
                spread_sheets(own, ones, block.start, block.stop, *rest, crossings)
            else:
                trace_rays(own, self.length, *rest, True)

        for views in track(blocks(len(scan), 2 * _VIEWS_PER_CALL), "Back-projecting"):
            thread_map(add, [(views, slab, block) for block in layers for slab in slabs])
        values[..., self.length :] = 0


def _radius(mask: Floats) -> float:
    """Of a circle about the middle that holds the mask's voxels whole."""
    a, b = (np.abs(np.arange(size) - (size - 1) / 2) + 0.5 for size in mask.shape[:2])
    return math.sqrt(np.max(a[:, None] ** 2 + b**2, where=mask.any(axis=2), initial=0))


def whole_lanes(values: Floats) -> Floats:
    """The values, contiguous and with zeros that fill the last axis to a multiple of RUN."""
    length = values.shape[2]
    if values.flags.c_contiguous and values.flags.writeable and length % RUN == 0:
        return values
    require_memory(2 * values.nbytes, "Projecting this volume", "Project it in parts, with out=.")
    padded = np.zeros((*values.shape[:2], length + -length % RUN), values.dtype)

    def copy(part: slice) -> None:
        for plane in range(part.start, part.stop):
            # Transposing a compact copy avoids strides that all fall on the same cache sets.
            padded[plane, :, :length] = values[plane].copy(order="K")

    thread_map(copy, blocks(len(values), max(1, 2**20 // values[0].size)))
    return padded
