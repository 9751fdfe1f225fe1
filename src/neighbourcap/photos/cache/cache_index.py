"""Where a feature cache holds each image, so that finding one opens no shard but its own."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import StorageError
from ...storage import open_database, read_json

_TABLES = """
CREATE TABLE IF NOT EXISTS shards (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS images (digest TEXT PRIMARY KEY, shard TEXT, start INT, size INT, checksum TEXT)
    WITHOUT ROWID;
"""


class Place(NamedTuple):
    shard: str
    start: int  # in bytes, as is the size
    size: int
    checksum: str | None


class CacheIndex:
    """Opening it takes in the shards that it doesn't know, such as an earlier release's. Those have no checksums."""

    def __init__(self, folder: Path) -> None:
        self._file, self._turn = folder / "index.sqlite3", threading.Lock()
        try:
            self._database = open_database(self._file, timeout=600, check_same_thread=False)
        except sqlite3.Error as error:
            raise StorageError(f"Couldn't open {self._file}: {error}. It may be another account's.") from error
        weakref.finalize(self, self._database.close)
        listed = {name[:-5] for name in os.listdir(folder) if name.startswith("shard-") and name.endswith(".json")}  # noqa: PTH208
        with self._transaction() as database:
            database.executescript(_TABLES)
            for shard in sorted(listed - {name for (name,) in database.execute("SELECT name FROM shards")}):
                with suppress(OSError, ValueError, EOFError):  # its images are extracted again
                    self._insert(shard, read_json(folder / f"{shard}.json"), {})

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._turn, self._database:
                yield self._database
        except sqlite3.Error as error:
            raise StorageError(f"Couldn't use {self._file}: {error}. If you delete it, it is made again.") from error

    def _insert(self, shard: str, counts: Mapping[str, int], checksums: Mapping[str, str]) -> None:
        regions = np.load(self._file.with_name(f"{shard}.npy"), mmap_mode="r", allow_pickle=False)
        start = regions.offset
        for digest, count in counts.items():
            row = (digest, shard, start, count * regions[0].nbytes, checksums.get(digest))
            self._database.execute("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?)", row)
            start += count * regions[0].nbytes
        self._database.execute("INSERT OR IGNORE INTO shards VALUES (?)", (shard,))

    def add(self, shard: str, counts: Mapping[str, int], checksums: Mapping[str, str]) -> None:
        """`counts` has each image's number of regions, in the shard's order."""
        with self._transaction():
            self._insert(shard, counts, checksums)

    def find(self, digest: str) -> Place | None:
        with self._transaction() as database:
            row = database.execute("SELECT * FROM images WHERE digest = ?", (digest,)).fetchone()
        return row and Place(*row[1:])
