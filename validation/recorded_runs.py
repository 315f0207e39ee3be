"""The commands that `recorded.py` runs, and their input, all of it simulated.

`@` is the run's own folder, which has the run's name. A run that names an earlier one needs it.
"""

import shutil
from pathlib import Path

import numpy as np
import PIL.Image

_EXAM = "simulate exam --out @ --settings released/settings/exam.toml"
_MOVED = "--blur L-CC --blur L-MLO --blur R-MLO"
_PHANTOM = "simulate phantom --out @ --phantom mini"
_CT = "simulate ct --out @ --settings released/settings/ct.toml"
_CUT = "insert exams --out @ --region-mm 3.2 --count 80"
_STACKS = "observe present.npy absent.npy"
_SCANS = "scans/scans --layout scans/layout.toml"
_DESIGN = f"phantom design {_SCANS}"

RUNS = {
    "exam": "simulate exam --out @ --pixel-mm 0.1 --blur L-CC --motion-mm 0.7 --area-fraction 0.33",
    "exams": f"{_EXAM} {_MOVED} --exams 5 --motion-mm 0.8 --direction-deg 120 --seed 1",
    "exam-bent": "simulate exam --out @ --settings scintillator.toml --blur R-CC --motion-mm 1.2"
    " --bend-deg 90 --density 0.25 --dose 2 --seed 2",
    "moved": "simulate motion exam/R-CC.dcm --out @/moved.dcm --motion-mm 0.5 --direction-deg 100"
    " --area-fraction 0.5 --part-deg 270 --added-noise 0.5 --seed 3",
    "moved-png": "simulate motion picture.png --out @/moved.dcm --pixel-mm 0.1 --motion-mm 1 --bend-deg 40",
    "scans": f"{_PHANTOM} --system hologic-dimensions --scans 16 --slab-mm 7 --date 2024-03-01",
    "doses": f"{_PHANTOM} --system hologic-dimensions --scans 4 --dose 0.5 --dose 2 --slab-mm 7 --no-empty"
    " --date 2025-03-01 --mirrored --rotation-deg 4 --shift-mm 3 --seed 1 --form slices",
    "scans-ge": f"{_PHANTOM} --system ge-essential --scans 2 --slab-mm 7 --lift-mm 0.5 --no-empty"
    " --omit 'mass 5.7' --compression jpeg-ls --seed 2",
    "scans-siemens": "simulate phantom --out @ --phantom compact --scans 1 --slab-mm 3 --no-empty",
    "ct": _CT,
    "ct-uniform": f"{_CT} --background uniform --lesion sphere --noise none --filter shepp-logan"
    " --interpolation fourier-2d --views 30",
    "ct-mass": f"{_CT} --lesion mass --noise attenuated --filter ram-lak --interpolation linear --seed 4",
    "info": "info exam moved scans/empty.dcm doses/scans ct/slices present.npy picture.png grades.csv"
    " --out @",
    "spectrum": "spectrum exam --out @",
    "spectrum-han": "spectrum exams --method han --search --region-mm 12 --fit-range 0.15 1 --group-by view",
    "spectrum-png": "spectrum picture.png --pixel-mm 0.1 --no-mask --region-mm 10 --response 0",
    "spectrum-stack": "spectrum absent.npy --pixel-mm 0.2 --case-axis first",
    "spectrum-volume": "spectrum scans/scans/scan-001.dcm --region-mm 12 --margin-mm 2",
    "disc": f"{_CUT} --diameter-mm 0.6 --contrast 0.01",
    "sphere": f"{_CUT} --lesion sphere --diameter-mm 1 --contrast 0.02 --group-by view --seed 1",
    "mass": f"{_CUT} --lesion mass --diameter-mm 1 --contrast 0.03 --margin-mm 3 --seed 2",
    "spiculated": "insert picture.png --out @ --pixel-mm 0.1 --no-mask --lesion spiculated --diameter-mm 2"
    " --contrast 300 --absolute --keep-values --count 20",
    "grains": "insert exam --out @ --lesion calcifications --diameter-mm 0.2 --cluster-mm 3 --grains 6"
    " --contrast 0.1 --count 40",
    "spectrum-regions": "spectrum grains",
    "observe": "observe disc --out @ --save @/observer.npz --precision 0.03",
    "observe-load": "observe sphere --load observe/observer.npz --validation resubstitution",
    "observe-versus": "observe disc --versus mass/present.npy mass/absent.npy --rivals other-groups --out @",
    "observe-gabor": f"{_STACKS} --channels gabor --groups groups.csv --channel-noise 0.5 --folds 5",
    "observe-dog": f"{_STACKS} --channels dog --channel-count 4 --covariance absent --validation hold-out",
    "observe-exact": f"{_STACKS} --width-px 6 --channel-count 5 --exact-interval --alternatives 2",
    "observe-han": f"{_STACKS} --channels gabor-han --trials han --validation resubstitution --seed 1",
    "observe-petrov": f"{_STACKS} --channels gabor-petrov --pixel-mm 0.4 --trials petrov --decision-noise 1",
    "observe-dense": f"{_STACKS} --channels dog-dense --centre 15 16",
    "observe-custom": f"{_STACKS} --channels channels.npy",
    "observe-float64": "observe stacks.npz:present stacks.npz:absent --case-axis last",
    "observe-npw": f"{_STACKS} --observer npw --template mean",
    "observe-npwe": f"{_STACKS} --observer npwe --pixel-mm 0.2 --eye-c 0.7 --out @",
    "observe-search": f"{_STACKS} --observer npwe --eye-unit px --search-px 3"
    " --signal gaussian --signal-px 6",
    "observe-dark": "observe disc --signal disc --signal-mm 0.6 --dark --search-mm 0.3 --width-mm 0.8",
    "observe-mesh": f"{_STACKS} --pixel-mm 0.4 --signal scans/meshes/mass-3.stl --projection summed",
    "observe-settings": "observe mass --settings released/settings/observe.toml",
    "observe-multi": "observe present3.npy absent3.npy --channel-count 3 --search-planes 1 --out @",
    "observe-single": "observe present3.npy absent3.npy --slices single --observer npw",
    "observe-volumetric": "observe present3.npy absent3.npy --slices volumetric --pixel-mm 0.2 --plane-mm 1",
    "check": "blur check exam --out @",
    "check-settings": "blur check exams exam-bent --settings released/settings/blur.toml --response 20",
    "check-moved": "blur check moved",
    "check-mask": "blur check moved-png --mask mask.png --pixel-mm 0.09",
    "fit": "blur fit severity.csv exams --out @",
    "fit-band": "blur fit severity.csv exams --no-search-band",
    "check-model": "blur check exams/exam-002 --model fit/model.json",
    "trial": "trial run study.toml --out @ --export",
    "trial-han": "trial run han-2018 --out @ --scale 0.001",
    "tune": "tune trial/regions humans.csv --out @",
    "tune-grid": "tune trial/regions humans.csv --channels dog --criterion petrov"
    " --vary channel_noise=0:2:0.5 --vary width_px=2,4",
    "layout": "phantom layout scans/empty.dcm --out @ --roi-mm 12 --mass-mm 1.5,3,5.7"
    " --grain-mm 0.095,0.15,0.237",
    "layout-unsized": "phantom layout scans/empty.dcm --out @ --roi-mm 10 --name Unsized",
    "score": f"phantom score {_SCANS} --out @ --regions @/regions --region-planes 3",
    "score-petrov": f"phantom score {_SCANS} --observer petrov-2019 --not-mirrored --seed 1",
    "score-doses": "phantom score doses/scans --layout scans/layout.toml --out @",
    "score-ge": "phantom score scans-ge/scans --layout layout/layout.toml"
    " --observer released/settings/phantom-observer.toml",
    "design": f"{_DESIGN} --simulated-reader --empty scans/empty.dcm --meshes scans/meshes --out @",
    "design-petrov": f"{_DESIGN} doses/scans --humans targets.csv --protocol petrov-2019 --reading-scans 4",
    "score-designed": f"phantom score {_SCANS} --observer design/observer.json",
    "history": "phantom history score score-doses --db @/history.sqlite --out @",
    "history-stored": "phantom history --db released/phantom/history.sqlite",
    "study": "read new disc mass --out @ --readers 2 --trials 6 --training 2 --cases own --allow-repeats",
    "study-phantom": "read new score/regions --out @ --readers Ann,Bo --alternatives 2 --cross --seed 1",
    "study-blur": "read new exams/exam-001 exam-bent --out @ --readers 2",
    "results-choice": "read results released/studies/choice --out @",
    "results-blur": "read results released/studies/blur --out @",
    "results-table": "read results trials.csv --seed 2 --out @",
    "agreement": "agreement grades.csv --out @",
    "agreement-nominal": "agreement grades.csv --scale nominal",
    "agreement-long": "agreement severity.csv --case file --score severity",
    "demo": "demo --out @",
}

