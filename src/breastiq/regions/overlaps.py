"""Finding regions that were cut from one image a few pixels apart, in any mirror and on any grey scale.

Such regions hold the same specks of noise. Each is marked by its sharpest specks, and a mark is a hash of the
pixels about one, so matching takes a sort and no comparison of every pair.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.seeds import generator
from breastiq.regions.planes import middle_planes

Marks = NDArray[np.int64]
"""(regions, marks, 3): a hash, which is 0 where the image is too plain, and its place in half pixels."""
_BLOCKS, _REACH = 4, 3
_LEVELS, _FEWEST_LEVELS = 1021.3, 6
# Regions further apart than this share of their side teach an observer little of each other.
_MOST_SHIFT = 0.25
# A mark that more than this share of a class bears is a lesion or a pattern, not a background.
_MOST_BEARERS = 0.26
_NEIGHBOURS = 8


def marks(regions: NDArray[Any]) -> Marks:
    """The marks of each region's middle plane."""
    planes = middle_planes(regions)
    if min(planes.shape[1:]) < 2 * (_REACH + _BLOCKS):
        return np.zeros((len(planes), 0, 3), np.int64)
    rows, columns = _specks(planes)
    windows = np.lib.stride_tricks.sliding_window_view(planes, (2 * _REACH + 1,) * 2, (1, 2))
    about = windows[np.arange(len(planes))[:, None], rows - _REACH, columns - _REACH].astype(np.float64)
    about = np.nan_to_num(about.reshape(*rows.shape, -1), posinf=0, neginf=0)
    about -= about.min(axis=-1, keepdims=True)
    levels = np.floor(about / (about.max(axis=-1, keepdims=True) + 1e-300) * _LEVELS + 0.25)
    varied = np.count_nonzero(np.diff(np.sort(levels)), axis=-1) >= _FEWEST_LEVELS
    # Small enough that every sum is exact.
    weights = generator(0, "marks").integers(2**36, size=windows.shape[-2:]).astype(np.float64)
    mirrors = [(down, across, turn) for down in (1, -1) for across in (1, -1) for turn in (False, True)]
    hashes = levels @ np.array([(weights.T if t else weights)[::d, ::a].ravel() for d, a, t in mirrors]).T
    # The mirror with the least hash is the same view of the speck in every region, and so of its place.
    down, across, turn = np.moveaxis(np.array(mirrors)[hashes.argmin(axis=-1)], -1, 0)
    place = np.array([down * (2 * rows + 1 - planes.shape[1]), across * (2 * columns + 1 - planes.shape[2])])
    return np.dstack([hashes.min(axis=-1) * varied, *np.where(turn, place[::-1], place)]).astype(np.int64)


def overlapping(present: Marks, absent: Marks, side: int) -> NDArray[np.intp]:
    """Pairs of regions that bear one mark at nearly one place, numbered through both classes."""
    found = np.concatenate([present, absent])
    regions, found = np.repeat(np.arange(len(found)), found.shape[1]), found.reshape(-1, 3)
    _, kinds, bearers = np.unique(found[:, 0], return_inverse=True, return_counts=True)
    most = max(_MOST_BEARERS * min(len(present), len(absent)), 2)
    shared = np.flatnonzero((found[:, 0] != 0) & (bearers[kinds] > 1) & (bearers[kinds] <= most))
    shared = shared[np.lexsort(found[shared].T[::-1])]
    pairs = []
    for lag in range(1, _NEIGHBOURS + 1):
        one, other = shared[:-lag], shared[lag:]
        apart = np.abs(found[one] - found[other])
        near = (apart[:, 0] == 0) & (apart[:, 1:].max(axis=1) <= 2 * _MOST_SHIFT * side)
        pairs.append(np.column_stack([regions[one], regions[other]])[near & (regions[one] != regions[other])])
    return np.concatenate(pairs)


@np.errstate(invalid="ignore", over="ignore")
def _specks(planes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row and column, in each block, of the pixel that most exceeds its four neighbours."""
    values = planes.astype(np.promote_types(planes.dtype, np.float32), copy=False)
    high, wide = ((size - 2 * _REACH) // _BLOCKS for size in planes.shape[1:])

    def moved(down: int, across: int) -> NDArray[Any]:
        return values[:, _REACH + down :, _REACH + across :][:, : high * _BLOCKS, : wide * _BLOCKS]

    excess = 4 * moved(0, 0)
    for step in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        excess -= moved(*step)
    blocks = (
        excess.reshape(-1, _BLOCKS, high, _BLOCKS, wide).swapaxes(2, 3).reshape(-1, _BLOCKS**2, high * wide)
    )
    rows, columns = np.divmod(blocks.argmax(axis=-1), wide)
    down, across = np.divmod(np.arange(_BLOCKS**2), _BLOCKS)
    return _REACH + down * high + rows, _REACH + across * wide + columns
