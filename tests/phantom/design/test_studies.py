from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given, strategies as st
from support import design_scans as scans

from breastiq.base.errors import InputError
from breastiq.base.rows import write_csv
from breastiq.phantom import DesignSettings, SimulatedReader, TuningGrid, design_from_groups
from breastiq.phantom.design.level import session_interval, used_scans
from breastiq.phantom.design.plan import Plan, crossed, reading_size
from breastiq.phantom.design.settings import FAMILIES
from breastiq.phantom.design.signals import drawn_signals, mesh_signals
from breastiq.phantom.design.sweep import PLAIN, sweep_channels
from breastiq.phantom.score.outputs import scan_outputs
from breastiq.phantom.score.reading import read_targets
from breastiq.report import result_page
from breastiq.report.page import render
from breastiq.report.phantom.design import findings
from breastiq.report.phantom.design_figures import families

LAYOUT = scans.layout()
SPHERE = trimesh.creation.icosphere(2)


def design(*levels, humans=None, meshes=None, observer=None, **settings):
    chosen = DesignSettings(**{"grid": scans.SMALL_GRID, "reading_scans": 6} | settings)
    groups = [scans.group(level) for level in levels]
    return design_from_groups(
        groups, LAYOUT, humans=humans, meshes=meshes, observer=observer, settings=chosen
    )


def table(folder, pc):
    write_csv(folder / "h.csv", [{"size": d, "pc": p} for d, p in zip(scans.DIAMETERS, pc, strict=True)])
    return folder / "h.csv"


@pytest.fixture(scope="module")
def whole():
    meshes = {target.name: SPHERE.triangles * target.diameter_mm / 2 for target in LAYOUT.targets}
    low = scans.records(12, seed=1, contrast=0.1, mas=50.0)
    return design(
        scans.records(24), low, humans=SimulatedReader(), meshes=meshes, training_signals=["summed"]
    )


@given(st.integers(16, 300), st.integers(4, 30))
def test_no_scan_that_chooses_is_scored_and_none_trains_its_own_reader(count, most):
    settings = DesignSettings(reading_scans=most)
    plan = Plan.of(count, reading_size(count, settings, chooses=True), settings, chooses=True)
    assert sorted(used_scans(plan.choosing) + used_scans(plan.scoring)) == list(range(count))
    for train, read in plan.choosing + plan.scoring:
        assert len(train) == plan.size <= len(read)
        assert not {*train} & {*read}


def test_tuning_recovers_the_channels_that_made_the_scores_whatever_the_other_scans_hold(tmp_path):
    records = scans.records(12, contrast=0.7)
    truth = FAMILIES[0].channels(5, 25, 150)
    humans = table(tmp_path, sweep_channels(records, [truth], crossed(range(12), 6))[0].tolist())
    emptied = records + scans.records(12, seed=2, contrast=0)
    found = design(emptied, humans=humans, studies=["tuning", "signals"])
    assert found.observer.channels == truth
    assert found.signal == "trained"
    assert found.tuning.families[0].chosen_match.rmse < 1e-3
    assert not {*found.choosing_scans} & {*found.scoring_scans}
    # The scans that score it hold no masses, so the match that is reported must fail.
    assert found.reference.match.mean_error.value > 0.2
    assert any("misses" in warning for warning in found.warnings)


def test_a_given_signal_is_chosen_when_it_made_the_scores_and_is_kept_in_the_observer(tmp_path):
    records = scans.records(24)
    ring = next(s for s in design(records[:12], studies=["signals"]).signals if s.name == "landolt-small")
    found = design(records, humans=table(tmp_path, [pc.value for pc in ring.pc]), studies=["signals"])
    assert found.signal == "landolt-small"
    outputs = [scan_outputs(record, found.observer) for record in records[12:]]
    halves = ((outputs[:6], outputs[6:]), (outputs[6:], outputs[:6]))
    again = [[r.pc for r in read_targets(a, LAYOUT, found.observer, train=b)] for a, b in halves]
    assert [pc.value for pc in found.reference.pc] == pytest.approx(np.mean(again, axis=0))


def test_every_study_runs_and_the_simulated_reader_is_called_so(whole):
    assert [family.name for family in whole.tuning.families] == ["Gabor", "DOG", "LG"]
    assert len(whole.tuning.curves) == 7
    assert len(whole.signals) == 8
    assert list(whole.not_run) == ["signal empty-phantom"]
    assert whole.observer.name == "tuned to simulated readers"
    assert all(score.reader.startswith("simulated") for score in whole.human_scores)
    page = result_page(whole)
    assert "The scans and the readers are simulated." in page
    assert all(f"Figure {number})" in page for number in range(5, 13))
    assert all(f"Table {number})" in page for number in range(3, 10))


def test_fainter_masses_score_lower_for_the_observer_and_the_readers(whole):
    low, usual = whole.doses
    assert (low.mas, usual.mas) == (50, 100)
    assert low.pc[-1].value < usual.pc[-1].value - 0.15
    assert low.human[-1] < usual.human[-1] - 0.15


