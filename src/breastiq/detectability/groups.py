"""Which regions of the user's images count as independent."""

from collections.abc import Sequence

import numpy as np

from breastiq.detectability.sources import GroupBy
from breastiq.detectability.tissue import RegionMap

FEWEST_GROUPS = 4
_PATCH_MM = 30.0


def patches(placement: RegionMap) -> list[str]:
    """The square of the image, two or more regions wide, that holds each region.

    A spectrum's regions share pixels across a square's edge, but its window leaves their powers nearly
    uncorrelated.
    """
    side = (
        np.maximum(2, np.round(_PATCH_MM / np.multiply(placement.size, placement.pixel_mm))) * placement.size
    )
    offsets = placement.origins - placement.origins.min(axis=0)
    if len(np.unique(offsets // side, axis=0)) < FEWEST_GROUPS:
        side = np.array(placement.size)
    return [f"{placement.source.view} patch {row:.0f}-{column:.0f}" for row, column in offsets // side]


def assign_groups(placements: Sequence[RegionMap], group_by: GroupBy) -> tuple[GroupBy, list[str], list[str]]:
    """The unit used, each region's group, and a warning if that unit is less than a woman."""
    names = {
        "folder": [placement.source.file.name.partition("/")[0] for placement in placements],
        "exam": [placement.source.exam for placement in placements],
        "view": [placement.source.view for placement in placements],
    }
    if group_by == "auto":
        units: tuple[GroupBy, ...] = ("exam", "view")
        group_by = next((unit for unit in units if len(set(names[unit])) >= FEWEST_GROUPS), "patch")
    if group_by == "patch":
        groups = [patch for placement in placements for patch in patches(placement)]
    else:
        groups = np.repeat(names[group_by], [len(placement.origins) for placement in placements]).tolist()
    exams = len(set(names["exam"]))
    caution = (
        f"Regions are grouped by {group_by}, from {exams} exam{'s' * (exams > 1)}. "
        "Intervals describe these breasts, and not women in general."
    )
    return group_by, groups, [caution] * (group_by in ("view", "patch"))
