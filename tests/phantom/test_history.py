import csv
import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from breastiq.phantom import score_volumes, update_history
from breastiq.simulation.phantom import load_phantom, simulate_study

pytestmark = pytest.mark.usefixtures("painted_once")


def group(year=2020, calcifications=4.0, mas=200.0, scans=12, **changes):
    values = {"mass": 2.0, "calcifications": calcifications}
    return {
        "name": f"{mas} mAs",
        "system": "Acme Tomo room 1",
        "protocol": "FBP, 30 kV",
        "mas": mas,
        "acquired": f"{year}-03-01T09:00:00" if year else None,
        "simulated": False,
        "scans_scored": scans,
        "digest": f"{year} {mas}",
        "thresholds": {"mass": {"value": 2.0, "low": 1.6, "high": 2.5}, "calcifications": None},
        "separations": {k: {"value": v, "standard_error": 0.1, "scans": scans} for k, v in values.items()},
    } | changes


@pytest.fixture
def saved(tmp_path):
    def save(*groups, **changes):
        folder = tmp_path / f"résultat {len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        names = ("layout_name", "layout_fingerprint", "observer_name", "observer_fingerprint")
        result = {"format_version": 1, **dict.fromkeys(names, "ours"), "groups": groups} | changes
        (folder / "result.json").write_text(json.dumps(result))
        return folder

    return save


@pytest.fixture
def history(cli, tmp_path):
    return lambda *arguments: cli("phantom", "history", "--db", tmp_path / "qc.sqlite", "--json", *arguments)


def verdicts(run):
    return [[entry["verdict"] for entry in series["entries"]] for series in run.json["series"]]


def test_a_drifted_dose_meets_its_baseline_and_is_flagged(history, saved):
    assert verdicts(history(saved(group()))) == [["baseline"]]
    run = history(saved(group(2022, 2.9, mas=100)), saved(group(2021, 4.1, mas=206)))
    assert verdicts(run) == [["baseline", "within chance", "worse"]]
    halved = run.json["series"][0]["entries"][2]
    assert (halved["dose_ratio"], halved["cause"]) == (0.5, "lower dose")
    assert halved["changes"]["calcifications"]["difference"]["value"] == pytest.approx(-1.1)
    assert halved["changes"]["mass"]["direction"] == "within chance"
    assert history().json["series"] == run.json["series"]


@pytest.mark.parametrize(
    ("of_group", "of_result", "word"),
    [
        ({}, {"observer_fingerprint": "other"}, "its observer is not"),
        ({}, {"layout_fingerprint": "other"}, "its layout is not"),
        ({"protocol": "iterative, 30 kV"}, {}, "its protocol is not"),
        ({"simulated": True}, {}, "simulated or real"),
        ({"system": "Acme Tomo room 2"}, {}, ""),
    ],
)
def test_unlike_results_are_never_trended_together(history, saved, of_group, of_result, word):
    run = history(saved(group()), saved(group(2021, 1.0, **of_group), **of_result))
    assert verdicts(run) == [["baseline"], ["baseline"]]
    assert [word in warning for warning in run.json["warnings"]] == [True] * bool(word)


def test_of_three_dose_levels_the_usual_one_is_the_baseline_and_the_headline(saved, tmp_path):
    def levels(year):
        return saved(group(year, 5.5, 400), group(year, 4, 200, scans=11), group(year, 3, 100))

    (series,) = update_history(tmp_path / "qc.sqlite", [levels(2020), levels(2021)]).series
    assert [entry.mas for entry in series.baseline] == [200]
    assert (series.latest.day.year, series.latest.mas, series.latest.verdict) == (2021, 200, "within chance")


def test_the_same_scans_count_once(history, saved):
    folder = saved(group())
    run = history(folder, folder / "result.json")
    assert (verdicts(run), run.json["added"]) == ([["baseline"]], [1])
    assert "already result 1" in run.err


