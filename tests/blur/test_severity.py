import json
import shutil

import numpy as np
import pytest
from scipy import stats

from breastiq import InputError, physics
from breastiq.base.rows import write_csv
from breastiq.blur import analyse_view, check_blur, fit_severity, load_model
from breastiq.blur.density import volumetric_density
from breastiq.blur.severity import regression
from breastiq.blur.severity.readings import match_readings
from breastiq.images import Header, Image, find_images, group_exams
from breastiq.regions.mask import BreastMask
from breastiq.simulation.exam.views import VIEWS, ExamSettings, simulate_view, write_exam
from breastiq.simulation.motion import Motion
from breastiq.stats.correlation import correlation, spearman
from breastiq.tables import read_table

pytestmark = pytest.mark.usefixtures("painted_once")
SMALL = {"pixel_mm": 0.1, "field_mm": None, "width_mm": 110, "depth_mm": 65, "thickness_mm": 40}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Six simulated exams, and two simulated readers whose severity is 45 points a millimetre."""
    folder, rng, rows = tmp_path_factory.mktemp("site"), np.random.default_rng(3), []
    for exam in range(6):
        lengths = dict(zip(VIEWS, rng.permutation([0, *rng.uniform(0.5, 1.8, 3)]), strict=True))
        motions = {
            v: Motion(length_mm=mm, direction_deg=rng.uniform(0, 180)) for v, mm in lengths.items() if mm
        }
        write_exam(folder / "exams" / f"e{exam}", ExamSettings(**SMALL), motions=motions, seed=exam)
        rows += [
            {
                "file": f"e{exam}/{view}.dcm",
                "reader": reader,
                "severity": round(45 * mm + rng.normal(0, 3), 1) if mm else 0,
                "retake": mm > 1.1,
                "area_category": int(rng.integers(2, 4)) if mm else 0,
                "vbd": 5.0 + exam,
            }
            for view, mm in lengths.items()
            for reader in "AB"
        ]
    write_csv(folder / "scores.csv", rows)
    return folder, rows


def test_the_command_saves_a_model_that_scores_a_new_exam(cli, site, tmp_path):
    folder, _ = site
    fit = cli("blur", "fit", folder / "scores.csv", folder / "exams", "--out", tmp_path, "--json").json
    assert len(fit["views"]) == 18 and fit["simulated"]
    assert fit["density_from"] == "table"
    assert fit["saved"]["left_out_rmse"]["value"] < 8
    assert fit["retake_auc"]["value"] > 0.9
    assert fit["agreement"]["severity_icc"]["value"] > 0.95
    severity = [view["severity"] for view in fit["views"]]
    for row in (row for row in fit["univariate"] if row["reader"] == "mean of readers"):
        predictor = [view["predictors"][row["predictor"]] for view in fit["views"]]
        if len(set(predictor)) == 1:
            assert row["predictor"] == "moved_fraction" and not (row["r_squared"] or {}).get("value")
            continue
        expected = stats.linregress(predictor, severity)
        assert (row["r_squared"]["value"], row["p"]) == pytest.approx((expected.rvalue**2, expected.pvalue))

    motions = {"L-CC": Motion(length_mm=1.2, direction_deg=40)}
    write_exam(tmp_path / "new", ExamSettings(**SMALL), motions=motions, seed=99)
    views = cli("blur", "check", tmp_path / "new", "--model", tmp_path / "model.json", "--json").json
    scores = {view["file"]: view["severity"] for view in views["exams"][0]["views"]}
    assert scores == {"L-CC.dcm": pytest.approx(54, abs=10), "R-CC.dcm": 0, "L-MLO.dcm": 0, "R-MLO.dcm": 0}

    processed = load_model(tmp_path).model_copy(update={"kind": "processed"})
    assert {view.severity for view in check_blur(tmp_path / "new", model=processed).exams[0].views} == {None}


def test_scores_that_no_predictor_follows_give_the_mean_as_the_model(site, tmp_path):
    folder, rows = site
    rng = np.random.default_rng(1)
    drawn = [row | {"severity": rng.uniform(20, 80) * bool(row["severity"])} for row in rows]
    write_csv(
        tmp_path / "drawn.csv", [{key: row[key] for key in ("file", "reader", "severity")} for row in drawn]
    )
    fit = fit_severity(tmp_path / "drawn.csv", folder / "exams", search_band=False, out=tmp_path / "out")
    assert fit.saved.left_out_r_squared < 0 and not fit.model.coefficients
    mean = np.mean([row["severity"] for row in drawn if row["severity"]])
    assert load_model(tmp_path / "out").intercept == pytest.approx(mean)
    # The images' own figure reads low, so it is never given as the density.
    assert all(view.predictors["density_percent"] is None for view in fit.views)
    assert fit.density_from == "images" and all(view.predictors["density_index"] > 0 for view in fit.views)


def test_a_model_of_the_first_release_scores_by_the_images_density(site, tmp_path):
    stored = {"format_version": 1, "kind": "raw", "comparison": {}, "intercept": 10}
    (tmp_path / "model.json").write_text(json.dumps(stored | {"coefficients": {"density_percent": 2}}))
    result = check_blur(site[0] / "exams/e0", model=tmp_path)
    index = 100 * np.mean([one.density for one in result.pictured[0] if one.header.view == "CC"])
    scores = [view.severity for view in result.exams[0].views if view.verdict == "blurred"]
    assert scores == pytest.approx([10 + 2 * index] * 3, abs=0.06)


def test_wide_and_long_tables_agree(site, tmp_path):
    folder, rows = site
    exams = group_exams(find_images(folder / "exams").images)
    wide = [
        {"Exam": a["file"][:2], "View": a["file"][3:-4].replace("-", "").lower(), "A": a["severity"]}
        | {"B": b["severity"], "Mean": 50.0, "Density": 2}
        for a, b in zip(rows[::2], rows[1::2], strict=True)
    ]
    write_csv(tmp_path / "wide.csv", wide)
    first, second = (
        match_readings(read_table(p), exams) for p in (folder / "scores.csv", tmp_path / "wide.csv")
    )
    assert (first.files, first.readers) == (second.files, second.readers)
    np.testing.assert_array_equal(first.severity, second.severity)
    assert np.isnan(second.density_percent).all()


@pytest.mark.parametrize(
    "names", [("Max", "Vasquez"), ("Ann", "Bo"), ("Severity (R1)", "Severity (R2)"), ("r1_vas", "r2_vas")]
)
def test_a_wide_table_keeps_its_readers_and_no_other_column(site, tmp_path, names):
    folder, rows = site
    exams = group_exams(find_images(folder / "exams").images)
    wide = [
        {"exam": a["file"][:2], "side": a["file"][3], "view": a["file"][3:-4], "kVp": 29, "Force (N)": 90}
        | {names[0]: a["severity"], names[1]: b["severity"], "Max VAS": max(a["severity"], b["severity"])}
        for a, b in zip(rows[::2], rows[1::2], strict=True)
    ]
    write_csv(tmp_path / "wide.csv", wide)
    readers = () if "1" in names[0] else names
    if readers:
        with pytest.raises(InputError, match="'kVp' does not follow"):
            match_readings(read_table(tmp_path / "wide.csv"), exams)
    assert match_readings(read_table(tmp_path / "wide.csv"), exams, readers=readers).readers == list(names)
    write_csv(tmp_path / "wide.csv", [*wide[:-1], wide[-1] | {names[1]: "4o"}])
    with pytest.raises(InputError, match="'4o' is not a number"):
        match_readings(read_table(tmp_path / "wide.csv"), exams, readers=readers)


def test_headings_in_other_words_are_understood_or_refused(site, tmp_path):
    folder, rows = site
    exams = group_exams(find_images(folder / "exams").images)

    def read(table, **options):
        write_csv(tmp_path / "t.csv", table)
        return match_readings(read_table(tmp_path / "t.csv"), exams, **options)

    clean, pairs = read(rows).severity, list(zip(rows[::2], rows[1::2], strict=True))
    long = [{"Bild": r["file"], "Leser": r["reader"], "Grad": r["severity"]} for r in rows]
    tenths = [{"file": r["file"], "reader": r["reader"], "Severity (0-10)": r["severity"] / 10} for r in rows]
    wide = [
        {"Nr.": n + 1, "file": a["file"], "Ann": a["severity"], "Bo": b["severity"]}
        for n, (a, b) in enumerate(pairs)
    ]
    for table in (long, tenths, wide):
        np.testing.assert_allclose(read(table).severity, clean)
    with pytest.raises(InputError, match="scale is 0 to 100"):
        read([row | {"Grad": row["Grad"] / 10} for row in long])
    called = [int(row["severity"] > 40) for row in rows]
    assert (
        read([row | {"Blur?": c} for row, c in zip(rows, called, strict=True)]).blur.ravel().tolist()
        == called
    )
    foreign = [row | {"Flou": c} for row, c in zip(long, called, strict=True)]
    with pytest.raises(InputError, match="blur=Flou"):
        read(foreign)
    assert read(foreign, columns=["blur=Flou"]).blur.ravel().tolist() == called


def test_a_folder_whose_accent_is_stored_apart_matches_the_table(site, tmp_path):
    shutil.copytree(next((site[0] / "exams").iterdir()), tmp_path / "exams/Lie\u0300ge")
    write_csv(tmp_path / "s.csv", [{"file": "Li\u00e8ge/L-CC.dcm", "severity": 30}])
    exams = group_exams(find_images(tmp_path / "exams").images)
    assert match_readings(read_table(tmp_path / "s.csv"), exams).files == ["Lie\u0300ge/L-CC.dcm"]


def test_the_saved_model_is_judged_by_the_scores_that_the_check_gives(site, tmp_path):
    folder, rows = site
    write_csv(tmp_path / "s.csv", [row | {"severity": row["severity"] or 20} for row in rows[:32]])
    fit = fit_severity(tmp_path / "s.csv", folder / "exams", search_band=False)
    scores = zip(fit.views, fit.saved.left_out, strict=True)
    assert [score for view, score in scores if view.verdict == "sharp"] == [0] * 4
    assert fit.saved.left_out_rmse.value >= 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:16], "6 usable views in 2 exams.*needs 12"),
        (lambda rows: [*rows, rows[0]], "a second time"),
        (lambda rows: [rows[0] | {"file": "L-CC.dcm"}], "could be e0/L-CC.dcm or e1"),
        (lambda rows: [rows[0] | {"file": "e9/L-CC.dcm"}], "no image is named"),
        (lambda rows: [rows[0] | {"severity": 140}], "from 0 to 100"),
        (lambda rows: [row | {"severity": row["severity"] / 100} for row in rows], "Rescale"),
        (
            lambda rows: [rows[2] | {"severity": 40}, rows[3] | {"severity": 0.4}],
            "severity of B is above 0.4",
        ),
    ],
)
def test_tables_that_cannot_be_fitted(site, tmp_path, change, message):
    folder, rows = site
    write_csv(tmp_path / "bad.csv", change(rows))
    with pytest.raises(InputError, match=message):
        fit_severity(tmp_path / "bad.csv", folder / "exams")


def test_a_newer_or_foreign_model_is_refused(tmp_path):
    for fields, message in (
        ({"format_version": 2, "coefficients": {}}, "newer"),
        ([], "not a severity model"),
    ):
        (tmp_path / "model.json").write_text(json.dumps(fields))
        with pytest.raises(InputError, match=message):
            load_model(tmp_path)


def test_selection_finds_the_true_band_and_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 60, 4))
    band, line = regression.select(x, 50 + 8 * x[3, :, 0] - 5 * x[3, :, 2] + rng.normal(size=60), range(4))
    found = dict(zip(line.columns, line.coefficients[1:], strict=True))
    assert band == 3
    assert [found.get(column, 0) for column in range(4)] == pytest.approx([8, 0, -5, 0], abs=0.4)


def test_left_out_scores_gain_nothing_from_choosing_among_noise():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(36, 30, 5)), rng.normal(50, 10, 30)
    assert regression.select(x, y, range(5))[1].r_squared > 0.25
    assert ((regression.left_out_predictions(x, y, range(5), np.arange(30) // 2) - y) ** 2).mean() > y.var()


def test_spearman_with_ties_and_coverage_by_exam():
    rng, exams = np.random.default_rng(2), np.arange(50) // 2
    a, b = rng.integers(1, 4, 50).astype(float), rng.normal(size=50)
    assert spearman(a, a + b, exams).value == pytest.approx(stats.spearmanr(a, a + b).statistic)
    studies = rng.normal(size=(200, 2, 25))[..., exams]
    covered = np.mean([correlation(u, u + v, exams).covers(0.5**0.5) for u, v in studies])
    assert 0.9 <= covered <= 0.99


@pytest.mark.parametrize(("anode", "filter", "kv"), [("Mo", "Mo", 26), ("W", "Rh", 32)])
def test_density_is_that_of_slabs_beside_pure_fat_in_the_headers_beam(anode, filter, kv):
    beam = physics.filtered_beam(anode, kv, filter)
    passed = [beam.filtered("gland", mm).filtered("fat", 50 - mm) for mm in (0, 20)]
    values = np.repeat([[each.photons @ each.kev] for each in passed], 300, axis=0).repeat(600, axis=1)
    header = Header(linear=True, thickness_mm=50, anode=anode, filter=filter, kv=kv)
    everything = BreastMask.everything(values.shape, (0.1, 0.1))
    assert volumetric_density(Image(values, 0.1, header), everything) == pytest.approx(0.2, abs=0.002)
    unknown = Image(values, 0.1, header.model_copy(update={"filter": "unobtainium"}))
    assert 0.1 < volumetric_density(unknown, everything) < 0.25


def test_density_follows_the_truth_whatever_the_gain():
    views = [simulate_view("L-CC", ExamSettings(**SMALL, density=d), seed=5) for d in (0.05, 0.12, 0.3)]
    found = [analyse_view(view.image).density for view in views]
    assert found == sorted(found)
    for view, density in zip(views, found, strict=True):
        assert 0.35 < density / view.truth.volumetric_density < 1.1
    image = views[1].image
    brighter = Image(image.values * 3.0, image.pixel_mm, image.header)
    assert analyse_view(brighter).density == pytest.approx(found[1], rel=0.05)
    assert analyse_view(Image(image.values, image.pixel_mm)).density is None
