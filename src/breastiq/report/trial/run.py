"""The report of a virtual trial."""

from collections.abc import Sequence

from breastiq.base.rows import Name, Row
from breastiq.report.differences import differences_picture, verdict
from breastiq.report.page import Banner, Block, Columns, Heading, Picture, TableBlock, Text
from breastiq.report.trial import images as trial_images, observers as trial_observers, scanners
from breastiq.report.trial.axes import ConditionAxes
from breastiq.report.trial.observers import parameter_words
from breastiq.trial.observers import REFIT
from breastiq.trial.result import Attempt, Prediction, ReaderMatch, TrialResult

_MERITS = {"pc": "proportion correct", "auc": "AUC"}
_MOST_SCATTER_PLOTS = 5
_MOST_IN_THE_HEADLINE, _MOST_DRAWN = 3, 24


def blocks(result: TrialResult) -> list[Block]:
    layout, cases = ConditionAxes.of(result.conditions), result.study.cases
    page: list[Block] = [
        Heading(result.name, 1),
        Banner(f"{_answer(result)} Every image is simulated."),
        *_differences(result),
        Text(
            f"{result.study.description} Observers were trained for each condition on {cases.training} pairs "
            f"of cases, and tested on {cases.test_present} other cases with the lesion and "
            f"{cases.test_absent} without. The same cases pass through every condition. Intervals are 95%."
        ),
    ]
    if layout.hidden:
        page.append(
            Text(f"The figures leave out {layout.hidden} series of conditions. The tables hold them all.")
        )
    page += [*scanners.published(result), *_scores(result, layout), *scanners.sweeps(result)]
    page += [*scanners.searches(result), *scanners.classes(result)]
    return [*page, *_readers(result), *_images(result, layout), *_settings(result)]


def _answer(result: TrialResult) -> str:
    """What the study's first observer found."""
    name = result.study.observers[0].name
    changes = {pair.label: getattr(pair.observers[name], result.merit) for pair in result.comparisons}
    if not changes:
        best = max(result.conditions, key=lambda condition: condition.observers[name].pc.value)
        which = f"At best, in {best.name}" if len(result.conditions) > 1 else f"In {best.name}"
        return f"{which}, {name} finds the lesion in {best.observers[name].pc:.1%} of trials."
    opening = f"Change in the {_MERITS[result.merit]} of {name}."
    if len(changes) <= _MOST_IN_THE_HEADLINE:
        listed = ". ".join(
            f"{label[0].upper()}{label[1:]}: {change:+.3f}" for label, change in changes.items()
        )
        (only, *others) = result.comparisons
        return f"{opening} {listed}." + ("" if others else f" {verdict(changes[only.label], only.second)}")
    label, largest = max(changes.items(), key=lambda item: abs(item[1].value))
    clear = sum(not change.covers(0) for change in changes.values())
    return (
        f"{opening} {clear} of {len(changes)} intervals exclude zero. The largest is {label}: {largest:+.3f}."
    )


def _differences(result: TrialResult) -> list[Block]:
    if not result.comparisons:
        return []
    given, drawn = [observer.name for observer in result.study.observers], result.comparisons[:_MOST_DRAWN]
    merit, words = result.merit, _MERITS[result.merit]
    series = {name: [getattr(pair.observers[name], merit) for pair in drawn] for name in given}
    rows = [
        {"difference": pair.label}
        | {Name(name): format(getattr(pair.observers[name], merit), "+.3f") for name in given}
        | {
            Name(f"{name} d'"): format(pair.observers[name].d_prime, "+.2f")
            for name in given
            if result.study.scanners
        }
        for pair in result.comparisons
    ]
    return [
        differences_picture([pair.label for pair in drawn], {f"Change in {words}": series}),
        TableBlock(rows, f"Paired differences in {words}, not adjusted for their number."),
    ]


def _in_paper(result: TrialResult, breast: str, uniform: str = "") -> str:
    """Where Han 2018 shows the same thing, for its presets."""
    place = uniform if result.study.anatomy.kind == "uniform" else breast
    return f" (as {place} of the paper)" if place and result.name.startswith("Han 2018") else ""


def _scores(result: TrialResult, layout: ConditionAxes) -> list[Block]:
    given = [observer.name for observer in result.study.observers]
    refits = [name for name in result.conditions[0].observers if name not in given]
    task = f"Proportion correct among {result.alternatives} alternatives"
    task = "The area under the ROC curve" if result.merit == "auc" else task
    page: list[Block] = [
        Heading("Detectability"),
        trial_observers.scores(
            layout, given, f"{task}{_in_paper(result, 'Figure 8', 'Figure 11')}.", result.merit
        ),
        TableBlock(_score_rows(result, given), f"{task}."),
    ]
    if any(observer.fit for observer in result.study.observers):
        page.append(
            trial_observers.scores(layout, refits, f"{task}, with the parameters chosen anew.", result.merit)
        )
    if refits:
        page.append(TableBlock(_score_rows(result, refits), f"{task}, with the parameters chosen anew."))
    return page


