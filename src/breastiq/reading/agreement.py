"""`agreement`: how well readers agree, as intraclass correlations and kappas."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Annotated, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from breastiq.base.errors import InputError, in_file, spell
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen, unsaved
from breastiq.base.jobs import job
from breastiq.base.options import Argument, File, Option, Sheet
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.reading.grades import ratings_of, refuse_gap_codes, refuse_mixed_scales
from breastiq.stats.icc import Icc, intraclass_correlations
from breastiq.stats.intervals import at_least_jackknife
from breastiq.stats.kappa import cohen_kappa, fleiss_kappa
from breastiq.stats.scores import Floats
from breastiq.tables import CASE, READER, Role, load_rows, read_table
from breastiq.tables.columns import numbered, stray_readers
from breastiq.tables.roles import CaseColumns, ReaderColumn, ReaderColumns, ScoreColumn

Scale: TypeAlias = Literal["continuous", "ordinal", "nominal"]

MAX_READERS = 1000
MAX_PAIRED_READERS = 30
_WIDEST_GRADES = 10
# More groups than this are left out several at a time.
_MOST_PARTS = 20
Record = TypeVar("Record", bound=Frozen)


class PairKappa(Frozen):
    """Cohen's kappa of two readers. Nominal scores have no weighted ones."""

    first: str
    second: str
    cases: int
    same: float
    """The share of their cases that they scored alike."""
    kappa: Estimate | None
    kappa_linear: Estimate | None
    kappa_quadratic: Estimate | None


class Agreement(Result):
    """`icc` is ICC2: two-way random, absolute agreement, single reader. It is None for nominal scores.

    `kappa` is Cohen's for two readers and Fleiss's for more. It is None for continuous scores.
    """

    icc: Estimate | None
    kappa: Estimate | None
    kappa_method: Literal["Cohen", "Fleiss"] | None
    fleiss_kappa: Estimate | None
    iccs: dict[str, Icc]
    pairs: tuple[PairKappa, ...]
    scale: Scale
    categories: tuple[str, ...] = ()
    readers: tuple[str, ...]
    cases: int
    gaps: int
    scores: Floats = unsaved()

    def summary(self) -> list[Row]:
        rows = [(f"{name}: {icc.model}", icc.estimate) for name, icc in self.iccs.items()]
        if self.kappa:
            rows.append((f"{self.kappa_method}'s kappa", self.kappa))
        if len(self.readers) == 2 and self.pairs and self.scale == "ordinal":
            weighted = {"linear": self.pairs[0].kappa_linear, "quadratic": self.pairs[0].kappa_quadratic}
            rows += [(f"Cohen's kappa, {name} weights", kappa) for name, kappa in weighted.items() if kappa]
        size = {"cases": self.cases, "readers": len(self.readers)}
        return [{"measure": name, "value": value, **size} for name, value in rows]

    def tables(self) -> dict[str, list[Row]]:
        return {"summary": self.summary()} | ({"pairs": [dict(p) for p in self.pairs]} if self.pairs else {})


@job()
def measure_agreement(
    path: Annotated[File, Argument("CSV or XLSX, wide or long, gaps allowed.", "TABLE")],
    *,
    readers: ReaderColumns = (),
    case: CaseColumns = (),
    reader: ReaderColumn = None,
    score: ScoreColumn = None,
    scale: Annotated[
        Scale | None,
        Option(
            "What the scores are, which decides between ICC and kappa. Default: ordinal for whole "
            "numbers that span at most 10, nominal for words, or else continuous."
        ),
    ] = None,
    order: Annotated[
        Sequence[str],
        Option(
            "Grades written as words, lowest first.",
            "A,B,...",
            load=lambda text: text.split(",") if text else (),
        ),
    ] = (),
    sheet: Sheet = None,
) -> Agreement:
    """Measure how well readers agree: intraclass correlations (ICC), and for grades or categories kappa.

    The table is wide, with a row for each case and a column for each reader; or long, with one score a row.

    >>> round(measure_agreement("grades.csv").icc.value, 2)
    0.84
    """
    rows = load_rows(
        read_table(path, sheet=sheet),
        case=Role(*CASE.headings, "condition", several=True, required=False).named(case),
        reader=READER.named(reader),
        value=Role("score", "rating", "severity", "correct").named(score),
        truth=Role("truth", option="columns", required=False),
        readers=readers,
        wide="nominal" if scale == "nominal" else "related",
    )
    rows.refuse_repeats()
    (values, words, ordered), names = ratings_of(rows, order, scale == "nominal"), rows.levels("reader")[1]
    with in_file(rows.table.name):
        if len(names) < 2:
            raise InputError(
                f"agreement needs two or more readers. Pass {spell('readers')} or {spell('reader')}."
            )
        if not ordered and scale not in (None, "nominal"):
            raise InputError(
                f"the scores are words. Give their {spell('order')}, lowest first.", setting="order"
            )
        refuse_mixed_scales(scores := rows.grid(values), names)
        if not (scale or words):
            refuse_gap_codes(scores)
        found = agreement_of(
            scores, names, scale=scale or (("ordinal" if ordered else "nominal") if words else None)
        )
    given = {"readers": list(readers), "case": list(case), "reader": reader, "score": score, "scale": scale}
    return found.model_copy(
        update={
            "categories": tuple(words),
            "settings": {**given, "order": list(order), "sheet": sheet, **rows.recorded},
            "inputs": (rows.table.name,),
            "warnings": (*rows.notes, *found.warnings),
        }
    )


