"""Whether an image shows the ACR phantom, and how it lies."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from breastiq.base.errors import InputError
from breastiq.qc.acr.objects import CLEAR_D_PRIME, Insert
from breastiq.qc.acr.pose import InsertPose, find_groups
from breastiq.qc.boxes import Patch, Points
from breastiq.qc.scene import looks_like_tissue
from breastiq.regions import acr

# The d' that three of the two largest masses and fibres must have. A sound unit gives four times this.
_LEAST_EVIDENCE = 3.5
# Cast wax is less even than PMMA, and processing enhances that.
_MOTTLE = 4.0
# Labels may cover this much. More is no wax: beside a breast, air would pass for it and tissue for objects.
_MOST_UNUSUAL = 0.15


@dataclass(frozen=True)
class FoundInsert:
    insert: Insert
    star: Points


def find_insert(image: Patch, signs: tuple[int, ...]) -> FoundInsert | None:
    """The specks give the pose, and the masses and fibres the side that each lies on."""
    for sign in signs:
        if groups := find_groups(image, sign):
            pose, star = groups
            middle = image.around(pose.box(20j, 60, 60))
            if looks_like_tissue(middle, _MOTTLE) or not (
                refined := _refined(Insert(image, sign, pose), star)
            ):
                continue
            insert = Insert(image, sign, refined)
            if insert.wax.unusual_share > _MOST_UNUSUAL:
                continue
            hands = [insert, insert.other_hand()]
            evidence = [_evidence(hand) for hand in hands]
            if max(evidence) > _LEAST_EVIDENCE:
                _check_first_row(insert := hands[int(np.argmax(evidence))])
                return FoundInsert(insert, star)
    return None


def _refined(insert: Insert, star: Points) -> InsertPose | None:
    """Each clear group in turn lengthens the line that points to the next. Chance stars are not clear."""
    centres: dict[int, complex] = {}
    with suppress(InputError):
        for rank in acr.RANKS:
            if (group := insert.group(rank, star)).cluttered:
                continue
            if group.d_prime.value < CLEAR_D_PRIME:
                break
            centres[rank] = complex(np.mean([box.centre for box in group.boxes]))
            if len(centres) >= 2:
                insert.pose = InsertPose.through(centres)
    return insert.pose if len(centres) >= 2 else None


def _evidence(insert: Insert) -> float:
    """One or two clear objects prove nothing: tissue has its own lines and lumps.

    Chance stars may lie where no insert would fit, and so may the mirror image of a true one.
    """
    try:
        return sorted(read(rank).d_prime.value for read in (insert.mass, insert.fibre) for rank in (0, 1))[1]
    except InputError:
        return 0.0


def _check_first_row(insert: Insert) -> None:
    """Were one of the two largest groups hidden, smaller ones would stand in, and every rank be wrong."""
    before = 1j * acr.PITCH_MM
    try:
        shifted = all(
            read(0, before).signal.low > 0.7 * read(0).signal.value for read in (insert.mass, insert.fibre)
        )
    except InputError:
        return
    if shifted:
        raise InputError(
            "shows the ACR phantom, but something covers one of its two largest speck groups, or lies just "
            "before them. Export it without labels, and take markers off it."
        )
