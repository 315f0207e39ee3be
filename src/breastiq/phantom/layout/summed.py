"""Clusters too faint for any one scan, found in the sum of many registered ones."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import pdtrc

from breastiq.base.errors import InputError
from breastiq.phantom.filters import above_ring, level_and_spread, local_maxima
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.layout.objects import Survey
from breastiq.phantom.registration.job import register
from breastiq.phantom.registration.landmarks import CLUSTER_RADIUS_MM
from breastiq.phantom.registration.matching import flat
from breastiq.phantom.registration.pose import Registration
from breastiq.phantom.registration.specks import Speck
from breastiq.phantom.score.clusters import grain_response
from breastiq.phantom.score.regions import resample
from breastiq.regions.layout import Layout

_FALSE_CLUSTERS = 0.01
_LEVELS_SD = (3.0, 3.5, 4.0, 5.0)
_LEAST_GRAINS = 3
_REACH_MM = 3.0
_SAMPLES_PER_PIXEL = 1.5


def faint_clusters(
    scans: Iterable[ScanGrid], layout: Layout, found: Survey, wanted: int
) -> tuple[list[Speck], int]:
    """Up to `wanted` more clusters, the faintest first, and how many scans were summed.

    They are looked for at the depth of the known clusters. The spheres and the noise differ in each scan, and
    a grain stays where it is.
    """
    depth = float(np.median([speck.centre_mm[2] for speck in found.clusters or found.beads]))
    known = np.vstack([layout.landmarks_mm, layout.targets_mm, layout.backgrounds_mm])[:, :2]
    low, high = known.min(axis=0) - _REACH_MM, known.max(axis=0) + _REACH_MM
    total: Pixels | None = None
    like, count = None, 0
    for grid in scans:
        if total is None:
            step = grid.pixel_mm.min() / _SAMPLES_PER_PIXEL
            x, y = np.meshgrid(*(np.arange(low[axis], high[axis], step) for axis in (0, 1)))
            points, total = np.stack([x, y, 0 * x + depth], axis=-1), np.zeros(x.shape, np.float32)
        with suppress(InputError):
            placed = register(grid, layout, like=like)
            total += _weighted(grid, placed, points)
            like, count = like or placed, count + 1
    if total is None or not count:
        return [], 0
    return _clusters(total, points, _open_area(points, known, found), wanted), count


def _weighted(grid: ScanGrid, placed: Registration, points_mm: Floats) -> Pixels:
    """The grains' filter at layout points, times the scan's contrast over its noise squared."""
    corner, right, down = grid.to_index(placed.place(points_mm[[0, 0, 1], [0, 1, 0]]))
    rows, columns = np.ogrid[: len(points_mm), : points_mm.shape[1]]
    x, y = (corner[a] + columns * (right - corner)[a] + rows * (down - corner)[a] for a in (0, 1))
    plane = grid.plane(grid.nearest_plane(corner[2])).astype(np.float32)
    response = grain_response(placed.polarity * (plane - plane.mean()), grid.pixel_mm)
    sampled = resample(response[None], x, y)[0]
    noise = max(float(level_and_spread(sampled[::5, ::5])[1]), 1e-30)
    return sampled * np.float32(np.mean([speck.contrast for speck in placed.landmarks.values()]) / noise**2)


def _open_area(points_mm: Floats, known_mm: Floats, found: Survey) -> np.ndarray:
    """Among the known objects and backgrounds, which keeps off the walls, and clear of the objects."""
    places = flat(points_mm)
    area = np.ones(places.shape, bool)
    for x, y, offset in ConvexHull(known_mm).equations:
        area &= x * places.real + y * places.imag + offset <= _REACH_MM
    for mass in found.masses:
        area &= np.abs(places - flat(mass.centre_mm)) > mass.diameter_mm + 1
    for speck in found.beads + found.clusters:
        area &= np.abs(places - flat(speck.centre_mm)) > CLUSTER_RADIUS_MM
    return area


def _clusters(total: Pixels, points_mm: Floats, area: np.ndarray, wanted: int) -> list[Speck]:
    """Where more peaks crowd together than chance would put anywhere in the area (a scan statistic)."""
    level, noise = level_and_spread(total[area][::7])
    heights = (total - level) / max(noise, 1e-30)
    ring = round(2 * _SAMPLES_PER_PIXEL)
    rows, columns = local_maxima(heights * (area & (above_ring(heights, ring, ring) > 0)), _LEVELS_SD[0])
    peaks, snr = points_mm[rows, columns], heights[rows, columns]
    area_mm2 = area.sum() * (points_mm[0, 1, 0] - points_mm[0, 0, 0]) ** 2
    share = np.pi * _REACH_MM**2 / area_mm2
    found: list[Speck] = []
    while len(found) < wanted and len(peaks):
        chance, members = min(
            (_most_crowded(peaks, snr >= least, share) for least in _LEVELS_SD), key=lambda each: each[0]
        )
        if chance * len(_LEVELS_SD) > _FALSE_CLUSTERS:
            break
        centre = peaks[members].mean(axis=0)
        found.append(Speck(centre, peaks[members], float(snr[members].mean()), 0.0))
        left = np.abs(flat(peaks - centre)) > CLUSTER_RADIUS_MM
        peaks, snr = peaks[left], snr[left]
    return sorted(found, key=lambda speck: speck.snr)


def _most_crowded(peaks_mm: Floats, chosen: np.ndarray, share: float) -> tuple[float, np.ndarray]:
    """How many such crowds chance would give, and the crowd's members. The highest peaks come first."""
    among = np.flatnonzero(chosen)[:1000]
    if len(among) < _LEAST_GRAINS:
        return np.inf, among
    places = flat(peaks_mm[among])
    near = np.abs(places[:, None] - places) <= 2 * _REACH_MM
    # The disc about the middle of each peak's neighbours, since no grain need lie at the centre.
    centres = np.r_[places, near @ places / near.sum(axis=1)]
    within = np.abs(centres[:, None] - places) <= _REACH_MM
    members = among[within[within.sum(axis=1).argmax()]]
    if len(members) < _LEAST_GRAINS:
        return np.inf, members
    others = len(among) - len(members) + 1
    return float(others * len(members) * pdtrc(len(members) - 2, others * share)), members
