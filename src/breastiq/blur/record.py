"""What is kept of a view once its pixels are gone, and its stored form."""

import io
import json
from typing import Any, Self
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from breastiq.base.arrays import arrays_from
from breastiq.base.errors import InputError, check_format_version, if_damaged, spell
from breastiq.base.frozen import Frozen
from breastiq.images import Header

FORMAT_VERSION = 2
TILE = 128
"""The side of a region in pixels. Regions overlap by half."""


class MotionFit(Frozen):
    """A straight motion, and its log likelihood ratio against none."""

    length_mm: float
    direction_deg: float
    evidence: float
    weak: bool = False
    """Sharp views show as much now and then."""


def _array(*shape: int) -> Any:
    return Field(default_factory=lambda: np.zeros(shape, np.float32), exclude=True, repr=False)


class ViewAnalysis(Frozen):
    """All that verdicts and pictures need from one image, in about 150 kB.

    A view that cannot be judged has a `reason`, and may have no tiles. With n tiles and k rings:
    """

    format_version: int = FORMAT_VERSION
    header: Header
    """As read, with the spacing that was used. `linear` says that the spectra are of exposure."""
    reason: str | None = None
    unreadable: bool = False
    """The reason is a fault of the file or the options, not a limit of the method."""
    whole: MotionFit | None = None
    """The best fit to all the tiles, however weak."""
    at_most_mm: float | None = None
    """The longest motion of the whole breast that the spectrum does not rule out."""
    parts: tuple[MotionFit, ...] = ()
    """The motions that this view shows alone."""
    analysed_fraction: float | None = None
    """The share of the breast, or of the user's mask, that lies under a tile."""
    density: float | None = None
    """Of a raw image that gives its thickness: its density against its own fattiest tissue, 0 to 1."""

    origins: NDArray[Any] = _array(0, 2)
    """Each tile's top-left pixel, (n, 2)."""
    part_of: NDArray[Any] = _array(0)
    """Each tile's index in `parts`, or -1: (n,)."""
    local_motion: NDArray[Any] = _array(0, 2)
    """Length in mm and direction in degrees round each tile of a part, (n, 2)."""
    by_axis: NDArray[Any] = _array(2, 0)
    """The log likelihood of each length along the columns and along the rows."""
    log_spectra: NDArray[Any] = _array(0, 0)
    """The natural log of each tile's radial Wiener spectrum, (n, k); normalised, in mm², if linear."""
    frequency: NDArray[Any] = _array(0)
    """Each ring's frequency in cycles/mm, (k,)."""
    ring_samples: NDArray[Any] = _array(0)
    by_direction: NDArray[Any] = _array(0, 0)
    """Log power less its ring's mean, over the main part or else all tiles; zero frequency central."""
    thumbnail: NDArray[Any] = _array(0, 0)
    """8 bits, tissue bright, and 0 wherever the mask leaves something out."""
    thumbnail_step: int = 1
    """Image pixels to a thumbnail pixel."""

    @property
    def pixel_mm(self) -> tuple[float, float]:
        if self.header.pixel_mm is None:
            raise InputError(
                f"no pixel spacing. Give it with {spell('pixel_mm')}.",
                file=self.header.file,
                setting="pixel_mm",
            )
        return self.header.pixel_mm

    @property
    def tile_cm2(self) -> float:
        """The area that each of the overlapping tiles stands for."""
        return self.pixel_mm[0] * self.pixel_mm[1] * (TILE / 2) ** 2 / 100

    def to_bytes(self, *, identifiers: bool = False) -> bytes:
        """An NPZ archive of plain arrays, with the other fields as JSON and the header `anonymous`."""
        kept = self if identifiers else self.model_copy(update={"header": self.header.anonymous()})
        arrays: dict[str, Any] = {name: value for name, value in self if isinstance(value, np.ndarray)}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, fields=np.frombuffer(kept.model_dump_json().encode(), np.uint8), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "A stored blur analysis") -> Self:
        with if_damaged(f"{source} is damaged. Analyse the image again."), ZipFile(io.BytesIO(data)) as npz:
            arrays = arrays_from(npz)
            fields = json.loads(arrays.pop("fields").tobytes())
            check_format_version(source, fields.get("format_version"), FORMAT_VERSION)
            if fields["format_version"] == 1:
                fields["parts"] = [part | {"weak": part["evidence"] < 9} for part in fields["parts"]]
            return cls(**fields | {"format_version": FORMAT_VERSION}, **arrays)
