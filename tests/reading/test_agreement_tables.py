"""`agreement` on tables as people lay them out."""

import numpy as np
import openpyxl
import pytest

from breastiq.base.errors import InputError
from breastiq.reading import agreement_of, measure_agreement

RNG = np.random.default_rng(0)
GRADES = np.clip(RNG.integers(1, 5, (40, 1)) + RNG.integers(-1, 2, (40, 3)), 1, 4).astype(float)
GRADES[[3, 9, 20], [0, 2, 2]] = np.nan
EXPECTED = agreement_of(GRADES)
NAMES = ["Ann", "Bo", "Cy"]


def cells(words="1234"):
    return [["" if np.isnan(grade) else words[int(grade) - 1] for grade in row] for row in GRADES]


def wide(header, label, words="1234"):
    return [header, *([*label(n), *row] for n, row in enumerate(cells(words), start=1))]


def written(tmp_path, rows):
    path = tmp_path / "scores.csv"
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


LONG = [
    [name, f"c{n}", grade] for n, row in enumerate(cells()) for name, grade in zip(NAMES, row, strict=True)
]
LAYOUTS = {
    "names in brackets": wide(["case", "Reader (A)", "Reader (B)", "Reader (C)"], lambda n: [n]),
    "long, with a row counter": [
        ["id", "reader", "case", "score"],
        *([number, *row] for number, row in enumerate(LONG)),
    ],
    "letters from readers A, B and C": wide(["case", "A", "B", "C"], lambda n: [n], "ABCD"),
    "no case column": wide(NAMES, lambda n: []),
    "case": wide(["Case ID", *NAMES], lambda n: [n]),
    "numbers under another name": wide(["Fall", *NAMES], lambda n: [n]),
    "codes under another name": wide(["Fall", *NAMES], lambda n: [10_000 + 7 * n * (-1) ** n]),
    "rising codes under another name": wide(["Fall", *NAMES], lambda n: [2 * n]),
    "names under another name": wide(["Bild", *NAMES], lambda n: [f"img{n}"]),
    "an index without a name": wide(["", *NAMES], lambda n: [n - 1]),
    "exam, view and notes": wide(
        ["exam", "view", "Notes", *NAMES], lambda n: [n // 2, ("CC", "MLO")[n % 2], "ok"]
    ),
    "a column of words": wide(["case", "site", *NAMES], lambda n: [n, "north"]),
    "no header": cells(),
    "no header, numbered": [[n + 11, *row] for n, row in enumerate(cells())],
    "letters": wide(["case", *NAMES], lambda n: [n], "AbCd"),
    "long": [["Rater", "Subject", "Anything"], *LONG[::-1]],
    "long without the gaps": [["reader", "case", "score", "seconds"], *([*row, 3] for row in LONG if row[2])],
    "a row a reader": [["reader", *(f"c{n}" for n in range(40))], *zip(NAMES, *cells(), strict=True)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_figures(tmp_path, layout):
    found = measure_agreement(written(tmp_path, LAYOUTS[layout]))
    assert (found.cases, len(found.readers), found.gaps) == (40, 3, 3)
    assert dict(found.icc) == pytest.approx(dict(EXPECTED.icc))
    assert dict(found.kappa) == pytest.approx(dict(EXPECTED.kappa))


def test_a_workbook_through_the_command(tmp_path, cli):
    book = openpyxl.Workbook()
    for row in [
        ["case", *NAMES],
        *([n, *(None if np.isnan(g) else g for g in own)] for n, own in enumerate(GRADES)),
    ]:
        book.active.append(row)
    book.save(tmp_path / "scores.xlsx")
    found = cli("agreement", tmp_path / "scores.xlsx", "--json", "--out", tmp_path).json
    assert found["icc"] == pytest.approx(dict(EXPECTED.icc)) and found["kappa_method"] == "Fleiss"
    assert "Pairs of readers" in (tmp_path / "report.html").read_text()


def test_words_have_no_icc_until_they_are_ordered(tmp_path):
    words = ["none", "slight", "clear", "gross"]
    path = written(tmp_path, wide(["case", *NAMES], lambda n: [n], words))
    unordered = measure_agreement(path)
    assert unordered.icc is None and unordered.kappa.value == pytest.approx(EXPECTED.kappa.value)
    assert measure_agreement(path, order=words).icc.value == pytest.approx(EXPECTED.icc.value)
    with pytest.raises(InputError, match="not in order="):
        measure_agreement(path, order=words[1:])


def test_a_first_reader_whose_scores_all_differ_is_no_case_column(tmp_path):
    rows = [NAMES, *([10 * n + 1, 10 * n + 4, 9 * n + 2] for n in range(1, 9))]
    found = measure_agreement(written(tmp_path, rows))
    assert found.readers == tuple(NAMES) and found.kappa is None and found.scale == "continuous"


def test_a_reader_with_one_reading_is_pointed_out(tmp_path):
    rows = [["reader", "case", "score"], ["Anm", LONG[0][1], float(LONG[0][2]) + 9], *LONG]
    assert "'Anm'" in measure_agreement(written(tmp_path, rows)).warnings[0]


def test_the_reference_tables_through_the_command(reference_data, cli):
    folder = reference_data / "reference" / "agreement_icc_kappa"
    scores, recall, judges = (
        cli("agreement", folder / f"{name}.csv", "--json").json
        for name in ("viper_scores", "viper_recall", "shrout_fleiss")
    )
    assert scores["icc"]["value"] == pytest.approx(0.413998290043521) and scores["kappa"] is None
    assert recall["kappa"]["value"] == pytest.approx(0.23343515037594)
    assert np.mean([pair["kappa"]["value"] for pair in recall["pairs"]]) == pytest.approx(0.233637488713287)
    assert judges["icc"]["value"] == pytest.approx(0.289763779527559)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,A,B\n1,10,20\n2,3O,40\n3,50,60", "row 3, column 'A': '3O' is not a number"),
        ("case,A,B\n1,85%,80%\n2,0.5,52%\n3,20%,20%", "could be a proportion or a percentage"),
        ("case,A,B\n1,10,20\n2,30,40\n3,50,60\n,30,40", "row 5, column 'case': it is empty"),
        ("condition,A,B\nlow,10,20\nhigh,30,40\nMean,20,30", "row 4, column 'condition': 'Mean' may sum"),
        ("case,A\n1,10\n2,30", "two or more readers"),
        ("case,A,B\n1,2,2\n2,2,2", "Every score is the same"),
        ("case,A,B\n1,2,\n2,,3\n3,1,2", "two cases that two readers scored"),
        ("reader,case,score\nA,1,1\nB,1,2\na,1,3", "row 4: A scores 1 a second time"),
        ("reader,case,x,y\nA,1,1,1\nB,1,2,2", "--score x"),
    ],
)
def test_unusable_tables_are_refused(tmp_path, cli, text, message):
    (tmp_path / "t.csv").write_text(text)
    run = cli("agreement", tmp_path / "t.csv")
    assert run.code == 2 and message in run.err and "t.csv" in run.err


def test_one_reader_may_write_percentages_and_another_proportions(tmp_path):
    rows = [["case", "A", "B"], [1, "85%", 0.85], [2, "50%", 0.52], [3, "20%", 0.2]]
    expected = agreement_of([[0.85, 0.85], [0.5, 0.52], [0.2, 0.2]])
    assert measure_agreement(written(tmp_path, rows)).icc.value == pytest.approx(expected.icc.value)


@pytest.mark.parametrize("long", [False, True])
def test_one_readers_proportions_are_not_set_against_anothers_percentages(tmp_path, long):
    def table(scale):
        scores = [(f"c{n}", pc, round(scale * (pc + 2), 3)) for n, pc in enumerate([0.2, 0.5, 0.9, 0.4])]
        rows = [[case, name, score] for case, *two in scores for name, score in zip("AB", two, strict=True)]
        return written(
            tmp_path, [["case", "reader", "score"], *rows] if long else [["case", "A", "B"], *scores]
        )

    assert measure_agreement(table(1)).iccs["ICC3"].estimate.value == pytest.approx(1)
    with pytest.raises(InputError, match="A scores from 0 to 1"):
        measure_agreement(table(30))


def test_a_middling_reader_is_among_the_likely_ones(tmp_path):
    random = np.random.default_rng(0)
    scores = random.normal(size=(30, 1)) + random.normal(size=(30, 3)) * [0.3, 0.3, 1.8]
    rows = [["case", "Ann", "Bo", "Cy"], *([n + 1, *own] for n, own in enumerate(scores.round(1).tolist()))]
    with pytest.raises(InputError, match=r"'Cy' does not follow.*readers='Ann,Bo,Cy'"):
        measure_agreement(written(tmp_path, rows))
