"""Exact intervals and the M-AFC integral against other software's."""

import json

import numpy as np
import pytest

from breastiq.stats.exact_intervals import (
    cho_d_prime,
    fixed_template_d_prime,
    known_signal_d_prime,
)
from breastiq.stats.forced_choice import d_prime_from_pc, pc_from_d_prime
from breastiq.stats.intervals import proportion_interval
from breastiq.stats.roc import delong_auc


@pytest.fixture(scope="module")
def iqmodelo(reference_data):
    folder = reference_data / "reference/cho_intervals"
    return dict(np.load(folder / "inputs.npz")), json.loads((folder / "expected.json").read_text())


def triple(estimate):
    return [estimate.value, estimate.low, estimate.high]


@pytest.mark.parametrize("case", [f"c{k}" for k in range(10)])
def test_exact_intervals_match_iqmodelo(iqmodelo, case):
    inputs, expected = iqmodelo
    absent, present, delta = (inputs[f"{case}_{name}"] for name in ("v0", "v1", "delta"))
    ratings = present.sum(axis=1), absent.sum(axis=1)
    ours = {
        "cho": cho_d_prime(present, absent),
        "cho_known_mean": known_signal_d_prime(present, absent, delta),
        "fixed_template": fixed_template_d_prime(*ratings),
        "fixed_template_known_mean": known_signal_d_prime(*ratings, delta.sum()),
    }
    for name, estimate in ours.items():
        if case == "c7" and name.endswith("known_mean"):  # That case has no signal.
            continue
        theirs = expected[case][name]
        assert triple(estimate) == pytest.approx([theirs["SNR"], *theirs["SNR_CI"]], abs=1e-7), name
        assert pc_from_d_prime(triple(estimate), 2) == pytest.approx([theirs["AUC"], *theirs["AUC_CI"]])
    theirs = expected[case]["mann_whitney"]
    assert triple(delong_auc(*(r.round(3) for r in ratings))) == pytest.approx(
        [theirs["AUC"], *theirs["AUC_CI"]]
    )


def test_logit_interval_matches_iqmodelo(iqmodelo):
    for case in iqmodelo[1]["proportion"]:
        ours = proportion_interval(case["correct"], case["trials"], "logit")
        assert triple(ours) == pytest.approx([case["p"], *case["CI"]])


def test_forced_choice_matches_precise_quadrature(reference_data):
    folder = reference_data / "reference/mafc_dprime"
    for d_prime, alternatives, pc in np.loadtxt(folder / "dprime_to_pc.csv", delimiter=",", skiprows=1):
        assert pc_from_d_prime(d_prime, int(alternatives)) == pytest.approx(pc, abs=1e-12)
    for pc, alternatives, _, d_prime in np.loadtxt(folder / "pc_to_dprime.csv", delimiter=",", skiprows=1):
        assert d_prime_from_pc(pc, int(alternatives)) == pytest.approx(d_prime, abs=1e-9)
