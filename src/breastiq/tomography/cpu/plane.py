"""Back-projection to one plane across the upright axis, such as a transverse slice of CT.

There is no line of voxels to share the work of locating a sample, so stacks of views share it: those of
each filter, and of each quarter turn if the plane has that symmetry. A stack has two lanes, for the samples
below and above the plane.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.base.threads import blocks, thread_map
from breastiq.tomography.cpu.lanes import LANES, add_blended
from breastiq.tomography.cpu.symmetric import quarter_turn
from breastiq.tomography.sampling import ViewBatch

Floats = NDArray[Any]
F = np.float32
_SIDE = 16  # A tile's sums, and the samples that it reads in a view, stay in the first cache.
_TILE = _SIDE * _SIDE


def add_plane(filtered: Floats, batch: ViewBatch, out: Floats) -> None:
    """As `backproject.add_views` where `batch.shape[2]` is 1, for at most four filters."""
    filters, views, (size_a, size_b, _) = len(out), len(batch.matrices), batch.shape
    planes = out.reshape(filters, size_a, size_b)
    # (vector, stack in it): its filter, and its turn.
    if shift := quarter_turn(batch):
        (owners, turns), views = np.indices((filters, 4)), views // 4
    else:
        turns, owners = np.indices((1, filters))
    window = len(batch.along), len(batch.across), *owners.shape
    lanes = np.empty(views * np.prod(window) + LANES, F)
    lanes[-LANES:] = 0
    stacks = filtered[: filters * batch.size].reshape(filters, window[0], -1, window[1])
    _interleave(stacks, owners, turns * shift % len(batch.matrices), views, lanes)
    sums = np.empty((*owners.shape, size_a, size_b), F)
    thread_map(
        lambda rows: _set_rows(lanes, window, batch.matrices[:views], rows.start, rows.stop, sums),
        blocks(size_a, _SIDE),
    )
    for stack, owner in np.ndenumerate(owners):
        np.rot90(planes[owner], int(turns[stack]))[...] += sums[stack]


@kernel
def _interleave(stacks: Floats, owners: Floats, firsts: Floats, views: int, lanes: Floats) -> None:
    """From (filter, along, view, across) to (vector, view, along, across, stack)."""
    (_, lines, _, across), (vectors, count) = stacks.shape, owners.shape
    for vector in range(vectors):
        for line in range(lines):
            for stack in range(count):
                owner, first = owners[vector, stack], firsts[vector, stack]
                for view in range(views):
                    at = ((vector * views + view) * lines + line) * across * count + stack
                    for sample in range(across):
                        lanes[np.uint64(at + sample * count)] = stacks[owner, line, first + view, sample]


@kernel
def _set_rows(
    lanes: Floats, window: tuple[int, ...], matrices: Floats, top: int, stop: int, out: Floats
) -> None:
    lines, across, vectors, count = window
    gap, width = across * count, out.shape[3]
    offsets, weights = np.empty(_TILE, np.int32), np.empty(3 * _TILE, F)
    sums = np.empty(vectors * _TILE * LANES, F)
    for left in range(0, width, _SIDE):
        sums[:] = 0
        for view in range(len(matrices)):
            _locate(matrices[view], top, left, window, offsets, weights)
            for vector in range(vectors):
                first = (vector * len(matrices) + view) * lines * gap
                for voxel in range(_TILE):
                    at, own = (
                        first + offsets[voxel],
                        (weights[voxel], weights[_TILE + voxel], weights[2 * _TILE + voxel]),
                    )
                    add_blended(
                        sums, (vector * _TILE + voxel) * LANES, lanes, (at, at + gap), own, np.int32(count)
                    )
        for vector in range(vectors):
            for stack in range(count):
                for a in range(stop - top):
                    for b in range(min(_SIDE, width - left)):
                        at = (vector * _TILE + a * _SIDE + b) * LANES + stack
                        out[vector, stack, top + a, left + b] = sums[at] + sums[at + count]


@kernel
def _locate(
    matrix: Floats, top: int, left: int, window: tuple[int, ...], offsets: Floats, weights: Floats
) -> None:
    """For each voxel of a tile: its sample, the weights of its line and the next, and the share above."""
    lines, across, _, count = window
    u = matrix[0, 0] * top + matrix[0, 1] * left + matrix[0, 3]
    v = matrix[1, 0] * top + matrix[1, 1] * left + matrix[1, 3]
    w = matrix[2, 0] * top + matrix[2, 1] * left + matrix[2, 3]
    # Counting from the corner's own sample keeps single precision enough.
    line_0, sample_0, wa, wb = np.floor(u / w), np.floor(v / w), matrix[2, 0], matrix[2, 1]
    u0, ua, ub = F(u - line_0 * w), F(matrix[0, 0] - line_0 * wa), F(matrix[0, 1] - line_0 * wb)
    v0, va, vb = F(v - sample_0 * w), F(matrix[1, 0] - sample_0 * wa), F(matrix[1, 1] - sample_0 * wb)
    for voxel in range(_TILE):
        a, b = F(np.int32(voxel // _SIDE)), F(np.int32(voxel % _SIDE))
        zoom = F(1) / (F(w) + F(wa) * a + F(wb) * b)
        along, position = zoom * (u0 + ua * a + ub * b), zoom * (v0 + va * a + vb * b)
        line, sample = np.floor(along) + F(line_0), np.floor(position) + F(sample_0)
        inside = (line >= 0) & (line < F(lines - 1)) & (sample >= 0) & (sample < F(across - 1))
        offset = np.int32(line if inside else F(0)) * np.int32(across) + np.int32(sample if inside else F(0))
        offsets[voxel] = offset * np.int32(count)
        weight = zoom * zoom if inside else F(0)
        far = weight * (along - np.floor(along)) if inside else F(0)
        weights[voxel], weights[_TILE + voxel] = weight - far, far
        weights[2 * _TILE + voxel] = position - np.floor(position) if inside else F(0)
