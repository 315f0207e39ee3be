"""The severity model: its predictors, its file, and scoring with it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from breastiq.base.errors import InputError
from breastiq.base.files import read_stored, write_text
from breastiq.base.options import Option
from breastiq.base.settings import Settings, parse_settings
from breastiq.blur.hill import compare_in_each
from breastiq.blur.record import ViewAnalysis
from breastiq.blur.settings import BlurSettings
from breastiq.blur.verdicts import ViewVerdict
from breastiq.images import Kind

Predictor: TypeAlias = Literal[
    "mean_magnitude",
    "max_magnitude",
    "sd_magnitude",
    "area_cm2",
    "area_fraction",
    "density_percent",
    "density_index",
    "motion_mm",
    "moved_fraction",
]
PREDICTORS: tuple[Predictor, ...] = get_args(Predictor)
AREA, DENSITY, INDEX = map(PREDICTORS.index, ("area_fraction", "density_percent", "density_index"))
"""The paper's five metrics come first. `DENSITY` is the user's table's, and `INDEX` the images' stand-in."""

FORMAT_VERSION = 1


def predictors_of(
    analyses: Sequence[ViewAnalysis], views: Sequence[ViewVerdict], bands: Sequence[BlurSettings]
) -> NDArray[np.float64]:
    """One exam's (bands, views, `PREDICTORS`), with NaN for what cannot be measured."""
    values = np.full((len(bands), len(analyses), len(PREDICTORS)), np.nan)
    for in_band, comparisons in zip(values, compare_in_each(analyses, bands), strict=True):
        for row, comparison in zip(in_band, comparisons, strict=True):
            if comparison:
                row[:DENSITY] = [getattr(comparison.metrics, name) for name in PREDICTORS[:DENSITY]]
    values[:, :, INDEX] = _density_index(analyses)
    values[:, :, INDEX + 1 :] = np.array([(v.motion_mm, v.area_fraction) for v in views], dtype=float)
    return values


def _density_index(analyses: Sequence[ViewAnalysis]) -> float:
    """It rises with volumetric density, but is only about half of that percentage in a dense breast.

    It is the exam's, from its CC views if it has any: the muscle in an MLO view would count as gland.
    """
    known = [(a.header.view, a.density) for a in analyses if a.density is not None]
    densities = [density for view, density in known if view == "CC"] or [density for _, density in known]
    return 100 * float(np.mean(densities)) if densities else np.nan


class SeverityModel(Settings):
    """A linear model of readers' 0-100 scores for blurred views of one `kind`, raw or processed."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    comparison: BlurSettings
    intercept: float
    coefficients: dict[Predictor, float]

    @field_validator("coefficients")
    @classmethod
    def _of_index(cls, given: dict[Predictor, float]) -> dict[Predictor, float]:
        """A model reads only images. Release 0.1.0 stored their index under the name of the density."""
        return {
            "density_index" if name == "density_percent" else name: value for name, value in given.items()
        }

    def score(self, analyses: Sequence[ViewAnalysis], views: Sequence[ViewVerdict]) -> list[float | None]:
        """0 for a sharp view, as readers give. None for another kind, or where a predictor is missing."""
        values = predictors_of(analyses, views, [self.comparison])[0]
        used = values[:, [PREDICTORS.index(name) for name in self.coefficients]]
        fitted = np.clip(self.intercept + used @ np.array([*self.coefficients.values()]), 0, 100)
        return [self._reported(view, float(value)) for view, value in zip(views, fitted, strict=True)]

    def _reported(self, view: ViewVerdict, fitted: float) -> float | None:
        if view.kind != self.kind or view.verdict == "not_assessed":
            return None
        if view.verdict == "sharp":
            return 0.0
        return None if np.isnan(fitted) else round(fitted, 1)

    def save(self, path: str | PathLike[str]) -> None:
        write_text(Path(path), self.model_dump_json(indent=2))


def load_model(path: str | PathLike[str]) -> SeverityModel:
    """Read the `model.json` that `blur fit` wrote, given it or its folder."""
    path = Path(path, "model.json") if Path(path).is_dir() else Path(path)
    what, cure = "a severity model", "Give the model.json that `blur fit` wrote."
    fields = read_stored(path, FORMAT_VERSION, what=what, cure=cure)
    if "coefficients" not in fields:
        raise InputError(f"not {what}. {cure}", file=path)
    return parse_settings(SeverityModel, fields, source=path.name)


ModelOption = Annotated[
    SeverityModel | None, Option("A model from `blur fit`, for a severity score.", "FILE", load=load_model)
]
