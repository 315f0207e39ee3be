"""Proportion correct, d' and threshold diameters for one group of scans, with intervals by scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field
from scipy.special import fdtrc

from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.history.visits import Measure
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.observer import DEFAULT, PhantomObserver
from breastiq.phantom.score.outputs import ScanOutputs
from breastiq.phantom.score.reading import ALTERNATIVES, TargetReading, read_targets
from breastiq.regions.layout import KINDS, Kind, Layout
from breastiq.stats.detection import analyse
from breastiq.stats.intervals import jackknife_estimate
from breastiq.stats.psychometric import CHANCE, THRESHOLD_PC, Bound, Curve, fit_threshold

_PLACE_P_VALUE = 0.0005


class TargetScore(Frozen):
    name: str
    kind: Kind
    diameter_mm: float
    pc: Estimate
    d_prime: Estimate
    """The mean of `margins`. Unlike proportion correct, it does not saturate."""
    margins: tuple[float, ...]
    """For each scan read: the target's score above the backgrounds', in their standard deviations."""
    place_sd: float = 0.0
    """How much the backgrounds' own mean scores differ by place, in d', where that is beyond doubt."""
    missing: bool = False
    """It scores chance, although a target no larger is clearly seen. The threshold leaves it out."""


class Scored(Frozen):
    """The scores of every target, and for each kind in the layout its threshold diameter in mm."""

    targets: tuple[TargetScore, ...] = ()
    thresholds: dict[Kind, Estimate | None] = Field(default_factory=dict)
    curves: dict[Kind, Curve] = Field(default_factory=dict)
    separations: dict[Kind, Measure] = Field(default_factory=dict)
    """The mean d' of each kind's targets."""
    mean_pc: dict[Kind, Measure] = Field(default_factory=dict)
    """Their mean proportion correct, which the targets near the threshold move and the easiest cannot."""

    @property
    def bounds(self) -> dict[Kind, Bound]:
        """What is known of each threshold that the data do not bracket."""
        return {kind: curve.bound for kind, curve in self.curves.items() if not curve.threshold}


@dataclass(frozen=True)
class _Spread:
    """A target's score, and its proportion correct and d' with each scan left out."""

    score: TargetScore
    pc: Floats
    d_prime: Floats


def score_outputs(
    outputs: Sequence[ScanOutputs],
    layout: Layout,
    observer: PhantomObserver = DEFAULT,
    *,
    train: Sequence[ScanOutputs] | None = None,
    seed: int = 0,
) -> Scored:
    """Score independent scans of one system and dose. `train` is as for `read_targets`."""
    return score_readings(read_targets(outputs, layout, observer, train=train, seed=seed))


def score_readings(readings: Sequence[TargetReading]) -> Scored:
    spreads = [_spread(reading) for reading in readings]
    spreads = [_marked_if_missing(spread, spreads) for spread in spreads]
    curves, separations, mean_pc = {}, {}, {}
    for kind in KINDS:
        if chosen := [spread for spread in spreads if spread.score.kind == kind]:
            curves[kind] = _curve(chosen)
            separations[kind] = _mean([s.score.d_prime for s in chosen], [s.d_prime for s in chosen])
            mean_pc[kind] = _mean([s.score.pc for s in chosen], [s.pc for s in chosen])
    return Scored(
        targets=tuple(spread.score for spread in spreads),
        thresholds={kind: curve.threshold for kind, curve in curves.items()},
        curves=curves,
        separations=separations,
        mean_pc=mean_pc,
    )


def _marked_if_missing(spread: _Spread, spreads: Sequence[_Spread]) -> _Spread:
    own = spread.score
    alike = [each.score for each in spreads if each.score.kind == own.kind]
    # The largest should score best of all, so any other that beats chance tells against it.
    enough = CHANCE if own.diameter_mm == max(other.diameter_mm for other in alike) else THRESHOLD_PC
    missing = (own.pc.low <= CHANCE and own.pc.high < THRESHOLD_PC) and any(
        other.diameter_mm <= own.diameter_mm and other.pc.low > CHANCE and other.pc.value >= enough
        for other in alike
    )
    return replace(spread, score=own.model_copy(update={"missing": missing}))


def _curve(spreads: Sequence[_Spread]) -> Curve:
    fitted = [spread for spread in spreads if not spread.score.missing]
    curve = fit_threshold(
        [spread.score.diameter_mm for spread in fitted],
        [spread.score.pc.value for spread in fitted],
        np.transpose([spread.pc for spread in fitted]),
    )
    if curve.reason and (names := [spread.score.name for spread in spreads if spread.score.missing]):
        return curve.model_copy(
            update={"reason": f"{curve.reason} That leaves out {', '.join(names)}, at chance."}
        )
    return curve


def _mean(targets: Sequence[Estimate], each_left_out: Sequence[Floats]) -> Measure:
    value, left_out = float(np.mean([target.value for target in targets])), np.mean(each_left_out, axis=0)
    scans = len(left_out)
    return Measure(value=value, standard_error=np.sqrt((scans - 1) * left_out.var()), scans=scans)


def _spread(reading: TargetReading) -> _Spread:
    analysis = analyse(reading.scores, alternatives=ALTERNATIVES, seed=0)
    exact, margins = analysis.detection.pc, reading.margins
    pc = exact.value if reading.sampled_pc is None else reading.sampled_pc
    scans, d_prime = len(margins), float(margins.mean())
    # A scan also moves the scores of the others, whose observers it trained.
    trained, fixed = analysis.sampling.reach(1.0, np.array([analysis.detection.d_prime.value, 1e9]))
    widen = float(trained / fixed)
    influence = analysis.merits["pc"].influence[reading.scores.units.present]
    left_out = d_prime + widen * (_left_out_d_prime(reading) - d_prime)
    score = TargetScore(
        name=reading.target.name,
        kind=reading.target.kind,
        diameter_mm=reading.target.diameter_mm,
        pc=exact.including(pc),
        d_prime=jackknife_estimate(d_prime, left_out),
        margins=tuple(margins.tolist()),
        place_sd=_place_sd(reading),
    )
    return _Spread(score, pc - widen * influence * scans / (scans - 1), left_out)


def _left_out_d_prime(reading: TargetReading) -> Floats:
    scores, scan = reading.scores, np.asarray(reading.scores.absent_groups)
    absent = scores.absent - scores.absent.mean()
    present = scores.present - scores.absent.mean()
    count, total, squares = (part.sum() - np.bincount(scan, part) for part in (absent**0, absent, absent**2))
    spread = np.sqrt(np.maximum(squares - total**2 / count, 1e-24) / np.maximum(count - 1, 1))
    return ((present.sum() - present) / (len(present) - 1) - total / count) / (reading.unit or spread)


def _place_sd(reading: TargetReading) -> float:
    """A one-way analysis of variance of the backgrounds' scores by place."""
    absent = reading.scores.absent
    planes = len(absent) // len(
        set(zip(np.asarray(reading.scores.absent_groups), reading.places, strict=True))
    )
    values = absent.reshape(-1, planes).mean(axis=1)
    place = np.unique(reading.places[::planes], return_inverse=True)[1]
    counts = np.bincount(place)
    freedom = len(counts) - 1, len(values) - len(counts)
    if min(freedom) < 1 or not values.std():
        return 0.0
    means = np.bincount(place, values) / counts
    between = counts @ (means - values.mean()) ** 2 / freedom[0]
    within = max(((values - means[place]) ** 2).sum() / freedom[1], 1e-300)
    if fdtrc(*freedom, between / within) > _PLACE_P_VALUE:
        return 0.0
    return float(np.sqrt((between - within) / counts.mean()) / absent.std())
