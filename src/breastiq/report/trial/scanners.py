"""The parts of a trial's report that only a study with scanners has."""

from matplotlib.axes import Axes

from breastiq.base.rows import Name, Row, heading
from breastiq.report.page import Block, Heading, Picture, TableBlock, Text
from breastiq.report.style import PAGE_WIDTH_IN, figure, picture, plot_estimates, short
from breastiq.trial.result import SettingSweep, TrialResult
from breastiq.trial.scanners import value_text

_MOST_PANELS, _MOST_LINES = 4, 8


def published(result: TrialResult) -> list[Block]:
    if not (other := result.study.published):
        return []
    rows: list[Row] = [
        {
            "AUC": one.name,
            "published": f"{one.published:g}"
            + (f" (SE {one.standard_error:g})" if one.standard_error else ""),
            "here": format(one.ours, ".3f"),
            "gap": f"{one.gap:+.3f}",
        }
        for one in result.published
    ]
    caption = f"{other.source} Those here are of {result.study.observers[0].name}."
    page: list[Block] = [Heading("Beside the published trial"), TableBlock(rows, caption)]
    if other.differences:
        page += [Heading("How the method differs", 3), *map(Text, other.differences)]
    return page


def sweeps(result: TrialResult) -> list[Block]:
    first = [one for one in result.sweeps if one.observer == result.study.observers[0].name]
    if not first:
        return []
    return [
        Heading("Sweeps"),
        *(
            _sweep([one for one in first if one.setting == name])
            for name in dict.fromkeys(s.setting for s in first)
        ),
        TableBlock(
            result.sweep_rows(),
            "The best range holds the values whose d' these cases cannot tell from the best one's. The best "
            "was picked on the test cases, so its own d' is a little optimistic.",
        ),
    ]


def _sweep(lines: list[SettingSweep]) -> Picture:
    lesions = list(dict.fromkeys(line.lesion for line in lines))[:_MOST_PANELS]
    canvas, panels = figure(1, len(lesions), width_in=min(PAGE_WIDTH_IN, 5.5 * len(lesions)))
    for axes, lesion in zip(panels, lesions, strict=True):
        for line in [line for line in lines if line.lesion == lesion][:_MOST_LINES]:
            _line(axes, line)
        axes.set(title=short(lesion, 40), xlabel=heading(lines[0].setting), ylabel="d'")
        axes.legend(frameon=False, fontsize=8)
    return picture(
        canvas, f"The d' of {lines[0].observer} against {lines[0].setting}. Rings mark the best range."
    )


def _line(axes: Axes, line: SettingSweep) -> None:
    points = list(zip(line.values, line.d_prime, strict=True))
    numbers = not any(isinstance(value, str) for value in line.values)
    points = sorted(points, key=lambda point: point[0]) if numbers else points
    x = [value if numbers else value_text(value) for value, _ in points]
    label = short(line.name.removeprefix(f"{line.lesion}, "), 45)
    plot_estimates(axes, x, [d_prime for _, d_prime in points], fmt="o-", label=label)
    best = [(at, d.value) for at, (value, d) in zip(x, points, strict=True) if value in line.best_range]
    axes.plot(*zip(*best, strict=True), "o", markersize=11, markerfacecolor="none", color="0.2")


def searches(result: TrialResult) -> list[Block]:
    rows: list[Row] = [
        {
            "condition": condition.name,
            "observer": name,
            "AUC": score.auc,
            "localised": score.localised,
            "LROC area": score.lroc,
        }
        for condition in result.conditions
        for name, score in condition.observers.items()
        if score.lroc
    ]
    caption = f"A lesion is localised if the search stops within {result.study.hit_mm:g} mm of it."
    return [Heading("Finding the place"), TableBlock(rows, caption)] if rows else []


def classes(result: TrialResult) -> list[Block]:
    if not result.study.scanners:
        return []
    observer, first = result.study.observers[0].name, result.conditions[0].classes
    doses: dict[str, Row] = {
        f"{c.scanner} {c.dose}": {"scanner": c.scanner, "mean, mGy": c.mean_glandular_mgy}
        | {Name(own.name): f"{own.mean_glandular_mgy:.2f} mGy, {own.mas:.3g} mAs" for own in c.classes}
        for c in result.conditions
    }
    page: list[Block] = [Heading("Breasts and doses")]
    if len(first) > 1:
        counts = ", ".join(f"{own.name} {own.present} and {own.absent}" for own in first)
        rows: list[Row] = [
            {"condition": c.name}
            | {Name(own.name): own.observers[observer].auc if own.observers else None for own in c.classes}
            for c in result.conditions
        ]
        page += [
            Text(f"Test cases with and without the lesion: {counts}."),
            TableBlock(
                rows, f"The AUC of {observer}, trained on all classes, in each that has enough cases."
            ),
        ]
    return [*page, TableBlock(list(doses.values()), "Mean glandular doses, by photon transport.")]
