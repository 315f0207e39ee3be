"""From a scan's regions to channel outputs, after which no pixel is needed."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from breastiq.observers.channels import Channels
from breastiq.observers.outputs import channel_outputs
from breastiq.phantom.grid import Floats, Pixels
from breastiq.phantom.score.observer import DEFAULT, PhantomObserver
from breastiq.phantom.score.records import ScanRecord

SEARCH_STEP_MM = 0.85
OFFSETS_MM = SEARCH_STEP_MM * np.array(list(product(range(-2, 3), repeat=2)))
"""The (y, x) of the paper's 25 search positions, taken to be a square grid."""
CENTRE = len(OFFSETS_MM) // 2


@dataclass(frozen=True, eq=False)
class ScanOutputs:
    """One scan's channel outputs, (regions, planes, positions, channels), and its speck heights.

    An observer that does not search needs only one position. See `ScanRecord` for the rest.
    """

    masses: Floats
    backgrounds: Floats
    usable: NDArray[np.bool_]
    cluster_peaks: Floats
    background_peaks: Floats


def scan_outputs(record: ScanRecord, observer: PhantomObserver = DEFAULT) -> ScanOutputs:
    bank = channel_bank(observer, record.backgrounds.shape[-2:], record.step_mm)
    return ScanOutputs(
        masses=_through(bank, record.masses),
        backgrounds=_through(bank, record.backgrounds),
        usable=record.usable,
        cluster_peaks=record.cluster_peaks,
        background_peaks=record.background_peaks,
    )


def signal_outputs(image: Floats, observer: PhantomObserver, step_mm: float) -> Floats:
    """The (..., channels) outputs of expected signals (..., size, size), centred in their regions."""
    return np.tensordot(image, channel_bank(observer, image.shape[-2:], step_mm)[CENTRE], ((-2, -1), (1, 2)))


def channel_bank(observer: PhantomObserver, shape: tuple[int, ...], step_mm: float) -> Floats:
    """The channels at each search position, (25, channels, *shape), made blind to trends. Read-only."""
    return _bank(observer.channels, observer.detrend_order, tuple(shape), step_mm)


def without_trend(regions: NDArray[np.floating], order: int | None) -> Floats:
    """Regions (..., rows, columns) less the polynomial that the observer is blind to."""
    if order is None:
        return regions.astype(np.float64)
    terms, fit = _trend(regions.shape[-2:], order)
    lines = regions.reshape(-1, terms.shape[1])
    return (lines - lines @ fit.T @ terms).reshape(regions.shape)


@lru_cache(maxsize=4)
def _bank(channels: Channels, order: int | None, shape: tuple[int, ...], step_mm: float) -> Floats:
    centres = (np.array(shape) - 1) / 2 + OFFSETS_MM / step_mm
    bank = np.array([channels.images(shape, step_mm, tuple(centre)) for centre in centres])
    if order is not None:
        terms, fit = _trend(shape, order)
        lines = bank.reshape(-1, terms.shape[1])
        lines -= lines @ terms.T @ fit
    bank.flags.writeable = False
    return bank


@lru_cache(maxsize=4)
def _trend(shape: tuple[int, ...], order: int) -> tuple[Floats, Floats]:
    """Polynomial terms (terms, pixels), and the weights that fit them.

    The fit fades out toward the rim of the region, where a neighbouring target may intrude.
    """
    y, x = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"))
    terms = np.array([x**i * y**j for i in range(order + 1) for j in range(order + 1 - i)])
    weighted = terms * np.clip(1 - (x**2 + y**2) ** 2, 0, None)
    return terms, np.linalg.solve(weighted @ terms.T, weighted)


def _through(bank: Floats, regions: Pixels) -> Floats:
    if not len(regions):
        return np.empty((*regions.shape[:2], *bank.shape[:2]))
    outputs = channel_outputs(regions, bank.reshape(-1, *bank.shape[2:]))
    return outputs.reshape(*regions.shape[:2], *bank.shape[:2])
