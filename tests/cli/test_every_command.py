"""What holds for every command: its function, its example, its result's JSON, and its folder's safety."""

import doctest
import inspect
import json
import pydoc
import secrets
import shutil
from contextlib import chdir
from datetime import datetime
from functools import partial, wraps
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from released.compare import differences
from support.faults import before_each_operation, disk_full_from, is_tidy, killed_at, needs_fork, visible
from support.trials import SMALL

import breastiq
from breastiq.base.errors import InputError
from breastiq.base.outputs import Output
from breastiq.base.rows import write_csv
from breastiq.cli.main import COMMANDS
from breastiq.phantom.score.batch import record_files
from breastiq.regions import RegionSet, write_region_set
from breastiq.report import catalogue
from breastiq.report.catalogue import result_page

BREAST = {"pixel_mm": 0.1, "field_mm": (80, 60), "width_mm": 70, "depth_mm": 45, "marker": False}
CT = "voxel_mm = 1\n[anatomy]\nvoxels = 16\n[scanner]\nviews = 12\ndetector_shape = [16, 16]\n"
PHANTOM = "--phantom mini --system hologic-dimensions"
SCANS = "phantom/scans --layout phantom/layout.toml"
# The arguments of each command that writes, then those of its first run and of one that replaces it.
RUNS = {
    "demo": ("", "", ""),
    "info": ("exam", "", "--pixel-mm 1"),
    "spectrum": ("regions/faint", "", "--method han"),
    "insert": ("exam/R-CC.dcm --diameter-mm 1 --region-mm 3", "--contrast 0.1", "--contrast 0.2"),
    "observe": ("regions/faint --observer npw --save OUT/observer.npz", "", "--template mean"),
    "tune": ("regions readers.csv --observer npw --vary decision_noise=0,2", "", "--seed 1"),
    "blur check": ("exam/L-CC.dcm", "", "--identifiers"),
    "blur fit": ("severity.csv blurred --no-search-band", "", "--settings band.toml"),
    "trial run": ("study.toml --export", "", "--seed 1"),
    "phantom score": (f"{SCANS} --regions OUT/regions", "--region-planes 1", "--region-planes 3 --seed 1"),
    "phantom layout": ("phantom/empty.dcm --roi-mm 12", "", "--name Other"),
    "phantom design": (f"{SCANS} --study bias --reading-scans 4", "", "--observer default"),
    "phantom history": ("--db OUT.sqlite", "scores", "--remove 1"),
    "dose": ("--anode W --filter Rh --kv 28 --thickness-mm 50", "--air-kerma-mgy 4", "--air-kerma-mgy 5"),
    "qc measure": ("qc/iaea.dcm", "", "--test aluminium"),
    "qc history": ("--db OUT.sqlite today", "--today 2025-01-07", "--today 2025-02-01"),
    "simulate qc": ("--object edge --pixel-mm 0.3 --field-mm 100 100", "", "--seed 1"),
    "reconstruct": ("scan.npy --system breast-ct --views 12 --pixel-mm 2", "", "--filter hann"),
    "simulate exam": ("--pixel-mm 0.5", "--exams 2", "--seed 5"),
    "simulate motion": ("exam/R-CC.dcm", "", "--motion-mm 1"),
    "simulate phantom": (f"{PHANTOM} --slab-mm 1 --scans 1 --no-empty", "", "--seed 1"),
    "simulate ct": ("", "--settings ct5.toml", "--settings ct3.toml"),
    "read new": ("--readers 1", "regions", "regions/faint --seed 1"),
    "read results": ("trials.csv", "", "--seed 1"),
    "roc": ("ratings.csv", "", "--threshold 3"),
    "agreement": ("grades.csv", "", "--scale continuous"),
}
SERVERS = {"serve", "read serve"}
# The slow steps, each with what its result depends on here.
COMPUTED_ONCE = {
    "blur.severity.fit._measure": lambda exams, comparisons, *_: len(comparisons),
    "phantom.score.job.record_files": lambda *_, **__: "scans",
    "phantom.design.job.record_files": lambda *_, **__: "scans",
    "phantom.layout.job.survey": lambda grid: "empty",
    "simulation.phantom.study.simulate_doses": lambda *given, **named: repr((given, named)),
}


