"""`breastiq agreement`."""

from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from breastiq.cli.common import AsJson, Out, Overwrite, Sheet, deliver
from breastiq.reading.agreement import measure_agreement


def command(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="CSV or XLSX, wide or long, gaps allowed.")],
    case: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The column that names cases. May be repeated.")
    ] = None,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", help="A long table's score column.")] = None,
    scale: Annotated[
        str | None, typer.Option(metavar="continuous|ordinal|nominal", help="Default: from the scores.")
    ] = None,
    order: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Grades written as words, from lowest to highest.")
    ] = None,
    sheet: Sheet = None,
    out: Out = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure agreement. Rows are cases and columns are readers, or each row is one reader's score."""
    grades = order.split(",") if order else ()
    found = deliver(
        lambda: measure_agreement(
            table, case=case or (), score=score, scale=scale, order=grades, sheet=sheet
        ),
        out=out,
        as_json=as_json,
        overwrite=overwrite,
    )
    typer.echo(f"Readers: {shorten(', '.join(map(repr, found.readers)), 300)}", err=True)
