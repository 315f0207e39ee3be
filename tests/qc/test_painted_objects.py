"""The 2D tests, against images painted from closed forms."""

import numpy as np
import pytest
from support import painted_qc as painted
from support.painted_qc import CONTRAST, LEVEL, Detector, paint, save

from breastiq import InputError, measure_qc, observe
from breastiq.base.estimate import Estimate
from breastiq.images import write_mammogram
from breastiq.observers import NPWE
from breastiq.qc import QcResult
from breastiq.qc.boxes import Box
from breastiq.qc.detectability import disc_d_prime
from breastiq.qc.edge import Mtf
from breastiq.qc.noise import Nnps
from breastiq.simulation.exam import ExamSettings, simulate_view

NUISANCES = {"heel": 0.08, "grid": 0.015, "bad": 12, "label": True, "air": True}
SMALL = (80, 80)


@pytest.fixture
def measure(tmp_path):
    def run(values, pixel_mm=0.1, header=None, **options):
        result = measure_qc(save(tmp_path / "image.dcm", values, pixel_mm, **header or {}), **options)
        result.require_success()
        return result.measurements[0]

    return run


@pytest.mark.parametrize("turn_deg", [2, -5, 31, 93, 222])
def test_a_noise_free_edge_gives_the_mtf_to_the_nyquist_frequency(measure, turn_deg):
    unit = Detector()
    values = paint("edge", size_mm=(120, 120), turn_deg=turn_deg, noisy=False, **NUISANCES)
    one = measure(values, header={"inverted": turn_deg > 90})
    assert one.test == "edge" and "snr" not in one.metrics
    for curve in (one.curves["mtf_x"], one.curves["mtf_y"]):
        assert curve.at[-1] >= 5 and np.abs(np.subtract(curve.values, unit.mtf(curve.at))).max() < 0.004


def test_the_directions_are_told_apart_with_pixels_that_are_not_square(measure):
    values = paint("edge", size_mm=(100, 100), noisy=False)
    one = measure(values, (0.125, 0.1))
    assert one.metrics["mtf50_x_per_mm"].value == pytest.approx(Detector().mtf50, rel=0.01)
    assert one.metrics["mtf50_y_per_mm"].value == pytest.approx(Detector().mtf50 / 1.25, rel=0.01)


@pytest.mark.parametrize("turn_deg", [0, 45])
def test_an_edge_that_the_pixels_sample_coarsely_is_refused(measure, turn_deg):
    with pytest.raises(InputError, match="Turn it by 2 to 5 degrees"):
        measure(paint("edge", size_mm=(110, 110), turn_deg=turn_deg))


def test_a_saturated_edge_is_refused(measure):
    with pytest.raises(InputError, match="saturated"):
        measure(20 * paint("edge", size_mm=(90, 90)))


@pytest.mark.parametrize(
    ("turn_deg", "unit"), [(3, Detector()), (118, Detector(0.1, 0.075, noise_blur_mm=0.04))]
)
def test_the_iaea_phantom_gives_everything_from_one_exposure(measure, turn_deg, unit):
    values = paint("iaea", unit, size_mm=(150, 150), turn_deg=turn_deg, **NUISANCES)
    one = measure(values[:, ::-1], header={"inverted": True}, air_kerma_ugy=100, quanta_per_mm2_ugy=5000)
    truths = {
        "mean": LEVEL,
        "contrast": CONTRAST,
        "snr": 1 / unit.relative_sd,
        "sdnr": CONTRAST / unit.relative_sd,
        "mtf50_per_mm": unit.mtf50,
        "nnps_mm2": unit.nnps(2),
        "d_prime_100um": unit.d_prime(0.1),
        "d_prime_250um": unit.d_prime(0.25),
        "dqe_at_2": unit.mtf(2) ** 2 / (unit.nnps(2) * 5e5),
        "periodic_percent": 1.5 / np.sqrt(2),
    }
    assert one.test == "iaea" and one.metrics["bad_lines"].value == 0
    assert {name: one.metrics[name].value for name in truths} == pytest.approx(truths, rel=0.03)


