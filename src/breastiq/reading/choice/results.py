"""The results of a forced-choice study."""

from itertools import combinations
from typing import Any, Literal

import numpy as np

from breastiq.base.errors import InputError, fold, spell
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen, unsaved
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.seeds import generator
from breastiq.reading.choice.position_bias import PositionBias, position_biases
from breastiq.reading.choice.trials import Trials
from breastiq.reading.design import MAX_CONDITIONS
from breastiq.regions.sets import Attribute
from breastiq.stats.intervals import bootstrap_se
from breastiq.stats.reader_cases import ReaderCaseCounts, holm, reader_case_difference, reader_case_pc
from breastiq.stats.scores import Floats
from breastiq.tables.columns import numbered, stray_readers


class ReaderScore(Frozen):
    reader: str
    trials: int
    correct: int
    pc: float
    bootstrap_se: float
    median_response_ms: float | None


class ConditionScore(Frozen):
    """`pc` counts every trial equally. Its interval and `se` count both readers and cases."""

    condition: str
    attributes: dict[str, Attribute]
    trials: int
    units: int
    pc: Estimate
    se: float
    unbiased_variance: float
    reader_mean: float
    reader_sem: float | None
    """Petrov's: the standard error of the mean of the readers' proportions."""
    bootstrap_se: float
    """Han's: from resampling all the trials as if they were independent."""
    readers: tuple[ReaderScore, ...]


class ReadingDifference(Frozen):
    """`second` less `first`. `p_holm` allows for every other comparison in the study."""

    first: str
    second: str
    difference: Estimate
    p: float
    p_holm: float


class ChoiceResults(Result):
    kind: Literal["forced-choice"] = "forced-choice"
    simulated: bool = False
    alternatives: int | None
    conditions: tuple[ConditionScore, ...]
    comparisons: tuple[ReadingDifference, ...]
    position_bias: tuple[PositionBias, ...]
    trials: list[Any] = unsaved()

    def summary(self) -> list[Row]:
        shown = ("trials", "pc", "reader_sem", "bootstrap_se")
        return [
            {
                "condition": c.condition,
                "readers": len(c.readers),
                **{name: getattr(c, name) for name in shown},
            }
            for c in self.conditions
        ]

    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = {
            "conditions": [self._row(c, {**dict(c), "readers": len(c.readers)}) for c in self.conditions],
            "readers": [self._row(c, dict(reader)) for c in self.conditions for reader in c.readers],
            "comparisons": [dict(comparison) for comparison in self.comparisons],
            "positions": [row for bias in self.position_bias for row in bias.rows()],
            **({} if self.reopened else {"trials": self.trials}),
        }
        return {name: rows for name, rows in tables.items() if rows}

    def _row(self, condition: ConditionScore, figures: dict[str, Any]) -> Row:
        figures = {"alternatives": self.alternatives, **figures}
        figures.pop("attributes", None)
        taken = {fold(name) for name in ("condition", "reader", *figures)}
        attributes = {f"set_{k}" if fold(k) in taken else k: v for k, v in condition.attributes.items()}
        return {"condition": condition.condition, **attributes, **figures}


def analyse_trials(trials: Trials, seed: int = 0) -> ChoiceResults:
    """Proportion correct by condition and reader, paired comparisons, and position bias."""
    codes, names = numbered(trials.conditions)
    if len(names) > MAX_CONDITIONS:
        raise InputError(
            f"{len(names)} conditions, and at most {MAX_CONDITIONS} are compared. Check {spell('by')}.",
            setting="by",
        )
    (readers, reader_names), units = numbered(trials.readers), numbered(trials.units)[0]
    single_cases = numbered(
        [f"{unit}/{case}" for unit, case in zip(trials.units, trials.cases, strict=True)]
    )[0]
    single_cases += units.max() + 1
    warnings, scores, readings = list(trials.notes), [], {}
    for name in (name for name in trials.attributes if name in names):
        own = np.flatnonzero(codes == names.index(name))
        cases = units[own]
        if not np.ptp(cases):
            cases = single_cases[own]
            warnings.append(
                f"{name}: every case is from one woman, scan or unit, so the interval holds for it alone."
            )
        readings[name] = ReaderCaseCounts.of(trials.correct[own], readers[own], cases)
        by_reader = [
            _reader_score(
                reader_names[reader], trials, own[readers[own] == reader], generator(seed, name, reader)
            )
            for reader in np.unique(readers[own])
        ]
        scores.append(_condition_score(name, trials, readings[name], by_reader, generator(seed, name)))
    if alone := [score.condition for score in scores if len(score.readers) == 1]:
        warnings.append(f"One reader only, for whom alone the interval holds: {'; '.join(alone)}.")
    warnings += stray_readers(reader_names, np.bincount(readers))
    biases = position_biases(trials, seed)
    if leaning := [bias.reader for bias in biases if bias.p_holm < 0.05]:
        warnings.append(f"Position bias, which lowers proportion correct: {', '.join(leaning)}.")
    return ChoiceResults(
        alternatives=trials.alternatives,
        conditions=tuple(scores),
        comparisons=_comparisons(readings),
        position_bias=biases,
        trials=trials.rows,
        seed=seed,
        warnings=tuple(warnings),
    )


def _reader_score(name: str, trials: Trials, own: Any, rng: np.random.Generator) -> ReaderScore:
    correct, times = trials.correct[own], trials.response_ms[own]
    return ReaderScore(
        reader=name,
        trials=len(own),
        correct=int(correct.sum()),
        pc=correct.mean(),
        bootstrap_se=bootstrap_se(correct.mean(), len(own), rng),
        median_response_ms=None if np.isnan(times).all() else np.nanmedian(times),
    )


def _condition_score(
    name: str,
    trials: Trials,
    readings: ReaderCaseCounts,
    readers: list[ReaderScore],
    rng: np.random.Generator,
) -> ConditionScore:
    found = reader_case_pc(readings)
    each: Floats = np.array([reader.pc for reader in readers])
    return ConditionScore(
        condition=name,
        attributes=trials.attributes[name],
        trials=readings.trials,
        units=len(readings.cases.keys),
        pc=found.estimate,
        se=found.standard_error,
        unbiased_variance=found.unbiased_variance,
        reader_mean=each.mean(),
        reader_sem=each.std(ddof=1) / np.sqrt(len(each)) if len(each) > 1 else None,
        bootstrap_se=bootstrap_se(readings.pc, readings.trials, rng),
        readers=tuple(readers),
    )


def _comparisons(readings: dict[str, ReaderCaseCounts]) -> tuple[ReadingDifference, ...]:
    pairs = list(combinations(readings, 2))
    found = [reader_case_difference(readings[first], readings[second]) for first, second in pairs]
    return tuple(
        ReadingDifference(first=first, second=second, difference=one.estimate, p=one.p, p_holm=adjusted)
        for (first, second), one, adjusted in zip(pairs, found, holm([one.p for one in found]), strict=True)
    )
