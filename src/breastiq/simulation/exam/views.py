"""Simulated four-view raw mammography exams, with the truth about each view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import choose
from breastiq.base.files import write_text
from breastiq.base.frozen import Frozen
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, SETTINGS_FILE, Keywords, Option, Seed
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import track
from breastiq.base.seeds import generator
from breastiq.base.threads import thread_map
from breastiq.images import Header, Image
from breastiq.images.exams import HANGING
from breastiq.simulation.exam.areas import PixelArea, detector_and_breast
from breastiq.simulation.exam.breast import tissue
from breastiq.simulation.exam.markers import add_bead, add_side_marker
from breastiq.simulation.exam.settings import ExamSettings as ExamSettings
from breastiq.simulation.exam.unit import unit_for
from breastiq.simulation.motion import Motion, MotionOptions, SimulatedViews, filtered

VIEWS = HANGING
EXAM_FILES = ("truth.json", *(f"{name}.dcm" for name in VIEWS))


class ViewTruth(Frozen):
    """What a simulated view holds. `volumetric_density` is gland over breast volume, from 0 to 1."""

    view: str
    motion: Motion | None
    volumetric_density: float
    thickness_mm: float


class ExamTruth(Frozen):
    format_version: int = 1
    simulated: bool = True
    seed: int
    settings: ExamSettings
    views: tuple[ViewTruth, ...]


@dataclass(frozen=True)
class SimulatedView:
    """A raw image, where its breast is, and which part of that moved."""

    image: Image
    breast: NDArray[np.bool_]
    moved: NDArray[np.bool_]
    truth: ViewTruth


def simulate_exam(
    settings: ExamSettings | None = None, *, motions: Mapping[str, Motion] | None = None, seed: int = 0
) -> list[SimulatedView]:
    """The four views of one exam. `motions` names the views that moved, such as "L-CC"."""
    moving = {choose("view", name, VIEWS): motion for name, motion in (motions or {}).items()}
    # Exams that differ only in their motion must not be taken for one study.
    study = str([moving.get(name) for name in VIEWS]) if moving else ""
    unit_for(settings or ExamSettings())  # once, before the threads share it
    return thread_map(
        lambda name: simulate_view(name, settings, motion=moving.get(name), seed=seed, study=study), VIEWS
    )


def simulate_view(
    name: str,
    settings: ExamSettings | None = None,
    *,
    motion: Motion | None = None,
    seed: int = 0,
    study: str = "",
) -> SimulatedView:
    """One raw view, moved before the detector blurs it and adds its noise.

    The same seed gives the same tissue with and without motion. Tissue is a transformed Gaussian field
    with a real breast's spectrum, crossed by ligaments, skin folds and muscle fibres. Views with the
    same settings, seed and `study` belong to one DICOM study.
    """
    name, settings = choose("view", name, VIEWS), settings or ExamSettings()
    rng, unit = generator(seed, "exam", name), unit_for(settings)
    detector, patch = detector_and_breast(settings)
    spacing, hung = (settings.pixel_mm, settings.pixel_mm), np.s_[:, :: -1 if name.startswith("R") else 1]
    gland_mm, whole_mm = tissue(name, settings, patch.shape, rng)
    breast, moved = whole_mm > 0, np.zeros(patch.shape, bool)

    def modulate(area: PixelArea, primary: NDArray[np.float32]) -> NDArray[np.float32]:
        if area == patch and settings.marker:
            add_bead(primary, breast, settings.pixel_mm)
        if area == patch and motion:
            seen = breast & (np.arange(patch.left, patch.right) >= 0)
            signal, weight = primary[hung], motion.weight(seen[hung], spacing)
            change = filtered(signal, motion.transfer(patch.shape, spacing))
            change -= signal
            change *= weight
            # The filter wraps the chest wall round to the air beyond the nipple.
            primary[:, : patch.left // 2] += change[hung][:, : patch.left // 2]
            moved[:] = breast & (weight[hung] > 0.5)
        if settings.marker:
            add_side_marker(primary, area, detector, settings.pixel_mm)
        return primary

    values = unit.image(gland_mm, whole_mm, modulate, hung, rng)
    gland, whole = (part[detector.within(patch)].sum(dtype=np.float64) for part in (gland_mm, whole_mm))
    truth = ViewTruth(
        view=name, motion=motion, volumetric_density=gland / whole, thickness_mm=settings.thickness_mm
    )
    image = Image(values, spacing, _header(name, settings, motion, (seed, study)))
    return SimulatedView(
        image, detector.placed(breast, patch)[hung], detector.placed(moved, patch)[hung], truth
    )


def write_exam(
    folder: Path,
    settings: ExamSettings | None = None,
    *,
    motions: Mapping[str, Motion] | None = None,
    seed: int = 0,
) -> ExamTruth:
    """Write an exam as four DICOM files named for their views, and `truth.json`."""
    from breastiq.images import write_mammogram

    settings = settings or ExamSettings()
    views = simulate_exam(settings, motions=motions, seed=seed)
    for view in views:
        write_mammogram(folder / f"{view.truth.view}.dcm", view.image)
    truth = ExamTruth(seed=seed, settings=settings, views=tuple(view.truth for view in views))
    write_text(folder / "truth.json", truth.model_dump_json(indent=2))
    return truth


@job(report=False)
def write_exams(
    out: RequiredOut,
    *,
    blur: Annotated[Sequence[str], Option("A view that moves, such as L-CC.", "VIEW")] = (),
    movement: Annotated[MotionOptions, Keywords()] = DEFAULTS,
    exams: Annotated[int, Option("How many; more than one go into numbered folders.", least=1)] = 1,
    settings: Annotated[ExamSettings, Keywords(), SETTINGS_FILE] = DEFAULTS,
    seed: Seed = 0,
) -> SimulatedViews:
    """Write simulated four-view raw exams as DICOM, each with the truth about it in truth.json.

    A motion that is described without `blur` moves L-CC.

    >>> write_exams("moved", pixel_mm=0.5, blur="R-CC", motion_mm=1).views
    4
    """
    motion, moving = movement.motion(), blur or (["L-CC"] if movement.model_fields_set else [])
    motions = dict.fromkeys(moving, motion) if motion else {}
    folder = out.folder(
        "simulated exams", [place + name for place in ("", "exam-[0-9]*/") for name in EXAM_FILES]
    )
    for number in track(range(exams), "Simulating exams"):
        own = folder if exams == 1 else folder / f"exam-{number + 1:03d}"
        write_exam(own, settings, motions=motions, seed=seed + number)
    described = {**dict(settings), "motions": motions}
    return SimulatedViews(views=4 * exams, out=str(out.path), settings=described, seed=seed)


def _header(name: str, settings: ExamSettings, motion: Motion | None, exam: tuple[int, str]) -> Header:
    from breastiq.images import make_uid

    side, view = name.split("-")
    study = make_uid("exam", *exam, settings.model_dump_json())
    return Header(
        file=f"{name}.dcm",
        kind="raw",
        side="L" if side == "L" else "R",
        view=view,
        inverted=True,
        intensity="LIN",
        intensity_sign=1,
        simulated=True,
        study_uid=study,
        sop_uid=make_uid(study, name, str(motion)),
        acquired=datetime(2020, 1, 1, 9) + timedelta(minutes=VIEWS.index(name)),
        thickness_mm=settings.thickness_mm,
        **unit_for(settings).header_facts,
    )
