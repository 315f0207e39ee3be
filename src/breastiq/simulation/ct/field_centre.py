"""The central cube of a large power-law field, without the large transform."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from breastiq.base.jit import kernel
from breastiq.physics.elementary import F, log, sine_cosine
from breastiq.simulation.fields import coefficient_scale, multiplicity

# The fine part has no power on scales much longer than this, so it hardly correlates across a margin so wide.
MARGIN_VOXELS = 16
_ROUNDING = 1e-7


class FieldCentre:
    """Draws `size`^3 voxels of a periodic field, `period` voxels wide, whose power is `f ** -exponent`.

    The power is split smoothly between two independent fields. The coarse one holds the few low
    frequencies of the large grid, and is summed at the wanted voxels alone. The fine one holds the rest,
    on a grid just larger than the cube. `f` is in cycles/voxel, and the large field's mean is 0: Han 2018
    gives it a value, but a constant cannot change a threshold by rank.
    """

    def __init__(self, size: int, period: int, exponent: float) -> None:
        self.size, self.fine_size = size, fft.next_fast_len(size + MARGIN_VOXELS, real=True)
        # The power is even along each axis, so one octant is worked out, and mirrored.
        octant = np.ix_(*[fft.rfftfreq(self.fine_size).astype(np.float32)] * 3)
        fine_power, index = _power(octant, exponent, coarse=False), np.arange(self.fine_size)
        fine = np.sqrt(fine_power / self.fine_size**3) * coefficient_scale(self.fine_size)
        fine = fine.astype(np.float32)[np.ix_(*[np.minimum(index, self.fine_size - index)] * 2)]

        reach = period // MARGIN_VOXELS
        whole, half = np.arange(-reach, reach + 1) / period, np.arange(reach + 1) / period
        coarse_power = _power(
            np.meshgrid(whole, whole, half, indexing="ij", sparse=True), exponent, coarse=True
        )
        # The real part of one wave stands for that wave and its mirror image.
        coarse = np.sqrt(coarse_power * multiplicity(2 * reach + 1) / period**3)
        waves = np.exp(2j * math.pi * np.outer(np.arange(size), whole))
        # Over so short a stretch the slow waves are far from independent, and a few real shapes span them.
        shapes, sizes, _ = np.linalg.svd(waves.view(np.float64), full_matrices=False)
        shapes = shapes[:, sizes > _ROUNDING * sizes[0]]

        self._fine, self._coarse, self._shapes = (
            a.astype(np.float32, order="C") for a in (fine, coarse, shapes)
        )
        self._waves = (shapes.T @ waves).astype(np.complex64)

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        """One float32 cube."""
        field = self._coarse_part(_coefficients(self._coarse, rng))
        field += self._fine_part(_coefficients(self._fine, rng))
        return field

    def _coarse_part(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        waves, shapes = self._waves, self._shapes
        halves = waves[:, -coefficients.shape[2] :]
        amounts = ((waves @ np.tensordot(waves, coefficients, axes=1)) @ halves.T).real
        lines = (shapes @ np.tensordot(shapes, amounts, axes=1)).reshape(self.size**2, -1)
        return (lines @ shapes.T).reshape((self.size,) * 3)

    def _fine_part(self, coefficients: NDArray[Any]) -> NDArray[Any]:
        """Each axis is cropped as soon as it is transformed."""
        size = self.size
        planes = fft.ifft(coefficients, axis=0, norm="forward", overwrite_x=True)[:size]
        lines = fft.ifft(planes, axis=1, norm="forward", overwrite_x=True)[:, :size]
        return fft.irfft(lines, self.fine_size, norm="forward")[..., :size]


def _coefficients(deviation: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Those of `fields.random_coefficients`, which is slower but spares small jobs the loading of Numba."""
    bits = rng.bit_generator.random_raw(deviation.size).view(np.uint32)
    coefficients = np.empty(deviation.shape, np.complex64)
    _box_muller(
        bits[: deviation.size], bits[deviation.size :], deviation.ravel(), coefficients.ravel().view(F)
    )
    return coefficients


@kernel
def _box_muller(
    lengths: NDArray[Any], turns: NDArray[Any], deviation: NDArray[Any], out: NDArray[Any]
) -> None:
    for index in range(len(deviation)):
        uniform = F(1) - F(np.int32(lengths[index] >> np.uint32(8))) * F(2.0**-24)
        radius = deviation[index] * np.sqrt(max(F(-2) * log(uniform), F(0)))
        # Half of the angle is a quarter turn more than this one.
        sine, cosine = sine_cosine(
            (F(np.int32(turns[index] >> np.uint32(8))) * F(2.0**-24) - F(0.5)) * F(np.pi)
        )
        out[2 * index] = radius * (sine * sine - cosine * cosine)
        out[2 * index + 1] = radius * F(-2) * sine * cosine


def _power(frequencies: Any, exponent: float, *, coarse: bool) -> NDArray[np.float64]:
    radius = np.sqrt(sum(np.asarray(axis, np.float64) ** 2 for axis in frequencies))
    fine_share = np.sin(np.minimum(radius * MARGIN_VOXELS, 1) ** 2 * math.pi / 2) ** 2
    power = np.power(radius, -exponent, where=radius > 0, out=np.zeros_like(radius))
    return power * (1 - fine_share if coarse else fine_share)
