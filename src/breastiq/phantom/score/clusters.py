"""What the observer of calcifications sees: the clearest specks in a small volume.

It is told where a cluster lies but not where its grains do, and it learns nothing from the scans.
"""

import numpy as np

from breastiq.phantom.filters import level_and_spread, local_maxima, smoothed
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.registration.pose import Registration
from breastiq.phantom.score.regions import resample, sample_indices

PEAKS = 16
SEARCH_RADIUS_MM = 4.0
SEARCH_DEPTH_MM = 2.0
GRAIN_SIGMA_MM = 0.07
SURROUND_RATIO = 3.0
PICTURE_STEP_MM = 0.08
_MARGIN_MM = 0.6


def search_radius_mm(roi_mm: float) -> float:
    return min(SEARCH_RADIUS_MM, 0.4 * roi_mm)


def grain_response(values: Pixels, pixel_mm: Floats) -> Pixels:
    """A difference of Gaussians of a grain's size. The spacing is (column, row)."""
    sigma = np.maximum(GRAIN_SIGMA_MM / pixel_mm, 0.5)
    return smoothed(values, sigma) - smoothed(values, SURROUND_RATIO * sigma)


def search_cluster(
    grid: ScanGrid, registration: Registration, position_mm: Floats, roi_mm: float, *, draw: bool
) -> tuple[Floats, Pixels | None]:
    """The `PEAKS` highest specks around a layout position, and if asked a picture of what was searched.

    Heights are in standard deviations of the volume's own noise, so that a noisier place earns nothing.
    The scan's own pixels are used, because resampling would blur a grain by an amount that varies.
    """
    centre = registration.place(position_mm)
    index, radius = grid.to_index(centre), search_radius_mm(roi_mm)
    rows, columns = grid.window(index, radius + _MARGIN_MM)
    middle, depth = round(index[2]), grid.planes_in(SEARCH_DEPTH_MM)
    planes = range(max(0, middle - depth), min(grid.planes, middle + depth + 1))
    values = grid.read(planes, rows, columns)
    values = registration.polarity * (values - values.mean())
    response = grain_response(values, grid.pixel_mm)
    inside = grid.distances_mm(index, rows, columns) <= radius
    projection = response.max(axis=0) / _noise(response[:, inside])
    found = local_maxima(projection, 0.0)
    heights = projection[found][inside[found]][:PEAKS]
    peaks = np.r_[heights, np.zeros(PEAKS - len(heights))]
    if not draw:
        return peaks, None
    x, y = sample_indices(grid, registration, centre, round(2 * radius / PICTURE_STEP_MM), PICTURE_STEP_MM)
    return peaks, resample(projection[None], x - columns.start, y - rows.start)[0]


def _noise(samples: Pixels) -> float:
    """A root mean square that leaves out the grains themselves."""
    rough = float(level_and_spread(samples.ravel()[::13])[1])
    limit = max(3 * rough, 1e-3 * float(np.abs(samples).max()), 1e-15)
    return max(float(np.sqrt(np.mean(np.minimum(samples**2, limit**2), dtype=np.float64))), 1e-15)
