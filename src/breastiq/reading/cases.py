"""Putting regions together into cases, so that nothing but the lesion tells which image holds it.

No background is used twice. A case's regions come all from one group or all from different groups,
so the lesion is never in the odd one out. Two things may return: a whole case, in conditions that are
other renderings of the same cases, and, where there would be too few cases, an absent region in a mirror.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.progress import track
from breastiq.base.seeds import generator
from breastiq.reading.backgrounds import SAME_BACKGROUND, Print, Prints, Shown
from breastiq.regions.sets import RegionSet

Case: TypeAlias = tuple[int, ...]
"""The index of a present region, then those of its absent rivals."""

MIRRORS: tuple[tuple[int, ...], ...] = ((), (-2, -1), (-2,), (-1,))
"""The axes along which a condition's images may be flipped."""

_SAMPLE = 20
_SAME_CASES = 0.5
_FEW_CASES = 30


class Composed(NamedTuple):
    """For each set, its cases and its place in `MIRRORS`."""

    cases: list[list[Case]]
    mirrors: list[int]


def compose_cases(
    sets: Sequence[RegionSet], alternatives: int, wanted: int, *, allow_repeats: bool, seed: int
) -> Composed:
    """Up to `wanted` cases for each set. Sets that share backgrounds take turns, and so share them out."""
    families: list[list[int]] = []
    for index, regions in enumerate(track(sets, "Comparing conditions")):
        kin = (family for family in families if all(_same_cases(regions, sets[other]) for other in family))
        if (family := next(kin, None)) is None:
            families.append(family := [])
        family.append(index)
    firsts = [sets[family[0]] for family in families]
    family_of = {index: number for number, family in enumerate(families) for index in family}
    rounds = min(wanted, max(len(regions.present) for regions in sets))

    def composed(mirrors: list[int]) -> Composed:
        shown = {mirror: Shown() for mirror in mirrors}
        makers = [
            iter(
                _Composer(regions, alternatives, {mirror: Shown()} if allow_repeats else shown, mirror, seed)
            )
            for regions, mirror in zip(firsts, mirrors, strict=True)
        ]
        turns = [[next(maker, None) for maker in makers] for _ in track(range(rounds), "Choosing cases")]
        own = [family_of[index] for index in range(len(sets))]
        return Composed(
            [[case for turn in turns if (case := turn[n])] for n in own], [mirrors[n] for n in own]
        )

    plain = composed([0] * len(families))
    if allow_repeats or _fewest(plain) >= min(rounds, _FEW_CASES) or not any(mirrors := _mirrors(firsts)):
        return plain
    return max(plain, composed(mirrors), key=_fewest)


def _fewest(composed: Composed) -> int:
    return min(map(len, composed.cases))


def _mirrors(sets: Sequence[RegionSet]) -> list[int]:
    """For each set, the mirror in which earlier sets showed the fewest of its absent regions."""
    samples: list[list[NDArray[np.float32]]] = [[] for _ in MIRRORS]
    mirrors = []
    for regions in sets:
        prints = Prints(regions.absent)
        own = np.array([prints[index] for index in range(min(len(regions.absent), _SAMPLE))])
        shared = [sum((own @ other.T > SAME_BACKGROUND).sum() for other in earlier) for earlier in samples]
        mirrors.append(shared.index(min(shared)))
        samples[mirrors[-1]].append(own)
    return mirrors


def _same_cases(first: RegionSet, second: RegionSet) -> bool:
    """Whether the sets show the same backgrounds, region for region, and never in the same pixels."""
    if (first.present_groups, first.absent_groups) != (second.present_groups, second.absent_groups):
        return False
    for one, other in ((first.absent, second.absent), (first.present, second.present)):
        sample = range(0, len(one), -(-len(one) // _SAMPLE))
        if any(np.array_equal(one[index], other[index]) for index in sample):
            return False
        prints = Prints(one[sample]), Prints(other[sample])
        if np.median([prints[0][index] @ prints[1][index] for index in range(len(sample))]) < _SAME_CASES:
            return False
    return True


def _by_group(groups: Sequence[str], rng: np.random.Generator) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for index in rng.permutation(len(groups)).tolist():
        members.setdefault(groups[index], []).append(index)
    return members


class _Composer:
    """The cases of one set, spread over as many groups as possible. `shown` is by mirror."""

    def __init__(
        self, regions: RegionSet, alternatives: int, shown: dict[int, Shown], mirror: int, seed: int
    ) -> None:
        self._regions, self._alternatives = regions, alternatives
        self._shown, self._in_any_mirror = shown[mirror], shown.values()
        self._present, self._absent = Prints(regions.present), Prints(regions.absent)
        rng = generator(seed, "cases")
        turns = zip_longest(*_by_group(regions.present_groups, rng).values())
        self._order = [index for turn in turns for index in turn if index is not None]
        self._unused = _by_group(regions.absent_groups, rng)
        self._ring = deque(self._unused)

    def __iter__(self) -> Iterator[Case]:
        waiting = []
        for index in self._order:
            group = self._regions.present_groups[index]
            enough = len(self._unused.get(group, ())) >= self._alternatives - 1
            if enough and (case := self._case(index, iter([group] * (self._alternatives - 1)))):
                yield case
            else:
                waiting.append(index)
        for index in waiting:
            if case := self._case(index, self._other_groups(self._regions.present_groups[index])):
                yield case

    def _other_groups(self, own: str) -> Iterator[str]:
        for _ in range(len(self._ring)):
            if self._unused[group := self._ring.popleft()]:
                self._ring.append(group)
                if group != own:
                    yield group

    def _case(self, present: int, groups: Iterator[str]) -> Case | None:
        """A case with one rival from each of `groups`, or None, which uses up nothing."""
        prints, rivals = [self._present[present]], []
        if any(prints[0] in shown for shown in self._in_any_mirror):
            return None
        for group in groups:
            if (rival := self._take(group, prints)) is not None:
                rivals.append(rival)
            if len(prints) == self._alternatives:
                for shown in self._in_any_mirror:
                    shown.add(prints if shown is self._shown else prints[:1])
                return (present, *rivals)
        for rival in rivals:
            self._unused[self._regions.absent_groups[rival]].append(rival)
        return None

    def _take(self, group: str, prints: list[Print]) -> int | None:
        """Remove from a group an absent region with a new background, and add its print to the case's."""
        unused = self._unused[group]
        for place in reversed(range(len(unused))):
            candidate = self._absent[unused[place]]
            if candidate in self._shown:
                del unused[place]
            elif all(candidate @ other <= SAME_BACKGROUND for other in prints):
                prints.append(candidate)
                return unused.pop(place)
        return None
