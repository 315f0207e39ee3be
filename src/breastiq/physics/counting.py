"""The simplest detector: it counts photons of one energy, as in the scanner of Han 2018."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ive, pdtr

from breastiq.base.jit import kernel
from breastiq.base.progress import track
from breastiq.base.threads import blocks, stop_if_abandoned
from breastiq.physics.cascade import FWHM_PER_SIGMA

Array: TypeAlias = NDArray[Any]
Noise: TypeAlias = Literal["attenuated", "unattenuated", "none"]

# A pixel that counts nothing has no logarithm, so it reads as this many photons.
EMPTY_PIXEL_PHOTONS = 0.5
_HALF_BITS = 16
_PIXELS_AT_ONCE = 2**19


class PhotonCounter:
    """A detector of `shape` that gets `photons` on each pixel through air, of which only `rows` are read.

    `attenuated` noise counts the photons that pass. `unattenuated` adds the noise of the whole beam.
    The blur comes after the counting, so it blurs the noise too. Its kernel is the discrete Gaussian,
    `exp(-t) I_n(t)`, which keeps its variance when it is narrower than a pixel.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        photons: float,
        noise: Noise = "attenuated",
        blur_fwhm_px: float = 0.0,
        rows: slice = slice(None),
    ) -> None:
        self._shape, self._photons, self._noise, self._rows = shape, photons, noise, rows
        self._flood = UnattenuatedNoise(photons) if noise == "unattenuated" else None
        lengths = (len(range(shape[0])[rows]), shape[1]) if blur_fwhm_px else ()
        self._blur = [_matrix(blur_fwhm_px, length) for length in lengths]

    def measure(self, exact: NDArray[np.float32], rng: np.random.Generator | None) -> NDArray[np.float32]:
        """Measured line integrals, (view, row, column). `exact` is left as it is."""
        measured = np.empty_like(exact, np.float32)
        parts = blocks(len(exact), max(1, _PIXELS_AT_ONCE // math.prod(self._shape)))
        for views in track(parts, "Adding noise"):
            stop_if_abandoned()
            noisy = self._noisy(exact[views], rng) if rng and self._noise != "none" else exact[views]
            measured[views] = (
                -np.log(self._blur[0] @ np.exp(-noisy) @ self._blur[1].T) if self._blur else noisy
            )
        return measured

    def _noisy(self, exact: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        if self._flood:
            noise = self._flood.draw((len(exact), *self._shape), rng, self._rows)
            return np.add(noise, exact, out=noise)
        return _line_integrals(rng.poisson(self._photons * np.exp(-exact)), self._photons)


class UnattenuatedNoise:
    """Draws `-log(Poisson(photons) / photons)` by inverting the distribution, to 1 part in 2^32.

    The upper half of a random number's bits nearly always settles the count, so a small guide table does the
    work (Chen and Asau 1974), ten times faster than a Poisson sampler.
    """

    def __init__(self, photons: float) -> None:
        reach = 8 * math.sqrt(photons) + 12
        counts = np.arange(max(0, math.floor(photons - reach)), math.ceil(photons + reach))
        self._limits = np.append(np.rint(pdtr(counts[:-1], photons) * 2**32), 2**32).astype(np.int64)
        self._values = _line_integrals(counts, photons)
        starts = np.arange(2**_HALF_BITS, dtype=np.int64) << _HALF_BITS
        self._guide = np.searchsorted(self._limits, starts, side="right").astype(np.uint32)

    def draw(self, shape: tuple[int, int, int], rng: np.random.Generator, rows: slice = slice(None)) -> Array:
        """Noise for `rows` of (views, rows, columns). A pixel's is the same whatever the rows."""
        bits = _random_bits(shape, rng, rows)
        noise = np.empty(bits.shape, np.float32)
        _invert(bits.ravel(), self._guide, self._limits, self._values, noise.ravel())
        return noise


@kernel
def _invert(bits: Array, guide: Array, limits: Array, values: Array, out: Array) -> None:
    for index in range(len(bits)):
        count = np.uint64(guide[bits[index] >> np.uint32(_HALF_BITS)])
        while limits[count] <= bits[index]:
            count += np.uint64(1)
        out[index] = values[count]


def _random_bits(shape: tuple[int, int, int], rng: np.random.Generator, rows: slice) -> NDArray[np.uint32]:
    """Those `rows` of 32 bits a pixel. A generator makes 64 at a time, and may leap over the other rows."""
    (views, height, width), source = shape, rng.bit_generator
    if width % 2 or not isinstance(source, np.random.PCG64):
        return rng.integers(0, 2**32, shape, np.uint32)[:, rows]
    (first, stop, _), pairs = rows.indices(height), width // 2
    words = np.empty((views, (stop - first) * pairs), np.uint64)
    for view in words:
        source.advance(first * pairs)
        view[:] = source.random_raw(len(view))
        source.advance((height - stop) * pairs)
    return words.view(np.uint32).reshape(views, -1, width)


def _line_integrals(counts: Array, photons: float) -> Array:
    return np.log(photons / np.maximum(counts, EMPTY_PIXEL_PHOTONS)).astype(np.float32)


def blur_reach_px(fwhm_px: float) -> int:
    """How many pixels on each side a blurred pixel depends on."""
    return math.ceil(5 * fwhm_px / FWHM_PER_SIGMA) + 2 if fwhm_px else 0


def _matrix(fwhm_px: float, length: int) -> NDArray[np.float32]:
    """Beyond the detector's edge, the edge pixels repeat."""
    offsets = np.arange(-blur_reach_px(fwhm_px), blur_reach_px(fwhm_px) + 1)
    kernel = ive(offsets, (fwhm_px / FWHM_PER_SIGMA) ** 2)
    pixels = np.arange(length)[:, None]
    matrix = np.zeros((length, length))
    np.add.at(matrix, (pixels, np.clip(pixels + offsets, 0, length - 1)), kernel / kernel.sum())
    return matrix.astype(np.float32)
