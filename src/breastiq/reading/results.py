"""`read results`: from a study's folder, or a table of trials, to its figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import INPUT, Argument, File, Option, Seed, Sheet
from breastiq.reading.blur_form.results import BlurReadings, analyse_forms
from breastiq.reading.choice.results import ChoiceResults, analyse_trials
from breastiq.reading.choice.trials import load_answers, trials_of_study, trials_of_table
from breastiq.reading.progress import StudyProgress, progress_of
from breastiq.reading.rating.analysis import RocSettings, analyse_ratings
from breastiq.reading.rating.answers import ratings_of_study
from breastiq.reading.rating.result import RocResult
from breastiq.reading.study import DATABASE, ReaderStudy
from breastiq.tables import read_table
from breastiq.tables.roles import CaseColumns, ReaderColumn, ReaderColumns


@job()
def study_results(
    source: Annotated[File, Argument("A study's folder, or a CSV or XLSX table of trials.", "STUDY|TABLE")],
    *,
    by: Annotated[Sequence[str], Option("The columns of a table that name a condition.", "COLUMN")] = (),
    blur_check: Annotated[
        File | None, Option("A result of `blur check`, to compare sketches with.", "DIR", typed_as=Path)
    ] = None,
    readers: ReaderColumns = (),
    case: CaseColumns = (),
    reader: ReaderColumn = None,
    correct: Annotated[
        str | None,
        Option("The column that holds 1 for a right answer, and 0 for a wrong one.", "COLUMN", group=INPUT),
    ] = None,
    sheet: Sheet = None,
    seed: Seed = 0,
) -> ChoiceResults | BlurReadings | RocResult | StudyProgress:
    """Analyse a study, even while it is being read, or a table of right and wrong answers made elsewhere.

    >>> [condition.pc.value for condition in study_results("trials.csv").conditions]
    [0.75]
    """
    source = Path(source)
    source = source.parent if source.name == DATABASE else source
    study = ReaderStudy(source) if source.is_dir() else None
    if blur_check and not (study and study.design.kind == "blur"):
        raise InputError(f"{spell('blur_check')} is for a study with the blur form.", setting="blur_check")
    if study is None:
        rows = load_answers(read_table(source, sheet=sheet), by, case, reader, readers, correct)
        settings = {"by": list(by), "sheet": sheet, **rows.recorded}
        found = analyse_trials(trials_of_table(rows), seed)
        return found.model_copy(update={"settings": settings, "inputs": (source.name,)})
    if by or sheet or readers or case or reader or correct:
        raise InputError(
            f"options such as {spell('by')} and {spell('sheet')} are for tables, not for a study.",
            file=source,
            setting="by",
        )
    design, progress = study.design, progress_of(study)
    ratings = ratings_of_study(study) if design.kind == "rating" else None
    if not (ratings if design.kind == "rating" else any(reader.tests for reader in progress)):
        begun = any(reader.answered for reader in progress)
        cause = "Readers are still training or have just begun" if begun else "Nobody has answered yet"
        return StudyProgress(readers=progress, warnings=(f"{cause}, so there is only progress to show.",))
    if design.kind == "blur":
        return analyse_forms(study, Path(blur_check) if blur_check else None)
    analysed = (
        analyse_ratings(ratings, RocSettings(), seed)
        if ratings
        else analyse_trials(trials_of_study(study), seed)
    )
    return analysed.model_copy(
        update={
            "settings": {**design.settings, "study_seed": design.seed},
            "inputs": design.inputs,
            "simulated": any(condition.simulated for condition in design.conditions),
        }
    )
