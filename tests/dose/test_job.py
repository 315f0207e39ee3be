import csv

import pytest
from pydicom import uid
from support.dicom_files import PROCESSED, RAW, dataset, dicom, item, noise, save

from breastiq import InputError, estimate_dose

TECHNIQUE = {"anode": "W", "filter": "Rh", "kv": 28, "thickness_mm": 50, "air_kerma_mgy": 4}
HEADER = {
    "Manufacturer": "Maker",
    "StationName": "ROOM-1",
    "ImageLaterality": "L",
    "ViewPosition": "CC",
    "AnodeTargetMaterial": "TUNGSTEN",
    "FilterMaterial": "RHODIUM",
    "KVP": 28,
    "Exposure": 90,
    "BodyPartThickness": 50,
    "EntranceDoseInmGy": 4,
    "OrganDose": 0.011,
}


def view(path, sop_class=PROCESSED, values=None, **changes):
    return dicom(path, values, sop_class, **HEADER | {"StudyInstanceUID": uid.generate_uid()} | changes)


def dose(**changes):
    return estimate_dose(**TECHNIQUE | changes).exposures[0].mean_glandular_mgy.value


def test_options_give_dances_dose_and_name_the_model(cli):
    run = cli(
        "dose",
        "--anode",
        "w",
        "--filter",
        "rhodium",
        "--kv",
        28,
        "--hvl-mm",
        0.5,
        "--thickness-mm",
        50,
        "--air-kerma-mgy",
        4,
        "--json",
    )
    (exposure,) = run.json["exposures"]
    assert exposure["mean_glandular_mgy"]["value"] == pytest.approx(4 * 0.258 * 1.042, rel=0.05)
    assert exposure["model"] == "Dance: 50% glandular, in 5 mm of fat"
    assert not run.json["warnings"]


def test_the_breast_and_the_sweep_change_the_dose():
    assert 0.96 < dose(arc_deg=50, views=25) / dose() < 0.985
    thin = estimate_dose(**TECHNIQUE, skin="skin", skin_mm=1.45).exposures[0]
    assert 1.05 < thin.mean_glandular_mgy.value / dose(skin="skin", skin_mm=4) < 1.25
    assert "Dance" not in thin.model


def test_a_header_gives_what_its_options_would(tmp_path):
    view(tmp_path / "a.dcm", HalfValueLayer=0.56, FilterThicknessMinimum=0.05)
    view(tmp_path / "b.dcm", FilterThicknessMinimum=0.055, FilterThicknessMaximum=0.065)
    bare = dataset(**HEADER)
    del bare.PixelData
    save(tmp_path / "c.dcm", bare)
    result = estimate_dose(tmp_path)
    assert [one.mean_glandular_mgy.value for one in result.exposures] == pytest.approx(
        [dose(hvl_mm=0.56), dose(filter_mm=0.06), dose(filter_mm=0.05)]
    )
    assert [one.beam_from for one in result.exposures] == ["half-value layer", "filter", "usual filter"]
    assert result.exposures[0].unit_mgy == 1.1
    assert "1 of 3" in result.warnings[0] and "usual 0.05 mm" in result.warnings[0]


@pytest.mark.parametrize(
    ("changes", "option"),
    [
        ({"EntranceDoseInmGy": None}, "--air-kerma-mgy"),
        ({"EntranceDoseDerivation": "ESAK"}, "--air-kerma-mgy"),
        ({"EntranceDoseInmGy": -1}, "--air-kerma-mgy"),
        ({"BodyPartThickness": 0}, "--thickness-mm"),
        ({"AnodeTargetMaterial": None}, "--anode"),
        ({"FilterMaterial": "ALUMINUM"}, "--hvl-mm"),
        ({"FilterMaterial": ["RHODIUM", "ALUMINUM"]}, "--filter"),
        ({"FilterMaterial": "NONE"}, "--filter"),
    ],
)
def test_a_header_that_lacks_something_is_named_with_its_option(cli, tmp_path, changes, option):
    view(tmp_path / "good.dcm")
    alone = cli("dose", view(tmp_path / "bad.dcm", **changes))
    assert alone.code == 2 and "bad.dcm" in alone.err and option in alone.err
    both = cli("dose", tmp_path, "--json").json
    assert [one["file"] for one in both["exposures"]] == ["good.dcm"]
    assert option in both["skipped"][0]["reason"] and "bad.dcm" in both["warnings"][0]
    value = {"--air-kerma-mgy": 4, "--thickness-mm": 50, "--anode": "W", "--hvl-mm": 0.5, "--filter": "Rh"}[
        option
    ]
    assert len(cli("dose", tmp_path, option, value, "--json").json["exposures"]) == 2


