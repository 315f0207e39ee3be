"""The comparison of Hill 2018: each region's Wiener spectrum against that of the exam's sharpest view.

Spectra are normalised by each tile's squared mean, as the paper's text says. Its shift is on a log axis, so
is a factor here, and each tile has its own, since the dose varies across a breast.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from breastiq.base.frozen import Frozen
from breastiq.blur.record import ViewAnalysis
from breastiq.blur.settings import BlurSettings
from breastiq.images import why_not_standard

COMMON_PER_MM = 4.0
"""Quantum noise dominates here, so spectra are scaled to agree at this frequency."""

_COMMON_HALF_WIDTH = 0.2
_Z_95 = 1.96
# A real image's spectrum is symmetric, and the window makes neighbouring samples share their noise.
_SAMPLES_PER_INDEPENDENT = 2 * 2.9


class PaperMetrics(Frozen):
    """The paper's five metrics. Magnitudes are fractional losses of power in the significant regions."""

    reference: str
    """The file of the sharpest view."""
    mean_magnitude: float
    max_magnitude: float
    sd_magnitude: float
    area_cm2: float
    area_fraction: float


@dataclass(frozen=True)
class PaperComparison:
    """One view's metrics, and its `heatmap`: each tile's magnitude where significant, and 0 elsewhere."""

    metrics: PaperMetrics
    heatmap: NDArray[np.float64]


def compare_views(
    analyses: Sequence[ViewAnalysis], settings: BlurSettings | None = None
) -> list[PaperComparison | None]:
    """Compare an exam's views over `settings.band_per_mm`, from their kept spectra alone.

    Only standard views of one kind, system and pixel size meet, so raw is never compared with processed.
    A view with no such partner gets None. The method reads a lower dose as blur, and misses blur that
    every view shares.
    """
    return compare_in_each(analyses, [settings or BlurSettings()])[0]


def compare_in_each(
    analyses: Sequence[ViewAnalysis], alternatives: Sequence[BlurSettings]
) -> list[list[PaperComparison | None]]:
    """`compare_views` under each of several settings, such as bands, scaling the spectra once."""
    found: list[list[PaperComparison | None]] = [[None] * len(analyses) for _ in alternatives]
    keys = [comparison_key(analysis) for analysis in analyses]
    for key in set(keys) - {None}:
        members = [index for index, other in enumerate(keys) if other == key]
        if len(members) > 1:
            group = [analyses[index] for index in members]
            scaled = [scaled_spectra(analysis) for analysis in group]
            for comparisons, settings in zip(found, alternatives, strict=True):
                for index, comparison in zip(members, _compare_group(group, scaled, settings), strict=True):
                    comparisons[index] = comparison
    return found


def comparison_key(analysis: ViewAnalysis) -> Hashable:
    """Equal for views that can be compared, and None for one that can be compared with no other."""
    header = analysis.header
    # A picture often does not say which view it is.
    named = header.model_copy(update={"side": header.side or "L", "view": header.view or "CC"})
    if analysis.reason or why_not_standard(named) or (header.kind == "raw" and not header.linear):
        return None
    return header.kind, header.linear, header.system, tuple(np.round(analysis.pixel_mm, 4))


def scaled_spectra(analysis: ViewAnalysis) -> NDArray[np.float64]:
    """Each tile's radial spectrum over its value at 4 cycles/mm: (tiles, rings)."""
    spectra = np.exp(analysis.log_spectra.astype(np.float64))
    return spectra / spectra[:, _common_rings(analysis)].mean(axis=1, keepdims=True)


def _rings_in(analysis: ViewAnalysis, low: float, high: float) -> NDArray[np.bool_]:
    """The rings within a band, or the nearest one if the band falls between two."""
    distance = np.abs(analysis.frequency - (low + high) / 2)
    return distance <= max((high - low) / 2, distance.min())


def _common_rings(analysis: ViewAnalysis) -> NDArray[np.bool_]:
    return _rings_in(analysis, COMMON_PER_MM - _COMMON_HALF_WIDTH, COMMON_PER_MM + _COMMON_HALF_WIDTH)


def _compare_group(
    analyses: list[ViewAnalysis], scaled: list[NDArray[np.float64]], settings: BlurSettings
) -> list[PaperComparison]:
    band = _rings_in(analyses[0], *settings.band_per_mm)
    spectra = [tiles[:, band] for tiles in scaled]
    sharpest = int(np.argmax([tiles.mean() for tiles in spectra]))
    reference = spectra[sharpest].mean(axis=0)
    ratios = [(tiles / reference).mean(axis=1) for tiles in spectra]
    if settings.interval == "tissue":
        logs = np.log(ratios[sharpest])
        limit = float(np.exp(logs.mean() - _Z_95 * logs.std()))
    else:
        samples = [analyses[0].ring_samples[rings].sum() for rings in (band, _common_rings(analyses[0]))]
        variance = sum(_SAMPLES_PER_INDEPENDENT / count for count in samples)
        limit = float(np.exp(-_Z_95 * np.sqrt(variance * (1 + 1 / len(ratios[sharpest])))))
    comparisons = []
    for analysis, ratio in zip(analyses, ratios, strict=True):
        significant = ratio < limit
        magnitudes = 1 - ratio[significant] if significant.any() else np.zeros(1)
        metrics = PaperMetrics(
            reference=analyses[sharpest].header.file,
            mean_magnitude=float(magnitudes.mean()),
            max_magnitude=float(magnitudes.max()),
            sd_magnitude=float(magnitudes.std()),
            area_cm2=float(significant.sum() * analysis.tile_cm2),
            area_fraction=float((significant & (1 - ratio >= settings.min_magnitude)).mean()),
        )
        comparisons.append(PaperComparison(metrics, np.where(significant, 1 - ratio, 0)))
    return comparisons
