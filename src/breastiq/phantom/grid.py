"""Where a scan's voxels lie, in millimetres."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.images import Header, LazyVolume, Volume

Floats: TypeAlias = NDArray[np.float64]
Pixels: TypeAlias = NDArray[np.float32]

FLAT_MODES = {"raw": "raw 2D", "processed": "processed 2D", "synthetic": "synthetic 2D"}
MIN_PLANES = 3
PIXEL_LIMITS_MM = (0.02, 0.6)
_KEPT_BYTES = 100_000_000


def is_flat(header: Header) -> bool:
    """Whether it is a 2D image in its own right, and not one plane of a volume."""
    return header.kind in FLAT_MODES and math.prod(header.shape[:-2]) == 1


class ScanGrid:
    """A scan with its coordinates. Points are (x, y, z) in mm, and indices are (column, row, plane).

    Some systems shrink their pixels with height. Each plane then keeps its own spacing, about the
    middle of the image. A grid keeps the planes last read, so it serves one thread. In a 2D image,
    every depth lies in plane 0.
    """

    def __init__(self, volume: Volume | LazyVolume) -> None:
        self.volume = volume if isinstance(volume, LazyVolume) else LazyVolume.of(volume)
        self.planes, self.rows, self.columns = self.volume.shape
        self.flat = is_flat(self.volume.header) and self.planes == 1
        if self.planes < MIN_PLANES and not self.flat:
            raise InputError(f"Only {self.planes} plane(s). Export the whole reconstructed volume.")
        self.plane_mm, row_mm, column_mm = self.volume.voxel_mm
        self.pixel_mm = np.array([column_mm, row_mm])
        finest, coarsest = PIXEL_LIMITS_MM
        if self.pixel_mm.min() < finest or self.pixel_mm.max() > coarsest:
            raise InputError(
                f"Pixels of {row_mm:g} x {column_mm:g} mm are outside {finest} to {coarsest} mm. Give the "
                f"true spacing with {spell('pixel_mm')}.",
                setting="pixel_mm",
            )
        self._spacing = np.array([self.volume.pixel_mm_of(plane)[::-1] for plane in range(self.planes)])
        self.size = np.array([self.columns, self.rows])
        self._middle = (self.size - 1) / 2
        self._kept: dict[int, NDArray[Any]] = {}

    @classmethod
    def of(cls, volume: "Volume | LazyVolume | ScanGrid") -> "ScanGrid":
        return volume if isinstance(volume, ScanGrid) else cls(volume)

    def plane(self, index: int) -> NDArray[Any]:
        """A whole plane, which is kept for the many windows that follow. Do not write to it."""
        if index not in self._kept:
            self._kept[index] = self.volume.read([index])[0]
            if len(self._kept) > 1 and len(self._kept) * self._kept[index].nbytes > _KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
        return self._kept[index]

    def read(self, planes: Iterable[int], rows: slice, columns: slice) -> Pixels:
        """A (plane, row, column) window. Planes that are not kept cost only these rows."""
        wanted = [int(plane) for plane in planes]
        missing = sorted(set(wanted) - self._kept.keys())
        fetched = dict(zip(missing, self.volume.read(missing, rows, columns), strict=True)) if missing else {}
        return np.array(
            [fetched[z] if z in fetched else self._kept[z][rows, columns] for z in wanted], np.float32
        )

    @property
    def area_mm2(self) -> float:
        return float(np.prod(self.size * self.pixel_mm))

    def planes_in(self, depth_mm: float) -> int:
        return max(1, round(depth_mm / self.plane_mm))

    def nearest_plane(self, plane: float) -> int:
        return int(np.clip(round(plane), 0, self.planes - 1))

    def spacing_at(self, plane: Any) -> Floats:
        """The (column, row) spacing at a plane, which may be fractional or an array."""
        known = np.arange(self.planes)
        return np.stack([np.interp(plane, known, along) for along in self._spacing.T], axis=-1)

    def to_mm(self, indices: Floats) -> Floats:
        plane = indices[..., 2]
        flat = (indices[..., :2] - self._middle) * self.spacing_at(plane) + self._middle * self.pixel_mm
        return np.concatenate([flat, plane[..., None] * self.plane_mm], axis=-1)

    def to_index(self, points_mm: Floats) -> Floats:
        plane = points_mm[..., 2] / self.plane_mm * (not self.flat)
        flat = (points_mm[..., :2] - self._middle * self.pixel_mm) / self.spacing_at(plane) + self._middle
        return np.concatenate([flat, plane[..., None]], axis=-1)

    def window(self, index: Floats, half_mm: float) -> tuple[slice, slice]:
        """The rows and columns within `half_mm` of an index, cut off at the edges of the image."""
        half = np.ceil(half_mm / self.pixel_mm)
        low = np.clip(np.round(index[:2]) - half, 0, self.size).astype(int)
        high = np.clip(np.round(index[:2]) + half + 1, 0, self.size).astype(int)
        return slice(low[1], high[1]), slice(low[0], high[0])

    def distances_mm(self, index: Floats, rows: slice, columns: slice) -> Floats:
        """From an index to each pixel of a window."""
        across = (np.arange(columns.start, columns.stop) - index[0]) * self.pixel_mm[0]
        down = (np.arange(rows.start, rows.stop) - index[1]) * self.pixel_mm[1]
        return np.hypot(down[:, None], across)
