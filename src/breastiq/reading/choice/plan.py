"""Dealing cases to readers, so that nobody meets a background twice.

A reader who recognises tissue can tell from that alone whether it holds the lesion: it was a rival before, or
it showed the lesion plainly in an easier condition. So conditions on the same backgrounds share them out.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from breastiq.base.errors import InputError, spell
from breastiq.base.progress import track
from breastiq.reading.choice.cases import ComposedCase, Composer, KnownBackgrounds
from breastiq.reading.design import HAN_TRAINING, HAN_TRIALS, ChoiceSettings
from breastiq.regions.sets import RegionSet


class DealtCases(NamedTuple):
    """A condition's cases, of which the first `training` are everyone's, and each reader's test cases."""

    cases: list[tuple[int, ...]]
    training: int
    tests: list[list[int]]


class _Pool:
    """A set's cases, composed as they are needed."""

    def __init__(self, cases: Iterator[ComposedCase], scope: int) -> None:
        self.cases: list[ComposedCase] = []
        self._more, self._scope = cases, scope

    def numbers(self) -> Iterator[int]:
        number = 0
        while number < len(self.cases) or self._grow():
            yield number
            number += 1

    def _grow(self) -> bool:
        if case := next(self._more, None):
            self.cases.append(case)
        return case is not None

    def take(self, numbers: Iterator[int], seen: set[tuple[int, int]]) -> int | None:
        """The first of `numbers` that shows nothing `seen`, to which it is added."""
        for number in numbers:
            shown = {(self._scope, background) for background in self.cases[number].backgrounds}
            if seen.isdisjoint(shown):
                seen |= shown
                return number
        return None


