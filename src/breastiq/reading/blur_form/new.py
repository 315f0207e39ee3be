"""Making a study with Hill's blur form from mammography exams."""

from collections.abc import Sequence
from pathlib import Path

import imagecodecs

from breastiq.base.errors import InputError, spell
from breastiq.base.files import atomic_writer
from breastiq.base.progress import track
from breastiq.base.seeds import generator
from breastiq.base.threads import thread_imap
from breastiq.images import Exposure, Response, Skipped, find_images, group_exams
from breastiq.images.exams import NOT_MAMMOGRAMS, hanging_place
from breastiq.images.limits import MAX_IMAGE_THREADS
from breastiq.reading.blur_form.presentation import present
from breastiq.reading.design import Item, ReadingDesign, ShownExam, View
from breastiq.reading.study import save_study, view_path

MAX_VIEWS = 12


def make_blur_study(
    paths: Sequence[Path],
    folder: Path,
    readers: Sequence[str],
    *,
    pixel_mm: float | None,
    response: Response | None,
    show_unmasked: bool,
    seed: int,
) -> tuple[ReadingDesign, list[str]]:
    """Write a study of the exams in `paths`. Returns its design, and a warning for each file left out."""
    catalog = find_images(paths)
    images = catalog.require_images()
    warnings = [f"{file.file}: {file.reason}" for file in catalog.damaged]
    others = {file for file in images if file.header.is_volume or file.header.kind in NOT_MAMMOGRAMS}
    warnings += [f"{file.name}: left out, as it is no 2D mammogram." for file in images if file in others]
    exams = group_exams(file for file in images if file not in others)
    for exam in exams:
        if len(exam.exposures) > MAX_VIEWS:
            raise InputError(
                f"{len(exam.exposures)} views, and the form shows at most {MAX_VIEWS}. Put each exam in a "
                "folder of its own.",
                file=exam.name,
            )

    def prepare(exposure: Exposure) -> tuple[View, bytes] | str:
        try:
            return _view(exposure, pixel_mm, response)
        except InputError as error:
            name = (exposure.processed or exposure.best).name
            return f"{name}: {Skipped.because(name, error).reason}"

    exposures = [exposure for exam in exams for exposure in sorted(exam.exposures, key=_hanging_order)]
    prepared = track(
        thread_imap(prepare, exposures, threads=MAX_IMAGE_THREADS), "Preparing views", len(exposures)
    )
    shown: list[ShownExam] = []
    free_of_text = {file.name for file in images if file.header.burnt_in_text is False}
    for exam in exams:
        outcomes = [next(prepared) for _ in exam.exposures]
        warnings += [outcome for outcome in outcomes if isinstance(outcome, str)]
        if not (views := [outcome for outcome in outcomes if not isinstance(outcome, str)]):
            continue
        for number, (view, picture) in enumerate(views):
            if not (view.blanked or view.shown_file in free_of_text or show_unmasked):
                raise InputError(
                    "no background was found, so readers would see any name that is burnt into the image. "
                    f"Look at it, and if there is none, pass {spell('show_unmasked', True)}.",
                    file=view.shown_file,
                    setting="show_unmasked",
                )
            with atomic_writer(view_path(folder, len(shown), number), durable=True) as file:
                file.write(picture)
        simulated = any(file.header.simulated for file in exam.images)
        shown.append(ShownExam(name=exam.name, views=tuple(v for v, _ in views), simulated=simulated))
    if not shown:
        raise InputError(
            f"No mammogram could be shown. {warnings[-1]} For forced choice, give a folder of regions from "
            "`insert`, `trial run --export` or `phantom score --regions`."
        )
    inputs = tuple(view.shown_file for exam in shown for view in exam.views)
    design = ReadingDesign(kind="blur", seed=seed, inputs=inputs, exams=tuple(shown))
    orders = {name: generator(seed, "order", name).permutation(len(shown)).tolist() for name in readers}
    save_study(folder, design, {name: [Item(0, exam) for exam in order] for name, order in orders.items()})
    return design, warnings


def _hanging_order(exposure: Exposure) -> tuple[int, int]:
    return exposure.retake, hanging_place(exposure.label)


def _view(exposure: Exposure, pixel_mm: float | None, response: Response | None) -> tuple[View, bytes]:
    """Readers see the processed file, as Hill's did. The PNG is made from pixels alone, with no header."""
    file = exposure.processed or exposure.best
    grey, breast, blanked = present(file.read(pixel_mm), response)
    view = View(
        file=exposure.best.name,
        shown_file=file.name,
        side=file.header.side,
        view=file.header.view,
        blanked=blanked,
        grid=breast.shape,
        breast="".join(map(str, breast.ravel().astype(int))),
    )
    png = imagecodecs.PNG
    return view, bytes(
        imagecodecs.png_encode(grey, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB)
    )
