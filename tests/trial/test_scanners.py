"""Studies that compare scanners, on compressed breasts."""

import csv

import numpy as np
import pytest
from support.trials import stored_bytes, victre_like

from breastiq import InputError, physics
from breastiq.base.progress import listen
from breastiq.base.settings import parse_settings
from breastiq.regions.sets import read_region_set
from breastiq.stats.localisation import lroc_area
from breastiq.stats.scores import Scores
from breastiq.trial import Study, TrialResult, load_study, run_trial, simulate
from breastiq.trial.pipeline import Pipeline
from breastiq.trial.run import Trial
from breastiq.trial.simulate import with_expected_time

QUICK = {"scatter_to_primary": 0, "pixel_mm": 0.2}
MAMMOGRAPHY = {"modality": "mammography", **QUICK}
TOMOSYNTHESIS = {"modality": "tomosynthesis", "views": 5, "arc_deg": 20, **QUICK}
CT = {"modality": "ct", "views": 40, "scatter_to_primary": 0}


def study(**changes):
    settings = {
        "scanners": [MAMMOGRAPHY],
        "population": [{"thickness_mm": 30}],
        "tissue": {"voxel_mm": 0.5},
        "region": {"pixels": 32},
        "cases": {"training": 12, "test_present": 12, "test_absent": 12},
        "observers": [{"name": "npw", "kind": "npw"}],
    }
    return parse_settings(Study, settings | changes)


def pipeline(tmp_path, **changes):
    trial = Trial(study(**changes), tmp_path)
    return Pipeline(trial.recipe), trial


def test_in_a_uniform_breast_d_prime_follows_the_closed_form_and_the_root_of_dose(tmp_path):
    scanner, doses = MAMMOGRAPHY | {"electronic_noise_kev": 0}, [{"mas": 2}, {"mas": 8}]
    made, trial = pipeline(
        tmp_path, scanners=[scanner], doses=doses, tissue={"kind": "uniform"}, lesions=[{"diameter_mm": 4}]
    )
    present, absent = (np.array([made.case("test", n, present=p) for n in range(400)]) for p in (True, False))
    # The ideal template of a sphere in white noise is its thickness.
    squared = ((np.indices((32, 32)) - 15.5) ** 2).sum(axis=0) * 0.2**2
    template = np.sqrt(np.maximum(4 - squared, 0))
    scores = [(own * template).sum(axis=(2, 3)) for own in (present, absent)]
    found = (scores[0].mean(axis=0) - scores[1].mean(axis=0)) / np.sqrt(
        (scores[0].var(axis=0) + scores[1].var(axis=0)) / 2
    )

    # Rose: d'^2 = NEQ * contrast^2 * the integral of the squared thickness, 2 pi r^4, as magnified.
    kind, unit = trial.recipe.classes[0], physics.response(trial.recipe.systems[0][0])
    behind = {kind.mixture: 27, "skin": 3}
    with_lesion = {kind.mixture: 26, "skin": 3, "mass": 1}
    per_mm = np.log(unit.signal(behind) / unit.signal(with_lesion))
    wanted = per_mm * np.sqrt(unit.quanta_per_mm2(behind, mas=2) * 2 * np.pi * 2**4) * 650 / (650 - 35)
    assert found[0] == pytest.approx(wanted, rel=0.08)
    assert found[1] / found[0] == pytest.approx(2, rel=0.02)


