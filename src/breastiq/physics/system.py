"""An x-ray system in one of its modes: tube, geometry, grid and detector.

The scanner's frame has the detector in z = 0 and the chest wall at x = 0, and the tube travels along y,
as the rows do. In CT the axis is z, and the source turns in z = 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from breastiq.base.errors import InputError, choose, fold, in_file
from breastiq.base.settings import Settings, parse_settings, preset_file, preset_names, read_toml
from breastiq.physics.materials import Material, MaterialLike, dicom_name, material
from breastiq.physics.spectrum import ANODE_DEG, PADDLE_MM, WINDOW_MM, Spectrum, filtered_beam
from breastiq.tomography.geometry import Geometry
from breastiq.tomography.scanners import cone_beam, tomosynthesis

Modality: TypeAlias = Literal["tomosynthesis", "mammography", "ct"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)
_Side = Annotated[float, Field(ge=1, le=1000)]
# A system of one energy gives its quanta at 1 m behind these, which are the standard sphere phantom.
COUNTED_BEHIND_MM = {"pmma": 32.8, "water": 15.2}
_GEOMETRY = ["source_to_detector_mm", "source_to_axis_mm", "pivot_mm", "arc_deg", "views"]
_GEOMETRY += ["field_mm", "pixel_mm", "offset_px"]


class System(Settings):
    """docs/dose.md explains each setting. Heights are above the detector, and pairs are (row, column).

    >>> system = load_system("victre", "mammography", kv=28)
    >>> round(system.spectrum().hvl_mm, 2), system.geometry().shape
    (0.52, (1, 3000, 1500))
    """

    format_version: Literal[1] = 1
    manufacturer: str = "Simulated"
    model: str = "Simulated"
    modality: Modality = "tomosynthesis"

    anode: str | None = None
    anode_deg: float = ANODE_DEG
    window_mm: NonNegativeFloat = WINDOW_MM
    filter: str | None = None
    filter_mm: NonNegativeFloat | None = None
    hvl_mm: PositiveFloat | None = None
    added_filters_mm: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    paddle_mm: NonNegativeFloat = PADDLE_MM
    kv: PositiveFloat
    mas: float = Field(gt=0, le=1e6)
    tube_output: float = Field(1.0, gt=0, le=100)
    focal_spot_mm: NonNegativeFloat = 0.0
    tube_motion_mm: NonNegativeFloat = 0.0

    source_to_detector_mm: float = Field(ge=400, le=2000)
    source_to_axis_mm: PositiveFloat | None = None
    support_mm: float = Field(0.0, ge=0, le=350)
    pivot_mm: float = Field(0.0, ge=-100, le=150)
    arc_deg: float = Field(0.0, ge=0, le=360)
    views: int = Field(1, ge=1, le=10_000)
    field_mm: tuple[_Side, _Side] = (300.0, 240.0)
    pixel_mm: float = Field(ge=0.01, le=2)
    offset_px: float = 0.0

    covers_mm: dict[str, Annotated[float, Field(ge=0, le=100)]] = Field(default_factory=dict)
    grid_ratio: float = Field(0.0, ge=0, le=30)
    grid_per_mm: float = Field(3.1, ge=0.1, le=100)
    grid_strip_mm: PositiveFloat = 0.065
    grid_interspace: str = "polystyrene"
    scatter_to_primary: float | None = Field(None, ge=0, le=100)

    absorber: str = "selenium"
    absorber_mm: float = Field(0.2, gt=0, le=10)
    packing: float = Field(1.0, gt=0, le=1)
    swank: float = Field(1.0, gt=0, le=1)
    trapping_mm: NonNegativeFloat = 0.0
    light_spread_mm: NonNegativeFloat = 0.0
    detector_blur_mm: NonNegativeFloat | tuple[NonNegativeFloat, NonNegativeFloat] = 0.0
    blurs_noise: bool = False
    electronic_noise_kev: float = Field(0.0, ge=0, le=1e5)

    # A beam of one energy and a detector that counts it, in place of the tube, the grid and the absorber.
    attenuation_per_mm: dict[str, Annotated[float, Field(gt=0, lt=10)]] | None = None
    quanta_per_mm2_mas: PositiveFloat | None = None
    electronic_noise_quanta: NonNegativeFloat = 0.0

    @property
    def one_energy(self) -> bool:
        return self.attenuation_per_mm is not None

    def changed(self, **settings: Any) -> System:
        """With these settings in place of its own. A new filter drops the old one's thickness."""
        return parse_settings(System, _over(self.model_dump(), settings))

    def spectrum(self) -> Spectrum:
        """The beam that meets the breast: behind the paddle and the air, as photons at 1 m for 1 mAs."""
        if self.one_energy or not (self.anode and self.filter):
            raise InputError("A system of one energy has no spectrum, air kerma or glandular dose.")
        return filtered_beam(
            self.anode,
            self.kv,
            self.filter,
            filter_mm=self.filter_mm,
            hvl_mm=self.hvl_mm,
            anode_deg=self.anode_deg,
            window_mm=self.window_mm,
            others_mm=(*self.added_filters_mm.items(), ("pmma", self.paddle_mm)),
            air_mm=self.source_to_axis_mm or self.source_to_detector_mm - self.support_mm,
        ).scaled(self.tube_output)

    def material(self, given: MaterialLike, *, listed_as: str | None = None) -> Material:
        """A material. A system of one energy looks it up in its own table, by its name or `listed_as`."""
        if (table := self.attenuation_per_mm) is None:
            return material(given)
        return Material.grey(table[choose("material", listed_as or str(given), table)])

    def header_facts(self) -> dict[str, Any]:
        """Those fields of `images.Header` that describe the unit and its beam."""
        facts = self.model_dump(include={"manufacturer", "model", "kv", "anode", "filter"})
        if self.modality == "tomosynthesis":
            facts |= {"arc_deg": self.arc_deg, "projections": self.views}
        if not self.one_energy:
            facts |= {name: dicom_name(facts[name]) for name in ("anode", "filter")}
            facts |= {"hvl_mm": round(self.spectrum().hvl_mm, 3), "entrance_quantity": "IAK"}
        return facts

    def geometry(self) -> Geometry:
        """The whole detector. Any crop or selection of it can be exposed, and so can a `window`."""
        return _geometry(*(getattr(self, name) for name in _GEOMETRY))

    def window(self, points_mm: ArrayLike, margin_px: int = 0) -> Geometry:
        """Only the pixels of each view that the shadow of these [x, y, z] points reaches, and a margin."""
        return shadow_window(self.geometry(), points_mm, margin_px)

    @model_validator(mode="after")
    def _check(self) -> Self:
        turning = self.modality == "ct"
        if self.modality == "mammography" and (self.views > 1 or self.arc_deg):
            raise InputError("A mammogram has one view and no arc. Choose the modality tomosynthesis.")
        if self.modality != "mammography" and self.views < 3:
            raise InputError(f"{self.modality} needs 3 views or more, not {self.views}.", setting="views")
        if not turning and self.arc_deg > 90:
            raise InputError(
                f"A tomosynthesis arc is at most 90 degrees, not {self.arc_deg:g}.", setting="arc_deg"
            )
        if turning != bool(self.source_to_axis_mm) or (turning and self.grid_ratio):
            raise InputError("CT, and only CT, has source_to_axis_mm. It has no grid.")
        if self.grid_strip_mm * self.grid_per_mm >= 1:
            raise InputError("The grid's strips touch. Give grid_per_mm in lines a millimetre.")
        if self.trapping_mm >= self.absorber_mm:
            raise InputError("Charge is trapped within the absorber. Give trapping_mm in millimetres.")
        spread = (np.max(self.detector_blur_mm) / 3, self.light_spread_mm, self.focal_spot_mm / 20)
        if max(*spread, self.tube_motion_mm / 50) > 3 * self.pixel_mm:
            raise InputError("The blur spans too many pixels to simulate. Give its lengths in millimetres.")
        self.geometry()
        if self.one_energy or self.quanta_per_mm2_mas or self.electronic_noise_quanta:
            self._check_one_energy()
        elif not (self.anode and self.filter):
            raise InputError("Give the system an anode and a filter.")
        else:
            self.spectrum()
            for name in (self.absorber, self.grid_interspace, *self.covers_mm):
                material(name)
        return self

    def _check_one_energy(self) -> None:
        if None in (self.attenuation_per_mm, self.quanta_per_mm2_mas, self.scatter_to_primary):
            raise InputError(
                "A system of one energy needs attenuation_per_mm, quanta_per_mm2_mas and scatter_to_primary."
            )
        for name in COUNTED_BEHIND_MM:
            if (per_mm := float(self.material(name).attenuation_per_mm(1))) >= 0.2:
                raise InputError(f"{name} does not attenuate {per_mm:g}/mm. Give 1/mm, not 1/cm.")


