"""Training and scoring on one set of regions: cross-validation, hold-out and re-substitution."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from breastiq.base.errors import choose
from breastiq.images.pixels import Spacing
from breastiq.observers.folds import Folds, Mask, Partition, Reading, Training, counted_in_all, pool_folds
from breastiq.observers.lopsided import joint_hold_outs
from breastiq.observers.models import CHO, PW, Auto, MatchedFilter, as_observer
from breastiq.observers.outputs import Regions
from breastiq.observers.task import FittedTemplate, Memo, Task
from breastiq.observers.trained import TrainedObserver
from breastiq.observers.training import finished, fit_observers, read_fits
from breastiq.stats.scores import Floats, Labels, Scores, class_labels

Validation: TypeAlias = Literal["cross-validation", "hold-out", "resubstitution"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The `scores` of the regions that the two masks select, and the observer for new regions.

    That observer is trained on every region, or in a hold-out on those that were not scored.
    `templates` are those of the first `folds`, each trained without its own.
    """

    scores: Scores
    trained: TrainedObserver
    scored_present: Mask = field(repr=False)
    scored_absent: Mask = field(repr=False)
    folds: Folds | None = field(default=None, repr=False)
    templates: tuple[Floats, ...] = field(default=(), repr=False)


def evaluate(
    observer: Any,
    present: Regions,
    absent: Regions,
    *,
    present_groups: Labels | None = None,
    absent_groups: Labels | None = None,
    pixel_mm: Spacing | None = None,
    signal: ArrayLike | None = None,
    validation: Validation = "cross-validation",
    folds: int = 10,
    seed: int = 0,
    alternatives: int = 4,
    within_groups: bool | None = None,
    memo: Memo | None = None,
) -> Evaluation:
    """Score regions with an observer trained on others; pass the scores to `detection`.

    Regions that share a group label, such as those of one scan, are never split between training and
    scoring. Whatever is chosen is chosen anew within each training set. A hold-out trains on half of the
    groups. Re-substitution scores the training set itself, and is biased high. `alternatives` and
    `within_groups` describe the trials that the scores are for. Other arguments are `train`'s.
    Calls that differ in nothing but the observer may share a `memo`, empty at first, to read the pixels less.
    """
    observer, validation = as_observer(observer), choose("validation", validation, get_args(Validation))
    task = replace(Task.of(observer, present, absent, pixel_mm, signal), memo=memo)
    groups = present_groups, absent_groups
    partition = Partition.of(
        *class_labels(task.present, task.absent, present_groups, absent_groups),
        folds=folds if validation == "cross-validation" else 2,
        seed=seed,
    )
    split, everything = partition.folds, partition.everything

    def read(trainings: list[Training]) -> tuple[list[FittedTemplate], list[Reading]]:
        with counted_in_all(trainings):
            (fits,) = fit_observers([observer], task, partition, trainings, scored=not task.field.searches)
        scores = [fit.scores for fit in fits]
        if task.field.searches:
            scores = read_fits(fits, task.field, (task.present, task.absent))
        return fits, [(own[0], own[1], fit.noise_sd) for own, fit in zip(scores, fits, strict=True) if own]

    def of(reading: Reading, masks: Training) -> Scores:
        labels = [None if own is None else np.asarray(own)[m] for own, m in zip(groups, masks, strict=True)]
        return Scores(
            reading[0][masks[0]], reading[1][masks[1]], labels[0], labels[1], reading[2], 0.0, within_groups
        )

    if validation == "resubstitution":
        (fit,), (reading,) = read([everything])
        return Evaluation(of(reading, everything), finished(fit, task), *everything)
    if validation == "hold-out":
        (fit,), (reading,) = read([training := next(split.training())])
        scored = ~training[0], ~training[1]
        return Evaluation(of(reading, scored), finished(fit, task), *scored, split, (fit.template,))
    as_published = isinstance(observer, CHO | MatchedFilter)
    joint = [] if as_published else joint_hold_outs(partition, alternatives, within_groups, seed)
    fits, readings = read([*split.training(), *(one.training for one in joint), everything])
    scores = replace(
        pool_folds(split, readings[: split.count], *groups),
        within_groups=within_groups,
        shrunk=isinstance(observer, Auto | PW) and getattr(observer, "template", "") != "mean",
        hold_outs=tuple(
            one.scores(reading) for one, reading in zip(joint, readings[split.count : -1], strict=True)
        ),
    )
    templates = tuple(fit.template for fit in fits[: split.count])
    return Evaluation(scores, finished(fits[-1], task), *everything, split, templates)
