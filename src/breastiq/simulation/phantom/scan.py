"""One simulated scan: shake, project, expose and reconstruct."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq import tomography
from breastiq.base.errors import InputError
from breastiq.base.memory import require_memory
from breastiq.base.seeds import generator
from breastiq.base.threads import blocks, thread_map
from breastiq.images import Header, Volume, make_uid
from breastiq.physics.dosimetry import technique
from breastiq.physics.exposure import expose, line_integrals
from breastiq.physics.materials import Material
from breastiq.physics.paths import Paths
from breastiq.physics.scatter import Scatter
from breastiq.physics.system import System, load_system
from breastiq.physics.voxels import LabelledVolume
from breastiq.regions.layout import Layout, Pose
from breastiq.simulation.phantom.container import (
    container_paths,
    container_scatter,
    container_volume,
    mean_material,
)
from breastiq.simulation.phantom.contents import phantom_paths, present_targets, shaken_spheres
from breastiq.simulation.phantom.model import Phantom, load_phantom
from breastiq.simulation.phantom.placement import PLANE_MM, Placement

Mode: TypeAlias = Literal["tomosynthesis", "mammography", "synthetic"]

MIN_DOSE, MAX_DOSE = 0.05, 1e6
# A stored value is LEVEL + GAIN * the reconstruction in 1/mm, and 0 in air.
LEVEL, GAIN = 8000, 5000
_BRIGHTEST = 2**16 - 1
_KEV_PER_VALUE = 40
_FLAT: dict[Mode, dict[str, Any]] = {
    "mammography": {"kind": "raw", "intensity": "LIN", "inverted": True, "reconstruction": None},
    "synthetic": {"kind": "synthetic", "reconstruction": None},
}
# A scan is made in strips along the chest wall, whose projections and planes take about this much.
_STRIP_BYTES = 350_000_000


@dataclass(frozen=True)
class SimulatedScan:
    """A uint16 (plane, row, column) volume, with the truth about it.

    `pose` takes the layout's positions to millimetres from the centre of the volume's first voxel. A 2D
    image is a volume of one plane, and a mammogram's pose is at true size, without the magnification.
    """

    volume: Volume
    layout: Layout
    pose: Pose
    dose: float
    shake: int
    seed: int

    @property
    def placed(self) -> Layout:
        """The layout where it lies in the volume."""
        return self.layout.moved(self.pose.apply)


def simulate_scan(
    phantom: Phantom | Path | str = "standard",
    system: System | Path | str = "siemens-inspiration",
    *,
    dose: float = 1.0,
    pose: Pose | None = None,
    shake: int = 0,
    seed: int = 0,
    spheres: bool = True,
    omit: Collection[str] = (),
    slab_mm: float | None = None,
    acquired: datetime | None = None,
    mode: Mode = "tomosynthesis",
) -> SimulatedScan:
    """A tomosynthesis scan of a sphere phantom, by filtered back-projection with a Hann window.

    `dose` multiplies the system's usual mAs. `pose` moves the phantom from the middle of the field.
    `shake` fixes the spheres and, with `seed`, the noise: the same shake with another seed is a repeat
    without shaking. `spheres=False` leaves out the spheres and the water. `omit` names targets to leave
    out of the phantom, though not of its layout. `slab_mm` makes only the planes of that slab about the
    targets, with the values that the whole scan has there. The `mode` "mammography" gives a raw 2D image
    instead, and "synthetic" the planes' maximum intensity projection.

    No scan of a physical phantom has been compared with these; docs/phantom.md has the limits.
    """
    return simulate_doses(
        phantom,
        system,
        (dose,),
        pose=pose,
        shake=shake,
        seed=seed,
        spheres=spheres,
        omit=omit,
        slab_mm=slab_mm,
        acquired=acquired,
        mode=mode,
    )[0]


def simulate_doses(
    phantom: Phantom | Path | str = "standard",
    system: System | Path | str = "siemens-inspiration",
    doses: Sequence[float] = (0.5, 1.0, 2.0),
    *,
    pose: Pose | None = None,
    shake: int = 0,
    seed: int = 0,
    spheres: bool = True,
    omit: Collection[str] = (),
    slab_mm: float | None = None,
    acquired: datetime | None = None,
    mode: Mode = "tomosynthesis",
) -> list[SimulatedScan]:
    """`simulate_scan` at each dose, from one noise-free projection. The noise differs between doses."""
    check_doses(doses)
    doses = [float(dose) for dose in doses]
    slab_mm = slab_mm if mode == "tomosynthesis" else None
    placement = Placement(load_phantom(phantom), system_for(system, mode), pose or Pose(), slab_mm)
    needed = working_bytes(placement, len(doses))
    require_memory(needed, "This scan", "Use a smaller phantom, larger pixels or a slab.")
    targets = present_targets(placement.phantom, omit)
    packing = shaken_spheres(placement.phantom, targets, shake) if spheres else None
    filled = mean_material(placement, water=spheres, spheres=spheres)
    container = container_volume(placement, filled)
    exposures = _Exposures(
        placement,
        partial(phantom_paths, placement, targets=targets, spheres=packing),
        container_scatter(placement, container),
        doses,
        lambda dose: generator(seed, "quanta", shake, dose.hex()),
    )
    stored = exposures.mammograms() if mode == "mammography" else exposures.volumes(filled)
    placed = placement.mammogram()[1] if mode == "mammography" else placement.in_volume
    scans = []
    for dose, values in zip(doses, stored, strict=True):
        identity = (
            placement,
            dose,
            shake,
            seed,
            spheres,
            [target.name for target in targets],
            acquired,
            mode,
        )
        header = _header(placement, container, dose, acquired, repr(identity))
        if mode != "tomosynthesis":
            values = values.max(axis=0, keepdims=True)
            header = header.model_copy(update=_FLAT[mode] | {"shape": values.shape[1:], "plane_mm": None})
        volume = Volume(values, placement.voxel_mm, header=header)
        scans.append(SimulatedScan(volume, placement.phantom.layout, placed, dose, shake, seed))
    return scans


def system_for(system: System | Path | str, mode: Mode) -> System:
    return load_system(system, "mammography" if mode == "mammography" else "tomosynthesis")


@dataclass(frozen=True)
class _Exposures:
    """One shake of the phantom, at each dose."""

    placement: Placement
    paths: Callable[[tomography.Geometry], Paths]
    scatter: Scatter
    doses: Sequence[float]
    quanta: Callable[[float], np.random.Generator]

    def _settings(self, dose: float) -> dict[str, Any]:
        mas, height_mm = dose * self.placement.system.mas, self.placement.height_mm
        return {"scatter": self.scatter, "height_mm": height_mm, "rng": self.quanta(dose), "mas": mas}

    def mammograms(self) -> Iterator[NDArray[np.uint16]]:
        paths = self.paths(self.placement.mammogram()[0])
        for dose in self.doses:
            kev = expose(paths, self.placement.system, **self._settings(dose))
            # Past any clinical dose the gain falls, so that the phantom never saturates.
            yield np.clip(kev / _KEV_PER_VALUE / max(1, dose / 4) + 0.5, 1, _BRIGHTEST).astype(np.uint16)

    def volumes(self, filled: Material) -> Iterator[NDArray[np.uint16]]:
        placement = self.placement
        stored = [np.zeros(placement.shape, np.uint16) for _ in self.doses]
        for columns in _strips(placement):
            grid = placement.grid(columns)
            geometry = placement.geometry(grid)
            # Real systems equalise the thickness too. Else the ramp filter would spread the container's edge.
            paths, even = self.paths(geometry), container_paths(placement, geometry, filled)
            exposed = [
                line_integrals(paths, placement.system, even=even, **self._settings(d)) for d in self.doses
            ]
            del paths
            plan = tomography.FdkPlan(geometry, [grid], [tomography.Filter("hann")])
            for values in stored:
                _store(plan.reconstruct(exposed.pop(0))[0][0], placement, columns, values)
        return iter(stored)


def working_bytes(placement: Placement, doses: int) -> int:
    """The projections, planes and scans that are held at once."""
    strip = min(_unsplit_bytes(placement), _STRIP_BYTES)
    return strip * (1 + doses) // 2 + 2 * doses * math.prod(placement.shape)


def _unsplit_bytes(placement: Placement) -> int:
    return 8 * math.prod(placement.geometry().shape) + 4 * math.prod(placement.shape)


def _strips(placement: Placement) -> list[slice]:
    first, last = int(placement.window[1].start), int(placement.window[1].stop)
    width = math.ceil((last - first) / math.ceil(_unsplit_bytes(placement) / _STRIP_BYTES))
    return [slice(first + part.start, first + part.stop) for part in blocks(last - first, width)]


def check_doses(doses: Sequence[float]) -> None:
    if not len(doses) or len(set(doses)) < len(doses):
        raise InputError(f"Give one or more doses, each once, not {list(doses)}.")
    for dose in doses:
        if not MIN_DOSE <= dose <= MAX_DOSE:
            raise InputError(
                f"A dose is a multiple of the usual one, from {MIN_DOSE:g} to {MAX_DOSE:,.0f}, not {dose:g}."
            )


def _store(
    planes: NDArray[np.float32], placement: Placement, columns: slice, stored: NDArray[np.uint16]
) -> None:
    part = placement.window[0], columns
    inside = placement.outline[part]

    def store(index: int) -> None:
        plane = planes[index]
        plane *= GAIN
        plane += LEVEL + 0.5
        np.clip(plane, 1, _BRIGHTEST, out=plane)
        np.multiply(plane, inside, out=stored[index][part], casting="unsafe")

    thread_map(store, range(len(planes)))


def _header(
    placement: Placement, container: LabelledVolume, dose: float, acquired: datetime | None, identity: str
) -> Header:
    system, mas = placement.system, round(dose * placement.system.mas, 3)
    return Header(
        kind="tomosynthesis",
        side="L",
        view="CC",
        shape=placement.shape,
        pixel_mm=placement.voxel_mm[1:],
        plane_mm=PLANE_MM,
        quality_control=True,
        simulated=True,
        station="SIMULATED",
        reconstruction="Simulated FBP",
        mas=mas,
        entrance_mgy=None
        if system.one_energy
        else round(technique(system, container, mas=mas).air_kerma_mgy, 4),
        thickness_mm=placement.phantom.filling.height_mm,
        acquired=acquired,
        study_uid=make_uid("phantom study", identity),
        series_uid=make_uid("phantom series", identity),
        sop_uid=make_uid("phantom scan", identity),
        **system.header_facts(),
    )