def deal_cases(
    sets: Mapping[str, RegionSet], readers: int, settings: ChoiceSettings, seed: int, *, rated: bool = False
) -> tuple[list[DealtCases], list[str]]:
    """The cases of each named set, and warnings. A `rated` case is two trials, one for each image."""
    each, backgrounds = 1 + rated, KnownBackgrounds()
    for name in ("trials", "training"):
        if (getattr(settings, name) or 0) % each:
            raise InputError(f"Half the images hold a lesion, so {spell(name)} must be even.", setting=name)
    pools = [
        _Pool(
            iter(Composer(regions, 2 if rated else settings.alternatives, backgrounds, seed)),
            index * settings.allow_repeats,
        )
        for index, regions in enumerate(sets.values())
    ]
    trials, own = (settings.trials or HAN_TRIALS) // each, settings.cases == "own"
    training = (HAN_TRAINING if settings.training is None else settings.training) // each
    tested = trials * (readers if own else 1)
    supply = [len(hand) for hand in _hand(pools, [training + tested] * len(pools), set())]
    if settings.training is not None:
        counts = [training] * len(pools)
    elif settings.trials:
        counts = [max(count - tested, 0) for count in supply]
    else:
        counts = [count * training // (training + tested) for count in supply]
    seen: set[tuple[int, int]] = set()
    taught = _hand(pools, counts, seen)
    tests = [_hand(pools, [trials] * len(pools), set(seen))] * readers
    if own:
        tests = _own_hands(pools, trials, seen, readers)
    elif settings.cases is None and not settings.trials:
        # A set without a picture of its signal needs untested regions to make one from.
        few = [
            len(hand) < trials and s.signal is not None
            for hand, s in zip(tests[0], sets.values(), strict=True)
        ]
        tests = _hands_in_turn(pools, trials, seen, readers, few) if any(few) else tests
    dealt = []
    for index, (name, pool) in enumerate(zip(sets, pools, strict=True)):
        hands = [hands[index] for hands in tests]
        needed = trials if settings.trials else 1
        given = min(map(len, hands)) if settings.trials or own else max(map(len, hands))
        if given < needed or len(taught[index]) < counts[index]:
            total = counts[index] + needed * (readers if own else 1)
            raise _too_few(name, each * supply[index], each * total, settings)
        numbers = {n: place for place, n in enumerate(dict.fromkeys(chain(taught[index], *hands)))}
        cases = [pool.cases[number].regions for number in numbers]
        dealt.append(DealtCases(cases, counts[index], [[numbers[n] for n in hand] for hand in hands]))
    return dealt, _shortage(dealt, pools, trials, each, settings)


def _hand(
    pools: Sequence[_Pool],
    wanted: Sequence[int],
    seen: set[tuple[int, int]],
    orders: Sequence[Iterator[int]] | None = None,
    turns: Sequence[int] = (),
) -> list[list[int]]:
    """One reader's cases. The conditions take turns, and each takes its cases in its own order."""
    orders = orders or [pool.numbers() for pool in pools]
    hands: list[list[int]] = [[] for _ in pools]
    for count in track(range(max(wanted)), "Choosing cases") if not turns else range(max(wanted)):
        for index in turns or range(len(pools)):
            if count < wanted[index] and (number := pools[index].take(orders[index], seen)) is not None:
                hands[index].append(number)
    return hands


def _hands_in_turn(
    pools: Sequence[_Pool], trials: int, seen: set[tuple[int, int]], readers: int, few: Sequence[bool]
) -> list[list[list[int]]]:
    """Where cases are `few`, each reader gets the least read, so that together they cover them all."""
    read, hands = [Counter[int]() for _ in pools], []
    for _ in range(readers):
        orders = [
            iter(sorted(pool.numbers(), key=counts.__getitem__)) if short else pool.numbers()
            for pool, counts, short in zip(pools, read, few, strict=True)
        ]
        turns = sorted(range(len(pools)), key=lambda index: read[index].total())
        hands.append(_hand(pools, [trials] * len(pools), set(seen), orders, turns))
        for counts, hand in zip(read, hands[-1], strict=True):
            counts.update(hand)
    return hands


def _own_hands(
    pools: Sequence[_Pool], trials: int, seen: set[tuple[int, int]], readers: int
) -> list[list[list[int]]]:
    """No test case goes to two readers, and all get equally many."""
    shared = _hand(pools, [trials * readers] * len(pools), set(seen))
    return [[hand[reader::readers][: len(hand) // readers] for hand in shared] for reader in range(readers)]


def _too_few(name: str, supply: int, needed: int, settings: ChoiceSettings) -> InputError:
    own = ", since each reader has their own" if settings.cases == "own" else ""
    return InputError(
        f"the regions make {supply} trials, and {needed} are needed{own}. No reader sees a background twice. "
        "Export more, give fewer sets, ask for fewer trials, or let conditions share backgrounds with "
        f"{spell('allow_repeats', True)}.",
        file=name,
        setting="allow_repeats",
    )


def _shortage(
    dealt: Sequence[DealtCases], pools: Sequence[_Pool], trials: int, each: int, settings: ChoiceSettings
) -> list[str]:
    owners = Counter(n for pool in pools for n in set().union(*(case.backgrounds for case in pool.cases)))
    shared = max(owners.values()) > 1
    if settings.allow_repeats and shared:
        return ["Backgrounds return in other conditions. A reader who recognises one may know the answer."]
    fewest = min(len(hand) for one in dealt for hand in one.tests)
    if fewest == trials:
        return []
    if not shared:
        return [f"The regions allow as few as {each * fewest} test trials."]
    turns = settings.cases is None and any(len({*map(frozenset, one.tests)}) > 1 for one in dealt)
    return [
        "The conditions share their backgrounds, and no reader sees one twice, so "
        + (f"a reader gets as few as {each * fewest} test trials of a condition. " if fewest else "")
        + ("the conditions are shared among the readers. " if not fewest else "")
        + ("Readers get different cases, to cover as many as they can. " if turns else "")
        + f"For more trials, give fewer sets or more regions, or see {spell('allow_repeats', True)}."
    ]
