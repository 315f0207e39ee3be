"""Case 3 of AAPM Task Group 195 (Sechopoulos 2015): a compressed breast, its plates, and a body."""

import csv
from functools import cache

import numpy as np

from breastiq.images import Volume
from breastiq.physics.spectrum import Spectrum
from breastiq.physics.voxels import LabelledVolume
from breastiq.tomography import tomosynthesis

AIR, WATER, PMMA, SKIN, TISSUE = range(5)
CODES = ("egsnrc", "geant4", "mcnp", "penelope")
# The centre of each VOI as [x, y, z]. The first and fifth lie 50 mm from the midline, as in XRayMClib.
_VOIS = [(50, -50, 40), (20, 0, 40), (50, 0, 40), (80, 0, 40), (50, 50, 40), (50, 0, 25), (50, 0, 55)]
LABELS = {"breast": range(TISSUE, TISSUE + 8)} | {f"VOI {n}": [TISSUE + n] for n in range(1, 8)}
_TISSUE = {"density": 0.952, "by_mass": {"fat": 0.8, "gland": 0.2}}


@cache
def volume(low=(-170, -150, -110), high=(140, 180, 670), voxel_mm=(2, 2, 1)):
    """By default it reaches the source, so that the air on the way scatters too."""
    x, y, z = np.meshgrid(
        *(np.arange(a + step / 2, b, step) for a, b, step in zip(low, high, voxel_mm, strict=True)),
        indexing="ij",
        sparse=True,
    )
    x, y, z = x.T, y.T, z.T
    labels = np.zeros((z.size, y.size, x.size), np.uint8)

    def paint(label, outline, bottom, top):
        labels[((bottom < z) & (z < top)).ravel()] = np.where(
            outline, label, labels[((bottom < z) & (z < top)).ravel()]
        )

    paint(WATER, (x < 0) & (abs(y) < 150), -110, 190)
    paint(PMMA, (x > 0) & (abs(y) < 130), 13, 15)
    paint(PMMA, (x > 0) & (abs(y) < 130), 65, 67)
    paint(SKIN, (x > 0) & (np.hypot(x, y) < 100), 15, 65)
    paint(TISSUE, (x > 0) & (np.hypot(x, y) < 98), 17, 63)
    for number, (cx, cy, cz) in enumerate(_VOIS, start=1):
        paint(TISSUE + number, (abs(x - cx) < 10) & (abs(y - cy) < 10), cz - 5, cz + 5)
    materials = {AIR: "air", WATER: "water", PMMA: "pmma", SKIN: "skin"}
    centre = np.add(low, high)[::-1] / 2
    return LabelledVolume(
        Volume(labels, voxel_mm[::-1], centre), materials | dict.fromkeys(LABELS["breast"], _TISSUE)
    )


def field(angle_deg):
    whole = tomosynthesis(
        source_to_detector_mm=660,
        pivot_mm=0,
        arc_deg=0,
        views=[angle_deg],
        detector_shape=(1, 2),
        pixel_mm=(260, 140),
    )
    return whole.crop(columns=slice(1, 2))


def spectrum(folder, beam):
    if beam == "16.8 keV":
        return Spectrum.line(16.8)
    return Spectrum(*np.loadtxt(folder / "spectrum.csv", delimiter=",", skiprows=1).T.copy())


def expected_kev(folder, beam, angle_deg):
    """The median of the four codes, for the breast and each VOI."""
    with (folder / "expected.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if (row["beam"], row["angle_deg"]) == (beam, str(angle_deg))
        ]
    return {row["volume"]: np.median([float(row[code]) for code in CODES]) / 1000 for row in rows}
