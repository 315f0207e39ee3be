"""Scans of spheres in closed form, saved as users save them."""

import numpy as np
import pytest
from scipy.io import savemat
from support.tomography import rays

from breastiq import Image, InputError, reconstruct, tomography
from breastiq.images import Header, read_volume, write_mammogram
from breastiq.physics import load_system

CT_FILE = """modality = "ct"
anode = "W"
filter = "Al"
filter_mm = 1.5
kv = 49
mas = 100
source_to_detector_mm = 500
source_to_axis_mm = 300
arc_deg = 360
views = 60
pixel_mm = 2
offset_px = 1.25
field_mm = [96, 128]
"""
CT = load_system("breast-ct", source_to_detector_mm=500, source_to_axis_mm=300, views=60, pixel_mm=2)
CT = CT.changed(field_mm=(96, 128), offset_px=1.25)
SPHERES = [[0, 0, 0], [14, -9, 3]], [26, 6], [0.02, 0.02]
SCAN = tomography.project_spheres(*SPHERES, CT.geometry())
FORWARD = {"direction": "forward"}
SWEEP = load_system("victre", views=9, pixel_mm=1, field_mm=(120, 60))
BEAD = [20.5, -7.5, 47.5]


@pytest.fixture(scope="module")
def expected():
    return reconstruct(SCAN, CT, **FORWARD).values


def sweep_scan(geometry=None):
    """Half a breast at the chest wall, with a bead."""
    return tomography.project_ellipsoids(
        [[0, 0, 40], BEAD],
        [[45, 32, 20], [1.2] * 3],
        [0.05, 1.0],
        geometry or SWEEP.geometry(),
        rays_per_side=2,
    )


def value_at(result, xyz):
    index = (np.array(xyz[::-1]) - result.centre_mm) / result.voxel_mm + (np.array(result.shape) - 1) / 2
    return result.values[tuple(slice(i - 1, i + 2) for i in np.rint(index).astype(int))].mean()


def brightest(result):
    index = np.array(np.unravel_index(result.values.argmax(), result.shape))
    return (result.centre_mm + (index - (np.array(result.shape) - 1) / 2) * result.voxel_mm)[::-1]


@pytest.mark.parametrize("method", ["fdk", "sart"])
@pytest.mark.parametrize("part", [{}, {"shape": (20, 30, 40), "centre_mm": (1, -2, 3)} | FORWARD])
def test_ct_gives_the_attenuation_in_its_place_in_the_whole_or_a_part(method, part):
    result = reconstruct(SCAN, CT, method=method, **part)
    assert value_at(result, [-8, 5, 0]) == pytest.approx(0.02, rel=0.02)
    assert value_at(result, [14, -9, 3]) == pytest.approx(0.04, rel=0.02)
    assert (result.read_as, result.direction) == ("line-integrals", "forward") and result.misfit < 0.03
    assert "Read as line integrals" in result.warnings[0]


def test_ct_in_reverse_has_negative_angles():
    facts = CT.model_dump(
        include={"source_to_axis_mm", "source_to_detector_mm", "views", "pixel_mm", "offset_px"}
    )
    scan = tomography.project_spheres(
        *SPHERES, tomography.cone_beam(**facts, detector_shape=(48, 64), arc_deg=-360)
    )
    result = reconstruct(scan, CT, direction="reverse")
    assert value_at(result, [14, -9, 3]) == pytest.approx(0.04, rel=0.02)
    assert result.misfit < 0.03 and result.misfit < reconstruct(scan, CT, direction="forward").misfit


def test_counts_give_the_volume_of_their_line_integrals(tmp_path, expected):
    flat = np.linspace(4000, 5000, 64) * np.ones((48, 1))
    np.save(tmp_path / "flat.npy", flat + 50)
    for counts, told in [
        (5000 * np.exp(-SCAN), {}),
        (5000 * np.exp(-SCAN), {"air": 5000}),
        (np.exp(-SCAN), {"values": "counts"}),
        (flat * np.exp(-SCAN) + 50, {"air": str(tmp_path / "flat.npy"), "response": 50}),
    ]:
        given = counts.copy()
        result = reconstruct(counts, CT, **told | FORWARD)
        np.testing.assert_allclose(result.values, expected, atol=1e-5)
        np.testing.assert_array_equal(counts, given)
        assert any("taken as air" in text for text in result.warnings) == ("air" not in told)


def test_matlab_order_and_a_file_a_view_change_nothing(tmp_path, expected):
    savemat(tmp_path / "scan.mat", {"projections": np.moveaxis(SCAN, 0, 2)})
    (tmp_path / "views").mkdir()
    for index, view in enumerate(SCAN):
        np.save(tmp_path / "views" / f"{index}.npy", view)
    for name in ("scan.mat", "views"):
        np.testing.assert_array_equal(reconstruct(tmp_path / name, CT, **FORWARD).values, expected)


def test_binned_and_cropped_projections_keep_the_attenuation():
    for scan, told in [(SCAN[:, 8:-8], {}), (SCAN.reshape(60, 24, 2, 32, 2).mean((2, 4)), {"pixel_mm": 4})]:
        result = reconstruct(scan, CT, voxel_mm=1.2, **told | FORWARD)
        assert value_at(result, [14, -9, 3]) == pytest.approx(0.04, rel=0.04)
        assert any("taken as centred" in text for text in result.warnings) == (not told)


