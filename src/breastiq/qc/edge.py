"""The presampled MTF of a slanted edge, at any angle that samples it finely."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.qc.boxes import Box, Floats, Patch
from breastiq.qc.scene import RawScene
from breastiq.qc.shapes import Side
from breastiq.stats.intervals import student_estimate, within
from breastiq.stats.propagation import robust_sd

LENGTH_MM, REACH_MM, _LEAST_REACH_MM = 40.0, 20.0, 4.0
_BINS_A_PIXEL, _STRETCHES, _FREEDOM, _FREQUENCY_STEP = 8, 24, 10, 0.05
# At slopes such as 0, 1/2 and 1, pixels lie at too few distances from the edge.
_WIDEST_GAP_PX = 0.4
# A wider band along the edge would leave a gap in its profile.
_MOST_MENDED = 0.025


@dataclass(frozen=True)
class Mtf:
    """An MTF to twice the Nyquist frequency. `errors` holds what noise in each stretch of the edge adds."""

    frequency: Floats
    values: Floats
    errors: Floats
    boxes: tuple[Box, ...]

    @property
    def axis(self) -> Literal["x", "y"]:
        return "x" if abs(self.boxes[0].turn.real) >= abs(self.boxes[0].turn.imag) else "y"

    @property
    def nyquist(self) -> float:
        return float(self.frequency[-1] / 2)

    @classmethod
    def mean(cls, parts: list["Mtf"]) -> "Mtf":
        errors = np.concatenate([part.errors for part in parts]) / len(parts)
        boxes = tuple(box for part in parts for box in part.boxes)
        return cls(parts[0].frequency, np.mean([part.values for part in parts], axis=0), errors, boxes)

    def linear(self, value: float, weights: Floats) -> Estimate:
        """A figure that changes by `weights` with the MTF at each frequency."""
        variance = float(((self.errors @ weights) ** 2).sum()) * (1 + 1 / _FREEDOM)
        return student_estimate(value, variance, _FREEDOM * len(self.boxes))

    def at(self, frequency: float) -> Estimate:
        weights = np.maximum(1 - np.abs(self.frequency - frequency) / self.frequency[1], 0)
        return self.linear(float(weights @ self.values), weights)

    @cached_property
    def half(self) -> Estimate | None:
        """The frequency at which it first falls to 0.5."""
        after = int(np.argmax(self.values < 0.5))
        if not after:
            return None
        crossing = float(np.interp(0.5, self.values[[after, after - 1]], self.frequency[[after, after - 1]]))
        before, beyond = np.interp([0.8 * crossing, 1.2 * crossing], self.frequency, self.values)
        spread = (self.at(crossing).high - 0.5) * 0.4 * crossing / max(before - beyond, 1e-3)
        return within(crossing, spread)


def edge_mtf(scene: RawScene, side: Side) -> Mtf:
    """Raises InputError with what keeps this side from being measured."""
    pixel_mm = min(scene.image.pixel_mm)
    box = _clear_box(scene, side)
    if scene.image.mended_share(box) > _MOST_MENDED:
        raise InputError("a band of bad lines crosses the edge. Move it away from them.")
    box = _aligned(scene.image, box, pixel_mm)
    values, local = scene.image.within(box)
    across, along = local.real.copy(), local.imag / box.height
    if np.diff(np.sort(across[np.abs(across) < 3 * pixel_mm])).max() > _WIDEST_GAP_PX * pixel_mm or (
        abs(min(box.turn.real, box.turn.imag, key=abs)) * box.height < 2 * pixel_mm
    ):
        raise InputError(
            "the edge follows the pixels' rows, columns or a diagonal. Turn it by 2 to 5 degrees."
        )
    bright = across > box.width / 8
    rise, level = np.polyfit(along[bright][::7], values[bright][::7], 1)
    values /= level + rise * along
    # The taper keeps the lines of a stationary grid out of the profile.
    weights, bins = np.cos(np.pi * along) ** 2 + 1e-6, _bins(across, pixel_mm / _BINS_A_PIXEL)
    places, profile, residuals = _profile(bins, weights, across, values)
    spread = max(robust_sd(residuals[bright][::7]), robust_sd(residuals[~bright][::7]), 0.004)
    # A bad pixel on the edge itself escapes mending. It drags its bin along, so the worst go first.
    for _ in range(4):
        if (worst := np.abs(residuals[weights > 1e-8]).max()) < 6 * spread:
            break
        weights[np.abs(residuals) > max(6 * spread, worst / 4)] = 1e-12
        places, profile, residuals = _profile(bins, weights, across, values)
    stretch = np.minimum(((along + 0.5) * _STRETCHES).astype(int), _STRETCHES - 1)
    shares = weights * residuals / np.bincount(bins, weights)[bins]
    noise = np.bincount(stretch * len(places) + bins, shares, _STRETCHES * len(places))
    profiles = np.vstack([profile, profile + noise.reshape(_STRETCHES, -1)])
    profiles /= 1 + _heel(places, profiles)[:, None] * places
    frequency = np.arange(0, 1 / max(scene.image.pixel_mm) + _FREQUENCY_STEP / 2, _FREQUENCY_STEP)
    curves = _transform(places, profiles, frequency, max(1.5 * _rise_mm(places, profile), 3 * pixel_mm))
    # A bin averages over its width, which blurs a little.
    curves *= np.exp(2 * np.pi**2 * frequency**2 * np.average((across - places[bins]) ** 2, weights=weights))
    return Mtf(frequency, curves[0], curves[1:] - curves[0], (box,))


def _clear_box(scene: RawScene, side: Side) -> Box:
    """As far to both sides as the image goes, the bright side stays even, and the dark side dark."""
    length = min(LENGTH_MM, 0.8 * side.length_mm)
    distances = np.arange(3.0, REACH_MM + 1)
    offsets = side.normal * (distances[:, None] + 1j * np.linspace(-length / 2, length / 2, 41))
    bright, dark = side.centre + offsets, side.centre - offsets
    if scene.grid.holding(scene.blank).at(bright[:4]).mean() > 0.5:
        raise InputError("the detector is saturated beside the edge. Expose it with less mAs.")
    high, low = (scene.grid.holding(scene.level).at(points) for points in (bright, dark))
    level, step = np.median(high[:4]), np.median(high[:4]) - np.median(low[:4])
    shares = high / np.maximum(np.median(high[:3], axis=0), 1e-30)
    uneven = np.abs(shares / np.maximum(np.median(shares, axis=1, keepdims=True), 1e-30) - 1) > 0.035
    clear = (np.abs(high - level) < 0.25 * step) & (low > 0) & (low < level - 0.7 * step)
    clear = clear.all(axis=1) & (uneven.mean(axis=1) < 0.1)
    reach = REACH_MM if clear.all() else distances[clear.argmin()] - 2
    if reach < _LEAST_REACH_MM:
        raise InputError("the edge has no even area on both sides. Keep other objects 20 mm from it.")
    return Box(side.centre, 2 * float(reach), length, side.normal)


def _aligned(image: Patch, box: Box, pixel_mm: float) -> Box:
    """Turn the box until the profile is the same all along it, by Gauss and Newton's method."""
    values, local = image.within(replace(box, width=5.0))
    turn, middle = 1 + 0j, 0.0
    for _ in range(12):
        across, along = (local / turn).real, (local / turn).imag
        places, profile = _means(_bins(across, pixel_mm / 4), np.ones(len(values)), across, values)
        slopes = np.gradient(ndimage.gaussian_filter1d(profile, 1.5, mode="nearest"), places)
        slopes[np.abs(places) > 2] = 0
        steep = slopes > 0.15 * slopes.max()
        if not steep.any():
            raise InputError("no edge lies where one was expected.")
        middle = float(np.average(places[steep], weights=slopes[steep]))
        model, slope = np.interp(across, places, profile), np.interp(across, places, slopes * steep)
        near = np.abs(across - middle) < 1.5
        # The second term takes up the heel effect along the edge.
        terms = np.column_stack([slope * along, model * along])[near]
        step = np.linalg.lstsq(terms, (values - model)[near])[0][0]
        turn *= np.exp(1j * step)
        if abs(step) * box.height < 0.005 * pixel_mm:
            break
    return replace(box, centre=box.centre + box.turn * turn * middle, turn=complex(box.turn * turn))


