"""Insert a simulated lesion into regions of the user's images."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from breastiq.base.errors import spell
from breastiq.base.frozen import Frozen, unsaved
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, ImagePaths, Keywords, Option
from breastiq.base.outputs import RequiredOut
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.detectability.insert.backgrounds import (
    BackgroundSettings,
    Insertion,
    cut_backgrounds,
)
from breastiq.detectability.sources import GroupBy
from breastiq.detectability.tissue import RegionMap
from breastiq.images.problems import Skipped
from breastiq.regions.sets import FILE_NAMES, RegionSet, write_region_set
from breastiq.simulation.lesions import Lesion, LesionKind, make_lesion

_SMALLEST_REGION_MM = 8.0
_ENOUGH_REGIONS = 30


class InsertSettings(BackgroundSettings):
    """The lesion, and how regions are cut. `Backgrounds.with_lesion` defines the contrast."""

    lesion: Annotated[LesionKind, Option("The lesion's shape.")] = "disc"
    diameter_mm: Annotated[PositiveFloat, Option("The lesion's diameter; for calcifications, one grain's.")]
    contrast: Annotated[
        float,
        Option(
            "The share of a raw image's exposure that the lesion absorbs, or of a processed image's "
            "mean tissue value that it adds: 0.05 is 5%."
        ),
    ]
    absolute: Annotated[bool, Option("Take the contrast as a pixel value to add, not as a share.")] = False
    cluster_mm: Annotated[PositiveFloat, Option("The width of a cluster.", group="Calcifications")] = 5.0
    grains: Annotated[
        int, Field(ge=1, le=200), Option("The number of grains in a cluster.", group="Calcifications")
    ] = 12


class SourceImage(Frozen):
    """An image that gave each class `pairs` regions. `zero` is no tissue, and `level` mean tissue."""

    file: str
    exam: str
    pairs: int
    zero: float
    level: float


class InsertResult(Result):
    """The regions, and where each one came from."""

    condition: str
    insertion: Insertion
    pixel_mm: tuple[float, float]
    region_shape: tuple[int, int]
    present: int
    absent: int
    group_by: GroupBy
    groups: int
    images: tuple[SourceImage, ...]
    skipped: tuple[Skipped, ...]
    regions: RegionSet = unsaved()
    placements: tuple[RegionMap, ...] = unsaved()

    def summary(self) -> list[Row]:
        return [
            {
                "lesion": self.condition,
                "insertion": self.insertion,
                "present": self.present,
                "absent": self.absent,
                "region_px": self.region_shape[0],
                "images": len(self.images),
                "groups": self.groups,
                "group_by": self.group_by,
            }
        ]

    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, Any] = {
            "summary": self.summary(),
            "images": [image.model_dump() for image in self.images],
        }
        return tables if self.reopened else tables | {"positions": self._positions()}

    def _positions(self) -> list[Row]:
        corners = [(p.source.file.name, *corner) for p in self.placements for corner in p.origins.tolist()]
        classes = {"present": self.regions.present_groups, "absent": self.regions.absent_groups}
        return [
            {"class": name, "index": index, "group": group, "file": file, "top": top, "left": left}
            for start, (name, groups) in enumerate(classes.items())
            for index, (group, (file, top, left)) in enumerate(zip(groups, corners[start::2], strict=True))
        ]


@job()
def insert_lesions(
    paths: ImagePaths,
    settings: Annotated[InsertSettings, Keywords()] = DEFAULTS,
    *,
    out: RequiredOut = DEFAULTS,
) -> InsertResult:
    """Cut disjoint regions from images, and put a simulated lesion in the middle of half of them.

    `out` gets a region set for observers and reader studies: present.npy, absent.npy and, with their spacing
    and groups, regions.json. The lesion has passed through neither the detector's blur nor any processing.

    >>> regions = insert_lesions("exam", diameter_mm=2, contrast=0.05, count=40).regions
    >>> len(regions.present), len(regions.absent)
    (40, 40)
    """
    folder = out.path and out.folder("regions", FILE_NAMES)
    lesion = make_lesion(
        settings.lesion,
        settings.diameter_mm,
        settings.seed,
        cluster_mm=settings.cluster_mm,
        grains=settings.grains,
    )
    settings = settings.model_copy(update={"region_mm": settings.region_mm or default_region_mm(lesion)})
    backgrounds = cut_backgrounds(paths, settings)
    regions = backgrounds.with_lesion(lesion, settings.contrast, absolute=settings.absolute)
    if folder:
        write_region_set(folder, regions)
    images = tuple(
        SourceImage(
            file=cut.placement.source.file.name,
            exam=cut.placement.source.exam,
            pairs=len(cut.regions) // 2,
            zero=cut.zero,
            level=cut.level,
        )
        for cut in backgrounds.cuts
    )
    return InsertResult(
        condition=regions.condition,
        insertion="added" if settings.absolute else backgrounds.cuts[0].insertion,
        pixel_mm=regions.pixel_mm,
        region_shape=regions.present.shape[1:],
        present=len(regions.present),
        absent=len(regions.absent),
        group_by=backgrounds.group_by,
        groups=len(set(backgrounds.groups)),
        images=images,
        skipped=backgrounds.skipped,
        regions=regions,
        placements=tuple(cut.placement for cut in backgrounds.cuts),
        settings=settings.model_dump(mode="json"),
        seed=settings.seed,
        inputs=tuple(image.file for image in images),
        warnings=(*backgrounds.warnings, *_too_few(regions)),
    )


def default_region_mm(lesion: Lesion) -> float:
    """Room for the lesion and for the surround that an observer compares it with."""
    return max(_SMALLEST_REGION_MM, 3 * lesion.diameter_mm, float(np.ceil(1.25 * lesion.width_mm)))


def _too_few(regions: RegionSet) -> list[str]:
    if len(regions.present) >= _ENOUGH_REGIONS:
        return []
    return [
        f"Only {len(regions.present)} regions a class, and an observer needs about {_ENOUGH_REGIONS}. "
        f"Add images, or give a smaller {spell('region_mm')}."
    ]
