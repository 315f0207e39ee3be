"""The figures of `phantom score`, `layout` and `history`, against what was painted."""

import json
from datetime import date

import numpy as np
import pytest
from matplotlib.dates import date2num
from support import painted_phantom as painted
from support.figures import drawn, error_bars, labelled, lines, pixel_centres, pixels, same, ticks, triples

from breastiq.base.estimate import Estimate
from breastiq.phantom import propose_layout, score_volumes, update_history
from breastiq.report.page import Banner, Text

LAYOUT = painted.layout()
LOST = painted.paint(LAYOUT, 99, omit=(1,))


@pytest.fixture(scope="module")
def scored():
    """Two doses of four scans, and a scan that lacks a landmark."""
    made = [
        painted.paint(LAYOUT, seed + mas, rotation=seed, shift=(seed, 0, 0), mas=mas, mass=mas / 10)
        for mas in (50, 100)
        for seed in range(4)
    ]
    result = score_volumes([volume for volume, _ in (*made, LOST)], LAYOUT)
    # So few scans need not bracket a threshold.
    groups = []
    for group, mm in zip(result.groups, (3.0, 2.0), strict=True):
        threshold = Estimate(value=mm, low=mm - 0.4, high=mm + 0.5)
        curve = group.curves["mass"].model_copy(update={"threshold": threshold, "slope": 4.0})
        groups.append(group.model_copy(update={"curves": {"mass": curve}, "thresholds": {"mass": threshold}}))
    result = result.model_copy(update={"groups": tuple(groups)})
    return result, drawn(result), made


def centres(squares):
    """Of squares that are drawn as one line."""
    return squares.T.reshape(-1, 6, 2)[:, :4].mean(axis=1)


def test_each_curve_crosses_62_5_percent_at_its_threshold(scored):
    result, report, _ = scored
    (axes,) = report.panels("Scores and fits")
    *fits, chance, level = lines(axes)
    assert (chance[1, 0], level[1, 0]) == (0.25, 0.625)
    for index, (group, (at, bars)) in enumerate(zip(result.groups, error_bars(axes), strict=True)):
        (curve, bar), threshold = fits[2 * index : 2 * index + 2], group.thresholds["mass"]
        same(at, [1.5, 3, 5], rtol=0.01)
        same(bars, triples(target.pc for target in group.targets))
        same(np.interp(0.625, curve[1], curve[0]), threshold.value, rtol=1e-3)
        same(bar[0], [threshold.low, threshold.high])
    assert not report.field_names()


def test_the_dose_response_has_each_doses_own_figures(scored):
    result, report, _ = scored
    separation, threshold = report.panels("Mean d'")
    same(error_bars(separation)[0][1], triples(group.separations["mass"].estimate for group in result.groups))
    same(error_bars(threshold)[0][1], [[3, 2.6, 3.5], [2, 1.6, 2.5]])
    assert ticks(threshold.xaxis) == {"50 mAs": 0, "100 mAs": 1}


def test_the_mean_images_are_of_the_targets_that_they_name(scored):
    result, report, _ = scored
    figures = [canvas for caption, canvas in report.figures if "The mean of 4 scans" in caption]
    for group, canvas in zip(result.groups, figures, strict=True):
        shown = {axes.get_title(): pixels(axes) for axes in canvas.axes if axes.images}
        assert list(shown) == [target.name for target in LAYOUT.targets]
        same(list(shown.values()), [group.mean_images[name].values for name in shown])


def test_the_overlays_lie_where_the_phantom_was_painted(scored):
    _, report, made = scored
    panels = [axes for caption, canvas in report.figures if "Registration" in caption for axes in canvas.axes]
    for axes, (_, pose) in zip(panels, made, strict=True):
        backgrounds, targets, landmarks, seen = lines(axes)
        same(centres(backgrounds), pose.apply(LAYOUT.backgrounds_mm)[:, :2], atol=0.1)
        same(centres(targets), pose.apply(LAYOUT.targets_mm)[:, :2], atol=0.1)
        same(np.hypot(*np.diff(targets[:, :5])), [LAYOUT.roi_mm] * 4, rtol=0.01)
        same(landmarks.T, pose.apply(LAYOUT.landmarks_mm)[:, :2], atol=0.1)
        same(np.sort(seen), np.sort(landmarks), atol=0.1)
        (down, across), (row, column) = (
            pixel_centres(axes),
            divmod(pixels(axes).argmax(), pixels(axes).shape[1]),
        )
        assert np.hypot(*(landmarks.T - [across[column], down[row]]).T).min() < 0.3


