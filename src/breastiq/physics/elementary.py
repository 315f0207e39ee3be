"""Logarithms, exponentials and sines for kernels, good to 1 part in a million.

A call to the C library stops a loop from vectorising, and makes a scalar one save all its registers.
Numba's cache notices edits only in a kernel's own file, so clear it after editing this one.
"""

import numpy as np

from breastiq.base.jit import inlined

F = np.float32


@inlined
def log(value: np.float32) -> np.float32:
    """Of a positive, normal number."""
    bits = F(value).view(np.int32)
    exponent = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)
    # From the root of a half to the root of two.
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(F)
    ratio = (mantissa - F(1)) / (mantissa + F(1))
    square = ratio * ratio
    series = F(2) + square * (F(2 / 3) + square * (F(2 / 5) + square * F(2 / 7)))
    return F(np.int32(exponent)) * F(0.69314718) + ratio * series


@inlined
def exp2(power: np.float32) -> np.float32:
    """Two to a power, which is held within ±60."""
    power = min(max(power, F(-60)), F(60))
    whole = np.rint(power)
    x = power - whole
    upper = F(0.0555071327) + x * (F(0.00967554133) + x * F(0.00132764720))
    series = F(1.00000007) + x * (F(0.693146967) + x * (F(0.240221197) + x * upper))
    return np.int32(F(series).view(np.int32) + np.int32(np.int32(whole) << np.int32(23))).view(F)


@inlined
def sine_cosine(angle: np.float32) -> tuple[np.float32, np.float32]:
    """Of an angle within a quarter turn of zero."""
    square = angle * angle
    odd = F(1 / 120) - square * (F(1 / 5040) - square * (F(1 / 362880) - square * F(1 / 39916800)))
    even = F(1 / 720) - square * (F(1 / 40320) - square * (F(1 / 3628800) - square * F(1 / 479001600)))
    sine = angle * (F(1) - square * (F(1 / 6) - square * odd))
    return sine, F(1) - square * (F(1 / 2) - square * (F(1 / 24) - square * even))
