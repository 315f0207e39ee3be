"""`blur fit`: from readers' scores and their images to a severity model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.base.jobs import job
from breastiq.base.options import (
    DEFAULTS,
    SETTINGS_FILE,
    Argument,
    File,
    ImagePaths,
    Keywords,
    Option,
    PixelMm,
    Sheet,
)
from breastiq.base.outputs import Out
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.blur.check import analyse_exams
from breastiq.blur.masks import MaskOption, UserMasks
from breastiq.blur.settings import BlurSettings
from breastiq.blur.severity import statistics
from breastiq.blur.severity.model import AREA, DENSITY, INDEX, PREDICTORS, SeverityModel, predictors_of
from breastiq.blur.severity.readings import match_readings
from breastiq.blur.severity.regression import band_r_squared
from breastiq.blur.severity.statistics import Regression, Sample, Univariate
from breastiq.blur.verdicts import ADVICE, ViewVerdict, judge_exam
from breastiq.images import Exam, Response, Spacing, find_images, group_exams
from breastiq.images.response import ResponseOption
from breastiq.stats.scores import Floats
from breastiq.tables import read_table
from breastiq.tables.roles import OtherColumns, ReaderColumns

LEAST_VIEWS, LEAST_EXAMS = 12, 4
_BAND_EDGES_PER_MM = (0.4, 0.8, 1.2, 1.6, 2.0, 2.4, 2.8, 3.2, 3.6)


class FittedView(Frozen):
    """A view that some reader called blurred. `severity` is the readers' mean."""

    file: str
    verdict: str
    severity: float
    retake: bool | None
    area_category: int | None
    predictors: dict[str, float | None]


class Band(Frozen):
    low_per_mm: float
    high_per_mm: float
    r_squared: float


class SeverityFit(Result):
    """`paper` is the analysis of Hill 2018. `saved` also draws on the motion that `blur check` measures,
    and on nothing that it cannot measure; it is the `model`, unless the mean score predicts better."""

    notice: str = ADVICE
    model: SeverityModel
    paper: Regression
    saved: Regression
    univariate: tuple[Univariate, ...]
    bands: tuple[Band, ...]
    density_from: Literal["table", "images"] | None
    area_spearman: dict[str, Estimate]
    """Hill's blurred fraction against the readers' largest area category, and against each reader's."""
    retake_auc: Estimate | None
    """How well the saved model's left-out scores pick the views that some reader would retake."""
    agreement: dict[str, Estimate]
    """The readers' ICC on severity, and their kappa on blur and on retakes."""
    readers: tuple[str, ...]
    views: tuple[FittedView, ...]
    simulated: bool

    def summary(self) -> list[Row]:
        return [
            {
                "model": name,
                "predictors": ", ".join(term.predictor for term in fit.terms[1:]) or "none",
                "band_per_mm": "{:g}-{:g}".format(*fit.band_per_mm),
                "adjusted_r_squared": fit.explained[0].adjusted_r_squared,
                "left_out_r_squared": fit.left_out_r_squared,
                "left_out_rmse": fit.left_out_rmse,
            }
            for name, fit in self.regressions.items()
        ]

    @property
    def regressions(self) -> dict[str, Regression]:
        return {"paper": self.paper, "saved": self.saved}

    def tables(self) -> dict[str, list[Row]]:
        fits = self.regressions.items()
        return {
            "summary": self.summary(),
            "univariate": [dict(fit) for fit in self.univariate],
            "coefficients": [{"model": name, **dict(term)} for name, fit in fits for term in fit.terms],
            "explained": [{"model": name, **dict(row)} for name, fit in fits for row in fit.explained],
            "bands": [dict(band) for band in self.bands],
            "views": [
                view.model_dump(exclude={"predictors"})
                | view.predictors
                | {f"{name}_fitted": fit.fitted[index] for name, fit in fits}
                | {f"{name}_left_out": fit.left_out[index] for name, fit in fits}
                for index, view in enumerate(self.views)
            ],
        }


