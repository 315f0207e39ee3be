"""What one scan shows far more precisely than a trial can: sharpness, noise, structure and artefacts.

Grey scales differ between systems and versions, so amounts are given against the landmarks' contrast.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from breastiq.history.visits import Measure
from breastiq.phantom.filters import above_ring, local_maxima, smoothed
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.history.metrics import GRAINS
from breastiq.phantom.registration.pose import Registration
from breastiq.phantom.score.artefacts import plane_facts
from breastiq.regions.layout import Layout

_FWHM_PER_SD = 2.3548
_WIDTHS_MM = np.geomspace(0.05, 3.0, 48)
_HALF_WINDOW_MM, _LEAST_RADIUS_MM = 3.0, 0.7
_DEPTH_STEP_MM, _MOST_DEPTH_MM = 4.0, 16.0
# This difference of Gaussians passes about 0.1 to 0.4 cycles/mm, where masses of 1.5 to 6 mm lie.
_BAND_SDS_MM = (0.4, 2.0)
_CLUSTER_GRAINS = 5


class _Spot(NamedTuple):
    contrast: float
    width_mm: float
    depth_mm: float


def scan_quality(
    grid: ScanGrid, layout: Layout, registration: Registration, backgrounds: Pixels, step_mm: float
) -> dict[str, float]:
    """The metrics that this scan allows. `backgrounds` are (regions, rows, columns), `step_mm` apart."""
    noise, found = plane_facts(grid, layout, registration)
    specks = [speck for speck in registration.landmarks.values() if speck.snr]
    spots = np.array([_spot(grid, speck.grains_mm[0], registration.polarity) for speck in specks])
    if len(spots) and (spots := spots[spots[:, 0] > 0]).size:
        # A faint landmark, which only some scans show, then moves nothing.
        contrast, found["width_mm"], found["depth_mm"] = np.average(spots, 0, spots[:, 0] ** 2)
        centred = backgrounds - backgrounds.mean(axis=(1, 2), keepdims=True)
        fine, coarse = (smoothed(centred, np.full(2, sd / step_mm)) for sd in _BAND_SDS_MM)
        found |= {"noise": 100 * noise / contrast, "background": 100 * (fine - coarse).std() / contrast}
    return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def group_quality(
    scans: Sequence[Mapping[str, float]], cluster_pictures: Sequence[Pixels], layout: Layout
) -> dict[str, Measure]:
    """Each metric's mean over the scans, if most of them have it, and each cluster's contrast."""
    measures = {}
    for name in dict.fromkeys(name for scan in scans for name in scan):
        values = np.array([scan[name] for scan in scans if name in scan])
        if len(values) >= max(2, 0.75 * len(scans)):
            error = values.std(ddof=1) / np.sqrt(len(values))
            measures[name] = Measure(value=values.mean(), standard_error=error, scans=len(values))
    clusters = [target for target in layout.targets if target.kind == "calcifications" and len(scans) > 1]
    for index, target in enumerate(clusters):
        measures[GRAINS + target.name] = grain_contrast(np.array([each[index] for each in cluster_pictures]))
    return measures


def _spot(grid: ScanGrid, centre_mm: Floats, polarity: int) -> _Spot:
    """The Gaussian on a level that best fits a bead or grain, out to twice its width."""
    index = grid.to_index(centre_mm)
    rows, columns = grid.window(index, _HALF_WINDOW_MM)
    plane = grid.nearest_plane(index[2])
    values = polarity * grid.read([plane], rows, columns)[0].astype(np.float64)
    distance, width, contrast = grid.distances_mm(index, rows, columns), 0.5, 0.0
    for _ in range(3):
        near = distance <= max(2 * width, _LEAST_RADIUS_MM, 3 * grid.pixel_mm.max())
        fit = _fit(distance[near], values[near], _WIDTHS_MM)[0]
        width, contrast = _fit(distance[near], values[near], fit * np.geomspace(0.92, 1.09, 41))
    depth = np.nan if grid.flat else _depth_mm(grid, index, polarity, width)
    return _Spot(contrast, width, depth)


def _fit(distance_mm: Floats, values: Floats, widths_mm: Floats) -> tuple[float, float]:
    shapes = np.exp(-0.5 * (distance_mm * _FWHM_PER_SD / widths_mm[:, None]) ** 2)
    shapes -= shapes.mean(axis=1, keepdims=True)
    norms = np.maximum(np.linalg.norm(shapes, axis=1), 1e-3)
    best = int(np.argmax(shapes @ values / norms))
    return float(widths_mm[best]), float(shapes[best] @ values / norms[best] ** 2)


def _depth_mm(grid: ScanGrid, index: Floats, polarity: int, width_mm: float) -> float:
    """The FWHM of the artefact spread function. NaN where the export ends before it has fallen to half."""
    rows, columns = grid.window(index, _HALF_WINDOW_MM)
    middle = grid.nearest_plane(index[2])
    across, down = np.ceil(1.5 * width_mm / grid.pixel_mm).astype(int)
    # Planes may have to be decoded whole, so no more are read than needed.
    for reach_mm in np.arange(1, _MOST_DEPTH_MM / _DEPTH_STEP_MM + 1) * _DEPTH_STEP_MM:
        reach = grid.planes_in(reach_mm)
        planes = range(max(0, middle - reach), min(grid.planes, middle + reach + 1))
        values = grid.read(planes, rows, columns)
        smooth = smoothed(polarity * (values - values.mean()), np.maximum(width_mm / 4 / grid.pixel_mm, 0.5))
        profile = above_ring(smooth, down, across)[:, down:-down, across:-across].max(axis=(1, 2), initial=0)
        peak = int(profile.argmax())
        arms = [_half_way(profile[peak::step]) for step in (-1, 1)]
        if np.isfinite(arms).all():
            break
    return float(sum(arms) * grid.plane_mm)


def _half_way(falling: Pixels) -> float:
    half = falling[0] / 2
    if not (below := np.flatnonzero(falling < half)).size:
        return np.nan
    before, after = falling[below[0] - 1 : below[0] + 1]
    return float(below[0] - (half - after) / (before - after))


def grain_contrast(pictures: Pixels) -> Measure:
    """How far a cluster's grains stand out, in SDs of one scan's noise, from (scans, rows, columns) pictures.

    One scan hardly finds a cluster near its threshold, so each is read where the sum of the others shows
    grains. No scan chooses its own places, so an empty place gives 0 with any number of scans, from two.
    """
    centred = pictures - pictures.mean(axis=(1, 2), keepdims=True)
    total, scans = centred.sum(axis=0), len(pictures)
    heights = np.array([_at_peaks(picture, total - picture) for picture in centred])
    value = float(heights.mean())
    # Where the sum shows only some of the grains, how many is down to luck and to the number of scans.
    doubt = min(max(value, 0.0), max(_at_peaks(total, total) / scans - value, 0.0))
    # Each scan also chooses for the others, which at most doubles the variance.
    error = np.hypot(heights.std(ddof=1) * np.sqrt(2 / scans), doubt)
    return Measure(value=value, standard_error=error, scans=scans)


def _at_peaks(picture: Pixels, guide: Pixels) -> float:
    rows, columns = local_maxima(guide, float(guide.std()))
    return float(picture[rows[:_CLUSTER_GRAINS], columns[:_CLUSTER_GRAINS]].sum() / _CLUSTER_GRAINS)
