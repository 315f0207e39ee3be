"""The `reconstruct` command."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.base.frozen import unsaved
from breastiq.base.jobs import job
from breastiq.base.memory import require_memory
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Argument, Keywords, Option
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import announce
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.images import Volume
from breastiq.physics.system import System, load_system, system_names
from breastiq.reconstruction.field import ScannedSpace
from breastiq.reconstruction.projections import Source, read_projections, to_line_integrals
from breastiq.reconstruction.scan import (
    chest_wall_is_right,
    fit_direction,
    misfit,
    remove_falloff,
    scan_geometry,
    travelling,
)
from breastiq.reconstruction.settings import Direction, ReconstructSettings, Values
from breastiq.tomography import Grid, SartPlan, fdk

ARRAY, HEADER = "volume.npy", "volume.mhd"
POOR_FIT = 0.1
_THICKNESS_MM = 80.0


class ReconstructedVolume(Result):
    """A volume in 1/mm. `shape`, `voxel_mm` and `centre_mm` are (z, y, x).

    `misfit` is the share of the binned line integrals (RMS) that no object in the field explains, and
    `residuals` the RMS error of SART's projections in each iteration.
    """

    system: System
    method: str
    read_as: Values
    direction: Direction
    chest_wall: str | None
    scan_shape: tuple[int, ...]
    shape: tuple[int, ...]
    voxel_mm: tuple[float, ...]
    centre_mm: tuple[float, ...]
    misfit: float
    residuals: tuple[float, ...] = ()
    simulated: bool = False
    values: NDArray[Any] = unsaved()
    shown_views: NDArray[Any] = unsaved()

    @property
    def volume(self) -> Volume:
        if self.reopened:
            raise InputError(f"A result's JSON holds no voxels. Read {HEADER} from its folder.")
        return Volume(self.values, self.voxel_mm, self.centre_mm)

    def summary(self) -> list[Row]:
        def sizes(numbers: Sequence[float]) -> str:
            return " x ".join(f"{number:.4g}" for number in numbers)

        return [
            {
                "modality": self.system.modality,
                "method": self.method,
                "projections": sizes(self.scan_shape),
                "read_as": self.read_as,
                "volume": sizes(self.shape),
                "voxel_mm": sizes(self.voxel_mm),
                "misfit": self.misfit,
            }
        ]

    def tables(self) -> dict[str, list[Row]]:
        steps: list[Row] = [
            {"iteration": n, "residual": rms} for n, rms in enumerate(self.residuals, start=1)
        ]
        return super().tables() | ({"iterations": steps} if steps else {})

    def remarks(self, out: Path | None) -> list[str]:
        return [
            *([f"Volume: {out / ARRAY}, with its spacing in {HEADER}"] if out else []),
            *super().remarks(out),
        ]


def _number_or_path(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


@job()
def reconstruct(
    projections: Annotated[
        Source,
        Argument("One scan: an array, a multi-frame file or a file a view.", "PATH", typed_as=list[Path]),
    ],
    system: Annotated[
        System | Path | str,
        Option(f"{', '.join(system_names())}, or your TOML file.", "NAME|FILE", typed_as=str, required=True),
    ],
    settings: Annotated[ReconstructSettings, Keywords(), SETTINGS_FILE] = DEFAULTS,
    *,
    air: Annotated[
        float | Source | None,
        Option(
            "For counts: an empty scan, or its pixel value.", "VALUE|PATH", typed_as=str, load=_number_or_path
        ),
    ] = None,
    out: RequiredOut = DEFAULTS,
) -> ReconstructedVolume:
    """Reconstruct a CT or tomosynthesis scan from its projections, by FDK or SART.

    The projections are counts or line integrals, as (view, row, column). The volume is (z, y, x) in 1/mm.

    In Python, they may be an array.

    >>> from breastiq import physics, tomography
    >>> system = physics.load_system("breast-ct", views=40, pixel_mm=2, field_mm=(60, 80))
    >>> scan = tomography.project_spheres([0, 0, 0], 15, 0.02, system.geometry())
    >>> values = reconstruct(scan, system, method="sart").volume.values
    >>> values.shape, round(float(values[12:18, 17:23, 17:23].mean()), 3)
    ((30, 41, 41), 0.02)
    """
    folder = out.path and out.folder("reconstruction", (ARRAY, HEADER))
    changes = settings.model_dump(include={"views", "arc_deg"}, exclude_none=True)
    unit = load_system(system, settings.modality, **changes)
    sweep = unit.modality == "tomosynthesis"
    if unit.modality == "mammography":
        raise InputError(
            "A mammogram has one view. Give a system with tomosynthesis or CT.", setting="system"
        )
    if not sweep and (settings.thickness_mm or settings.chest_wall):
        raise InputError(f"{spell('thickness_mm')} and {spell('chest_wall')} are for tomosynthesis, not CT.")
    stored = read_projections(projections, unit.views)
    geometry, notes = scan_geometry(unit, stored, settings)
    read_as, assumed = to_line_integrals(stored, settings, air)
    notes += assumed
    integrals, headers = stored.values, stored.headers
    thickness_mm = settings.thickness_mm or (headers[0].thickness_mm if headers else None)
    if sweep and not thickness_mm:
        notes.append(
            f"The thickness is unknown, so {_THICKNESS_MM:g} mm were taken. Give {spell('thickness_mm')}."
        )
    wall = settings.chest_wall or (("right" if chest_wall_is_right(integrals) else "left") if sweep else None)
    columns = slice(None, None, -1 if wall == "right" else 1)
    field = ScannedSpace.of(geometry, unit.support_mm, thickness_mm or _THICKNESS_MM)
    grid, residuals = field.grid(settings), list[float]()
    cure = f"Give a larger {spell('voxel_mm')}, or a smaller {spell('shape')}."
    require_memory(4 * math.prod(grid.shape) + integrals.nbytes, f"A volume of shape {grid.shape}", cure)
    announce("Checking the geometry")
    direction, unexplained, assumed = fit_direction(
        integrals[..., columns], geometry, field, settings.direction
    )
    notes += assumed
    geometry = travelling(geometry, direction)
    if read_as == "counts" and air is None and remove_falloff(integrals[..., columns], geometry):
        notes.append("The beam's falloff with distance shows in the air, and was taken out.")
        unexplained = misfit(integrals[..., columns], geometry, field)
    if unexplained > POOR_FIT:
        notes.append(
            f"No object in the field explains {unexplained:.0%} of the data. Check the system's geometry, "
            "the order of the views, the level of air, and that the object fits the field."
        )
    placed = field.mirrored(grid) if wall == "right" else grid
    if settings.method == "sart":
        plan = SartPlan(geometry, placed, settings, matter=field.matter)
        values = plan.reconstruct(integrals[..., columns], residuals=residuals)
    else:
        values = fdk(integrals[..., columns], geometry, **vars(placed), window=settings.filter).values
    values = np.ascontiguousarray(values[..., columns])
    if folder:
        announce("Writing the volume")
        _write(folder, values, grid)
    return ReconstructedVolume(
        system=unit,
        method=settings.method,
        read_as=read_as,
        direction=direction,
        chest_wall=wall,
        scan_shape=geometry.shape,
        **vars(grid),
        misfit=unexplained,
        residuals=tuple(residuals),
        simulated=any(header.simulated for header in headers),
        values=values,
        shown_views=integrals[[0, len(integrals) // 2, -1]],
        settings=settings.model_dump(mode="json") | {"air": _described(air)},
        inputs=tuple(header.file for header in headers),
        warnings=tuple(notes),
    )


def _described(air: float | Source | None) -> float | str | None:
    if air is None or isinstance(air, float | int):
        return air
    return air.name if isinstance(air, Path) else "given"


def _write(folder: Path, values: NDArray[Any], grid: Grid) -> None:
    """One array serves NumPy and, through a MetaImage header, viewers and the other commands."""
    np.save(folder / ARRAY, values.astype("<f4", copy=False))
    fields: dict[str, Any] = {
        "ObjectType": ["Image"],
        "NDims": [3],
        "DimSize": grid.shape[::-1],
        "ElementSpacing": grid.voxel_mm[::-1],
        "Offset": grid.corners()[0, ::-1],
        "ElementType": ["MET_FLOAT"],
        "BinaryData": [True],
        "BinaryDataByteOrderMSB": [False],
        "HeaderSize": [(folder / ARRAY).stat().st_size - values.nbytes],
        "ElementDataFile": [ARRAY],
    }
    (folder / HEADER).write_text("".join(f"{key} = {' '.join(map(str, v))}\n" for key, v in fields.items()))
