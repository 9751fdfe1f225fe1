"""The search index: each file's key, stored so that a later search needs only the file's stamp."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import xxhash

from ...storage import open_database

FILE = "search.sqlite3"
_TABLES = """
PRAGMA page_size = 32768;
CREATE TABLE IF NOT EXISTS keys (folder BLOB, name BLOB, seal BLOB, key BLOB, UNIQUE (folder, name));
"""


class PhotoKeys:
    """It only saves work: a row that is damaged counts as missing, and a damaged file is begun anew.

    It lies in a feature cache's folder. With None for that, nothing is kept. `folder`s are real paths.
    """

    def __init__(self, cache_folder: Path | None, file: str = FILE) -> None:
        self._file = cache_folder and cache_folder / file
        self._database: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def find(self, folder: str, stamps: Sequence[tuple[str, str]]) -> list[bytes | None]:
        """The key for each (name, stamp), if the file is unchanged. Files that have left the folder are forgotten."""
        rows, place = {}, os.fsencode(folder)
        with self._transaction() as database:
            if database:
                found = database.execute("SELECT name, seal, key FROM keys WHERE folder = ?", (place,))
                rows = {row[0]: row for row in found if type(row[0]) is type(row[2]) is bytes}
        keys: list[bytes | None] = []
        for name, stamp in stamps:
            row = rows.pop(os.fsencode(name), None)
            keys.append(row[2] if row and row[1] == _seal(stamp, row[2]) else None)
        gone = [(place, name) for name in rows if not os.path.lexists(os.path.join(place, name))]  # noqa: PTH118
        self._change("DELETE FROM keys WHERE folder = ? AND name = ?", gone)
        return keys

    def joined(self, folder: str, names: Sequence[str]) -> bytes:
        """The keys that are stored under these names, unchecked."""
        rows = {}
        with self._transaction() as database:
            if database:
                query = "SELECT name, CAST(ifnull(key, '') AS BLOB) FROM keys WHERE folder = ?"
                rows = dict(database.execute(query, (os.fsencode(folder),)))
        return b"".join([rows.get(os.fsencode(name), b"") for name in names])

    def add(self, files: Sequence[tuple[str, str, str, bytes]]) -> None:
        """Each as its folder, name, stamp and key."""
        rows = [(os.fsencode(folder), os.fsencode(name), _seal(stamp, key), key) for folder, name, stamp, key in files]
        self._change("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)", rows)

    def forget_folders(self, below: Collection[str], seen: Collection[str]) -> None:
        """Those that are gone. Others may be on a drive that is only unplugged."""
        gone = []
        with self._transaction() as database:
            for (place,) in database.execute("SELECT DISTINCT folder FROM keys") if database else ():
                folder = os.fsdecode(place) if isinstance(place, bytes) else ""
                if folder not in seen and any(map(Path(folder).is_relative_to, below)) and not os.path.lexists(folder):
                    gone.append((place,))
        self._change("DELETE FROM keys WHERE folder = ?", gone)

    def _change(self, statement: str, rows: Sequence[tuple[bytes, ...]]) -> None:
        with self._transaction() as database:
            if database and rows:
                database.executemany(statement, rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection | None]:
        with self._giving_up():
            if self._file and not self._database:
                self._database = open_database(self._file, timeout=60)
                self._database.executescript(_TABLES)
        with self._giving_up(), self._database or nullcontext():
            yield self._database

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError):  # such as a full disk, or another account's file
            self.close()
            self._file = None
        except sqlite3.DatabaseError:
            self.close()
            with suppress(OSError):
                if self._file:
                    self._file.unlink()


def _seal(stamp: str, key: bytes) -> bytes:
    return xxhash.xxh3_64_digest(stamp.encode() + key)
