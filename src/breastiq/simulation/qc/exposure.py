"""One exposure of a test object, through the physics engine."""

import math
from datetime import datetime
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from breastiq import physics, tomography
from breastiq.base.errors import InputError, choose, spell
from breastiq.base.memory import require_memory
from breastiq.base.seeds import generator
from breastiq.images import Header, Image, Volume, make_uid
from breastiq.simulation.qc.objects import Placed
from breastiq.simulation.qc.settings import ObjectName, QcExposure

OBJECTS: tuple[ObjectName, ...] = ("flat", "aluminium", "edge", "iaea", "acr", "acr-tomosynthesis", "beads")
VOLUMES = OBJECTS[-2:]
# The exposure control's aim, as in simulated exams, and the value that it gives.
_QUANTA_PER_MM2, _VALUE, _SATURATION = 4e5, 500.0, 16383
_PLANE_LEVEL, _PLANE_GAIN, _PLANE_MM, _GRID_PER_MM = 8000, 20_000, 1.0, 3.1


def simulate_qc(
    name: str, settings: QcExposure | None = None, *, seed: int = 0, acquired: datetime | None = None
) -> Image | Volume:
    """A raw image of a test object; or of "acr-tomosynthesis" and "beads", a filtered back-projection."""
    name, settings = choose("test object", name, OBJECTS), settings or QcExposure()
    unit_json = settings.model_dump_json(include={"system", "pixel_mm", "field_mm"})
    system = _system(unit_json, name in VOLUMES, settings.mtf50_loss)
    cure = f"Give a larger {spell('pixel_mm')}, or a smaller {spell('field_mm')}."
    require_memory(12 * math.prod(system.geometry().detector_shape), "Each image", cure)
    placed = Placed.of(name, settings, system)
    slab, scatter = _slab(system, placed.top_mm), _scatter(system, placed.top_mm)
    rng, behind, unit = generator(seed, "qc", name), dict([placed.slab]), physics.response(system)
    usual = system.mas if name in VOLUMES else _QUANTA_PER_MM2 / unit.quanta_per_mm2(behind, mas=1)
    mas = float(f"{usual * settings.dose:.4g}")
    kerma = physics.technique(system, slab, mas=mas).air_kerma_mgy
    identity = make_uid("qc", name, settings.model_dump_json(), seed, acquired)
    header = Header(
        **system.header_facts() | {"manufacturer": "Simulated"},
        kind="tomosynthesis" if name in VOLUMES else "raw",
        side="L",
        view="CC",
        quality_control=True,
        simulated=True,
        station=settings.station,
        mas=mas,
        entrance_mgy=round(kerma, 4) if placed.top_mm else None,
        thickness_mm=placed.top_mm or None,
        acquired=acquired,
        sop_uid=identity,
    )
    flip = np.s_[..., :: -1 if settings.mirrored else 1]
    if name in VOLUMES:
        planes = _reconstruction(placed, system, scatter, rng, mas)[flip]
        return Volume(planes, (_PLANE_MM, system.pixel_mm, system.pixel_mm), header=header)
    paths = placed.paths(system.geometry())
    (signal,) = physics.expose(paths, system, scatter=scatter, rng=rng, mas=mas, height_mm=placed.height_mm)
    signal *= _gains(unit_json, placed.slab)
    signal *= _VALUE / usual
    return Image(_stored(signal, settings, system.pixel_mm, rng)[flip], system.pixel_mm, header)


@lru_cache(maxsize=16)
def _system(unit: str, sweeps: bool, mtf50_loss: float) -> physics.System:
    settings = QcExposure.model_validate_json(unit)
    changes = settings.model_dump(include={"pixel_mm", "field_mm"}, exclude_none=True)
    system = physics.load_system(settings.system, "tomosynthesis" if sweeps else "mammography", **changes)
    if system.one_energy:
        raise InputError("A system of one energy knows no aluminium or copper. Give one with a spectrum.")
    if not mtf50_loss:
        return system
    frequency = np.linspace(0, 1 / system.pixel_mm, 400)
    mtf = np.minimum.accumulate(physics.response(system).mtf(0, frequency, height_mm=45))
    aim = (1 - mtf50_loss) * np.interp(-0.5, -mtf, frequency)
    blur_mm = math.sqrt(math.log(2 * np.interp(aim, frequency, mtf)) / 2) / (math.pi * aim)
    own = np.broadcast_to(system.detector_blur_mm, 2)
    return system.changed(detector_blur_mm=np.hypot(own, blur_mm).tolist())


