"""Making a blur study, its form, and its results."""

import csv

import numpy as np
import pydicom
import pytest
from PIL import Image as Pillow
from support.reader_studies import client_of, served, view_form

from breastiq import write_with_motion
from breastiq.base.errors import InputError
from breastiq.blur.record import TILE
from breastiq.images import Image, make_uid, read_image, write_mammogram
from breastiq.reading import ReaderStudy, new_study, study_results
from breastiq.reading.agreement import agreement_in_groups, agreement_of
from breastiq.reading.blur_form.presentation import present
from breastiq.reading.blur_form.sketches import MAP_STEP_PX
from breastiq.reading.blur_form.task import BlurTask
from breastiq.reading.study import view_path
from breastiq.simulation.exam.views import ExamSettings, write_exam
from breastiq.simulation.motion import Motion
from breastiq.stats.icc import intraclass_correlations
from breastiq.tables.blur_area import area_category

IDENTIFIERS = {"PatientName": "Quixote^Dulcinea", "PatientID": "ZX99817265", "PatientBirthDate": "19470322"}


@pytest.fixture(scope="module")
def exams(tmp_path_factory):
    """Two exams with patient details, a name burnt into one view, a processed twin and a broken file."""
    folder = tmp_path_factory.mktemp("exams")
    settings = ExamSettings(pixel_mm=0.2, field_mm=(180, 160), width_mm=130, depth_mm=80)
    for seed, name in enumerate(("first", "second")):
        write_exam(folder / name, settings, seed=seed)
    raw = read_image(folder / "first" / "L-CC.dcm")
    values = present(raw)[0].astype(np.uint16) * 16
    values[60:100, 600:780:3] = 4095
    twin = {
        "kind": "processed",
        "inverted": False,
        "sop_uid": make_uid("twin"),
        "source_uid": raw.header.sop_uid,
    }
    write_mammogram(folder / "first" / "shown.dcm", Image(values, 0.2, raw.header.model_copy(update=twin)))
    for path in folder.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        dataset.update(IDENTIFIERS)
        dataset.save_as(path)
    broken = folder / "second" / "R-MLO.dcm"
    broken.write_bytes(broken.read_bytes()[:-5000])
    return folder


@pytest.fixture
def study(exams, tmp_path):
    (warning,) = new_study(exams, tmp_path / "study", readers=["Ann", "Bo"]).warnings
    assert warning.startswith("second/R-MLO.dcm")
    return ReaderStudy(tmp_path / "study")


def test_readers_see_the_processed_twin_and_results_name_the_raw_file(study):
    view = study.design.exams[0].views[1]
    assert (view.file, view.shown_file) == ("first/L-CC.dcm", "first/shown.dcm")
    assert [len(exam.views) for exam in study.design.exams] == [4, 3]


def test_a_view_with_no_background_is_shown_only_if_it_is_known_to_hold_no_name(exams, tmp_path):
    dataset = pydicom.dcmread(exams / "first" / "shown.dcm")
    dataset.set_pixel_data(dataset.pixel_array[330:570, 20:220].copy(), "MONOCHROME2", 16)
    dataset.save_as(path := tmp_path / "spot.dcm")
    assert not new_study(path, tmp_path / "denied").warnings
    del dataset.BurnedInAnnotation
    dataset.save_as(path)
    with pytest.raises(InputError, match="any name that is burnt"):
        new_study(path, tmp_path / "study")
    assert not (tmp_path / "study").exists()
    assert new_study(path, tmp_path / "study", show_unmasked=True).kind == "blur"


def test_added_motion_denies_burnt_in_text_only_if_its_source_does(exams, tmp_path):
    source = exams / "first" / "shown.dcm"
    np.save(tmp_path / "film.npy", read_image(source).values)
    for path, stated in ((source, False), (tmp_path / "film.npy", True)):
        write_with_motion(path, pixel_mm=0.2, out=(moved := tmp_path / f"{stated}.dcm"))
        assert read_image(moved).header.burnt_in_text is stated