@pytest.fixture(scope="module", autouse=True)
def quick():
    """Nothing is drawn or computed twice."""
    results = {}

    def remembered(function, key, *arguments, **keywords):
        if (known := key(*arguments, **keywords)) not in results:
            results[known] = function(*arguments, **keywords)
        return results[known]

    with pytest.MonkeyPatch.context() as patch:
        for target, key in COMPUTED_ONCE.items():
            patch.setattr(f"breastiq.{target}", partial(remembered, resolve_name(f"breastiq.{target}"), key))
        patch.setattr(catalogue, "result_page", lambda result: result.model_dump_json())
        patch.setattr("breastiq.demo.job.QUESTIONS", ())
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The simulated files that the docstrings' examples name."""
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        rng, rows = np.random.default_rng(0), []
        breastiq.write_exams("exam", blur="L-CC", motion_mm=1, **BREAST)
        for exam, length in enumerate((0.6, 0.9, 1.2, 1.5)):
            views = ["L-CC", "R-CC", "L-MLO"]
            breastiq.write_exams(f"blurred/{exam}", blur=views, motion_mm=length, seed=exam, **BREAST)
            rows += [{"file": f"{exam}/{view}.dcm", "A": 45 * length + n} for n, view in enumerate(views)]
        write_csv(Path("severity.csv"), rows)
        for name, contrast in (("faint", 0.3), ("clear", 0.6)):
            present, absent = rng.normal(size=(2, 60, 16, 16))
            present[:, 6:10, 6:10] += contrast
            write_region_set(f"regions/{name}", RegionSet(present, absent, 0.1, condition=name))
        breastiq.new_study("regions/faint", "study")
        breastiq.write_phantom_scans(
            "phantom", "mini", "hologic-dimensions", scans=8, slab_mm=7, started=datetime(2025, 3, 1)
        )
        breastiq.score_phantom("phantom/scans", "phantom/layout.toml", out="scores")
        breastiq.write_qc("qc", objects="iaea", pixel_mm=0.2, field_mm=(170, 130))
        breastiq.measure_qc("qc", out="today")
        np.save("scan.npy", np.pad(np.ones((12, 4, 4)), ((0, 0), (2, 2), (2, 2))))
        trials = [f"{reader},{case},{int(case % 4 > 0)}" for reader in "AB" for case in range(12)]
        texts = {
            "readers.csv": "condition,pc\nfaint,0.4\nclear,0.55\n",
            "grades.csv": "A,B,C\n1,1,2\n2,2,2\n3,2,3\n1,1,1\n3,3,3\n",
            "ratings.csv": "case,truth,score\na,1,3\nb,1,2\nc,0,2\nd,0,1\n",
            "trials.csv": "\n".join(["reader,case,correct", *trials]),
            "study.toml": SMALL,
            "band.toml": "min_magnitude = 0.2",
            "ct3.toml": f"voxels = 3\n{CT}",
            "ct5.toml": f"voxels = 5\n{CT}",
        }
        for name, text in texts.items():
            Path(name).write_text(text)
    return folder


