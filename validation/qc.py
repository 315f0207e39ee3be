"""The accuracy of `qc measure`.

python validation/qc.py painted [--count N]
python validation/qc.py simulated [--count N]
python validation/qc.py faults [--count N]
python validation/qc.py real --edges FOLDER --mammograms FOLDER

With --keep FOLDER, `simulated` and `faults` keep their images (22 GB) and measure them again on the next run.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import datetime
from itertools import product
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "benchmarks")]
from harness import print_table
from support import painted_qc as painted

from breastiq import InputError, measure_qc
from breastiq.base.seeds import generator
from breastiq.history import Measure
from breastiq.history.change import compare
from breastiq.history.trends import verdict_of
from breastiq.images import Response, Volume, find_images, write_mammogram, write_tomosynthesis
from breastiq.qc import QcSettings
from breastiq.qc.files import measure_file
from breastiq.qc.metrics import qc_metric
from breastiq.simulation.qc import QcExposure, simulate_qc
from breastiq.simulation.qc.exposure import OBJECTS, VOLUMES

SYSTEMS = ("hologic-dimensions", "ge-essential", "siemens-inspiration")
FAULTS = {
    "baseline": {},
    "none": {},
    "dose": {"dose": 0.9},
    "mtf50": {"mtf50_loss": 0.1},
    "line": {"dead_lines": 1},
}


def painted_images(folder, count, first_seed):
    """Every image has all the nuisances, a random angle and polarity, and one of three detectors."""
    rng, path = np.random.default_rng(first_seed), folder / "image.dcm"
    detectors = [
        painted.Detector(),
        painted.Detector(0.1, 0.075, 0.12, 1.0, 3e-6, 0.04),
        painted.Detector(0.07, 0.032, 0.04, 2.0),
    ]
    errors, covered, worst, missed = defaultdict(list), defaultdict(list), [], Counter()

    def tally(name, estimate, truth, whole=0):
        """The error of a figure that is itself a share is counted in points of the `whole`."""
        errors[name].append(100 * (estimate.value - truth) / (whole or truth))
        covered[name].append(estimate.covers(truth))

    for seed in range(first_seed, first_seed + count):
        unit = detectors[seed % 3]
        turn = rng.choice([rng.uniform(2, 5), rng.uniform(5, 43)]) * rng.choice([-1, 1]) + 90 * rng.integers(
            4
        )
        nuisances = {"heel": 0.08, "grid": 0.015 * (seed % 2), "bad": 20, "label": True, "air": True}
        for test, noisy in (("edge", False), ("iaea", True), ("aluminium", True), ("flat", True)):
            size = (150, 150) if test == "iaea" else (120, 120)
            values = painted.paint(
                test, unit, size_mm=size, turn_deg=turn, seed=seed, noisy=noisy, **nuisances
            )
            found = measure_qc(painted.save(path, values, unit.pixel_mm, inverted=rng.random() < 0.5))
            if [one.test for one in found.measurements] != [test]:
                missed[test] += 1
                continue
            (one,), sdnr = found.measurements, painted.CONTRAST / unit.relative_sd
            if test == "edge":
                curves = [one.curves[f"mtf_{axis}"] for axis in "xy"]
                worst.append(max(np.abs(np.subtract(c.values, unit.mtf(c.at))).max() for c in curves))
            if test == "aluminium":
                tally("SDNR, aluminium", one.metrics["sdnr"], sdnr / np.sqrt(1 - painted.CONTRAST / 2))
            if test == "flat":
                # The field's middle, where it measures, is 4 mm from the image's.
                tally("NNPS at 2/mm, flat", one.metrics["nnps_mm2"], unit.nnps(2) / 1.0032)
                tally("SNR, flat", one.metrics["snr"], 1.0016 / unit.relative_sd)
            if test == "iaea":
                truths = {"mtf50_per_mm": unit.mtf50, "nnps_mm2": unit.nnps(2), "sdnr": sdnr}
                truths |= {"d_prime_100um": unit.d_prime(0.1), "d_prime_250um": unit.d_prime(0.25)}
                for name, truth in truths.items():
                    tally(f"{name}, IAEA", one.metrics[name], truth)
        widths = rng.uniform(2.5, 8), rng.uniform(0.7, 1.2), rng.uniform(0.7, 1.2)
        height, stretch = rng.uniform(14, 16), rng.uniform(1.01, 1.03)
        painted.paint_beads(path, widths, turn_deg=turn, seed=seed, stretch=stretch, height_mm=height)
        (beads,) = measure_qc(path).measurements
        for axis, width in zip("zyx", widths, strict=True):
            tally(f"{axis} FWHM, beads", beads.metrics[f"{axis}_fwhm_mm"], width)
        sides = 30 * np.exp(1j * np.radians([turn, turn + 90]))
        sides = np.hypot(stretch * sides.real, sides.imag)
        truths = {"height_mm": height, "bead_spacing_mm": sides.mean()}
        truths |= {"distortion_percent": 100 * np.ptp(sides) / sides.sum()}
        truths |= {"artefact_spread_5mm": 0.5 ** (4 * (5 / widths[0]) ** 2)}
        for name, truth in truths.items():
            share = name in ("distortion_percent", "artefact_spread_5mm")
            tally(
                f"{name}, beads",
                beads.metrics[name],
                truth,
                (100 if "percent" in name else 1) if share else 0,
            )
        white = detectors[2 * (seed % 2)]
        values = painted.paint(
            "acr-caps", white, size_mm=(165, 165), turn_deg=turn, seed=seed, heel=0.08, bad=20
        )
        (one,) = measure_qc(
            painted.save(path, values, white.pixel_mm, inverted=rng.random() < 0.5)
        ).measurements
        for name, truth in painted.acr_d_primes(white).items():
            if truth >= 5:
                tally(f"d', ACR {name[:-2]}", one.metrics[f"{name}_d_prime"], truth)
    rows = [
        {"figure": name, "values": len(found), "bias %": np.mean(found), "SD %": np.std(found)}
        | {"worst %": max(found, key=abs), "covered": np.mean(covered[name])}
        for name, found in errors.items()
    ]
    print_table("Painted images", rows)
    print(f"Noise-free edges: worst error of the MTF {max(worst):.4f}. Not recognised: {dict(missed)}")


def placings(count, objects, seed):
    """Coarse pixels save time. They leave an edge fewer samples, and a speck less contrast."""
    for index, name in product(range(count), objects or OBJECTS):
        rng, unit = generator(seed, name, index), index // 8
        # A volume is reconstructed only about its object, which is quickest nearly square to the detector.
        turn = rng.uniform(-10, 10) + 90 * rng.integers(4) if name in VOLUMES else rng.uniform(0, 360)
        yield (
            f"{name}_{index}",
            name,
            {
                "system": SYSTEMS[0 if name in VOLUMES else unit % 3],
                "pixel_mm": _pixel_mm(name, 0.2),
                "field_mm": (190, 180),
                "turn_deg": turn,
                "shift_mm": (rng.uniform(20, 30), rng.uniform(-8, 8)),
                "mirrored": rng.random() < 0.5,
                "dose": rng.uniform(0.6, 1.5),
                "pmma_mm": (20, 45, 70)[unit // 3 % 3],
            },
        )


def faulty(count, objects, seed):
    """The tube's output scatters by 1%, and the object is never laid down twice alike."""
    for name, index, kind in product(objects or OBJECTS, range(count), FAULTS):
        rng, fault = generator(seed, name, index, kind), FAULTS[kind]
        if not (name in VOLUMES and "dead_lines" in fault):
            yield (
                f"{name}_{index}_{kind}",
                name,
                fault
                | {
                    "pixel_mm": _pixel_mm(name, 0.14),
                    "field_mm": (170, 130),
                    "turn_deg": rng.uniform(-1, 1),
                    "shift_mm": tuple(rng.uniform(-3, 3, 2)),
                    "dose": fault.get("dose", 1) * rng.normal(1, 0.01),
                },
            )


