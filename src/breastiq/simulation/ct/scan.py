"""One simulated cone-beam CT scan of breast tissue, from anatomy to DICOM."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from breastiq import tomography
from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Keywords, Option, Seed
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import announce
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.seeds import generator
from breastiq.base.settings import Settings
from breastiq.images import Header, Volume, write_slices
from breastiq.physics.dosimetry import Technique, technique
from breastiq.physics.exposure import line_integrals, margin_px
from breastiq.physics.materials import Material, material
from breastiq.physics.paths import Paths
from breastiq.physics.scatter import scatter_map
from breastiq.physics.system import load_system
from breastiq.simulation.breast.anatomy import BreastClass
from breastiq.simulation.ct.anatomy import ONE_PER_MM, Anatomy, Breasts, CentralLesion, Insertion
from breastiq.simulation.ct.scanner import Dose, FdkSettings, Scanner, coverage_warnings

_SLICES, _PROJECTIONS, _ANATOMY = "slices", "projections.npy", "anatomy.npy"
_SYSTEM = "A real system, in place of the one-energy scan"


class CtSettings(Settings):
    """What to scan, and how. The reconstruction is a cube of `voxels` a side, centred on the lesion.

    With a `system`, the ball lies in the middle of a hanging breast 140 mm across, and its attenuations
    only place each voxel on the line from fat to gland.
    """

    seed: Seed = Field(0, ge=0)
    anatomy: Anatomy = Field(default_factory=Anatomy)
    lesion: CentralLesion | None = None
    scanner: Scanner = Field(default_factory=Scanner)
    dose: Dose = Field(default_factory=Dose)
    reconstruction: FdkSettings = Field(default_factory=FdkSettings)
    voxels: PositiveInt = 200
    voxel_mm: PositiveFloat = 0.1014
    system: Annotated[str | None, Option("breast-ct, or a TOML file.", "NAME|FILE", group=_SYSTEM)] = None
    kv: Annotated[
        PositiveFloat | None, Option("The tube's voltage. Default: the system's own.", group=_SYSTEM)
    ] = None
    mean_glandular_mgy: Annotated[
        PositiveFloat | None, Option("The dose, in place of the system's mAs.", group=_SYSTEM)
    ] = None

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if not self.system and (self.kv or self.mean_glandular_mgy):
            raise InputError(
                f"A scan at one energy has no kV or dose in mGy. Give {spell('system', 'breast-ct')}."
            )
        if self.system and (self.scanner, self.dose) != (Scanner(), Dose()):
            raise InputError("A system has its own views, blur and photons. Change them in its file.")
        if self.system and self.anatomy.glandular_per_mm <= self.anatomy.adipose_per_mm:
            raise InputError("With a system, glandular_per_mm must be above adipose_per_mm.")
        return self


@dataclass(frozen=True)
class CtScan:
    """The true and the reconstructed attenuation in 1/mm, and measured line integrals (view, row, column)."""

    anatomy: Volume
    projections: NDArray[np.float32]
    reconstruction: Volume
    technique: Technique | None = None


class CtFiles(Result):
    """What `write_ct` wrote."""

    simulated: bool = True
    files: dict[str, str]
    technique: Technique | None = None

    def summary(self) -> list[Row]:
        return [{"file": name, "holds (simulated)": content} for name, content in self.files.items()]

    def remarks(self, out: Path | None) -> list[str]:
        shot = self.technique
        dose = (
            [f"{shot.mas:.4g} mAs give a mean glandular dose of {shot.mean_glandular_mgy:.2f} mGy."]
            if shot
            else []
        )
        return [*dose, *super().remarks(out)]


def simulate_ct(settings: CtSettings) -> CtScan:
    """Draw a breast, put the lesion in, scan it and reconstruct it. One seed gives one breast."""
    announce("Drawing the anatomy")
    breast = Breasts(settings.anatomy).draw(generator(settings.seed, "anatomy"))
    rng, shot = generator(settings.seed, "noise"), None
    if settings.system:
        measured, geometry, shot = _in_a_whole_breast(settings, settings.system, breast, rng)
    else:
        geometry = settings.scanner.geometry()
        paths = _with_ball(Paths(geometry), settings, breast, ONE_PER_MM, 0.0)
        measured = line_integrals(paths, settings.scanner.counter(settings.dose), scatter=None, rng=rng)
    window, interpolation, fold = settings.reconstruction.arguments
    volume = tomography.fdk(
        measured,
        geometry,
        shape=(settings.voxels,) * 3,
        voxel_mm=settings.voxel_mm,
        window=window,
        interpolation=interpolation,
        fold=fold,
    )
    return CtScan(breast, measured, volume, shot)


def _with_ball(
    paths: Paths, settings: CtSettings, breast: Volume, of: Material, around_per_mm: float
) -> Paths:
    """`of` has the ball's excess over what lies around it as its path lengths. `breast` gains the lesion."""
    tissue, around = breast.values.copy(order="K"), np.float32(around_per_mm) * (breast.values > 0)
    if settings.lesion:
        insertion = Insertion(settings.lesion, settings.anatomy)
        cube = breast.values[insertion.cube]
        if small := insertion.is_small(paths.geometry):
            paths = insertion.averaged(paths, cube, of)
        cube += insertion.change(cube).values
        tissue = tissue if small else breast.values
    return paths.layer(of, tomography.project(Volume(tissue - around, breast.voxel_mm), paths.geometry))