@dataclass(frozen=True)
class _Measured:
    exam: int
    view: ViewVerdict
    predictors: Floats
    """(bands, predictors)."""


@job()
def fit_severity(
    table: Annotated[File, Argument("Readers' scores, as CSV or XLSX.")],
    paths: ImagePaths,
    *,
    search_band: Annotated[
        bool, Option("Search for the frequency band that best predicts the readers' scores.")
    ] = True,
    readers: ReaderColumns = (),
    columns: OtherColumns = (),
    sheet: Sheet = None,
    pixel_mm: PixelMm = None,
    mask: MaskOption = None,
    response: ResponseOption = None,
    settings: Annotated[BlurSettings, Keywords(), SETTINGS_FILE] = DEFAULTS,
    out: Out = DEFAULTS,
) -> SeverityFit:
    """Fit a 0-100 severity score to your readers' scores of these exams (Hill 2018, section 2.4).

    Only views that some reader called blurred take part: at least 12, in 4 exams. The model holds for
    these readers and this kind of image. `out` gets it as model.json, for checking other exams.

    >>> fit_severity("severity.csv", "blurred").model.kind
    'raw'
    """
    folder, scores = out.path and out.folder("severity model", ["model.json"]), read_table(table, sheet=sheet)
    masks, images = UserMasks(Path(mask)) if mask else None, find_images(paths).require_images()
    exams = group_exams(masks.without_masks(images) if masks else images)
    readings = match_readings(scores, exams, columns, readers)
    called = (readings.blur == 1).any(axis=1) & ~np.isnan(readings.severity).all(axis=1)
    row_of = {readings.files[row]: int(row) for row in np.flatnonzero(called)}
    exams = [exam for exam in exams if any(file.name in row_of for file in exam.images)]
    _check_enough(scores.name, len(row_of), len(exams), [])

    others = combinations(_BAND_EDGES_PER_MM, 2) if search_band else ()
    bands = list(dict.fromkeys([settings.band_per_mm, *others]))
    comparisons = [settings.model_copy(update={"band_per_mm": band}) for band in bands]
    measured = [m for m in _measure(exams, comparisons, pixel_mm, masks, response) if m.view.file in row_of]
    measured, warnings = _usable(measured)
    _check_enough(scores.name, len(measured), len({m.exam for m in measured}), warnings)

    rows = [row_of[m.view.file] for m in measured]
    sample = Sample(readings.readers, readings.severity[rows], np.array([m.exam for m in measured]))
    if not np.ptp(sample.mean):
        raise InputError(
            "every blurred view has the same severity, so there is nothing to fit.", file=scores.name
        )
    x = np.stack([m.predictors for m in measured], axis=1)
    measurable, given = _complete(x), np.fmax.reduce(readings.density_percent[rows], axis=1)
    if from_table := not np.isnan(given).any():
        x[:, :, DENSITY] = given
    elif not np.isnan(given).all():
        warnings.append("The table's density is not used, because some blurred views lack it.")
    in_paper = [column for column in _complete(x) if column <= (DENSITY if from_table else INDEX)]
    paper = statistics.chosen_regression(x, in_paper, bands, sample)
    missed = [index for index, m in enumerate(measured) if m.view.verdict == "sharp"]
    saved = statistics.chosen_regression(x, measurable, bands, sample, missed)
    if missed:
        warnings.append(f"`blur check` calls {len(missed)} of the blurred views sharp, and scores them 0.")
    terms = {term.predictor: term.coefficient for term in saved.terms}
    if saved.left_out_r_squared <= 0:
        terms = {"intercept": float(sample.mean.mean())}
        warnings.append(
            "On exams left out, the fit does no better than the mean score, so the model gives every blurred "
            "view that mean. Score more exams."
        )

    in_band = x[bands.index(paper.band_per_mm)]
    retake, area = (np.fmax.reduce(grid[rows], axis=1) for grid in (readings.retake, readings.area_category))
    fit = SeverityFit(
        model=SeverityModel.model_validate(
            {
                "kind": measured[0].view.kind,
                "comparison": comparisons[bands.index(saved.band_per_mm)],
                "intercept": terms.pop("intercept"),
                "coefficients": terms,
            }
        ),
        paper=paper,
        saved=saved,
        univariate=tuple(statistics.univariate_fits(in_band, _complete(x), sample)),
        bands=tuple(
            Band(low_per_mm=low, high_per_mm=high, r_squared=value)
            for (low, high), value in zip(bands, band_r_squared(x, sample.mean, in_paper), strict=True)
        ),
        simulated=any(m.view.simulated for m in measured),
        density_from="table" if from_table else "images" if INDEX in in_paper else None,
        area_spearman=statistics.area_correlations(in_band[:, AREA], readings.area_category[rows], sample),
        retake_auc=statistics.retake_auc(np.array(saved.left_out), retake, sample),
        agreement=statistics.reader_agreement(readings),
        readers=tuple(readings.readers),
        views=tuple(map(_fitted_view, measured, sample.mean, retake, area, in_band)),
        settings=settings.model_dump()
        | {"pixel_mm": pixel_mm, "mask": mask and Path(mask).name, "response": response}
        | {"search_band": search_band, "sheet": sheet, **readings.recorded},
        inputs=(scores.name, *(file.name for exam in exams for file in exam.images)),
        warnings=(*readings.notes, *warnings),
    )
    if folder:
        fit.model.save(folder / "model.json")
    return fit