def _score_rows(result: TrialResult, observers: Sequence[str]) -> list[Row]:
    return [
        {"condition": condition.name}
        | ({"human readers": condition.readers_pc} if result.study.readers.pc else {})
        | {Name(name): getattr(condition.observers[name], result.merit) for name in observers}
        | {Name(f"{name} d'"): condition.observers[name].d_prime for name in observers if condition.scanner}
        for condition in result.conditions
    ]


def _readers(result: TrialResult) -> list[Block]:
    if not result.agreement:
        return []
    study = result.study
    fitted = [observer.name + REFIT for observer in study.observers if observer.fit]
    shown = (fitted or [observer.name for observer in study.observers])[:_MOST_SCATTER_PLOTS]
    page: list[Block] = [
        Heading("Against human readers"),
        Text(study.readers.source),
        trial_observers.against_readers(result, shown, _in_paper(result, "Figure 9")),
        TableBlock(
            _extremes(result), f"The readers' best and worst conditions{_in_paper(result, 'Table 4')}."
        ),
        TableBlock(
            sorted(
                _in_words(result.agreement_rows(), result.agreement), key=lambda row: str(row["observer"])
            ),
            f"Parameters as given and as refitted{_in_paper(result, 'Table 5')}. The mean error is readers "
            "less model. A refitted observer's errors are those of the conditions that it was fitted to.",
        ),
    ]
    if prediction := result.prediction:
        page += [
            Heading("Predicting the readers", 3),
            *_headline(prediction),
            TableBlock(_in_words(result.candidate_rows(), prediction.tried), "Every candidate, by itself."),
            trial_observers.left_out(prediction),
        ]
    return page


def _in_words(rows: list[Row], fits: Sequence[ReaderMatch | Attempt]) -> list[Row]:
    return [
        {**row, "parameters": parameter_words(fit.parameters)} for row, fit in zip(rows, fits, strict=True)
    ]


def _headline(prediction: Prediction) -> list[Block]:
    """The error without hindsight comes first, since it is the one that counts every parameter."""
    whole = (
        "With the observer and its parameters chosen without each condition in turn, the RMSE is "
        f"{prediction.left_out_rmse:.3f}. On all the conditions, the choice is "
        f"{prediction.best.observer} ({parameter_words(prediction.best.parameters)}). The RMSE is optimistic "
        "if the candidates, or their fixed settings, were picked with these readers' scores in view."
    )
    if (plain := prediction.without_hindsight) is None:
        return [Text(whole)]
    return [
        Text(
            "With no parameters but the fitted ones, the best candidate predicts a condition left out with "
            f"an RMSE of {plain.best.left_out_rmse:.3f}: {plain.best.observer} "
            f"({parameter_words(plain.best.parameters)}). With the choice among such candidates left out "
            f"too, the RMSE is {plain.left_out_rmse:.3f}."
        ),
        Text(
            "The candidates marked hindsight have a further parameter, fixed after seeing the readers' "
            f"scores. What follows includes them. {whole}"
        ),
    ]


def _extremes(result: TrialResult) -> list[Row]:
    rows: list[Row] = []
    for plane in dict.fromkeys(row.plane for row in result.agreement):
        read = [c for c in result.conditions if c.plane == plane and c.readers_pc is not None]
        for word, pick in (("best", max), ("worst", min)):
            found = pick(read, key=lambda condition: condition.readers_pc or 0)
            rows.append(
                {"": word, "condition": found.name, "human readers": found.readers_pc, "beta": found.beta}
            )
    return rows


def _images(result: TrialResult, layout: ConditionAxes) -> list[Block]:
    rows: list[Row] = [
        {
            "condition": condition.name,
            "beta": condition.beta,
            "fitted over, cycles/mm": _span(*condition.spectrum.fit_range) if condition.spectrum else None,
            "R²": condition.spectrum.r_squared if condition.spectrum else None,
            "pixel SD" if condition.scanner else "pixel SD, 1/mm": condition.pixel_sd_per_mm,
        }
        for condition in result.conditions
    ]
    # With scanners, the same case shows the tissue beside each lesion.
    shown = [(False, "Figure 2"), (True, "Figure 7")][bool(result.study.scanners) :]
    return [
        Heading("The images"),
        *(trial_images.examples(result, layout, _in_paper(result, at), present=own) for own, at in shown),
        *_side_by_side(
            trial_images.filters(result, _in_paper(result, "Figure 1", "Figure 1"))
            + trial_images.beta(layout, _in_paper(result, "Figure 5"))
        ),
        *trial_images.spectra(result, layout, _in_paper(result, "Figure 6")),
        TableBlock(rows, "The lesion-free images."),
    ]


def _span(low: float, high: float) -> str:
    return f"{low:.2f} to {high:.2f}"


def _settings(result: TrialResult) -> list[Block]:
    pictures = trial_observers.eye_filters(result, _in_paper(result, "Figure 10"))
    pictures += [trial_observers.tuning(found) for found in result.tuning]
    return [Heading("The observers"), *_side_by_side(pictures)] if pictures else []


def _side_by_side(pictures: list[Picture]) -> list[Block]:
    return [Columns([[one] for one in pictures[start : start + 2]]) for start in range(0, len(pictures), 2)]
