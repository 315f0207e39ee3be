"""`blur check`: from files and folders to verdicts."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from breastiq.base.errors import InputError
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Identifiers, ImagePaths, Keywords, PixelMm
from breastiq.base.outputs import Out
from breastiq.base.progress import track
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.threads import thread_imap
from breastiq.blur.analysis import analyse_view, why_not_assessable
from breastiq.blur.crops import Crop, cut_crops
from breastiq.blur.hill import PaperMetrics
from breastiq.blur.masks import MaskOption, UserMasks
from breastiq.blur.record import ViewAnalysis
from breastiq.blur.settings import BlurSettings
from breastiq.blur.severity.model import ModelOption
from breastiq.blur.verdicts import ADVICE, ExamVerdict, Take, ViewVerdict, judge_exam
from breastiq.images import (
    Exam,
    Header,
    ImageFile,
    Response,
    Skipped,
    Spacing,
    find_images,
    group_exams,
    spacing_pair,
)
from breastiq.images.exams import HANGING
from breastiq.images.limits import MAX_IMAGE_THREADS
from breastiq.images.problems import by_note
from breastiq.images.response import ResponseOption

PICTURED_EXAMS = 12
_TRACE = {"accession", "study_uid", "acquired", "station"}


class BlurCheck(Result):
    """Verdicts on exams. `pictured` keeps the analyses of a few, blurred ones first, by their index."""

    notice: str = ADVICE
    exams: tuple[ExamVerdict, ...]
    skipped: tuple[Skipped, ...] = ()
    pictured: dict[int, tuple[ViewAnalysis, ...]] = Field(default_factory=dict, exclude=True, repr=False)
    crops: dict[str, list[Crop]] = Field(default_factory=dict, exclude=True, repr=False)
    """For the report, by file: the pictured views that show motion, and a sharp one of each such exam."""

    def summary(self) -> list[Row]:
        views = [(exam, view) for exam in self.exams for view in exam.views]
        scored = any(view.severity is not None for _, view in views)
        return [
            {
                **({"exam": exam.name} if len(self.exams) > 1 else {}),
                **{name: value for name, value in exam.identifiers.items() if name != "study_uid"},
                "file": view.file,
                "view": view.label if view.side and view.view else view.side or view.view,
                **{
                    name: getattr(view, name)
                    for name in ("verdict", "motion_mm", "at_most_mm", "direction_deg", "area_fraction")
                },
                **({"severity": view.severity} if scored else {}),
                "note": "; ".join(filter(None, (bound_of(view), note_on(view)))),
            }
            for exam, view in views
        ]

    def tables(self) -> dict[str, list[Row]]:
        """`views` has one row a view, and `heatmap` one row for each blurred tile."""
        views = [(exam, view) for exam in self.exams for view in exam.views]
        tiles: list[Row] = [
            {
                "file": view.file,
                "row_px": int(row),
                "column_px": int(column),
                "motion_mm": round(length, 2),
                "direction_deg": round(direction),
            }
            for _, view in views
            for row, column, length, direction in view.heatmap.tolist()
        ]
        return {"views": [_view_row(*pair) for pair in views]} | ({} if self.reopened else {"heatmap": tiles})


def bound_of(view: ViewVerdict) -> str:
    """What a sharp view's `at_most_mm` bounds, so that it is not taken for more."""
    return "" if view.at_most_mm is None else "bound is for the whole breast, not a part"


def note_on(view: ViewVerdict) -> str:
    """The reason for a verdict, and the file's place among the exposures."""
    remarks = [
        (view.reason, view.reason or ""),
        (view.retake, f"retake {view.retake}"),
        (view.superseded, "taken again later"),
        (view.unordered, "taken more than once in an unknown order, so each counts"),
        (view.duplicate, "another file of the same exposure"),
    ]
    return "; ".join(text for applies, text in remarks if applies)


