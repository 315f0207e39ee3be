"""Finding regions that share a background: copies, mirror images, and twins with and without the lesion."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.threads import blocks
from breastiq.regions.planes import middle_planes

Thumbnails = NDArray[np.float32]
_SIDE, _FEWEST_PIXELS = 20, 8
# Larger blocks show a background through more noise, but have fewer features to tell it by.
_COARSE_SIDE = 12
_MOST_STRENGTH = 5.0
# Every pair of this many regions is compared. Among more, only those whose spectra are nearest.
_ALL_PAIRS, _NEIGHBOURS = 4000, 6
# The chance that any two unrelated regions match is about exp(-_RARITY), were their tails normal.
_RARITY = 12.0
_LEAST_LIKENESS = 0.5
_FEWEST_FAINT = 24
_IN_ORDER, _IN_ORDER_SHARE = 48, 0.6


def thumbnails(regions: NDArray[Any], side: int = _SIDE) -> Thumbnails:
    """The means of a square of blocks of each region's middle plane, less their own mean."""
    planes = middle_planes(regions)
    side = min(side, *planes.shape[1:])
    down, across = (_shares(size, side) for size in planes.shape[1:])
    level = np.subtract(planes, planes[:, :1, :1], dtype=np.promote_types(planes.dtype, np.float32))
    small = down @ (level.astype(np.float32, copy=False) @ across.T)
    return small - small.mean(axis=(1, 2), keepdims=True)


def shared_backgrounds(present: Thumbnails, absent: Thumbnails) -> NDArray[np.intp]:
    """Pairs of regions that are alike away from the middle, in any mirror, as (pairs, 2).

    Regions are numbered through the present and then the absent ones. The thumbnails are overwritten.
    """
    if absent.shape[-1] < _FEWEST_PIXELS or min(len(present), len(absent)) < 4:
        return np.empty((0, 2), np.intp)
    for part in (present, absent):
        part -= _common(part)
    scales = [[present, absent]]
    if absent.shape[-1] > _COARSE_SIDE:
        runs = ((part, blocks(len(part), 4096)) for part in (present, absent))
        scales.append(
            [np.concatenate([thumbnails(part[r], _COARSE_SIDE) for r in own]) for part, own in runs]
        )
    return np.concatenate([_twins_in_order(present, absent), *(p for one in scales for p in _alike(one))])


def _common(part: Thumbnails) -> Thumbnails:
    """The lesion, and any fixed pattern: a mean to which a far stronger region, as of a clip, adds little."""
    powers = np.einsum("nij,nij->n", part, part, dtype=np.float64) + 1e-300
    weights = np.minimum(_MOST_STRENGTH**2 * np.median(powers) / powers, 1)
    return np.tensordot((weights / weights.sum()).astype(np.float32), part, 1)