def test_a_condition_does_not_depend_on_the_other_scanners_and_a_stack_holds_its_planes(tmp_path):
    planes = [{"slab": 3, "combine": "stack"}, {"slab": 3}, {"offset_mm": 1, "step_mm": 1}]
    shared = {
        "region": {"pixels": 32, "pixel_mm": 0.2},
        "lesions": [{}, {"kind": "calcifications", "diameter_mm": 0.3}],
    }
    among, trial = pipeline(tmp_path, scanners=[MAMMOGRAPHY, TOMOSYNTHESIS, CT], planes=planes, **shared)
    alone, _ = pipeline(tmp_path, scanners=[TOMOSYNTHESIS], planes=planes, **shared)
    images = among.case("test", 0, present=True)
    first = {condition.name: condition.present_image for condition in trial.study.conditions()}
    at = first["calcifications 0.3 mm, tomosynthesis, transverse stack of 3"]
    assert len(images) == 2 * (1 + 5 + 5)
    np.testing.assert_array_equal(images[at : at + 5], alone.case("test", 0, present=True)[5:])
    np.testing.assert_allclose(images[at + 3], images[at : at + 3].mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(images[at + 4], images[at + 2], atol=1e-5)


def test_every_modality_shows_a_lesion_at_the_place_that_is_recorded(tmp_path):
    lesion = {"diameter_mm": 0.8, "material": "Al", "place_mm": 1.5}
    planes = [{}, {"slab": "all", "combine": "maximum"}]
    own = [{}, {"sart": {"iterations": 1}}]
    made, trial = pipeline(
        tmp_path,
        scanners=[MAMMOGRAPHY, TOMOSYNTHESIS, CT],
        lesions=[lesion],
        doses=[{"noise": "none"}],
        planes=planes,
        reconstructions=own,
    )
    for index in range(2):
        place = trial.recipe.draw("test", index, present=True).offset_mm(trial.study.lesions[0])
        for image in made.case("test", index, present=True):
            brightest = np.argwhere(image > (image.max() + np.median(image)) / 2).mean(axis=0)
            np.testing.assert_allclose((brightest - 15.5) * trial.study.region.pixel_mm, place, atol=0.15)


def test_a_search_is_scored_by_where_it_stops_and_exported_with_its_training_pairs(tmp_path):
    lesions = [
        {"name": "plain", "diameter_mm": 1, "material": "Al", "place_mm": 1.5},
        {"name": "faint", "diameter_mm": 0.1, "place_mm": 1.5},
    ]
    result = run_trial(study(lesions=lesions, hit_mm=0.4), tmp_path, export=True)
    plain, faint = (condition.observers["npw"] for condition in result.conditions)
    assert plain.localised.value == plain.lroc.value == 1
    assert faint.lroc.value <= faint.localised.value < 0.4
    folder = next((tmp_path / "regions").glob("02-*"))
    training = np.load(folder / "training-present.npy")
    assert not any(np.array_equal(a, b) for a in training for b in read_region_set(folder).present)
    rows = list(csv.DictReader((folder / "cases.csv").read_text().splitlines()))
    scores = [[float(r["score npw"]) for r in rows if (r["set"], r["truth"]) == ("test", t)] for t in "10"]
    assert np.greater.outer(*scores).mean() == pytest.approx(faint.auc.value)
    assert len(rows) == 48


def test_the_lroc_interval_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        scores = Scores(rng.normal(2**0.5, 1, 80), rng.normal(0, 1, 80))
        covered += lroc_area(scores, rng.random(80) < 0.7).covers(0.7 * 0.8413)
    assert 180 <= covered <= 198


def test_classes_get_their_own_technique_and_scores_and_the_result_reopens(tmp_path):
    population = [{"name": "thin", "thickness_mm": 30, "share": 3}, {"name": "thick", "thickness_mm": 60}]
    scanner = MAMMOGRAPHY | {"kv": [26, 32], "dose_factor": 2}
    cases = {"training": 20, "test_present": 80, "test_absent": 80}
    result = run_trial(
        study(population=population, scanners=[scanner], doses=[{"mean_glandular_mgy": 1}], cases=cases),
        tmp_path,
    )
    soft, hard = result.conditions
    assert soft.mean_glandular_mgy == pytest.approx(2)
    assert soft.classes[1].mas > soft.classes[0].mas > hard.classes[0].mas
    assert soft.classes[0].present + soft.classes[0].absent == pytest.approx(120, abs=15)
    assert all(own.observers for own in soft.classes)
    (sweep,) = result.sweeps
    assert (sweep.values, sweep.d_prime[1]) == ((26, 32), hard.observers["npw"].d_prime)
    assert sweep.best in sweep.best_range
    assert TrialResult.model_validate_json(result.model_dump_json()).sweeps == result.sweeps
    again = parse_settings(Study, result.settings)
    assert Trial(again, tmp_path).store.folder.is_dir()


def test_a_stopped_study_resumes_to_the_same_bytes_and_a_changed_system_file_is_refused(tmp_path):
    unit = 'anode = "W"\nfilter = "Rh"\nmas = 80\nsource_to_detector_mm = 650\npixel_mm = 0.2\n'
    unit += "scatter_to_primary = 0\n"
    (tmp_path / "unit.toml").write_text(f"kv = 28\n{unit}[mammography]")
    own = study(
        scanners=[{"modality": "mammography", "system": str(tmp_path / "unit.toml")}],
        lesions=[{"kind": "mass", "vary_shape": True}],
    )
    run_trial(own, tmp_path)
    before = stored_bytes(tmp_path)
    next(tmp_path.glob("cases/*/test-present-0000010.npy")).unlink()
    run_trial(own, tmp_path)
    assert stored_bytes(tmp_path) == before
    (tmp_path / "unit.toml").write_text(f"kv = 30\n{unit}[mammography]")
    with pytest.raises(InputError, match=r"kv: 28\.0 before, 30\.0 now"):
        run_trial(own, tmp_path)


def test_a_users_volumes_either_train_or_test(tmp_path):
    for number in range(4):
        victre_like(tmp_path / f"{number}.npy", number)
    volumes = {"files": [str(tmp_path / f"{number}.npy") for number in range(4)], "voxel_mm": 0.5}
    own = study(volumes=volumes, population=[{}], lesions=[{"material": "Al"}])
    (condition,) = run_trial(own, tmp_path / "out").conditions
    assert [(one.name, one.present) for one in condition.classes] == [
        ("0.npy", 6),
        ("1.npy", 0),
        ("2.npy", 6),
        ("3.npy", 0),
    ]
    assert condition.observers["npw"].auc.value == 1
    recipe = Trial(own, tmp_path).recipe
    assert {recipe.draw("training", n, present=True).kind for n in range(12)} == {1, 3}


def test_victres_preset_has_the_trials_size_and_conditions(tmp_path):
    own = Trial(load_study("victre-2018")[0], tmp_path)
    assert sum(part.count for pair in own.study.cases.sets().values() for part in pair) == 2986
    assert [(c.lesion.kind, c.modality, c.plane.images) for c in own.study.conditions()] == [
        (kind, modality, planes)
        for kind in ("spiculated", "calcifications")
        for modality, planes in (("mammography", 1), ("tomosynthesis", 5))
    ]
    assert own.study.pairs() == [(0, 1), (2, 3)]
    assert [system.kv for system in own.recipe.systems[1]] == [28, 28, 30, 30]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scanners": [TOMOSYNTHESIS | {"views": 1}]}, "3 views or more"),
        ({"scanners": [], "population": [{}], "tissue": {}, "scanner": {"views": 1}}, "3 views or more"),
        ({"scanners": [TOMOSYNTHESIS | {"arc_deg": 0}]}, "has no arc"),
        ({"scanners": [MAMMOGRAPHY | {"arc_deg": 30}]}, "one view and no arc"),
        ({"scanners": [MAMMOGRAPHY | {"kvp": 30}]}, "kv"),
        ({"scanners": [MAMMOGRAPHY | {"kv": []}]}, "1 to 200"),
        ({"scanners": [MAMMOGRAPHY | {"kv": [28, 28]}]}, "both called"),
        ({"scanners": [MAMMOGRAPHY | {"by_class": {"dense": {"kv": 28}}}]}, "dense"),
        (
            {
                "scanners": [CT | {"views": 10_000, "pixel_mm": 0.03, "light_spread_mm": 0}],
                "region": {"pixels": 1000},
            },
            "One scan",
        ),
        ({"scanners": []}, r"needs a list of \[\[scanners"),
        ({"doses": [{"photons": 100}]}, "does not go with"),
        ({"doses": [{"mas": 10, "air_kerma_mgy": 2}]}, "one unit"),
        ({"doses": [{"mean_glandular_mgy": 1500}]}, "not µGy"),
        ({"doses": [{"mean_glandular_mgy": 1e-4}]}, "quanta in a pixel"),
        ({"lesions": [{"diameter_mm": 30}]}, "from the skin"),
        ({"lesions": [{"diameter_mm": 8}]}, "more pixels"),
        ({"lesions": [{"kind": "calcifications"}]}, "one grain"),
        ({"region": {"pixels": 32, "pixel_mm": 0.5}}, "would skip"),
        ({"lesions": [{"grains": 8}]}, "go with"),
        ({"lesions": [{"kind": "mass", "diameter_mm": 1}]}, "smaller voxel_mm"),
        ({"reconstructions": [{"filter": "hann"}]}, "No scanner of this study makes"),
        ({"region": {"pixels": 512}}, "leaves the breast"),
        ({"planes": [{"slab": "all"}]}, "No scanner of this study makes"),
        ({"scanners": [TOMOSYNTHESIS], "planes": [{"slab": 41}]}, "Use fewer planes"),
        ({"population": [{}], "volumes": {"files": ["one.mhd"]}}, "two or more volumes"),
    ],
)
def test_a_senseless_study_is_refused_before_it_starts(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run_trial(study(**changes), tmp_path)
    assert not stored_bytes(tmp_path)


def test_only_a_long_study_gives_its_expected_time():
    assert with_expected_time(30) == "Simulating cases"
    assert with_expected_time(600).endswith("about 10 minutes")


def test_the_expected_time_comes_before_most_of_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(simulate, "_TIMED_S", -1)
    monkeypatch.setattr(simulate, "_LONG_S", 0)
    steps = []
    with listen(lambda *step: steps.append(step)):
        run_trial(study(), tmp_path)
    assert next(done for step, done, _ in steps if "should take" in step) <= 20


GRAINS = {"kind": "calcifications", "diameter_mm": 0.13, "grains": 5, "cluster_mm": 3}


@pytest.mark.parametrize(("slab", "step_mm", "kept"), [(15, 0.2, True), (3, 1, False), (1, None, False)])
def test_ct_planes_keep_the_grains_or_the_study_is_warned(tmp_path, slab, step_mm, kept):
    made, trial = pipeline(
        tmp_path,
        scanners=[CT],
        tissue={"kind": "uniform"},
        lesions=[GRAINS | {"diameter_mm": 0.2}],
        doses=[{"mean_glandular_mgy": 90}],
        planes=[{"slab": slab, "step_mm": step_mm, "combine": "stack"}],
    )
    planes, pixel_mm = made.case("test", 0, present=True), trial.study.region.pixel_mm
    assert any("grains" in note for note in trial.notes) != kept
    peaks = []
    for centre in trial.study.lesions[0].shape().centres_mm:
        row, column = np.floor(centre[1:] / pixel_mm + 15.5).astype(int)
        peaks.append(planes[:, row : row + 2, column : column + 2].max())
    assert (min(peaks) > max(peaks) / 3) == kept


def test_the_default_plane_is_refused_where_it_would_miss_grains(tmp_path):
    with pytest.raises(InputError, match=r"grains .* lie between or beyond .* \[\[planes\]\]"):
        Trial(study(scanners=[CT], lesions=[GRAINS]), tmp_path)


def test_few_cases_find_a_faint_cluster_because_the_signal_is_known(tmp_path):
    faint = study(
        scanners=[TOMOSYNTHESIS],
        tissue={"kind": "uniform"},
        lesions=[GRAINS],
        doses=[{"mean_glandular_mgy": 0.4}],
        planes=[{"slab": 5, "step_mm": 0.5, "combine": "stack"}],
        observers=[{"name": "auto", "kind": "auto"}],
        cases={"training": 20, "test_present": 40, "test_absent": 40},
    )
    found = run_trial(faint, tmp_path).conditions[0].observers["auto"].d_prime.value
    trial = Trial(faint, tmp_path)
    (condition,) = trial.study.conditions()
    signal, (present, absent) = trial.cases.signal(condition), trial.cases.regions(condition, "test")
    # It has the strength of the cases' mean difference, and nothing of their noise.
    scores = [np.tensordot(own, signal, 3) for own in (present, absent)]
    rise = scores[0].mean() - scores[1].mean()
    assert rise == pytest.approx((signal**2).sum(), rel=0.25)
    assert found > 0.8 * rise / np.sqrt((scores[0].var() + scores[1].var()) / 2) > 1.5
