"""Walking a user's folders."""

import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

# What operating systems and network drives keep beside people's photos: thumbnails and deleted files.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
OnError = Callable[[Path, OSError], None]


def walk_files(folder: Path, on_error: OnError | None = None) -> Iterator[Path]:
    """The files below `folder` by name, without hidden ones. Links are followed, and each folder is entered once.

    A folder that can't be listed goes to `on_error`, or raises without one.
    """
    return map(Path, walk_paths(folder, on_error))


def walk_paths(
    folder: Path, on_error: OnError | None, enters: Callable[[Path], bool] = bool, shallow_first: bool = False
) -> Iterator[str]:
    """As `walk_files`, but as text, which is much lighter, and only into the subfolders that it `enters`."""
    entered: set[str] = set()
    waiting = deque([folder])
    # A temporary database spills to disk, so sorting a huge folder takes no more memory than a small one.
    with closing(sqlite3.connect("", check_same_thread=False)) as listing:
        listing.execute("CREATE TABLE entries (name BLOB, is_folder INTEGER)")
        while waiting:
            current = waiting.popleft()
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
            prefix, subfolders = os.path.join(current, ""), []  # noqa: PTH118
            for name, is_folder in listing.execute("SELECT * FROM entries ORDER BY name"):
                if not is_folder:
                    yield prefix + os.fsdecode(name)
                elif enters(subfolder := current / os.fsdecode(name)):
                    subfolders.append(subfolder)
            if shallow_first:
                waiting.extend(subfolders)
            else:
                waiting.extendleft(reversed(subfolders))


def _entries(folder: Path) -> Iterator[tuple[bytes, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            # "~$" starts the lock file of an open workbook.
            if not entry.name.startswith((".", "~$")) and entry.name not in _SYSTEM_FOLDERS:
                yield os.fsencode(entry.name), _is_folder(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
