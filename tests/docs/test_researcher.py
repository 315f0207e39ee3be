from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def follow(follow, blocks):
    """First save each TOML block under the name in its first line."""

    def run(page):
        for language, block in blocks(page):
            if language == "toml":
                Path(block.splitlines()[0].removeprefix("# ")).write_text(block, encoding="utf-8")
        return follow(page)

    return run


def test_the_walk_through_and_the_detectability_page(follow, cli):
    result = follow("start/researcher.md")
    assert result("observed")["d_prime"]["value"] == pytest.approx(2.7, abs=0.3)
    assert any("4 groups" in warning for warning in result("observed")["warnings"])
    change = result("compared")["versus"]["difference"]
    assert all(change[figure]["high"] < 0 for figure in ("pc", "auc", "d_prime"))
    flat, deep = result("trial")["conditions"]
    assert [flat["mean_glandular_mgy"], deep["mean_glandular_mgy"]] == pytest.approx([1.5, 1.5])
    assert [flat["beta"]["value"], deep["beta"]["value"]] == pytest.approx([3, 1], abs=0.4)
    gain = result("trial")["comparisons"][0]["observers"]["auto"]["auc"]
    assert gain["value"] == pytest.approx(0.05, abs=0.025)

    result = follow("detectability.md")
    assert result("detected")["pc"]["low"] > 0.25
    assert result("spectrum")["beta"]["value"] == pytest.approx(3, abs=0.4)
    searched = cli("observe", "filtered", "--settings", "observer.toml", "--json").json
    assert (searched["observer"]["search"]["radius"], searched["groups"]) == (1.7, 4)


def test_the_trials_page(follow):
    result = follow("trials.md")
    conditions = result("pilot")["conditions"]
    assert [one["modality"] for one in conditions] == ["mammography", "mammography", "tomosynthesis"]
    assert [one["mean_glandular_mgy"] for one in conditions] == pytest.approx([2] * 3)
    assert [one["setting"] for one in result("pilot")["sweeps"]] == ["kv"]
    assert "Sweeps" in Path("pilot/report.html").read_text(encoding="utf-8")
    plain, median = result("denoised")["conditions"]
    assert median["beta"]["value"] != plain["beta"]["value"]


def test_the_tomography_page(follow, capsys):
    result = follow("tomography.md")
    assert float(capsys.readouterr().out) == pytest.approx(0.02, rel=0.01)
    assert result("fbp")["misfit"] < 0.05
    # The middle 10 mm of each, in voxels of 0.2028 and 0.16 mm.
    found = np.load("fbp/volume.npy")[50:100, 50:100, 50:100].mean()
    assert found == pytest.approx(np.load("scan/anatomy.npy")[32:96, 32:96, 32:96].mean(), rel=0.01)
