"""Test objects painted from closed forms, which share nothing with the simulator or the measurement.

The blur is a sum of Gaussians, so a turned rectangle is a sum of products of error functions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import j1, ndtr

from breastiq.images import Header, Image, Volume, write_mammogram, write_tomosynthesis

LEVEL, CONTRAST, TOP = 1000.0, 0.08, 16383


@dataclass(frozen=True)
class Detector:
    """`nnps_mm2` is that at zero frequency; `noise_blur_mm` colours it."""

    pixel_mm: float = 0.1
    blur_mm: float = 0.05
    glare: float = 0.08
    glare_mm: float = 1.5
    nnps_mm2: float = 3e-6
    noise_blur_mm: float = 0.0

    @property
    def blurs(self):
        return (1 - self.glare, self.blur_mm), (self.glare, self.glare_mm)

    def mtf(self, f):
        return sum(share * np.exp(-2 * (np.pi * sd * np.asarray(f)) ** 2) for share, sd in self.blurs)

    def nnps(self, f):
        return self.nnps_mm2 * np.exp(-4 * (np.pi * self.noise_blur_mm * f) ** 2)

    @property
    def mtf50(self):
        return brentq(lambda f: self.mtf(f) - 0.5, 0, 50)

    @property
    def relative_sd(self):
        side = 2 * quad(lambda f: self.nnps(f) / self.nnps_mm2, 0, 0.5 / self.pixel_mm)[0]
        return np.sqrt(self.nnps_mm2) * side

    def d_prime(self, diameter_mm, contrast=CONTRAST):
        def seen(f, power):
            disc = diameter_mm / 2 * j1(np.pi * diameter_mm * f) / f
            return (disc * self.mtf(f)) ** 2 * (f**2 * np.exp(-4 * f)) ** power * f

        signal = quad(seen, 0, 0.5 / self.pixel_mm, args=(2,))[0]
        noise = quad(lambda f: 1e12 * seen(f, 4) * self.nnps(f), 0, 0.5 / self.pixel_mm)[0] / 1e12
        return np.sqrt(2 * np.pi) * contrast * signal / np.sqrt(noise)


def places(size_mm, pixel_mm, turn_deg=0.0, shift=0j):
    """x + iy in the object's frame."""
    y, x = ((np.arange(round(side / pixel_mm), dtype=np.float32) * pixel_mm - side / 2) for side in size_mm)
    return ((x + 1j * y[:, None] - shift) * np.exp(-1j * np.radians(turn_deg))).astype(np.complex64)


def rectangle(at, width, height, blurs):
    cover = np.zeros(at.shape, np.float32)
    for share, sd in blurs:
        near = (np.abs(at.real) < width / 2 + 5 * sd) & (np.abs(at.imag) < height / 2 + 5 * sd)
        x, y = np.abs(at.real[near]), np.abs(at.imag[near])
        cover[near] += share * ndtr((width / 2 - x) / sd) * ndtr((height / 2 - y) / sd)
    return cover


def paint(
    test, detector=None, *, size_mm=(150, 110), turn_deg=3.0, shift=0j, seed=0, noisy=True, **nuisances
):
    """Values proportional to exposure. The aluminium, or else the image's middle, lies at `LEVEL`."""
    detector, rng = detector or Detector(), np.random.default_rng(seed)
    at = places(size_mm, detector.pixel_mm, turn_deg, shift)
    passed, square = np.ones(at.shape, np.float32), {"iaea": 38j, "aluminium": 0j}.get(test)
    if test in ("edge", "iaea"):
        passed -= 0.98 * rectangle(at + 15j * (test == "iaea"), 50, 50, detector.blurs)
    if square is not None:
        passed *= 1 - CONTRAST * rectangle(at - square, 10, 10, [(1, detector.blur_mm)])
    if test.startswith("acr"):
        passed *= 1 - _insert(at, detector, rng, capped=test == "acr-caps")
    reference = 0j if square is None else shift + square * np.exp(1j * np.radians(turn_deg))
    return _exposed(passed, detector, rng, noisy, reference, **nuisances)


