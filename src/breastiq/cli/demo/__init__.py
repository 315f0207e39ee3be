"""`breastiq demo`. Each module here draws one section: `section(folder)` runs a job on simulated input."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from breastiq.base.files import claim_folder, write_text
from breastiq.base.progress import track
from breastiq.cli.common import Overwrite
from breastiq.cli.terminal import showing_progress
from breastiq.report.page import Banner, Block, Heading, render

SECTIONS = ("detectability", "blur", "trial", "phantom", "design", "reading")


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html.")] = Path("demo"),
    overwrite: Overwrite = False,
) -> None:
    """Run each job on simulated input, and write one report."""
    claim_folder(out, overwrite=overwrite, names=("report.html",))
    blocks: list[Block] = [
        Heading("breastiq demo", 1),
        Banner("Every image and every reader on this page is simulated."),
    ]
    with showing_progress():
        for name in track(SECTIONS, "Demo"):
            with TemporaryDirectory() as scratch:
                blocks += map(_one_level_down, import_module(f"{__name__}.{name}").section(Path(scratch)))
    write_text(out / "report.html", render(blocks))
    typer.echo(f"Report: {out / 'report.html'}")


def _one_level_down(block: Block) -> Block:
    """Each section is written as a page of its own."""
    return Heading(block.text, 2 if block.level == 1 else 3) if isinstance(block, Heading) else block
