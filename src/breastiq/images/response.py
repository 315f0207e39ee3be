"""From a detector's stored values to values proportional to exposure."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from breastiq.base.errors import InputError, spell
from breastiq.base.options import (
    INPUT,
    Option,
)
from breastiq.base.settings import Settings, load_settings
from breastiq.images.header import Header
from breastiq.images.pixels import Image

# Hologic's is from the MedPhysQC flat-field configurations. Siemens' is commonly quoted, and unverified.
DETECTOR_OFFSETS = {"hologic": 50.0, "lorad": 50.0, "siemens": 50.0}
# Fujifilm's 14-bit raw values are 10^((v / 4 - 2047) / 1024), according to one source: dhen2714/mtf.
FUJIFILM_BITS, FUJIFILM_OFFSET, FUJIFILM_VALUES_PER_DECADE = 14, 8188.0, 4096.0


class Response(Settings):
    """How a stored value v gives exposure, with d = sign * (v - offset).

    "linear": d. "log": 10^(d / values_per_decade). "square-root": d^2. "measured": straight lines
    through the points (`values`, log `exposures`), continued past both ends.
    """

    curve: Literal["linear", "log", "square-root", "measured"] = "linear"
    offset: float = 0.0
    sign: Literal[1, -1] = 1
    values_per_decade: float = 0.0
    values: tuple[float, ...] = ()
    exposures: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _check_curve(self) -> Self:
        if (self.curve == "log") != (self.values_per_decade > 0):
            raise InputError('Give curve = "log" and a positive values_per_decade together.')
        if (self.curve == "measured") != bool(self.values or self.exposures):
            raise InputError('Give curve = "measured", values and exposures together.')
        if self.curve == "measured":
            if len(self.values) != len(self.exposures) or len(self.values) < 2 or min(self.exposures) <= 0:
                raise InputError("Give two or more values, and one positive exposure for each.")
            values, logs = self._points()
            rises = np.diff(logs)
            if (np.diff(values) == 0).any() or not ((rises > 0).all() or (rises < 0).all()):
                raise InputError("The exposures must rise, or fall, steadily with the values.")
        return self

    def to_exposure(self, stored: ArrayLike) -> NDArray[np.float32]:
        stored = np.asarray(stored)
        if self.curve != "linear" and stored.dtype in (np.uint8, np.uint16) and stored.size > 1 << 16:
            return self.to_exposure(np.arange(int(stored.max()) + 1))[stored]
        if self.curve == "measured":
            return np.exp(_through(stored, *self._points())).astype(np.float32)
        above = np.subtract(stored, self.offset, dtype=np.float32)
        if self.sign < 0:
            above = -above
        if self.curve == "log":
            return (10.0 ** (above.astype(np.float64) / self.values_per_decade)).astype(np.float32)
        return above * np.abs(above) if self.curve == "square-root" else above

    def _points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        order = np.argsort(self.values)
        return np.array(self.values)[order], np.log(self.exposures)[order]


def _through(at: NDArray[Any], x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Linear interpolation that continues the end segments."""
    left = np.clip(np.searchsorted(x, at) - 1, 0, len(x) - 2)
    return y[left] + (at - x[left]) * (np.diff(y) / np.diff(x))[left]


def response_of(header: Header | None) -> Response | None:
    """The detector's response as the header gives it, or None for an image that is not raw."""
    if header is None or not (header.kind == "raw" or header.detector_values):
        return None
    if header.linear:
        return Response()
    maker = (header.manufacturer or "").casefold()
    rises = header.intensity_sign != -1
    if header.intensity in ("LOG", "OTHER"):
        logarithmic = header.intensity == "LOG"
        if logarithmic and "fuji" in maker and header.bits == FUJIFILM_BITS and rises:
            return Response(curve="log", offset=FUJIFILM_OFFSET, values_per_decade=FUJIFILM_VALUES_PER_DECADE)
        raise InputError(
            f"the raw values are {'logarithmic' if logarithmic else 'not linear'}, and the header gives no "
            f"scale. Give the detector's measured response curve with {spell('response')}.",
            file=header.file,
            setting="response",
        )
    if not rises:
        return Response(offset=2.0 ** (header.bits or 16) - 1, sign=-1)
    return Response(offset=next((value for name, value in DETECTOR_OFFSETS.items() if name in maker), 0.0))


def linearise(image: Image, response: Response | None = None) -> Image:
    """A raw image as float32 values proportional to exposure; air is highest.

    Any other image comes back unchanged, since processing cannot be undone, unless the file does not
    say what it is and `response` is given.
    """
    header = image.header or Header()
    if header.linear or (header.kind not in ("raw", "other") and not header.detector_values):
        return image
    response = response or response_of(header)
    if response is None:
        return image
    facts: dict[str, Any] = {"linear": True, "intensity": "LIN", "intensity_sign": 1, "inverted": True}
    facts |= {"window": None, "voi_table": None}
    if header.padding:
        facts["padding"] = tuple(sorted(response.to_exposure(header.padding).tolist()))
    return Image(response.to_exposure(image.values), image.pixel_mm, header.model_copy(update=facts))


def load_response(text: str) -> Response:
    """A response from what a user types: a linear detector's offset, or the path of a TOML file."""
    try:
        offset = float(text)
    except ValueError:
        return load_settings(Response, Path(text))
    return Response(offset=offset)


ResponseOption = Annotated[
    Response | None,
    Option(
        "A raw image's pixel value at no exposure, or a TOML file of the detector's response curve. "
        "Default: from the header.",
        "OFFSET|FILE",
        group=INPUT,
        load=load_response,
    ),
]
