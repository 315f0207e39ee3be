"""A study's scanners: systems of any modality, and sweeps over their settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, model_validator

from breastiq.base.errors import InputError, choose, fold
from breastiq.base.settings import Settings
from breastiq.physics.system import Modality, System, load_system

_PAIRS = ("field_mm", "detector_blur_mm")
_MOST_POINTS = 200


class TrialScanner(Settings):
    """A `system` in one modality. Its settings may stand beside `modality`, and a list of values is a sweep.

    `dose_factor` multiplies each of the study's doses. `by_class` gives a class of breast other settings.
    """

    name: str = ""
    modality: Modality
    system: str = ""
    dose_factor: float = Field(1.0, gt=0, le=1000)
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    by_class: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _gather_settings(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or "settings" in given:
            return given
        known = [*cls.model_fields, *System.model_fields]
        named = {choose("setting", str(key), known): value for key, value in given.items()}
        if len(named) < len(given):
            raise InputError("A setting is given twice. Keep one.")
        own = {key: named.pop(key) for key in cls.model_fields if key in named}
        return {**own, "settings": named}

    @model_validator(mode="after")
    def _sweeps_are_sound(self) -> Self:
        if not 0 < math.prod(map(len, self.swept.values())) <= _MOST_POINTS:
            raise InputError(f"A scanner's lists of values must give 1 to {_MOST_POINTS} combinations.")
        if fixed := set(map(fold, self.swept)) & {fold(key) for own in self.by_class.values() for key in own}:
            raise InputError(
                f"`by_class` would undo the sweep of {', '.join(sorted(fixed))}. Keep one of them."
            )
        return self

    @property
    def label(self) -> str:
        return self.name or " ".join(filter(None, (Path(self.system).stem, self.modality)))

    @property
    def swept(self) -> dict[str, list[Any]]:
        """A setting that is itself a pair is swept by a list of pairs."""
        return {
            key: values
            for key, values in self.settings.items()
            if isinstance(values, list) and (key not in _PAIRS or any(isinstance(v, list) for v in values))
        }

    def points(self) -> list["ScannerPoint"]:
        swept = self.swept
        return [ScannerPoint(self, dict(zip(swept, own, strict=True))) for own in product(*swept.values())]


@dataclass(frozen=True)
class ScannerPoint:
    """A scanner, with one of the values of each setting that it sweeps."""

    scanner: TrialScanner
    values: dict[str, Any]

    @property
    def label(self) -> str:
        return " ".join([self.scanner.label, *(f"{key}={value_text(v)}" for key, v in self.values.items())])

    def system(self, breast: str, folder: Path) -> System:
        """As it is set for the class of that name. A file lies relative to `folder`."""
        scanner = self.scanner
        name = scanner.system or ("breast-ct" if scanner.modality == "ct" else "victre")
        try:
            source = folder / name if name.casefold().endswith(".toml") else name
            system = load_system(source, scanner.modality, **(scanner.settings | self.values))
            return system.changed(**scanner.by_class.get(breast, {}))
        except InputError as error:
            raise InputError(f"Scanner {self.label!r}: {error}") from None


def value_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).replace(", ", " ")
