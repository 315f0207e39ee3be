"""The statistics that Hill 2018 reports, for a site's own blurred views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.blur.severity import regression
from breastiq.blur.severity.model import PREDICTORS, Predictor
from breastiq.blur.severity.readings import SeverityRatings
from breastiq.blur.severity.regression import Flags, LinearFit
from breastiq.stats import correlation
from breastiq.stats.detection import detection
from breastiq.stats.icc import intraclass_correlations
from breastiq.stats.kappa import cohen_kappa, fleiss_kappa
from breastiq.stats.scores import Floats, Scores

MEAN = "mean of readers"
_LEAST_VIEWS, _LEAST_EXAMS = 5, 3


@dataclass(frozen=True)
class Sample:
    """The blurred views: `severity` is (views, readers), and `exams` numbers each view's exam."""

    readers: list[str]
    severity: Floats
    exams: NDArray[np.int64]

    @property
    def mean(self) -> Floats:
        return np.nanmean(self.severity, axis=1)

    def targets(self) -> Iterator[tuple[str, Floats, Flags]]:
        """The mean, then each reader who scored enough views: the name, the scores and which views."""
        yield MEAN, self.mean, np.ones(len(self.exams), bool)
        for reader, scores in zip(self.readers, self.severity.T, strict=True):
            if len(self.readers) > 1 and self.enough(read := ~np.isnan(scores)):
                yield reader, scores[read], read

    def enough(self, views: Flags) -> bool:
        return bool(views.sum() >= _LEAST_VIEWS and len(set(self.exams[views])) >= _LEAST_EXAMS)


class Univariate(Frozen):
    predictor: Predictor
    reader: str
    r_squared: Estimate
    p: float


class Term(Frozen):
    predictor: str
    coefficient: float
    p: float


class Explained(Frozen):
    """A model's fitted scores against a reader's. `left_out_sd` is the paper's uncertainty."""

    reader: str
    r_squared: Estimate
    adjusted_r_squared: float
    left_out_sd: float


class Regression(Frozen):
    """A chosen model. Only the `left_out` figures are free of the optimism that choosing brings."""

    band_per_mm: tuple[float, float]
    terms: tuple[Term, ...]
    aic: float
    explained: tuple[Explained, ...]
    left_out_rmse: Estimate
    left_out_r_squared: float
    fitted: tuple[float, ...]
    fitted_sd: tuple[float, ...]
    left_out: tuple[float, ...]


def univariate_fits(x: Floats, columns: Sequence[int], sample: Sample) -> list[Univariate]:
    """Table 1, from (views, predictors)."""
    return [
        Univariate(
            predictor=PREDICTORS[column],
            reader=reader,
            r_squared=correlation.r_squared(x[read, column], y, sample.exams[read]),
            p=LinearFit.of(x[read], y, [column]).p_values(x[read])[1] if np.ptp(x[read, column]) else 1.0,
        )
        for column in columns
        for reader, y, read in sample.targets()
    ]


def chosen_regression(
    x: Floats,
    columns: Sequence[int],
    bands: Sequence[tuple[float, float]],
    sample: Sample,
    called_sharp: Sequence[int] = (),
) -> Regression:
    """Choose the band and predictors from (bands, views, predictors), and test that whole procedure.

    The views `called_sharp` are tested with the 0 that `blur check` gives them.
    """
    y = sample.mean
    band, line = regression.select(x, y, columns)
    fitted = line.predict(x[band])
    others = [np.arange(len(y)) != view for view in range(len(y))]
    refitted = np.array(
        [LinearFit.of(x[band, kept], y[kept], line.columns).predict(x[band]) for kept in others]
    )
    left_out = regression.left_out_predictions(x, y, columns, sample.exams)
    left_out[list(called_sharp)] = 0
    errors = (left_out - y) ** 2
    log_rmse = correlation.jackknife(lambda kept: np.log(errors[kept].mean() + 1e-12) / 2, sample.exams)
    names = ["intercept", *(PREDICTORS[column] for column in line.columns)]
    return Regression(
        band_per_mm=bands[band],
        terms=tuple(
            Term(predictor=name, coefficient=coefficient, p=p)
            for name, coefficient, p in zip(names, line.coefficients, line.p_values(x[band]), strict=True)
        ),
        aic=line.aic,
        explained=tuple(_explained(line, fitted, refitted, sample)),
        left_out_rmse=log_rmse.map(np.exp),
        left_out_r_squared=1 - errors.mean() / y.var(),
        fitted=fitted.tolist(),
        fitted_sd=refitted.std(axis=0, ddof=1).tolist(),
        left_out=left_out.tolist(),
    )


def _explained(line: LinearFit, fitted: Floats, refitted: Floats, sample: Sample) -> Iterator[Explained]:
    for reader, y, read in sample.targets():
        scale = (len(y) - 1) / max(len(y) - line.rank, 1)
        r_squared = correlation.r_squared(fitted[read], y, sample.exams[read])
        # Each refit is tested without the view that it left out.
        partial = []
        for place, view in enumerate(np.flatnonzero(read)):
            scores = np.delete(refitted[view, read], place)[:, None]
            partial.append(LinearFit.of(scores, np.delete(y, place), [0]).r_squared)
        yield Explained(
            reader=reader,
            r_squared=r_squared,
            adjusted_r_squared=1 - (1 - r_squared.value) * scale,
            left_out_sd=np.std(partial, ddof=1) * scale,
        )


def area_correlations(fraction: Floats, categories: Floats, sample: Sample) -> dict[str, Estimate]:
    """Spearman's correlation of a blurred fraction with the readers' largest category, then with each's."""
    targets = {"largest": np.fmax.reduce(categories, axis=1)}
    if categories.shape[1] > 1:
        targets |= zip(sample.readers, categories.T, strict=True)
    return {
        name: correlation.spearman(fraction[given], category[given], sample.exams[given])
        for name, category in targets.items()
        if sample.enough(given := ~np.isnan(category)) and np.ptp(category[given])
    }


def retake_auc(scores: Floats, retake: Floats, sample: Sample) -> Estimate | None:
    """How well scores tell the views that some reader would retake from the other blurred views."""
    yes, no = retake == 1, retake == 0
    if min(len(set(sample.exams[views])) for views in (yes, no)) < 2 or not np.ptp(scores[yes | no]):
        return None
    return detection(Scores(scores[yes], scores[no], sample.exams[yes], sample.exams[no])).auc


def reader_agreement(readings: SeverityRatings) -> dict[str, Estimate]:
    """Over every view read, but for retakes over those that some reader called blurred, as in the paper."""
    if len(readings.readers) < 2:
        return {}
    found = {
        "blur_kappa": _kappa(readings.blur),
        "retake_kappa": _kappa(readings.retake[(readings.blur == 1).any(axis=1)]),
    }
    try:
        found["severity_icc"] = intraclass_correlations(readings.severity)["ICC2"].estimate
    except InputError:  # Readers who share too few views have no ICC.
        found["severity_icc"] = None
    return {name: estimate for name, estimate in found.items() if estimate}


def _kappa(ratings: Floats) -> Estimate | None:
    return cohen_kappa(*ratings.T) if ratings.shape[1] == 2 else fleiss_kappa(ratings)
