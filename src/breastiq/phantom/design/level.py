"""One dose level's scans, and reading them with any observer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breastiq.base.estimate import Estimate
from breastiq.base.threads import thread_map
from breastiq.phantom.design.plan import Plan, Split
from breastiq.phantom.design.sweep import PLAIN
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.cautions import scale_cautions
from breastiq.phantom.score.observer import PhantomObserver
from breastiq.phantom.score.outputs import ScanOutputs, scan_outputs
from breastiq.phantom.score.reading import ALTERNATIVES, TargetReading, read_targets
from breastiq.phantom.score.records import ScanRecord
from breastiq.phantom.score.templates import grey_gains
from breastiq.regions.layout import Layout
from breastiq.stats.detection import detection
from breastiq.stats.intervals import proportion_interval
from breastiq.stats.scores import Scores

SESSIONS = 6


@dataclass(frozen=True, eq=False)
class Level:
    """Independent scans at one dose. `layout` and `records` hold only the targets under study."""

    name: str
    mas: float | None
    layout: Layout
    records: Sequence[ScanRecord]
    plan: Plan
    human: Floats
    """The readers' proportion correct for each target, or NaN."""
    seed: int

    def through(self, observer: PhantomObserver, splits: Sequence[Split] | None = None) -> "LevelObserver":
        """The scans as the observer's channels see them: those in `splits`, or all."""
        used = used_scans(splits) if splits else range(len(self.records))
        outputs = thread_map(lambda scan: outputs_of(self.records[scan], observer), used)
        return LevelObserver(self, observer, dict(zip(used, outputs, strict=True)))


@dataclass(frozen=True, eq=False)
class LevelObserver:
    """An observer with the channel outputs of a level's scans."""

    level: Level
    observer: PhantomObserver
    outputs: dict[int, ScanOutputs]

    def expecting(self, observer: PhantomObserver) -> "LevelObserver":
        """For an observer that differs only in its expected signal."""
        return replace(self, observer=observer)

    def read(self, split: Split) -> list[TargetReading]:
        train, read = ([self.outputs[scan] for scan in scans] for scans in split)
        return read_targets(read, self.level.layout, self.observer, train=train, seed=self.level.seed)

    def proportions(self, splits: Sequence[Split]) -> Floats:
        """(splits, targets) proportions correct."""
        return np.array([[reading.pc for reading in self.read(split)] for split in splits])

    def estimates(self, splits: Sequence[Split]) -> tuple[Estimate, ...]:
        """Each target's mean proportion correct over the splits, with an interval by scan."""
        held_out = zip(*(self.read(split) for split in splits), strict=True)
        seen = zip(*(self.read(Split(split.train, split.train)) for split in splits), strict=True)
        return tuple(_estimate(*readings) for readings in zip(held_out, seen, strict=True))


def used_scans(splits: Sequence[Split]) -> list[int]:
    return sorted({scan for split in splits for part in split for scan in part})


def outputs_of(record: ScanRecord, observer: PhantomObserver) -> ScanOutputs:
    """`scan_outputs`. Without a search, a third of the positions is enough to judge the grey scale by."""
    outputs = scan_outputs(record, observer)
    if observer.search != "none":
        return outputs
    masses, backgrounds = (part[:, :, ::3].copy() for part in (outputs.masses, outputs.backgrounds))
    return replace(outputs, masses=masses, backgrounds=backgrounds)


def on_one_scale(records: Sequence[ScanRecord]) -> tuple[list[ScanRecord], list[str]]:
    """The records, with any that was stored on another grey scale brought to the others', and warnings."""
    gains = grey_gains([outputs_of(record, PLAIN) for record in records]).tolist()
    scaled = [
        record
        if gain == 1
        else replace(record, masses=record.masses / gain, backgrounds=record.backgrounds / gain)
        for record, gain in zip(records, gains, strict=True)
    ]
    return scaled, scale_cautions(records, gains)


def session_interval(pc: float, scans: int) -> Estimate:
    """The paper's yardstick: the interval of six sessions of `scans` trials, taken as independent."""
    return proportion_interval(pc * SESSIONS * scans, SESSIONS * scans)


def _estimate(held_out: Sequence[TargetReading], seen: Sequence[TargetReading]) -> Estimate:
    """The interval is that of all the splits' scores on one scale, allowing for the noise of training."""
    present, absent, scans, first = [], [], [], 0
    for reading in held_out:
        own = reading.scores
        scans.append(np.asarray(own.absent_groups) + first)
        first += len(own.present)
        present.append(reading.margins)
        absent.append((own.absent - own.absent.mean()) / max(float(own.absent.std(ddof=1)), 1e-12))
    margins = np.concatenate(present)
    promised = float(np.mean([reading.margins.mean() for reading in seen]))
    pooled = Scores(
        margins,
        np.concatenate(absent),
        np.arange(len(margins)),
        np.concatenate(scans),
        training_noise=max(promised, 0) * max(promised - float(margins.mean()), 0),
        within_groups=False,
    )
    interval = detection(pooled, alternatives=ALTERNATIVES).pc
    return interval.including(float(np.mean([reading.pc for reading in held_out])))
