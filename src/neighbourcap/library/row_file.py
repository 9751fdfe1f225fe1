"""A file of rows that only ever grows."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import StorageError
from .formats import JsonLines, Row

logger = logging.getLogger(__name__)

_TAIL_BYTES = 2**16


def encode(text: str) -> bytes:
    """UTF-8, with escapes for the bytes of a file name that isn't valid text."""
    return text.encode("utf-8", "backslashreplace")


class RowFile:
    """Call `existing_rows` to the end, then `append`. Nothing is changed before the first `append`."""

    def __init__(self, path: Path, format: JsonLines) -> None:
        self.path = path
        self.format = format
        self._size = path.stat().st_size if path.exists() else 0
        self._end, self._torn, self._needs_line_break = self._find_end()
        self._has_rows = False
        self._has_header = False
        self._line_number = 0

    def existing_rows(self) -> Iterator[Row]:
        key = self.format.key_column
        try:
            for row in self.format.rows(self._lines()):
                if not isinstance(row, dict) or not isinstance(row.get(key), str | int):
                    raise ValueError(f"the row has no {key}")
                self._has_rows = True
                yield row
        except (ValueError, RecursionError) as error:
            raise StorageError(
                f"Can't continue {self.path}, which is left as it is: line {self._line_number} isn't as "
                f"`neighbourcap caption` writes it ({getattr(error, 'msg', error)}). Mend it, or choose another file."
            ) from error

    def append(self, rows: Sequence[Row]) -> None:
        text = ("\n" if self._needs_line_break else "") + ("" if self._has_header else self.format.header)
        text += "".join(self.format.line(row, is_first=not (self._has_rows or at)) for at, row in enumerate(rows))
        body, footer = encode(text), encode(self.format.footer)
        self._write(body + footer)
        if self._torn:
            logger.warning("Removed the torn last line of %s: %s", self.path, self._torn)
        self._end += len(body)
        self._size = self._end + len(footer)
        self._has_rows = self._has_rows or bool(rows)
        self._has_header, self._needs_line_break, self._torn = True, False, ""

    def _write(self, content: bytes) -> None:
        # Opened each time: after an editor has replaced the file, an open handle would write into nothing.
        try:
            with self.path.open("r+b" if self._size else "ab") as stream:
                is_unchanged = os.fstat(stream.fileno()).st_size == self._size
                if is_unchanged:
                    stream.truncate(self._end)
                    stream.seek(self._end)
                    stream.write(content)
        except OSError as error:
            raise StorageError(f"Couldn't write {self.path}: {error.strerror}. Its rows so far are kept.") from error
        if not is_unchanged:
            raise StorageError(f"Another program has changed {self.path}. Run the same command again to continue.")

    def _find_end(self) -> tuple[int, str, bool]:
        """Where new rows go, the torn line that they replace, and whether a line break must come first."""
        if not self._size:
            return 0, "", False
        start = max(0, self._size - _TAIL_BYTES)
        with self.path.open("rb") as stream:
            stream.seek(start)
            # A power cut can leave zeros where the last write was going.
            tail = stream.read().rstrip(b"\0")
        footer = encode(self.format.footer.strip())
        if footer:
            tail = tail.rstrip(b" ")
        before, line_break, last = (tail.rstrip() if footer else tail).rpartition(b"\n")
        line_start, line = start + len(before + line_break), last.decode(errors="replace")
        if line_break or not start:
            if last.strip() == footer:
                return line_start, "", False
            if not tail.endswith(b"\n") and self.format.is_torn(line):
                return line_start, line, False
        return start + len(tail), "", not tail.endswith(b"\n")

    def _lines(self) -> Iterator[str]:
        if not self._end:
            return
        left = self._end
        with self.path.open("rb") as stream:
            while left and (line := stream.readline(left)):
                left -= len(line)
                self._line_number += 1
                text = line.decode("utf-8-sig")
                self._has_header = self._has_header or bool(text.strip())
                yield text
