"""Simulated four-view raw mammography exams, with the truth about each view."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import fft

from breastiq.base.errors import choose
from breastiq.base.files import claim_folder, write_text
from breastiq.base.frozen import Frozen
from breastiq.base.seeds import generator
from breastiq.base.settings import Settings
from breastiq.base.threads import blocks, thread_map
from breastiq.images import Header, Image
from breastiq.images.exams import HANGING
from breastiq.simulation.fields import gaussian_field, half_grid, power_law_field
from breastiq.simulation.motion import Motion, filtered

VIEWS = HANGING
EXAM_FILES = ("truth.json", *(f"{name}.dcm" for name in VIEWS))

# Linear attenuation at 20 keV (Johns and Yaffe 1987).
FAT_PER_MM, GLAND_PER_MM = 0.0456, 0.0802
# Detected behind the breast at dose 1: a normalised noise power of 3.3e-6 mm², as clinical units have.
QUANTA_PER_MM2 = 3e5
_BREAST_VALUE, _SATURATION = 600.0, 16383.0
_ELECTRONIC_NOISE_POWER = 0.05  # of the quantum noise behind the breast at dose 1
# A ray crosses about this many independent structures, so its glandular fraction varies as a binomial's.
_STRUCTURES = 40
_TISSUE_KNEE_PER_MM = 0.05
_FAN_DEG, _MLO_TILT_DEG = 35.0, 20.0
_MARGIN_MM = 6.0
_ROWS_AT_ONCE = 64
_SideMm = Annotated[float, Field(ge=30, le=450)]


class ExamSettings(Settings):
    """A breast and the unit that images it. Pairs are (row, column)."""

    pixel_mm: float = Field(default=0.07, ge=0.03, le=0.5)
    field_mm: tuple[_SideMm, _SideMm] | None = (232.96, 179.2)
    """The detector's size; None fits it to the breast."""
    width_mm: float = Field(default=170.0, ge=20, le=280)
    """The breast's extent along the chest wall."""
    depth_mm: float = Field(default=95.0, ge=10, le=220)
    """From the chest wall to the nipple."""
    thickness_mm: float = Field(default=55.0, ge=15, le=110)
    density: float = Field(default=0.12, ge=0.02, le=0.8)
    """The median glandular fraction."""
    exponent: float = Field(default=3.0, ge=1.5, le=4.5)
    stretch: float = Field(default=1.3, ge=1, le=4)
    """How many times longer tissue structures are toward the nipple than across."""
    dose: float = Field(default=1.0, ge=0.02, le=100)
    detector: Literal["direct", "scintillator"] = "direct"
    """A scintillator blurs its quantum noise as well as the tissue."""
    detector_blur_mm: tuple[float, float] = (0.035, 0.035)
    """The standard deviation of the detector's Gaussian spread."""
    grid_contrast: float = Field(default=0.0, ge=0, le=0.2)
    grid_per_mm: float = Field(default=3.1, gt=0)
    grid_deg: float = 90.0
    """The direction across the grid's lines."""
    marker: bool = True
    """A lead side marker in the air, and a metal bead on the nipple."""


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
    """One raw view: a single-energy projection with no scatter, moved and blurred before its noise.

    The same seed gives the same tissue with and without motion. Tissue is a transformed Gaussian field,
    so it has a real breast's spectrum but none of its ligaments, vessels or muscle. Views with the
    same settings, seed and `study` belong to one DICOM study.
    """
    name, settings = choose("view", name, VIEWS), settings or ExamSettings()
    rng, right = generator(seed, "exam", name), name.startswith("R")
    spacing = (settings.pixel_mm, settings.pixel_mm)
    shape, patch = _detector_and_patch(settings)
    signal, breast, density = _transmission(name, settings, shape, patch, rng)
    if right:
        signal, breast = signal[:, ::-1], breast[:, ::-1]

    def place(values: NDArray[Any], air: float) -> NDArray[Any]:
        return _on_detector(values, air, shape, settings.pixel_mm, right=right)

    signal = filtered(signal, _detector_transfer(settings, patch))
    moved = np.zeros(patch, bool)
    if motion:
        seen = np.arange(patch[1]) * settings.pixel_mm >= _MARGIN_MM
        weight = motion.weight(breast & (seen[::-1] if right else seen), spacing)
        signal += weight * (filtered(signal, motion.transfer(patch, spacing)) - signal)
        moved = breast & (weight > 0.5)
    signal = place(signal, 1)
    if settings.marker:
        _add_side_marker(signal, settings.pixel_mm, right=right)
    truth = ViewTruth(
        view=name, motion=motion, volumetric_density=density, thickness_mm=settings.thickness_mm
    )
    image = Image(_detect(signal, settings, rng), spacing, _header(name, settings, motion, (seed, study)))
    return SimulatedView(image, place(breast, False), place(moved, False), truth)


