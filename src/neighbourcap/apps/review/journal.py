"""What was accepted, corrected and answered. It is stored in the memory's folder."""

import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import StorageError
from ...library.keyword_edits import NO_EDITS, KeywordEdits
from ...memory.folder import REVIEWS
from ...storage import open_database

_FORMAT = 2  # format 1 had neither answers nor keywords
_TABLES = ("reviews (id TEXT PRIMARY KEY, review TEXT)", "answers (name, picture, shows, PRIMARY KEY (name, picture))")


@dataclass(frozen=True)
class Review:
    caption: str
    key: str | None = None  # of a correction's entry in the memory; an accepted caption has none
    path: str | None = None  # without one, as for a dropped photo, only the memory keeps it
    picture: str | None = None
    # For each choice of files that it was written to: the `options`, whether they `had_keywords` of ours, and the
    # `previous` text, in case a mark is lost.
    written: list[dict[str, Any]] = field(default_factory=list)
    time: float = field(default_factory=time.time)
    keywords: KeywordEdits = NO_EDITS


class Journal:
    def __init__(self, folder: Path) -> None:
        self._file = folder / REVIEWS
        self._by_picture: dict[str | None, dict[str | None, Review]] = defaultdict(dict)
        if self._file.is_file():
            with self._database(writes=False) as database:
                for (row,) in database.execute("SELECT review FROM reviews"):
                    review = _review_in(row)
                    self._by_picture[review.picture][review.path] = review

    def __iter__(self) -> Iterator[Review]:
        return (review for reviews in self._by_picture.values() for review in reviews.values())

    def find(self, path: str, picture: str | None) -> Review | None:
        """A review follows its photo to another place. A copy has a review of its own."""
        reviews = self._by_picture.get(picture, {})
        if path not in reviews and (moved := next((r for r in reviews.values() if not is_in_place(r)), None)):
            self.put(replace(moved, path=path))
            self.remove(moved)
        return reviews.get(path)

    def stored(self, path: str, picture: str | None) -> Review | None:
        """As the file has it now, since another run of the page may share it."""
        self._by_picture[picture].pop(path, None)
        if self._file.is_file():
            with self._database(writes=False) as database:
                for (row,) in database.execute("SELECT review FROM reviews WHERE id = ?", (_row_id(path, picture),)):
                    self._by_picture[picture][path] = _review_in(row)
        return self._by_picture[picture].get(path)

    def put(self, review: Review) -> None:
        if review.path is not None:
            with self._database() as database:
                database.execute(
                    "REPLACE INTO reviews VALUES (?, ?)",
                    (_row_id(review.path, review.picture), json.dumps(asdict(review))),
                )
            self._by_picture[review.picture][review.path] = review

    def remove(self, review: Review) -> None:
        if review.path is not None:
            with self._database() as database:
                database.execute("DELETE FROM reviews WHERE id = ?", (_row_id(review.path, review.picture),))
            self._by_picture[review.picture].pop(review.path, None)

    def answers(self, name: str) -> dict[str, bool]:
        """To "Is this Rex?", by picture."""
        if not self._file.is_file():
            return {}
        with self._database() as database:
            rows = database.execute("SELECT picture, shows FROM answers WHERE name = ?", (name,))
            return {picture: bool(shows) for picture, shows in rows}

    def answer(self, name: str, answers: Mapping[str, bool | None]) -> None:
        """None takes an answer back."""
        with self._database() as database:
            database.executemany("REPLACE INTO answers VALUES (?, ?, ?)", [(name, *each) for each in answers.items()])
            database.execute("DELETE FROM answers WHERE shows IS NULL")

    @contextmanager
    def _database(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(open_database(self._file, timeout=30)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > _FORMAT:
                    raise StorageError(f"{self._file} is from a later release. Upgrade neighbourcap to open it.")
                if not version or (writes and version < _FORMAT):
                    for table in _TABLES:
                        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                    database.execute(f"PRAGMA user_version = {_FORMAT}")
                yield database
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise StorageError(f"Couldn't use {self._file}, the list of reviewed photos: {error}.") from error


def is_in_place(review: Review) -> bool:
    return review.path is not None and os.path.lexists(review.path)


def _review_in(row: str) -> Review:
    stored = json.loads(row)
    return Review(**stored | {"keywords": KeywordEdits(*map(tuple, stored.get("keywords", ())))})


def _row_id(path: str, picture: str | None) -> str:
    return json.dumps([picture, path])
