"""Errors that name the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import TypeVar

Name = TypeVar("Name", bound=str)


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the cause and the cure; commands exit 2."""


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
        raise InputError(f"{source}: no format version, so breastiq did not write it. Check the path.")
    if found > newest:
        raise InputError(
            f"{source}: format version {found} is newer than this release reads ({newest}). Upgrade breastiq."
        )
