"""`roc`: tables as people save them, and the figures from them."""

import csv

import numpy as np
import pytest
from support.reader_studies import write_set

from breastiq import analyse_roc, new_study, observe, study_results
from breastiq.base.errors import InputError
from breastiq.base.rows import write_csv
from breastiq.reading import ReaderStudy


def rows_of(readers=3, cases=40, seed=0):
    rng = np.random.default_rng(seed)
    hard = rng.normal(size=cases)
    return [
        {
            "reader": f"R{reader}",
            "modality": modality,
            "case": f"c{case}",
            "truth": case % 2,
            "score": round(gain * (case % 2) + hard[case] + rng.normal(), 2),
        }
        for modality, gain in (("2D", 1.5), ("3D", 2.5))
        for reader in range(readers)
        for case in range(cases)
    ]


@pytest.fixture
def roc(tmp_path):
    def run(rows, **options):
        if isinstance(rows, str):
            (tmp_path / "table.csv").write_bytes(rows.encode())
        else:
            write_csv(tmp_path / "table.csv", rows)
        return analyse_roc(tmp_path / "table.csv", **options)

    return run


def figures(result):
    return [x for one in (*result.conditions, *result.differences) for x in dict(one.auc).values()]


def imrmc_text(rows, mark="-1,{},0,{}"):
    truths = {mark.format(row["case"], row["truth"]): 0 for row in rows}
    return "\r\n".join([*truths, *("{reader},{case},{modality},{score}".format(**row) for row in rows)])


@pytest.mark.parametrize("number", range(5))
def test_viper_matches_imrmc(reference_data, number):
    folder = reference_data / "reference" / "viper_mrmc"
    row = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))[number]
    result = analyse_roc(folder / "readings.csv", where=f"study={row['study']}")
    for condition in result.conditions:
        assert condition.auc.value == pytest.approx(float(row[f"auc_{condition.name.lower()}"]), abs=1e-7)
        assert condition.se**2 == pytest.approx(float(row[f"variance_{condition.name.lower()}"]), rel=1e-5)
    (difference,) = result.differences
    sign = 1 if difference.second == "FFDM" else -1
    assert sign * difference.auc.value == pytest.approx(float(row["difference"]), abs=1e-7)
    assert difference.se**2 == pytest.approx(float(row["variance_difference"]), rel=1e-5)


def test_every_form_of_one_table_gives_the_same(roc):
    rows = rows_of()
    plain = roc(rows)
    assert not plain.warnings and plain.differences[0].auc.value > 0
    assert [np.trapezoid(c.curve, dx=0.01) for c in plain.conditions] == pytest.approx(
        [c.auc.value for c in plain.conditions], abs=0.006
    )
    wide = {}
    for row in rows:
        kept = {name: row[name] for name in ("modality", "case", "truth")}
        wide.setdefault((row["modality"], row["case"]), kept)[row["reader"]] = row["score"]
    worded = [row | {"truth": ("normal", "cancer")[row["truth"]]} for row in rows]
    forms = [
        roc(f'A "pilot, of 2024\r\nN0: 20\r\nNR: 3\r\n\r\nBEGIN DATA:\r\n{imrmc_text(rows)}'),
        roc(f"readerID,caseID,modalityID,score\n{imrmc_text(rows, 'truth,{},truth,{}')}"),
        roc("\ufeffBEGIN DATA:;;;\n" + imrmc_text(rows).replace(",", ";").replace(".", ",")),
        roc(list(wide.values())),
        roc(worded, present="Cancer"),
        roc([row | {"score": -row["score"]} for row in rows], reverse=True),
        roc(
            [
                dict(zip(("Rater", "Treatment", "Case", "Cancer", "Rating"), r.values(), strict=True))
                for r in rows
            ]
        ),
    ]
    for form in forms:
        assert pytest.approx(figures(plain)) == figures(form)
    with pytest.raises(InputError, match="which is the lesion"):
        roc(worded)
    assert "Worse than chance" in roc(rows, reverse=True).warnings[0]


@pytest.mark.parametrize("names", [("patient", "region"), ("case", "view"), ("patient", None)])
def test_copies_within_a_patient_add_no_precision(roc, names):
    rows, copied = rows_of(), []
    for row in rows:
        rest = {name: value for name, value in row.items() if name != "case"}
        copied += [rest | {names[0]: row["case"]} | ({names[1]: n} if names[1] else {}) for n in "ab"]
    assert pytest.approx(figures(roc(rows))) == figures(found := roc(copied))
    assert found.conditions[0].present == 40