def _in_a_whole_breast(
    settings: CtSettings, name: str, breast: Volume, rng: np.random.Generator
) -> tuple[NDArray[np.float32], tomography.Geometry, Technique]:
    """Only the detector rows that the reconstruction needs are exposed."""
    system = load_system(name, "ct", **({"kv": settings.kv} if settings.kv else {}))
    anatomy, gland, fat = settings.anatomy, material("gland"), material("fat")
    whole = BreastClass(glandular_fraction=anatomy.glandular_fraction).model.pendant()
    shot, geometry = (
        technique(system, whole, mean_glandular_mgy=settings.mean_glandular_mgy),
        system.geometry(),
    )
    cube = tomography.Grid((settings.voxels,) * 3, settings.voxel_mm).corners(outer=True)
    rows = geometry.shadow(cube, "The reconstruction", "Ask for fewer voxels.")[..., 0]
    spare = max(int(rows.min()) - margin_px(system) - 2, 0)
    geometry = geometry.crop(rows=slice(spare, geometry.detector_shape[0] - spare))
    contrast = 1 / (anatomy.glandular_per_mm - anatomy.adipose_per_mm) * (gland - fat)
    paths = _with_ball(Paths(geometry).voxels(whole), settings, breast, contrast, anatomy.mean_per_mm)
    return (
        line_integrals(paths, system, scatter=scatter_map(whole, system), rng=rng, mas=shot.mas),
        geometry,
        shot,
    )


_USUAL = Keywords(
    "seed",
    "system",
    "kv",
    "mean_glandular_mgy",
    lesion="lesion.kind",
    diameter_mm="lesion.diameter_mm",
    background="anatomy.kind",
    exponent="anatomy.exponent",
    glandular_fraction="anatomy.glandular_fraction",
    photons="dose.photons",
    noise="dose.noise",
    blur_mm="scanner.blur_fwhm_mm",
    views="scanner.views",
    filter="reconstruction.filter",
    interpolation="reconstruction.interpolation",
)


@job()
def write_ct(out: RequiredOut, settings: Annotated[CtSettings, _USUAL, SETTINGS_FILE] = DEFAULTS) -> CtFiles:
    """Write a simulated cone-beam CT scan of breast tissue: DICOM slices, projections and anatomy.

    >>> small = {"anatomy": {"voxels": 16}, "scanner": {"detector_shape": (16, 16)}, "voxels": 8}
    >>> list(write_ct("ct", small, lesion="sphere", diameter_mm=1, views=20).files)
    ['slices', 'projections.npy', 'anatomy.npy']
    """
    folder = out.folder("simulated ct", (f"{_SLICES}/slice-*.dcm", _PROJECTIONS, _ANATOMY))
    scan = simulate_ct(settings)
    announce("Writing the scan")
    volume = scan.reconstruction
    write_slices(folder / _SLICES, Volume(volume.values, volume.voxel_mm, header=Header(kind="other")))
    for name, values in ((_PROJECTIONS, scan.projections), (_ANATOMY, scan.anatomy.values)):
        np.save(folder / name, np.ascontiguousarray(values))
    height_mm = min((settings.voxels - 1) * settings.voxel_mm, settings.anatomy.diameter_mm)
    return CtFiles(
        settings=settings.model_dump(mode="json"),
        seed=settings.seed,
        technique=scan.technique,
        warnings=()
        if settings.system
        else tuple(coverage_warnings(settings.scanner, settings.anatomy, height_mm)),
        files={
            _SLICES: f"{settings.voxels} DICOM slices of the reconstruction, 1/mm",
            _PROJECTIONS: f"line integrals, (view, row, column) = {scan.projections.shape}",
            _ANATOMY: f"true attenuation in 1/mm, (z, y, x) = {scan.anatomy.shape}",
        },
    )