def write_exam(
    folder: Path,
    settings: ExamSettings | None = None,
    *,
    motions: Mapping[str, Motion] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> ExamTruth:
    """Write an exam as four DICOM files named for their views, and `truth.json`."""
    from breastiq.images import write_mammogram

    claim_folder(folder, overwrite=overwrite, names=EXAM_FILES)
    settings = settings or ExamSettings()
    views = simulate_exam(settings, motions=motions, seed=seed)
    for view in views:
        write_mammogram(folder / f"{view.truth.view}.dcm", view.image)
    truth = ExamTruth(seed=seed, settings=settings, views=tuple(view.truth for view in views))
    write_text(folder / "truth.json", truth.model_dump_json(indent=2))
    return truth


def _detector_and_patch(settings: ExamSettings) -> tuple[tuple[int, int], tuple[int, int]]:
    """The detector's shape, and that of the patch round the breast, which reaches behind the chest wall."""
    reach = (settings.width_mm + 2 * _MARGIN_MM, settings.depth_mm + 2 * _MARGIN_MM)
    rows, columns = (fft.next_fast_len(round(mm / settings.pixel_mm), real=True) for mm in reach)
    height, width = (round(mm / settings.pixel_mm) for mm in settings.field_mm or reach)
    return (height, width), (rows, columns)


def _transmission(
    name: str,
    settings: ExamSettings,
    shape: tuple[int, int],
    patch: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[NDArray[np.float32], NDArray[np.bool_], float]:
    """On the patch: the share of the beam that passes, and the breast. Then the density of what is imaged."""
    gland, thickness = _gland(name, settings, patch, rng), _thickness_mm(name, settings, patch)
    signal, breast = np.exp(-thickness * (FAT_PER_MM + gland * (GLAND_PER_MM - FAT_PER_MM))), thickness > 0
    if settings.marker:
        _add_bead(signal, breast, settings.pixel_mm)
    gland, thickness = (_imaged(values, shape, settings.pixel_mm) for values in (gland, thickness))
    return signal, breast, float((gland * thickness).sum(dtype=np.float64) / thickness.sum(dtype=np.float64))


def _tilt_deg(name: str) -> float:
    return _MLO_TILT_DEG if name.endswith("MLO") else 0.0


def _rows_mm(rows: int, pixel_mm: float) -> NDArray[np.float32]:
    return (np.arange(rows, dtype=np.float32)[:, None] - rows / 2) * pixel_mm


def _thickness_mm(name: str, settings: ExamSettings, shape: tuple[int, int]) -> NDArray[np.float32]:
    """With the chest wall on the left."""
    out = np.arange(shape[1], dtype=np.float32) * settings.pixel_mm - _MARGIN_MM
    middle = np.maximum(out, 0) * math.tan(math.radians(_tilt_deg(name))) / 2
    squared = ((_rows_mm(shape[0], settings.pixel_mm) - middle) / (settings.width_mm / 2)) ** 2
    radius = np.sqrt(squared + (out / settings.depth_mm) ** 2, out=squared)
    # Where the paddle no longer touches, the breast's edge is about a half circle.
    rim = min(settings.thickness_mm / 2 / min(settings.depth_mm, settings.width_mm / 2), 0.3)
    return settings.thickness_mm * np.sqrt(1 - np.clip((radius - 1) / rim + 1, 0, 1) ** 2)


def _gland(
    name: str, settings: ExamSettings, shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[Any]:
    """The glandular fraction along each ray. Its structures fan out from the nipple."""
    upper, lower = (
        power_law_field(
            shape,
            settings.pixel_mm,
            settings.exponent,
            rng,
            stretch=settings.stretch,
            direction_deg=_tilt_deg(name) + fan_deg,
            knee_per_mm=_TISSUE_KNEE_PER_MM,
        )
        for fan_deg in (_FAN_DEG, -_FAN_DEG)
    )
    share = np.clip(0.5 - _rows_mm(shape[0], settings.pixel_mm) / settings.width_mm * 2, 0, 1)
    field = np.add(np.sqrt(share) * upper, np.sqrt(1 - share) * lower, out=upper)
    spread = 1 / math.sqrt(_STRUCTURES * settings.density * (1 - settings.density))
    return 1 / (1 + (1 / settings.density - 1) * np.exp(-spread * field, out=field))


def _add_bead(signal: NDArray[np.float32], breast: NDArray[np.bool_], pixel_mm: float) -> None:
    column = int(np.flatnonzero(breast.any(axis=0))[-1])
    row, radius = int(breast[:, column].argmax()), round(1 / pixel_mm)
    offsets = np.arange(-radius, radius + 1)
    inside = np.nonzero(np.hypot(offsets[:, None], offsets) <= radius)
    signal[row - radius + inside[0], column - 3 * radius + inside[1]] *= 0.02


def _add_side_marker(signal: NDArray[np.float32], pixel_mm: float, *, right: bool) -> None:
    """A lead letter L in the top corner away from the chest wall, mirrored for the right breast."""
    unit = max(1, round(1.5 / pixel_mm))
    corner = (signal[:, ::-1] if right else signal)[2 * unit : 8 * unit, -6 * unit : -2 * unit]
    corner[:, :unit] = corner[-unit:] = 0.01


def _imaged(patch: NDArray[Any], shape: tuple[int, int], pixel_mm: float) -> NDArray[Any]:
    """A patch with the chest wall on its left, less what lies behind that or off the detector."""
    first = max(len(patch) - shape[0], 0) // 2
    columns = slice(round(_MARGIN_MM / pixel_mm), -round(_MARGIN_MM / 2 / pixel_mm))
    return patch[first:, columns][: shape[0], : shape[1]]


def _on_detector(
    patch: NDArray[Any], air: float, shape: tuple[int, int], pixel_mm: float, *, right: bool
) -> NDArray[Any]:
    """The patch centred along the chest wall."""
    detector, side = np.full(shape, air, patch.dtype), -1 if right else 1
    source = _imaged(patch[:, ::side], shape, pixel_mm)
    detector[(shape[0] - len(source)) // 2 :, ::side][: len(source), : source.shape[1]] = source
    return detector


def _detector_transfer(settings: ExamSettings, shape: tuple[int, int]) -> NDArray[np.float32]:
    down, across = (
        np.exp(-2 * (np.pi * sigma * frequency) ** 2)
        for sigma, frequency in zip(
            settings.detector_blur_mm, half_grid(shape, [settings.pixel_mm] * 2), strict=True
        )
    )
    return down * across


def _detect(
    signal: NDArray[np.float32], settings: ExamSettings, rng: np.random.Generator
) -> NDArray[np.uint16]:
    """Stored values: the exposure control brings the breast to one level, scaled by the dose.

    `signal` is used up.
    """
    shape = signal.shape[0], signal.shape[1]
    attenuation = FAT_PER_MM + settings.density * (GLAND_PER_MM - FAT_PER_MM)
    np.maximum(signal, 0, out=signal)
    signal *= settings.dose * math.exp(settings.thickness_mm * attenuation)
    if settings.grid_contrast:
        rows, columns = (
            np.arange(length, dtype=np.float32) * (2 * np.pi * settings.grid_per_mm * settings.pixel_mm)
            for length in shape
        )
        angle = math.radians(settings.grid_deg)
        signal *= 1 + settings.grid_contrast * np.sin(
            rows[:, None] * math.sin(angle) + columns * math.cos(angle)
        )
    quanta = QUANTA_PER_MM2 * settings.pixel_mm**2
    noise = rng.standard_normal(shape, dtype=np.float32)
    if settings.detector == "direct":
        for part in blocks(shape[0], _ROWS_AT_ONCE):
            noise[part] *= np.sqrt(signal[part] + _ELECTRONIC_NOISE_POWER)
    else:
        fast = fft.next_fast_len(shape[0], real=True), fft.next_fast_len(shape[1], real=True)
        quantum = gaussian_field(_detector_transfer(settings, fast), fast, rng)[: shape[0], : shape[1]]
        noise *= math.sqrt(_ELECTRONIC_NOISE_POWER)
        noise += quantum * np.sqrt(signal)
    signal += np.divide(noise, math.sqrt(quanta), out=noise)
    signal *= _BREAST_VALUE / max(settings.dose, 1)
    return np.rint(signal, out=signal).clip(0, _SATURATION, out=signal).astype(np.uint16)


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
        kv=29.0,
        thickness_mm=settings.thickness_mm,
    )
