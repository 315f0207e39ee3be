"""Exact projection (Siddon 1985).

A ray is `source + t * direction` in units where voxel i spans i to i + 1, and t is 1 at its pixel.
"""

import math
from typing import Any

from numpy.typing import NDArray

from breastiq.base.jit import exact_kernel, kernel

Floats = NDArray[Any]


@exact_kernel
def moving(direction: float) -> float:
    """A ray that is parallel to the faces creeps upward, so that it needs no case of its own.

    One that lies in a face therefore takes the voxel of higher index.
    """
    return direction if abs(direction) > 1e-9 else 1e-12


@exact_kernel
def clip(source: float, direction: float, size: int, enter: float, leave: float) -> tuple[float, float]:
    """The part of the times from `enter` to `leave` in which the ray is inside."""
    one, other = -source / direction, (size - source) / direction
    return max(enter, min(one, other)), min(leave, max(one, other))


@exact_kernel
def entry(source: float, direction: float, size: int, enter: float) -> tuple[int, int, float, float]:
    """The first voxel, the step to the next, when it comes, and the time between steps."""
    voxel = min(max(int(source + enter * direction), 0), size - 1)
    ahead = 1 if direction > 0 else 0
    return voxel, 2 * ahead - 1, (voxel + ahead - source) / direction, 1 / abs(direction)


@kernel
def trace_rays(
    values: Floats,
    length: int,
    rays: Floats,
    mm: Floats,
    bounds: Floats,
    out: Floats,
    along: int,
    across: int,
    adjoint: bool,
) -> None:
    """Add the integrals to `out`, ray by ray. The `adjoint` adds `out` to the voxels instead."""
    size_a, size_b, _ = values.shape
    for view in range(len(rays)):
        ray = rays[view]
        for i in range(bounds[view, 0, 0], bounds[view, 0, 1]):
            for j in range(bounds[view, 1, 0], bounds[view, 1, 1]):
                da = moving(ray[2, 0] + i * ray[0, 0] + j * ray[1, 0])
                db = moving(ray[2, 1] + i * ray[0, 1] + j * ray[1, 1])
                dc = moving(ray[2, 2] + i * ray[0, 2] + j * ray[1, 2])
                now, leave = clip(ray[3, 0], da, size_a, 0.0, 1.0)
                now, leave = clip(ray[3, 1], db, size_b, now, leave)
                now, leave = clip(ray[3, 2], dc, length, now, leave)
                if now >= leave:
                    continue
                a, step_a, next_a, every_a = entry(ray[3, 0], da, size_a, now)
                b, step_b, next_b, every_b = entry(ray[3, 1], db, size_b, now)
                c, step_c, next_c, every_c = entry(ray[3, 2], dc, length, now)
                ray_mm = math.sqrt((da * mm[0]) ** 2 + (db * mm[1]) ** 2 + (dc * mm[2]) ** 2)
                total, pixel = 0.0, i * along + j * across
                while 0 <= a < size_a and 0 <= b < size_b and 0 <= c < length:
                    then = min(next_a, next_b, next_c)
                    if adjoint:
                        values[a, b, c] += (then - now) * ray_mm * out[view, pixel]
                    else:
                        total += (then - now) * values[a, b, c]
                    now = then
                    if then == next_a:
                        a, next_a = a + step_a, next_a + every_a
                    elif then == next_b:
                        b, next_b = b + step_b, next_b + every_b
                    else:
                        c, next_c = c + step_c, next_c + every_c
                if not adjoint:
                    out[view, pixel] += total * ray_mm


@kernel
def measure_rays(
    shape: tuple[int, int, int], ray: Floats, mm: Floats, bounds: Floats, out: Floats, along: int, across: int
) -> None:
    """One view's integrals of a volume of ones: each ray's length in the box."""
    for i in range(bounds[0, 0], bounds[0, 1]):
        for j in range(bounds[1, 0], bounds[1, 1]):
            enter, leave, squared = 0.0, 1.0, 0.0
            for axis in range(3):
                direction = moving(ray[2, axis] + i * ray[0, axis] + j * ray[1, axis])
                enter, leave = clip(ray[3, axis], direction, shape[axis], enter, leave)
                squared += (direction * mm[axis]) ** 2
            out[i * along + j * across] = max(leave - enter, 0.0) * math.sqrt(squared)
