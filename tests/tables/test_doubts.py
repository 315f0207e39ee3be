"""Rows and columns that are no readings must not pass for them, nor readings for summaries."""

import numpy as np
import pytest

from breastiq import InputError, analyse_roc
from breastiq.reading import agreement_of, measure_agreement, study_results
from breastiq.tables.human_scores import read_human_scores

RNG = np.random.default_rng(0)
SCORES = np.round(20 + 5 * RNG.normal(size=(24, 1)) + 2 * RNG.normal(size=(24, 3)), 1)
MEAN, SD = SCORES.mean(axis=0).round(2), SCORES.std(axis=0, ddof=1).round(2)
LABELS = {
    "numbers": range(1, 25),
    "series": [f"P{number}" for number in range(24)],
    "words": ["".join(RNG.choice(list("abcdefgh"), 6)) for _ in range(24)],
}
NAMES, CONDITIONS = ["Ann", "Bo", "Cy", "Di", "Ed"], ["low", "mid", "high"]
PC = np.random.default_rng(1).normal([0.6, 0.75, 0.9], 0.04, (5, 3)).round(2)


@pytest.fixture
def saved(tmp_path):
    def save(*rows):
        (path := tmp_path / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        return path

    return save


def cases(labels, scores=SCORES):
    return [["Dossier", "L1", "L2", "L3"], *([a, *b] for a, b in zip(LABELS[labels], scores, strict=True))]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "added",
    [
        {25: ["Mittel", *MEAN], 26: ["VK", *(100 * SD / MEAN).round(1)]},
        {25: ["Mittel", *MEAN], 26: ["unten", *(MEAN - 2.1).round(2)], 27: ["oben", *(MEAN + 2.1).round(2)]},
        {9: ["Summe A", *SCORES[:8].sum(axis=0).round(1)], 26: ["Summe B", *SCORES[8:].sum(axis=0).round(1)]},
    ],
)
def test_subtotals_and_what_follows_a_mean_are_no_cases(saved, labels, added):
    rows = cases(labels)
    for place, row in added.items():
        rows.insert(place, row)
    with pytest.raises(InputError, match=r"may sum up|has no number"):
        measure_agreement(saved(*rows))


@pytest.mark.parametrize("labels", ["numbers", "series"])
def test_other_rows_above_numbered_cases(saved, labels):
    header, *rows = cases(labels)
    assert measure_agreement(saved(header, ["Среднее", *MEAN], *rows)).icc == agreement_of(SCORES).icc
    with pytest.raises(InputError, match="Années"):
        measure_agreement(path := saved(header, ["Années", 12, 3, 25], *rows))
    assert measure_agreement(path, case=["Dossier"]).cases == 25
    assert measure_agreement(saved(header, *rows[:5], ["pilot", 21, 22, 20], *rows[5:])).cases == 25


@pytest.mark.parametrize("code", [999, 99, -1, -99])
def test_a_code_for_a_gap_is_no_score(saved, code):
    scores = SCORES.copy()
    scores[[3, 7], 1] = code
    with pytest.raises(InputError, match=f"{code} lies far"):
        measure_agreement(path := saved(*cases("series", scores)))
    assert measure_agreement(path, scale="continuous").icc == agreement_of(scores).icc


def test_a_code_for_a_gap_among_yes_and_no_is_no_score(saved):
    scores = (np.median(SCORES) < SCORES).astype(int)
    scores[[3, 7], 1] = 99
    with pytest.raises(InputError, match="99 lies far"):
        measure_agreement(saved(*cases("series", scores)))


def test_minus_one_is_a_relative_grade_only_where_the_others_score_low(saved):
    grades = np.digitize(SCORES, np.quantile(SCORES, [0.25, 0.5, 0.75])) - 1
    assert measure_agreement(saved(*cases("series", grades))).icc == agreement_of(grades).icc
    gapped = grades.clip(0)
    gapped[[3, 7], 1] = -1
    with pytest.raises(InputError, match="-1 lies far"):
        measure_agreement(saved(*cases("series", gapped)))


def test_grades_that_happen_to_sum_up_the_first_two_are_never_dropped(saved):
    grades = ["43", "44", "43", "44", "44", "55", "22", "34", "43", "11", "44", "22"]
    rows = [[name, *own] for name, own in zip(LABELS["words"], grades, strict=False)]
    assert measure_agreement(saved(["Id", "Ann", "Bo"], *rows)).cases == 12


def test_a_case_amid_numbered_ones_may_equal_their_median(saved):
    rows = cases("series", grades := np.rint(SCORES / 5))
    rows.insert(5, ["pilot", *np.median(grades, axis=0)])
    assert measure_agreement(saved(*rows)).cases == 25


def test_merged_cells_do_not_pool_the_readers(saved):
    rows = [[name * (n == 0), n, RNG.integers(2)] for name in NAMES for n in range(20)]
    with pytest.raises(InputError, match="'Leser': it is empty"):
        study_results(saved(["Leser", "Fall", "Richtig"], *rows))


