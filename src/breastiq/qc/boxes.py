"""Places in an image. A point is x + iy in mm from the first pixel's centre, so a turn is a product."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.images.pixels import Image

Floats: TypeAlias = NDArray[Any]
Points: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]

# So many rows of blocks stay in the cache.
_STRIP = 64


@dataclass(frozen=True)
class Patch:
    """Pixels with their places. `first` is the centre of the first. `mended` ones are no samples."""

    values: Floats
    pixel_mm: tuple[float, float]
    first: complex = 0j
    mended: Mask | None = None

    @classmethod
    def of(cls, image: Image) -> "Patch":
        return cls(image.values, image.pixel_mm)

    def point(self, rows: Any, columns: Any) -> Any:
        return self.first + columns * self.pixel_mm[1] + 1j * (rows * self.pixel_mm[0])

    def index(self, points: Any) -> Floats:
        """Fractional (row, column)."""
        offsets = np.asarray(points) - self.first
        return np.array([offsets.imag / self.pixel_mm[0], offsets.real / self.pixel_mm[1]])

    def points(self) -> Points:
        rows, columns = self.values.shape[-2:]
        return np.asarray(self.point(np.arange(rows)[:, None], np.arange(columns)))

    def span(self, points: Any) -> tuple[slice, slice]:
        """The rows and columns that hold these points, as far as there are any."""
        at = self.index(points).reshape(2, -1)
        low, high = np.floor(at.min(axis=1)).clip(0), np.ceil(at.max(axis=1) + 1).clip(0)
        return slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))

    def cut(self, rows: slice, columns: slice) -> "Patch":
        first = self.point(rows.start, columns.start)
        mended = None if self.mended is None else self.mended[rows, columns]
        return Patch(self.values[..., rows, columns], self.pixel_mm, first, mended)

    def around(self, box: "Box") -> "Patch":
        return self.cut(*self.span(box.corners))

    def at(self, points: Any) -> Floats:
        """The nearest pixels' values, and 0 beyond the border."""
        rows, columns = np.rint(self.index(points)).astype(int)
        height, width = self.values.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.asarray(self.values[rows.clip(0, height - 1), columns.clip(0, width - 1)] * inside)

    def within(self, box: "Box") -> tuple[Floats, Points]:
        """The values in a box that were not mended, and their places in its own frame."""
        part = self.around(box)
        local = box.local(part.points())
        inside = box.holds(local) & ~part.mended_pixels().values
        return part.values[inside].astype(float), local[inside]

    def mended_pixels(self) -> "Patch":
        return self.holding(np.zeros(self.values.shape, bool) if self.mended is None else self.mended)

    def mended_share(self, box: "Box") -> float:
        mended = self.around(box).mended_pixels().values
        return np.count_nonzero(mended) / max(mended.size, 1)

    def steps(self, size_mm: float) -> tuple[int, int]:
        """The pixels in about this length."""
        rows, columns = (max(round(size_mm / pixel), 1) for pixel in self.pixel_mm)
        return rows, columns

    def binned(self, steps: tuple[int, int], combine: np.ufunc | None = None) -> "Patch":
        """Each block's mean, or what `combine` makes of it. Incomplete blocks are dropped."""
        (down, across), how = steps, combine or np.add
        rows, columns = self.values.shape[0] // down, self.values.shape[1] // across
        bands = self.values[: rows * down].reshape(rows, down, self.values.shape[1])
        blocks = np.empty((rows, columns), np.float32)
        for start in range(0, rows, _STRIP):
            band, out = (
                how.reduce(bands[start : start + _STRIP], 1, np.float32),
                blocks[start : start + _STRIP],
            )
            # NumPy reduces a short last axis slowly.
            out[:] = band[:, : columns * across : across]
            for offset in range(1, across):
                how(out, band[:, offset : columns * across : across], out=out)
        if combine is None:
            blocks /= down * across
        spacing = self.pixel_mm[0] * down, self.pixel_mm[1] * across
        return Patch(blocks, spacing, self.point((down - 1) / 2, (across - 1) / 2))

    def holding(self, values: Floats) -> "Patch":
        return replace(self, values=values)


@dataclass(frozen=True)
class Box:
    """A rectangle, `width` along the unit vector `turn` and `height` across it."""

    centre: complex
    width: float
    height: float
    turn: complex = 1 + 0j

    @property
    def corners(self) -> Points:
        own = np.array([-1, 1, 1, -1]) * self.width + 1j * np.array([-1, -1, 1, 1]) * self.height
        return np.asarray(self.centre + self.turn * own / 2)

    def local(self, points: Points) -> Points:
        return (points - self.centre) * self.turn.conjugate()

    def holds(self, local: Points) -> Mask:
        return np.asarray((np.abs(local.real) <= self.width / 2) & (np.abs(local.imag) <= self.height / 2))

    def covers(self, points: Points) -> Mask:
        return self.holds(self.local(points))

    def grown(self, margin_mm: float) -> "Box":
        return replace(self, width=self.width + 2 * margin_mm, height=self.height + 2 * margin_mm)
