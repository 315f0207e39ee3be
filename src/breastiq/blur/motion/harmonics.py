"""A tile's log power spectrum as angular harmonics on rings, which a rotation only shifts in phase.

Logarithms are averaged over tiles, so that one calcification cannot dominate.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from breastiq.spectra.power import Periodogram

ORDERS = np.arange(0, 26, 2)
"""A power spectrum has only even harmonics. The highest resolves the ridge that 2 mm of motion leaves."""

_LOWEST_BIN, _LOWEST_PER_MM, _HIGHEST_PER_MM = 2.5, 0.28, 5.5
_RING_GROWTH = 1.13
# The log of a periodogram has variance pi²/6. The window and the tiles' overlap make samples share a little.
_SAMPLE_VARIANCE = np.pi**2 / 6 * 1.32


class Harmonics:
    """Least-squares harmonics on each ring. Coefficients have shape (..., 2, orders, rings): cosine, sine.

    `samples` index the flattened half plane, each with its `radius` in cycles/mm and its `angle`.
    `tile_cm2` is the area that each of the half-overlapping tiles stands for.
    `variance` (orders, rings) is a coefficient's counting variance for each tile of a mean, and `resolved`
    is false where a ring has too few samples for an order.
    Angles run from the column axis toward the row axis.
    """

    def __init__(self, periodogram: Periodogram) -> None:
        down, across = np.broadcast_arrays(*periodogram.frequencies())
        self.periodogram = periodogram
        self.bin_per_mm = float(max(down[1, 0], across[0, 1]))
        self.tile_cm2 = float(np.prod(periodogram.shape) * np.prod(periodogram.spacing_mm) / 400)
        radius = np.hypot(down, across).ravel()
        edges = _ring_edges(self.bin_per_mm, 0.5 / max(periodogram.spacing_mm))
        distinct = ((across > 0) | (down > 0)).ravel()
        kept = np.flatnonzero(distinct & (radius >= edges[0]) & (radius < edges[-1]))
        self.samples = kept[np.argsort(radius[kept], kind="stable")]
        bounds = np.searchsorted(radius[self.samples], edges)
        self._rings = [slice(*pair) for pair in pairwise(bounds)]
        radius, angle = radius[self.samples], np.arctan2(down, across).ravel()[self.samples]
        self.frequency = np.array([np.exp(np.log(radius[ring]).mean()) for ring in self._rings])
        self.radius, self.angle = radius, angle
        self._solvers = [_solver(radius[ring], angle[ring], self.bin_per_mm) for ring in self._rings]
        squares = np.stack([(solver**2).sum(axis=0).reshape(2, -1) for solver in self._solvers], axis=-1)
        self.variance = _SAMPLE_VARIANCE * squares.max(axis=0)
        self.resolved = self.variance > 0

    def of(self, log_power: NDArray[np.float32]) -> NDArray[np.float32]:
        """The harmonics of log spectra (n, samples), taken at `samples` of the flattened half plane."""
        rings = [log_power[:, ring] @ solver for ring, solver in zip(self._rings, self._solvers, strict=True)]
        return np.stack(rings, axis=-1).reshape(len(log_power), 2, len(ORDERS), len(rings))

    def picture(self, log_power: NDArray[np.float32]) -> NDArray[np.float32]:
        """A log spectrum (samples,) less its radial mean, on the full plane. NaN lies outside the rings."""
        rows, columns = self.periodogram.shape
        radial = [log_power[ring].mean() for ring in self._rings]
        half = np.full((rows, columns // 2 + 1), np.nan, np.float32)
        half.flat[self.samples] = log_power - np.interp(np.log(self.radius), np.log(self.frequency), radial)
        half[rows // 2 + 1 :, 0] = half[(rows - 1) // 2 : 0 : -1, 0]
        return self.periodogram.full_plane(half)


def _ring_edges(bin_per_mm: float, nyquist_per_mm: float) -> NDArray[np.float64]:
    highest = min(_HIGHEST_PER_MM, 0.98 * nyquist_per_mm)
    edges = [max(_LOWEST_BIN * bin_per_mm, _LOWEST_PER_MM)]
    while (edge := max(edges[-1] + bin_per_mm, edges[-1] * _RING_GROWTH)) < highest:
        edges.append(edge)
    return np.array([*edges[:-1], highest])


def _solver(
    radius: NDArray[np.float64], angle: NDArray[np.float64], bin_per_mm: float
) -> NDArray[np.float32]:
    """The matrix (samples, 2 * orders) from one ring's log power to its harmonics."""
    resolved = min(1.7 * radius.mean() / bin_per_mm, 0.6 * len(radius)) >= ORDERS
    used = np.concatenate([resolved, resolved & (ORDERS > 0)])
    phase = angle[:, None] * ORDERS
    # The slope across the ring is fitted too, or the square grid would turn it into a fourth harmonic.
    slope = np.log(radius) - np.log(radius).mean()
    design = np.column_stack([np.hstack([np.cos(phase), np.sin(phase)])[:, used], slope])
    solver = np.zeros((len(radius), len(used)), np.float32)
    solver[:, used] = np.linalg.solve(design.T @ design + 1e-9 * np.eye(design.shape[1]), design.T)[:-1].T
    return solver
