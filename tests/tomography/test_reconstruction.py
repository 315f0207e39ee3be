import numpy as np
import pytest
from support.tomography import assert_close, chords, irregular, scan, textbook_fdk
from threadpoolctl import threadpool_info, threadpool_limits

from breastiq import tomography
from breastiq.base.threads import serial
from breastiq.tomography import FdkPlan, Filter, Grid
from breastiq.tomography.cpu import backproject, symmetric
from breastiq.tomography.filters import LineFilter


def noise(geometry):
    return np.random.default_rng(0).normal(size=geometry.shape).astype("f4")


def fdk_on(grid, projections, geometry, **options):
    place = {"shape": grid.shape, "voxel_mm": grid.voxel_mm, "centre_mm": grid.centre_mm}
    return tomography.fdk(projections, geometry, **place, **options).values


@pytest.mark.parametrize("kind", ["cone", "wide cone", "flipped"])
def test_fdk_matches_the_textbook_up_to_and_past_the_detectors_edges(kind):
    for seed in range(20):
        geometry, volume = irregular(kind, seed)
        depth = [volume.voxel_mm[0], 0.03, 4.0, 17.0][seed % 4]
        shape = (1 if seed % 5 == 0 else volume.shape[0] | 1, *volume.shape[1:])
        grid, data = Grid(shape, (depth, *volume.voxel_mm[1:]), volume.centre_mm), noise(geometry)
        assert_close(fdk_on(grid, data, geometry), textbook_fdk(data, geometry, grid), 1e-5)


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        ((16, 20, 20), {}),
        ((9, 17, 17), {"arc_deg": -360}),
        ((61, 35, 35), {"offset_px": (1.5, 0.3)}),
        ((8, 1, 1), {}),
    ],
)
def test_the_symmetric_path_matches_the_textbook(shape, changes, monkeypatch):
    monkeypatch.setattr(symmetric, "_FEWEST_UPDATES", 0)
    monkeypatch.setattr(backproject, "_add_volume", None)
    geometry, grid = scan(views=12, detector_shape=(20, 23), start_deg=7, **changes), Grid(shape, 0.15)
    assert_close(fdk_on(grid, noise(geometry), geometry), textbook_fdk(noise(geometry), geometry, grid), 1e-5)


@pytest.mark.parametrize(
    ("centre", "changes"),
    [
        ((0.01, 0, 0), {}),
        ((0, 0.01, 0), {}),
        ((0, 0, 0), {"offset_px": (0.2, 0)}),
        ((0, 0, 0), {"views": 14}),
    ],
)
def test_a_broken_symmetry_is_noticed(centre, changes, monkeypatch):
    monkeypatch.setattr(symmetric, "_FEWEST_UPDATES", 0)
    geometry, grid = (
        scan(**{"views": 12, "detector_shape": (20, 23), **changes}),
        Grid((16,) * 3, 0.15, centre),
    )
    assert_close(fdk_on(grid, noise(geometry), geometry), textbook_fdk(noise(geometry), geometry, grid), 1e-5)


@pytest.mark.parametrize("size", [1, 20, 37])
@pytest.mark.parametrize("arc_deg", [360, -360])
def test_a_plane_that_shares_the_scans_quarter_turns_matches_the_textbook(size, arc_deg):
    geometry = scan(views=12, detector_shape=(20, 23), start_deg=7, arc_deg=arc_deg, offset_px=(1.5, 0.3))
    grid, data = Grid((1, size, size), 0.15, (0.4, 0, 0)), noise(geometry)
    plan = FdkPlan(geometry, [grid], [Filter([gain, gain]) for gain in (1, 2, 3)])
    assert symmetric.quarter_turn(plan._steps[0].batches[0])
    expected = textbook_fdk(data, geometry, grid)
    assert_close(plan.reconstruct(data)[0], np.stack([expected, 2 * expected, 3 * expected]), 1e-5)


@pytest.mark.parametrize("shape", [(61, 35, 35), (1, 70, 131), (8, 1, 1)])
def test_grids_of_several_tiles_match_the_textbook(shape):
    geometry, grid = scan(views=12, detector_shape=(20, 23), offset_px=(1.5, 0.3)), Grid(shape, 0.15)
    assert_close(fdk_on(grid, noise(geometry), geometry), textbook_fdk(noise(geometry), geometry, grid), 1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"arc_deg": 215, "start_deg": 100},
        {"arc_deg": -300},
        {"arc_deg": 250, "offset_px": 9.5},
        {"arc_deg": 720},
        {"views": np.linspace(0, 360, 181)},
        {"views": np.random.default_rng(0).permutation(360 * np.linspace(0, 1, 300, endpoint=False) ** 1.4)},
        {"offset_px": 6.3},
        {"offset_px": 25.25, "detector_shape": (9, 81)},
        {"offset_px": -25.25, "detector_shape": (9, 81)},
    ],
)
def test_a_sphere_comes_back_at_its_attenuation(changes):
    settings = {
        "source_to_axis_mm": 80,
        "source_to_detector_mm": 160,
        "detector_shape": (9, 151),
        "pixel_mm": 0.5,
    }
    geometry = scan(**{**settings, **changes})
    projections = tomography.project_spheres([2, -1, 0], 11, 0.02, geometry, rays_per_side=3)
    values = fdk_on(Grid((1, 25, 25), 0.5, (0, -1, 2)), projections, geometry, window="hann")
    np.testing.assert_allclose(values, 0.02, rtol=0.005)


