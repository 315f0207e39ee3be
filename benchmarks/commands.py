"""Every command and main Python call on a small input, a usual one and ten times the usual.

python benchmarks/commands.py [cold] [small] [usual] [tenfold] [FAMILY ...]

Each is a process of its own, so start-up counts. "Cold" is the small job with no compiled kernels and no
cached physics. A family is one of the functions in FAMILIES. A server is timed until its first page; node.py
and reading.py load the servers.
"""

import os
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from datetime import date, timedelta
from itertools import combinations, islice
from pathlib import Path

import numpy as np
from harness import print_table, run_command, run_process
from physics import TECHNIQUE, write_headers

from breastiq import measure_qc, physics, tomography, update_qc_history, write_qc
from breastiq.base.rows import write_csv
from breastiq.phantom import score_phantom, update_history
from breastiq.regions.sets import RegionSet, write_region_set
from breastiq.simulation.exam.views import VIEWS, ExamSettings, write_exam
from breastiq.simulation.motion import Motion

SIZES = {"cold": 0, "small": 0, "usual": 1, "tenfold": 2}
SEED = 86_420  # Used nowhere else.
SMALL_BREAST = "field_mm = [130, 80]\nwidth_mm = 110\ndepth_mm = 65\npixel_mm = 0.1\n"
STUDY = """
anatomy.voxels = 64
scanner = {{ views = 100, detector_shape = [64, 64] }}
region.pixels = 64
spectrum.fit_range = [0.15, 0.8]
cases = {{ training = {0}, test_present = {0}, test_absent = {0} }}
"""
BREAST_STUDY = """
population = [{{ name = "scattered", thickness_mm = 48, glandular_fraction = 0.2 }}]
scanners = [
    {{ name = "2D", system = "ge-essential", modality = "mammography" }},
    {{ name = "sweep", system = "ge-essential", modality = "tomosynthesis" }},
]
doses = [{{ mean_glandular_mgy = 1.3 }}]
lesions = [{{ kind = "mass", diameter_mm = 3 }}]
region = {{ pixels = 64, pixel_mm = 0.1 }}
cases = {{ training = {0}, test_present = {0}, test_absent = {0} }}
"""
FIRST_PAGE = """
import json, subprocess, sys, urllib.request
command = [sys.executable, "-m", "breastiq", *sys.argv[1:], "--port", "0", "--json"]
with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
    try:
        places = json.loads(server.stdout.readline())
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor)
        browser.open(places.get("link") or places["url"]).read()
    finally:
        server.kill()
"""


def python(function, arguments="", setup="pass"):
    code = f"import numpy as np; import breastiq as b; {setup}; b.{function}({arguments})"
    return f"Python: `{function}`", [sys.executable, "-c", code]


def command(words):
    return [sys.executable, "-m", "breastiq", *words.split()]


def server(name, arguments):
    return f"`{name}`", [sys.executable, "-c", FIRST_PAGE, *name.split(), *arguments.split()]


def mammograms(size):
    count, label = (1, 1, 10)[size], ("1 small exam", "1 full-size exam", "10 full-size exams")[size]
    Path("breast.toml").write_text("" if size else SMALL_BREAST)
    yield label, f"simulate exam --out exams --exams {count} --settings breast.toml --blur L-CC --seed {SEED}"
    if size < 2:
        yield label.replace("exam", "view"), "simulate motion exams/R-CC.dcm --out moved.dcm"
    yield label, "info exams"
    yield label, "blur check exams"
    yield label, "blur check exams --out checked"
    yield label, "spectrum exams"
    yield label, "insert exams --diameter-mm 2 --contrast 0.1 --out inserted"
    yield label, python("blur.check_blur", "'exams'")
    yield label, python("detectability.measure_spectrum", "'exams'")


def severity(size):
    count, rng, rows = (4, 8, 80)[size], np.random.default_rng(SEED), []
    settings = ExamSettings(pixel_mm=0.1, field_mm=None, width_mm=110, depth_mm=65)
    for exam in range(count):
        lengths = dict(zip(VIEWS, rng.uniform(0.5, 1.8, 3), strict=False))
        motions = {view: Motion(length_mm=mm, direction_deg=35) for view, mm in lengths.items()}
        write_exam(Path("scored", str(exam)), settings, motions=motions, seed=SEED + exam)
        rows += [{"file": f"{exam}/{view}.dcm", "severity": 45 * mm} for view, mm in lengths.items()]
    write_csv(Path("severity.csv"), rows)
    yield f"{count} small exams", "blur fit severity.csv scored"


