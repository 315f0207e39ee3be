import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import fft

from breastiq import InputError
from breastiq.base.seeds import generator
from breastiq.simulation.ct.field_centre import FieldCentre, _coefficients
from breastiq.simulation.fields import (
    coefficient_scale,
    gaussian_field,
    half_grid,
    power_law_field,
    random_coefficients,
)


def radii(shape, spacing):
    axes = [fft.fftfreq(n, d) for n, d in zip(shape, spacing, strict=True)]
    return np.sqrt(sum(axis**2 for axis in np.meshgrid(*axes, indexing="ij", sparse=True)))


@pytest.mark.parametrize(
    ("shape", "spacing", "exponent"),
    [((96, 128), (0.1, 0.07), 3.0), ((63, 65), (1, 1), 1.5), ((24, 30, 27), (0.2, 0.1, 0.3), 4.0)],
)
def test_the_spectrum_has_the_exponent_and_the_variance_is_one(shape, spacing, exponent):
    fields = [power_law_field(shape, spacing, exponent, generator(0, case)) for case in range(150)]
    power = np.mean([abs(fft.fftn(field)) ** 2 for field in fields], axis=0).ravel()[1:]
    slope = np.polyfit(np.log(radii(shape, spacing).ravel()[1:]), np.log(power), 1)[0]
    assert -slope == pytest.approx(exponent, abs=0.02)
    assert np.var(fields) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("shape", [(6, 6), (5, 7), (4, 3, 2)])
def test_a_flat_spectrum_gives_independent_samples_of_variance_one(shape):
    amplitude, rng = np.ones((*shape[:-1], shape[-1] // 2 + 1), np.float32), generator(1)
    samples = np.array([gaussian_field(amplitude, shape, rng).ravel() for _ in range(3000)])
    np.testing.assert_allclose(np.cov(samples.T), np.eye(samples.shape[1]), atol=0.09)


@pytest.mark.parametrize("direction", [0, 30, 90, 135])
def test_structures_run_along_the_direction(direction):
    field = power_law_field((256, 256), (0.1, 0.08), 3, generator(2), stretch=2, direction_deg=direction)
    frequency = fft.fftfreq(256, 0.08) + 1j * fft.fftfreq(256, 0.1)[:, None]
    band = (abs(frequency) > 0.5) & (abs(frequency) < 4.5)
    level = abs(fft.fft2(field)[band]) ** 2 * abs(frequency[band]) ** 3
    off_axis = abs(np.sin(np.angle(frequency[band]) - np.radians(direction)))
    assert level[off_axis > 0.998].mean() / level[off_axis < 0.06].mean() == pytest.approx(2**3, rel=0.15)


@given(st.integers(2, 20), st.integers(2, 20), st.floats(0, 8), st.floats(1e-3, 1e3))
def test_the_spacing_alone_changes_nothing(rows, columns, exponent, spacing):
    fields = [power_law_field((rows, columns), step, exponent, generator(3)) for step in (1, spacing)]
    np.testing.assert_allclose(*fields, atol=1e-4)
    assert abs(fields[0].mean()) < 1e-4


def test_impossible_fields_are_refused():
    with pytest.raises(InputError, match="positive spacing"):
        power_law_field((8, 8), 0, 3, generator(0))


@pytest.mark.parametrize(("size", "exponent"), [(32, 3.0), (21, 2.0), (24, 4.5), (16, 0.0)])
def test_the_centre_has_the_covariance_of_the_large_field(size, exponent):
    period = 4 * size
    radius = radii((period,) * 3, (1, 1, 1))
    radius[0, 0, 0] = np.inf
    power = np.where(np.isfinite(radius), radius**-exponent, 0)
    exact = fft.ifftn(power).real[:size, :size, :size]
    centre, rng = FieldCentre(size, period, exponent), generator(4)
    fields = np.array([centre.draw(rng) for _ in range(250)], dtype=float)
    # Mean squared differences, which are the covariance seen from the other side, vary little between draws.
    for lag, tolerance in [(1, 0.02), (3, 0.03), (8, 0.05), (size - 1, 0.1)]:
        for axis in (1, 2, 3):
            along = np.moveaxis(fields, axis, 1)
            measured = np.mean((along[:, lag:] - along[:, :-lag]) ** 2)
            assert measured == pytest.approx(2 * (exact[0, 0, 0] - exact[lag, 0, 0]), rel=tolerance)


def test_the_two_parts_add_up_to_the_exact_covariance():
    radius = np.sqrt(sum(axis**2 for axis in half_grid((256,) * 3, (1, 1, 1))))
    radius[0, 0, 0] = np.inf
    exact = fft.irfftn(radius**-3)[:64, :64, :64]
    # Summing the powers in place of random coefficients gives the covariance at every lag.
    centre = FieldCentre(64, 256, 3.0)
    fine = (centre._fine / coefficient_scale(centre.fine_size)).astype(np.complex64)
    covariance = centre._coarse_part(centre._coarse.astype(np.complex64) ** 2) + centre._fine_part(fine**2)
    assert abs(covariance - exact).max() < 0.003 * exact[0, 0, 0]


@pytest.mark.parametrize("shape", [(5, 7, 3), (40, 50, 60)])
def test_compiled_coefficients_are_those_of_numpys_sines_and_logarithms(shape):
    deviation = generator(1).random(shape, np.float32)
    expected = random_coefficients(deviation, generator(2))
    np.testing.assert_allclose(_coefficients(deviation, generator(2)), expected, atol=1e-7, rtol=2e-6)
