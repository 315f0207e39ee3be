"""`read new`: from region sets or exams to a study folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from breastiq.base.errors import InputError, fold
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, INPUT, PIXEL_MM, Argument, ImagePaths, Keywords, Option, Seed
from breastiq.base.outputs import RequiredOut
from breastiq.base.results import Result
from breastiq.base.rows import FORMULA, Row
from breastiq.images.response import ResponseOption
from breastiq.images.walking import as_paths
from breastiq.reading.design import ChoiceSettings, RatingSettings, ReadingDesign, StudyKind
from breastiq.reading.study import claim_study, unanswered
from breastiq.regions.sets import RegionSet, find_region_sets, read_region_set
from breastiq.tables.cells import is_gap

MAX_READERS = 500


class NewStudy(Result):
    """`contents` has a row for each condition, or one for all the exams."""

    kind: StudyKind
    readers: tuple[str, ...]
    contents: tuple[dict[str, str | int], ...]

    def summary(self) -> list[Row]:
        return [{**row, "readers": len(self.readers)} for row in self.contents]

    def remarks(self, out: Path | None) -> list[str]:
        return [f"Next: breastiq read serve {out}"]


def _count_or_names(text: str) -> int | list[str]:
    return int(text) if text.strip().isdecimal() else text.split(",")


@job(report=False)
def new_study(
    paths: Annotated[
        ImagePaths, Argument("Folders of region sets, or of exams.", "PATH", typed_as=list[Path])
    ],
    out: RequiredOut,
    *,
    readers: Annotated[
        int | Sequence[str],
        Option("How many readers, or their names with commas between.", "N|NAMES", load=_count_or_names),
    ] = 5,
    settings: Annotated[ChoiceSettings, Keywords()] = DEFAULTS,
    ratings: Annotated[RatingSettings, Keywords()] = DEFAULTS,
    pixel_mm: Annotated[float | None, PIXEL_MM] = None,
    response: ResponseOption = None,
    show_unmasked: Annotated[
        bool,
        Option(
            "Show views with no background to black out. Check them for burnt-in names first.", group=INPUT
        ),
    ] = False,
    seed: Seed = 0,
) -> NewStudy:
    """Make a reader study: forced choice or ratings from region sets, or the blur form from exams.

    `pixel_mm`, `response` and `show_unmasked` are for exams. The folder holds all that serving needs.

    >>> new_study("regions/faint", "new-study", readers=["Ann", "Bo"], alternatives=2).kind
    'forced-choice'
    """
    given, names, folder = as_paths(paths), _reader_names(readers), claim_study(out)
    if sets := _region_sets(given):
        from breastiq.reading.choice.new import make_region_study

        design, warnings = make_region_study(sets, folder, names, settings, ratings, seed)
    elif settings != ChoiceSettings() or ratings != RatingSettings():
        raise InputError(
            "no region set is here, and these options need one. Give a folder of regions exported "
            "by `insert`, `trial run` or `phantom score`.",
            file=given[0],
        )
    else:
        from breastiq.reading.blur_form.new import make_blur_study

        if any(out.path.resolve().is_relative_to(path.resolve()) for path in given):
            raise InputError(
                f"{out.path} lies among the exams, where its pictures would pass for exams. Move it."
            )
        design, warnings = make_blur_study(
            given, folder, names, pixel_mm=pixel_mm, response=response, show_unmasked=show_unmasked, seed=seed
        )
    out.hold(unanswered(out.path))  # A server may have taken an answer since the claim.
    return NewStudy(
        kind=design.kind,
        readers=names,
        contents=_contents(design),
        settings=design.settings if sets else {"pixel_mm": pixel_mm, "response": response},
        seed=seed,
        inputs=design.inputs,
        warnings=tuple(warnings),
    )


def _reader_names(readers: int | Sequence[str]) -> tuple[str, ...]:
    count = readers if isinstance(readers, int) else len(readers)
    if not 1 <= count <= MAX_READERS:
        raise InputError(f"A study has 1 to {MAX_READERS} readers, not {count}.")
    if isinstance(readers, int):
        return tuple(f"reader{number}" for number in range(1, count + 1))
    names = tuple(" ".join(name.split()) for name in readers)
    for name in names:
        if is_gap(name) or FORMULA.match(name) or not name.isprintable():
            raise InputError(f"The reader's name {name!r} would not survive in a table. Choose another.")
    if len({fold(name) for name in names}) < count:
        raise InputError("Two readers have the same name. Give each their own.")
    return names


def _region_sets(paths: Sequence[Path]) -> dict[str, RegionSet]:
    """Every set under `paths`, named relative to the folder that holds them all."""
    found = {path: find_region_sets(path) if path.is_dir() else [] for path in paths}
    folders = list(dict.fromkeys(folder.resolve() for below in found.values() for folder in below))
    if not folders:
        return {}
    for path, below in found.items():
        if not below:
            raise InputError("holds no region set, unlike the other paths. Give only one kind.", file=path)
    root = Path(os.path.commonpath([folder.parent for folder in folders]))
    return {folder.relative_to(root).as_posix(): read_region_set(folder) for folder in folders}


def _contents(design: ReadingDesign) -> tuple[dict[str, str | int], ...]:
    if design.kind == "blur":
        return ({"exams": len(design.exams), "views": sum(len(exam.views) for exam in design.exams)},)
    each = 2 if design.kind == "rating" else 1
    return tuple(
        {"condition": c.name, "planes": c.shape[0], "training": each * c.training, "trials": each * c.trials}
        for c in design.conditions
    )
