"""Writing a simulated study as a site would export it, with what is needed to score it."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from breastiq.base.errors import choose
from breastiq.base.files import atomic_writer
from breastiq.base.frozen import Frozen
from breastiq.base.jobs import job
from breastiq.base.options import Option, Seed
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import announce, track
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.threads import thread_imap
from breastiq.images import Header, Image, write_mammogram, write_slices, write_tomosynthesis
from breastiq.images.dicom.encoding import COMPRESSIONS
from breastiq.physics.system import System, system_names
from breastiq.regions.layout import Pose, write_layout
from breastiq.simulation.lesions import Lesion
from breastiq.simulation.phantom.contents import masses_among
from breastiq.simulation.phantom.model import Phantom, lesion_of, load_phantom, phantom_names
from breastiq.simulation.phantom.placement import Placement
from breastiq.simulation.phantom.scan import Mode, SimulatedScan, simulate_doses, system_for, working_bytes
from breastiq.simulation.phantom.study import plan_study

Form: TypeAlias = Literal["multiframe", "slices"]

_SCAN_FILES = ("scans/scan-[0-9]*.dcm", "scans/scan-[0-9]*/slice-*.dcm", "empty.dcm", "empty/slice-*.dcm")
_FILES = ("layout.toml", "meshes/*.stl", *_SCAN_FILES)
_POSE, _DICOM = "Phantom", "Files"
_SMALL_SCAN_BYTES = 100_000_000


class WrittenScan(Frozen):
    """`pose` takes the layout's positions to millimetres from the centre of the scan's first voxel."""

    file: str
    spheres: bool
    mas: float | None
    pose: Pose
    shake: int


class WrittenStudy(Result):
    """What was simulated, and the truth about each scan."""

    simulated: bool = True
    scans: tuple[WrittenScan, ...]
    layout: str
    meshes: dict[str, str]

    def summary(self) -> list[Row]:
        return [
            {
                "file": scan.file,
                "spheres": scan.spheres,
                "mas": scan.mas,
                **dict(zip(("x_mm", "y_mm", "z_mm"), scan.pose.shift_mm, strict=True)),
                "rotation_deg": scan.pose.rotation_deg,
                "mirrored": scan.pose.mirrored,
            }
            for scan in self.scans
        ]


def _preset(names: list[str]) -> Option:
    return Option(f"{', '.join(names)}, or a TOML file.", "NAME|FILE", typed_as=str)


@job()
def write_phantom_scans(
    out: RequiredOut,
    phantom: Annotated[Phantom | Path | str, _preset(phantom_names())] = "standard",
    system: Annotated[System | Path | str, _preset(system_names())] = "siemens-inspiration",
    *,
    scans: Annotated[int, Option("How many at each dose.")] = 12,
    doses: Annotated[Sequence[float], Option("A multiple of the usual mAs. Default: 1.", flag="--dose")] = (
        1.0,
    ),
    mode: Annotated[
        Mode, Option("Volumes, raw 2D images, or the volumes' maximum projections.")
    ] = "tomosynthesis",
    shift_mm: Annotated[float, Option("The largest shift between scans, along x and y.", group=_POSE)] = 2.0,
    lift_mm: Annotated[float, Option("The largest shift along z.", group=_POSE)] = 0.0,
    rotation_deg: Annotated[float, Option("The largest rotation.", group=_POSE)] = 1.0,
    mirrored: Annotated[bool, Option("Mirror the phantom.", group=_POSE)] = False,
    omit: Annotated[
        Sequence[str], Option("Leave a target out, but keep it in the layout.", "TARGET", group=_POSE)
    ] = (),
    form: Annotated[Form, Option("One file a scan, or one a plane.", group=_DICOM)] = "multiframe",
    compression: Annotated[
        str | None, Option(f"{', '.join(COMPRESSIONS)}. Default: none.", group=_DICOM)
    ] = None,
    slab_mm: Annotated[
        float | None, Option("Make only a slab this thick about the targets.", group=_DICOM)
    ] = None,
    started: Annotated[
        datetime | None, Option("The date in the headers.", flag="--date", group=_DICOM)
    ] = None,
    empty: Annotated[bool, Option("Also write a scan without spheres or water.", group=_DICOM)] = True,
    seed: Seed = 0,
) -> WrittenStudy:
    """Write simulated scans or 2D images of a sphere phantom as DICOM, with its layout and meshes.

    >>> written = write_phantom_scans("scans", "mini", "hologic-dimensions", scans=1, slab_mm=3, empty=False)
    >>> [scan.file for scan in written.scans]
    ['scans/scan-001.dcm']
    """
    folder, phantom, system = (
        out.folder("simulated phantom", _FILES),
        load_phantom(phantom),
        system_for(system, mode),
    )
    compression = None if compression is None else choose("compression", compression, COMPRESSIONS)
    limits = Pose(shift_mm=(shift_mm, shift_mm, lift_mm), rotation_deg=rotation_deg, mirrored=mirrored)
    shared: dict[str, Any] = {"seed": seed, "omit": omit, "slab_mm": slab_mm, "mode": mode}
    turns = plan_study(phantom, system, scans=scans, doses=doses, limits=limits, started=started, **shared)
    makers = {f"scans/scan-{number:03}": turn for number, turn in enumerate(turns, start=1)}
    if empty and mode == "tomosynthesis":
        makers["empty"] = partial(
            simulate_doses, phantom, system, (1.0,), spheres=False, acquired=started, **shared
        )

    def write(stem: str) -> WrittenScan:
        return _write_scan(folder, stem, makers[stem]()[0], form, compression)

    # A large scan keeps every core busy by itself, and two at once would double the memory.
    small = working_bytes(Placement(phantom, system, Pose(), slab_mm), 1) < _SMALL_SCAN_BYTES
    write_layout(phantom.layout, folder / "layout.toml")
    made = thread_imap(write, makers, threads=None if small else 1)
    written = list(track(made, "Simulating scans", len(makers)))
    meshes = _write_meshes(folder, phantom)
    settings = {"scans": scans, "doses": list(doses), "form": form, "compression": compression}
    settings |= {"shift_mm": shift_mm, "rotation_deg": rotation_deg, "lift_mm": lift_mm, "mirrored": mirrored}
    settings |= {"omit": list(omit), "slab_mm": slab_mm, "started": started, "mode": mode}
    return WrittenStudy(
        scans=tuple(written),
        layout="layout.toml",
        meshes=meshes,
        seed=seed,
        settings=settings | {"system": system.model_dump(), "phantom": phantom.model_dump()},
    )


def _write_scan(
    folder: Path, stem: str, scan: SimulatedScan, form: Form, compression: str | None
) -> WrittenScan:
    header = scan.volume.header or Header()
    name, mas = stem if form == "slices" and header.is_volume else f"{stem}.dcm", header.mas
    if header.is_volume:
        write = write_slices if form == "slices" else write_tomosynthesis
        write(folder / name, scan.volume, compression=compression)
    else:
        image = Image(scan.volume.values[0], scan.volume.pixel_mm, header)
        write_mammogram(folder / name, image, compression=compression)
    return WrittenScan(file=name, spheres=stem != "empty", mas=mas, pose=scan.pose, shake=scan.shake)


def _write_meshes(folder: Path, phantom: Phantom) -> dict[str, str]:
    announce("Writing the masses' meshes")
    names: dict[str, str] = {}
    for target in masses_among(phantom.layout.targets):
        names[target.name] = f"meshes/{target.kind}-{target.diameter_mm:g}.stl"
        _write_stl(folder / names[target.name], lesion_of(target))
    return names


def _write_stl(path: Path, lesion: Lesion) -> None:
    """Binary STL in mm, about the mass's centre, on the layout's axes."""
    vertices, faces = lesion.mesh()
    facets = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    corners = facets["corners"] = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    with atomic_writer(path) as file:
        file.write(b"Simulated mass, in mm".ljust(80) + len(faces).to_bytes(4, "little") + facets.tobytes())