def ideal_d_prime(diameter_mm, contrast, mtf, nnps_mm2, *eye):
    frequency = np.arange(0, 10.01, 0.05)
    sharpness = Mtf(frequency, mtf(frequency), np.zeros((1, len(frequency))), (Box(0, 1, 1),))
    exact = Estimate(value=contrast, low=contrast, high=contrast)
    noise = Nnps(frequency[:101], {"radial": np.full((2, 101), nnps_mm2)}, exact, ())
    return disc_d_prime(diameter_mm, exact, sharpness, noise, *eye).value


def test_d_prime_meets_the_formulas_known_values():
    found = [ideal_d_prime(mm, 0.1, np.ones_like, 2.5e-6) for mm in (0.1, 0.25)]
    assert found == pytest.approx([0.981, 5.804], rel=0.002)


def test_d_prime_is_what_our_npwe_scores_on_discs_with_the_same_eye_filter(tmp_path):
    at, rng = painted.places((4.8, 4.8), 0.01), np.random.default_rng(0)
    disc = -0.1 * (np.abs(at + 0.005 + 0.005j) < 0.125).reshape(48, 10, 48, 10).mean(axis=(1, 3))
    present, absent = rng.standard_normal((2, 3000, 48, 48), np.float32) * np.sqrt(3e-6) / 0.1
    np.save(tmp_path / "disc.npy", disc)
    found = observe(present + disc, absent, observer=NPWE(), pixel_mm=0.1, signal=str(tmp_path / "disc.npy"))
    ours = ideal_d_prime(0.25, 0.1, lambda f: np.sinc(0.1 * f), 3e-6, lambda f: f**1.3 * np.exp(-2 * f**2))
    assert found.d_prime.value == pytest.approx(ours, rel=0.025)


def test_the_aluminium_square_pools_both_variances(measure):
    one = measure(paint("aluminium", size_mm=SMALL, turn_deg=40, shift=6 - 5j, **NUISANCES))
    truth = CONTRAST / Detector().relative_sd / np.sqrt(1 - CONTRAST / 2)
    assert one.test == "aluminium" and one.metrics["sdnr"].value == pytest.approx(truth, rel=0.03)
    assert "no entrance dose" in one.notes[-1]


def test_a_flat_field_lists_its_defects_and_not_its_label(measure):
    values = paint("flat", size_mm=(100, 100), label=True, air=True)
    values[400], values[300:, 650] = 0, 0.95 * values[300:, 650]
    values[500, 200], values[600:602, 300:302] = painted.TOP, 0
    one = measure(values)
    assert one.bad_lines == ("column 650", "row 400")
    assert set(one.bad_pixels) == {(500, 200), (600, 300), (600, 301), (601, 300), (601, 301)}
    assert one.metrics["nnps_mm2"].covers(3e-6) and one.metrics["nonuniformity_percent"].low < 0.05
    assert one.metrics["variance_outliers"].value == 0 and one.metrics["left_out_mm2"].value > 0
    cropped = measure(values, region=(100, 250, 700, 500))
    assert cropped.bad_lines == one.bad_lines and set(cropped.bad_pixels) == set(one.bad_pixels)


def test_a_flat_fields_blemishes_count_against_it(measure):
    values, at = paint("flat", size_mm=(100, 100)), painted.places((100, 100), 0.1)
    values[np.abs(at - 5 - 5j) < 12] *= 0.8
    values[200:240, 200:240] = LEVEL + 0.4 * (values[200:240, 200:240] - LEVEL)
    one = measure(values)
    assert one.test == "flat" and one.metrics["variance_outliers"].value >= 4
    assert one.metrics["nonuniformity_percent"].value == pytest.approx(19, abs=1)


