import csv

import pytest
from support.trials import small_study

from breastiq import InputError
from breastiq.trial import load_study, run_trial
from breastiq.trial.run import Trial
from breastiq.trial.study import Study

FILTERS = [{"filter": "hann"}, {"filter": "ram-lak"}]


def test_the_preset_has_the_papers_counts_and_grids():
    study, _ = load_study("Han 2018")
    assert sum(part.count for pair in study.cases.sets().values() for part in pair) == 4 * 400 + 7 * 100 * 4
    grids = {observer.name: next(iter(observer.fit.values()), None) for observer in study.observers}
    assert grids["npwe4i"] == (0, 1e-5, 2e-5, 3e-5)
    assert grids["npwef"] == tuple(step / 10 for step in range(31))
    assert grids["gabor-choi"] == grids["ddog-choi"] == tuple(step / 10 for step in range(51))
    assert all(len(candidate.fit) <= 2 for candidate in study.candidates)


def test_the_preset_carries_the_readers_scores(reference_data):
    with (reference_data / "reference/han2018_human_pc/human_pc.csv").open() as file:
        rows = list(csv.DictReader(file))
    study, _ = load_study("han-2018")
    for index, (row, condition) in enumerate(zip(rows, study.conditions(), strict=True)):
        assert (
            condition.name
            == f"{row['plane']}, {row['filter'].replace('hanning', 'hann')} {row['interpolation']}"
        )
        assert study.readers_pc()[index] == float(row["human_pc"])


def test_the_presets_differ_only_in_what_is_scanned():
    breast, uniform = (load_study(name)[0] for name in ("han-2018", "han-2018-uniform"))
    for name in ("scanner", "doses", "planes", "reconstructions", "region", "cases"):
        assert getattr(breast, name) == getattr(uniform, name)


def test_a_file_among_the_presets_is_a_preset(tmp_path, monkeypatch):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets/my-scanner.toml").write_text("scanner.views = 300")
    monkeypatch.setattr("breastiq.trial.study.files", lambda _: tmp_path)
    assert load_study("My scanner")[0].scanner.views == 300


@pytest.mark.parametrize(("plane", "blank"), [("transverse", False), ("longitudinal", True)])
def test_regions_beyond_the_detectors_rows_are_blank_and_warned_of(tmp_path, plane, blank):
    scanner = {"views": 24, "detector_shape": [8, 24], "pixel_mm": 0.9}
    result = run_trial(small_study(scanner=scanner, planes=[{"plane": plane}]), tmp_path)
    assert (not result.conditions[0].examples[:, 0].any()) == blank
    assert any("more rows" in warning for warning in result.warnings) == blank


def test_a_tiny_scale_raises_only_the_counts_that_observers_need(tmp_path):
    cases = Trial("han-2018", tmp_path, scale=0.02).study.cases
    assert dict(cases) == {"training": 8, "covariance": 22, "test_present": 14, "test_absent": 42}


def test_default_comparisons_change_one_thing():
    study = small_study(
        reconstructions=FILTERS, doses=[{"photons": 1e3 * n} for n in (1, 2, 3)], planes=[{}, {"slab": 3}]
    )
    parts = [condition.name.split(", ") for condition in study.conditions()]
    assert len(study.pairs()) == len(parts) - 1
    for first, second in study.pairs():
        assert sum(a != b for a, b in zip(parts[first], parts[second], strict=True)) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"doses": []}, "list of doses is empty"),
        ({"dose": []}, "Did you mean 'doses'"),
        ({"reconstructions": [{}, {}]}, "both called 'ram-lak linear'"),
        ({"reconstructions": [{"function": "a.py:f", "filter": "hann"}]}, "takes no filter"),
        ({"reconstructions": [{"denoiser": "absent.py:f"}]}, "absent.py: no such file"),
        (
            {"observers": [{"name": "a", "kind": "npwe", "channel_noise": 1}]},
            "Unknown setting 'channel_noise'",
        ),
        ({"observers": [{"name": "a", "kind": "npwe", "tune": {"eye": [1]}}]}, "Did you mean 'eye_c'"),
        (
            {"observers": [{"name": "a", "kind": "npwe", "tune": {"eye_c": [-1]}}]},
            "greater than or equal to 0",
        ),
        ({"observers": [{"name": "a", "tune": {"masking": {"stop": 1e9, "step": 1}}}]}, "at most 10,000"),
        ({"observers": [{"name": "a", "fit": {"masking": [1]}}]}, "needs the readers' scores"),
        ({"observers": [{"name": "a", "masking": 1}]}, "no `channel_noise`"),
        (
            {
                "observers": [
                    {"name": "a", "masking": 1, "channel_noise": 1, "tune": {"channel_noise": [0, 1]}}
                ]
            },
            "no `channel_noise`",
        ),
        ({"observers": [{"name": "a", "channels": "gabor-han"}]}, "need at least 22, not 12"),
        ({"readers": {"pc": {"transverse, ramlak": 0.5}}}, "Did you mean 'transverse, ram-lak linear'"),
        ({"readers": {"pc": {"transverse, ram-lak linear": 80}}}, "less than or equal to 1"),
        ({"anatomy": {"kind": "uniform"}, "doses": [{"noise": "none"}]}, "every case the same"),
        ({"scanner": {"source_to_axis_mm": 900}}, "detector"),
        ({"cases": {"test_absent": 10**6}, "region": {"pixels": 1024}}, "GB"),
    ],
)
def test_a_faulty_study_is_refused_before_any_case_is_stored(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run_trial(small_study(**changes), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 1e9])
def test_an_impossible_scale_is_refused(tmp_path, scale):
    with pytest.raises(InputError, match="scale"):
        run_trial("han-2018", tmp_path, scale=scale)


def test_an_observer_without_a_name_is_called_by_its_kind():
    study = Study.model_validate({"observers": [{"kind": "NPWE"}, {"Name": "mine", "kind": "npwe"}]})
    assert [observer.name for observer in study.observers] == ["npwe", "mine"]
