"""Spectra of regions, from whole images or from stacks that are already cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from breastiq.base.errors import InputError, spell
from breastiq.base.options import INPUT, Option
from breastiq.base.progress import track
from breastiq.detectability.groups import FEWEST_GROUPS, assign_groups, patches
from breastiq.detectability.sources import (
    TISSUE,
    TissueImage,
    TissueSettings,
    choose_sources,
    no_usable_images,
)
from breastiq.detectability.tissue import RegionMap, Tissue, sample_sources, source_warnings
from breastiq.images import Catalog, open_stack
from breastiq.images.problems import Skipped
from breastiq.regions.mask import breast_mask
from breastiq.regions.planes import middle_planes
from breastiq.regions.sets import describe_stack
from breastiq.spectra.beta import Method, beta_rings
from breastiq.spectra.radial import Rings

REGION_MM = 20.0
WIDEST_REGION_MM = 60.0


class SpectrumSettings(TissueSettings):
    """How regions are cut, and how beta is fitted. `spectra.beta.fit_beta` explains the fit."""

    region_mm: Annotated[
        PositiveFloat | None, Option("A region's side. Default: 20, or less in small images.", group=TISSUE)
    ] = None
    method: Annotated[
        Method, Option("corrected allows for the window's bias; han is the straight line of Han 2018.")
    ] = "corrected"
    fit_range: Annotated[
        tuple[float, float] | None,
        Option(
            "The frequencies to fit, in cycles/mm. Default: 0.1 to 0.48, or the nearest that the "
            "regions resolve.",
            "LOW HIGH",
        ),
    ] = None
    search: Annotated[bool, Option("Fit the part of the range with the largest R squared.")] = False
    case_axis: Annotated[
        Literal["first", "last"] | None,
        Option("Which axis of a stack counts the regions, if its shape does not tell.", group=INPUT),
    ] = None


@dataclass(frozen=True, eq=False)
class Measured:
    """One file's radial spectra, (regions, rings), their independent groups, and its summed 2D spectrum."""

    name: str
    rings: Rings
    radial: NDArray[np.float64]
    groups: Sequence[str]
    total_2d: NDArray[np.float64]
    placement: RegionMap | None = None
    level: float = 0.0
    """The tissue's mean, or 0 where the values have no scale of their own."""


@dataclass(frozen=True, eq=False)
class Pool:
    """Every file's spectra, and each region's group across the files."""

    files: Sequence[Measured]
    groups: Sequence[str]
    group_by: str
    relative: bool = False
    skipped: Sequence[Skipped] = ()
    warnings: Sequence[str] = ()


def measure_images(catalog: Catalog, settings: SpectrumSettings) -> Pool:
    """Tile the tissue of each image. Spectra are relative to its mean, so that bit depths can be mixed."""
    sources, skipped = choose_sources(catalog.require_images(), settings)
    if not sources:
        raise no_usable_images(skipped)
    sides = _shorter_sides_mm(sources, settings.pixel_mm)
    # A few small images are cut up, so that there is something to resample.
    room = min(sides, default=np.inf) / (1 if len(sources) >= FEWEST_GROUPS else 2)
    region_mm = settings.region_mm or min(REGION_MM, room)
    if max(sides, default=np.inf) < 1.5 * region_mm:
        settings = settings.model_copy(update={"mask": False})  # These are regions already.
    files, refused = sample_sources(sources, settings, lambda tissue: _tiled(tissue, region_mm, settings))
    skipped = [*refused, *skipped, *catalog.skipped]
    if not files:
        raise no_usable_images(skipped)
    if relative := all(file.level for file in files):
        files = [replace(f, radial=f.radial / f.level**2, total_2d=f.total_2d / f.level**2) for f in files]
    placements = [file.placement for file in files if file.placement]
    group_by, groups, cautions = assign_groups(placements, settings.group_by)
    return Pool(
        files, groups, group_by, relative, skipped, [*source_warnings(placements, skipped), *cautions]
    )


