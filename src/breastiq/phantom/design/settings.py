"""What a design does, and the channel settings that it tries."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias, get_args

from pydantic import Field, model_validator

from breastiq.base.errors import InputError
from breastiq.base.options import Option
from breastiq.base.settings import Settings, load_settings
from breastiq.observers.channels import Channels, petrov_dog, petrov_gabor, petrov_lg

Study: TypeAlias = Literal["tuning", "signals", "training", "bias", "reproducibility", "dose"]
SignalName: TypeAlias = Literal[
    "trained",
    "central-slice",
    "maximum",
    "summed",
    "empty-phantom",
    "blob",
    "landolt-small",
    "landolt-large",
    "rectangle",
]
Setting: TypeAlias = tuple[float, ...]
STUDIES: tuple[Study, ...] = get_args(Study)
SIGNALS: tuple[SignalName, ...] = get_args(SignalName)
# With fewer, the four regions of a trial cannot all come from different scans.
MIN_READING_SCANS = 4
MAX_SETTINGS = 100_000
DESIGN, SIGNALS_GROUP = "Studies", "Expected signals"

_Positive: TypeAlias = Annotated[tuple[Annotated[float, Field(ge=1e-4, le=1e4)], ...], Field(min_length=1)]
_Ratios: TypeAlias = Annotated[tuple[Annotated[float, Field(gt=1, le=10)], ...], Field(min_length=1)]


@dataclass(frozen=True)
class Family:
    """A kind of channels: its parameters, the paper's values of them (Table 3), and its 8 channels."""

    name: str
    parameters: tuple[str, ...]
    paper: Setting
    channels: Callable[..., Channels]


def _gabor(t_w: float, t_f: float, theta_deg: float) -> Channels:
    return petrov_gabor(t_w, t_f, 180 / theta_deg)


FAMILIES = (
    Family("Gabor", ("t_w", "t_f", "theta_deg"), (15, 65, 150), _gabor),
    Family("DOG", ("sigma0", "alpha", "q"), (0.016, 1.4, 2.4), petrov_dog),
    Family("LG", ("sigma_u",), (14,), petrov_lg),
)


class TuningGrid(Settings):
    """The values to try, over the paper's ranges. Its pixel, 0.085 mm, is the unit of both sigmas."""

    t_w: _Positive = (5, 7, 10, 15, 20, 27, 36, 50, 70, 100)
    t_f: _Positive = (5, 15, 25, 35, 45, 55, 65, 75, 85, 100)
    """In hundredths of a cycle per width. Under a `t_w` of 10, the narrowest channel is about one sample."""
    theta_deg: _Positive = (10, 30, 50, 70, 90, 110, 130, 150, 165, 180)
    """The second orientation: 180 over the paper's t_theta."""
    sigma0: _Positive = (0.002, 0.004, 0.006, 0.008, 0.01, 0.012, 0.014, 0.016, 0.018, 0.02)
    alpha: _Ratios = (1.1, 1.4, 1.8, 2.2, 2.6, 3.0)
    q: _Ratios = (1.1, 1.5, 2.0, 2.4, 3.0)
    sigma_u: _Positive = (3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 28, 33, 40, 48, 57, 68, 82, 100)

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = sum(math.prod(map(len, self.axes(family))) for family in FAMILIES)
        if count > MAX_SETTINGS:
            raise InputError(f"The grid has {count:,} settings, and the limit is {MAX_SETTINGS:,}. Thin it.")
        return self

    def axes(self, family: Family) -> list[list[float]]:
        return [sorted(set(getattr(self, name))) for name in family.parameters]

    def settings(self, family: Family) -> list[Setting]:
        return list(product(*self.axes(family)))

    def line(self, family: Family, through: Setting, axis: int) -> list[Setting]:
        """The settings that differ from `through` in one parameter at most."""
        values = sorted({*self.axes(family)[axis], through[axis]})
        return [(*through[:axis], value, *through[axis + 1 :]) for value in values]


class DesignSettings(Settings):
    """The paper's protocol chooses and scores on the same scans, and searches; both flatter the observer."""

    protocol: Annotated[
        Literal["held-out", "petrov-2019"],
        Option("Judge each choice on scans that did not make it, or follow the paper.", group=DESIGN),
    ] = "held-out"
    kind: Annotated[Literal["mass", "spiculated"], Option("The targets to study.", group=DESIGN)] = "mass"
    studies: Annotated[
        tuple[Study, ...], Field(min_length=1), Option("Run only this study.", flag="--study", group=DESIGN)
    ] = STUDIES
    reading_scans: Annotated[
        int, Option("How many scans train the observer, and how many make one reading.", group=DESIGN)
    ] = Field(12, ge=MIN_READING_SCANS, le=100)
    training_signals: Annotated[
        tuple[SignalName, ...],
        Option(
            "A signal of the training study. Default: the chosen one, and the central slice or the blob.",
            flag="--training-signal",
            group=SIGNALS_GROUP,
        ),
    ] = ()
    mesh_rotation_deg: Annotated[float, Option("Turn the meshes from x toward y.", group=SIGNALS_GROUP)] = 0.0
    grid: Annotated[
        TuningGrid,
        Option(
            "Channel settings to try, as TOML.",
            "FILE",
            group=DESIGN,
            load=lambda name: load_settings(TuningGrid, Path(name)),
        ),
    ] = Field(default_factory=TuningGrid)
