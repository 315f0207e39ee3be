"""Filtering detector lines at given positions alone.

Each view may have its own positions, so a few rows of its matrix are made at a time and used from the cache.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.tomography.cpu.lanes import ROWS, STRIP, aligned_zeros, set_products

Floats = NDArray[Any]


@kernel
def filter_at(
    matrices: Floats, positions: Floats, lines: Floats, width: int, first: int, out: Floats
) -> None:
    """Set `out` (filter, position, line from `first` on) from `lines` (line, pixel), in groups of `width`.

    `matrices` (filter, sample, pixel) are interpolated at `positions` (group, position), and are zero beyond
    their ends.
    """
    (filters, samples, length), (groups, count) = matrices.shape, positions.shape
    pitch = (width + STRIP - 1) // STRIP * STRIP
    columns, products = aligned_zeros(length * pitch), aligned_zeros(ROWS * pitch)
    taps = aligned_zeros(ROWS * length)
    for group in range(groups):
        own = lines[group * width : (group + 1) * width]
        for left in range(0, len(own), STRIP):
            strip = own[left : left + STRIP]
            for pixel in range(length):
                for column in range(len(strip)):
                    columns[np.uint64(left * length + pixel * STRIP + column)] = strip[column, pixel]
        for step in range(filters * ((count + ROWS - 1) // ROWS)):
            index, top = step % filters, step // filters * ROWS
            for row in range(min(ROWS, count - top)):
                sample = math.floor(positions[group, top + row])
                part = positions[group, top + row] - sample
                near = np.float32(1 - part if 0 <= sample < samples else 0.0)
                far = np.float32(part if 0 <= sample + 1 < samples else 0.0)
                one, other = min(max(sample, 0), samples - 1), min(max(sample + 1, 0), samples - 1)
                for pixel in range(length):
                    tap = near * matrices[index, one, pixel] + far * matrices[index, other, pixel]
                    taps[np.uint64(row * length + pixel)] = tap
            for column in range(0, len(own), STRIP):
                set_products(products, column, pitch, taps, length, columns, column * length)
            for row in range(min(ROWS, count - top)):
                to = out[index, top + row, first + group * width :]
                for column in range(len(own)):
                    to[column] = products[np.uint64(row * pitch + column)]
