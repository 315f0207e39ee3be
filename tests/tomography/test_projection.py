import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.tomography import KINDS, assert_close, chords, irregular, scan, siddon

from breastiq import Volume, tomography
from breastiq.base.threads import serial


@pytest.mark.parametrize("kind", KINDS)
def test_voxels_match_a_ray_by_ray_siddon(kind):
    for seed in range(12):
        geometry, volume = irregular(kind, seed)
        assert_close(tomography.project(volume, geometry), siddon(volume, geometry), 1e-5)


@pytest.mark.parametrize("travel", ["rows", "columns"])
def test_thick_planes_of_voxels_as_small_as_the_pixels_match_siddon(travel):
    rng = np.random.default_rng(0)
    for case in range(24):
        in_faces = case < 6  # The middle rays of an odd detector run along a face of an even volume.
        geometry = tomography.tomosynthesis(
            source_to_detector_mm=rng.choice([40, 650]),
            pivot_mm=5,
            arc_deg=40,
            views=3,
            detector_shape=(21, 21) if in_faces else rng.integers(3, 40, 2),
            pixel_mm=0.25,
            travel=travel,
            source_offset_mm=(0, 0) if in_faces else rng.uniform(-1, 1, 2) * rng.choice([3, 20]),
        )
        shape = (4, 12, 12) if in_faces else (rng.integers(1, 5), *rng.integers(8, 50, 2))
        side = rng.choice([0.25, rng.uniform(0.25, 0.5)])
        volume = Volume(rng.random(shape, "f4"), (1.5, side, side), (shape[0] * 0.75, 0, 0))
        assert_close(tomography.project(volume, geometry), siddon(volume, geometry), 1e-5)


@pytest.mark.parametrize("layers", [16, 40, 70, 120])
@pytest.mark.parametrize("mask", [False, True])
def test_a_tall_volume_in_a_wide_cone_matches_siddon(layers, mask):
    geometry = scan(
        source_to_axis_mm=22, source_to_detector_mm=45, views=5, detector_shape=(23, 9), pixel_mm=2
    )
    values = np.random.default_rng(0).random((layers, 21, 18), "f4")
    values[:, :4, :4] = values[:, -4:] = values[:, :4, -4:] = values[:, :2] = 0
    volume = Volume(values > 0.5 if mask else values, (0.15, 0.4, 0.4), (1, 0, 0))
    assert_close(tomography.project(volume, geometry), siddon(volume, geometry), 1e-5)


def test_rays_in_voxel_faces_are_counted_once():
    geometry = scan(views=8, detector_shape=(9, 9), offset_px=0, pixel_mm=2.0)
    projections = tomography.project(Volume(np.ones((8, 8, 8)), 1.0), geometry)
    np.testing.assert_allclose(projections[:, 4, 4], [8, 8 * 2**0.5] * 4, rtol=1e-6)


def test_the_parts_of_a_volume_add_up_to_the_whole():
    geometry = scan(views=8, detector_shape=(21, 21), offset_px=0, pixel_mm=2.0)
    volume = Volume(np.random.default_rng(0).random((8, 16, 10)), 1.0)
    total = np.zeros(geometry.shape, "f4")
    for part, y in ((slice(8), -4), (slice(8, None), 4)):
        assert (
            tomography.project(Volume(volume.values[:, part], 1.0, (0, y, 0)), geometry, out=total) is total
        )
    assert_close(total, tomography.project(volume, geometry), 1e-6)


def test_a_crop_gives_those_pixels_of_the_whole():
    geometry, volume = irregular("cone", 3)
    part = tomography.project(volume, geometry.crop(slice(2, 8), slice(1, None, 2)).select([2, 0]))
    assert_close(part, tomography.project(volume, geometry)[[2, 0], 2:8, 1::2], 1e-6)


def test_type_layout_and_threads_change_nothing():
    geometry, counts = (
        scan(views=40, detector_shape=(30, 30)),
        np.random.default_rng(0).integers(0, 9, (16, 9, 11)),
    )
    expected = tomography.project(Volume(counts.astype("f4"), 0.4), geometry)
    ordered = np.ascontiguousarray(counts.transpose(1, 2, 0), "f4").transpose(2, 0, 1)
    with serial():
        for values in (counts, counts.astype(">u2"), np.asfortranarray(counts, "f8"), ordered):
            np.testing.assert_array_equal(tomography.project(Volume(values, 0.4), geometry), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_ellipsoids_match_the_closed_form(kind):
    geometry, volume = irregular(kind, 1)
    rng = np.random.default_rng(2)
    centres = volume.centre_mm[::-1] + rng.uniform(-4, 4, (9, 3))
    axes, values, turns = (
        rng.uniform(0.3, 6, (9, 3)),
        rng.normal(size=9),
        Rotation.random(9, rng=rng).as_matrix(),
    )
    expected = sum(v * chords(geometry, *one) for v, *one in zip(values, centres, axes, turns, strict=True))
    assert_close(
        tomography.project_ellipsoids(centres, axes, values, geometry, rotations=turns), expected, 3e-5
    )
    expected = sum(
        chords(geometry, centre, radius) for centre, radius in zip(centres, axes[:, 0], strict=True)
    )
    assert_close(tomography.project_spheres(centres, axes[:, 0], 1.0, geometry), expected, 3e-5)


def test_many_rays_a_pixel_keep_the_volume_of_a_grain_smaller_than_a_pixel():
    geometry = scan(views=7, detector_shape=(9, 9))
    shadow = tomography.project_spheres([0.03, -0.11, 0.1], 0.05, 1.0, geometry, rays_per_side=48)
    np.testing.assert_allclose(
        shadow.sum(axis=(1, 2)) * (0.388 * 460 / 880) ** 2, 4 / 3 * np.pi * 0.05**3, rtol=0.01
    )


def test_a_voxelised_sphere_approaches_the_analytic_one():
    geometry, at = scan(views=5, detector_shape=(41, 43), pixel_mm=0.7), (np.arange(96) - 47.5) * 0.125
    ball = at[:, None, None] ** 2 + at[:, None] ** 2 + at**2 <= 25
    voxels = tomography.project(Volume(ball, 0.125, (1.0, -2.0, 0.5)), geometry)
    assert np.sqrt(np.mean((voxels - chords(geometry, [0.5, -2.0, 1.0], 5.0)) ** 2)) < 0.125  # One voxel.


def test_no_objects_cast_no_shadow():
    assert not tomography.project_spheres(np.empty((0, 3)), [], [], scan(views=2)).any()
