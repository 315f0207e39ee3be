import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_the_researcher(follow, cli):
    assert cli("simulate", "exam", "--out", "mammograms").code == 0
    result = follow("detectability.md")
    assert result("observed")["pc"]["low"] > 0.25
    assert result("spectrum")["beta"]["value"] == pytest.approx(3, abs=0.3)


def test_the_question_of_which_modality(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = (DOCS / "trials.md").read_text(encoding="utf-8").partition("## Which modality")[2]
    study, console = re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:2]
    Path("modalities.toml").write_text(study, encoding="utf-8")
    command = console.splitlines()[0].removeprefix("$ breastiq ").split()
    result = cli(*command, "--scale", 0.02, "--json").json
    assert len(study.splitlines()) < 40
    assert len({(one["modality"], one["lesion_kind"]) for one in result["conditions"]}) == 6
    assert [one["mean_glandular_mgy"] for one in result["conditions"]] == pytest.approx([2] * 12)
    assert [one["setting"] for one in result["sweeps"]] == ["kv", "arc_deg"] * 2
    assert "Sweeps" in Path("modalities/report.html").read_text(encoding="utf-8")


def test_the_researchers_own_trial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = (DOCS / "trials.md").read_text(encoding="utf-8").partition("## Your own study")[2]
    study, script, console = re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:3]
    Path("study.toml").write_text(study, encoding="utf-8")
    Path("mine.py").write_text(script, encoding="utf-8")
    command = console.splitlines()[0].removeprefix("$ breastiq ").split()
    low, low_smoothed, high, _ = cli(*command, "--scale", 0.2, "--json").json["conditions"]
    assert low_smoothed["beta"]["low"] > low["beta"]["high"]
    assert high["observers"]["npwe"]["pc"]["value"] > low["observers"]["npwe"]["pc"]["value"]
