"""The precise metrics against what was painted, and the faults that they name."""

from datetime import datetime
from functools import lru_cache

import numpy as np
import pytest
from scipy import ndimage
from support import painted_phantom as painted
from support.figures import drawn

from breastiq.history import Limits
from breastiq.images import Volume
from breastiq.phantom import score_volumes, update_history
from breastiq.phantom.score.limits import judged_group
from breastiq.phantom.score.quality import grain_contrast
from breastiq.phantom.score.records import record_scan
from breastiq.report.page import render

LAYOUT = painted.layout(targets=painted.CLUSTERS)
CLEAR = {"pixel": (0.1, 0.1), "landmark": 1000.0, "bead_mm": 0.5, "shift": (0, 0, 0)}


def changed(volume, change):
    return Volume(change(volume.values.astype(float)).round(), volume.voxel_mm, header=volume.header)


def test_the_metrics_are_those_painted_on_any_grey_scale():
    volume = painted.paint(LAYOUT, **CLEAR)[0]
    found = record_scan(volume, LAYOUT).quality
    assert found["width_mm"] == pytest.approx(0.5, rel=0.03)
    assert found["noise"] == pytest.approx(1.0, rel=0.04)
    # The height falls as 1 / hypot(1, 0.8 z), so is halved at 2.17 mm. Smoothing widens that a little.
    assert found["depth_mm"] == pytest.approx(4.33, rel=0.15)
    assert found["outliers"] == 0 and found["lines"] < 5
    assert record_scan(changed(volume, lambda v: 20_000 - 3 * v), LAYOUT).quality == pytest.approx(
        found, 1e-3
    )


def test_a_gaussian_blur_adds_to_the_width_in_squares():
    volume = changed(painted.paint(LAYOUT, **CLEAR)[0], lambda v: ndimage.gaussian_filter(v, (0, 1.5, 1.5)))
    width = record_scan(volume, LAYOUT).quality["width_mm"]
    assert width == pytest.approx(np.hypot(0.5, 2.355 * 0.15), rel=0.03)


def bright_pixels(values):
    return values + 90 * (np.random.default_rng(0).random(values.shape[1:]) < 1 / 2000)


def bright_column(values):
    values[:, :, 150] += 15
    return values


@lru_cache(maxsize=1)
def scans_of(year, **options):
    dated = {"acquired": datetime(year, 1, 1), "station": "Room 1", "landmark": 600.0, "bead_mm": 0.6}
    return list(painted.study(LAYOUT, 8, year, shift=(0, 0, 0), **dated | options))


def visit(year, change=None, **options):
    volumes = scans_of(year, **options)
    return score_volumes([changed(volume, change) for volume in volumes] if change else volumes, LAYOUT)


@pytest.fixture(scope="module")
def baseline():
    return visit(2020)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"omit": (LAYOUT.targets[1].name,)}, "lost target"),
        ({"noise": 11.0}, "noise"),
        ({}, None),
        ({"change": lambda values: ndimage.gaussian_filter(values, (0, 0.8, 0.8))}, "blur"),
        ({"change": bright_pixels}, "outlying pixels"),
        ({"change": bright_column}, "line artefact"),
    ],
)
def test_the_history_names_each_fault(baseline, tmp_path, fault, cause):
    now = visit(2021, **fault)
    latest = update_history(tmp_path / "qc.sqlite", [baseline, now]).series[0].latest
    assert (latest.cause, latest.verdict) == (cause, "worse" if cause else "within chance")
    if cause in ("outlying pixels", "line artefact"):
        assert "detector calibration" in latest.warnings[0]


@pytest.mark.parametrize(("height", "scans"), [(0, 4), (0, 24), (3, 12)])
def test_the_grains_contrast_is_unbiased_where_they_are_absent_or_clear_in_the_sum(height, scans):
    pictures = np.random.default_rng(scans).standard_normal((30, scans, 50, 50), np.float32)
    pictures[..., [9, 12, 25, 30, 41], [20, 40, 8, 30, 22]] += height
    found = [grain_contrast(each) for each in pictures]
    assert np.mean([each.value for each in found]) == pytest.approx(height, abs=0.12)
    assert np.mean([each.estimate.covers(height) for each in found]) >= 0.9


@pytest.mark.parametrize(
    ("metric", "most", "verdict"),
    [
        ("noise", 99, "with cautions"),
        ("noise", 0, "Fails"),
        ("nosie", 0, "idle"),
        ("threshold_mm mass", 3, "idle"),
    ],
)
def test_nobody_signs_scores_without_their_cautions(baseline, metric, most, verdict):
    limits = Limits(limits=[{"metric": metric, "max": most}])
    result = baseline.model_copy(update={"groups": (judged_group(baseline.groups[0], limits),)})
    page = render(drawn(result).blocks).partition("Reviewed by")[0]
    assert verdict in page and "Only 8 scans count" in page
