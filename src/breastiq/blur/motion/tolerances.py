"""How far a sharp view strays from the model. What these tolerances explain is no sign of motion.

They are a Gaussian process over the rings of each harmonic: standard deviations in natural logarithms of
power, fitted to real views (mostly Hologic's) by maximum likelihood, and then adjusted to tell them from
copies with added motion (docs/methods/blur.md).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from breastiq.blur.motion.harmonics import ORDERS, Harmonics

ORIENTED = np.array([1.0, 1.5, 4.0])
"""How strongly tissue is oriented: as usual, as parallel ligaments are, and as muscle or a skin fold is."""
ORIENTED_LOG_ODDS = np.log([1.0, 0.3, 0.02])

# Anatomy adds a wedge of power, nearly the same at every scale, which fades where noise takes over.
_WEDGE_AT_2, _WEDGE_AT_4 = 0.28, 0.05
# The power of the order by which its harmonics fall. Straight fibres give a wedge as narrow as a ridge.
_WEDGE_FALL = np.array([2.4, 2.4, 0.8])
_DRIFT, _DRIFT_LOG_FREQUENCY, _RIPPLE, _RIPPLE_LOG_FREQUENCY = 0.035, 0.5, 0.015, 0.2
_FADE_EXPONENT = 3.2
# Over less than this area, anatomy of different directions no longer averages out.
_MIXED_CM2 = 40.0
# A vendor's filter reshapes the finest detail, which holds only noise: at 5 cycles/mm. JPEG reaches lower.
_FINEST, _EMPTIED, _EMPTIED_EXPONENT, _MOST_EMPTIED = 0.15, 0.15, 3.0, 1.0
_LOPSIDED, _EXAGGERATED = 0.4, 0.4
_NOISY_PER_MM = 2.5
_AXIS_NOISE = 0.02
# A detector's spread adds a term in f², by order. Whatever belongs to it lies along its axes.
_DETECTOR_MM2 = {False: {2: 0.006, 4: 0.002}, True: {2: 0.05, 4: 0.01, 6: 0.004, 8: 0.002}}
_UNEVEN_ABOVE = 0.12
# The detector and the image processing multiply a whole view's spectrum by an unknown, smooth gain.
_GAIN_LEVEL, _GAIN_SLOPE, _GAIN_DRIFT, _GAIN_MM2 = 10.0, 0.5, 0.25, 0.04
# A part shares that gain, and differs from the rest in its tissue. So power that it lacks was removed.
_PART_TISSUE, _PART_DRIFT, _PART_GAIN = 0.2, 0.17, 0.035
_FLOOR = 0.005


@dataclass(frozen=True)
class FineDetail:
    """What a view's highest frequencies say of its detector and its history.

    `uneven` says that the axes differ. From `emptied_per_mm` up, both diagonals have less power than both
    axes, as JPEG leaves them. Two motions at right angles do that too, but less as noise takes over.
    """

    uneven: bool
    emptied_per_mm: float

    @classmethod
    def of(cls, harmonics: Harmonics, mean: NDArray[np.float32]) -> Self:
        cross = mean[0, 2] - np.abs(mean[:, 1]).sum(axis=0) / 2
        rising = harmonics.frequency[cross.argmax()] > _NOISY_PER_MM
        emptied = harmonics.frequency[rising & (np.minimum.accumulate(cross[::-1])[::-1] > _EMPTIED)]
        return cls(bool(np.abs(mean[0, 1, -2:]).max() > _UNEVEN_ABOVE), float(emptied.min(initial=np.inf)))


def covariance(
    harmonics: Harmonics, detail: FineDetail, fade_per_mm: float, tiles: float, *, whole: bool
) -> NDArray[np.float64]:
    """That of the mean harmonics of some tiles: (strengths of orientation, 2, orders, rings, rings)."""
    frequency, logs = harmonics.frequency, np.log(harmonics.frequency)
    smooth, rough, fine = (
        np.exp(-0.5 * (np.subtract.outer(logs, logs) / width) ** 2)
        for width in (_DRIFT_LOG_FREQUENCY, _RIPPLE_LOG_FREQUENCY, 0.3)
    )
    share = 1 / (1 + (frequency / fade_per_mm) ** _FADE_EXPONENT)
    emptied = np.minimum(_EMPTIED * (frequency / detail.emptied_per_mm) ** _EMPTIED_EXPONENT, _MOST_EMPTIED)
    tissue, noise, finest, blocks, spread, slope = (
        np.outer(curve, curve)
        for curve in (share, 1 - share, (frequency / 5) ** 4, emptied, frequency**2, logs)
    )
    spread *= 0.7 + 0.3 * smooth
    strength, order = ORIENTED[:, None, None, None], np.maximum(ORDERS, 2)[:, None, None]
    fall = _WEDGE_FALL[:, None, None, None]
    wedge = np.where(
        order == 2, _WEDGE_AT_2 * strength**0.5, _WEDGE_AT_4 * (4 / order) ** fall * strength**1.4
    )
    varying = (_DRIFT * (2 / order) ** (0.7 * fall)) ** 2 * smooth + (
        _RIPPLE * (2 / order) ** 0.4
    ) ** 2 * rough
    anatomy = tissue * (wedge**2 + varying * strength**1.6) * (1 + _MIXED_CM2 / (tiles * harmonics.tile_cm2))
    sines = anatomy + (_FINEST * np.minimum(4 / order, 1)) ** 2 * finest * fine
    # JPEG drops faint detail first, which exaggerates whatever direction the tissue has.
    sines += (_EXAGGERATED * (2 / order) ** 2) ** 2 * blocks * smooth
    detector = np.array([_DETECTOR_MM2[detail.uneven].get(each, 0) for each in ORDERS.tolist()])[
        :, None, None
    ]
    cosines = (
        sines + detector**2 * spread + (_AXIS_NOISE * np.minimum(4 / order, 1) ** 2) ** 2 * noise * smooth
    )
    # JPEG's square blocks give the orders that are multiples of four, and its tables are not quite symmetric.
    cosines += (np.where(order % 4, _LOPSIDED, 1) * np.minimum(4 / order, 1) ** 0.7) ** 2 * blocks * fine
    if whole:
        radial = _GAIN_SLOPE**2 * slope * (1 + tissue) + _GAIN_DRIFT**2 * smooth + _GAIN_MM2**2 * spread
    else:
        radial = tissue * (_PART_TISSUE**2 + _PART_DRIFT**2 * smooth * strength[:, 0] ** 0.8)
        radial += _PART_GAIN**2 * smooth
    cosines[:, 0], sines[:, 0] = _GAIN_LEVEL**2 + radial, 0
    resolved = harmonics.resolved
    counting = np.where(resolved, harmonics.variance / tiles + _FLOOR**2, 1)[:, :, None] * np.eye(len(logs))
    return np.stack([cosines, sines], axis=1) * (resolved[:, :, None] & resolved[:, None, :]) + counting
