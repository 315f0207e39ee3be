"""Training observers on regions. Every kind, in every job, is trained by `fit_observers`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from breastiq.images.pixels import Spacing, spacing_pair, spacing_triple
from breastiq.observers.channelised import ChannelisedTrainer
from breastiq.observers.channels import Convolutional
from breastiq.observers.folds import Partition, Training
from breastiq.observers.hotelling import TooFewRegionsError
from breastiq.observers.matched import MatchedTrainer
from breastiq.observers.models import CHO, PW, MatchedFilter, Observer, OwnObserver, as_observer
from breastiq.observers.outputs import Regions, outputs_of_each
from breastiq.observers.own import OwnTrainer
from breastiq.observers.search import Field
from breastiq.observers.task import FittedTemplate, Task
from breastiq.observers.trained import TrainedObserver
from breastiq.stats.scores import Floats, Labels, class_labels

_TEMPLATE_PIXELS_AT_ONCE = 2**24


class Trainer(Protocol):
    """Trains one observer on several subsets of a task's regions, which lets it share work among them."""

    def fit_each(self, trainings: Sequence[Training]) -> list[FittedTemplate]: ...


def train(
    observer: Any,
    present: Regions | None,
    absent: Regions,
    *,
    pixel_mm: Spacing | None = None,
    signal: ArrayLike | None = None,
    covariance_from: tuple[Regions | None, Regions] | None = None,
    present_groups: Labels | None = None,
    absent_groups: Labels | None = None,
) -> TrainedObserver:
    """Train on regions of (n, rows, columns) or (n, planes, rows, columns), with the lesion at the centre.

    `observer` is the settings of one, its kind, or the user's own (see `OwnObserver`).
    `pixel_mm` is one spacing, (row, column) or (plane, row, column); only settings in mm need it.
    An expected `signal`, present less absent, replaces the mean difference, and `present` may then be None.
    `covariance_from` gives a CHO its covariance from other regions, as Han 2018 does.
    Groups matter to an observer that chooses by holding some out.
    """
    observer = as_observer(observer)
    task = Task.of(observer, present, absent, pixel_mm, signal, covariance_from)
    whole = Partition.of(*class_labels(task.present, task.absent, present_groups, absent_groups))
    return finished(fit_observers([observer], task, whole, [whole.everything])[0][0], task)


def fit_observers(
    observers: Sequence[Observer],
    task: Task,
    partition: Partition,
    trainings: Sequence[Training],
    *,
    scored: bool = False,
) -> list[list[FittedTemplate]]:
    """Each observer after each training. Those that differ only in noise on the score share a template.

    With `scored`, each fit holds its unsearched scores of every region.
    """
    keys = [observer.key() for observer in observers]
    distinct = dict(zip(keys, observers, strict=True))
    noisy = {key for key, observer in zip(keys, observers, strict=True) if observer.decision_noise}
    fits = {}
    # A memo keeps only the last of each step, so observers that can share one must be neighbours.
    for key in sorted(distinct, key=lambda key: _likeness(distinct[key])):
        observer = distinct[key]
        own = replace(task, field=Field.of(observer, task.field.shape, task.pixel_mm))
        fits[key] = own.once("fits", key, partial(_trainer(observer, own, partition).fit_each, trainings))
    _add_scores([fits[key] for key in distinct if scored or key in noisy], task, trainings)
    return [
        [_with_noise(fit, observer, task) for fit in fits[key]]
        for key, observer in zip(keys, observers, strict=True)
    ]


def finished(fit: FittedTemplate, task: Task) -> TrainedObserver:
    spacing: tuple[float, ...] | None = None
    if task.pixel_mm is not None:
        spacing = (
            spacing_triple(task.pixel_mm) if np.size(task.pixel_mm) == 3 else spacing_pair(task.pixel_mm)
        )
    template = fit.template.copy()
    template.flags.writeable = False
    return TrainedObserver(fit.observer, template, fit.noise_sd, spacing, fit.name, fit.scorer)


