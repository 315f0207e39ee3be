"""Files of one slice each, joined into volumes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.images.arrays import StoredArray, plane_array
from breastiq.images.dicom.geometry import fallback_note, stack_planes
from breastiq.images.image_file import ImageFile, SlicePlace
from breastiq.images.limits import MAX_PLANES, check_count
from breastiq.images.problems import Skipped

Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def join_slices(files: Sequence[ImageFile]) -> tuple[list[ImageFile], list[Skipped]]:
    """`files` with each series of slices replaced by one volume, and what had to be refused."""
    groups = [part for group in grouped(files, _series) for part in _copies(group)]
    in_folder = Counter(location for group in groups for location in {file.location for file in group})
    images, skipped = [], []
    for group in groups:
        if len(group) == 1:
            images.append(group[0])
            continue
        alone = in_folder[group[0].location] == 1 and len({file.location for file in group}) == 1
        name = (alone and group[0].folder) or group[0].name
        distinct = grouped(group, lambda file: (file.header.sop_uid or file.name, file.place))
        for original, *copies in distinct:
            skipped += [
                Skipped(file=c.name, reason=f"a copy of {original.name}.", damaged=False) for c in copies
            ]
        try:
            images.append(_volume(name, [same[0] for same in distinct]))
        except InputError as error:
            skipped.append(Skipped.because(name, error))
    return images, skipped


def _place(file: ImageFile) -> SlicePlace:
    return cast(SlicePlace, file.place)


def _series(file: ImageFile) -> Hashable:
    if file.place is None:
        return file
    header = file.header
    normal = tuple(round(part, 2) for part in file.place.normal or ())
    return header.series_uid or file.location, header.side, header.view, header.special, normal


def _copies(group: list[ImageFile]) -> Iterator[list[ImageFile]]:
    """A series may be spread over folders. But if they hold the same slices, each is a volume."""
    folders = grouped(group, lambda file: file.location)
    places = [{file.place for file in folder} for folder in folders]
    repeated = len(set().union(*places)) < sum(map(len, places))
    yield from folders if repeated and any(len(folder) > 1 for folder in folders) else [group]


def _volume(name: str, slices: list[ImageFile]) -> ImageFile:
    check_count(name, len(slices), MAX_PLANES, "planes")
    check_same_shape(slices)
    slices, plane_mm, notes = _ordered(name, slices)
    if (expected := _place(slices[0]).expected or 0) > len(slices):
        notes.append(f"It has {len(slices)} of the {expected:g} slices that its acquisition made.")
    middle, spacings = slices[len(slices) // 2], [file.header.pixel_mm for file in slices]
    facts = {
        "file": name,
        "shape": (len(slices), *middle.header.shape),
        "plane_mm": plane_mm,
        "lossy": any(file.header.lossy for file in slices),
        "notes": (*middle.header.notes, *notes),
    }
    return replace(
        middle,
        header=middle.header.model_copy(update=facts),
        load=partial(stacked_array, name, slices),
        spacings=tuple(filter(None, spacings)) if all(spacings) else (),
        place=None,
    )


def _ordered(name: str, slices: list[ImageFile]) -> tuple[list[ImageFile], float | None, list[str]]:
    cure = "Copy or export the whole series again, one series a folder."
    if stacking := stack_planes([_place(file).height_mm for file in slices]):
        if stacking.fault:
            raise InputError(f"in this series of {len(slices)} slices, {stacking.fault}. {cure}", file=name)
        return [slices[index] for index in stacking.order], stacking.plane_mm, []
    plane_mm = slices[0].header.plane_mm
    if stacking := stack_planes([_place(file).number for file in slices]):
        if stacking.fault:
            raise InputError(f"the numbers of its {len(slices)} slices skip or repeat. {cure}", file=name)
        return [slices[i] for i in stacking.order], plane_mm, [fallback_note("order of number", plane_mm)]
    # Names such as UIDs would shuffle the planes, so only names that count up give an order.
    numbers = zip(
        *([float(n) for n in re.findall(r"[0-9]+", file.name)[::-1]] for file in slices), strict=False
    )
    for stacking in filter(None, map(stack_planes, numbers)):
        if not stacking.fault:
            return [slices[i] for i in stacking.order], plane_mm, [fallback_note("order of name", plane_mm)]
    if len(slices) == 1:
        return slices, plane_mm, []
    raise InputError(
        f"its {len(slices)} slices have no positions or numbers, and their names do not count up. Number "
        "the files in order, or export the series again.",
        file=name,
    )


def check_same_shape(files: Sequence[ImageFile]) -> None:
    usual, *others = sorted(grouped(files, lambda file: file.header.shape), key=len, reverse=True)
    if others:
        odd, sizes = others[0][0], [" x ".join(map(str, g[0].header.shape)) for g in (others[0], usual)]
        raise InputError(
            f"its shape is {sizes[0]}, and that of {usual[0].name} is {sizes[1]}. Images that are stacked "
            "need one shape: crop it or leave it out.",
            file=odd.name,
        )


def stacked_array(name: str, files: Sequence[ImageFile]) -> StoredArray:
    """2-D files of one shape as the planes of an array. Each is opened only when it is read."""
    first = files[0].array()
    # Each slice has its own rescale, so only some of a series may need fractions.
    rescaled = any(file.place and file.place.rescaled for file in files)
    dtype = np.dtype(np.float32) if rescaled else first.dtype

    def read_plane(number: int, rows: range) -> NDArray[Any]:
        values = files[number].array().read(rows)
        if values.dtype != dtype and not rescaled:
            raise InputError(
                f"holds {values.dtype} values, and {files[0].name} holds {dtype}. Save them all at one "
                "depth.",
                file=files[number].name,
            )
        return values

    return plane_array(name, (len(files), *first.shape), dtype, read_plane, windowed=first.windowed)
