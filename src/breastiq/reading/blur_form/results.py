"""The results of a study with Hill's blur form."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from breastiq.base.errors import InputError
from breastiq.base.frozen import Frozen, unsaved
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.reading.agreement import Agreement, Scale, agreement_in_groups
from breastiq.reading.blur_form.sketches import MapComparison, Sketch, overlap, read_blur_check
from breastiq.reading.blur_form.task import Density, ViewForm, grid_cells, sketched_fraction
from breastiq.reading.design import ShownExam
from breastiq.reading.study import Answer, ReaderStudy, view_path
from breastiq.stats.scores import Floats
from breastiq.tables.blur_area import area_category
from breastiq.tables.columns import numbered


class ViewReading(Frozen):
    """One reader's form for one view: a row of `readings.csv`. Density and time are the exam's."""

    exam: str
    file: str
    shown_file: str
    side: str | None
    view: str | None
    reader: str
    blur: int
    noticed: str | None
    retake: int
    no_retake_reason: str | None
    severity: int
    area_fraction: float
    area_category: int
    suspicion: int
    density: Density
    response_ms: float


class ViewConsensus(Frozen):
    """Hill's truth for a view: the readers' mean severity, and their largest area category."""

    exam: str
    file: str
    side: str | None
    view: str | None
    readers: int
    called_blurred: int
    called_retake: int
    severity: float
    area_category: int


class PicturedView(NamedTuple):
    """A view in which a reader or `blur check` saw blur: its picture, and the map on the sketch grid."""

    view: ViewConsensus
    picture: Path
    sketches: list[Sketch]
    mapped: NDArray[np.bool_] | None


class BlurReadings(Result):
    """`agreement` is by question, without those on which it is not defined."""

    kind: Literal["blur"] = "blur"
    simulated: bool
    agreement: dict[str, Agreement]
    views: tuple[ViewConsensus, ...]
    readings: tuple[ViewReading, ...]
    sketches: tuple[Sketch, ...] = ()
    map_comparisons: tuple[MapComparison, ...] = ()
    pictured: tuple[Any, ...] = unsaved()
    """Of `PicturedView`."""

    def summary(self) -> list[Row]:
        rows: list[Row] = [
            {
                "question": name,
                "cases": one.cases,
                "readers": len(one.readers),
                "icc": one.icc,
                "kappa": one.kappa,
            }
            for name, one in self.agreement.items()
        ]
        return rows or [{"views": len(self.views), "blurred": sum(v.called_blurred > 0 for v in self.views)}]

    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = {
            "summary": self.summary(),
            "readings": [dict(reading) for reading in self.readings],
            "views": [dict(view) for view in self.views],
            "sketches": [row for sketch in self.sketches for row in sketch.rectangles()],
            "map_comparisons": [dict(comparison) for comparison in self.map_comparisons],
        }
        return {name: rows for name, rows in tables.items() if rows}


def analyse_forms(study: ReaderStudy, blur_check: Path | None = None) -> BlurReadings:
    """Of a study with at least one answer. `blur_check` is a result folder to compare the sketches with."""
    answers, exams = study.answers(), study.design.exams
    files = [view.file for exam in exams for view in exam.views]
    checked = read_blur_check(blur_check, files) if blur_check else {}
    by_view: dict[tuple[int, int], list[tuple[ViewReading, str]]] = {}
    readings = []
    for answer in sorted(answers, key=lambda answer: answer.item.case):
        for number, values in enumerate(answer.values["views"]):
            form = ViewForm.model_validate(values)
            readings.append(_reading(exams[answer.item.case], number, answer, form))
            by_view.setdefault((answer.item.case, number), []).append((readings[-1], form.sketch))
    views, comparisons, pictured = [], [], []
    for (exam, number), forms in by_view.items():
        view, path = exams[exam].views[number], view_path(study.folder, exam, number)
        views.append(_consensus([reading for reading, _ in forms]))
        check = checked.get(view.file)
        if not (check or views[-1].called_blurred):
            continue
        with Pillow.open(path) as picture:
            shape = picture.size[::-1]
        breast, sketches = grid_cells(view.breast, view.grid), []
        mapped = check.cells(shape, view.grid) if check and check.verdict != "not_assessed" else None
        for reading, text in forms:
            cells = breast & (grid_cells(text, view.grid) if reading.blur else False)
            whose = reading.model_dump(include={"exam", "file", "reader"})
            if reading.blur:
                sketches.append(
                    Sketch(**whose, shape=shape, rows=tuple(map("".join, np.where(cells, "1", "0"))))
                )
            if check and mapped is not None:
                figures = overlap(cells, mapped, breast)
                comparisons.append(
                    MapComparison(**whose, reader_blur=reading.blur, verdict=check.verdict, **figures)
                )
        if sketches or (check and check.tiles):
            pictured.append(PicturedView(views[-1], path, sketches, mapped))
    warnings = study.unfinished(answers)
    if blur_check and (left := len(views) - len({(one.exam, one.file) for one in comparisons})):
        warnings.append(
            f"{left} of {len(views)} views are not compared: `blur check` has no verdict on them."
        )
    grouped = [[reading for reading, _ in forms] for forms in by_view.values()]
    return BlurReadings(
        simulated=any(exam.simulated for exam in exams),
        agreement=_agreements(grouped, numbered([answer.reader for answer in answers])[1]),
        views=tuple(views),
        readings=tuple(readings),
        sketches=tuple(sketch for one in pictured for sketch in one.sketches),
        map_comparisons=tuple(comparisons),
        pictured=tuple(pictured),
        settings={"blur_check": blur_check.name} if blur_check else {},
        seed=study.design.seed,
        inputs=study.design.inputs,
        warnings=tuple(warnings),
    )


def _reading(exam: ShownExam, number: int, answer: Answer, form: ViewForm) -> ViewReading:
    fraction = sketched_fraction(form.sketch, exam.views[number])
    return ViewReading(
        exam=exam.name,
        reader=answer.reader,
        area_fraction=fraction,
        area_category=area_category(fraction),
        density=answer.values["density"],
        response_ms=answer.values["response_ms"],
        **exam.views[number].model_dump(include={"file", "shown_file", "side", "view"}),
        **form.model_dump(exclude={"sketch"}),
    )


def _consensus(readings: list[ViewReading]) -> ViewConsensus:
    return ViewConsensus(
        readers=len(readings),
        called_blurred=sum(reading.blur for reading in readings),
        called_retake=sum(reading.retake for reading in readings),
        severity=sum(reading.severity for reading in readings) / len(readings),
        area_category=max(reading.area_category for reading in readings),
        **readings[0].model_dump(include={"exam", "file", "side", "view"}),
    )


def _agreements(views: list[list[ViewReading]], readers: list[str]) -> dict[str, Agreement]:
    def matrix(cases: list[list[ViewReading]], question: str) -> Floats:
        scores = np.full((len(cases), len(readers)), np.nan)
        for row, readings in enumerate(cases):
            for reading in readings:
                value = getattr(reading, question)
                value = get_args(Density).index(value) if question == "density" else value
                scores[row, readers.index(reading.reader)] = value
        return scores

    blurred = [readings for readings in views if any(reading.blur for reading in readings)]
    exams = list({readings[0].exam: readings for readings in views}.values())
    questions: dict[str, tuple[list[list[ViewReading]], str, Scale]] = {
        "blur": (views, "blur", "nominal"),
        "retake": (views, "retake", "nominal"),
        "retake, of blurred views": (blurred, "retake", "nominal"),
        "severity": (views, "severity", "continuous"),
        "severity, of blurred views": (blurred, "severity", "continuous"),
        "area category": (views, "area_category", "ordinal"),
        "suspicion": (views, "suspicion", "ordinal"),
        "density": (exams, "density", "ordinal"),
    }
    found = {}
    for title, (cases, question, scale) in questions.items():
        scores, groups = matrix(cases, question), [readings[0].exam for readings in cases]
        with suppress(InputError):  # One reader, one case, or one answer throughout.
            found[title] = agreement_in_groups(scores, readers, scale, groups)
    return found
