"""The pixel noise of the targets' plane, and the lines and single pixels that stand out of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.threads import blocks
from breastiq.phantom.filters import level_and_spread, local_maxima
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.registration.landmarks import CLUSTER_RADIUS_MM
from breastiq.phantom.registration.pose import Registration
from breastiq.regions.layout import Layout

# Normal noise has 0.002 such pixels in a million, and the strongest of 2,000 lines is about 3.7.
OUTLIER_SD = 6.0
PLAIN_ARTEFACTS = {"lines": 7.0, "outliers": 30.0}
_LINE_CLIP_SD = 3.0
_LEAST_LINE_PX = 30
_BLOCK_ROWS, _SAMPLE_STEP = 64, 3


def plane_facts(grid: ScanGrid, layout: Layout, registration: Registration) -> tuple[float, dict[str, float]]:
    """The noise in grey values; the strongest line in SDs of a line's mean; outlying pixels per million.

    All come from each pixel less the mean of its four neighbours, which the spheres hardly reach.
    """
    places = registration.place(np.vstack([layout.targets_mm, layout.backgrounds_mm]))
    plane = grid.nearest_plane(np.median(places[:, 2]) / grid.plane_mm)
    rows, columns, searched = searched_area(grid, layout, registration)
    values = grid.plane(plane)[rows, columns]
    searched = searched[1:-1, 1:-1]
    counts = searched.sum(axis=0), searched.sum(axis=1)
    if counts[0].sum() < _LEAST_LINE_PX**2:
        return np.nan, {}
    samples = _detail(values, _SAMPLE_STEP)[searched[::_SAMPLE_STEP, ::_SAMPLE_STEP]]
    # Whole grey values make a median step, so it only sets where the mean square is clipped.
    rough = float(level_and_spread(samples[::5])[1])
    spread = float(np.sqrt(np.mean(np.minimum(samples**2, (4 * rough) ** 2), dtype=np.float64)))
    if not spread:
        return np.nan, {}
    outliers, sums = 0, [np.zeros(len(count), np.float32) for count in counts]
    for block in blocks(len(searched), _BLOCK_ROWS):  # Blocks stay in the processor's cache.
        detail = _detail(values[block.start : block.stop + 2]) * searched[block]
        outliers += _outliers(np.abs(detail), OUTLIER_SD * spread)
        np.clip(detail, -_LINE_CLIP_SD * spread, _LINE_CLIP_SD * spread, out=detail)
        sums[0] += detail.sum(axis=0)
        sums[1][block] = detail.sum(axis=1)
    lines = max(map(_strongest_line, sums, counts))
    return spread / np.sqrt(1.25), {"lines": lines, "outliers": 1e6 * outliers / counts[0].sum()}


def _detail(values: NDArray[Any], step: int = 1) -> Pixels:
    """Every `step`th pixel inside the rim, less the mean of its neighbours."""
    before, here, after = (slice(start, stop, step) for start, stop in ((0, -2), (1, -1), (2, None)))
    detail = values[before, here].astype(np.float32)
    for rows, columns in ((after, here), (here, before), (here, after)):
        detail += values[rows, columns]
    detail *= -0.25
    detail += values[here, here]
    return detail


def searched_area(
    grid: ScanGrid, layout: Layout, registration: Registration
) -> tuple[slice, slice, NDArray[np.bool_]]:
    """A window, and in it the layout's regions without the dense objects. Walls and air lie outside those."""
    places = grid.to_index(registration.place(np.vstack([layout.targets_mm, layout.backgrounds_mm])))
    boxes = [grid.window(place, 0.45 * layout.roi_mm) for place in places]
    rows, columns = (
        slice(min(box[axis].start for box in boxes), max(box[axis].stop for box in boxes)) for axis in (0, 1)
    )
    searched = np.zeros((grid.rows, grid.columns), bool)
    for box in boxes:
        searched[box] = True
    dense = [target.position_mm for target in layout.targets if target.kind == "calcifications"]
    for place in grid.to_index(registration.place(np.vstack([layout.landmarks_mm, *dense]))):
        searched[grid.window(place, min(CLUSTER_RADIUS_MM, 0.4 * layout.roi_mm))] = False
    return rows, columns, searched[rows, columns]


def _outliers(heights: Pixels, least: float) -> int:
    """A pixel that stands out drags its neighbours the other way, and they are not counted."""
    return len(local_maxima(np.pad(heights, 1), least)[0]) if heights.max() > least else 0


def _strongest_line(sums: Pixels, counts: NDArray[np.intp]) -> float:
    long = counts >= _LEAST_LINE_PX
    if long.sum() < _LEAST_LINE_PX:
        return 0.0
    scores: Floats = sums[long] / np.sqrt(counts[long])
    level, spread = level_and_spread(scores)
    return float(np.abs(scores - level).max() / spread) if spread else 0.0