def test_a_rejected_scan_shows_what_was_found_beside_what_was_wanted(scored):
    found, wanted = scored[1].panels("circled in red")
    for place in LOST[1].apply(LAYOUT.landmarks_mm)[[0, 2], :2]:
        assert np.hypot(*(lines(found)[0].T - place).T).min() < 0.1
    same(np.hstack(lines(wanted)).T, np.vstack([LAYOUT.targets_mm, LAYOUT.landmarks_mm])[:, :2])


def test_a_group_that_was_not_scored_is_named_on_the_page_to_sign(scored):
    result = scored[0]
    bare = {"warnings": (), "scans": (), "mean_images": {}}
    good, other = (group.model_copy(update=bare) for group in result.groups)
    groups = (good, other.model_copy(update={"targets": (), "curves": {}}))
    banner, advice = drawn(result.model_copy(update={"groups": groups})).blocks[1:3]
    assert banner == Banner("Scored, with cautions.", "caution")
    assert isinstance(advice, Text) and f"{other.name} could not be scored" in advice.text


def test_a_proposed_layout_is_drawn_on_the_painted_targets():
    volume, pose = painted.paint(LAYOUT, texture=0, noise=3, clustered=True)
    result = propose_layout(volume, roi_mm=12)
    report = drawn(result)
    (axes,) = report.panels("Green: targets")
    backgrounds, targets, landmarks = lines(axes)
    same(centres(targets), pose.apply(LAYOUT.targets_mm)[:, :2], atol=0.2)
    same(centres(backgrounds), result.layout.backgrounds_mm[:, :2])
    same(np.sort(landmarks), np.sort(pose.apply(LAYOUT.landmarks_mm)[:, :2].T), atol=0.4)
    labels = {text.get_text(): text.get_position()[0] for text in axes.texts}
    same([labels[target.name] for target in result.layout.targets], centres(targets)[:, 0], atol=0.01)
    assert not report.field_names()


def test_a_trend_shows_each_result_its_verdict_the_baseline_and_the_limits(tmp_path):
    names = ("layout_name", "layout_fingerprint", "observer_name", "observer_fingerprint")
    values = {2020: 4.0, 2021: 4.1, 2022: 2.9, 2023: 5.2, 2024: 3.2, 2025: 2.4}
    for year, value in values.items():
        group = {
            **dict.fromkeys(("name", "system", "protocol"), "Acme"),
            "mas": 100,
            "software": "2" if year > 2021 else "1",
            "acquired": f"{year}-03-01T09:00:00",
            "simulated": True,
            "scans_scored": 12,
            "digest": str(year),
            "thresholds": {"mass": None},
            "separations": {"mass": {"value": value, "standard_error": 0.1, "scans": 12}},
        }
        result = {"format_version": 1, **dict.fromkeys(names, "ours"), "groups": [group]}
        (tmp_path / f"{year}.json").write_text(json.dumps(result))
    limits = '[[limits]]\nmetric = "mass"\n'
    (tmp_path / "limits.toml").write_text(f'{limits}min = 2.5\n{limits}fall = 0.25\nlevel = "warning"')
    results = sorted(tmp_path.glob("*.json"))
    history = update_history(tmp_path / "qc.sqlite", results, limits=tmp_path / "limits.toml")
    report, days = drawn(history), {year: date2num(date(year, 3, 1)) for year in values}
    (axes,) = report.panels("baseline")
    marks = labelled(axes)
    verdicts = "baseline", "within chance", "beyond warning", "better", "worse", "beyond failure"
    for year, verdict in zip(values, verdicts, strict=True):
        same(marks[verdict].ravel(), [days[year], values[year]])
    same([lines(axes)[0][1, 0], marks["failure limit"][1, 0], marks["warning limit"][1, 0]], [4, 2.5, 3])
    assert marks["new software"][0, 0] == days[2022]
    for year, ((day, low), (_, high)) in zip(
        list(values)[1:], axes.collections[0].get_segments(), strict=True
    ):
        assert (day, low < values[year] < high) == (days[year], year == 2021)
        # At least two standard errors of a difference, either side of the baseline.
        assert (low + high) / 2 == pytest.approx(4) and 2 < (high - 4) / (0.1 * 2**0.5) < 4
    assert not report.field_names()
