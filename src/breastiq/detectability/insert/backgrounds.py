"""Disjoint regions of real tissue, dealt into two classes and ready to take a lesion."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from breastiq.base.errors import InputError, spell
from breastiq.base.options import Option, Seed
from breastiq.base.seeds import generator
from breastiq.detectability.groups import assign_groups, patches
from breastiq.detectability.sources import TISSUE, GroupBy, TissueSettings, choose_sources, no_usable_images
from breastiq.detectability.tissue import RegionMap, Tissue, sample_sources, source_warnings
from breastiq.images import find_images
from breastiq.images.problems import Skipped
from breastiq.images.walking import Paths
from breastiq.regions.sets import RegionSet, display_window
from breastiq.simulation.lesions import Lesion
from breastiq.spectra.tiles import cut_tiles

Insertion = Literal["multiplied", "added"]

MAX_BYTES = 1e9
_FEWEST_PIXELS = 16
_SPACING_TOLERANCE = 0.02


class BackgroundSettings(TissueSettings):
    """How regions are cut from the user's images."""

    region_mm: Annotated[
        PositiveFloat | None,
        Option("A region's side. Default: three diameters, and at least 8.", group=TISSUE),
    ] = None
    count: Annotated[int, Field(ge=1), Option("The most regions in each class.", group=TISSUE)] = 1000
    keep_values: Annotated[
        bool,
        Option(
            "Keep the images' own values. Otherwise each is scaled so that its tissue's mean is 1.",
            group=TISSUE,
        ),
    ] = False
    seed: Seed = Field(default=0, ge=0)


@dataclass(frozen=True, eq=False)
class Cut:
    """One image's regions, as stored or linearised, alternately present and absent.

    `zero` and `level` are the values of no tissue and of mean tissue. `spread` is the regions' SD.
    """

    placement: RegionMap
    regions: NDArray[np.float32] = field(repr=False)
    insertion: Insertion
    bright: bool
    zero: float
    level: float
    spread: float
    may_be_raw: bool


@dataclass(frozen=True, eq=False)
class Backgrounds:
    """Regions cut once, so that many lesions can be tried in the same tissue."""

    cuts: tuple[Cut, ...]
    groups: tuple[str, ...] = field(repr=False)
    group_by: GroupBy
    keep_values: bool
    skipped: tuple[Skipped, ...]
    warnings: tuple[str, ...]

    @property
    def pixel_mm(self) -> tuple[float, float]:
        return self.cuts[0].placement.pixel_mm

    def with_lesion(self, lesion: Lesion, contrast: float, *, absolute: bool = False) -> RegionSet:
        """The regions, with `lesion` at the centre of each present one.

        `contrast` is that of a path through one diameter of the lesion. In raw images it is the share
        of the exposure that this path absorbs. In others it is added towards denser tissue, as a share
        of the image's mean tissue value above its background. An `absolute` contrast is added as it
        stands, in the images' own values, which the regions then keep.
        """
        if not absolute:
            self._check_relative(contrast)
        multiplied = self.cuts[0].insertion == "multiplied" and not absolute
        profile = self._profile(lesion)
        change = (1 - contrast) ** profile - 1 if multiplied else contrast * profile
        units = np.array([1.0 if absolute else cut.level - cut.zero for cut in self.cuts], np.float32)
        kept = self.keep_values or absolute
        if kept:
            self._check_one_polarity()
        present, absent = [], []
        for cut, unit in zip(self.cuts, units, strict=True):
            regions, step = (cut.regions, unit) if kept else ((cut.regions - cut.zero) / unit, 1)
            present.append(regions[::2] + change * (regions[::2] if multiplied else step))
            absent.append(regions[1::2])
        stacks = np.concatenate(present), np.concatenate(absent)
        dark = self.cuts[0].insertion == "multiplied" or (kept and not self.cuts[0].bright)
        low, high = display_window(stacks[1])
        return RegionSet(
            *stacks,
            self.pixel_mm,
            self.groups[::2],
            self.groups[1::2],
            condition=f"{lesion.kind} {lesion.diameter_mm:g} mm, contrast {contrast:g}",
            attributes={"lesion": lesion.kind, "diameter_mm": lesion.diameter_mm, "contrast": contrast},
            signal=change * units.mean() if kept else change,
            window=(high, low) if dark else (low, high),
            simulated=all(cut.placement.source.file.header.simulated for cut in self.cuts),
        )

    def _profile(self, lesion: Lesion) -> NDArray[np.float32]:
        size = self.cuts[0].placement.size
        side_mm = min(np.multiply(size, self.pixel_mm))
        if lesion.width_mm > side_mm:
            raise InputError(
                f"The lesion is {lesion.width_mm:.3g} mm wide, and a region only {side_mm:.3g} mm. Give a "
                f"larger {spell('region_mm')}.",
                setting="region_mm",
            )
        return lesion.project(size, self.pixel_mm) / np.float32(lesion.diameter_mm)

    def _check_one_polarity(self) -> None:
        names = {cut.bright: cut.placement.source.file.name for cut in self.cuts}
        if len(names) > 1:
            raise InputError(
                f"Dense tissue has high values in {names[True]} and low ones in {names[False]}, so their "
                f"own values cannot be pooled. Leave out {spell('keep_values', True)} and "
                f"{spell('absolute', True)}."
            )

    def _check_relative(self, contrast: float) -> None:
        if not abs(contrast) < 1 and (self.cuts[0].insertion == "multiplied" or abs(contrast) > 1):
            raise InputError(
                f"The contrast is a fraction, not {contrast:g}: for 5%, give 0.05. For a contrast in the "
                f"images' own values, add {spell('absolute', True)}.",
                setting="absolute",
            )
        for cut in self.cuts:
            if cut.may_be_raw:
                raise InputError(
                    "the tissue is darker than the air, as in a raw image and in an inverted one, and a "
                    f"contrast means many times more in the second. Pass {spell('kind', 'raw')}, with any "
                    f"offset as {spell('response')}; or {spell('kind', 'processed')}.",
                    file=cut.placement.source.file.name,
                    setting="kind",
                )
            if abs(cut.level - cut.zero) <= cut.spread / 2 or (cut.zero == 0 and cut.level < 0):
                raise InputError(
                    f"the tissue's mean, {cut.level:.3g}, is too low to measure a contrast against. Give "
                    f"the contrast in the image's own values, with {spell('absolute', True)}.",
                    file=cut.placement.source.file.name,
                    setting="absolute",
                )


