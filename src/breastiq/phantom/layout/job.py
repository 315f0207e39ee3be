"""The job: a layout from a scan without spheres, as Petrov 2019 (section 2.1) measured theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from breastiq.base.errors import InputError, in_file, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, Argument, Option, PixelMm, PlaneMm
from breastiq.base.outputs import Output
from breastiq.base.progress import track
from breastiq.base.settings import parse_settings
from breastiq.images import LazyVolume, Volume
from breastiq.images.pixels import Spacing
from breastiq.phantom.grid import Floats, ScanGrid
from breastiq.phantom.layout.masses import Blob
from breastiq.phantom.layout.objects import Survey, empty_places, survey
from breastiq.phantom.layout.result import LAYOUT_FILE, FoundObject, ProposedLayout
from breastiq.phantom.layout.summed import faint_clusters
from breastiq.phantom.registration.matching import MIN_LANDMARKS, pairings
from breastiq.phantom.registration.overlay import overlay_of
from breastiq.phantom.registration.pose import BEAD_TOLERANCE_MM
from breastiq.phantom.registration.specks import Speck
from breastiq.phantom.scans import find_scans
from breastiq.phantom.score.records import ROI_LIMITS_MM
from breastiq.regions.layout import Kind, Layout

MIN_SPICULATION = 0.25
_LANDMARK_CLUSTERS = 4
# A mass appears at about 0.72 to 1.08 of its size, and any share in between costs little.
_APPARENT_SHARE, _SHARE_SPREAD = 0.88, 0.2
_CROWDING, _CROWDING_IN_WHOLE_SETS = 0.3, 25.0
_PLAUSIBLE_SHARES = (0.7, 1.3)


def _sizes(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip(", ").split("," if "," in text else None)]
    except ValueError:
        raise InputError(
            f"Sizes take decimal points, with commas between, such as 1.5,2.1,3.0, not {text!r}."
        ) from None


@job()
def propose_layout(
    scan: Annotated[
        Path | str | Volume | LazyVolume, Argument("One scan of the phantom without spheres or water.")
    ],
    *,
    scans: Annotated[
        Path | str | None,
        Option("Ordinary scans of the phantom. Their sum shows clusters too faint for one.", "PATH"),
    ] = None,
    name: Annotated[str, Option("The phantom's name.")] = "My phantom",
    serial: Annotated[str | None, Option("Its serial number, for the reports.")] = None,
    roi_mm: Annotated[float, Option("The side of each region.")] = 20.0,
    mass_mm: Annotated[Sequence[float], Option("The maker's mass diameters.", "D,D,...", load=_sizes)] = (),
    grain_mm: Annotated[
        Sequence[float], Option("The maker's grain size of each cluster.", "D,D,...", load=_sizes)
    ] = (),
    pixel_mm: PixelMm = None,
    plane_mm: PlaneMm = None,
    out: Annotated[Output, Option("Write layout.toml, and report.html with its overlay.", "DIR")] = DEFAULTS,
) -> ProposedLayout:
    """Propose a layout file from a scan without spheres, with an overlay to check it by.

    Positions count from the scan's first voxel. Masses of 1 to 10 mm get their measured diameter, or one
    of `mass_mm`, in order. Grains are smaller than the system's blur, so clusters become targets only with
    `grain_mm`, whose largest goes to the brightest cluster.

    >>> len(propose_layout("phantom/empty.dcm", roi_mm=12).layout.landmarks) >= 3
    True
    """
    folder = out.path and out.folder("phantom layout", [LAYOUT_FILE])
    if not ROI_LIMITS_MM[0] <= roi_mm <= ROI_LIMITS_MM[1]:
        raise InputError(
            f"{spell('roi_mm')} must be {ROI_LIMITS_MM[0]:g} to {ROI_LIMITS_MM[1]:g}, not {roi_mm:g}.",
            setting="roi_mm",
        )
    if not all(0 < size < roi_mm for size in (*mass_mm, *grain_mm)):
        raise InputError(f"Diameters are in mm, above 0 and below the region's {roi_mm:g}.")
    volume = _open(Path(scan), pixel_mm, plane_mm) if isinstance(scan, Path | str) else scan
    grid = ScanGrid(volume)
    source = grid.volume.header.file or "scan"
    with in_file(source):
        found = survey(grid)
        objects = list(_objects(found, mass_mm, sorted(grain_mm)))
        layout = _layout(grid, found, objects, name, roi_mm)
    notes = []
    if scans and (wanted := len(grain_mm) - len(found.clusters)) > 0:
        files = track(find_scans(scans)[0], "Summing scans")
        grids = (ScanGrid(file.open_volume(pixel_mm, plane_mm)) for file in files)
        faint, summed = faint_clusters(chain([grid], grids), layout, found, wanted)
        notes.append(f"The sum of {summed} registered scan(s) showed {len(faint)} more cluster(s).")
        found = replace(found, clusters=faint + found.clusters)
        objects = list(_objects(found, mass_mm, sorted(grain_mm)))
        layout = _layout(grid, found, objects, name, roi_mm)
    proposed = ProposedLayout(
        settings={
            "roi_mm": roi_mm,
            "mass_mm": mass_mm,
            "grain_mm": grain_mm,
            "pixel_mm": pixel_mm,
            "plane_mm": plane_mm,
        },
        inputs=(source,),
        warnings=(
            *grid.volume.header.notes,
            *notes,
            *_cautions(layout, found, mass_mm, grain_mm),
            *_misfits(objects),
        ),
        layout=layout.model_copy(update={"serial": serial}),
        objects=tuple(entry for entry, _ in objects),
        simulated=grid.volume.header.simulated,
        overlay=overlay_of(grid, layout.backgrounds_mm[:1], longest_side=1500),
    )
    if folder:
        proposed.write(folder / LAYOUT_FILE)
    return proposed


def _open(path: Path, pixel_mm: Spacing | None, plane_mm: float | None) -> LazyVolume:
    scans, _ = find_scans(path)
    if len(scans) > 1:
        raise InputError(f"holds {len(scans)} scans. Give the one without spheres.", file=path.name)
    return scans[0].open_volume(pixel_mm, plane_mm)


def _objects(
    found: Survey, mass_mm: Sequence[float], grain_mm: list[float]
) -> Iterator[tuple[FoundObject, float | None]]:
    """Each object, with its diameter if it is a target."""
    names: list[str] = []

    def named(kind: str, size: float) -> str:
        names.append(f"{kind} {size:g}")
        return names[-1] + f" ({names.count(names[-1])})" * (names.count(names[-1]) > 1)

    for bead in found.beads:
        yield FoundObject(kind="bead", landmark=True, **_facts(bead)), None
    sizes: list[float | None] = [None] * len(found.clusters) + [*grain_mm]
    for index, cluster in enumerate(found.clusters):
        size = sizes[index - len(found.clusters)]
        brightest = index >= len(found.clusters) - _LANDMARK_CLUSTERS
        # A cluster that only the sum of the scans shows has no contrast of its own.
        landmark = len(found.beads) < MIN_LANDMARKS and brightest and cluster.contrast > 0
        target = named("calcifications", size) if size else None
        facts = _facts(cluster) | {"grains": len(cluster.grains_mm)}
        yield FoundObject(kind="calcifications", landmark=landmark, target=target, **facts), size
    apparent = [mass.diameter_mm for mass in found.masses]
    for mass, size in zip(found.masses, makers_sizes(apparent, mass_mm), strict=True):
        kind: Kind = "spiculated" if mass.spiculation > MIN_SPICULATION else "mass"
        measured = round(mass.diameter_mm, 1)
        yield (
            FoundObject(kind=kind, measured_diameter_mm=measured, target=named(kind, size), **_facts(mass)),
            size,
        )


def makers_sizes(apparent_mm: Sequence[float], mass_mm: Sequence[float]) -> list[float]:
    """The maker's size of each mass, from rising diameters as they appear. Without any, those diameters.

    On a narrow arc a mass can look like the next size down, so the sizes are shared out in order, and
    evenly (as often as each is listed) unless the diameters say otherwise.
    """
    if not mass_mm:
        return [round(diameter, 1) for diameter in apparent_mm]
    likely = np.divide(apparent_mm, _APPARENT_SHARE)
    crowding = _CROWDING if len(likely) % len(mass_mm) else _CROWDING_IN_WHOLE_SETS
    # For each count of the smallest masses: the least cost of sizing them, and their sizes.
    best: list[tuple[float, list[float]]] = [(0.0, [])]
    for size in sorted(mass_mm):
        misfit = (np.log(likely / size) / _SHARE_SPREAD) ** 4
        best = [
            min(
                (
                    cost + misfit[start:stop].sum() + crowding * (stop - start) ** 2,
                    sizes + [size] * (stop - start),
                )
                for start, (cost, sizes) in enumerate(best[: stop + 1])
            )
            for stop in range(len(likely) + 1)
        ]
    return best[-1][1]


def _facts(found: Speck | Blob) -> dict[str, Any]:
    return {"position_mm": _rounded(found.centre_mm), "contrast": found.contrast}


def _rounded(point_mm: Floats) -> tuple[float, ...]:
    return tuple(point_mm.round(2).tolist())


def _layout(
    grid: ScanGrid, found: Survey, objects: list[tuple[FoundObject, float | None]], name: str, roi_mm: float
) -> Layout:
    landmarks = [{"position_mm": entry.position_mm} for entry, _ in objects if entry.landmark]
    if len(landmarks) < MIN_LANDMARKS:
        raise InputError(
            f"Only {len(landmarks)} bead(s) or cluster(s) were found, and a layout needs {MIN_LANDMARKS}. "
            "Scan the phantom without spheres or water, at a higher dose."
        )
    targets = [(entry, size) for entry, size in objects if size]
    if not targets:
        raise InputError(
            "No masses were found. Scan the phantom without spheres or water; for calcifications alone, "
            f"give their sizes with {spell('grain_mm')}.",
            setting="grain_mm",
        )
    depth = float(np.median([entry.position_mm[2] for entry, _ in targets]))
    backgrounds = empty_places(grid, found, depth, roi_mm)
    if not len(backgrounds):
        raise InputError(
            f"No empty place holds a region of {roi_mm:g} mm. Scan without spheres, or lower "
            f"{spell('roi_mm')}.",
            setting="roi_mm",
        )
    values = {
        "name": name,
        "roi_mm": roi_mm,
        "landmarks": landmarks,
        "targets": [
            {"name": entry.target, "kind": entry.kind, "diameter_mm": size, "position_mm": entry.position_mm}
            for entry, size in targets
        ],
        "backgrounds": [{"position_mm": _rounded(place)} for place in backgrounds],
    }
    return parse_settings(Layout, values)


def _misfits(objects: list[tuple[FoundObject, float | None]]) -> Iterator[str]:
    least, most = _PLAUSIBLE_SHARES
    for entry, size in objects:
        if size and (measured := entry.measured_diameter_mm) and not least <= measured / size <= most:
            yield (
                f"{entry.target} measures {measured:g} mm. Check {spell('mass_mm')}, and its size in the "
                "layout."
            )


def _cautions(
    layout: Layout, found: Survey, mass_mm: Sequence[float], grain_mm: Sequence[float]
) -> Iterator[str]:
    if found.masses and not mass_mm:
        yield (
            f"The masses' diameters are as they appear in the scan. Give the maker's with {spell('mass_mm')}."
        )
    if found.clusters and not grain_mm:
        yield (
            f"{len(found.clusters)} cluster(s) are not yet targets, since grains are too small to measure. "
            f"Give the maker's sizes with {spell('grain_mm')}, or fill in the comments that end the layout "
            "file."
        )
    elif len(grain_mm) != len(found.clusters):
        yield (
            f"{len(found.clusters)} cluster(s) were found for {len(grain_mm)} grain size(s). The largest "
            f"went to the brightest clusters. More {spell('scans')}, or a higher dose, show fainter ones."
        )
    plain = [target.diameter_mm for target in layout.targets if target.kind == "mass"]
    if len(set(plain)) < len(plain) or (plain and any(t.kind == "spiculated" for t in layout.targets)):
        yield "Spicules may not show on small masses or narrow arcs. Check the kind of each mass."
    marks = layout.landmarks_mm
    if sum(guess.count == len(marks) for guess in pairings(marks, marks, 2 * BEAD_TOLERANCE_MM)) > 1:
        yield (
            f"The landmarks are symmetric, so scoring may need {spell('mirrored', True)}, "
            f"{spell('mirrored', False)} or {spell('rotation_deg')}."
        )
    if len(layout.backgrounds) < 5:
        yield (
            f"Only {len(layout.backgrounds)} background(s) fit. A smaller {spell('roi_mm')} would give more."
        )