def test_the_saved_human_scores_give_the_same_design(whole, tmp_path):
    write_csv(tmp_path / "h.csv", whole.tables()["human_scores"])
    low = scans.records(12, seed=1, contrast=0.1, mas=50.0)
    again = design(scans.records(24), low, humans=tmp_path / "h.csv", studies=["tuning", "reproducibility"])
    assert again.tuning == whole.tuning
    assert again.simulated_readers
    assert [one.human for one in again.reproducibility] == [one.human for one in whole.reproducibility]


def test_without_humans_nothing_is_chosen_and_the_rest_runs():
    found = design(scans.records(12))
    assert found.observer == PLAIN
    assert "human scores" in found.not_run["choice of channels"]
    assert not any(one.chosen or one.match for one in (*found.signals, *found.tuning.families))
    assert [study.signal for study in found.training] == ["trained", "blob"]
    assert found.reproducibility[0].model_sd == pytest.approx(np.ptp(found.reproducibility[0].model) / 2**0.5)
    assert "Nothing was chosen" in render([*findings(found), families(found, found.tuning)])


def test_bias_lifts_an_absent_target_from_chance():
    (bias,) = design(scans.records(48, contrast=0), studies=["bias"]).bias
    mean = np.mean([course.pc for course in bias.courses], axis=0)
    assert mean[0] == pytest.approx(0.25, abs=0.06)
    assert mean[0] + 0.05 < mean[3] < mean[6] - 0.05
    for course in bias.courses:
        assert course.band == session_interval(course.pc[0], 6)
        inside = [course.band.covers(pc) for pc in course.pc] + [False]
        assert course.limit == inside.index(False) - 1


def test_a_trained_signal_gains_more_from_scans_than_a_known_one():
    trained, blob = design(scans.records(30), studies=["training"]).training
    assert trained.scans == tuple(range(2, 25, 2))
    gains = [np.mean([c.pc[-1] - c.pc[0] for c in study.courses]) for study in (trained, blob)]
    assert gains[0] > max(gains[1], 0.04)
    for course, close in zip(trained.courses, trained.close, strict=True):
        gaps = np.abs(np.array(course.pc) - course.pc[-1])
        at = trained.scans.index(close)
        assert gaps[at:].max() <= 0.02
        assert at == 0 or gaps[at - 1] > 0.02
    # The largest number always agrees with itself, which shows nothing.
    assert trained.model_copy(update={"close": (4, 24)}).finding.startswith("the scores have not settled")
    assert trained.model_copy(update={"close": (4, 22)}).finding.startswith("22 keep every score")


def test_the_papers_protocol_scores_what_it_chose_on_and_says_so():
    grid = scans.SMALL_GRID.model_copy(update={"t_w": (15,), "t_f": (65,), "sigma_u": (14,)})
    found = design(
        scans.records(8, contrast=0),
        humans=SimulatedReader(),
        protocol="petrov-2019",
        studies=["tuning"],
        grid=grid,
    )
    assert {*found.scoring_scans} < {*found.choosing_scans}
    assert np.mean([pc.value for pc in found.reference.pc]) > 0.5
    assert sum("flatters" in warning or "beat chance" in warning for warning in found.warnings) == 2


def test_too_few_scans_to_choose_and_a_short_level_are_named():
    found = design(
        scans.records(12),
        scans.records(9, seed=1, mas=50.0),
        humans=SimulatedReader(),
        studies=["signals", "dose"],
    )
    assert "16 scans" in found.not_run["choice of signal"]
    assert "reading_scans=4" in found.warnings[0]
    assert found.doses == ()


def test_one_mesh_is_scaled_to_each_mass(tmp_path):
    SPHERE.export(tmp_path / "ball.stl")
    images = mesh_signals(LAYOUT.targets, "mass", 30, tmp_path / "ball.stl", 0)
    areas = [image.sum() * 0.2**2 for image in images["central-slice"].values()]
    assert areas == pytest.approx(np.pi * np.square(scans.DIAMETERS) / 4, rel=0.03)
    with pytest.raises(InputError, match=r"no mesh for 'mass 1\.0'"):
        mesh_signals(LAYOUT.targets, "mass", 30, tmp_path, 0)
    assert drawn_signals(LAYOUT.targets, 31)["landolt-large"]["mass 3.0"][15, 9:16].sum() == 0


def test_what_cannot_be_designed_is_refused():
    with pytest.raises(InputError, match="at least 8"):
        design(scans.records(7))
    other = [replace(r, header=r.header.model_copy(update={"reconstruction": "B"})) for r in scans.records(8)]
    with pytest.raises(InputError, match="one system and reconstruction"):
        design(scans.records(8), other)
    with pytest.raises(InputError, match="empty="):
        design(scans.records(8), training_signals=["empty-phantom"])
    with pytest.raises(InputError, match="no target of kind"):
        design(scans.records(8), kind="spiculated")
    with pytest.raises(ValueError, match="Thin it"):
        TuningGrid(t_w=range(1, 200), t_f=range(1, 200))


def test_scores_without_a_dose_are_refused_where_no_dose_has_the_most_scans(tmp_path):
    humans = table(tmp_path, np.linspace(0.4, 0.9, len(scans.DIAMETERS)).tolist())
    with pytest.raises(InputError, match="Add a column named mas"):
        design(scans.records(8), scans.records(8, seed=1, mas=50.0), humans=humans)
