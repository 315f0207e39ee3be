"""Exact projection for rays that lie in upright sheets, and its transpose. Units are those of `siddon`.

The rays of one sheet share their path over the first two axes, so it is traced once. When a ray changes
layer does not depend on its sheet, so those crossings are listed once a view.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import inlined, kernel
from breastiq.tomography.cpu.lanes import (
    LANES,
    RUN,
    accumulate_1,
    accumulate_2,
    accumulate_4,
    aligned_zeros,
    spread_rates,
)
from breastiq.tomography.cpu.siddon import clip, entry, moving

Floats = NDArray[Any]
U = np.uint64  # An unsigned index is not checked for being negative.
_TICKS = 2.0**56  # In a unit of time. Whole numbers choose the next face without a branch.
_PERIODS = 16
_PERIODS_AT_ONCE = 2  # Their running integrals stay in the first cache.


class Crossings(NamedTuple):
    """Where some views' rays change layer. A view's time in the volume is cut into even periods, so that a
    sheet takes only those that it spans. Rays count from the first that the volume shades, and layers from 1.
    """

    clocks: Floats  # (view, [the first period's start, periods in a unit of time])
    layers: Floats  # (view, start of a period or end of the last, ray)
    firsts: Floats  # (view, the same): an index of `places` and `times`
    places: Floats  # (crossing, [ray, layer left, layer entered])
    times: Floats


def find_crossings(shape: tuple[int, ...], rays: Floats, bounds: Floats) -> Crossings:
    ends, most = (len(rays), _PERIODS + 1), (bounds[:, 1, 1] - bounds[:, 1, 0]).max()
    clocks, layers = np.empty((len(rays), 2)), np.empty((*ends, most), np.int32)
    count = _find_layers(shape, rays, bounds, clocks, layers)
    found = Crossings(clocks, layers, np.empty(ends, int), np.empty((count, 3), np.uint32), np.empty(count))
    _list_crossings(rays, bounds, found)
    return found


@inlined
def _span(ray: Floats, i: int, shape: tuple[int, ...]) -> tuple[float, float, float, float]:
    """A sheet's direction over the first two axes, and when it enters and leaves."""
    da, db = moving(ray[2, 0] + i * ray[0, 0]), moving(ray[2, 1] + i * ray[0, 1])
    enter, leave = clip(ray[3, 0], da, shape[0], 0.0, 1.0)
    enter, leave = clip(ray[3, 1], db, shape[1], enter, leave)
    return da, db, enter, leave


@kernel
def _find_layers(shape: tuple[int, ...], rays: Floats, bounds: Floats, clocks: Floats, layers: Floats) -> int:
    count = 0
    for view in range(len(rays)):
        ray, earliest, latest = rays[view], 1.0, 0.0
        for i in range(bounds[view, 0, 0], bounds[view, 0, 1]):
            _, _, enter, leave = _span(ray, i, shape)
            if enter < leave:
                earliest, latest = min(earliest, enter), max(latest, leave)
        period = max(latest - earliest, 1e-30) / _PERIODS
        clocks[view, 0], clocks[view, 1] = earliest, 1 / period
        source, lowest, step, first = ray[3, 2], ray[2, 2], ray[1, 2], bounds[view, 1, 0]
        for end in range(_PERIODS + 1):
            time, row, before = earliest + end * period, layers[view, end], layers[view, max(end - 1, 0)]
            for j in range(bounds[view, 1, 1] - first):
                height = source + time * moving(lowest + (first + j) * step)
                row[j] = np.int32(min(max(height + 1, 0.0), shape[2] + 1.0))
            for j in range(bounds[view, 1, 1] - first):
                count += abs(row[j] - before[j])
    return count


