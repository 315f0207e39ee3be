"""A target under a label, a marker or a band of dead lines gives no number, and spoils no other."""

from datetime import datetime

import numpy as np
import pytest
from support.figures import drawn
from support.painted_qc import CONTRAST, SCALE, TOP, Detector, paint, paint_beads, places, save, write_label

from breastiq import Volume, measure_qc, update_qc_history
from breastiq.images import Header, find_images, write_tomosynthesis
from breastiq.report.page import render

SIZE = (150, 90)
FIBRE_2, SPECKS_1, SPECKS_2, SPECKS_3 = -20 + 30j, 1 + 49j, 1 + 29j, 1 + 9j
MASS_2, MASS_5 = 22.1 + 29j, 22.1 - 31j


@pytest.fixture(scope="module")
def phantom():
    return paint("acr", size_mm=SIZE, turn_deg=0)


@pytest.fixture(scope="module")
def sound(phantom, tmp_path_factory):
    return measure_qc(save(tmp_path_factory.mktemp("acr") / "acr.dcm", phantom)).measurements[0].metrics


def label(place, letters=3, ink=TOP):
    top, left = SCALE * place.imag + SIZE[0] / 2 - 2, SCALE * place.real + SIZE[1] / 2 - 1.5 * letters
    return lambda values: write_label(values.copy(), 0.1, top, left, letters, ink)


def disc(place, radius_mm, passed):
    return lambda values: values * np.where(np.abs(places(SIZE, 0.1) - SCALE * place) < radius_mm, passed, 1)


def band(values):
    return np.where(np.abs(places(SIZE, 0.1).real - SCALE * MASS_2.real) < 1, 0, values)


@pytest.mark.parametrize("kind", ["raw", "processed"])
@pytest.mark.parametrize(
    ("spoil", "covered"),
    [
        (label(MASS_2), ["mass_2"]),
        (label(MASS_5, ink=0), ["mass_5"]),
        (label(FIBRE_2), ["fibre_2"]),
        (label(SPECKS_3), ["specks_3"]),
        (label(SPECKS_3, letters=16), ["fibre_3", "specks_3", "mass_3"]),
        (disc(MASS_2, 3, 0.05), ["mass_2"]),
        (disc(MASS_5, 3, 0.96), ["mass_5"]),
        (band, [f"mass_{rank}" for rank in range(1, 7)]),
    ],
)
def test_a_covered_object_of_the_acr_phantom_is_named_and_the_others_stand(
    tmp_path, phantom, sound, spoil, covered, kind
):
    values = spoil(phantom) if kind == "raw" else 4000 - 3 * spoil(phantom)
    (one,) = measure_qc(save(tmp_path / "acr.dcm", values, kind=kind)).measurements
    names = [name.removesuffix("_d_prime") for name in sound if name.endswith("_d_prime")]
    assert [name for name in names if f"{name}_d_prime" not in one.metrics] == covered
    assert not any(f"{name}_contrast" in one.metrics for name in covered)
    assert all(any(name.replace("_", " ") in note for note in one.notes) for name in covered)
    for name in {*one.metrics} & {"snr", *(f"{name}_d_prime" for name in names)}:
        assert sound[name].covers(one.metrics[name].value), name


def test_a_count_that_reaches_a_covered_object_is_withheld(tmp_path, phantom, sound):
    result = measure_qc(save(tmp_path / "acr.dcm", label(MASS_2)(phantom)))
    metrics = result.measurements[0].metrics
    assert "mass_count" not in metrics and metrics["fibre_count"] == sound["fibre_count"]
    assert "covered" in render(drawn(result).blocks)


@pytest.mark.parametrize("place", [SPECKS_1, SPECKS_2])
def test_smaller_speck_groups_do_not_stand_in_for_a_hidden_one(tmp_path, place):
    values = disc(place, 9, 0.05)(paint("acr", Detector(nnps_mm2=1e-6), size_mm=SIZE, turn_deg=0))
    assert "covers one of its two largest" in measure_qc(save(tmp_path / "acr.dcm", values)).skipped[0].reason


@pytest.mark.parametrize("ink", [0, 800, TOP])
@pytest.mark.parametrize(("top_mm", "left_mm"), [(111, 54), (111, 64), (121, 54), (83, 50), (60, 78)])
def test_a_letter_on_the_iaea_phantom_leaves_only_right_figures(tmp_path, top_mm, left_mm, ink):
    unit = Detector(0.2, 0.08)
    values = write_label(paint("iaea", unit), 0.2, top_mm, left_mm - 2, 1, ink)
    (one,) = measure_qc(save(tmp_path / "iaea.dcm", values, 0.2)).measurements
    truths = {"snr": 1 / unit.relative_sd, "sdnr": CONTRAST / unit.relative_sd, "contrast": CONTRAST}
    truths |= {"mtf50_per_mm": unit.mtf50, "d_prime_250um": unit.d_prime(0.25), "nnps_mm2": unit.nnps(2)}
    given = {name: one.metrics[name].value for name in truths if name in one.metrics}
    assert "snr" in given and given == pytest.approx({name: truths[name] for name in given}, rel=0.04)


@pytest.mark.parametrize("away_mm", [0, 2, 5])
def test_a_bead_under_a_label_is_left_out(tmp_path, away_mm):
    path = paint_beads(tmp_path / "beads.dcm", (4, 0.9, 1.1), turn_deg=0)
    values = write_label(
        np.array(find_images(path).images[0].open_volume().read(range(31))), 0.2, 13, 15 + away_mm
    )
    write_tomosynthesis(path, Volume(values, (1, 0.2, 0.2), header=Header(kind="tomosynthesis")))
    metrics = measure_qc(path).measurements[0].metrics
    widths = [metrics[f"{axis}_fwhm_mm"].value for axis in "zyx"]
    assert metrics["beads"].value >= 3 and widths == pytest.approx([4, 0.9, 1.1], rel=0.03)


def test_a_history_is_not_fine_with_a_lost_figure_or_a_new_dead_block(tmp_path):
    unit = Detector(0.2, 0.08)
    for day in (6, 7):
        flat, iaea = paint("flat", unit, size_mm=(80, 80), seed=day), paint("iaea", unit, seed=day)
        if day == 7:
            flat[200:215, 200:215] = 0
            iaea = iaea[:, ::-1] * np.where(np.abs(places((150, 110), 0.2) - 2 - 38j) < 1, 0.95, 1)
        for station, values in (("block", flat), ("spot", iaea)):
            save(
                tmp_path / f"{station}{day}.dcm",
                values,
                0.2,
                station=station,
                acquired=datetime(2025, 1, day),
            )
    history = update_qc_history(tmp_path / "qc.sqlite", measure_qc(tmp_path), today=datetime(2025, 1, 8))
    block, spot = history.summary()
    assert block["standing"] == "drifting" and "area left out" in block["why"]
    assert spot["standing"] == "overdue" and "lacks" in spot["why"] and "SDNR" in spot["why"]
