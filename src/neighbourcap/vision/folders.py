"""Walking a user's folders."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

# What operating systems and network drives keep beside people's photos: thumbnails and deleted files.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def walk_files(folder: Path, on_error: Callable[[Path, OSError], None] | None = None) -> Iterator[Path]:
    """The files below `folder` by name, without hidden ones. Links are followed, and each folder is entered once.

    A folder that can't be listed goes to `on_error`, or raises without one.
    """
    entered: set[str] = set()
    waiting = [folder]
    # A temporary database spills to disk, so sorting a huge folder takes no more memory than a small one.
    with closing(sqlite3.connect("", check_same_thread=False)) as listing:
        listing.execute("CREATE TABLE entries (name BLOB, is_folder INTEGER)")
        while waiting:
            current = waiting.pop()
            if (real := os.path.realpath(current)) in entered:
                continue
            entered.add(real)
            listing.execute("DELETE FROM entries")
            try:
                listing.executemany("INSERT INTO entries VALUES (?, ?)", _entries(current))
            except OSError as error:
                if on_error is None:
                    raise
                on_error(current, error)
                continue
            for (name,) in listing.execute("SELECT name FROM entries WHERE NOT is_folder ORDER BY name"):
                yield current / os.fsdecode(name)
            for (name,) in listing.execute("SELECT name FROM entries WHERE is_folder ORDER BY name DESC"):
                waiting.append(current / os.fsdecode(name))


def _entries(folder: Path) -> Iterator[tuple[bytes, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS:
                yield os.fsencode(entry.name), _is_folder(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