def regions(size):
    count, rng = (60, 500, 5000)[size], np.random.default_rng(SEED)
    blob = np.exp(-(np.hypot(*np.indices((64, 64)) - 31.5) ** 2) / 40).astype(np.float32)
    for level in (1, 2, 3):
        absent, present = rng.standard_normal((2, count, 64, 64), np.float32)
        made = RegionSet(present + 0.1 * level * blob, absent, 0.1, condition=f"c{level}", simulated=True)
        write_region_set(Path("sets", f"c{level}"), made)
    write_csv(Path("humans.csv"), [{"condition": f"c{n}", "pc": 0.3 + 0.15 * n} for n in (1, 2, 3)])
    label, load = f"{count} + {count} regions", "[np.load(f'sets/c2/{n}.npy') for n in ('present', 'absent')]"
    yield label, "observe sets/c2"
    yield label, "observe sets/c2 --out observed"
    yield f"3 x ({label})", "tune sets humans.csv --vary channel_noise=0:4:0.5"
    yield f"3 x ({label})", "read new sets --out reading"
    yield f"3 x ({label})", server("read serve", "reading")
    yield label, python("detectability.observe", f"*{load}")
    yield label, python("observers.evaluate", f"b.observers.CHO(), *{load}")


def tables(size):
    count, rng = (20, 500, 5000)[size], np.random.default_rng(SEED)
    scores = rng.normal(size=(count, 1)) + rng.normal(size=(count, 5))
    for name, values in (("scores", scores.round(2)), ("trials", (scores > -1).astype(int))):
        rows = [
            {"case": f"c{n}", **dict(zip("ABCDE", row, strict=True))} for n, row in enumerate(values.tolist())
        ]
        write_csv(Path(f"{name}.csv"), rows)
    yield f"{count} cases, 5 readers", "agreement scores.csv"
    yield f"{count} cases, 5 readers", "read results trials.csv"
    ratings = [
        {"case": case, "reader": reader, "condition": mode, "truth": case % 2, "score": round(score, 2)}
        for mode in (0, 1)
        for (case, reader), noise in np.ndenumerate(scores + rng.normal(size=scores.shape))
        for score in [noise + (2 + mode / 2) * (case % 2)]
    ]
    write_csv(Path("ratings.csv"), ratings)
    yield f"{count} cases, 5 readers", "roc ratings.csv"
    yield f"{count} cases, 5 readers", "roc ratings.csv --out roc"


def computed_tomography(size):
    cases, views = (15, 50, 500)[size], (20, 200, 2000)[size]
    Path("study.toml").write_text(STUDY.format(cases))
    yield f"{4 * cases} cases of 64³", f"trial run study.toml --out trial --seed {SEED}"
    yield f"{4 * cases} cases of 64³", python("trial.run_trial", f"'study.toml', 'again', seed={SEED}")
    yield f"{views} views", f"simulate ct --views {views} --out ct"
    scanner = (
        f"g = b.tomography.cone_beam(source_to_axis_mm=500, source_to_detector_mm=900, views={views}, "
        "detector_shape=(141, 163), pixel_mm=0.4)"
    )
    volume, scan = "b.Volume(np.ones((99, 120, 120), 'f4'), voxel_mm=0.2)", "np.ones(g.shape, 'f4')"
    yield f"{views} views", python("tomography.project", f"{volume}, g", scanner)
    yield (
        f"{views} views",
        python("tomography.fdk", f"{scan}, g, shape=(99, 120, 120), voxel_mm=0.2", scanner),
    )


def breast_trial(size):
    cases = (10, 40, 400)[size]
    Path("study.toml").write_text(BREAST_STUDY.format(cases))
    yield f"{4 * cases} breasts", ("`trial run`, 2D and sweep", command("trial run study.toml --out trial"))


def reconstruction(size):
    """Ten times the work is ten times the views in CT, and ten times the pixels in a sweep."""
    scans = {
        "CT": ("breast-ct", {"views": (40, 100, 1000)[size], "pixel_mm": 1.9}, [0, 0, 0]),
        "sweep": ("siemens-inspiration", {"pixel_mm": (1.9, 0.54, 0.17)[size]}, [0, 0, 45]),
    }
    for name, (system, changes, centre) in scans.items():
        geometry = physics.load_system(system, **changes).geometry()
        scan = tomography.project_ellipsoids([centre], [[40, 35, 22]], [0.05], geometry)
        if (name, size) == ("CT", 0):
            scan = scan[:, 38:-38, 40:-40]
        np.save("scan.npy", scan)
        options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in changes.items())
        options += " --thickness-mm 50" * (name == "sweep")
        for method in ("fdk", "sart"):
            job = f"reconstruct scan.npy --system {system} {options} --method {method} --out {name}-{method}"
            yield " x ".join(map(str, scan.shape)), (f"`reconstruct`, {name}, {method.upper()}", command(job))


