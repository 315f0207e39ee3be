"""The figures of `blur`, against the motion that was simulated and the fit's own numbers."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.figures import drawn, error_bars, labelled, lines, pixel_centres, pixels, same

from breastiq import check_blur, write_exams
from breastiq.blur import SeverityFit
from breastiq.report.blur.overlay import magnitude_jpeg, overlay_jpeg, stroke_ends

RELEASED = Path(__file__).parents[1] / "released/0.1.0/results"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    breast = {"pixel_mm": 0.1, "field_mm": (120, 70), "width_mm": 110, "depth_mm": 65}
    write_exams(folder, blur="L-CC", motion_mm=1, direction_deg=90, **breast)
    result = check_blur([folder / "L-CC.dcm", folder / "R-CC.dcm"])
    pairs = zip(result.exams[0].views, result.pictured[0], strict=True)
    return result, {view.label: (analysis, view) for view, analysis in pairs}


def test_the_spectra_show_the_power_that_motion_takes_and_its_direction(checked):
    result, views = checked
    report = drawn(result)
    radial, *planes = report.panels("Wiener spectra")
    for label, (frequency, power) in labelled(radial).items():
        analysis = views[label][0]
        rings = np.isin(analysis.frequency, frequency)
        tiles = np.exp(analysis.log_spectra.astype(float))
        scaled = tiles[:, rings] / tiles[:, [np.abs(analysis.frequency - 4).argmin()]]
        same(power, np.log10(scaled.mean(axis=0)), atol=0.05)
    moved, still = (np.interp(1, *labelled(radial)[label]) for label in ("L-CC", "R-CC"))
    assert moved < still - 0.1
    same(radial.patches[0].get_bbox().intervalx, result.settings["band_per_mm"])
    (plane,) = [axes for axes in planes if axes.get_title() == "L-CC"]
    same(pixels(plane), views["L-CC"][0].by_direction)
    # Motion of 1 mm down the image leaves no tissue at 1 cycle/mm down it, and all of it across.
    down, across = ([np.abs(centres - at).argmin() for at in (0, 1)] for centres in pixel_centres(plane))
    assert pixels(plane)[down[0], across[1]] > pixels(plane)[down[1], across[0]] + 1
    assert not report.field_names()


@pytest.mark.parametrize(
    ("place", "colour"), [(0.001, (255, 225, 60)), (0.5, (255, 120, 0)), (1, (220, 0, 60))]
)
def test_the_overlays_have_the_colours_of_their_keys(checked, place, colour):
    analysis, view = checked[1]["L-CC"]
    analysis = analysis.model_copy(update={"thumbnail": (analysis.thumbnail > 0) * np.uint8(100)})
    heatmap = view.heatmap.copy()
    heatmap[:, 2] = 0.3 + place * 1.7
    for jpeg in (
        overlay_jpeg(analysis, view.model_copy(update={"heatmap": heatmap})),
        magnitude_jpeg(analysis, np.full(len(analysis.origins), place)),
    ):
        shown = np.reshape(Image.open(io.BytesIO(jpeg)), (-1, 3)).astype(int)
        same(np.median(shown[shown[:, 0] > 150], axis=0), np.add(colour, 100) / 2, atol=4)


def test_a_stroke_lies_along_the_motion_in_millimetres():
    same(stroke_ends(50, 20, 45, 2 * 2**0.5, (0.1, 0.2)), [15, 40, 25, 60])


def test_the_fit_shows_each_view_each_area_and_each_band():
    result = SeverityFit.model_validate_json((RELEASED / "blur-fit.json").read_bytes())
    report, paper = drawn(result), result.paper
    severity, retake = np.transpose([(view.severity, view.retake) for view in result.views])
    series = [(paper.fitted, np.array(paper.fitted_sd)), (result.saved.left_out, 0)]
    for axes, (scores, sd) in zip(report.panels("Figure 3a"), series, strict=True):
        for called, (at, bars) in enumerate(error_bars(axes)):
            same(at, severity[retake == called])
            same(bars, np.transpose([scores, np.subtract(scores, sd), np.add(scores, sd)])[retake == called])
        assert [one.get_label() for one in axes.containers] == ["no retake called", "retake called"]

    areas, bands, _ = report.panels("Figure 3b")
    medians = [line.get_ydata()[0] for line in areas.lines[5::7]]
    for category, median in enumerate(medians, 1):
        own = [view.predictors["area_fraction"] for view in result.views if view.area_category == category]
        same(median, np.median(own) if own else np.nan)
    assert len(medians) == 3
    (squares,) = bands.collections
    expected = [(band.low_per_mm, band.high_per_mm, band.r_squared) for band in result.bands]
    same(np.column_stack([squares.get_offsets(), squares.get_array()]), expected)
    same(lines(bands)[0].ravel(), paper.band_per_mm)
    assert not report.field_names()
