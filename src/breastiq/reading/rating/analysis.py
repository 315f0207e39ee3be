"""From ratings to AUCs, sensitivity and specificity, LROC, their differences, and study sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from breastiq.base.errors import InputError, spell
from breastiq.base.options import Option
from breastiq.base.rows import Row
from breastiq.base.settings import Settings
from breastiq.reading.rating.result import (
    CURVE_FPF,
    RocCondition,
    RocDifference,
    RocReader,
    RocResult,
    StudySize,
)
from breastiq.stats.reader_auc import RatedCases, each_reader, reader_aucs
from breastiq.stats.reader_cases import Codes, ReaderCaseCounts, holm, reader_case_difference, reader_case_pc
from breastiq.stats.reader_power import variance_components
from breastiq.stats.roc import roc_curve
from breastiq.stats.scores import Floats

MAX_CONDITIONS, MAX_CURVES = 200, 10_000
_PLANNED_READERS = (3, 4, 5, 6, 8, 10, 15, 20, 30)
_FEW_CASES = 10
_PLAN = "Planning a study"


class RocSettings(Settings):
    threshold: Annotated[
        float | None,
        Option(
            "Also give sensitivity and specificity, with a rating from here up as a yes. Default: only "
            "for a scale of two steps."
        ),
    ] = None
    reverse: Annotated[bool, Option("Lower ratings mean a lesion.")] = False
    power: Annotated[
        float | None,
        Option(
            "Take the table as a pilot, and give the readers and cases that have this power. Default: "
            "0.8, if a difference is given.",
            group=_PLAN,
        ),
    ] = Field(None, ge=0.5, lt=1)
    difference: Annotated[
        float | None,
        Option(
            "The difference in AUC that such a study must show. Default: 0.05, if a power is given.",
            group=_PLAN,
        ),
    ] = Field(None, gt=0, lt=1)


@dataclass(frozen=True)
class Ratings:
    """One entry a rating. A case is what was rated, and a patient the independent unit that it is from."""

    scores: Floats
    truth: NDArray[np.bool_]
    conditions: Codes
    readers: Codes
    cases: Codes
    patients: Codes
    condition_names: Sequence[str]
    reader_names: Sequence[str]
    localised: NDArray[np.bool_] | None = None
    """Whether the mark was on the lesion."""
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


def analyse_ratings(ratings: Ratings, settings: RocSettings, seed: int = 0) -> RocResult:
    names, warnings, sign = list(ratings.condition_names), list(ratings.notes), -1 if settings.reverse else 1
    if len(names) > MAX_CONDITIONS or len(np.unique(ratings.conditions << 32 | ratings.readers)) > MAX_CURVES:
        raise InputError(
            f"{len(names)} conditions and {len(ratings.reader_names)} readers. At most {MAX_CONDITIONS} "
            f"conditions are compared, with {MAX_CURVES:,} readers in all. Check the columns."
        )
    whole = RatedCases(sign * ratings.scores, ratings.truth, ratings.readers, ratings.patients)
    rows = dict(zip(names, _split(ratings.conditions, len(names)), strict=True))
    rated = {name: whole.where(own) for name, own in rows.items()}
    for name, one in list(rated.items()):
        if not len(np.intersect1d(one.readers[one.truth], one.readers[~one.truth])):
            warnings.append(f"{name} is left out: no reader rated cases both with and without a lesion.")
            del rated[name]
        elif min(np.ptp(one.cases[one.truth]), np.ptp(one.cases[~one.truth])) == 0:
            rated[name] = one._replace(cases=ratings.cases[rows[name]] + ratings.patients.max() + 1)
            warnings.append(
                f"{name}: a class has only one patient or scan, for which alone the interval holds."
            )
    if not rated:
        raise InputError("No reader rated cases both with and without a lesion in one condition.")
    threshold, low, high = settings.threshold, ratings.scores.min(), ratings.scores.max()
    if threshold is None and low < high and np.isin(ratings.scores, [low, high]).all():
        threshold = float(low if settings.reverse else high)
    if threshold is not None and not low <= threshold <= high:
        raise InputError(
            f"The ratings run from {low:g} to {high:g}. Give a {spell('threshold')} among them.",
            setting="threshold",
        )

    sums = {
        name: {"auc": one} for name, one in zip(rated, reader_aucs(list(rated.values()), seed), strict=True)
    }
    placed = {}
    if ratings.localised is not None:
        # A lesion that was not found loses to every case without one.
        missed = ratings.truth & ~ratings.localised
        placed = {
            n: one._replace(scores=np.where(missed[rows[n]], -np.inf, one.scores)) for n, one in rated.items()
        }
        for (name, one), counts in zip(placed.items(), reader_aucs(list(placed.values()), seed), strict=True):
            sums[name] |= {"lroc_auc": counts, "localised": _share(np.isfinite(one.scores), one, True)}
    conditions, curves = [], {}
    for name, one in rated.items():
        if threshold is not None:
            yes = one.scores >= sign * threshold
            sums[name] |= {"sensitivity": _share(yes, one, True), "specificity": _share(~yes, one, False)}
        own = _curves(one)
        curves[name] = {ratings.reader_names[reader]: curve for reader, curve in own.items()}
        shares = sums[name]["auc"].readers.shares
        shapes = {"curve": own} | ({"lroc_curve": _curves(placed[name])} if placed else {})
        means = {
            key: (shares @ np.array(list(each.values()))).round(5).tolist() for key, each in shapes.items()
        }
        counts_of = [len(np.unique(ratings.cases[rows[name]][one.truth == kind])) for kind in (True, False)]
        conditions.append(_condition(name, one, sums[name], ratings.reader_names, *counts_of, **means))
    return RocResult(
        threshold=threshold,
        conditions=tuple(conditions),
        differences=_differences(sums),
        sizes=_sizes(conditions, sums, settings) if settings.power or settings.difference else (),
        reader_curves=curves,
        ratings=ratings.rows,
        settings=settings.model_dump(),
        seed=seed,
        warnings=(*warnings, *_cautions(conditions, settings)),
    )


def _split(codes: Codes, count: int) -> list[NDArray[np.intp]]:
    """The rows of each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count))[:-1])


