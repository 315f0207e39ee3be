"""What a reader of the scores should be told."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from breastiq.base.errors import spell
from breastiq.images import Skipped
from breastiq.phantom.history.metrics import CAUSE_OF, CAUSES
from breastiq.phantom.registration.pose import RegistrationSettings
from breastiq.phantom.score.artefacts import PLAIN_ARTEFACTS
from breastiq.phantom.score.batch import ScanGroup
from breastiq.phantom.score.observer import PhantomObserver
from breastiq.phantom.score.records import ScanRecord
from breastiq.phantom.score.result import GroupScore
from breastiq.regions.layout import Layout

ADVISED_SCANS = 12
_LOOSE_FIT_MM = 0.3
_PLACE_SD = 0.3


def observer_cautions(observer: PhantomObserver) -> Iterator[str]:
    if observer.search == "best-score":
        yield "The paper's search keeps the best of 125 positions, so absent targets beat chance."


def setup_cautions(
    layout: Layout, observer: PhantomObserver, settings: RegistrationSettings
) -> Iterator[str]:
    yield from observer_cautions(observer)
    depths = layout.landmarks_mm[:, 2]
    if (
        settings.planes_reversed is None
        and np.ptp(depths) < 1.5 < np.abs(layout.targets_mm[:, 2] - depths.mean()).max()
    ):
        yield (
            "The landmarks lie in one plane and some targets do not, so the planes are taken to run as the "
            f"layout's z does. If the mean images show no targets, pass {spell('planes_reversed', True)}."
        )


def damage_cautions(skipped: Iterable[Skipped]) -> list[str]:
    return [f"{file.file} could not be read: {file.reason}" for file in skipped if file.damaged]


def rejection_cautions(group: ScanGroup) -> list[str]:
    return [f"{scan.source} was rejected. {scan.reason}" for scan in group.rejected]


def file_cautions(group: ScanGroup) -> Iterator[str]:
    """What the files of the scans that count leave in doubt."""
    headers = [record.header for record in group.records]
    yield from dict.fromkeys(note for header in headers for note in header.notes)
    if headers and not group.mas:
        yield "The files give no mAs, so they are taken as one dose. Keep each dose in its own folder."


def scale_cautions(records: Sequence[ScanRecord], gains: Iterable[float]) -> list[str]:
    return [
        f"The backgrounds of {record.source} are {gain:.2g} times as strong as the other scans'. It was "
        "taken to have another grey scale, and divided by that. If its dose differed, leave it out."
        for record, gain in zip(records, gains, strict=True)
        if gain != 1
    ]


def artefact_cautions(score: GroupScore) -> Iterator[str]:
    for name, plain in PLAIN_ARTEFACTS.items():
        if name in score.quality and score.quality[name].value > plain:
            yield CAUSES[CAUSE_OF[name]]


def _mirror_cautions(group: ScanGroup, settings: RegistrationSettings) -> Iterator[str]:
    mirrored = [record.source for record in group.records if record.registration.pose.mirrored]
    if mirrored and settings.mirrored is None:
        everywhere = len(mirrored) == len(group.records)
        yield (
            f"The phantom lies mirrored in {'every scan' if everywhere else ', '.join(mirrored)}. Upside "
            "down, its targets are at another height and score otherwise, so scan it again. If only the "
            f"export is mirrored, pass {spell('mirrored', True)}."
        )


def group_cautions(group: ScanGroup, score: GroupScore, settings: RegistrationSettings) -> list[str]:
    """The gravest first."""
    records = group.records
    found = [*artefact_cautions(score), *_mirror_cautions(group, settings)]
    if missing := [target.name for target in score.targets if target.missing]:
        found.append(
            f"The threshold leaves out {', '.join(missing)}: at chance, although a target no larger is "
            "clearly seen. Check that it is in the phantom, and where the layout says."
        )
    found += file_cautions(group)
    if score.targets and len(records) < ADVISED_SCANS:
        found.append(
            f"Only {len(records)} scans count, so the intervals are wide. {ADVISED_SCANS} are advised."
        )
    if clipped := sum(not record.usable.all() for record in records):
        found.append(f"In {clipped} scan(s), backgrounds that lay outside the image were left out.")
    beads = [
        r.registration for r in records if not any(s.is_cluster for s in r.registration.landmarks.values())
    ]
    if (worst := max((placed.residual_mm for placed in beads), default=0)) > _LOOSE_FIT_MM:
        found.append(
            f"Landmarks lie up to {worst:.2f} mm from their places. Check the layout and the spacing."
        )
    if uneven := [target for target in score.targets if target.place_sd > _PLACE_SD]:
        found.append(
            f"The backgrounds' scores differ by place (up to {max(t.place_sd for t in uneven):.1f} in d'), "
            f"so fixed structure may also move the scores of {', '.join(t.name for t in uneven)}. "
            "Check that the phantom was shaken before every scan."
        )
    return found
