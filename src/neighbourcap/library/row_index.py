"""What a job knows of its output's rows. It spills to disk, so a long table takes no more memory than a short one."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .record import Mark
from .sink import Row

_TABLES = """
CREATE TABLE marks (row, text, job, picture);
CREATE INDEX marks_by_row ON marks (row);
CREATE TABLE rows (key, text, row, ours, job, picture);
CREATE INDEX rows_by_key ON rows (key);
CREATE INDEX rows_by_picture ON rows (picture);
CREATE TABLE changes (key, text, change, PRIMARY KEY (key, text));
"""


def encode(text: str) -> bytes:
    """UTF-8, with escapes for the bytes of a file name that isn't valid text."""
    return text.encode("utf-8", "backslashreplace")


class KnownRow(NamedTuple):
    key: bytes  # its photo's place, or its id
    text: str  # a digest of what it says now
    mark: Mark | None

    @property
    def is_ours(self) -> bool:
        return self.mark is not None and self.mark.text == self.text


class RowIndex:
    def __init__(self, marks: Iterable[Mark] = ()) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._database.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", marks)

    def close(self) -> None:
        self._database.close()

    def add(self, key: str, name: str, text: str) -> None:
        """A row gets the latest mark of its `name` that matches it, or else the latest of all."""
        query = "SELECT * FROM marks WHERE row = ? ORDER BY text = ? DESC, rowid DESC LIMIT 1"
        mark = self._database.execute(query, (name, text)).fetchone() or (None,) * len(Mark._fields)
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", (encode(key), text, *mark))

    def marks(self) -> Iterator[Mark]:
        """Only those that a row has."""
        return map(Mark._make, self._database.execute("SELECT row, ours, job, picture FROM rows WHERE row NOT NULL"))

    def with_key(self, key: str) -> list[KnownRow]:
        return self._rows("key = ?", encode(key))

    def unchanged_with_picture(self, picture: str) -> list[KnownRow]:
        return self._rows("picture = ? AND key NOT IN (SELECT key FROM changes)", picture)

    def _rows(self, condition: str, value: object) -> list[KnownRow]:
        found = self._database.execute(f"SELECT * FROM rows WHERE {condition}", (value,))
        return [KnownRow(key, text, Mark(*mark) if mark[0] else None) for key, text, *mark in found]

    def plan_change(self, row: KnownRow, cells: Row, mark: Mark) -> None:
        change = json.dumps([cells, mark])
        self._database.execute("INSERT OR REPLACE INTO changes VALUES (?, ?, ?)", (row.key, row.text, change))

    def planned_change(self, key: str, text: str) -> tuple[Row, Mark] | None:
        query = "SELECT change FROM changes WHERE key = ? AND text = ?"
        for (change,) in self._database.execute(query, (encode(key), text)):
            cells, mark = json.loads(change)
            return cells, Mark(*mark)
        return None

    @property
    def has_changes(self) -> bool:
        return self._database.execute("SELECT 1 FROM changes LIMIT 1").fetchone() is not None
