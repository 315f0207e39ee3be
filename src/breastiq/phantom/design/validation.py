"""The studies of a chosen observer: training scans, bias, reproducibility and dose (Figures 9 to 12)."""

import math
from collections.abc import Sequence

import numpy as np

from breastiq.base.progress import track
from breastiq.base.seeds import generator
from breastiq.phantom.design.humans import HumanScores
from breastiq.phantom.design.level import LevelObserver, session_interval
from breastiq.phantom.design.plan import Split
from breastiq.phantom.design.result import BiasStudy, Course, DoseLevel, Repeats, TrainingStudy
from breastiq.phantom.design.selection import match_readers
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.records import PLANES

# The paper's band, that of six sessions of 12 trials, is about ±0.1. This stricter one is given beside it.
CLOSE = 0.02
_MOST_SIZES = 24
_TRAINING_DRAWS = 6
_SPARE_REGIONS = 3


def training_study(reader: LevelObserver, signal: str, *, averaged: bool) -> TrainingStudy:
    """Scores with 2, 4, ... training scans, up to all that are not being read.

    The paper follows one set of training scans. `averaged` takes the mean of six or more random ones.
    """
    level, draws = reader.level, _TRAINING_DRAWS if averaged else 1
    orders = []
    for draw, split in enumerate(level.plan.scoring * math.ceil(draws / len(level.plan.scoring))):
        others = [scan for scan in reader.outputs if scan not in split.read]
        shuffled = generator(level.seed, "training order", draw).permutation(others).tolist()
        orders.append(Split(tuple(shuffled if averaged else others), split.read))
    absent = [PLANES * int(scan.usable.sum()) for scan in reader.outputs.values()]
    least = math.ceil((reader.outputs[0].masses.shape[-1] + _SPARE_REGIONS) / min(absent))
    most = min(len(order.train) for order in orders)
    sizes = [*range(max(least, 2), most, 2 * math.ceil(most / 2 / _MOST_SIZES)), most]
    table = np.array(
        [
            reader.proportions([Split(train[:size], read) for train, read in orders]).mean(axis=0)
            for size in track(sizes, f"Training with the {signal} signal")
        ]
    )
    return TrainingStudy(
        signal=signal,
        scans=tuple(sizes),
        courses=tuple(_course(pc, sizes, level.plan.size, backward=True) for pc in table.T),
        close=tuple(_last_within(np.abs(pc - pc[-1])[::-1] <= CLOSE, sizes[::-1]) for pc in table.T),
        absent_per_scan=float(np.mean(absent)),
    )


def bias_study(reader: LevelObserver) -> BiasStudy:
    """Replace the training scans one by one with those that are read, from hold-out to resubstitution."""
    plan = reader.level.plan
    shares = range(plan.size + 1)
    table = np.array(
        [
            reader.proportions(
                [Split((*read[:shared], *train[shared:]), read[: plan.size]) for train, read in plan.scoring]
            ).mean(axis=0)
            for shared in track(shares, "Biasing the training")
        ]
    )
    courses = tuple(_course(pc, shares, plan.size, backward=False) for pc in table.T)
    return BiasStudy(dose=reader.level.name, scans=plan.size, courses=courses)


def _course(pc: Floats, steps: Sequence[int], scans: int, *, backward: bool) -> Course:
    """The standard is the first score, or `backward` the last."""
    outward = slice(None, None, -1 if backward else 1)
    band = session_interval(float(pc[outward][0]), scans)
    limit = _last_within([band.covers(value) for value in pc[outward]], steps[outward])
    return Course(pc=tuple(pc.tolist()), band=band, limit=limit)


def _last_within(within: Sequence[bool] | np.ndarray, steps: Sequence[int]) -> int:
    """The step before the first that is not within."""
    return steps[max(int(np.cumprod(within).sum()), 1) - 1]


def reproducibility_study(reader: LevelObserver, humans: HumanScores) -> tuple[Repeats, ...]:
    """Each set of scans is read by an observer that was trained on another."""
    level = reader.level
    table = reader.proportions([Split(train, read[: len(train)]) for train, read in level.plan.repeats])
    return tuple(
        Repeats(
            model=tuple(model.tolist()),
            human=tuple(human := humans.by_repeat(level.name, target)),
            model_sd=float(model.std(ddof=1)),
            human_sd=float(np.std(human, ddof=1)) if len(human) > 1 else None,
        )
        for target, model in zip(level.layout.targets, table.T, strict=True)
    )


def dose_level(reader: LevelObserver, humans: HumanScores) -> DoseLevel:
    """The observer is trained anew at each dose, with its channels and kind of signal unchanged."""
    level = reader.level
    pc = reader.estimates(level.plan.scoring)
    return DoseLevel(
        dose=level.name,
        mas=level.mas,
        scans_read=sum(len(split.read) for split in level.plan.scoring),
        pc=pc,
        human=tuple(None if math.isnan(value) else value for value in level.human.tolist()),
        human_se=tuple(humans.standard_error(level.name, target) for target in level.layout.targets),
        match=match_readers(pc, level.human),
    )
