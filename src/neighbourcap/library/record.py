"""The small file beside an output file that says which job wrote it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from ..errors import SettingError, StorageError
from ..storage import read_json, write_json

_VERSION = 1
_FIELDS = {"fingerprints": dict, "working_folder": str, "working_folder_from_here": str}


def record_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.job")


def unwritable(output: Path, cause: BaseException | None) -> StorageError:
    """The files beside an output are ours, so a failure to write them is told of the user's own."""
    return StorageError(f"Couldn't write {output} in its folder: {getattr(cause, 'strerror', None) or cause}.")


@dataclass(frozen=True)
class JobRecord:
    fingerprints: Mapping[str, str]
    working_folder: Path  # where the output's relative paths start

    @classmethod
    def read(cls, output: Path) -> "JobRecord | None":
        path = record_path(output)
        if not path.exists():
            return None
        stored = read_json(path)
        is_whole = all(isinstance(stored.get(name), kind) for name, kind in _FIELDS.items())
        if stored.get("format_version") != _VERSION or not is_whole:
            raise StorageError(f"{path} is damaged, or from a newer neighbourcap. Choose another output file.")
        folder = _unquoted(stored["working_folder"])
        beside = (output.parent / _unquoted(stored["working_folder_from_here"])).resolve()
        # The output may have moved alone, or together with the photos.
        return cls(stored["fingerprints"], beside if beside == Path.cwd() or not folder.exists() else folder)

    def write(self, output: Path) -> None:
        try:
            from_here = Path(os.path.relpath(self.working_folder, output.parent.resolve()))
        except ValueError:  # Another drive on Windows.
            from_here = self.working_folder
        stored = {
            "format_version": _VERSION,
            "fingerprints": dict(self.fingerprints),
            "working_folder": _quoted(self.working_folder),
            "working_folder_from_here": _quoted(from_here),
        }
        try:
            write_json(record_path(output), stored)
        except StorageError as error:
            raise unwritable(output, error.__cause__) from error

    def check_same_job(self, output: Path, fingerprints: Mapping[str, str]) -> None:
        if changed := [name for name, value in fingerprints.items() if self.fingerprints.get(name) != value]:
            raise SettingError(
                f"{output} was begun with a different choice of {' and '.join(changed)}, and is left as it is. "
                "Continue it as it was begun, or choose another output file."
            )


def _quoted(folder: Path) -> str:
    """A folder's name needn't be valid text, and JSON must be."""
    return quote(os.fsencode(folder))


def _unquoted(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))
