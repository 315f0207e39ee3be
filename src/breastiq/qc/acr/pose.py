"""Finding the phantom by its stars of specks, since a wax insert's outline may be all but invisible."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from breastiq.qc.boxes import Box, Floats, Patch, Points
from breastiq.qc.spots import find_spots
from breastiq.regions import acr

# From a spacing that is calibrated above the objects to one at a distant detector.
_SCALES = (0.92, 1.2)
_TOLERANCE_MM, _MOST_SPOTS, _MOST_ARMS, _SPECK_MM = 1.0, 800, 14, 0.35


@dataclass(frozen=True)
class InsertPose:
    """From the insert's frame to the image's. `turn` holds the magnification too."""

    centre: complex
    turn: complex
    mirrored: bool = False

    @classmethod
    def through(cls, groups: dict[int, complex]) -> "InsertPose":
        """From the centres of two or more speck groups, by rank."""
        turn, centre = np.polyfit(acr.GROUPS[list(groups)], list(groups.values()), 1)
        return cls(complex(centre), complex(turn))

    def __call__(self, points: Any) -> Any:
        return self.centre + self.turn * (-np.conj(points) if self.mirrored else points)

    @property
    def scale(self) -> float:
        return abs(self.turn)

    def box(self, centre: complex, width: float, height: float) -> Box:
        return Box(complex(self(centre)), width * self.scale, height * self.scale, self.turn / self.scale)

    def other_hand(self) -> "InsertPose":
        """Mirrored about the line of the speck groups."""
        other = replace(self, mirrored=not self.mirrored)
        return replace(other, centre=complex(self.centre + self(acr.GROUPS[0]) - other(acr.GROUPS[0])))


@dataclass(frozen=True)
class Star:
    centre: complex
    specks: Points
    height: float


def find_groups(image: Patch, sign: int) -> tuple[InsertPose, Points] | None:
    """The pose but for its mirroring, and the first group's specks about its centre."""
    points, heights, _ = (part[:_MOST_SPOTS] for part in find_spots(image, sign, _SPECK_MM, 3.6))
    radii = np.abs(np.subtract.outer(*[points.astype(np.complex64)] * 2)) / acr.STAR_MM
    arms = (radii > _SCALES[0] - 0.1) & (radii < _SCALES[1] + 0.1)
    # A group's specks are alike. A marker's rim or a letter's corners are not like them.
    arms &= (alike := heights < 3 * heights[:, None]) & alike.T
    middles = np.flatnonzero((arms.sum(axis=1) >= 3) & (arms.sum(axis=1) <= _MOST_ARMS))
    stars = [
        star for at in middles.tolist() if (star := _star(points, heights, at, np.flatnonzero(arms[at])))
    ]
    pairs = [
        (first, second)
        for first, second in permutations(stars, 2)
        if _SCALES[0] < abs(first.centre - second.centre) / acr.PITCH_MM < _SCALES[1]
    ]
    if not pairs:
        return None
    first, second = max(pairs, key=lambda pair: 2 * pair[0].height + pair[1].height)
    return InsertPose.through({0: first.centre, 1: second.centre}), first.specks


def _star(points: Points, heights: Floats, index: int, near: Floats) -> Star | None:
    """A speck with at least three of a regular pentagon's corners about it, among those `near`."""
    offsets = points - points[index]
    fifths = np.exp(2j * np.pi * np.arange(5) / 5)
    # (the arm that sets the pentagon, corner, speck)
    misses = np.abs(offsets[near, None, None] * fifths[:, None] - offsets[near])
    best = misses[(misses.min(axis=2) < _TOLERANCE_MM).sum(axis=1).argmax()]
    found = best.min(axis=1) < _TOLERANCE_MM
    if found.sum() < 3:
        return None
    members = np.append(index, near[best.argmin(axis=1)][found])
    arm, centre = np.polyfit(np.append(0, fifths[found]), points[members], 1)
    return Star(complex(centre), np.append(0, arm * fifths), float(heights[members].sum()))
