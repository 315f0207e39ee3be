"""Mean glandular dose: the model breast, its dose for each air kerma, and a system's mAs for a dose."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.base.settings import Settings
from breastiq.base.threads import thread_map
from breastiq.images.pixels import Volume
from breastiq.physics.cache import cached
from breastiq.physics.materials import VACUUM, material
from breastiq.physics.scatter import beam_on
from breastiq.physics.spectrum import Spectrum
from breastiq.physics.system import System
from breastiq.physics.voxels import LabelledVolume
from breastiq.stats.intervals import Z_95, normal_estimate
from breastiq.tomography.scanners import tomosynthesis

Floats = NDArray[np.float64]

THICKEST_MM, WIDEST_DEG = 200.0, 45.0
# The air kerma is that on the breast's upper surface, on its midline, this far from the chest wall (Dance).
_REFERENCE_MM = 40.0
# The unit of `dose_per_kerma`: the source, the pivot and the support above the detector.
_SOURCE_MM, _PIVOT_MM, _SUPPORT_MM = 660.0, 40.0, 15.0
_KNOTS_KEV = np.array([4, 6, 8, 10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 42, 50, 60, 70, 81], float)
_KNOTS_MM = np.array([0, 1, 2, 3, *range(5, 100, 5), *range(100, 201, 10)], float)
_KNOTS_DEG = np.array([0, 15, 25, 35, WIDEST_DEG])
_PHOTONS, _ENOUGH = 250_000, 0.0025


class BreastModel(Settings):
    """A half-cylinder of evenly mixed gland and fat, in a layer of skin. The default is Dance's.

    `glandularity` is gland's share of the mass within the skin. In CT the breast hangs as a cylinder.
    """

    glandularity: float = Field(0.5, ge=0, le=1)
    skin_mm: float = Field(5.0, ge=0, le=10)
    skin: Literal["fat", "skin"] = "fat"
    across_mm: float = Field(160.0, ge=90, le=300)

    @property
    def name(self) -> str:
        shaped = self.model_copy(update={"glandularity": 0.5}) == BreastModel()
        parts = f"{100 * self.glandularity:g}% glandular, in {self.skin_mm:g} mm of {self.skin}"
        return f"Dance: {parts}" if shaped else f"Half-cylinder {self.across_mm:g} mm across: {parts}"

    def compressed(self, thickness_mm: float, support_mm: float) -> LabelledVolume:
        """On a support at this height, with the middle of its chest-wall side at x = y = 0."""
        self.check(thickness_mm)
        inner, radius = thickness_mm - 2 * self.skin_mm, self.across_mm / 2
        planes = math.ceil(inner / 1.25)
        plane_mm = inner / planes
        # The skin takes whole voxels, with the density that gives it the right mass.
        covers = math.ceil(self.skin_mm / plane_mm - 1e-6)
        side = math.ceil(radius / 2)
        steps = (np.arange(2 * side) + 0.5 - side) * radius / side
        outline = self._rings(np.hypot(steps[:, None], steps[side:]), radius)
        labels = np.pad(np.tile(outline, (planes, 1, 1)), ((covers, covers), (0, 0), (0, 0)))
        labels[:covers] = labels[len(labels) - covers :] = 3 * (outline > 0)
        middle = support_mm + thickness_mm / 2
        volume = Volume(labels, (plane_mm, radius / side, radius / side), (middle, 0, radius / 2))
        return self._labelled(volume, self.skin_mm / (covers * plane_mm) if covers else 1)

    def pendant(self, diameter_mm: float = 140.0, length_mm: float = 105.0) -> LabelledVolume:
        """A cylinder on the axis of a CT scanner, centred on the plane of the source."""
        self.check(min(diameter_mm, length_mm))
        side = math.ceil(diameter_mm / 0.5)
        steps = (np.arange(side) + 0.5 - side / 2) * diameter_mm / side
        labels = self._rings(np.hypot(steps[:, None], steps), diameter_mm / 2)[None]
        return self._labelled(Volume(labels, (length_mm, diameter_mm / side, diameter_mm / side)), 1)

    def check(self, thickness_mm: float) -> None:
        if not 2 * self.skin_mm + 1 <= thickness_mm <= THICKEST_MM:
            raise InputError(
                f"A breast in {self.skin_mm:g} mm of {self.skin} must be {2 * self.skin_mm + 1:g} to "
                f"{THICKEST_MM:g} mm thick, not {thickness_mm:g}. Check the thickness, or give "
                f"{spell('skin_mm')}.",
                setting="thickness_mm",
            )

    def _rings(self, radii: Floats, radius: float) -> NDArray[np.uint8]:
        return (radii < radius).astype(np.uint8) + (radii < radius - self.skin_mm)

    def _labelled(self, labels: Volume, cover_density: float) -> LabelledVolume:
        # With no gland at all, the dose is that to a trace of it.
        share, skin = max(self.glandularity, 1e-6), material(self.skin)
        tissue = material({"by_mass": {"gland": share, "fat": 1 - share}})
        return LabelledVolume(labels, {0: VACUUM, 1: skin, 2: tissue, 3: cover_density * skin}, {2: share})


class Technique(Frozen):
    """One exposure or scan in each unit of dose. The air kerma is that of the whole mAs from 0 degrees."""

    mas: float
    air_kerma_mgy: float
    mean_glandular_mgy: Estimate | None


def technique(
    system: System,
    breast: LabelledVolume,
    *,
    mas: float | None = None,
    air_kerma_mgy: float | None = None,
    mean_glandular_mgy: float | None = None,
    seed: int = 0,
) -> Technique:
    """Give a dose in one unit, or none for the system's own mAs, and get it in all three.

    The air kerma is on top of the volume's solid part, or in CT on the axis, without backscatter. A volume
    without gland has no glandular dose. The transport is cached, also on disk.

    >>> from breastiq.physics import load_system
    >>> system = load_system("victre", "mammography")
    >>> breast = BreastModel().compressed(55, system.support_mm)
    >>> round(technique(system, breast, mean_glandular_mgy=1.5).air_kerma_mgy)
    6
    """
    asked = {"mas": mas, "air_kerma_mgy": air_kerma_mgy, "mean_glandular_mgy": mean_glandular_mgy}
    given = {name: value for name, value in asked.items() if value is not None} or {"mas": system.mas}
    if len(given) > 1 or not all(0 < value < math.inf for value in given.values()):
        raise InputError(f"Give one of {', '.join(map(spell, asked))}, above 0.")
    spectrum = system.spectrum()
    distance_mm = system.source_to_axis_mm or math.hypot(
        system.source_to_detector_mm - _top_mm(breast), _REFERENCE_MM
    )
    kerma = spectrum.air_kerma_mgy * (1000 / distance_mm) ** 2
    glandular = None
    if mean_glandular_mgy or any(breast.counts[label] for label in breast.glandular):
        field = beam_on(breast, system.geometry())
        inputs = breast.digest, spectrum.photons, field.rays, field.shape, seed
        glandular = cached(lambda: _glandular(breast, spectrum, field, seed, 10**6), "technique", *inputs)
    ((name, value),) = given.items()
    mas = (
        value
        / {"mas": 1, "air_kerma_mgy": kerma, "mean_glandular_mgy": glandular is None or glandular[0]}[name]
    )
    dose = None if glandular is None else normal_estimate(*mas * glandular)
    return Technique(mas=mas, air_kerma_mgy=mas * kerma, mean_glandular_mgy=dose)


def dose_per_kerma(
    spectrum: Spectrum,
    thickness_mm: float,
    breast: BreastModel | None = None,
    *,
    angles_deg: Sequence[float] = (0.0,),
    shares: Sequence[float] | None = None,
    seed: int = 0,
) -> Estimate:
    """The mean glandular dose for each mGy of air kerma on the breast: Dance's g c s, and T for a sweep.

    `shares` is each angle's share of the mAs. Doses are interpolated between cached transports at single
    energies, thicknesses and angles, so that thousands of exposures cost no more than a few. The interval
    is that of the transport, not of the model.

    >>> from breastiq.physics import filtered_beam
    >>> round(dose_per_kerma(filtered_beam("Mo", 28, "Mo", hvl_mm=0.35), 50).value, 2)
    0.19
    """
    breast = breast or BreastModel()
    breast.check(thickness_mm)
    if not np.abs(angles_deg).max() <= WIDEST_DEG:
        raise InputError(
            f"The tube's angle must be within {WIDEST_DEG:g} degrees of the vertical.", setting="arc_deg"
        )
    by_energy = spectrum.kerma_by_bin_mgy @ _cubic(spectrum.kev.tobytes()) / spectrum.air_kerma_mgy
    energies = int(np.flatnonzero(by_energy)[-1]) + 1
    by_angle = np.average(_linear(np.square(angles_deg), _KNOTS_DEG**2), axis=0, weights=shares)
    by_thickness = _linear(np.array([thickness_mm - 2 * breast.skin_mm]), _KNOTS_MM)[0]
    inverse = variance = 0.0
    for inner_mm, weight in zip(_KNOTS_MM[by_thickness > 0], by_thickness[by_thickness > 0], strict=True):
        tables = [_table(breast, inner_mm, angle, energies, seed) for angle in _KNOTS_DEG[by_angle > 0]]
        doses, errors = (
            np.moveaxis(np.array(tables), 2, 0) * by_angle[by_angle > 0, None] * by_energy[:energies]
        )
        # The dose's reciprocal is nearly linear in the thickness.
        inverse += weight / doses.sum()
        variance += (weight / doses.sum() ** 2) ** 2 * (errors**2).sum()
    return normal_estimate(1 / inverse, math.sqrt(variance) / inverse**2)


def _top_mm(volume: LabelledVolume) -> float:
    solid = [label for label in volume.present if volume.materials[label].density > 0.1]
    planes = enumerate(volume.labels.values[::-1])
    empty = next((index for index, plane in planes if np.isin(plane, solid).any()), 0)
    return float(volume.corners_mm[-1, 2] - empty * volume.labels.voxel_mm[0])


def _linear(values: Floats, knots: Floats) -> Floats:
    """(value, knot): the weights of linear interpolation."""
    places = np.interp(values, knots, range(len(knots)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(knots))), 0)


@lru_cache(maxsize=256)
def _cubic(energies: bytes) -> Floats:
    """(energy, knot): the weights of a cubic through the four nearest knots."""
    kev = np.frombuffer(energies)
    if not (_KNOTS_KEV[0] <= kev.min() and kev.max() <= _KNOTS_KEV[-1]):
        raise InputError(f"Glandular doses are worked out from {_KNOTS_KEV[0]:g} to 80 keV.")
    near = np.clip(np.searchsorted(_KNOTS_KEV, kev) - 2, 0, len(_KNOTS_KEV) - 4) + np.arange(4)[:, None]
    weights, knots = np.zeros((len(kev), len(_KNOTS_KEV))), _KNOTS_KEV[near]
    for a in range(4):
        others = (b for b in range(4) if b != a)
        weights[np.arange(len(kev)), near[a]] = math.prod(
            (kev - knots[b]) / (knots[a] - knots[b]) for b in others
        )
    return weights


@lru_cache(maxsize=4096)
def _table(breast: BreastModel, inner_mm: float, angle_deg: float, energies: int, seed: int) -> Floats:
    """(energy, 2): the dose for each air kerma at the first knots of energy, and its standard error."""
    thickness_mm = inner_mm + 2 * breast.skin_mm

    def dose(kev: float) -> Floats:
        def compute() -> Floats:
            volume, line = _model(breast, thickness_mm), Spectrum.line(kev)
            width = breast.across_mm + 20
            whole = tomosynthesis(
                source_to_detector_mm=_SOURCE_MM,
                pivot_mm=_PIVOT_MM,
                arc_deg=0,
                views=[angle_deg],
                detector_shape=(2000, 2 * round(width)),
                pixel_mm=1,
            )
            field = beam_on(volume, whole.crop(columns=slice(round(width), None)))
            distance_mm = math.hypot(_SOURCE_MM - _SUPPORT_MM - thickness_mm, _REFERENCE_MM)
            # Every knot needs photons of its own, or their errors would not be independent.
            stream = int(((seed * 1000 + inner_mm) * 100 + angle_deg) * 100 + kev)
            # The softest photons give little of any dose, so need less precision.
            photons = round(_PHOTONS * min(kev / 16, 1) ** 3 * max(math.sqrt(20 / inner_mm), 1))
            return _glandular(volume, line, field, stream, photons, refine=False) / (
                line.air_kerma_mgy * (1000 / distance_mm) ** 2
            )

        return cached(compute, "dose", breast.model_dump(), inner_mm, angle_deg, kev, seed)

    return np.array(thread_map(dose, _KNOTS_KEV[:energies].tolist()))


@lru_cache(maxsize=4)
def _model(breast: BreastModel, thickness_mm: float) -> LabelledVolume:
    return breast.compressed(thickness_mm, _SUPPORT_MM)


def _glandular(
    volume: LabelledVolume, spectrum: Spectrum, field: Any, seed: int, photons: int, *, refine: bool = True
) -> Floats:
    """The dose in mGy for each mAs, and its standard error. To `refine` is to go on to 0.5% at 95%."""
    from breastiq.physics.photons import transport

    dose = transport(volume, spectrum, field, photons=photons, seed=seed).glandular_mgy_per_mas()
    error = (dose.high - dose.value) / Z_95
    if refine and error > _ENOUGH * dose.value:
        more = min(1.5 * (error / dose.value / _ENOUGH) ** 2, 100)
        return _glandular(volume, spectrum, field, seed, round(more * photons), refine=False)
    return np.array([dose.value, error])
