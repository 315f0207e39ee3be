"""The ACR phantom's figures, from a 2D image or from the best plane of a volume."""

from itertools import takewhile

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.images.lazy_volume import LazyVolume
from breastiq.qc import levels
from breastiq.qc.acr.cover import uncovered
from breastiq.qc.acr.objects import Sighting
from breastiq.qc.acr.recognition import FoundInsert, find_insert
from breastiq.qc.boxes import Box, Points
from breastiq.qc.depth import depth_profile, middle, plane_of
from breastiq.qc.noise import noise_power
from breastiq.qc.planar import add_defects, add_level, add_periodic
from breastiq.qc.records import Findings
from breastiq.qc.scene import RawScene
from breastiq.regions import acr
from breastiq.stats.propagation import product


def measure_insert(seen: FoundInsert, threshold: float, *, with_snr: bool, periodic: float = 0.0) -> Findings:
    found, insert, pose = Findings("acr"), seen.insert, seen.insert.pose
    # Between the speck groups and the masses.
    boxes = [pose.box(12.5 + 1j * y, levels.REGION_MM, levels.REGION_MM) for y in np.arange(-41, 40, 10.0)]
    boxes = list(filter(insert.wax.is_plain, boxes))
    level = levels.level_in(insert.image, boxes, periodic)
    add_level(level, boxes, with_snr, found)
    sighted = {
        "fibre": [insert.fibre(rank) for rank in acr.RANKS],
        "specks": [insert.group(rank, seen.star) for rank in acr.RANKS],
        "mass": [insert.mass(rank) for rank in acr.RANKS],
    }
    kinds, covered = uncovered(insert, sighted), []
    for kind, sightings in kinds.items():
        if count := _count(sightings, threshold):
            found.metrics[f"{kind}_count"] = count
    for kind, sightings in kinds.items():
        for rank, one in enumerate(sightings, start=1):
            if one is None:
                covered.append(f"{kind} {rank}")
                continue
            found.metrics[f"{kind}_{rank}_d_prime"] = one.d_prime
            if level.mean.value > 0:
                found.metrics[f"{kind}_{rank}_contrast"] = one.signal.map(
                    lambda signal: signal / level.mean.value
                )
        found.overlay.boxes[kind] = [box for one in sightings if one for box in one.boxes]
    if covered:
        found.notes.append(
            f"Not measured, since a label, an artefact or bad lines lie there: {', '.join(covered)}."
        )
    shown = insert.image.around(pose.box(0, *acr.INSERT_MM).grown(3))
    shown = shown.binned(shown.steps(0.25))
    found.overlay.picture = shown.holding(insert.sign * shown.values)
    return found


def _count(sightings: list[Sighting | None], threshold: float) -> Estimate | None:
    """As a reader does, from the largest to the first that is missed. None if it reaches a covered one."""
    value, low, high = (
        len(
            list(
                takewhile(
                    lambda d: d >= threshold, (getattr(one.d_prime, end) if one else 0 for one in sightings)
                )
            )
        )
        for end in ("value", "low", "high")
    )
    return None if None in sightings[: high + 1] else Estimate(value=value, low=low, high=high)


def measure_raw(scene: RawScene, seen: FoundInsert, threshold: float) -> Findings:
    """A raw image also gives the cavity's CNR, and bad lines and pixels."""
    if not scene.noisy:
        raise InputError("shows the ACR phantom without noise, so has no SNR or d'.")
    outline, labels = seen.insert.pose.box(0, *acr.INSERT_MM), scene.plateaus.values
    middle = seen.insert.pose.box(-10j, 40, 100)
    nnps = noise_power(scene, middle.covers(scene.points), middle.centre)
    periodic = nnps.periodic.value if nnps else 0.0
    found = measure_insert(seen, threshold, with_snr=True, periodic=periodic)
    add_periodic(nnps, found)
    areas = np.bincount(labels.ravel()) * scene.cell_mm2
    rim = outline.grown(5).covers(scene.points) & ~outline.grown(-5).covers(scene.points)
    add_defects(scene, (labels > 0) & (areas[labels] > 2000) & ~rim, found)
    diameter_mm = acr.CAVITY_MM * seen.insert.pose.scale
    for number in np.flatnonzero(np.abs(np.sqrt(4 * areas / np.pi) + 3 - diameter_mm) < 3):
        points = scene.points[labels == number]
        box, boxes = levels.square_regions(Box(complex(points.mean()), diameter_mm, diameter_mm), scene)
        if (
            np.abs(points - points.mean()).max() < diameter_mm / 2
            and boxes
            and scene.is_plain(box.grown(2.5))
        ):
            inside, around = (
                levels.level_in(scene.image, part, periodic) for part in ([box.grown(2.5)], boxes)
            )
            if 1.02 < product((inside.mean, 1), (around.mean, -1)).value < 1.15:
                found.metrics["cnr"] = levels.sdnr(inside, around, pooled=False)
                found.overlay.boxes["cavity"] = [box.grown(2.5)]
    return found


def measure_volume(
    volume: LazyVolume, signs: tuple[int, ...], region: Box | None, threshold: float
) -> Findings | None:
    """The planes are searched outward from the insert's height, counted from either end."""
    plane_mm, numbers = volume.voxel_mm[0], np.arange(len(volume))
    away = np.abs(np.array([numbers, numbers[::-1]]) * plane_mm - acr.HEIGHT_MM).min(axis=0)
    for plane in np.argsort(away, kind="stable").tolist():
        if seen := find_insert(plane_of(volume, plane, region), signs):
            break
    else:
        return None

    def specks(insert: FoundInsert) -> Points:
        return np.array([box.centre for box in insert.insert.group(0, insert.star).boxes])

    sign = seen.insert.sign
    profile = depth_profile(volume, plane, specks(seen), acr.SPECK_MM[0], sign)
    best = plane + round(profile.at_mm[profile.values.argmax()] / plane_mm)
    if best != plane and (sharper := find_insert(plane_of(volume, best, region), (sign,))):
        plane, seen = best, sharper
        profile = depth_profile(volume, plane, specks(seen), acr.SPECK_MM[0], sign)
    found = measure_insert(seen, threshold, with_snr=True)
    if "specks_1_d_prime" not in found.metrics:
        return found
    found.curves["artefact_spread"] = profile.curve()
    try:
        height = profile.estimate(middle).map(lambda offset: plane * plane_mm + offset)
        found.metrics = {"z_fwhm_mm": profile.width, "height_mm": height} | found.metrics
    except InputError as error:
        found.notes.append(f"There is no z-resolution: {error.reason}")
    return found
