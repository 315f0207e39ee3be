"""What a job writes: claimed before the work, written out of sight, and swapped in whole or not at all.

A hidden record in each folder lists what each kind of job wrote there. Only a file that is on it, unchanged,
is ever deleted or replaced.
"""

import json
import shutil
import time
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from warnings import warn

from breastiq.base.errors import InputError, spell
from breastiq.base.files import read_stored, write_text
from breastiq.base.options import OUTPUT, File, Option
from breastiq.base.results import Result
from breastiq.base.rows import write_csv
from breastiq.base.swap import NO_ROOM, Swap, inside

Held = TypeVar("Held")

FORMAT_VERSION = 2
RECORD, RESULT, REPORT = ".breastiq-files.json", "result.json", "report.html"
_NEARLY_FULL_BYTES = 1 << 30


@dataclass
class _Claim:
    """The files of one kind of job in one folder. Stored records name the kind, so it never changes."""

    kind: str
    patterns: Sequence[str]
    overwrite: bool
    names: list[str] = field(default_factory=list)


class _Folder:
    """A claimed folder and its record: by kind of job, each file's size, modification time and CRC."""

    def __init__(self, shown: Path, swap: Swap, inputs: Container[object]) -> None:
        self.shown, self.path, self.swap, self._inputs = shown, shown.resolve(), swap, inputs
        self.stage = swap.new / self.path.relative_to(swap.folder)
        self.claims: list[_Claim] = []
        self._version, self._record = 0, dict[str, dict[str, list[int]]]()
        if (path := shown / RECORD).is_file():
            cure = "Delete it, or choose another folder."
            stored = read_stored(path, FORMAT_VERSION, what="a record of files", cure=cure)
            try:
                self._version = stored["format_version"]
                for kind, files in stored["jobs"].items():
                    self._record[kind] = {n: [a, b, *crc] for n, (a, b, *crc) in files.items()}
            except (ValueError, TypeError, KeyError, AttributeError):
                raise InputError(f"{path} is damaged. {cure}") from None

    def claim(self, claim: _Claim) -> None:
        """Refuse now what is sure to be refused after the work."""
        self.claims.append(claim)
        for name in self._matching(claim):
            if name in claim.patterns:
                self._require_way(name, claim)
            require_overwrite(self.shown / name, claim.overwrite)

    def plan(self, warnings: list[str]) -> list[Path]:
        """Stage the new record, and return every file that changes."""
        new = {name: claim for claim in self.claims for name in claim.names}
        going = {name: self._require_way(name, claim) for name, claim in new.items()}
        # Another command's tables stay, since they may be this one's input.
        left = {name for files in self._record.values() for name in files if name.endswith(".csv")}
        left = left if RESULT in new else set()
        for claim in (claim for claim in self.claims if claim.overwrite):
            for name in {*self._record.get(claim.kind, ()), *self._matching(claim)} - new.keys():
                owner = self._owner(name, claim)
                if owner == "unknown" or (owner == "job" and name in self._record.get(claim.kind, ())):
                    going[name] = owner
                    _refuse_input(self.shown / name, self._inputs)
                else:
                    left.add(name)
        if unknown := sorted(name for name, owner in going.items() if owner == "unknown"):
            aside = f".breastiq-replaced-{time.strftime('%Y%m%d-%H%M%S')}"
            for name in unknown:
                (copy := self.stage / aside / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.path / name, copy)
                going[f"{aside}/{name}"] = None
            warnings.append(
                f"Nothing shows whether you had edited {_listed(unknown)}, so the earlier files were moved "
                f"to {self.shown / aside}. Delete that folder if you had not."
            )
        if others := sorted(name for name in left - going.keys() if (self.path / name).is_file()):
            warnings.append(f"Not from this run, and left in {self.path.name}: {_listed(others)}.")
        if not going:
            return []
        record = {
            kind: {
                name: stamp
                for name, stamp in files.items()
                if name not in going and (self.path / name).exists()
            }
            for kind, files in self._record.items()
        }
        for name, claim in new.items():
            status = (self.stage / name).stat()
            record.setdefault(claim.kind, {})[name] = [
                status.st_size,
                status.st_mtime_ns,
                _crc(self.stage / name),
            ]
        stored = {"format_version": FORMAT_VERSION, "jobs": {k: v for k, v in record.items() if v}}
        write_text(self.stage / RECORD, json.dumps(stored, sort_keys=True))
        return [self.path / name for name in (*going, RECORD)]

    def _matching(self, claim: _Claim) -> list[str]:
        found = (
            path.relative_to(self.path) for pattern in claim.patterns for path in self.path.glob(pattern)
        )
        return sorted(path.as_posix() for path in found if not path.parts[0].startswith("."))

    def _owner(self, name: str, claim: _Claim) -> Literal["job", "user", "unknown"] | None:
        path = self.path / name
        if not inside(self.path, name) or path.is_symlink() or path.is_dir():
            return "user"
        if not path.exists():
            return None
        status = path.stat()
        stamps = [files[name] for files in self._record.values() if name in files]
        sized = [stamp for stamp in stamps if stamp[0] == status.st_size]
        # A copy of a folder has other times.
        if any(stamp[1] == status.st_mtime_ns or stamp[2:] == [_crc(path)] for stamp in sized):
            return "job"
        if stamps:
            return "unknown" if any(len(stamp) < 3 for stamp in sized) else "user"
        # Version 1 listed every table but not every other file, and a copy may have lost its record.
        if self._version > 1 or claim.kind in self._record or (self._record and name.endswith(".csv")):
            return "user"
        return "unknown" if self._record or name == REPORT or (self.path / RESULT).exists() else "user"

    def _require_way(self, name: str, claim: _Claim) -> str | None:
        owner, path = self._owner(name, claim), self.shown / name
        if owner:
            _refuse_input(path, self._inputs)
        if owner == "user":
            edited = any(name in files for files in self._record.values())
            cause = "has been edited since breastiq wrote it" if edited else "is no earlier result"
            if not inside(self.path, name):
                path, cause = path.parent, "is reached through a link"
            raise InputError(f"{path} {cause}, so it is not replaced. Rename it, or choose another folder.")
        require_overwrite(path, claim.overwrite)
        return owner


