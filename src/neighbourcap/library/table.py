"""The sink behind `--output`: a file of rows that only ever grows, and that a later run continues."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import filelock

from ..data.coco_ids import coco_id
from ..errors import ImageError, SettingError, StorageError
from .formats import COLUMNS, JsonLines, format_for
from .inputs import Input, place_of
from .record import JobRecord, record_path, unwritable
from .seen import Seen, encode
from .sink import Row, Sink

logger = logging.getLogger(__name__)


def check_output(path: Path) -> None:
    """The refusals that need no model."""
    format_for(path)
    if path.exists() and not path.is_file():
        raise SettingError(f"The output {path} must be a file.")
    if path.exists() and path.stat().st_size and not record_path(path).exists():
        raise StorageError(
            f"{path} exists, and there is no {record_path(path).name} to show that `neighbourcap caption` wrote it. "
            "It is left as it is. Choose another output file, or move this one away."
        )


@contextmanager
def open_table(path: Path, fingerprints: Mapping[str, str], columns: Sequence[str] = COLUMNS) -> Iterator[Sink]:
    """Start `path`, or continue it if the same job wrote it, as its only writer."""
    check_output(path)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0))
        except filelock.Timeout:
            raise StorageError(f"Another `neighbourcap caption` is writing {path}.") from None
        except OSError as error:
            raise unwritable(path, error) from error
        yield _Table(path, format_for(path, columns), fingerprints, stack.enter_context(closing(Seen())))


class _Table:
    def __init__(self, path: Path, format: JsonLines, fingerprints: Mapping[str, str], seen: Seen) -> None:
        """Nothing is changed until the whole file has been read, and found to be this job's."""
        self._path, self._format, self._seen = path, format, seen
        self._size = path.stat().st_size if path.exists() else 0
        self._end = 0  # of the last whole line, where new rows go
        self._has_rows = False
        record = JobRecord.read(path)
        self._base = record.working_folder if record else Path.cwd()
        lacking, torn = self._read_rows() if self._size else (format.header, "")
        if record and self._has_rows:
            record.check_same_job(path, fingerprints)
        else:
            self._base = Path.cwd()
        JobRecord(fingerprints, self._base).write(path)
        self._append(lacking)
        if torn:
            logger.warning("Removed the torn last line of %s: %s", path, torn)

    def holds(self, item: Input) -> bool:
        if self._format.key_column == "path":
            return f"row {place_of(item.path)}" in self._seen
        if not self._seen.add(f"input {coco_id(item.image_id)}"):
            raise ImageError(
                f"{item.path} has the id {item.image_id!r} of an earlier file, and COCO results hold one caption "
                "per id. Write .jsonl or .csv to keep both."
            )
        return f"row {coco_id(item.image_id)}" in self._seen

    def store(self, results: Sequence[tuple[Input, Row]]) -> None:
        text = ""
        for item, row in results:
            # The file's relative paths start from the folder where the job was begun.
            path = item.path if self._base == Path.cwd() else str(Path(item.path).absolute())
            text += self._format.line({**row, "path": path}, is_first=not self._has_rows)
            self._has_rows = True
        self._append(text)

    def _read_rows(self) -> tuple[str, str]:
        """Note each row's key. Returns what must be written before a new row, and a torn last line."""
        column, footer = self._format.key_column, encode(self._format.footer.strip())
        number, header, line_break, torn = 0, self._format.header, "", ""

        def whole_lines() -> Iterator[str]:
            nonlocal number, header, line_break, torn
            for raw in stream:
                number += 1
                line = raw.rstrip(b"\0")  # a power cut can leave zeros where the last write was going
                if footer and line.strip() == footer:
                    if stream.read().rstrip(b"\0").strip():
                        raise ValueError("more follows the end of the list")
                elif not line.endswith(b"\n") and self._format.is_torn(text := line.decode(errors="replace")):
                    torn = text.strip()
                else:
                    self._end += len(line)
                    text = line.decode("utf-8-sig")
                    header, line_break = "" if text.strip() else header, "" if text.endswith("\n") else "\n"
                    yield text

        try:
            with self._path.open("rb") as stream:
                for row in self._format.rows(whole_lines()):
                    if not isinstance(row, dict) or not isinstance(key := row.get(column), str | int):
                        raise ValueError(f"the row has no {column}")
                    self._seen.add(f"row {place_of(str(self._base / str(key))) if column == 'path' else key}")
                    self._has_rows = True
        except (ValueError, RecursionError) as error:
            raise StorageError(
                f"Can't continue {self._path}, which is left as it is: line {number} isn't as `neighbourcap caption` "
                f"writes it ({getattr(error, 'msg', error)}). Mend it, or choose another file."
            ) from error
        return line_break + header, torn

    def _append(self, text: str) -> None:
        body, footer = encode(text), encode(self._format.footer)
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
            raise StorageError(f"Another program has changed {self._path}. Run the same command again to continue.")
        self._end += len(body)
        self._size = self._end + len(footer)
