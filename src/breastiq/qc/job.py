"""`qc measure`: every test object in a folder."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, ImagePaths, Keywords, PixelMm, PlaneMm
from breastiq.base.progress import track
from breastiq.base.threads import thread_imap
from breastiq.images import ImageFile, Skipped, find_images
from breastiq.images.problems import by_note
from breastiq.images.response import ResponseOption
from breastiq.qc.files import measure_file
from breastiq.qc.records import ExposureSeries, Measurement
from breastiq.qc.result import MOST_SHOWN, QcResult
from breastiq.qc.series import exposure_series, response_fault, without_misread
from breastiq.qc.settings import QcSettings
from breastiq.qc.technique import with_dose, with_dqe

# Each thread holds an image several times over.
_THREADS, _WARNINGS = 2, 10


@job()
def measure_qc(
    paths: ImagePaths,
    settings: Annotated[QcSettings, Keywords()] = DEFAULTS,
    *,
    response: ResponseOption = None,
    pixel_mm: PixelMm = None,
    plane_mm: PlaneMm = None,
) -> QcResult:
    """Recognise and measure flat fields, aluminium squares, edges, beads, and the IAEA and ACR phantoms.

    Objects may lie anywhere, turned or mirrored. All but the ACR phantom and beads need raw images. A file
    that shows no known object is named, and not measured.

    >>> measure_qc("qc/iaea.dcm").measurements[0].test
    'iaea'
    """
    if settings.air_kerma_ugy and settings.ugy_per_mas:
        raise InputError(f"Give {spell('air_kerma_ugy')} or {spell('ugy_per_mas')}.", setting="ugy_per_mas")
    catalog = find_images(paths)
    files = catalog.require_images()

    def measure(file: ImageFile) -> Measurement | Skipped:
        try:
            return measure_file(file, settings, response, pixel_mm, plane_mm)
        except InputError as error:
            return Skipped.because(file.name, error)

    pairs: list[tuple[Measurement, ImageFile]] = []
    skipped = []
    outcomes = thread_imap(measure, files, threads=_THREADS)
    for file, outcome in zip(track(files, "Measuring"), outcomes, strict=True):
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
            continue
        pairs.append(
            (outcome.model_copy(update={"overlay": None}) if len(pairs) >= MOST_SHOWN else outcome, file)
        )
    # After the images, so that the physics' libraries do not add to their memory.
    measurements = [
        with_dose(one, file.header, settings) if one.test in ("aluminium", "iaea") else one
        for one, file in pairs
    ]
    if settings.air_kerma_ugy or settings.ugy_per_mas:
        measurements = [
            with_dqe(one, file.header, measurements, settings) if "mtf50_per_mm" in one.metrics else one
            for one, (_, file) in zip(measurements, pairs, strict=True)
        ]
    series, skipped = tuple(exposure_series(measurements)), [*skipped, *catalog.damaged]
    sittings = {one.file: one.sitting for one in measurements}
    for flats in series:
        measurements = [
            without_misread(one, flats) if one.sitting == sittings[flats.files[0]] else one
            for one in measurements
        ]
    return QcResult(
        measurements=tuple(measurements),
        series=series,
        skipped=tuple(skipped),
        settings=settings.model_dump(mode="json")
        | {"response": response and response.model_dump(), "pixel_mm": pixel_mm, "plane_mm": plane_mm},
        inputs=tuple(file.name for file in files),
        warnings=tuple(_warnings(measurements, series, skipped)) if measurements else (),
    )


def _warnings(
    measurements: Sequence[Measurement], series: Sequence[ExposureSeries], skipped: Sequence[Skipped]
) -> Iterator[str]:
    unmeasured = [(one.file, f"{one.reason} It was not measured.") for one in skipped]
    notes = [
        (one.file, note)
        for one in measurements
        for note in one.notes
        if not note.startswith(("The dose is", "The DQE is"))
    ]
    for pairs in (unmeasured, notes):
        yield from by_note(pairs)[:_WARNINGS]
    by_file = {one.file: one for one in measurements}
    for one in series:
        if fault := response_fault(one, [by_file[file] for file in one.files]):
            yield f"The response of {one.files[0]} and its series {fault}"
