"""The kernels of an exposure. Each works a row at a time, in loops that vectorise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import inlined, kernel
from breastiq.physics.elementary import exp2, log, sine_cosine

Array = NDArray[Any]
F, U = np.float32, np.uint32
# A kernel is given from its middle outward, with the middle tap halved, and padded to a multiple of this.
TAPS_AT_ONCE = 3


@kernel
def transmit(
    lengths: Array,
    rates: Array,
    weights: Array,
    foot: Array,
    pixels: Array,
    passing: Array,
    signal: Array,
    gain: Array,
) -> None:
    """Set each pixel's mean primary signal, and its `gain`: the variance over the signal.

    `lengths` is (layer, row, column). `rates` is (energy, 1 + layer), in powers of two: for the slabs,
    then for 1 mm of each layer. `weights` is (signal or variance, energy) beneath the source. `foot` is
    that point's row and column, and the pixel's size over the source's height. The sorted flat `pixels`
    hold details, and `passing` is (pixel, energy) the power of two that each lets through.
    """
    columns = signal.shape[1]
    secants, powers, variance = np.empty(columns, F), np.empty(columns, F), np.empty(columns, F)
    first = last = 0
    for row in range(len(signal)):
        down, line = (F(row) - foot[0]) * foot[2], signal[row]
        for column in range(columns):
            across = (F(np.int32(column)) - foot[1]) * foot[2]
            secants[column] = np.sqrt(F(1) + down * down + across * across)
            line[column] = variance[column] = 0
        first = last
        while last < len(pixels) and pixels[last] < (row + 1) * columns:
            last += 1
        for energy in range(len(rates)):
            slabs, mean, square = rates[energy, 0], weights[0, energy], weights[1, energy]
            for column in range(columns):
                powers[column] = slabs * secants[column]
            for layer in range(len(lengths)):
                rate, path = rates[energy, 1 + layer], lengths[layer, row]
                for column in range(columns):
                    powers[column] += rate * path[column]
            for detail in range(first, last):
                powers[pixels[detail] - row * columns] += passing[detail, energy]
            for column in range(columns):
                passed = exp2(powers[column])
                line[column] += mean * passed
                variance[column] += square * passed
        ratios = gain[row]
        for column in range(columns):
            ratios[column] = variance[column] / line[column]
            line[column] /= secants[column] * secants[column] * secants[column]


@kernel
def blur(image: Array, down: Array, across: Array, out: Array) -> None:
    """A sum of separable, even kernels. The edge pixels repeat."""
    columns, reach = image.shape[1], across.shape[1] - 1
    padded = np.empty(columns + 2 * reach, F)
    for row in range(len(image)):
        line = out[row]
        for column in range(columns):
            line[column] = 0
        for term in range(len(down)):
            _down(image, row, down[term], False, padded[reach : reach + columns])
            for step in range(reach):
                padded[step], padded[reach + columns + step] = padded[reach], padded[reach + columns - 1]
            _add_across(padded, across[term], line)


@kernel
def detect(
    signal: Array,
    gain: Array,
    scatter: Array,
    places: Array,
    levels: Array,
    down: Array,
    across: Array,
    keys: Array,
) -> None:
    """Add scatter to `signal`, and noise unless there are no `keys`.

    `scatter` is a coarse map, on which `places` gives the first pixel's row and column, and their step.
    `levels` is the scatter's gain and the electronic noise. The kernels colour the quantum noise. `keys`
    is the first pixel's row and column on the detector and two random words, so that a pixel's noise is
    the same in any window.
    """
    columns, reach, rows_reach = signal.shape[1], across.shape[1] - 1, down.shape[1] - 1
    upper, lower, coarse = np.zeros(columns, F), np.zeros(columns, F), -2
    quantum = np.empty((2 * rows_reach + 1, columns + 2 * reach), F)
    electronic, padded, noise = np.empty_like(quantum), np.empty(quantum.shape[1], F), np.zeros(columns, F)
    for row in range(-2 * rows_reach, len(signal)):
        if len(keys):
            slot = (row + rows_reach) % len(quantum)
            _normals(keys, row + rows_reach, -reach, quantum[slot], electronic[slot])
        if row < 0:
            continue
        place = min(max(places[0] + row * places[2], 0), len(scatter) - 1.001)
        if int(place) != coarse:
            coarse = int(place)
            _stretch(scatter[coarse], places, upper)
            _stretch(scatter[coarse + 1], places, lower)
        share, line, ratios = F(place - coarse), signal[row], gain[row]
        if not len(keys):
            for column in range(columns):
                line[column] += upper[column] + share * (lower[column] - upper[column])
            continue
        for column in range(columns):
            noise[column] = 0
        for term in range(len(down)):
            _down(quantum, row, down[term], True, padded)
            _add_across(padded, across[term], noise)
        added, scatter_gain, spread = electronic[row % len(quantum), reach:], levels[0], levels[1]
        for column in range(columns):
            scattered = upper[column] + share * (lower[column] - upper[column])
            variance = max(line[column] * ratios[column] + scattered * scatter_gain, F(0))
            line[column] += scattered + np.sqrt(variance) * noise[column] + spread * added[column]


@inlined
def _down(image: Array, row: int, taps: Array, ring: bool, out: Array) -> None:
    for column in range(len(out)):
        out[column] = 0
    for step in range(0, len(taps), TAPS_AT_ONCE):
        if taps[step]:
            one, two = _rows(image, row, step, ring), _rows(image, row, step + 1, ring)
            _add_pairs(one, two, _rows(image, row, step + 2, ring), taps[step:], out)


@inlined
def _rows(image: Array, row: int, step: int, ring: bool) -> Any:
    count = len(image)
    above = (row - step) % count if ring else max(row - step, 0)
    below = (row + step) % count if ring else min(row + step, count - 1)
    return image[above], image[below]


@inlined
def _add_across(padded: Array, taps: Array, out: Array) -> None:
    for step in range(0, len(taps), TAPS_AT_ONCE):
        left, right = len(taps) - 1 - step, len(taps) - 1 + step
        if taps[step]:
            one, two = (padded[left:], padded[right:]), (padded[left - 1 :], padded[right + 1 :])
            _add_pairs(one, two, (padded[left - 2 :], padded[right + 2 :]), taps[step:], out)


@inlined
def _add_pairs(one: Any, two: Any, three: Any, taps: Array, out: Array) -> None:
    (a, b), (c, d), (e, f), first, second, third = one, two, three, taps[0], taps[1], taps[2]
    for at in range(len(out)):
        out[at] += first * (a[at] + b[at]) + second * (c[at] + d[at]) + third * (e[at] + f[at])


@inlined
def _stretch(coarse: Array, places: Array, out: Array) -> None:
    for column in range(len(out)):
        place = min(max(places[1] + column * places[2], 0), len(coarse) - 1.001)
        left = int(place)
        out[column] = coarse[left] + (place - left) * (coarse[left + 1] - coarse[left])


@inlined
def _normals(keys: Array, row: int, first_column: int, one: Array, other: Array) -> None:
    """Two rows of independent normal values, by Box and Muller from hashes of each pixel's place."""
    start, key, second_key = U(((keys[0] + row) << 16) + keys[1] + first_column), U(keys[2]), U(keys[3])
    for column in range(len(one)):
        mixed = hashed(U(U(start + U(column)) ^ key))
        length, turn = hashed(U(mixed + second_key)), hashed(U(mixed ^ U(second_key * U(0x9E3779B1) + U(1))))
        radius = np.sqrt(max(F(-2) * log((F(np.int32(length >> U(1))) + F(0.5)) * F(2.0**-31)), F(0)))
        # Half a turn, and the spare bit of `length` for the other half.
        sine, cosine = sine_cosine(F(np.int32(turn)) * F(np.pi * 2.0**-32))
        one[column] = radius * sine
        other[column] = radius * (cosine if length & U(1) else -cosine)


@inlined
def hashed(bits: np.uint32) -> np.uint32:
    """Wellons's lowbias32."""
    bits = U(U(bits ^ (bits >> U(16))) * U(0x7FEB352D))
    bits = U(U(bits ^ (bits >> U(15))) * U(0x846CA68B))
    return U(bits ^ (bits >> U(16)))