@pytest.mark.parametrize("travel", ["rows", "columns"])
def test_tomosynthesis_focuses_a_sphere_where_it_is_and_at_its_attenuation(travel):
    geometry = tomography.tomosynthesis(
        source_to_detector_mm=650,
        pivot_mm=50,
        arc_deg=50,
        views=25,
        detector_shape=(190, 170),
        pixel_mm=0.2,
        travel=travel,
        source_offset_mm=(-17, 3),
    )
    projections = tomography.project_spheres([3.0, -2.0, 12.5], 1.5, 0.05, geometry, rays_per_side=3)
    volume = tomography.fdk(projections, geometry, shape=(24, 61, 61), voxel_mm=(1, 0.2, 0.2), window="hann")
    assert volume.centre_mm == (12, 0, 0)
    # From 37.5 mm below the pivot, the arc of radius 600 mm looks that much narrower.
    assert volume.values[12, 20, 45] == pytest.approx(0.05 * 600 / 637.5, rel=0.01)
    bright = np.argwhere(volume.values > 0.035).mean(axis=0)
    np.testing.assert_allclose(bright, [12, 20, 45], atol=0.3)


def test_tomosynthesis_of_a_truncated_slab_has_no_bright_edge():
    geometry = tomography.tomosynthesis(
        source_to_detector_mm=650, pivot_mm=0, arc_deg=15, views=9, detector_shape=(200, 12), pixel_mm=0.2
    )
    values = tomography.fdk(np.ones(geometry.shape), geometry, shape=(1, 196, 4), voxel_mm=0.2).values
    assert np.abs(values).max() < 0.1  # Padding with zeros gives 0.4.


@pytest.mark.parametrize("kind", ["cone", "tomosynthesis rows", "tomosynthesis columns"])
def test_a_plan_equals_separate_reconstructions(kind, monkeypatch):
    geometry, volume = irregular(kind, 4)
    shapes = [(1, 9, 8), (7, 1, 9), (6, 7, 1), (3, 4, 5)]
    grids = [Grid(shape, 0.4, np.add(volume.centre_mm, 0.3 * i)) for i, shape in enumerate(shapes)]
    filters = [Filter(w, i, 4) for w in tomography.WINDOWS for i in tomography.INTERPOLATIONS]
    filters += [Filter([1.0, gain]) for gain in np.linspace(0, 1, 7)]
    expected = [[fdk_on(grid, noise(geometry), geometry, **vars(spec)) for spec in filters] for grid in grids]
    monkeypatch.setattr("breastiq.tomography.reconstruction.batch_bytes", lambda *_: 1)
    plan = FdkPlan(geometry, grids, filters)
    for result, separate in zip(plan.reconstruct(noise(geometry)[:, plan.rows]), expected, strict=True):
        assert_close(result, np.array(separate), 1e-5)


def test_central_planes_read_few_rows():
    assert FdkPlan(scan(), [Grid((1, 128, 128), 0.1014)], [Filter()]).rows == slice(74, 76)


@pytest.mark.parametrize("axis", "zyx")
def test_planes_are_those_of_the_volume(axis):
    geometry = scan(views=9, detector_shape=(20, 20))
    volume = tomography.fdk(noise(geometry), geometry, shape=(9, 9, 9), voxel_mm=0.25).values
    planes = tomography.fdk_planes(
        noise(geometry), geometry, positions_mm=[0.5, -1], shape=(9, 9), pixel_mm=0.25, axis=axis
    )
    expected = np.moveaxis(volume, "zyx".index(axis), 0)[[6, 0]]
    assert_close(np.array([plane.values for plane in planes]), expected, 1e-5)


@pytest.mark.parametrize("interpolation", ["fourier", "fourier-2d"])
@pytest.mark.parametrize("offset_px", [0.25, 6.3])
def test_a_plane_that_is_filtered_at_its_own_lines_is_that_of_the_volume(interpolation, offset_px):
    """The plane overhangs the detector. The volume has too many lines to be filtered in that way."""
    geometry = scan(views=14, detector_shape=(20, 24), offset_px=offset_px)
    plane, volume = (Grid((25, size, 31), 0.25) for size in (1, 31))
    plan = FdkPlan(geometry, [plane], [Filter("hann", interpolation)])
    assert all(step.batches[0].positions is not None for step in plan._steps)
    expected = fdk_on(volume, noise(geometry), geometry, window="hann", interpolation=interpolation)
    assert_close(plan.reconstruct(noise(geometry))[0][0], expected[:, 15:16], 1e-5)


