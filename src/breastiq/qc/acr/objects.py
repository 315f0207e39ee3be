"""Each fibre, speck group and mass, read by a non-prewhitening observer that takes off the background."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import fft, ndimage

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.qc.acr.pose import InsertPose
from breastiq.qc.acr.search import roughness, searched_d_prime
from breastiq.qc.acr.wax import Wax
from breastiq.qc.boxes import Box, Floats, Patch, Points
from breastiq.regions import acr
from breastiq.stats.intervals import Z_95
from breastiq.stats.propagation import robust_sd

_SPECK_SEARCH_MM, _SEARCH_MM = 1.0, 2.5
# Noise alone gives no star of six specks this clear.
CLEAR_D_PRIME = 3.7
_FIBRE_DEG = [lean + error for lean in (45, -45) for error in (-6, -3, 0, 3, 6)]
_WIDEST_MASS_MM, _REACH_MM = 4.5, 7.0
ZONE_MM = _SEARCH_MM + _REACH_MM
"""How far from a fibre's or a mass's place its templates see."""
# In SDs; and the share of a template's energy that must fall on plain wax for a sample of the noise.
_LOUDEST_NOISE, _LEAST_SEEN = 6.0, 0.7
# A few grains of dust may lie in the wax.
_MOST_CLUTTER_MM2 = 0.5
_CUT_OFF = "part of the wax insert lies beyond the image. Centre the phantom."
Shape = Callable[[Points], tuple[Floats, Floats]]
"""From places about an object: its thickness over its greatest, and the weights of its background."""


@dataclass(frozen=True)
class Sighting:
    """`signal` is the object's greatest difference from its background, in the image's values."""

    d_prime: Estimate
    signal: Estimate
    boxes: tuple[Box, ...]
    cluttered: bool = False
    """Other things as strong lie among a group's specks."""