def _alike(classes: list[Thumbnails]) -> Iterable[NDArray[np.intp]]:
    prints, spectra = _fingerprints(classes)
    views = _mirrors(classes[0].shape[-1])
    sample = prints[:: -(-len(prints) // 300)]
    unrelated = np.abs(sample @ sample.T)[np.triu_indices(len(sample), 1)]
    errors = np.sqrt(2 * (np.log(len(views) * len(prints) ** 2 / 2) + _RARITY))
    spread = max(float(np.arctanh(min(np.median(unrelated), 0.5))) / 0.6745, prints.shape[1] ** -0.5)
    least = max(np.tanh(errors * spread), _LEAST_LIKENESS)
    if len(prints) <= _ALL_PAIRS:
        return [*_all_pairs(prints, views, least), _faintly_alike(prints, least)]
    return _near(prints, spectra, views, least)


def _shares(size: int, side: int) -> Thumbnails:
    """How much of each pixel lies in each block, which is the same in a mirror."""
    edges, pixels = np.linspace(0, size, side + 1)[:, None], np.arange(size)
    inside = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
    return (np.maximum(inside, 0) * side / size).astype(np.float32)


def _outside(side: int) -> NDArray[np.bool_]:
    """The middle is left out, since lesions that vary would make their regions alike."""
    far = np.abs(np.arange(side) - (side - 1) / 2) > side / 5
    return far[:, None] | far


def _mirrors(side: int) -> list[NDArray[np.intp]]:
    """The order of a fingerprint's entries after each flip and quarter turn."""
    outside = _outside(side)
    places = np.cumsum(outside).reshape(side, side) - 1
    return [np.rot90(view, turns)[outside] for view in (places, places.T) for turns in range(4)]


def _fingerprints(classes: list[Thumbnails]) -> tuple[Thumbnails, Thumbnails]:
    """Whitened thumbnails of length 1, in which no edge or speck dominates; and what no mirror changes."""
    side, count = classes[0].shape[-1], sum(map(len, classes))
    waves = np.cos(np.pi * np.outer(np.arange(side), np.arange(side) + 0.5) / side).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    sample = np.concatenate([part[:: -(-len(part) // 250)] for part in classes])
    typical = np.median(np.abs(waves @ sample @ waves.T), axis=0)
    typical = np.maximum(typical + typical.T, 1e-6 * typical.max() + 1e-30)
    typical[0, 0] = np.inf
    outside, low = _outside(side), np.triu_indices(5)
    prints, spectra = np.empty((count, outside.sum()), np.float32), np.empty((count, len(low[0])), np.float32)
    done = 0
    for run in (part[rows] for part in classes for rows in blocks(len(part), 4096)):
        whitened = waves @ run @ waves.T / typical
        whitened /= np.abs(whitened).mean(axis=(1, 2), keepdims=True) + 1e-30
        image = waves.T @ np.tanh(whitened) @ waves * outside
        image = np.tanh(image / (np.abs(image).mean(axis=(1, 2), keepdims=True) + 1e-30))
        image /= np.linalg.norm(image, axis=(1, 2), keepdims=True) + 1e-30
        sizes = np.abs(waves[1:6] @ image @ waves[1:6].T)
        rows = slice(done, done := done + len(run))
        prints[rows], spectra[rows] = image[:, outside], (sizes + sizes.swapaxes(1, 2))[:, low[0], low[1]]
    return prints, spectra


def _all_pairs(prints: Thumbnails, views: list[NDArray[np.intp]], least: float) -> Iterator[NDArray[np.intp]]:
    for view in views:
        mirrored = prints[:, view]
        for rows in blocks(len(prints), 256):
            pairs = np.argwhere(prints[rows] @ mirrored[rows.start :].T > least) + rows.start
            yield pairs[pairs[:, 0] < pairs[:, 1]]


def _faintly_alike(prints: Thumbnails, least: float) -> NDArray[np.intp]:
    """Fresh noise on one background leaves pairs too unlike to tell singly, but they show by their number.

    Upside down, unrelated regions are as alike as they are upright, and so show how far chance reaches.
    """
    chance = float(np.triu(prints @ prints[:, ::-1].T, 1).max())
    pairs = (
        np.argwhere(np.triu(prints @ prints.T, 1) > chance)
        if 0 < chance < least
        else np.empty((0, 2), np.intp)
    )
    # A lesion of varying strength makes a few regions like many others.
    bearers = np.bincount(pairs.ravel(), minlength=len(prints))
    pairs = pairs[bearers[pairs].max(axis=1, initial=0) <= len(prints) // 10]
    return pairs if len(np.unique(pairs)) >= max(_FEWEST_FAINT, len(prints) // 5) else pairs[:0]


def _near(
    prints: Thumbnails, spectra: Thumbnails, views: list[NDArray[np.intp]], least: float
) -> Iterable[NDArray[np.intp]]:
    from scipy.spatial import KDTree

    tree = KDTree(spectra)
    for rows in blocks(len(prints), 4096):
        # An inexact search still finds whatever is several times nearer than chance.
        others = tree.query(spectra[rows], _NEIGHBOURS, eps=3)[1]
        own, rivals = np.arange(rows.start, rows.stop)[:, None], prints[others]
        likeness = np.max([(rivals @ prints[rows][:, view, None])[..., 0] for view in views], axis=0)
        alike = (likeness > least) & (others != own)
        yield np.column_stack([np.broadcast_to(own, alike.shape)[alike], others[alike]])


def _twins_in_order(present: Thumbnails, absent: Thumbnails) -> NDArray[np.intp]:
    """Twins that noise has left too unlike to find one by one still show as a whole, if they are in order."""
    count = min(len(present), _IN_ORDER)
    if len(present) == len(absent) and count >= 8:
        first, second = (part[:count].reshape(count, -1).astype(np.float64) for part in (present, absent))
        likeness = first @ second.T / (np.linalg.norm(second, axis=1) + 1e-300)
        if (likeness.argmax(axis=1) == np.arange(count)).mean() > _IN_ORDER_SHARE:
            return np.arange(2 * len(present)).reshape(2, -1).T
    return np.empty((0, 2), np.intp)
