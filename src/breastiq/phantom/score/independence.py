"""Scans that must not count: copies, repeats without shaking, and scans without the spheres.

Only the scans of one group are compared, since one exposure may rightly be reconstructed in two ways.
"""

from collections.abc import Sequence

import numpy as np

from breastiq.phantom.filters import binned, smoothed
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.outputs import without_trend
from breastiq.phantom.score.records import PLANES, ScanRecord

SURELY_UNSHAKEN = 0.6
MIN_EXCESS = 0.25
MIN_STRUCTURE = 0.4
_BIN = 4
_SURROUND_BINS = 2.5


def reasons_to_drop(records: Sequence[ScanRecord]) -> list[str | None]:
    """For each scan of one group, why it adds nothing to those before it, or None."""
    patterns, structures = zip(*map(_pattern, records), strict=True)
    correlation, samples = _correlations(np.array(patterns), np.array([record.usable for record in records]))
    pairs = correlation[np.triu_indices(len(records), 1)]
    # What is fixed in the phantom or the system makes every pair alike, and chance does so in small regions.
    usual = max(0.0, float(np.quantile(pairs, 0.25))) if len(pairs) >= 3 else 0.0
    limit = np.minimum(SURELY_UNSHAKEN, usual + np.maximum(MIN_EXCESS, 9 / np.sqrt(samples)))
    reasons: list[str | None] = []
    for index, record in enumerate(records):
        kept = [other for other, reason in enumerate(reasons) if reason is None]
        twin = max(kept, key=lambda other: correlation[index, other] - limit[index, other], default=None)
        if twin is not None and correlation[index, twin] > limit[index, twin]:
            reasons.append(_repeat(record, records[twin], float(correlation[index, twin])))
        elif structures[index] < MIN_STRUCTURE * np.median(structures):
            reasons.append(
                "Its background is far smoother than the other scans', as if the spheres were left out."
            )
        else:
            reasons.append(None)
    return reasons


def _repeat(record: ScanRecord, earlier: ScanRecord, correlation: float) -> str:
    ours, theirs = (
        scan.backgrounds[record.usable & earlier.usable, PLANES // 2] for scan in (record, earlier)
    )
    noise = np.corrcoef(np.diff(ours, 2).ravel(), np.diff(theirs, 2).ravel())[0, 1]
    if noise > 0.9:
        return f"A duplicate of {earlier.source}: even the noise is the same."
    return (
        f"The phantom was not shaken after {earlier.source}: their backgrounds correlate at "
        f"{correlation:.2f}. Shake it before every scan."
    )


def _pattern(record: ScanRecord) -> tuple[Floats, float]:
    """The backgrounds at the scale of the spheres, and that scale's strength over the pixel noise."""
    middle = record.backgrounds[:, 1:-1].mean(axis=1)
    coarse = without_trend(binned(middle, _BIN, _BIN), 2).astype(np.float32)
    pattern = (coarse - smoothed(coarse, np.full(2, _SURROUND_BINS))).reshape(len(coarse), -1)
    noise = np.median(np.diff(middle[record.usable], 2).std(axis=(1, 2)))
    structure = np.median(coarse[record.usable].std(axis=(1, 2))) / max(noise, 1e-30)
    # Each region weighs the same, so that one with a fixed artefact cannot decide.
    return pattern / np.maximum(np.linalg.norm(pattern, axis=1, keepdims=True), 1e-30), float(structure)


def _correlations(patterns: Floats, usable: np.ndarray) -> tuple[Floats, Floats]:
    shared = np.maximum(usable.astype(float) @ usable.T, 1)
    lines = patterns.reshape(len(patterns), -1)
    return lines @ lines.T / shared, shared * patterns.shape[2]
