"""Photon transport through a labelled volume: photoelectric absorption, bound Compton and Rayleigh."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.seeds import generator
from breastiq.base.threads import thread_imap
from breastiq.physics import histories
from breastiq.physics.histories import LOWEST_KEV, QUANTILES, STEPS_PER_KEV
from breastiq.physics.materials import PROCESSES, Material, material
from breastiq.physics.spectrum import MGY_PER_KEV_G, Spectrum
from breastiq.physics.voxels import LABELS, LabelledVolume
from breastiq.stats.intervals import mean_of
from breastiq.tomography.geometry import Geometry

Floats = NDArray[np.float64]

HIGHEST_KEV = 150
_BATCHES = 32
_MOST_IN_A_TASK = 2**18
_CELLS = 5_000_000
# Crossing into a box takes about this many steps of delta tracking.
_CROSSING_STEPS = 1.0


class Exits(NamedTuple):
    """Photons that left the volume after scattering. Vectors are (photon, [x, y, z])."""

    positions_mm: Floats
    directions: Floats
    kev: Floats


@dataclass(frozen=True, eq=False)
class Deposits:
    """Where the energy of a beam went. Energies are in keV for each photon that the source sent.

    `batches` is (batch, label, photoelectric or Compton). `solid_angle` is the field's, averaged over the
    views. `detected` is the sum of what the `detect` function gave, for each photon.
    """

    volume: LabelledVolume
    spectrum: Spectrum
    solid_angle: float
    batches: Floats
    emitted_kev: float
    escaped_kev: float
    detected: Any

    @property
    def photons_per_mas(self) -> float:
        """Those that a tube's spectrum sends into the field."""
        return float(self.spectrum.photons.sum()) * 1e6 * self.solid_angle

    def energy_kev(self, *labels: int) -> Estimate:
        """In these labels together."""
        return mean_of(self.batches[:, list(labels)].sum(axis=(1, 2)))

    def glandular_mgy_per_mas(self) -> Estimate:
        """The mean dose to the volume's gland."""
        gland, masses = material("gland"), self.volume.masses_g
        kev = np.average(self.spectrum.kev, weights=self.spectrum.kerma_by_bin_mgy)
        shares, grams = np.zeros((LABELS, 2)), 0.0
        for label, share in self.volume.glandular.items():
            if masses[label]:
                tissue = self.volume.materials[label]
                grams += share * masses[label]
                # In a mixture, gland takes energy by its own cross sections, whose ratio hardly varies.
                for index, process in enumerate(PROCESSES[:2]):
                    own, whole = (m.attenuation_per_mm(kev, process) / m.density for m in (gland, tissue))
                    shares[label, index] = share * own / whole if share < 1 else 1
        if not grams:
            raise InputError("The volume holds no gland. Say which of its labels are `glandular`.")
        scale = self.photons_per_mas * MGY_PER_KEV_G / grams
        return mean_of((self.batches * shares).sum(axis=(1, 2)) * scale)


def transport(
    volume: LabelledVolume,
    spectrum: Spectrum,
    field: Geometry,
    *,
    photons: int = 1_000_000,
    seed: int = 0,
    detect: Callable[[Exits], Any] | None = None,
) -> Deposits:
    """Send photons from each source of `field` toward its detector, and follow them through `volume`.

    Sources are isotropic points, and every view gets the same mAs. `detect` turns a batch of scattered
    photons into an array, and these are added up. The result does not depend on the number of threads.
    """
    if not 1000 <= photons <= 10**12:
        raise InputError(f"Follow from 1,000 to 10^12 photons, not {photons:,}.")
    if not (
        spectrum.kev.min() >= LOWEST_KEV and spectrum.kev.max() <= HIGHEST_KEV and spectrum.photons.any()
    ):
        raise InputError(f"Transport needs photons of {LOWEST_KEV:g} to {HIGHEST_KEV} keV.")
    scene = _scene(volume, 10 * math.ceil(spectrum.kev.max() / 10))
    origin = volume.corners_mm[0]
    beam, solid_angles = _beam(spectrum, field, origin)
    parts = math.ceil(photons / _BATCHES / _MOST_IN_A_TASK)
    size = math.ceil(photons / _BATCHES / parts)

    def run(task: int) -> tuple[Floats, float, float, Any]:
        rng = generator(seed, "transport", task)
        counts = rng.multinomial(size, solid_angles / solid_angles.sum())
        absorbed, exits = np.zeros((LABELS, 2)), np.empty((size if detect else 0, 7))
        emitted, escaped, count = histories.follow(
            scene, beam, counts, rng.integers(2**64, dtype=np.uint64), absorbed, exits
        )
        left = exits[:count]
        seen = detect(Exits(left[:, 2::-1] + origin, left[:, 5:2:-1], left[:, 6])) if detect else 0
        return absorbed, emitted, escaped, seen

    batches, emitted, escaped, detected = np.zeros((_BATCHES, LABELS, 2)), 0.0, 0.0, 0
    for task, (absorbed, sent, left, seen) in enumerate(thread_imap(run, range(_BATCHES * parts))):
        batches[task % _BATCHES] += absorbed / (size * parts)
        emitted, escaped, detected = emitted + sent, escaped + left, detected + seen
    total = _BATCHES * parts * size
    return Deposits(
        volume,
        spectrum,
        float(solid_angles.mean()),
        batches,
        emitted / total,
        escaped / total,
        detected / total,
    )


