"""Voxel-driven back-projection with bilinear interpolation."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.base.threads import blocks, thread_map
from breastiq.tomography.cpu.lanes import LANES, WIDE, WIDE_PHASE_BITS, add_resampled
from breastiq.tomography.cpu.plane import add_plane
from breastiq.tomography.cpu.symmetric import add_symmetric, find_symmetry
from breastiq.tomography.sampling import ViewBatch

Floats = NDArray[Any]
_TILE = 32
_ONE = 2.0**WIDE_PHASE_BITS
_UPDATES_PER_CALL = 2**26


def batch_bytes(output_bytes: int, length: int) -> int:
    """How much to filter at a time. Each batch is a pass over the output; small ones stay in the cache.

    A plane whose upright `length` is 1 gains more from the symmetry of a whole orbit.
    """
    return min(max(2**26 if length == 1 else 2**22, 4 * output_bytes), 2**29)


def add_views(filtered: Floats, batch: ViewBatch, out: Floats, strides: tuple[int, ...], origin: int) -> None:
    """Add `filtered`, flat (filter, along, view, across) and spare floats, to `out` (filter, voxel).

    `strides` and `origin` place the voxels of `batch.shape` in `out`.
    """
    if batch.shape[2] == 1:
        for part in blocks(len(out), LANES // 2):
            add_plane(filtered[part.start * batch.size :], batch, out[part])
    elif batch.positions is None and (symmetry := find_symmetry(batch)):
        stacks = filtered[: len(out) * batch.size].reshape(len(out), len(batch.along), -1, len(batch.across))
        for stack, volume in zip(stacks, out, strict=True):
            ordered = as_strided(volume[origin:], batch.shape, [volume.itemsize * step for step in strides])
            add_symmetric(stack, batch, symmetry, ordered)
    else:
        _add_volume(filtered, batch, out, strides, origin)


def _add_volume(
    filtered: Floats, batch: ViewBatch, out: Floats, strides: tuple[int, ...], origin: int
) -> None:
    size_a, size_b, length = batch.shape
    lanes = min(WIDE, 1 + int((WIDE - 2.001) / batch.largest_step))
    own_lines = 0 if batch.positions is None else size_b
    window = len(batch.along), len(batch.across), batch.last_across, own_lines
    height = 2 if size_a > 1 else 1
    width = _TILE // height
    rows = height * max(1, _UPDATES_PER_CALL // (_TILE * length * len(batch.matrices) * len(out)))

    def add(tiles: tuple[slice, slice]) -> None:
        a, b = tiles
        for index, volume in enumerate(out):
            _add_tiles(
                filtered[index * batch.size :],
                window,
                batch.matrices,
                (a.start, a.stop, height, b.start, b.stop, length, lanes),
                volume,
                (*strides, origin),
            )

    thread_map(add, [(a, b) for b in blocks(size_b, width) for a in blocks(size_a, rows)])


@kernel
def _add_tiles(
    filtered: Floats,
    window: tuple[int, ...],
    matrices: Floats,
    extent: tuple[int, ...],
    out: Floats,
    strides: tuple[int, ...],
) -> None:
    """Each line of voxels along the last axis reads two detector lines, at evenly spaced positions."""
    lines, across, last_across, own_lines = window
    first_a, stop_a, height, first_b, stop_b, length, lanes = extent
    chunks, gap, limit = (length + lanes - 1) // lanes, len(matrices) * across, last_across + 1
    width, pitch = stop_b - first_b, chunks * WIDE
    sums = np.empty(_TILE * pitch, np.float32)
    work = np.empty(7 * _TILE)
    for top in range(first_a, stop_a, height):
        count = min(height, stop_a - top) * width
        for voxel in range(count):
            work[voxel], work[_TILE + voxel] = top + voxel // width, first_b + voxel % width
        for index in range(count * pitch):
            sums[index] = 0
        for view in range(len(matrices)):
            _locate(matrices, view, work, count, lines, own_lines)
            _add_lines(sums, filtered, work, count, chunks, lanes, view * across, gap, limit)
        for row in range(count // width):
            corner = strides[3] + (top + row) * strides[0] + first_b * strides[1]
            for chunk in range(chunks):
                for lane in range(min(lanes, length - chunk * lanes)):
                    to, at = corner + (chunk * lanes + lane) * strides[2], chunk * WIDE + lane
                    for b in range(width):
                        out[np.uint64(to + b * strides[1])] += sums[np.uint64(at + (row * width + b) * pitch)]


@kernel
def _locate(matrices: Floats, view: int, work: Floats, count: int, lines: int, own_lines: int) -> None:
    """From rows 0 and 1 of `work`, two indices of each voxel: its line, its position and step across that
    line, and the weights of the line and the next. `own_lines` is the grid's width if each has its own."""
    u0, u1, u3 = matrices[view, 0, 0], matrices[view, 0, 1], matrices[view, 0, 3]
    v0, v1, v2, v3 = matrices[view, 1, 0], matrices[view, 1, 1], matrices[view, 1, 2], matrices[view, 1, 3]
    w0, w1, w3 = matrices[view, 2, 0], matrices[view, 2, 1], matrices[view, 2, 3]
    for voxel in range(count):
        a, b = work[voxel], work[_TILE + voxel]
        zoom = 1 / (w0 * a + w1 * b + w3)
        along = a * own_lines + b if own_lines else zoom * (u0 * a + u1 * b + u3)
        line = np.floor(along)
        work[2 * _TILE + voxel] = line if along < lines - 1 else -1.0
        work[3 * _TILE + voxel] = zoom * (v0 * a + v1 * b + v3) * _ONE
        work[4 * _TILE + voxel] = zoom * v2 * _ONE
        work[5 * _TILE + voxel] = zoom * zoom * (1 - along + line)
        work[6 * _TILE + voxel] = zoom * zoom * (along - line)


@kernel
def _add_lines(
    sums: Floats,
    filtered: Floats,
    work: Floats,
    count: int,
    chunks: int,
    lanes: int,
    at: int,
    gap: int,
    limit: int,
) -> None:
    for voxel in range(count):
        line, start, step = work[2 * _TILE + voxel], work[3 * _TILE + voxel], work[4 * _TILE + voxel]
        if line < 0:
            continue
        first, stop = 0, chunks
        if start < 0 or start + step * lanes * (chunks - 1) >= limit * _ONE:
            first = int(min(max(-start / (step * lanes) + 1, 0.0), chunks))
            stop = int(min(max((limit * _ONE - start) / (step * lanes) + 1, 0.0), chunks))
            start = min(max(start + first * step * lanes, 0.0), limit * _ONE)
        near = at + int(line) * gap
        add_resampled(
            sums,
            ((voxel * chunks + first) * WIDE, stop - first),
            filtered,
            (near, near + gap),
            (np.float32(work[5 * _TILE + voxel]), np.float32(work[6 * _TILE + voxel])),
            (int(start), int(step), int(step) * lanes),
        )