class _Sheet:
    """A patch, transformed once for all the templates that read it.

    SciPy's own correlation is in `signal`, whose import takes longer than a whole measurement.
    """

    def __init__(self, part: Patch) -> None:
        self._part, self._size = part, [fft.next_fast_len(side, real=True) for side in part.values.shape]
        self._spectrum = fft.rfft2(part.values, self._size)

    @classmethod
    def centred(cls, part: Patch) -> "_Sheet":
        return cls(part.holding(np.subtract(part.values, part.values.mean(), dtype=np.float32)))

    def responses(self, even: Floats) -> Patch:
        """Wherever the template fits. Rows that are padding, or are not wanted, are not transformed."""
        (rows, columns), (height, width), part = self._size, even.shape, self._part
        template = fft.fft(fft.rfft(even.astype(np.float32), columns), rows, axis=0)
        both = fft.ifft(self._spectrum * template, axis=0, overwrite_x=True)[height - 1 : len(part.values)]
        scores = fft.irfft(both, columns)[:, width - 1 : part.values.shape[1]]
        return Patch(scores, part.pixel_mm, part.point(height // 2, width // 2))


class Insert:
    """`sign` is -1 if dense objects are dark."""

    def __init__(self, image: Patch, sign: int, pose: InsertPose) -> None:
        self.image, self.sign, self.pose = image, sign, pose
        self._strips: dict[tuple[float, float], tuple[_Sheet, _Sheet]] = {}
        self._fibres: dict[tuple[int, complex], Sighting] = {}

    @cached_property
    def wax(self) -> Wax:
        return Wax(self.image, self.pose)

    def other_hand(self) -> "Insert":
        other = Insert(self.image, self.sign, self.pose.other_hand())
        other.wax = self.wax
        return other

    def fibre(self, rank: int, shift: complex = 0j) -> Sighting:
        if (rank, shift) in self._fibres:
            return self._fibres[rank, shift]
        turns = self.pose.turn / self.pose.scale * np.exp(1j * np.radians(_FIBRE_DEG))
        size = acr.FIBRE_MM[rank] * self.pose.scale, acr.FIBRE_LENGTH_MM * self.pose.scale
        shapes = [partial(_fibre, turn, *size, max(self.wax.fine.pixel_mm)) for turn in turns.tolist()]
        # Neighbouring angles see nearly the same noise.
        self._fibres[rank, shift] = self._best(self.wax.fine, acr.FIBRES[rank] + shift, shapes, tries=5)
        return self._fibres[rank, shift]

    def mass(self, rank: int, shift: complex = 0j) -> Sighting:
        radii = np.geomspace(max(acr.MASS_CORE_MM[rank], 1.2), _WIDEST_MASS_MM, 4) * self.pose.scale
        shapes = [partial(_mass, one) for one in radii]
        return self._best(self.wax.coarse, acr.MASSES[rank] + shift, shapes, tries=2)

    def group(self, rank: int, star: Points) -> Sighting:
        """The d' of one speck, as the mean of the six."""
        box, size_mm = self.pose.box(acr.GROUPS[rank], 20, 20), acr.SPECK_MM[rank] * self.pose.scale
        part = _whole(self.image, box)
        template, gain = self._template(part, partial(_speck, size_mm, max(part.pixel_mm)), 1.0)
        scores = _Sheet.centred(part).responses(template)
        places, rough_sd = scores.points(), robust_sd(scores.values[::2, ::2])
        between, peaks = np.ones(places.shape, bool), []
        for speck in _star_near(scores, box.centre, star, rough_sd):
            peaks.append(_peak(scores, np.abs(places - speck) <= _SPECK_SEARCH_MM))
            between &= np.abs(places - peaks[-1][1]) > 1
        best = float(np.mean([score for score, _ in peaks]))
        loud = np.abs(scores.values) > _LOUDEST_NOISE * rough_sd
        null = scores.holding(
            np.where(between & ~loud & ~part.mended_pixels().at(places), scores.values, np.nan)
        )
        clutter = between & loud & (np.abs(scores.values) > best / 2)
        boxes = tuple(Box(place, 2, 2, box.turn) for _, place in peaks)
        sighting = _sighting(best, template, gain, null, math.pi * _SPECK_SEARCH_MM**2, boxes)
        return replace(sighting, cluttered=clutter.sum() * math.prod(part.pixel_mm) > _MOST_CLUTTER_MM2)

    def _best(self, sheet: Patch, place: complex, shapes: Sequence[Shape], tries: int) -> Sighting:
        reach_mm = _REACH_MM * self.pose.scale
        side = 2 * (_SEARCH_MM + reach_mm + 1)
        part = _whole(sheet, Box(complex(self.pose(place)), side, side))
        templates, read = [self._template(part, shape, reach_mm) for shape in shapes], _Sheet.centred(part)
        scores = [read.responses(template) for template, _ in templates]
        near = np.abs(scores[0].points() - self.pose(place)) <= _SEARCH_MM
        found = [_peak(one, near) for one in scores]
        chosen = int(np.argmax([score for score, _ in found]))
        (template, gain), (best, centre) = templates[chosen], found[chosen]
        # The noise is that of the same template between the fibres and the masses.
        strip = self.pose.box(acr.GROUPS[0].real, 16, 104)
        if sheet.pixel_mm not in self._strips:
            wax, mask = self.wax.plain(sheet, strip.grown(reach_mm))
            self._strips[sheet.pixel_mm] = _Sheet.centred(wax), _Sheet(wax.holding(mask))
        plain, kept = self._strips[sheet.pixel_mm]
        null, seen = plain.responses(template), kept.responses(template**2).values
        usable = strip.covers(null.points()) & (seen > _LEAST_SEEN)
        null = null.holding(np.where(usable, null.values / np.sqrt(np.maximum(seen, _LEAST_SEEN)), np.nan))
        return _sighting(
            best, template, gain, null, tries * math.pi * _SEARCH_MM**2, (Box(centre, 12, 12, strip.turn),)
        )

    def _template(self, part: Patch, shape: Shape, reach_mm: float) -> tuple[Floats, float]:
        """One of unit length, and its response to the object itself."""
        rows, columns = part.steps(reach_mm)
        window = Patch(np.zeros((2 * rows + 1, 2 * columns + 1)), part.pixel_mm)
        signal, around = shape(window.points() - window.point(rows, columns))
        template = signal - around * signal.sum() / around.sum()
        template /= np.linalg.norm(template)
        return self.sign * template, float((template * signal).sum())


def _whole(sheet: Patch, box: Box) -> Patch:
    part = sheet.around(box)
    if part.values.size * math.prod(part.pixel_mm) < 0.9 * box.width * box.height:
        raise InputError(_CUT_OFF)
    return part


def _star_near(scores: Patch, centre: complex, star: Points, noise: float) -> Points:
    """Where the layout has the specks, unless a star that lies shifted or turned is beyond doubt."""
    steps = np.arange(-2, 2.1, 0.5)
    shifts, turns = np.add.outer(steps, 1j * steps).ravel(), np.exp(1j * np.radians(np.arange(-36, 36, 4)))
    stars = (centre + shifts[:, None, None] + turns[:, None] * star).reshape(-1, len(star))
    nearby = scores.holding(ndimage.maximum_filter(scores.values, 2 * np.array(scores.steps(0.5)) + 1))
    means = nearby.at(stars).mean(axis=1)
    if means.max() < CLEAR_D_PRIME * noise:
        return centre + star
    return np.asarray(stars[means.argmax()])


def _sighting(
    best: float, template: Floats, gain: float, null: Patch, searched_mm2: float, boxes: tuple[Box, ...]
) -> Sighting:
    """`null` holds the template's responses to noise, and NaN elsewhere."""
    if np.isfinite(null.values).mean() < 0.05:
        raise InputError("too little of the wax is plain to give its noise. Does something cover it?")
    noise = float(np.sqrt(np.nanmean(null.values**2)))
    if not noise > 1e-4 * abs(best):
        raise InputError("the image has no noise, so no d' exists.")
    rough = roughness(null.values / noise, null.pixel_mm)
    d_prime = searched_d_prime(best / noise, searched_mm2 * rough, len(boxes))
    signal = d_prime.map(lambda end: end * noise / gain)
    # The noise's own error. Neighbouring responses are as alike as the template's autocorrelation says.
    power = np.abs(fft.fft2(template.astype(np.float32), np.multiply(template.shape, 2))) ** 2
    samples = np.isfinite(null.values).sum() / float(np.mean(power**2))
    error = Z_95 * d_prime.value / math.sqrt(2 * samples)
    below, above = (math.hypot(end - d_prime.value, error) for end in (d_prime.low, d_prime.high))
    widened = Estimate(value=d_prime.value, low=max(d_prime.value - below, 0), high=d_prime.value + above)
    return Sighting(widened, signal, boxes)


def _peak(scores: Patch, allowed: Floats) -> tuple[float, complex]:
    """The highest score and its place, between the pixels."""
    if not allowed.any():
        raise InputError(_CUT_OFF)
    row, column = divmod(int(np.where(allowed, scores.values, -np.inf).argmax()), allowed.shape[1])
    steps = np.linspace(-0.5, 0.5, 5)
    top, left = max(row - 4, 0), max(column - 4, 0)
    fine = np.meshgrid(row - top + steps, column - left + steps, indexing="ij")
    values = ndimage.map_coordinates(scores.values[top : row + 5, left : column + 5], fine, mode="nearest")
    best = np.unravel_index(values.argmax(), values.shape)
    return float(values[best]), complex(scores.point(top + fine[0][best], left + fine[1][best]))


def _chord(distance: Floats, radius: float, pixel_mm: float) -> Floats:
    """Through a cylinder, over its diameter, as a pixel averages it."""
    ends = [np.clip((distance + side * pixel_mm / 2) / radius, -1, 1) for side in (-1, 1)]
    low, high = (end * np.sqrt(1 - end**2) + np.arcsin(end) for end in ends)
    return np.asarray((high - low) * radius / (2 * pixel_mm))


def _fibre(turn: complex, width: float, length: float, pixel_mm: float, at: Points) -> tuple[Floats, Floats]:
    local = at / turn
    along, across = np.abs(local.real) <= length / 2, np.abs(local.imag)
    beside = (across > width / 2 + 0.3) & (across < width / 2 + 2.5)
    thickness, on = np.zeros(at.shape), along & (across < (width + pixel_mm) / 2)
    thickness[on] = _chord(across[on], width / 2, pixel_mm)
    return thickness, (along & beside).astype(float)


def _mass(radius: float, at: Points) -> tuple[Floats, Floats]:
    distance = np.abs(at)
    around = (distance > radius + 0.3) & (distance < radius + 2.4)
    return np.maximum(1 - (distance / radius) ** 2, 0), around.astype(float)


def _speck(size: float, pixel_mm: float, at: Points) -> tuple[Floats, Floats]:
    """A Gaussian with the volume and the spread of a sphere's shadow on the pixels."""
    variance, distance = size**2 / 20 + pixel_mm**2 / 8, np.abs(at)
    blob = size**2 / (12 * variance) * np.exp(-(distance**2) / (2 * variance))
    return blob, ((distance > 0.5) & (distance < 1.0)).astype(float)