@pytest.fixture
def inputs(made, monkeypatch):
    monkeypatch.chdir(made)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_function_has_an_example_that_holds(name, inputs):
    function = getattr(breastiq, COMMANDS[name].function)
    (example,) = doctest.DocTestFinder().find(function, globs={function.__name__: function})
    failures = []
    assert doctest.DocTestRunner().run(example, out=failures.append).attempted
    assert not failures, failures[0]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_a_keyword_that_help_shows(name, cli):
    function = getattr(breastiq, COMMANDS[name].function)
    shown, text = cli(*name.split(), "--help").out, pydoc.render_doc(function, renderer=pydoc.plaintext)
    for keyword, declared in function.keywords.items():
        assert keyword in inspect.signature(function).parameters
        if declared.option:
            assert f"{keyword}: " in text and declared.option.help.split()[0] in shown
    assert f"Example:\n  breastiq {name} " in shown and not {"<", "{"} & set(shown)
    assert f"\n  {name} " in cli("--help").out
    with pytest.raises(TypeError, match="no keyword 'ovrwrite'"):
        function(ovrwrite=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_reach_the_function(name, cli, monkeypatch):
    function = getattr(breastiq, COMMANDS[name].function)

    @wraps(function)
    def bound(**given):
        inspect.signature(function).bind(**given)
        raise InputError("reached")

    monkeypatch.setattr(breastiq, COMMANDS[name].function, bound)
    monkeypatch.setattr("breastiq.cli.commands._run_as_service", lambda: None)
    for line in cli(*name.split(), "--help").out.partition("Example:\n")[2].splitlines():
        assert cli(*line.split()[1:]).err == "Error: reached\n"


def test_every_command_that_writes_is_put_to_the_faults():
    assert RUNS.keys() | SERVERS == COMMANDS.keys()


@needs_fork
@pytest.mark.parametrize("name", RUNS)
def test_a_kill_a_full_disk_or_a_second_run_leaves_a_whole_result(name, inputs, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "token_hex", lambda size: "a" * 2 * size)
    place, saved, (shared, first, second) = tmp_path / "place", tmp_path / "saved", RUNS[name]
    out = place / "out"

    def run(own):
        words = [word.replace("OUT", str(out)) for word in f"{name} {shared} {own}".split()]
        return cli(*words, "--out", out, "--overwrite")

    def state():
        return visible(out, but=["cases"])  # A trial adds to its cases as it goes.

    def restore():
        shutil.rmtree(place)
        shutil.copytree(saved, place)

    out.mkdir(parents=True)
    (out / "notes.csv").write_text("mine")
    assert run(first).code == 0
    shutil.copytree(place, saved)
    old, seen, rivals = state(), [], []

    # What a kill would leave is what is on the disk just then. Two of those moments also meet a rival.
    def look(event):
        found = state()
        seen.append(next((earlier for earlier in seen[-1:] if earlier == found), found))
        if event == "os.rename" and len(rivals) < 2 and (not rivals or found != old):
            rivals.append(run(first))

    monkeypatch.setattr("breastiq.demo.job.render", lambda blocks: "another page")
    with before_each_operation(out, look):
        assert run(second).code == 0
    new = state()
    assert new != old and new["notes.csv"] == b"mine" and is_tidy(out)
    turn = seen.index(new)
    assert seen == [old] * turn + [new] * (len(seen) - turn)
    assert [(rival.code, "Another run" in rival.err) for rival in rivals] == [(2, True)] * len(rivals) != []

    for operation in (turn // 3, turn - 1, turn + 1):
        restore()
        assert killed_at(out, operation, lambda: run(second))
        assert state() in (old, new)
        again = run(second)
        # Only here has the killed run got as far as removing the result.
        assert again.code == 0 or (name, operation) == ("phantom history", turn + 1), again.err
        assert state() == new and is_tidy(out)

    for operation in (1, turn // 3, turn - 4):
        restore()
        with disk_full_from(out, operation):
            failed = run(second)
        assert failed.code == 2 and "disk is full" in failed.err
        assert visible(saved).items() <= visible(place).items() and state() == old and is_tidy(out)

    # The two files that are named outright are replaced by their kind.
    edited = [file for file in sorted(old.keys() - {"notes.csv"}) if file not in ("observer.npz", "R-CC.dcm")]
    for file in {*edited[:1], *edited[-1:]} - {"study.sqlite"}:
        restore()
        (out / file).write_bytes(old[file] + b"# mine")
        assert run(second).code == (2 if file in new else 0)
        assert state() == (old if file in new else new) | {file: old[file] + b"# mine"}


def test_a_history_keeps_its_result_if_the_folder_is_refused(inputs, cli, tmp_path):
    command = ("phantom", "history", "--db", tmp_path / "qc.sqlite")
    assert cli(*command, "scores").code == 0
    (tmp_path / "history.csv").write_text("mine")
    before = visible(tmp_path)
    refused = cli(*command, "--remove", 1, "--out", tmp_path)
    assert (refused.code, visible(tmp_path)) == (2, before) and "history.csv" in refused.err


def test_a_run_that_scores_nothing_replaces_no_scores(inputs, cli, tmp_path, monkeypatch):
    shutil.copytree("scores", tmp_path / "out")
    monkeypatch.setattr("breastiq.phantom.score.job.record_files", record_files)
    one_scan = ("phantom/scans/scan-001.dcm", "--layout", "phantom/layout.toml")
    run = cli("phantom", "score", *one_scan, "--out", tmp_path / "out", "--overwrite")
    assert (run.code, visible(tmp_path / "out")) == (2, visible("scores")) and "Nothing was scored" in run.err


@needs_fork
def test_a_trial_that_is_killed_while_it_writes_resumes_without_overwrite(inputs, cli, tmp_path):
    out, operations = tmp_path / "out", []
    run = partial(cli, "trial", "run", "study.toml", "--export", "--out", out)
    with before_each_operation(out, operations.append):
        assert run().code == 0
    whole = visible(out)
    for operation in range(5, len(operations), len(operations) // 6):
        shutil.rmtree(out)
        assert killed_at(out, operation, run)
        assert (run().code, visible(out), is_tidy(out)) == (0, whole, True)


def test_python_may_write_a_result_where_its_job_did(inputs, tmp_path):
    result = breastiq.insert_lesions("exam/R-CC.dcm", diameter_mm=1, contrast=0.1, out=tmp_path)
    before = visible(tmp_path)
    assert breastiq.report.write_result(result, tmp_path) == [] and visible(tmp_path) == before
    assert {"present.npy", "positions.csv", "result.json", "report.html"} <= before.keys()


@pytest.mark.parametrize("name", [name for name in RUNS if name != "demo"])
def test_the_result_reopens_from_its_json(name, inputs, cli, tmp_path, monkeypatch):
    results = []
    monkeypatch.setattr(Output, "commit", lambda _, result: results.append(result))
    line = f"{name} {RUNS[name][0]} {RUNS[name][1]} --out OUT --json"
    printed = cli(*(word.replace("OUT", str(tmp_path / "out")) for word in line.split())).json
    (result,) = results
    reopened = type(result).model_validate_json(result.model_dump_json())
    assert json.loads(reopened.model_dump_json()) == printed
    assert reopened.summary() == result.summary()
    assert all(rows == result.tables()[table] for table, rows in reopened.tables().items())


RELEASED = Path(__file__).parents[1] / "released/0.1.0/results"
CLASSES = {
    "agreement": "reading.Agreement",
    "blur-check": "blur.BlurCheck",
    "blur-fit": "blur.SeverityFit",
    "info": "images.Inventory",
    "insert": "detectability.InsertResult",
    "observe": "detectability.Detectability",
    "phantom-design": "phantom.PhantomDesign",
    "phantom-history": "phantom.PhantomHistory",
    "phantom-layout": "phantom.ProposedLayout",
    "phantom-score": "phantom.PhantomScore",
    "read-results-blur": "reading.BlurReadings",
    "read-results-choice": "reading.ChoiceResults",
    "simulate-ct": "simulation.ct.CtFiles",
    "simulate-phantom": "simulation.phantom.WrittenStudy",
    "spectrum": "detectability.SpectrumResult",
    "trial-run": "trial.TrialResult",
    "tune": "detectability.Tuning",
}


@pytest.mark.parametrize("name", CLASSES)
def test_a_released_result_reopens_whole(name, tmp_path):
    text = (RELEASED / f"{name}.json").read_text("utf-8")
    result = attrgetter(CLASSES[name])(breastiq).model_validate_json(text)
    assert not (differences(json.loads(text), json.loads(result.model_dump_json()), 0))
    assert result.summary() and result.tables()
    assert "<table" in result_page(result)
