"""The report of a forced-choice study."""

from breastiq.base.rows import Name, Row
from breastiq.reading.choice.results import ChoiceResults
from breastiq.report.page import Banner, Block, Heading, Picture, TableBlock, Text
from breastiq.report.style import COLOURS, figure, picture, plot_readers, short

_MOST_ROWS = 30


def blocks(result: ChoiceResults) -> list[Block]:
    readers = list(dict.fromkeys(score.reader for c in result.conditions for score in c.readers))
    task = f"{result.alternatives}-AFC" if result.alternatives else "forced-choice"
    page: list[Block] = [
        Heading("Reader study", 1),
        Banner(f"Readers: {len(readers)}. Test trials: {sum(c.trials for c in result.conditions)}, {task}."),
        *[Text("The images in this study are simulated.")] * result.simulated,
        _pc_picture(result),
        TableBlock(
            result.summary(),
            "The 95% interval counts readers and cases. Petrov's standard error (reader SEM) counts only "
            "readers, and Han's bootstrap only trials.",
        ),
    ]
    if result.comparisons:
        clearest = sorted(result.comparisons, key=lambda comparison: comparison.p)[:_MOST_ROWS]
        caption = f"Second less first: the clearest {len(clearest)} of {len(result.comparisons)}. "
        page += [
            Heading("Paired comparisons"),
            TableBlock([dict(one) for one in clearest], f"{caption}Holm's p allows for them all."),
        ]
    by_reader = [
        {
            "condition": c.condition,
            **{Name(score.reader): f"{score.correct}/{score.trials}" for score in c.readers},
        }
        for c in result.conditions
    ]
    page += [Heading("Readers"), TableBlock(by_reader, "Right answers of each reader.")]
    if result.position_bias:
        rows: list[Row] = [
            {
                "reader": bias.reader,
                **{f"position {n}": count for n, count in enumerate(bias.chosen_wrongly, 1)},
                "p": bias.p,
                "p_holm": bias.p_holm,
            }
            for bias in result.position_bias
        ]
        page += [
            Heading("Position bias"),
            TableBlock(rows, "Wrong answers by position. Without bias they fall evenly."),
        ]
    return page


def _pc_picture(result: ChoiceResults) -> Picture:
    count = len(result.conditions)
    canvas, (axes,) = figure(height_in=1.0 + 0.36 * count)
    for row, condition in enumerate(result.conditions):
        plot_readers(axes, row, condition.pc, [score.pc for score in condition.readers], COLOURS[0])
    if result.alternatives:
        axes.axvline(1 / result.alternatives, color="0.5", linestyle=":")
    axes.set_yticks(range(count), [short(c.condition, 60) for c in result.conditions])
    axes.set(xlabel="proportion correct", xlim=(None, 1.01), ylim=(count - 0.4, -0.5))
    axes.grid(axis="x", color="0.92")
    chance = " The dotted line is chance." if result.alternatives else ""
    return picture(canvas, f"All readers with the 95% interval, and each reader faintly.{chance}")
