"""The manual's examples are run from the pages themselves."""

import json
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Run a page's commands and Python in order, and give a reader of the results."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        text, names = (DOCS / page).read_text(encoding="utf-8"), {}
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if language == "python":
                exec(block, names)
            for line in re.findall(r"^(?:\$ )?breastiq (.*)", block, re.MULTILINE):
                done = cli(*shlex.split(line, comments=True))
                assert done.code == 0, f"{line}: {done.err}"
        return lambda folder: json.loads(Path(folder, "result.json").read_text(encoding="utf-8"))

    return run
