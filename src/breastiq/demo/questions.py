"""The demo's questions. Each is answered by commands that a user can repeat, on simulated input."""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from breastiq.base.results import Result
from breastiq.base.rows import Row, csv_text
from breastiq.base.seeds import generator
from breastiq.demo.transcript import Transcript
from breastiq.qc.history import findings
from breastiq.report.phantom.figures import KIND_NAMES


class DemoAnswer(NamedTuple):
    """`truth` says what was simulated, and `picture` which of the report's pictures the card shows."""

    truth: str
    result: Result
    text: str
    picture: int = 0


def blur(steps: Transcript) -> DemoAnswer:
    exam = Path("moved")
    motion = {"blur": ["L-CC"], "motion_mm": 0.7, "area_fraction": 0.4}
    steps.run("simulate exam", **motion, pixel_mm=0.085, seed=1, out=exam)
    result = steps.run("blur check", exam)
    views = result.exams[0].views
    moved = [f"{view.label} moved by {view.motion_mm:.1f} mm." for view in views if view.verdict == "blurred"]
    sharp = sum(view.verdict == "sharp" for view in views)
    truth = "In this simulated exam, the lower 40% of L-CC moved by 0.7 mm."
    return DemoAnswer(truth, result, " ".join([*moved, f"{sharp} of {len(views)} views are sharp."]), 1)


def detectability(steps: Transcript) -> DemoAnswer:
    exam, regions = Path("exam"), Path("regions")
    steps.run("simulate exam", pixel_mm=0.14, seed=2, out=exam)
    steps.run("insert", exam, lesion="mass", diameter_mm=2, contrast=0.03, out=regions)
    result = steps.run("observe", regions)
    truth = "A simulated mass that absorbs 3% of the beam was put into regions of a simulated raw exam."
    return DemoAnswer(truth, result, f"Among four places, a model observer finds it in {result.pc:.0%}.")


_STUDY = """\
name = "Dose and filter in a small breast CT"
anatomy = { voxels = 32, voxel_mm = 0.32 }
scanner = { views = 48, detector_shape = [8, 36], pixel_mm = 0.6 }
region = { pixels = 32, pixel_mm = 0.2 }
doses = [{ photons = 2000 }, { photons = 8000 }]
reconstructions = [{ filter = "hann" }, { filter = "ram-lak" }]
cases = { training = 60, test_present = 80, test_absent = 80 }
observers = [{ name = "npwe", kind = "npwe", masking = 2 }]
spectrum = { fit_range = [0.2, 0.9] }
"""


def trial(steps: Transcript) -> DemoAnswer:
    result = steps.run("trial run", steps.write("study.toml", _STUDY), out=Path("trial"))
    low, high = (one.observers["npwe"].pc.value for one in result.conditions if one.filter == "hann")
    text = f"With four times the dose, the lesion is found in {high:.0%} of trials in place of {low:.0%}."
    truth = "The same simulated breasts were scanned at two doses, and filtered in two ways."
    return DemoAnswer(truth, result, text, 3)


def roc(steps: Transcript) -> DemoAnswer:
    ratings = steps.write("ratings.csv", csv_text(_ratings()))
    truth = "Five simulated readers rated 80 simulated cases in two modes. Their d' is 1.2 in A and 2.0 in B."
    result = steps.run("roc", ratings)
    return DemoAnswer(truth, result, f"Their mean AUC changes by {result.differences[0].auc:+.2f}.")


def _ratings() -> list[Row]:
    rng, truth = generator(0, "demo"), np.arange(80) % 2
    shared = rng.normal(size=truth.size)
    rows: list[Row] = []
    for mode, d_prime in {"A": 1.2, "B": 2.0}.items():
        for reader in range(1, 6):
            seen = d_prime * truth + (shared + rng.normal(size=truth.size)) / np.sqrt(2)
            rows += [
                {"reader": reader, "condition": mode, "case": case, "truth": int(lesion), "score": int(score)}
                for case, (lesion, score) in enumerate(zip(truth, np.rint(50 + 10 * seen), strict=True), 1)
            ]
    return rows


def qc(steps: Transcript) -> DemoAnswer:
    unit = {"objects": ["iaea"], "pixel_mm": 0.1, "field_mm": (170, 130)}
    for week in range(4):
        day, fault = date(2025, 1, 6) + timedelta(weeks=week), {"mtf50_loss": 0.1} if week == 3 else {}
        steps.run("simulate qc", **unit, **fault, day=day, out=Path(f"export/{day}"))
    steps.run("qc measure", Path("export"), out=Path("weeks"))
    result = steps.run("qc history", Path("weeks"), database=Path("qc.sqlite"), today=day)
    (standing,), (series,) = result.units.values(), result.series
    truth = "Four simulated weekly exposures of the IAEA phantom. The last has 10% less MTF50."
    return DemoAnswer(truth, result, f"It is {standing}: {', '.join(findings(series, day)[:1])}.")


def dose(steps: Transcript) -> DemoAnswer:
    for thickness in (30, 50, 70):
        breast = steps.write(f"{thickness}.toml", f"thickness_mm = {thickness}\n")
        steps.run("simulate exam", settings=breast, pixel_mm=0.5, out=Path(f"clinic/{thickness}"))
    result = steps.run("dose", Path("clinic"))
    least, *_, most = sorted(one.mean_glandular_mgy.value for one in result.exposures)
    truth = "The technique is read from the headers of simulated exams of breasts 30 to 70 mm thick."
    return DemoAnswer(truth, result, f"From {least:.2f} to {most:.2f} mGy a view.")


_SCANS, _LAYOUT = Path("phantom/scans"), Path("phantom/layout.toml")


def _scan_phantom(steps: Transcript) -> None:
    scanner = {"phantom": "mini", "system": "hologic-dimensions"}
    steps.run("simulate phantom", **scanner, scans=16, slab_mm=7, out=_SCANS.parent)


def phantom(steps: Transcript) -> DemoAnswer:
    _scan_phantom(steps)
    result = steps.run("phantom score", _SCANS, layout=_LAYOUT)
    truth = "Simulated tomosynthesis of a small phantom of spheres in water, shaken before each scan."
    sizes = [
        f"{KIND_NAMES[kind]}: {f'{fit.threshold.value:.2f} mm' if fit.threshold else fit.bound}."
        for kind, fit in result.groups[0].curves.items()
    ]
    return DemoAnswer(truth, result, " ".join(sizes))


def design(steps: Transcript) -> DemoAnswer:
    _scan_phantom(steps)
    result = steps.run("phantom design", _SCANS, layout=_LAYOUT, simulated_reader=True, studies=["tuning"])
    truth = "Channels are chosen to match simulated readers. A real design takes 48 scans or more."
    verdict = "matches" if result.reference.match.acceptable else "does not match"
    tried = f"The best of {result.tuning.settings_tried:,} observers"
    return DemoAnswer(truth, result, f"{tried} {verdict} the readers closely enough.")


class Question(NamedTuple):
    user: str
    text: str
    answer: Callable[[Transcript], DemoAnswer]


QUESTIONS = (
    Question("Screening unit", "Did the breast move?", blur),
    Question("Physicist", "Has this unit changed?", qc),
    Question("Physicist", "What glandular dose do we give?", dose),
    Question("Physicist", "How small a lesion does tomosynthesis show?", phantom),
    Question("Researcher", "Can a 2 mm mass be seen in these images?", detectability),
    Question("Researcher", "What does more dose gain in breast CT?", trial),
    Question("Researcher", "Do readers do better in mode B?", roc),
    Question("Researcher", "Which observer reads as people do?", design),
)
