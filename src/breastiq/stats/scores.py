"""An observer's scores, and the independent units that they came from."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.intp]
Labels: TypeAlias = Sequence[Any] | NDArray[Any]


@dataclass(frozen=True, eq=False)
class Units:
    """The independent unit of each present and each absent region, numbered from 0 to `count` - 1."""

    present: Codes
    absent: Codes
    count: int

    @classmethod
    def of(cls, present: Labels | int, absent: Labels | int) -> "Units":
        """From each class's labels, or from its size if every region is its own unit.

        Equal labels are one unit, in both classes. A class with a single label shows nothing of how
        units differ, so its regions become the units.
        """
        labels = [_shared_labels(present), _shared_labels(absent)]
        names, codes = np.unique(np.concatenate(labels), return_inverse=True)
        count, classes = len(names), []
        for given, shared in zip((present, absent), np.split(codes, [len(labels[0])]), strict=True):
            size = given if isinstance(given, int) else len(given)
            if len(shared):
                classes.append(shared)
            else:
                classes.append(np.arange(count, count + size))
                count += size
        return cls(classes[0], classes[1], count)

    @cached_property
    def present_sizes(self) -> Codes:
        return np.bincount(self.present, minlength=self.count)

    @cached_property
    def absent_sizes(self) -> Codes:
        return np.bincount(self.absent, minlength=self.count)

    @cached_property
    def members(self) -> list[tuple[Codes, Codes]]:
        """For each unit, the indices of its present and of its absent regions."""
        present, absent = (
            np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
            for codes, sizes in ((self.present, self.present_sizes), (self.absent, self.absent_sizes))
        )
        return list(zip(present, absent, strict=True))

    @property
    def grouped(self) -> bool:
        return bool((self.present_sizes + self.absent_sizes).max() > 1)

    def matches(self, other: "Units") -> bool:
        """Whether as many regions are grouped alike, whatever the groups' names."""
        if (len(self.present), len(self.absent)) != (len(other.present), len(other.absent)):
            return False
        mine, theirs = np.r_[self.present, self.absent], np.r_[other.present, other.absent]
        return len(np.unique(mine * other.count + theirs)) == len(np.unique(mine)) == len(np.unique(theirs))

    def totals(self, present: Floats, absent: Floats) -> Floats:
        """The sum, for each unit, of one value a region."""
        sums = np.bincount(self.present, present, self.count) + np.bincount(self.absent, absent, self.count)
        return np.asarray(sums, dtype=np.float64)


def class_labels(
    present: Sized, absent: Sized, present_groups: Labels | None, absent_groups: Labels | None
) -> tuple[Labels | int, Labels | int]:
    """What `Units.of` takes: each class's labels, one a region, or without them its size."""

    def checked(name: str, regions: int, groups: Labels | None) -> Labels | int:
        if groups is not None and len(groups) != regions:
            raise InputError(f"{len(groups)} group labels for {regions} {name} regions. Give one for each.")
        return regions if groups is None else groups

    return checked("present", len(present), present_groups), checked("absent", len(absent), absent_groups)


def _shared_labels(labels: Labels | int) -> NDArray[np.str_]:
    texts = np.asarray([] if isinstance(labels, int) else labels).astype(str).ravel()
    return texts if len(texts) and (texts != texts[0]).any() else texts[:0]


@dataclass(frozen=True, eq=False)
class Scores:
    """One score a region, higher for a lesion: `present` is (n,) and `absent` is (m,).

    Groups label the independent unit of each region, such as its scan; without them each region is
    its own. `noise_sd` is internal noise, which the scores do not hold and the estimates average over.
    Cross-validation sets `training_noise`, the squared d' that an observer gains on its training set by
    fitting noise, and `training_share`, the part of the regions that trained each; the intervals allow for
    both. `within_groups` says whether a forced choice draws its alternatives from one group or each from
    another; None chooses by the number of groups. `hold_outs` are scores of regions that were held out
    together; if there are any, the forced choices take their trials from those. `shrunk` says that
    training shrank its templates, which then vary less from fold to fold than a plain mean difference.
    """

    present: Floats = field(repr=False)
    absent: Floats = field(repr=False)
    present_groups: Labels | None = field(default=None, repr=False)
    absent_groups: Labels | None = field(default=None, repr=False)
    noise_sd: float = 0.0
    training_noise: float = 0.0
    within_groups: bool | None = None
    training_share: float = 1.0
    hold_outs: tuple["Scores", ...] = field(default=(), repr=False)
    shrunk: bool = False

    @classmethod
    def in_units(cls, present: Floats, absent: Floats, units: Units, *, noise_sd: float) -> "Scores":
        """Part of a study, whose units stay the study's even if a class is left with one."""
        scores = cls(present, absent, noise_sd=noise_sd)
        vars(scores)["units"] = units
        return scores

    def __post_init__(self) -> None:
        for name in ("present", "absent"):
            values = np.array(getattr(self, name), dtype=np.float64)
            if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
                raise InputError(f"The {name} scores must be a list of finite numbers, one a region.")
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        class_labels(self.present, self.absent, self.present_groups, self.absent_groups)
        if not 0 <= self.noise_sd < np.inf:
            raise InputError(f"The internal noise must be 0 or more, not {self.noise_sd}.")

    @cached_property
    def units(self) -> Units:
        return Units.of(*class_labels(self.present, self.absent, self.present_groups, self.absent_groups))
