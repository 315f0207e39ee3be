"""A raw image at a glance: its even areas, and what is saturated, lettered or textured."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from breastiq.qc.boxes import Box, Floats, Mask, Patch
from breastiq.qc.defects import CellStatistics, mend_lines, mend_pixels
from breastiq.stats.propagation import robust_sd

# Over 3 mm, the heel effect and scatter change an even area by less than this, and a test object by more.
_EVEN = 0.015
# Fatty breasts curve by several times this much in 3 mm, in every direction.
_TEXTURE = 0.002
_PIXELS_IN_A_LABEL, _MOST_COLOUR = 16, 3.0
MOST_MENDED = 0.12
"""Of a region that can still be measured in its other pixels."""


class RawScene:
    """`image` is proportional to exposure, and is mended in place. Masks have one value for each cell."""

    def __init__(self, image: Patch) -> None:
        marks = np.zeros(image.values.shape, bool)
        self.bad_lines = mend_lines(image, marks)
        self.cells = CellStatistics.of(image)
        self.on_a_line = np.zeros(self.cells.variance.shape, bool)
        if self.bad_lines:
            self.on_a_line = image.holding(marks).binned(self.cells.steps, np.maximum).values > 0
        self.bad_pixels = mend_pixels(image, self.cells, marks)
        self.image = replace(image, mended=marks if self.bad_lines or len(self.bad_pixels) else None)
        if len(self.bad_pixels):
            self.cells = CellStatistics.of(image)
        self.grid = self.cells.mean
        self.points = self.grid.points()
        self.cell_mm2 = self.grid.pixel_mm[0] * self.grid.pixel_mm[1]
        self.level = np.maximum(self.grid.values, 1e-5 * max(float(self.grid.values.max()), 1e-20))
        self.log = np.log(self.level)

    @cached_property
    def noisy(self) -> bool:
        """Noise makes many pixels higher than their four neighbours. A drawing has next to none."""
        values = self.image.values
        middle, above, below = (values[start : len(values) - 2 + start : 16] for start in (1, 0, 2))
        sides = np.maximum(middle[:, :-2], middle[:, 2:])
        return bool((middle[:, 1:-1] > np.maximum(np.maximum(above, below)[:, 1:-1], sides)).mean() > 0.004)

    @cached_property
    def blank(self) -> Mask:
        """Saturated, padded or painted over."""
        high, low = self.cells.high, self.cells.low
        clipped = high == high.max()
        return np.asarray(((high == low) | (clipped & (clipped.sum() > 8))) & self.noisy)

    @cached_property
    def noise(self) -> Floats:
        """The relative SD of a cell's mean, were the noise white."""
        variance = ndimage.median_filter(self.cells.variance, 3) / np.prod(self.cells.steps)
        return np.asarray(np.sqrt(variance) / self.level)

    @cached_property
    def colour(self) -> float:
        """How much more than `noise` the cells scatter, since a scintillator's blur correlates pixels."""
        live = (self.noise > 0)[:, 1:-1]
        bends = np.diff(self.log, 2)[live] / self.noise[:, 1:-1][live]
        return float(np.clip(robust_sd(bends) / np.sqrt(6), 1, _MOST_COLOUR)) if live.any() else 1.0

    @cached_property
    def step(self) -> Floats:
        """The range of the logarithm about each cell."""
        return np.asarray(ndimage.morphological_gradient(self.log, 3))

    @cached_property
    def _even_step(self) -> Floats:
        return np.asarray(np.hypot(_EVEN, 7 * self.colour * self.noise))

    @cached_property
    def plateaus(self) -> Patch:
        """Even areas, numbered from 1."""
        return self.grid.holding(
            ndimage.label((self.step < self._even_step) & ~self.blank & ~self.lettering)[0]
        )

    def is_plain(self, box: Box) -> bool:
        """Whether a small region is free of labels, markers and bands of mended lines."""
        span = self.grid.span(box.corners)
        inside = box.grown(0.25).covers(self.points[span])
        if not inside.any() or (self.blank[span] | self.lettering[span])[inside].any():
            return False
        # What lies in the region raises its own noise, and so the step that would pass.
        even = np.ptp(self.log[span][inside]) < 1.5 * self._even_step[span][inside].min()
        return bool(even) and self.image.mended_share(box) <= MOST_MENDED

    @cached_property
    def lettering(self) -> Mask:
        """Thin strokes were mended as bad pixels, but lie closer together than those do."""
        counts = np.zeros(self.log.shape)
        rows, columns = np.rint(self.grid.index(self.bad_pixels)).astype(int)
        np.add.at(counts, (rows, columns), 1)
        crowded = ndimage.uniform_filter(counts, 5) * 25 > _PIXELS_IN_A_LABEL
        return np.asarray(ndimage.maximum_filter(crowded, 5))

    @cached_property
    def textured(self) -> Mask:
        """Where the image looks like tissue."""
        blocks = self.grid.holding(self.log).binned((3, 3))
        noise = self.grid.holding(self.noise).binned((3, 3)).values / 3
        rough = _is_textured(blocks.values, np.hypot(_TEXTURE, 4 * noise))
        return np.asarray(blocks.holding(rough).at(self.points) & ~self.blank)

    def inner(self, mask: Mask, margin_mm: float) -> Mask:
        """What lies this far inside a mask, and inside the image."""
        size = 2 * np.array(self.grid.steps(margin_mm)) + 1
        return np.asarray(ndimage.minimum_filter(mask, size, mode="constant"))

    def area_mm2(self, mask: Mask) -> float:
        return float(mask.sum() * self.cell_mm2)


def looks_like_tissue(part: Patch, mottle: float = 1.0) -> bool:
    """For values of any kind. Noise averages away in larger blocks, and a breast's structure does not.

    `mottle` multiplies the unevenness that is allowed.
    """
    fine, coarse = (part.binned(part.steps(size_mm)).values for size_mm in (0.5, 3.0))
    if min(coarse.shape) < 3:
        return False
    noise = max(robust_sd(np.diff(fine, axis=axis)) for axis in (0, 1))
    return bool(_is_textured(coarse, mottle * max(0.45 * noise, 2e-3 * float(np.ptp(fine)))).mean() > 0.3)


def _is_textured(blocks: Floats, limit: Floats | float) -> Mask:
    """Where most of 7 x 7 blocks curve by more than `limit` in every direction, as no edge or ramp does."""
    if min(blocks.shape) < 3:
        return np.zeros(blocks.shape, bool)
    xx, yy = np.diff(blocks[1:-1], 2, axis=1), np.diff(blocks[:, 1:-1], 2, axis=0)
    xy = (blocks[2:, 2:] + blocks[:-2, :-2] - blocks[2:, :-2] - blocks[:-2, 2:]) / 4
    lesser = np.abs(np.abs(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))
    return np.asarray(ndimage.uniform_filter((np.pad(lesser, 1) > limit).astype(float), 7) > 0.5)
