"""From groups of scans and a table of scores to the dose levels that the studies read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.phantom.design.humans import HumanScores, dose_column, human_scores
from breastiq.phantom.design.level import Level, on_one_scale
from breastiq.phantom.design.plan import MIN_SCANS, Plan, reading_size
from breastiq.phantom.design.selection import MIN_TARGETS
from breastiq.phantom.design.settings import MIN_READING_SCANS, DesignSettings
from breastiq.phantom.design.simulated_reader import SimulatedReader
from breastiq.phantom.scans import told_apart
from breastiq.phantom.score.batch import ScanGroup
from breastiq.phantom.score.cautions import file_cautions, rejection_cautions
from breastiq.phantom.score.records import ScanRecord, mass_targets
from breastiq.regions.layout import Layout, Target
from breastiq.tables import Rows


@dataclass(frozen=True, eq=False)
class DesignInputs:
    """The levels by rising dose. `cannot_choose` says why nothing can be chosen at `reference`."""

    levels: list[Level]
    reference: Level
    humans: HumanScores
    cannot_choose: str | None
    warnings: list[str]


def studied_targets(layout: Layout, kind: str) -> list[Target]:
    if targets := [target for target in layout.targets if target.kind == kind]:
        return targets
    raise InputError(
        f"The layout {layout.name!r} has no target of kind {kind!r}. Choose another {spell('kind')}.",
        setting="kind",
    )


def prepare(
    groups: Sequence[ScanGroup],
    layout: Layout,
    readers: Rows | SimulatedReader | None,
    settings: DesignSettings,
    dose_tolerance: float,
    seed: int,
) -> DesignInputs:
    """The reference is the level with the most scans, among those that readers scored if any."""
    targets = studied_targets(layout, settings.kind)
    kept, warnings = _one_series(groups)
    middle = len(kept) // 2
    by_size = sorted(kept, key=lambda name: (-len(kept[name].records), abs(list(kept).index(name) - middle)))
    records = {}
    for name, group in kept.items():
        records[name], rescaled = _records(group, layout, settings.kind)
        warnings += rescaled
    humans = HumanScores()
    if isinstance(readers, Rows):
        fullest = [name for name in by_size if len(records[name]) == len(records[by_size[0]])]
        if len(fullest) > 1 and not dose_column(readers):
            raise InputError(
                f"does not say whether its scores are of {' or '.join(fullest)}. Add a column named mas.",
                file=readers.table.name,
            )
        doses = {name: kept[name].mas for name in by_size}
        humans = human_scores(readers, layout.targets, settings.kind, doses, dose_tolerance)
    elif readers:
        humans = _simulated(readers, records, targets, settings, seed)
    human = {name: humans.pooled(name, targets) for name in kept}
    read = [name for name in by_size if np.isfinite(human[name]).sum() >= MIN_TARGETS]
    reference = (read or by_size)[0]
    why_not = _why_not_choose(len(records[reference]), bool(read), humans, settings)
    chooses = not why_not and bool({"tuning", "signals"} & {*settings.studies})
    size = reading_size(len(records[reference]), settings, chooses=chooses)
    studied, levels = layout.model_copy(update={"targets": tuple(targets)}), {}
    for name, own in records.items():
        # Fewer training scans lower the score, which would pass for an effect of dose.
        if len(own) < 2 * size:
            warnings.append(
                f"{name} was left out: it has {len(own)} scans, and two sets of {size} are needed. Add "
                f"scans, or pass {spell('reading_scans', len(own) // 2)}."
            )
            continue
        plan = Plan.of(len(own), size, settings, chooses=chooses and name == reference)
        levels[name] = Level(name, kept[name].mas, studied, own, plan, human[name], seed)
    return DesignInputs([*levels.values()], levels[reference], humans, why_not, [*warnings, *humans.notes])


def _one_series(groups: Sequence[ScanGroup]) -> tuple[dict[str, ScanGroup], list[str]]:
    """The groups with enough scans, by name and rising dose, and what became of the rest."""
    kept = sorted((group for group in groups if len(group.records) >= MIN_SCANS), key=lambda g: g.mas or 0)
    warnings = [text for group in groups for text in rejection_cautions(group)]
    if not kept:
        raise InputError(
            f"A design needs at least {MIN_SCANS} independent scans at one dose, and the most here are "
            f"{max(len(group.records) for group in groups)}. Add scans. {' '.join(warnings[:1])}".strip()
        )
    if len(series := {f"{group.system}, {group.protocol}" for group in kept}) > 1:
        raise InputError(
            f"An observer is designed for one system and reconstruction, and these scans hold {len(series)}: "
            f"{'; '.join(sorted(series))}. Give the scans of one."
        )
    warnings += [
        f"{group.dose_label} was left out: it has {len(group.records)} scans, and {MIN_SCANS} are needed."
        for group in groups
        if group.records and group not in kept
    ]
    warnings += dict.fromkeys(text for group in kept for text in file_cautions(group))
    names = told_apart([group.dose_label for group in kept])
    return dict(zip(names, kept, strict=True)), warnings


def _records(group: ScanGroup, layout: Layout, kind: str) -> tuple[list[ScanRecord], list[str]]:
    studied = [target.kind == kind for target in mass_targets(layout)]
    return on_one_scale([replace(record, masses=record.masses[studied]) for record in group.records])


def _simulated(
    reader: SimulatedReader,
    records: dict[str, list[ScanRecord]],
    targets: list[Target],
    settings: DesignSettings,
    seed: int,
) -> HumanScores:
    size = reading_size(max(map(len, records.values())), settings, chooses=True)
    size = max(size, MIN_READING_SCANS)
    scores = [
        score
        for name, own in records.items()
        for score in reader.read(own, targets, name, min(size, len(own)), seed)
    ]
    return HumanScores(tuple(scores), simulated=True)


def _why_not_choose(scans: int, read: bool, humans: HumanScores, settings: DesignSettings) -> str | None:
    if not humans.scores:
        return f"it needs human scores ({spell('humans')})"
    if not read:
        return f"it needs human scores of at least {MIN_TARGETS} targets at one dose"
    if reading_size(scans, settings, chooses=True) < MIN_READING_SCANS:
        return f"it needs {2 * MIN_SCANS} scans at one dose, to choose on some and score on the others"
    return None
