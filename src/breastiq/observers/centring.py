"""Finding a lesion that does not lie at the middle of its regions.

Round channels miss what is off their centre: half a pixel can cost a small lesion a sixth of its d'.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn

from breastiq.base.threads import blocks
from breastiq.observers.channels import LaguerreGauss
from breastiq.observers.outputs import Regions
from breastiq.regions.planes import middle_planes
from breastiq.stats.scores import Codes, Floats, Labels, Units, class_labels

_FEWEST_PIXELS, _MOST_PIXELS, _MOST_REGIONS = 8, 128, 1000
_PARTS, _CHANNELS = 16, 6
# In squared standard errors: what shows a lesion at all, beyond the luck of many positions; and the gain
# that earns a move of up to half a pixel each way, which few positions compete for, or a longer one.
_SEEN, _NEAR_GAIN, _FAR_GAIN = 24.0, 8.0, 20.0
_RELATIVE_GAIN = 0.05
# A speck in one region can pass those tests, but not one that counts the scatter between parts.
_STANDARD_ERRORS = 4.0


@dataclass(frozen=True)
class _Class:
    """Cosine transforms: of a class's mean, and of errors whose squares sum to that mean's variance."""

    mean: Floats
    errors: Floats


def find_centre(
    present: Regions,
    absent: Regions,
    present_groups: Labels | None = None,
    absent_groups: Labels | None = None,
) -> tuple[float, float] | None:
    """The lesion's (row, column) to half a pixel, or None unless it is clearly away from the middle.

    It is where round channels tell the classes apart best, if the noise is stationary. The search covers
    three quarters of each side, or 48 pixels each way at most, in a volume's middle plane.
    """
    shape = absent.shape[-2:]
    if min(shape) < _FEWEST_PIXELS or min(len(present), len(absent)) < 2:
        return None
    units = Units.of(*class_labels(present, absent, present_groups, absent_groups))
    first, second = _summarise(present, units.present), _summarise(absent, units.absent)
    difference, errors = first.mean - second.mean, np.concatenate([first.errors, second.errors])
    if not (np.isfinite(errors).all() and errors.any()):
        return None
    offset = _best_offset(difference, errors)
    return None if offset is None else ((shape[0] - 1) / 2 + offset[0], (shape[1] - 1) / 2 + offset[1])


def _summarise(regions: Regions, units: Codes) -> _Class:
    """Whole groups go into each part, so that what a group's regions share counts as noise."""
    margins = [max(size - _MOST_PIXELS, 0) // 2 for size in regions.shape[-2:]]
    window = [slice(margin, size - margin) for margin, size in zip(margins, regions.shape[-2:], strict=True)]
    chosen = np.arange(0, len(regions), -(-len(regions) // _MOST_REGIONS))
    parts = np.unique(units[chosen], return_inverse=True)[1] % _PARTS
    counts = np.bincount(parts)[:, None, None]
    sums = np.zeros((len(counts), *(axis.stop - axis.start for axis in window)))
    for run in blocks(len(chosen), max(2**20 // int(np.prod(regions.shape[1:])), 1)):
        planes = middle_planes(np.asarray(regions[chosen[run]]))
        for part, plane in zip(parts[run], planes[:, window[0], window[1]], strict=True):
            sums[part] += plane
    sums = dctn(sums, axes=(1, 2), norm="ortho")
    mean = sums.sum(axis=0) / len(chosen)
    return _Class(mean, (sums - counts * mean) / np.sqrt(len(chosen) * np.maximum(len(chosen) - counts, 1)))


def _best_offset(difference: Floats, errors: Floats) -> tuple[float, float] | None:
    rows, columns = (np.arange(size) / (2 * size) for size in difference.shape)
    frequency = np.hypot(rows[:, None], columns)
    noise = _noise_spectrum(errors, frequency)
    (down, row_waves), (across, column_waves) = map(_waves, difference.shape)
    filters = [_round_filters(frequency, noise, width) for width in _widths(min(difference.shape))]
    # Each filter's output at each offset, in standard errors: (widths, channels, rows, columns).
    outputs = np.array([row_waves @ (bank * difference) @ column_waves.T for bank in filters])
    by_width = (outputs**2).sum(axis=1)
    evidence = by_width.max(axis=0)
    at_middle = evidence[len(down) // 2, len(across) // 2]
    near = (np.abs(down)[:, None] <= 0.5) & (np.abs(across) <= 0.5)
    gain = (
        evidence - at_middle - np.maximum(np.where(near, _NEAR_GAIN, _FAR_GAIN), _RELATIVE_GAIN * at_middle)
    )
    row, column = np.unravel_index(gain.argmax(), gain.shape)
    if gain[row, column] < 0 or evidence[row, column] < _SEEN + 2 * np.log(evidence.size):
        return None
    width = by_width[:, row, column].argmax()
    template = np.tensordot(outputs[width, :, row, column], filters[width], 1)
    template *= np.outer(row_waves[row], column_waves[column])
    if np.vdot(template, difference) < _STANDARD_ERRORS * np.linalg.norm(np.tensordot(errors, template)):
        return None
    return float(down[row]), float(across[column])


def _noise_spectrum(errors: Floats, frequency: Floats) -> Floats:
    """The standard error of each coefficient, from all those in its ring."""
    rings = np.maximum(np.rint(2 * min(frequency.shape) * frequency).astype(np.intp), 1).ravel() - 1
    power = np.bincount(rings, (errors**2).sum(axis=0).ravel()) / np.maximum(np.bincount(rings), 1)
    return np.sqrt(np.maximum(power, 1e-12 * power.max()))[rings].reshape(frequency.shape)


def _waves(size: int) -> tuple[Floats, Floats]:
    """Offsets from the middle in half pixels, and the transform's cosines there, of mean square 1."""
    offsets = np.arange(-(3 * size // 4), 3 * size // 4 + 1) / 2
    waves = np.sqrt(2) * np.cos(np.pi * np.outer(size / 2 + offsets, np.arange(size)) / size)
    waves[:, 0] = 1
    return offsets, waves


def _widths(side: int) -> list[float]:
    return [3.0 * 2**step for step in range(int(np.log2(side / 6)) + 1)]


def _round_filters(frequency: Floats, noise: Floats, width: float) -> Floats:
    """Laguerre-Gauss channels, which are their own transforms, mixed to give unrelated outputs of SD 1."""
    transformed = LaguerreGauss(width=1 / width, count=_CHANNELS, unit="mm")
    channels = transformed.images(frequency.shape, (frequency[1, 0], frequency[0, 1]), centre=(0, 0))
    channels[:, 0, 0] = 0  # The mean level says nothing of where the lesion is.
    return np.linalg.qr((channels * noise).reshape(_CHANNELS, -1).T)[0].T.reshape(channels.shape) / noise
