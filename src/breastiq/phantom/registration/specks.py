"""The exact position of one bead or calcification cluster, from a small window through a few planes."""

from dataclasses import dataclass, replace

import numpy as np

from breastiq.phantom.filters import (
    above_ring,
    level_and_spread,
    local_maxima,
    ring_samples,
    smoothed,
    unmasked_spread,
)
from breastiq.phantom.grid import Floats, Pixels, ScanGrid

SIGMAS_MM = (0.08, 0.2, 0.45)
MIN_SNR = 5.0
MAX_GRAINS = 40
_RING_SIGMAS = 3.5
_MARGIN_MM = 1.5
_DEPTH_MM = 4.0
_GRAIN_SNR = 4.5
_CLUSTER_GRAINS = 3
# A grain counts fully above the second share of the brightest, and fades out toward the first,
# so that the centre does not jump when noise carries a grain across a limit.
_GRAIN_SHARES = (0.3, 0.5)


@dataclass(frozen=True)
class Speck:
    """A bead, or a cluster with the (n, 3) positions of its grains. Positions are (x, y, z) in mm."""

    centre_mm: Floats
    grains_mm: Floats
    snr: float
    contrast: float

    @property
    def is_cluster(self) -> bool:
        return len(self.grains_mm) > 1

    def apart(self) -> list["Speck"]:
        """Each grain as a bead of its own."""
        return [replace(self, centre_mm=grain, grains_mm=grain[None]) for grain in self.grains_mm]


@dataclass(frozen=True)
class _View:
    """A window filtered at one size, in units of its own noise."""

    snr: Pixels
    smooth: Pixels
    inside: np.ndarray
    ring: tuple[int, int]
    noise: float

    @property
    def peak(self) -> tuple[int, ...]:
        return tuple(int(i) for i in np.unravel_index(np.argmax(self.snr), self.snr.shape))


def measure_speck(grid: ScanGrid, near_mm: Floats, radius_mm: float, polarity: int) -> Speck | None:
    """The clearest speck within `radius_mm` of a point in the plane, at whatever depth it is in focus."""
    speck = _measure(grid, near_mm, radius_mm, polarity)
    # Off centre, the window may have cut off some of a cluster's grains.
    if speck and np.hypot(*(speck.centre_mm - near_mm)[:2]) > (0.5 if speck.is_cluster else radius_mm / 2):
        return _measure(grid, speck.centre_mm, radius_mm, polarity)
    return speck


def _measure(grid: ScanGrid, near_mm: Floats, radius_mm: float, polarity: int) -> Speck | None:
    index = grid.to_index(near_mm)
    if np.any(index[:2] < 0) or np.any(index[:2] > grid.size - 1):
        return None
    rows, columns = grid.window(index, radius_mm + _MARGIN_MM)
    inside = grid.distances_mm(index, rows, columns) <= radius_mm
    depth = max(2, grid.planes_in(_DEPTH_MM))
    middle = grid.nearest_plane(index[2])
    low, high = max(0, middle - depth), min(grid.planes, middle + depth + 1)
    while True:
        values = grid.read(range(low, high), rows, columns)
        values = polarity * (values - values.mean())
        views = [_view(values, inside, sigma, grid) for sigma in SIGMAS_MM]
        if max(view.snr.max() for view in views) < 2 * MIN_SNR:
            # A faint speck may be a single pixel, which smoothing would only weaken.
            views.append(_view(values, inside, 0.0, grid))
        view = max(views, key=lambda view: view.snr.max())
        profile = view.snr.max(axis=(1, 2))
        if profile.max() < MIN_SNR:
            return None
        # Out of focus a speck leaves faint copies beside its true place, so follow it until it fades.
        bright = np.flatnonzero(profile >= max(0.5 * profile.max(), _GRAIN_SNR))
        wider_low = max(0, low - depth) if bright[0] < 1 else low
        wider_high = min(grid.planes, high + depth) if bright[-1] >= len(profile) - 1 else high
        if (wider_low, wider_high) == (low, high):
            break
        low, high = wider_low, wider_high
    if not (grid.flat or _in_focus(view)) or _is_rebound(view):
        return None
    grains, weights = _grains(view)
    grains_mm = grid.to_mm(grains + np.array([columns.start, rows.start, low]))
    centre = np.average(grains_mm, axis=0, weights=weights)
    # Clusters are ranked by their contrast, so one filter must measure them all.
    gauge = views[0] if len(grains) > 1 else view
    return Speck(centre, grains_mm, float(profile.max()), float(gauge.snr.max()) * gauge.noise)