class Output:
    """All that one run of a job writes. Nothing shows until `commit`. `path` is the job's `out`, or None."""

    def __init__(self, path: File | None, overwrite: bool, stack: ExitStack) -> None:
        self.path: Any = None if path is None else Path(path)
        self.overwrite, self._inputs = overwrite, set[object]()
        self._stack, self._held = stack, stack.enter_context(ExitStack())
        self._swaps: list[Swap] = []
        self._folders: dict[Path, _Folder] = {}
        self._files: list[Path] = []
        self._result: _Claim | None = None
        self.afterwards: list[Callable[[], None]] = []
        """Tidying that must wait until the new files are in place."""

    def reads(self, paths: Iterable[Path]) -> None:
        """Refuse to replace or delete these. The paths among a job's arguments are known already."""
        self._inputs.update(filter(None, map(_identity, paths)))

    def lock(self, folder: File | None = None) -> None:
        """Keep other runs out of `folder`, by default `path`, which the job will write in by itself."""
        self._folder(folder)

    def folder(self, kind: str, patterns: Sequence[str], folder: File | None = None) -> Path:
        """Claim the files that match the glob `patterns` in `folder`, by default `path`.

        Returns where to write them. With `overwrite`, those that a job of this `kind` wrote earlier will go.
        """
        claimed = self._folder(folder)
        claimed.claim(_Claim(kind, patterns, self.overwrite))
        claimed.stage.mkdir(parents=True, exist_ok=True)
        return claimed.stage

    def file(self, path: File, what: str, is_one: Callable[[Path], object]) -> Path:
        """Claim one file, and return where to write it. It replaces only a file that `is_one` of `what`."""
        path = Path(path)
        real, swap, replaceable = path.parent.resolve() / path.name, self._swap(path.parent, path.name), False
        _refuse_input(path, self._inputs)
        with suppress(InputError):
            replaceable = not path.is_symlink() and (
                not path.exists() or bool(path.is_file() and is_one(path))
            )
        if not replaceable:
            raise InputError(f"{path} is no {what}, so it is not replaced. Choose another name.")
        require_overwrite(path, self.overwrite)
        self._files.append(real)
        return swap.new / real.relative_to(swap.folder)

    def claim_result(self) -> None:
        """Have `commit` write the result's JSON, tables and report into `path`."""
        self._result = _Claim("", (RESULT, REPORT), self.overwrite)
        self._folder(None).claim(self._result)

    def hold(self, transaction: AbstractContextManager[Held]) -> Held:
        """Enter a transaction that ends once the files are in place. If either fails, both are undone."""
        return self._held.enter_context(transaction)

    def commit(self, result: Result | None = None) -> list[str]:
        """Swap everything in. Returns warnings of other files that lie beside it."""
        if self._result and result:
            self._write(result, self._result)
        changed, warnings = list(self._files), list[str]()
        # A staged file belongs to the innermost folder: to its result, or else to its other claim.
        for folder in sorted(self._folders.values(), key=lambda folder: folder.path, reverse=True):
            taken = {*changed, *(folder.path / name for claim in folder.claims for name in claim.names)}
            for path in sorted(path for path in folder.stage.rglob("*") if path.is_file()):
                if folder.path / (name := path.relative_to(folder.stage).as_posix()) not in taken:
                    next(claim for claim in folder.claims if claim is not self._result).names.append(name)
            changed += folder.plan(warnings)
        with ExitStack() as switches:
            for swap in self._swaps:
                own = [path for path in changed if self._swap_of(path) is swap]
                switches.enter_context(swap.switch(path.relative_to(swap.folder).as_posix() for path in own))
            self._held.close()
        for tidy in self.afterwards:
            tidy()
        return warnings

    def disk_is_full(self) -> bool:
        """NumPy reports a short write without its cause."""
        return any(shutil.disk_usage(swap.folder).free < _NEARLY_FULL_BYTES for swap in self._swaps)

    def _write(self, result: Result, claim: _Claim) -> None:
        # By name, since reports lie above the jobs and load Matplotlib.
        reports, stage = import_module("breastiq.report.catalogue"), self._folder(None).stage
        tables = {f"{name}.csv": rows for name, rows in result.tables().items()}
        claim.kind, claim.names = f"result: {reports.report_name(result)}", [RESULT, REPORT, *tables]
        write_text(stage / RESULT, result.model_dump_json(indent=2))
        for name, rows in tables.items():
            write_csv(stage / name, rows)
        try:
            page = reports.result_page(result)
        except Exception as error:  # No figure may lose a result.
            warn(f"The report could not be drawn, so it has the summary alone: {error!r}", stacklevel=1)
            page = reports.summary_page(result)
        write_text(stage / REPORT, page)

    def _folder(self, folder: File | None) -> _Folder:
        shown = Path(folder or self.path)
        if shown.resolve() not in self._folders:
            self._folders[shown.resolve()] = _Folder(shown, self._swap(shown), self._inputs)
        return self._folders[shown.resolve()]

    def _swap(self, folder: Path, name: str = "") -> Swap:
        """What lies within a claimed folder changes in the same step."""
        if not (swap := self._swap_of(folder.resolve() / name)):
            self._swaps.append(swap := self._stack.enter_context(Swap(folder, name)))
        return swap

    def _swap_of(self, path: Path) -> Swap | None:
        return next((swap for swap in self._swaps if path.is_relative_to(swap.claimed)), None)


@contextmanager
def writing(path: File | None, *, overwrite: bool) -> Iterator[Output]:
    """An `Output`. What the block has not committed is discarded."""
    with ExitStack() as stack:
        try:
            yield (output := Output(path, overwrite, stack))
        except OSError as error:
            if error.errno in NO_ROOM or (error.errno is None and output.disk_is_full()):
                raise InputError(
                    "The disk is full, so nothing was replaced. Free some space, or choose another place."
                ) from None
            raise


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _refuse_input(path: Path, inputs: Container[object]) -> None:
    if _identity(path) in inputs:
        raise InputError(f"{path} is an input, which would be lost. Choose another place for the output.")


def require_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} already exists. Choose another place, or pass {spell('overwrite', True)} to replace it.",
            setting="overwrite",
        )


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


Out = Annotated[
    Output, Option("Write result.json, CSV tables and report.html to this folder.", "DIR", group=OUTPUT)
]
RequiredOut = Annotated[Output, Option("The folder to write to.", "DIR", required=True)]
