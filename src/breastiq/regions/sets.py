"""Region sets: the one format in which regions with and without a lesion are exported.

A set is a folder with `present.npy`, `absent.npy`, the sidecar `regions.json` and, optionally,
`signal.npy`. The arrays are plain NumPy files with the case axis first.
"""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, ValidationError

from breastiq.base.errors import InputError
from breastiq.base.files import read_stored, write_text
from breastiq.base.frozen import Frozen
from breastiq.base.options import File
from breastiq.base.settings import describe
from breastiq.base.swap import Swap
from breastiq.images.catalog import read_header
from breastiq.images.pixels import spacing_pair

FORMAT_VERSION = 1
SIDECAR = "regions.json"
FILE_NAMES = ("present.npy", "absent.npy", "signal.npy", SIDECAR)

Attribute: TypeAlias = bool | int | float | str


@dataclass(frozen=True, init=False, eq=False)
class RegionSet:
    """Regions with and without a lesion, (n, rows, columns) or (n, planes, rows, columns).

    A group names the independent unit that a region came from: a woman, a scan or a simulated
    case. Equal labels mean the same unit in both classes; without labels, each region is its own.
    `window` is the (black, white) of the display in stored values, the same for every region;
    black above white inverts it. `signal` is a picture of the lesion, of one region's shape or one
    plane's. If regions overlap, readers see only their middle `shown_mm`, and `overlaps` names the
    strips that each present and then each absent region still shares, within this set or with another.
    """

    present: NDArray[Any] = field(repr=False)
    absent: NDArray[Any] = field(repr=False)
    pixel_mm: tuple[float, float]
    present_groups: tuple[str, ...] = field(repr=False)
    absent_groups: tuple[str, ...] = field(repr=False)
    condition: str
    attributes: dict[str, Attribute]
    signal: NDArray[Any] | None = field(repr=False)
    window: tuple[float, float]
    simulated: bool
    plane_mm: float | None
    shown_mm: float | None
    overlaps: tuple[tuple[str, ...], ...] = field(repr=False)

    def __init__(
        self,
        present: NDArray[Any],
        absent: NDArray[Any],
        pixel_mm: float | tuple[float, float],
        present_groups: Sequence[object] | NDArray[Any] | None = None,
        absent_groups: Sequence[object] | NDArray[Any] | None = None,
        *,
        condition: str = "regions",
        attributes: Mapping[str, Attribute] | None = None,
        signal: NDArray[Any] | None = None,
        window: tuple[float, float] | None = None,
        simulated: bool = False,
        plane_mm: float | None = None,
        shown_mm: float | None = None,
        overlaps: Sequence[Sequence[str]] = (),
    ) -> None:
        _check_shapes(present, absent, signal)
        if len(overlaps) not in (0, len(present) + len(absent)):
            raise InputError("Give overlaps for every present and absent region, or for none.")
        if (present_groups is None) != (absent_groups is None):
            raise InputError("Give groups for both the present and the absent regions, or for neither.")
        vars(self).update(
            present=present,
            absent=absent,
            pixel_mm=spacing_pair(pixel_mm),
            present_groups=_labels(present_groups, len(present), "present"),
            absent_groups=_labels(absent_groups, len(absent), "absent"),
            condition=condition,
            attributes={name: np.asarray(value).item() for name, value in (attributes or {}).items()},
            signal=signal,
            window=display_window(absent) if window is None else window,
            simulated=simulated,
            plane_mm=plane_mm,
            shown_mm=shown_mm,
            overlaps=tuple(map(tuple, overlaps)) if any(overlaps) else (),
        )

    def signal_picture(self) -> NDArray[Any]:
        """The signal if the set has one, or else the difference between the classes' means."""
        if self.signal is not None:
            return self.signal
        means = [stack.mean(axis=0, dtype=np.float64) for stack in (self.present, self.absent)]
        return np.asarray(means[0] - means[1])


class StackDescription(Frozen):
    """What a sidecar says of one stack. Its case axis is first."""

    pixel_mm: tuple[float, float]
    groups: tuple[str, ...]
    condition: str
    attributes: dict[str, Attribute]
    window: tuple[float, float]
    simulated: bool
    plane_mm: float | None


class _Sidecar(Frozen):
    format_version: int = FORMAT_VERSION
    condition: str
    attributes: dict[str, Attribute]
    simulated: bool
    pixel_mm: tuple[PositiveFloat, PositiveFloat]
    plane_mm: PositiveFloat | None = None
    window: tuple[float, float]
    region_shape: tuple[int, ...]
    has_signal: bool = False
    present_groups: tuple[str, ...]
    absent_groups: tuple[str, ...]
    shown_mm: PositiveFloat | None = None
    overlaps: tuple[tuple[str, ...], ...] = ()


