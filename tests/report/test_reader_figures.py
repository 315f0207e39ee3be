"""The figures of reader studies, against the tables that were given."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from support.figures import drawn, error_bars, lines, pixel_centres, pixels, same, ticks, triples

from breastiq import analyse_roc, measure_agreement, study_results
from breastiq.base.rows import write_csv
from breastiq.reading.blur_form.results import BlurReadings, PicturedView, ViewConsensus
from breastiq.reading.blur_form.sketches import Sketch
from breastiq.report.page import render


def test_agreement_orders_the_cases_by_their_mean_and_shows_each_readers_offset(tmp_path):
    (tmp_path / "t.csv").write_text("Ann,Bo\n5.5,7.5\n1.5,2.5\n8.5,9.5\n3.5,3.5\n")
    report = drawn(measure_agreement(tmp_path / "t.csv"))
    cases, offsets = report.panels("Each reader's scores")
    ann, bo, means = lines(cases)
    same([ann[1], bo[1]], [[1.5, 3.5, 5.5, 8.5], [2.5, 3.5, 7.5, 9.5]])
    same(means, [[1, 2, 3, 4], [2, 3.5, 6.5, 9]])
    same(np.round([ann[0], bo[0]]), [means[0]] * 2)
    same([bar.get_width() for bar in offsets.patches], [-0.5, 0.5])
    assert ticks(offsets.yaxis) == {"Ann": 0, "Bo": 1} and not report.field_names()


def test_forced_choice_shows_each_condition_its_readers_and_chance(tmp_path):
    right = {("faint", "pc"): 8, ("faint", "Bo"): 12, ("clear", "pc"): 15, ("clear", "Bo"): 19}
    rows = [
        {"condition": name, "reader": reader, "case": case, "correct": int(case < count), "alternatives": 3}
        for (name, reader), count in right.items()
        for case in range(20)
    ]
    write_csv(tmp_path / "t.csv", rows)
    result = study_results(tmp_path / "t.csv")
    report = drawn(result)
    (axes,) = report.panels("All readers")
    *each, chance = lines(axes)
    for own, (at, bars), condition in zip(each, error_bars(axes, "x"), result.conditions, strict=True):
        name = condition.condition
        same(np.sort(own[0]), [right[name, "pc"] / 20, right[name, "Bo"] / 20])
        same(bars, [[own[0].mean(), condition.pc.low, condition.pc.high]])
        assert {*at, *own[1].round()} == {ticks(axes.yaxis)[name]}
    same(chance[0], [1 / 3] * 2)
    assert "<th>pc</th>" in render(report.blocks) and not report.field_names()


def test_the_areas_under_the_roc_curves_are_the_aucs_beside_them(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(40) % 2
    scores = {(m, r): rng.normal(gain * truth).round(3) for m, gain in (("2D", 0.7), ("3D", 2)) for r in "AB"}
    rows = [
        {"modality": m, "reader": r, "case": case, "truth": int(truth[case]), "score": float(score)}
        | {"localised": int(case % 8 != 1) if truth[case] else None}
        for (m, r), own in scores.items()
        for case, score in enumerate(own)
    ]
    write_csv(tmp_path / "t.csv", rows)
    result = analyse_roc(tmp_path / "t.csv", threshold=0.5)
    report = drawn(result)
    roc, lroc, areas = report.panels("The readers' mean")
    for index, condition in enumerate(result.conditions):
        own = np.array([scores[condition.name, reader] for reader in "AB"])
        aucs = [roc_auc_score(truth, one) for one in own]
        *curves, point = lines(roc)[4 * index : 4 * index + 4]
        same([np.trapezoid(y, x) for x, y in curves], [*aucs, np.mean(aucs)], atol=0.006)
        same(point.ravel(), [np.mean(own[:, truth == state] >= 0.5) for state in (0, 1)])
        x, y = lines(lroc)[index]
        same([np.trapezoid(y, x), y[-1]], [condition.lroc_auc.value, 0.75], atol=0.006)
        same(lines(areas)[index][0], aucs)
        at, bars = error_bars(areas, "x")[index]
        same(bars, triples([condition.auc]))
        assert at == ticks(areas.yaxis)[condition.name]
    assert not report.field_names()


def test_a_sketch_and_the_map_lie_on_the_pixels_that_they_cover(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (60, 40), np.uint8)
    Image.fromarray(grey).save(tmp_path / "view.png")
    names = {"exam": "a", "file": "L-CC.dcm"}
    counts = {"readers": 1, "called_blurred": 1, "called_retake": 0, "area_category": 1}
    view = ViewConsensus(**names, **counts, side="L", view="CC", severity=30)
    sketch = Sketch(**names, reader="Ann", shape=(60, 40), rows=("0000", "0000", "1100"))
    mapped = np.arange(12).reshape(3, 4) == 3
    pictured = PicturedView(view=view, picture=tmp_path / "view.png", sketches=[sketch], mapped=mapped)
    report = drawn(BlurReadings(simulated=True, agreement={}, views=[view], readings=(), pictured=[pictured]))
    axes = report.panels("outline")[0]
    same(pixels(axes), grey)
    same(pixel_centres(axes)[1], np.arange(40) + 0.5)
    same(pixels(axes, 1)[..., 3] > 0, mapped)
    assert axes.images[1].get_extent() == axes.images[0].get_extent()
    assert axes.collections[0].get_paths()[0].get_extents().extents == pytest.approx([0, 40, 20, 60])
    assert not report.field_names()
