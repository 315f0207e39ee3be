"""The job: phantom scans to proportions correct and threshold diameters."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from breastiq.base.jobs import job
from breastiq.base.options import (
    DEFAULTS,
    INPUT,
    OUTPUT,
    File,
    ImagePaths,
    Keywords,
    Option,
    PixelMm,
    PlaneMm,
    Seed,
    Sheet,
)
from breastiq.base.outputs import RESULT, Out
from breastiq.history.filing import LimitsFile
from breastiq.history.limits import load_limits
from breastiq.images import LazyVolume, Volume
from breastiq.phantom.registration.pose import ANY_ORIENTATION, PLACING, RegistrationSettings
from breastiq.phantom.scans import DOSE_TOLERANCE, VISIT_GAP_HOURS
from breastiq.phantom.score.batch import record_files, record_volumes
from breastiq.phantom.score.export import EXPORT_PLANES, export_regions, slug
from breastiq.phantom.score.groups import score_groups
from breastiq.phantom.score.observer import DEFAULT, PhantomObserver, load_observer
from breastiq.phantom.score.result import PhantomScore
from breastiq.regions.layout import Layout, load_layout
from breastiq.regions.sets import FILE_NAMES
from breastiq.tables.roles import OtherColumns

LayoutFile = Annotated[Layout | Path | str, Option("The phantom's layout, a TOML file.", "FILE")]
LandmarkTable = Annotated[
    Path | str | None,
    Option("Landmarks by hand. Columns: scan, landmark, column, row, plane.", "TABLE", group=PLACING),
]
DoseTolerance = Annotated[float, Option("The fractional step in mAs that starts a new group.", group=INPUT)]


@job()
def score_phantom(
    paths: ImagePaths,
    layout: LayoutFile,
    *,
    observer: Annotated[
        PhantomObserver | Path | str,
        Option("default, petrov-2019, or a file from `phantom design`.", "NAME|FILE", typed_as=str),
    ] = "default",
    landmarks: LandmarkTable = None,
    registration: Annotated[RegistrationSettings, Keywords()] = DEFAULTS,
    dose_tolerance: DoseTolerance = DOSE_TOLERANCE,
    visit_gap_hours: Annotated[
        float, Option("A longer pause between scans starts another visit.", group=INPUT, least=0.1)
    ] = VISIT_GAP_HOURS,
    pictures_2d: Annotated[
        bool, Option("Take each picture as a 2D image, not as a plane.", flag="--2d", group=INPUT)
    ] = False,
    limits: LimitsFile = None,
    serial: Annotated[
        str | None, Option("The phantom's serial number, for the report.", group=OUTPUT)
    ] = None,
    regions_to: Annotated[
        File | None,
        Option("Also write regions for a reader study.", "DIR", flag="--regions", group=OUTPUT, writes=True),
    ] = None,
    region_planes: Annotated[
        int, Option("How many planes those regions have.", group=OUTPUT, least=1, most=31)
    ] = EXPORT_PLANES,
    columns: OtherColumns = (),
    sheet: Sheet = None,
    pixel_mm: PixelMm = None,
    plane_mm: PlaneMm = None,
    seed: Seed = 0,
    out: Out = DEFAULTS,
) -> PhantomScore:
    """Score tomosynthesis scans or 2D images of a phantom, and give threshold diameters (Petrov 2019).

    Scans are grouped by system, visit, mode and dose. Take 12 a group, shaking the phantom each time. One
    that cannot be registered, or that repeats another, is rejected with the cause. Scores compare systems and
    dates; without readers of this phantom to tune against, they do not predict a human's. No scan of a
    physical phantom has been tried.

    >>> score_phantom("phantom/scans", "phantom/layout.toml").groups[0].scans_scored
    8
    """
    layout, observer, limits = load_layout(layout), load_observer(observer), load_limits(limits)
    patterns = [f"*/*/{name}" for name in FILE_NAMES]
    exported = out.folder("phantom regions", patterns, regions_to) if regions_to else None
    groups, skipped = record_files(
        paths,
        layout,
        pixel_mm=pixel_mm,
        plane_mm=plane_mm,
        landmarks=landmarks,
        sheet=sheet,
        columns=columns,
        registration=registration,
        dose_tolerance=dose_tolerance,
        visit_gap_hours=visit_gap_hours,
        flat="all" if pictures_2d else "by header",
    )
    result = score_groups(
        groups,
        layout,
        observer,
        skipped=skipped,
        registration=registration,
        seed=seed,
        limits=limits,
        serial=serial,
        visit_gap_hours=visit_gap_hours,
        pictures_2d=pictures_2d,
        pixel_mm=pixel_mm,
        plane_mm=plane_mm,
        dose_tolerance=dose_tolerance,
        landmarks={
            scan.source: {index + 1: mark.tolist() for index, mark in scan.marks.items()}
            for group in groups
            for scan in group.scans
            if scan.marks
        },
    )
    if out.path and _holds_scores(out.path):
        result.require_success()  # A report of rejected scans is no replacement for scores.
    if exported:
        for number, (group, score) in enumerate(zip(groups, result.groups, strict=True), start=1):
            notes = export_regions(
                group, score.name, layout, exported / f"{number}-{slug(score.name)}", region_planes
            )
            result = result.model_copy(update={"warnings": (*result.warnings, *notes)})
    return result


def _holds_scores(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return any(group["targets"] for group in json.loads((folder / RESULT).read_bytes())["groups"])
    return False


def score_volumes(
    volumes: Iterable[Volume | LazyVolume],
    layout: Layout | Path | str,
    *,
    observer: PhantomObserver | Path | str = DEFAULT,
    registration: RegistrationSettings = ANY_ORIENTATION,
    dose_tolerance: float = DOSE_TOLERANCE,
    seed: int = 0,
) -> PhantomScore:
    """`score_phantom` for volumes in memory. A generator of them is taken one at a time."""
    layout, observer = load_layout(layout), load_observer(observer)
    groups = record_volumes(
        volumes,
        layout,
        registration=registration,
        dose_tolerance=dose_tolerance,
        visit_gap_hours=VISIT_GAP_HOURS,
    )
    return score_groups(
        groups, layout, observer, registration=registration, seed=seed, dose_tolerance=dose_tolerance
    )