def system_names() -> list[str]:
    return preset_names(files(__package__) / "systems")


def load_system(system: System | Path | str, modality: str | None = None, **settings: Any) -> System:
    """A shipped system by name, or your own from a TOML file, in one modality and with any setting changed.

    A file's top lines serve every modality, and a table such as `[mammography]` holds what differs. By
    default the modality is the first that it has of tomosynthesis, mammography and CT.
    """
    wanted = modality and choose("modality", modality, MODALITIES)
    if isinstance(system, System):
        if wanted and wanted != system.modality:
            raise InputError(
                f"This system is set up for {system.modality}. Load its file again for {wanted}."
            )
        return system.changed(**settings) if settings else system
    path = preset_file("system", system, files(__package__) / "systems")
    shared = read_toml(path)
    with in_file(path.name):
        tables = {fold(key): shared.pop(key) for key in list(shared) if fold(key) in MODALITIES}
        if not tables:
            return load_system(parse_settings(System, _over(shared, settings)), wanted)
        chosen = wanted or next(name for name in MODALITIES if name in tables)
        if not isinstance(tables.get(chosen), Mapping):
            raise InputError(
                f"This system has no [{chosen}] table, only {', '.join(tables)}.", setting="modality"
            )
        return parse_settings(System, _over(_over(shared, tables[chosen]), settings) | {"modality": chosen})