@kernel
def _list_crossings(rays: Floats, bounds: Floats, found: Crossings) -> None:
    _, layers, firsts, places, times = found
    count = 0
    for view in range(len(rays)):
        source, lowest, step, first = rays[view, 3, 2], rays[view, 2, 2], rays[view, 1, 2], bounds[view, 1, 0]
        for period in range(_PERIODS):
            firsts[view, period] = count
            for j in range(bounds[view, 1, 1] - first):
                left, last = layers[view, period, j], layers[view, period + 1, j]
                while left != last:
                    entered = left + 1 if left < last else left - 1
                    places[count, 0], places[count, 1], places[count, 2] = j, left, entered
                    times[count] = (min(left, entered) - source) / moving(lowest + (first + j) * step)
                    count, left = count + 1, entered
        firsts[view, _PERIODS] = count


@inlined
def trace_sheet(
    ray: Floats, i: int, shape: tuple[int, ...], radius: float, times: Floats, cells: Floats
) -> tuple[int, tuple[float, ...]]:
    """The cells of the first two axes that sheet `i` crosses, and when. Gives their count and the path: for
    each of those axes, the direction and the time of its first face. Cells beyond `radius` from the middle
    may be left out."""
    size_a, size_b, padded = shape
    da, db, enter, leave = _span(ray, i, shape)
    from_a, from_b, inverse = ray[3, 0] - size_a / 2, ray[3, 1] - size_b / 2, 1 / (da * da + db * db)
    nearest = -(from_a * da + from_b * db) * inverse
    half = math.sqrt(max(radius**2 - (from_a * db - from_b * da) ** 2 * inverse, 0.0) * inverse)
    enter, until = max(enter, nearest - half), min(nearest + half, 2.0)
    if enter >= min(leave, until):
        return 0, (da, 0.0, db, 0.0)
    a, step_a, first_a, every_a = entry(ray[3, 0], da, size_a, enter)
    b, step_b, first_b, every_b = entry(ray[3, 1], db, size_b, enter)
    next_a, ticks_a = int(min(first_a, 2.0) * _TICKS), int(min(every_a, 2.0) * _TICKS)
    next_b, ticks_b = int(min(first_b, 2.0) * _TICKS), int(min(every_b, 2.0) * _TICKS)
    times[0], count = enter, 0
    cell, step_a, step_b = (a * size_b + b) * padded, step_a * size_b * padded, step_b * padded
    # Only a ray's own faces can end its path, so no rounding leads out of the array.
    last_a = next_a + ticks_a * min(size_a - 1 - a if da > 0 else a, int(abs(da)) + 1)
    last_b = next_b + ticks_b * min(size_b - 1 - b if db > 0 else b, int(abs(db)) + 1)
    end = min(last_a, last_b, int(until * _TICKS))
    if ticks_a > ticks_b:
        next_a, ticks_a, step_a, next_b, ticks_b, step_b = next_b, ticks_b, step_b, next_a, ticks_a, step_a
    # Between two faces of `a`, the more frequent, lies at most one of `b`. Its entry stays only if so.
    while True:
        cells[U(count)], times[U(count + 1)] = cell, next_b * (1 / _TICKS)
        turn = (next_b - next_a) >> 63
        count, cell, next_b = count - turn, cell + (step_b & turn), next_b + (ticks_b & turn)
        cells[U(count)], times[U(count + 1)] = cell, next_a * (1 / _TICKS)
        count += 1
        if next_a >= end:
            break
        cell, next_a = cell + step_a, next_a + ticks_a
    if turn and next_b - ticks_b >= end:
        count -= 1
    return count, (da, first_a, db, first_b)


@inlined
def _periods(clock: Floats, enter: float, leave: float) -> tuple[int, int]:
    """The first of those that a sheet spans, and the stop."""
    early, late = int((enter - clock[0]) * clock[1]), int((leave - clock[0]) * clock[1]) + 1
    early = min(max(early, 0), _PERIODS - 1)
    return early, min(max(late, early + 1), _PERIODS)


