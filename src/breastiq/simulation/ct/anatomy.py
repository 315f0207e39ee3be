"""Breast tissue for cone-beam CT: a ball of glandular and adipose voxels, and lesions at its centre."""

import math
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from breastiq.base.errors import InputError
from breastiq.base.memory import require_memory
from breastiq.base.options import (
    Option,
)
from breastiq.base.settings import Settings
from breastiq.images import Volume
from breastiq.physics.materials import Material
from breastiq.physics.paths import Paths
from breastiq.simulation.ct.field_centre import FieldCentre
from breastiq.simulation.lesions import make_lesion
from breastiq.tomography.geometry import Geometry

# The ball is cut from a field this many times wider, so that it does not wrap around (Han 2018: 128 of 512).
FIELD_WIDTHS = 4
# No tissue attenuates so much per millimetre, but every tissue does per centimetre.
MOST_TISSUE_PER_MM = 0.15
_BYTES_PER_VOXEL = 80
# Paths of this are line integrals.
ONE_PER_MM = Material.grey(1.0)
# One ray a pixel gives the signal of a lesion this many pixels across to 4%. A smaller one gets finer voxels.
_SMALL_PX, _VOXELS_ACROSS = 7, 8


class Anatomy(Settings):
    """A ball of tissue, `voxels` across. The defaults are those of Han 2018, at 50 keV.

    `power-law` thresholds a Gaussian field, whose 3D power falls as `f ** -exponent`, so that
    `glandular_fraction` of the ball is glandular. `uniform` mixes the two tissues evenly in that
    proportion. There is no skin, duct, vessel or preferred direction.
    """

    kind: Annotated[Literal["power-law", "uniform"], Option("The tissue.", group="Anatomy")] = "power-law"
    voxels: int = Field(128, ge=16, le=1024)
    voxel_mm: PositiveFloat = 0.16
    exponent: Annotated[
        float,
        Option(
            "The exponent of the tissue's 3D power spectrum, before it is split into gland and fat.",
            group="Anatomy",
        ),
    ] = Field(3.0, ge=0, le=8)
    glandular_fraction: Annotated[
        float, Option("Gland's share of the volume, from 0 to 1.", group="Anatomy")
    ] = Field(0.5, ge=0, le=1)
    glandular_per_mm: float = Field(0.0233, ge=0, le=MOST_TISSUE_PER_MM)
    adipose_per_mm: float = Field(0.0194, ge=0, le=MOST_TISSUE_PER_MM)

    @property
    def diameter_mm(self) -> float:
        return self.voxels * self.voxel_mm

    @property
    def mean_per_mm(self) -> float:
        return self.adipose_per_mm + self.glandular_fraction * (self.glandular_per_mm - self.adipose_per_mm)


class CentralLesion(Settings):
    """A lesion that replaces the tissue at the centre of the ball. `shape_seed` picks a mass's outline."""

    kind: Annotated[
        Literal["sphere", "mass", "spiculated"],
        Option("The lesion's shape. Default: no lesion."),
    ] = "sphere"
    diameter_mm: Annotated[PositiveFloat, Option("The lesion's diameter. Default: 2.")] = 2.0
    attenuation_per_mm: float = Field(0.0238, ge=0)
    shape_seed: int = Field(0, ge=0)


