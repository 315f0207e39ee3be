"""Where a layout lies in a scan, and what the user may say about it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Annotated

import numpy as np
from pydantic import Field

from breastiq.base.errors import InputError
from breastiq.base.options import Option
from breastiq.base.settings import Settings
from breastiq.phantom.grid import Floats
from breastiq.phantom.registration.matching import MIN_LANDMARKS, fit_pose, flat
from breastiq.phantom.registration.specks import Speck
from breastiq.regions.layout import Pose

PLACING = "Registration"
BEAD_TOLERANCE_MM = 0.6
CLUSTER_TOLERANCE_MM = 1.5
FAINT_TOLERANCE_MM = 0.2
ROTATION_WINDOW_DEG = 30.0
_CLEAR_SNR = 9.0
_WEIGHED_SNR = (5.0, 18.0)
_DEPTH_TOLERANCE_MM = 2.0
_GRAIN_MATCH_MM = 0.25
_ODD_MISFIT_MM = 0.2
_MAX_CHOICES = 256


class RegistrationSettings(Settings):
    """What is known of how the phantom lay. None leaves it to the landmarks."""

    mirrored: Annotated[
        bool | None,
        Option(
            "Whether the scans show the layout mirrored, where the landmarks cannot tell.",
            flag="--mirrored/--not-mirrored",
            group=PLACING,
        ),
    ] = None
    rotation_deg: Annotated[
        float | None,
        Option("The rotation to within 30 degrees, where the landmarks allow several.", group=PLACING),
    ] = None
    planes_reversed: Annotated[
        bool | None,
        Option(
            "Whether the planes run against the layout's z.",
            flag="--planes-reversed/--planes-in-order",
            group=PLACING,
        ),
    ] = None
    tolerance_mm: Annotated[
        float | None,
        Option("How far off a landmark may lie. Default: beads 0.6, clusters 1.5.", group=PLACING),
    ] = Field(None, gt=0, le=2.5)

    def allows(self, pose: Pose) -> bool:
        turn = 0.0 if self.rotation_deg is None else (pose.rotation_deg - self.rotation_deg + 180) % 360 - 180
        return self.mirrored in (None, pose.mirrored) and abs(turn) <= ROTATION_WINDOW_DEG


ANY_ORIENTATION = RegistrationSettings()


class RegistrationError(InputError):
    """The layout could not be placed. `seen_mm` holds the (n, 3) specks that were found."""

    def __init__(self, message: str, seen_mm: Floats | None = None) -> None:
        super().__init__(message)
        self.seen_mm = np.empty((0, 3)) if seen_mm is None else seen_mm


@dataclass(frozen=True)
class Registration:
    """The layout's place in a scan, whose first voxel is the origin."""

    pose: Pose
    planes_reversed: bool = False
    """The layout's z is negated before the pose is applied."""
    polarity: int = 1
    """-1 where dense objects have low values."""
    landmarks: dict[int, Speck] = field(default_factory=dict)
    """The landmarks that were found, by their index in the layout."""
    residual_mm: float = 0.0
    """The greatest distance in the plane between a landmark and its place."""
    by_hand: bool = False
    faint: bool = False
    """The landmarks showed only in the slower search, of single planes."""
    magnification: float = 1.0
    """Of a 2D image, against its stated spacing. The pose is at true size."""

    def place(self, layout_mm: Floats) -> Floats:
        """Layout points (n, 3) as points of the scan."""
        return self.pose.apply(layout_mm * self._axes)

    def locate(self, scan_mm: Floats) -> Floats:
        """Points of the scan (n, 3) in the layout's frame."""
        return self.pose.undo(scan_mm) * self._axes

    @property
    def _axes(self) -> Floats:
        return np.array([1.0, 1.0, -1.0 if self.planes_reversed else 1.0])


def has_faint_cluster(specks: dict[int, Speck]) -> bool:
    """Whether noise may hide some of a landmark's grains, so that only a close fit vouches for its centre."""
    clusters = any(speck.is_cluster for speck in specks.values())
    return clusters and any(speck.snr < _CLEAR_SNR for speck in specks.values())


def tolerance_mm(specks: dict[int, Speck], settings: RegistrationSettings) -> float:
    if not settings.tolerance_mm and has_faint_cluster(specks):
        return FAINT_TOLERANCE_MM
    clustered = sum(speck.is_cluster for speck in specks.values()) >= len(specks) / 2
    return settings.tolerance_mm or (CLUSTER_TOLERANCE_MM if clustered else BEAD_TOLERANCE_MM)


