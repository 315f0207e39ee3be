"""Hill's blur form: what a reader's browser is told about an exam, and what it may answer."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from breastiq.base.errors import InputError
from breastiq.base.settings import Settings, parse_settings
from breastiq.reading.design import View
from breastiq.reading.study import Reader, ReaderStudy, view_path

# The paper asks these two questions, and does not print the choices.
Noticed: TypeAlias = Literal["at first sight", "on zooming", "against another view", "other"]
Reason: TypeAlias = Literal["too slight", "small or unimportant area", "sharp on another view", "other"]
Density: TypeAlias = Literal["A", "B", "C", "D"]


class ViewForm(Settings):
    blur: bool
    noticed: Noticed | None = None
    retake: bool = False
    no_retake_reason: Reason | None = None
    severity: int = Field(default=0, ge=0, le=100)
    sketch: str = Field(default="", pattern="^[01]*$")
    """The view's sketch grid row by row, with "1" where the reader saw blur."""
    suspicion: int = Field(ge=1, le=5)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        details = (self.noticed, self.severity, "1" in self.sketch, self.retake or self.no_retake_reason)
        if self.blur and (not all(details) or (self.retake and self.no_retake_reason)):
            raise InputError("Blur needs how it was noticed, a severity, a sketch, and a retake or a reason")
        if not self.blur and any(details):
            raise InputError("A view without blur has no severity, sketch or retake")
        return self


class ExamForm(Settings):
    views: tuple[ViewForm, ...]
    density: Density
    response_ms: float = Field(ge=0)


def grid_cells(text: str, grid: tuple[int, int]) -> NDArray[np.bool_]:
    return np.frombuffer(text.encode(), "S1").reshape(grid) == b"1"


def sketched_fraction(sketch: str, view: View) -> float:
    """The share of the breast that a sketch covers."""
    both = sum(drawn == breast == "1" for drawn, breast in zip(sketch, view.breast, strict=False))
    return both / max(view.breast.count("1"), 1)


def _outline(view: View) -> dict[str, Any]:
    """`centre` is the breast's, as fractions of the sides: where a zoom starts."""
    y, x = (np.argwhere(grid_cells(view.breast, view.grid)).mean(axis=0) + 0.5) / view.grid
    return {"side": view.side, "view": view.view, "grid": view.grid, "centre": {"x": x, "y": y}}


class BlurTask:
    """The browser gets pixels, sides and views: no file name, and nothing else from a header."""

    page = "blur.html"
    media_type = "image/png"

    def __init__(self, study: ReaderStudy) -> None:
        self._folder, self._exams = study.folder, study.design.exams

    def outline(self, reader: Reader) -> dict[str, Any]:
        exams = [self._exams[item.case] for item in reader.items]
        # One mark for all, since added motion is what makes a real exam simulated.
        simulated = any(exam.simulated for exam in exams)
        return {
            "exams": [{"simulated": simulated, "views": list(map(_outline, e.views))} for e in exams],
            "noticed": get_args(Noticed),
            "no_retake_reason": get_args(Reason),
        }

    def picture(self, reader: Reader, position: int, number: int = 0) -> bytes:
        exam = reader.items[position].case
        if not 0 <= number < len(self._exams[exam].views):
            raise InputError("The exam has no such view.")
        return view_path(self._folder, exam, number).read_bytes()

    def breasts(self, reader: Reader, position: int) -> list[str]:
        """Each view's cells of breast, from which the page gives a sketch's share."""
        return [view.breast for view in self._exams[reader.items[position].case].views]

    def checked(self, reader: Reader, position: int, sent: Mapping[str, Any]) -> dict[str, Any]:
        form, views = parse_settings(ExamForm, sent), self._exams[reader.items[position].case].views
        if len(form.views) != len(views):
            raise InputError(f"The exam has {len(views)} views, and the form {len(form.views)}.")
        for number, (answer, view) in enumerate(zip(form.views, views, strict=True), start=1):
            if answer.blur and not (
                len(answer.sketch) == len(view.breast) and sketched_fraction(answer.sketch, view)
            ):
                label = "-".join(filter(None, (view.side, view.view))) or f"view {number}"
                raise InputError(f"The sketch on {label} must touch the breast.")
        return form.model_dump()

    def feedback(self, reader: Reader, position: int, answer: Mapping[str, Any]) -> dict[str, Any]:
        return {}