def _view(values: Pixels, inside: np.ndarray, sigma_mm: float, grid: ScanGrid) -> _View:
    sigma_px = np.maximum(sigma_mm / grid.pixel_mm, 0.55)
    across, down = (int(length) for length in np.ceil(_RING_SIGMAS * sigma_px))
    smooth = smoothed(values, sigma_px)
    response = above_ring(smooth, down, across)
    samples, span = ring_samples(smooth[:: max(1, len(values) // 4)], down, across, 4), float(np.ptp(smooth))
    noise = max(unmasked_spread(samples, span, 0.2), 1e-3 * span, 1e-30)
    return _View(response * (inside / np.float32(noise)), smooth, inside, (down, across), noise)


def _around(view: _View, row: int, column: int, rings: int = 1) -> tuple[slice, slice]:
    down, across = (rings * length for length in view.ring)
    return slice(max(0, row - down), row + down + 1), slice(max(0, column - across), column + across + 1)


def _in_focus(view: _View) -> bool:
    """Whether the speck fades on both sides, without which its depth is unknown."""
    _, row, column = view.peak
    profile = view.snr[:, *_around(view, row, column)].max(axis=(1, 2))
    return bool(max(profile[0], profile[-1]) < 0.95 * profile.max())


def _is_rebound(view: _View) -> bool:
    """Whether the peak is only the reconstruction filter's rebound beside a speck of the other sign."""
    plane, row, column = view.peak
    nearby = -view.smooth[plane, *_around(view, row, column, rings=4)]
    return bool(above_ring(nearby, *view.ring).max() > 1.5 * view.snr.max() * view.noise)


def _grains(view: _View) -> tuple[Floats, Floats]:
    """The (column, row, plane) of each grain within the window, and its weight."""
    places, weights = _separate(view)
    if len(places) >= _CLUSTER_GRAINS:
        # Grains that lie on each other's ring hide each other, but not from a wider ring.
        down, across = 2 * view.ring[0], 2 * view.ring[1]
        wide = above_ring(view.smooth, down, across)
        noise = level_and_spread(ring_samples(view.smooth, down, across, 4))[1]
        wide *= (view.inside & (wide > (1 + MIN_SNR) * noise)) / np.float32(view.noise)
        view = replace(view, snr=np.maximum(view.snr, wide))
        places, weights = _separate(view)
    return np.array([_centroid(view, *place) for place in places]), weights


def _separate(view: _View) -> tuple[list[tuple[int, int]], Floats]:
    projection = view.snr.max(axis=0)
    places = [(view.peak[1], view.peak[2])]
    faintest = max(_GRAIN_SHARES[0] * float(projection.max()), _GRAIN_SNR)
    for row, column in zip(*local_maxima(projection, faintest), strict=True):
        gaps = np.hypot(*((np.array(places) - (row, column)) / view.ring).T)
        if gaps.min() > 0.9 and len(places) < MAX_GRAINS:
            places.append((int(row), int(column)))
    heights = np.array([projection[place] for place in places], np.float64)
    weights = np.clip((heights - faintest) / max(_GRAIN_SHARES[1] * heights[0] - faintest, 1.0), 0, 1)
    weights[0] = 1
    kept = weights > 0.1
    if kept.sum() >= _CLUSTER_GRAINS:
        # A peak far above the others is two grains that touch.
        weights *= np.clip(2 * (heights / np.median(heights[kept]) - 0.7), 1, 2)
    return [place for place, keep in zip(places, kept, strict=True) if keep], weights[kept]


def _centroid(view: _View, row: int, column: int) -> Floats:
    rows, columns = _around(view, row, column)
    block = view.snr[:, rows, columns]
    plane = int(np.argmax(view.snr[:, row, column]))
    height = float(view.snr[plane, row, column])
    profile = block.max(axis=(1, 2))
    # Where the scan ends before the speck fades, cutting both sides alike keeps the depth unbiased.
    ends = (profile[0], profile[-1]) if len(profile) > 1 else ()
    level = min(max([0.5 * height, *ends]), 0.95 * height)
    runs = np.cumsum(profile <= level)
    weights = np.clip(block - level, 0, height - level) * (runs == runs[plane])[:, None, None]
    centre = [np.average(axis, weights=weights) for axis in np.indices(block.shape)]
    return np.array([centre[2] + columns.start, centre[1] + rows.start, centre[0]])
