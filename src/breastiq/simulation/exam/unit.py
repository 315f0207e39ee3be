"""The unit that takes a simulated exam: its system, exposure control and stored values."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from breastiq import physics
from breastiq.images import Volume
from breastiq.simulation.exam.areas import PixelArea, detector_and_breast
from breastiq.simulation.exam.breast import MARGIN_MM, detector_and_patch, thickness_mm
from breastiq.simulation.exam.settings import ExamSettings
from breastiq.tomography.geometry import Geometry

Floats = NDArray[np.float32]

# Detected behind the breast at dose 1: a normalised noise power of 3.3e-6 mm², as clinical units have.
QUANTA_PER_MM2 = 3e5
_BREAST_VALUE, _SATURATION = 600.0, 16383.0
# For each mm of the pixel's side. Its power is about 5% of the quantum noise's behind the breast at dose 1.
_ELECTRONIC_KEV = 2450.0
_ABSORBERS = {
    "direct": {"absorber": "selenium", "absorber_mm": 0.2},
    "scintillator": {"absorber": "caesium-iodide", "absorber_mm": 0.1, "blurs_noise": True},
}
# Behind a grid, this is under 1% of the signal, and far less than the tissue's own variation.
_SCATTER_NOISE = 0.07
_VOXEL_MM, _PLANES = 3.0, 12


class ExamUnit:
    """One technique, and the scatter of the CC view, serve all four views. Sizes are those in the image."""

    def __init__(self, settings: ExamSettings) -> None:
        self._settings, self.system = settings, _system(settings)
        system, body = self.system, _body(settings, self.system.support_mm)
        self._scatter = physics.scatter_map(body, system, noise=_SCATTER_NOISE)
        # The exposure control brings the signal behind the breast's middle to so many quanta.
        sensor = physics.Paths(system.window([settings.depth_mm / 3, 0, system.support_mm]))
        sensor = sensor.slab(body.materials[1], settings.thickness_mm)
        level = float(physics.expose(sensor, system, scatter=self._scatter, rng=None, mas=1).mean())
        response, behind = physics.response(system), {body.materials[1]: settings.thickness_mm}
        quanta = level * response.quanta_per_mm2(behind) / response.signal(behind)
        self.mas = float(f"{settings.dose * QUANTA_PER_MM2 / quanta:.4g}")
        self._gain = _BREAST_VALUE * min(settings.dose, 1) / (level * self.mas)
        facts = system.header_facts()
        self.header_facts = {name: facts[name] for name in facts.keys() - {"manufacturer", "model"}} | {
            "mas": self.mas,
            "entrance_mgy": float(f"{physics.technique(system, body, mas=self.mas).air_kerma_mgy:.4g}"),
        }

    def image(
        self,
        gland_mm: Floats,
        whole_mm: Floats,
        modulate: Callable[[PixelArea, Floats], Floats],
        hung: tuple[slice, slice],
        rng: np.random.Generator,
    ) -> NDArray[np.uint16]:
        """Stored values, turned as they are `hung`, from the lengths on the breast's patch.

        The patch and the air round it are exposed apart, with one noise, which saves memory.
        """
        (detector, patch), seed = detector_and_breast(self._settings), rng.integers(2**63)
        stored, fat = np.empty(detector.shape, np.uint16), physics.material("fat")
        for area in (patch, *detector.around(patch)):
            paths = physics.Paths(self._window(area))
            if area == patch:
                paths = paths.layer(fat, whole_mm).layer(physics.material("gland") - fat, gland_mm)
            (signal,) = physics.expose(
                paths,
                self.system,
                scatter=self._scatter,
                rng=np.random.default_rng(seed),
                mas=self.mas,
                height_mm=self._settings.thickness_mm / 2,
                modulate=partial(modulate, area),
            )
            signal *= self._gain
            values = np.rint(signal, out=signal).clip(0, _SATURATION, out=signal)
            stored[hung][area.within(detector)] = values[detector.within(area)]
        return self._with_grid_lines(stored) if self._settings.grid_contrast else stored

    def _window(self, area: PixelArea) -> Geometry:
        whole = self.system.geometry()
        rows, columns = (area.top, area.left) + np.subtract(area.shape, whole.detector_shape) / 2
        centres = whole.centres + rows * whole.row_steps + columns * whole.column_steps
        return replace(whole, centres=centres, detector_shape=area.shape)

    def _with_grid_lines(self, stored: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """What a grid that failed to move leaves. Saturated pixels show none."""
        settings, angle = self._settings, math.radians(self._settings.grid_deg)
        rows, columns = (
            np.arange(length, dtype=np.float32) * (2 * np.pi * settings.grid_per_mm * settings.pixel_mm)
            for length in stored.shape
        )
        gain = 1 + settings.grid_contrast * np.sin(
            rows[:, None] * math.sin(angle) + columns * math.cos(angle)
        )
        lined = np.rint(np.multiply(gain, stored, out=gain), out=gain).clip(0, _SATURATION, out=gain)
        return np.where(stored < _SATURATION, lined.astype(np.uint16), stored)


@lru_cache(maxsize=8)
def unit_for(settings: ExamSettings) -> ExamUnit:
    return ExamUnit(settings)


def _system(settings: ExamSettings) -> physics.System:
    return physics.load_system("hologic-dimensions", "mammography").changed(
        **settings.model_dump(
            include={"anode", "filter", "filter_mm", "hvl_mm", "pixel_mm", "detector_blur_mm"}
        ),
        **_ABSORBERS[settings.detector],
        # From 25 kV at 20 mm to 32 at 80, about as clinical units choose.
        kv=settings.kv or round(22.7 + 0.115 * settings.thickness_mm),
        field_mm=[side * settings.pixel_mm for side in detector_and_patch(settings)[0]],
        trapping_mm=0,
        electronic_noise_kev=_ELECTRONIC_KEV * settings.pixel_mm,
    )


def _body(settings: ExamSettings, support_mm: float) -> physics.LabelledVolume:
    """The breast of a CC view in coarse voxels of evenly mixed tissue."""
    reach = settings.width_mm + _VOXEL_MM, settings.depth_mm + MARGIN_MM
    rows, columns = (math.ceil(mm / _VOXEL_MM) + 1 for mm in reach)
    lengths = thickness_mm("L-CC", settings.model_copy(update={"pixel_mm": _VOXEL_MM}), (rows, columns))
    plane_mm = settings.thickness_mm / _PLANES
    heights = np.abs(np.arange(_PLANES) + 0.5 - _PLANES / 2)[:, None, None] * plane_mm
    centre = support_mm + settings.thickness_mm / 2, -_VOXEL_MM / 2, (columns - 1) / 2 * _VOXEL_MM - MARGIN_MM
    labels = Volume((heights < lengths / 2).astype(np.uint8), (plane_mm, _VOXEL_MM, _VOXEL_MM), centre)
    mixed = physics.material({"by_volume": {"gland": settings.density, "fat": 1 - settings.density}})
    return physics.LabelledVolume(labels, {0: physics.material("air"), 1: mixed})
