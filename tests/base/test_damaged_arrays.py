"""Every reader of a stored array or result refuses a damaged one."""

import io
import json
import zipfile

import numpy as np
import pytest

from breastiq import InputError
from breastiq.blur import ViewAnalysis
from breastiq.detectability.observation.group_table import read_groups
from breastiq.observers import load_observer
from breastiq.reading.blur_form.sketches import read_blur_check
from breastiq.regions.sets import RegionSet, read_region_set, write_region_set


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def claiming(length):
    header = {"shape": (length,), "descr": "<f8", "fortran_order": False}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


HEADERS = {
    "open bracket": npy(np.ones(2)).replace(b"}", b" "),
    "petabytes": claiming(10**15),
    "beyond 64 bits": claiming(10**30),
    "no array": b"text",
}
DAMAGED = HEADERS | {
    "no character": npy("ab")[:-4] + b"\xff" * 4,
    "records": npy(np.ones(2, "i1,f4")),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_labels_observers_and_analyses(tmp_path, damage):
    (labels := tmp_path / "a.npy").write_bytes(DAMAGED[damage])
    with pytest.raises(InputError, match=r"a\.npy: not an array"):
        read_groups(labels, 1, 1)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        for name in ("description", "fields"):
            archive.write(labels, f"{name}.npy")
    with pytest.raises(InputError, match=r"a\.npz: .*damaged"):
        load_observer(path)
    with pytest.raises(InputError, match="damaged"):
        ViewAnalysis.from_bytes(path.read_bytes())


@pytest.mark.parametrize("damage", HEADERS)
def test_a_region_set(tmp_path, damage):
    write_region_set(folder := tmp_path / "set", RegionSet(*np.arange(96.0).reshape(2, 3, 4, 4), 0.1))
    (folder / "present.npy").write_bytes(HEADERS[damage])
    with pytest.raises(InputError, match=r"present\.npy: missing or damaged"):
        read_region_set(folder)


@pytest.mark.parametrize("fields", [5, {"format_version": 1}, {"format_version": 2, "header": 5}])
def test_the_fields_of_an_analysis(fields):
    np.savez(file := io.BytesIO(), fields=np.frombuffer(json.dumps(fields).encode(), np.uint8))
    with pytest.raises(InputError, match="damaged"):
        ViewAnalysis.from_bytes(file.getvalue())


def test_a_blur_check_that_names_a_file_by_a_number(tmp_path):
    (tmp_path / "result.json").write_text('{"exams": [{"views": [{"file": 1, "verdict": "sharp"}]}]}')
    (tmp_path / "heatmap.csv").touch()
    with pytest.raises(InputError):
        read_blur_check(tmp_path, ["a.dcm"])
