"""The normalised noise power spectrum of an even area, with a stationary grid's lines set apart."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import fft, ndimage

from breastiq.base.estimate import Estimate
from breastiq.qc.boxes import Box, Floats, Mask
from breastiq.qc.scene import RawScene
from breastiq.spectra.power import Periodogram
from breastiq.spectra.radial import Rings
from breastiq.stats.intervals import mean_of

TILE_MM, TILES, _FEWEST_TILES, FEWEST_PIXELS = 16.0, 81, 4, 32
# Windowed tiles that overlap by half are not quite independent.
_OVERLAP = 1.15
# IEC 62220-1-2 averages seven lines on each side of an axis. The window spreads the axis over three.
_AXIS_LINES = range(2, 9)
_LOWEST_GRID_PER_MM, _LOUDEST = 0.4, 1.5
# A trend is taken off only if that multiplies the variance by less than this.
_FEWEST_FOR_A_TREND, _MOST_COST = 16, 3.0


@dataclass(frozen=True)
class Nnps:
    """In mm², as (tile, ring) for each of "radial", "x" and "y".

    `periodic` is the relative variance in narrow peaks, which the rings leave out.
    """

    frequency: Floats
    tiles: dict[str, Floats]
    periodic: Estimate
    boxes: tuple[Box, ...]
    inflation: float = _OVERLAP
    """Of the variance of the tiles' mean."""

    def weighted(self, weights: Floats, direction: str = "radial") -> Estimate:
        return mean_of(self.tiles[direction] @ weights, self.inflation)

    def at(self, frequency: float, direction: str = "radial") -> Estimate:
        """The mean within 0.25 cycles/mm."""
        near = np.abs(self.frequency - frequency) <= 0.25
        return self.weighted(near / near.sum(), direction)


def free_squares(
    scene: RawScene, field: Mask, near: complex, side_mm: float, step_mm: float
) -> list[complex]:
    """The centres of a grid of squares that lie wholly in the field, from the nearest."""
    count = int(max(np.multiply(scene.log.shape, scene.grid.pixel_mm)) / step_mm)
    steps = np.arange(-count, count + 1) * step_mm
    offsets = (steps + 1j * steps[:, None]).ravel()
    centres = near + offsets[np.argsort(np.abs(offsets), kind="stable")]
    free = scene.grid.holding(scene.inner(field, side_mm / 2 + 1)).at(centres)
    return [complex(centre) for centre in centres[free]]


def noise_power(
    scene: RawScene, field: Mask, near: complex, tiles_mm: tuple[float, ...] = (TILE_MM, TILE_MM / 2)
) -> Nnps | None:
    """From the tiles nearest to a point. A small field gets smaller tiles, and a tiny one none."""
    image, field = scene.image, field & ~scene.on_a_line
    for tile_mm in tiles_mm:
        rows, columns = (fft.next_fast_len(side, real=True) for side in image.steps(tile_mm))
        height, width = rows * image.pixel_mm[0], columns * image.pixel_mm[1]
        centres = free_squares(scene, field, near, max(height, width), max(height, width) / 2)[:TILES]
        if len(centres) >= _FEWEST_TILES and min(rows, columns) >= FEWEST_PIXELS:
            break
    else:
        return None
    recipe = Periodogram((rows, columns), image.pixel_mm, relative=True)
    origins = np.rint(image.index(centres).T - (rows / 2, columns / 2)).astype(np.intp)
    spectra, rings = recipe.of_image(image.values, origins), Rings(recipe)
    # A tile that holds a label or an object is no sample of the noise.
    powers = spectra.sum(axis=(1, 2))
    quiet = powers <= _LOUDEST * np.median(powers)
    spectra, centres = spectra[quiet], list(compress(centres, quiet))
    mean, (down, across) = spectra.mean(axis=0), recipe.frequencies()
    usual = np.asarray(ndimage.median(mean, rings.index, np.arange(len(rings.count))))[rings.index]
    peaks = (mean > usual * (2 + 12 / np.sqrt(len(spectra)))) & (np.hypot(down, across) > _LOWEST_GRID_PER_MM)
    peaks = ndimage.maximum_filter(peaks, 5, mode=("wrap", "mirror"))
    excess = (spectra[:, peaks] - usual[peaks]) @ recipe.multiplicity()[peaks] / (height * width)
    line_down, line_across = np.abs(np.rint(down * height)), np.rint(across * width)
    off_axes = (line_down >= _AXIS_LINES[0]) & (line_across >= _AXIS_LINES[0]) & ~peaks
    chosen = {
        "radial": off_axes,
        "x": off_axes & (line_down <= _AXIS_LINES[-1]),
        "y": off_axes & (line_across <= _AXIS_LINES[-1]),
    }
    frequency = rings.frequency[rings.frequency <= 0.5 / max(image.pixel_mm)]
    tiles = {}
    for name, kept in chosen.items():
        ring = rings.index[kept]
        counts = np.bincount(ring)
        some = np.flatnonzero(counts)
        means = (np.bincount(ring, tile)[some] / counts[some] for tile in spectra[:, kept])
        tiles[name] = np.array([np.interp(frequency, rings.frequency[some], tile) for tile in means])
    boxes = tuple(Box(centre, width, height) for centre in centres)
    # The heel effect changes the noise across the tiles, so they are brought to the point's own.
    offsets = np.array(centres) - near
    terms = np.column_stack([np.ones(len(centres)), offsets.real, offsets.imag])
    fit = np.linalg.pinv(terms)
    if (cost := len(centres) * float(fit[0] @ fit[0])) > _MOST_COST or len(centres) < _FEWEST_FOR_A_TREND:
        return Nnps(frequency, tiles, mean_of(excess, _OVERLAP), boxes)
    tiles = {name: part - terms[:, 1:] @ fit[1:] @ part for name, part in tiles.items()}
    return Nnps(frequency, tiles, mean_of(excess, _OVERLAP), boxes, _OVERLAP * cost)
