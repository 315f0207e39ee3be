"""The two stacks of regions that an observer reads, with their spacing and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.detectability.observation.group_table import read_groups
from breastiq.detectability.observation.grouping import units_of, with_shared_backgrounds_grouped
from breastiq.detectability.observation.victre import open_victre
from breastiq.images.pixels import Spacing, spacing_pair, spacing_triple
from breastiq.images.stacks import Stack, check_same_regions, open_stack
from breastiq.regions.sets import SIDECAR, describe_stack, read_region_set
from breastiq.stats.scores import Floats, Labels, Units

Source: TypeAlias = str | PathLike[str] | NDArray[Any] | Stack
Groups: TypeAlias = str | PathLike[str] | tuple[Labels, Labels]


@dataclass(frozen=True, eq=False)
class RegionStacks:
    """Regions with and without the lesion. `pixel_mm` has a plane spacing first if one is known.

    `centred` says that the lesion is known to lie at the middle, as in a region set, and `signal` is that
    set's picture of it. `stated` are the groups as they were given, if they group anything.
    `one_group_each` says that a class is a single group, of which the other class has nothing.
    `tangled` says that the regions overlap in chains, too long to be kept in groups.
    `folder` is the name of a region set's own.
    """

    name: str
    present: Stack
    absent: Stack
    pixel_mm: tuple[float, ...] | None = None
    present_groups: Labels | None = None
    absent_groups: Labels | None = None
    window: tuple[float, float] | None = None
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    centred: bool = False
    signal: Floats | None = None
    stated: Units | None = None
    one_group_each: bool = False
    tangled: bool = False
    folder: str = ""

    @property
    def inputs(self) -> tuple[str, str]:
        return self.present.name, self.absent.name


def open_condition(
    present: Source,
    absent: Source | None = None,
    *,
    groups: Groups | None = None,
    columns: Sequence[str] = (),
    pixel_mm: Spacing | None = None,
    plane_mm: float | None = None,
    case_axis: str | None = None,
) -> RegionStacks:
    """Open two stacks, a region set's folder, or VICTRE's ROIs.h5. Arguments override what the files say.

    `groups` is a table (see `read_groups`), or the labels of the present and of the absent regions.
    """
    named = present if isinstance(present, str | PathLike) and absent is None else None
    if named and not (Path(named) / SIDECAR).is_file() and (victre := open_victre(named)):
        present, absent = (Stack.of(own, victre.name) for own in victre.regions)
        groups = groups or victre.groups
    if absent is None:
        if not isinstance(present, str | PathLike) or not (Path(present) / SIDECAR).is_file():
            raise InputError(
                f"Give the regions with the lesion and those without, or one folder that holds a {SIDECAR}. "
                "Name arrays within a file as in data.mat:present data.mat:absent."
            )
        present, absent = Path(present) / "present.npy", Path(present) / "absent.npy"
    sidecars = [describe_stack(Path(s)) if isinstance(s, str | PathLike) else None for s in (present, absent)]
    stacks = [
        _open(source, name, "first" if sidecar else case_axis)
        for source, name, sidecar in zip((present, absent), ("present", "absent"), sidecars, strict=True)
    ]
    check_same_regions(*stacks)
    if pixel_mm is None:
        pixel_mm = _shared_spacing(
            stacks, [(s or stack).pixel_mm for s, stack in zip(sidecars, stacks, strict=True)]
        )
    described = sidecars[0] or sidecars[1]
    plane_mm = described.plane_mm if plane_mm is None and described else plane_mm
    spacing: tuple[float, ...] | None = None if pixel_mm is None else spacing_pair(pixel_mm)
    if spacing and plane_mm is not None and stacks[0].ndim == 4:
        spacing = spacing_triple((plane_mm, *spacing))
    labels: list[Labels | None] = [sidecar.groups if sidecar else None for sidecar in sidecars]
    notes: list[str] = []
    if isinstance(groups, str | PathLike):
        labels = list(read_groups(Path(groups), len(stacks[0]), len(stacks[1]), columns, notes))
    elif groups is not None:
        labels = list(groups)
    condition = RegionStacks(
        described.condition if described else stacks[0].name,
        stacks[0],
        stacks[1],
        spacing,
        labels[0],
        labels[1],
        window=described.window if described else None,
        simulated=any(sidecar.simulated for sidecar in sidecars if sidecar),
        warnings=tuple(notes),
        centred=sidecars[0] is not None,
        folder=Path(str(present)).resolve().parent.name if sidecars[0] else "",
        signal=_signal_beside(present) if sidecars[0] else None,
    )
    return _with_checked_groups(condition)


def _open(source: Source, name: str, case_axis: str | None) -> Stack:
    if isinstance(source, Stack):
        return source
    if isinstance(source, str | PathLike):
        return open_stack(Path(source), case_axis=case_axis)
    return Stack.of(source, name, case_axis=case_axis)


def _shared_spacing(stacks: list[Stack], spacings: list[tuple[float, float] | None]) -> Spacing | None:
    if spacings[0] and spacings[1] and not np.allclose(spacings[0], spacings[1], rtol=1e-3):
        raise InputError(
            f"{stacks[0].name} has pixels of {spacings[0]} mm, and {stacks[1].name} of {spacings[1]}. "
            "Cut both classes from images of one spacing."
        )
    return spacings[0] or spacings[1]


def _signal_beside(present: Any) -> Floats | None:
    signal = read_region_set(Path(present).parent).signal
    usable = signal is not None and np.isfinite(signal).all() and np.ptp(signal) > 0
    return np.asarray(signal, np.float64) if usable else None


def _with_checked_groups(condition: RegionStacks) -> RegionStacks:
    units = units_of(condition)
    labels = [
        set() if given is None else set(np.asarray(given).astype(str).tolist())
        for given in (condition.present_groups, condition.absent_groups)
    ]
    grouped = with_shared_backgrounds_grouped(replace(condition, stated=units if units.grouped else None))
    if not any(len(own) == 1 for own in labels):
        return grouped
    note = (
        "A class comes from one group, so its regions are taken as independent. "
        "The result speaks for that image alone."
    )
    joined = units_of(grouped)
    apart = not (labels[0] & labels[1] or np.isin(joined.present, joined.absent).any())
    return replace(grouped, warnings=(note, *grouped.warnings), one_group_each=apart)