def test_yes_and_no_give_sensitivity_and_specificity(roc):
    rows = rows_of()
    answered = roc([row | {"score": "yes" if row["score"] >= 1 else "no"} for row in rows])
    for condition, cut in zip(answered.conditions, roc(rows, threshold=1).conditions, strict=True):
        own = [(row["truth"], row["score"] >= 1) for row in rows if row["modality"] == condition.name]
        sensitivity, specificity = own.count((1, True)) / 60, own.count((0, False)) / 60
        assert (condition.sensitivity.value, condition.specificity.value) == (sensitivity, specificity)
        assert condition.auc.value == pytest.approx((sensitivity + specificity) / 2)
        assert cut.sensitivity == condition.sensitivity and cut.auc != condition.auc


def test_lroc_counts_only_lesions_that_were_found(roc, tmp_path):
    table = "case,truth,rating,localised\na,1,5,1\nb,1,4,0\nc,1,2,1\nd,1,1,\ne,0,3,\nf,0,2,\n"
    (condition,) = roc(table, out=tmp_path / "out").conditions
    assert (condition.auc.value, condition.lroc_auc.value, condition.localised.value) == (
        4.5 / 8,
        2.5 / 8,
        0.5,
    )
    assert [condition.lroc_curve[step] for step in (0, 50, 75, 100)] == [0.25, 0.25, 0.375, 0.5]


def test_a_pilot_gives_sizes_and_a_report(roc, tmp_path):
    sizes = roc(rows_of(6, 80), power=0.9, out=tmp_path / "out").sizes
    cases = [size.cases for size in sizes if size.cases]
    assert len(cases) > 3 and cases == sorted(cases, reverse=True) and sizes[-1].present == -(-cases[-1] // 2)
    assert "Study size" in (tmp_path / "out" / "report.html").read_text()
    with pytest.raises(InputError, match="two or more readers"):
        roc(rows_of(1), power=0.8)


def test_a_model_observers_scores(tmp_path):
    write_set(tmp_path / "set", 40, contrast=1)
    seen = observe(tmp_path / "set", observer="npw", out=tmp_path / "out")
    (condition,) = analyse_roc(tmp_path / "out" / "scores.csv").conditions
    assert condition.auc.value == pytest.approx(seen.auc.value, abs=0.01) and condition.absent == 120


def test_a_studys_folder_and_its_table_agree(tmp_path):
    for name in "ab":
        write_set(tmp_path / "sets" / name, 12, shape=(48, 48), seed=ord(name))
    new_study(tmp_path / "sets", tmp_path / "study", readers=2, localise=True, training=0)
    study, rng = ReaderStudy(tmp_path / "study"), np.random.default_rng(0)
    for reader in study.readers.values():
        for position in range(48):
            answer = {"rating": int(rng.integers(1, 8)), "mark": [14, 14], "response_ms": 1, "zoom": 1}
            study.record(reader, position, answer)
    result = study_results(study.folder, out=tmp_path / "out")
    for again in (analyse_roc(tmp_path / "out" / "ratings.csv"), analyse_roc(study.folder)):
        assert pytest.approx(figures(result)) == figures(again)
        assert dict(again.conditions[0].lroc_auc) == pytest.approx(dict(result.conditions[0].lroc_auc))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"truth": 0}, "not this case's truth"),
        ({"truth": None}, "row 241, column 'truth'"),
        ({"truth": 2}, "row 241, column 'truth'"),
        ({"case": "c1"}, "row 241: R2 scores c1 a second time"),
        ({"score": "high"}, "row 241, column 'score'"),
    ],
)
def test_a_slip_is_named(roc, change, message):
    *rows, last = rows_of()
    with pytest.raises(InputError, match=message):
        roc([*rows, last | change])


def test_imrmcs_faults_are_named_by_their_line(roc):
    text = f"Title\nBEGIN DATA:\n{imrmc_text(rows_of(1, 4))}\n"
    for extra, message in (("R0,c9,2D,1", "row 15.*no row that gives"), ("-1,c0,0,1", "two truths")):
        with pytest.raises(InputError, match=message):
            roc(text + extra)


def graded(rows):
    return [row | {"score": int(np.clip(round(row["score"]) + 2, 1, 5))} for row in rows]


