"""What is far beyond any real input is refused before the work starts."""

import sys

import numpy as np
import psutil
import pytest

from breastiq import InputError, reconstruct, write_qc
from breastiq.base import memory
from breastiq.base.settings import read_toml
from breastiq.physics import load_system
from breastiq.simulation.breast.labelled import LabelledBreast, LabelledBreasts


@pytest.fixture
def two_gigabytes(monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 2 << 30)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_limit_on_the_process_counts(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (10**9, -1))
    with pytest.raises(InputError, match=r"1\.5 GB .* has 1\.0 GB"):
        memory.require_memory(1.5e9, "This", "Ask for less.")


def test_a_number_of_thousands_of_digits_in_a_settings_file(tmp_path):
    (tmp_path / "a.toml").write_text(f"views = {'9' * 5000}")
    with pytest.raises(InputError, match=r"a\.toml: not valid TOML"):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"shape": (900, 900, 900)}, r"A volume of shape .* 2\.9 GB"), ({"voxel_mm": 1e-300}, "voxel_mm")],
)
def test_a_volume_too_large_to_reconstruct(two_gigabytes, settings, cause):
    system = load_system("breast-ct", views=4, pixel_mm=2, field_mm=(20, 20))
    with pytest.raises(InputError, match=cause):
        reconstruct(np.ones((4, 10, 10)), system, values="line-integrals", **settings)


def test_a_test_object_too_large_to_expose(two_gigabytes, tmp_path):
    with pytest.raises(InputError, match="Each image would take"):
        write_qc(tmp_path / "out", objects="flat", field_mm=(1000, 1000), pixel_mm=0.03)


def test_a_labelled_breast_in_metres(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((50, 50, 50), np.uint8))
    with pytest.raises(InputError, match=r"a\.npy: .*voxel size"):
        LabelledBreast(path, LabelledBreasts(files=("a.npy",), voxel_mm=0.0005), 0.25)
