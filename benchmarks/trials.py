"""A whole trial with its report, alone or side by side with another install of breastiq."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import print_table, run_process


def run(python, preset, scale):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "trial"
        return run_process([python, "-m", "breastiq", "trial", "run", preset, "--scale", scale, "--out", out])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="han-2018")
    parser.add_argument("--scale", type=float, default=1.0, metavar="F", help="multiply every case count")
    parser.add_argument("--versus", metavar="PYTHON", help="the other install's interpreter")
    options = parser.parse_args()
    pythons = {"this install": sys.executable} | ({"the other": options.versus} if options.versus else {})
    for python in pythons.values():
        run(python, options.preset, 0.001)  # Compiles the kernels.
    runs = {name: run(python, options.preset, options.scale) for name, python in pythons.items()}
    ours = runs["this install"].seconds
    print_table(
        f"{options.preset} at scale {options.scale:g}",
        [
            {"breastiq": name, "seconds": one.seconds, "ratio": one.seconds / ours, "peak MB": one.peak_mb}
            for name, one in runs.items()
        ],
    )


if __name__ == "__main__":
    main()
