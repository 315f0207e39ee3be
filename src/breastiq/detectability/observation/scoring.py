"""One condition's scores: the observer is placed, given its signal, trained, and checked."""

from dataclasses import replace

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.detectability.observation.comparable import (
    is_their_own_mean,
    missed_by_channels,
    seen_at_the_rim,
    stray_scores,
    unlike_sources,
)
from breastiq.detectability.observation.settings import ObserveSettings
from breastiq.detectability.observation.stacks import RegionStacks
from breastiq.observers.centring import find_centre
from breastiq.observers.channels import Convolutional, CustomChannels
from breastiq.observers.evaluation import Evaluation, evaluate
from breastiq.observers.hotelling import TooFewRegionsError
from breastiq.observers.models import CHO, PW, Auto, MatchedFilter
from breastiq.observers.task import Memo
from breastiq.observers.trained import TrainedObserver
from breastiq.stats.scores import Floats

_WITHIN_GROUPS = {"auto": None, "same-group": True, "other-groups": False}


def read_and_check(
    condition: RegionStacks, settings: ObserveSettings, trained: TrainedObserver | None, seed: int
) -> tuple[ObserveSettings, Evaluation, list[str]]:
    """The settings as used, the scores, and notes. The default refuses what other observers warn of."""
    own, notes = (settings, []) if trained else _at_the_lesion(condition, settings)
    observer = own.observer
    if (
        trained
        and settings.validation != "resubstitution"
        and trained.has_seen(condition.present, condition.absent)
    ):
        raise InputError(
            "the saved observer was trained on some of these regions, so every figure would be too high. "
            f"Give it new regions, or leave out {spell('trained')} to cross-validate. To score them all the "
            f"same, pass {spell('validation', 'resubstitution')}.",
            file=" and ".join(condition.inputs),
            setting="trained",
        )

    def report(fault: str | None) -> None:
        if fault and isinstance(observer, Auto):
            raise InputError(
                f"{fault} Cut both classes from the same images, on one grey scale, with room around the "
                f"lesion. To score them as they are, name an observer, as in {spell('observer', 'pw')}.",
                file=" and ".join(condition.inputs),
            )
        if fault:
            notes.append(f"{condition.name}: {fault} The score may not be the lesion's.")

    report(fault := unlike_sources(condition, level=not observer.ignore_trend))
    evaluation = read_condition(condition, own, seed=seed, trained=trained)
    if not fault and isinstance(observer, Auto | PW):
        report(seen_at_the_rim(condition, evaluation))
    notes += stray_scores(condition, evaluation)
    if isinstance(observer, CHO) and not trained:
        signal = _signal(condition, own) if own.signal else _picture(condition)
        notes += missed_by_channels(condition, observer, evaluation.scores, signal, seed)
    return own, evaluation, notes


def _at_the_lesion(condition: RegionStacks, settings: ObserveSettings) -> tuple[ObserveSettings, list[str]]:
    """The settings with the observer moved to a lesion that is clearly off the middle, and a note of it."""
    observer = settings.observer
    if condition.centred or observer.centre or observer.search or not _depends_on_centre(settings):
        return settings, []
    centre = find_centre(
        condition.present, condition.absent, condition.present_groups, condition.absent_groups
    )
    if centre is None:
        return settings, []
    middle = " ".join(f"{(size - 1) / 2:g}" for size in condition.absent.shape[-2:])
    note = (
        f"{condition.name}: the lesion was found at row {centre[0]:g}, column {centre[1]:g} (from 0), and "
        f"the observer was centred there. If you know its place, give {spell('centre')}; the middle is "
        f"{middle}."
    )
    return settings.model_copy(update={"observer": observer.model_copy(update={"centre": centre})}), [note]


def _depends_on_centre(settings: ObserveSettings) -> bool:
    if not isinstance(settings.observer, CHO | MatchedFilter):
        return False
    if settings.signal and not settings.signal.is_picture:
        return True
    if isinstance(settings.observer, CHO):
        return not isinstance(settings.observer.channels, CustomChannels | Convolutional)
    return not settings.signal and settings.observer.template == "denoised"


def _signal(condition: RegionStacks, settings: ObserveSettings) -> Floats | None:
    """The signal that the user gave, or else the region set's, for an observer that is built on one."""
    observer = settings.observer
    if settings.signal:
        return settings.signal.image(condition, observer.centre)
    takes_one = isinstance(observer, Auto | PW) or isinstance(
        getattr(observer, "channels", None), Convolutional
    )
    return _picture(condition) if takes_one else None


def _picture(condition: RegionStacks) -> Floats | None:
    return None if condition.signal is None or is_their_own_mean(condition) else condition.signal


def read_condition(
    condition: RegionStacks,
    settings: ObserveSettings,
    *,
    seed: int,
    trained: TrainedObserver | None = None,
    memo: Memo | None = None,
) -> Evaluation:
    """The scores of a condition's regions."""
    classes = condition.present, condition.absent
    if trained:
        scores = trained.scores(
            *classes, condition.present_groups, condition.absent_groups, pixel_mm=condition.pixel_mm
        )
        everything = np.ones(len(classes[0]), bool), np.ones(len(classes[1]), bool)
        return Evaluation(
            replace(scores, within_groups=_WITHIN_GROUPS[settings.rivals]), trained, *everything
        )
    try:
        return evaluate(
            settings.observer,
            *classes,
            present_groups=condition.present_groups,
            absent_groups=condition.absent_groups,
            pixel_mm=condition.pixel_mm,
            signal=_signal(condition, settings),
            validation=settings.validation,
            folds=settings.folds,
            seed=seed,
            alternatives=settings.alternatives,
            within_groups=_WITHIN_GROUPS[settings.rivals],
            memo=memo,
        )
    except InputError as error:
        if isinstance(error, TooFewRegionsError) or error.setting in ("pixel_mm", "groups"):
            error.file = error.file or " and ".join(condition.inputs) or None
        raise
