"""`simulate qc`: test objects as DICOM files."""

from collections.abc import Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated

from breastiq.base.errors import choose
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Keywords, Option, Seed
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import track
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.images import Volume, write_mammogram, write_tomosynthesis
from breastiq.simulation.qc.exposure import OBJECTS, simulate_qc
from breastiq.simulation.qc.settings import ObjectName, QcExposure

_SERIES = (0.125, 0.25, 0.5, 2.0, 4.0)


class QcFiles(Result):
    files: tuple[str, ...]
    out: str

    def summary(self) -> list[Row]:
        return [{"simulated images": ", ".join(self.files), "written to": self.out}]

    def remarks(self, out: Path | None) -> list[str]:
        return []


@job(report=False)
def write_qc(
    out: RequiredOut,
    *,
    objects: Annotated[
        Sequence[ObjectName], Option("Write only this test object. Default: all.", flag="--object")
    ] = (),
    series: Annotated[bool, Option("Add flat fields at five other exposures.")] = False,
    day: Annotated[
        date | None, Option("The date in the headers. Default: 2025-01-06.", flag="--date")
    ] = None,
    settings: Annotated[QcExposure, Keywords(), SETTINGS_FILE] = DEFAULTS,
    seed: Seed = 0,
) -> QcFiles:
    """Write simulated exposures of the routine test objects, with faults to order.

    Dead lines and pixels, grid lines and gain noise apply to the 2D images.

    >>> write_qc("faulty", objects="flat", pixel_mm=0.2, field_mm=(100, 100), dead_lines=1).files
    ('flat.dcm',)
    """
    folder = out.folder("simulated test objects", [*(f"{name}.dcm" for name in OBJECTS), "flat-x*.dcm"])
    acquired = datetime.combine(day or date(2025, 1, 6), time(8))
    shots = {
        f"{name}.dcm": (name, 1.0) for name in [choose("object", one, OBJECTS) for one in objects] or OBJECTS
    }
    shots |= {f"flat-x{factor:g}.dcm": ("flat", factor) for factor in _SERIES if series}
    for file, (name, factor) in track(shots.items(), "Exposing"):
        # Two days' images never share their noise.
        own = (seed * 1_000_000 + acquired.toordinal()) * 100 + round(8 * factor)
        exposure = settings.model_copy(update={"dose": settings.dose * factor})
        image = simulate_qc(name, exposure, seed=own, acquired=acquired)
        if isinstance(image, Volume):
            write_tomosynthesis(folder / file, image)
        else:
            write_mammogram(folder / file, image)
    return QcFiles(
        files=tuple(shots), out=str(out.path), settings=settings.model_dump(mode="json"), seed=seed
    )
