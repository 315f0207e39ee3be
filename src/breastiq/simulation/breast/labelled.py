"""The user's own breast: a volume of labels, read a few planes at a time, and a table of materials."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, ValidationError
from scipy import ndimage

from breastiq.base.errors import InputError, in_file
from breastiq.base.memory import require_memory
from breastiq.base.progress import track
from breastiq.base.settings import Settings, describe
from breastiq.base.threads import blocks
from breastiq.images.catalog import open_volume
from breastiq.physics.materials import VACUUM, Composition, MaterialLike, material
from breastiq.physics.voxels import LABELS
from breastiq.simulation.breast.anatomy import BreastClass, Excess

Array = NDArray[Any]

_FAT, _GLAND = ({"by_mass": {name: 1}, "density": d} for name, d in (("fat", 0.92), ("gland", 1.035)))
_DUCT = {"by_mass": {"gland": 1}, "density": 1.05}
# The labels and densities of DIDSR/VICTRE. Its paddle counts as air, since a system has its own.
VICTRE_MATERIALS: dict[int, MaterialLike] = {
    0: VACUUM, 1: _FAT, 2: "skin", 29: _GLAND, 33: "skin", 40: "muscle", 50: VACUUM, 88: "ligament",
    95: _DUCT, 125: _DUCT, 150: "blood", 200: "mass", 225: "blood",
}  # fmt: skip
_KEV, _MISFIT = np.geomspace(15, 50, 12), 0.03
# A region lies at least this far within the part that has the breast's full thickness.
_INSIDE_MM, _FULL = 10.0, 0.9


class LabelledBreasts(Settings):
    """Compressed breasts without lesions, one a file, as (z, y, x) with the chest wall at x = 0.

    `voxel_mm` is that of files that state none. `materials` maps each label to a material.
    """

    files: tuple[str, ...] = Field(min_length=1)
    materials: Literal["victre"] | dict[int, str | Composition] = "victre"
    voxel_mm: PositiveFloat | None = None


class LabelledBreast:
    """A file's labels as amounts of fat and of gland, averaged into voxels of about `voxel_mm`.

    Its dose and scatter are those of `kind`, the even breast of its thickness and density.
    """

    def __init__(self, path: Path, spec: LabelledBreasts, voxel_mm: float) -> None:
        amounts, self.voxel_mm = _binned(path, spec, voxel_mm)
        solid = amounts[0] > 0.5
        areas = solid.sum(axis=(1, 2))
        planes = np.flatnonzero(areas > 0.25 * areas.max())
        full = solid[planes].mean(axis=0) >= _FULL if len(planes) else solid[0]
        inside = ndimage.distance_transform_edt(np.pad(full, 1), self.voxel_mm[1:])[1:-1, 1:-1]
        self._sites = np.argwhere(inside >= _INSIDE_MM).astype(np.int32)
        if not len(self._sites):
            raise InputError(
                f"no part of it has an even thickness over {2 * _INSIDE_MM:g} mm. Give a breast that is "
                "compressed along its first axis, and check its voxel size.",
                file=path.name,
            )
        self._amounts = amounts[:, planes[0] : planes[-1] + 1]
        self._midline = int(self._sites[:, 0].mean())
        gland = float(self._amounts[1].mean(axis=0, dtype=np.float32)[full].mean())
        try:
            self.kind = BreastClass(
                name=path.name,
                thickness_mm=self._amounts.shape[1] * self.voxel_mm[0],
                glandular_fraction=round(min(max(gland, 0), 1), 2),
                skin_mm=0,
            )
        except ValidationError as error:
            raise InputError(f"{describe(error)} Check its voxel size.", file=path.name) from None
        self.digest = sha256(amounts.data).hexdigest()[:16]

    def site(self, rng: np.random.Generator) -> tuple[float, float]:
        row, column = self._sites[rng.integers(len(self._sites))].tolist()
        return (row - self._midline) * self.voxel_mm[1], column * self.voxel_mm[2]

    def excess(self, first: Array, shape: Array) -> Excess:
        """Beyond the file's edges, the edge goes on."""
        starts, sides = first + np.array([0, self._midline, 0]), self._amounts.shape[1:]
        box = np.ix_(
            *(np.clip(a + np.arange(n), 0, side - 1) for a, n, side in zip(starts, shape, sides, strict=True))
        )
        tissue, gland = (amount[box].astype(np.float32) for amount in self._amounts)
        return [
            (material("gland") - material("fat"), gland - np.float32(self.kind.glandular_fraction)),
            (material("fat"), tissue - np.float32(1)),
        ]


def _binned(path: Path, spec: LabelledBreasts, voxel_mm: float) -> tuple[Array, tuple[float, float, float]]:
    """(all tissue or gland, z, y, x), and the size of those voxels."""
    volume = open_volume(path, spec.voxel_mm, spec.voxel_mm)
    folds = [max(round(voxel_mm / side), 1) for side in volume.voxel_mm]
    z, y, x = (length // fold for length, fold in zip(volume.shape, folds, strict=True))
    if not z * y * x:
        raise InputError(f"it is under {voxel_mm:g} mm thick. Check its voxel size.", file=path.name)
    with in_file(path.name):
        require_memory(6 * z * y * x, "This breast", "Crop it, or give the tissue a larger voxel_mm.")
    table = _amounts_by_label(VICTRE_MATERIALS if spec.materials == "victre" else spec.materials)
    amounts = np.empty((2, z, y, x), np.float16)
    for plane, part in enumerate(track(blocks(z * folds[0], folds[0]), f"Reading {path.name}")):
        labels = volume.read(part)[:, : y * folds[1], : x * folds[2]]
        if labels.dtype != np.uint8 and (labels != labels.astype(np.uint8)).any():
            raise InputError(f"its labels must be whole numbers from 0 to {LABELS - 1}.", file=path.name)
        both = sum(table.take(one.astype(np.uint8, copy=False)) for one in labels)
        if np.isnan(both := np.reshape(both, (y, folds[1], -1)).sum(axis=1)).any():
            raise InputError(
                f"its labels {[int(one) for one in np.unique(labels) if np.isnan(table[int(one)])]} have no "
                "material that attenuates as soft tissue does. List each in the `materials` of [volumes], "
                "and leave calcifications to the study's lesions.",
                file=path.name,
            )
        mean = both.reshape(y, x, -1).sum(axis=2) / np.prod(folds)
        amounts[:, plane] = mean.real, mean.imag
    return amounts, tuple((np.multiply(folds, volume.voxel_mm)).tolist())


def _amounts_by_label(materials: Mapping[int, MaterialLike]) -> NDArray[np.complex64]:
    """The tissue, and as the imaginary part the gland in it, that attenuate as each label does, or NaN."""
    fat, gland = (material(name).attenuation_per_mm(_KEV) for name in ("fat", "gland"))
    basis, table = np.column_stack([fat, gland - fat]), np.full(LABELS, np.nan, np.complex64)
    for label, given in materials.items():
        if label not in range(LABELS):
            raise InputError(f"Labels must be whole numbers from 0 to {LABELS - 1}, not {label}.")
        own = material(given).attenuation_per_mm(_KEV)
        amounts = np.linalg.lstsq(basis / fat[:, None], own / fat)[0]
        if (np.abs(basis @ amounts - own) <= _MISFIT * np.maximum(own, fat)).all():
            table[label] = complex(*amounts)
    return table
