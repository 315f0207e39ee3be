import numpy as np
import pytest
from support import painted_phantom as painted

from breastiq.phantom import score_volumes

LAYOUT = painted.layout()


@pytest.fixture(scope="module")
def scored():
    volumes = list(painted.study(LAYOUT, 24, mass=8))
    return volumes, score_volumes(volumes, LAYOUT).groups[0]


def test_scores_rise_with_size_and_bracket_a_threshold(scored):
    _, group = scored
    small, _, large = (target.pc for target in group.targets)
    assert small.high < large.low + 0.2
    assert small.value < 0.625 < large.value
    assert 1.5 < group.thresholds["mass"].value < 5


def test_an_absent_target_under_steep_shading_scores_chance():
    names = [target.name for target in LAYOUT.targets]
    (group,) = score_volumes(painted.study(LAYOUT, 20, omit=names, shading=300), LAYOUT).groups
    assert abs(np.mean([target.pc.value for target in group.targets]) - 0.25) < 0.1
    assert group.thresholds == {"mass": None}


def test_a_missing_target_does_not_move_the_threshold(scored):
    listed = painted.layout(targets=[*painted.TARGETS, ("mass", 4.0, (5, 20, 0))])
    volumes, whole = scored
    result = score_volumes(volumes, listed)
    (group,) = result.groups
    assert [target.missing for target in group.targets] == [False, False, False, True]
    assert any("leaves out mass 4.0" in warning for warning in result.warnings)
    assert group.thresholds["mass"].value == pytest.approx(whole.thresholds["mass"].value)


def test_a_halved_dose_shows_in_the_calcifications():
    layout = painted.layout(targets=painted.CLUSTERS)
    volumes = [*painted.study(layout, 6, 1, mas=100), *painted.study(layout, 6, 2, mas=50, noise=14.1)]
    result = score_volumes(volumes, layout)
    assert [group.mas for group in result.groups] == [50, 100]
    (change,) = result.dose_comparisons
    assert change.d_prime_change.high < 0


def test_copies_repeats_and_the_empty_phantom_do_not_count():
    volumes = list(painted.study(LAYOUT, 4))
    alone = score_volumes(volumes, LAYOUT).groups[0]
    unshaken = painted.paint(LAYOUT, 50, shake=2, shift=(3, -2, 0.4), rotation=4, mirrored=True)[0]
    empty = painted.paint(LAYOUT, 51, texture=0)[0]
    (group,) = score_volumes([*volumes, volumes[1], unshaken, empty], LAYOUT).groups
    reasons = [scan.reason for scan in group.scans]
    assert reasons[:4] == [None] * 4
    assert "duplicate of scan 2" in reasons[4]
    assert "not shaken after scan 3" in reasons[5]
    assert "spheres" in reasons[6]
    assert (group.targets, group.digest) == (alone.targets, alone.digest)


def test_a_scan_that_was_compressed_with_loss_does_not_count():
    volumes = [*painted.study(LAYOUT, 3), painted.paint(LAYOUT, 50, lossy=True)[0]]
    (group,) = score_volumes(volumes, LAYOUT).groups
    assert group.scans_scored == 3 and "Lossy" in group.scans[3].reason


def test_a_phantom_that_was_never_shaken_is_one_scan():
    result = score_volumes(painted.study(LAYOUT, 4, shake=1), LAYOUT)
    assert (result.groups[0].scans_scored, result.groups[0].targets) == (1, ())
    assert any("not scored" in warning for warning in result.warnings)


def test_visits_years_apart_are_scored_apart_and_midnight_parts_nothing():
    times = ["2021-03-01T23:50", "2021-03-02T00:10", "2024-05-06T09:00", "2024-05-06T09:02"]
    volumes = [painted.paint(LAYOUT, seed, acquired=at)[0] for seed, at in enumerate(times)]
    result = score_volumes(volumes, LAYOUT)
    assert [(group.name, group.scans_scored) for group in result.groups] == [
        ("2021-03-01, 100 mAs", 2),
        ("2024-05-06, 100 mAs", 2),
    ]
    assert not result.dose_comparisons


def test_a_phantom_put_in_upside_down_is_warned_of():
    volumes = [painted.paint(LAYOUT, seed, mirrored=seed == 2)[0] for seed in range(3)]
    assert any("mirrored in scan 3. Upside down" in text for text in score_volumes(volumes, LAYOUT).warnings)


def test_with_the_wrong_layout_the_first_advice_is_to_check_it():
    wrong = painted.layout(landmarks=[(-25, -20, 0), (3, -22, 0), (-2, 11, 0)])
    warnings = score_volumes(painted.study(LAYOUT, 2), wrong).warnings
    assert "Check that the layout is this phantom's" in warnings[0]
    assert not any("Add scans" in warning for warning in warnings)
