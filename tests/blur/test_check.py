"""`blur check` from files to JSON, tables and the report."""

import csv
import io
import shutil
from datetime import timedelta

import imageio.v3 as iio
import numpy as np
import pytest

from breastiq.blur import analyse_view, check, check_blur, judge_exam
from breastiq.images import Image, make_uid, write_mammogram
from breastiq.report import result_page
from breastiq.report.blur.overlay import overlay_jpeg
from breastiq.simulation.exam.views import VIEWS
from breastiq.simulation.motion import Motion

pytestmark = pytest.mark.usefixtures("painted_once")
LOWER_HALF = Motion(length_mm=0.8, direction_deg=60, area_fraction=0.5)


@pytest.fixture
def exam(tmp_path, view):
    folder = tmp_path / "exam é"
    for name in VIEWS:
        write_mammogram(folder / f"{name}.dcm", view(name, LOWER_HALF if name == "L-CC" else None).image)
    return folder


def rewrite(path, image, values=None, **facts):
    header = image.header.model_copy(update={"sop_uid": make_uid(path.name), **facts})
    write_mammogram(path, Image(image.values if values is None else values, image.pixel_mm, header))


def by_file(result):
    return {view.file: view for exam in result.exams for view in exam.views}


def test_the_command_gives_json_a_table_and_a_report(cli, exam, tmp_path):
    (found,) = cli("blur", "check", exam, "--json", "--out", tmp_path / "out").json["exams"]
    views = {(view["side"], view["view"]): view for view in found["views"]}
    moved = views.pop(("L", "CC"))
    assert (found["verdict"], moved["verdict"], moved["file"]) == ("blurred", "blurred", "L-CC.dcm")
    # The motion of a part reads up to a tenth low.
    assert 0.72 <= moved["motion_mm"] <= 0.84 and moved["area_fraction"] == pytest.approx(0.5, abs=0.05)
    assert moved["direction_deg"] == pytest.approx(60, abs=4)
    assert [view["verdict"] for view in views.values()] == ["sharp"] * 3
    rows = list(csv.DictReader((tmp_path / "out/views.csv").read_text("utf-8-sig").splitlines()))
    assert [row["verdict"] for row in rows] == ["sharp", "blurred", "sharp", "sharp"]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Blurred: L-CC" in page
    assert "not a medical device" in page
    assert cli("blur", "check", exam, "--out", tmp_path / "out").code == 2


def test_a_sharp_retake_clears_the_exam(exam, view):
    image = view("L-CC").image
    rewrite(exam / "again.dcm", image, acquired=image.header.acquired + timedelta(minutes=9))
    result = check_blur(exam)
    first, again = by_file(result)["L-CC.dcm"], by_file(result)["again.dcm"]
    assert (first.verdict, first.superseded, again.verdict, again.retake) == ("blurred", True, "sharp", 1)
    assert result.exams[0].verdict == "sharp"


def test_a_processed_twin_is_judged_apart_and_counts_once(exam, view):
    image = view("L-CC", LOWER_HALF).image
    shown = np.clip(900 * np.log(8000 / np.maximum(image.values, 1)), 0, 4095)
    rewrite(
        exam / "shown.dcm",
        image,
        shown,
        kind="processed",
        inverted=False,
        intensity=None,
        intensity_sign=None,
    )
    rewrite(exam / "synthetic.dcm", image, shown, kind="synthetic")
    views = by_file(check_blur(exam))
    twin = views["shown.dcm"]
    assert (twin.verdict, twin.duplicate, twin.retake, twin.paper) == ("blurred", True, 0, None)
    assert (views["synthetic.dcm"].verdict, views["synthetic.dcm"].current) == ("not_assessed", False)


def test_raw_values_of_unknown_scale_lose_only_the_papers_metrics(tmp_path, view):
    for name in ("L-CC", "R-CC"):
        image = view(name, LOWER_HALF).image
        rewrite(tmp_path / f"{name}.dcm", image, 1000 * np.log(image.values + 1.0), intensity="LOG")
    result = check_blur(tmp_path)
    assert [(view.verdict, view.paper) for view in result.exams[0].views] == [("blurred", None)] * 2
    assert "response=" in result.warnings[0]


def test_one_bad_file_loses_nothing_else_and_the_exam_is_not_called_sharp(exam):
    (exam / "L-CC.dcm").write_bytes((exam / "L-CC.dcm").read_bytes()[:200_000])
    result = check_blur(exam)
    assert [view.verdict for view in result.exams[0].views].count("sharp") == 3
    assert any("L-CC.dcm" in warning and "truncated" in warning for warning in result.warnings)
    assert result.exams[0].verdict == "not_assessed"
    assert "Not assessed: L-CC.dcm" in result_page(result)


