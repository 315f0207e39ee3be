"""A compressed breast of skin, fat, gland and ligaments, and the classes of a population."""

import math
from functools import cache, cached_property
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import ndtri

from breastiq.base.jit import kernel
from breastiq.base.settings import Settings
from breastiq.physics.dosimetry import THICKEST_MM, BreastModel
from breastiq.physics.materials import Material, material
from breastiq.simulation.breast.octaves import Octaves

Array = NDArray[Any]
Excess: TypeAlias = list[tuple[Material, NDArray[np.float32]]]
"""How a box of tissue differs from the breast's even mixture: so much of each material in each voxel."""
F = np.float32

# The lattices of the largest lobes of gland, and of the compartments that ligaments enclose.
_LOBE_MM, _COMPARTMENT_MM = 16.0, 8.0
_LIGAMENT_KEV = 22.0
# A lesion's place on the detector: this far from the chest wall, and this near the midline.
_FROM_CHEST_MM, _FROM_MIDLINE_MM = (30.0, 60.0), 15.0


class BreastClass(Settings):
    """Breasts of one thickness and density. `share` weighs the class against the others of a population.

    `glandular_fraction` is of the volume within the skin. In CT the breast hangs as a cylinder, 3/4 as long
    as it is wide, which by default has the compressed breast's volume.
    """

    name: str = ""
    share: float = Field(1.0, gt=0, le=1e9)
    thickness_mm: float = Field(50.0, ge=15, le=THICKEST_MM)
    glandular_fraction: float = Field(0.25, ge=0, le=1)
    skin_mm: float = Field(1.5, ge=0, le=5)
    diameter_mm: float | None = Field(None, ge=50, le=250)

    @property
    def label(self) -> str:
        return self.name or f"{self.thickness_mm:g} mm at {self.glandular_fraction:.0%}"

    @property
    def mixture(self) -> Material:
        return self.glandular_fraction * material("gland") + (1 - self.glandular_fraction) * material("fat")

    @property
    def model(self) -> BreastModel:
        """The even breast that gives the dose and the scatter."""
        by_mass = self.glandular_fraction * material("gland").density / self.mixture.density
        return BreastModel(glandularity=min(by_mass, 1), skin="skin", skin_mm=self.skin_mm)

    @property
    def hanging_mm(self) -> tuple[float, float]:
        """The cylinder's diameter and length."""
        diameter = self.diameter_mm or (BreastModel().across_mm ** 2 * self.thickness_mm / 1.5) ** (1 / 3)
        return diameter, 0.75 * diameter


class BreastTissue(Settings):
    """Gland is where a random field, whose 3D power falls as `f ** -exponent`, is highest.

    Ligaments are sheets `ligament_mm` thick. `uniform` mixes gland and fat evenly, and has no ligaments.
    """

    kind: Literal["power-law", "uniform"] = "power-law"
    voxel_mm: float = Field(0.25, ge=0.05, le=1)
    exponent: float = Field(3.3, ge=0, le=8)
    ligament_mm: float = Field(0.1, ge=0, le=0.5)


class Breast(Protocol):
    """One breast's voxels, as (z, y, x). Voxel (0, 0, 0) has its corner on the lower skin, at x = y = 0."""

    @property
    def kind(self) -> BreastClass: ...

    @property
    def voxel_mm(self) -> tuple[float, float, float]: ...

    def site(self, rng: np.random.Generator) -> tuple[float, float]:
        """A (y, x) in mm at which the breast has its full thickness."""

    def excess(self, first: Array, shape: Array) -> Excess: ...


class GrownBreast:
    """The breast that `key`, a 32-bit number, picks from a class. Its tissue has no sides."""

    def __init__(self, kind: BreastClass, tissue: BreastTissue, key: int) -> None:
        self.kind, self._tissue, self._key = kind, tissue, key

    @cached_property
    def voxel_mm(self) -> tuple[float, float, float]:
        """Whole planes fill the space between the skins."""
        inner_mm, side_mm = self.kind.thickness_mm - 2 * self.kind.skin_mm, self._tissue.voxel_mm
        return inner_mm / round(inner_mm / side_mm), side_mm, side_mm

    def site(self, rng: np.random.Generator) -> tuple[float, float]:
        return rng.uniform(-_FROM_MIDLINE_MM, _FROM_MIDLINE_MM), rng.uniform(*_FROM_CHEST_MM)

    def excess(self, first: Array, shape: Array) -> Excess:
        tissue, fraction = self._tissue, self.kind.glandular_fraction
        if tissue.kind == "uniform":
            return []
        lobes, compartments = _fields(tissue)
        # One more voxel each way gives the slopes, and so each voxel's distance from a surface.
        field = lobes.box(self._key, first, shape + 1)
        walls = compartments.box(self._key ^ 0x5BD1E995, first, shape + 1)
        share, level = np.empty(shape, F), np.clip(ndtri(1 - fraction), -100, 100)
        sheet = tissue.ligament_mm / tissue.voxel_mm
        _fill(field, walls, np.array([level, sheet, _ligament_as_gland(), fraction], F), share)
        return [(material("gland") - material("fat"), share)]


@cache
def _fields(tissue: BreastTissue) -> tuple[Octaves, Octaves]:
    lobe, compartment = (round(math.log2(mm / tissue.voxel_mm)) for mm in (_LOBE_MM, _COMPARTMENT_MM))
    # An octave's variance goes as f**(3 - exponent). The finest is left out, since voxels would alias it.
    amplitudes = [2 ** (level * (tissue.exponent - 3) / 2) for level in range(1, lobe + 1)]
    return Octaves([0, *amplitudes]), Octaves([0] * compartment + [1])


@cache
def _ligament_as_gland() -> float:
    """Where ligament lies on the line from fat, 0, to gland, 1. One projection then serves all three."""
    fat, gland, ligament = (
        float(material(name).attenuation_per_mm(_LIGAMENT_KEV)) for name in ("fat", "gland", "ligament")
    )
    return (ligament - fat) / (gland - fat)


@kernel
def _fill(field: Array, walls: Array, numbers: Array, share: Array) -> None:
    """Each voxel's place on the line from fat to gland, less the mean, with partial volumes at surfaces."""
    level, sheet, ligament, mean = numbers[0], numbers[1], numbers[2], numbers[3]
    for z in range(share.shape[0]):
        for y in range(share.shape[1]):
            out, f, f_y, f_z = share[z, y], field[z, y], field[z, y + 1], field[z + 1, y]
            w, w_y, w_z = walls[z, y], walls[z, y + 1], walls[z + 1, y]
            for x in range(len(out)):
                a, b, c = f[x + 1] - f[x], f_y[x] - f[x], f_z[x] - f[x]
                inside = (f[x] - level) / np.sqrt(a * a + b * b + c * c + F(1e-12))
                gland = min(max(inside + F(0.5), F(0)), F(1))
                a, b, c = w[x + 1] - w[x], w_y[x] - w[x], w_z[x] - w[x]
                away = abs(w[x]) / np.sqrt(a * a + b * b + c * c + F(1e-12))
                wall = min(sheet * max(F(1) - away, F(0)), F(1))
                out[x] = gland + wall * (ligament - gland) - mean