@pytest.mark.parametrize("shape", [(1, 9, 9), (7, 1, 9), (5, 6, 7)])
@pytest.mark.parametrize(("offset_px", "x_mm"), [(0.25, 0), (0.25, 6), (40.3, 3)])
@pytest.mark.parametrize(
    ("window", "smooth"), [("ram-lak", True), ("hann", True), (np.random.default_rng(0).random(40), False)]
)
def test_a_small_region_of_a_wide_detector_is_as_if_every_pixel_were_filtered(
    shape, offset_px, x_mm, window, smooth, monkeypatch
):
    geometry = scan(views=104, detector_shape=(12, 200), pixel_mm=0.3, offset_px=offset_px)
    grid, data = Grid(shape, 0.2, (0, 0, x_mm)), 1 + noise(geometry)
    filters = [Filter(window, interpolation) for interpolation in ("linear", "fourier")]
    plan = FdkPlan(geometry, [grid], filters)
    (condensed,) = plan.reconstruct(data)
    inputs = [one.matrices.shape[2] for step in plan._steps for one in step.bank._stretches.values()]
    assert inputs
    assert max(inputs) < 150 or not smooth
    monkeypatch.setattr("breastiq.tomography.stretch._MOST_SHAPES", 200)
    assert_close(condensed, FdkPlan(geometry, [grid], filters).reconstruct(data)[0], 1e-5)


def filtered(spec, line, *, by_matrix):
    fold = spec.folds[0]
    out = np.empty(((len(line) - 1) * fold + 1, 1), "f4")
    LineFilter(spec, len(line), fold).apply(
        line[:, None].astype("f4"), range(len(out)), out, by_matrix=by_matrix
    )
    return out[:, 0]


@pytest.mark.parametrize("by_matrix", [False, True])
@pytest.mark.parametrize(
    ("window", "gain"),
    [("ram-lak", 1), ("hann", 0.3455), ("Shepp Logan", 0.8584), (lambda f: 1 - f, 0.4), ([1, 1, 0], 0.8)],
)
def test_a_wave_is_scaled_by_ramp_and_window_also_between_pixels(window, gain, by_matrix):
    def wave(at):
        return np.cos(2 * np.pi * 0.3 * at) * np.exp(-(((at - 150) / 45) ** 2))

    result = filtered(Filter(window, "fourier", 5), wave(np.arange(301)), by_matrix=by_matrix)
    np.testing.assert_allclose(result[745:756], 0.3 * gain * wave(np.arange(745, 756) / 5), atol=2e-4)


def test_fourier_interpolation_passes_through_the_pixels():
    line = np.random.default_rng(0).normal(size=37)
    fine = filtered(Filter("ram-lak", "fourier", 8), line, by_matrix=False)
    assert_close(fine[::8], filtered(Filter(), line, by_matrix=False), 1e-5)


def test_only_fourier_2d_keeps_fine_detail_along_the_axis():
    geometry, rows = scan(views=4, detector_shape=(101, 15)), np.arange(101) - 50
    flat = np.broadcast_to(np.hanning(15), geometry.shape)
    wavy = flat * (np.cos(2 * np.pi * 0.3 * rows) * np.hanning(101))[:, None]
    between_rows = Grid((1, 1, 1), 1, (0.5 * 0.388 * 460 / 880, 0, 0))
    for interpolation, expected in (
        ("fourier", 0.5 + 0.5 * np.cos(0.6 * np.pi)),
        ("fourier-2d", np.cos(0.3 * np.pi)),
    ):
        one, other = (
            fdk_on(between_rows, p, geometry, interpolation=interpolation).item() for p in (wavy, flat)
        )
        assert one / other == pytest.approx(expected, abs=0.005)


def test_threads_change_nothing_and_blas_keeps_its_setting():
    geometry, grid = scan(views=60, detector_shape=(90, 90)), Grid((20, 40, 50), 0.3)
    with threadpool_limits(2):
        before = threadpool_info()
        threaded = fdk_on(grid, noise(geometry), geometry)
        assert threadpool_info() == before
    with serial():
        np.testing.assert_array_equal(fdk_on(grid, noise(geometry), geometry), threaded)


def test_a_small_region_of_a_thick_object_keeps_its_precision():
    geometry = scan(views=120, detector_shape=(24, 400), pixel_mm=0.5)
    data = (0.06 * chords(geometry, np.zeros(3), np.array([45, 45, 400]))).astype("f4")
    grid = Grid((6, 1, 28), 0.15)
    plan = FdkPlan(geometry, [grid], [Filter()])
    assert_close(plan.reconstruct(data)[0][0], textbook_fdk(data, geometry, grid), 3e-5)
    assert plan._steps[0].bank._stretches[plan._steps[0].reach].matrices.shape[2] < 100


def test_a_small_region_does_not_depend_on_the_threads_of_blas():
    geometry, grid = scan(views=104, detector_shape=(12, 400)), Grid((4, 1, 32), 0.2, (0, 0, 15))
    results = []
    for threads in (1, 4):
        with threadpool_limits(threads):
            results.append(fdk_on(grid, noise(geometry), geometry, interpolation="fourier"))
    assert np.array_equal(*results)
