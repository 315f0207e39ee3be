"""The ACR phantom and beads, painted from closed forms."""

import numpy as np
import pytest
from scipy import ndimage
from support.painted_qc import SPECK_CONTRASTS, TOP, Detector, acr_d_primes, paint, paint_beads, places, save

from breastiq import Volume, measure_qc
from breastiq.images import Header, write_tomosynthesis
from breastiq.qc.acr.search import roughness, searched_d_prime


@pytest.mark.parametrize(
    ("turn_deg", "mirrored", "size_mm"),
    [(0, False, (150, 90)), (3, True, (150, 90)), (125, False, (145, 155)), (270, True, (120, 150))],
)
def test_the_insert_is_found_without_an_outline_and_ranked_in_order(tmp_path, turn_deg, mirrored, size_mm):
    values = paint("acr", size_mm=size_mm, turn_deg=turn_deg, heel=0.08, label=True, bad=10)
    (one,) = measure_qc(save(tmp_path / "acr.dcm", values[:, :: -1 if mirrored else 1])).measurements
    found = {name: estimate.value for name, estimate in one.metrics.items()}
    assert one.test == "acr" and found["snr"] == pytest.approx(1 / Detector().relative_sd, rel=0.02)
    specks = np.array([found[f"specks_{rank}_contrast"] for rank in (1, 2)]) / SPECK_CONTRASTS[:2]
    assert ((specks > 0.7) & (specks < 1)).all(), "the detector's blur lowers a speck's contrast a little"
    assert [found[f"fibre_{rank}_contrast"] for rank in (1, 2)] == pytest.approx([0.0178, 0.015], rel=0.15)
    assert found["mass_1_d_prime"] > found["mass_3_d_prime"] > found["mass_6_d_prime"]


def test_each_objects_d_prime_is_that_of_its_closed_form(tmp_path):
    truths, ratios, covered = acr_d_primes(Detector()), [], []
    for seed in range(3):
        path = save(tmp_path / "acr.dcm", paint("acr-caps", size_mm=(150, 90), seed=seed))
        metrics = measure_qc(path).measurements[0].metrics
        ratios.append(
            [
                [metrics[f"{kind}_{rank}_d_prime"].value / truths[f"{kind}_{rank}"] for rank in (1, 2, 3)]
                for kind in ("fibre", "specks", "mass")
            ]
        )
        covered += [metrics[f"{name}_d_prime"].covers(truth) for name, truth in truths.items()]
    fibres, specks, masses = np.mean(ratios, axis=(0, 2))
    assert (fibres, specks) == pytest.approx((1, 1), abs=0.07) and masses == pytest.approx(1, abs=0.1)
    assert np.mean(covered) > 0.85


def test_mottled_wax_is_a_phantom_and_stars_in_tissue_are_not(tmp_path):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((150, 90)), 1.5)
    phantom, texture = paint("acr", size_mm=(150, 90)), ndimage.zoom(texture / texture.std(), 10, order=1)
    assert (
        measure_qc(save(tmp_path / "wax.dcm", phantom * (1 + 0.003 * texture))).measurements[0].test == "acr"
    )
    values = phantom * (1 + 0.03 * texture)
    assert "tissue" in measure_qc(save(tmp_path / "breast.dcm", values)).skipped[0].reason


def test_stars_beside_one_line_and_one_lump_are_no_phantom(tmp_path):
    values, at = paint("acr", size_mm=(150, 90), turn_deg=0), places((150, 90), 0.1)
    bare = (np.abs(at.real - 1) > 11) & (at.imag < 42)
    values[bare] = paint("flat", size_mm=(150, 90), seed=1)[bare]
    assert not measure_qc(save(tmp_path / "shown.dcm", 2000 - values, kind="processed")).measurements


def test_stars_in_plain_ground_beside_something_large_are_no_phantom(tmp_path):
    values, at = paint("acr", size_mm=(150, 90), turn_deg=0), places((150, 90), 0.1)
    values[at.imag < -25] *= 0.5
    result = measure_qc(save(tmp_path / "shown.dcm", 2000 - values, kind="processed"))
    assert "not the ACR phantom" in result.skipped[0].reason


