"""The manual's examples are run from the pages themselves."""

import json
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
# These never return, so a page's test starts them itself, on free ports.
SERVERS = ("serve", "read serve")


@pytest.fixture
def blocks():
    """A page's fenced blocks in order, each as (language, text)."""
    fence = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return lambda page: fence.findall((DOCS / page).read_text(encoding="utf-8"))


@pytest.fixture
def follow(blocks, cli, tmp_path, monkeypatch, painted_once):
    """Run a page's commands and Python in order, and give a reader of the results."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {}
        for language, block in blocks(page):
            if language == "python":
                exec(block, names)
            for line in re.findall(r"^(?:\$ )?breastiq (.*)", block.replace("\\\n", " "), re.MULTILINE):
                if not line.startswith(SERVERS):
                    done = cli(*shlex.split(line, comments=True))
                    assert done.code == 0, f"{line}: {done.err}"
        return lambda folder: json.loads(Path(folder, "result.json").read_text(encoding="utf-8"))

    return run
