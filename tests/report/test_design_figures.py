"""The figures of `phantom design`, against the result's own numbers."""

import numpy as np
import pytest
from support import design_scans as scans
from support.figures import drawn, error_bars, labelled, lines, pixels, same, ticks, triples

from breastiq.phantom import DesignSettings, SimulatedReader, design_from_groups


@pytest.fixture(scope="module")
def design():
    groups = [scans.group(scans.records(16)), scans.group(scans.records(8, seed=1, contrast=0.1, mas=50.0))]
    settings = DesignSettings(grid=scans.SMALL_GRID, reading_scans=4)
    return design_from_groups(groups, scans.layout(), humans=SimulatedReader(), settings=settings)


@pytest.fixture(scope="module")
def report(design):
    return drawn(design)


def assert_against_readers(axes, series, level, scores):
    at, bars = error_bars(axes)[series]
    same(at, level.human)
    same(bars, triples(scores))
    same(np.diff(error_bars(axes, "x")[series][1][:, 1:]).ravel() / 2, level.human_se)


def test_the_channels(design, report):
    for axes, family in zip(report.panels("Figure 6"), design.tuning.families, strict=True):
        assert_against_readers(axes, 0, design.reference, family.pc)
        assert axes.get_title().startswith(family.name)
    for axes, curve in zip(report.panels("Figure 7")[:-1], design.tuning.curves, strict=True):
        *targets, held = lines(axes)
        same(targets, [[curve.values, pc] for pc in np.transpose(curve.pc)])
        assert held[0, 0] == curve.held
    assert not report.field_names()


def test_without_readers_the_channels_are_drawn_against_diameter(design):
    families = [family.model_copy(update={"match": None}) for family in design.tuning.families]
    alone = dict.fromkeys(("signals", "training", "bias", "reproducibility", "doses"), ())
    tuning = design.tuning.model_copy(update={"families": families})
    panels = drawn(design.model_copy(update=alone | {"tuning": tuning})).panels("Figure 6")
    for axes, family in zip(panels, families, strict=True):
        same(np.column_stack(error_bars(axes)[0]), np.column_stack([scans.DIAMETERS, triples(family.pc)]))


def test_the_signals(design, report):
    for axes in report.panels("Figure 5"):
        same(pixels(axes), design.signal_images[axes.get_title()])
    (axes,) = report.panels("Figure 8")
    bars = sorted((bar.get_center()[0], bar.get_height()) for bar in axes.patches)
    heights = np.reshape(bars, (-1, len(design.targets), 2))[..., 1]
    places = ticks(axes.xaxis)
    same(heights[places["simulated readers"]], design.reference.human)
    for signal in design.signals:
        place = places[signal.name.replace("-", " ")]
        ends = [own[at.round() == place, 1:][0] for at, own in error_bars(axes)]
        same(np.column_stack([heights[place], ends]), triples(signal.pc))
    assert lines(axes)[0][1, 0] == 0.25


def test_the_training_and_its_bias(design, report):
    for figure, studies in (
        ("Figure 9", [(one.signal, one.scans, one.courses) for one in design.training]),
        ("Figure 10", [(one.dose, range(one.scans + 1), one.courses) for one in design.bias]),
    ):
        panels = report.panels(figure)
        assert [axes.get_title() for axes in panels] == [target.name for target in design.targets]
        for index, (name, steps, courses) in enumerate(studies):
            for axes, course in zip(panels, courses, strict=True):
                same(labelled(axes)[name], [steps, course.pc])
                same(axes.patches[index].get_bbox().intervaly, [course.band.low, course.band.high])
                assert lines(axes)[2 * index + 1][0, 0] == course.limit


def test_the_repeats(design, report):
    for axes, side in zip(report.panels("Figure 11"), ("model", "human"), strict=True):
        for repeats, dots, (_, bars) in zip(
            design.reproducibility, lines(axes), error_bars(axes), strict=True
        ):
            scores = getattr(repeats, side)
            same(dots[1], scores)
            same(bars[0], np.mean(scores) + np.std(scores, ddof=1) * np.array([0, -1, 1]))


def test_the_doses(design, report):
    against, by_dose = report.panels("Figure 12")
    for index, level in enumerate(design.doses):
        assert_against_readers(against, index, level, level.pc)
        place = ticks(by_dose.xaxis)[level.dose]
        same([bars[at.round() == place][0] for at, bars in error_bars(by_dose)], triples(level.pc))
        same([y[place] for _, y in lines(by_dose)], level.human)
