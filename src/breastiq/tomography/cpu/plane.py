"""Back-projection to one plane across the upright axis, such as a transverse slice of CT.

There is no line of voxels to share the work of locating a sample, so filters share it. Each has two
lanes, for the samples below and above the plane.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.base.threads import blocks, thread_map
from breastiq.tomography.cpu.lanes import LANES, add_blended
from breastiq.tomography.sampling import ViewBatch

Floats = NDArray[Any]
_RUN, _ROWS = 64, 8  # A tile's sums, and the samples that it reads in a view, stay in the first cache.
_ROWS_PER_CALL = 64


def add_plane(filtered: Floats, batch: ViewBatch, out: Floats) -> None:
    """As `backproject.add_views` where `batch.shape[2]` is 1, for at most four filters."""
    filters, (size_a, size_b, _) = len(out), batch.shape
    stacks = filtered[: filters * batch.size].reshape(filters, len(batch.along), -1, len(batch.across))
    lanes = np.zeros(stacks.size + LANES, np.float32)
    _interleave(stacks, lanes)
    window, planes = (len(batch.along), len(batch.across), filters), out.reshape(filters, size_a, size_b)

    def add(rows: slice) -> None:
        for run in blocks(size_b, _RUN):
            sums = np.zeros((rows.stop - rows.start, _RUN, LANES), np.float32)
            _add_rows(lanes, window, batch.matrices, rows.start, run.start, sums)
            kept = sums[:, : run.stop - run.start].transpose(2, 0, 1)
            planes[:, rows, run] += kept[:filters] + kept[filters : 2 * filters]

    thread_map(add, blocks(size_a, _ROWS_PER_CALL))


@kernel
def _interleave(stacks: Floats, lanes: Floats) -> None:
    """From (filter, along, view, across) to (view, along, across, filter)."""
    filters, lines, views, across = stacks.shape
    for line in range(lines):
        for view in range(views):
            at = (view * lines + line) * across * filters
            for sample in range(across):
                for index in range(filters):
                    lanes[np.uint64(at + sample * filters + index)] = stacks[index, line, view, sample]


@kernel
def _add_rows(
    lanes: Floats, window: tuple[int, ...], matrices: Floats, top: int, left: int, sums: Floats
) -> None:
    lines, across, filters = window
    gap = across * filters
    offsets, weights = np.empty(_RUN, np.int32), np.empty(3 * _RUN, np.float32)
    for step in range((len(sums) + _ROWS - 1) // _ROWS * len(matrices)):
        tile, view = divmod(step, len(matrices))
        matrix = matrices[view]
        du, dv, dw = matrix[0, 1], matrix[1, 1], matrix[2, 1]
        for row in range(tile * _ROWS, min((tile + 1) * _ROWS, len(sums))):
            u = matrix[0, 0] * (top + row) + du * left + matrix[0, 3]
            v = matrix[1, 0] * (top + row) + dv * left + matrix[1, 3]
            w = matrix[2, 0] * (top + row) + dw * left + matrix[2, 3]
            for voxel in range(_RUN):
                b = float(np.int32(voxel))
                zoom = 1 / (w + dw * b)
                along, position = zoom * (u + du * b), zoom * (v + dv * b)
                inside = (along >= 0) & (along < lines - 1) & (position >= 0) & (position < across - 1)
                line, sample = np.floor(along), np.floor(position)
                weight = np.float32(zoom * zoom if inside else 0.0)
                offsets[voxel] = np.int32((line * across + sample) * filters if inside else 0.0)
                far = weight * np.float32(along - line)
                weights[voxel], weights[_RUN + voxel] = weight - far, far
                weights[2 * _RUN + voxel] = position - sample if inside else 0.0
            for voxel in range(_RUN):
                at, to = view * lines * gap + offsets[voxel], (row * _RUN + voxel) * LANES
                own = weights[voxel], weights[_RUN + voxel], weights[2 * _RUN + voxel]
                add_blended(sums, to, lanes, (at, at + gap), own, np.int32(filters))
