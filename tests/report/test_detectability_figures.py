"""The figures of `insert`, `observe`, `spectrum` and `tune`, against the images that were given."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy.ndimage import gaussian_filter
from support.figures import drawn, error_bars, labelled, lines, pixel_centres, pixels, same, tiles, triples

from breastiq import insert_lesions, measure_spectrum, observe, write_exams
from breastiq.detectability import Tuning
from breastiq.images import read_image
from breastiq.report.style import COLOURS

RELEASED = Path(__file__).parents[1] / "released/0.1.0/results"


def test_observe_shows_the_regions_the_template_and_the_scores():
    present, absent = np.random.default_rng(0).normal(size=(2, 51, 15, 15)).astype(np.float32)
    present[:, 6:9, 6:9] += 1
    result = observe(present, absent, observer="cho", channels="lg", pixel_mm=0.2, denoiser=np.sign)
    report, evaluation = drawn(result), result.evidence.evaluation

    shown = np.concatenate([present[::10], absent[::10]])
    (examples,) = report.panels("Regions with the lesion")
    same(tiles(examples, (15, 15)), shown - np.median(shown, axis=(1, 2), keepdims=True))

    channels = evaluation.trained.observer.channels.images((15, 15), (0.2, 0.2), None)
    peaks = np.abs(channels).max(axis=(1, 2), keepdims=True)
    same(tiles(report.panels("channels")[0], (15, 15)), channels / peaks)

    difference, template, profiles = report.panels("the template")
    mean = (present - absent.astype(float)).mean(axis=0)
    same(pixels(difference), mean - np.median(mean))
    same(pixels(template), evaluation.trained.template)
    for name, image in (("mean difference", difference), ("template", template)):
        row = pixels(image)[7]
        same(labelled(profiles)[name], [np.linspace(-1.4, 1.4, 15), row / np.abs(row).max()])
        assert sum(image.images[0].get_clim()) == 0

    histogram, roc = report.panels("ROC curve")
    for steps in histogram.patches:
        shares, edges, _ = steps.get_data()
        same(shares * 51, np.histogram(getattr(evaluation.scores, steps.get_label()), edges)[0])
    assert [steps.get_data().values.sum() for steps in histogram.patches] == pytest.approx([1, 1])
    x, y = lines(roc)[1]
    assert np.trapezoid(y, x) == pytest.approx(result.auc.value)

    change = result.versus.difference
    plotted = {axes.get_xlabel(): error_bars(axes, "x")[0][1] for axes in report.panels("Differences")}
    for name, estimate in {"Proportion correct": change.pc, "AUC": change.auc, "d'": change.d_prime}.items():
        same(plotted[name], triples([estimate]))
    assert not report.field_names()


def test_insert_outlines_the_pixels_that_each_class_was_cut_from(tmp_path):
    write_exams(tmp_path, pixel_mm=0.2, field_mm=(130, 80), width_mm=110, depth_mm=65, marker=False)
    result = insert_lesions(tmp_path / "L-CC.dcm", diameter_mm=1, contrast=0.1, region_mm=4, count=7)
    report, regions, (placement,) = drawn(result), result.regions, result.placements
    lesion, strips = report.panels("4.0 mm wide")
    same(tiles(strips, (20, 20)), np.concatenate([regions.present, regions.absent]))
    disc = pixels(lesion) / pixels(lesion).max()
    assert disc.sum() * 0.2**2 == pytest.approx(np.pi * 0.5**2, rel=0.05)

    (axes,), step = report.panels("Where regions were cut"), placement.preview_step
    same(pixels(axes), read_image(tmp_path / "L-CC.dcm").values[::step, ::step])
    (boxes,), names = axes.collections, {COLOURS[4]: "present", COLOURS[5]: "absent"}
    colours = np.resize([to_hex(colour).upper() for colour in boxes.get_edgecolors()], 14)
    assert {
        (names[colour], *(box.get_extents().extents * step + 0.5).round(6))
        for box, colour in zip(boxes.get_paths(), colours, strict=True)
    } == {
        (row["class"], row["left"], row["top"], row["left"] + 20, row["top"] + 20)
        for row in result.tables()["positions"]
    }
    assert not report.field_names()


def test_spectrum_shows_a_wave_at_its_frequency_and_a_line_of_the_slope_beta(tmp_path):
    rows, columns = np.indices((64, 64)) * 0.1
    wave = 3 * np.cos(2 * np.pi * (1.25 * rows + 2.5 * columns))
    for seed in range(2):
        noise = np.random.default_rng(seed).normal(size=(12, 64, 64))
        np.save(tmp_path / f"{seed}.npy", wave + gaussian_filter(noise, (0, 1, 1), mode="wrap") + noise / 9)
    result = measure_spectrum(sorted(tmp_path.iterdir()), pixel_mm=0.1, fit_range=(0.6, 2))
    report = drawn(result)
    radial, plane, _ = report.panels("mean spectrum")
    first, second, mean, fit = lines(radial)
    same(mean, np.array([result.fit.frequency, result.fit.power])[:, : mean.shape[1]])
    same((first + second) / 2, mean, rtol=1e-5)
    assert mean[0, mean[1].argmax()] == pytest.approx(np.hypot(1.25, 2.5), abs=0.1)
    same(fit[1], result.fit.fitted)
    assert np.polyfit(*np.log(fit), 1)[0] == pytest.approx(-result.beta.value, rel=0.02)
    same(radial.patches[0].get_bbox().intervalx, result.fit.fit_range)
    same(10 ** pixels(plane), result.power_2d, rtol=1e-4, atol=1e-9)
    (down, across), peaks = pixel_centres(plane), np.nonzero(pixels(plane) > pixels(plane).max() - 0.01)
    same([down[peaks[0]], across[peaks[1]]], [[-1.25, 1.25], [-2.5, 2.5]])
    assert not report.field_names()


def test_tune_shows_each_condition_and_each_setting_tried():
    result = Tuning.model_validate_json((RELEASED / "tune.json").read_bytes())
    report, ((name, best),) = drawn(result), result.parameters.items()
    match, errors = report.panels("against the readers")
    same(labelled(match)["fitted"].T, [(one.human, one.model) for one in result.conditions])
    same(labelled(match)["left out of the fit"].T, [(one.human, one.left_out) for one in result.conditions])
    tried, chosen = lines(errors)
    same(tried.T, [(one[name], one["rmse"]) for one in result.candidates])
    assert chosen[0, 0] == best == tried[0, tried[1].argmin()]
    assert not report.field_names()
