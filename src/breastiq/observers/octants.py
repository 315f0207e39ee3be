"""Round channels need only the sum of a region's eight mirror images: an eighth of the products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.threads import blocks
from breastiq.stats.scores import Codes, Floats

_CACHED_PIXELS = 2**18


def is_round(images: Floats) -> bool:
    """Whether square images keep the square's symmetries. One generic mixture of them speaks for all."""
    if images.ndim != 3 or images.shape[1] != images.shape[2]:
        return False
    flat = images.reshape(len(images), -1)
    norms = np.sqrt(np.vecdot(flat, flat))
    mixture = np.tensordot(np.sqrt(np.arange(2, len(images) + 2) + np.pi) / (norms + 1e-300), images, 1)
    return all(np.abs(mixture - other).max() < 1e-13 for other in (mixture[::-1], mixture.T))


def octant_projection(images: Floats, *, compiled: bool) -> Callable[[NDArray[Any]], Floats]:
    """A function from regions (n, side, side) to their inner products with round `images`."""
    side = images.shape[-1]
    rows, columns = np.tril_indices((side + 1) // 2)
    # A pixel on a mirror line is summed more than once.
    repeats = (1 + (rows == columns)) * (1 + (2 * rows == side - 1)) * (1 + (2 * columns == side - 1))
    weights = images.reshape(len(images), -1).take(rows * side + columns, axis=1) / repeats
    if not compiled:
        return partial(_products, weights, rows, columns)
    from breastiq.observers.octant_kernel import compiled_products

    return partial(compiled_products, weights)


@np.errstate(invalid="ignore", over="ignore")
def _products(weights: Floats, rows: Codes, columns: Codes, regions: NDArray[Any]) -> Floats:
    half = (regions.shape[1] + 1) // 2
    octants = np.empty((len(regions), len(rows)))
    for run in blocks(len(regions), max(_CACHED_PIXELS // regions[0].size, 1)):
        upper = np.add(regions[run, :half], regions[run, : -half - 1 : -1], dtype=np.float64)
        quadrant = (upper[..., :half] + upper[..., : -half - 1 : -1]).reshape(len(upper), -1)
        np.add(quadrant.take(rows * half + columns, 1), quadrant.take(columns * half + rows, 1), octants[run])
    return octants @ weights.T
