"""The screening unit's pages, and those that every user shares."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support.node import SMALL, local_node, settled_exams

from breastiq import write_exams
from breastiq.base.rows import write_csv
from breastiq.blur import BlurSettings
from breastiq.images import load_response
from breastiq.server.node.settings import NodeSettings
from breastiq.simulation.exam.views import ExamSettings


def test_the_walk_through(follow, blocks):
    result = follow("start/screening.md")
    views = result("checked")["exams"][0]["views"]
    (blurred,) = [view for view in views if view["verdict"] != "sharp"]
    assert (blurred["file"], blurred["verdict"], len(views)) == ("L-CC.dcm", "blurred", 4)
    assert [blurred["motion_mm"], blurred["area_fraction"]] == pytest.approx([0.7, 0.33], abs=0.1)
    (moved,) = result("moved")["exams"][0]["views"]
    assert [moved["motion_mm"], moved["direction_deg"]] == pytest.approx([0.5, 120], rel=0.2)

    (sending,) = [text for _, text in blocks("start/screening.md") if "storescu" in text]
    _, *words, port, files = shlex.split(sending)
    assert (words[-1], int(port)) == ("127.0.0.1", NodeSettings(data="node").dicom_port)
    with local_node(Path("node")) as node:
        subprocess.run([sys.executable, *words, str(node.dicom_port), *Path().glob(files)], check=True)
        (exam,) = settled_exams(node)
    assert [view["verdict"] for view in exam["views"]] == [view["verdict"] for view in views]


def test_blur_and_its_severity(follow):
    moving, rows = ["L-CC", "R-CC", "L-MLO"], []
    for exam, length in enumerate((0.6, 0.9, 1.2, 1.5)):
        write_exams(f"exams/{exam}", blur=moving, motion_mm=length, seed=exam, settings=SMALL)
        rows += [{"file": f"{exam}/{view}.dcm", "reader": "Ann", "severity": 45 * length} for view in moving]
    write_csv(Path("readings.csv"), rows)
    Path("exam").symlink_to("exams/0")
    scored = follow("blur.md")("scored")["exams"]
    severity = {view["file"]: view["severity"] for exam in scored for view in exam["views"]}
    assert [severity[row["file"]] for row in rows] == pytest.approx([row["severity"] for row in rows], abs=10)
    assert severity["0/R-MLO.dcm"] == 0


def test_the_blur_page_shows_the_default_settings(blocks):
    check, exam = (tomllib.loads(text) for language, text in blocks("blur.md") if language == "toml")
    assert (BlurSettings(**check), ExamSettings(**exam)) == (BlurSettings(), ExamSettings())


def test_reader_studies(follow):
    write_exams("mammograms", exams=3, pixel_mm=0.2)
    rng = np.random.default_rng(0)
    ratings = [
        {"reader": who, "condition": name, "case": n, "truth": n % 2, "score": rng.normal(n % 2 * d_prime)}
        for who in ("Ann", "Bo", "Cy")
        for name, d_prime in (("old", 0.5), ("new", 2.5))
        for n in range(60)
    ]
    write_csv(Path("ratings.csv"), ratings)
    # Shrout and Fleiss's table, whose ICC(2,1) is 0.29.
    Path("scores.csv").write_text("R1,R2,R3,R4\n9,2,5,8\n6,1,3,2\n8,4,6,8\n7,1,2,6\n10,5,6,9\n6,2,4,7\n")
    result = follow("reader-studies.md")
    assert len(result("results")["readers"]) == 3
    (difference,) = result("roc")["differences"]
    assert (difference["second"] == "new") == (difference["auc"]["value"] > 0)
    assert result("agreement")["icc"]["value"] == pytest.approx(0.29, abs=0.005)


def test_images(follow, blocks, cli):
    follow("images.md")
    (image,) = cli("info", "export", "--json").json["images"]
    assert (image["side"], image["view"], image["pixel_mm"]) == ("L", "CC", [0.07, 0.07])
    Path("response.toml").write_text(dict(blocks("images.md"))["toml"])
    assert load_response("response.toml").curve == "measured"


def test_the_python_api(follow):
    assert follow("api.md")("observed")["pc"]["low"] > 0.25
