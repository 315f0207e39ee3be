"""The figures of `trial run`, against the result's own numbers and closed forms."""

import numpy as np
import pytest
from support.figures import drawn, error_bars, labelled, lines, pixels, same, ticks, triples
from support.trials import small_study

from breastiq.base.settings import parse_settings
from breastiq.trial import Study, run_trial

READERS = {"hann": 0.9, "shepp-logan": 0.7, "ram-lak": 0.6}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    fitted = {"name": "eye", "kind": "npwe", "masking": 1, "fit": {"eye_c": [3, 5]}}
    tuned = {"name": "lg", "channels": {"kind": "lg", "width": 5, "count": 3}, "tune": {"width": [2, 5]}}
    study = small_study(
        reconstructions=[{"filter": name} for name in READERS],
        doses=[{"photons": 500}],
        observers=[fitted, tuned],
        candidates=[fitted],
        readers={"pc": {f"transverse, {name} linear": pc for name, pc in READERS.items()}},
    )
    result = run_trial(study, tmp_path_factory.mktemp("trial"))
    return result, drawn(result)


def test_the_scores_and_their_differences(trial):
    result, report = trial
    for words, names in (("alternatives.", ["eye", "lg"]), ("chosen anew", ["eye-refit", "lg-refit"])):
        (axes,) = report.panels(words)
        assert [one.get_label() for one in axes.containers] == names
        for name, (at, bars) in zip(names, error_bars(axes), strict=True):
            same(at.round(), [ticks(axes.xaxis)[f"{window} linear"] for window in READERS])
            same(bars, triples(condition.observers[name].pc for condition in result.conditions))
        same(labelled(axes)["human readers"], [range(3), list(READERS.values())])
    (axes,) = report.panels("Differences")
    for name, (at, bars) in zip(("eye", "lg"), error_bars(axes, "x"), strict=True):
        same(at.round(), [ticks(axes.yaxis)[pair.label] for pair in result.comparisons])
        same(bars, triples(pair.observers[name].pc for pair in result.comparisons))
    assert report.field_names() <= {"eye_c"}  # A fitted setting is quoted as the study file has it.


def test_the_observers_against_the_readers(trial):
    result, report = trial
    (axes,) = report.panels("against readers")
    points, regression, *_ = lines(axes)
    same(points.T, [(c.readers_pc, c.observers["eye-refit"].pc.value) for c in result.conditions])
    (match,) = [row.match for row in result.agreement if row.observer == "eye-refit"]
    same(np.polyfit(*regression, 1)[0], match.slope.value, atol=1e-9)
    x, y = lines(report.panels("chosen on the other conditions")[0])[0]
    same(x, list(READERS.values()))
    same(np.sqrt(np.mean((x - y) ** 2)), result.prediction.left_out_rmse)


def test_the_filters_and_the_tuning(trial):
    result, report = trial
    windows = labelled(report.panels("reconstruction filters")[0])
    share = windows["hann"][0] * 2 * 0.9
    same(share[[0, -1]], [0, 1])
    for name, gain in {"hann": np.cos(np.pi * share / 2) ** 2, "shepp-logan": np.sinc(share / 2)}.items():
        same(windows[name][1], share * gain, atol=1e-6)
    for label, (frequency, gain) in labelled(report.panels("eye filters")[0]).items():
        falloff = float(label.removeprefix("c = ").partition(":")[0])
        exponent = result.study.observers[0].model.eye_exponent
        peak = min((exponent / 2 / falloff) ** 0.5, 0.5 / 0.4)
        same([frequency[gain.argmax()], gain.max()], [peak, 1], atol=0.01)
    same(lines(report.panels("Tuning lg")[0])[0], [[2, 5], result.tuning[0].pc])


def test_the_images_their_spectra_and_beta(trial):
    result, report = trial
    for present, words in enumerate(("case without a lesion", "case with the lesion")):
        (axes,) = report.panels(words)
        same([pixels(axes, at) for at in range(3)], [c.examples[present] for c in result.conditions])
        assert len({image.get_clim() for image in axes.images}) == 1
    same(error_bars(report.panels("exponent")[0])[0][1], triples(c.beta for c in result.conditions))
    curves = labelled(report.panels("Radial power spectra")[0])
    for name, condition in zip(READERS, result.conditions, strict=True):
        curve, spectrum = curves[f"{name} linear"], condition.spectrum
        same(curve, np.array([spectrum.frequency, spectrum.power])[:, : curve.shape[1]])
        assert curve[0, -1] >= spectrum.fit_range[1]


def test_a_sweep_of_a_scanners_setting(tmp_path):
    settings = {
        "scanners": [{"modality": "mammography", "scatter_to_primary": 0, "pixel_mm": 0.2, "kv": [32, 26]}],
        "population": [{"thickness_mm": 30}],
        "tissue": {"voxel_mm": 0.5},
        "region": {"pixels": 32},
        "cases": {"training": 12, "test_present": 12, "test_absent": 12},
        "observers": [{"name": "npw", "kind": "npw"}],
    }
    result = run_trial(parse_settings(Study, settings), tmp_path)
    report, scores = drawn(result), [condition.observers["npw"] for condition in result.conditions]
    same(error_bars(report.panels("ROC curve")[0])[0][1], triples(score.auc for score in scores))
    (axes,) = report.panels("Rings mark")
    ((at, bars),) = error_bars(axes)
    same(at, [26, 32])
    same(bars, triples(score.d_prime for score in reversed(scores)))
    same(
        lines(axes)[0].T,
        [(kv, d) for kv, d in zip(at, bars[:, 0], strict=True) if kv in result.sweeps[0].best_range],
    )
    assert not report.field_names()
