import numpy as np
import pytest
from support.trials import SMALL, small_study

from breastiq.regions.sets import find_region_sets, read_region_set
from breastiq.report import result_page
from breastiq.stats.forced_choice import pc_from_d_prime
from breastiq.trial import run_trial

pytestmark = pytest.mark.usefixtures("painted_once")
UNIFORM = {"kind": "uniform", "voxels": 20, "voxel_mm": 0.5}
LG = {"name": "lg", "channels": {"kind": "lg", "width": 5, "count": 3}}


def test_on_a_uniform_background_d_prime_follows_contrast_and_the_root_of_dose(tmp_path):
    study = small_study(
        anatomy=UNIFORM,
        lesions=[{"name": str(step), "attenuation_per_mm": 0.02135 + 0.001 * step} for step in (0, 1, 2)],
        doses=[{"photons": photons, "noise": "unattenuated"} for photons in (4000, 16000)],
        cases={"training": 100, "test_present": 150, "test_absent": 150},
        observers=[LG],
    )
    result = run_trial(study, tmp_path)
    scores = [condition.observers["lg"] for condition in result.conditions]
    assert all(score.pc.covers(0.25) for score in scores[:2])
    unit = scores[-1].d_prime.value / 4
    assert unit > 0.8
    for score, multiple in zip(scores[2:], (1, 2, 2, 4), strict=True):
        assert score.d_prime.value == pytest.approx(multiple * unit, abs=0.25)
        assert score.pc.value == pytest.approx(pc_from_d_prime(score.d_prime.value), abs=0.03)


def test_observers_are_retrained_and_differences_are_paired(tmp_path):
    study = small_study(
        reconstructions=[
            {"filter": "hann"},
            {"filter": "hann", "denoiser": np.negative},
            {"filter": "shepp-logan"},
        ],
        doses=[{"photons": 1000}],
        cases={"training": 30, "test_present": 60, "test_absent": 60},
        observers=[LG],
    )
    result = run_trial(study, tmp_path)
    inverted, sharper = (pair.observers["lg"].d_prime for pair in result.comparisons)
    alone = result.conditions[0].observers["lg"].d_prime
    assert alone.low > 0.5
    assert inverted.value == pytest.approx(0, abs=1e-5)
    assert sharper.high - sharper.low < (alone.high - alone.low) / 3
    assert [row["lg"] for row in result.summary()[1:3]] == [
        format(result.comparisons[1].observers["lg"].pc, "+.3f"),
        str(result.conditions[0].observers["lg"].pc),
    ]


def test_a_refit_finds_each_planes_parameter_and_tuning_ignores_the_test_cases(tmp_path):
    design = {
        "planes": [{"plane": "transverse"}, {"plane": "longitudinal"}],
        "reconstructions": [{"name": "<b>$soft$", "filter": [1, 0]}, {}],
        "cases": {"training": 20, "test_present": 30, "test_absent": 30},
    }
    truth = {"name": "npwe", "kind": "npwe", "masking": 1, "by_plane": {"longitudinal": {"masking": 3}}}
    tuned = LG | {"tune": {"width": [2, 5, 20], "count": [1, 3]}}
    first = run_trial(small_study(**design, observers=[truth, tuned]), tmp_path)
    readers = {"pc": {condition.name: condition.observers["npwe"].pc.value for condition in first.conditions}}
    fitted = {"name": "npwe", "kind": "npwe", "fit": {"masking": {"stop": 5, "step": 1}}}
    second = run_trial(
        small_study(**design, observers=[fitted], readers=readers, candidates=[fitted]), tmp_path
    )
    assert [c.observers["npwe-refit"].parameters["masking"] for c in second.conditions] == [1, 1, 3, 3]
    page = result_page(second)
    assert "Predicting the readers" in page
    assert "The RMSE is optimistic" in page
    assert "<b>$soft" not in page

    design["cases"] |= {"test_present": 4, "test_absent": 4}
    assert run_trial(small_study(**design, observers=[tuned]), tmp_path).tuning == first.tuning


def test_regions_too_small_for_beta_still_give_scores(tmp_path):
    result = run_trial(small_study(spectrum={"fit_range": (0.1, 0.2)}), tmp_path)
    assert result.conditions[0].beta is None
    assert any("Beta was not fitted" in warning for warning in result.warnings)


