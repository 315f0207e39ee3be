import pytest


def test_the_screening_unit(follow):
    (exam,) = follow("blur.md")("exam-report")["exams"]
    blurred = {view["file"]: view["motion_mm"] for view in exam["views"] if view["verdict"] != "sharp"}
    assert blurred == {"L-CC.dcm": pytest.approx(0.7, abs=0.1)}


def test_the_python_api(follow):
    assert follow("api.md")("observed")["pc"]["low"] > 0.25
