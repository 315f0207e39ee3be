"""From many scans to groups of independent records. One bad scan does not lose the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.progress import track
from breastiq.base.threads import thread_imap
from breastiq.images import Header, ImageFile, LazyVolume, Skipped, Volume
from breastiq.images.pixels import Spacing
from breastiq.images.walking import Paths
from breastiq.phantom.grid import Floats, ScanGrid, is_flat
from breastiq.phantom.registration.flat import as_plane, at_true_size, magnification_of
from breastiq.phantom.registration.job import register, register_by_hand
from breastiq.phantom.registration.overlay import Overlay, overlay_of
from breastiq.phantom.registration.pose import (
    ANY_ORIENTATION,
    Registration,
    RegistrationError,
    RegistrationSettings,
)
from breastiq.phantom.scans import (
    DOSE_TOLERANCE,
    Flatness,
    find_scans,
    folder_of,
    group_scans,
    number_visits,
    protocol_of,
)
from breastiq.phantom.score.independence import reasons_to_drop
from breastiq.phantom.score.records import ScanRecord, check_layout, record_scan
from breastiq.regions.layout import Layout

MAX_SCANS = 1000


@dataclass(frozen=True, eq=False)
class Scan:
    """One scan and what became of it. It counts unless there is a `reason`."""

    header: Header
    open: Callable[[], LazyVolume] | None = field(default=None, repr=False)
    marks: dict[int, Floats] | None = None
    registration: Registration | None = None
    record: ScanRecord | None = None
    overlay: Overlay | None = None
    reason: str | None = None

    @property
    def source(self) -> str:
        return self.header.file


@dataclass(frozen=True, eq=False)
class ScanGroup:
    """Scans of one system, protocol and dose level, at one visit."""

    scans: tuple[Scan, ...]
    visit: int = 0

    @property
    def records(self) -> list[ScanRecord]:
        """The independent scans."""
        return [scan.record for scan in self.scans if scan.record and not scan.reason]

    @property
    def rejected(self) -> list[Scan]:
        return [scan for scan in self.scans if scan.reason]

    @property
    def headers(self) -> list[Header]:
        """Scans in which the phantom was not found may be a patient's."""
        return [record.header for record in self.records] or [scan.header.anonymous() for scan in self.scans]

    @property
    def system(self) -> str:
        return self.headers[0].system

    @property
    def protocol(self) -> str:
        return protocol_of(self.headers)

    @property
    def mas(self) -> float | None:
        doses = [header.mas for header in self.headers if header.mas]
        return float(np.mean(doses)) if doses else None

    @property
    def dose_label(self) -> str:
        """The mean mAs, or without it the folder that the scans share."""
        folders = {folder_of(header) for header in self.headers}
        return f"{self.mas:.3g} mAs" if self.mas else (len(folders) == 1 and folders.pop()) or "unknown dose"


def record_files(
    paths: Paths,
    layout: Layout,
    *,
    pixel_mm: Spacing | None = None,
    plane_mm: float | None = None,
    landmarks: Path | str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] = (),
    registration: RegistrationSettings = ANY_ORIENTATION,
    dose_tolerance: float = DOSE_TOLERANCE,
    visit_gap_hours: float | None = None,
    flat: Flatness = "no",
) -> tuple[list[ScanGroup], list[Skipped]]:
    """Find, register, cut and group the scans of an export. Also gives the files that were no scans."""
    _check(layout, dose_tolerance)
    files, skipped = find_scans(paths, flat=flat)
    if len(files) > MAX_SCANS:
        raise InputError(f"{len(files)} scans, and the limit is {MAX_SCANS}. Score one folder at a time.")
    marks: dict[str, Any] = {}
    if landmarks:
        from breastiq.phantom.registration.manual import read_marks

        marks, note = read_marks(Path(landmarks), layout, [file.name for file in files], sheet, columns)
        noted = {f: f.header.model_copy(update={"notes": (*f.header.notes, note)}) for f in files}
        files = [replace(f, header=noted[f]) if f.name in marks else f for f in files]
    waiting = [
        Scan(file.header, partial(ImageFile.open_volume, file, pixel_mm, plane_mm), marks.get(file.name))
        for file in files
    ]
    scans = list(track(_process_all(waiting, layout, registration), "Registering scans", len(waiting)))
    if not any(scan.overlay for scan in scans):
        raise InputError(f"{scans[0].reason}", file=scans[0].source)
    return _grouped(scans, dose_tolerance, visit_gap_hours), skipped