def test_the_same_scans_count_once_though_another_processor_rounded_them(history, saved):
    history(saved(group()))
    again = history(saved(group(calcifications=4.00001, digest="rounded otherwise")))
    assert again.json["added"] == [] and "already result 1" in again.err
    others = group(calcifications=4.01, digest="new scans"), group(2021), group(mas=100.0)
    assert history(saved(*others)).json["added"] == [2, 3, 4]


def test_a_baseline_moves_only_when_asked(history, saved):
    history(saved(group(2021)), saved(group(2022, 5.0, scans=36)))
    older = history(saved(group(2020)))
    assert verdicts(older) == [["within chance", "baseline", "better"]]
    assert "--baseline 3" in older.err
    pooled = history("--baseline", 1, "--baseline", 2)
    assert verdicts(pooled) == [["worse", "baseline", "baseline"]]
    assert pooled.json["series"][0]["entries"][0]["changes"]["calcifications"]["baseline"] == 4.75


def test_removing_a_baseline_needs_another_and_an_error_changes_nothing(history, saved):
    before = history(saved(group()), saved(group(2021))).json["series"]
    assert "--baseline" in history("--remove", 1).err
    assert "no result 9" in history(saved(group(2023)), "--remove", 2, "--baseline", 9).err
    assert history().json["series"] == before
    assert verdicts(history("--remove", 1, "--baseline", 2)) == [["baseline"]]
    assert history("--remove", 2).json["series"] == []
    assert history(saved(group())).json["added"] == [3]


def test_scans_without_a_date_need_one(history, saved):
    folder = saved(group(year=None))
    assert "--date" in history(folder).err
    assert history(folder, "--date", "2019-05-06").json["series"][0]["entries"][0]["day"] == "2019-05-06"


def test_scans_that_name_no_system_need_a_name(history, saved):
    folder = saved(group(system="unknown system"))
    assert "--name" in history(folder).err
    assert history(folder, "--name", "Room 3").json["series"][0]["setup"]["system"] == "Room 3"


def test_another_protocol_can_be_put_into_a_series_but_another_observer_cannot(history, saved):
    other_kv = saved(group(2021, 2.9, protocol="FBP, 29 kV"))
    assert "--remove 2 and --into 1" in history(saved(group()), other_kv).err
    run = history(other_kv, "--remove", 2, "--into", 1)
    assert verdicts(run) == [["baseline", "worse"]]
    assert "29 kV" in run.json["series"][0]["entries"][1]["scanned_as"]
    assert "its observer is another" in history(saved(group(2022), observer_fingerprint="x"), "--into", 1).err


def test_bad_input_is_named_and_starts_no_database(history, saved, tmp_path):
    (tmp_path / "cut.json").write_text('{"format_version": 1, "gro')
    nan = {"mass": {"value": float("nan"), "standard_error": 0.1, "scans": 12}}
    for arguments, message in [
        ((), "no such database"),
        ((tmp_path / "missing",), "no such file"),
        ((tmp_path / "cut.json",), "cut.json: not valid JSON"),
        ((saved(groups=None),), "not a result of `phantom score`"),
        ((saved(group(thresholds=[])),), "not a result of `phantom score`"),
        ((saved(group(scans=10**400)),), "not a result of `phantom score`"),
        ((saved(group(), format_version=99),), "newer"),
        ((saved(group(separations={})),), "no group of scans was scored"),
        ((saved(group()), saved(group(separations=nan))), "Score the scans again"),
    ]:
        run = history(*arguments)
        assert (run.code, message in run.err) == (2, True), run.err
    assert not (tmp_path / "qc.sqlite").exists()