def display_window(regions: NDArray[Any]) -> tuple[float, float]:
    """The (black, white) that shows nearly all values of a stack, with headroom for a lesion."""
    sample = regions[:: max(1, len(regions) // 200), ..., ::3, ::3]
    low, high = np.percentile(sample, [0.1, 99.9])
    margin = 0.1 * (high - low) or 0.5
    return float(low - margin), float(high + margin)


def write_region_set(folder: File, regions: RegionSet) -> None:
    """Write a set, replacing any that is there in one step."""
    shared = {name: value for name, value in vars(regions).items() if name in _Sidecar.model_fields}
    sidecar = _Sidecar(
        region_shape=regions.present.shape[1:], has_signal=regions.signal is not None, **shared
    )
    with Swap(Path(folder)) as swap:
        for name in ("present", "absent", "signal"):
            if (values := getattr(regions, name)) is not None:
                np.save(swap.new / f"{name}.npy", values, allow_pickle=False)
        unset = {name for name in ("shown_mm", "overlaps") if not shared[name]}
        write_text(swap.new / SIDECAR, sidecar.model_dump_json(indent=1, exclude=unset))
        with swap.switch(FILE_NAMES):
            pass


def read_region_set(folder: Path) -> RegionSet:
    """Read the set in `folder`. Its regions stay on disk until they are used."""
    sidecar = _read_sidecar(folder)
    return RegionSet(
        _open_stack(folder / "present.npy", sidecar),
        _open_stack(folder / "absent.npy", sidecar),
        signal=np.array(_open_array(folder / "signal.npy")) if sidecar.has_signal else None,
        **sidecar.model_dump(exclude={"format_version", "region_shape", "has_signal"}),
    )


def find_region_sets(folder: Path) -> list[Path]:
    """Every folder at or below `folder` that holds a set, in order of name."""
    found = (sidecar.parent for sidecar in folder.rglob(SIDECAR) if sidecar.exists())
    return sorted(one for one in found if "/.breastiq-" not in f"/{one.relative_to(folder).as_posix()}")


def describe_stack(path: Path) -> StackDescription | None:
    """What the sidecar beside `path` says of it, or None where it is not part of a set."""
    if path.name not in ("present.npy", "absent.npy") or not (path.parent / SIDECAR).is_file():
        return None
    sidecar = _read_sidecar(path.parent)
    _check_stack(path, read_header(path).shape, sidecar)
    return StackDescription(groups=getattr(sidecar, f"{path.stem}_groups"), **dict(sidecar))


def _check_shapes(present: NDArray[Any], absent: NDArray[Any], signal: NDArray[Any] | None) -> None:
    if (
        present.ndim not in (3, 4)
        or present.shape[1:] != absent.shape[1:]
        or 0 in (present.size, absent.size)
    ):
        raise InputError(
            f"Present regions of shape {present.shape} and absent regions of shape {absent.shape} are not "
            "a set. Both need cases first, then the same (rows, columns) or (planes, rows, columns)."
        )
    if signal is not None and signal.shape not in (present.shape[1:], present.shape[-2:]):
        raise InputError(f"A signal of shape {signal.shape} does not fit regions of {present.shape[1:]}.")


def _labels(groups: Sequence[object] | NDArray[Any] | None, count: int, name: str) -> tuple[str, ...]:
    if groups is None:
        return tuple(f"{name} {number}" for number in range(1, count + 1))
    if len(groups) != count:
        raise InputError(f"{len(groups)} groups for {count} {name} regions. Give one for each region.")
    return tuple(map(str, groups))


def _read_sidecar(folder: Path) -> _Sidecar:
    path = folder / SIDECAR
    try:
        stored = read_stored(path, FORMAT_VERSION, what="a region set", cure="Export the regions again.")
    except FileNotFoundError:
        raise InputError(
            f"no {SIDECAR}, so this is not a region set. Give a folder of regions exported by `insert`, "
            "`trial run` or `phantom score`.",
            file=folder,
        ) from None
    try:
        return _Sidecar.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{describe(error)} Export the regions again.", file=path) from None


def _open_array(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy raises every kind of error on a damaged header.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            raise MemoryError from error
        raise InputError(f"missing or damaged ({error}). Export the regions again.", file=path) from None


def _open_stack(path: Path, sidecar: _Sidecar) -> NDArray[Any]:
    stack = _open_array(path)
    _check_stack(path, stack.shape, sidecar)
    return stack


def _check_stack(path: Path, shape: tuple[int, ...], sidecar: _Sidecar) -> None:
    described = (len(getattr(sidecar, f"{path.stem}_groups")), *sidecar.region_shape)
    if shape != described:
        raise InputError(
            f"has shape {shape}, but the {SIDECAR} beside it describes {described}. Export the regions "
            "again, or move the changed stack to another folder.",
            file=path,
        )