@pytest.mark.parametrize(
    ("changes", "options", "doubt"),
    [
        ({"OrganDose": None}, {"air_kerma_mgy": 400}, "is in mGy"),
        ({"OrganDose": 1.1}, {}, "the unit's own"),
        ({"FilterThicknessMinimum": 0.5}, {}, "half-value layer is far"),
        ({"HalfValueLayer": 0.3}, {}, "half-value layer is far"),
        ({"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "SUBTRACTION"]}, {}, "two exposures"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TOMO_PROJ"]}, {"arc_deg": 25}, "there are 1."),
        ({}, {"arc_deg": 25}, "changed nothing"),
    ],
)
def test_a_dose_in_doubt_says_why(tmp_path, changes, options, doubt):
    assert doubt in " ".join(estimate_dose(view(tmp_path / "a.dcm", **changes), **options).warnings)


def test_an_option_that_changes_the_beam_drops_the_headers_half_value_layer(tmp_path):
    result = estimate_dose(view(tmp_path / "a.dcm", HalfValueLayer=0.6), kv=25)
    assert result.exposures[0].mean_glandular_mgy.value == pytest.approx(dose(kv=25))
    assert "kv= replaced what 1 of the headers say." in result.warnings


def test_each_exposure_counts_once_however_many_files_it_gave(tmp_path):
    study = {"StudyInstanceUID": "1.2.3"}
    view(tmp_path / "raw.dcm", RAW, **study, OrganDose=None)
    view(tmp_path / "processed.dcm", **study)
    view(tmp_path / "retake.dcm", **study, Exposure=95, PositionerPrimaryAngle=-45)
    view(
        tmp_path / "synthetic.dcm", **study, ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]
    )
    for number in range(5):
        shot = {
            "Exposure": 20,
            "EntranceDoseInmGy": 1,
            "PositionerPrimaryAngle": -55 + 5 * number,
            "SeriesInstanceUID": "1.9",
        }
        view(
            tmp_path / f"shot{number}.dcm",
            RAW,
            **study,
            **shot,
            ImageType=["ORIGINAL", "PRIMARY", "TOMO_PROJ"],
        )
    sweep = {
        "Exposure": 102,
        "EntranceDoseInmGy": 5,
        "XRay3DAcquisitionSequence": [item(PrimaryPositionerScanArc=20, PrimaryPositionerIncrement=5)],
    }
    for name in ("planes", "slabs"):
        view(tmp_path / f"{name}.dcm", uid.BreastTomosynthesisImageStorage, noise(3, 4, 4), **study, **sweep)
    result = estimate_dose(tmp_path)
    assert [(one.modality, one.unit_mgy) for one in result.exposures][:2] == [("mammography", 1.1)] * 2
    swept = dose(air_kerma_mgy=5, arc_deg=20, views=5)
    assert [one.mean_glandular_mgy.value for one in result.exposures] == pytest.approx(
        [dose(), dose(), swept]
    )
    assert [one.file for one in result.skipped] == ["synthetic.dcm"]
    assert estimate_dose(sorted(tmp_path.glob("shot*"))).exposures[
        0
    ].mean_glandular_mgy.value == pytest.approx(swept)


def test_a_folder_is_reported_by_unit_and_thickness(cli, tmp_path):
    for number, (station, thickness) in enumerate(
        [("ROOM-1", 50), ("ROOM-1", 55), ("ROOM-1", 30), ("ROOM-2", 50)]
    ):
        view(tmp_path / "in" / f"{number}.dcm", StationName=station, BodyPartThickness=thickness)
    (tmp_path / "in" / "9.dcm").write_bytes((tmp_path / "in" / "0.dcm").read_bytes()[:150])
    run = cli("dose", tmp_path / "in", "--out", tmp_path / "out")
    assert run.code == 0 and "9.dcm" in run.err
    with (tmp_path / "out" / "thickness.csv").open(encoding="utf-8-sig") as file:
        bands = [(row["unit"], float(row["from_mm"]), int(row["exposures"])) for row in csv.DictReader(file)]
    assert bands == [("Maker #1", 30, 1), ("Maker #1", 50, 2), ("Maker #2", 50, 1)]
    assert "Dose against thickness" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert estimate_dose(tmp_path / "in", identifiers=True).exposures[-1].unit == "Maker ROOM-2"


def test_a_units_median_is_of_whole_views_of_ordinary_breasts(tmp_path):
    view(tmp_path / "plain.dcm")
    view(tmp_path / "implant.dcm", BreastImplantPresent="YES", EntranceDoseInmGy=12)
    view(tmp_path / "block.dcm", QualityControlImage="YES", EntranceDoseInmGy=8)
    view(tmp_path / "microgray.dcm", EntranceDoseInmGy=4000)
    result = estimate_dose(tmp_path)
    assert {row["modality"]: row["median_mgy"] / dose() for row in result.tables()["units"]} == pytest.approx(
        {"mammography": 1, "mammography, implant": 3, "mammography, test object": 2}
    )
    assert [(one.file, "another unit" in one.reason) for one in result.skipped] == [("microgray.dcm", True)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kv": None}, "Give kv="),
        ({"glandularity": 50}, "fraction"),
        ({"thickness_mm": 5}, "11 to 200"),
        ({"views": 9}, "arc_deg="),
    ],
)
def test_a_technique_that_is_not_whole_or_sound_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        estimate_dose(**TECHNIQUE | changes)
