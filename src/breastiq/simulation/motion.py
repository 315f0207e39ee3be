"""Patient motion during an exposure: it smears the tissue, and leaves the quantum noise alone."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import fft

from breastiq.base.options import Option
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.settings import Settings, parse_settings
from breastiq.simulation.fields import half_grid

_TRANSITION_MM = 4.0


class Motion(Settings):
    """A steady movement along a path of `length_mm`, measured on the image.

    `direction_deg` is that of the chord: 0 toward a higher column, 90 toward a higher row. The path is
    an arc that turns through `bend_deg`. Only `area_fraction` of the breast moves: the part that lies
    farthest toward `part_deg`.
    """

    length_mm: float = Field(gt=0, le=10)
    direction_deg: float = 0.0
    bend_deg: float = Field(default=0.0, ge=-360, le=360)
    area_fraction: float = Field(default=1.0, gt=0, le=1)
    part_deg: float = 90.0

    def path_mm(self, points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (row, column) offsets from the mean position, at evenly spaced times."""
        time = (np.arange(points) + 0.5) / points - 0.5
        heading = np.radians(self.direction_deg + self.bend_deg * time / 2)
        chord = self.length_mm * time * np.sinc(self.bend_deg * time / 360)
        rows, columns = chord * np.sin(heading), chord * np.cos(heading)
        return rows - rows.mean(), columns - columns.mean()

    def transfer(self, shape: tuple[int, int], pixel_mm: tuple[float, float]) -> NDArray[np.complex64]:
        """The motion's transfer function on the half grid of `rfft2`: a sinc for a straight path."""
        points = max(16, math.ceil(3 * self.length_mm / min(pixel_mm)))
        down, across = (
            np.exp(-2j * np.pi * np.outer(frequency, offsets)).astype(np.complex64)
            for frequency, offsets in zip(half_grid(shape, pixel_mm), self.path_mm(points), strict=True)
        )
        return (down / points) @ across.T

    def weight(self, breast: NDArray[np.bool_], pixel_mm: tuple[float, float]) -> NDArray[np.float32]:
        """How far each pixel takes part, from 0 to 1, with a soft edge."""
        if self.area_fraction == 1:
            return np.ones(breast.shape, np.float32)
        rows, columns = (
            np.arange(n, dtype=np.float32) * mm for n, mm in zip(breast.shape, pixel_mm, strict=True)
        )
        angle = math.radians(self.part_deg)
        depth = rows[:, None] * math.sin(angle) + columns * math.cos(angle)
        edge = float(np.quantile(depth[::4, ::4][breast[::4, ::4]], 1 - self.area_fraction))
        return np.clip((depth - edge) / _TRANSITION_MM + 0.5, 0, 1)


def filtered(values: NDArray[Any], transfer: NDArray[Any]) -> NDArray[np.float32]:
    """`values` through a periodic filter given on the half grid of `rfft2`."""
    spectrum = fft.rfft2(values)
    spectrum *= transfer
    return fft.irfft2(spectrum, values.shape, overwrite_x=True)


class MotionOptions(Settings):
    """A `Motion` as the simulators take it, where no length is no motion."""

    motion_mm: Annotated[float, Field(ge=0), Option("The length of the motion's path.")] = 0.7
    direction_deg: Annotated[
        float, Option("0 is toward a higher column, 90 toward a higher row.", group="Motion")
    ] = 45.0
    bend_deg: Annotated[float, Option("How far the path turns; 0 is straight.", group="Motion")] = 0.0
    area_fraction: Annotated[float, Option("The share of the breast that moves.", group="Motion")] = 1.0
    part_deg: Annotated[
        float,
        Option(
            "The side that moves, if only a part does: 0 is the highest columns, 90 the highest rows.",
            group="Motion",
        ),
    ] = 90.0

    def motion(self) -> Motion | None:
        values = self.model_dump(exclude={"motion_mm"}) | {"length_mm": self.motion_mm}
        return parse_settings(Motion, values) if self.motion_mm else None


class SimulatedViews(Result):
    """How many views were written, and the file or folder that holds them."""

    views: int
    out: str

    def summary(self) -> list[Row]:
        return [{"simulated views": self.views, "written to": self.out}]

    def remarks(self, out: Path | None) -> list[str]:
        return []