def read_fits(fits: Sequence[FittedTemplate], field: Field | None, sets: Sequence[Regions]) -> list[Any]:
    """Each fit's scores of each set, searched over `field` if one is given. Templates share their pass."""
    linear = [fit.template for fit in fits if not fit.scorer]
    step = max(_TEMPLATE_PIXELS_AT_ONCE // linear[0].size, 1) if linear else 1
    read = field.read if field else outputs_of_each
    columns = (
        scores
        for start in range(0, len(linear), step)
        for scores in zip(
            *(part.T for part in read(sets, np.array(linear[start : start + step]))), strict=True
        )
    )
    return [tuple(fit.scorer.read(sets, search=bool(field))) if fit.scorer else next(columns) for fit in fits]


def _likeness(observer: Observer) -> tuple[Any, ...]:
    channels = getattr(observer, "channels", None)
    named = channels.model_dump_json(exclude={"count"}) if channels else getattr(observer, "template", "")
    return observer.kind, named, -getattr(channels, "count", 0)


def _trainer(observer: Observer, task: Task, partition: Partition) -> Trainer:
    if isinstance(observer, OwnObserver):
        return OwnTrainer(observer, task)
    if isinstance(observer, MatchedFilter):
        return MatchedTrainer(observer, task, partition.folds)
    if not isinstance(observer, CHO):
        from breastiq.observers.choosing import ChoosingTrainer

        return ChoosingTrainer(observer, task, partition)
    if isinstance(observer.channels, Convolutional) and task.signal is None:
        return _WithLearntSignal(observer, task, partition)
    return ChannelisedTrainer(observer, task, task.signal_in_region())


@dataclass(frozen=True)
class _WithLearntSignal:
    """Convolutional channels are made of the signal, so each training then has its own."""

    observer: CHO
    task: Task
    partition: Partition

    def fit_each(self, trainings: Sequence[Training]) -> list[FittedTemplate]:
        from breastiq.observers.prewhitening import PrewhitenedTrainer

        learn = PrewhitenedTrainer(PW(), self.task, self.partition).signal
        tasks = (replace(self.task, signal=learn(training), memo=None) for training in trainings)
        return [
            ChannelisedTrainer(self.observer, task, task.signal).fit(*training)
            for task, training in zip(tasks, trainings, strict=True)
        ]


def _add_scores(observers: list[list[FittedTemplate]], task: Task, trainings: Sequence[Training]) -> None:
    """Fill in the scores and their spread where a trainer did not. The lists may be a memo's."""
    lacking = [(fits, k) for fits in observers for k, fit in enumerate(fits) if fit.scores is None]
    read = read_fits([fits[k] for fits, k in lacking], None, (task.present, task.absent))
    for (fits, k), scores in zip(lacking, read, strict=True):
        fits[k] = replace(fits[k], scores=scores)
    for fits in observers:
        for k, fit in enumerate(fits):
            if fit.spread is None and fit.scores:
                fits[k] = replace(fit, spread=_spread(fit.scores, trainings[k]))


def _spread(scores: tuple[Floats, Floats], training: Training) -> float | None:
    variances = [
        part[mask].var(ddof=1) for part, mask in zip(scores, training, strict=True) if mask.sum() > 1
    ]
    return math.sqrt(np.mean(variances)) if variances else None


def _with_noise(fit: FittedTemplate, observer: Observer, task: Task) -> FittedTemplate:
    if observer.decision_noise and fit.spread is None:
        raise TooFewRegionsError("Noise relative to the score's own needs at least 2 training regions.", 2)
    noise = {name: getattr(observer, name, 0.0) for name in ("decision_noise", "masking", "noise_sd")}
    masked = observer.masking and observer.masking * task.pixel_sd * float(np.linalg.norm(fit.template))
    return replace(
        fit,
        observer=fit.observer.model_copy(update={k: v for k, v in noise.items() if hasattr(fit.observer, k)}),
        noise_sd=math.hypot(
            fit.noise_sd, noise["noise_sd"], observer.decision_noise * (fit.spread or 0), masked
        ),
    )
