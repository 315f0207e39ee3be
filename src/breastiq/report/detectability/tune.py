"""The report of an observer fitted to human scores."""

from breastiq.base.rows import heading
from breastiq.detectability.observation.tuning import Tuning
from breastiq.report.page import Banner, Block, Heading, TableBlock, Text
from breastiq.report.style import COLOURS, figure, picture


def blocks(result: Tuning) -> list[Block]:
    best = ", ".join(f"{heading(name)} = {value:g}" for name, value in result.parameters.items())
    canvas, (match, errors) = figure(1, 2, height_in=3.8)
    human, model, left_out = zip(
        *((one.human, one.model, one.left_out) for one in result.conditions), strict=True
    )
    match.axline((human[0], human[0]), slope=1, color=COLOURS[-1], linewidth=1)
    match.plot(human, model, "o", label="fitted")
    match.plot(human, left_out, "x", label="left out of the fit")
    match.set(xlabel="readers' proportion correct", ylabel="observer's proportion correct")
    match.legend(frameon=False)
    name = next(iter(result.parameters))
    errors.plot([one[name] for one in result.candidates], [one["rmse"] for one in result.candidates], ".")
    errors.axvline(result.parameters[name], color=COLOURS[1], linewidth=1)
    errors.set(xlabel=heading(name), ylabel="RMSE", ylim=(0, None))
    return [
        Heading("An observer fitted to human scores", 1),
        Banner(f"{best}. The error on a condition left out of the fit is {result.left_out_rmse:.3f} (RMSE)."),
        *[Text("The regions are simulated.")] * result.simulated,
        TableBlock([{**row, "figure": heading(str(row["figure"]))} for row in result.summary()]),
        picture(canvas, "The observer against the readers, and the error of each setting tried."),
        TableBlock(result.tables()["conditions"], "Proportion correct by condition."),
    ]