class Breasts:
    """Draws independent balls of tissue. Build it once; threads may share it."""

    def __init__(self, anatomy: Anatomy) -> None:
        size = anatomy.voxels
        require_memory(_BYTES_PER_VOXEL * size**3, f"A ball {size} voxels across", "Use fewer voxels.")
        squared = (np.arange(size, dtype=np.float32) - (size - 1) / 2) ** 2
        inside = squared[:, None, None] + squared[:, None] + squared <= (size / 2) ** 2
        self.anatomy = anatomy
        self.ball = inside.transpose(2, 0, 1)
        self._adipose_voxels = round((1 - anatomy.glandular_fraction) * int(inside.sum()))
        mixed = anatomy.kind == "power-law" and 0 < self._adipose_voxels < inside.sum()
        self._field = FieldCentre(size, FIELD_WIDTHS * size, anatomy.exponent) if mixed else None
        self.ground_per_mm = np.float32(anatomy.adipose_per_mm if mixed else anatomy.mean_per_mm)
        self.contrast_per_mm = np.float32(anatomy.glandular_per_mm - anatomy.adipose_per_mm)

    def draw(self, rng: np.random.Generator) -> Volume:
        """Attenuation in 1/mm, 0 outside the ball."""
        return Volume(self.attenuation(self.gland(rng)), self.anatomy.voxel_mm)

    def gland(self, rng: np.random.Generator) -> NDArray[np.bool_]:
        """The voxels that lie `contrast_per_mm` above the `ground_per_mm` of the whole `ball`."""
        if self._field is None:
            return np.zeros_like(self.ball)
        field, inside = self._field.draw(rng), self.ball.transpose(1, 2, 0)
        ranked = field[inside]
        ranked.partition(self._adipose_voxels)
        gland = field >= ranked[self._adipose_voxels]
        gland &= inside
        # The field has no preferred axis, and the projector wants z contiguous.
        return gland.transpose(2, 0, 1)

    def attenuation(self, gland: NDArray[np.bool_], part: tuple[slice, ...] = ()) -> NDArray[np.float32]:
        return gland[part] * self.contrast_per_mm + self.ball[part] * self.ground_per_mm


class Insertion:
    """What one lesion changes in any ball of one anatomy. Voxels on its edge are part lesion."""

    def __init__(self, target: CentralLesion, anatomy: Anatomy) -> None:
        lesion = make_lesion(target.kind, target.diameter_mm, target.shape_seed)
        if 2 * lesion.reach_mm > anatomy.diameter_mm:
            raise InputError(
                f"A {target.kind} lesion of {target.diameter_mm:g} mm spans {2 * lesion.reach_mm:.3g} mm, "
                f"and the anatomy only {anatomy.diameter_mm:.3g} mm. Use a smaller lesion or more voxels."
            )
        margin = max(0, math.floor(anatomy.voxels / 2 - lesion.reach_mm / anatomy.voxel_mm))
        side = anatomy.voxels - 2 * margin
        self.cube = (slice(margin, margin + side),) * 3
        self._filled = lesion.voxelise((side, side, side), anatomy.voxel_mm)
        self._attenuation = np.float32(target.attenuation_per_mm)
        self._lesion, self._diameter_mm, self._voxel_mm = lesion, target.diameter_mm, anatomy.voxel_mm

    def is_small(self, geometry: Geometry) -> bool:
        """Whether it must be averaged over each pixel."""
        pixel_mm = np.linalg.norm(geometry.row_steps[0]) * geometry.matrices[0, 2, 3]
        return bool(self._diameter_mm < _SMALL_PX * pixel_mm)

    def averaged(self, paths: Paths, tissue: NDArray[np.float32], of: Material = ONE_PER_MM) -> Paths:
        """`paths` with what the lesion changes in `tissue`, in units of `of`, averaged over each pixel."""
        fold = len(self._finely_filled) // len(self._filled)
        change = self._finely_filled * (self._attenuation - np.kron(tissue, np.ones((fold,) * 3, np.float32)))
        for sign in (1, -1):
            if (part := np.maximum(sign * change, 0)).any():
                paths = paths.small_volume(sign * of, Volume(part, self._voxel_mm / fold))
        return paths

    @cached_property
    def _finely_filled(self) -> NDArray[np.float32]:
        fold = min(math.ceil(_VOXELS_ACROSS * self._voxel_mm / self._diameter_mm), 32)
        side = fold * len(self._filled)
        return self._lesion.voxelise((side, side, side), self._voxel_mm / fold)

    def change(self, tissue: NDArray[np.float32]) -> Volume:
        """The small volume that, added to the `tissue` of a ball's `cube`, puts the lesion in."""
        return Volume(self._filled * (self._attenuation - tissue), self._voxel_mm)
