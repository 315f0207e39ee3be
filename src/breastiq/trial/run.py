"""Run a virtual trial."""

import json
import os
from pathlib import Path
from typing import Annotated

from breastiq.base.errors import InputError
from breastiq.base.jobs import job
from breastiq.base.options import (
    INPUT,
    Argument,
    File,
    Option,
    Sheet,
)
from breastiq.base.outputs import RequiredOut
from breastiq.base.progress import announce
from breastiq.base.settings import parse_settings
from breastiq.base.version import VERSION
from breastiq.observers.models import Search
from breastiq.tables.human_scores import read_human_scores
from breastiq.tables.roles import OtherColumns
from breastiq.trial.analysis import Analyser
from breastiq.trial.ball import ball_warnings
from breastiq.trial.breasts import check_scans, fitted_region, missed_grains
from breastiq.trial.cases import StoredCases
from breastiq.trial.export import EXPORTED_FILES, export_regions
from breastiq.trial.recipe import Recipe
from breastiq.trial.result import TrialResult
from breastiq.trial.roster import Roster
from breastiq.trial.simulate import simulate_cases
from breastiq.trial.store import SIGNALS, CaseStore
from breastiq.trial.study import Cases, Readers, Study, load_study, presets

# Below this many test cases with a lesion, a proportion correct is uncertain by about 0.1 or more.
_FEW_TEST_CASES = 50


class Trial:
    """A study that has been checked and scaled, and the store of its cases in `out`."""

    def __init__(self, study: Study | File, out: Path, *, scale: float = 1.0, **changes: object) -> None:
        given, folder = (study, Path()) if isinstance(study, Study) else load_study(os.fspath(study))
        seeded = parse_settings(Study, dict(given) | {k: v for k, v in changes.items() if v is not None})
        if seeded.scanners:
            seeded = _searching(
                seeded.model_copy(update={"region": fitted_region(Recipe.of(seeded, folder))})
            )
        self.recipe = Recipe.of(seeded.design(), folder)
        if seeded.scanners:
            check_scans(self.recipe)
        self.roster = Roster(seeded, folder)
        self.study, self.notes = _scaled(seeded, scale, self.roster.fewest_cases())
        self.notes += missed_grains(self.recipe)
        self.store = CaseStore(out / "cases", self.recipe)
        self.cases = StoredCases(self.study, self.recipe, self.store)


@job(report=False)
def run_trial(
    study: Annotated[
        Study | File, Argument(f"A TOML file, or a preset: {', '.join(presets())}.", typed_as=str)
    ],
    out: RequiredOut,
    *,
    scale: Annotated[float, Option("Multiply every case count: 0.1 gives a quick look.", "F")] = 1.0,
    export: Annotated[
        bool, Option("Write the test and training regions, and each case's scores, to DIR/regions.")
    ] = False,
    readers: Annotated[
        Readers | File | None,
        Option("Human scores to compare with: columns condition and pc (proportion correct).", "TABLE"),
    ] = None,
    columns: OtherColumns = (),
    sheet: Sheet = None,
    seed: Annotated[int | None, Option("Replace the study's seed.", group=INPUT, least=0)] = None,
    scheduler: Annotated[
        str | None, Option("Simulate on this Dask scheduler's workers.", "ADDRESS", group="Computing")
    ] = None,
    report: bool = False,
) -> TrialResult:
    """Run a virtual trial. Run it again to resume one that was stopped.

    Cases that are already in `out` are reused. Those of other settings are refused; `overwrite` deletes them,
    and an earlier export, once the new result is there. A study that names Python functions runs them, so
    read one from a stranger first.

    In Python the study may be a `Study`, and the result, tables and report are written only with `report`.

    >>> result = run_trial("study.toml", "trial")
    >>> list(result.conditions[0].observers)
    ['npwe']
    """
    notes: list[str] = []
    if readers and not isinstance(readers, Readers):
        pc, alternatives, rows = read_human_scores(Path(readers), sheet, columns)
        source, notes = f"The readers' scores are from {rows.table.name}.", rows.guesses
        readers = Readers(source=source, alternatives=alternatives, pc=pc)
    trial = Trial(study, out.path, scale=scale, seed=seed, readers=readers or None)
    scaled, store, overwrite = trial.study, trial.store, out.overwrite
    out.lock()
    out.overwrite = overwrite or (store.folder.is_dir() and _holds_result_of(scaled, out.path))
    if report:
        out.claim_result()
    stage = out.folder("trial regions", EXPORTED_FILES) if export or overwrite else None
    announce("Checking the study")
    analyser = Analyser(trial.cases, trial.roster)
    sets = [part for pair in scaled.cases.sets().values() for part in pair]
    sets += [SIGNALS] if scaled.scanners else []
    simulate_cases(store, trial.recipe, sets, scheduler=scheduler, overwrite=overwrite)
    findings = analyser.findings()
    if stage and export:
        export_regions(trial.cases, findings["conditions"], stage / "regions")
    out.afterwards.append(store.delete_others)
    return TrialResult(
        name=scaled.name,
        settings=scaled.model_dump(mode="json"),
        seed=scaled.seed,
        inputs=(*(() if isinstance(study, Study) else (Path(study).name,)), *trial.recipe.scripts),
        warnings=(*notes, *trial.notes, *_warnings(scaled), *findings.pop("warnings")),
        alternatives=scaled.alternatives,
        study=scaled,
        **findings,
    )


def _holds_result_of(study: Study, folder: Path) -> bool:
    """Whether the folder's result is this study's own, so that writing it again loses nothing."""
    try:
        earlier = json.loads((folder / "result.json").read_bytes())
        return bool(earlier["settings"] == study.model_dump(mode="json") and earlier["version"] == VERSION)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _searching(study: Study) -> Study:
    """Where a lesion's place varies, an observer with no search of its own searches that far."""
    places = {lesion.place_mm for lesion in study.lesions}
    if len(places) > 1:
        raise InputError("The observers search alike for every lesion. Give all the lesions one place_mm.")
    search = Search(radius=max(places), unit="mm")
    observers = [
        one.model_copy(update={"model": one.model.model_copy(update={"search": one.model.search or search})})
        for one in study.observers
    ]
    return study.model_copy(update={"observers": tuple(observers)}) if search.radius else study


def _scaled(study: Study, scale: float, needed: dict[str, int]) -> tuple[Study, list[str]]:
    """A scale raises a count to what the observers need; a count that the user wrote is never changed."""
    counts, notes = study.cases.scaled(scale), []
    for name, fewest in needed.items():
        if counts[name] < fewest:
            if scale == 1:
                raise InputError(f"cases {name}: these observers need at least {fewest}, not {counts[name]}.")
            notes.append(
                f"The {name} count was raised from {counts[name]} to {fewest}, which the observers need."
            )
            counts[name] = fewest
    if scale < 1:
        notes.append(
            "Observers trained on fewer cases score lower, so a scaled study does not stand for the whole."
        )
    return study.model_copy(update={"cases": Cases(**counts)}), notes


def _warnings(study: Study) -> list[str]:
    warnings = [] if study.scanners else ball_warnings(study)
    if study.volumes:
        warnings.append(
            f"The test regions come from {(len(study.volumes.files) + 1) // 2} of the volumes, and may "
            "overlap. Intervals within one volume take its regions as independent, and speak for it alone."
        )
    if study.cases.test_present < _FEW_TEST_CASES:
        warnings.append(
            f"Only {study.cases.test_present} test cases hold a lesion, so the intervals are wide."
        )
    return warnings
