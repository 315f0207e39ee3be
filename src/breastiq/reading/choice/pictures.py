"""The 8-bit pictures of a study of regions: each condition's cases, and its example of the lesion."""

from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.base.files import atomic_writer
from breastiq.reading.design import ChoiceCondition
from breastiq.reading.study import signal_path, trials_path
from breastiq.regions.sets import RegionSet

_SIGNAL_REGIONS = 400
_FEW_SIGNAL_REGIONS = 20


def signal_picture(regions: RegionSet, condition: ChoiceCondition, warnings: list[str]) -> NDArray[np.uint8]:
    """The lesion in the display's polarity. Never from test regions, whose tissue it would show."""
    signal = regions.signal
    if signal is None:
        tested = condition.regions[condition.training :]
        present = sorted(set(range(len(regions.present))) - {case[0] for case in tested})
        absent = sorted(set(range(len(regions.absent))) - {i for case in tested for i in case[1:]})
        if not (present and absent):
            raise InputError(
                "the set has no picture of the signal, and no untested region to make one from. Keep some "
                f"for {spell('training')}, or ask for fewer {spell('trials')}.",
                file=condition.name,
                setting="training",
            )
        if len(present) < _FEW_SIGNAL_REGIONS:
            warnings.append(
                f"{condition.name}: the picture of the signal is from only {len(present)} regions."
            )
        spare = regions.present[present[:_SIGNAL_REGIONS]], regions.absent[absent[:_SIGNAL_REGIONS]]
        signal = RegionSet(*spare, regions.pixel_mm, window=regions.window).signal_picture()
    # Mid greys, since a white lesion on black would dazzle.
    span = float(np.ptp(signal.astype(float)))
    low, high = float(signal.min()) - 0.5 * span, float(signal.max()) + 0.7 * span
    window = (low, high) if regions.window[0] < regions.window[1] else (high, low)
    return np.broadcast_to(_grey(signal, window, condition.name), (1, *regions.present.shape[1:])[-3:])


def _grey(values: NDArray[Any], window: tuple[float, float], name: str) -> NDArray[np.uint8]:
    black, white = window
    if not np.isfinite(values).all() or not 0 < abs(white - black) < np.inf:
        raise InputError(
            "the regions or their signal hold NaN, or one value only. Export them again.", file=name
        )
    scaled = (values - np.result_type(values, np.float32).type(black)) * (255 / (white - black)) + 0.5
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


def lesion_radius(signal: NDArray[np.uint8]) -> float:
    """In pixels, of the circle about the centre that holds nearly all that is over half the contrast."""
    contrast = np.abs(signal - np.median(signal)).max(axis=0)
    offsets = np.argwhere(contrast >= contrast.max() / 2) + 0.5 - np.divide(contrast.shape, 2)
    return float(np.percentile(np.hypot(*offsets.T), 98)) + 0.5


def write_pictures(
    folder: Path, index: int, regions: RegionSet, condition: ChoiceCondition, signal: NDArray[np.uint8]
) -> str:
    """Write a condition's cases in its one window, and return a digest of them."""
    digest = blake2b(digest_size=16)
    shape = (len(condition.regions), len(condition.regions[0]), *condition.shape)
    centre = np.divide(condition.shape[1:], 2)
    with atomic_writer(trials_path(folder, index), durable=True) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for number, (present, *absent) in enumerate(condition.regions):
            case = np.concatenate([regions.present[[present]], regions.absent[absent]])
            case = _cropped(case, condition, condition.places[number] if condition.places else centre)
            pixels = _grey(case, regions.window, condition.name).tobytes()
            file.write(pixels)
            digest.update(pixels)
    with atomic_writer(signal_path(folder, index), durable=True) as file:
        np.save(file, np.ascontiguousarray(_cropped(signal, condition, centre)))
    return digest.hexdigest()


def _cropped(images: NDArray[Any], condition: ChoiceCondition, place: Any) -> NDArray[Any]:
    """The part of the condition's shape in which the images' centre lies at `place`."""
    top, left = (np.divide(images.shape[-2:], 2) - place).astype(int)
    return images[..., top : top + condition.shape[1], left : left + condition.shape[2]]
