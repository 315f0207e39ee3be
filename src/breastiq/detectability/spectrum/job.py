"""The power spectrum of the user's images or regions, and its exponent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen, unsaved
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, ImagePaths, Keywords
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.detectability.sources import is_export
from breastiq.detectability.spectrum.samples import (
    WIDEST_REGION_MM,
    Measured,
    SpectrumSettings,
    measure_images,
    measure_stacks,
)
from breastiq.detectability.tissue import RegionMap
from breastiq.images import Catalog, Header, find_images
from breastiq.images.problems import Skipped
from breastiq.images.walking import as_paths
from breastiq.regions.sets import SIDECAR, describe_stack
from breastiq.spectra.beta import FIT_RANGE, BetaFit, fit_beta, resolved_range
from breastiq.spectra.power import Periodogram
from breastiq.spectra.radial import Rings

__all__ = ["FileSpectrum", "SpectrumResult", "SpectrumSettings", "measure_spectrum"]

# The largest ratio between a spectrum and its fit that still passes for a power law.
_WORST_MISFIT = 1.5


class FileSpectrum(Frozen):
    """One file's mean radial spectrum, and its own beta where it holds enough regions for an interval."""

    file: str
    regions: int
    beta: Estimate | None
    power: tuple[float, ...] = unsaved()


class SpectrumResult(Result):
    """Beta of the mean spectrum of all regions. `fit` holds that spectrum, in `power_unit`.

    `power_2d` is centred on zero frequency, and covers the files that share `periodogram`'s sampling.
    """

    beta: Estimate
    fit: BetaFit
    power_unit: str
    region_mm: float
    group_by: str
    images: tuple[FileSpectrum, ...]
    skipped: tuple[Skipped, ...]
    simulated: bool
    power_2d: NDArray[Any] = unsaved()
    periodogram: Periodogram = unsaved()
    placements: tuple[RegionMap, ...] = unsaved()

    def summary(self) -> list[Row]:
        low, high = self.fit.fit_range
        return [
            {
                "beta": self.beta,
                "r_squared": self.fit.r_squared,
                "cycles_per_mm": f"{low:.2f} to {high:.2f}",
                "regions": self.fit.regions,
                "region_mm": self.region_mm,
                "groups": self.fit.groups,
                "group_by": self.group_by,
            }
        ]

    def tables(self) -> dict[str, list[Row]]:
        curve = zip(self.fit.frequency, self.fit.power, strict=True)
        return {
            "summary": self.summary(),
            "spectrum": [{"cycles_per_mm": frequency, "power": power} for frequency, power in curve],
            "images": [{"file": i.file, "regions": i.regions, "beta": i.beta} for i in self.images],
        }


@job()
def measure_spectrum(
    paths: ImagePaths, settings: Annotated[SpectrumSettings, Keywords()] = DEFAULTS
) -> SpectrumResult:
    """Measure the power spectrum and its exponent beta in images, stacks of regions or a region set.

    Images are masked and cut into half-overlapping regions; a stack's are taken whole. Of a region set, only
    the lesion-free regions count. Beta describes the images as they are: processing and noise both change it.

    >>> round(measure_spectrum("exam").beta.value)
    3
    """
    given = [path / "absent.npy" if (path / SIDECAR).is_file() else path for path in as_paths(paths)]
    catalog = find_images(given)
    stacks = _stacks(given, catalog, settings)
    pool = measure_stacks(stacks, settings) if stacks else measure_images(catalog, settings)
    # Regions have one size in millimetres, so their rings agree up to the coarsest pixels' limit.
    rings = min((file.rings for file in pool.files), key=lambda rings: len(rings.frequency))
    radial = np.concatenate([file.radial[:, : len(rings.frequency)] for file in pool.files])
    try:
        fit = _fit(radial, rings, pool.groups, settings)
    except InputError as error:
        raise InputError(f"{error}", file=catalog.given) from None
    alike = [file for file in pool.files if file.rings.periodogram == rings.periodogram]
    mean_2d = np.sum([file.total_2d for file in alike], axis=0) / sum(len(file.radial) for file in alike)
    described = [*(image.header for image in catalog.images), *map(describe_stack, given)]
    return SpectrumResult(
        beta=fit.beta,
        fit=fit,
        power_unit="mm²" if pool.relative else "value² mm²",
        region_mm=1 / rings.width,
        group_by=pool.group_by,
        images=tuple(_of_file(file, len(rings.frequency), settings) for file in pool.files),
        skipped=tuple(pool.skipped),
        simulated=any(one and one.simulated for one in described),
        power_2d=rings.periodogram.full_plane(mean_2d),
        periodogram=rings.periodogram,
        placements=tuple(file.placement for file in pool.files if file.placement),
        settings=settings.model_dump(mode="json"),
        inputs=tuple(file.name for file in pool.files),
        warnings=(*pool.warnings, *_moved_range(rings, settings), *_misfit(fit)),
    )


def _is_stack(header: Header, settings: SpectrumSettings) -> bool:
    """Whether an array's third axis counts cases: it has no spacing, or the 1 mm that writers fill in."""
    if sum(length > 1 for length in header.shape) < 3 or header.format == "DICOM":
        return False
    side_mm = max(header.shape[-2:]) * (settings.pixel_mm or max(header.pixel_mm or [0]))
    filled_in = header.plane_mm == 1 and side_mm <= WIDEST_REGION_MM
    return bool(settings.case_axis or not header.plane_mm or filled_in)


def _stacks(given: Sequence[Path], catalog: Catalog, settings: SpectrumSettings) -> list[Path]:
    """The paths of the stacks of regions."""
    folders = any(path.is_dir() for path in given)
    headers = [file.header for file in catalog.require_images() if not (folders and is_export(file))]
    stacked = [header for header in headers if _is_stack(header, settings)]
    if not stacked:
        return []
    if folders or (len(given) > 1 and len(stacked) < len(headers)):
        raise InputError(
            "is a stack of regions. Name stacks file by file, and apart from images.", file=stacked[0].file
        )
    return list(dict.fromkeys(given))


def _fit(radial: NDArray[Any], rings: Rings, groups: Sequence[str], settings: SpectrumSettings) -> BetaFit:
    return fit_beta(
        radial,
        rings,
        groups,
        method=settings.method,
        fit_range=settings.fit_range or resolved_range(rings),
        search=settings.search,
    )


def _of_file(file: Measured, ring_count: int, settings: SpectrumSettings) -> FileSpectrum:
    try:
        beta = _fit(file.radial, file.rings, file.groups, settings).beta
    except InputError:
        beta = None
    power = file.radial.mean(axis=0)[1:ring_count]
    return FileSpectrum(file=file.name, regions=len(file.radial), beta=beta, power=tuple(power))


def _moved_range(rings: Rings, settings: SpectrumSettings) -> list[str]:
    if settings.fit_range or resolved_range(rings) == FIT_RANGE:
        return []
    return [
        f"These regions do not resolve the usual {FIT_RANGE[0]} to {FIT_RANGE[1]} cycles/mm. "
        "Compare this beta only with others from the same range."
    ]


def _misfit(fit: BetaFit) -> list[str]:
    first = fit.frequency.index(fit.fit_range[0])
    ratios = np.divide(fit.power[first : first + len(fit.fitted)], fit.fitted)
    if max(ratios.max(), 1 / ratios.min()) <= _WORST_MISFIT:
        return []
    return ["The spectrum strays from a power law within the fit range, so beta is only its mean slope."]
