"""A known table in many dresses gives the clean result or a refusal, and never another number."""

import shlex

import numpy as np
import pytest
from openpyxl import Workbook
from support import painted_phantom as painted

from breastiq import InputError
from breastiq.detectability.observation.group_table import read_groups
from breastiq.phantom.registration.manual import read_marks
from breastiq.reading import agreement_of, measure_agreement, study_results
from breastiq.tables import read_table
from breastiq.tables.human_scores import read_human_scores

NAMES = ["Ann", "Bo", "Cy", "Max", "Émile"]
SUMMARIES = [np.mean, np.sum, np.median, np.max, lambda v, axis: np.std(v, axis, ddof=1)]


def scores_of(rng, cases=30, readers=3, top=100):
    noisy = rng.uniform(0.1, 0.9, (cases, 1)) + rng.normal(0, 0.08, (cases, readers))
    return np.rint(top * np.clip(noisy, 0, 1)).astype(int)


def word(rng):
    return "".join(
        rng.choice(list(rng.choice(["aeiklmnorstu", "абвгдеклмно", "平均合計読者症例"])), 6)
    ).title()


@pytest.fixture
def saved(tmp_path):
    def save(rows, separator=",", mark="."):
        def text(cell):
            return f"{cell:g}".replace(".", mark) if isinstance(cell, float) else str(cell)

        path = tmp_path / "t.csv"
        path.write_text("\n".join(separator.join(map(text, row)) for row in rows), encoding="utf-8")
        return path

    return save


