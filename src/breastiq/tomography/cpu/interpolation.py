"""Linear interpolation between the rows of a matrix."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.jit import kernel


@kernel
def interpolate_rows(matrix: NDArray[Any], positions: NDArray[Any], out: NDArray[Any]) -> None:
    """Each row of `out` is `matrix` at that position. The rows beyond its ends are zero."""
    last = len(matrix) - 1
    for index in range(len(positions)):
        row = math.floor(positions[index])
        part = positions[index] - row
        near = np.float32(1 - part if 0 <= row <= last else 0.0)
        far = np.float32(part if -1 <= row < last else 0.0)
        one, other, to = matrix[min(max(row, 0), last)], matrix[min(max(row + 1, 0), last)], out[index]
        for column in range(len(to)):
            to[column] = near * one[column] + far * other[column]
