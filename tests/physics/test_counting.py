import json

import numpy as np
import pytest
from scipy.special import pdtr

from breastiq import tomography
from breastiq.base.seeds import generator
from breastiq.physics.counting import PhotonCounter, UnattenuatedNoise, _random_bits
from breastiq.simulation.ct.scanner import Dose, Scanner

SMALL = {"views": 40, "detector_shape": (50, 60)}


@pytest.mark.parametrize("photons", [2.5, 40, 6914, 3e6])
def test_unattenuated_counts_are_poisson(photons):
    noise = UnattenuatedNoise(photons).draw((100, 100, 100), generator(0))
    counts = np.floor(photons * np.exp(-noise.ravel().astype(float)) + 0.25)
    values, seen = np.unique(counts, return_counts=True)
    assert abs(seen.cumsum() / len(counts) - pdtr(values, photons)).max() < 0.002
    assert counts.var() == pytest.approx(photons, rel=0.005)
    tail = np.floor(photons + 4 * np.sqrt(photons))
    expected = len(counts) * (1 - pdtr(tail, photons))
    assert abs(np.sum(counts > tail) - expected) < 4 * np.sqrt(expected)


@pytest.mark.parametrize(("noise", "variance"), [("attenuated", np.e**2 / 5000), ("unattenuated", 1 / 5000)])
def test_only_attenuated_noise_grows_behind_the_object(noise, variance):
    exact = np.full((40, 50, 60), 2, np.float32)
    measured = Scanner(**SMALL).counter(Dose(photons=5000, noise=noise)).measure(exact, generator(1))
    assert measured.var() == pytest.approx(variance, rel=0.02)
    assert measured.mean() == pytest.approx(2, abs=0.002)
    assert np.all(exact == 2)


def test_a_pixel_that_counts_nothing_stays_finite():
    measured = Scanner(**SMALL).counter(Dose(photons=10)).measure(np.full((40, 50, 60), 30.0), generator(1))
    np.testing.assert_allclose(measured, np.log(20), rtol=1e-6)


@pytest.mark.parametrize("fwhm_px", [0.4, 1.0, 5.0])
def test_blur_keeps_the_intensity_and_has_the_width_asked(fwhm_px):
    intensity = np.ones((1, 41, 45), np.float32)
    intensity[0, 20, 22] = 1001
    spread = (
        np.exp(-PhotonCounter((41, 45), 1, "none", fwhm_px).measure(-np.log(intensity), None).astype(float))[
            0
        ]
        - 1
    )
    assert spread.sum() == pytest.approx(1000, rel=1e-4)
    for profile, centre in ((spread.sum(axis=1), 20), (spread.sum(axis=0), 22)):
        variance = profile @ (np.arange(len(profile)) - centre) ** 2 / 1000
        assert variance == pytest.approx(fwhm_px**2 / (8 * np.log(2)), rel=0.01)


@pytest.mark.parametrize("shape", [(3, 8, 6), (3, 8, 5), (3, 7, 5)])
def test_leaping_over_rows_leaves_a_seeds_numbers_as_they_are(shape):
    expected = generator(0).integers(0, 2**32, shape, np.uint32)
    np.testing.assert_array_equal(_random_bits(shape, generator(0), slice(2, 5)), expected[:, 2:5])


def test_a_few_rows_measure_as_they_do_on_the_whole_detector():
    scanner, dose = Scanner(**SMALL, blur_fwhm_mm=0.7), Dose(noise="unattenuated")
    exact = generator(2).random((40, 50, 60), dtype=np.float32)
    rows = scanner.rows_behind(slice(20, 30))
    whole = scanner.counter(dose).measure(exact, generator(3))
    part = scanner.counter(dose, rows).measure(exact[:, rows], generator(3))
    np.testing.assert_allclose(part[:, 20 - rows.start : 30 - rows.start], whole[:, 20:30], atol=1e-6)


@pytest.mark.parametrize("noise", ["attenuated", "unattenuated"])
def test_noise_does_not_depend_on_how_many_views_are_drawn_at_once(noise, monkeypatch):
    scanner = Scanner(views=7, detector_shape=(5, 9), blur_fwhm_mm=0.7)
    exact = generator(2).random((7, 5, 9), dtype=np.float32)
    whole = scanner.counter(Dose(noise=noise)).measure(exact, generator(3))
    monkeypatch.setattr("breastiq.physics.counting._PIXELS_AT_ONCE", 1)
    np.testing.assert_array_equal(scanner.counter(Dose(noise=noise)).measure(exact, generator(3)), whole)


def test_reconstructed_noise_matches_the_baek_lab_code(reference_data):
    expected = json.loads((reference_data / "reference/baek_lab_fdk/noise_sd.json").read_text())
    scanner = Scanner(detector_shape=(129, 129))
    noise = scanner.counter(Dose(noise="unattenuated")).measure(np.zeros((200, 129, 129), "f4"), generator(4))
    windows = ["hann", "shepp-logan", "ram-lak"]
    # An even number of slices falls on and between the detector's rows equally often, as their 129 do.
    voxel_mm = 0.388 * 460 / 880 / 2
    grid = tomography.Grid((8, 129, 129), voxel_mm, (voxel_mm / 2, 0, 0))
    plan = tomography.FdkPlan(scanner.geometry(), [grid], [tomography.Filter(window) for window in windows])
    for window, values in zip(windows, plan.reconstruct(noise)[0], strict=True):
        assert 10 * values.std() == pytest.approx(expected[f"{window.replace('-', '_')}_noise_sd"], rel=0.07)