def agreement_of(scores: ArrayLike, readers: Sequence[str] = (), *, scale: Scale | None = None) -> Agreement:
    """Agreement in a (cases, readers) array with NaN in the gaps.

    Whole numbers that span at most 10 are taken for ordered grades, and other scores for continuous.
    """
    values = np.asarray(scores, dtype=float)
    if values.ndim != 2 or values.shape[1] > MAX_READERS:
        raise InputError(
            f"Scores need a row for each case, and a column for each of at most {MAX_READERS} readers."
        )
    read = ~np.isnan(values)
    names = list(readers) or [f"reader{number + 1}" for number in range(values.shape[1])]
    names = [name for name, any_read in zip(names, read.any(axis=0), strict=True) if any_read]
    values, given = values[read.any(axis=1)][:, read.any(axis=0)], values[read]
    if (read.sum(axis=1) > 1).sum() < 2:
        raise InputError("Agreement needs at least two cases that two readers scored.")
    if np.ptp(given) == 0:
        raise InputError("Every score is the same, so agreement is not defined.")
    scale = scale or (
        "ordinal" if np.ptp(given) <= _WIDEST_GRADES and not (given % 1).any() else "continuous"
    )
    iccs = {} if scale == "nominal" else intraclass_correlations(values)
    graded, two = scale != "continuous", len(names) == 2
    pairs = _pairs(values, names, scale) if graded and len(names) <= MAX_PAIRED_READERS else ()
    fleiss = fleiss_kappa(values) if graded else None
    gaps = values.size - len(given)
    missing = f"{gaps} of {values.size} scores are missing. All the others count; intervals are approximate."
    return Agreement(
        icc=iccs["ICC2"].estimate if iccs else None,
        kappa=pairs[0].kappa if pairs and two else fleiss,
        kappa_method=("Cohen" if two else "Fleiss") if graded else None,
        fleiss_kappa=fleiss,
        iccs=iccs,
        pairs=pairs,
        scale=scale,
        readers=tuple(names),
        cases=len(values),
        gaps=gaps,
        scores=values,
        warnings=(*stray_readers(names, np.isfinite(values).sum(axis=0)), *[missing] * bool(gaps)),
    )


def agreement_in_groups(
    scores: Floats, readers: Sequence[str], scale: Scale, groups: Sequence[str]
) -> Agreement:
    """`agreement_of` cases that come in groups, as an exam's views do. Intervals count the groups."""
    if len(set(groups)) == len(groups):
        return agreement_of(scores, readers, scale=scale)
    whole, parts = agreement_of(scores, readers, scale=scale), numbered(groups)[0] % _MOST_PARTS
    rests = []
    for part in np.unique(parts):
        with suppress(InputError):
            rests.append(agreement_of(scores[parts != part], readers, scale=scale))

    def widened(record: Record, others: Sequence[Record]) -> Record:
        changes = {}
        for name, figure in record:
            if isinstance(figure, Estimate) and np.isfinite(figure.value):
                left_out = [
                    own.value for one in others if (own := getattr(one, name)) and np.isfinite(own.value)
                ]
                changes[name] = at_least_jackknife(figure, left_out).clipped(min(figure.low, -1), 1)
        return record.model_copy(update=changes)

    iccs = {name: widened(icc, [rest.iccs[name] for rest in rests]) for name, icc in whole.iccs.items()}
    alike = defaultdict(list)
    for pair in (pair for rest in rests for pair in rest.pairs):
        alike[pair.first, pair.second].append(pair)
    pairs = tuple(widened(pair, alike[pair.first, pair.second]) for pair in whole.pairs)
    return widened(whole, rests).model_copy(update={"iccs": iccs, "pairs": pairs})


def _pairs(scores: Floats, readers: Sequence[str], scale: Scale) -> tuple[PairKappa, ...]:
    pairs = []
    for (first, one), (second, other) in combinations(zip(readers, scores.T.copy(), strict=True), 2):
        if shared := int((~np.isnan(one + other)).sum()):
            pairs.append(
                PairKappa(
                    first=first,
                    second=second,
                    cases=shared,
                    same=(one == other).sum() / shared,
                    kappa=cohen_kappa(one, other),
                    kappa_linear=cohen_kappa(one, other, "linear") if scale == "ordinal" else None,
                    kappa_quadratic=cohen_kappa(one, other, "quadratic") if scale == "ordinal" else None,
                )
            )
    return tuple(pairs)
