"""Seeded Gaussian random fields with a power-law spectrum."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from breastiq.base.errors import InputError
from breastiq.base.threads import blocks, thread_count

_CACHED_VALUES = 2**16


def power_law_field(
    shape: Sequence[int],
    spacing_mm: float | Sequence[float],
    exponent: float,
    rng: np.random.Generator,
    *,
    stretch: float = 1.0,
    direction_deg: float = 0.0,
    knee_per_mm: float = 0.0,
) -> NDArray[np.float32]:
    """A Gaussian field whose power falls as `(f**2 + knee_per_mm**2) ** (-exponent / 2)`.

    The mean is 0 and the expected variance 1. `stretch` lengthens structures along `direction_deg` in the
    last two axes (0 is toward a higher column, 90 toward a higher row). The field is periodic: opposite
    edges match, so crop it where that matters. Mammograms have an exponent near 3 (Burgess 2001).
    """
    spacing = np.broadcast_to(np.asarray(spacing_mm, dtype=float), len(shape))
    if len(shape) < 2 or min(shape) < 1 or math.prod(shape) < 2:
        raise InputError(f"A field needs two or more axes and two or more samples, not shape {tuple(shape)}.")
    if not (np.all(spacing > 0) and stretch > 0 and 0 <= exponent <= 8):
        raise InputError("A field needs a positive spacing and stretch, and an exponent from 0 to 8.")
    # In units of the lowest frequency, steep spectra stay within the range of float32.
    extent_mm = float(max(spacing * shape))
    *outer, rows, columns = half_grid(shape, spacing / extent_mm)
    cos, sin = math.cos(math.radians(direction_deg)), math.sin(math.radians(direction_deg))
    squared = (stretch * (columns * cos + rows * sin)) ** 2 + (rows * cos - columns * sin) ** 2
    squared = squared + sum(axis**2 for axis in outer) + np.float32((knee_per_mm * extent_mm) ** 2)
    squared.flat[0] = 1
    amplitude = squared ** np.float32(-exponent / 4)
    amplitude.flat[0] = 0
    power = (amplitude**2).reshape(-1, amplitude.shape[-1]).sum(axis=0, dtype=np.float64)
    amplitude /= np.float32(math.sqrt(power @ multiplicity(shape[-1]) / math.prod(shape)))
    return gaussian_field(amplitude, shape, rng)


def gaussian_field(
    amplitude: NDArray[np.float32], shape: Sequence[int], rng: np.random.Generator
) -> NDArray[np.float32]:
    """White noise of variance 1 filtered by `amplitude`, which lies on the half grid of `rfftn`.

    The noise is drawn as its own transform, which saves the forward one.
    """
    spectrum = random_coefficients(amplitude * coefficient_scale(shape[-1]), rng)
    return fft.irfftn(spectrum, s=tuple(shape), norm="ortho", overwrite_x=True, workers=thread_count())


def random_coefficients(deviation: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Complex Gaussians whose parts have that standard deviation.

    Box and Muller's transform vectorises, so it is twice as fast as drawing normals.
    """
    radii = rng.random(deviation.size, dtype=np.float32)
    coefficients, deviations = np.empty(deviation.size, np.complex64), deviation.ravel()
    for part in blocks(deviation.size, _CACHED_VALUES):
        radius, angle = radii[part], rng.random(part.stop - part.start, dtype=np.float32)
        np.log(np.subtract(1, radius, out=radius), out=radius)
        radius *= -2
        np.sqrt(radius, out=radius)
        radius *= deviations[part]
        angle *= 2 * math.pi
        # A product is slow to write into every other float, so each is made whole and then copied.
        real = np.cos(angle)
        coefficients.real[part] = np.multiply(real, radius, out=real)
        coefficients.imag[part] = np.multiply(np.sin(angle, out=angle), radius, out=angle)
    return coefficients.reshape(deviation.shape)


def half_grid(
    shape: Sequence[int], spacing: Sequence[float] | NDArray[np.float64]
) -> list[NDArray[np.float32]]:
    """The frequency along each axis of the half grid of `rfftn`, shaped to broadcast."""
    axes = [fft.fftfreq(length, step) for length, step in zip(shape[:-1], spacing[:-1], strict=True)]
    axes.append(fft.rfftfreq(shape[-1], spacing[-1]))
    return [axis.astype(np.float32) for axis in np.meshgrid(*axes, indexing="ij", sparse=True)]


def multiplicity(length: int) -> NDArray[np.float32]:
    """How many frequencies of the whole grid each one on the last axis of the half grid stands for."""
    index = np.arange(length // 2 + 1)
    return np.where((index == 0) | (2 * index == length), 1, 2).astype(np.float32)


def coefficient_scale(length: int) -> NDArray[np.float32]:
    """The standard deviation of each part, real and imaginary, of white noise's coefficients.

    An inverse real transform drops half the power of the planes that are their own mirror image.
    """
    return multiplicity(length) ** np.float32(-0.5)
