"""Settings, from Python or a TOML file. A misspelt one is refused with the nearest valid name."""

import re
import tomllib
from collections.abc import Mapping
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ConfigDict, ValidationError, model_validator

from breastiq.base.errors import InputError, choose, fold, suggest
from breastiq.base.frozen import Frozen

MAX_SETTINGS_BYTES = 10_000_000


class Settings(Frozen):
    """Validated settings. Keys and `Literal` values match in any letter case, with `-` or `_`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        matched = {}
        for key, value in given.items():
            name = key if key in fields else choose("setting", str(key), fields)
            if name in matched:
                raise InputError(f"The setting {name!r} is given twice. Keep one.")
            if isinstance(value, bool) and fields[name].annotation in (int, float):
                raise InputError(f"The setting {name!r} is a number, not {str(value).lower()}.")
            matched[name] = _match_value(value, fields[name].annotation)
        return matched


SettingsT = TypeVar("SettingsT", bound=Settings)


def parse_settings(model: type[SettingsT], values: Mapping[str, Any], *, source: str = "") -> SettingsT:
    """Build settings from plain values, with one readable message for what is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        setting = next(map(str, error.errors()[0]["loc"]), None)
        raise InputError(describe(error), file=source or None, setting=setting) from None


def read_toml(path: Traversable) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(MAX_SETTINGS_BYTES + 1)
    if len(data) > MAX_SETTINGS_BYTES:
        raise InputError(f"over {MAX_SETTINGS_BYTES:,} bytes, too large for a settings file.", file=path.name)
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text, as TOML must be. Save it as UTF-8.", file=path.name) from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"not valid TOML: {error}. Write `name = value` lines, with plain spaces, text in straight "
            "quotes, a decimal point in numbers, / in paths, and `#` before a title.",
            file=path.name,
        ) from None


def load_settings(model: type[SettingsT], path: Traversable) -> SettingsT:
    """Read settings from a TOML file: a `Path`, or a resource of the package."""
    return parse_settings(model, read_toml(path), source=path.name)


def preset_names(folder: Traversable) -> list[str]:
    """A TOML file in one of the package's folders is a preset."""
    return sorted(file.name.removesuffix(".toml") for file in folder.iterdir() if file.name.endswith(".toml"))


def preset_file(what: str, given: Path | str, folder: Traversable) -> Traversable:
    """The TOML file that `given` names, or the preset of that name."""
    if isinstance(given, Path) or given.casefold().endswith(".toml"):
        return Path(given)
    return folder / f"{choose(what, given, preset_names(folder))}.toml"


def describe(error: ValidationError) -> str:
    """The first few problems, each with its place. Entries of a list count from 1."""
    problems = []
    for problem in error.errors()[:3]:
        parts = (part for part in problem["loc"] if part != "[key]")
        place = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in parts)
        message, context = problem["msg"].removeprefix("Value error, "), problem.get("ctx", {})
        given = context.get("tag", problem["input"])
        choices = re.findall("'(.*?)'", str(context.get("expected") or context.get("expected_tags")))
        if choices and isinstance(given, str):
            message = f"Unknown choice {given!r}. {suggest(given, choices)}"
        elif problem["type"] == "union_tag_not_found":
            message = f"Give its {context['discriminator']}"
        elif problem["type"] != "value_error" and isinstance(given, str | int | float):
            message += f", not {given!r}"
            if 0 < context.get("le", context.get("lt", 0)) <= 1 and not isinstance(given, str) and given >= 2:
                message += ". It is a fraction: 25% is 0.25"
        message = message.rstrip(".")
        problems.append(f"{place}: {message}." if place else f"{message}.")
    return " ".join(problems)


def _match_value(value: Any, annotation: Any) -> Any:
    if isinstance(value, str):
        return _spelt(value, _literal_names(annotation))
    if isinstance(value, list) and _literal_names(annotation):
        return [_match_value(item, annotation) for item in value]
    if isinstance(value, Mapping) and (kinds := _kinds(annotation)):
        # Pydantic picks one of several models by `kind`, before any of them can match a name.
        keys = [key for key in value if fold(str(key)) == "kind"]
        if len(keys) == 1:
            rest = {key: item for key, item in value.items() if key not in keys}
            return rest | {"kind": _spelt(str(value[keys[0]]), kinds)}
    return value


def _spelt(given: str, names: list[str]) -> str:
    return next((name for name in names if fold(name) == fold(given)), given)


def _literal_names(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [name for name in get_args(annotation) if isinstance(name, str)]
    return [name for part in get_args(annotation) for name in _literal_names(part)]


def _kinds(annotation: Any) -> list[str]:
    if field := getattr(annotation, "model_fields", {}).get("kind"):
        return _literal_names(field.annotation)
    return [kind for part in get_args(annotation) for kind in _kinds(part)]
