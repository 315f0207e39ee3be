"""How many images a wanted precision takes."""

import math

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.stats.forced_choice import normal_model
from breastiq.stats.intervals import Z_95


def images_needed(
    half_width: float, *, pc: float, alternatives: int = 4, absent_per_present: float = 1
) -> int:
    """Present regions for a 95% interval of `pc` plus or minus `half_width`, before any are read.

    It holds for independent regions and an observer that is already well trained.
    """
    _check(half_width)
    if not 0 < pc < 1 or absent_per_present <= 0:
        raise InputError("Give a proportion correct between 0 and 1, and some absent regions.")
    model = normal_model(alternatives)
    variance = np.interp(pc, model.pc, model.present_variance + model.absent_variance / absent_per_present)
    return max(math.ceil(variance * (Z_95 / half_width) ** 2), alternatives)


def growth_needed(half_width: float, pilot: Estimate) -> float:
    """How many times a pilot study's units would narrow its interval to plus or minus `half_width`.

    It keeps the pilot's grouping and training noise, so it errs high when the pilot is small.
    """
    _check(half_width)
    return ((pilot.high - pilot.low) / 2 / half_width) ** 2


def _check(half_width: float) -> None:
    if not 1e-6 <= half_width < 0.5:
        raise InputError(f"The precision is half an interval's width, such as 0.02, not {half_width}.")
