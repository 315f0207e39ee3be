import json

import numpy as np
import pytest

from breastiq.base.errors import InputError
from breastiq.regions.sets import (
    RegionSet,
    describe_stack,
    find_region_sets,
    read_region_set,
    write_region_set,
)

STACK = np.random.default_rng(0).random((5, 3, 8, 8), dtype=np.float32)


@pytest.fixture
def folder(tmp_path):
    attributes = {"dose": np.float32(0.5), "task": 3, "filter": "hann", "blurred": True}
    regions = RegionSet(
        STACK[:2], STACK[2:], 0.1, [7, 8], [7, 8, 8], condition="é", attributes=attributes, signal=STACK[0, 0]
    )
    write_region_set(tmp_path / "half dose", regions)
    return tmp_path / "half dose"


def test_round_trip(folder):
    regions = read_region_set(folder)
    np.testing.assert_array_equal(regions.absent, STACK[2:])
    np.testing.assert_array_equal(regions.signal_picture(), STACK[0, 0])
    assert (regions.pixel_mm, regions.condition, regions.present_groups) == ((0.1, 0.1), "é", ("7", "8"))
    assert json.dumps(regions.attributes) == '{"dose": 0.5, "task": 3, "filter": "hann", "blurred": true}'
    assert find_region_sets(folder.parent) == [folder]
    assert describe_stack(folder / "absent.npy").groups == ("7", "8", "8")
    assert describe_stack(folder / "signal.npy") is None


def test_rewriting_leaves_nothing_of_the_old_set(folder):
    write_region_set(folder, RegionSet(STACK + 1, STACK, 0.2))
    regions = read_region_set(folder)
    assert not (folder / "signal.npy").exists()
    assert not set(regions.present_groups) & set(regions.absent_groups)
    np.testing.assert_allclose(regions.signal_picture(), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "regions.json").write_text('{"format_version": 2}'), "newer"),
        (lambda folder: (folder / "regions.json").write_text('{"format_version": 1}'), "condition"),
        (lambda folder: (folder / "regions.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "regions.json").unlink(), "not a region set"),
        (lambda folder: np.save(folder / "absent.npy", STACK), "describes"),
        (lambda folder: (folder / "absent.npy").write_bytes(b""), "damaged"),
    ],
)
def test_damage_is_named(folder, damage, cause):
    damage(folder)
    with pytest.raises(InputError, match=cause):
        read_region_set(folder)


def test_mismatched_parts_are_refused():
    with pytest.raises(InputError, match="not a set"):
        RegionSet(STACK, STACK[:, 0], 0.1)
    with pytest.raises(InputError, match="one for each"):
        RegionSet(STACK, STACK, 0.1, "abcde", "abc")


def test_describing_a_stack_does_not_map_it(tmp_path, monkeypatch):
    """A stack may be larger than the address space that a job is allowed."""
    write_region_set(tmp_path, RegionSet(np.ones((3, 4, 4)), np.ones((2, 4, 4)), 0.1))
    monkeypatch.delattr(np.lib.format, "open_memmap")
    assert len(describe_stack(tmp_path / "absent.npy").groups) == 2