def _bins(across: Floats, width: float) -> Floats:
    """Numbered without those that stay empty."""
    bins = ((across - across.min()) / width).astype(int)
    return np.asarray((np.cumsum(np.bincount(bins) > 0) - 1)[bins])


def _means(bins: Floats, weights: Floats, *columns: Floats) -> list[Floats]:
    total = np.bincount(bins, weights)
    return [np.bincount(bins, weights * column) / total for column in columns]


def _profile(bins: Floats, weights: Floats, across: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each bin's place and value, and what each pixel departs from the line through them."""
    places, profile = _means(bins, weights, across, values)
    slopes = np.gradient(profile) / np.gradient(places)
    return places, profile, values - (profile - slopes * places)[bins] - slopes[bins] * across


def _rise_mm(places: Floats, profile: Floats) -> float:
    """From 10 to 90% of the step that lies within 2 mm."""
    near = np.abs(places) < 2
    rising = np.sort(profile[near])
    low, high = np.percentile(rising, [5, 95])
    return float(np.ptp(np.interp(low + np.array([0.1, 0.9]) * (high - low), rising, places[near])))


def _heel(places: Floats, profiles: Floats) -> Floats:
    """The field's relative slope across the edge.

    Blur takes from the bright side what it gives to the dark, so their sum changes only with the field.
    """
    distances = np.linspace(0.15, 0.98, 2000) * min(-places[0], places[-1])
    slopes = []
    for profile in profiles:
        bright, dark = np.interp(distances, places, profile), np.interp(-distances, places, profile)
        lever = distances * (bright - dark).mean()
        lever -= lever.mean()
        slopes.append(lever @ (bright + dark) / (lever @ lever))
    return np.array(slopes)


def _transform(places: Floats, profiles: Floats, frequency: Floats, core_mm: float) -> Floats:
    """Each frequency sees the line spread for two to four of its periods. Farther out lies only noise."""
    middles, gaps = (places[1:] + places[:-1]) / 2, np.diff(places)
    widest, spread = min(-places[0], places[-1]), np.diff(profiles)
    curves = np.empty((len(profiles), len(frequency)))
    for index, one in enumerate(frequency):
        end = min(2 * max(core_mm, 2 / max(one, 1e-9)), widest)
        part = slice(*np.searchsorted(middles, [-end, end]))
        taper = max(end / 4, min(end / 2, widest - end))
        window = np.sin(np.pi / 2 * np.minimum((end - np.abs(middles[part])) / taper, 1)) ** 2
        window /= np.sinc(one * gaps[part])
        phases = 2 * np.pi * one * middles[part]
        curves[:, index] = np.hypot(*(spread[:, part] @ (window * wave(phases)) for wave in (np.cos, np.sin)))
    return np.asarray(curves / curves[:, :1])
