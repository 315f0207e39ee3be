import re
import shutil
import sqlite3
import time
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from datetime import datetime, timedelta
from operator import itemgetter, methodcaller
from pathlib import Path

import numpy as np
import pytest
from support.node import Unit, get, local_node, settled_exams, wait_until

from breastiq.blur import ViewAnalysis
from breastiq.images import Header
from breastiq.server.node import analyst
from breastiq.server.node.anonymous import anonymous
from breastiq.server.node.audit import audit
from breastiq.server.node.gaps import Gap, GapLog
from breastiq.server.node.live import live
from breastiq.server.node.records import Records
from breastiq.server.node.schema import Database
from breastiq.server.node.spool import Spool
from breastiq.server.node.store import NodeStore
from breastiq.stats.intervals import clustered_proportion

RELEASED = Path(__file__).parents[2] / "released/0.1.0/node/node.sqlite"


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "node.sqlite")


def add(database, accession, received, **facts):
    header = anonymous(Header(format="DICOM", kind="raw", accession=accession, **facts), f"{received}")
    NodeStore(database).add(
        ViewAnalysis(header=header, reason="small"), room="1", sender="A", received=received
    )


def shown(database, folder, now, room="1"):
    return live(database, Spool(folder / "spool"), GapLog(database), room, now)


def test_old_exams_are_erased(database, tmp_path):
    add(database, "OLD-ACCESSION", 1e9)
    add(database, "NEW-ACCESSION", 2e9)
    GapLog(database).note(Gap("refused", "OLD-REASON", at=1e9))
    NodeStore(database).forget_before(1.5e9)
    assert b"OLD-" not in (tmp_path / "node.sqlite").read_bytes()
    with database.open() as connection:
        records = Records(connection)
        assert [exam["accession"] for exam in records.exams(limit=5)] == ["NEW-ACCESSION"]
        assert {(row["not_assessed"], row["blur_rate"]) for row in audit(records.exposures())} == {(1, None)}


def test_crops_are_erased_before_their_verdicts(with_dcmtk, tmp_path):
    def crops_and_verdict(node):
        (view,) = settled_exams(node)[0]["views"]
        return len(get(node, f"/api/views/{view['id']}/crops").json()["crops"]), view["verdict"]

    with local_node(tmp_path / "data") as node:
        (unit := Unit(node, tmp_path)).send(unit.expose("A", blurred=True))
        assert crops_and_verdict(node) == (1, "blurred")
    Database(tmp_path / "data/node.sqlite").rows("UPDATE crops SET received = received - 7 * 86400")
    with local_node(tmp_path / "data") as node:
        wait_until(lambda: crops_and_verdict(node) == (0, "blurred"))
    assert b"\x89PNG" not in (tmp_path / "data/node.sqlite").read_bytes()


def test_in_a_backlog_rooms_take_turns_with_their_latest_exposure_first(tmp_path):
    spool, units = Spool(tmp_path / "data/spool"), [Unit(None, tmp_path) for _ in "12"]
    for room, exam, ago_s in ((0, "first", 10), (1, "second", 900), (0, "third", 100), (0, "fourth", 200)):
        whole = units[room].expose(exam, ago_s=ago_s, quality_control=True).read_bytes()
        spool.put(methodcaller("write", whole), len(whole), "UNIT")
    with local_node(tmp_path / "data") as node:
        stored = sorted(settled_exams(node), key=itemgetter("id"))
    assert [exam["accession"] for exam in stored] == ["first", "second", "third", "fourth"]


def test_no_number_of_old_exams_displaces_todays(database, tmp_path, monkeypatch):
    monkeypatch.setattr("breastiq.server.node.records._RECENT_FILES", 3)
    now = time.time()
    add(database, "today", now, acquired=datetime.now())
    for day in range(1, 8):
        add(database, f"prior {day}", now + day, acquired=datetime.now() - timedelta(days=day))
    assert shown(database, tmp_path, now + 10)["exam"]["accession"] == "today"
    later = shown(database, tmp_path, now + 16 * 60)
    assert (later["headline"]["text"], later["trusted"], later["notices"]) == ("No new image", False, [])


def test_images_without_a_time_are_shown_and_never_trusted(database, tmp_path):
    add(database, "first", time.time() - 5)
    add(database, "second", time.time())
    state = shown(database, tmp_path, time.time())
    assert (state["exam"]["accession"], state["doubts"]) == ("second", ("undated",))
    assert state["when"].startswith("Came") and "no time" in state["notices"][0]["text"]


def test_the_released_database_keeps_every_value_and_gains_the_new_ones(tmp_path):
    def contents(path, columns):
        with closing(sqlite3.connect(path)) as connection:
            columns = columns or {
                table: ", ".join(row[1] for row in connection.execute(f"PRAGMA table_info({table})"))
                for table in ("exams", "views", "analyses", "watched")
            }
            return columns, [
                connection.execute(f"SELECT {c} FROM {t}").fetchall() for t, c in columns.items()
            ]

    columns, before = contents(path := Path(shutil.copy(RELEASED, tmp_path)), None)
    database = Database(path)
    assert all(before) and contents(path, columns)[1] == before
    for row in database.rows("SELECT id, time, dated, superseded FROM views"):
        assert (row["dated"], row["superseded"]) == (
            datetime.fromisoformat(row["time"]).timestamp(),
            row["id"] == 1,
        )
    state = shown(database, tmp_path, time.time(), "Room 2")
    assert (state["rooms"], state["exam"]["accession"], state["undecided"]) == (
        ["Room 1", "Room 2"],
        "SIM2",
        0,
    )


def test_the_sql_needs_no_recent_sqlite():
    """RETURNING came in 3.35, window functions in 3.25, upserts in 3.24, and row values in 3.15."""
    recent = re.compile(r"RETURNING|ON CONFLICT|\bOVER\b|(SET|WHERE|AND) \(\w+, \w+")
    assert not [
        path.name
        for path in Path(analyst.__file__).parent.glob("*.py")
        if recent.search(path.read_text("utf-8"))
    ]


def test_a_decoder_that_hangs_ends_its_worker():
    with analyst._start_worker() as pool, pytest.raises(BrokenProcessPool):
        pool.submit(analyst._within, 0.1, time.sleep, 60).result()


def test_rates_cover_the_truth_when_one_womans_views_blur_together():
    rng = np.random.default_rng(0)
    studies = rng.binomial(4, rng.beta(0.1, 0.9, (600, 150)))
    covered = np.mean(
        [clustered_proportion([(k, 4) for k in study.tolist()]).covers(0.1) for study in studies]
    )
    assert 0.92 <= covered <= 0.98
