"""The report of `phantom design`."""

from collections.abc import Iterator, Sequence

from breastiq.base.rows import Cell, Name, Row
from breastiq.observers.fitting import HumanMatch
from breastiq.phantom.design.result import ChannelStudy, DesignCandidate, PhantomDesign
from breastiq.report.page import Banner, Block, Heading, TableBlock, Text
from breastiq.report.phantom import design_figures as figures

LIMITS = (
    "The mean error is readers less observer. The paper accepts a mean error within 0.05, a slope of 0.9 "
    "to 1.1, and r above 0.9."
)


def blocks(result: PhantomDesign) -> list[Block]:
    page: list[Block] = [Heading(f"Observer design: {result.layout_name}", 1), *findings(result)]
    page.append(Text("The numbers of figures and tables are those of their equivalents in Petrov 2019."))
    if result.tuning:
        page += _channels(result, result.tuning)
    if result.signals:
        page += [Heading("Expected signal"), figures.signal_images(result), figures.signals(result)]
        page += candidates(result.signals, "signal", "Table 4")
    if result.training:
        page += [Heading("Training scans"), figures.training(result), _training(result)]
    if result.bias:
        page += [Heading("Training bias"), figures.bias(result), _bias(result)]
    if result.reproducibility:
        page += [Heading("Reproducibility"), figures.reproducibility(result), _reproducibility(result)]
    if result.doses:
        page += [Heading("Dose"), figures.doses(result), *_doses(result)]
    return page


def findings(result: PhantomDesign) -> Iterator[Block]:
    """The banners, the summary, and which scans did what."""
    simulated = ["scans"] * result.simulated_scans + ["readers"] * result.simulated_readers
    if simulated:
        yield Banner(f"The {' and the '.join(simulated)} are simulated.")
    match = result.reference.match
    if not result.choosing_scans:
        yield Banner("Nothing was chosen: these are studies of the starting observer.", "caution")
    elif match:
        verdict = "meets" if match.acceptable else "misses"
        yield Banner(
            f"The chosen observer {verdict} the paper's limits against the {result.readers}.",
            "good" if match.acceptable else "caution",
        )
    yield TableBlock(result.summary(), "The observer and what was found of it (Table 7).")
    shared = {*result.choosing_scans} & {*result.scoring_scans}
    choice = f"{len(result.choosing_scans)} scans chose the observer, and " if result.choosing_scans else ""
    which = "of the same " if shared else "other " if choice else ""
    yield Text(
        f"At {result.reference.dose}, {choice}{len(result.scoring_scans)} {which}scans scored it. "
        f"It was trained on {result.reading_scans} scans at a time."
    )


def _channels(result: PhantomDesign, tuning: ChannelStudy) -> Iterator[Block]:
    yield Heading("Channels")
    if tuning.left_out_rmse is None:
        yield Text("Each kind of channels has the paper's values, since there was nothing to tune them to.")
    else:
        yield Text(
            f"{tuning.settings_tried:,} settings were tried. Tuned on all targets but one, the observer "
            f"missed the {result.readers}' score of that one by {tuning.left_out_rmse:.3f} (RMS)."
        )
    yield figures.families(result, tuning)
    yield from candidates(tuning.families, "channels", "Table 3")
    yield figures.parameters(result, tuning)


def candidates(found: Sequence[DesignCandidate], heading: str, table: str) -> Iterator[TableBlock]:
    """The criteria of each candidate, if readers' scores gave any."""
    rows = [
        dict[str, Cell]({heading: figures.label(one) + " - chosen" * one.chosen})
        | _criteria(one.match)
        | {"on the choosing scans": one.chosen_match.acceptable if one.chosen_match else None}
        for one in found
        if one.match
    ]
    if rows:
        yield TableBlock(rows, f"{LIMITS} ({table})")


def _criteria(match: HumanMatch) -> dict[str, Cell]:
    return {
        "mean error": f"{match.mean_error.value:+.3f}",
        "slope": f"{match.slope:.2f}" if match.slope else None,
        "r": f"{match.correlation:.2f}" if match.correlation else None,
        "within limits": match.acceptable,
    }


def _by_target(result: PhantomDesign, label: str, cells: Sequence[Cell]) -> dict[str, Cell]:
    return {
        "": label,
        **{Name(target.name): cell for target, cell in zip(result.targets, cells, strict=True)},
    }


def _training(result: PhantomDesign) -> TableBlock:
    rows: list[Row] = []
    for study in result.training:
        for label, counts in (
            ("scans by the paper's rule", [course.limit for course in study.courses]),
            ("their absent regions", list(map(study.absent_regions, study.courses))),
            ("their present regions", list(map(study.present_regions, study.courses))),
            ("scans to be within 0.02", study.close),
        ):
            mean = f"{sum(counts) / len(counts):.1f}"
            rows.append(_by_target(result, f"{study.signal}: {label}", counts) | {"mean": mean})
    return TableBlock(rows, "The fewest scans from which the score stays near that with the most (Table 5).")


def _bias(result: PhantomDesign) -> TableBlock:
    rows = [
        _by_target(result, f"{study.dose}: {label}", cells)
        for study in result.bias
        for label, cells in (
            ("bias tolerated", [f"{course.limit}/{study.scans}" for course in study.courses]),
            ("gain at full bias", [f"{course.gain:+.3f}" for course in study.courses]),
        )
    ]
    return TableBlock(rows, "What reading the training scans adds. Scoring never does so (Table 6).")


def _reproducibility(result: PhantomDesign) -> TableBlock:
    found = result.reproducibility
    rows = [
        _by_target(result, f"observer, {len(found[0].model)} sets", [f"{one.model_sd:.3f}" for one in found])
    ]
    if (sets := max(len(one.human) for one in found)) > 1:
        spreads = [None if one.human_sd is None else f"{one.human_sd:.3f}" for one in found]
        rows.append(_by_target(result, f"{result.readers}, {sets} sets", spreads))
    return TableBlock(
        rows, "The standard deviation of proportion correct. Few sets give a rough one (Table 8)."
    )


def _doses(result: PhantomDesign) -> Iterator[TableBlock]:
    scores = [_by_target(result, level.dose, [f"{pc:.2f}" for pc in level.pc]) for level in result.doses]
    yield TableBlock(scores, "The observer's proportion correct, trained anew at each dose.")
    if rows := [{"dose": level.dose, **_criteria(level.match)} for level in result.doses if level.match]:
        yield TableBlock(rows, f"{LIMITS} (Table 9)")