def _share(right: NDArray[np.bool_], rated: RatedCases, truth: bool) -> ReaderCaseCounts:
    own = rated.truth == truth
    return ReaderCaseCounts.of(right[own], rated.readers[own], rated.cases[own])


def _curves(rated: RatedCases) -> dict[int, Floats]:
    """Of each reader who has one. Scores of -inf never count as found."""
    curves, (readers, codes) = {}, np.unique(rated.readers, return_inverse=True)
    for reader, rows in zip(readers.tolist(), _split(codes, len(readers)), strict=True):
        scores, truth = rated.scores[rows], rated.truth[rows]
        if truth.any() and not truth.all():
            false, true = roc_curve(scores[truth], scores[~truth])
            curves[reader] = np.interp(CURVE_FPF, false, np.minimum(true, np.isfinite(scores[truth]).mean()))
    return curves


def _condition(
    name: str,
    rated: RatedCases,
    sums: dict[str, ReaderCaseCounts],
    reader_names: Sequence[str],
    present: int,
    absent: int,
    **curves: Any,
) -> RocCondition:
    found = {figure: reader_case_pc(counts) for figure, counts in sums.items()}
    each: dict[str, dict[int, Any]] = {figure: counts.by_reader() for figure, counts in sums.items()}
    mean = np.mean(list(each["auc"].values()))
    each["auc"] = {reader: reader_case_pc(one).estimate for reader, one in each_reader(sums["auc"], rated)}
    ratings, lesions = np.bincount(rated.readers), np.bincount(rated.readers, rated.truth).astype(int)
    readers = (
        RocReader(
            reader=reader_names[reader],
            present=lesions[reader],
            absent=ratings[reader] - lesions[reader],
            **{figure: values.get(reader) for figure, values in each.items()},
        )
        for reader in np.flatnonzero(ratings).tolist()
    )
    return RocCondition(
        name=name,
        present=present,
        absent=absent,
        se=found["auc"].standard_error,
        unbiased_variance=found["auc"].unbiased_variance,
        degrees_of_freedom=found["auc"].degrees_of_freedom,
        reader_mean=mean,
        readers=tuple(readers),
        **{figure: one.estimate for figure, one in found.items()},
        **curves,
    )


def _differences(sums: dict[str, dict[str, ReaderCaseCounts]]) -> tuple[RocDifference, ...]:
    found = {
        (first, second): {
            name: reader_case_difference(sums[first][name], sums[second][name]) for name in sums[first]
        }
        for first, second in combinations(sums, 2)
    }
    adjusted = holm([figures["auc"].p for figures in found.values()])
    return tuple(
        RocDifference(
            first=first,
            second=second,
            se=figures["auc"].standard_error,
            unbiased_variance=figures["auc"].unbiased_variance,
            degrees_of_freedom=figures["auc"].degrees_of_freedom,
            p_holm=p_holm,
            **{name: one.estimate for name, one in figures.items()},
            **{"p_value" if name == "auc" else f"{name}_p": one.p for name, one in figures.items()},
        )
        for ((first, second), figures), p_holm in zip(found.items(), adjusted, strict=True)
    )


def _sizes(
    conditions: Sequence[RocCondition], sums: dict[str, dict[str, ReaderCaseCounts]], settings: RocSettings
) -> tuple[StudySize, ...]:
    """For the first condition against each other one."""
    first, *others = conditions
    if not others:
        raise InputError(f"{spell('power')} needs a pilot with two conditions.", setting="power")
    power, difference, pilot = settings.power or 0.8, settings.difference or 0.05, sums[first.name]["auc"]
    sizes = []
    for second in others:
        components = variance_components(pilot, sums[second.name]["auc"])
        for readers in sorted({*_PLANNED_READERS, len(first.readers)}):
            cases = components.cases_needed(difference, readers, power)
            present, absent = (
                cases and -(-cases * count // len(pilot.cases.keys))
                for count in (first.present, first.absent)
            )
            sizes.append(
                StudySize(
                    first=first.name,
                    second=second.name,
                    difference=difference,
                    power=power,
                    readers=readers,
                    cases=cases,
                    present=present,
                    absent=absent,
                )
            )
    return tuple(sizes)


def _cautions(conditions: Sequence[RocCondition], settings: RocSettings) -> list[str]:
    turn = f"{'Leave out' if settings.reverse else 'Pass'} {spell('reverse', True)} if the scale is reversed"
    found = {
        "One reader only, for whom alone the interval holds": [
            c.name for c in conditions if sum(r.auc is not None for r in c.readers) == 1
        ],
        f"Under {_FEW_CASES} cases of a class, so the intervals are rough": [
            c.name for c in conditions if min(c.present, c.absent) < _FEW_CASES
        ],
        "Left out of the AUC, with cases of one class only": [
            f"{r.reader} in {c.name}" for c in conditions for r in c.readers if r.auc is None
        ],
        f"Worse than chance. {turn}": [c.name for c in conditions if c.auc.high < 0.5],
        "Far worse than chance, as if they read the scale backwards": [
            f"{r.reader} in {c.name}"
            for c in conditions
            for r in c.readers
            if r.auc and r.auc.high < 0.5 <= c.auc.high
        ],
    }
    return [
        f"{text}: {'; '.join(names[:8])}{' …' * (len(names) > 8)}." for text, names in found.items() if names
    ]
