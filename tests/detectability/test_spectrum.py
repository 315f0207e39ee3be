import imageio.v3 as iio
import numpy as np
import pytest
from scipy.io import savemat

from breastiq.images import Header, Image, write_mammogram
from breastiq.regions.sets import RegionSet, write_region_set
from breastiq.simulation.fields import power_law_field
from breastiq.spectra.tiles import cut_tiles, tile_origins


def field(beta, pixel_mm=0.25, side=1024, seed=0):
    return power_law_field((side, side), pixel_mm, beta, np.random.default_rng(seed))


def regions(beta):
    return cut_tiles(field(beta), tile_origins((1024, 1024), 64, 64), 64)


@pytest.mark.parametrize("beta", [0, 3])
def test_one_image_with_no_mean(tmp_path, cli, beta):
    np.save(tmp_path / "field.npy", field(beta))
    result = cli("spectrum", tmp_path / "field.npy", "--pixel-mm", 0.25, "--json").json
    assert result["beta"]["value"] == pytest.approx(beta, abs=0.08)
    assert (result["group_by"], result["power_unit"]) == ("patch", "value² mm²")
    assert any("noise and no tissue" in warning for warning in result["warnings"]) == (beta == 0)


def test_a_breast_is_measured_without_its_skin_line_or_label(tmp_path, cli):
    y, x = np.indices((1024, 1024)) / 4
    image = np.where(np.hypot(y - 128, x / 1.5) < 120, 20000 + 2000 * field(2), 0)
    image[20:60, 900:1000] = 65535
    iio.imwrite(tmp_path / "view.png", image.astype(np.uint16))
    result = cli("spectrum", tmp_path, "--pixel-mm", 0.25, "--json", "--out", tmp_path / "out").json
    assert result["beta"]["value"] == pytest.approx(2, abs=0.1)
    assert "Beta is" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_images_of_different_spacing_and_scale_are_pooled(tmp_path, cli):
    for seed, (pixel_mm, level) in enumerate([(0.2, 500), (0.25, 5000), (0.17, 900), (0.3, 2000)]):
        values = level * (1 + 0.05 * field(3, pixel_mm, 600, seed))
        write_mammogram(tmp_path / f"{seed}.dcm", Image(values, pixel_mm, Header(kind="raw")))
    result = cli("spectrum", tmp_path, "--json").json
    assert result["beta"]["value"] == pytest.approx(3, abs=0.1)
    assert (result["group_by"], result["power_unit"]) == ("exam", "mm²")


def test_a_stack_gives_one_beta_however_it_is_saved(tmp_path, cli):
    stack = regions(3)
    np.save(tmp_path / "stack.npy", stack)
    savemat(tmp_path / "stack.mat", {"rois": stack.transpose(1, 2, 0)})
    groups = np.arange(256) // 32
    write_region_set(tmp_path / "set", RegionSet(regions(0), stack, 0.25, groups, groups))
    plain, matlab = (
        cli("spectrum", tmp_path / name, "--pixel-mm", 0.25, "--json").json
        for name in ("stack.npy", "stack.mat")
    )
    exported = cli("spectrum", tmp_path / "set", "--json").json
    assert plain["beta"]["value"] == pytest.approx(3, abs=0.08)
    assert plain["beta"] == matlab["beta"]
    assert exported["beta"]["value"] == pytest.approx(plain["beta"]["value"])
    assert exported["fit"]["groups"] == 8


def test_small_regions_move_the_default_range_but_not_a_given_one(tmp_path, cli):
    np.save(tmp_path / "small.npy", regions(3)[:, :32, :32])
    command = ("spectrum", tmp_path / "small.npy", "--pixel-mm", 0.1, "--json")
    result = cli(*command).json
    assert result["beta"]["value"] == pytest.approx(3, abs=0.1)
    assert result["fit"]["fit_range"][0] > 0.48
    assert "same range" in result["warnings"][0]
    assert cli(*command, "--fit-range", 0.1, 0.48).code == 2


def test_a_folder_of_small_pictures_is_taken_whole(tmp_path, cli):
    for number, region in enumerate(regions(3)[:60]):
        iio.imwrite(tmp_path / f"{number}.png", (30000 + 3000 * region).astype(np.uint16))
    result = cli("spectrum", tmp_path, "--pixel-mm", 0.25, "--json").json
    assert (result["fit"]["regions"], result["region_mm"]) == (60, pytest.approx(16))
    assert result["beta"]["low"] < 3 < result["beta"]["high"]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.ones((9, 64, 64)), (), "--pixel-mm"),
        (np.ones((300, 300)), (), "--pixel-mm"),
        (np.ones((9, 64, 64)), ("--pixel-mm", 0.25), "flat"),
        (np.ones((600, 600)), ("--pixel-mm", 0.25), "0 cm² of tissue"),
        (np.full((9, 64, 64), np.nan), ("--pixel-mm", 0.25), "NaN"),
    ],
)
def test_refusals_name_the_file(tmp_path, cli, values, options, cause):
    np.save(tmp_path / "input.npy", values)
    run = cli("spectrum", tmp_path / "input.npy", *options)
    assert run.code == 2
    assert "input.npy" in run.err
    assert cause in run.err


def test_a_stack_of_whole_mammograms_is_not_taken_for_tissue(tmp_path, cli):
    tissue = np.array([20000 + 2000 * field(2, side=320, seed=seed) for seed in range(5)])
    y, x = np.indices(tissue.shape[1:]) / 4
    np.save(tmp_path / "tissue.npy", tissue)
    np.save(tmp_path / "breasts.npy", tissue * (np.hypot(y - 40, x / 1.5) < 36))
    found = cli("spectrum", tmp_path / "tissue.npy", "--pixel-mm", 0.25, "--json").json
    assert found["beta"]["value"] == pytest.approx(2, abs=0.1) and not found["warnings"]
    refused = cli("spectrum", tmp_path / "breasts.npy", "--pixel-mm", 0.25)
    assert refused.code == 2 and "more than tissue" in refused.err
    assert cli("spectrum", tmp_path / "breasts.npy", "--pixel-mm", 0.25, "--no-mask").code == 0


def test_a_stack_with_a_filled_in_plane_spacing_is_not_taken_for_a_volume(tmp_path, cli):
    regions = np.random.default_rng(0).standard_normal((40, 64, 64)).astype(np.float32)
    header = "NDims = 3\nDimSize = 64 64 40\nElementSpacing = 0.2 0.2 1\nElementType = MET_FLOAT\n"
    (tmp_path / "a.mha").write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + regions.tobytes())
    assert cli("spectrum", tmp_path / "a.mha", "--json").json["fit"]["regions"] == 40


@pytest.mark.parametrize("simulated", [False, True])
def test_the_result_says_whether_its_input_is_simulated(cli, tmp_path, simulated):
    stack = np.random.default_rng(0).normal(size=(40, 64, 64))
    write_region_set(tmp_path / "set", RegionSet(stack, stack, 0.25, simulated=simulated))
    values = np.random.default_rng(0).poisson(900, (400, 400)).astype(np.uint16)
    write_mammogram(tmp_path / "a.dcm", Image(values, 0.25, Header(kind="processed")))
    assert cli("spectrum", tmp_path / "set", "--json").json["simulated"] is simulated
    assert cli("spectrum", tmp_path / "a.dcm", "--no-mask", "--json").json["simulated"]
