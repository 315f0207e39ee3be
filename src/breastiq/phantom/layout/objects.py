"""Everything that a scan without spheres shows: beads, clusters, masses and the empty places between."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastiq.base.errors import InputError
from breastiq.base.progress import track
from breastiq.phantom.filters import binned, level_and_spread
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.layout.masses import Blob, coarse_bins, measure_blob, sight_blobs
from breastiq.phantom.registration.landmarks import CLUSTER_RADIUS_MM, SLAB_MM
from breastiq.phantom.registration.matching import flat
from breastiq.phantom.registration.peaks import NOTHING, Sightings, sight, slabs
from breastiq.phantom.registration.specks import Speck, measure_speck

MAX_OBJECTS = 100
MIN_MASS_MM = 1.0
MAX_BEAD_MM = 2.2
BACKGROUNDS = 15
# Petrov 2019's backgrounds overlap by 35%.
BACKGROUND_SPACING = 0.65
_SURE_SNR = 6.5
_BEAD_CONTRAST_RATIO = 3.0
_SHEET_MM = 5.0
# Structure at the scale of the spheres over that at the scale of the noise. White noise gives 0.2.
_SPHERES_RATIO = 0.3


@dataclass(frozen=True)
class Survey:
    beads: list[Speck]
    clusters: list[Speck]
    masses: list[Blob]
    polarity: int


def survey(grid: ScanGrid) -> Survey:
    """The objects in a scan, each kind from the faintest or smallest up."""
    parts = list(slabs(grid, grid.planes_in(SLAB_MM), 0))
    seen = {1: NOTHING, -1: NOTHING}
    for planes in track(parts, "Searching for specks"):
        for sign in seen:
            seen[sign] += sight(grid, planes, sign)
    polarity = max(seen, key=lambda sign: seen[sign].grouped(CLUSTER_RADIUS_MM, 3).snr.sum())
    points = _likely(seen[polarity].grouped(CLUSTER_RADIUS_MM, MAX_OBJECTS))
    measured = (
        measure_speck(grid, point, CLUSTER_RADIUS_MM, polarity) for point in track(points, "Measuring")
    )
    specks = sorted((speck for speck in measured if speck and speck.snr >= _SURE_SNR), key=lambda s: -s.snr)
    if not specks:
        raise InputError("No beads or calcifications were found. Give a scan of the phantom without spheres.")
    plane = round(float(np.median([speck.centre_mm[2] for speck in specks[:3]])) / grid.plane_mm)
    blobs = NOTHING
    for planes in track(parts, "Searching for masses"):
        blobs += sight_blobs(grid, planes, polarity)
    masses: list[Blob] = []
    for point in track(_likely(blobs.grouped(2.0, MAX_OBJECTS)), "Measuring masses"):
        if not any(_within(mass, point) for mass in masses):
            blob = measure_blob(grid, point, plane, polarity)
            if (
                blob
                and blob.diameter_mm >= MIN_MASS_MM
                and not any(_within(m, blob.centre_mm) for m in masses)
            ):
                masses.append(blob)
    masses = _without_impostors(masses, specks, plane * grid.plane_mm)
    large = [mass.contrast for mass in masses if mass.diameter_mm > MAX_BEAD_MM]
    _refuse_spheres(grid, plane, float(np.median(large)) if large else 0.3 * specks[0].contrast)
    kept: list[Speck] = []
    for speck in specks:
        if not any(_is_echo(speck, other) for other in kept) and not any(
            _within(mass, speck.centre_mm) for mass in masses
        ):
            kept.append(speck)
    kept.sort(key=lambda speck: speck.contrast)
    return Survey(
        beads=[speck for speck in kept if not speck.is_cluster],
        clusters=[speck for speck in kept if speck.is_cluster],
        masses=sorted(masses, key=lambda mass: mass.diameter_mm),
        polarity=polarity,
    )


def empty_places(grid: ScanGrid, found: Survey, depth_mm: float, roi_mm: float) -> Floats:
    """Up to 15 centres (n, 3) of regions that show nothing, inside the walls and nearest the objects."""
    bins = coarse_bins(grid)
    plane = grid.nearest_plane(depth_mm / grid.plane_mm)
    picture, detail, blank = _detail(grid, plane)
    rows, columns = np.indices(picture.shape)
    indices = np.stack([(columns + 0.5) * bins[0] - 0.5, (rows + 0.5) * bins[1] - 0.5, 0 * rows + plane], -1)
    places = flat(grid.to_mm(indices))
    noise = level_and_spread(detail[~blank])[1] if not blank.all() else 0.0
    faintest = min((mass.contrast for mass in found.masses), default=0.0)
    taken = np.abs(detail) > max(8 * noise, 0.25 * faintest)
    taken[[0, -1]] = taken[:, [0, -1]] = True
    objects = [(mass.centre_mm, 0.6 * mass.diameter_mm) for mass in found.masses]
    objects += [(grain, 0.5) for speck in found.beads + found.clusters for grain in speck.grains_mm]
    for centre, radius in objects:
        taken |= np.abs(places - flat(centre)) <= radius
    room = ndimage.distance_transform_edt(~taken, sampling=(bins * grid.pixel_mm)[::-1])
    middle = flat(np.mean([centre for centre, _ in objects], axis=0))
    # Air is as empty as the phantom, but a wall lies between them.
    zones, _ = ndimage.label(room > 1.5)
    inner = zones.flat[np.where(zones > 0, np.abs(places - middle), np.inf).argmin()]
    side = np.ceil(roi_mm / (bins * grid.pixel_mm)).astype(int)[::-1]
    free = (zones == inner) & ~ndimage.maximum_filter(taken, tuple(side))
    candidates = places[free]
    cost = np.abs(candidates - middle) - 4 * np.minimum(room[free], roi_mm)
    chosen: list[complex] = []
    while len(candidates) and len(chosen) < BACKGROUNDS:
        chosen.append(candidates[cost.argmin()])
        gaps = candidates - chosen[-1]
        apart = np.maximum(np.abs(gaps.real), np.abs(gaps.imag)) >= BACKGROUND_SPACING * roi_mm
        candidates, cost = candidates[apart], cost[apart]
    return np.reshape([(place.real, place.imag, depth_mm) for place in chosen], (-1, 3))


def _likely(seen: Sightings) -> Floats:
    """The sightings less the faint ones far from the clearest in depth, which are blur or noise."""
    if not len(seen.snr):
        return seen.points_mm
    near = np.abs(seen.points_mm[:, 2] - np.median(seen.points_mm[:3, 2])) <= 2 * _SHEET_MM
    return seen.points_mm[(near & (seen.snr >= 0.8 * _SURE_SNR)) | (seen.snr >= 0.3 * seen.snr[0])]


def _refuse_spheres(grid: ScanGrid, plane: int, contrast: float) -> None:
    picture, detail, blank = _detail(grid, plane)
    if blank.all():
        return
    fine = picture - ndimage.gaussian_filter(picture, 1.5)
    structure, noise = (level_and_spread(part[~blank])[1] for part in (detail, fine))
    if structure > _SPHERES_RATIO * noise and structure > 0.07 * contrast:
        raise InputError("Its background is full of structure. Give a scan of the phantom without spheres.")


def _detail(grid: ScanGrid, plane: int) -> tuple[Pixels, Pixels, np.ndarray]:
    """A binned plane, its structure of a few millimetres, and where it is blank."""
    bins = coarse_bins(grid)
    picture = binned(grid.plane(plane), bins[1], bins[0])
    detail = ndimage.gaussian_filter(picture, 1.5) - ndimage.gaussian_filter(picture, 6)
    return picture, detail, ndimage.minimum_filter(picture, 5) == ndimage.maximum_filter(picture, 5)


def _is_echo(speck: Speck, of: Speck) -> bool:
    """Whether it is the same object again, or one of the faint copies that fan out from it in depth."""
    offset = speck.centre_mm - of.centre_mm
    fan_mm = 0.6 * abs(offset[2]) if speck.contrast < 0.25 * of.contrast else 0.0
    return bool(abs(flat(offset)) < CLUSTER_RADIUS_MM + fan_mm)


def _within(mass: Blob, point_mm: Floats) -> bool:
    return bool(abs(flat(mass.centre_mm - point_mm)) <= 1.2 * mass.diameter_mm + 0.5)


def _without_impostors(masses: list[Blob], specks: list[Speck], depth_mm: float) -> list[Blob]:
    """Leave out large beads, which are far denser than any mass, and whatever is only another's blur."""
    large = [mass.contrast for mass in masses if mass.diameter_mm > MAX_BEAD_MM]
    usual = max(large, default=np.inf)

    def is_speck(mass: Blob) -> bool:
        near = [s for s in specks if abs(flat(s.centre_mm - mass.centre_mm)) < CLUSTER_RADIUS_MM]
        dense = mass.diameter_mm <= MAX_BEAD_MM and mass.contrast > _BEAD_CONTRAST_RATIO * usual
        return dense or any(speck.contrast > 1.5 * mass.contrast for speck in near)

    masses = [mass for mass in masses if not is_speck(mass)]
    faint = 0.3 * max((mass.contrast for mass in masses), default=0.0)
    return [mass for mass in masses if mass.contrast > faint or abs(mass.centre_mm[2] - depth_mm) < _SHEET_MM]
