"""Back-projection where the grid shares the symmetry of the scan.

If a quarter turn maps the views and the grid onto themselves, and the plane of the orbit halves the grid,
then eight voxels meet the detector at matching places. They fill the eight lanes and share all weights.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.base.threads import blocks, thread_map
from breastiq.tomography.cpu.lanes import LANES, add_stretched, aligned_zeros, set_segments
from breastiq.tomography.sampling import ViewBatch

Floats = NDArray[Any]
_TILE = 16
_ONE = 2.0**32
_FEWEST_UPDATES = 2**24  # Below this, compiling another kernel costs more than it can save.


@dataclass(frozen=True)
class Symmetry:
    views_per_turn: int  # Signed: how many views later a voxel's quarter turn sees what it saw.
    mirror_sum: int  # Samples across the detector mirror each other if they add up to this.


def quarter_turn(batch: ViewBatch) -> int:
    """`Symmetry.views_per_turn`, or 0 unless a quarter turn maps the views and grid onto themselves."""
    matrices, (size, other, _) = batch.matrices, batch.shape
    if size != other or len(matrices) % 4:
        return 0
    turned = matrices @ np.array([[0, 1, 0, 0], [-1, 0, 0, size - 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    shifts = len(matrices) // 4, -len(matrices) // 4
    return next((shift for shift in shifts if _same(np.roll(turned, -shift, axis=0), matrices, batch)), 0)


def find_symmetry(batch: ViewBatch) -> Symmetry | None:
    matrices, length = batch.matrices, batch.shape[2]
    if length < LANES or math.prod(batch.shape) * len(matrices) < _FEWEST_UPDATES:
        return None
    middle = matrices[:, 1] @ np.array(
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, (length - 1) / 2], [0, 0, 0, 1]]
    )
    mirror_sum = round(2 * middle[0, 3] / matrices[0, 2, 3])
    if not (
        0 <= mirror_sum < 2 * len(batch.across) and _same(middle, mirror_sum / 2 * matrices[:, 2], batch)
    ):
        return None
    return Symmetry(shift, mirror_sum) if (shift := quarter_turn(batch)) else None


def _same(one: Floats, another: Floats, batch: ViewBatch) -> bool:
    return bool((np.abs(one - another) @ [*batch.shape, 1]).max() < 1e-7)


def add_symmetric(filtered: Floats, batch: ViewBatch, symmetry: Symmetry, out: Floats) -> None:
    """Add `filtered` (along, view, across) to `out`, which has the shape `batch.shape`."""
    (size, _, length), quarter = batch.shape, len(batch.matrices) // 4
    first = symmetry.mirror_sum // 2
    samples = max(len(batch.across) - first, first + 2) + 1
    lanes = np.zeros((quarter, len(filtered), samples, LANES), np.float32)
    thread_map(
        lambda view: _interleave(filtered, view, symmetry.views_per_turn, symmetry.mirror_sum, lanes[view]),
        range(quarter),
    )
    matrices = batch.matrices[:quarter].copy()
    matrices[:, 1, 3] += matrices[:, 1, 2] * (length // 2)
    matrices[:, 1] -= first * matrices[:, 2]

    def add(tile: tuple[slice, slice, int]) -> None:
        a, b, turns = tile
        totals = np.zeros((a.stop - a.start, b.stop - b.start, length - length // 2, LANES), np.float32)
        _add_tile(lanes, matrices, size, a.start, b.start, totals)
        for turn in range(turns):
            lines = np.rot90(out, turn)[a, b]
            lines[..., length // 2 :] += totals[..., 2 * turn]
            lines[..., length // 2 - 1 :: -1] += totals[..., length % 2 :, 2 * turn + 1]

    tiles = [(a, b, 4) for a in blocks(size - size // 2, _TILE) for b in blocks(size // 2, _TILE)]
    axis = slice(size // 2, size // 2 + 1)
    thread_map(add, tiles + [(axis, axis, 1)] * (size % 2))


@kernel
def _interleave(filtered: Floats, view: int, views_per_turn: int, mirror_sum: int, lanes: Floats) -> None:
    lines, views, across = filtered.shape
    for line in range(lines):
        for turn in range(4):
            turned = (view + turn * views_per_turn) % views
            for sample in range(lanes.shape[1]):
                above = mirror_sum // 2 + sample
                if above < across:
                    lanes[line, sample, 2 * turn] = filtered[line, turned, above]
                if 0 <= mirror_sum - above < across:
                    lanes[line, sample, 2 * turn + 1] = filtered[line, turned, mirror_sum - above]


@kernel
def _add_tile(lanes: Floats, matrices: Floats, size: int, top: int, left: int, totals: Floats) -> None:
    views, lines, samples, _ = lanes.shape
    height, width, length, _ = totals.shape
    segments, sums = aligned_zeros(2 * samples * LANES), aligned_zeros(length * LANES)
    for turn in range(4):
        for voxel in range(height * width):
            row, column = voxel // width, voxel % width
            a, b = top + row, left + column
            for _ in range(turn):
                a, b = b, size - 1 - a
            for index in range(len(sums)):
                sums[index] = 0
            for view in range(views):
                zoom = 1 / (matrices[view, 2, 0] * a + matrices[view, 2, 1] * b + matrices[view, 2, 3])
                along = zoom * (matrices[view, 0, 0] * a + matrices[view, 0, 1] * b + matrices[view, 0, 3])
                start = zoom * (matrices[view, 1, 0] * a + matrices[view, 1, 1] * b + matrices[view, 1, 3])
                if not (0 <= along < lines - 1 and start < samples - 1):
                    continue
                position = int(max(start, 0.0) * _ONE)
                step, count = int(min(zoom * matrices[view, 1, 2], samples) * _ONE), length
                if (position + step * (count - 1)) >> 32 >= samples - 1:
                    count = (((samples - 1) << 32) - 1 - position) // step + 1
                line, weight = int(along), zoom * zoom
                far, at = weight * (along - line), (view * lines + line) * samples * LANES
                read = ((position + step * (count - 1)) >> 32) + 1
                weights = np.float32(weight - far), np.float32(far)
                set_segments(segments, read, lanes, (at, at + samples * LANES), weights)
                add_stretched(sums, count, segments, position, step)
            line_totals = totals[row, column]
            for lane in range(LANES):
                for layer in range(length):
                    line_totals[layer, (lane + 2 * turn) & (LANES - 1)] += sums[layer * LANES + lane]