def _exposed(passed, detector, rng, noisy, reference, heel=0.0, grid=0.0, bad=0, label=False, air=False):
    """`heel` is the fall in 100 mm."""
    at = places(np.multiply(passed.shape, detector.pixel_mm), detector.pixel_mm)
    passed *= 1 - heel * (at.real - reference.real) / 100
    values = passed * (1 + grid * np.sin(2 * np.pi * 3.1 * at.imag))
    if noisy:
        noise = rng.standard_normal(passed.shape, np.float32)
        if detector.noise_blur_mm:
            down, across = (
                fft.fftfreq(len(noise), detector.pixel_mm),
                fft.rfftfreq(noise.shape[1], detector.pixel_mm),
            )
            colour = np.sqrt(detector.nnps(np.hypot(down[:, None], across)) / detector.nnps_mm2)
            noise = fft.irfft2(fft.rfft2(noise) * colour.astype(np.float32), noise.shape)
        values += noise * np.sqrt(passed * detector.nnps_mm2) / detector.pixel_mm
    values *= LEVEL
    rows, columns = (rng.integers(side // 5, 4 * side // 5, bad) for side in values.shape)
    values[rows, columns] = np.resize([0, TOP], bad)
    if label:
        write_label(values, detector.pixel_mm, 12, 12)
    if air:
        values[:, -round(8 / detector.pixel_mm) :] = values[-round(5 / detector.pixel_mm) :] = TOP
    return values


def write_label(values, pixel_mm, top_mm, left_mm, letters=6, ink=TOP):
    """In place. Each letter is 4 mm tall and takes 3 mm."""
    top, tall, wide = (round(mm / pixel_mm) for mm in (top_mm, 4, 2))
    for letter in range(letters):
        left = round((left_mm + 3 * letter) / pixel_mm)
        values[..., top : top + tall, left : left + 3] = values[..., top : top + 3, left : left + wide] = ink
    return values


# Unlike the simulator's: flat-topped masses, Gaussian specks, fibres that lean the other way, and no outline.
SPECK_CONTRASTS = 0.3 * np.array([0.33, 0.28, 0.23, 0.20, 0.17, 0.14])
FIBRES, MASSES, SCALE = (0.89, 0.75, 0.61, 0.54, 0.4, 0.3), (1, 0.75, 0.5, 0.38, 0.25, 0.2), 1.06


def acr_d_primes(detector):
    """Of "acr-caps" in white noise, for a matched filter that takes its background from an area A beside.

    d'² = E / (NNPS (1 + V² / (A E))), where V and E are the integrals of the contrast and of its square.
    """

    def d_prime(volume, energy, beside):
        volume, energy = volume * SCALE**2, energy * SCALE**2
        return np.sqrt(energy / detector.nnps_mm2 / (1 + volume**2 / (beside * energy)))

    truths = {}
    for rank, (fibre, speck, mass) in enumerate(zip(FIBRES, SPECK_CONTRASTS, MASSES, strict=True), start=1):
        truths[f"fibre_{rank}"] = d_prime(0.2 * np.pi * fibre**2 / 4, 0.004 * 2 * fibre**3 / 3, 44 * SCALE)
        variance, volume = (speck / 0.3) ** 2 / 20 + detector.blur_mm**2, np.pi * speck**3 / 0.3**2 / 6
        truths[f"specks_{rank}"] = d_prime(volume, volume**2 / (4 * np.pi * variance), 0.75 * np.pi)
        radius, peak = 2 + 2 * mass, 0.03 * mass
        ring = np.pi * 2.1 * (2 * radius * SCALE + 2.7)
        truths[f"mass_{rank}"] = d_prime(peak * np.pi * radius**2 / 2, peak**2 * np.pi * radius**2 / 3, ring)
    return truths


def _insert(at, detector, rng, capped, scale=SCALE):
    """Each object is up to 0.4 mm from its place, as if laid by hand."""
    absorbed = np.zeros(at.shape, np.float32)
    for rank, (fibre, speck, mass) in enumerate(zip(FIBRES, SPECK_CONTRASTS, MASSES, strict=True)):
        row = np.abs(at.imag / scale - 49.5 + 20 * rank) < 10
        own, slips = at[row] / scale - (49 - 20 * rank) * 1j, rng.uniform(-0.28, 0.28, (8, 2)) @ [1, 1j]
        along = (own + 20 - 1j - slips[6]) * np.exp(1j * np.radians(43 * (-1) ** rank))
        part = 0.02 * np.sqrt(np.maximum(fibre**2 - 4 * along.imag**2, 0)) * (np.abs(along.real) < 5)
        away = np.abs(own - 22.1 - slips[7])
        cap, disc = np.maximum(1 - (away / (2 + 2 * mass)) ** 2, 0), ndtr((1.5 + 2.5 * mass - away) / 0.4)
        part += 0.03 * mass * (cap if capped else disc)
        variance = (speck / 0.3) ** 2 / 20 + detector.blur_mm**2
        middle = np.abs(own - 1) < 8
        for arm, slip in zip(
            [0, *6.6 * np.exp(1j * np.radians(35 + 72 * np.arange(5)))], slips, strict=False
        ):
            blob = np.exp(-(np.abs(own[middle] - 1 - arm - slip) ** 2) / (2 * variance))
            part[middle] += speck * (speck / 0.3) ** 2 / (12 * variance) * blob
        absorbed[row] = part
    return absorbed


def save(path, values, pixel_mm=0.1, *, inverted=False, **facts):
    stored = np.clip(np.rint(values), 0, TOP)
    facts = {"kind": "raw", "bits": 14, "intensity_sign": -1 if inverted else 1} | facts
    write_mammogram(path, Image(TOP - stored if inverted else stored, pixel_mm, Header(**facts)))
    return path


def paint_beads(
    path,
    fwhm_mm=(4.0, 0.9, 1.1),
    *,
    pixel_mm=0.2,
    turn_deg=5,
    seed=0,
    noise=0.02,
    lean=0.1,
    stretch=1,
    height_mm=None,
):
    """Four Gaussian beads 30 mm apart, whose (z, y, x) widths are known. Their streaks lean."""
    rng, at = np.random.default_rng(seed), places((60, 60), pixel_mm)
    z = np.arange(31)[:, None, None] - (height_mm or 15 + rng.uniform(-0.5, 0.5))
    values = noise * rng.standard_normal((31, *at.shape), np.float32)
    for corner in 15 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) * np.exp(1j * np.radians(turn_deg)):
        near = np.abs(at - corner) < 7
        away = at[near] - (corner.real * stretch + 1j * corner.imag) - lean * z[..., 0]
        squares = (
            (z[..., 0] / fwhm_mm[0]) ** 2 + (away.imag / fwhm_mm[1]) ** 2 + (away.real / fwhm_mm[2]) ** 2
        )
        values[:, near] += 0.5 ** (4 * squares)
    stored = np.rint(2000 + 2000 * values).astype(np.uint16)
    write_tomosynthesis(path, Volume(stored, (1, pixel_mm, pixel_mm), header=Header(kind="tomosynthesis")))
    return path
