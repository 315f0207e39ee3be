"""Where kernels are cached. A file in a folder's place blocks writing for root too."""

import os
import subprocess
import sys

import pytest

MODULE = """
from breastiq.base.jit import kernel

@kernel
def twice(x):
    return 2 * x

print(twice(21), sum(twice.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take its cache folder from HOME")
@pytest.mark.parametrize(("home_is_writable", "hits"), [(True, "1"), (False, "0")])
def test_a_read_only_installation_runs_and_caches_where_it_can(tmp_path, home_is_writable, hits):
    (tmp_path / "installed.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    runs = [
        subprocess.check_output([sys.executable, tmp_path / "installed.py"], env=env | {"HOME": str(home)})
        for _ in range(2)
    ]
    assert [run.decode().split() for run in runs] == [["42", "0"], ["42", hits]]