def cut_backgrounds(paths: Paths, settings: BackgroundSettings) -> Backgrounds:
    """Cut square regions that share no pixel from the tissue in `paths`.

    Each image gives equally many to both classes, dealt at random within patches of it, so that the
    classes hold the same mix of tissue.
    """
    if settings.region_mm is None:
        raise InputError("Give the side of a region, region_mm.")
    catalog = find_images(paths)
    sources, skipped = choose_sources(catalog.require_images(), settings)
    if not sources:
        raise no_usable_images(skipped)
    spacings = [settings.pixel_mm or min(source.file.header.pixel_mm or [0.0]) for source in sources]
    side = max(_FEWEST_PIXELS, round(settings.region_mm / next(filter(None, spacings), settings.region_mm)))
    most = min(settings.count, max(1, int(MAX_BYTES / (16 * side**2))))
    shares = {source: (most + i) // len(sources) for i, source in enumerate(reversed(sources))}
    skipped += [
        Skipped(file=s.file.name, reason=f"{most} regions a class are too few to share.")
        for s in sources[most:]
    ]
    cuts, refused = sample_sources(
        sources[:most], settings, lambda tissue: _cut(tissue, side, shares[tissue.source], settings)
    )
    skipped = [*refused, *skipped, *catalog.skipped]
    if not cuts:
        raise no_usable_images(skipped)
    placements = [cut.placement for cut in cuts]
    _check_one_spacing(placements)
    group_by, groups, cautions = assign_groups(placements, settings.group_by)
    warnings = (*source_warnings(placements, skipped), *cautions)
    return Backgrounds(tuple(cuts), tuple(groups), group_by, settings.keep_values, tuple(skipped), warnings)


def _cut(tissue: Tissue, side: int, pairs: int, settings: BackgroundSettings) -> Cut:
    size, name, header = (side, side), tissue.source.file.name, tissue.header
    origins = tissue.tile(size, size)
    if len(origins) < 2:
        raise InputError(
            f"its tissue holds only one region. Give a smaller {spell('region_mm')}.",
            file=name,
            setting="region_mm",
        )
    # Seeded by content, so that the regions do not depend on how the file is named or reached.
    random = generator(settings.seed, "classes", *tissue.image.shape, f"{tissue.level():.6g}")
    origins = random.permutation(origins)[: 2 * min(pairs, len(origins) // 2)]
    by_patch = origins[np.argsort(patches(tissue.placement(origins, size)), kind="stable")]
    pairs_of = by_patch.reshape(-1, 2, 2)
    swapped = random.random(len(pairs_of)) < 0.5
    origins = np.where(swapped[:, None, None], pairs_of[:, ::-1], pairs_of).reshape(-1, 2)
    regions = cut_tiles(tissue.image.values, origins, size)

    insertion: Insertion = "multiplied" if header.linear else "added"
    zero = 0.0 if header.linear else tissue.background()
    spread = float(regions.std(axis=(1, 2)).mean())
    return Cut(
        tissue.placement(origins, size),
        regions,
        insertion,
        tissue.bright,
        zero,
        tissue.level(),
        spread,
        tissue.may_be_raw(settings),
    )


def _check_one_spacing(placements: list[RegionMap]) -> None:
    first = placements[0]
    for other in placements:
        if not np.allclose(other.pixel_mm, first.pixel_mm, rtol=_SPACING_TOLERANCE, atol=0):
            raise InputError(
                f"{first.source.file.name} has pixels of {first.pixel_mm} mm and {other.source.file.name} "
                f"of {other.pixel_mm} mm. Run each spacing by itself."
            )