def _beam(spectrum: Spectrum, field: Geometry, origin: Floats) -> tuple[histories.Sources, Floats]:
    """With each view's solid angle."""
    rays = field.rays.copy()
    rays[:, 2] -= (rays[:, 0] + rays[:, 1]) / 2
    rays[:, :2] *= np.array(field.detector_shape)[:, None]
    rays[:, 3] -= origin[::-1]
    lengths = np.linalg.norm(rays[:, :2], axis=2)
    sides = rays[:, :2] / lengths[..., None]
    if np.abs((sides[:, 0] * sides[:, 1]).sum(axis=1)).max() > 1e-6:
        raise InputError("The field must be a rectangle.")
    height = np.abs((np.cross(sides[:, 0], sides[:, 1]) * rays[:, 2]).sum(axis=1))
    # (view, side, end), from the point beneath the source.
    ends = (sides @ rays[:, 2, :, None]) + lengths[..., None] * [0, 1]
    nearest = np.sqrt(height**2 + (np.clip(0, ends[..., 0], ends[..., 1]) ** 2).sum(axis=1))
    down, across, up = ends[:, 0, :, None], ends[:, 1, None], height[:, None, None]
    corners = np.arctan(down * across / (up * np.sqrt(down**2 + across**2 + up**2)))
    return histories.Sources(rays, nearest, *_aliases(spectrum)), (corners * [[1, -1], [-1, 1]]).sum(
        axis=(1, 2)
    )


def _aliases(spectrum: Spectrum) -> tuple[Floats, Floats]:
    """Walker's table: each slot holds its own bin, topped up from one other."""
    shares = (spectrum.photons / spectrum.photons.mean()).tolist()
    kev = np.column_stack([spectrum.kev, spectrum.kev]).astype(float)
    short, full = ([i for i, share in enumerate(shares) if (share < 1) == low] for low in (True, False))
    while short and full:
        slot, donor = short.pop(), full[-1]
        kev[slot, 1] = kev[donor, 0]
        shares[donor] -= 1 - shares[slot]
        if shares[donor] < 1:
            short.append(full.pop())
    return kev, np.array(shares)


def _scene(volume: LabelledVolume, top_kev: int) -> histories.Scene:
    """Kept with the volume, and for no longer."""
    scenes = vars(volume).setdefault("_scenes", {})
    if top_kev not in scenes:
        scenes[top_kev] = _new_scene(volume, top_kev)
    return scenes[top_kev]


