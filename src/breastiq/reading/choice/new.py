"""Making a forced-choice or rating study from region sets."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.base.progress import track
from breastiq.base.seeds import generator
from breastiq.base.threads import thread_imap
from breastiq.reading.choice.pictures import lesion_radius, signal_picture, write_pictures
from breastiq.reading.choice.plan import DealtCases, deal_cases
from breastiq.reading.design import (
    MAX_CONDITIONS,
    ChoiceCondition,
    ChoiceSettings,
    Item,
    RatingSettings,
    ReadingDesign,
)
from breastiq.reading.study import save_study
from breastiq.regions.sets import RegionSet

# A click is right at least this near, however small the lesion.
_LEAST_RADIUS_PX = 3.0


def make_region_study(
    sets: Mapping[str, RegionSet],
    folder: Path,
    readers: Sequence[str],
    settings: ChoiceSettings,
    rating: RatingSettings,
    seed: int,
) -> tuple[ReadingDesign, list[str]]:
    """Write a study of `sets`, given by the names of their folders. Returns its design and warnings."""
    if len(sets) > MAX_CONDITIONS:
        raise InputError(
            f"{len(sets)} region sets: a study holds at most {MAX_CONDITIONS}. Give fewer folders."
        )
    rating = _implied(rating, settings)
    names = [regions.condition.casefold() for regions in sets.values()]
    named = {
        regions.condition + (f" ({source})" if names.count(regions.condition.casefold()) > 1 else ""): regions
        for source, regions in sets.items()
    }
    dealt, warnings = deal_cases(named, len(readers), settings, seed, rated=rating.rating)
    parts = []
    for (name, regions), cases in zip(named.items(), dealt, strict=True):
        condition = _condition(name, regions, cases)
        signal = signal_picture(regions, condition, warnings)
        if rating.localise:
            condition = _off_centre(condition, regions, signal, rating.radius_mm, seed)
            warnings += _lucky_clicks(condition)
        parts.append((regions, condition, signal))
        if abs(regions.pixel_mm[0] / regions.pixel_mm[1] - 1) > 0.01:
            warnings.append(f"{name}: the pixels are not square, and are shown as if they were.")
    jobs = thread_imap(lambda index: write_pictures(folder, index, *parts[index]), range(len(parts)))
    secret = "".join(track(jobs, "Writing pictures", len(sets)))
    design = ReadingDesign(
        kind="rating" if rating.rating else "forced-choice",
        seed=seed,
        inputs=tuple(sets),
        choice=settings,
        rating=rating,
        conditions=tuple(condition for _, condition, _ in parts),
    )
    # The streams depend on the pictures too, so that knowing the seed does not give the placements.
    items = {
        name: _items(design, [one.tests[number] for one in dealt], generator(seed, "order", name, secret))
        for number, name in enumerate(readers)
    }
    if idle := [name for name, own in items.items() if not own]:
        raise InputError(f"The regions leave no trial for {', '.join(idle)}. Export more.")
    save_study(folder, design, items)
    return design, warnings


def _implied(rating: RatingSettings, settings: ChoiceSettings) -> RatingSettings:
    if rating == RatingSettings() and "scale" not in rating.model_fields_set:
        return rating
    localise = rating.localise or rating.radius_mm is not None
    if settings.alternatives != ChoiceSettings().alternatives:
        raise InputError(
            f"A rating study shows one image. Leave out {spell('alternatives')}.", setting="alternatives"
        )
    if settings.cross and localise:
        raise InputError(
            f"The lesion is not at the centre. Leave out {spell('cross', True)}.", setting="cross"
        )
    return rating.model_copy(update={"rating": True, "localise": localise})


def _condition(name: str, regions: RegionSet, dealt: DealtCases) -> ChoiceCondition:
    planes, *sides = (1, *regions.present.shape[1:])[-3:]
    if regions.shown_mm:  # Both edges lose as much, so that the lesion stays at the centre.
        spare = np.ceil((sides - np.divide(regions.shown_mm, regions.pixel_mm)) / 2 - 1e-6).clip(0)
        sides = np.maximum(sides - 2 * spare.astype(int), 1).tolist()
    return ChoiceCondition(
        name=name,
        attributes=regions.attributes,
        shape=(planes, sides[0], sides[1]),
        simulated=regions.simulated,
        training=dealt.training,
        trials=max(map(len, dealt.tests)),
        units=tuple(regions.present_groups[case[0]] for case in dealt.cases),
        rival_units=tuple(regions.absent_groups[case[1]] for case in dealt.cases),
        regions=tuple(dealt.cases),
        pixel_mm=regions.pixel_mm,
    )


def _off_centre(
    condition: ChoiceCondition,
    regions: RegionSet,
    signal: NDArray[np.uint8],
    radius_mm: float | None,
    seed: int,
) -> ChoiceCondition:
    """Sets have the lesion at the centre. Show the crop that lets it lie anywhere, and whole."""
    lesion = max(lesion_radius(signal), _LEAST_RADIUS_PX)
    radius = radius_mm / regions.pixel_mm[1] if radius_mm else lesion
    full = np.array(condition.shape[1:])
    room = (full / 2 - lesion).astype(int) // 2 * 2
    if room.min() < 2 * radius:
        raise InputError(
            f"the regions are too small to hide a place of {radius * regions.pixel_mm[1]:.2g} mm radius: a "
            "click at the centre would often be right. Export larger ones, or give a smaller "
            f"{spell('radius_mm')}.",
            file=condition.name,
            setting="radius_mm",
        )
    secret = blake2b(regions.present[0].tobytes(), digest_size=16).hexdigest()
    corners = generator(seed, "places", condition.name, secret).integers(
        room + 1, size=(len(condition.regions), 2)
    )
    return condition.model_copy(
        update={
            "shape": (condition.shape[0], *(full - room).tolist()),
            "places": tuple(map(tuple, (full / 2 - corners).tolist())),
            "radius_mm": radius * regions.pixel_mm[1],
        }
    )


def _lucky_clicks(condition: ChoiceCondition) -> list[str]:
    offsets_mm = (np.array(condition.places) - np.divide(condition.shape[1:], 2)) * condition.pixel_mm
    lucky = np.mean(np.hypot(*offsets_mm.T) <= condition.radius_mm)
    text = f"a click at the centre finds {lucky:.0%} of the lesions. Larger regions would hide them better."
    return [f"{condition.name}: {text}"] if lucky > 0.25 else []


def _items(design: ReadingDesign, tests: Sequence[Sequence[int]], rng: np.random.Generator) -> list[Item]:
    """A reader's trials, one condition after another."""
    items: list[Item] = []
    for index in rng.permutation(len(design.conditions)).tolist():
        for cases in (range(design.conditions[index].training), tests[index]) if tests[index] else ():
            if design.kind == "rating":
                block = [Item(index, case, (image,)) for case in cases for image in (0, 1)]
            else:
                count = design.choice.alternatives
                block = [Item(index, case, tuple(rng.permutation(count).tolist())) for case in cases]
            items += [block[place] for place in rng.permutation(len(block))]
    return items