def shadow_window(geometry: Geometry, points_mm: ArrayLike, margin_px: int = 0) -> Geometry:
    """The pixels of each view under these [x, y, z] points. They may lie beyond the detector's edge."""
    points = np.reshape(points_mm, (-1, 3)).astype(float)
    shadow = geometry.shadow(points[:, ::-1], "The object", "Check its place and the system's distances.")
    first = np.floor(shadow[:, 0, :2] + 0.5) - margin_px
    shape = (np.floor(shadow[:, 1, :2] + 0.5) + 1 + margin_px - first).max(axis=0)
    moves = first + (shape - geometry.detector_shape) / 2
    centres = geometry.centres + moves[:, :1] * geometry.row_steps + moves[:, 1:] * geometry.column_steps
    return replace(geometry, centres=centres, detector_shape=tuple(shape.astype(int).tolist()))


def _over(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` over `base`. The filter's old thickness goes if they give a new one, or a new filter."""
    old, new = ({fold(key): value for key, value in part.items()} for part in (base, changes))
    names = [part["filter"] for part in (old, new) if isinstance(part.get("filter"), str)]
    filters = {material(name) for name in names if len(set(names)) > 1}
    thickness = {"filtermm", "hvlmm"}
    dropped = new.keys() | (thickness if len(filters) > 1 or thickness & new.keys() else set())
    return {key: value for key, value in base.items() if fold(key) not in dropped} | dict(changes)


@lru_cache(maxsize=64)
def _geometry(*values: Any) -> Geometry:
    settings = dict(zip(_GEOMETRY, values, strict=True))
    pixel_mm, (height, width) = settings["pixel_mm"], settings.pop("field_mm")
    if settings["source_to_axis_mm"]:
        del settings["pivot_mm"]
        return cone_beam(detector_shape=(round(height / pixel_mm), round(width / pixel_mm)), **settings)
    del settings["source_to_axis_mm"], settings["offset_px"]
    shape = 2 * round(height / pixel_mm / 2), round(width / pixel_mm)
    centred = tomosynthesis(detector_shape=shape, **settings)
    return replace(centred, centres=np.array([shape[1] * pixel_mm / 2, 0, 0]))
