"""Mean, noise and contrast in small regions, and how evenly a field holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import ndtri

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.qc.boxes import Box, Floats, Mask, Patch
from breastiq.qc.scene import RawScene
from breastiq.stats.intervals import mean_of, within
from breastiq.stats.propagation import average, exact, product, reach, robust_sd

REGION_MM, _PARTS = 5.0, 4
_HOMOGENEITY_MM, _VARIANCE_MM = 10.0, 2.0


@dataclass(frozen=True)
class RegionLevel:
    mean: Estimate
    variance: Estimate

    @property
    def snr(self) -> Estimate:
        return product((self.mean, 1), (self.variance, -0.5))


def level_in(image: Patch, boxes: Sequence[Box], periodic: float = 0.0) -> RegionLevel:
    """The variance is about each box's own plane, less `periodic`, the relative variance of grid lines.

    Intervals come from the scatter among 16 parts of each box, so they hold for correlated noise.
    """
    if not boxes:
        raise InputError("a label, a marker or bad lines cover every region of the background.")
    means, variances = [], []
    for box in boxes:
        values, local = image.within(box)
        if len(values) < max(4 * _PARTS**2, 0.8 * box.width * box.height / math.prod(image.pixel_mm)):
            raise InputError("a region to measure lies beyond the image, or holds too few pixels.")
        terms = np.column_stack([np.ones(len(values)), local.real, local.imag])
        plane = np.linalg.lstsq(terms, values)[0]
        residuals = values - terms @ plane
        x, y = (
            np.minimum((place + 0.5) * _PARTS, _PARTS - 1).astype(int)
            for place in (local.real / box.width, local.imag / box.height)
        )
        counts = np.bincount(part := y * _PARTS + x)
        means.append(within(plane[0], 1.07 * reach(mean_of(np.bincount(part, residuals) / counts))))
        squares = np.bincount(part, residuals**2) / counts * len(values) / (len(values) - 3)
        variances += list(squares - min(periodic * plane[0] ** 2, 0.99 * squares.mean()))
    return RegionLevel(average(means), mean_of(variances))


def square_regions(square: Box, scene: RawScene) -> tuple[Box, list[Box]]:
    """One in the square, and those beyond its sides and corners that lie on even ground.

    They are 10 mm each way from a 10 mm square's middle. Opposite pairs come first: the heel effect cancels.
    """
    away = max(10.0, square.width / 2 + 4.5) * square.turn * np.array([1, 1j, 1 + 1j, 1 - 1j])
    pairs = [
        [Box(square.centre + side * offset, REGION_MM, REGION_MM, square.turn) for side in (1, -1)]
        for offset in away.tolist()
    ]
    even = [[box for box in pair if scene.is_plain(box) and scene.plateaus.at(box.centre)] for pair in pairs]
    around = [box for pair in [pair for pair in even if len(pair) == 2] or even for box in pair]
    return Box(square.centre, REGION_MM, REGION_MM, square.turn), around


def contrast(inside: RegionLevel, around: RegionLevel) -> Estimate:
    ratio = product((inside.mean, 1), (around.mean, -1))
    return within(abs(1 - ratio.value), reach(ratio))


def sdnr(inside: RegionLevel, around: RegionLevel, *, pooled: bool) -> Estimate:
    """Over the background's SD, or if `pooled` over the root of the mean of both variances."""
    variance = average([inside.variance, around.variance]) if pooled else around.variance
    difference = math.hypot(reach(inside.mean), reach(around.mean))
    return product((within(abs(around.mean.value - inside.mean.value), difference), 1), (variance, -0.5))


def without_labels(scene: RawScene, field: Mask) -> Mask:
    """Leaves out what no fault of gain explains: burnt-in text, lead markers and dead blocks."""
    level = np.median(scene.level[field])
    uneven = scene.plateaus.values == 0
    extreme = uneven & ((scene.cells.high > 1.6 * level) | (scene.cells.low < 0.4 * level))
    return np.asarray(field & ~ndimage.maximum_filter(extreme | scene.blank | scene.lettering, 7))


def homogeneity(scene: RawScene, field: Mask) -> tuple[dict[str, Estimate], Patch]:
    """The metrics, and the map of variance over its median, which is NaN outside the field."""

    def blocks(values: Floats, size_mm: float) -> Floats:
        return scene.grid.holding(np.where(field, values, np.nan)).binned(scene.grid.steps(size_mm)).values

    variance = np.where(scene.on_a_line, np.nan, scene.cells.variance)
    means, variances = (blocks(part, _HOMOGENEITY_MM) for part in (scene.level, variance))
    windows, metrics = blocks(variance, _VARIANCE_MM), {}
    if np.isfinite(np.diff(means, 2)).sum() >= 4:
        metrics["nonuniformity_percent"] = _largest_departure(means)
        if scene.noisy and np.isfinite(np.diff(variances, 2)).sum() >= 4 and np.nanmin(variances) > 0:
            metrics["snr_nonuniformity_percent"] = _largest_departure(means / np.sqrt(variances))
    if scene.noisy and (known := windows > 0).any():
        windows /= np.median(windows[known])
        # Against the signal too, since the heel effect changes both.
        logs = np.log(windows[known] / blocks(scene.level, _VARIANCE_MM)[known])
        departures = np.abs(logs - np.median(logs))
        metrics["variance_outliers"] = exact((departures > max(math.log(2), 6 * robust_sd(logs))).sum())
    return metrics, scene.grid.binned(scene.grid.steps(_VARIANCE_MM)).holding(windows)


def _largest_departure(regions: Floats) -> Estimate:
    """From the mean of all, in percent. The interval holds for every region at once."""
    shares, bends = 100 * (regions / np.nanmean(regions) - 1), np.diff(regions, 2)
    error = 100 * robust_sd(bends[np.isfinite(bends)]) / np.sqrt(6) / np.nanmean(regions)
    largest, spread = np.nanmax(np.abs(shares)), error * ndtri(1 - 0.025 / np.isfinite(regions).sum())
    return within(largest, spread).clipped(0, np.inf)