def test_a_processed_image_gives_d_prime_and_no_snr_and_the_count_follows_its_threshold(tmp_path):
    values = paint("acr", size_mm=(150, 90))
    raw = measure_qc(save(tmp_path / "raw.dcm", values)).measurements[0].metrics
    shown = save(tmp_path / "shown.dcm", 8000 - 9000 * np.log(values / 1000), kind="processed")
    processed = measure_qc(shown, count_d_prime=10).measurements[0].metrics
    assert "snr" not in processed
    assert processed["fibre_1_d_prime"].value == pytest.approx(raw["fibre_1_d_prime"].value, rel=0.03)
    seen = [processed[f"specks_{rank}_d_prime"].value >= 10 for rank in range(1, 7)]
    assert processed["specks_count"].value == seen.index(False) < raw["specks_count"].value


@pytest.mark.parametrize("truth", [0, 3, 6])
def test_the_search_does_not_inflate_d_prime(truth):
    rng, blob = np.random.default_rng(0), np.zeros((60, 60))
    blob[30, 30] = 1
    blob = ndimage.gaussian_filter(blob, 2 * np.sqrt(2))
    fields = ndimage.gaussian_filter(rng.normal(size=(600, 60, 60)), 2, axes=(1, 2), mode="wrap")
    fields /= fields.std()
    best = (fields + truth * blob / blob.max())[:, 15:45, 15:45].max(axis=(1, 2))
    extent = 30**2 * np.mean([roughness(field, (1, 1)) for field in fields[:50]])
    groups = [searched_d_prime(six.mean(), extent, 6) for six in best.reshape(-1, 6)]
    assert np.mean([one.covers(truth) for one in groups]) > 0.9
    assert np.median([one.value for one in groups]) == pytest.approx(truth, abs=0.2 if truth else 0.7)


def test_the_best_plane_of_a_volume_gives_the_z_resolution(tmp_path):
    unit, rng = Detector(pixel_mm=0.14), np.random.default_rng(0)
    objects = 1000 - paint("acr", unit, size_mm=(150, 90), noisy=False)
    depth = 0.5 ** (4 * ((np.arange(15)[:, None, None] - 8.4) / 3) ** 2)
    values = np.rint(3000 + 10 * objects * depth + 40 * rng.standard_normal((15, *objects.shape), np.float32))
    volume = Volume(values.astype(np.uint16), (1, 0.14, 0.14), header=Header(kind="tomosynthesis"))
    write_tomosynthesis(tmp_path / "acr.dcm", volume)
    (one,) = measure_qc(tmp_path).measurements
    assert one.test == "acr" and one.metrics["z_fwhm_mm"].value == pytest.approx(3, rel=0.05)
    assert one.metrics["height_mm"].value == pytest.approx(8.4, abs=0.1)


def test_beads_give_their_widths_spread_and_distortion(tmp_path):
    path = paint_beads(tmp_path / "beads.dcm", (7, 0.8, 1.2), turn_deg=0, stretch=1.02, noise=0.004)
    (one,) = measure_qc(path, bead_spacing_mm=30).measurements
    truths = {"z_fwhm_mm": 7, "y_fwhm_mm": 0.8, "x_fwhm_mm": 1.2, "beads": 4}
    truths |= {
        "artefact_spread_5mm": 0.5 ** (4 * (5 / 7) ** 2),
        "distortion_percent": 1,
        "scale_error_percent": 1,
    }
    assert {name: one.metrics[name].value for name in truths} == pytest.approx(truths, rel=0.03, abs=0.01)


@pytest.mark.parametrize("textured", [True, False])
def test_calcifications_in_tissue_and_burnt_in_marks_are_no_beads(tmp_path, textured):
    rng = np.random.default_rng(0)
    values = 4000 + rng.normal(0, 20, (9, 300, 300))
    if textured:
        values += ndimage.gaussian_filter(rng.normal(0, 3000, (300, 300)), 10)
        values[3:6, 150:155, 150:155] += np.array([800, 2000, 800])[:, None, None]
    else:
        values[:, 150:155, 150:155] = TOP
    write_tomosynthesis(
        tmp_path / "v.dcm", Volume(values, (1, 0.2, 0.2), header=Header(kind="tomosynthesis"))
    )
    assert "neither the ACR phantom nor beads" in measure_qc(tmp_path).skipped[0].reason
