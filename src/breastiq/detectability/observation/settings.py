"""How `observe` and `tune` train an observer and score with it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from breastiq.base.options import Option
from breastiq.base.settings import Settings
from breastiq.detectability.observation.signal import ExpectedSignal
from breastiq.observers.evaluation import Validation
from breastiq.observers.models import Auto, Observer

_SCORING = "Scoring"


class ObserveSettings(Settings):
    """How regions are read.

    `rivals` says whether the absent regions of a trial come from the lesion's own group; "auto" takes them
    from it when there are under 8 groups.
    """

    observer: Observer = Field(default_factory=Auto)
    signal: ExpectedSignal | None = None
    validation: Annotated[
        Validation, Option("How training is kept from the regions scored.", group=_SCORING)
    ] = "cross-validation"
    folds: Annotated[int, Option("The number of cross-validation folds.", group=_SCORING)] = 10
    alternatives: Annotated[
        int, Option("The number of images in a forced-choice trial: 4 gives 4-AFC.", group=_SCORING)
    ] = 4
    trials: Annotated[
        Literal["exact", "petrov", "han"],
        Option(
            "Average over every possible trial, or draw trials as Petrov 2019 or Han 2018 does.",
            group=_SCORING,
        ),
    ] = "exact"
    rivals: Annotated[
        Literal["auto", "same-group", "other-groups"],
        Option(
            "Which groups a trial's absent regions come from. auto takes the lesion's own if there are "
            "under 8.",
            group=_SCORING,
        ),
    ] = "auto"
    exact_interval: Annotated[
        bool,
        Option(
            "Add the d' that a CHO of a given width would have with unlimited training, and its exact "
            "interval.",
            group=_SCORING,
        ),
    ] = False
    precision: Annotated[
        float | None,
        Option(
            "Say how many regions would give the proportion correct to within +/- this, such as 0.02.",
            group=_SCORING,
        ),
    ] = None


def recorded(settings: ObserveSettings) -> dict[str, object]:
    """The settings as a result holds them, with a signal's file named without its folder."""
    values = settings.model_dump(mode="json")
    if settings.signal:
        values["signal"]["source"] = Path(settings.signal.source).name
    return values