@pytest.mark.parametrize("code", [-1, 9, 99, -999])
def test_a_code_for_a_missing_rating_is_not_ranked(roc, code):
    rows = graded(rows_of())
    coded = [row | {"score": code} if number % 17 == 3 else row for number, row in enumerate(rows)]
    with pytest.raises(InputError, match=f"row 5, column 'score': '{code}' is far from all"):
        roc(coded)
    rest = [row for row in coded if row["score"] != code]
    assert figures(roc(coded, missing=str(code))) == pytest.approx(figures(roc(rest)))
    assert figures(roc(coded, missing="none")) != pytest.approx(figures(roc(rest)))


@pytest.mark.parametrize("scale", [(-1, 0, 0, 0, 1), (-2, -1, 0, 1, 2), (1, 3, 5, 7, 9), (0, 10, 50, 90, 99)])
def test_a_scale_may_end_in_such_a_number(roc, scale):
    assert not roc([row | {"score": scale[row["score"] - 1]} for row in graded(rows_of())]).warnings


def test_birads_0_is_not_the_lowest_rating(roc):
    with pytest.raises(InputError, match="recall in BI-RADS"):
        roc("case,truth,BI-RADS\na,1,0\nb,0,1\nc,1,4\nd,0,2\ne,0,1\n", score="BI-RADS")


def breasts(patient, part):
    """Two regions a patient, of which at most one has a lesion."""
    return [
        {key: row[key] for key in ("reader", "modality", "score")}
        | {patient: f"p{number // 2}", part: "LR"[number % 2], "truth": int(number % 4 == 1)}
        for row in rows_of()
        for number in [int(row["case"][1:])]
    ]


@pytest.mark.parametrize("names", [("file", "region"), ("woman", "side"), ("id", "breast")])
def test_the_parts_of_a_case_share_a_patient_under_any_heading(roc, names):
    expected = figures(roc(breasts("patient", "region")))
    for case in (names, names[::-1]):
        assert figures(roc(breasts(*names), case=case)) == pytest.approx(expected)


@pytest.mark.parametrize("patient", ["patient", "case"])
def test_regions_are_not_taken_for_conditions(roc, patient):
    with pytest.raises(InputError, match=r"truth changes with 'breast'.*Likely: case='(case,)?breast'"):
        roc(breasts(patient, "breast"))


@pytest.mark.parametrize("heading", ["{reader}_{modality}", "{name} {mode}", "{mode} ({name})"])
def test_columns_of_readers_in_conditions_are_not_pooled(roc, heading):
    wide, names, unused = {}, {}, ["Ann", "Dr. Li", "O'Neil", "van der Berg", "Bo", "Cy"]
    for row in rows_of():
        own = wide.setdefault(row["case"], {"case": row["case"], "truth": row["truth"]})
        if row["reader"] not in names:
            names[row["reader"]] = unused.pop(0)
        mode = {"2D": "DM", "3D": "DBT with DM"}[row["modality"]]
        own[heading.format(**row, name=names[row["reader"]], mode=mode)] = row["score"]
    with pytest.raises(InputError, match="both a reader and a condition"):
        roc(list(wide.values()))


def test_a_condition_without_marks_has_no_lroc_of_zero(roc):
    with pytest.raises(InputError, match="empty for every lesion"):
        roc([row | {"localised": 1 if row["modality"] == "2D" else None} for row in rows_of()])


def test_what_would_change_the_intervals_is_said(roc):
    rows = rows_of(cases=60)
    for column, named in (("modality", "conditions"), ("reader", "readers")):
        (warning,) = roc([row | {"case": row["case"] + row[column]} for row in rows]).warnings
        assert f"No case is shared by two {named}" in warning
    (warning,) = roc([row | {"subject": int(row["case"][1:]) // 2} for row in rows]).warnings
    assert "Not used: subject" in warning


def test_cases_sorted_by_truth_are_no_footer(roc):
    with pytest.raises(InputError, match="row 3, column 'score': 'inf'"):
        roc("case,truth,score\na,1,3\nb,1,inf\nc,0,1\nd,0,2\n")
    perfect = "".join(f"{name},{name < 'g':d},{name < 'g':d}\n" for name in "abcdefghij")
    (condition,) = roc(f"case,truth,score\n{perfect}").conditions
    assert (condition.present, condition.absent) == (6, 4)
