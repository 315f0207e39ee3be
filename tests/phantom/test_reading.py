"""The observer of masses, on Gaussian channel outputs whose true performance has a closed form."""

from dataclasses import replace

import numpy as np
import pytest
from support import painted_phantom as painted

from breastiq import InputError
from breastiq.observers.channels import petrov_lg
from breastiq.phantom import PhantomObserver, load_observer, save_observer
from breastiq.phantom.score.detectability import score_outputs
from breastiq.phantom.score.observer import DEFAULT, PAPER
from breastiq.phantom.score.outputs import CENTRE, ScanOutputs, channel_bank
from breastiq.phantom.score.reading import read_targets
from breastiq.phantom.score.templates import MassObserver, expected_signals, stacked
from breastiq.stats.forced_choice import pc_from_d_prime

LAYOUT = painted.layout(targets=painted.TARGETS[1:2])
BLOB = expected_signals(LAYOUT, DEFAULT, 8)[0]
BLOB /= np.linalg.norm(BLOB)
OTHER = np.linalg.svd(BLOB[None])[2][1]


def scans(count, signal, seed=0, *, backgrounds=5, at=CENTRE, fixed=0.0):
    """White outputs, the same in each of a region's planes, so that d' is the length of `signal`."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((count, backgrounds + 1, 1, 25, 8))
    values += fixed * random.standard_normal((backgrounds + 1, 1, 1, 8))
    values[:, 0, :, at] += signal
    values, none = values.repeat(5, axis=2), np.zeros((0, 16))
    return [ScanOutputs(scan[:1], scan[1:], np.ones(backgrounds, bool), none, none) for scan in values]


@pytest.mark.parametrize(("signal", "at"), [(1.5 * BLOB, CENTRE), (1.5 * OTHER, CENTRE), (1.5 * BLOB, 18)])
def test_many_scans_reach_the_ideal_observer_whatever_the_shape_and_place(signal, at):
    (target,) = score_outputs(scans(300, signal, at=at), LAYOUT).targets
    assert target.pc.value == pytest.approx(pc_from_d_prime(1.5), abs=0.05)
    assert target.d_prime.value == pytest.approx(1.5, abs=0.2)


@pytest.mark.parametrize(("count", "backgrounds"), [(12, 5), (12, 1), (3, 4)])
def test_an_absent_target_scores_chance_and_the_interval_holds(count, backgrounds):
    studies = (scans(count, 0, seed, backgrounds=backgrounds) for seed in range(80))
    estimates = [score_outputs(study, LAYOUT).targets[0].pc for study in studies]
    assert np.mean([pc.value for pc in estimates]) == pytest.approx(0.25, abs=0.2 / np.sqrt(count))
    assert np.mean([pc.covers(0.25) for pc in estimates]) >= 0.9


def test_the_papers_search_scores_an_absent_target_above_chance():
    assert np.mean([read_targets(scans(24, 0, seed), LAYOUT, PAPER)[0].pc for seed in range(4)]) > 0.4


def test_fixed_structure_is_not_learned_and_is_reported():
    plain = PhantomObserver(shrink_signal=False)
    studies = [scans(12, 0, seed, backgrounds=12, fixed=0.5) for seed in range(15)]
    shrunk, unshrunk = (
        np.mean([read_targets(s, LAYOUT, o)[0].pc for s in studies]) for o in (DEFAULT, plain)
    )
    assert shrunk < 0.36
    assert unshrunk > shrunk + 0.1
    assert score_outputs(scans(40, 0, backgrounds=12, fixed=0.5), LAYOUT).targets[0].place_sd > 0.25
    assert score_outputs(scans(40, 0, backgrounds=12), LAYOUT).targets[0].place_sd == 0


def test_training_on_the_scans_read_inflates_the_score():
    plain = PhantomObserver(shrink_signal=False, search="none")
    studies = [scans(12, 0, seed) for seed in range(10)]
    assert np.mean([read_targets(s, LAYOUT, plain, train=s)[0].pc for s in studies]) > 0.4


def test_neither_order_nor_one_scans_grey_scale_matters():
    study = scans(12, 1.5 * BLOB)
    pc = read_targets(study, LAYOUT)[0].pc
    assert read_targets(study[::-1], LAYOUT)[0].pc == pytest.approx(pc)
    study[3] = replace(study[3], masses=16 * study[3].masses, backgrounds=16 * study[3].backgrounds)
    assert read_targets(study, LAYOUT)[0].pc == pytest.approx(pc, abs=0.01)


def test_the_channels_are_blind_to_level_and_slope():
    y, x = np.indices((60, 60))
    assert np.abs(np.tensordot(channel_bank(DEFAULT, (60, 60), 0.2), 1000 + 3 * x - y, 2)).max() < 1e-6


def test_an_observer_survives_its_file(tmp_path):
    observer = PhantomObserver(name="mine", channels=petrov_lg(), detrend_order=None)
    save_observer(observer, tmp_path / "o.json")
    assert load_observer(tmp_path / "o.json") == observer
    assert observer.fingerprint != DEFAULT.fingerprint == PhantomObserver(name="other").fingerprint
    assert load_observer("Petrov 2019") == PAPER
    (tmp_path / "o.toml").write_text('signal = "blob"')
    assert load_observer(tmp_path / "o.toml").signal == "blob"
    (tmp_path / "o.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer"):
        load_observer(tmp_path / "o.json")


def test_the_observer_of_masses_is_a_learner_that_ignores_unusable_backgrounds():
    study = scans(200, 1.5 * BLOB)
    study[0].backgrounds[2], study[0].usable[2] = 1e6, False
    trained = MassObserver(DEFAULT, BLOB[None]).fit(*stacked(study))
    present, absent = (trained.score(part) for part in stacked(scans(1000, 1.5 * BLOB, seed=1)))
    assert (present.mean() - absent.mean()) / absent.std() == pytest.approx(1.5, abs=0.1)
