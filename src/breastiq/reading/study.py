"""A reader study's folder: one database, and the pictures that readers see."""

import json
import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from breastiq.base.database import transaction
from breastiq.base.errors import InputError
from breastiq.base.outputs import Output, require_overwrite
from breastiq.reading.design import Item, ReadingDesign

DATABASE = "study.sqlite"
PICTURES = "study-pictures"
_PICTURE_FILES = [f"{PICTURES}/{name}" for name in ("condition-*.npy", "signal-*.npy", "exam-*-view-*.png")]
_KIND = int.from_bytes(b"BIQR")
_MIGRATIONS = [
    [
        "CREATE TABLE design (json TEXT NOT NULL)",
        "CREATE TABLE readers (name TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE, items TEXT NOT NULL)",
        """CREATE TABLE answers (
            reader TEXT NOT NULL REFERENCES readers, position INTEGER NOT NULL,
            json TEXT NOT NULL, answered_at TEXT NOT NULL, PRIMARY KEY (reader, position))""",
    ],
    ["CREATE TABLE organiser AS SELECT lower(hex(randomblob(16))) AS token"],
]


class Reader(NamedTuple):
    name: str
    token: str
    items: tuple[Item, ...]


class Answer(NamedTuple):
    reader: str
    position: int
    item: Item
    values: dict[str, Any]
    answered_at: str


class ReaderStudy:
    """An existing study. Threads may share it, and other processes may use its folder meanwhile."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not (self.folder / DATABASE).is_file():
            raise InputError(
                f"no {DATABASE}, so this is no study. Make one with `breastiq read new`.", file=folder
            )
        # SQLite sleeps and retries when it is busy. Queueing here is much faster.
        self._turn = threading.Lock()
        with self._transaction() as database:
            if (stored := database.execute("SELECT json FROM design").fetchone()) is None:
                raise InputError(
                    "the study was never finished. Make it again with `breastiq read new --overwrite`.",
                    file=folder,
                )
            self.design = ReadingDesign.model_validate_json(stored[0])
            self.organiser_token: str = database.execute("SELECT token FROM organiser").fetchone()[0]
            self.readers = {
                name: Reader(name, token, tuple(Item(a, b, tuple(c)) for a, b, c in json.loads(items)))
                for name, token, items in database.execute("SELECT * FROM readers ORDER BY rowid")
            }

    def answered(self, reader: Reader) -> int:
        """How many items a reader has answered, which is also the position of the next."""
        with self._transaction() as database:
            return _answered(database, reader)

    def record(self, reader: Reader, position: int, values: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
        """Put an answer on disk, and return the one that stands with the reader's next position.

        The first answer to an item stands, so it is safe to send one again.
        """
        with self._transaction() as database:
            done = _answered(database, reader)
            if not 0 <= position <= min(done, len(reader.items) - 1):
                raise InputError("That is not the current item. Reload the page.")
            database.execute(
                "INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)",
                (reader.name, position, json.dumps(values), datetime.now(UTC).isoformat(timespec="seconds")),
            )
            query = "SELECT json FROM answers WHERE reader = ? AND position = ?"
            stands = json.loads(database.execute(query, (reader.name, position)).fetchone()[0])
        return stands, max(done, position + 1)

    def answers(self) -> list[Answer]:
        with self._transaction() as database:
            rows = database.execute(
                "SELECT answers.* FROM answers JOIN readers ON name = reader ORDER BY readers.rowid, position"
            ).fetchall()
        return [
            Answer(name, position, self.readers[name].items[position], json.loads(values), when)
            for name, position, values, when in rows
        ]

    def last_answers(self) -> dict[str, tuple[int, str]]:
        """For each reader who has begun, how many items they have answered, and when the last."""
        with self._transaction() as database:
            query = "SELECT reader, count(*), max(answered_at) FROM answers GROUP BY reader"
            return {name: (count, when) for name, count, when in database.execute(query)}

    def unfinished(self, answers: Sequence[Answer]) -> list[str]:
        """A warning for the readers who have not answered everything."""
        done = {answer.reader: answer.position + 1 for answer in answers}
        behind = [
            f"{name} ({done.get(name, 0)} of {len(reader.items)})"
            for name, reader in self.readers.items()
            if done.get(name, 0) < len(reader.items)
        ]
        return [f"Not finished: {', '.join(behind)}. Their answers so far are counted."] if behind else []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn, _opened(self.folder) as database:
            yield database


def trials_path(folder: Path, condition: int) -> Path:
    """8-bit (cases, alternatives, planes, rows, columns), with the lesion in alternative 0."""
    return folder / PICTURES / f"condition-{condition + 1}.npy"


def signal_path(folder: Path, condition: int) -> Path:
    return folder / PICTURES / f"signal-{condition + 1}.npy"


def view_path(folder: Path, exam: int, view: int) -> Path:
    return folder / PICTURES / f"exam-{exam + 1}-view-{view + 1}.png"


def claim_study(out: Output) -> Path:
    """Where to write a study. Even `overwrite` never replaces answers."""
    folder = out.folder("study pictures", _PICTURE_FILES)
    require_overwrite(out.path / PICTURES, out.overwrite)
    with unanswered(out.path):  # It opens nothing but a study.
        out.file(out.path / DATABASE, "study", Path.is_file)
    (folder / PICTURES).mkdir(mode=0o700)
    return folder


@contextmanager
def unanswered(folder: Path) -> Iterator[None]:
    """Refuse a study that has answers, and keep a server from adding one during the block."""
    with ExitStack() as stack:
        if (folder / DATABASE).exists():
            database = stack.enter_context(_opened(folder))
            if count := database.execute("SELECT count(*) FROM answers").fetchone()[0]:
                raise InputError(
                    f"{folder} holds {count} answers, which would be lost. Choose another folder."
                )
            if os.name != "posix":  # Windows replaces no open file, and a server's being open stops that too.
                stack.close()
        yield


def save_study(folder: Path, design: ReadingDesign, items: Mapping[str, Sequence[Item]]) -> None:
    (folder / DATABASE).touch(mode=0o600)  # It holds the links and the truth.
    try:
        with _opened(folder) as database:
            database.execute("INSERT INTO design VALUES (?)", (design.model_dump_json(),))
            database.execute("UPDATE organiser SET token = ?", (secrets.token_hex(16),))
            database.executemany(
                "INSERT INTO readers VALUES (?, ?, ?)",
                [(name, secrets.token_hex(16), json.dumps(own)) for name, own in items.items()],
            )
    except sqlite3.OperationalError as error:
        raise OSError(f"{DATABASE}: {error}") from None


def _opened(folder: Path) -> AbstractContextManager[sqlite3.Connection]:
    return transaction(folder / DATABASE, kind=_KIND, migrations=_MIGRATIONS)


def _answered(database: sqlite3.Connection, reader: Reader) -> int:
    # A server that outlives its study would file answers to the old pictures under the new ones.
    if not database.execute("SELECT 1 FROM readers WHERE token = ?", (reader.token,)).fetchone():
        raise InputError("This study was replaced or moved. Ask its organiser to restart `read serve`.")
    query = "SELECT coalesce(max(position) + 1, 0) FROM answers WHERE reader = ?"
    return database.execute(query, (reader.name,)).fetchone()[0]
