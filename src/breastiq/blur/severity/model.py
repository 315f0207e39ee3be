"""The saved severity model, and scoring with it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.files import write_text
from breastiq.base.settings import Settings, parse_settings
from breastiq.base.stored import read_stored
from breastiq.blur.record import ViewAnalysis
from breastiq.blur.settings import BlurSettings
from breastiq.blur.severity.predictors import PREDICTORS, Predictor, predictors_of
from breastiq.blur.verdicts import ViewVerdict
from breastiq.images import Kind

FORMAT_VERSION = 1


class SeverityModel(Settings):
    """A linear model of readers' 0-100 scores for blurred views of one `kind`, raw or processed."""

    format_version: int = FORMAT_VERSION
    kind: Kind
    comparison: BlurSettings
    intercept: float
    coefficients: dict[Predictor, float]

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
        raise InputError(f"{path}: not {what}. {cure}")
    return parse_settings(SeverityModel, fields, source=path.name)
