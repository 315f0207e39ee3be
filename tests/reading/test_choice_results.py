import csv
import json

import numpy as np
import pytest
from support.reader_studies import write_set

from breastiq.base.errors import InputError
from breastiq.base.rows import write_csv
from breastiq.reading import ChoiceSettings, ReaderStudy, new_study, study_results
from breastiq.report.catalogue import report_blocks
from breastiq.report.page import Picture, render


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def read_study(tmp_path_factory):
    """Ann is always right. Bo misses each third "hard" case. Cy always takes position 2. Di never came."""
    folder = tmp_path_factory.mktemp("read")
    for seed, name in enumerate(("easy", "hard")):
        write_set(folder / "sets" / name, 32, seed=seed, attributes={"diameter_mm": 3.0 - seed, "trials": 7})
    new_study(
        folder / "sets",
        folder / "study",
        readers=["Ann", "Bo", "Cy", "Di"],
        settings=ChoiceSettings(training=2),
    )
    study = ReaderStudy(folder / "study")
    for name in ("Ann", "Bo", "Cy"):
        for position, item in enumerate(study.readers[name].items):
            slip = name == "Bo" and (item.case < 2 or (item.condition == 1 and item.case % 3 == 0))
            choice = 1 if name == "Cy" else item.placement.index(int(slip))
            study.record(study.readers[name], position, {"choice": choice, "response_ms": 800.0, "zoom": 2})
    return study


def test_proportions_errors_and_bias(read_study):
    result = study_results(read_study.folder)
    easy, hard = result.conditions
    assert [(r.reader, r.correct, r.trials) for r in hard.readers[:2]] == [("Ann", 30, 30), ("Bo", 20, 30)]
    each = [reader.pc for reader in hard.readers]
    assert hard.pc.value == pytest.approx(np.mean(each))
    assert hard.reader_sem == pytest.approx(np.std(each, ddof=1) / np.sqrt(3))
    assert hard.readers[1].bootstrap_se == pytest.approx(np.sqrt(2 / 9 / 30), rel=0.07)
    assert result.comparisons[0].difference.value == pytest.approx(hard.pc.value - easy.pc.value)
    assert [bias.p_holm < 0.05 for bias in result.position_bias] == [False, False, True]
    assert result.position_bias[2].chosen == (0, 60, 0, 0)
    assert "Di (0 of 64)" in result.warnings[0] and result.warnings[1].endswith("Cy.")


def test_the_tables_carry_attributes_and_trials_read_back_alike(read_study, cli, tmp_path):
    direct = cli("read", "results", read_study.folder, "--out", tmp_path, "--json").json
    row = rows_of(tmp_path / "readers.csv")[0]
    expected = {"condition": "easy", "diameter_mm": "3.0", "set_trials": "7", "reader": "Ann", "pc": "1.0"}
    assert expected.items() <= row.items()
    in_place = cli("read", "results", tmp_path / "trials.csv", "--out", tmp_path, "--overwrite")
    assert in_place.code == 2 and "would be lost" in in_place.err
    again = cli("read", "results", tmp_path / "trials.csv", "--json").json
    by_name = {condition["condition"]: condition for condition in again["conditions"]}
    for condition in direct["conditions"]:
        assert by_name[condition["condition"]]["pc"] == pytest.approx(condition["pc"])
    assert again["position_bias"] == direct["position_bias"]


def test_the_fdas_reader_study_matches_imrmc(reference_data):
    folder = reference_data / "reference" / "dlmo_2afc_human"
    expected = json.loads((folder / "expected.json").read_text())
    for by in ((), ("recon", "acceleration")):
        conditions = study_results(folder / "trials.csv", by=by).conditions
        assert len(conditions) == len(expected)
        for found in conditions:
            peer = expected["{recon}_acc{acceleration:.0f}".format(**found.attributes)]
            assert (found.pc.value, found.unbiased_variance) == pytest.approx((peer["pc"], peer["var_ustat"]))


def test_wide_and_long_tables_with_gaps_agree(tmp_path):
    hits = np.random.default_rng(0).choice(["yes", "no", ""], (2, 20, 3), p=[0.6, 0.2, 0.2])
    wide = [f"{c};{n};{';'.join(hits[c, n])}" for c, n in np.ndindex(2, 20)]
    long = [f"R{r},{c},{n},{hits[c, n, r]}" for c, n, r in np.ndindex(hits.shape)]
    (tmp_path / "wide.csv").write_text("\n".join(["Condition;Case;R0;R1;R2", *wide]))
    (tmp_path / "long.csv").write_text("\n".join(["Observer,condition,Trial,Correct", *long]))
    first, second = (study_results(tmp_path / name) for name in ("wide.csv", "long.csv"))
    assert first.conditions[1].pc.value == (hits[1] == "yes").sum() / (hits[1] != "").sum()
    assert dict(first.comparisons[0].difference) == pytest.approx(dict(second.comparisons[0].difference))


def test_a_readers_own_trial_numbers_do_not_split_the_cases(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"reader": reader, "dose": dose, "case": case, "correct": int(case % 3 > 0 or dose > case)}
        for reader in "ABC"
        for dose in (1, 9)
        for case in rng.permutation(20).tolist()
    ]
    write_csv(tmp_path / "plain.csv", rows)
    write_csv(tmp_path / "counted.csv", [{"trial": n % 40, **row} for n, row in enumerate(rows)])
    plain, counted = (study_results(tmp_path / f"{name}.csv") for name in ("plain", "counted"))
    assert [condition.units for condition in counted.conditions] == [20, 20]
    assert (counted.conditions, counted.comparisons) == (plain.conditions, plain.comparisons)


def test_trials_of_one_woman_count_as_one_unit(tmp_path):
    lines = [f"{r},{n},{n // 10},{int(n < 30 or n % 10 == r)}" for r in range(3) for n in range(60)]
    widths = []
    for header in ("reader,case,unit,correct", "reader,case,notes,correct"):
        (tmp_path / "t.csv").write_text("\n".join([header, *lines]))
        pc = study_results(tmp_path / "t.csv").conditions[0].pc
        widths.append(pc.high - pc.low)
    assert widths[0] > 2.5 * widths[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reader,case,correct\nA,1,1\nA,1,0\nB,1,1", "row 3: A scores 1 a second time"),
        ("reader,case,correct\nA,1,1\nA,2,maybe", "'maybe' is not yes or no"),
        ("reader,case,correct\nA,1,1\n,2,0\nA,3,1", "'reader': it is empty"),
        ("reader,correct\nA,1\nA,0", "no column names the cases"),
        ("case,A,B\n1,50,60\n2,70,20", "use `breastiq agreement`"),
    ],
)
def test_unusable_tables_are_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        study_results(tmp_path / "t.csv")


def test_the_report_draws_the_results(tmp_path):
    rows = [f"{reader},{case},{int(case % 4 > 0)},4" for reader in ("Ann", "Bo") for case in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["reader,case,correct,alternatives", *rows]))
    blocks = report_blocks(study_results(tmp_path / "t.csv"))
    assert any(isinstance(block, Picture) for block in blocks) and "Test trials: 40" in render(blocks)


@pytest.mark.parametrize("count", [1, 2.5, 10**12, 10**20])
def test_an_impossible_number_of_alternatives(tmp_path, count):
    rows = [f"Ann,{case},{int(case % 4 > 0)},{count}" for case in range(8)]
    (tmp_path / "t.csv").write_text("\n".join(["reader,case,correct,alternatives", *rows]))
    with pytest.raises(InputError, match="no whole number from 2 to 1000"):
        study_results(tmp_path / "t.csv")