def test_a_newer_or_foreign_database_is_refused(history, saved, tmp_path):
    history(saved(group()))
    with closing(sqlite3.connect(tmp_path / "qc.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "newer" in history().err
    (tmp_path / "qc.sqlite").write_text("system,date\n" * 100)
    assert "not a database" in history(saved(group())).err
    assert (tmp_path / "qc.sqlite").read_text() == "system,date\n" * 100


def test_the_report_leads_with_the_verdict_and_keeps_names_as_text(history, saved, tmp_path):
    name = "=<b>'); DROP TABLE results; --"
    results = [saved(group(system=name)), saved(group(2021, 2.9, 100, system=name)), saved(group())]
    assert len(history(*results, "--system", "drop", "--out", tmp_path / "out").json["series"]) == 1
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "worse, beyond chance" in page and "50% of the baseline" in page
    assert "<b>" not in page
    rows = list(
        csv.DictReader((tmp_path / "out" / "history.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    assert [row["verdict"] for row in rows] == ["baseline", "baseline", "within chance", "worse"]
    assert (rows[0]["system"], rows[0]["threshold_mm_high"]) == (f"'{name}", "2.5")


def test_a_halved_dose_is_flagged_from_simulated_scans(tmp_path):
    def scored(year, dose):
        options = {"scans": 6, "doses": (dose,), "seed": year, "slab_mm": 5, "started": datetime(year, 1, 1)}
        volumes = (scan.volume for scan in simulate_study("mini", "hologic-dimensions", **options))
        return score_volumes(volumes, load_phantom("mini").layout)

    (series,) = update_history(tmp_path / "qc.sqlite", [scored(2020, 1.0), scored(2021, 0.5)]).series
    assert series.latest.changes["calcifications"].direction == "worse"
    assert series.latest.dose_ratio == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("name", ["", "result.json"])
def test_the_history_never_replaces_the_result_that_it_adds(history, saved, name):
    folder = saved(group())
    before = (folder / "result.json").read_bytes()
    assert history(folder / name, "--out", folder, "--overwrite").code == 2
    assert (folder / "result.json").read_bytes() == before


@pytest.mark.parametrize(
    ("bound", "level"), [({"under": 0.1}, None), ({"over": 0.237}, "failure"), ({"over": 0.1}, "warning")]
)
def test_a_threshold_out_of_range_never_passes_its_limit_unseen(history, saved, tmp_path, bound, level):
    (tmp_path / "limits.toml").write_text('[[limits]]\nmetric = "threshold_mm calcifications"\nmax = 0.13')
    curves = {"calcifications": {"threshold": None, "bound": bound}}
    run = history(saved(group(curves=curves)), "--limits", tmp_path / "limits.toml")
    assert [b["level"] for b in run.json["series"][0]["entries"][0]["breaches"]] == [level] * bool(level)
    assert not run.json["warnings"]


def test_an_old_baseline_gains_the_metrics_that_it_lacked(history, saved):
    def quality(noise):
        return {"noise": {"value": noise, "standard_error": 0.001, "scans": 12}}

    run = history(saved(group()), saved(group(2021, quality=quality(1.2), warnings=["Look here."])))
    assert "lacks some metrics" in run.err and "Result 2: Look here." in run.err
    assert verdicts(history(saved(group(quality=quality(1.0))))) == [["baseline", "worse"]]


DEPTH = {"quality": {"depth_mm": {"value": 4.0, "standard_error": 0.01, "scans": 12}}}


@pytest.mark.parametrize(
    ("before", "after", "metric", "advice"),
    [
        (DEPTH, DEPTH, "mass", "Nothing."),
        ({}, DEPTH, "mass", "The baseline, result 1, lacks"),
        (DEPTH, {}, "mass", "These scans do not give"),
        ({}, {"warnings": ["The phantom lies mirrored."]}, "mass", "The phantom lies mirrored."),
        ({}, {}, "mas", "No result has the metric"),
        ({}, {}, "threshold_mm spiculated", "No result has the metric"),
    ],
)
def test_a_pass_is_green_only_if_nothing_is_in_doubt(history, saved, tmp_path, before, after, metric, advice):
    (tmp_path / "limits.toml").write_text(f'[[limits]]\nmetric = "{metric}"\nmax = 9')
    results = saved(group(**before)), saved(group(2021, **after))
    history(*results, "--limits", tmp_path / "limits.toml", "--out", tmp_path / "out")
    signed = (tmp_path / "out" / "report.html").read_text("utf-8").partition("Reviewed by")[0]
    assert f"What to do: {advice}" in signed
    assert ("no change beyond chance." in signed) == (advice == "Nothing.")
