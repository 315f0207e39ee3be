"""Which of the files in an export are scans."""

from dataclasses import replace
from functools import partial

from breastiq.base.errors import InputError
from breastiq.images import ImageFile, Skipped, find_images
from breastiq.images.series import check_same_shape, grouped, stacked_array
from breastiq.images.walking import Paths

USUAL_PLANE_MM = 1.0
_MIN_PICTURES = 5


def find_scans(paths: Paths) -> tuple[list[ImageFile], list[Skipped]]:
    """The reconstructed volumes under some paths, and the files that are none.

    Five or more pictures in a folder that holds no volume are the planes of one scan, in the order of
    their names.
    """
    catalog = find_images(paths)
    images, skipped = catalog.require_images(), list(catalog.skipped)
    scans = []
    for folder in grouped(images, lambda image: image.location):
        volumes = [image for image in folder if _is_scan(image)]
        rest = [image for image in folder if not _is_scan(image)]
        if not volumes and len(rest) >= _MIN_PICTURES and not any(image.header.sop_uid for image in rest):
            try:
                scans.append(_stacked(rest))
            except InputError as error:
                skipped.append(Skipped.because(rest[0].folder or rest[0].name, error))
            continue
        scans += volumes
        skipped += [Skipped(file=i.name, reason="not a reconstructed volume.", damaged=False) for i in rest]
    if not scans:
        worst = max(skipped, key=lambda file: file.damaged)
        raise InputError(
            f"{catalog.given}: no tomosynthesis volumes found. {worst.file}: {worst.reason} "
            "Export the reconstructed planes; `breastiq info` lists what each file is."
        )
    return scans, skipped


def with_usual_planes(scan: ImageFile) -> ImageFile:
    """The scan with planes 1 mm apart, as most systems have them, if it gives no distance."""
    if scan.header.plane_mm:
        return scan
    note = f"The planes are taken to be {USUAL_PLANE_MM:g} mm apart. If they are not, pass --plane-mm."
    facts = {"plane_mm": USUAL_PLANE_MM, "notes": (*scan.header.notes, note)}
    return replace(scan, header=scan.header.model_copy(update=facts))


def _is_scan(image: ImageFile) -> bool:
    return image.header.is_volume and image.header.kind != "projection"


def _stacked(planes: list[ImageFile]) -> ImageFile:
    check_same_shape(planes)
    first = planes[0]
    name = first.folder or first.name
    header = first.header.model_copy(update={"file": name, "shape": (len(planes), *first.header.shape)})
    return replace(first, header=header, load=partial(stacked_array, name, planes))
