"""The simulated cases of a trial on disk, so that a run can resume and be analysed again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.base.files import atomic_writer, read_stored, write_text
from breastiq.base.threads import blocks
from breastiq.trial.design import SCANNERS_ONLY
from breastiq.trial.recipe import Recipe

FORMAT_VERSION = 1
CASES_PER_BATCH = 10
_MANIFEST = "cases.json"
_UNFINISHED = ".*.partial"
_CASE_FILES = (f"*-present-{'[0-9]' * 7}.npy", f"*-absent-{'[0-9]' * 7}.npy", _UNFINISHED)
_LABELS = {"name", "thread_safe"}


@dataclass(frozen=True)
class CaseSet:
    """Independent cases, all with a lesion or all without."""

    group: str
    present: bool
    count: int

    def batches(self) -> list["CaseBatch"]:
        return [
            CaseBatch(self.group, self.present, b.start, b.stop) for b in blocks(self.count, CASES_PER_BATCH)
        ]


# With scanners: what the lesion adds to the images of breasts that serve nothing else.
SIGNALS = CaseSet("signal", True, 10)


@dataclass(frozen=True)
class CaseBatch:
    """The unit of work, and one file of (image, case, row, column)."""

    group: str
    present: bool
    start: int
    stop: int

    @property
    def count(self) -> int:
        return self.stop - self.start

    @property
    def name(self) -> str:
        return f"{self.group}-{'present' if self.present else 'absent'}-{self.start:07d}.npy"


class CaseStore:
    """`folder/<digest>/`, where the digest is that of everything that determines the images.

    Counts, names and observers are no part of it, so changing them reuses the cases. A file takes its name
    only once it is whole.
    """

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self._design = recipe.design
        self._images = {present: recipe.design.image_count(present=present) for present in (True, False)}
        self._identity = _identity(recipe)
        self._layouts: dict[CaseBatch, tuple[int, int]] = {}
        self.folder = folder / sha256(json.dumps(self._identity, sort_keys=True).encode()).hexdigest()[:16]

    def others(self) -> list[Path]:
        """The folders of cases that were made with other settings."""
        return [
            path.parent for path in self.folder.parent.glob(f"*/{_MANIFEST}") if path.parent != self.folder
        ]

    def claim(self, *, overwrite: bool) -> None:
        """Refuse to go on beside cases of other settings, unless they are to be deleted afterwards."""
        for other in [] if overwrite else self.others():
            changes = "; ".join(list(_changes(_stored_identity(other / _MANIFEST), self._identity))[:3])
            raise InputError(
                f"{self.folder.parent} holds cases made with other settings ({changes}). Choose another "
                f"folder, or pass {spell('overwrite', True)} to delete those cases.",
                setting="overwrite",
            )
        if (self.folder / _MANIFEST).exists():
            _stored_identity(self.folder / _MANIFEST)
        for unfinished in self.folder.glob(_UNFINISHED):
            unfinished.unlink(missing_ok=True)

    def delete_others(self) -> None:
        for other in self.others():
            with suppress(OSError):  # The result is in place, and the next run finds what is left.
                _delete_cases(other)

    def clear(self) -> None:
        _delete_cases(self.folder)

    def holds(self, batch: CaseBatch) -> bool:
        """Whether the batch's file is there and whole. It may hold further cases."""
        try:
            images, cases, *region = self._open(batch).shape
        except (OSError, ValueError, EOFError):  # On Windows, mapping a short file is an OSError.
            return False
        return cases >= batch.count and (images, batch.count, *region) == self._shape(batch)

    def require_room(self, batches: list[CaseBatch]) -> None:
        needed = sum(4 * int(np.prod(self._shape(batch))) for batch in batches)
        existing = next(folder for folder in self.folder.resolve().parents if folder.exists())
        if needed > (free := shutil.disk_usage(existing).free):
            raise InputError(
                f"The cases need {needed / 1e9:,.3g} GB, and the disk of {self.folder.parent} has "
                f"{free / 1e9:,.3g} GB free. Use fewer cases or conditions, or another disk."
            )

    def write(self, batch: CaseBatch, images: NDArray[np.float32]) -> None:
        if not (manifest := self.folder / _MANIFEST).exists():
            write_text(manifest, json.dumps({"format_version": FORMAT_VERSION, **self._identity}, indent=1))
        with atomic_writer(self.folder / batch.name, durable=True) as file:
            np.save(file, np.ascontiguousarray(images, np.float32))
        self._layouts.clear()

    def case(self, batch: CaseBatch, number: int) -> NDArray[np.float32]:
        """Every image of one of a batch's cases."""
        return np.array(self._open(batch)[:, number])

    def regions(self, cases: CaseSet, image: int, planes: int = 1) -> NDArray[np.float32]:
        """One image of each case of a set, or a stack of `planes` from that one on."""
        side = self._design.region.pixels
        regions = np.empty((cases.count, planes, side, side), np.float32)
        for batch in cases.batches():
            start, stride = self._layout(batch)
            own = regions[batch.start : batch.stop]
            part = own[:, 0] if planes == 1 else np.empty((batch.count, side, side), np.float32)
            with (self.folder / batch.name).open("rb") as file:
                for plane in range(planes):
                    file.seek(start + (image + plane) * stride)
                    if file.readinto(part.data) != part.nbytes:
                        raise InputError(
                            f"{file.name} was cut short during the run. Run again to make it anew."
                        )
                    own[:, plane] = part  # NumPy skips a copy onto itself.
        return regions if planes > 1 else regions[:, 0]

    def _layout(self, batch: CaseBatch) -> tuple[int, int]:
        """Where a file's data start, and the bytes between its images. Headers are slow to parse."""
        if batch not in self._layouts:
            stored = self._open(batch)
            self._layouts[batch] = stored.offset, stored.strides[0]
        return self._layouts[batch]

    def _open(self, batch: CaseBatch) -> Any:
        return np.load(self.folder / batch.name, mmap_mode="r")

    def _shape(self, batch: CaseBatch) -> tuple[int, ...]:
        side = self._design.region.pixels
        return self._images[batch.present], batch.count, side, side


