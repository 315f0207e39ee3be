"""The public mammograms that the mask and `blur check` are validated on, and which women are set aside.

The folder holds the repositories that docs/methods/blur.md credits, under the names that it gives.
A woman is set aside if the SHA-256 of her key is a multiple of three.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image as Pillow

from breastiq.images import Header, Image, read_image

REFERENCE = Path(os.environ.get("BREASTIQ_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Collection:
    name: str
    lossless: bool
    patterns: tuple[str, ...]
    pixel_mm: float | None
    woman: Callable[[Path], str] = lambda path: path.parent.name


@dataclass(frozen=True)
class RealView:
    collection: Collection
    path: Path
    woman: str

    @property
    def name(self):
        return f"{self.path.parent.name}-{self.path.name}"

    @property
    def set_aside(self):
        return int(hashlib.sha256(self.woman.encode()).hexdigest(), 16) % 3 == 0

    def read(self):
        if self.collection.lossless:
            return read_image(self.path, self.collection.pixel_mm)
        # As if saved again as PNG, so that nothing says that the picture was once a JPEG.
        values = np.asarray(Pillow.open(self.path).convert("L"))
        return Image(values, (self.collection.pixel_mm,) * 2, Header(file=self.path.name))


def _patient(path):
    return str(pydicom.dcmread(path, stop_before_pixels=True).PatientID)


_GE = ("FRONT_END/test_dicoms/2.25.[12]*.dcm", "_EXPERIMENTS/**/DXm*.dcm", "_EXPERIMENTS/**/dcm01.DCM")
COLLECTIONS = (
    Collection("Hologic", True, ("hologic/**/*.dcm",), None),
    Collection("Hologic, NYU", True, ("reference:mammograms/*/*.png",), 0.07),
    Collection("GE", True, tuple(f"ge/{pattern}" for pattern in _GE), None, _patient),
    Collection("GE, 8 bits", True, ("png/**/*_[LR].png",), 0.094, lambda path: path.name.partition("_")[0]),
    Collection("Philips", True, ("rsna/**/10006/*.dcm",), 0.05),
    Collection("film", True, ("film:*/*.dcm",), 0.05),
    Collection("Hologic, JPEG", False, ("hologic/**/p*.jpeg",), 0.07),
    Collection("windowed JPEG", False, ("windowed/**/patient_*/*.jpg",), 0.1),
)


def real_views(folder, film=None):
    """Every view that is there. `film` is the `cases` folder of the `mammograms` package."""
    roots, found = {"": folder, "reference": REFERENCE, "film": film}, []
    for collection in COLLECTIONS:
        for root, _, pattern in (pattern.rpartition(":") for pattern in collection.patterns):
            paths = sorted(Path(roots[root]).glob(pattern)) if roots[root] else []
            found += [RealView(collection, path, collection.woman(path)) for path in paths]
    return found