def _pixel_mm(name, usual):
    return 0.14 if name.startswith("acr") else 0.3 if name == "beads" else usual


def exposed(shots, folder, seed, keep):
    """Each shot's file. Those that an earlier run has kept are not simulated again."""
    for label, name, settings in shots:
        if not (path := folder / f"{seed}_{label}.dcm").exists():
            own = int(generator(seed, label).integers(2**31))
            image = simulate_qc(name, QcExposure(**settings), seed=own, acquired=datetime(2025, 1, 6))
            (write_tomosynthesis if isinstance(image, Volume) else write_mammogram)(path, image)
        yield label, name, path
        if not keep:
            path.unlink()


def recognition(files):
    """An edge that follows the pixels is recognised, and the user is told to turn it."""
    outcomes = defaultdict(lambda: dict.fromkeys(("measured", "to be turned", "refused", "mistaken"), 0))
    for label, name, path in files:
        result = measure_qc(path)
        if one := next(iter(result.measurements), None):
            outcome = "measured" if name.startswith(one.test) else "mistaken"
        else:
            outcome = (
                "to be turned" if name == "edge" and "Turn it" in result.skipped[0].reason else "refused"
            )
        outcomes[name][outcome] += 1
        if outcome != "measured" or (name == "iaea" and "d_prime_100um" not in one.metrics):
            print(label, outcome, (one.test, one.notes) if one else result.skipped[0].reason, flush=True)
    print_table("Recognition", [{"object": name} | counts for name, counts in outcomes.items()])