def _measure(
    exams: Sequence[Exam],
    comparisons: Sequence[BlurSettings],
    pixel_mm: Spacing | None,
    masks: UserMasks | None,
    response: Response | None,
) -> list[_Measured]:
    measured = []
    analysed = analyse_exams(exams, pixel_mm=pixel_mm, masks=masks, response=response)
    for number, (_, analyses) in enumerate(analysed):
        views = judge_exam(analyses, settings=comparisons[0]).views
        values = predictors_of(analyses, views, comparisons)
        measured += [_Measured(number, view, values[:, index]) for index, view in enumerate(views)]
    return measured


def _usable(measured: list[_Measured]) -> tuple[list[_Measured], list[str]]:
    """The views of the commonest kind that have the paper's metrics, and why each other one is left out."""
    kind = Counter(m.view.kind for m in measured).most_common(1)[0][0]

    def fault(view: ViewVerdict) -> str | None:
        if view.verdict == "not_assessed":
            return view.reason
        if view.kind != kind:
            return f"it is {view.kind}, and the others are {kind}"
        return None if view.paper else "its exam has no other view to compare it with"

    warnings = [f"{m.view.file} is left out: {fault(m.view)}" for m in measured if fault(m.view)]
    return [m for m in measured if not fault(m.view)], warnings


def _check_enough(table: str, views: int, exams: int, left_out: Sequence[str]) -> None:
    if views < LEAST_VIEWS or exams < LEAST_EXAMS:
        raise InputError(
            f"{views} usable views in {exams} exams were called blurred, and a fit needs {LEAST_VIEWS} in "
            f"{LEAST_EXAMS}. {left_out[0] if left_out else 'Score more exams.'}",
            file=table,
        )


def _complete(x: Floats) -> list[int]:
    """The predictors that every view has."""
    return np.flatnonzero(~np.isnan(x).any(axis=(0, 1))).tolist()


def _fitted_view(measured: _Measured, severity: float, retake: float, area: float, x: Floats) -> FittedView:
    return FittedView(
        file=measured.view.file,
        verdict=measured.view.verdict,
        severity=severity,
        retake=None if np.isnan(retake) else bool(retake),
        area_category=None if np.isnan(area) else int(area),
        predictors={name: None if np.isnan(v) else v for name, v in zip(PREDICTORS, x, strict=True)},
    )
