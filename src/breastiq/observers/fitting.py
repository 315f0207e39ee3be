"""Choosing the observer settings that best match human scores."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from breastiq.base.errors import InputError, choose
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.stats.correlation import fisher_interval
from breastiq.stats.intervals import mean_of, student_estimate
from breastiq.stats.scores import Floats

Criterion: TypeAlias = Literal["mse", "petrov"]
# Petrov 2019, section 2.4: how far the mean error may lie from 0, and the slope and correlation from 1.
_LIMITS = np.array([0.05, 0.1, 0.1])


class HumanMatch(Frozen):
    """How a model's proportions correct follow the readers' over some conditions (Petrov 2019, Table 1).

    `mean_error` is human less model. `slope` is that of the model against the readers; it is None if they
    do not vary or there are under 3 conditions, and `correlation` also if the model does not vary.
    `acceptable` is whether all three lie within the paper's limits.
    """

    mean_error: Estimate
    slope: Estimate | None
    correlation: Estimate | None
    rmse: float
    acceptable: bool


class HumanFit(Frozen):
    """The `best` candidate, and for each condition the choice and prediction made without it."""

    best: int
    match: HumanMatch
    left_out_choices: tuple[int, ...]
    left_out_predictions: tuple[float, ...]
    left_out_rmse: float


def compare_with_humans(model: ArrayLike, human: ArrayLike) -> HumanMatch:
    """Compare proportions correct, one a condition. Intervals are Student's, and Fisher's for r."""
    table, readers = _checked(np.asarray(model)[None], human, least=2)
    count, errors = len(readers), readers - table[0]
    _, slope, r = _criteria(table, readers)[0]
    lined = count > 2 and np.ptp(readers) > 0
    residuals = table[0] - table[0].mean() - slope * (readers - readers.mean())
    return HumanMatch(
        mean_error=mean_of(errors),
        slope=student_estimate(slope, _slope_variance(residuals, readers), count - 2) if lined else None,
        correlation=fisher_interval(r, count) if lined and np.ptp(table) > 0 else None,
        rmse=float(np.sqrt(np.mean(errors**2))),
        acceptable=bool(lined and (_misses(table, readers) <= 1).all()),
    )


def fit_to_humans(predicted: ArrayLike, human: ArrayLike, *, criterion: Criterion = "mse") -> HumanFit:
    """Choose a row of `predicted` (candidates, conditions) to match `human` (conditions,).

    "mse" is Han 2018's least mean squared error. "petrov" prefers candidates within the paper's limits on
    mean error, slope and correlation, and among them the least sum of squared misses, each over its limit.
    Stack several observers' candidates, and the choice among them is made inside the leave-one-out too.
    """
    criterion = choose("criterion", criterion, get_args(Criterion))
    table, readers = _checked(predicted, human, least=2 if criterion == "mse" else 4)
    best = _best(table, readers, criterion)
    conditions = np.arange(len(readers))
    choices = [_best(table[:, conditions != k], readers[conditions != k], criterion) for k in conditions]
    predictions = table[choices, conditions]
    return HumanFit(
        best=best,
        match=compare_with_humans(table[best], readers),
        left_out_choices=tuple(choices),
        left_out_predictions=tuple(predictions),
        left_out_rmse=float(np.sqrt(np.mean((predictions - readers) ** 2))),
    )


def _checked(predicted: ArrayLike, human: ArrayLike, *, least: int) -> tuple[Floats, Floats]:
    table, readers = np.asarray(predicted, dtype=np.float64), np.asarray(human, dtype=np.float64)
    if table.ndim != 2 or table.shape[1:] != readers.shape or not len(table):
        raise InputError(f"Model scores of shape {table.shape} do not match human scores of {readers.shape}.")
    if len(readers) < least:
        raise InputError(f"This needs human scores for at least {least} conditions, not {len(readers)}.")
    if not all(((values >= 0) & (values <= 1)).all() for values in (table, readers)):
        raise InputError("Scores must be proportions from 0 to 1. Divide percentages by 100.")
    return table, readers


def _best(table: Floats, readers: Floats, criterion: Criterion) -> int:
    if criterion == "mse":
        return int(((table - readers) ** 2).mean(axis=1).argmin())
    misses = _misses(table, readers)
    return int(np.lexsort(((misses**2).sum(axis=1), (misses > 1).any(axis=1)))[0])


def _criteria(table: Floats, readers: Floats) -> Floats:
    """Mean error, slope and correlation of each row. What a constant leaves undefined is 0."""
    model, human = table - table.mean(axis=1, keepdims=True), readers - readers.mean()
    product, tiny = model @ human, 1e-24
    slope = product / (human @ human + tiny)
    correlation = product / np.sqrt(((model**2).sum(axis=1) + tiny) * (human @ human + tiny))
    return np.column_stack([readers.mean() - table.mean(axis=1), slope, np.clip(correlation, -1, 1)])


def _misses(table: Floats, readers: Floats) -> Floats:
    return np.abs(_criteria(table, readers) - [0, 1, 1]) / _LIMITS


def _slope_variance(residuals: Floats, readers: Floats) -> float:
    return float(residuals.var(ddof=2) / (len(readers) * readers.var()))
