"""Beads in a tomosynthesis volume: their depth, sharpness and places."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.images.lazy_volume import LazyVolume
from breastiq.qc.boxes import Box, Floats, Patch, Points
from breastiq.qc.depth import Profile, depth_profile, mean_profile, middle, plane_of
from breastiq.qc.records import Findings
from breastiq.qc.scene import looks_like_tissue
from breastiq.qc.spots import find_spots
from breastiq.stats.intervals import mean_of, within
from breastiq.stats.propagation import average, product, reach

_BEAD_MM, _CLARITY, _APART_MM, _MOST_BEADS = 1.0, 12.0, 8.0, 100


@dataclass(frozen=True)
class Bead:
    plane: int
    place: complex


def find_beads(volume: LazyVolume, sign: int, region: Box | None, *, sure: bool) -> list[Bead]:
    """The brightest spots and their like. Unless `sure`, they must lie in a material without texture."""
    spots = []
    for plane in range(len(volume)):
        points, heights, _ = find_spots(plane_of(volume, plane, region), sign, _BEAD_MM, _CLARITY)
        spots += [
            (height, Bead(plane, point)) for point, height in zip(points.tolist(), heights, strict=True)
        ]
    # A burnt-in mark is the same in every plane.
    repeats = Counter(bead.place for _, bead in spots)
    levels = {bead.place: height for height, bead in spots}
    marks = {place for place, count in repeats.items() if count == len(volume)}
    marks -= {bead.place for height, bead in spots if abs(height / levels[bead.place] - 1) > 0.3}
    spots = sorted((spot for spot in spots if spot[1].place not in marks), key=lambda spot: -spot[0])
    beads: list[Bead] = []
    for height, bead in spots:
        if height < 0.4 * spots[0][0] or len(beads) == _MOST_BEADS:
            break
        if all(abs(bead.place - other.place) > _APART_MM for other in beads):
            beads.append(bead)
    around = (plane_of(volume, bead.plane, Box(bead.place, 42, 42)) for bead in beads)
    if not sure and beads and np.mean([looks_like_tissue(part) for part in around]) > 0.3:
        return []
    return beads


def measure_beads(volume: LazyVolume, sign: int, beads: list[Bead], spacing_mm: float | None) -> Findings:
    found, profiles, places, heights = Findings("beads"), [], [], []
    widths: dict[str, list[Estimate]] = {"z": [], "x": [], "y": []}
    errors: list[float] = []
    for bead in beads:
        try:
            plane, place = _in_focus(volume, sign, bead)
            part = plane_of(volume, plane, Box(place, 16, 16))
            across = {axis: _line(part, place, way, sign) for axis, way in (("x", 1), ("y", 1j))}
            own = {axis: line.width for axis, line in across.items()}
            profile = depth_profile(volume, plane, np.array([place]), own["x"].value, sign)
            own["z"], height = profile.width, profile.estimate(middle)
            shifts = [line.estimate(middle) for line in across.values()]
        except InputError:
            continue
        for axis, width in own.items():
            widths[axis].append(width)
        profiles.append(profile)
        places.append(place + complex(*(shift.value for shift in shifts)))
        heights.append(within(plane * volume.voxel_mm[0] + height.value, reach(height)))
        errors += map(reach, shifts)
    if not profiles:
        raise InputError("shows beads, but none fades to half within the volume. Put PMMA above and below.")
    if lost := len(beads) - len(profiles):
        found.notes.append(f"{lost} beads lie too near the volume's border to be measured.")
    found.metrics = {f"{axis}_fwhm_mm": average(parts) for axis, parts in widths.items()}
    for distance in (5, 10):
        if shares := [share for profile in profiles if (share := profile.share_at(distance))]:
            found.metrics[f"artefact_spread_{distance}mm"] = average(shares)
    found.metrics |= {"beads": within(len(profiles), 0), "height_mm": average(heights)}
    levels = np.array([height.value for height in heights])
    found.metrics |= _distortion(np.array(places), levels, float(np.mean(errors)), spacing_mm)
    found.curves["artefact_spread"] = mean_profile(profiles).curve()
    found.overlay.boxes["bead"] = [Box(place, 6, 6) for place in places]
    shown = plane_of(volume, beads[0].plane)
    shown = shown.holding(sign * shown.values.astype(np.float32))
    found.overlay.picture = shown.binned(shown.steps(0.5))
    return found


def _in_focus(volume: LazyVolume, sign: int, bead: Bead) -> tuple[int, complex]:
    """The plane nearest to the middle of a bead's depth, and the middle of its shadow there."""
    plane, place = bead.plane, bead.place
    for turn in range(2):
        part = plane_of(volume, plane, Box(place, 6, 6))
        values = sign * (part.values - np.median(part.values))
        weights = np.maximum(values - values.max() / 2, 0)
        place = complex((weights * part.points()).sum() / weights.sum())
        if not turn:
            profile = depth_profile(volume, plane, np.array([place]), _BEAD_MM, sign)
            plane += round(middle(profile.at_mm, profile.values) / volume.voxel_mm[0])
    return plane, place


def _line(part: Patch, place: complex, way: complex, sign: int) -> Profile:
    """Through a bead along the rows or the columns, over the level of the plane about it."""
    step = part.pixel_mm[1 if way == 1 else 0]
    at_mm = np.arange(-round(3 / step), round(3 / step) + 1) * step
    beside = np.append(0, np.outer((-1, 1), np.linspace(4, 7, 5)))
    points = place + way * (at_mm + 1j * beside[:, None])
    lines = sign * ndimage.map_coordinates(part.values.astype(float), part.index(points), mode="nearest")
    lines -= np.median(lines[1:])
    return Profile(at_mm, lines[0], lines[1:])


def _distortion(
    places: Points, heights: Floats, error: float, spacing_mm: float | None
) -> dict[str, Estimate]:
    """From the distances between neighbours in one layer, which are equal in a square grid."""
    first, second = np.triu_indices(len(places), 1)
    distances = np.abs(places[first] - places[second])[np.abs(heights[first] - heights[second]) < 5]
    if not len(distances):
        return {}
    distances = distances[distances < 1.2 * distances.min()]
    mean = within(float(distances.mean()), error * np.sqrt(2 / len(distances)))
    metrics = {"bead_spacing_mm": mean}
    if len(distances) > 1:
        mean = metrics["bead_spacing_mm"] = max(mean, mean_of(distances), key=reach)
        worst, spread = 100 * np.abs(distances / mean.value - 1).max(), 200 * error / mean.value
        metrics["distortion_percent"] = within(worst, spread).clipped(0, np.inf)
    if spacing_mm:
        ratio = product((mean, 1), scale=100 / spacing_mm)
        metrics["scale_error_percent"] = within(ratio.value - 100, reach(ratio))
    return metrics