@lru_cache(maxsize=2)
def _gains(unit: str, slab: tuple[str, float]) -> NDArray[np.float32]:
    """The unit's flat-field correction, as if it had been calibrated through this very slab at 1 mAs."""
    system = _system(unit, False, 0.0)
    scatter, bare = (
        _scatter(system, slab[1] * (slab[0] == "pmma")),
        physics.Paths(system.geometry()).slab(*slab),
    )
    return np.asarray(1 / physics.expose(bare, system, scatter=scatter, rng=None, mas=1)[0])


def _scatter(system: physics.System, pmma_mm: float) -> physics.Scatter | None:
    return physics.scatter_map(_slab(system, pmma_mm), system, noise=0.1) if pmma_mm else None


def _slab(system: physics.System, pmma_mm: float) -> physics.LabelledVolume:
    """It covers the whole beam."""
    (height, width), thickness = system.field_mm, max(pmma_mm, 1)
    centre = system.support_mm + thickness / 2, 0, width / 2
    labels = Volume(np.ones((4, 8, 8), np.uint8), (thickness / 4, height / 7, width / 7), centre)
    return physics.LabelledVolume(labels, {1: "pmma"})


def _stored(
    signal: NDArray[np.float32], settings: QcExposure, pixel_mm: float, rng: np.random.Generator
) -> NDArray[np.uint16]:
    if settings.gain_noise:
        pattern = generator(0, "gain", settings.station).random(signal.shape, np.float32)
        signal *= 1 + (pattern - 0.5) * np.float32(settings.gain_noise * math.sqrt(12))
    if settings.grid_contrast:
        phases = 2 * np.pi * _GRID_PER_MM * pixel_mm * np.arange(len(signal), dtype=np.float32)
        signal *= 1 + settings.grid_contrast * np.sin(phases)[:, None]
    rows, columns = (
        rng.integers(side // 10, side * 9 // 10, settings.dead_pixels + settings.dead_lines)
        for side in signal.shape
    )
    signal[rows[: settings.dead_pixels], columns[: settings.dead_pixels]] = 0
    signal[:, columns[settings.dead_pixels :]] = 0
    return np.asarray(np.rint(signal, out=signal).clip(0, _SATURATION, out=signal), np.uint16)


def _reconstruction(
    placed: Placed,
    system: physics.System,
    scatter: physics.Scatter | None,
    rng: np.random.Generator,
    mas: float,
) -> NDArray[np.uint16]:
    """Only the part of the field about the object."""
    reach = np.array([-1 - 1j, -1 + 1j, 1 - 1j, 1 + 1j])
    corners = placed.xyz(42 * reach.real + 72j * reach.imag)
    low, high = corners.min(axis=0), corners.max(axis=0)
    low[0], low[2], high[2] = max(low[0], 0), system.support_mm, system.support_mm + placed.top_mm
    voxel_mm = np.array([_PLANE_MM, system.pixel_mm, system.pixel_mm])
    grid = tomography.Grid(
        np.rint((high - low)[::-1] / voxel_mm).astype(int).tolist(),
        voxel_mm.tolist(),
        ((low + high) / 2)[::-1].tolist(),
    )
    geometry = system.window(grid.corners(outer=True)[:, ::-1], margin_px=8)
    integrals = physics.line_integrals(
        placed.paths(geometry),
        system,
        scatter=scatter,
        rng=rng,
        mas=mas,
        height_mm=placed.height_mm,
        even=placed.bare(geometry),
    )
    planes = tomography.FdkPlan(geometry, [grid], [tomography.Filter("hann")]).reconstruct(integrals)[0][0]
    planes *= _PLANE_GAIN
    planes += _PLANE_LEVEL
    return np.asarray(planes.clip(0, 65535, out=planes), np.uint16)
