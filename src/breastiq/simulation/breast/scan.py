"""The scan of one region of a breast, in any modality: only the rays and the tissue that it needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq import tomography
from breastiq.images.pixels import Volume
from breastiq.physics.exposure import line_integrals, margin_px
from breastiq.physics.materials import Material, material
from breastiq.physics.paths import Paths, corners_on
from breastiq.physics.scatter import scatter_map
from breastiq.physics.system import System
from breastiq.physics.voxels import LabelledVolume
from breastiq.simulation.breast.anatomy import Breast, BreastClass, Excess
from breastiq.simulation.lesions import Lesion
from breastiq.tomography.geometry import Geometry
from breastiq.tomography.grid import Grid

Array = NDArray[Any]

# The ramp filter reaches far, so rays are kept for this much tissue beyond the region, along the filter.
FILTER_MARGIN_MM = 4.0
_INTERPOLATION_PX = 6
# Tissue has no detail below a voxel, so its rays are this far apart at most, and interpolated.
_RAY_IN_VOXELS = 0.75
_SCATTER_NOISE = 0.04
# The even breast's skin takes whole voxels, which must not reach into the detector.
_LOWEST_MM = 1.25
# A sphere under so many voxels across is traced exactly, and displaces the breast's mean tissue.
SMALL_VOXELS = 4


def even_breast(kind: BreastClass, system: System) -> LabelledVolume:
    """The whole breast, evenly mixed, as it lies in this system."""
    if system.modality == "ct":
        return kind.model.pendant(*kind.hanging_mm)
    return kind.model.compressed(kind.thickness_mm, max(system.support_mm, _LOWEST_MM))


class RegionScanner:
    """One system and one class of breast. Making it runs the photon transport; threads may share it."""

    def __init__(self, system: System, kind: BreastClass) -> None:
        self.system, self.kind = system, kind
        self.scatter = scatter_map(even_breast(kind, system), system, noise=_SCATTER_NOISE)
        self._margin_px = margin_px(system, kind.thickness_mm / 2) + _INTERPOLATION_PX

    def place(self, breast: Breast, site: Array, rng: np.random.Generator) -> Array:
        """Where the corner of voxel `site` lies in the scanner, as (z, y, x).

        In CT that is on the axis, and at any height within a detector row.
        """
        if self.system.modality == "ct":
            return np.array([rng.uniform(-0.5, 0.5) * self.system.pixel_mm, 0, 0])
        return site * breast.voxel_mm + [self.system.support_mm + self.kind.skin_mm, 0, 0]

    def scan(self, breast: Breast, site: Array, place: Array, grids: Sequence[Grid]) -> "RegionScan":
        """The paths that the reconstruction of `grids` needs, with voxel `site` at `place`."""
        corners = np.concatenate([grid.corners(outer=True) for grid in grids])
        low, high = corners.min(axis=0), corners.max(axis=0)
        origin, voxel_mm = place - site * breast.voxel_mm, np.array(breast.voxel_mm)
        if self.system.modality == "ct":
            half_mm = np.abs([low, high])[:, 1:].max() + FILTER_MARGIN_MM
            window = self._fan(low[0], high[0], math.sqrt(2) * (half_mm + voxel_mm[1]))
            step, heights = 1, window.sources[0, 0] / self.system.source_to_detector_mm * _ends_mm(window)
            # A cone's rays climb a little within the box.
            low, high = np.array(
                [[heights[0] - 0.5, -half_mm, -half_mm], [heights[1] + 0.5, half_mm, half_mm]]
            )
        else:
            spare = np.array([0, FILTER_MARGIN_MM * (self.system.modality == "tomosynthesis"), 0])
            points = np.array(list(product(*zip(low - spare, high + spare, strict=True))))
            step = max(math.floor(_RAY_IN_VOXELS * voxel_mm[1] / self.system.pixel_mm), 1)
            window = self._on_lattice(self.system.window(points[:, ::-1], self._margin_px), step)
            low, high = _crossed(
                window, origin[0], origin[0] + self.kind.thickness_mm - 2 * self.kind.skin_mm
            )
        first = np.floor((low - origin) / voxel_mm + 1e-6).astype(np.int64)
        shape = np.ceil((high - origin) / voxel_mm - 1e-6).astype(np.int64) - first
        box = Grid(shape.tolist(), breast.voxel_mm, (origin + (first + shape / 2) * voxel_mm).tolist())
        layers = [
            (of, _lengths(Volume(values, box.voxel_mm, box.centre_mm), window, step))
            for of, values in breast.excess(first, shape)
        ]
        return RegionScan(self, breast, origin, box, self._even(window), layers, step)

    def _on_lattice(self, window: Geometry, step: int) -> Geometry:
        """Grown to start and end on every `step`th pixel of the detector, as any other window then does."""
        before = corners_on(self.system.geometry(), window) % step
        shape = -((2 - step - np.array(window.detector_shape)) // step) * step + 1
        moves = (shape - window.detector_shape) / 2 - before
        centres = window.centres + moves[:, :1] * window.row_steps + moves[:, 1:] * window.column_steps
        return replace(window, centres=centres, detector_shape=tuple(shape.tolist()))

    def _fan(self, low_mm: float, high_mm: float, radius_mm: float) -> Geometry:
        """The middle of a CT detector: what sees a cylinder about the axis."""
        whole, system = self.system.geometry(), self.system
        nearest_mm = whole.sources[0, 0] - radius_mm
        zoom = system.source_to_detector_mm / nearest_mm / system.pixel_mm
        rows, columns = (
            max(math.floor(side / 2 - reach_mm * zoom) - self._margin_px, 0)
            for side, reach_mm in zip(whole.detector_shape, (max(-low_mm, high_mm), radius_mm), strict=True)
        )
        # A displaced detector is cut about the axis, where it sees every line twice.
        shift, width = round(system.offset_px), whole.detector_shape[1]
        return whole.crop(
            slice(rows, whole.detector_shape[0] - rows),
            slice(max(columns - shift, 0), width - columns - shift),
        )

    def _even(self, window: Geometry) -> Paths:
        kind, skin = self.kind, material("skin")
        if self.system.modality != "ct":
            inner = Paths(window).slab(kind.mixture, kind.thickness_mm - 2 * kind.skin_mm)
            return inner.slab(skin, 2 * kind.skin_mm)
        down, across, first, source = window.rays[0]
        rows, columns = np.indices(window.detector_shape)[..., None]
        rays = first + rows * down + columns * across
        flat = np.hypot(rays[..., 1], rays[..., 2])
        from_axis = (rays[..., 1] * source[2] - rays[..., 2] * source[1]) / flat
        outer, inner_mm = (
            2 * np.sqrt(np.maximum(radius**2 - from_axis**2, 0)) * np.linalg.norm(rays, axis=2) / flat
            for radius in (kind.hanging_mm[0] / 2, kind.hanging_mm[0] / 2 - kind.skin_mm)
        )
        return Paths(window).layer(kind.mixture, inner_mm).layer(skin, outer - inner_mm)


@dataclass(frozen=True, eq=False)
class RegionScan:
    """A window's paths: those of the `even` breast, and `layers` of what the tissue in `box` adds.

    `origin` is the corner of the breast's voxel (0, 0, 0) in the scanner. Every `step`th ray is traced.
    """

    scanner: RegionScanner
    breast: Breast
    origin: Array
    box: Grid
    even: Paths
    layers: Excess
    step: int

    def paths(self) -> Paths:
        return _with_layers(self.even, self.layers)

    def with_lesion(self, lesion: Lesion, of: Material, site: Array) -> Paths:
        """The lesion replaces the tissue about the corner of voxel `site`."""
        voxel_mm, window = self.breast.voxel_mm, self.even.geometry
        centre, contrast = self.origin + site * voxel_mm, of - self.breast.kind.mixture
        if lesion.disjoint and (not self.layers or lesion.diameter_mm < SMALL_VOXELS * max(voxel_mm)):
            return self.paths().spheres(contrast, (centre + lesion.centres_mm)[:, ::-1], lesion.radii_mm)
        filled = _filled(lesion, voxel_mm)
        shape = np.array(filled.shape)
        displaced = zip(self.layers, self.breast.excess(site - shape // 2, shape), strict=True)
        layers = [
            (one, whole - _lengths(Volume(filled * values, voxel_mm, centre.tolist()), window, self.step))
            for (one, whole), (_, values) in displaced
        ]
        own = _lengths(Volume(filled, voxel_mm, centre.tolist()), window, self.step)
        return _with_layers(self.even, [*layers, (contrast, own)])

    def measure(self, paths: Paths, mas: float, rng: np.random.Generator | None) -> NDArray[np.float32]:
        """Line integrals above those of the even breast, which is an ideal equalisation of its shape."""
        scanner = self.scanner
        height_mm = scanner.kind.thickness_mm / 2
        return line_integrals(
            paths,
            scanner.system,
            scatter=scanner.scatter,
            rng=rng,
            mas=mas,
            height_mm=height_mm,
            even=self.even,
        )


def flat_image(projection: Array, window: Geometry, grid: Grid) -> NDArray[np.float32]:
    """A mammogram at the points of a plane, by Lanczos interpolation, which keeps its sharpness."""
    first, last = window.shadow(grid.corners(), "The region", "Use a smaller one.")[0, :, :2]
    weights = []
    for axis, side in enumerate(window.detector_shape):
        steps = np.linspace(first[axis], last[axis], grid.shape[1 + axis])[:, None] - np.arange(side)
        taps = np.sinc(steps) * np.sinc(steps / _INTERPOLATION_PX) * (np.abs(steps) < _INTERPOLATION_PX)
        weights.append((taps / taps.sum(axis=1, keepdims=True)).astype(np.float32))
    return weights[0] @ projection @ weights[1].T


def _lengths(volume: Volume, window: Geometry, step: int) -> NDArray[np.float32]:
    """The projection along every `step`th ray each way, and linearly between them."""
    lengths = tomography.project(volume, window.crop(slice(None, None, step), slice(None, None, step)))
    for axis in (2, 1) if step > 1 else ():
        traced = lengths.swapaxes(0, axis)
        lengths = np.empty((*lengths.shape[:axis], *window.shape[axis:]), np.float32)
        every, rise = lengths.swapaxes(0, axis), np.diff(traced, axis=0) / step
        every[::step] = traced
        for between in range(1, step):
            np.add(every[between - 1 : -1 : step], rise, out=every[between::step])
    return lengths


def _with_layers(paths: Paths, layers: Excess) -> Paths:
    for of, lengths_mm in layers:
        paths = paths.layer(of, lengths_mm)
    return paths


@lru_cache(maxsize=32)
def _filled(lesion: Lesion, voxel_mm: tuple[float, float, float]) -> NDArray[np.float32]:
    z, y, x = (2 * math.ceil(lesion.reach_mm / side) for side in voxel_mm)
    return lesion.voxelise((z, y, x), voxel_mm)


def _ends_mm(window: Geometry) -> Array:
    """The heights of a CT detector's first and last rows."""
    return window.rays[0, 2, 0] + np.array([0, window.detector_shape[0] - 1]) * window.rays[0, 0, 0]


def _crossed(window: Geometry, bottom_mm: float, top_mm: float) -> tuple[Array, Array]:
    """The lowest and highest (z, y, x) that the window's rays reach between two heights."""
    down, across, first, source = np.moveaxis(window.rays, 1, 0)
    ends = product(*((0, side - 1) for side in window.detector_shape))
    rays = np.array([first + row * down + column * across for row, column in ends])
    points = np.array([source + rays * (z - source[:, :1]) / rays[..., :1] for z in (bottom_mm, top_mm)])
    return points.min(axis=(0, 1, 2)), points.max(axis=(0, 1, 2))
