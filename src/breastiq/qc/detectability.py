"""What sharpness and noise give together: the d' of a small disc, and the DQE."""

from collections.abc import Callable

import numpy as np
from scipy.special import j1

from breastiq.base.estimate import Estimate
from breastiq.qc.boxes import Floats
from breastiq.qc.edge import Mtf
from breastiq.qc.noise import Nnps
from breastiq.stats.propagation import product

DISCS_MM = {"d_prime_100um": 0.1, "d_prime_250um": 0.25}


def eye_response(frequency: Floats) -> Floats:
    """The eye's response at 400 mm, as the IAEA's method has it. It peaks at 0.5 cycles/mm."""
    return np.asarray(29.5 * frequency**2 * np.exp(-4 * frequency))


def disc_d_prime(
    diameter_mm: float,
    contrast: Estimate,
    mtf: Mtf,
    nnps: Nnps,
    eye: Callable[[Floats], Floats] = eye_response,
) -> Estimate:
    """Of the non-prewhitening observer with an eye filter, up to the Nyquist frequency.

    d' = sqrt(2 pi) C int(S² MTF² V² f df) / sqrt(int(S² MTF² V⁴ NNPS f df)), with S the disc's spectrum.
    """

    def seen(frequency: Floats) -> Floats:
        safe, radius = np.maximum(frequency, 1e-9), diameter_mm / 2
        disc = radius * j1(2 * np.pi * radius * safe) / safe
        return np.asarray((disc * eye(safe)) ** 2 * safe * np.gradient(safe) * (safe <= mtf.nyquist))

    signal = seen(mtf.frequency) * mtf.values
    noise = seen(nnps.frequency) * (np.interp(nnps.frequency, mtf.frequency, mtf.values)) ** 2
    # An error of the MTF enters the numerator twice, and leaves once through the denominator.
    return product(
        (contrast, 1),
        (mtf.linear(float(signal @ mtf.values), signal), 1),
        (nnps.weighted(noise * eye(nnps.frequency) ** 2), -0.5),
        scale=float(np.sqrt(2 * np.pi)),
    )


def dqe(mtf: Estimate, nnps: Estimate, quanta_per_mm2: float) -> Estimate:
    """IEC 62220-1-2: MTF² / (NNPS K q)."""
    return product((mtf, 2), (nnps, -1), scale=1 / quanta_per_mm2)
