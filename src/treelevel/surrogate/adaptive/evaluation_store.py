"""Every exact evaluation, on disk as it arrives. SQLite makes each write whole or absent."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelevel.errors import InputError
from treelevel.files import PathLike, existing_file, to_json

Floats = NDArray[np.float64]

_APPLICATION_ID = 0x544C4556  # "TLEV"


class EvaluationStore:
    """Rows of inputs, values and accuracy for the amplitude with this `Amplitude.identity`."""

    def __init__(self, path: PathLike, identity: dict[str, Any]) -> None:
        self.path = Path(path)
        self._n_inputs = len(identity["inputs"])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _connect(self.path) as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute("BEGIN")
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute("CREATE TABLE identity (json TEXT)")
                database.execute("CREATE TABLE batches (rows BLOB)")
                database.execute("CREATE TABLE runs (settings TEXT PRIMARY KEY, start INTEGER)")
            stored, rows = _read(database, self.path)
            if len(rows):
                _require_same(stored, identity, self.path)
            else:
                database.execute("DELETE FROM identity")
                database.execute("INSERT INTO identity VALUES (?)", [json.dumps(identity)])
        self._known: dict[bytes, Floats] = {}
        self._remember(rows)

    def __len__(self) -> int:
        return len(self._known)

    def points_before(self, settings: dict[str, Any]) -> Floats:
        """The points that were here when a run with these settings first began, sorted.

        They are that run's head start. What it adds, it finds again by repeating its own steps.
        """
        key = to_json(settings)
        with _connect(self.path) as database:
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", [key, len(self)])
            (start,) = database.execute(
                "SELECT start FROM runs WHERE settings = ?", [key]
            ).fetchone()
        points = np.frombuffer(b"".join(islice(self._known, start)))
        return np.unique(points.reshape(-1, self._n_inputs), axis=0)

    def get(self, point: Floats) -> Floats | None:
        """The values and the accuracy at exactly this point, if they are known."""
        return self._known.get(point.tobytes())

    def add(self, rows: Floats) -> None:
        with _connect(self.path) as database:
            database.execute("INSERT INTO batches VALUES (?)", [rows.astype("<f8").tobytes()])
        self._remember(rows)

    def _remember(self, rows: Floats) -> None:
        split = self._n_inputs
        self._known.update((row[:split].tobytes(), row[split:]) for row in rows)


def read_evaluations(path: PathLike) -> dict[str, Floats]:
    """The columns of an evaluation store: inputs, values (NaN where they failed) and accuracy."""
    with _connect(existing_file(path)) as database:
        identity, rows = _read(database, Path(path))
    return dict(zip(_columns(identity), rows.T, strict=True))


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be used as an evaluation store: {error}") from error


def _columns(identity: dict[str, Any]) -> list[str]:
    return [*identity.get("inputs", ()), *identity.get("values", ()), "accuracy"]


def _read(database: sqlite3.Connection, path: Path) -> tuple[dict[str, Any], Floats]:
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise InputError(f"{path}: is some other database, not an evaluation store")
    (text,) = database.execute("SELECT json FROM identity").fetchone() or ("{}",)
    identity = json.loads(text)
    data = b"".join(blob for (blob,) in database.execute("SELECT rows FROM batches ORDER BY rowid"))
    return identity, np.frombuffer(data, "<f8").reshape(-1, len(_columns(identity)))


def differences(old: dict[str, Any], new: dict[str, Any]) -> str:
    """Where two identities differ, in words. It is empty if they agree."""
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return ", ".join(f"{key} = {old.get(key)} (now {new.get(key)})" for key in keys)


def _require_same(stored: dict[str, Any], identity: dict[str, Any], path: Path) -> None:
    if changed := differences(stored, identity):
        advice = "name another store"
        if stored.get("version") != identity.get("version"):
            advice += (
                "; or, if an edit or another Python has not changed its values, "
                f"state the code version {stored.get('version')}"
            )
        raise InputError(f"{path}: its values were computed with {changed}; {advice}")