@inlined
def _cell_at(time: float, times: Floats, first: int, last: int, path: tuple[float, ...]) -> tuple[int, Any]:
    """The cell's place in the path, from `first` to `last`, and the share of it that lies behind."""
    da, first_a, db, first_b = path
    k = int(time * abs(da) + (1 - first_a * abs(da))) + int(time * abs(db) + (1 - first_b * abs(db)))
    k = min(max(k, first), last)
    part = np.float32(time - times[U(k)]) / np.float32(max(times[U(k + 1)] - times[U(k)], 1e-30))
    return k, min(max(part, np.float32(0)), np.float32(1))


@inlined
def _set_lengths(lengths: Floats, ray: Floats, first: int, path: tuple[float, ...], mm: Floats) -> None:
    """Of a sheet's rays from `first` on, in mm a unit of time."""
    flat = np.float32((path[0] * mm[0]) ** 2 + (path[2] * mm[1]) ** 2)
    lowest, step = np.float32((ray[2, 2] + first * ray[1, 2]) * mm[2]), np.float32(ray[1, 2] * mm[2])
    for j in range(len(lengths)):
        rise = lowest + np.float32(np.int32(j)) * step
        lengths[j] = math.sqrt(flat + rise * rise)


@kernel
def project_sheets(
    values: Floats,
    shape: tuple[int, int, int],
    radius: float,
    rays: Floats,
    mm: Floats,
    bounds: Floats,
    out: Floats,
    along: int,
    across: int,
    found: Any,
) -> None:
    """A sheet keeps a running integral for every layer, and a ray needs one difference at each crossing.

    `values` are floats of that `shape`, or as many bits. They are zero beyond `radius` from the middle.
    """
    clocks, layers, firsts, places, moments = found
    size_a, size_b, padded = shape
    times, cells = np.empty(size_a + size_b + 1), np.empty(size_a + size_b, np.int64)
    pitch = padded + 2 * RUN  # Layer k is column k + RUN, between empty layers.
    sums = aligned_zeros(0)
    totals, lengths = np.zeros(layers.shape[2], np.float32), np.empty(layers.shape[2], np.float32)
    # Neighbouring views cross nearly the same voxels, so they take turns while those are in the cache.
    for i in range(bounds[:, 0, 0].min(), bounds[:, 0, 1].max()):
        for view in range(len(rays)):
            ray, first, last = rays[view], bounds[view, 1, 0], bounds[view, 1, 1] - bounds[view, 1, 0] - 1
            count, path = trace_sheet(ray, i, shape, radius, times, cells)
            if not count or last < 0 or not bounds[view, 0, 0] <= i < bounds[view, 0, 1]:
                continue
            if (count + 2) * pitch > len(sums):
                sums = aligned_zeros((min(2 * count, len(times)) + 2) * pitch)
            early, late = _periods(clocks[view], times[0], times[count])
            begin, end = layers[view, early], layers[view, late]
            bottom = max(min(begin[0], begin[last], end[0], end[last]) - 1, 0) // RUN * RUN
            top = min(max(begin[0], begin[last], end[0], end[last]), padded)
            # The first row of `sums` stays empty, and row n + 1 is the integral up to cell `start + n`.
            start = row = 0
            for period in range(early, late, _PERIODS_AT_ONCE):
                until, final = min(period + _PERIODS_AT_ONCE, late), count - 1
                if until < late:
                    final = _cell_at(clocks[view, 0] + until / clocks[view, 1], times, start, final, path)[0]
                rows, span, layer = (row + RUN, pitch + RUN, pitch), (start, final + 1), bottom
                while top - layer > 3 * RUN:
                    accumulate_4(sums, rows, values, layer, cells, times, span)
                    layer += 4 * RUN
                if top - layer > RUN:
                    accumulate_2(sums, rows, values, layer, cells, times, span)
                    layer += 2 * RUN
                if top > layer:
                    accumulate_1(sums, rows, values, layer, cells, times, span)
                for crossing in range(firsts[view, period], firsts[view, until]):
                    k, part = _cell_at(moments[U(crossing)], times, start, final, path)
                    at = (k - start + 1) * pitch + RUN - 1
                    left, entered = at + places[U(crossing), 1], at + places[U(crossing), 2]
                    before = sums[U(left)] - sums[U(entered)]
                    after = sums[U(left + pitch)] - sums[U(entered + pitch)]
                    totals[places[U(crossing), 0]] += before + part * (after - before)
                start, row = final, (final - start + 1) * pitch
            _set_lengths(lengths[: last + 1], ray, first, path, mm)
            for j in range(last + 1):
                total = totals[j] + sums[U(row + pitch + RUN - 1 + end[j])]
                out[view, U(i * along + (first + j) * across)] += total * lengths[j]
                totals[j] = 0


