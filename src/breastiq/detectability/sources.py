"""Which of the user's images are sampled: one for each exposure, and all of one sort."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, PositiveFloat

from breastiq.base.errors import InputError, spell
from breastiq.base.options import PIXEL_MM, Option
from breastiq.base.settings import Settings
from breastiq.images import Header, ImageFile, group_exams
from breastiq.images.exams import NOT_MAMMOGRAMS
from breastiq.images.problems import Skipped
from breastiq.images.response import ResponseOption
from breastiq.regions.sets import FILE_NAMES

GroupBy: TypeAlias = Literal["auto", "folder", "exam", "view", "patch"]
TISSUE = "Tissue"
_PLAIN = "a plain mammogram"


class TissueSettings(Settings):
    """Where regions are cut, and which of them count as independent."""

    pixel_mm: Annotated[PositiveFloat | None, PIXEL_MM] = None
    kind: Annotated[
        Literal["raw", "processed"] | None,
        Option(
            "Which file of each exposure to use; or what a PNG or an array is. Default: the raw file "
            "where there is one.",
            group=TISSUE,
        ),
    ] = None
    response: ResponseOption = None
    """It also declares an image of unknown kind to be raw."""
    mask: Annotated[bool, Option("Use only the breast's tissue, or the whole image.", group=TISSUE)] = True
    margin_mm: Annotated[
        float, Field(ge=0), Option("The distance kept from the skin line.", group=TISSUE)
    ] = 5.0
    group_by: Annotated[
        GroupBy,
        Option(
            "What intervals count as independent. auto is the first of exam, view and patch that gives "
            "four groups; use folder with a folder for each woman.",
            group=TISSUE,
        ),
    ] = "auto"


@dataclass(frozen=True)
class TissueImage:
    """An image to sample, with its exam and its view. A retake shows the same view."""

    file: ImageFile
    exam: str
    view: str


def is_export(file: ImageFile) -> bool:
    """Whether a file is part of a region set, which an earlier run may have left among the images."""
    return file.name.rpartition("/")[2] in FILE_NAMES


def choose_sources(
    files: Sequence[ImageFile], settings: TissueSettings
) -> tuple[list[TissueImage], list[Skipped]]:
    """One file for each exposure, all of one sort, and the files left out."""
    # Where no file says what it is, the kind describes them all.
    kind = settings.kind if any(file.header.kind != "other" for file in files) else None
    sources = []
    skipped = [
        Skipped(file=f.name, reason="part of a region set.", damaged=False) for f in files if is_export(f)
    ]
    for exam in group_exams(file for file in files if not is_export(file)):
        views: dict[Hashable, str] = {}
        for exposure in exam.exposures:
            chosen = {None: exposure.best, "raw": exposure.raw, "processed": exposure.processed}[kind]
            reason = f"{chosen.name} is the same exposure." if chosen else f"not a {kind} image."
            skipped += [
                Skipped(file=file.name, reason=reason, damaged=False)
                for file in exposure.files
                if file is not chosen
            ]
            if chosen:
                view = views.setdefault(exposure.label or chosen, chosen.name)
                sources.append(TissueImage(chosen, exam.name, view))
    sources, unlike = _of_one_sort(sources)
    if len({_is_raw(source.file.header, settings) for source in sources}) > 1:
        raise InputError(
            f"Raw and processed images cannot be pooled. Choose with {spell('kind', 'raw')} or "
            f"{spell('kind', 'processed')}.",
            setting="kind",
        )
    return sources, skipped + unlike


def _is_raw(header: Header, settings: TissueSettings) -> bool:
    """A file that does not say is processed, unless the user says otherwise."""
    declared = settings.response is not None or settings.kind == "raw"
    return header.kind == "raw" or header.detector_values or (header.kind == "other" and declared)


def _sort(header: Header) -> str:
    """What images must share to be pooled, since each of these changes the texture."""
    sorts = [
        (header.kind in NOT_MAMMOGRAMS, NOT_MAMMOGRAMS.get(header.kind)),
        (header.other_modality, f"an image of the modality {header.other_modality}"),
        (header.special, f"a {header.special} image"),
        (header.magnified, "a magnification view"),
        (header.spot, "a spot compression view"),
        (header.view == "SPECIMEN", "a specimen"),
        (header.quality_control, "a test object"),
    ]
    return next((str(sort) for applies, sort in sorts if applies), _PLAIN if header.kind != "other" else "")


def _of_one_sort(sources: list[TissueImage]) -> tuple[list[TissueImage], list[Skipped]]:
    """Plain mammograms, if there are any. A file that does not say what it is goes with any sort."""
    sort_of = {source: _sort(source.file.header) for source in sources}
    examples = {sort: source.file.name for source, sort in sort_of.items() if sort}
    if _PLAIN not in examples and len(examples) > 1:
        listed = " and ".join(f"{name} is {sort}" for sort, name in list(examples.items())[:2])
        raise InputError(f"{listed}, and they cannot be pooled. Run each sort by itself.")
    unlike = {
        source: sort for source, sort in sort_of.items() if _PLAIN in examples and sort not in (_PLAIN, "")
    }
    reason = "which cannot be pooled with plain mammograms. Run it by itself."
    skipped = [Skipped(file=source.file.name, reason=f"{sort}, {reason}") for source, sort in unlike.items()]
    return [source for source in sources if source not in unlike], skipped


def no_usable_images(skipped: Sequence[Skipped]) -> InputError:
    first = max(skipped, key=lambda file: file.damaged)
    others = f" Nor could the other {len(skipped) - 1} files be used." if len(skipped) > 1 else ""
    return InputError(f"{first.reason}{others}", file=first.file)
