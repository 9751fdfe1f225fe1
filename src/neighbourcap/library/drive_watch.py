"""Telling a drive that has gone from a file that is bad."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import StorageError
from .inputs import is_folder

MAX_SYSTEM_ERRORS_IN_A_ROW = 100


class DriveWatch:
    """Raises `StorageError` when going on would only skip everything that is left."""

    def __init__(self, paths: Sequence[Path]) -> None:
        folders = {path if is_folder(path) else path.parent for path in paths}
        self._folders = [folder for folder in folders if _has_entries(folder)]
        self._last_read: list[Path] = []
        self._errors_in_a_row = 0

    def note_success(self, file: Path) -> None:
        # Resolved now, as the file may be a link to another drive.
        self._last_read = [Path(os.path.realpath(file)).parent]
        self._errors_in_a_row = 0

    def note_failure(self, file: Path, error: BaseException | None) -> None:
        """`error` is what the system or the decoder raised."""
        # A failing drive also gives short reads, which look like damaged files.
        self._check([folder for folder in self._folders if file.is_relative_to(folder)] + self._last_read)
        if isinstance(error, OSError) and error.errno and not isinstance(error, PermissionError):
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= MAX_SYSTEM_ERRORS_IN_A_ROW:
                raise _gone(f"{self._errors_in_a_row} files in a row couldn't be opened, up to {file}")

    def check_all(self) -> None:
        self._check(self._folders)

    def _check(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not _has_entries(folder):
                raise _gone(f"{folder} has gone or become empty")


def _has_entries(folder: Path) -> bool:
    """An unmounted drive leaves either nothing or an empty folder."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is not None
    except OSError:
        return False


def _gone(cause: str) -> StorageError:
    return StorageError(f"Stopped: {cause}. Is the drive connected? The captions so far are kept.")
