"""The values that the reports plot, against those that were painted."""

import numpy as np
import pytest
from support.painted_qc import CONTRAST, Detector, paint, paint_beads, save

from breastiq import measure_qc
from breastiq.report.qc import figures

UNIT = Detector(0.2, 0.08)
TECHNIQUE = {"anode": "tungsten", "filter": "rhodium", "kv": 29, "entrance_mgy": 5}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Each function of `figures` then returns its axes."""
    monkeypatch.setattr(figures, "picture", lambda canvas, *_, **__: canvas.axes)


def lines(axes):
    return {line.get_label(): line.get_xydata().T for line in axes.lines}


def test_the_curves_and_the_overlay_of_the_iaea_phantom(tmp_path):
    values = paint("iaea", UNIT, turn_deg=3)
    values[600, 100] = 0
    path = save(tmp_path / "iaea.dcm", values, 0.2)
    (one,) = measure_qc(path, air_kerma_ugy=100, quanta_per_mm2_ugy=5000).measurements
    truths = {
        "MTF": UNIT.mtf,
        "NNPS, mm²": UNIT.nnps,
        "DQE": lambda f: UNIT.mtf(f) ** 2 / (UNIT.nnps(f) * 5e5),
    }
    panels = figures.curves_picture(one)
    assert [panel.get_ylabel() for panel in panels] == list(truths)
    for panel, truth in zip(panels, truths.values(), strict=True):
        assert {"along x", "along y"} <= lines(panel).keys()
        for (at, drawn), band in zip(lines(panel).values(), panel.collections, strict=True):
            assert drawn == pytest.approx(truth(at), rel=0.08)
            outline = band.get_paths()[0]
            assert outline.contains_points(np.column_stack([at, drawn])[1:-1]).all()

    shown, variance, _ = figures.overlay_picture(one.overlay, close_up=False)
    square = 55 + 75j + 38j * np.exp(1j * np.radians(3))
    boxes = {part.get_label(): part.get_paths() for part in shown.collections}
    assert boxes["aluminium"][0].vertices[:4].mean(axis=0) == pytest.approx(
        [square.real, square.imag], abs=0.5
    )
    assert lines(shown)["defect"].ravel() == pytest.approx([20, 120])
    assert shown.images[0].get_extent() == pytest.approx([-0.1, 109.9, 149.9, -0.1])
    assert shown.images[0].get_array()[113, 53] == pytest.approx(-np.log(1 - CONTRAST), abs=0.01)
    assert np.ma.median(variance.images[0].get_array()) == pytest.approx(1)


def test_a_beads_spread_through_the_planes(tmp_path):
    (one,) = measure_qc(paint_beads(tmp_path / "beads.dcm", (6, 0.9, 0.9), height_mm=15)).measurements
    ((at, drawn),) = lines(figures.curves_picture(one)[0]).values()
    assert drawn == pytest.approx(0.5 ** (4 * (at / 6) ** 2), abs=0.02)


def test_the_response_and_the_sources_of_noise(tmp_path):
    rng, exposures = np.random.default_rng(0), np.array([10, 20, 50, 100, 200, 400])
    sources = {
        "electronic": lambda p: 3 + 0 * p,
        "quantum": lambda p: 0.3 * np.sqrt(p),
        "structure": lambda p: 0.006 * p,
    }
    sds = np.sqrt(sum(source(5.0 * exposures) ** 2 for source in sources.values()))
    for mas, sd in zip(exposures.tolist(), sds, strict=True):
        save(tmp_path / f"{mas:03}.dcm", rng.normal(5 * mas, sd, (400, 400)), mas=mas)
    result = measure_qc(tmp_path)
    response, noise = figures.response_picture(result.series[0], result.measurements)
    assert pytest.approx(np.array([exposures, 5 * exposures]), rel=0.002) == response.lines[0].get_xydata().T
    assert lines(noise)["measured"] == pytest.approx(np.array([5 * exposures, sds]), rel=0.02)
    for name, source in sources.items():
        assert lines(noise)[name][1] == pytest.approx(source(lines(noise)[name][0]), rel=0.05)


def test_the_sdnr_and_the_dose_over_thicknesses(tmp_path):
    units = {30: Detector(nnps_mm2=1e-6), 60: Detector(nnps_mm2=4e-6)}
    for mm, unit in units.items():
        save(tmp_path / f"{mm}.dcm", paint("aluminium", unit, size_mm=(60, 60)), thickness_mm=mm, **TECHNIQUE)
    squares = measure_qc(tmp_path).measurements
    sdnr, dose = (panel.lines[0].get_xydata() for panel in figures.thickness_picture(squares))
    truths = [[mm, CONTRAST / unit.relative_sd / np.sqrt(1 - CONTRAST / 2)] for mm, unit in units.items()]
    assert sdnr == pytest.approx(np.array(truths), rel=0.03)
    assert dose.tolist() == [[one.thickness_mm, one.metrics["mean_glandular_mgy"].value] for one in squares]
