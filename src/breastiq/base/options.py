"""Declaring a job's settings once, for Python and for its command.

A parameter of a `base.jobs.job`, or a field of its settings, is an option of the command if its annotation
holds an `Option`: `folds: Annotated[int, Option("How many folds.")] = 10` is `folds=` and `--folds`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypeAlias

INPUT, OUTPUT = "Input", "Output"
"""The groups that close every command's help."""


@dataclass(frozen=True)
class Option:
    """What a setting's name, type and default do not already say.

    `group` is its heading in the help, where the few usual options have none and come first. `flag` replaces
    the name, as in "--database --db" or "--mirrored/--not-mirrored". `load` makes the value from text, a
    number or a path, in Python too. `typed_as` is the command's type, if not the first in the annotation that
    a shell can give. `required` holds for the command alone. A path is an input, which no output may replace,
    unless the job `writes` it.
    """

    help: str
    metavar: str | None = None
    _: KW_ONLY
    group: str | None = None
    flag: str | None = None
    load: Callable[[str], Any] | None = None
    typed_as: Any = None
    least: float | None = None
    most: float | None = None
    required: bool = False
    writes: bool = False


class Argument(Option):
    """An option that the command takes by its position."""


class Keywords:
    """Marks a parameter whose `Settings` the job also takes as keywords, which override the object's own.

    By default each field is a keyword. Otherwise only the `names` are, and the `paths` into nested settings:
    `Keywords("seed", views="scanner.views")`. The parameter itself takes the object, a dict or a TOML file.
    """

    def __init__(self, *names: str, **paths: str) -> None:
        self.paths = {name: name for name in names} | paths


DEFAULTS: Any = None
"""The default of a parameter that `job` fills in: one marked with `Keywords`, or `out`."""

File: TypeAlias = str | PathLike[str]
ImagePaths = Annotated[
    File | Iterable[File], Argument("Files, folders or zip archives.", "PATH", typed_as=list[Path])
]
PIXEL_MM = Option("The pixel spacing, in mm. Default: the file's own.", group=INPUT)
PixelMm = Annotated[float | Sequence[float] | None, PIXEL_MM]
PlaneMm = Annotated[
    float | None,
    Option("The distance between a volume's planes, in mm. Default: the file's own.", group=INPUT),
]
Sheet = Annotated[str | None, Option("The sheet of an XLSX table, if it has several.", group=INPUT)]
Seed = Annotated[
    int, Option("The seed of every random draw. The same seed gives the same result.", group=INPUT, least=0)
]
Identifiers = Annotated[
    bool, Option("Give accession numbers, UIDs and dates, to trace an exam.", group=OUTPUT)
]
SETTINGS_FILE = Option("Settings as a TOML file, which options override.", "FILE", group=INPUT, typed_as=Path)
