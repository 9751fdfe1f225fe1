"""Walking a user's folders."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

# What operating systems and network drives keep beside people's photos: thumbnails and deleted files.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def walk_files(folder: Path, on_error: Callable[[Path, OSError], None] | None = None) -> Iterator[Path]:
    """The files below `folder` by name, without hidden ones. Links are followed, and each folder is entered once.

    A folder that can't be listed goes to `on_error`, or raises without one.
    """
    entered: set[str] = set()
    waiting = [folder]
    while waiting:
        current = waiting.pop()
        if (real := os.path.realpath(current)) in entered:
            continue
        entered.add(real)
        try:
            files, folders = _listing(current)
        except OSError as error:
            if on_error is None:
                raise
            on_error(current, error)
            continue
        yield from (current / name for name in files)
        waiting.extend(current / name for name in reversed(folders))


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS:
                (folders if _is_folder(entry) else files).append(entry.name)
    return sorted(files), sorted(folders)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
