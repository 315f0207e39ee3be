"""Bad lines and pixels of a raw image. They are found first and mended, so that no other metric sees them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastiq.qc.boxes import Floats, Mask, Patch, Points
from breastiq.stats.propagation import MAD_TO_SD

# EUREF flags a pixel 20% from its surroundings. Noise must not reach a threshold either.
PIXEL_SHARE, LINE_SHARE, _SIGMAS = 0.2, 0.01, 6.0
_BAND_MM, _BANDS_IN_A_LINE, _NEIGHBOURS, _NOISE_BLOCK = 8.0, 3, (7, 31), 32
_MOST_CANDIDATES = 200_000


@dataclass(frozen=True)
class CellStatistics:
    """The statistics of blocks of about 1 mm."""

    steps: tuple[int, int]
    mean: Patch
    variance: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, image: Patch) -> "CellStatistics":
        down, across = steps = max(image.steps(1.0)[0], 2), max(image.steps(1.0)[1], 2)
        mean = image.binned(steps)
        bands = image.values[: len(mean.values) * down].reshape(len(mean.values), down, -1)
        squares = image.holding(np.einsum("rkc,rkc->rc", bands, bands)).binned((1, across)).values / down
        low, high = (image.binned(steps, how).values for how in (np.minimum, np.maximum))
        return cls(steps, mean, np.maximum(squares - mean.values**2, 0) * (high > low), low, high)


def mend_lines(image: Patch, marks: Mask) -> list[Points]:
    """Interpolate, in place, across rows and columns that stand out, and mark them. Returns their points."""
    found = []
    for axis in (0, 1):
        length = image.steps(_BAND_MM)[axis]
        values, marked = (part.T if axis else part for part in (image.values, marks))
        count = len(values) // length
        if count < _BANDS_IN_A_LINE or values.shape[1] < _NOISE_BLOCK:
            continue
        profiles = values[: count * length].reshape(count, length, -1).mean(axis=1)
        bad = _ridges(profiles)
        suspects = np.flatnonzero(bad.any(axis=0)).tolist()
        lines = [line for line in suspects if _is_steady(values, np.repeat(bad[:, line], length), line)]
        # A dead band may be too wide for a median. At the image's border it is padding.
        live = (np.ptp(profiles, axis=0) > 0) | (profiles[0] > 0)
        dead = ndimage.binary_fill_holes(live) & ~live
        bad[:, dead], lines = True, sorted({*lines, *np.flatnonzero(dead).tolist()})
        good = np.setdiff1d(np.arange(values.shape[1]), lines)
        for line in lines:
            along = (np.flatnonzero(bad[:, line]) + 0.5) * length
            found.append(image.point(line, along) if axis else image.point(along, line))
            # A line fades from sight where it crosses an edge or metal.
            mended = ndimage.binary_dilation(bad[:, line]) | (bad[:, line].mean() > 0.4)
            rows = mended[np.minimum(np.arange(len(values)) // length, count - 1)]
            marked[rows, line] = True
            if len(good):
                values[rows, line] = values[:, good[np.argsort(np.abs(good - line))[:2]]][rows].mean(axis=1)
    return found


def _is_steady(values: Floats, rows: Mask, line: int) -> bool:
    """A few hot pixels in one column raise its mean, and not its median."""
    near = values[: len(rows), max(line - _NEIGHBOURS[1] // 2, 0) : line + _NEIGHBOURS[1] // 2 + 1][rows]
    level = np.median(near, axis=1)
    return bool(abs(np.median(values[: len(rows), line][rows] - level)) > LINE_SHARE / 4 * abs(level.mean()))


def _ridges(profiles: Floats) -> Mask:
    """A running median follows an object's edge, and a stationary grid's lines count as noise."""
    narrow, wide = (
        np.array([ndimage.median_filter(band, size, mode="nearest") for band in profiles])
        for size in _NEIGHBOURS
    )
    # The wide one finds several lines side by side. Beside an edge it would take an overshoot for them.
    even = ndimage.morphological_gradient(wide, (1, _NEIGHBOURS[1])) < 2 * LINE_SHARE * np.abs(wide)
    level = np.where(even, wide, narrow)
    width = profiles.shape[1]
    steps = np.abs(np.diff(profiles, append=profiles[:, -2:-1]))[:, : width - width % _NOISE_BLOCK]
    noise = MAD_TO_SD * np.median(steps.reshape(len(steps), -1, _NOISE_BLOCK), axis=2) / np.sqrt(2)
    noise = noise[:, np.minimum(np.arange(width) // _NOISE_BLOCK, noise.shape[1] - 1)]
    least, run = np.maximum(LINE_SHARE * np.abs(level), _SIGMAS * noise), np.ones((_BANDS_IN_A_LINE, 1))
    above, below = (ndimage.binary_opening(sign * (profiles - level) > least, run) for sign in (1, -1))
    return np.asarray(above | below)


def mend_pixels(image: Patch, cells: CellStatistics, marks: Mask) -> Points:
    """Give each pixel that stands out the median of the 5 x 5 about it, and mark it. Returns their places."""
    mean, (down, across) = cells.mean.values, cells.steps
    # An edge spreads a cell's values as widely as it moves them, and a bad pixel does not.
    least = np.maximum(0.75 * PIXEL_SHARE * np.abs(mean), 2.8 * np.sqrt(cells.variance))
    noise = np.sqrt(ndimage.median_filter(cells.variance, 3))
    least = np.maximum(least, (_SIGMAS - 1) * noise)
    suspects = np.nonzero(np.maximum(cells.high - mean, mean - cells.low) > least)
    blocks = image.values[: mean.shape[0] * down, : mean.shape[1] * across]
    blocks = blocks.reshape(mean.shape[0], down, mean.shape[1], across)[suspects[0], :, suspects[1]]
    far = np.abs(blocks - mean[suspects][:, None, None]) > least[suspects][:, None, None]
    which, rows, columns = (part[:_MOST_CANDIDATES] for part in np.nonzero(far))
    rows, columns = rows + suspects[0][which] * down, columns + suspects[1][which] * across
    near, (height, width) = np.arange(-2, 3), image.values.shape
    around = image.values[
        (rows[:, None, None] + near[:, None]).clip(0, height - 1),
        (columns[:, None, None] + near).clip(0, width - 1),
    ]
    level = np.median(around.reshape(-1, near.size**2), axis=1)
    limit = np.maximum(PIXEL_SHARE * np.abs(level), _SIGMAS * noise[suspects][which])
    bad = np.abs(image.values[rows, columns] - level) > limit
    image.values[rows[bad], columns[bad]], marks[rows[bad], columns[bad]] = level[bad], True
    return np.asarray(image.point(rows[bad], columns[bad]))
