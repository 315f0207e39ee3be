"""Folding regions and weighing their octants in one compiled pass, which suits a few channels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from breastiq.base.jit import kernel
from breastiq.stats.scores import Floats

_COMPILED_TYPES = (np.float32, np.float64, np.int16, np.uint16)
_CACHE_LINE, _RUN = 64, 512


def compiled_products(weights: Floats, chunk: NDArray[Any]) -> Floats:
    regions = np.ascontiguousarray(
        chunk, chunk.dtype if chunk.dtype in _COMPILED_TYPES else np.float64
    ).view()
    regions.flags.writeable = False  # One compiled version then serves every array of a type.
    outputs = np.empty((len(regions), len(weights)))
    _project(regions, weights, outputs)
    return outputs


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for a cache line, without waiting for it. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        # For reading, into the second-level cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.intp), generate


@kernel
def _fetch(address: int, size: int) -> int:
    """Ask for `size` bytes, and return where they end."""
    for offset in range(0, size, _CACHE_LINE):
        _prefetch(address + offset)
    return address + size


@kernel
def _project(regions: NDArray[Any], weights: Floats, outputs: Floats) -> None:
    """Memory takes as long as the arithmetic, so each stage fetches a third of the next region as it goes."""
    side, third = regions.shape[1], regions.strides[0] // 3
    half = (side + 1) // 2
    line, quadrant, octant = np.empty(side), np.empty((half, half + 1)), np.empty(weights.shape[1])
    for n in range(len(regions)):
        following = np.intp(regions.ctypes.data) + (n + 1) * regions.strides[0]
        _fold_quadrants(regions[n], line, quadrant, following, third)
        _fold_diagonal(quadrant, octant, following + third, third)
        _weigh(octant, weights, outputs[n], following + 2 * third, third)


@kernel
def _fold_quadrants(region: NDArray[Any], line: Floats, quadrant: Floats, ahead: int, size: int) -> None:
    """Unsigned indices spare the check for negative ones, which would stop the loops vectorising."""
    half, side, last = np.uintp(len(quadrant)), np.uintp(len(line)), np.uintp(len(line) - 1)
    step = size // len(quadrant)
    for row in range(half):
        ahead = _fetch(ahead, step)
        for column in range(side):
            line[column] = np.float64(region[row, column]) + np.float64(region[last - row, column])
        for column in range(half):
            quadrant[row, column] = line[column] + line[last - column]


@kernel
def _fold_diagonal(quadrant: Floats, octant: Floats, ahead: int, size: int) -> None:
    start, step = np.uintp(0), size // len(quadrant)
    for row in range(np.uintp(len(quadrant))):
        ahead = _fetch(ahead, step)
        for column in range(row + np.uintp(1)):
            octant[start + column] = quadrant[row, column] + quadrant[column, row]
        start += row + np.uintp(1)


@kernel
def _weigh(octant: Floats, weights: Floats, outputs: Floats, ahead: int, size: int) -> None:
    step = size // (len(weights) * -(-len(octant) // _RUN))
    for channel in range(len(weights)):
        total = 0.0
        for start in range(0, len(octant), _RUN):
            ahead = _fetch(ahead, step)
            for index in range(np.uintp(start), np.uintp(min(start + _RUN, len(octant)))):
                total += octant[index] * weights[channel, index]
        outputs[channel] = total
