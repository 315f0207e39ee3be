"""Simulated exposures against the engine's own curves, and a history of units made from them."""

import csv
from datetime import date, timedelta

import numpy as np
import pytest
from support.figures import no_painter

from breastiq import InputError, estimate_dose, measure_qc, physics, update_qc_history, write_qc
from breastiq.qc import QcHistory
from breastiq.qc.metrics import METRICS
from breastiq.report.catalogue import result_page

pytestmark = pytest.mark.usefixtures("painted_once")
UNIT = {"pixel_mm": 0.14, "field_mm": (170, 130)}
COARSE = UNIT | {"pixel_mm": 0.3}
MONDAY = date(2025, 1, 6)


@pytest.fixture(scope="module")
def every_object(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    placing = {"turn_deg": -7, "mirrored": True, "dead_lines": 1}
    write_qc(folder, objects=["edge", "iaea", "acr", "acr-tomosynthesis"], **placing | UNIT)
    write_qc(folder / "coarse", objects=["flat", "aluminium", "beads"], series=True, **placing | COARSE)
    write_qc(folder / "thin", objects="aluminium", pmma_mm=30, **COARSE)
    return folder, measure_qc(folder, ugy_per_mas=1)


def named(result, name):
    return next(one for one in result.measurements if one.file.endswith(f"{name}.dcm")).metrics


def test_each_object_is_recognised_and_reported(every_object):
    _, result = every_object
    assert not result.skipped and len(result.measurements) == 13 and len(result.series) == 1
    assert all(one.file.rpartition("/")[2].startswith(one.test) for one in result.measurements)
    assert all(named(result, name)["bad_lines"].value == 1 for name in ("flat", "edge", "iaea"))
    assert {name for one in (*result.measurements, *result.series) for name in one.metrics} <= set(METRICS)
    page = result_page(result)
    assert page.count("Where it measured.") == 2 * 13 and "SDNR over thicknesses" in page
    assert "neither that score nor a pass" in page and "(simulated images)" in page


def test_the_measurements_give_back_what_the_engine_put_in(every_object):
    folder, result = every_object
    unit = physics.response(physics.load_system("hologic-dimensions", "mammography", **UNIT))
    assert named(result, "edge")["mtf_at_2"].value == pytest.approx(
        float(unit.mtf(0, 2, height_mm=0.5)), abs=0.01
    )
    assert result.series[0].metrics["structure_noise"].value == pytest.approx(0.003, rel=0.05)
    assert named(result, "beads")["bead_spacing_mm"].value == pytest.approx(55, abs=0.1)
    assert named(result, "acr-tomosynthesis")["height_mm"].value == pytest.approx(33.5, abs=0.3)
    (dose,) = estimate_dose(folder / "iaea.dcm", glandularity=0.41).exposures
    assert named(result, "iaea")["mean_glandular_mgy"] == dose.mean_glandular_mgy


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """Two weeks of five units. `late` misses the second."""
    folder = tmp_path_factory.mktemp("weeks")
    faults = {"good": {}, "weak": {"dose": 0.9}, "soft": {"mtf50_loss": 0.1}, "<b>line": {"dead_lines": 1}}
    for seed, station in enumerate([*faults, "late"]):
        for week in range(1 + (station in faults)):
            shot = {"day": MONDAY + timedelta(weeks=week), "station": station, "seed": seed}
            write_qc(
                folder / f"export/{seed}-{week}",
                objects="iaea",
                **shot | UNIT | {"pixel_mm": 0.2} | (faults[station] if week else {}),
            )
    measure_qc(folder / "export", out=folder / "result")
    return folder / "result"


def test_every_unit_stands_as_its_fault_says(weeks, tmp_path, monkeypatch):
    monkeypatch.setattr("breastiq.report.style.FigureCanvasAgg", no_painter)
    history = update_qc_history(tmp_path / "qc.sqlite", weeks, today=date(2025, 1, 15), out=tmp_path / "out")
    standings = {unit.split()[-1]: standing for unit, standing in history.units.items()}
    assert standings == {
        "<b>line": "failed",
        "weak": "drifting",
        "soft": "drifting",
        "late": "overdue",
        "good": "fine",
    }
    why = {row["unit"].split()[-1]: row["why"] for row in history.summary()}
    assert "mean value -10%" in why["weak"] and "MTF50" in why["soft"] and "MTF50" not in why["weak"]
    assert QcHistory.model_validate_json(history.model_dump_json()).summary() == history.summary()
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>line" not in page and all(
        f'href="#unit-{n}"' in page and f'id="unit-{n}"' in page for n in range(5)
    )
    with (tmp_path / "out/qatrack.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 9 and all(name.isidentifier() for name in rows[0])
    assert np.all([float(row["d_prime_250um"]) > 5 for row in rows])
    assert not update_qc_history(tmp_path / "qc.sqlite", weeks).added


def test_the_exit_status_and_a_sites_own_limits(weeks, tmp_path, cli):
    command = "qc", "history", "--db", tmp_path / "qc.sqlite", "--today", "2025-01-15"
    assert cli(*command, weeks).code == 0
    assert cli(*command, "--exit-on", "failed").code == 1
    assert [
        cli(*command, "--system", "weak", "--exit-on", level).code for level in ("failed", "drifting")
    ] == [0, 1]
    (tmp_path / "own.toml").write_text('[[limits]]\nmetric = "mean"\nfall = 0.05')
    assert (
        cli(*command, "--system", "weak", "--exit-on", "failed", "--limits", tmp_path / "own.toml").code == 1
    )
    (tmp_path / "own.toml").write_text('[[limits]]\nmetric = "snrr"\nmin = 1')
    done = cli(*command, "--limits", tmp_path / "own.toml")
    assert done.code == 2 and "Did you mean 'snr'" in done.err
    (tmp_path / "own.toml").write_text('[[schedule]]\ntest = "iaeb"\nsystem = "Room 9"\nevery_days = 7')
    done = cli(*command, "--limits", tmp_path / "own.toml")
    assert done.code == 2 and "Did you mean 'iaea'" in done.err
    (tmp_path / "own.toml").write_text('[[schedule]]\nsystem = "Room 9"\nevery_days = 7')
    assert "No unit's name holds 'Room 9'" in cli(*command, "--limits", tmp_path / "own.toml").err


def test_a_series_of_exposures_is_kept_as_its_response(every_object, tmp_path):
    history = update_qc_history(tmp_path / "qc.sqlite", every_object[1], today=MONDAY)
    tests = sorted(series.setup.test for series in history.series)
    assert tests == ["acr", "acr", "aluminium", "aluminium", "beads", "edge", "iaea", "response"]
    (response,) = (series for series in history.series if series.setup.test == "response")
    assert [one.metric for one in response.latest.breaches] == ["bad_lines"]


def test_what_is_no_result_is_refused_and_makes_no_database(every_object, tmp_path):
    for given in (every_object[0], every_object[0] / "edge.dcm"):
        with pytest.raises(InputError, match="not a result of `qc measure`"):
            update_qc_history(tmp_path / "qc.sqlite", given)
    assert not (tmp_path / "qc.sqlite").exists()
