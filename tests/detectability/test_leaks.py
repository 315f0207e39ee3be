"""Regions that share backgrounds, and classes that differ in more than a lesion."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support.gaussian_regions import SIDE, SIGNAL, backgrounds, study

from breastiq import InputError, observe
from breastiq.detectability import open_condition, tune
from breastiq.observers import disc, gaussian_blob, load_observer
from breastiq.regions import copies
from breastiq.regions.sets import RegionSet, write_region_set
from breastiq.stats.scores import Units

SPECKS = sum(np.roll(gaussian_blob((SIDE, SIDE), 1.2, 1.0), at, (0, 1)) for at in ((5, 3), (-4, -6), (2, -5)))


def units(present, absent, **more):
    condition = open_condition(present, absent, case_axis="first", **more)
    given = condition.present_groups, condition.absent_groups
    return Units.of(
        *(len(part) if own is None else own for part, own in zip((present, absent), given, strict=True))
    )


@pytest.mark.parametrize("all_pairs", [4000, 0])
def test_mirrors_and_turns_are_grouped_in_any_order(monkeypatch, all_pairs):
    monkeypatch.setattr(copies, "_ALL_PAIRS", all_pairs)
    random = np.random.default_rng(0)
    source = backgrounds(random, 100)
    views = np.concatenate([source, source[:, ::-1], source[:, :, ::-1], np.rot90(source, 1, (1, 2))])
    order = random.permutation(400)
    found = units(3 * views[order[:190]] + 7 + 9 * SIGNAL, 3 * views[order[190:]])
    assert found.matches(Units.of(order[:190] % 100, order[190:] % 100))


def test_twins_with_their_own_noise_are_found_shuffled_or_short_of_one():
    random = np.random.default_rng(0)
    source, order = backgrounds(random, 60), random.permutation(60)[:59]
    present, absent = source + random.normal(0, 0.3, (2, *source.shape))
    assert units(present + 3 * SIGNAL, absent[order]).matches(Units.of(np.arange(60), order))


def test_lesions_of_any_strength_do_not_join_unrelated_regions():
    random = np.random.default_rng(0)
    present, absent = backgrounds(random, 2, 300)
    assert not units(present + random.uniform(0, 60, (300, 1, 1)) * SIGNAL, absent).grouped


def test_twins_join_the_groups_that_the_user_gave():
    source, groups = backgrounds(np.random.default_rng(0), 40), np.arange(40) // 4
    assert units(source + SIGNAL, source, groups=(groups, groups + 10)).count == 10
    assert observe(source + 3 * SIGNAL, source, groups=(["with"] * 40, ["without"] * 40)).groups == 40


def _marked(regions):
    regions[:, 1:3, 1:3] += 6
    return regions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda regions: 255 * regions, "times the contrast"),
        (lambda regions: regions + np.random.default_rng(1).normal(size=regions.shape), "times the"),
        (_marked, "rim"),
    ],
)
def test_the_default_refuses_classes_that_differ_away_from_the_lesion(change, message):
    present, absent = study(0, 100)
    with pytest.raises(InputError, match=message):
        observe(change(present.copy()), absent)
    assert message in " ".join(observe(change(present), absent, observer="pw").warnings)


@pytest.mark.parametrize("shape", [gaussian_blob, disc])
def test_a_lesion_that_nearly_fills_its_region_is_no_such_difference(shape):
    present, absent = np.random.default_rng(0).normal(size=(2, 100, SIDE, SIDE))
    assert observe(present + 5 * shape((SIDE, SIDE), 0.75 * SIDE, 1.0), absent).auc.value == 1


def test_one_group_a_class_is_refused_but_one_for_both_is_not():
    regions = study(3, 40)
    with pytest.raises(InputError, match="single group"):
        observe(*regions, groups=(["a"] * 40, ["b"] * 40))
    with pytest.raises(InputError, match="only 2 independent groups"):
        observe(*regions, groups=(np.arange(40) % 2, 2 + np.arange(40) % 2))
    assert "that image alone" in observe(*regions, groups=(["a"] * 40, ["a"] * 40)).warnings[0]


def test_a_level_is_no_lesion_and_a_cho_says_that_it_may_be():
    present, absent = study(0, 100)
    assert observe(present + 1, absent).pc.value == pytest.approx(
        observe(present, absent).pc.value, abs=0.005
    )
    assert "level differs" in " ".join(observe(present + 1, absent, observer="cho").warnings)


def test_a_cho_says_when_its_channels_miss_the_lesion():
    present, absent = study(0, 150)
    assert "miss most of the signal" in " ".join(
        observe(present + 4 * SPECKS, absent, observer="cho").warnings
    )
    assert not observe(present + 3 * SIGNAL, absent, observer="cho").warnings


def test_a_sets_signal_is_used_unless_it_was_made_from_its_own_regions(tmp_path):
    present, absent = study(0, 40)
    write_region_set(tmp_path / "true", RegionSet(present + 2 * SPECKS, absent, 0.1, signal=SPECKS))
    assert observe(tmp_path / "true").chosen.endswith("signal given")
    write_region_set(
        tmp_path / "own", RegionSet(present, absent, 0.1, signal=(present - absent).mean(axis=0))
    )
    assert observe(tmp_path / "own").auc.covers(0.5)


def test_plain_copies_of_a_set_keep_its_groups_and_pair_with_it(tmp_path):
    (present, absent), groups = study(2.5, 60), np.arange(60) // 5
    noisier = [
        part + np.random.default_rng(len(part) + k).normal(size=part.shape)
        for k, part in enumerate((present, absent))
    ]
    for name, regions in (("first", (present, absent)), ("second", noisier)):
        write_region_set(tmp_path / name, RegionSet(*regions, 0.1, groups, groups, signal=SIGNAL))
    described = observe(
        tmp_path / "first", versus=(tmp_path / "second/present.npy", tmp_path / "second/absent.npy")
    )
    plain = observe(tmp_path / "first", versus=tuple(noisier)).versus.difference
    assert plain.paired and plain == described.versus.difference


def crops(images, starts, side=24):
    return np.array([one[r : r + side, c : c + side] for one in images for r in starts for c in starts])


def test_shifted_crops_are_grouped_in_any_mirror_and_on_any_grey_scale():
    random = np.random.default_rng(0)
    cut = crops(random.integers(200, size=(40, 30, 30)), (0, 2, 5))
    views = np.array([np.rot90(one.T if random.integers(2) else one, random.integers(4)) for one in cut])
    views = views * random.uniform(0.5, 2, (360, 1, 1)) + random.normal(size=(360, 1, 1))
    assert units(views[:180], views[180:]).matches(Units.of(*np.split(np.arange(360) // 9, 2)))


def test_windows_that_slide_over_one_image_are_refused_unless_half_their_side_apart():
    images = np.random.default_rng(0).normal(size=(2, 1, 120, 120))
    assert not units(*(crops(one, range(0, 97, 12)) for one in images)).grouped
    close = [crops(one, range(0, 60, 4)) for one in images]
    with pytest.raises(InputError, match="overlap so closely"):
        observe(*close)
    assert "overlap so closely" in " ".join(observe(*close, observer="cho").warnings)


def test_one_far_stronger_region_does_not_make_its_class_alike():
    present, absent = study(0, 60)
    present[7] *= 300
    assert not units(present, absent).grouped


def test_one_background_is_found_under_several_draws_of_noise():
    random = np.random.default_rng(0)
    source = np.repeat(gaussian_filter(random.normal(size=(30, 40, 40)), (0, 1.5, 1.5)), 6, axis=0)
    noisy = source + random.normal(0, 1.8 * source.std(), source.shape)
    assert 25 <= units(noisy[:90], noisy[90:]).count <= 36


def test_a_saved_observer_knows_the_regions_that_trained_it(tmp_path):
    present, absent = study(2, 80)
    observe(present[:40], absent[:40], save=tmp_path / "all.npz")
    trained = load_observer(tmp_path / "all.npz")
    assert not observe(present[40:], absent[40:], trained=trained).warnings
    seen = present[::-2].astype(np.float32), absent[40:]
    with pytest.raises(InputError, match="trained on some of these regions"):
        observe(*seen, trained=trained)
    assert "too high" in observe(*seen, trained=trained, validation="resubstitution").warnings[0]
    held = observe(present, absent, validation="hold-out", save=tmp_path / "half.npz").evidence.evaluation
    trained = load_observer(tmp_path / "half.npz")
    assert trained.has_seen(present) and not trained.has_seen(present[held.scored_present])


def test_two_conditions_of_one_name_are_told_apart(tmp_path):
    for seed, name in enumerate(("low", "high")):
        write_region_set(tmp_path / name, RegionSet(*study(seed, 40), 0.1, condition="disc"))
    second = tmp_path / "high" / "present.npy", tmp_path / "high" / "absent.npy"
    found = observe(tmp_path / "low", versus=second, observer="npw")
    assert (found.condition, found.versus.condition) == ("disc (low)", "disc (high)")


def test_tune_names_a_condition_whose_classes_differ_away_from_the_lesion(tmp_path):
    for name, gain in (("even", 1), ("uneven", 1.5)):
        present, absent = np.random.default_rng(0).normal(size=(2, 60, 16, 16))
        write_region_set(tmp_path / name, RegionSet(gain * present, absent, 0.1, condition=name))
    (tmp_path / "pc.csv").write_text("condition,pc\neven,0.4\nuneven,0.5\n")
    (warning,) = tune(tmp_path, tmp_path / "pc.csv", {"decision_noise": [0]}, observer="npw").warnings
    assert warning.startswith("uneven: Along their edges")


def test_repeated_exposures_of_another_background_for_each_class_are_refused():
    random = np.random.default_rng(0)
    (one, other), noise = 0.5 * random.normal(size=(2, 32, 32)), random.normal(size=(2, 100, 32, 32))
    with pytest.raises(InputError, match="repeats its own backgrounds"):
        observe(one + noise[0], other + noise[1])
    assert observe(one + noise[0] + np.pad(other[8:24, 8:24], 8), one + noise[1]).auc.low > 0.9


def test_a_region_whose_score_spoils_d_prime_is_named():
    present, absent = study(2, 100)
    absent[7] += 60 * SIGNAL
    assert "absent region 7 " in " ".join(observe(present, absent).warnings)
