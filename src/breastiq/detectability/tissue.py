"""Where the tissue is in each of the user's images, and sampling it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, spell
from breastiq.base.progress import track
from breastiq.base.threads import thread_imap
from breastiq.detectability.sources import TissueImage, TissueSettings
from breastiq.images import Header, Image, ImageFile, Response, linearise, response_of
from breastiq.images.problems import Skipped, by_note
from breastiq.regions.mask import BreastMask, breast_mask
from breastiq.spectra.tiles import tile_origins

Sample = TypeVar("Sample")

_MOST_THREADS = 4
_PREVIEW_PIXELS = 300


@dataclass(frozen=True, eq=False)
class RegionMap:
    """Where an image's regions lie, with a small picture of the image to draw them on."""

    source: TissueImage
    origins: NDArray[np.intp]
    size: tuple[int, int]
    pixel_mm: tuple[float, float]
    preview: NDArray[Any]
    preview_step: int
    textured: bool


@dataclass(frozen=True, eq=False)
class Tissue:
    """An image, proportional to exposure if it is raw, and the part of it to cut regions from."""

    source: TissueImage
    image: Image
    mask: BreastMask

    @property
    def header(self) -> Header:
        return self.image.header or Header()

    @property
    def bright(self) -> bool:
        """Whether denser tissue has higher values. The image's look counts only if its file does not say."""
        stated = self.header.tissue_bright
        return self.mask.tissue_bright is not False if stated is None else stated

    def may_be_raw(self, settings: TissueSettings) -> bool:
        """Whether nothing says if an image with dark tissue is raw, or processed and inverted."""
        return not (self.bright or self.header.linear or settings.kind) and self.header.tissue_bright is None

    def level(self) -> float:
        """The mean of the usable tissue."""
        return float(self._samples()[self.mask.usable].mean(dtype=np.float64))

    def background(self) -> float:
        """The value of no tissue in a processed image: the air's median, or else the scale's end."""
        outside = self._samples()[~self.mask.breast]
        # Frames and labels lie outside the breast too, but at the dense end.
        if (air := outside[(outside < self.level()) == self.bright]).size:
            return float(np.median(air))
        if self.bright:
            return 0.0
        return max(self.header.padding or [2.0 ** int(self.image.values.max()).bit_length() - 1])

    def _samples(self) -> NDArray[Any]:
        return self.image.values[:: self.mask.factor, :: self.mask.factor]

    def tile(self, size: tuple[int, int], step: tuple[int, int] | None = None) -> NDArray[np.intp]:
        """The corners of a grid's tiles that lie in tissue, for the shift of the grid that holds most."""
        grid = tile_origins(self.image.shape, size, step)
        shifts = tile_origins(size, 1, (max(1, size[0] // 4), max(1, size[1] // 4)))
        candidates = grid + shifts[:, None]
        covered = self.mask.covers(candidates.reshape(-1, 2), size).reshape(candidates.shape[:2])
        best = covered.sum(axis=1).argmax()
        if not covered[best].any():
            raise InputError(
                f"no region of {size[0] * self.image.pixel_mm[0]:.3g} mm fits in the "
                f"{self.mask.area_cm2:.3g} cm² of tissue found. Check the pixel spacing, give a smaller "
                f"{spell('region_mm')}, or use the whole image with {spell('mask', False)}.",
                file=self.source.file.name,
                setting="region_mm",
            )
        return candidates[best, covered[best]]

    def placement(self, origins: NDArray[np.intp], size: tuple[int, int]) -> RegionMap:
        step = -(-max(self.image.shape) // _PREVIEW_PIXELS)
        preview = self.image.values[::step, ::step].copy()
        return RegionMap(self.source, origins, size, self.image.pixel_mm, preview, step, self.mask.textured)


def sample_sources(
    sources: Sequence[TissueImage], settings: TissueSettings, sample: Callable[[Tissue], Sample]
) -> tuple[list[Sample], list[Skipped]]:
    """`sample` of each image, few being in memory at once. Unusable and repeated images are skipped."""

    def attempt(source: TissueImage) -> tuple[bytes, Sample] | Skipped:
        try:
            image = _read(source.file, settings.pixel_mm)
            digest = blake2b(image.values[::7, ::7].tobytes()).digest()
            return digest, sample(_find_tissue(source, image, settings))
        except InputError as error:
            return Skipped.because(source.file.name, error)

    samples, skipped = [], []
    first_with: dict[bytes, str] = {}
    outcomes = track(thread_imap(attempt, sources, threads=_MOST_THREADS), "Cutting regions", len(sources))
    for outcome, source in zip(outcomes, sources, strict=True):
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
        elif outcome[0] in first_with:
            skipped.append(Skipped(file=source.file.name, reason=f"a copy of {first_with[outcome[0]]}."))
        else:
            first_with[outcome[0]] = source.file.name
            samples.append(outcome[1])
    return samples, skipped


def source_warnings(placements: Sequence[RegionMap], skipped: Sequence[Skipped]) -> list[str]:
    left_out = by_note((file.file, file.reason) for file in skipped if file.damaged)
    notes = [
        (header.file, note)
        for placement in placements
        for header in [placement.source.file.header]
        for note in (
            *header.notes,
            *["Only its middle plane was used."] * header.is_volume,
            *["Lossy compression has changed its noise."] * header.lossy,
            *["It shows noise and no tissue, as air or a uniform phantom does."] * (not placement.textured),
        )
    ]
    return [*(f"Left out {text}" for text in left_out), *by_note(notes)]


def _read(file: ImageFile, pixel_mm: float | None) -> Image:
    if not file.header.is_volume:
        return file.read(pixel_mm)
    volume = file.open_volume(pixel_mm)
    return volume.plane(volume.shape[0] // 2)


def _find_tissue(source: TissueImage, image: Image, settings: TissueSettings) -> Tissue:
    undescribed = settings.kind == "raw" and source.file.header.kind == "other"
    image = linearise(
        image, settings.response or response_of(image.header) or (Response() if undescribed else None)
    )
    if not settings.mask:
        return Tissue(source, image, BreastMask.everything(image.shape, image.pixel_mm))
    mask = breast_mask(image.values, image.pixel_mm, image.header.tissue_bright if image.header else None)
    return Tissue(source, image, mask.eroded(settings.margin_mm))
