"""Whether the classes differ in more than a lesion, and whether a CHO's channels see the lesion."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import stdtrit

from breastiq.base.errors import spell
from breastiq.base.progress import quietly
from breastiq.detectability.observation.stacks import RegionStacks
from breastiq.observers.evaluation import Evaluation, evaluate
from breastiq.observers.folds import pool_folds
from breastiq.observers.hotelling import TooFewRegionsError
from breastiq.observers.models import CHO, PW
from breastiq.observers.outputs import Regions, Subset, map_chunks, outputs_of_each
from breastiq.regions.planes import middle_planes
from breastiq.stats.detection import detection
from breastiq.stats.merit import d_prime_merit
from breastiq.stats.sampling import Sampling
from breastiq.stats.scores import Floats, Labels, Scores, Units, class_labels

_MOST_PIXELS = 2**23
# A difference counts beyond this many standard errors of independent regions, if the groups bear it out too.
_ERRORS, _P_VALUE = 4.5, 0.005
_MOST_RATIO = 1.1
# The rim is about a quarter of a region's area. A lesion has far less than this share of its effect there.
_MOST_AT_THE_RIM = 0.21
# In median deviations: ten standard deviations of normal scores.
_STRAY = 15


def unlike_sources(condition: RegionStacks, *, level: bool) -> str | None:
    """How the classes differ by their groups or along their edges, with the `level` counted or not."""
    if condition.one_group_each:
        return (
            "One class is a single group that the other lacks, so whatever sets that group apart would count."
        )
    if condition.tangled:
        return (
            "The regions overlap so closely that none can be kept from training: cut them over a quarter "
            "of their side apart."
        )
    sets, groups = _sample(condition)
    edges = [np.concatenate(list(map_chunks(_edge, [part], "Comparing classes"))) for part in sets]
    if min(map(len, edges)) < 4 or edges[0].shape[-1] < 16:
        return None
    varying = [part - part.mean(axis=0) for part in edges]
    for what, lines in (("contrast", varying), ("noise", [np.diff(part) for part in varying])):
        sizes = [np.sqrt(part.var(axis=1) * len(part) / (len(part) - 1)) for part in lines]
        logs = [np.log(size + 1e-6 * max(map(np.max, sizes)) + 1e-300) for size in sizes]
        ratio = float(np.exp(logs[0].mean() - logs[1].mean()))
        if max(ratio, 1 / ratio) > _MOST_RATIO and _differ(Scores(logs[0], logs[1], *groups)):
            return f"Along their edges, the present regions have {ratio:.3g} times the {what} of the absent."
    levels = [part.mean(axis=1) for part in edges]
    step = levels[0].mean() - levels[1].mean()
    if level and abs(step) > 0.1 * levels[1].std() and _differ(Scores(levels[0], levels[1], *groups)):
        return f"Along their edges, the present regions' level differs from the absent ones' by {step:.3g}."
    if _detail_fills_the_rim(sets, groups):
        return (
            "The classes' means differ in fine detail right out to the rim, as when each class repeats its "
            "own backgrounds, whose groups must then be given."
        )
    return None


def _detail_fills_the_rim(sets: list[Subset], groups: tuple[Labels | None, Labels | None]) -> bool:
    """Whether two halves of the groups agree on a difference that is about as rough at the rim as within."""
    units = Units.of(*class_labels(sets[0], sets[1], *groups))
    halves = []
    for half in (0, 1):
        parts = [
            Subset(part, np.flatnonzero(codes % 2 == half))
            for part, codes in zip(sets, (units.present, units.absent), strict=True)
        ]
        if not all(map(len, parts)):
            return False
        mean = _mean(parts[0], middle_planes) - _mean(parts[1], middle_planes)
        halves.append(np.diff(np.diff(mean, axis=0), axis=1))
    agreement = halves[0] * halves[1]
    if min(agreement.shape) < 15:
        return False
    rim = np.ones(agreement.shape, bool)
    rows, columns = (round(size / 10) for size in agreement.shape)
    rim[rows:-rows, columns:-columns] = False
    # Differences of neighbouring pixels are correlated, so they count for a third.
    error = agreement[rim].std() * np.sqrt(3 / rim.sum())
    return bool(agreement[rim].mean() > max(_ERRORS * error, agreement[~rim].mean() / 2))


def seen_at_the_rim(condition: RegionStacks, evaluation: Evaluation) -> str | None:
    """Says so if the observer tells the classes apart by what it learnt of the regions' rim."""
    folds, trained = evaluation.folds, evaluation.trained
    if (
        folds is None
        or trained.scorer
        or trained.name.endswith("given")
        or min(trained.template.shape[-2:]) < 16
    ):
        return None
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in trained.template.shape[-2:]), indexing="ij")
    # A gradual edge lets in less of the low-frequency noise.
    rim = np.sin(np.pi / 2 * np.clip(5 * np.maximum(abs(down), abs(across)) - 3.75, 0, 1)) ** 2
    whole = np.array(evaluation.templates)
    outer = whole * rim
    # The rim's own level and tilt are what a lesion is seen against.
    for trend in (down**0, down, across):
        outer -= rim * trend * (outer * trend).sum(axis=(-2, -1), keepdims=True) / (rim * trend**2).sum()
    present, absent = outputs_of_each([condition.present, condition.absent], np.concatenate([outer, whole]))
    at_rim, in_all = (present.mean(axis=0) - absent.mean(axis=0)).reshape(2, -1)
    if not np.median(at_rim - _MOST_AT_THE_RIM * in_all) > 0:
        return None
    groups = condition.present_groups, condition.absent_groups
    if len(whole) == folds.count:
        scores = pool_folds(folds, [(present[:, k], absent[:, k], 0.0) for k in range(folds.count)], *groups)
    else:
        masks = evaluation.scored_present, evaluation.scored_absent
        labels = evaluation.scores.present_groups, evaluation.scores.absent_groups
        scores = Scores(present[masks[0], 0], absent[masks[1], 0], *labels)
    if scores.present.mean() > scores.absent.mean() and _differ(scores):
        return "The classes can be told apart by the rim of the regions, away from any lesion."
    return None


