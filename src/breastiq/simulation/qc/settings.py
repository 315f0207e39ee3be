"""How a test object is laid and exposed, and what is wrong with the unit."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from breastiq.base.options import Option
from breastiq.base.settings import Settings

ObjectName: TypeAlias = Literal["flat", "aluminium", "edge", "iaea", "acr", "acr-tomosynthesis", "beads"]
_Side = Annotated[float, Field(ge=10, le=1000)]
_Shift = Annotated[float, Field(ge=-500, le=500)]
_UNIT, _PLACE, _FAULTS = "Unit", "Placing", "Faults"


class QcExposure(Settings):
    system: Annotated[
        str, Option("A system of `simulate phantom`, or a TOML file.", "NAME|FILE", group=_UNIT)
    ] = "hologic-dimensions"
    pixel_mm: Annotated[
        float | None,
        Field(ge=0.03, le=0.5),
        Option("The pixel spacing. Default: the system's own.", group=_UNIT),
    ] = None
    field_mm: Annotated[
        tuple[_Side, _Side] | None,
        Option("The detector's height and width. Default: the system's own.", group=_UNIT),
    ] = None
    station: Annotated[str, Field(max_length=16), Option("The unit's name.", group=_UNIT)] = "SIMULATED"
    pmma_mm: Annotated[
        float,
        Field(ge=10, le=80),
        Option("The PMMA's thickness, in the flat field and under the aluminium square."),
    ] = 45.0
    turn_deg: Annotated[
        float, Option("Turn the object by this. An edge has 3 degrees already.", group=_PLACE)
    ] = 0.0
    shift_mm: Annotated[
        tuple[_Shift, _Shift], Option("Move the object away from the chest wall, and along it.", group=_PLACE)
    ] = (0.0, 0.0)
    mirrored: Annotated[bool, Option("Mirrors the image.", group=_PLACE)] = False
    dose: Annotated[
        float, Field(ge=0.02, le=20), Option("Multiplies the mAs that the unit chooses.", group=_FAULTS)
    ] = 1.0
    mtf50_loss: Annotated[
        float, Field(ge=0, le=0.7), Option("The share of the MTF50 that a blur takes.", group=_FAULTS)
    ] = 0.0
    dead_lines: Annotated[
        int, Field(ge=0, le=100), Option("How many of the detector's lines are dead.", group=_FAULTS)
    ] = 0
    dead_pixels: Annotated[
        int, Field(ge=0, le=10_000), Option("How many of its pixels are dead.", group=_FAULTS)
    ] = 0
    grid_contrast: Annotated[
        float,
        Field(ge=0, le=0.5),
        Option("The contrast of the lines of a grid that stands still.", group=_FAULTS),
    ] = 0.0
    gain_noise: Annotated[
        float, Field(ge=0, le=0.2), Option("The pixels' relative scatter in gain.", group=_FAULTS)
    ] = 0.003
