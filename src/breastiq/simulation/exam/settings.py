"""The settings of a simulated mammography exam."""

from typing import Annotated, Literal

from pydantic import Field

from breastiq.base.options import Option
from breastiq.base.settings import Settings

_UNIT = "Breast and unit"
_SideMm = Annotated[float, Field(ge=30, le=450)]
_Positive = Annotated[float | None, Field(gt=0)]


class ExamSettings(Settings):
    """A breast and the unit that images it. Pairs are (row, column)."""

    pixel_mm: Annotated[float, Option("The pixel spacing.", group=_UNIT)] = Field(
        default=0.07, ge=0.03, le=0.5
    )
    field_mm: tuple[_SideMm, _SideMm] | None = (232.96, 179.2)
    """The detector's size; None fits it to the breast."""
    width_mm: float = Field(default=170.0, ge=20, le=280)
    """The breast's extent along the chest wall."""
    depth_mm: float = Field(default=95.0, ge=10, le=220)
    """From the chest wall to the nipple."""
    thickness_mm: float = Field(default=55.0, ge=15, le=110)
    density: Annotated[float, Option("The median glandular fraction.", group=_UNIT)] = Field(
        default=0.12, ge=0.02, le=0.8
    )
    exponent: float = Field(default=3.0, ge=1.5, le=4.5)
    stretch: float = Field(default=1.3, ge=1, le=4)
    """How many times longer tissue structures are toward the nipple than across."""
    anatomy: float = Field(default=1.0, ge=0, le=3)
    """The contrast of ligaments, skin folds and the pectoral muscle. With 0, tissue is a pure power law."""
    dose: Annotated[float, Option("Relative to a clinical dose.", group=_UNIT)] = Field(
        default=1.0, ge=0.02, le=100
    )
    anode: Annotated[str, Option("The anode's material: Mo, Rh or W.", group=_UNIT)] = "W"
    filter: Annotated[str, Option("The filter's material, such as Mo, Rh, Ag or Al.", group=_UNIT)] = "Rh"
    filter_mm: Annotated[
        _Positive, Option("The filter's thickness. Default: the usual one for its material.", group=_UNIT)
    ] = None
    hvl_mm: Annotated[
        _Positive,
        Option("The half-value layer in aluminium, in place of the filter's thickness.", group=_UNIT),
    ] = None
    kv: Annotated[
        _Positive, Option("The tube's voltage. Default: it rises with the breast's thickness.", group=_UNIT)
    ] = None
    detector: Literal["direct", "scintillator"] = "direct"
    """Selenium, or caesium iodide, which blurs its quantum noise as well as the tissue."""
    detector_blur_mm: tuple[float, float] = (0.035, 0.035)
    """The standard deviation of the detector's Gaussian spread."""
    grid_contrast: float = Field(default=0.0, ge=0, le=0.2)
    grid_per_mm: float = Field(default=3.1, gt=0)
    grid_deg: float = 90.0
    """The direction across the grid's lines."""
    marker: bool = True
    """A lead side marker in the air, and a metal bead on the nipple."""
