import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import fft

from breastiq import InputError
from breastiq.base.seeds import generator
from breastiq.base.settings import parse_settings
from breastiq.simulation.ct.anatomy import Anatomy, Breasts, CentralLesion, Insertion


def direct_glandular(size, fraction, rng, kernel, inside):
    """Han 2018 to the letter: filter white noise on the large grid, cut out the ball, and sort."""
    field = fft.irfftn(fft.rfftn(rng.standard_normal((4 * size,) * 3, dtype=np.float32)) * kernel)
    centre = field[(slice(3 * size // 2, 5 * size // 2),) * 3]
    return centre >= np.quantile(centre[inside], 1 - fraction)


def disagreements(glandular, inside):
    """How often voxels a few steps apart are different tissues."""
    pairs = [(inside[lag:] & inside[:-lag], glandular[lag:] != glandular[:-lag]) for lag in (1, 2, 5, 12)]
    return [differ[both].mean() for both, differ in pairs]


@pytest.mark.parametrize("fraction", [0.5, 0.2])
def test_thresholded_statistics_match_the_direct_method(fraction):
    size, rng = 20, generator(0)
    axes = np.meshgrid(*[fft.fftfreq(4 * size)] * 2, fft.rfftfreq(4 * size), indexing="ij", sparse=True)
    radius = np.sqrt(sum(axis**2 for axis in axes))
    radius[0, 0, 0] = radius[0, 0, 1]
    breasts = Breasts(Anatomy(voxels=size, glandular_fraction=fraction))
    volumes = [breasts.draw(rng).values for _ in range(300)]
    inside, kernel = volumes[0] > 0, (radius**-1.5).astype(np.float32)
    fast = np.array([disagreements(values > 0.02, inside) for values in volumes])
    direct = np.array(
        [disagreements(direct_glandular(size, fraction, rng, kernel, inside), inside) for _ in range(80)]
    )
    error = np.sqrt(fast.var(axis=0) / len(fast) + direct.var(axis=0) / len(direct))
    assert np.all(abs(fast.mean(axis=0) - direct.mean(axis=0)) < 3.5 * error)
    assert np.all(error < 0.04 * direct.mean(axis=0))


@given(st.integers(16, 25), st.floats(0, 1), st.floats(0, 8))
def test_the_ball_has_two_tissues_in_the_proportion_asked(voxels, fraction, exponent):
    anatomy = Anatomy(voxels=voxels, glandular_fraction=fraction, exponent=exponent)
    values = Breasts(anatomy).draw(generator(1)).values
    tissue = values[values > 0]
    assert len(tissue) == pytest.approx(np.pi / 6 * voxels**3, rel=0.03)
    assert tissue.mean(dtype=float) == pytest.approx(0.0194 + 0.0039 * fraction, abs=3e-6)
    assert np.minimum(abs(tissue - 0.0194), abs(tissue - 0.0233)).max() < 1e-6


def test_cases_are_independent():
    breasts = Breasts(Anatomy(voxels=24))
    volumes = np.array([breasts.draw(generator(0, case)).values.ravel() for case in range(60)])
    correlations = np.corrcoef(volumes[:, volumes[0] > 0])[np.triu_indices(60, 1)]
    assert abs(correlations.mean()) < 0.005


@pytest.mark.parametrize("voxels", [40, 41])
@pytest.mark.parametrize("kind", ["sphere", "mass", "spiculated"])
def test_a_lesion_replaces_the_tissue_at_the_centre(kind, voxels):
    anatomy = Anatomy(voxels=voxels)
    insertion = Insertion(CentralLesion(kind=kind, attenuation_per_mm=0.05), anatomy)
    breast = Breasts(anatomy).draw(generator(2))
    tissue, change = breast.values[insertion.cube], insertion.change(breast.values[insertion.cube]).values
    filled = change / (0.05 - tissue)
    volume = filled.sum() * 0.16**3 / (4 / 3 * np.pi)
    assert 1.0 < volume < 1.5 if kind == "spiculated" else volume == pytest.approx(1, abs=0.02)
    assert (tissue + change)[(len(change) // 2,) * 3] == pytest.approx(0.05)
    assert insertion.cube[0].start + insertion.cube[0].stop == voxels


def test_a_lesion_larger_than_the_ball_is_refused():
    with pytest.raises(InputError, match="smaller lesion"):
        Insertion(CentralLesion(diameter_mm=30), Anatomy())


def test_attenuation_per_centimetre_is_refused():
    with pytest.raises(InputError, match="glandular_per_mm"):
        parse_settings(Anatomy, {"glandular_per_mm": 0.233})
