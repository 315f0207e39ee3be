"""Detectability in two stacks of regions."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.base.jobs import job
from breastiq.base.options import (
    DEFAULTS,
    INPUT,
    OUTPUT,
    SETTINGS_FILE,
    Argument,
    File,
    Keywords,
    Option,
    PixelMm,
    PlaneMm,
    Seed,
)
from breastiq.base.outputs import Out
from breastiq.base.user_code import name_of
from breastiq.detectability.observation.grouping import in_the_same_groups
from breastiq.detectability.observation.options import ObserverOptions
from breastiq.detectability.observation.result import Detectability, Evidence, Needed, Versus
from breastiq.detectability.observation.scoring import read_and_check
from breastiq.detectability.observation.settings import ObserveSettings, recorded
from breastiq.detectability.observation.stacks import Groups, RegionStacks, Source, open_condition
from breastiq.detectability.observation.versus import denoised_copy, described_like, named_apart
from breastiq.observers.models import CHO, Auto
from breastiq.observers.outputs import Subset, channel_outputs
from breastiq.observers.trained import TrainedObserver, load_observer, require_saveable
from breastiq.stats.comparison import can_pair, difference_of
from breastiq.stats.detection import Detection, analyse
from breastiq.stats.exact_intervals import cho_d_prime
from breastiq.stats.merit import FEW_GROUPS
from breastiq.stats.precision import growth_needed
from breastiq.stats.sampled_trials import sampled_trials
from breastiq.tables.roles import OtherColumns

# Trials in a session, where None is each present region once, and the number of sessions.
_PAPER_TRIALS = {"petrov": (None, 6), "han": (100, 7)}


@job()
def observe(
    present: Annotated[
        Source | RegionStacks,
        Argument("A stack of regions with the lesion; or a region set's folder, such as `insert` writes."),
    ],
    absent: Annotated[Source | None, Argument("A stack of regions without it.")] = None,
    settings: Annotated[ObserveSettings, Keywords(), SETTINGS_FILE] = DEFAULTS,
    *,
    options: Annotated[ObserverOptions, Keywords()] = DEFAULTS,
    groups: Annotated[
        Groups | None,
        Option(
            "A table of each region's scan or patient, with columns present and absent. Give it "
            "whenever one gave several regions; a region set has its own.",
            "FILE",
        ),
    ] = None,
    columns: OtherColumns = (),
    versus: Annotated[
        RegionStacks | tuple[Source, Source] | None,
        Option(
            "A second condition's stacks, to compare with. As many regions are taken for the same "
            "cases, in the same order.",
            "PRESENT ABSENT",
        ),
    ] = None,
    denoiser: Annotated[
        str | Callable[..., Any] | None,
        Option(
            "Compare with the same regions after your Python function(region), in that file.",
            "mine.py:name",
            typed_as=str,
        ),
    ] = None,
    trained: Annotated[
        TrainedObserver | None,
        Option(
            "Score new regions with a saved observer, and train none.",
            "FILE",
            flag="--load",
            group=INPUT,
            load=load_observer,
        ),
    ] = None,
    save: Annotated[
        File | None, Option("Save the trained observer, as an .npz file.", "FILE", group=OUTPUT, writes=True)
    ] = None,
    case_axis: Annotated[
        Literal["first", "last"] | None,
        Option("Which axis of a stack counts the regions, if its shape does not tell.", group=INPUT),
    ] = None,
    pixel_mm: PixelMm = None,
    plane_mm: PlaneMm = None,
    seed: Seed = 0,
    out: Out = DEFAULTS,
) -> Detectability:
    """Measure how well a model observer tells regions with a lesion from regions without.

    It gives the forced-choice proportion correct, the AUC and d'. The default observer, auto, is the best on
    its training regions of a prewhitened matched filter and two CHOs. It scores above people, whom npwe
    models, and it refuses classes that differ away from the lesion.

    In Python the stacks may be arrays, `groups` the two classes' labels, `denoiser` a function, and
    `observer` an object, such as a scikit-learn classifier.

    >>> import numpy as np
    >>> absent, present = np.random.default_rng(0).normal(size=(2, 100, 32, 32))
    >>> present[:, 13:19, 13:19] += 0.5
    >>> observe(present, absent, observer="npwe", pixel_mm=0.1).pc.low > 0.25
    True
    """
    if versus and denoiser:
        raise InputError(f"Give {spell('versus')} or {spell('denoiser')}, not both.", setting="denoiser")
    if trained and options != ObserverOptions():
        raise InputError("A saved observer is already trained. Leave out the options that describe one.")
    described = (
        {"observer": trained.observer} if trained else options.changed(settings.observer, settings.signal)
    )
    settings = settings.model_copy(update=described)
    if settings.exact_interval and settings.observer == Auto():
        settings = settings.model_copy(update={"observer": CHO()})
    if save:
        require_saveable(settings.observer)
    saved = out.file(save, "saved observer", load_observer) if save else None
    facts: dict[str, Any] = {
        "groups": groups,
        "pixel_mm": pixel_mm,
        "plane_mm": plane_mm,
        "case_axis": case_axis,
    }
    if not isinstance(present, RegionStacks):
        present = open_condition(present, absent, columns=columns, **facts)
    elif any(fact is not None for fact in facts.values()):
        raise InputError("These stacks are open already. Give their groups and spacing to `open_condition`.")
    if versus and not isinstance(versus, RegionStacks):
        versus = open_condition(*versus, columns=columns, **facts)
    if denoiser:
        versus = denoised_copy(present, denoiser)
    elif versus:
        present, versus = in_the_same_groups(present, versus)
        present, versus = named_apart(present, described_like(present, versus))
    result = _detectability(present, settings, versus or None, trained, seed)
    if denoiser:
        result = result.model_copy(update={"settings": result.settings | {"denoiser": name_of(denoiser)}})
    if saved:
        (trained or _remembering(result.evidence)).save(saved)
    return result


def _remembering(evidence: Evidence) -> TrainedObserver:
    """The trained observer, able to tell later that it is given its own training regions."""
    evaluation, condition = evidence.evaluation, evidence.condition
    # A hold-out trains on the regions that it does not score; any other validation scores them all.
    masks = [m if m.all() else ~m for m in (evaluation.scored_present, evaluation.scored_absent)]
    sets = map(Subset, (condition.present, condition.absent), map(np.flatnonzero, masks))
    return evaluation.trained.having_seen(*sets)


def _detectability(
    condition: RegionStacks,
    settings: ObserveSettings,
    versus: RegionStacks | None,
    trained: TrainedObserver | None,
    seed: int,
) -> Detectability:
    own, evaluation, notes = read_and_check(condition, settings, trained, seed)
    analysis = analyse(evaluation.scores, alternatives=settings.alternatives, seed=seed)
    found, comparison = analysis.detection, None
    if versus:
        if settings.trials != "exact":
            raise InputError(
                f"A comparison needs exact trials. Leave out {spell('trials')}.", setting="trials"
            )
        _, its_evaluation, its_notes = read_and_check(versus, settings, trained, seed)
        notes += [note for note in (*versus.warnings, *its_notes) if note not in condition.warnings]
        other = its_evaluation.scores
        second = analyse(other, alternatives=settings.alternatives, seed=seed)
        change = difference_of(analysis, second, paired=can_pair(evaluation.scores, other))
        comparison = Versus(
            condition=versus.name,
            detection=second.detection,
            difference=change,
            chosen=its_evaluation.trained.name,
        )
    needed = None if settings.precision is None else _needed(found, settings.precision)
    if settings.trials != "exact":
        trials, sessions = _PAPER_TRIALS[settings.trials]
        drawn = sampled_trials(
            evaluation.scores, alternatives=settings.alternatives, trials=trials, sessions=sessions, seed=seed
        )
        found = found.model_copy(update={"pc": drawn})
    return Detectability(
        **dict(found),
        condition=condition.name,
        observer=evaluation.trained.observer.model_dump(mode="json"),
        chosen=evaluation.trained.name,
        validation="saved observer" if trained else settings.validation,
        region_shape=condition.absent.shape[1:],
        pixel_mm=condition.pixel_mm,
        simulated=condition.simulated,
        exact_d_prime=_exact_d_prime(condition, own) if settings.exact_interval else None,
        versus=comparison,
        needed=needed,
        evidence=Evidence(condition, evaluation),
        settings=recorded(settings),
        seed=seed,
        inputs=(*condition.inputs, *(versus.inputs if versus else ())),
        warnings=(*condition.warnings, *notes, *_warnings(found, settings, trained is None)),
    )


def _exact_d_prime(condition: RegionStacks, settings: ObserveSettings) -> Estimate:
    observer, shape = settings.observer, condition.absent.shape[1:]
    plain = (
        isinstance(observer, CHO)
        and not (observer.search or observer.channel_noise or observer.decision_noise or settings.signal)
        and (len(shape) == 2 or observer.slices == "volumetric")
        and observer.channels.candidates(shape, condition.pixel_mm) == [observer.channels]
    )
    labels = [groups for groups in (condition.present_groups, condition.absent_groups) if groups is not None]
    if not isinstance(observer, CHO) or not plain or len(set().union(*labels)) < sum(map(len, labels)):
        raise InputError(
            "An exact interval holds for a CHO with a given width, a trained signal, no search or internal "
            "noise, and independent 2D or volumetric regions. Meet those, or leave out "
            f"{spell('exact_interval')}.",
            setting="exact_interval",
        )
    channels = observer.channels.images(shape, condition.pixel_mm, observer.centre)
    return cho_d_prime(
        channel_outputs(condition.present, channels), channel_outputs(condition.absent, channels)
    )


def _needed(found: Detection, half_width: float) -> Needed:
    growth = growth_needed(half_width, found.pc)
    present, absent, groups = (
        math.ceil(growth * count) for count in (found.present, found.absent, found.groups)
    )
    return Needed(half_width=half_width, present=present, absent=absent, groups=groups)


def _warnings(found: Detection, settings: ObserveSettings, trains: bool) -> list[str]:
    folded = settings.validation == "hold-out" or settings.folds != ObserveSettings().folds
    checks = {
        "A saved observer is not trained again, so the validation and its folds play no part.": (
            not trains and folded
        ),
        "Re-substitution scores the training regions, so every figure is too high.": (
            settings.validation == "resubstitution"
        ),
        "The paper's interval for the proportion correct takes trials as independent, so it is too narrow.": (
            settings.trials != "exact"
        ),
        f"The regions come from only {found.groups} groups, so the intervals are wide. "
        "More source images would narrow them more than more regions.": found.groups < FEW_GROUPS,
        "Every trial was right, so only d' can rank this condition. Try a fainter lesion.": found.auc.value
        == 1,
        "The score is below chance. If the lesion is darker than its background, pass "
        f"{spell('dark', True)}.": (settings.signal is not None and found.auc.value < 0.5),
    }
    return [text for text, applies in checks.items() if applies]
