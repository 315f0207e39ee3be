"""Keeping together the regions that would leak if one trained the observer that scores another."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from breastiq.observers.outputs import Regions, map_chunks
from breastiq.regions.copies import Thumbnails, shared_backgrounds, thumbnails
from breastiq.regions.overlaps import Marks, marks, overlapping
from breastiq.stats.scores import Units, class_labels

if TYPE_CHECKING:
    from breastiq.detectability.observation.stacks import RegionStacks

_FEWEST_GROUPS = 3


def units_of(condition: "RegionStacks") -> Units:
    return Units.of(
        *class_labels(condition.present, condition.absent, condition.present_groups, condition.absent_groups)
    )


def with_shared_backgrounds_grouped(condition: "RegionStacks") -> "RegionStacks":
    """The condition with groups joined wherever their regions share a background, and a note of it."""
    before = units_of(condition)
    small, marked = zip(*map(_traits, (condition.present, condition.absent)), strict=True)
    pairs = shared_backgrounds(*small)
    overlaps = overlapping(marked[0], marked[1], min(condition.absent.shape[-2:]))
    joined = _joined(condition, pairs)
    if (chained := _joined(joined, overlaps)) is not joined:
        labels = chained.present_groups, chained.absent_groups
        if min(np.unique(np.asarray(own)).size for own in labels) < _FEWEST_GROUPS:
            joined = replace(joined, tangled=True)
        else:
            joined, pairs = chained, np.concatenate([pairs, overlaps])
    if units_of(joined).count == before.count:
        return joined
    note = (
        f"{len(np.unique(pairs))} regions share backgrounds with others, as copies, mirror images, shifted "
        f"crops or twins. Each such set is kept in one group, which leaves {units_of(joined).count} groups "
        f"of {before.count}."
    )
    return replace(joined, warnings=(*condition.warnings, note))


def _traits(regions: Regions) -> tuple[Thumbnails, Marks]:
    parts = map_chunks(lambda chunk: (thumbnails(chunk), marks(chunk)), [regions], "Comparing backgrounds")
    small, marked = zip(*parts, strict=True)
    return np.concatenate(small), np.concatenate(marked)


def in_the_same_groups(
    first: "RegionStacks", second: "RegionStacks"
) -> tuple["RegionStacks", "RegionStacks"]:
    """Two conditions of as many regions hold the same cases, unless each states other groups."""
    sizes = [(len(one.present), len(one.absent)) for one in (first, second)]
    if sizes[0] != sizes[1]:
        return first, second
    if first.stated and second.stated and not first.stated.matches(second.stated):
        return first, second
    lead, other = (second, first) if second.stated and not first.stated else (first, second)
    theirs = units_of(other)
    codes = np.r_[theirs.present, theirs.absent]
    _, leaders, leader_of = np.unique(codes, return_index=True, return_inverse=True)
    lead = _joined(lead, np.column_stack([leaders[leader_of], np.arange(len(codes))]))
    first, second = (
        replace(one, present_groups=lead.present_groups, absent_groups=lead.absent_groups)
        for one in (first, second)
    )
    return first, second


def _joined(condition: "RegionStacks", pairs: NDArray[np.intp]) -> "RegionStacks":
    """The same condition if each pair of regions lies in one group already."""
    units = units_of(condition)
    codes = np.r_[units.present, units.absent]
    links = codes[pairs]
    if (links[:, 0] == links[:, 1]).all():
        return condition
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (units.count, units.count))
    present, absent = np.split(connected_components(graph, directed=False)[1][codes], [len(units.present)])
    if units.grouped and not (np.ptp(present) and np.ptp(absent)):
        # The backgrounds cut across every group, so they are the only unit that is left.
        alone = replace(condition, present_groups=None, absent_groups=None)
        return _joined(alone, pairs)
    return replace(condition, present_groups=present, absent_groups=absent)