@pytest.mark.parametrize("method", ["fdk", "sart"])
def test_tomosynthesis_finds_the_bead_whichever_way_the_scan_lies(method):
    scan, told = sweep_scan(), {"method": method, "thickness_mm": 40}
    result = reconstruct(scan, SWEEP, **told)
    np.testing.assert_allclose(brightest(result), BEAD, atol=0.51)
    turned = reconstruct(scan[::-1, :, ::-1], SWEEP, **told)
    assert (result.direction, result.chest_wall, turned.direction, turned.chest_wall) == (
        *("forward", "left"),
        *("reverse", "right"),
    )
    np.testing.assert_allclose(brightest(turned), [60 - BEAD[0], *BEAD[1:]], atol=0.51)
    part = reconstruct(scan[::-1, :, ::-1], SWEEP, **told, shape=(10, 20, 20), centre_mm=(45, -5, 42))
    np.testing.assert_allclose(brightest(part), brightest(turned))
    assert max(result.misfit, turned.misfit) < 0.05


def test_the_falloff_of_an_uncorrected_beam_is_taken_out():
    sources, pixels = rays(SWEEP.geometry())
    fluence = sources[..., 2] / np.linalg.norm(pixels - sources, axis=-1) ** 3
    expected = reconstruct(sweep_scan(), SWEEP, thickness_mm=40).values
    for air, falls in ((1e10 * fluence, True), (1e4, False)):
        result = reconstruct(air * np.exp(-sweep_scan()), SWEEP, thickness_mm=40)
        assert any("falloff" in text for text in result.warnings) == falls
        np.testing.assert_allclose(result.values, expected, atol=1e-4)


def test_a_featureless_sweep_that_hides_the_direction_says_so():
    slab = np.full(SWEEP.geometry().shape, 2.0)
    assert "does not show" in reconstruct(slab, SWEEP, values="line-integrals", thickness_mm=40).warnings[0]


def write_views(folder, **facts):
    """An oblique view, with an arc that is not the system's, and names that are out of order."""
    folder.mkdir(exist_ok=True)
    scan = sweep_scan(SWEEP.changed(arc_deg=40).geometry())
    for index, (view, angle) in enumerate(zip(scan, np.linspace(25, 65, 9), strict=True)):
        header = {"kind": "projection", "detector_values": True, "angle_deg": angle, "thickness_mm": 40}
        image = Image(30000 * np.exp(-view), 1.0, Header(**header | facts))
        write_mammogram(folder / f"{index * 4 % 9}.dcm", image)
    return folder


def test_dicom_gives_the_angles_the_thickness_and_that_it_holds_counts(tmp_path):
    result = reconstruct(write_views(tmp_path), SWEEP)
    np.testing.assert_allclose(brightest(result), BEAD, atol=0.51)
    assert (result.read_as, result.shape[0], result.simulated) == ("counts", 40, True)
    assert "arc of 40°" in result.warnings[0]


def test_processed_missing_and_damaged_views_are_refused(tmp_path):
    with pytest.raises(InputError, match="not raw"):
        reconstruct(write_views(tmp_path / "processed", detector_values=False), SWEEP)
    view = write_views(tmp_path / "raw") / "3.dcm"
    view.write_bytes(view.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"3\.dcm"):
        reconstruct(view.parent, SWEEP)
    view.unlink()
    with pytest.raises(InputError, match="8 projections"):
        reconstruct(view.parent, SWEEP)


def test_shuffled_views_are_called_a_poor_fit():
    lopsided = tomography.project_spheres([14, -9, 3], 12, 0.02, CT.geometry())
    assert "No object" in reconstruct(np.random.default_rng(0).permutation(lopsided), CT).warnings[-1]


@pytest.mark.parametrize(
    ("scan", "told", "message"),
    [
        (np.exp(-SCAN), {}, "whether they are counts"),
        (SCAN * 1000, {}, "whether they are counts"),
        (SCAN + 2, {}, "whether they are counts"),
        (SCAN * 1000, {"values": "line-integrals"}, "no line integrals"),
        (SCAN * 0, {"values": "line-integrals"}, "show nothing"),
        (SCAN * np.nan, {}, "NaN"),
        (SCAN[0, 0], {}, "axes"),
        (SCAN.transpose(0, 2, 1), {}, "Transpose"),
        (5000 * np.exp(-SCAN), {"air": 50}, "as bright as air"),
        (5000 * np.exp(-SCAN), {"air": np.ones((3, 3))}, "empty scan"),
        (5000 * np.exp(-SCAN), {"air": 0}, "above"),
        (SCAN, {"iterations": 9}, "needs method"),
        (SCAN, {"thickness_mm": 9}, "for tomosynthesis"),
        (SCAN, {"voxel_mm": 0.001}, "memory"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(scan, told, message):
    with pytest.raises(InputError, match=message):
        reconstruct(scan, CT, **told)


def test_the_command_writes_a_volume_that_reopens_with_its_spacing(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save(tmp_path / "scan.npy", SCAN)
    (tmp_path / "mine.toml").write_text(CT_FILE)
    line = "reconstruct scan.npy --system mine.toml --method sart --shape 9 10 11 --out out"
    assert cli(*line.split()).code == 0
    volume = read_volume(tmp_path / "out/volume.mhd")
    assert volume.voxel_mm == pytest.approx((1.2,) * 3) and volume.values.mean() == pytest.approx(
        0.02, rel=0.02
    )
    np.testing.assert_array_equal(volume.values, np.load(tmp_path / "out/volume.npy"))
    assert (tmp_path / "out/report.html").read_text().count("<img") == 3
