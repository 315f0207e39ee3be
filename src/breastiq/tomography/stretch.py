"""Filtering a short stretch of a long line.

Pixels outside the stretch reach it only through a few smooth shapes, which a random sketch finds (Halko,
Martinsson and Tropp 2011). Their amounts stand for those pixels, to the rounding of single precision.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.seeds import generator
from breastiq.base.threads import one_blas_thread

Floats = NDArray[Any]
_SKETCH, _MOST_SHAPES = 64, 48
_ROUNDING = 1e-7  # Of the largest tap.


class Stretch:
    """`matrices` (filter, sample from `first` on, input) give the wanted `samples` from `inputs(lines)`.

    `whole` (filter, sample, pixel) serves as it is if little would be saved. `near` are the stretch's pixels.
    """

    @one_blas_thread()
    def __init__(self, whole: Floats, samples: range, near: slice) -> None:
        self.matrices, self.first, self._near = whole, 0, near
        self._shapes: Floats | None = None
        length, own = whole.shape[2], whole[:, samples.start : samples.stop]
        if length - len(range(length)[near]) <= _MOST_SHAPES:
            return
        rows = own.reshape(-1, length)
        sketch = generator(0).standard_normal((_SKETCH, len(rows))) @ rows / math.sqrt(_SKETCH * len(rows))
        # What the sketch misses would add up over a thick object's broad shadow, so a parabola is kept whole.
        parabola = np.linspace(-1, 1, length) ** np.arange(3)[:, None]
        sketch = np.concatenate([sketch, np.abs(rows).max() * parabola])
        sketch[:, near] = 0
        _, sizes, shapes = np.linalg.svd(sketch, full_matrices=False)
        shapes = shapes[sizes > _ROUNDING * np.abs(rows).max()]
        if len(shapes) <= _MOST_SHAPES:
            self._shapes = shapes.T.astype(np.float32, order="C")
            self.matrices, self.first = self.inputs(own), samples.start

    def inputs(self, lines: Floats) -> Floats:
        """From (..., pixel)."""
        if self._shapes is not None:
            near, shapes = self._near, self._shapes
            far = lines[..., : near.start] @ shapes[: near.start]
            far += lines[..., near.stop :] @ shapes[near.stop :]
            lines = np.concatenate([lines[..., near], far], axis=-1)
        return np.ascontiguousarray(lines)