SCORES = scores_of(np.random.default_rng(0))
AGES = np.random.default_rng(1).integers(40, 75, 30)
SERIES = ["Reader 1", "Reader 2", "Reader 3"]
WIDE = [[n + 1, *row] for n, row in enumerate(SCORES)]
LONG = [[n + 1, r + 1, SCORES[n, r]] for n, r in np.ndindex(SCORES.shape)]
EVIDENT = {
    "age": [["Patient", "Age", *SERIES], *([n, AGES[n - 1], *row] for n, *row in WIDE)],
    "date": [["Patient", "Date", *SERIES], *([n, 20250301 + n // 4, *row] for n, *row in WIDE)],
    "numbered readers": [["Case", "Reader #", "Score"], *LONG],
    "reviewers": [["Patient", "Reviewer", "Mark"], *LONG],
    "long, with an age": [["Alter", "Fall", "Leser", "Wert"], *([AGES[row[0] - 1], *row] for row in LONG)],
    "readers as rows": [["", *range(1, 31)], *zip(NAMES[:3], *SCORES, strict=True)],
    "readers as rows, with means": [
        ["", *(f"Fall {n}" for n in range(30)), "Mittel"],
        *(
            [name, *own, own.mean()]
            for name, own in zip([*NAMES[:3], "Alle"], [*SCORES.T, SCORES.mean(1)], strict=True)
        ),
    ],
    "a mean": [["Case", *NAMES[:3], "Mean score"], *([*row, round(np.mean(row[1:]), 1)] for row in WIDE)],
    "a total": [["Case", *SERIES], *WIDE, ["Summe", *SCORES.sum(axis=0)]],
    "a total at the top": [["Case", *SERIES], ["Yhteensä", *SCORES.sum(axis=0)], *WIDE],
    "a mean with a number in its name": [
        ["Case", *SERIES],
        *([f"P{n}", *row] for n, *row in WIDE),
        ["Mean of 30", *SCORES.mean(0)],
    ],
    "two views a patient": [
        ["Patient", "Side", *NAMES[:3]],
        *([(n + 1) // 2, "LR"[n % 2], *row] for n, *row in WIDE),
    ],
    "a total and a note": [["Case", *SERIES], *WIDE, ["Σ", *SCORES.sum(axis=0)], ["Lu en mars 2025"]],
    "a total without labels": [NAMES[:3], *SCORES, SCORES.sum(axis=0)],
    "a mean reader": [
        ["Fall", "Leser", "Wert"],
        *LONG,
        *([n + 1, "Ø", m] for n, m in enumerate(SCORES.mean(1))),
    ],
    "a mean case": [
        ["reader", "case", "score"],
        *([r, c, s] for c, r, s in LONG),
        *([r + 1, "Ø", m] for r, m in enumerate(SCORES.mean(0))),
    ],
}


@pytest.mark.parametrize("layout", EVIDENT)
def test_an_evident_table_needs_no_option(saved, layout):
    assert measure_agreement(saved(EVIDENT[layout])).icc.value == pytest.approx(
        agreement_of(SCORES).icc.value
    )


DOUBTFUL = {
    "a second time": [["Fall", "Leser", "Wert"], *LONG, LONG[4]],
    "only rises": [["V1", "V2", "V3", "V4"], *WIDE],
    "other way round.*reader='Case'": [["Case", *range(1, 31)], *EVIDENT["readers as rows"][1:]],
    "'Teil' may sum up": [["Case", *SERIES], *WIDE[:15], ["Teil", *SCORES[:15].sum(0)], *WIDE[15:]],
    "'Konsens' may sum up": [["Case", *NAMES[:3], "Konsens"], *([*row, np.median(row[1:])] for row in WIDE)],
}


@pytest.mark.parametrize("message", DOUBTFUL)
def test_a_doubtful_table_is_refused(saved, message):
    with pytest.raises(InputError, match=message):
        measure_agreement(saved(DOUBTFUL[message]))


def test_a_column_that_disagrees_is_never_dropped_and_the_offer_works(saved, cli):
    path = saved([["Patient", "Alter", *NAMES[:3]], *EVIDENT["age"][1:]])
    refused = cli("agreement", path)
    assert refused.code == 2 and "--readers Ann,Bo,Cy" in refused.err
    run = cli("agreement", path, *shlex.split(refused.err.partition("Likely:")[2]))
    assert run.code == 0 and "case: Patient; readers: Ann, Bo, Cy" in run.err
    assert len(measure_agreement(path, readers="Alter,Ann,Bo,Cy").readers) == 4
    assert len(measure_agreement(saved([["Patient", "Reader 4", *SERIES], *EVIDENT["age"][1:]])).readers) == 4


@pytest.mark.parametrize(("separator", "mark"), [(";", ","), ("\t", "."), (";", "."), ("\t", ",")])
@pytest.mark.parametrize("offsets", [(0, 0, 0), (1000, -1000, 0)])
def test_a_mark_that_may_count_thousands_is_refused(saved, separator, mark, offsets):
    rows = [[f"{value:,}".replace(",", mark) for value in row] for row in np.abs(19 * SCORES + offsets)]
    with pytest.raises(InputError, match="thousands"):
        measure_agreement(saved([SERIES, *rows], separator))


def dressed(rng, scores, bare):
    """Random headings and layout. Unless `bare`, also columns that are no readers, and summaries."""
    cases, readers = scores.shape
    names = [NAMES[:readers], [f"{stem} {r + 1}" for stem in [word(rng)] for r in range(readers)]][
        rng.integers(2)
    ]
    labels = [range(1, cases + 1), [f"P{n:03}" for n in range(cases)], [word(rng) for _ in scores]][
        rng.integers(3)
    ]
    columns, labels = dict(zip(names, scores.T, strict=True)), list(labels)
    layout = rng.choice(["wide", "long", "turned"], p=[0.6, 0.25, 0.15])
    facts = [rng.integers(40, 75, cases), 20250301 + rng.integers(0, 28, cases), rng.integers(1, 5, cases)]
    facts += [np.arange(cases) + 1, rng.choice(["L", "R"], cases), rng.normal(55, 12, cases).round(1)]
    facts = {word(rng): fact for fact in facts if not bare and layout != "turned" and rng.random() < 0.15}
    for summary in () if bare else rng.permutation(SUMMARIES)[: rng.integers(3)]:
        columns[word(rng)] = summary(scores, axis=1).round(rng.integers(1, 4))
    if layout == "long":
        rows = [
            [labels[n], *(f[n] for f in facts.values()), r, own[n]]
            for r, own in columns.items()
            for n in range(cases)
        ]
        return [[word(rng), *facts, word(rng), word(rng)], *rows]
    columns = facts | columns if rng.random() < 0.6 else columns | facts
    rows = [[word(rng), *columns], *map(list, zip(labels, *columns.values(), strict=True))]
    # Under names, nothing can tell a case from the median or the maximum of a few grades.
    kinds = SUMMARIES if scores.max() > 20 or labels[0] in (1, "P000") else [np.mean, np.sum]
    for summary in () if bare else rng.permutation(kinds)[: rng.integers(3)]:
        rows.append(
            [word(rng), *("" if h in facts else summary(own, axis=0).round(2) for h, own in columns.items())]
        )
    return list(zip(*rows, strict=True)) if layout == "turned" else rows


def outcome(saved, seed, bare):
    rng = np.random.default_rng(seed)
    scores = scores_of(rng, rng.integers(15, 50), rng.integers(2, 6), rng.choice([5, 10, 100]))
    scores = scores / 4 if rng.random() < 0.3 and scores.max() > 20 else scores
    path = saved(dressed(rng, scores, bare), *[",.", ";,", "\t.", "\t,"][rng.integers(4)])
    try:
        found = measure_agreement(path)
    except InputError:
        return "refused"
    return "clean" if found.icc and np.isclose(found.icc.value, agreement_of(scores).icc.value) else "wrong"


@pytest.mark.parametrize(("bare", "least"), [(True, 0.95), (False, 0.5)])
def test_a_dressed_table_gives_the_clean_result_or_a_refusal(saved, bare, least):
    outcomes = [outcome(saved, seed, bare) for seed in range(100)]
    assert "wrong" not in outcomes and outcomes.count("clean") >= least * len(outcomes)


@pytest.mark.parametrize("seed", range(20))
def test_summaries_under_the_readers_are_not_pooled(saved, seed):
    rng = np.random.default_rng(seed)
    pc = rng.integers(70, 115, (rng.integers(2, 6), rng.integers(3, 7))) / 120
    lines = dict(zip(NAMES, pc, strict=False)) | {word(rng): pc.mean(0), word(rng): pc.std(0, ddof=1)}
    conditions = [word(rng) for _ in pc.T]
    rows = [[name, c, own[n].round(3)] for n, c in enumerate(conditions) for name, own in lines.items()]
    header = ["reader", "condition", "pc"] if seed % 2 else [word(rng) for _ in range(3)]
    path = saved([header, *sorted(rows, key=lambda row: row[0] if seed % 3 else "")])
    found = read_human_scores(path, known=conditions.__contains__).pc
    assert found == pytest.approx(dict(zip(conditions, pc.round(3).mean(0), strict=True)))


@pytest.mark.parametrize("header", ["reader,case,truth,score", "Leser,Fall,Krebs,Urteil"])
def test_recalls_are_no_right_answers(saved, header):
    rows = [[r, n, n % 2, int(score > 50)] for n, r, score in LONG]
    with pytest.raises(InputError, match="breastiq roc"):
        study_results(saved([header.split(","), *rows]))
    found = study_results(saved([header.split(","), *rows]), correct=header.split(",")[-1])
    assert found.conditions[0].pc.value == pytest.approx((SCORES > 50).mean())


def test_groups_are_found_by_what_their_columns_hold(saved):
    rows = [[n, f"p{n // 4}", n % 2] for n in range(12)]
    expected = (["p0", "p0", "p1", "p1", "p2", "p2"],) * 2
    assert read_groups(saved([["Nr", "Frau", "Klasse"], *rows]), 6, 6, notes=(notes := [])) == expected
    assert notes == ["t.csv was read as: class: Klasse; group: Frau."]
    path = saved([["Nr", "Frau", "Klasse", "Raum"], *([*row, row[0] % 3] for row in rows)])
    with pytest.raises(InputError, match="group=Frau"):
        read_groups(path, 6, 6)
    assert read_groups(path, 6, 6, ["group=Frau"]) == expected


def test_landmarks_under_other_headings_are_offered_in_order(saved):
    rows = [["a.dcm", n, 10 * n, 20 * n, 4] for n in (1, 2, 3)]
    path, named = (
        saved([["Datei", "Kugel", "Spalte", "Zeile", "Ebene"], *rows]),
        "landmark=Kugel,column=Spalte,row=Zeile,plane=Ebene",
    )
    with pytest.raises(InputError, match=named):
        read_marks(path, painted.layout(), ["a.dcm"])
    marks, note = read_marks(path, painted.layout(), ["a.dcm"], columns=[named])
    assert marks["a.dcm"][2].tolist() == [30, 60, 4]
    assert note.startswith("Landmarks read as: scan: ")


def test_a_workbooks_percent_signs_and_formulas(tmp_path):
    book, path = Workbook(), tmp_path / "t.xlsx"
    for row in (["a", "b", "c", "d"], [85, 85, 0.85, 1.125], [50, 50, 0.5, 950]):
        book.active.append(row)
    for column, form in zip("ABC", ('0"%"', r"0\%", "0%"), strict=True):
        for cell in book.active[column]:
            cell.number_format = form
    book.save(path)
    table = read_table(path)
    assert [table.proportions(column).tolist() for column in "abc"] == [[0.85, 0.5]] * 3
    assert table.numbers("d").tolist() == [1.125, 950]
    book.active["B3"] = "=A3"
    book.save(path)
    with pytest.raises(InputError, match=r"t\.xlsx: cell B3 .* no stored value"):
        read_table(path)