def test_agreement_counts_exams_where_their_views_are_scored_alike():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        views = (rng.normal(size=(10, 1)) + rng.normal(size=(10, 3))).repeat(4, axis=0)
        found = agreement_in_groups(views, "ABC", "continuous", [str(row // 4) for row in range(40)])
        covered.append([found.icc.covers(0.5), agreement_of(views).icc.covers(0.5)])
    by_exam, by_view = np.mean(covered, axis=0)
    assert by_exam > 0.88 and by_view < 0.8


def test_nothing_about_the_patient_reaches_the_folder_or_the_page(study):
    stored = b"".join(path.read_bytes() for path in study.folder.rglob("*") if path.is_file())
    assert not [text for text in ("Quixote", "ZX99817265", "19470322") if text.encode() in stored]
    picture = np.asarray(Pillow.open(view_path(study.folder, 0, 1)))
    assert not picture[:120, 560:].any() and picture[400:500, :200].mean() > 50
    with served(study.folder) as links, client_of(links["Ann"]) as client:
        told = client.get("study").text + str(client.get("items/0/pictures/0").headers)
        assert client.get("items/0/pictures/4").status_code == 400
    assert not [
        text for text in ("first", "second", ".dcm", ".png") if text in told.replace("first sight", "")
    ]


def test_the_page_is_not_told_which_exam_had_motion_added(study):
    real, moved = study.design.exams
    study.design = study.design.model_copy(
        update={"exams": (real.model_copy(update={"simulated": False}), moved)}
    )
    assert [exam["simulated"] for exam in BlurTask(study).outline(study.readers["Ann"])["exams"]] == [
        True
    ] * 2


def test_dense_tissue_is_bright_in_a_raw_view(exams):
    raw = read_image(exams / "first" / "L-CC.dcm")
    inside = np.s_[380:520, 40:180]
    assert np.corrcoef(present(raw)[0][inside].ravel(), raw.values[inside].ravel())[0, 1] < -0.7


def test_hills_area_categories():
    assert list(map(area_category, [0, 0.01, 0.249, 0.25, 0.499, 0.5, 1])) == [0, 1, 1, 2, 2, 3, 3]


def test_an_incomplete_or_contradictory_form_is_refused(study):
    reader, task = study.readers["Ann"], BlurTask(study)
    views = study.design.exams[reader.items[0].case].views
    blurred, sharp = view_form(views[0].grid, 40), [view_form()] * (len(views) - 1)
    faults = [{"severity": 0}, {"severity": 101}, {"noticed": None}, {"retake": False}, {"sketch": "1"}]
    faults += [
        {"no_retake_reason": "other"},
        {"blur": False},
        {"suspicion": 6},
        view_form(views[0].grid, 5, 0.02),
    ]
    exam = {"density": "B", "response_ms": 1}
    assert task.checked(reader, 0, {"views": [blurred, *sharp], **exam})["views"][0]["severity"] == 40
    for forms in [sharp, *([blurred | fault, *sharp] for fault in faults)]:
        with pytest.raises(InputError):
            task.checked(reader, 0, {"views": forms, **exam})


def test_results_hold_hills_truth_and_agreement(study, cli, tmp_path):
    severities = {"Ann": [[60, 0, 10, 0], [0, 30, 0]], "Bo": [[40, 0, 0, 0], [0, 35, 0]]}
    for name, reader in study.readers.items():
        for position, item in enumerate(reader.items):
            views = zip(study.design.exams[item.case].views, severities[name][item.case], strict=True)
            forms = [view_form(view.grid, severity, 1 if name == "Ann" else 0.3) for view, severity in views]
            study.record(reader, position, {"views": forms, "density": "BC"[item.case], "response_ms": 1})
    result = study_results(study.folder)
    assert [view.severity for view in result.views] == [50, 0, 5, 0, 0, 32.5, 0]
    assert [view.area_category for view in result.views] == [3, 0, 3, 0, 0, 3, 0]
    assert {r.area_category for r in result.readings if r.reader == "Bo"} == {0, 1}
    # 6 of 7 alike, against (3 x 2 + 4 x 5) / 49 by chance.
    assert result.agreement["blur"].kappa.value == pytest.approx((42 - 26) / (49 - 26))
    assert "suspicion" not in result.agreement and result.agreement["density"].kappa.value == 1
    icc = intraclass_correlations(np.transpose([np.concatenate(own) for own in severities.values()]))["ICC2"]
    assert cli("read", "results", study.folder, "--out", tmp_path / "out").code == 0
    again = cli("agreement", tmp_path / "out" / "readings.csv", "--json").json["icc"]
    assert again == pytest.approx(dict(icc.estimate))
    by_exam = result.agreement["severity"].icc
    assert by_exam.value == pytest.approx(again["value"]) and by_exam.low < again["low"]


def test_a_study_may_not_lie_among_its_exams(exams):
    with pytest.raises(InputError, match="among the exams"):
        new_study(exams, exams / "study")


def test_sketches_are_exported_drawn_and_compared_with_the_map(tmp_path, cli):
    """Truth is the simulated motion of all of one view. Ann outlines it, and Bo its lowest 40%."""
    settings = ExamSettings(pixel_mm=0.1, field_mm=None, width_mm=110, depth_mm=65, thickness_mm=40)
    write_exam(tmp_path / "exams" / "a", settings, motions={"L-CC": Motion(length_mm=1.2, direction_deg=30)})
    for name in ("R-MLO", "L-MLO"):
        (tmp_path / "exams" / "a" / f"{name}.dcm").unlink()
    new_study(tmp_path / "exams", tmp_path / "study", readers=["Ann", "Bo"])
    study = ReaderStudy(tmp_path / "study")
    view = study.design.exams[0].views[1]
    for reader, share in zip(study.readers.values(), (1, 0.4), strict=True):
        study.record(
            reader,
            0,
            {"views": [view_form(), view_form(view.grid, 50, share)], "density": "B", "response_ms": 1},
        )
    assert cli("blur", "check", tmp_path / "exams" / "a", "--out", tmp_path / "check").code == 0
    result = study_results(study.folder, blur_check=tmp_path / "check", out=tmp_path / "out")
    _, _, ann, bo = result.map_comparisons
    assert MAP_STEP_PX == TILE // 2 and (ann.verdict, ann.map_in_sketch) == ("blurred", 1)
    assert ann.dice > 0.6 and 0.2 < bo.map_in_sketch < 0.5 and result.map_comparisons[0].dice is None

    painted = np.zeros(read_image(tmp_path / "exams" / view.file).values.shape, bool)
    for row in csv.DictReader((tmp_path / "out" / "sketches.csv").read_text().splitlines()):
        top, bottom, left, right = (int(row[f"{side}_px"]) for side in ("top", "bottom", "left", "right"))
        painted[top:bottom, left:right] |= row["reader"] == "Bo"
    breast = np.asarray(Pillow.open(view_path(study.folder, 0, 1))) > 0
    breast[: round(0.6 * len(breast))] = False
    assert (painted & breast).sum() / (painted | breast).sum() > 0.85
    page = (tmp_path / "out" / "report.html").read_text()
    assert "image/jpeg" in page and "1 is under a quarter" in page and "blur check only" in page
    with pytest.raises(InputError, match="heatmap"):
        study_results(study.folder, blur_check=tmp_path / "out")
