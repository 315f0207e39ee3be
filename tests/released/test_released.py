import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest
from released.compare import differences
from released.contents import READINGS

from breastiq.server.hosting import running

RELEASE = Path(__file__).parent / "0.1.0"


@pytest.fixture(autouse=True)
def servers_on_a_thread(cli, capsys, monkeypatch):
    """A process for each would take longer to start than all the rest takes to run."""

    @contextmanager
    def started(words):
        listening, done = Event(), Event()

        def run(app, site):
            with running(app, site):
                listening.set()
                done.wait()

        monkeypatch.setattr("breastiq.cli.commands._run_as_service", lambda: None)
        for module in ("node.service", "reading.app"):
            monkeypatch.setattr(f"breastiq.server.{module}.run", run)
        with ThreadPoolExecutor(1) as pool:
            (command := pool.submit(cli, *words)).add_done_callback(lambda _: listening.set())
            try:
                listening.wait()
                assert not command.done(), command.result().err
                yield capsys.readouterr().out
            finally:
                done.set()

    monkeypatch.setattr("released.contents.started", started)


@pytest.mark.parametrize("read", READINGS, ids=lambda read: read.__name__)
def test_what_the_release_stored_opens_whole(read, tmp_path, cli):
    recorded = json.loads((RELEASE / "contents" / f"{read.__name__}.json").read_text("utf-8"))
    found = json.loads(json.dumps(read(shutil.copytree(RELEASE, tmp_path / "copy"), cli)))
    assert differences(recorded, found, tolerance=1e-9) == []


def test_no_recorded_content_goes_unread():
    assert {path.stem for path in RELEASE.glob("contents/*")} == {read.__name__ for read in READINGS}