@job()
def check_blur(
    paths: ImagePaths,
    *,
    mask: MaskOption = None,
    model: ModelOption = None,
    pixel_mm: PixelMm = None,
    response: ResponseOption = None,
    settings: Annotated[BlurSettings, Keywords(), SETTINGS_FILE] = DEFAULTS,
    identifiers: Identifiers = False,
    out: Out = DEFAULTS,
) -> BlurCheck:
    """Find motion blur in mammograms: files, or folders of exams. This is advice, not a medical device.

    A file that cannot be read is not assessed, with the cause. It is an error only if none can be read.

    >>> [view.label for view in check_blur("exam").exams[0].views if view.verdict == "blurred"]
    ['L-CC']
    """
    catalog, masks = find_images(paths), UserMasks(Path(mask)) if mask else None
    images: Sequence[ImageFile] = catalog.require_images()
    damaged = catalog.damaged
    notes = [(file.file, file.reason) for file in damaged]
    if masks:
        images = masks.without_masks(catalog.images)
        notes += [(f.name, "no mask was given, so it is automatic.") for f in images if not masks.file_for(f)]
    exams = group_exams(images)
    verdicts: list[ExamVerdict] = []
    pictured: dict[int, tuple[ViewAnalysis, ...]] = {}
    for exam, analyses in analyse_exams(exams, pixel_mm=pixel_mm, masks=masks, response=response):
        lost = _lost_views(exam, damaged)
        views, takes = (*analyses, *lost), [*takes_of(exam, analyses), *(Take() for _ in lost)]
        pictured[len(verdicts)] = views
        verdict = judge_exam(views, name=exam.name, takes=takes, settings=settings, model=model)
        trace = exam.images[0].header.model_dump(mode="json", include=_TRACE if identifiers else set())
        verdicts.append(verdict.model_copy(update={"identifiers": trace}))
        if len(pictured) > PICTURED_EXAMS:
            del pictured[max(pictured, key=lambda index: (verdicts[index].verdict != "blurred", index))]
        notes += [(a.header.file, note) for a in analyses for note in a.header.notes]
        notes += [(a.header.file, a.reason) for a in analyses if a.reason and a.unreadable]
    given = {"pixel_mm": pixel_mm, "mask": Path(mask).name if mask else None, "response": response}
    return BlurCheck(
        exams=tuple(verdicts),
        skipped=catalog.skipped,
        pictured=pictured,
        crops={
            file.name: cut_crops(file.read(analysis.pixel_mm), analysis)
            for index in (pictured if out.path else ())
            for file, analysis in _to_crop(exams[index], verdicts[index], pictured[index])
        },
        settings=settings.model_dump() | given | {"identifiers": identifiers},
        inputs=tuple(image.name for image in images),
        warnings=tuple(by_note(notes)),
    )


def analyse_exams(
    exams: Sequence[Exam],
    *,
    pixel_mm: Spacing | None = None,
    masks: UserMasks | None = None,
    response: Response | None = None,
) -> Iterator[tuple[Exam, tuple[ViewAnalysis, ...]]]:
    """Each exam with the analyses of its `images`, a few images in memory at a time.

    Raises InputError at the end if no image could be read.
    """
    spacing = None if pixel_mm is None else spacing_pair(pixel_mm)

    def analyse(file: ImageFile) -> ViewAnalysis:
        header = file.header.model_copy(update={"pixel_mm": spacing or file.header.pixel_mm})
        if reason := why_not_assessable(header):
            return ViewAnalysis(header=header, reason=reason)
        try:
            mask = masks.read_for(file) if masks else None
            return analyse_view(file.read(spacing), mask=mask, response=response)
        except InputError as error:
            return ViewAnalysis(
                header=header, reason=Skipped.because(file.name, error).reason, unreadable=True
            )

    files = [file for exam in exams for file in exam.images]
    stream = track(thread_imap(analyse, files, threads=MAX_IMAGE_THREADS), "Checking views", len(files))
    failures = []
    for exam in exams:
        analyses = tuple(islice(stream, len(exam.images)))
        failures += [analysis for analysis in analyses if analysis.unreadable]
        if len(failures) == len(files):
            raise InputError(f"{failures[0].reason}", file=failures[0].header.file)
        yield exam, analyses


def takes_of(exam: Exam, analyses: Sequence[ViewAnalysis]) -> list[Take]:
    """The raw file stands for its exposure, unless only its twin could be analysed."""
    failed = {file for file, analysis in zip(exam.images, analyses, strict=True) if analysis.reason}
    takes = {}
    for exposure in exam.exposures:
        chosen = min(exposure.files, key=lambda file: (file in failed, file is not exposure.best))
        for file in exposure.files:
            takes[file] = Take(
                retake=exposure.retake,
                superseded=exposure.superseded,
                unordered=exposure.unordered,
                duplicate=file is not chosen,
            )
    return [takes[file] for file in exam.images]


def _to_crop(
    exam: Exam, verdict: ExamVerdict, analyses: Sequence[ViewAnalysis]
) -> list[tuple[ImageFile, ViewAnalysis]]:
    """Only these are read a second time: keeping every view's pixels until its verdict would cost more."""
    views = [view for view in zip(exam.images, analyses, verdict.views, strict=False) if view[2].current]
    moved = [(file, analysis) for file, analysis, view in views if view.regions]
    sharp = [(file, analysis) for file, analysis, view in views if view.verdict == "sharp"]
    return moved and moved + sharp[:1]


def _lost_views(exam: Exam, damaged: Sequence[Skipped]) -> list[ViewAnalysis]:
    """A damaged file beside an exam that lacks a view may be that view, so the exam is not called sharp."""
    if len({file.header.label for file in exam.images}) >= len(HANGING):
        return []
    folders = {file.folder for file in exam.images}
    return [
        ViewAnalysis(header=Header(file=file.file), reason=file.reason, unreadable=True)
        for file in damaged
        if file.file.rpartition("/")[0] in folders
    ]


def _view_row(exam: ExamVerdict, view: ViewVerdict) -> Row:
    first = (
        "file",
        "side",
        "view",
        "kind",
        "verdict",
        "reason",
        "motion_mm",
        "direction_deg",
        "area_fraction",
        "at_most_mm",
        "simulated",
    )
    own = {name: getattr(view, name) for name in (*first, "analysed_cm2", "severity", *Take.model_fields)}
    paper = {f"paper_{name}": getattr(view.paper, name, None) for name in PaperMetrics.model_fields}
    return {"exam": exam.name, **exam.identifiers, **own, "modifiers": "; ".join(view.modifiers), **paper}