def flags(files):
    """Each exposure is judged against one other, as a history judges it against its baseline."""
    flagged, baseline = defaultdict(Counter), {}
    for label, name, path in files:
        kind, metrics = label.rpartition("_")[2], measure_qc(path).measurements[0].metrics
        measures = {metric: Measure.of(value) for metric, value in metrics.items()}
        if kind == "baseline":
            baseline = measures
            flagged[name]["of"] += 1
            continue
        worse = verdict_of(compare([baseline], measures, qc_metric), qc_metric) in ("worse", "mixed")
        flagged[name][kind] += worse or ("bad_lines" in metrics and metrics["bad_lines"].value > 0)
    print_table("Exposures flagged", [{"object": name} | counts for name, counts in flagged.items()])


def real_images(folder, edges, mammograms):
    at, curves = np.arange(0, 1.29, 0.05), []
    for binning, pixel_mm in (("1x1", 0.194), ("2x2", 0.388)):
        found = measure_qc(f"{edges}/2d_Edge_bench{binning}.mat:u", pixel_mm=pixel_mm, response=0)
        (curve,) = (curve for name, curve in found.measurements[0].curves.items() if name.startswith("mtf"))
        curves.append(np.interp(at, curve.at, curve.values) / np.sinc(at * pixel_mm))
    print(
        f"Bench edges: the MTFs over their sincs differ by at most {np.abs(np.subtract(*curves)).max():.3f}"
    )
    outcomes, path = Counter(), folder / "raw.npy"
    for number, file in enumerate(find_images(mammograms).images if mammograms else ()):
        pixel_mm = file.header.pixel_mm or 0.08
        outcomes["as they are", _taken_for(file, pixel_mm)] += 1
        if number % 4 == 0 and not file.header.is_volume and min(file.header.shape) > 1000:
            # Processing alone would have them refused, so they are also given a raw image's look.
            try:
                shown = file.read(pixel_mm).values.astype(np.float32)
            except InputError:
                continue
            dense = (shown - shown.min()) / np.ptp(shown)
            dense = 1 - dense if file.header.inverted else dense
            raw = 1000 * np.exp(-1.5 * dense)
            np.save(path, raw * (1 + 0.01 * np.random.default_rng(0).standard_normal(raw.shape, np.float32)))
            outcomes["made to look raw", _taken_for(find_images(path).images[0], pixel_mm)] += 1
    print("Mammograms:", dict(outcomes))


def _taken_for(file, pixel_mm):
    try:
        response = Response() if file.name.endswith((".npy", ".mat")) else None
        test = measure_file(file, QcSettings(), response, pixel_mm).test
    except InputError as error:
        if not error.reason.startswith("shows the ACR"):
            return "refused"
        test = "a covered ACR phantom"
    print(file.name, "was taken for", test, flush=True)
    return test


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["painted", "simulated", "faults", "real"])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--objects", nargs="*", choices=OBJECTS)
    parser.add_argument("--seed", type=int, default=2100)
    parser.add_argument("--keep", type=Path, help="A folder for the simulated images, to use them again.")
    parser.add_argument("--only-simulate", action="store_true")
    parser.add_argument("--edges")
    parser.add_argument("--mammograms", nargs="*", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "real":
            real_images(Path(scratch), options.edges, options.mammograms)
        elif options.part == "painted":
            painted_images(Path(scratch), options.count, options.seed)
        else:
            shots, judge = (placings, recognition) if options.part == "simulated" else (faulty, flags)
            shots = shots(options.count, options.objects, options.seed)
            files = exposed(shots, options.keep or Path(scratch), options.seed, options.keep)
            (list if options.only_simulate else judge)(files)
