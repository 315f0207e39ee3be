"""What a DICOM image's stored values mean, and how they are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from breastiq.images.dicom import codes
from breastiq.images.dicom.attributes import Attributes, Frames
from breastiq.images.header import LookupTable

PROPERTIES, TRANSFORMATION = "FramePixelDataPropertiesSequence", "PixelValueTransformationSequence"
ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
# These may hold either kind of stream, so they count as lossy unless the header denies it.
MAYBE_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)

Transform: TypeAlias = Callable[[NDArray[Any]], NDArray[np.float32]]


@dataclass(frozen=True)
class Rescale:
    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        values = np.multiply(stored, self.slope, dtype=np.float32)
        values += self.intercept
        return values


def modality_transforms(frames: Frames) -> list[Transform]:
    """What makes values of each frame's stored ones: a table, or a rescale. None if nothing changes."""
    if table := _table(frames.holder(TRANSFORMATION, "ModalityLUTSequence"), "ModalityLUTSequence"):
        return [table] * frames.count
    if ours := _our_mapping(frames):
        return [ours] * frames.count
    pairs = (
        [frames.number(TRANSFORMATION, keyword, frame) for keyword in ("RescaleSlope", "RescaleIntercept")]
        for frame in range(frames.count)
    )
    rescales: list[Transform] = [Rescale(slope or 1.0, intercept or 0.0) for slope, intercept in pairs]
    if {"RescaleSlope", "RescaleIntercept"}.intersection(frames.dataset.unreadable):
        raise ValueError("its rescale slope or intercept is not a number")
    return rescales if set(rescales) != {Rescale()} else []


def _our_mapping(frames: Frames) -> Rescale | None:
    """A tomosynthesis object may not have a rescale, so `write_tomosynthesis` keeps fractions this way."""
    held = frames.holder("RealWorldValueMappingSequence", "LUTLabel")
    if held.text("LUTLabel") != codes.OUR_MAPPING:
        return None
    return Rescale(held.number("RealWorldValueSlope") or 1.0, held.number("RealWorldValueIntercept") or 0.0)


def _table(holder: Attributes, keyword: str) -> LookupTable | None:
    """pydicom's functions for these refuse 12-bit entries, and overflow on signed or 8-bit pixels."""
    if not (items := holder.items(keyword)):
        return None
    descriptor = items[0].values("LUTDescriptor")
    data, order = items[0].stored("LUTData") if "LUTData" in items[0] else (b"", "<")
    count = len(descriptor) == 3 and 0 < descriptor[2] <= 32 and (descriptor[0] % 65536 or 65536)
    if not count or len(data or b"") not in (2 * count, count + count % 2):
        raise ValueError(f"its {keyword} does not hold the entries that it states")
    entries = np.frombuffer(data, f"{order}u{len(data) // count}", count)
    return LookupTable(first=descriptor[1], bits=descriptor[2], entries=entries.astype("<u2").tobytes())


def stored_bits(dataset: Attributes) -> int:
    """Old files may keep their values in the highest bits, which a mask of BitsStored would scramble."""
    high = dataset.number("HighBit")
    return int(max(dataset.number("BitsStored", "BitsAllocated") or 0, high + 1 if high else 0))


def level_facts(frames: Frames, syntax: str, transform: Transform | None) -> dict[str, Any]:
    """The header's fields for the values that come out of `transform`."""
    dataset, table = frames.dataset, transform if isinstance(transform, LookupTable) else None
    intensity = frames.term(PROPERTIES, "PixelIntensityRelationship") or None
    sign, lossy = (
        frames.number(PROPERTIES, "PixelIntensityRelationshipSign"),
        dataset.number("LossyImageCompression"),
    )
    centre, width = (frames.number("FrameVOILUTSequence", f"Window{part}") for part in ("Center", "Width"))
    if centre is not None and width and (ours := _our_mapping(frames)):
        centre, width = centre * ours.slope + ours.intercept, width * ours.slope
    padding = None
    if (first := dataset.number("PixelPaddingValue")) is not None:
        ends = np.array([first, dataset.number("PixelPaddingRangeLimit", "PixelPaddingValue")])
        padding = sorted((transform(ends) if transform else ends).tolist())
    try:
        shown = _table(frames.holder("FrameVOILUTSequence", "VOILUTSequence"), "VOILUTSequence")
    except ValueError:  # No measurement needs it.
        shown = None
        dataset.unreadable.append("VOILUTSequence")
    return {
        "bits": table.bits if table else stored_bits(dataset) or None,
        "burnt_in_text": {"YES": True, "NO": False}.get(dataset.term("BurnedInAnnotation")),
        "lossy": lossy == 1 or syntax in ALWAYS_LOSSY or (syntax in MAYBE_LOSSY and lossy != 0),
        # MONOCHROME1 with the shape INVERSE is one inversion, not two.
        "inverted": dataset.term("PhotometricInterpretation") == "MONOCHROME1"
        or dataset.term("PresentationLUTShape") == "INVERSE",
        "window": (centre, width) if centre is not None and width and width > 0 else None,
        "window_function": frames.term("FrameVOILUTSequence", "VOILUTFunction") or None,
        "voi_table": shown,
        # The relationship that a header states is that of the values before its table.
        "intensity": intensity if intensity in ("LIN", "LOG", None) and not table else "OTHER",
        "intensity_sign": int(sign) if sign in (1, -1) else None,
        "padding": padding,
    }