def _new_scene(volume: LabelledVolume, top_kev: int) -> histories.Scene:
    labels, typical_kev = volume.labels, min(20, top_kev)
    media = list(dict.fromkeys(volume.materials[label] for label in volume.present))
    if any(density < 0 or element == 0 for medium in media for element, density in medium.elements):
        raise InputError("Transport needs real materials, not differences or bare attenuation coefficients.")
    media.sort(key=lambda medium: float(medium.attenuation_per_mm(typical_kev)))
    medium_of_label = np.zeros(LABELS, np.uint8)
    medium_of_label[volume.present] = [media.index(volume.materials[label]) for label in volume.present]
    limits, cosines = (np.stack(part) for part in zip(*(_tables(m, top_kev) for m in media), strict=True))
    greatest = np.maximum.accumulate(np.maximum(limits[..., 2], 1e-12), axis=0)

    shape, voxel_mm = np.array(labels.shape), np.array(labels.voxel_mm)
    cell = np.maximum((np.prod(shape * voxel_mm) / _CELLS) ** (1 / 3) // voxel_mm, 1).astype(int)
    cells = np.zeros(-(-shape // cell), np.uint8)
    histories.densest_in_cells(labels.values, medium_of_label, cell, cells)
    _, boxes = _boxes(cells, np.zeros(3, int), cell * voxel_mm, greatest[:, typical_kev * STEPS_PER_KEV])
    bounds = np.minimum(np.array([box for box, _ in boxes]) * cell[:, None], shape[:, None])
    slab_of_voxel = np.array(
        [np.searchsorted(np.unique(bounds[:, axis]), range(max(shape) + 1), "right") - 1 for axis in range(3)]
    )
    box_of_slabs = np.empty(slab_of_voxel[:, -1], np.uint16)
    for index, box in enumerate(bounds):
        box_of_slabs[tuple(slice(*slab_of_voxel[axis, box[axis]]) for axis in range(3))] = index
    return histories.Scene(
        labels.values,
        tuple(1 / voxel_mm),
        tuple(shape * voxel_mm),
        slab_of_voxel.astype(np.uint32),
        box_of_slabs,
        bounds * voxel_mm[:, None],
        np.array([densest for _, densest in boxes], np.uint8),
        medium_of_label,
        limits,
        greatest,
        cosines,
    )


def _boxes(
    cells: NDArray[np.uint8], corner: NDArray[Any], cell_mm: Floats, per_mm: Floats, depth: int = 12
) -> tuple[float, list[tuple[NDArray[Any], int]]]:
    """Cut the volume into boxes wherever that saves steps, so that no speck or air slows the rest.

    Random lines take steps in proportion to volume x attenuation, and cross a cut in proportion to half
    its area. Gives that cost, and each box's (axis, side) bounds in cells with its densest medium.
    """
    densest, volume = int(cells.max()), float(cells.size * cell_mm.prod())
    whole = volume * per_mm[densest], [(np.column_stack([corner, corner + cells.shape]), densest)]
    crossings = _CROSSING_STEPS / 2 * volume / (cell_mm * cells.shape)
    if not depth or cells.min() == densest:
        return whole
    wasted = (per_mm[densest] - per_mm).astype(np.float32)[cells]
    if wasted.mean() * volume < 2 * crossings.min():
        return whole
    # A regression tree: the best cut is the one whose two sides differ most.
    cuts = []
    for axis in np.flatnonzero(np.array(cells.shape) > 1):
        profile = wasted.mean(axis=tuple({0, 1, 2} - {axis}), dtype=float)
        before = np.arange(1, len(profile))
        gains = np.cumsum(profile - profile.mean())[:-1] ** 2 / (before * before[::-1])
        cuts.append((gains.max(), axis, int(gains.argmax()) + 1))
    _, axis, at = max(cuts)
    low, high = np.split(cells, [at], axis)
    low_cost, low_boxes = _boxes(low, corner, cell_mm, per_mm, depth - 1)
    high_cost, high_boxes = _boxes(high, corner + at * np.eye(3, dtype=int)[axis], cell_mm, per_mm, depth - 1)
    cost = low_cost + high_cost + crossings[axis]
    return (cost, low_boxes + high_boxes) if cost < whole[0] else whole


@lru_cache(maxsize=64)
def _tables(medium: Material, top_kev: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A medium's running sums of attenuation at each step of energy, and its quantiles of scattering."""
    kev = np.maximum(np.arange(top_kev * STEPS_PER_KEV + 1) / STEPS_PER_KEV, LOWEST_KEV)
    parts = [medium.attenuation_per_mm(kev, process) for process in PROCESSES]
    cosines = np.zeros((top_kev + 1, 2, QUANTILES + 1), np.float32)
    # Rayleigh scattering is sharply forward, so the angles are finest there.
    edges = np.cos(np.pi * np.linspace(1, 0, 257) ** 2)
    for index, process in enumerate(PROCESSES[1:] if medium.elements else ()):
        chances = medium.scattering(kev[::STEPS_PER_KEV], (edges[1:] + edges[:-1]) / 2, process)
        for row, sums in zip(cosines[:, index], np.cumsum(chances * np.diff(edges), axis=1), strict=True):
            row[:] = np.interp(np.linspace(0, sums[-1], QUANTILES + 1), np.append(0, sums), edges)
    return np.cumsum(parts, axis=0).T.astype(np.float32, order="C"), cosines