def test_the_command_writes_results_and_regions_and_guards_them(tmp_path, cli):
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text(f'{SMALL}\n[[reconstructions]]\nname = "../soft"\nfilter = "Hann"\n')
    (condition,) = cli("trial", "run", study, "--out", out, "--export", "--json").json["conditions"]
    assert (condition["plane"], condition["filter"], condition["interpolation"]) == (
        "transverse",
        "hann",
        "linear",
    )
    assert set(condition["beta"]) == set(condition["observers"]["npwe"]["pc"]) == {"value", "low", "high"}
    assert {"result.json", "report.html", "scores.csv"} <= {path.name for path in out.iterdir()}
    (folder,) = find_region_sets(out / "regions")
    regions = read_region_set(folder)
    assert (regions.present.shape, regions.absent.shape, regions.simulated) == (
        (12, 16, 16),
        (15, 16, 16),
        True,
    )
    assert regions.present[:, 7:9, 7:9].mean() > regions.absent[:, 7:9, 7:9].mean()

    earlier = (out / "result.json").read_bytes()
    refused = cli("trial", "run", study, "--out", out, "--scale", 2)
    assert (refused.code, (out / "result.json").read_bytes()) == (2, earlier)
    assert "--overwrite" in refused.err
    assert cli("trial", "run", study, "--out", out).code == 0
    assert (out / "result.json").read_bytes() == earlier


def test_a_table_of_readers_is_pooled_and_must_share_the_task(tmp_path, cli):
    (tmp_path / "study.toml").write_text(SMALL)
    rows = "".join(f'"transverse, ram-lak linear",{cells}\n' for cells in ("A,4,30,0.9", "B,4,10,0.5"))
    command = (
        "trial",
        "run",
        tmp_path / "study.toml",
        "--out",
        tmp_path,
        "--readers",
        tmp_path / "readers.csv",
    )
    (tmp_path / "readers.csv").write_text(f"condition,reader,alternatives,trials,pc\n{rows}")
    assert cli(*command, "--json").json["conditions"][0]["readers_pc"] == pytest.approx(0.8)
    (tmp_path / "readers.csv").write_text(
        f"condition,reader,alternatives,trials,pc\n{rows.replace(',4,', ',2,')}"
    )
    assert "among 2 alternatives" in cli(*command).err


def test_an_unknown_study_lists_the_presets(tmp_path, cli):
    run = cli("trial", "run", "han", "--out", tmp_path)
    assert run.code == 2
    assert "han-2018-uniform" in run.err


def test_overwriting_leaves_nothing_of_another_study_and_all_of_the_users(tmp_path, cli):
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text(f'{SMALL}\n[[reconstructions]]\nfilter = "hann"\n[[reconstructions]]\n')
    assert cli("trial", "run", study, "--out", out, "--export").code == 0
    assert cli("trial", "run", study, "--out", out).code == 0
    exported = find_region_sets(out / "regions")
    assert len(exported) == 2 and (out / "comparisons.csv").exists()
    own = [out / "notes.csv", exported[0] / "notes.txt", next((out / "cases").iterdir()) / "mean.npy"]
    for path in own:
        path.write_text("mine")
    study.write_text(SMALL)
    run = cli("trial", "run", study, "--out", out, "--overwrite")
    assert run.code == 0 and "Not from this run" not in run.err
    assert not find_region_sets(out) and not exported[1].exists()
    assert {path.name for path in out.glob("*.csv")} == {"conditions.csv", "scores.csv", "notes.csv"}
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert list(own[2].parent.iterdir()) == [own[2]]


def test_the_error_without_hindsight_is_given_first(tmp_path):
    design = {"reconstructions": [{"filter": name} for name in ("hann", "shepp-logan", "ram-lak")]}
    first = run_trial(small_study(**design), tmp_path)
    readers = {"pc": {condition.name: condition.observers["npwe"].pc.value for condition in first.conditions}}
    fair = {"name": "fair", "kind": "npwe", "fit": {"masking": [20, 40]}}
    peeked = {"name": "peeked", "kind": "npwe", "template": "mean", "masking": 1, "hindsight": True}
    alone = run_trial(small_study(**design, readers=readers, candidates=[fair]), tmp_path).prediction
    both = run_trial(small_study(**design, readers=readers, candidates=[fair, peeked]), tmp_path)
    plain = both.prediction.without_hindsight
    assert alone.without_hindsight is None and both.prediction.best.observer == "peeked"
    assert (plain.best, plain.left_out_rmse) == (alone.best, alone.left_out_rmse)
    page = result_page(both)
    assert page.index(f"RMSE of {plain.best.left_out_rmse:.3f}") < page.index("the choice is peeked")


def test_the_users_observer_reads_a_trial_as_a_built_in_one_does(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Plain:\n"
        "    def fit(self, present, absent):\n"
        "        self.signal = present.mean(0, float) - absent.mean(0, float)\n"
        "    def score(self, regions):\n"
        "        return (regions * self.signal).sum((1, 2))\n"
    )
    observers = [
        ("mine", 'kind = "mine.py:Plain"'),
        ("npw", 'kind = "npw"\ntemplate = "mean"'),
        ("auto", 'kind = "auto"'),
    ]
    text = "".join(
        f'[[observers]]\nname = "{name}"\ndecision_noise = 0.5\n{rest}\n' for name, rest in observers
    )
    (tmp_path / "study.toml").write_text(SMALL + text)
    found = run_trial(tmp_path / "study.toml", tmp_path / "out", report=True).conditions[0].observers
    assert found["mine"].d_prime.value == pytest.approx(found["npw"].d_prime.value, rel=1e-4)
