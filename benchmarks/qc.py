"""`qc measure`: one image of each object, a year of twelve units, and the ACR phantom against pylinac.

python benchmarks/qc.py [--weeks 52] [--pylinac PYTHON]

PYTHON is the interpreter of an environment that has pylinac.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from harness import best_seconds, print_table, run_command, run_process
from pydicom import dcmread

from breastiq import measure_qc, write_qc
from breastiq.images import Header, Image, read_image, write_mammogram
from breastiq.qc.acr.recognition import find_insert
from breastiq.qc.boxes import Patch
from breastiq.regions.acr import INSERT_MM

OBJECTS = ("flat", "aluminium", "edge", "iaea", "acr")
PYLINAC = """
import json, sys, time
from pylinac.planar_imaging import ACRDigitalMammography
start = time.perf_counter()
try:
    phantom = ACRDigitalMammography(sys.argv[1])
    phantom.analyze()
    found = phantom.results_data()
    scores = [found.fiber_score, found.speck_group_score, found.mass_score]
except ValueError as error:
    scores = str(error)[:40]
print(json.dumps([time.perf_counter() - start, scores]))
"""


def single_images(folder):
    rows = []
    for name in OBJECTS:
        path = folder / f"{name}.dcm"
        runs = [run_command("qc", "measure", path) for _ in range(3)]
        rows.append(
            {
                "object, 4096 x 3328": name,
                "from Python, s": best_seconds(lambda path=path: measure_qc(path), repeats=2),
                "whole command, s": min(run.seconds for run in runs),
                "MB": runs[0].peak_mb,
            }
        )
    print_table("One image", rows)


def year(folder, weeks):
    """The files are links to one image, so this leaves out the time that a disk takes."""
    for number in range(12 * weeks):
        (folder / f"year/{number // weeks}").mkdir(parents=True, exist_ok=True)
        os.link(folder / "iaea.dcm", folder / f"year/{number // weeks}/{number % weeks}.dcm")
    done = run_command("qc", "measure", folder / "year", "--out", folder / "result")
    count = len(json.loads((folder / "result/result.json").read_text())["measurements"])
    print_table(
        f"{weeks} weeks of twelve units", [{"IAEA images": count, "s": done.seconds, "MB": done.peak_mb}]
    )


def against_pylinac(folder, python):
    rows = []
    for turn_deg in (0, 3):
        path = folder / f"{turn_deg}/acr.dcm"
        write_qc(path.parent, objects="acr", turn_deg=turn_deg)
        _as_pylinac_expects(path)
        theirs = run_process([python, "-c", PYLINAC, path])
        seconds, scores = json.loads(theirs.output.splitlines()[-1])
        metrics = measure_qc(path).measurements[0].metrics
        rows.append(
            {
                "turn, degrees": turn_deg,
                "pylinac, s": seconds,
                "breastiq, s": best_seconds(lambda path=path: measure_qc(path), repeats=2),
                "pylinac, whole": theirs.seconds,
                "breastiq, whole": run_command("qc", "measure", path).seconds,
                "pylinac's fibres, specks, masses": scores,
                "breastiq's": [metrics[f"{kind}_count"].value for kind in ("fibre", "specks", "mass")],
            }
        )
    print_table("The ACR phantom", rows)


def _as_pylinac_expects(path):
    """Half a turn round, for presentation with 8 times the contrast, and with the spacing at the insert.

    pylinac finds the insert by its outline, which is too faint for it as simulated. So one is drawn.
    """
    raw = read_image(path).values[::-1, ::-1]
    shown = 1000 * (1 - 8 * np.log(raw / np.median(raw)))
    image = Patch(shown, (0.07, 0.07))
    outline = find_insert(image, (1,)).insert.pose.box(0, *INSERT_MM)
    part = image.around(outline)
    part.values[outline.covers(part.points()) & ~outline.grown(-0.5).covers(part.points())] = 3000
    write_mammogram(path, Image(shown.clip(0, 4095), 0.07 * (700 - 25 - 34) / 700, Header(kind="processed")))
    dataset = dcmread(path)
    dataset.PixelSpacing = dataset.ImagerPixelSpacing
    dataset.save_as(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int)
    parser.add_argument("--pylinac")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.pylinac:
            against_pylinac(Path(scratch), options.pylinac)
        else:
            write_qc(scratch, objects=OBJECTS)
            year(Path(scratch), options.weeks) if options.weeks else single_images(Path(scratch))
