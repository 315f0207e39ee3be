"""Regions for human readers, in the format that `breastiq read` takes."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from breastiq.base.progress import track
from breastiq.images.pixels import spacing_pair
from breastiq.phantom.filters import level_and_spread, local_maxima
from breastiq.phantom.grid import Pixels, ScanGrid
from breastiq.phantom.score.batch import Scan, ScanGroup
from breastiq.phantom.score.clusters import grain_response, search_radius_mm
from breastiq.phantom.score.reading import ALTERNATIVES
from breastiq.phantom.score.regions import PLANE_STEP_MM, planes_around
from breastiq.regions.layout import Layout, Target
from breastiq.regions.sets import RegionSet, write_region_set
from breastiq.simulation.lesions import make_lesion

EXPORT_PLANES = 5
# Of a region's area. A sliver is nothing to know it by.
_LEAST_OVERLAP = 0.02
# Of a region's side. It holds all the grains that are searched for.
_LEAST_SHOWN = 0.8
# Noise passes the first in about one cluster of 100. A clear speck's side lobes stay under the second.
_SPECK_SNR, _SPECK_SHARE = 5.0, 0.25


def export_regions(
    group: ScanGroup, name: str, layout: Layout, folder: Path, planes: int = EXPORT_PLANES
) -> list[str]:
    """Write one region set for each target: from each independent scan, the target and three backgrounds.

    Regions keep the scan's own pixels. Their means are removed, which would otherwise give their place away.
    Returns warnings.
    """
    scans = [scan for scan in group.scans if scan.open and not scan.reason]
    if not scans:
        return []
    pixel_mm = spacing_pair(scans[0].header.pixel_mm or ())
    dose: dict[str, str | float] = {"mas": group.mas} if group.mas else {}
    shape = np.round(layout.roi_mm / np.array(pixel_mm)).astype(int)
    cuts = [_cut(scan, scans[0], layout, shape, planes) for scan in track(scans, "Exporting regions")]
    warnings, (shown_mm, overlapping) = [], _overlapping(layout)
    for index, target in enumerate(layout.targets):
        present = np.array([cut[index] for cut in cuts])
        if target.kind != "calcifications":
            lesion = make_lesion("sphere" if target.kind == "mass" else target.kind, target.diameter_mm)
            signal = lesion.project((shape[0], shape[1]), pixel_mm)
        else:
            signal, measured = _cluster_picture(present, target, pixel_mm, search_radius_mm(layout.roi_mm))
            if not measured:
                warnings.append(
                    f"{target.name}, {name}: no speck shows even in the mean of the scans, so the example "
                    "for readers is a ring round where they lie."
                )
        rivals = [
            (scan, place, cut[place])
            for scan, cut in zip(scans, cuts, strict=True)
            for place in _rivals(index, list(cut)[len(layout.targets) :], overlapping)
        ]
        shown = [(scan, index) for scan in scans] + [rival[:2] for rival in rivals]
        regions = RegionSet(
            present=present,
            absent=np.array([pixels for _, _, pixels in rivals]),
            pixel_mm=pixel_mm,
            present_groups=[scan.source for scan in scans],
            absent_groups=[scan.source for scan, _, _ in rivals],
            condition=f"{target.name}, {name}",
            attributes={
                "target": target.name,
                "kind": target.kind,
                "diameter_mm": target.diameter_mm,
                "group": name,
                **dose,
            },
            signal=signal,
            simulated=scans[0].header.simulated,
            plane_mm=_plane_step_mm(scans[0]),
            shown_mm=shown_mm if shown_mm < layout.roi_mm else None,
            overlaps=[
                [
                    f"{scan.source} {min(own, other)}-{max(own, other)}"
                    for other in np.flatnonzero(overlapping[own])
                ]
                for scan, own in shown
            ],
        )
        write_region_set(folder / f"{index + 1:02d}-{slug(target.name)}", regions)
    return warnings


def _overlapping(layout: Layout) -> tuple[float, NDArray[np.bool_]]:
    """The side to which regions are trimmed to part them, and which two of them still share a strip.

    The targets are numbered first, and then the backgrounds.
    """
    places = np.vstack([layout.targets_mm, layout.backgrounds_mm])[:, :2]
    apart, others = np.abs(places[:, None] - places), ~np.eye(len(places), dtype=bool)
    needed = max(_LEAST_SHOWN * layout.roi_mm, *(1.5 * target.diameter_mm for target in layout.targets))
    side = min(max(float(apart.max(axis=-1)[others].min()), needed), layout.roi_mm)
    return side, others & (np.clip(1 - apart / side, 0, 1).prod(axis=-1) > _LEAST_OVERLAP)


def _rivals(target: int, backgrounds: list[int], overlapping: NDArray[np.bool_]) -> list[int]:
    """Each target starts at other backgrounds, and takes first those that share nothing with its trial."""
    waiting, chosen = np.roll(backgrounds, -target * (ALTERNATIVES - 1)).tolist(), [target]
    while waiting and len(chosen) < ALTERNATIVES:
        chosen.append(waiting.pop(int(overlapping[np.ix_(waiting, chosen)].any(axis=1).argmin())))
    return chosen[1:]


def _cluster_picture(
    present: Pixels, target: Target, pixel_mm: tuple[float, float], radius_mm: float
) -> tuple[Pixels, bool]:
    """A dot at each speck that the mean of the scans shows, and whether there is any.

    The mean itself would show each scan's own noise and spheres, and so give its picture away.
    """
    down, across = (
        (np.arange(n) - (n - 1) / 2) * step for n, step in zip(present.shape[-2:], pixel_mm, strict=True)
    )
    distance = np.hypot(down[:, None], across)
    response = grain_response(present.mean(axis=0), np.array(pixel_mm[::-1]))
    best, inside = response.max(axis=0), distance <= radius_mm
    level, noise = level_and_spread(response[:, inside].ravel())
    least = level + max(_SPECK_SNR * noise, _SPECK_SHARE * (best[inside].max() - level))
    specks = zip(*local_maxima(best * inside, least), strict=True)
    offsets = [np.hypot(down[:, None] - down[row], across - across[column]) for row, column in specks]
    width = max(target.diameter_mm / 2.355, 0.7 * max(pixel_mm))
    nearest = np.min(offsets or [np.abs(distance - radius_mm)], axis=0)
    return np.exp(-0.5 * (nearest / width) ** 2).astype(np.float32), bool(offsets)


def slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name))[:60].lower()


def _plane_step_mm(scan: Scan) -> float:
    assert scan.open
    grid = ScanGrid(scan.open())
    return grid.planes_in(PLANE_STEP_MM) * grid.plane_mm


def _cut(scan: Scan, like: Scan, layout: Layout, shape: np.ndarray, planes: int) -> dict[int, Pixels]:
    """The regions by place. A scan of the phantom turned round or over is flipped to lie as in `like`."""
    assert scan.open and scan.record and like.record
    grid, registration = ScanGrid(scan.open()), scan.record.registration
    turn = registration.pose.matrix @ like.record.registration.pose.matrix.T
    flipped, regions = [axis for axis in (-1, -2) if turn[-axis - 1, -axis - 1] < -0.5], []
    usable = np.flatnonzero(np.r_[np.ones(len(layout.targets), bool), scan.record.usable])
    for place in registration.place(np.vstack([layout.targets_mm, layout.backgrounds_mm])[usable]):
        first = np.round(grid.to_index(place)[1::-1] - (shape - 1) / 2).astype(int)
        window = (slice(max(start, 0), start + length) for start, length in zip(first, shape, strict=True))
        values = grid.volume.read(planes_around(grid, registration, place, planes).tolist(), *window)
        before = np.maximum(-first, 0)
        margins = [(0, 0), *zip(before, shape - before - values.shape[1:], strict=True)]
        region = np.pad(values, margins, mode="reflect").astype(np.float32)
        regions.append(registration.polarity * np.flip(region - region.mean(), tuple(flipped)))
    return dict(zip(usable.tolist(), regions, strict=True))
