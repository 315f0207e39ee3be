"""A circular cone-beam scanner, of one energy: its geometry, its dose and its reconstruction."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from breastiq import tomography
from breastiq.base.options import (
    Option,
)
from breastiq.base.settings import Settings
from breastiq.physics.counting import Noise, PhotonCounter, blur_reach_px
from breastiq.simulation.ct.anatomy import Anatomy
from breastiq.tomography.weights import HALF_FAN_PX


class Dose(Settings):
    """The photons that reach one detector pixel in one view through air, and the noise that they bring.

    `attenuated` counts the photons that pass the object. `unattenuated` adds the noise of a beam of
    `photons` to noise-free projections, as Han 2018 does: there the ball stands for a small part of a
    whole breast, and `photons` is what leaves the breast. There is no scatter or electronic noise.
    """

    photons: Annotated[
        float, Option("The photons that reach a pixel in one view, through air.", group="Scan")
    ] = Field(6914, ge=1, le=1e9)
    noise: Annotated[
        Noise,
        Option(
            "Whether quantum noise follows the photons that pass the breast, or those that enter it.",
            group="Scan",
        ),
    ] = "attenuated"


class Scanner(Settings):
    """One full turn of a point source and a flat detector. The defaults are Table 1 of Han 2018.

    `detector_shape` is (rows, columns). `blur_fwhm_mm` is measured on the detector.
    """

    source_to_axis_mm: PositiveFloat = 460.0
    source_to_detector_mm: PositiveFloat = 880.0
    views: Annotated[PositiveInt, Option("The number of projections in one turn.", group="Scan")] = 200
    detector_shape: tuple[PositiveInt, PositiveInt] = (150, 150)
    pixel_mm: PositiveFloat = 0.388
    offset_px: float = 0.25
    blur_fwhm_mm: Annotated[float, Option("FWHM of the detector's blur.", group="Scan")] = Field(
        0.0, ge=0, le=20
    )

    def geometry(self) -> "tomography.Geometry":
        return tomography.cone_beam(**self.model_dump(exclude={"blur_fwhm_mm"}))

    @property
    def field_of_view_mm(self) -> float:
        """The diameter of the circle about the axis that is reconstructed. A half fan widens it."""
        offset = abs(self.offset_px) * (1 if abs(self.offset_px) >= HALF_FAN_PX else -1)
        half_mm = (self.detector_shape[1] / 2 + offset) * self.pixel_mm
        return 2 * self.source_to_axis_mm * math.sin(math.atan2(half_mm, self.source_to_detector_mm))

    @property
    def field_height_mm(self) -> float:
        """The length of the axis that lies between the first and last rows."""
        zoom = self.source_to_detector_mm / self.source_to_axis_mm
        return (self.detector_shape[0] - 1) * self.pixel_mm / zoom

    def counter(self, dose: Dose, rows: slice = slice(None)) -> PhotonCounter:
        """Its detector at one dose, of which only `rows` are read."""
        return PhotonCounter(
            self.detector_shape, dose.photons, dose.noise, self.blur_fwhm_mm / self.pixel_mm, rows
        )

    def rows_behind(self, rows: slice) -> slice:
        """The detector rows that `rows` depend on, once blurred."""
        start, stop, _ = rows.indices(self.detector_shape[0])
        reach = blur_reach_px(self.blur_fwhm_mm / self.pixel_mm)
        return slice(max(0, start - reach), min(self.detector_shape[0], stop + reach))


class FdkSettings(Settings):
    """`filter` is a window's name, or its gains at even steps from 0 to the Nyquist frequency."""

    filter: Annotated[
        Literal["hann", "shepp-logan", "ram-lak"] | tuple[float, ...],
        Option("The ramp's window.", group="Reconstruction"),
    ] = "ram-lak"
    interpolation: Annotated[
        Literal["linear", "fourier", "fourier-2d"],
        Option("How back-projection interpolates between detector pixels.", group="Reconstruction"),
    ] = "linear"
    fold: int = Field(8, ge=2, le=32)

    @property
    def arguments(self) -> tuple[Any, Any, int]:
        """Those of `tomography.Filter`."""
        return self.filter, self.interpolation, self.fold


def coverage_warnings(scanner: Scanner, anatomy: Anatomy, height_mm: float) -> list[str]:
    """`height_mm` is that of the images, along the axis and about the plane of the orbit."""
    warnings = []
    if anatomy.diameter_mm > scanner.field_of_view_mm:
        warnings.append(
            f"The anatomy is {anatomy.diameter_mm:.3g} mm across and the field of view "
            f"{scanner.field_of_view_mm:.3g} mm, so the images show truncation artefacts. Widen the detector."
        )
    if height_mm > scanner.field_height_mm:
        warnings.append(
            f"The images span {height_mm:.3g} mm along the axis and the detector sees "
            f"{scanner.field_height_mm:.3g} mm, so their ends are blank. Give the detector more rows."
        )
    return warnings
