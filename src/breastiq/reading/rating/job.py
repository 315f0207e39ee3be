"""`roc`: from a table of ratings, or a rating study, to its multi-reader analysis."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np

from breastiq.base.errors import InputError, choose
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, INPUT, Argument, File, Keywords, Option, Seed, Sheet
from breastiq.reading.rating.analysis import RocSettings, analyse_ratings
from breastiq.reading.rating.imrmc import read_rating_table
from breastiq.reading.rating.result import RocResult
from breastiq.reading.rating.table import OBSERVED, PARTS, ratings_of_rows, refuse_crossed_headings
from breastiq.tables import CONDITION, READER, Role, Table, load_rows
from breastiq.tables.roles import CaseColumns, ReaderColumn, ReaderColumns, ScoreColumn

_CASE = Role("case", "file", "exam", *PARTS, several=True, required=False)
_PATIENT = Role("patient", "patient id", "unit", required=False, key=True)
_SCORE = Role("score", "rating")
_TRUTH = Role("truth", "class", fits=Table.is_binary, per_case=True)
_LOCALISED = Role("localised", "localized", required=False)


@job()
def analyse_roc(
    table: Annotated[File, Argument("CSV or XLSX, iMRMC's input file, or a rating study's folder.", "TABLE")],
    *,
    settings: Annotated[RocSettings, Keywords()] = DEFAULTS,
    by: Annotated[Sequence[str], Option("The columns that name a condition.", "COLUMN", group=INPUT)] = (),
    reader: ReaderColumn = None,
    readers: ReaderColumns = (),
    case: CaseColumns = (),
    patient: Annotated[
        str | None,
        Option("The column that names the patient, if one has several cases.", "COLUMN", group=INPUT),
    ] = None,
    score: ScoreColumn = None,
    truth: Annotated[
        str | None, Option("The column that says whether a case has a lesion.", "COLUMN", group=INPUT)
    ] = None,
    present: Annotated[
        str | None, Option("The word in that column that means a lesion.", "WORD", group=INPUT)
    ] = None,
    missing: Annotated[
        str | None, Option("The scores that stand for no rating, such as 99; or none.", "VALUE", group=INPUT)
    ] = None,
    localised: Annotated[
        str | None,
        Option("The column that says whether the reader's mark was on the lesion.", "COLUMN", group=INPUT),
    ] = None,
    where: Annotated[Sequence[str], Option("Use only these rows.", "COLUMN=VALUE", group=INPUT)] = (),
    sheet: Sheet = None,
    seed: Seed = 0,
) -> RocResult:
    """Multi-reader ROC: each reader's and the mean AUC, and differences, with readers and cases both random.

    The table has the columns reader, condition, case, truth and score, in any design. Yes-or-no answers also
    give sensitivity and specificity, and a column localised gives LROC.

    >>> [condition.auc.value for condition in analyse_roc("ratings.csv").conditions]
    [0.875]
    """
    path = Path(table)
    options = {"by": list(by), "present": present, "missing": missing, "where": list(where), "sheet": sheet}
    if path.is_dir():
        from breastiq.reading.rating.answers import ratings_of_study
        from breastiq.reading.study import ReaderStudy

        if any((*options.values(), reader, readers, case, patient, score, truth, localised)):
            raise InputError("options that name columns are for tables, not for a study.", file=path)
        study = ReaderStudy(path)
        ratings, simulated = ratings_of_study(study), any(c.simulated for c in study.design.conditions)
        if ratings is None:
            raise InputError(
                "this is no rating study, or too little is rated. See `read results`.", file=path
            )
    else:
        found = _chosen(read_rating_table(path, sheet), where)
        grouped = found.columns == OBSERVED and found.filled("group").all()
        rows = load_rows(
            found,
            wide="related",
            readers=readers,
            case=_CASE.named(case),
            reader=READER.named(reader),
            condition=CONDITION.named(by, "by"),
            value=_SCORE.named(score),
            truth=_TRUTH.named(truth),
            patient=_PATIENT.named(patient or ("group" if grouped else None)),
            localised=_LOCALISED.named(localised),
        )
        if rows.wide and not readers:
            refuse_crossed_headings(rows)
        ratings, simulated, options = ratings_of_rows(rows, present, missing), False, options | rows.recorded
        del found, rows  # A million rows' texts take more memory than their analysis.
    result = analyse_ratings(ratings, settings, seed)
    return result.model_copy(
        update={"settings": result.settings | options, "inputs": (path.name,), "simulated": simulated}
    )


def _chosen(table: Table, where: Sequence[str]) -> Table:
    """Values for one column are alternatives."""
    wanted: dict[str, list[str]] = {}
    for heading, _, value in (text.partition("=") for text in where):
        wanted.setdefault(table.require(heading.strip()), []).append(value.strip())
    for column, values in wanted.items():
        codes, names = table.levels([column])
        table = table.take(np.isin(codes, [names.index(choose("where", value, names)) for value in values]))
    return table
