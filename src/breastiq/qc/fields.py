"""The even field of a raw image, and the slab that makes it where air lies beside."""

import numpy as np
from scipy import ndimage

from breastiq.qc.boxes import Mask, Points
from breastiq.qc.scene import RawScene
from breastiq.stats.propagation import robust_sd

_LARGEST_BLEMISH_MM2, _SMALLEST_PART_MM2, _LEAST_AIR_MM2 = 1500.0, 2000.0, 400.0
# Test plates are at most 60 mm wide. 20 to 70 mm of PMMA pass this much of a beam, and metal in air less.
_NARROWEST_SLAB_MM, _SLAB_PASSES = 80.0, (0.01, 0.4)
_BLOCK_MM, _MOST_MOTTLE = 8.0, 0.0005


def plateau_at(scene: RawScene, points: Points) -> Mask:
    """The even area that holds most of these points."""
    counts = np.bincount(scene.plateaus.at(points).ravel(), minlength=2)
    return np.asarray(scene.plateaus.values == counts[1:].argmax() + 1) & bool(counts[1:].any())


def find_slab(scene: RawScene) -> Mask | None:
    """A wide, even area with air beside it, and whatever lies on it. None if no air is in sight."""
    for plateau in _plateaus(scene, _SMALLEST_PART_MM2):
        passed = np.median(scene.level[plateau]) / scene.level
        air = ndimage.binary_opening(passed < _SLAB_PASSES[1], np.ones((3, 3)))
        if scene.area_mm2(air) < _LEAST_AIR_MM2 or np.median(passed[air]) < _SLAB_PASSES[0]:
            continue
        slab = _hull(even := np.any(_parts(scene, plateau), axis=0))
        width_mm = 2 * ndimage.distance_transform_edt(np.pad(slab, 1), scene.grid.pixel_mm).max()
        if width_mm >= _NARROWEST_SLAB_MM and even.sum() > 0.7 * slab.sum():
            return slab
    return None


def is_smooth(scene: RawScene, slab: Mask) -> bool:
    """A fatty breast is as even as PMMA over 3 mm, but not over a few centimetres."""
    even = slab & (scene.plateaus.values > 0)
    noise = scene.colour * np.median(scene.noise[even]) / np.sqrt(np.prod(scene.grid.steps(_BLOCK_MM)))
    spread = mottle(scene, even)
    return spread is not None and bool(spread < np.hypot(_MOST_MOTTLE, 2 * noise))


def mottle(scene: RawScene, even: Mask) -> float | None:
    """The relative SD of blocks about their local trend. None if the area is too small to say."""
    logs = scene.grid.holding(np.where(ndimage.binary_closing(even), scene.log, np.nan))
    blocks = logs.binned(scene.grid.steps(_BLOCK_MM)).values
    bends = np.concatenate([np.diff(blocks, 2, axis=axis).ravel() for axis in (0, 1)])
    bends = bends[np.isfinite(bends)] / np.sqrt(6)
    return robust_sd(bends) if len(bends) else None


def find_field(scene: RawScene, slab: Mask | None) -> Mask | None:
    """The largest even area, on the slab if there is one, that surrounds nothing large, as air does a breast.

    Its blemishes belong to it, since they are what a flat field is taken for.
    """
    among = ~scene.blank if slab is None else slab
    least, dead = (
        max(min(10_000.0, 0.3 * scene.area_mm2(among)), 400.0),
        ndimage.maximum_filter(scene.blank, 5),
    )
    for plateau in _plateaus(scene, min(least, _SMALLEST_PART_MM2)):
        parts = _parts(scene, plateau)
        even = np.any(parts, axis=0)
        holes = (ndimage.binary_opening(_hull(part) & ~part & ~dead, np.ones((5, 5))) for part in parts)
        if scene.area_mm2(even & among) >= least and not any(
            pieces_over(scene, hole, _LARGEST_BLEMISH_MM2).any() for hole in holes
        ):
            return _hull(even)
    return None


def pieces_over(scene: RawScene, mask: Mask, least_mm2: float) -> Mask:
    labels = ndimage.label(mask)[0]
    return np.asarray(mask & (np.bincount(labels.ravel())[labels] * scene.cell_mm2 > least_mm2))


def _plateaus(scene: RawScene, least_mm2: float) -> list[Mask]:
    """From the largest."""
    areas = np.bincount(scene.plateaus.values.ravel(), minlength=2)[1:] * scene.cell_mm2
    return [scene.plateaus.values == at + 1 for at in np.argsort(-areas)[: (areas >= least_mm2).sum()]]


def _parts(scene: RawScene, plateau: Mask) -> list[Mask]:
    """With the others of its slab, since a dead band or a step of gain cuts a field in two."""
    level = np.median(scene.level[plateau])
    others = (other for other in _plateaus(scene, _SMALLEST_PART_MM2) if not (other & plateau).any())
    ratios = ((other, np.median(scene.level[other]) / level) for other in others)
    return [plateau, *(other for other, ratio in ratios if min(ratio, 1 / ratio) > _SLAB_PASSES[1])]


def _hull(mask: Mask) -> Mask:
    """The convex hull: in each row, what lies within tangents a quarter of a degree apart."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.arange(mask.shape[1])
    slopes, hull = np.tan(np.radians(np.arange(-89.75, 90, 0.25)))[:, None], np.zeros(mask.shape, bool)
    span = np.arange(rows[0], rows[-1] + 1)
    left, right = (
        ((part.argmax(axis=1) - slopes * rows).min(axis=1, keepdims=True) + slopes * span).max(axis=0) - 0.01
        for part in (mask[rows], mask[rows, ::-1])
    )
    hull[span] = (columns >= left[:, None]) & (columns[::-1] >= right[:, None])
    return hull
