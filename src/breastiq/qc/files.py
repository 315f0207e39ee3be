"""From one file to its measurement: which objects it may show, and what its values mean."""

from hashlib import blake2b
from typing import Any

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.images import Header, ImageFile, LazyVolume, Response, Spacing, response_of
from breastiq.qc.acr.measure import measure_insert, measure_raw, measure_volume
from breastiq.qc.acr.recognition import find_insert
from breastiq.qc.beads import find_beads, measure_beads
from breastiq.qc.boxes import Box, Floats, Patch
from breastiq.qc.linearity import check_contrast
from breastiq.qc.planar import measure_planar
from breastiq.qc.recognition import recognise, unknown
from breastiq.qc.records import Findings, Measurement
from breastiq.qc.scene import RawScene
from breastiq.qc.settings import QcSettings

_FACTS = Header.model_fields.keys() - {"pixel_mm", "notes"}
_SMALLEST_MM, _COARSEST_MM = 12.0, 0.5
_STORED = "of the unit's own stored values, so compare them only with its earlier ones."
_NO_STARS = "shows no two speck groups of the ACR phantom, with its masses and fibres beside them."


def measure_file(
    file: ImageFile,
    settings: QcSettings,
    response: Response | None = None,
    pixel_mm: Spacing | None = None,
    plane_mm: float | None = None,
) -> Measurement:
    """Raises InputError with the reason why the file cannot be measured."""
    header = file.header
    if header.other_modality:
        raise InputError(f"is {header.other_modality}, not a mammogram.")
    if header.lossy:
        raise InputError(
            "was compressed with loss, which changes its noise and sharpness. Export it without."
        )
    if sum(length > 1 for length in header.shape) > 2:
        if header.kind == "projection":
            raise InputError("holds a sweep's projections. Give its reconstruction, or one projection.")
        volume = file.open_volume(pixel_mm, plane_mm)
        response, spacing, digest = None, volume.pixel_mm, _digest(volume[len(volume) // 2])
        found = _of_volume(volume, _region(settings, volume.shape[1:], spacing), settings)
    else:
        response = _response(header, response)
        part, digest = _read(file, pixel_mm, response, settings)
        spacing = part.pixel_mm
        found = _of_raw(RawScene(part), settings) if response else _of_processed(part, header, settings)
    facts: dict[str, Any] = {
        name: getattr(header, name) for name in Measurement.model_fields if name in _FACTS
    }
    return Measurement(
        **vars(found) | facts,
        pixel_mm=spacing,
        unit=header.system,
        digest=digest,
        response=response,
    )


def _digest(values: Floats) -> str:
    return blake2b(values[:: max(len(values) // 64, 1)].tobytes(), digest_size=16).hexdigest()


def _response(header: Header, given: Response | None) -> Response | None:
    """None for an image that is not raw. An offset alone leaves the polarity and curve to the header."""
    if header.kind not in ("raw", "other") and not header.detector_values:
        return None
    if given and given.model_fields_set <= {"offset"}:
        if header.intensity in ("LOG", "OTHER"):
            return response_of(header)
        if header.intensity_sign == -1:
            return given.model_copy(update={"sign": -1})
    return given or response_of(header)


def _read(
    file: ImageFile, pixel_mm: Spacing | None, response: Response | None, settings: QcSettings
) -> tuple[Patch, str]:
    """The part to measure, proportional to exposure if it is raw; and the digest of the whole."""
    if settings.test == "beads":
        raise InputError("is a 2D image, and beads are measured in a tomosynthesis volume.")
    image = file.read(pixel_mm)
    region = _region(settings, image.shape, image.pixel_mm)
    part = Patch.of(image).around(region) if region else Patch.of(image)
    if response:
        part = part.holding(response.to_exposure(part.values))
        if np.percentile(part.values[::16, ::16], 90) <= 0:
            raise InputError(
                f"has no signal above its offset. Check {spell('response')}.", setting="response"
            )
    return part, _digest(image.values)


def _region(settings: QcSettings, shape: tuple[int, ...], pixel_mm: tuple[float, float]) -> Box | None:
    left, top, width, height = settings.region or (0, 0, *shape[::-1])
    if min(left, top) < 0 or left + width > shape[1] or top + height > shape[0]:
        raise InputError(
            f"is {shape[1]} pixels wide and {shape[0]} high, so the region lies beyond it.", setting="region"
        )
    if min(width * pixel_mm[1], height * pixel_mm[0]) < _SMALLEST_MM or max(pixel_mm) > _COARSEST_MM:
        raise InputError(
            f"gives {width} x {height} pixels of {max(pixel_mm):g} mm to measure in. A test needs "
            f"{_SMALLEST_MM:g} mm each way, in pixels of {_COARSEST_MM:g} mm or less."
        )
    centre = complex((left + (width - 1) / 2) * pixel_mm[1], (top + (height - 1) / 2) * pixel_mm[0])
    return Box(centre, (width - 1.5) * pixel_mm[1], (height - 1.5) * pixel_mm[0]) if settings.region else None


def _signs(header: Header) -> tuple[int, ...]:
    """1 if dense objects are bright."""
    return {True: (1,), False: (-1,), None: (1, -1)}[header.tissue_bright]


def _of_volume(volume: LazyVolume, region: Box | None, settings: QcSettings) -> Findings:
    signs, test = _signs(volume.header), settings.test
    if test not in (None, "acr", "beads"):
        raise InputError(f"is a volume, and the {test} test needs a raw 2D image.")
    if test != "beads" and (found := measure_volume(volume, signs, region, settings.count_d_prime)):
        found.notes.append(f"Contrasts and the SNR are {_STORED}")
        return found
    if test == "acr":
        raise InputError(_NO_STARS)
    for sign in signs:
        if beads := find_beads(volume, sign, region, sure=bool(test)):
            return measure_beads(volume, sign, beads, settings.bead_spacing_mm)
    raise InputError("shows no beads.") if test else unknown("shows neither the ACR phantom nor beads")


def _of_raw(scene: RawScene, settings: QcSettings) -> Findings:
    test = settings.test
    if test in (None, "acr") and (seen := find_insert(scene.image, (-1,))):
        return measure_raw(scene, seen, settings.count_d_prime)
    if test == "acr":
        raise InputError(_NO_STARS)
    found = measure_planar(scene, recognise(scene, test, by_hand=bool(settings.region)))
    if not test and "contrast" in found.metrics:
        check_contrast(found.metrics["contrast"], found.test)
    found.overlay.picture = scene.grid.holding((np.median(scene.log) - scene.log).astype(np.float16))
    return found


def _of_processed(stored: Patch, header: Header, settings: QcSettings) -> Findings:
    """Only the ACR phantom is read in one."""
    if settings.test in (None, "acr") and (seen := find_insert(stored, _signs(header))):
        found = measure_insert(seen, settings.count_d_prime, with_snr=False)
        found.notes.append(f"The SNR needs a raw image. Contrasts are {_STORED}")
        return found
    if settings.test == "acr":
        raise InputError(_NO_STARS)
    what = "the test needs" if settings.test else "it is not the ACR phantom, and the other tests need"
    if header.kind == "other":
        raise InputError(
            f"does not say whether it is raw; {what} a raw image. If its values are proportional to "
            f"exposure, give their offset, as in {spell('response', 0)}.",
            setting="response",
        )
    raise InputError(f"is a {header.kind} image; {what} a raw one. Export it as 'for processing'.")
