"""Which report each kind of result has, and showing or writing it."""

import re
from dataclasses import dataclass, field
from html import escape
from importlib import import_module
from pathlib import Path

from breastiq.base.options import File
from breastiq.base.outputs import RESULT, writing
from breastiq.base.progress import announce
from breastiq.base.results import Result
from breastiq.report.page import Block, Heading, TableBlock, render

# The module here whose `blocks(result)` draws each class of result. By name, so that only that one loads.
_MODULES = {
    "Agreement": "agreement",
    "BlurCheck": "blur.check",
    "BlurReadings": "reading",
    "ChoiceResults": "reading",
    "Detectability": "detectability.observe",
    "DoseResult": "dose",
    "InsertResult": "detectability.insert",
    "PhantomDesign": "phantom.design",
    "PhantomHistory": "phantom.history",
    "PhantomScore": "phantom.score",
    "ProposedLayout": "phantom.layout",
    "ReconstructedVolume": "reconstruction",
    "RocResult": "roc",
    "QcHistory": "qc.history",
    "QcResult": "qc.measure",
    "SeverityFit": "blur.fit",
    "SpectrumResult": "detectability.spectrum",
    "StudyProgress": "reading",
    "TrialResult": "trial.run",
    "Tuning": "detectability.tune",
}
# The others' report is their summary.
_TITLES = {
    "CtFiles": "Simulated CT scan",
    "Inventory": "Image files",
    "NewStudy": "New reader study",
    "QcFiles": "Simulated test objects",
    "SimulatedViews": "Simulated mammograms",
    "WrittenStudy": "Simulated phantom scans",
}


def report_name(result: Result) -> str:
    """Stored records of files name a kind of result by this."""
    return _MODULES.get(type(result).__name__, type(result).__name__)


def result_page(result: Result) -> str:
    """The text of a result's `report.html`. One that was reopened from JSON has no figures."""
    announce("Drawing the report")
    if result.reopened or type(result).__name__ not in _MODULES:
        return summary_page(result)
    return render(report_blocks(result), result=result)


def report_blocks(result: Result) -> list[Block]:
    return import_module(f"breastiq.report.{_MODULES[type(result).__name__]}").blocks(result)


def summary_page(result: Result) -> str:
    kind = type(result).__name__
    title = _TITLES.get(kind) or re.sub("(?<=[a-z])[A-Z]", lambda letter: f" {letter[0].lower()}", kind)
    return render([Heading(title, 1), TableBlock(result.summary())], result=result)


def write_result(result: Result, folder: File, *, overwrite: bool = False) -> list[str]:
    """Write result.json, the tables and report.html. Returns warnings of other files that lie beside them."""
    stored = Path(folder, RESULT)
    again = stored.is_file() and stored.read_bytes() == result.model_dump_json(indent=2).encode()
    with writing(folder, overwrite=overwrite or (again and not result.reopened)) as output:
        output.claim_result()
        return output.commit(result)


@dataclass(frozen=True)
class NotebookReport:
    """A report, as a notebook displays it."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        # A frame keeps the report's style and the notebook's apart.
        style = "width: 100%; height: 80vh; border: 0; background: white"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def show(result: Result) -> NotebookReport:
    """A result's whole report, to end a notebook's cell with."""
    return NotebookReport(result_page(result))
