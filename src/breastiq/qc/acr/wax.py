"""The insert's wax: where it is plain, and what departs from it."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from breastiq.qc.acr.pose import InsertPose
from breastiq.qc.boxes import Box, Floats, Patch
from breastiq.qc.scene import MOST_MENDED
from breastiq.regions import acr
from breastiq.stats.propagation import robust_sd

# In SDs of a coarse pixel. A foreign thing's pixels may together pass the second by the third, which moves
# a template's score by about one SD of its own.
_UNUSUAL, _BEYOND_NOISE, _MOST_EXCESS = 4.0, 6.0, 15.0
_FILL_MM = 3.0


class Wax:
    """The insert and one row before it, in `fine` pixels for fibres and `coarse` ones for masses."""

    def __init__(self, image: Patch, pose: InsertPose) -> None:
        whole = image.around(pose.box(6j, acr.INSERT_MM[0] + 4, acr.INSERT_MM[1] + 12).grown(4))
        self.image, self._pose = image, pose
        self.fine = whole.binned(whole.steps(0.15))
        self.coarse = self.fine.binned(self.fine.steps(0.35))
        self._plain: dict[tuple[tuple[float, float], float], tuple[Patch, Floats]] = {}

    @cached_property
    def _departures(self) -> tuple[Patch, float]:
        """Their sizes, from a quadratic surface that leaves outliers aside; and their SD."""
        inner = self._pose.box(0, *acr.INSERT_MM).grown(-4)
        local, values = inner.local(self.coarse.points()), self.coarse.values
        x, y = (part.astype(np.float32) / 50 for part in (local.real, local.imag))
        terms, inside = np.stack([x**0, x, y, x * x, x * y, y * y], axis=-1), inner.holds(local)
        some, known = terms[inside][::5], values[inside][::5]
        residuals = known - np.median(known)
        for _ in range(2):
            usual = np.abs(residuals) <= _UNUSUAL * robust_sd(residuals)
            surface = np.linalg.lstsq(some[usual], known[usual])[0]
            residuals = known - some @ surface
        return self.coarse.holding(np.abs(values - terms @ surface)), robust_sd(residuals)

    @property
    def unusual_share(self) -> float:
        """Of the insert, whose own objects take under 5%."""
        sizes, sd = self._departures
        inside = self._pose.box(0, *acr.INSERT_MM).grown(-4).covers(sizes.points())
        return float((sizes.values[inside] > _UNUSUAL * sd).mean())

    def is_plain(self, box: Box) -> bool:
        """Whether nothing departs by more than noise, and little of it was mended."""
        even = not self.exceeds(box.centre, box.width / np.sqrt(2), 0)
        return even and self.image.mended_share(box) <= MOST_MENDED

    def exceeds(self, place: complex, radius_mm: float, allowed: float) -> bool:
        """Whether anything near a place departs by more than noise and `allowed`."""
        sizes, sd = self._departures
        part = sizes.around(Box(place, 2 * radius_mm, 2 * radius_mm))
        near = part.values[np.abs(part.points() - place) <= radius_mm]
        return bool(np.maximum(near - allowed - _BEYOND_NOISE * sd, 0).sum() > _MOST_EXCESS * sd)

    def plain(self, sheet: Patch, box: Box) -> tuple[Patch, Floats]:
        """A part whose specks, labels and mended pixels are filled in from about them; and 0 at those."""
        if (key := (sheet.pixel_mm, box.width)) not in self._plain:
            (sizes, sd), part = self._departures, sheet.around(box)
            points = part.points()
            unfit = sizes.holding(ndimage.maximum_filter(sizes.values > _UNUSUAL * sd, 3)).at(points)
            kept = (~unfit).astype(np.float32)
            if (mended := self.image.around(box.grown(1)).mended_pixels()).values.any():
                widened = ndimage.maximum_filter(mended.values, mended.steps(2 * max(sheet.pixel_mm)))
                kept[mended.holding(widened).at(points)] = 0
            values = part.values - np.median(part.values[::4, ::4])
            total, weight = (
                ndimage.uniform_filter(one, part.steps(_FILL_MM)) for one in (values * kept, kept)
            )
            filled = np.where(kept, values, total / np.maximum(weight, 0.05))
            self._plain[key] = part.holding(filled), kept
        return self._plain[key]
