import csv
import shutil
from itertools import combinations

import imageio.v3 as iio
import numpy as np
import pytest

from breastiq.base.errors import InputError
from breastiq.detectability.insert.job import InsertSettings, insert_lesions
from breastiq.images import Header, Image, make_uid, write_mammogram
from breastiq.regions.sets import read_region_set

Y, X = np.indices((600, 420)) * 0.2
BREAST = np.hypot((Y - 60) / 55, X / 70) < 1


def counts(seed, air=9000):
    """Tissue that thins towards one side."""
    return np.random.default_rng(seed).poisson(np.where(BREAST, 600 + 3 * Y, air)).astype(np.uint16)


def write_raw(path, seed, study=0, view="CC", side="L", **facts):
    header = Header(kind="raw", side=side, view=view, study_uid=make_uid(study), **facts)
    write_mammogram(path, Image(counts(seed) + (50 if "manufacturer" in facts else 0), 0.2, header))


def picture(seed, top=255):
    return (counts(seed, air=0) * (top / 1200)).astype(np.uint8 if top == 255 else np.uint16)


def insert(path, **options):
    return insert_lesions(path, InsertSettings(**{"diameter_mm": 3, "contrast": 0.1, **options}))


def sources(result, image):
    """The pixels of `image` that the table of positions gives for each present and absent region."""
    side = result.region_shape[0]
    rows = result.tables()["positions"]
    return np.split(np.array([image[r["top"] :, r["left"] :][:side, :side] for r in rows], float), 2)


def test_raw_images_are_multiplied_after_the_offset_is_removed(tmp_path):
    write_raw(tmp_path / "a.dcm", 0, manufacturer="HOLOGIC")
    result = insert(tmp_path, lesion="sphere", keep_values=True)
    present, absent = sources(result, counts(0))
    transmission = result.regions.present / present
    assert transmission[:, 22, 22] == pytest.approx(0.9, abs=2e-4)
    assert transmission[:, 22, 27] == pytest.approx(0.9 ** np.sqrt(1 - 1 / 1.5**2), abs=1e-3)
    assert (transmission[:, :12] == 1).all()
    np.testing.assert_array_equal(result.regions.absent, absent)
    assert result.regions.window[0] > result.regions.window[1]


def test_processed_images_gain_a_share_of_the_mean_tissue(tmp_path):
    image = picture(0, 60000) + 500
    iio.imwrite(tmp_path / "a.png", image)
    result = insert(tmp_path, pixel_mm=0.2, keep_values=True)
    added = result.regions.present - sources(result, image)[0]
    assert added[:, 22, 22] == pytest.approx(0.1 * (image[BREAST].mean() - 500), rel=0.01)
    np.testing.assert_allclose(result.regions.signal, added[0], atol=0.01)


def test_an_inverted_display_still_gets_a_denser_lesion(tmp_path):
    header = Header(kind="processed", side="L", view="CC", inverted=True)
    write_mammogram(tmp_path / "a.dcm", Image(4095 - picture(0, 3000), 0.2, header))
    assert insert(tmp_path, keep_values=True).regions.signal.min() < -150
    assert insert(tmp_path).regions.signal.max() == pytest.approx(0.1)


def test_classes_are_disjoint_in_tissue_and_alike(tmp_path):
    write_raw(tmp_path / "a.dcm", 0)
    result = insert(tmp_path, contrast=0)
    corners = [(row["top"], row["left"]) for row in result.tables()["positions"]]
    assert all(max(abs(a[0] - b[0]), abs(a[1] - b[1])) >= 45 for a, b in combinations(corners, 2))
    assert all(tiles.all() for tiles in sources(result, BREAST))
    gaps = [insert(tmp_path, contrast=0, seed=seed).regions for seed in range(12)]
    gaps = np.array([regions.present.mean() - regions.absent.mean() for regions in gaps])
    assert abs(gaps.mean()) < 3 * gaps.std() / np.sqrt(12) < 0.02


