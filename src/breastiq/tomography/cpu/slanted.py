"""Exact projection for rays that change layer often and lie about a voxel apart.

That is tomosynthesis at the detector's own resolution, whose planes are many pixels thick. Running integrals
then save little, so neighbouring rays fill the lanes and pass through each cell of their sheet together.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import inlined, kernel
from breastiq.tomography.cpu.lanes import LANES, PHASE_BITS, WALK_BITS, add_passage
from breastiq.tomography.cpu.sheets import U, trace_sheet
from breastiq.tomography.cpu.siddon import moving

Floats = NDArray[Any]
_MARGIN = 3 * LANES  # Empty layers on each side of a line.
_WALK = 2.0**WALK_BITS
_LEVEL = 1e-3  # In layers. Fixed point could put a ray that drifts less on the wrong side of a face.


@kernel
def project_slanted(
    values: Floats,
    length: int,
    rays: Floats,
    mm: Floats,
    bounds: Floats,
    out: Floats,
    along: int,
    across: int,
) -> None:
    """As `project_sheets`, where the step across the detector is positive and at most one layer."""
    (size_a, size_b, padded), voxels = values.shape, values.reshape(-1)
    times, cells = np.empty(size_a + size_b + 1), np.empty(size_a + size_b, np.int64)
    line, most = np.zeros(padded + 2 * _MARGIN, np.float32), bounds[:, 1, 1].max()
    # Falling rays have the first row, and rising ones the second, so that spare lanes spoil nothing.
    sums, paces = np.zeros((2, most + LANES), np.float32), np.zeros(most + LANES, np.float32)
    for view in range(len(rays)):
        ray, first, end = rays[view], bounds[view, 1, 0], bounds[view, 1, 1]
        source, lowest, step = ray[3, 2], ray[2, 2], ray[1, 2]
        steepest = max(abs(lowest + first * step), abs(lowest + end * step))
        for j in range(first, end):
            paces[j] = 2.0**-PHASE_BITS / abs(moving(lowest + j * step))
        for i in range(bounds[view, 0, 0], bounds[view, 0, 1]):
            count, (da, _, db, _) = trace_sheet(ray, i, values.shape, float(size_a + size_b), times, cells)
            if not count:
                continue
            level = _LEVEL / (times[count] - times[0])
            falling = int(min(max((-level - lowest) / step + 1, first), end))
            rising = int(min(max((level - lowest) / step + 1, first), end))
            sums[:, first:] = 0
            for k in range(count):
                for layer in range(padded):
                    line[U(_MARGIN + layer)] = voxels[U(cells[k] + layer)]
                pieces = 1 + int((times[k + 1] - times[k]) * steepest)
                duration = (times[k + 1] - times[k]) / pieces
                for piece in range(pieces):
                    now = times[k] + piece * duration
                    then, fan = now + duration, (source, lowest, step)
                    _pass(sums[0], paces, first, falling, line, length, fan, then, duration)
                    _pass(sums[1], paces, rising, end, line, length, fan, now, duration)
                    for j in range(falling, rising):
                        dc = moving(lowest + j * step)
                        face = math.floor(source + min(now * dc, then * dc)) + 1
                        if 0 <= face <= length:
                            meets = min(max((face - source) / dc, now), then)
                            under = meets - now if dc > 0 else then - meets
                            at = _MARGIN + face
                            sums[1, j] += under * line[at - 1] + (duration - under) * line[at]
            flat_mm = (da * mm[0]) ** 2 + (db * mm[1]) ** 2
            for j in range(first, end):
                ray_mm = math.sqrt(flat_mm + ((lowest + j * step) * mm[2]) ** 2)
                out[view, i * along + j * across] += sums[int(j >= falling), j] * ray_mm


@inlined
def _pass(
    sums: Floats,
    paces: Floats,
    first: int,
    stop: int,
    line: Floats,
    length: int,
    fan: tuple[float, float, float],
    time: float,
    duration: float,
) -> None:
    """Those rays from `first` to `stop` that can meet the line. They are lowest at `time`."""
    if first < stop:
        origin, spacing = fan[0] + time * fan[1], time * fan[2]
        inverse = 1 / spacing
        stop = int(max(min((length - origin) * inverse + 1, stop), first))
        first = int(min(max((-1 - origin) * inverse, first), stop))
        walk = int((origin + first * spacing + _MARGIN) * _WALK), int(min(spacing, 1.0) * _WALK)
        add_passage(
            sums, paces, (first, (stop - first + LANES - 1) // LANES), line, walk, np.float32(duration)
        )
