import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from support.trials import SMALL, small_study, stored_bytes

from breastiq import InputError
from breastiq.base.progress import listen
from breastiq.trial import run_trial

# Stalls part of the way through while the file `hold` exists, so that the kill surely lands mid-run.
STALLING = """
import itertools, pathlib, time
calls = itertools.count()
def keep(image):
    if next(calls) >= 30:
        while pathlib.Path(__file__).with_name("hold").exists():
            time.sleep(0.01)
    return image
"""


def write_study(folder, script):
    (folder / "mine.py").write_text(script)
    (folder / "study.toml").write_text(f'{SMALL}\n[[reconstructions]]\ndenoiser = "mine.py:keep"\n')
    return folder / "study.toml"


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("cases/*/*.npy")}


def test_a_killed_run_resumes_to_the_same_result(tmp_path, cli):
    study, out = write_study(tmp_path, STALLING), tmp_path / "killed"
    whole = run_trial(study, tmp_path / "whole")
    (tmp_path / "hold").touch()
    process = subprocess.Popen([sys.executable, "-m", "breastiq", "trial", "run", study, "--out", out])
    try:
        while len(modified(out)) < 2:
            assert process.poll() is None
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()
    (tmp_path / "hold").unlink()
    kept = modified(out)
    assert len(kept) < len(modified(tmp_path / "whole"))
    assert cli("trial", "run", study, "--out", out, "--json").json == json.loads(whole.model_dump_json())
    assert stored_bytes(out) == stored_bytes(tmp_path / "whole")
    assert kept.items() <= modified(out).items()


def test_after_a_stop_no_case_takes_its_turn_at_the_users_function(tmp_path, monkeypatch):
    monkeypatch.setenv("BREASTIQ_THREADS", "6")
    calls = []

    def slow(image):
        calls.append(None)
        time.sleep(0.02)
        return image

    def interrupt(step, done, total):
        if done:
            calls.clear()
            raise KeyboardInterrupt

    with listen(interrupt), pytest.raises(KeyboardInterrupt):
        run_trial(small_study(planes=[{"slab": 4}], reconstructions=[{"denoiser": slow}]), tmp_path)
    time.sleep(0.3)
    assert len(calls) <= 3  # Six cases under way would make up to 24.
    assert len(modified(tmp_path)) == 1


def test_no_more_cases_are_under_way_than_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("BREASTIQ_THREADS", "3")
    monkeypatch.setattr("breastiq.trial.simulate.memory_bytes", lambda: 10**5)
    threads = set()
    noted = {"denoiser": lambda image: threads.add(threading.get_ident()) or image}
    run_trial(small_study(reconstructions=[noted]), tmp_path)
    assert len(threads) == 1


def test_a_damaged_file_is_made_again(tmp_path):
    first = run_trial(small_study(), tmp_path)
    whole, files = stored_bytes(tmp_path), sorted(modified(tmp_path))
    files[0].write_bytes(whole[files[0].name][:-8])
    files[1].write_bytes(b"")
    (files[0].parent / ".0123.partial").write_bytes(b"half")
    assert run_trial(small_study(), tmp_path).model_dump() == first.model_dump()
    assert stored_bytes(tmp_path) == whole
    assert not list(tmp_path.glob("cases/*/.*"))


def test_the_number_of_threads_changes_nothing(tmp_path, monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("BREASTIQ_THREADS", threads)
        results.append(run_trial(small_study(), tmp_path / threads).model_dump())
    assert results[0] == results[1]
    assert stored_bytes(tmp_path / "1") == stored_bytes(tmp_path / "3")


def test_other_observers_names_and_counts_reuse_the_cases(tmp_path):
    run_trial(small_study(), tmp_path / "grown")
    before = modified(tmp_path / "grown")
    renamed = small_study(observers=[{"name": "plain", "kind": "npw"}], reconstructions=[{"name": "sharp"}])
    run_trial(renamed, tmp_path / "grown", scale=0.5)
    assert modified(tmp_path / "grown") == before
    grown, fresh = (run_trial(renamed, tmp_path / name, scale=1.5) for name in ("grown", "fresh"))
    assert grown.model_dump() == fresh.model_dump()
    assert grown.settings["cases"]["test_absent"] == 23


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"seed": 1}, "seed: 0 before, 1 now"),
        ({"doses": [{"photons": 100}]}, "doses #1 photons"),
        ({"planes": [{}, {"slab": 2}]}, "planes: 1 before, 2 now"),
    ],
)
def test_changed_settings_are_never_mixed_with_old_cases(tmp_path, changes, named):
    run_trial(small_study(), tmp_path / "old")
    before = modified(tmp_path / "old")
    with pytest.raises(InputError, match=named):
        run_trial(small_study(**changes), tmp_path / "old")
    assert modified(tmp_path / "old") == before
    for name in ("old", "new"):
        run_trial(small_study(**changes), tmp_path / name, overwrite=True)
    assert stored_bytes(tmp_path / "old") == stored_bytes(tmp_path / "new")
    assert len(list(tmp_path.glob("old/cases/*"))) == 1


def test_a_study_that_cannot_run_deletes_nothing(tmp_path):
    run_trial(small_study(), tmp_path)
    before = modified(tmp_path)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        run_trial(small_study(reconstructions=[{"denoiser": lambda image: 1 / 0}]), tmp_path, overwrite=True)
    assert modified(tmp_path) == before


def test_an_edited_script_is_noticed(tmp_path):
    run_trial(write_study(tmp_path, "def keep(image): return image"), tmp_path)
    with pytest.raises(InputError, match=r"scripts mine\.py"):
        run_trial(write_study(tmp_path, "def keep(image): return -image"), tmp_path)


def test_a_function_whose_data_changed_is_noticed(tmp_path):
    weights = [1.0]
    study = small_study(reconstructions=[{"denoiser": lambda image: weights[0] * image}])
    run_trial(study, tmp_path)
    weights[0] = 1.01
    with pytest.raises(InputError, match="no longer give"):
        run_trial(study, tmp_path)


def test_a_newer_store_is_refused(tmp_path):
    run_trial(small_study(), tmp_path)
    (manifest,) = tmp_path.glob("cases/*/cases.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        run_trial(small_study(), tmp_path)


def test_progress_counts_cases_without_interruption(tmp_path, monkeypatch):
    monkeypatch.setenv("BREASTIQ_THREADS", "1")
    heard = []
    with listen(lambda *news: heard.append(news)):
        run_trial(small_study(), tmp_path)
    during = heard[heard.index(("Simulating cases", 0, 51)) : heard.index(("Simulating cases", 51, 51))]
    assert {step for step, _, _ in during} == {"Simulating cases"}


def test_cases_that_rounded_otherwise_stop_a_resumption_only_if_none_repeats(tmp_path):
    run_trial(small_study(), tmp_path)
    files = list(tmp_path.glob("cases/*/*.npy"))

    def tip(case):
        for file in files:
            np.load(file, mmap_mode="r+")[:, case, 5, 5] += 0.004

    tip(slice(0, 2))
    run_trial(small_study(), tmp_path)
    tip(slice(2, None))
    with pytest.raises(InputError, match="no longer give"):
        run_trial(small_study(), tmp_path)