def test_a_slab_is_measured_and_not_the_air_about_it(measure):
    at = painted.places((150, 150), 0.2, 2)
    passed = 1 - 0.9 * painted.rectangle(at, 105, 100, [(1, 0.6)])
    noise = np.random.default_rng(0).normal(0, 0.003, at.shape)
    one = measure(10_000 * (passed + noise * np.sqrt(passed)), 0.2)
    assert one.test == "flat" and one.metrics["mean"].value == pytest.approx(1000, rel=0.005)


def test_a_series_gives_the_response_and_the_sources_of_noise(tmp_path):
    rng = np.random.default_rng(0)
    for mas in (10, 20, 50, 100, 200, 400):
        level = 5.0 * mas
        values = 50 + rng.normal(level, np.sqrt(3**2 + 0.3**2 * level + (0.006 * level) ** 2), (400, 400))
        save(tmp_path / f"{mas}.dcm", values, mas=mas)
    result = measure_qc(tmp_path)
    truths = {"value_per_mas": 5, "residual_offset": 50, "electronic_noise": 3, "quantum_noise": 0.3}
    truths |= {"structure_noise": 0.006, "r_squared": 1}
    (series,) = result.series
    assert {name: series.metrics[name].value for name in truths} == pytest.approx(truths, rel=0.04)
    assert "meets zero exposure at 50" in result.warnings[-1]
    assert ["snr" in one.metrics for one in result.measurements] == [False] * 6, "50 is over 2% of each"
    assert not measure_qc(tmp_path, response=50).warnings
    assert QcResult.model_validate_json(result.model_dump_json()).series == result.series


def test_what_cannot_be_measured_is_named_and_the_rest_is_kept(tmp_path, cli):
    flat = paint("flat", size_mm=(50, 50))
    save(tmp_path / "raw.dcm", flat)
    save(tmp_path / "processed.dcm", flat, kind="processed")
    np.save(tmp_path / "array.npy", flat)
    write_mammogram(tmp_path / "breast.dcm", simulate_view("L-CC", ExamSettings(pixel_mm=0.4)).image)
    done = cli("qc", "measure", tmp_path, "--pixel-mm", 0.4, "--json")
    reasons = {one["file"].rpartition("/")[2]: one["reason"] for one in done.json["skipped"]}
    assert done.code == 0 and [one["test"] for one in done.json["measurements"]] == ["flat"]
    assert "for processing" in reasons["processed.dcm"] and "--response 0" in reasons["array.npy"]
    assert "tissue" in reasons["breast.dcm"]
    assert cli("qc", "measure", tmp_path / "array.npy", "--pixel-mm", 0.1, "--response", 0).code == 0
    assert cli("qc", "measure", tmp_path / "processed.dcm").code == 2
    assert "beyond" in cli("qc", "measure", tmp_path / "raw.dcm", "--region", 400, 0, 200, 200).err


def test_a_region_and_a_test_by_hand_override_the_recognition(measure):
    values = np.hstack([paint("aluminium", size_mm=(50, 50), seed=seed) for seed in (0, 1)])
    with pytest.raises(InputError, match="2 squares"):
        measure(values)
    assert measure(values, region=(500, 0, 500, 500)).metrics["contrast"].covers(CONTRAST)
    assert measure(values, region=(0, 0, 1000, 180), test="flat").metrics["mean"].covers(LEVEL)


@pytest.mark.parametrize("test", [None, "flat", "aluminium", "edge", "iaea", "acr", "beads"])
@pytest.mark.parametrize("kind", ["zeros", "constant", "noise", "stripes"])
def test_an_image_of_nothing_gives_finite_figures_or_a_reason(tmp_path, test, kind):
    rng = np.random.default_rng(0)
    values = {"zeros": 0, "constant": 700, "noise": rng.integers(0, 9000, (130, 140))}
    values = np.zeros((130, 140)) + values.get(kind, 4000 * (np.arange(140) // 30 % 2))
    result = measure_qc(save(tmp_path / "image.dcm", values, 0.2), test=test)
    assert len(result.measurements) + len(result.skipped) == 1
    assert all(
        np.isfinite([x.low, x.high]).all() for one in result.measurements for x in one.metrics.values()
    )