_STUDY = """\
name = "Recorded"
anatomy = { voxels = 32, voxel_mm = 0.3 }
scanner = { views = 40, detector_shape = [56, 56], blur_fwhm_mm = 0.3 }
region = { pixels = 24, pixel_mm = 0.25 }
cases = { training = 30, covariance = 10, test_present = 20, test_absent = 30 }
spectrum = { fit_range = [0.3, 1.2] }
lesions = [{ kind = "spiculated", diameter_mm = 1.5 }]
doses = [{ name = "low", photons = 3000 }, { name = "high", photons = 12000 }]
planes = [{ name = "slab", plane = "longitudinal", slab = 3, combine = "maximum" }]
reconstructions = [
    { name = "plain", filter = [1.0, 0.8, 0.2] },
    { name = "smoothed", denoiser = "scipy.ndimage:gaussian_filter", denoiser_options = { sigma = 1.0 } },
]
"""


def write_inputs(folder):
    shutil.copytree(Path(__file__).parents[1] / "tests/released/0.1.0", folder / "released")
    # NumPy promises that this generator's stream never changes.
    rng = np.random.RandomState(0)

    def texture(*shape):
        frequency = np.hypot(np.fft.fftfreq(shape[-2])[:, None], np.fft.rfftfreq(shape[-1]))
        field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=shape)) / (0.02 + frequency) ** 1.5, shape[-2:])
        return np.round(field / field.std() + 0.3 * rng.normal(size=shape), 3)

    def blob(side):
        offsets = np.arange(side) - (side - 1) / 2
        return np.round(np.exp(-(offsets[:, None] ** 2 + offsets**2) / 12), 3)

    arrays = {
        "present": texture(120, 32, 32) + 1.5 * blob(32),
        "absent": texture(120, 32, 32),
        "present3": texture(60, 5, 20, 20) + np.multiply.outer([0, 0.6, 1.2, 0.6, 0], blob(20)),
        "absent3": texture(60, 5, 20, 20),
        "channels": np.array([blob(32) ** power for power in (0.25, 1, 4)]),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values.astype(np.float32))
    np.savez(
        folder / "stacks.npz", present=(texture(80, 33, 33) + 2 * blob(33)).T, absent=texture(90, 33, 33).T
    )
    PIL.Image.fromarray((8000 + 600 * texture(640, 640)).astype(np.uint16)).save(folder / "picture.png")
    PIL.Image.fromarray(np.pad(np.full((560, 560), 255, np.uint8), 40)).save(folder / "mask.png")

    views = [f"exam-00{exam}/{view}.dcm" for exam in range(1, 6) for view in ("L-CC", "L-MLO", "R-MLO")]
    severities = rng.randint(20, 70, (15, 1)) + rng.randint(0, 20, (15, 3))
    grades = rng.randint(1, 4, (30, 1)) + rng.randint(0, 2, (30, 3))
    conditions = [f'"{dose}, slab, {kind}"' for dose in ("low", "high") for kind in ("plain", "smoothed")]
    tables = {
        "groups": [("present", "absent"), *((n // 10, n // 10) for n in range(120))],
        "grades": [("case", "a", "b", "c"), *((f"case {n}", *row) for n, row in enumerate(grades))],
        "humans": [("condition", "pc"), *zip(conditions, (0.45, 0.5, 0.6, 0.7), strict=True)],
        "targets": [("target", "pc"), ("mass 1.5", 0.45), ("mass 3.0", 0.6), ("mass 5.7", 0.8)],
        "severity": [("file", "reader", "severity", "retake", "area_category")]
        + [(views[v], f"simulated {r}", s, s > 55, 1 + s // 35) for (v, r), s in np.ndenumerate(severities)],
        "trials": [("condition", "reader", "case", "unit", "correct")]
        + [
            (f"dose {dose}", f"simulated {reader}", case, case // 2, int(draw < 0.6 + 0.1 * dose))
            for (dose, reader, case), draw in np.ndenumerate(rng.rand(3, 4, 30))
        ],
    }
    texts = {
        f"{name}.csv": "".join(",".join(map(str, row)) + "\n" for row in rows)
        for name, rows in tables.items()
    }
    texts["study.toml"] = _STUDY
    texts["scintillator.toml"] = (
        'pixel_mm = 0.085\nfield_mm = [100, 80]\nwidth_mm = 85\ndepth_mm = 55\ndetector = "scintillator"\n'
    )
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
