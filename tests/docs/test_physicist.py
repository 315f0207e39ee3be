import re
from pathlib import Path

import pytest

from breastiq.history.limits import load_limits
from breastiq.physics import System, load_system

DOCS = Path(__file__).parents[2] / "docs"


def toml_example(page):
    return re.search(r"```toml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_walk_through_and_the_pages_that_continue_it(follow):
    result = follow("start/physicist.md")
    first, (second,) = (result(week)["measurements"] for week in ("week-1", "week-2"))
    assert [one["test"] for one in first] == ["acr", "iaea"]
    assert second["metrics"]["bad_lines"]["value"] == 1
    signal = second["metrics"]["mean"]["value"] / first[1]["metrics"]["mean"]["value"]
    assert signal == pytest.approx(0.9, abs=0.005)
    assert list(result("units")["units"].values()) == ["failed"]

    assert round(result("dose")["exposures"][0]["mean_glandular_mgy"]["value"], 1) == 1.2

    (march,) = result("march-scores")["groups"]
    assert [scan["status"] for scan in march["scans"]] == ["scored"] * 12
    assert march["thresholds"]["mass"] is None
    (series,) = result("trend")["series"]
    june = series["entries"][-1]
    assert (june["verdict"], june["cause"]) == ("worse", "noise")
    assert june["changes"]["mass"]["direction"] == "within chance"

    for page in ("phantom.md", "history.md", "dose.md"):
        follow(page)
    (measured,) = result("scores")["groups"]
    threshold = march["thresholds"]["calcifications"]
    assert threshold["low"] < measured["thresholds"]["calcifications"]["value"] < threshold["high"]
    assert len(result("doses")["exposures"]) == 2


def test_the_example_of_limits_loads(tmp_path):
    (path := tmp_path / "limits.toml").write_text(toml_example("history.md"), encoding="utf-8")
    limits = load_limits(path)
    assert [limit.level for limit in limits.limits] == ["failure", "warning"]
    assert limits.schedule[0].every_days == 365


def test_the_example_of_a_system_loads(tmp_path):
    (path := tmp_path / "system.toml").write_text(toml_example("dose.md"), encoding="utf-8")
    assert load_system(path, "mammography").grid_ratio == 5
    assert load_system(path, "tomosynthesis").views == 25


def test_the_manual_names_every_physical_setting_of_a_system():
    named = set(re.findall(r"\w+", (DOCS / "dose.md").read_text(encoding="utf-8")))
    assert System.model_fields.keys() - named <= {"format_version", "manufacturer", "model"}