def pooled(path):
    return list(read_human_scores(path, known=CONDITIONS.__contains__).pc.values())


@pytest.mark.parametrize("above", [[], [["Gem", *PC.mean(axis=0).round(3)]]])
def test_conditions_in_the_header_make_the_rows_readers(saved, above):
    rows = [[name, *own] for name, own in zip(NAMES, PC, strict=True)]
    assert pooled(saved(["Lezer", *CONDITIONS], *above, *rows)) == pytest.approx(PC.mean(axis=0))


def test_limits_are_no_readers_and_counts_no_percentages(saved):
    rows = [
        [name, pc, round(pc - 0.08, 2), round(pc + 0.05, 2)]
        for name, pc in zip(CONDITIONS, PC[0], strict=True)
    ]
    with pytest.raises(InputError, match="limits of 'Anteil'"):
        pooled(saved(["Bedingung", "Anteil", "unten", "oben"], *rows))
    rows = [[CONDITIONS[c], NAMES[r], round(80 * PC[r, c]), 80] for r, c in np.ndindex(PC.shape)]
    with pytest.raises(InputError, match="out of 'Versuche'"):
        pooled(saved(["condition", "reader", "Richtig", "Versuche"], *rows))


def test_readers_are_chosen_by_name_from_a_long_table(saved):
    rows = [[case, NAMES[reader], SCORES[case, reader]] for case, reader in np.ndindex(SCORES.shape)]
    found = measure_agreement(saved(["Caso", "Lector", "Nota"], *rows), readers=["Ann,Cy"])
    assert found.icc == agreement_of(SCORES[:, ::2]).icc


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("label", "row", "cause"),
    [
        ("oberes", np.quantile(SCORES, 0.75, axis=0).round(2), "may sum up"),
        ("untere", np.quantile(SCORES, 0.25, axis=0, method="weibull").round(1), "may sum up"),
        ("praxis", [12, 3, 25], "scored unlike"),
        ("praxis", [2, 3, 1], "scored unlike"),
        ("years in post", [18, 21, 19], "named unlike"),
    ],
)
def test_a_row_that_is_no_case_below_unnumbered_ones(saved, label, row, cause, turned):
    rows = [*cases("words"), [label, *row]]
    if turned:
        rows = [["reader", *(own[0] for own in rows[1:])], *list(zip(*rows, strict=True))[1:]]
    with pytest.raises(InputError, match=f"{label}.* {cause}"):
        measure_agreement(path := saved(*rows))
    assert turned or measure_agreement(path, case=["Dossier"]).cases == 25


def test_numbered_quartiles_below_numbered_cases(saved):
    rows = [[f"Q{n}", *np.quantile(SCORES, n / 4, axis=0).round(2)] for n in (1, 3)]
    with pytest.raises(InputError, match="'Q3' may sum up"):
        measure_agreement(saved(*cases("series"), *rows))


@pytest.mark.parametrize(("heading", "digits"), [("Dose", 2), ("Dose (mGy)", 0)])
def test_a_dose_that_follows_the_scores_is_no_reader(saved, heading, digits):
    doses = (SCORES.mean(axis=1) + np.random.default_rng(2).normal(0, 2, 24)).round(digits)
    rows = [[n + 1, *own, dose] for n, (own, dose) in enumerate(zip(SCORES.round(), doses, strict=True))]
    with pytest.raises(InputError, match=r"may be no reader.*readers='Ann,Bo,Cy'"):
        measure_agreement(saved(["case", *NAMES[:3], heading], *rows))


@pytest.mark.parametrize(("column", "slip"), [(0, "Anne"), (1, "low.")])
def test_a_misspelt_name_is_no_further_reader_or_condition(saved, column, slip):
    rows = [
        [NAMES[r], name, n, n % 2, SCORES[n + 12 * c, r]]
        for c, name in enumerate(CONDITIONS[:2])
        for n, r in np.ndindex(12, 3)
    ]
    meant, rows[0][column] = rows[0][column], slip
    with pytest.raises(InputError, match=f"row 2: .*'{slip}' has only readings that '{meant}' lacks"):
        analyse_roc(saved(["reader", "condition", "case", "truth", "score"], *rows))


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_lesion_is_a_case_and_a_resident_a_reader(saved, seed):
    rng = np.random.default_rng(seed)
    sizes = np.exp(np.sort(rng.normal(2.5, 0.6, 24))[:, None] + rng.normal(0, 0.12, (24, 3))).round(1)
    found = measure_agreement(saved(["Id", "Ann", "Bo", "Cy (resident)"], *cases("words", sizes)[1:]))
    assert found.icc == agreement_of(sizes).icc


def test_a_reader_may_stand_in_for_another(saved):
    rows = [[n, NAMES[r + (r == 2 and n > 21)], SCORES[n, r]] for n, r in np.ndindex(SCORES.shape)]
    assert len(measure_agreement(saved(["case", "reader", "score"], *rows)).readers) == 4
