"""A rating study's answers, as ratings and as the rows of `ratings.csv`."""

import math

import numpy as np

from breastiq.base.rows import Row
from breastiq.reading.design import ReadingDesign
from breastiq.reading.rating.analysis import Ratings
from breastiq.reading.study import Answer, ReaderStudy


def ratings_of_study(study: ReaderStudy) -> Ratings | None:
    """None for another kind of study, and until someone has rated images with and without a lesion."""
    answers, design = study.answers(), study.design
    tests = sorted((a for a in answers if not design.is_training(a.item)), key=lambda a: a.item.condition)
    rated = {(answer.reader, answer.item.condition, answer.item.placement) for answer in tests}
    if design.kind != "rating" or len(rated) == len({one[:2] for one in rated}):
        return None
    rows = [_row(design, answer) for answer in tests]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    conditions, readers = (list(map(str, dict.fromkeys(columns[name]))) for name in ("condition", "reader"))
    cases, patients = (
        np.unique(np.array(columns[name]), return_inverse=True)[1] for name in ("case", "unit")
    )
    return Ratings(
        scores=np.array(columns["rating"], float),
        truth=np.array(columns["truth"], bool),
        conditions=np.array([conditions.index(str(name)) for name in columns["condition"]]),
        readers=np.array([readers.index(str(name)) for name in columns["reader"]]),
        cases=cases,
        patients=patients,
        condition_names=conditions,
        reader_names=readers,
        localised=np.array(columns["localised"], bool) if design.rating.localise else None,
        notes=study.unfinished(answers),
        rows=rows,
    )


def _row(design: ReadingDesign, answer: Answer) -> Row:
    (index, case, (image,)), values = answer.item, answer.values
    condition = design.conditions[index]
    unit = (condition.units, condition.rival_units)[image][case]
    region = f"{('present', 'absent')[image]} {condition.regions[case][image] + 1}"
    marks: Row = {}
    if condition.pixel_mm and condition.radius_mm:
        mark, distance = values["mark"], None
        if mark and not image:
            distance = math.hypot(*np.subtract(mark, condition.places[case]) * condition.pixel_mm)
        marks = {
            "localised": None if image else int(distance is not None and distance <= condition.radius_mm),
            "miss_mm": distance,
            "mark_row_px": mark and mark[0],
            "mark_column_px": mark and mark[1],
        }
    return {
        "condition": condition.name,
        "reader": answer.reader,
        "case": region if region == unit else f"{unit}, {region}",
        "unit": unit,
        "truth": 1 - image,
        "rating": values["rating"],
        **marks,
        "order": answer.position + 1,
        "response_ms": values["response_ms"],
        "zoom": values["zoom"],
        "answered_at": answer.answered_at,
    }