def record_volumes(
    volumes: Iterable[Volume | LazyVolume],
    layout: Layout,
    *,
    registration: RegistrationSettings = ANY_ORIENTATION,
    dose_tolerance: float = DOSE_TOLERANCE,
    visit_gap_hours: float | None = None,
) -> list[ScanGroup]:
    """As `record_files`, holding one volume at a time. Those without a file name are "scan 1" and so on."""
    _check(layout, dose_tolerance)
    scans, like = [], dict[bool, Registration | None]()
    for number, volume in enumerate(islice(volumes, MAX_SCANS + 1), start=1):
        if number > MAX_SCANS:
            raise InputError(f"More than {MAX_SCANS} scans. Score fewer at a time.")
        name = (volume.header and volume.header.file) or f"scan {number}"
        lazy = volume if isinstance(volume, LazyVolume) else LazyVolume.of(volume)
        header = lazy.header.model_copy(update={"file": name})
        flat = is_flat(header)
        scan = _process(
            Scan(header, partial(lambda opened: opened, lazy)), layout, registration, like.get(flat)
        )
        scans.append(replace(scan, open=None))
        like[flat] = like.get(flat) or scan.registration
    if not scans:
        raise InputError("No scans were given.")
    return _grouped(scans, dose_tolerance, visit_gap_hours)


def _check(layout: Layout, dose_tolerance: float) -> None:
    check_layout(layout)
    if not 0 < dose_tolerance < np.inf:
        raise InputError(f"The dose tolerance is a fraction above 0, such as 0.15, not {dose_tolerance}.")


def _process_all(scans: Sequence[Scan], layout: Layout, settings: RegistrationSettings) -> Iterator[Scan]:
    """Volumes, then 2D images, whose place says nothing of a volume's depth."""
    for flat in (False, True):
        yield from _process_alike([scan for scan in scans if is_flat(scan.header) == flat], layout, settings)


def _process_alike(scans: Sequence[Scan], layout: Layout, settings: RegistrationSettings) -> Iterator[Scan]:
    """The first scan that registers tells the others where to look, whatever the number of threads."""
    for done, scan in enumerate(scans, start=1):
        yield (first := _process(scan, layout, settings, None))
        if first.registration:
            process = partial(_process, layout=layout, settings=settings, like=first.registration)
            yield from thread_imap(process, scans[done:])
            return


def _process(scan: Scan, layout: Layout, settings: RegistrationSettings, like: Registration | None) -> Scan:
    opened = scan.open
    assert opened
    try:
        volume = opened()
        scan = replace(scan, header=volume.header.model_copy(update={"file": scan.source}))
        if scan.header.lossy:
            raise InputError(
                "Lossy compression has changed its noise and fine detail. Export it without loss."
            )
        magnification = 1.0
        if is_flat(volume.header):
            volume = as_plane(volume)
            magnification = magnification_of(ScanGrid(volume), layout, scan.marks)
            volume = at_true_size(volume, magnification)
            scan = replace(scan, open=partial(_reopened, opened, magnification))
        grid = ScanGrid(volume)
        if scan.marks:
            found = register_by_hand(grid, layout, scan.marks, settings=settings)
        else:
            found = register(grid, layout, like=like, settings=settings)
        found = replace(found, magnification=magnification)
        scan = replace(scan, registration=found)
        record = replace(
            record_scan(grid, layout, source=scan.source, registration=found), header=scan.header
        )
        seen = np.array([speck.centre_mm for speck in found.landmarks.values()])
        return replace(scan, record=record, overlay=overlay_of(grid, seen))
    except InputError as error:
        if isinstance(error, RegistrationError):
            with suppress(InputError):
                scan = replace(scan, overlay=overlay_of(grid, error.seen_mm))
        return replace(scan, reason=error.reason if error.file == scan.source else str(error))


def _reopened(open_image: Callable[[], LazyVolume], magnification: float) -> LazyVolume:
    return at_true_size(as_plane(open_image()), magnification)


def _grouped(scans: Sequence[Scan], dose_tolerance: float, gap_hours: float | None) -> list[ScanGroup]:
    """Without `gap_hours`, all dates are pooled."""
    headers = [scan.header for scan in scans]
    visits = [0] * len(scans) if gap_hours is None else number_visits(headers, gap_hours)
    groups = []
    for visit in sorted(set(visits)):
        chosen = [scan for scan, number in zip(scans, visits, strict=True) if number == visit]
        for indices in group_scans([scan.header for scan in chosen], dose_tolerance):
            members = [chosen[index] for index in indices]
            records = [scan.record for scan in members if scan.record]
            reasons = iter(reasons_to_drop(records) if records else ())
            members = [replace(scan, reason=next(reasons)) if scan.record else scan for scan in members]
            groups.append(ScanGroup(tuple(members), visit))
    return groups
