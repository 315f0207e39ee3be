import numpy as np
import pytest
from support.gaussian_regions import SIDE, backgrounds

from breastiq.detectability import ObserveSettings, observe
from breastiq.observers import CHO, NPW, find_centre

MIDDLE = (SIDE - 1) / 2


def spot(centre, sigma=1.0, shape=(SIDE, SIDE)):
    rows, columns = np.indices(shape)
    return np.exp(-((rows - centre[0]) ** 2 + (columns - centre[1]) ** 2) / (2 * sigma**2))


def regions(centre, height=3.0):
    present, absent = backgrounds(np.random.default_rng(0), 2, 200)
    return present + height * spot(centre), absent


@pytest.mark.parametrize("centre", [(12, 12), (11, 11), (6, 14.5)])
@pytest.mark.parametrize("height", [3, -3])
def test_the_centre_is_found(centre, height):
    assert find_centre(*regions(centre, height)) == centre


def test_in_wide_volumes_of_integers():
    absent = np.random.default_rng(0).poisson(900, (2, 20, 3, 31, 150)).astype(np.uint16)
    absent[0, :, 1] += (200 * spot((10, 80), 2, (31, 150))).astype(np.uint16)
    assert find_centre(*absent) == (10, 80)


@pytest.mark.parametrize("height", [0, 3, 300])
def test_a_central_or_missing_lesion_moves_nothing(height):
    assert find_centre(*regions((MIDDLE, MIDDLE), height)) is None


def test_a_speck_in_one_region_is_not_the_lesion():
    present, absent = regions((MIDDLE, MIDDLE), 0)
    present[7] += 1000 * spot((6, 15))
    assert find_centre(present, absent) is None


def test_what_a_group_shares_is_not_the_lesion():
    present, absent = regions((MIDDLE, MIDDLE), 0)
    groups = np.arange(200) % 10
    present += 3 * spot((6, 15)) * (groups == 0)[:, None, None] * 10
    assert find_centre(present, absent, groups, groups + 10) is None


@pytest.mark.parametrize(("observer", "centre"), [(CHO, (12, 12)), (CHO, (8, 14)), (NPW, (8, 14))])
def test_observe_scores_at_the_lesion_and_says_so(observer, centre):
    stacks = regions(centre)
    default, told = (observe(*stacks, ObserveSettings(observer=observer(centre=c))) for c in (None, centre))
    assert default.d_prime == told.d_prime
    assert f"row {centre[0]}, column {centre[1]}" in default.warnings[0]
    assert not told.warnings


def test_a_given_centre_is_kept():
    found = observe(*regions((6, 16)), ObserveSettings(observer=CHO(centre=(MIDDLE, MIDDLE))))
    assert found.observer["centre"] == [MIDDLE, MIDDLE]
