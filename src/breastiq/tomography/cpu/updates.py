"""SART's steps on a whole volume: the correction, and total-variation denoising."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.base.threads import blocks, thread_map

Floats = NDArray[Any]
_VOXELS_PER_CALL = 2**19
_TV_STEPS = 20


def _by_slab(work: Callable[[slice], None], values: Floats) -> None:
    thread_map(work, blocks(len(values), max(1, _VOXELS_PER_CALL // values[0].size)))


def correct(values: Floats, sums: Floats, weights: Floats, least_weight: float, floor: float) -> None:
    """`values += sums / weights`, kept above `floor`, and `sums` is cleared for the next subset."""
    limits = np.float32(least_weight), np.float32(floor)
    _by_slab(lambda a: _correct(values[a].ravel(), sums[a].ravel(), weights[a].ravel(), *limits), values)


@kernel
def _correct(values: Floats, sums: Floats, weights: Floats, least: float, floor: float) -> None:
    for index in range(len(values)):
        value = values[index] + (sums[index] / weights[index] if weights[index] > least else np.float32(0))
        values[index], sums[index] = value if value > floor else floor, 0


def denoise(values: Floats, length: int, voxel_mm: Floats, weight: float, dual: Floats) -> None:
    """Move `values` toward the u that minimises `|u - values|^2 / 2 + weight * sum |grad u|`.

    Only `length` layers of the last axis count. The gradient is taken over the smallest side of a voxel,
    so thick planes are coupled less. `dual` (3, ...) is the variable of the projected-gradient steps. It
    starts as zeros, and carries the work of one call over to the next.
    """
    scales = (voxel_mm.min() / voxel_mm).astype(np.float32)
    step, given = np.float32(0.49 / np.square(scales).sum()), values.copy()

    def rebuild(a: slice) -> None:
        _add_divergence(given, dual, scales, length, a.start, a.stop, values)

    def ascend(a: slice) -> None:
        _ascend(values, step * scales, np.float32(weight), length, a.start, a.stop, dual)

    for _ in range(_TV_STEPS):
        _by_slab(rebuild, values)
        _by_slab(ascend, values)
    _by_slab(rebuild, values)


@kernel
def _add_divergence(
    given: Floats, dual: Floats, scales: Floats, length: int, start: int, stop: int, out: Floats
) -> None:
    """The dual is zero on each axis's last sample, so that index -1 reads a zero."""
    sa, sb, sc = scales[0], scales[1], scales[2]
    for a in range(start, stop):
        for b in range(given.shape[1]):
            line, old = out[a, b], given[a, b]
            pa, before_a, pb, before_b = dual[0, a, b], dual[0, a - 1, b], dual[1, a, b], dual[1, a, b - 1]
            pc, rest = dual[2, a, b], line[1:]
            for c in range(length):
                line[c] = old[c] + sa * (pa[c] - before_a[c]) + sb * (pb[c] - before_b[c]) + sc * pc[c]
            for c in range(length - 1):
                rest[c] -= sc * pc[c]


@kernel
def _ascend(
    values: Floats, steps: Floats, weight: float, length: int, start: int, stop: int, dual: Floats
) -> None:
    size_a, size_b, _ = values.shape
    sa, sb, sc = steps[0], steps[1], steps[2]
    for a in range(start, stop):
        for b in range(size_b):
            line, rest = values[a, b], values[a, b, 1:]
            next_a, next_b = values[min(a + 1, size_a - 1), b], values[a, min(b + 1, size_b - 1)]
            pa, pb, pc = dual[0, a, b], dual[1, a, b], dual[2, a, b]
            for c in range(length - 1):
                pc[c] += sc * (rest[c] - line[c])
            for c in range(length):
                one, two = pa[c] + sa * (next_a[c] - line[c]), pb[c] + sb * (next_b[c] - line[c])
                norm = math.sqrt(one * one + two * two + pc[c] * pc[c])
                shrink = weight / (norm if norm > weight else weight)
                pa[c], pb[c], pc[c] = one * shrink, two * shrink, pc[c] * shrink