def _delete_cases(folder: Path) -> None:
    """Files that the user put among the cases stay. The manifest goes last, in case this is stopped."""
    for path in [*(path for name in _CASE_FILES for path in folder.glob(name)), folder / _MANIFEST]:
        path.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()


def _identity(recipe: Recipe) -> dict[str, Any]:
    """Of the ball, it holds only the ball's settings, as that of release 0.1.0 did."""
    unused = {} if recipe.design.scanners else SCANNERS_ONLY
    settings = recipe.design.model_dump(mode="json", exclude=unused.get(""))
    for kind, items in settings.items():
        if isinstance(items, list):
            left_out = _LABELS | unused.get(kind, set())
            settings[kind] = [{key: item[key] for key in item if key not in left_out} for item in items]
    for own in settings["reconstructions"]:
        if not own["sart"]:
            del own["sart"]
    if recipe.design.scanners:
        settings["systems"] = [[system.model_dump(mode="json") for system in own] for own in recipe.systems]
        settings["labels"] = [breast.digest for breast in recipe.labelled]
    scripts = {name: script.digest[:16] for name, script in recipe.scripts.items()}
    return {**settings, "scripts": scripts}


def _stored_identity(manifest: Path) -> dict[str, Any]:
    cure = "Delete its folder, and the cases are made again."
    stored = read_stored(manifest, FORMAT_VERSION, what="a record of cases", cure=cure)
    del stored["format_version"]
    return stored


def _changes(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{place} {key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{place.strip()}: {len(old)} before, {len(new)} now"
        else:
            for number, pair in enumerate(zip(old, new, strict=True), start=1):
                yield from _changes(*pair, f"{place} #{number}")
    elif old != new:
        yield f"{place.strip()}: {old} before, {new} now"