def test_pictures_need_a_spacing(cli, tmp_path, view):
    iio.imwrite(tmp_path / "L-CC.tif", view("L-CC", LOWER_HALF).image.values)
    refused = cli("blur", "check", tmp_path)
    assert refused.code == 2
    assert "L-CC.tif" in refused.err
    assert "--pixel-mm" in refused.err
    assert (
        cli("blur", "check", tmp_path, "--pixel-mm", 0.1, "--json").json["exams"][0]["verdict"] == "blurred"
    )
    assert cli("blur", "check", tmp_path, "--pixel-mm", -1).code == 2


def test_masks_are_matched_by_name_and_are_not_checked_as_images(cli, exam, view):
    made = view("L-CC", LOWER_HALF)
    (exam / "masks").mkdir()
    iio.imwrite(exam / "masks/L-CC_mask.png", (made.breast & ~made.moved).astype(np.uint8) * 255)
    result = check_blur(exam, mask=exam / "masks")
    assert [view.verdict for view in by_file(result).values()] == ["sharp"] * 4
    assert "and 2 more: no mask" in result.warnings[0]
    iio.imwrite(exam / "masks/small.png", np.ones((50, 50), np.uint8))
    refused = cli("blur", "check", exam / "L-CC.dcm", "--mask", exam / "masks/small.png")
    assert refused.code == 2
    assert "same size" in refused.err


def test_only_a_few_of_many_exams_stay_in_memory_blurred_ones_first(tmp_path, view, monkeypatch):
    monkeypatch.setattr(check, "PICTURED_EXAMS", 2)
    for number, motion in enumerate([None, None, None, LOWER_HALF]):
        (tmp_path / f"{number}").mkdir()
        iio.imwrite(tmp_path / f"{number}/L-CC.tif", view("L-CC", motion).image.values)
    result = check_blur(tmp_path, pixel_mm=0.1)
    assert len(result.tables()["views"]) == 4
    assert sorted(result.pictured) == [0, 3]


def test_a_model_scores_each_view(exam):
    class Area:
        def score(self, analyses, views):
            return [100 * float((analysis.part_of >= 0).mean()) for analysis in analyses]

    shutil.move(exam / "R-MLO.dcm", exam.parent)
    scores = [row["severity"] for row in check_blur(exam, model=Area()).summary()]
    assert scores == pytest.approx([0, 50, 0], abs=7)


@pytest.mark.parametrize(("side", "mirrored"), [("L", False), ("L", True), ("R", False)])
def test_the_overlay_is_hung_by_side_and_coloured_where_it_moved(view, side, mirrored):
    image = view("L-CC", LOWER_HALF).image
    values = image.values[:, ::-1] if mirrored else image.values
    analysis = analyse_view(Image(values, 0.1, image.header.model_copy(update={"side": side})))
    drawn = iio.imread(io.BytesIO(overlay_jpeg(analysis, judge_exam([analysis]).views[0]))).astype(int)
    coloured_rows = np.nonzero(drawn[..., 0] - drawn[..., 2] > 40)[0] / len(drawn)
    assert 0.45 < np.quantile(coloured_rows, 0.02) < 0.56
    assert (drawn[:, 2].any(), drawn[:, -3].any()) == (side == "L", side == "R")


def test_the_table_and_the_report_give_the_bound_the_whole_label_and_crops(exam, view, tmp_path):
    rewrite(exam / "R-CC.dcm", view("R-CC").image, modifiers=("implant displaced",))
    result = check_blur(exam, out=tmp_path / "out")
    rows = {row["view"]: row for row in result.summary()}
    bound = rows["R-CC (implant displaced)"]["at_most_mm"]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert 0.1 < bound < 0.4 and f"whole-breast motion ≤ {bound:.2f} mm; no bound for a part" in page
    assert all(("not a part" in row["note"]) == (row["verdict"] == "sharp") for row in rows.values())
    assert "L-CC, moved by 0." in page and "L-CC, no motion found" in page


def test_a_picture_of_unknown_order_does_not_clear_a_blurred_one(view, tmp_path):
    for name, motion in (("L-CC", LOWER_HALF), ("L-CC copy", None), ("L-CC_prior", None)):
        iio.imwrite(tmp_path / f"{name}.png", view("L-CC", motion).image.values)
    assert [exam.verdict for exam in check_blur(tmp_path, pixel_mm=0.1).exams].count("blurred") == 1
    (tmp_path / "L-CC copy.png").rename(tmp_path / "L-CC retake.png")
    assert {exam.verdict for exam in check_blur(tmp_path, pixel_mm=0.1).exams} == {"sharp"}
