"""Simulated regions of one breast class in each modality: beta, a picture, and threshold contrast.

    python validation/breast_regions.py beta docs/pictures/regions.jpg
    python validation/breast_regions.py thresholds

The breast is 50 mm thick and 25% glandular, and each scan gives it 2 mGy.
"""

import sys
from pathlib import Path

import numpy as np

from breastiq.base.threads import thread_map
from breastiq.detectability.insert.job import default_region_mm
from breastiq.observers.evaluation import evaluate
from breastiq.observers.models import CHO
from breastiq.report.style import figure, show_image
from breastiq.simulation.lesions import make_lesion
from breastiq.spectra.beta import estimate_beta
from breastiq.stats.detection import detection
from breastiq.trial import Study
from breastiq.trial.pipeline import Pipeline
from breastiq.trial.run import Trial

PIXEL_MM, MODALITIES = 0.085, ("mammography", "tomosynthesis", "ct")


def prepared(modalities, pixels, **settings):
    study = Study(
        scanners=[{"modality": modality} for modality in modalities],
        doses=[{"mean_glandular_mgy": 2}],
        region={"pixels": pixels, "pixel_mm": PIXEL_MM},
        reconstructions=[{"filter": "hann"}],
        **settings,
    )
    return Pipeline(Trial(study, Path()).recipe)


def backgrounds(pipeline, count):
    return np.stack(
        thread_map(lambda index: pipeline.case("test", index, present=False), range(count)), axis=1
    )


def beta(picture):
    for modality, regions in zip(MODALITIES, backgrounds(prepared(MODALITIES, 160), 100), strict=True):
        print(f"{modality}: beta {estimate_beta(regions, PIXEL_MM).beta:.2f}")
    lesions = [
        {"kind": "spiculated", "diameter_mm": 5},
        {"kind": "calcifications", "diameter_mm": 0.3, "grains": 12},
    ]
    planes = [{"slab": 3, "step_mm": 0.5}, {"slab": "all"}]
    images = prepared(MODALITIES, 256, lesions=lesions, planes=planes).case("test", 0, present=True)
    canvas, panels = figure(2, 4, height_in=4.6, width_in=8.8)
    names = ["mammography", "tomosynthesis", "synthetic 2D", "CT"] + [""] * 4
    for axes, image, name in zip(panels, images, names, strict=True):
        show_image(
            axes, image, name, vmin=image.mean() - 3 * image.std(), vmax=image.mean() + 4 * image.std()
        )
    canvas.savefig(picture, pil_kwargs={"quality": 80})


def thresholds():
    """As examples/threshold_contrast.py, with the contrast as a line integral. d' is proportional to it."""
    lesions = [make_lesion("sphere", diameter_mm) for diameter_mm in (0.25, 0.5, 1, 2, 4, 6)]
    sides = [round(default_region_mm(lesion) / PIXEL_MM) for lesion in lesions]
    (whole,) = backgrounds(prepared(MODALITIES[:1], max(sides)), 400)
    for lesion, side in zip(lesions, sides, strict=True):
        regions, shape = whole[:, :side, :side], lesion.project((side, side), PIXEL_MM) / lesion.diameter_mm
        scores = evaluate(CHO(), regions[::2] + 0.05 * shape, regions[1::2], signal=0.05 * shape).scores
        d_prime = detection(scores).d_prime
        value, low, high = 0.1 / np.array([d_prime.value, d_prime.high, d_prime.low])
        print(f"{lesion.diameter_mm:g} mm: {value:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    {"beta": beta, "thresholds": thresholds}[sys.argv[1]](*sys.argv[2:])
