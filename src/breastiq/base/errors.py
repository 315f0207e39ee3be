"""Errors that name the cause and the cure."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import TypeAlias, TypeVar

Name = TypeVar("Name", bound=str)
Flags: TypeAlias = Mapping[str, tuple[str, str | None]]
"""For each setting of a command: its option, and the option that turns it off."""

_flags: Flags | None = None


class InputError(ValueError):
    """Input that cannot be used; commands exit 2.

    `reason` gives the cause and the cure. `file` is the file at fault, and `setting` the keyword that
    would settle it; either may be None.
    """

    def __init__(self, reason: str, *, file: object = None, setting: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.setting = reason, setting
        self.file = None if file is None else str(file)

    def __str__(self) -> str:
        return self.reason if self.file is None else f"{self.file}: {self.reason}"


@contextmanager
def in_file(file: object) -> Iterator[None]:
    """Name the file in errors from code that knows only its contents."""
    try:
        yield
    except InputError as error:
        error.file = error.file or str(file)
        raise


@contextmanager
def if_damaged(reason: str, *, file: object = None, setting: str | None = None) -> Iterator[None]:
    """Refuse a stored file on whatever its decoding raises: no list of errors covers damaged bytes."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(reason, file=file, setting=setting) from error


def spell(setting: str, value: object = ...) -> str:
    """A setting as the user types it: `pixel_mm=` in Python, and `--pixel-mm` in a command."""
    if _flags is None:
        return f"{setting}=" if value is ... else f"{setting}={value!r}"
    name = setting.replace("_", "-")
    on, off = _flags.get(setting, (f"--{name}", None))
    if value is False:
        return off or f"--no-{name}"
    return on if value is ... or value is True else f"{on} {shlex.quote(str(value))}"


def command_flags() -> Flags | None:
    return _flags


def use_flags(flags: Flags | None) -> None:
    """Spell settings as this command's options from now on. Only a process that runs one may call it."""
    global _flags
    _flags = flags


def suggest(name: str, valid: Iterable[str], *, listed_as: str = "Valid") -> str:
    """A sentence that gives the valid name nearest to a wrong one, and lists the others."""
    choices = list(valid)
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    hint = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    return f"{hint}{listed_as}: {', '.join(choices)}."


def fold(name: str) -> str:
    """A name without its letter case, spaces, hyphens and underscores, for matching what people type."""
    return "".join(name.casefold().replace("-", " ").replace("_", " ").split())


def choose(what: str, name: str, valid: Iterable[Name]) -> Name:
    """The valid name that `name` spells, in any letter case."""
    choices = list(valid)
    for choice in choices:
        if fold(choice) == fold(name):
            return choice
    raise InputError(f"Unknown {what} {name!r}. {suggest(name, choices)}")


def require_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'{purpose} needs {module}. Run: pip install "breastiq[{extra}]"') from error


def check_format_version(source: object, found: object, newest: int) -> None:
    """Refuse a stored file that has no version, or that a later release wrote."""
    if not isinstance(found, int) or found < 1:
        raise InputError("no format version, so breastiq did not write it. Check the path.", file=source)
    if found > newest:
        raise InputError(
            f"format version {found} is newer than this release reads ({newest}). Upgrade breastiq.",
            file=source,
        )
