"""ICC and kappa against R's psych and irr, and against their definitions."""

import json

import numpy as np
import pytest
from hypothesis import given, strategies as st

from breastiq.base.errors import InputError
from breastiq.stats.icc import intraclass_correlations
from breastiq.stats.kappa import cohen_kappa, fleiss_kappa

seeds = st.integers(0, 10_000)


@pytest.fixture
def reference(reference_data):
    folder = reference_data / "reference" / "agreement_icc_kappa"

    def load(name):
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        expected = json.loads((folder / "expected.json").read_text())[name.removesuffix("_counts")]
        return table[:, 1:] if name.startswith("viper") else table, expected

    return load


@pytest.mark.parametrize("name", ["shrout_fleiss", "viper_scores"])
def test_the_six_iccs_match_psych(reference, name):
    scores, expected = reference(name)
    found = intraclass_correlations(scores)
    assert list(found) == [row["type"] for row in expected["psych"]]
    for icc, row in zip(found.values(), expected["psych"], strict=True):
        figures = (*dict(icc.estimate).values(), icc.f, *icc.df, icc.p)
        names = ("ICC", "lower bound", "upper bound", "F", "df1", "df2", "p")
        assert figures == pytest.approx([row[name] for name in names], rel=1e-9)


@pytest.mark.parametrize(("name", "pair"), [("fleiss_diagnoses", "raters12"), ("viper_recall", "first_two")])
def test_kappas_match_irr_and_psych(reference, name, pair):
    scores, expected = reference(name)
    assert fleiss_kappa(scores).value == pytest.approx(expected["irr_fleiss"]["kappa"], rel=1e-12)
    cohen, psych = cohen_kappa(*scores.T[:2]), expected[f"psych_cohen_{pair}"]
    assert (cohen.value, cohen.low, cohen.high) == pytest.approx((psych["kappa"], *psych["ci95"]), rel=1e-9)


def test_weighted_kappas_match_irr_and_their_intervals_a_bootstrap(reference):
    counts, expected = reference("stuart_vision_counts")
    pairs = np.indices((4, 4)).reshape(2, -1).repeat(counts.astype(int).ravel(), axis=1)
    for weights, name in (("none", "unweighted"), ("linear", "linear"), ("quadratic", "quadratic")):
        assert cohen_kappa(*pairs, weights).value == pytest.approx(
            expected[f"irr_{name}"]["kappa"], rel=1e-12
        )
    assert cohen_kappa(*pairs).low == pytest.approx(expected["psych_quadratic"]["ci95"][0], rel=1e-9)
    # psych 2.2.9 gives a weighted variance of 2.8e-5 here, which resampling does not bear out.
    total, apart = counts.sum(), (np.arange(4) - np.arange(4)[:, None]) ** 2
    drawn = np.random.default_rng(0).multinomial(total, counts.ravel() / total, 20_000).reshape(-1, 4, 4)
    by_chance = np.einsum("ni,ij,nj->n", drawn.sum(axis=2), apart, drawn.sum(axis=1)) / total
    kappa = cohen_kappa(*pairs, "quadratic")
    resampled = np.var((drawn * apart).sum(axis=(1, 2)) / by_chance)
    assert ((kappa.high - kappa.low) / 3.92) ** 2 == pytest.approx(resampled, rel=0.03)


def test_with_gaps_the_icc_is_that_of_the_population():
    rng = np.random.default_rng(0)
    offsets = np.array([-1.5, -0.5, 0.0, 0.5, 1.5]) / np.sqrt(1.25)
    scores = rng.normal(0, np.sqrt(2), (20_000, 1)) + offsets + rng.normal(size=(20_000, 5))
    scores[rng.random(scores.shape) < [0.1, 0.3, 0.5, 0.5, 0.1]] = np.nan
    found = intraclass_correlations(scores)
    assert found["ICC3"].estimate.value == pytest.approx(2 / 3, abs=0.01)
    # Readers weigh as much as they read: their variance is that of their offsets within a case.
    met = offsets + 0 * scores[~np.isnan(scores).all(axis=1)]
    spread = np.nansum((met - np.nanmean(met, axis=1, keepdims=True)) ** 2) / (
        np.isfinite(met).sum() - len(met)
    )
    assert found["ICC2"].estimate.value == pytest.approx(2 / (3 + spread), abs=0.01)


@given(seeds)
def test_iccs_ignore_units_order_and_empty_rows(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(12, 1)) * rng.random() + rng.normal(size=(12, 4))
    scores[2:][rng.random((10, 4)) < 0.2] = np.nan
    changed = np.vstack([rng.permutation(scores)[:, ::-1] * 1e-6 + 5, np.full(4, np.nan)])
    for one, other in zip(*(intraclass_correlations(s).values() for s in (scores, changed)), strict=True):
        assert dict(one.estimate) == pytest.approx(dict(other.estimate), rel=1e-4, abs=1e-6)
        assert one.estimate.low <= one.estimate.value <= one.estimate.high <= 1


@given(seeds)
def test_kappas_ignore_names_and_order_and_skip_gaps(seed):
    rng = np.random.default_rng(seed)
    grades = rng.integers(0, 3, (30, 3)).astype(float)
    renamed = np.vstack([np.array([7.0, 2.0, 4.0])[grades.astype(int)], [[np.nan, 2, np.nan]]])[::-1]
    assert dict(fleiss_kappa(renamed)) == pytest.approx(dict(fleiss_kappa(grades)))
    assert dict(cohen_kappa(*renamed.T[1::-1])) == pytest.approx(dict(cohen_kappa(*grades.T[:2])))


def test_a_grade_that_nobody_used_still_counts_as_a_step():
    # A mean distance of 3/4, against 20/16 by chance.
    assert cohen_kappa([1, 2, 4, 4], [2, 2, 4, 2], "linear").value == pytest.approx(1 - 0.75 / 1.25)


def test_perfect_agreement_on_few_cases_is_not_certain():
    grades = [0, 1] * 5
    for kappa in (cohen_kappa(grades, grades), fleiss_kappa(np.c_[grades, grades, grades])):
        assert kappa.value == 1 and 0.3 < kappa.low < 0.6
    offset = intraclass_correlations(np.c_[range(8), range(3, 11)])
    assert offset["ICC3"].estimate.value == pytest.approx(1)
    assert offset["ICC2"].estimate.value == pytest.approx(6 / (6 + 4.5))


@pytest.mark.parametrize(("shares", "knows"), [([0.85, 0.15], 0.8), ([0.5, 0.5], 0.5)])
def test_kappas_of_few_cases_cover_the_truth(shares, knows):
    """Readers who know the grade with one chance, and otherwise guess, have a kappa of its square."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        truth, guess = (rng.choice(2, size, p=shares) for size in ((15, 1), (15, 4)))
        grades = np.where(rng.random((15, 4)) < knows, truth, guess)
        if cohen := cohen_kappa(*grades.T[:2]):
            covered.append([cohen.covers(knows**2), fleiss_kappa(grades).covers(knows**2)])
    assert np.mean(covered, axis=0).min() > 0.93


def test_what_is_not_defined_is_not_given():
    assert cohen_kappa([1, 1], [1, 1]) is None and fleiss_kappa([[1, 1], [1, 1]]) is None
    for scores in ([[1, 1], [1, 1]], [[1, 2]], [[1, np.nan], [np.nan, 2], [3, 4]], [[1, np.inf], [2, 3]]):
        with pytest.raises(InputError):
            intraclass_correlations(scores)