def measure_stacks(paths: Sequence[Path], settings: SpectrumSettings) -> Pool:
    """Take each region whole, or its middle plane. A region set gives its own spacing and groups."""
    files = [_whole_regions(path, settings) for path in paths]
    first = files[0].rings.periodogram
    for file in files:
        if file.rings.periodogram != first:
            raise InputError(
                f"{files[0].name} and {file.name} differ in the size or spacing of their regions. "
                "Run each by itself."
            )
    labelled = all(describe_stack(path) for path in paths)
    groups = [g if labelled else f"{number} {g}" for number, file in enumerate(files) for g in file.groups]
    return Pool(files, groups, "region set's groups" if labelled else "region")


def _shorter_sides_mm(sources: Sequence[TissueImage], pixel_mm: float | None) -> list[float]:
    headers = [source.file.header for source in sources]
    spaced = [(header.shape[-2:], pixel_mm or header.pixel_mm) for header in headers]
    return [float(min(np.multiply(shape, spacing))) for shape, spacing in spaced if spacing]


_shared_rings = lru_cache(maxsize=8)(beta_rings)


def _tiled(tissue: Tissue, region_mm: float, settings: SpectrumSettings) -> Measured:
    image, name = tissue.image, tissue.source.file.name
    rows, columns = (max(8, round(region_mm / side)) for side in image.pixel_mm)
    origins = tissue.tile((rows, columns))
    rings = _shared_rings((rows, columns), image.pixel_mm, settings.method)
    level = tissue.level() if tissue.bright or tissue.header.linear else tissue.background() - tissue.level()
    if tissue.header.linear:  # Where the breast thins, exposure soars and would outweigh the rest.
        power = replace(rings.periodogram, relative=True).of_image(image.values, origins) * level**2
    else:
        power = rings.periodogram.of_image(image.values, origins)
    total = power.sum(axis=0, dtype=np.float64)
    if not total.any():
        raise InputError("the image is flat, so it has no spectrum.", file=name)
    placement = tissue.placement(origins, (rows, columns))
    variance = np.sum(total * rings.periodogram.multiplicity()) / len(origins) / region_mm**2
    radial = rings.average(power).astype(np.float64)
    scaled = level > variance**0.5 and not tissue.may_be_raw(settings)
    return Measured(name, rings, radial, patches(placement), total, placement, level * scaled)


def _whole_regions(path: Path, settings: SpectrumSettings) -> Measured:
    described = describe_stack(path)
    stack = open_stack(path, case_axis="first" if described else settings.case_axis)
    pixel_mm = settings.pixel_mm or (described.pixel_mm if described else stack.pixel_mm)
    if pixel_mm is None:
        raise InputError(
            f"the file gives no pixel spacing. Supply it with {spell('pixel_mm')}.",
            file=stack.name,
            setting="pixel_mm",
        )
    rings = beta_rings((stack.shape[-2], stack.shape[-1]), pixel_mm, settings.method)
    may_hold_air = settings.mask and not described and 1 / rings.width > WIDEST_REGION_MM
    radial, total = [], np.zeros(rings.index.shape)
    for chunk in track(stack.chunks(), "Measuring spectra"):
        planes = middle_planes(chunk)
        if may_hold_air and not all(breast_mask(plane, pixel_mm).breast.all() for plane in planes):
            raise InputError(
                "its images show more than tissue, and a stack's are taken whole. Save them one to a file, "
                f"so that each is masked; or if they are all tissue, pass {spell('mask', False)}.",
                file=stack.name,
                setting="mask",
            )
        power = rings.periodogram.of_tiles(planes)
        radial.append(rings.average(power))
        total += power.sum(axis=0, dtype=np.float64)
    groups = described.groups if described else [str(number) for number in range(len(stack))]
    return Measured(stack.name, rings, np.concatenate(radial, dtype=np.float64), groups, total)
