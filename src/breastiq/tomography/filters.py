"""The ramp filter, its windows and Fourier interpolation, applied to the weighted views of a batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from breastiq.base.errors import InputError, choose
from breastiq.base.threads import blocks, thread_map
from breastiq.tomography.checks import counts, numbers
from breastiq.tomography.cpu.filtering import filter_at
from breastiq.tomography.geometry import Geometry, Upright
from breastiq.tomography.sampling import SPARE, ViewBatch
from breastiq.tomography.stretch import Stretch
from breastiq.tomography.weights import RayWeights

Gain: TypeAlias = Callable[[NDArray[np.float64]], ArrayLike]
Window: TypeAlias = str | Gain | ArrayLike

WINDOWS: dict[str, Gain] = {
    "hann": lambda frequency: (1 + np.cos(np.pi * frequency)) / 2,
    "shepp-logan": lambda frequency: np.sinc(frequency / 2),
    "ram-lak": np.ones_like,
}
INTERPOLATIONS = ("linear", "fourier", "fourier-2d")
_LARGEST_FOLD = 64
_CACHED_FLOATS, _LINES_IN_A_GROUP = 2**18, 240


@dataclass(frozen=True)
class Filter:
    """How projections are filtered before back-projection.

    `window` multiplies the ramp. It is a name in `WINDOWS`, a function of the frequency as a fraction
    of Nyquist (an array, 0 to 1), or gains spread evenly from 0 to Nyquist. "fourier" samples the result
    `fold` times finer along the filtered direction, and "fourier-2d" along both, so that the linear
    interpolation of the back-projection no longer blurs (Han 2018).
    """

    window: Window = "ram-lak"
    interpolation: str = "linear"
    fold: int = 8

    def __post_init__(self) -> None:
        if isinstance(self.window, str):
            vars(self)["window"] = choose("window", self.window, WINDOWS)
        vars(self)["interpolation"] = choose("interpolation", self.interpolation, INTERPOLATIONS)
        if counts("fold", self.fold, 1)[0] > _LARGEST_FOLD:
            raise InputError(f"fold must be at most {_LARGEST_FOLD}, not {self.fold}.")

    @property
    def folds(self) -> tuple[int, int]:
        """Samples a pixel along the filtered direction, and across it."""
        fold = int(self.fold)
        return (
            1 if self.interpolation == "linear" else fold,
            fold if self.interpolation == "fourier-2d" else 1,
        )

    def gain(self, frequency: NDArray[np.float64]) -> NDArray[np.float64]:
        window = WINDOWS[self.window] if isinstance(self.window, str) else self.window
        if callable(window):
            return numbers("The window's gains", window(frequency.copy()), frequency.shape)
        if np.ndim(window) != 1 or np.size(window) < 2:
            raise InputError("A window is a name, a function, or two or more gains from 0 to Nyquist.")
        gains = numbers("The window's gains", window, np.shape(window))
        return np.interp(frequency, np.linspace(0, 1, len(gains)), gains)


class LineFilter:
    """Filters lines of `length` pixels and samples them `fold` times a pixel. With no `spec` it only samples.

    Sample s lies at pixel s / fold. Samples farther than `margins` pixels beyond the ends are zero. With
    `extend`, lines fade from their end values instead of dropping to zero, which quietens truncation.
    """

    def __init__(
        self,
        spec: Filter | None,
        length: int,
        fold: int,
        *,
        margins: tuple[int, int] = (0, 0),
        extend: bool = False,
    ) -> None:
        self.length, self.fold, self.extend = length, fold, extend
        self.samples = range(-margins[0] * fold, (length - 1 + margins[1]) * fold + 1)
        self.padded = 2 * fft.next_fast_len(length + max(margins), real=True)
        frequency = np.linspace(0, 1, self.padded // 2 + 1)
        response = np.ones_like(frequency) if spec is None else _ramp(self.padded) * spec.gain(frequency)
        if fold > 1:
            response[-1] /= 2  # Nyquist is now two frequencies, which share its amplitude.
        self._response = (fold * response[:, None]).astype(np.float32)
        fade = np.cos(np.linspace(0, np.pi / 2, length // 2 + 2)[1:-1, None]) ** 2
        self._fade = fade.astype(np.float32)

    def matrix_is_quicker(self, samples: int, lines: int) -> bool:
        """A product costs more operations than two transforms, but runs them many times faster."""
        return lines > self.length and self.length * samples < 150 * (1 + self.fold) * self.padded

    def apply(self, lines: NDArray[Any], samples: range, out: NDArray[Any], *, by_matrix: bool) -> None:
        """Filter the columns of `lines` (length, n) into `out` (len(samples), n)."""
        start = min(max(samples.start, self.samples.start), samples.stop)
        stop = max(min(samples.stop, self.samples.stop), start)
        out[: start - samples.start] = 0
        out[stop - samples.start :] = 0
        kept, target = range(start, stop), out[start - samples.start : stop - samples.start]
        if kept and by_matrix:
            rows = self.matrix[start - self.samples.start : stop - self.samples.start]
            np.matmul(rows, lines, out=target)
        elif kept:
            target[...] = self._by_transform(lines, kept)

    @cached_property
    def matrix(self) -> NDArray[Any]:
        """(sample, pixel)"""
        return self._by_transform(np.eye(self.length, dtype=np.float32), self.samples)

    def _by_transform(self, lines: NDArray[Any], samples: range) -> NDArray[Any]:
        padded = np.zeros((self.padded, lines.shape[1]), np.float32)
        padded[: self.length] = lines
        if self.extend and len(self._fade):
            padded[self.length : self.length + len(self._fade)] = self._fade * lines[-1]
            padded[-len(self._fade) :] = self._fade[::-1] * lines[0]
        spectrum = fft.rfft(padded, axis=0)
        spectrum *= self._response
        fine = fft.irfft(spectrum, self.padded * self.fold, axis=0)
        return np.ascontiguousarray(fine[np.arange(samples.start, samples.stop)])


def _ramp(padded: int) -> NDArray[Any]:
    """The band-limited ramp, sampled in space so that its mean is right (Kak and Slaney 1988)."""
    distance = np.minimum(np.arange(padded), padded - np.arange(padded))
    taps = np.where(distance % 2 == 1, -1 / (np.pi * np.maximum(distance, 1)) ** 2, 0.0)
    taps[0] = 0.25
    return np.fft.rfft(taps).real


class FilterBank:
    """Filters with equal `folds`. They sample the detector alike, and so are back-projected together."""

    def __init__(
        self, specs: Sequence[Filter], geometry: Geometry, upright: Upright, weights: RayWeights
    ) -> None:
        along, across = (geometry.detector_shape[side] for side in upright.detector_order)
        self.folds, extend = specs[0].folds, geometry.limited_angle
        self.along = [
            LineFilter(spec, along, self.folds[0], margins=weights.margins, extend=extend) for spec in specs
        ]
        self.across = LineFilter(None, across, self.folds[1])
        self._weights, self._views = weights, geometry.views
        self._stretches: dict[range, Stretch] = {}

    def pixels_read(self, batch: ViewBatch) -> slice:
        """Across the detector. Along it, every pixel counts."""
        if self.across.fold > 1:
            return slice(0, self.across.length)
        return slice(max(batch.across.start, 0), max(min(batch.across.stop, self.across.length), 0))

    def by_matrix(self, samples: int, across: int) -> bool:
        return self.along[0].matrix_is_quicker(samples, self._views * across)

    def apply(self, lines: NDArray[Any], batch: ViewBatch, reach: range) -> NDArray[Any]:
        """From the batch's `pixels_read` (view, along, across) to what the kernels take: a flat array of
        (filter, along, view, across), and some spare floats. `reach` holds the `along` of every batch."""
        flat = np.empty(len(self.along) * batch.size + SPARE, np.float32)
        flat[-SPARE:] = 0
        filtered = flat[:-SPARE].reshape(len(self.along), len(batch.along), -1)
        weighted = self._weigh(lines, batch).reshape(lines.shape[1], -1)
        by_matrix = self.by_matrix(len(batch.along), len(batch.across))
        if batch.positions is not None:
            filtered[:, -1] = 0
            self._filter_at(weighted, batch.positions, len(batch.across), reach, filtered)
        elif by_matrix and self._weights.along_rows:
            groups = math.ceil(weighted.shape[1] / _LINES_IN_A_GROUP)
            positions = np.tile(np.arange(batch.along.start, batch.along.stop, dtype=float), (groups, 1))
            self._filter_at(weighted, positions, _LINES_IN_A_GROUP, reach, filtered)
        else:
            self._filter(weighted, batch.along, filtered, by_matrix=by_matrix)
        return flat

    def _filter(
        self, weighted: NDArray[Any], samples: range, filtered: NDArray[Any], *, by_matrix: bool
    ) -> None:
        def apply(part: slice) -> None:
            for line, out in zip(self.along, filtered, strict=True):
                line.apply(weighted[:, part], samples, out[:, part], by_matrix=by_matrix)

        first = self.along[0]
        floats = first.length if by_matrix else first.padded * first.fold
        thread_map(apply, self._parts(weighted.shape[1], floats))

    def _filter_at(
        self, weighted: NDArray[Any], positions: NDArray[Any], width: int, reach: range, out: NDArray[Any]
    ) -> None:
        stretch = self._stretch(reach)
        samples = positions - self.along[0].samples.start - stretch.first

        def apply(groups: slice) -> None:
            first = groups.start * width
            inputs = stretch.inputs(weighted.T[first : groups.stop * width])
            filter_at(stretch.matrices, samples[groups], inputs, width, first, out)

        thread_map(apply, self._parts(len(samples), width * len(weighted)))

    def _stretch(self, reach: range) -> Stretch:
        if reach not in self._stretches:
            real, fold = self.along[0].samples, self.folds[0]
            samples = range(max(reach.start - real.start, 0), reach.stop - real.start)
            near = slice(max(reach.start // fold, 0), max(reach[-1] // fold + 2, 0))
            self._stretches[reach] = Stretch(self._matrices, samples, near)
        return self._stretches[reach]

    @cached_property
    def _matrices(self) -> NDArray[Any]:
        return np.stack([line.matrix for line in self.along])

    def _weigh(self, lines: NDArray[Any], batch: ViewBatch) -> NDArray[Any]:
        """Weighted lines (along, view, across), resampled across the detector.

        They keep the projections' order in memory, which saves transposing them.
        """
        read, across = self.pixels_read(batch), self.across
        kept = slice(read.start - batch.across.start, read.stop - batch.across.start)
        shape, by_rows = (lines.shape[1], len(lines), len(batch.across)), self._weights.along_rows
        weighted = np.empty((*shape[1:], shape[0]) if by_rows else shape, np.float32)
        weighted = weighted.transpose(2, 0, 1) if by_rows else weighted

        def weigh(part: slice) -> None:
            views = slice(batch.views.start + part.start, batch.views.start + part.stop)
            weights, target = self._weights.of(views, read), weighted[:, part].transpose(1, 0, 2)
            if across.fold == 1:
                target[..., : kept.start] = target[..., kept.stop :] = 0
                np.multiply(lines[part], weights, out=target[..., kept])
                return
            coarse = (lines[part] * weights).reshape(-1, across.length).T
            fine = np.empty((len(batch.across), coarse.shape[1]), np.float32)
            by_matrix = across.matrix_is_quicker(len(fine), self._views * len(weighted))
            across.apply(coarse, batch.across, fine, by_matrix=by_matrix)
            target[...] = fine.T.reshape(target.shape)

        thread_map(weigh, self._parts(len(lines), weighted[:, 0].size))
        return weighted

    def _parts(self, count: int, floats_each: int) -> list[slice]:
        """Pieces that fit a core's cache."""
        return blocks(count, max(1, _CACHED_FLOATS // floats_each))
