"""Trials that stay at chance when few groups hold the absent regions.

In cross-validation each absent region trains the observers that score the others, so their scores rise and
fall together. With n independent ones that lifts a 4-AFC score of chance by about 0.14 / n. Regions that one
observer scores, having seen none of them, are exchangeable, and give exactly chance.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.base.seeds import generator
from breastiq.observers.folds import Partition, Reading, Training
from breastiq.stats.merit import FEW_GROUPS, trials_within
from breastiq.stats.scores import Scores, Units

_ENOUGH_ABSENT = 20
_HOLD_OUTS = 24


@dataclass(frozen=True, eq=False)
class JointHoldOut:
    """A `training`, and the regions outside it that are `scored`: enough for whole trials."""

    training: Training
    scored: Training
    units: Units

    def scores(self, reading: Reading) -> Scores:
        present, absent = self.scored
        units = Units(self.units.present[present], self.units.absent[absent], self.units.count)
        return Scores.in_units(reading[0][present], reading[1][absent], units, noise_sd=reading[2])


def joint_hold_outs(
    partition: Partition, alternatives: int, within_groups: bool | None, seed: int
) -> list[JointHoldOut]:
    """Random sets of folds to hold out together, or none where pooled folds will do."""
    units, folds = partition.units, partition.folds
    present, absent = units.present_sizes / len(units.present), units.absent_sizes / len(units.absent)
    # A group with equal shares of both classes adds nothing of its own to the mean difference.
    lopsided = absent @ (absent - present) * _ENOUGH_ABSENT > 1 or absent @ absent * (FEW_GROUPS - 1) > 1
    if not lopsided or alternatives < 2 or trials_within(units, alternatives, within_groups):
        return []
    random, found = generator(seed, "hold-outs"), {}
    held_out = cache(lambda chosen: _held_out(partition, np.array([*chosen]), alternatives))
    for _ in range(4 * _HOLD_OUTS):
        order = random.permutation(folds.count)
        for count in range(1, folds.count):
            if one := held_out(chosen := frozenset(order[:count].tolist())):
                found[chosen] = one
                break
        if len(found) == _HOLD_OUTS:
            break
    if not found:
        raise InputError(
            f"The absent regions are only {np.count_nonzero(absent)} independent groups or regions: too few "
            f"to train an observer and leave {alternatives - 1} others for a trial, so their own differences "
            f"would pass for a lesion. Add some, or ask for fewer {spell('alternatives')}.",
            setting="groups",
        )
    return list(found.values())


def _held_out(partition: Partition, chosen: np.ndarray, alternatives: int) -> JointHoldOut | None:
    """None unless those folds hold a trial, and leave both classes to train on."""
    units, folds = partition.units, partition.folds
    present, absent = np.isin(folds.present, chosen), np.isin(folds.absent, chosen)
    rivals = np.unique(units.absent[absent])
    scored = present & (len(rivals) - np.isin(units.present, rivals) >= alternatives - 1)
    if present.all() or absent.all() or not scored.any():
        return None
    return JointHoldOut((~present, ~absent), (scored, absent), units)
