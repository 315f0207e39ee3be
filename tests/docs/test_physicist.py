def test_the_physicist(follow):
    low, high = follow("phantom.md")("scores")["groups"]
    assert {scan["status"] for scan in low["scans"] + high["scans"]} == {"scored"}
    assert high["thresholds"]["calcifications"]["value"] < low["thresholds"]["calcifications"]["value"]


def test_routine_quality_control(follow):
    result = follow("qc.md")
    assert [one["test"] for one in result("week-1")["measurements"]] == ["acr", "iaea"]
    assert list(result("units")["units"].values()) == ["failed"]


def test_the_physics_engine(follow):
    follow("physics.md")
