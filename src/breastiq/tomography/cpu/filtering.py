"""Filtering detector lines at given positions alone.

Each view has its own small matrix, so a few of its rows are made at a time and used while in the cache.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.tomography.cpu.lanes import LANES, WIDE, aligned_zeros, set_products

Floats = NDArray[Any]


@kernel
def filter_at(matrices: Floats, positions: Floats, lines: Floats, first: int, out: Floats) -> None:
    """Set `out` (filter, position, view from `first` on, across) from `lines` (view, along, across).

    `matrices` (filter, sample, along) are interpolated at `positions` (view, position), and are zero beyond
    their ends.
    """
    (filters, samples, length), (views, count), across = matrices.shape, positions.shape, lines.shape[2]
    pitch = (across + WIDE - 1) // WIDE * WIDE
    columns, products = aligned_zeros(length * pitch), aligned_zeros(LANES * pitch)
    taps = aligned_zeros(LANES * length)
    for view in range(views):
        for pixel in range(length):
            for column in range(across):
                columns[np.uint64(pixel * pitch + column)] = lines[view, pixel, column]
        for step in range(filters * ((count + LANES - 1) // LANES)):
            index, top = step % filters, step // filters * LANES
            for row in range(min(LANES, count - top)):
                sample = math.floor(positions[view, top + row])
                part = positions[view, top + row] - sample
                near = np.float32(1 - part if 0 <= sample < samples else 0.0)
                far = np.float32(part if 0 <= sample + 1 < samples else 0.0)
                one, other = min(max(sample, 0), samples - 1), min(max(sample + 1, 0), samples - 1)
                for pixel in range(length):
                    tap = near * matrices[index, one, pixel] + far * matrices[index, other, pixel]
                    taps[np.uint64(row * length + pixel)] = tap
            for column in range(0, pitch, WIDE):
                set_products(products, taps, length, columns, column, pitch)
            for row in range(min(LANES, count - top)):
                for column in range(across):
                    out[index, top + row, first + view, column] = products[np.uint64(row * pitch + column)]
