"""Photon transport beside MC-GPU, glandular doses, and the exposure of a detector.

python benchmarks/physics.py [--mcgpu FOLDER]

FOLDER is a copy of DIDSR/MCGPU, which gcc then builds for this processor.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_seconds, print_table, run_command, run_process

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import dicom_files, tg195

from breastiq import physics
from breastiq.base.threads import serial, thread_count

PHOTONS, HEADERS = 10_000_000, 10_000
# The lowest and highest corners, for voxels of 2 mm.
BOXES = {
    "body, plates and breast": ((-170, -150, -109), (140, 150, 191)),
    "plates and breast": ((0, -130, 13), (140, 130, 67)),
}
TECHNIQUE = ["--anode", "W", "--filter", "Rh", "--kv", "28", "--thickness-mm", "47", "--air-kerma-mgy", "5"]
ONE_DOSE = """
import time
from breastiq import physics
physics.dose_per_kerma(physics.Spectrum.line(4), 11)  # Loads the compiled kernel.
start = time.perf_counter()
dose = physics.dose_per_kerma(physics.filtered_beam("W", 28, "Rh"), 47)
print(time.perf_counter() - start, dose.high / dose.value - 1)
"""
MCGPU_INPUT = """
#[SECTION SIMULATION CONFIG v.2009-05-12]
{photons}
1234567890
0
128
150
#[SECTION SOURCE v.2011-07-12]
beam.spc #
{source}
0.0 0.0 -1.0
{angles}
#[SECTION IMAGE DETECTOR v.2009-12-02]
image.dat #
10 10
30.0 30.0
90.0
#[SECTION CT SCAN TRAJECTORY v.2011-10-25]
1
45.0
0.0 5000.0
60.0
0.0
#[SECTION DOSE DEPOSITION v.2012-12-12]
YES
NO
dose.dat #
1 1
1 1
1 1
#[SECTION VOXELIZED GEOMETRY FILE v.2009-11-30]
volume.vox #
#[SECTION MATERIAL FILE LIST v.2009-11-30]
{material} # MC-GPU reads a name up to a space.
"""


def mcgpu_photons_per_second(source, volume, spectrum, scratch):
    """MC-GPU ships no tissue, so each voxel is polycarbonate, as dense as attenuates like ours."""
    flags = ["-x", "c", "-O3", "-march=native", "-fgnu89-inline", f"-I{source}", "-o", scratch / "mcgpu"]
    if not (scratch / "mcgpu").exists():
        subprocess.run(["gcc", *flags, source / "MC-GPU_v1.3.cu", "-lm", "-lz"], check=True)
    plastic = physics.material("Polycarbonate (Makrolon, Lexan)")
    per_density = plastic.attenuation_per_mm(spectrum.mean_kev) / plastic.density
    lines = {
        label: f"1 {one.attenuation_per_mm(spectrum.mean_kev) / per_density:.5f}\n"
        for label, one in volume.materials.items()
    }
    planes, rows, columns = volume.labels.shape
    head = f"[SECTION VOXELS HEADER v.2008-04-13]\n{columns} {rows} {planes}\n"
    head += "0.2 0.2 0.2\n1\n2\n0\n[END OF VXH SECTION]\n"
    (scratch / "volume.vox").write_text(head + "".join(map(lines.get, volume.labels.values.ravel().tolist())))
    bins = [
        f"{1000 * kev - 100} {share}"
        for kev, share in zip(spectrum.kev, spectrum.photons, strict=True)
        if kev > 7
    ]
    (scratch / "beam.spc").write_text("\n".join([*bins, f"{1000 * spectrum.kev[-1] + 100} -1\n"]))
    angles = " ".join(str(2 * np.degrees(np.arctan(half / 660))) for half in (70, 130))
    place = " ".join(map(str, ([70, 0, 660] - volume.corners_mm[0]) / 10))
    material = (source / "materials" / "Polycarbonate__5-120keV.mcgpu.gz").resolve()
    (scratch / "case.in").write_text(
        MCGPU_INPUT.format(photons=PHOTONS, angles=angles, material=material, source=place)
    )
    done = subprocess.run(["./mcgpu", "case.in"], cwd=scratch, capture_output=True, text=True, check=True)
    return float(re.search(r"Speed \[x-rays/s\]:\s*([\d.]+)", done.stdout)[1])


def transport(mcgpu, scratch):
    spectrum, rows = physics.filtered_beam("Mo", 30, "Mo", hvl_mm=0.343, others_mm=(), air_mm=1000), []
    volumes = {name: tg195.volume(*corners, (2, 2, 2)) for name, corners in BOXES.items()}
    for name, volume in ({"all, with the air up to the source": tg195.volume()} | volumes).items():
        run = partial(physics.transport, volume, spectrum, tg195.field(0), photons=PHOTONS)
        with serial():
            one = PHOTONS / best_seconds(run, repeats=2) / 1e6
        every = PHOTONS / best_seconds(run, repeats=2) / 1e6
        rows.append({"volume": name, "one core": one, f"{thread_count()} cores": every})
        if mcgpu and name in BOXES:
            peer = mcgpu_photons_per_second(mcgpu, volume, spectrum, scratch) / 1e6
            rows[-1] |= {"MC-GPU, one core": peer, "ratio": one / peer}
    print_table("TG-195 case 3 at 30 kV, million photons a second", rows)


def write_headers(folder, count=HEADERS, seed=0):
    """Four views an exam, from six units, a third of them sweeps. Hardly two beams are alike."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        thickness, sweep = int(rng.integers(15, 110)), number // 4 % 3 == 0
        facts = {
            "StudyInstanceUID": f"1.2.{number // 4}",
            "StationName": f"ROOM-{number // 4 % 6}",
            "ImageLaterality": "LR"[number % 2],
            "ViewPosition": ["CC", "MLO"][number // 2 % 2],
            "AnodeTargetMaterial": "TUNGSTEN",
            "FilterMaterial": "ALUMINUM" if sweep else "RHODIUM",
            "KVP": 25 + thickness // 10,
            "HalfValueLayer": round(rng.uniform(0.5, 0.62), 3),
            "BodyPartThickness": thickness,
            "EntranceDoseInmGy": round(thickness**1.5 / 80 * rng.uniform(0.7, 1.3), 2),
            "XRay3DAcquisitionSequence": [dicom_files.item(PrimaryPositionerScanArc=15)] if sweep else None,
        }
        kind = "1.2.840.10008.5.1.4.1.1.13.1.3" if sweep else dicom_files.PROCESSED
        dicom_files.dicom(
            folder / f"{number // 4}" / f"{number}.dcm", dicom_files.noise(*[2] * (2 + sweep)), kind, **facts
        )


def doses(scratch):
    def cache(name):
        return {"BREASTIQ_CACHE": str(scratch / name)}

    called = run_process([sys.executable, "-c", ONE_DOSE], env=cache("call"))
    seconds, half_width = map(float, called.output.split())
    rows = [{"job": f"one dose to {half_width:.1%}, from Python", "first, s": seconds}]
    write_headers(scratch / "headers")
    for name, arguments in (
        ("one dose, the whole command", TECHNIQUE),
        (f"{HEADERS:,} headers", [scratch / "headers"]),
    ):
        first, again = (run_command("dose", *arguments, env=cache(name[:2])) for _ in range(2))
        rows.append({"job": name, "first, s": first.seconds, "cached, s": again.seconds, "MB": first.peak_mb})
    print_table("Glandular dose", rows)


def exposures():
    system, rng, rows = physics.load_system("victre"), np.random.default_rng(0), []
    breast = physics.BreastModel().compressed(55, system.support_mm)
    mapped = best_seconds(lambda: physics.scatter_map(breast, system), repeats=1, warm_up=False)
    scatter = physics.scatter_map(breast, system)
    for half_px in (64, 600):
        window = system.window([55, 0, 45], half_px)
        fat, gland = rng.uniform(20, 30, (2, *window.shape)).astype(np.float32)
        paths = physics.Paths(window).layer("fat", fat).layer("gland", gland)
        with serial():
            seconds = best_seconds(
                lambda paths=paths: physics.expose(paths, system, scatter=scatter, rng=rng)
            )
        rows.append(
            {
                "views, rows, columns": window.shape,
                "ms on one core": 1000 * seconds,
                "ns a pixel": 1e9 * seconds / fat.size,
            }
        )
    print_table(f"Exposures of two tissues; their scatter map took {mapped:.1f} s, once", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mcgpu", type=Path)
    with tempfile.TemporaryDirectory() as name:
        os.environ["BREASTIQ_CACHE"] = name
        transport(parser.parse_args().mcgpu, Path(name))
        doses(Path(name))
        exposures()


if __name__ == "__main__":
    main()
