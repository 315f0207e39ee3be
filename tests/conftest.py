import gc
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from breastiq.cli.main import COMMANDS, main
from breastiq.cli.process import tune_memory

tune_memory()
# Photon transport is cached beside pytest's own cache, not in the user's.
os.environ.setdefault("BREASTIQ_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "physics"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real mammograms (`mammograms/`) and other software's outputs (`reference/`)."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BREASTIQ_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set BREASTIQ_REFERENCE_DATA")
    return folder


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("info", folder, "--json").json`.

    Every option that a message advises must be one of this command's.
    """

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        done = Run(stopped.value.code or 0, *capsys.readouterr())
        advice = re.sub("`.*?`", "", done.err) if "Usage:" not in done.err else ""
        if named := set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b", advice)):
            words = arguments[: 1 if arguments[0] in COMMANDS else 2]
            assert named <= set(re.findall(r"--[a-z-]+", run(*words, "--help").out)), done.err
        return done

    return run


@pytest.fixture(scope="module")
def painted_once():
    """A module's first report of each kind is painted. The figures of later ones are built and left blank."""
    from support.figures import no_painter

    from breastiq.report import catalogue, style

    seen, blocks = set(), catalogue.report_blocks

    def report_blocks(result):
        with pytest.MonkeyPatch.context() as blank:
            if type(result) in seen:
                blank.setattr(style, "FigureCanvasAgg", no_painter)
                blank.setattr(style, "_texts", lambda canvas: [])
            seen.add(type(result))
            return blocks(result)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "report_blocks", report_blocks)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting imports never dies, and sweeping it again and again is a third of that time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("BREASTIQ_FORBID_SKIPS"):
        report.outcome = "failed"
    return report