def doses(size):
    count = (4, 1000, 10_000)[size]
    write_headers(Path("headers"), count, SEED)
    if size == 0:
        yield "a technique", ("`dose`, options", command(" ".join(["dose", *TECHNIQUE])))
    yield f"{count} headers", "dose headers"
    yield f"{count} headers", "dose headers --out doses"


def routine_tests(size):
    small = "--object iaea --pixel-mm 0.1 --field-mm 240 180"
    if size < 2:
        label = ("1 small image", "7 objects")[size]
        yield label, f"simulate qc --out export/0 --seed {SEED} {small * (size == 0)}"
    else:
        label = "70 objects"
        for unit in range(10):
            write_qc(f"export/{unit}", station=f"ROOM-{unit}", turn_deg=unit / 3, seed=SEED + unit)
    yield label, "qc measure export"
    yield label, "qc measure export --out measured"
    yield label, python("measure_qc", "'export'")
    weeks, today = (0, 51, 519)[size], measure_qc("export/0/iaea.dcm")
    for week in range(weeks):
        update_qc_history("units.sqlite", today, day=date(2015, 1, 1) + timedelta(weeks=week))
    yield f"after {weeks} weeks", "qc history measured --db units.sqlite --out units"


def phantom(size):
    count = (6, 12, 120)[size]
    label, source = f"{count} small scans", "sim/scans --layout sim/layout.toml"
    small = "--phantom mini --system hologic-dimensions --slab-mm 7"
    yield label, f"simulate phantom {small} --scans {count} --out sim --seed {SEED}"
    yield label, f"phantom score {source}"
    yield label, f"phantom score {source} --out scores"
    yield label, python("phantom.score_phantom", "'sim/scans', 'sim/layout.toml'")
    kept, scans = (0, 5, 59)[size], sorted(Path("sim/scans").glob("*.dcm"))
    for week, chosen in enumerate(islice(combinations(scans, 6), kept)):
        earlier = score_phantom(chosen, "sim/layout.toml")
        update_history("qc.sqlite", earlier, day=date(2024, 1, 1) + timedelta(weeks=week))
    yield f"result {kept + 1}", "phantom history scores --db qc.sqlite --date 2027-01-01"
    if size:
        yield label, f"phantom design {source} --simulated-reader"
    if size == 1:
        run(f"simulate phantom --scans 1 --out full --seed {SEED}")
        yield "1 full-size scan", "phantom layout full/empty.dcm --out proposed"
    elif size == 0:
        yield "1 small scan", "phantom layout sim/empty.dcm --out proposed"


def node(size):
    if size == 0:
        yield "no exams", server("serve", "--data node --dicom-port 0")


def demo(size):
    if size == 1:
        yield "every job", "demo"


FAMILIES = {
    family.__name__: family
    for family in (
        *(mammograms, severity, regions, tables, computed_tomography, breast_trial, reconstruction),
        *(doses, routine_tests, phantom, node, demo),
    )
}


def name_of(job):
    if not isinstance(job, str):
        return job[0]
    words = job.split()
    name = " ".join(words[: 2 if words[0] in ("simulate", "blur", "read", "trial", "phantom", "qc") else 1])
    optional = name in ("blur check", "observe", "phantom score", "qc measure", "dose", "roc")
    return f"`{name} --out`" if optional and "--out" in words else f"`{name}`"


def run(job, env=None):
    return run_command(*job.split(), env=env) if isinstance(job, str) else run_process(job[1], env=env)


def measure(size, families):
    for family in families:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            # The demo has one size, and is not a small job.
            index = SIZES["usual" if (family, size) == ("demo", "cold") else size]
            for number, (label, job) in enumerate(FAMILIES[family](index)):
                empty = dict.fromkeys(("NUMBA_CACHE_DIR", "BREASTIQ_CACHE"), f"{scratch}/{number}")
                done = run(job, empty if size == "cold" else None)
                print(size, name_of(job), label, f"{done.seconds:.2f} s", file=sys.stderr)
                yield name_of(job), label, done


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*SIZES, *FAMILIES}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*SIZES, *FAMILIES])}.")
    sizes, families = (
        [name for name in known if name in sys.argv] or [*known] for known in (SIZES, FAMILIES)
    )
    rows = defaultdict(dict)
    with tempfile.TemporaryDirectory() as os.environ["BREASTIQ_CACHE"]:
        for size in sizes:
            if size == "small":
                list(measure(size, families))  # Fills the caches.
            for name, label, done in measure(size, families):
                more = f", {done.peak_mb:.0f} MB ({label})" * (size != "cold")
                rows[name][size] = f"{done.seconds:.{1 if done.seconds >= 10 else 2}f} s{more}"
    print_table("Every command", [{"job": name, **row} for name, row in rows.items()])
