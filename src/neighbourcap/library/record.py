"""The file beside an output file that says which of its rows we wrote, and how.

Its first line describes the job, and each further line is a `Mark`. Format 1 was a single JSON object without marks.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from ..errors import StorageError
from ..photos.metadata.mark import Origin
from ..storage import atomic_path, read_json
from .formats import COLUMNS, EVIDENCE_COLUMNS

_VERSION = 2
_FIELDS = {"fingerprints": dict, "working_folder": str, "working_folder_from_here": str, "columns": list, "flags": dict}
_FIRST_COLUMNS = [*COLUMNS, *EVIDENCE_COLUMNS, "names"]


def record_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.job")


def unwritable(output: Path, cause: BaseException | None) -> StorageError:
    """The files beside an output are ours, so a failure to write them is told of the user's own."""
    return StorageError(f"Couldn't write {output} in its folder: {getattr(cause, 'strerror', None) or cause}.")


class Mark(NamedTuple):
    """Digests about a row. It is stored before its row, so one that no row matches means nothing."""

    row: str  # of its path or id, as written
    text: str  # of what we wrote
    job: str  # of the model, the memory and the settings
    picture: str

    @property
    def origin(self) -> Origin:
        return Origin(self.job, self.picture)


@dataclass(frozen=True)
class JobRecord:
    working_folder: Path  # where the output's relative paths start
    columns: Sequence[str]  # those that we fill, as opposed to a person's
    fingerprints: Mapping[str, str]  # of the job that wrote rows without marks, in format 1
    flags: Mapping[str, Any] = field(default_factory=dict)  # which a renewal takes up

    @classmethod
    def read(cls, output: Path) -> "JobRecord | None":
        path = record_path(output)
        if not path.exists():
            return None
        first = next(_lines(path), None)
        stored = first if isinstance(first, dict) else read_json(path)
        stored = {"columns": _FIRST_COLUMNS, "flags": {}} | stored
        is_whole = all(isinstance(stored.get(name), kind) for name, kind in _FIELDS.items())
        if stored.get("format_version") not in (1, _VERSION) or not is_whole:
            raise StorageError(f"{path} is damaged, or from a newer neighbourcap. Choose another output file.")
        folder = _unquoted(stored["working_folder"])
        beside = (output.parent / _unquoted(stored["working_folder_from_here"])).resolve()
        # The output may have moved alone, or together with the photos.
        base = beside if beside == Path.cwd() or not folder.exists() else folder
        return cls(base, stored["columns"], stored["fingerprints"], stored["flags"])

    def write(self, output: Path, marks: Iterable[Mark]) -> None:
        try:
            from_here = Path(os.path.relpath(self.working_folder, output.parent.resolve()))
        except ValueError:  # Another drive on Windows.
            from_here = self.working_folder
        stored = {
            "format_version": _VERSION,
            "working_folder": _quoted(self.working_folder),
            "working_folder_from_here": _quoted(from_here),
            "columns": list(self.columns),
            "fingerprints": dict(self.fingerprints),
            "flags": dict(self.flags),
        }
        try:
            with atomic_path(record_path(output)) as partial, partial.open("w", encoding="ascii") as stream:
                stream.write(json.dumps(stored) + "\n")
                stream.writelines(json.dumps(mark) + "\n" for mark in marks)
        except StorageError as error:
            raise unwritable(output, error.__cause__) from error


def read_marks(output: Path) -> Iterator[Mark]:
    """A torn or damaged mark is passed over. Its row then counts as a person's, and is kept."""
    for line in _lines(record_path(output)) if record_path(output).exists() else ():
        if isinstance(line, list) and len(line) == len(Mark._fields) and all(isinstance(each, str) for each in line):
            yield Mark(*line)


def add_marks(output: Path, marks: Iterable[Mark]) -> None:
    try:
        with record_path(output).open("a", encoding="ascii") as stream:
            stream.writelines(json.dumps(mark) + "\n" for mark in marks)
    except OSError as error:
        raise unwritable(output, error) from error


def _lines(path: Path) -> Iterator[object]:
    with path.open("rb") as stream:
        for line in stream:
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(line)
            yield value


def _quoted(folder: Path) -> str:
    """A folder's name needn't be valid text, and JSON must be."""
    return quote(os.fsencode(folder))


def _unquoted(text: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(text)))