@kernel
def spread_sheets(
    values: Floats,
    weights: Floats | None,
    bottom: int,
    top: int,
    rays: Floats,
    mm: Floats,
    bounds: Floats,
    scan: Floats,
    along: int,
    across: int,
    found: Any,
) -> None:
    """The transpose of `project_sheets`, for the layers from `bottom`, a multiple of LANES, to `top`. The
    `rays` and their crossings count layers from `bottom`.

    Each layer takes up the values of the rays that are in it, at a rate that steps where a ray enters or
    leaves. The lanes beyond the volume's last layer get no meaning. `weights` take up a scan of ones on the
    way, through the second half of each row of rates.
    """
    clocks, layers, firsts, places, moments = found
    size_a, size_b, _ = values.shape
    times, cells = np.empty(size_a + size_b + 1), np.empty(size_a + size_b, np.int64)
    half = ((top - bottom + LANES - 1) // LANES + 1) * LANES
    pitch = half if weights is None else 2 * half
    steps, rates = np.zeros((0, pitch), np.float32), np.empty(pitch, np.float32)
    carried = np.empty((2, layers.shape[2]), np.float32)
    for i in range(bounds[:, 0, 0].min(), bounds[:, 0, 1].max()):
        for view in range(len(rays)):
            ray, first = rays[view], bounds[view, 1, 0]
            count, path = trace_sheet(ray, i, values.shape, float(size_a + size_b), times, cells)
            if not count or not bounds[view, 0, 0] <= i < bounds[view, 0, 1]:
                continue
            if count >= len(steps):
                steps = np.zeros((min(2 * count, len(times)), pitch), np.float32)
            early, late = _periods(clocks[view], times[0], times[count])
            begin, kinds = layers[view, early], 1 if weights is None else 2
            _set_lengths(carried[1], ray, first, path, mm)
            rates[:] = 0
            for j in range(bounds[view, 1, 1] - first):
                carried[0, j] = carried[1, j] * scan[view, U(i * along + (first + j) * across)]
                for kind in range(kinds if begin[j] else 0):
                    rates[U(kind * half + begin[j] - 1)] += carried[kind, j]
            for crossing in range(firsts[view, early], firsts[view, late]):
                k, part = _cell_at(moments[U(crossing)], times, 0, count - 1, path)
                j, left, entered = places[U(crossing), 0], places[U(crossing), 1], places[U(crossing), 2]
                for kind in range(kinds):
                    rise = carried[kind, j] if entered > left else -carried[kind, j]
                    above = U(kind * half + min(left, entered))
                    steps[U(k), above] += rise - rise * part
                    steps[U(k + 1), above] += rise * part
            for k in range(count):
                duration, cell = np.float32(times[k + 1] - times[k]), cells[k] + bottom
                for layer in range(0, half - LANES, LANES):
                    spread_rates(values, cell + layer, rates, layer, steps, k * pitch, duration)
                    if weights is not None:
                        spread_rates(weights, cell + layer, rates, half + layer, steps, k * pitch, duration)
                steps[k, half - LANES] = steps[k, pitch - LANES] = 0
            steps[count] = 0
