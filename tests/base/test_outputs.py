import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from support.faults import disk_full_from, is_tidy, killed_at, needs_fork, visible

from breastiq import InputError
from breastiq.base.files import write_text
from breastiq.base.outputs import RECORD, writing
from breastiq.base.swap import WORK, finish_swaps

OLD = {"both.csv": b"old", "gone/old.csv": b"old", "set.json": b"old", "mine.txt": b"mine"}
NEW = {"both.csv": b"new", "come/new.csv": b"new", "set.json": b"new", "mine.txt": b"mine"}


def write(folder, *names, kind="job", text="new", overwrite=True, inputs=(), held=None):
    with writing(folder, overwrite=overwrite) as output:
        output.reads(inputs)
        stage = output.folder(kind, ["**/*.csv"])
        for name in names:
            write_text(stage / name, text)
        if held:
            output.hold(held)
        return output.commit()


def start(folder):
    shutil.rmtree(folder, ignore_errors=True)
    write(folder, *OLD.keys() - {"mine.txt"}, text="old")
    (folder / "mine.txt").write_text("mine")
    return lambda **options: write(folder, *NEW.keys() - {"mine.txt"}, **options)


def refuse(*_):
    raise PermissionError


@pytest.fixture(params=["links", "no links"])
def links(request, monkeypatch):
    if request.param == "no links":
        monkeypatch.setattr(os, "symlink", refuse)
    return request.param == "links"


@needs_fork
def test_a_kill_at_any_operation_leaves_one_side_whole(tmp_path, links):
    # Forking a fresh Python is many times quicker than forking one that holds every test.
    code = f"from base.test_outputs import kill_at_each; kill_at_each({str(tmp_path)!r}, {links})"
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=Path(__file__).parents[1], check=True)


def kill_at_each(folder, links):
    if not links:
        os.symlink = refuse
    out, sides = Path(folder, "out"), []
    for operation in count():
        if not killed_at(out, operation, replace := start(out)):
            break
        found = visible(out)
        assert found in (OLD, NEW) if links else any(found.items() <= side.items() for side in (OLD, NEW))
        killed_at(out, operation % 7, lambda: finish_swaps([out]))
        finish_swaps([out / "both.csv"])
        sides.append((OLD, NEW).index(visible(out)))
        assert (replace(), visible(out), is_tidy(out)) == ([], NEW, True)
    assert sides == sorted(sides) and min(map(sides.count, (0, 1))) > 5


def test_a_disk_that_fills_at_any_operation_changes_nothing(tmp_path, links):
    out, ends = tmp_path / "out", []
    for operation in range(60):
        replace, expected = start(out), OLD
        with disk_full_from(out, operation), suppress(InputError):
            replace()
            expected = NEW
        assert (visible(out), is_tidy(out)) == (expected, True)
        ends.append(expected is NEW)
    assert ends == sorted(ends) and 10 < sum(ends) < 50


def test_files_and_a_transaction_fail_together(tmp_path, links):
    @contextmanager
    def failing():
        yield
        raise InputError("The database is locked.")

    replace = start(tmp_path / "out")
    with pytest.raises(InputError, match="locked"):
        replace(held=failing())
    assert (visible(tmp_path / "out"), is_tidy(tmp_path)) == (OLD, True)


@needs_fork
def test_what_the_user_saves_after_a_kill_stays(tmp_path):
    out = tmp_path / "out"
    next(n for n in count() if killed_at(out, n, start(out)) and (out / "both.csv").is_symlink())
    write_text(out / "both.csv", "edited")
    finish_swaps([out])
    assert visible(out) == OLD | {"both.csv": b"edited"}


def test_a_second_writer_is_refused_and_a_failed_one_leaves_no_folder(tmp_path):
    out = tmp_path / "deep" / "out"
    with writing(out, overwrite=False) as first:
        write_text(first.folder("job", ["*.csv"]) / "a.csv", "first")
        with pytest.raises(InputError, match="Another run"):
            write(out, "a.csv")
    assert not list(tmp_path.iterdir())


def test_the_working_folder_itself_stays_the_same_folder(tmp_path, monkeypatch):
    replace = start(tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    replace()
    write(".", *NEW.keys() - {"mine.txt"})
    assert visible(".") == NEW


def test_only_the_jobs_own_unchanged_files_go(tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    write(tmp_path, "kept.csv", "edited.csv", "old.csv", "deep/er/old.csv")
    write(tmp_path, "other.csv", kind="other")
    (tmp_path / "edited.csv").write_text("with my own column")
    (warning,) = write(tmp_path, "kept.csv")
    assert sorted(os.listdir(tmp_path)) == [RECORD, "edited.csv", "kept.csv", "mine.csv", "other.csv"]  # noqa: PTH208
    assert warning.endswith("edited.csv, mine.csv, other.csv.")


@pytest.mark.parametrize(("name", "cause"), [("both.csv", "edited"), ("mine.txt", "no earlier result")])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name, cause):
    start(tmp_path / "out")
    (tmp_path / "out" / name).write_text("own")
    os.utime(tmp_path / "out" / name, (9, 9))
    with pytest.raises(InputError, match=cause):
        write(tmp_path / "out", name, "set.json")
    assert visible(tmp_path / "out") == OLD | {name: b"own"}


@pytest.mark.parametrize("name", ["both.csv", "gone/old.csv"])
def test_an_input_is_neither_replaced_nor_deleted(tmp_path, name):
    replace = start(tmp_path / "out")
    with pytest.raises(InputError, match="is an input"):
        replace(inputs=[tmp_path / "out" / name])
    assert visible(tmp_path / "out") == OLD


def test_a_copy_of_a_folder_is_replaced_like_the_original(tmp_path):
    replace = start(tmp_path / "out")
    for name in OLD:
        os.utime(tmp_path / "out" / name, (9, 9))
    assert (replace(), visible(tmp_path / "out")) == ([], NEW)


def test_files_that_the_first_release_did_not_record_are_set_aside(tmp_path):
    for name in ("result.json", "a.csv", "b.csv"):
        (tmp_path / name).write_text("earlier")
    (warning,) = write(tmp_path, "a.csv")
    (aside,) = tmp_path.glob(".breastiq-replaced-*")
    assert visible(tmp_path) == {"result.json": b"earlier", "a.csv": b"new"}
    assert visible(aside) == {"a.csv": b"earlier", "b.csv": b"earlier"} and aside.name in warning


def test_neither_a_record_nor_a_plan_reaches_outside_its_folder(tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("mine")
    files = dict.fromkeys(["../outside.csv", "../planted.csv", str(outside)], (4, outside.stat().st_mtime_ns))
    write_text(tmp_path / "out" / RECORD, json.dumps({"format_version": 1, "jobs": {"job": files}}))
    write_text(tmp_path / "out" / WORK / "plan.json", json.dumps({"format_version": 1, "names": [*files]}))
    for name in ("planted.csv", "old/other.csv"):
        write_text(tmp_path / "out" / WORK / name, "")
    write(tmp_path / "out")
    assert visible(tmp_path) == {"outside.csv": b"mine"}


@pytest.mark.parametrize(("text", "message"), [("[1", "not valid"), ('{"format_version": 99}', "Upgrade")])
def test_a_damaged_or_newer_record_is_refused(tmp_path, text, message):
    (tmp_path / RECORD).write_text(text)
    with pytest.raises(InputError, match=message):
        write(tmp_path, "a.csv")
