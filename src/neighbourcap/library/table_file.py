"""The bytes of an output file: reading its rows, adding to it, and replacing it with some rows changed."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import StorageError
from ..storage import PARTIAL_PREFIX, atomic_path
from .formats import JsonLines
from .row_index import encode
from .sink import Row

logger = logging.getLogger(__name__)


class TableFile:
    """Nothing is changed until all of its `rows` have been read. The caller must be its only writer."""

    def __init__(self, path: Path, format: JsonLines) -> None:
        self._path, self._format = path, format
        self._size = path.stat().st_size if path.exists() else 0
        self._end = 0  # of the last whole line, where new rows go
        self._lacking, self._torn = format.header, ""  # what must be written before a new row, and what must go

    def rows(self) -> Iterator[Row]:
        return (row for row, _ in self._read() if row is not None)

    def mend(self) -> None:
        """Finish or remove what a kill left behind."""
        self.append("")
        if self._torn:
            logger.warning("Removed the torn last line of %s: %s", self._path, self._torn)
        file = self._path.resolve()
        for partial in file.parent.glob(f"{PARTIAL_PREFIX}*"):
            if partial.name.removeprefix(PARTIAL_PREFIX).partition("-")[2] in (file.name, f"{self._path.name}.job"):
                partial.unlink()

    def append(self, text: str) -> None:
        body, footer = encode(self._lacking + text), encode(self._format.footer)
        # Opened each time: after an editor has replaced the file, an open handle would write into nothing.
        try:
            with self._path.open("r+b" if self._size else "ab") as stream:
                if is_unchanged := os.fstat(stream.fileno()).st_size == self._size:
                    stream.truncate(self._end)
                    stream.seek(self._end)
                    stream.write(body + footer)
        except OSError as error:
            raise StorageError(f"Couldn't write {self._path}: {error.strerror}. Its rows so far are kept.") from error
        if not is_unchanged:
            raise self._changed()
        self._end += len(body)
        self._size, self._lacking = self._end + len(footer), ""

    def rewrite(self, changes_for: Callable[[Row], Row | None], before_replacing: Callable[[], None]) -> None:
        """Other rows keep their bytes. A kill leaves the old file or the new one."""
        file, before = self._path.resolve(), self._stamp()
        with atomic_path(file) as partial, partial.open("wb") as stream:
            shutil.copymode(file, partial)
            for row, text in self._read():
                stream.write(encode(self._format.rewritten(text, row, row and changes_for(row))))
            stream.write(encode(self._format.footer))
            before_replacing()
            if before != self._stamp() or before[0] != self._size:
                raise self._changed()
            size = stream.tell()
        self._size = size

    def _stamp(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def _changed(self) -> StorageError:
        return StorageError(f"Another program has changed {self._path}. Run the same command again to continue.")

    def _read(self) -> Iterator[tuple[Row | None, str]]:
        """All of the text but the footer, in pieces. Those that aren't rows are the header and blank lines."""
        column, footer = self._format.key_column, encode(self._format.footer.strip())
        number, header, line_break, taken = 0, self._format.header, "", list[str]()
        self._end, self._torn = 0, ""

        def whole_lines() -> Iterator[str]:
            nonlocal number, header, line_break
            for raw in stream:
                number += 1
                line = raw.rstrip(b"\0")  # a power cut can leave zeros where the last write was going
                if footer and line.strip() == footer:
                    if stream.read().rstrip(b"\0").strip():
                        raise ValueError("more follows the end of the list")
                elif not line.endswith(b"\n") and self._format.is_torn(text := line.decode(errors="replace")):
                    self._torn = text.strip()
                else:
                    self._end += len(line)
                    taken.append(line.decode())
                    text = taken[-1].removeprefix("\ufeff")
                    header, line_break = "" if text.strip() else header, "" if text.endswith("\n") else "\n"
                    yield text

        if not self._size:
            return
        try:
            with self._path.open("rb") as stream:
                for row in self._format.rows(whole_lines()):
                    if row is not None and not isinstance(row.get(column), str | int):
                        raise ValueError(f"the row has no {column}")
                    yield row, "".join(taken)
                    taken.clear()
        except (ValueError, RecursionError) as error:
            cause = "it isn't in UTF-8" if isinstance(error, UnicodeError) else getattr(error, "msg", error)
            raise StorageError(
                f"Can't continue {self._path}, which is left as it is: line {number} isn't as `neighbourcap caption` "
                f"writes it ({cause}). Mend it, or choose another file."
            ) from error
        self._lacking = line_break + header
