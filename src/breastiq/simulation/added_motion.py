"""Motion added to a finished image, with the noise that the smear removed put back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from breastiq.base.errors import InputError
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, Argument, File, Keywords, Option, PixelMm, Seed
from breastiq.base.outputs import Output
from breastiq.base.seeds import generator
from breastiq.images import Header, Image, read_header, read_image
from breastiq.regions.mask import breast_mask
from breastiq.simulation.fields import gaussian_field
from breastiq.simulation.image_noise import TILE, noise_model
from breastiq.simulation.motion import Motion, MotionOptions, SimulatedViews, filtered
from breastiq.spectra.tiles import tile_origins

_LARGEST = 2**16 - 1


@dataclass(frozen=True)
class MovedImage:
    """An image with simulated motion, and the pixels of its breast that moved."""

    image: Image
    moved: NDArray[np.bool_]


def add_motion(image: Image, motion: Motion | None, *, added_noise: float = 0.0, seed: int = 0) -> MovedImage:
    """Smear an image's breast, and restore its noise. The background and its labels stay as they are.

    Smearing alone would smooth the noise too, which real motion never does, and which makes it trivial to
    detect. The noise is estimated from the image, as if it were the same in every direction.
    `added_noise` adds that many times its power again: 1 is like halving the dose.
    """
    name = (image.header and image.header.file) or "The image"
    mask = breast_mask(image.values, image.pixel_mm, image.header.tissue_bright if image.header else None)
    origins = tile_origins(image.shape, TILE)
    origins = origins[mask.covers(origins, TILE)]
    if len(origins) < 8:
        raise InputError("shows too little tissue to estimate its noise. Give a whole mammogram.", file=name)
    breast = mask.full_breast()
    box = ndimage.find_objects(breast.astype(np.uint8))[0]
    values, inside = image.values[box].astype(np.float32), breast[box]
    margin = round((motion.length_mm if motion else 0) / min(image.pixel_mm)) + 1
    rows, columns = (fft.next_fast_len(length + 2 * margin, real=True) for length in values.shape)
    padding = [
        (margin, full - length - margin) for full, length in zip((rows, columns), values.shape, strict=True)
    ]
    crop = tuple(slice(margin, margin + length) for length in values.shape)
    power, level = noise_model(image, origins, (rows, columns))
    weight = np.zeros(values.shape, np.float32)
    if motion:
        transfer, weight = (
            motion.transfer((rows, columns), image.pixel_mm),
            motion.weight(inside, image.pixel_mm),
        )
        values += weight * (filtered(np.pad(values, padding, "reflect"), transfer)[crop] - values)
        lost = np.sqrt(power * np.maximum(1 - np.abs(transfer) ** 2, 0))
        values += (
            np.sqrt(weight)
            * level[box]
            * gaussian_field(lost, (rows, columns), generator(seed, "motion"))[crop]
        )
    if added_noise:
        values += (
            level[box]
            * gaussian_field(np.sqrt(power * added_noise), (rows, columns), generator(seed, "noise"))[crop]
        )
    result, moved = image.values.copy(), np.zeros(image.shape, bool)
    if result.dtype.kind in "iu":
        values = np.clip(np.rint(values), result.min(), result.max())
    np.copyto(result[box], values, casting="unsafe", where=inside)
    moved[box] = inside & (weight > 0.5)
    # With the study's UIDs, an archive would file the smeared image with the real exam.
    header = (image.header or Header()).anonymous().model_copy(update={"simulated": True})
    return MovedImage(Image(result, image.pixel_mm, header), moved)


@job(report=False)
def write_with_motion(
    source: Annotated[File, Argument("A mammogram.", "IMAGE")],
    out: Annotated[Output, Option("The .dcm file to write, or a folder for it.", "PATH")],
    *,
    movement: Annotated[MotionOptions, Keywords()] = DEFAULTS,
    added_noise: Annotated[float, Option("Extra noise power; 1 doubles it.", least=0, most=100)] = 0.0,
    pixel_mm: PixelMm = None,
    seed: Seed = 0,
) -> SimulatedViews:
    """Add simulated motion to a mammogram, restore its noise, and write it as DICOM.

    A raw image is smeared in units of exposure.

    >>> write_with_motion("exam/R-CC.dcm", "smeared.dcm", motion_mm=1).out
    'smeared.dcm'
    """
    from breastiq.images import linearise, response_of, write_mammogram

    source, motion, suffix = Path(source), movement.motion(), out.path.suffix.casefold()
    if suffix in (".png", ".tif", ".tiff", ".jpg", ".npy"):
        raise InputError("the output is DICOM. End its name with .dcm, or give a folder.", file=out.path)
    target = out.path if suffix == ".dcm" else out.path / f"{source.stem}.dcm"
    staged = out.file(target, "simulated image", lambda path: read_header(path).simulated)
    image = read_image(source, pixel_mm)
    header = image.header or Header()
    if header.other_modality:
        raise InputError(f"its modality is {header.other_modality}. Give a mammogram.", file=header.file)
    if response_of(header):
        facts: dict[str, Any] = {
            "manufacturer": None,
            "model": None,
            "bits": None,
            "padding": None,
            "inverted": True,
        }
        facts |= {"intensity": "LIN", "intensity_sign": 1}
        values, header = _in_16_bits(np.maximum(linearise(image).values, 0)), header.model_copy(update=facts)
    elif image.values.dtype.kind == "f" or image.values.min() < 0 or image.values.max() > _LARGEST:
        values = _in_16_bits(image.values.astype(np.float32) - min(float(image.values.min()), 0))
        header = header.model_copy(update={"bits": None, "padding": None, "window": None})
    else:
        values = image.values
    if header.tissue_bright is None and header.kind == "other":  # The written file must state its polarity.
        inverted = breast_mask(values, image.pixel_mm).tissue_bright is False
        header = header.model_copy(update={"inverted": inverted})
    if header.kind == "other" and not header.detector_values:
        header = header.model_copy(update={"kind": "processed"})
    # The written file must say yes or no, and nothing here removes text.
    header = header.model_copy(update={"burnt_in_text": header.burnt_in_text is not False})
    image = Image(values, image.pixel_mm, header)
    write_mammogram(staged, add_motion(image, motion, added_noise=added_noise, seed=seed).image)
    settings = {"motion": motion, "added_noise": added_noise, "pixel_mm": pixel_mm}
    return SimulatedViews(views=1, out=str(target), settings=settings, seed=seed, inputs=(source.name,))


def _in_16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Values of 0 or more, scaled to fill the file's range unless rounding keeps their noise as they are."""
    peak = float(values.max())
    scale = 1.0 if 1000 <= peak <= _LARGEST else _LARGEST / max(peak, 1e-30)
    return np.rint(values * scale).astype(np.uint16)