def fit_landmarks(
    landmarks_mm: Floats,
    specks: dict[int, Speck],
    *,
    mirrored: bool,
    polarity: int,
    plane_mm: float,
    settings: RegistrationSettings,
) -> tuple[Registration, bool]:
    """The registration that the landmarks give, less any that disagree, and whether it is in tolerance."""
    specks = _without_strays(landmarks_mm, specks, mirrored)
    while True:
        nominal = landmarks_mm[list(specks)]
        seen = np.array([speck.centre_mm for speck in specks.values()])
        reverse = settings.planes_reversed
        if reverse is None:
            upright, upturned = (np.ptp(seen[:, 2] - sign * nominal[:, 2]) for sign in (1, -1))
            reverse = bool(upturned + max(plane_mm, 1.0) < upright)
        nominal = nominal * [1, 1, -1 if reverse else 1]
        pose = fit_pose(nominal, seen, mirrored)
        errors = pose.apply(nominal) - seen
        misfit = np.abs(flat(errors))
        excess = np.maximum(
            misfit / tolerance_mm(specks, settings), np.abs(errors[:, 2]) / max(_DEPTH_TOLERANCE_MM, plane_mm)
        )
        if (odd := _odd_one_out(nominal, seen, mirrored)) is not None:
            del specks[list(specks)[odd]]
            continue
        if excess.max() <= 1 or len(specks) <= MIN_LANDMARKS:
            pose = fit_pose(nominal, seen, mirrored, _weights(specks.values()))
            return Registration(pose, reverse, polarity, specks, float(misfit.max())), bool(excess.max() <= 1)
        del specks[list(specks)[int(np.argmax(excess))]]


def _weights(specks: Collection[Speck]) -> Floats | None:
    """A faint cluster's centre strays with the grains that noise hides, so the clear ones set the pose."""
    if not any(speck.is_cluster for speck in specks):
        return None
    return np.clip([speck.snr for speck in specks], *_WEIGHED_SNR) ** 4


def _misfit_mm(layout_mm: Floats, scan_mm: Floats, mirrored: bool) -> float:
    return float(np.abs(flat(fit_pose(layout_mm, scan_mm, mirrored).apply(layout_mm) - scan_mm)).max())


def _odd_one_out(layout_mm: Floats, scan_mm: Floats, mirrored: bool) -> int | None:
    """The landmark, if any, without which the others fit many times better."""
    if (
        len(layout_mm) <= MIN_LANDMARKS
        or (misfit := _misfit_mm(layout_mm, scan_mm, mirrored)) < _ODD_MISFIT_MM
    ):
        return None
    rest = [
        _misfit_mm(layout_mm[kept], scan_mm[kept], mirrored) for kept in ~np.eye(len(scan_mm), dtype=bool)
    ]
    return int(np.argmin(rest)) if min(rest) < misfit / 5 else None


def _without_strays(landmarks_mm: Floats, specks: dict[int, Speck], mirrored: bool) -> dict[int, Speck]:
    """Among beads, a landmark of two or three grains is a bead with dirt or a bubble beside it."""
    specks = dict(specks)
    counts = [len(speck.grains_mm) for speck in specks.values()]
    if min(counts) > 1 or max(counts) > 3:
        return specks

    def misfit(choice: Iterable[Speck]) -> float:
        return _misfit_mm(landmarks_mm[list(specks)], np.array([s.centre_mm for s in choice]), mirrored)

    options = [[speck, *speck.apart()] if speck.is_cluster else [speck] for speck in specks.values()]
    return dict(zip(specks, min(islice(product(*options), _MAX_CHOICES), key=misfit), strict=True))


def match_grains(registration: Registration, like: Registration) -> Pose:
    """The pose that lays this scan's grains on another's.

    A cluster's centre moves with the grains that happen to show, but each grain stays where it is.
    """
    ours, theirs = [], []
    clusters = 0
    for index in sorted(registration.landmarks.keys() & like.landmarks.keys()):
        seen = registration.landmarks[index].grains_mm
        known = like.locate(like.landmarks[index].grains_mm)
        offsets = flat(registration.locate(seen))[:, None] - flat(known)
        agree = np.abs(offsets.reshape(-1, 1, 1) - offsets) <= _GRAIN_MATCH_MM
        votes = agree.sum(axis=(1, 2)) - np.abs(offsets.ravel()) / (4 * CLUSTER_TOLERANCE_MM)
        mine, other = np.nonzero(agree[np.argmax(votes)])
        if len(mine) >= min(3, len(known), len(seen)) and (len(mine) > 1 or offsets.size == 1):
            ours.append(seen[mine])
            theirs.append(known[other])
            clusters += len(mine) > 1
    if not clusters or len(ours) < MIN_LANDMARKS:
        return registration.pose
    nominal = np.vstack(theirs) * [1, 1, -1 if registration.planes_reversed else 1]
    pose = fit_pose(nominal, np.vstack(ours), registration.pose.mirrored)
    agreed = np.abs(flat(pose.apply(nominal) - np.vstack(ours))).max() <= 2 * _GRAIN_MATCH_MM
    return pose if agreed else registration.pose
