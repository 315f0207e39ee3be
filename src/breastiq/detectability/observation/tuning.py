"""Fitting an observer's parameters to a table of human scores."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from breastiq.base.errors import InputError, fold, spell, suggest
from breastiq.base.frozen import Frozen
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Argument, File, Keywords, Option, Seed, Sheet
from breastiq.base.progress import quietly, track
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.detectability.observation.comparable import unlike_sources
from breastiq.detectability.observation.options import ObserverOptions
from breastiq.detectability.observation.scoring import read_condition
from breastiq.detectability.observation.settings import ObserveSettings, recorded
from breastiq.detectability.observation.stacks import RegionStacks, open_condition
from breastiq.observers.fitting import Criterion, HumanMatch, fit_to_humans
from breastiq.observers.models import CHO, Observer
from breastiq.observers.sweep import grid_points, steps, varied
from breastiq.observers.task import Memo
from breastiq.regions.sets import find_region_sets
from breastiq.stats.detection import proportion_correct
from breastiq.stats.scores import Floats
from breastiq.tables.human_scores import read_human_scores
from breastiq.tables.roles import OtherColumns, ReaderColumns

_USUAL_RANGE = "decision_noise=0:4:0.1"


class TunedCondition(Frozen):
    """Proportions correct: the readers', the fitted observer's, and that of one fitted without them."""

    condition: str
    human: float
    model: float
    left_out: float


class Tuning(Result):
    """The `parameters` that best match the readers. `left_out_rmse` is their error on new conditions."""

    parameters: dict[str, float]
    observer: dict[str, Any]
    match: HumanMatch
    left_out_rmse: float
    conditions: tuple[TunedCondition, ...]
    candidates: tuple[dict[str, float], ...]
    simulated: bool

    def summary(self) -> list[Row]:
        figures = {
            **self.parameters,
            "mean error, human less model": self.match.mean_error,
            "slope": self.match.slope,
            "correlation": self.match.correlation,
            "RMSE": self.match.rmse,
            "RMSE, each condition left out": self.left_out_rmse,
            "within the limits of Petrov 2019": self.match.acceptable,
        }
        return [{"figure": name, "estimate": value} for name, value in figures.items()]

    def tables(self) -> dict[str, list[Row]]:
        return {"conditions": [dict(one) for one in self.conditions], "candidates": list(self.candidates)}


@job()
def tune(
    folder: Annotated[File, Argument("A folder with one region set for each condition.", "REGIONS")],
    human_scores: Annotated[
        File, Argument("A table with the columns condition and pc (proportion correct).")
    ],
    vary: Annotated[
        Mapping[str, Sequence[float]] | Sequence[str],
        Option(f"Values to try: NAME=FROM:TO:STEP or NAME=A,B,C. Default: {_USUAL_RANGE}.", "RANGE"),
    ] = (_USUAL_RANGE,),
    settings: Annotated[
        ObserveSettings, Keywords("validation", "folds", "alternatives", "rivals"), SETTINGS_FILE
    ] = DEFAULTS,
    *,
    criterion: Annotated[
        Criterion,
        Option(
            "The best fit has the least mean squared error, or the best mean error, slope and "
            "correlation (Petrov 2019)."
        ),
    ] = "mse",
    options: Annotated[ObserverOptions, Keywords()] = DEFAULTS,
    readers: ReaderColumns = (),
    columns: OtherColumns = (),
    sheet: Sheet = None,
    seed: Seed = 0,
) -> Tuning:
    """Fit an observer's parameters to human scores, and test the fit on conditions left out.

    The observer is cho unless another is named. Every combination of the values in `vary` is tried. It names
    numeric settings of the observer or of its channels, or width_mm or width_px. A condition's rows in the
    table are pooled, by their trials if given.

    >>> tune("regions", "readers.csv", {"decision_noise": [0, 2, 8]}, observer="npw").parameters
    {'decision_noise': 2.0}
    """
    folder, human_scores = Path(folder), Path(human_scores)
    if not isinstance(vary, Mapping):
        vary = dict(map(_parse_range, [vary] if isinstance(vary, str) else vary))
    # Readers are modelled by one fixed observer, not by whichever is best in each condition.
    usual = settings.observer if settings.observer != ObserveSettings().observer else CHO()
    settings = settings.model_copy(update=options.changed(usual, settings.signal))
    sets = [(path.name, open_condition(path)) for path in find_region_sets(folder)]
    known = {fold(name) for place, one in sets for name in (place, one.name)}
    human, alternatives, table = read_human_scores(
        human_scores, sheet, columns, readers, lambda name: fold(name) in known
    )
    settings = settings.model_copy(update={"alternatives": alternatives or settings.alternatives})
    conditions = _conditions(sets, folder, list(human), human_scores.name)
    if not vary:
        raise InputError(f"Give the settings to try in {spell('vary')}.", setting="vary")
    grid = grid_points(vary)
    observers = [varied(settings.observer, values) for values in grid]
    predicted = _predictions(conditions, observers, settings, seed)
    read = np.array(list(human.values()))
    fit = fit_to_humans(predicted, read, criterion=criterion)
    best = grid[fit.best]
    rows = zip(human.items(), predicted[fit.best], fit.left_out_predictions, strict=True)
    errors = np.sqrt(((predicted - read) ** 2).mean(axis=1))
    doubts = [note for one in conditions for note in _doubts(one, settings.observer)]
    at_an_end = [
        f"The best {name} is at the end of its range. Try values beyond it."
        for name, values in vary.items()
        if len(values) > 1 and best[name] and best[name] in (min(values), max(values))
    ]
    return Tuning(
        parameters=best,
        observer=observers[fit.best].model_dump(mode="json"),
        match=fit.match,
        left_out_rmse=fit.left_out_rmse,
        conditions=tuple(TunedCondition(condition=c, human=h, model=m, left_out=o) for (c, h), m, o in rows),
        candidates=tuple({**values, "rmse": error} for values, error in zip(grid, errors, strict=True)),
        simulated=any(one.simulated for one in conditions),
        settings={
            **recorded(settings),
            "vary": {k: list(v) for k, v in vary.items()},
            "criterion": criterion,
            **table.recorded,
        },
        seed=seed,
        inputs=(human_scores.name, *(one.name for one in conditions)),
        warnings=(*table.notes, *doubts, *at_an_end),
    )


def _doubts(condition: RegionStacks, observer: Observer) -> list[str]:
    """What `observe` would say of these regions."""
    fault = unlike_sources(condition, level=not observer.ignore_trend)
    notes = [*condition.warnings, *([f"{fault} The score may not be the lesion's."] if fault else [])]
    return [f"{condition.name}: {note}" for note in notes]


def _parse_range(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        if ":" not in values:
            return name, [float(value) for value in values.split(",")]
        start, stop, step = map(float, values.split(":"))
    except ValueError:
        raise InputError(
            f"Cannot read {spell('vary', text)}. Write it as eye_c=0:3:0.1 or width_mm=2,4,8.", setting="vary"
        ) from None
    return name, list(steps(start, stop, step))


def _conditions(
    sets: list[tuple[str, RegionStacks]], folder: Path, names: list[str], table: str
) -> list[RegionStacks]:
    """The region set that each name means: by its condition, or else by its folder."""
    chosen = []
    for name in names:
        found = [one for _, one in sets if fold(one.name) == fold(name)]
        found = found or [one for place, one in sets if fold(place) == fold(name)]
        if len(found) != 1:
            raise InputError(
                f"{table}: {len(found)} region sets in {folder.name} are named {name!r}; one must be. "
                + suggest(name, [one.name for _, one in sets])
            )
        chosen += found
    return chosen


def _predictions(
    conditions: list[RegionStacks], observers: list[Observer], settings: ObserveSettings, seed: int
) -> Floats:
    """(observers, conditions). Observers that differ only in noise come together, and share their work."""
    order = sorted(
        range(len(observers)), key=lambda k: (observers[k].key("channel_noise"), observers[k].key())
    )
    predicted, memo = np.empty((len(observers), len(conditions))), Memo()
    for column, row in track(list(product(range(len(conditions)), order)), "Trying settings"):
        if row == order[0]:
            memo.clear()
        own = settings.model_copy(update={"observer": observers[row]})
        with quietly():
            scores = read_condition(conditions[column], own, seed=seed, memo=memo).scores
            predicted[row, column] = proportion_correct(scores, settings.alternatives, seed=seed)
    return predicted
