"""Images as units and physicists give them: air beside the slab, a broken detector, a misleading header."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from support.painted_qc import CONTRAST, LEVEL, Detector, paint, places, rectangle, save

from breastiq import measure_qc
from breastiq.report.catalogue import result_page

PIXEL_MM = 0.3
UNIT = Detector(PIXEL_MM, blur_mm=0.12, nnps_mm2=9e-6)


@pytest.fixture
def outcome(tmp_path):
    """A measurement, or the reason why there is none."""

    def run(values, header=None, **options):
        result = measure_qc(save(tmp_path / "image.dcm", values, PIXEL_MM, **header or {}), **options)
        return result.measurements[0] if result.measurements else result.skipped[0].reason

    return run


def painted(test, size_mm=(120, 120)):
    return paint(test, UNIT, size_mm=size_mm)


def noisy(passed):
    return LEVEL * (passed + 0.01 * np.sqrt(passed) * np.random.default_rng(0).standard_normal(passed.shape))


@pytest.mark.parametrize("shape", ["square", "half", "round"])
def test_the_slab_is_the_flat_field_and_its_border_no_edge(outcome, shape):
    at = places((200, 200), PIXEL_MM, 3)
    covered = {
        "square": np.maximum(np.abs(at.real + 50), np.abs(at.imag)) < 50,
        "half": at.real < -8,
        "round": np.abs(at + 100) < 95,
    }[shape]
    one = outcome(noisy(ndimage.gaussian_filter(np.where(covered, 1.0, 10.0), 0.6)))
    assert one.test == "flat" and one.metrics["mean"].value == pytest.approx(LEVEL, rel=0.002)
    assert one.metrics["nonuniformity_percent"].value < 0.3 and not one.notes


def test_a_fatty_breast_is_no_round_slab(outcome):
    at = places((200, 120), PIXEL_MM)
    fat = ndimage.zoom(np.random.default_rng(1).standard_normal((20, 12)), np.divide(at.shape, (20, 12)))
    passed = ndimage.gaussian_filter(np.where(np.abs(at + 60) < 95, 1.0, 10.0), 8)
    assert "tissue" in outcome(noisy(passed * (1 + 0.005 * fat)))


def test_an_implant_is_no_round_slab(outcome):
    at = places((230, 160), PIXEL_MM) + 80
    tissue = ndimage.zoom(np.random.default_rng(1).standard_normal((60, 40)), np.divide(at.shape, (60, 40)))
    passed = np.select([np.abs(at - 20) < 70, np.abs(at - 20) < 100], [1.0, 6 * (1 + 0.05 * tissue)], 10.0)
    assert "tissue" in outcome(noisy(ndimage.gaussian_filter(passed, 2)))


def test_a_slabs_sloping_borders_do_not_hide_the_copper(outcome):
    at = places((210, 210), PIXEL_MM, 3)
    thickness = np.clip((95 - np.abs(at.real)) / 12, 0, 1) * np.clip((95 - np.abs(at.imag)) / 12, 0, 1)
    copper = 1 - 0.95 * rectangle(at + 15j, 50, 50, UNIT.blurs)
    one = outcome(
        noisy(14 ** (1 - thickness) * copper * (1 - CONTRAST * rectangle(at - 38j, 10, 10, [(1, 0.1)])))
    )
    assert one.test == "iaea" and one.metrics["mtf50_per_mm"].value == pytest.approx(UNIT.mtf50, rel=0.02)


@pytest.mark.parametrize(("width", "gain"), [(4, 0), (8, 0.9), (20, 0)])
def test_a_band_of_bad_lines_is_counted(outcome, width, gain):
    values = painted("flat")
    values[:, 100 : 100 + width] *= gain
    assert outcome(values).bad_lines == tuple(f"column {100 + line}" for line in range(width))


@pytest.mark.parametrize("test", ["flat", "aluminium"])
@pytest.mark.parametrize("width", [1, 12])
def test_mended_lines_are_no_samples_of_the_noise(outcome, test, width):
    values = painted(test)
    for first in (160, 230, 270):
        values[:, first : first + width] = 0
    found = outcome(values).metrics
    assert found["bad_lines"].value == 3 * width and found["snr"].value == pytest.approx(100, rel=0.025)
    assert test != "flat" or found["variance_outliers"].value == 0


def test_a_plate_that_lies_square_to_the_pixels_is_no_flat_field_but_a_dead_block_is_in_one(outcome):
    assert "Turn it by" in outcome(paint("edge", UNIT, size_mm=(190, 180), turn_deg=0))
    values = painted("flat", (190, 180))
    values[200:310, 200:310] = 0
    assert outcome(values).metrics["left_out_mm2"].value > 33**2


@pytest.mark.parametrize("test", ["flat", "aluminium"])
def test_a_line_of_bright_text_is_no_edge(outcome, test):
    for top in range(30, 33):
        values = painted(test, (150, 150))
        ink = Image.new("L", values.shape[::-1])
        ImageDraw.Draw(ink).text((60, top), "RCC QC 28kV", 255, font=ImageFont.load_default(20))
        values[np.array(ink) > 128] = 12 * LEVEL
        one = outcome(values)
        assert one.test == test and one.metrics["snr"].value == pytest.approx(100, rel=0.025)


@pytest.mark.parametrize("turn_deg", [3, 34])
def test_each_side_of_a_plate_is_measured_once(outcome, turn_deg):
    boxes = outcome(paint("edge", UNIT, size_mm=(150, 150), turn_deg=turn_deg)).overlay.boxes["edge"]
    assert len({np.round(box.centre / 5) for box in boxes}) == len(boxes) == 4


@pytest.mark.parametrize("seed", range(4))
def test_mottle_and_the_heel_effect_make_no_square(outcome, seed):
    at = places((200, 150), PIXEL_MM)
    blotches = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(at.shape), 10)
    passed = (1 - 0.1 * ((at.real + 75) / 150) ** 2) * (1 + 0.002 * blotches / blotches.std())
    assert outcome(noisy(9 * passed)).test == "flat"


@pytest.mark.parametrize(("test", "side"), [("flat", 126), ("flat", 200), ("aluminium", 400)])
def test_a_grids_lines_are_no_noise_in_a_small_region(tmp_path, test, side):
    unit = Detector()
    path = save(tmp_path / "image.dcm", paint(test, unit, size_mm=(60, 60), grid=0.02), unit.pixel_mm)
    (one,) = measure_qc(path, test=test, region=(300 - side // 2, 300 - side // 2, side, side)).measurements
    assert "nnps_mm2" not in one.metrics
    assert one.metrics["snr"].value == pytest.approx(1 / unit.relative_sd, rel=0.04)


def test_a_lossy_image_is_refused(outcome):
    assert "compressed with loss" in outcome(painted("flat", (60, 60)), {"lossy": True})


def test_a_step_of_gain_does_not_cut_the_field_in_two(outcome):
    values = painted("flat")
    values[:, 200:] *= 0.7
    one = outcome(values)
    assert one.metrics["nonuniformity_percent"].value == pytest.approx(100 * 0.15 / 0.85, abs=1)
    assert one.metrics["snr"].value == pytest.approx(100, rel=0.03) and "blemish" in one.notes[0]


def test_a_scintillators_noise_at_a_low_dose_is_no_unevenness(outcome):
    unit = Detector(PIXEL_MM, blur_mm=0.12, nnps_mm2=6e-5, noise_blur_mm=0.22)
    one = outcome(paint("iaea", unit, size_mm=(130, 110)))
    assert one.test == "iaea" and one.metrics["d_prime_250um"].covers(unit.d_prime(0.25))


def logarithm(values):
    return 8188 + 4096 * np.log10(np.maximum(values, 1) / LEVEL)


@pytest.mark.parametrize(
    ("test", "spoil", "options", "reason"),
    [
        ("edge", logarithm, {}, "logarithmic"),
        ("edge", lambda v: 1100 - v, {}, "inverted"),
        ("edge", lambda v: v + 500, {}, "offset were left in"),
        ("edge", lambda v: v, {"response": 50}, "below the offset"),
        ("edge", lambda v: 300 + 2 * v - ndimage.gaussian_filter(v, 4), {"response": 300}, "sharpened"),
        ("aluminium", lambda v: 4095 - v, {}, "brighter than"),
        ("aluminium", lambda v: v + 7000, {}, "too faint"),
    ],
)
def test_an_image_that_is_not_proportional_to_exposure_is_refused(outcome, test, spoil, options, reason):
    assert reason in outcome(spoil(painted(test, (100, 100))), **options)


def test_a_faint_square_and_an_impossible_dqe_are_questioned(outcome):
    faint = painted("aluminium", (60, 60)) + 2200
    assert "too little for 0.2 mm" in outcome(faint)
    assert outcome(faint, test="aluminium").metrics["contrast"].covers(CONTRAST / 3.2)
    one = outcome(painted("edge"), air_kerma_ugy=0.1, quanta_per_mm2_ugy=5000)
    assert "dqe_at_1" not in one.metrics and "exceed 1" in one.notes[-1]


def test_an_offset_does_not_make_a_logarithmic_image_linear(outcome):
    values = logarithm(painted("aluminium", (60, 60)))
    one = outcome(values, {"intensity": "LOG", "manufacturer": "FUJIFILM"}, response=0)
    assert one.metrics["contrast"].covers(CONTRAST) and one.read_as == "log from an offset of 8188"
    assert "logarithmic" in outcome(values, {"intensity": "LOG"}, response=0)


def test_a_logarithmic_series_gives_its_curve_and_no_sources_of_noise(tmp_path):
    for mas in (20, 50, 100, 400):
        save(tmp_path / f"{mas}.dcm", logarithm(noisy(np.full((150, 150), mas / 100))), PIXEL_MM, mas=mas)
    result = measure_qc(tmp_path)
    assert set(result.series[0].metrics) == {"r_squared"} and "Response and noise" in result_page(result)
    assert all(
        not {"snr", "nonuniformity_percent"} & {*one.metrics} and not one.curves
        for one in result.measurements
    )
    assert re.search(r'curve = "log", values_per_decade = 409\d', result.warnings[-1])