def test_bit_depths_meet_on_one_scale_and_copies_count_once(tmp_path):
    iio.imwrite(tmp_path / "a.png", picture(0))
    iio.imwrite(tmp_path / "b.png", picture(1, 65535))
    shutil.copy(tmp_path / "a.png", tmp_path / "c.png")
    result = insert(tmp_path, pixel_mm=0.2)
    assert abs(result.regions.absent.mean(axis=(1, 2)) - 1).max() < 0.25
    assert [(file.file, file.reason) for file in result.skipped] == [("c.png", "a copy of a.png.")]


def test_groups_are_women_if_there_are_enough_and_a_retake_stays_with_its_view(tmp_path):
    for seed, name in enumerate(["L CC", "R CC", "L MLO", "R MLO", "R MLO"]):
        write_raw(tmp_path / f"{seed}.dcm", seed, side=name[0], view=name[2:])
    result = insert(tmp_path)
    assert (result.group_by, result.groups, len(result.images)) == ("view", 4, 5)
    assert "not women in general" in result.warnings[-1]
    for study in (1, 2, 3):
        write_raw(tmp_path / f"other {study}.dcm", 10 + study, study)
    result = insert(tmp_path, count=40)
    assert (result.group_by, result.groups, result.present) == ("exam", 4, 40)
    assert ["noise and no tissue" in warning for warning in result.warnings] == [True]
    assert result.regions.present_groups == result.regions.absent_groups


def test_a_field_with_no_mean_needs_an_absolute_contrast(tmp_path):
    field = np.random.default_rng(0).standard_normal((400, 400))
    np.save(tmp_path / "field.npy", field)
    with pytest.raises(InputError, match="absolute="):
        insert(tmp_path, pixel_mm=0.2)
    result = insert(tmp_path, pixel_mm=0.2, contrast=3, absolute=True)
    assert (result.regions.present - sources(result, field)[0]).max() == pytest.approx(3, rel=1e-5)


def test_what_cannot_be_pooled_is_refused(tmp_path):
    write_raw(tmp_path / "a.dcm", 0)
    write_mammogram(tmp_path / "b.dcm", Image(picture(1, 4000), 0.2, Header(kind="processed")))
    with pytest.raises(InputError, match="kind="):
        insert(tmp_path)
    assert insert(tmp_path, kind="processed").inputs == ("b.dcm",)
    write_mammogram(tmp_path / "b.dcm", Image(counts(1), 0.25, Header(kind="raw")))
    with pytest.raises(InputError, match="each spacing"):
        insert(tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--contrast 0.1", "a.png: the file gives no pixel spacing"),
        ("--contrast 5 --pixel-mm 0.2", "for 5%, give 0.05"),
        ("--contrast 0.1 --pixel-mm 0.2 --region-mm 110", "no region"),
        ("--contrast 0.1 --pixel-mm 0.2 --lesion spiculated --region-mm 3.2", "larger --region-mm"),
        ("--contrast 0.1 --pixel-mm 0.2 --lesion shpere", "sphere"),
    ],
)
def test_the_command_names_the_cause(tmp_path, cli, options, cause):
    iio.imwrite(tmp_path / "a.png", picture(0))
    run = cli("insert", tmp_path, "--diameter-mm", 3, "--out", tmp_path / "out", *options.split())
    assert run.code == 2
    assert cause in run.err
    assert not (tmp_path / "out").exists()


def test_the_command_writes_a_set_once_and_survives_a_bad_file(tmp_path, cli):
    write_raw(tmp_path / "a.dcm", 0)
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "a.dcm").read_bytes()[:9000].replace(b"CC", b"ML"))
    out = tmp_path / "out"
    command = ("insert", tmp_path, "--diameter-mm", 0.4, "--contrast", 0.2, "--out", out, "--json")
    first = cli(*command, "--lesion", "calcifications").json
    assert "cut.dcm" in [file["file"] for file in first["skipped"]]
    assert cli(*command).code == 2
    assert cli(*command, "--overwrite").json["inputs"] == ["a.dcm"]
    with (out / "positions.csv").open() as table:
        assert len(list(csv.DictReader(table))) == 2 * len(read_region_set(out).present)