def missed_by_channels(
    condition: RegionStacks, observer: CHO, own: Scores, signal: Floats | None, seed: int
) -> list[str]:
    """A warning if a prewhitened matched filter, on a sample, finds over twice the CHO's d' squared."""
    if own.noise_sd or own.present.min() > own.absent.max():
        return []
    (present, absent), groups = _sample(condition)
    # Choosing a signal by searching with each candidate would take longer than the CHO itself.
    template: Any = "best" if observer.search is None else "mean" if signal is None else "given"
    with quietly(), suppress(TooFewRegionsError):
        scores = evaluate(
            PW(template=template, slices=observer.slices, search=observer.search),
            present,
            absent,
            present_groups=groups[0],
            absent_groups=groups[1],
            pixel_mm=condition.pixel_mm,
            signal=signal,
            folds=3,
            seed=seed,
            alternatives=1,
        ).scores
        best, found = (detection(one, alternatives=2).d_prime for one in (scores, own))
        if best.value > np.sqrt(2) * found.value and best.low > max(found.high, 0):
            return [
                f"{condition.name}: these channels miss most of the signal. They give d' = "
                f"{found.value:.2f}, and a prewhitened matched filter at least {best.low:.2f}. "
                f"For the best observer, use {spell('observer', 'auto')}."
            ]
    return []


def stray_scores(condition: RegionStacks, evaluation: Evaluation) -> list[str]:
    """A warning for a class in which one region holds much of the scores' variance, as a clip's would."""
    notes = []
    for name, scores, scored in (
        ("present", evaluation.scores.present, evaluation.scored_present),
        ("absent", evaluation.scores.absent, evaluation.scored_absent),
    ):
        away = np.abs(scores - np.median(scores))
        if len(away) >= 20 and away.max() > max(np.linalg.norm(away) / 2, _STRAY * np.median(away)):
            notes.append(
                f"{condition.name}: {name} region {np.flatnonzero(scored)[away.argmax()]} (from 0) "
                "scores far from the rest, which lowers d' but hardly the other figures. Look at it."
            )
    return notes


def is_their_own_mean(condition: RegionStacks) -> bool:
    """Whether the picture of the signal was made from these regions, whose noise it would then know.

    Its finest detail is then correlated with theirs even along the edges, where there is no lesion.
    """
    assert condition.signal is not None
    picture = np.diff(_edge(condition.signal[None])[0])
    if not picture.any():
        return False
    found = np.diff(_mean(condition.present, _edge) - _mean(condition.absent, _edge))
    return bool(picture @ found > 4 * np.linalg.norm(picture) * np.linalg.norm(found) / np.sqrt(len(found)))


def _sample(condition: RegionStacks) -> tuple[list[Subset], tuple[Labels | None, Labels | None]]:
    """Regions taken evenly from each class, and their groups."""
    most = max(_MOST_PIXELS // int(np.prod(condition.absent.shape[1:])), 100)
    sets = [
        Subset(stack, np.arange(0, len(stack), -(-len(stack) // most)))
        for stack in (condition.present, condition.absent)
    ]
    present, absent = (
        None if labels is None else np.asarray(labels)[part.rows]
        for labels, part in zip((condition.present_groups, condition.absent_groups), sets, strict=True)
    )
    return sets, (present, absent)


def _mean(regions: Regions, part: Callable[[Floats], Floats]) -> Floats:
    sums = map_chunks(lambda chunk: part(chunk).sum(axis=0, dtype=np.float64), [regions], "Comparing classes")
    return np.asarray(sum(sums)) / len(regions)


def _edge(regions: Floats) -> Floats:
    """The outermost pixels of each middle plane, in order round it."""
    one = middle_planes(regions)
    return np.hstack([one[:, 0, :-1], one[:, :-1, -1], one[:, -1, :0:-1], one[:, :0:-1, 0]], dtype=np.float64)


def _differ(scores: Scores) -> bool:
    """Whether the classes' means differ by far more than their groups' scatter allows."""
    if min(len(scores.present), len(scores.absent)) < 2:
        return False
    (merit, influence), sampling = d_prime_merit(scores, within=False), Sampling.of(scores)
    independent = 1 / sampling.present + 1 / sampling.absent
    # Cross-validation can double a variance. A few groups need not agree to show a gross difference.
    errors = -stdtrit(max(sampling.degrees_of_freedom, 3), _P_VALUE / 2)
    least = max(_ERRORS * np.sqrt(independent), errors * np.sqrt(sampling.variance(influence)))
    return bool(abs(merit.value) > least * np.sqrt(2 if scores.training_noise else 1))
