"""The sink behind `--output`: a file of rows that a later run continues or renews, and that people may edit."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from ..data.coco_ids import coco_id
from ..errors import ImageError, SettingError, StorageError
from ..photos.cache.known_photos import KnownPhotos
from ..photos.metadata.fields import plain
from ..photos.metadata.mark import Origin
from ..storage import digest_bytes, digest_json
from .formats import COLUMNS, format_for
from .inputs import Input, place_of
from .record import JobRecord, Mark, add_marks, read_marks, record_path, unwritable
from .row_index import KnownRow, RowIndex, encode
from .sink import Row, Sink
from .table_file import TableFile

logger = logging.getLogger(__name__)
_TEXT_COLUMNS = ("caption", "names", "keywords")  # numbers don't show an edit, since spreadsheets reformat them
_SECONDS_BETWEEN_REWRITES = 20
_DIGITS = 16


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
def open_table(
    path: Path,
    fingerprints: Mapping[str, str],
    columns: Sequence[str] = COLUMNS,
    renew: bool = False,
    known: KnownPhotos | None = None,
    flags: Mapping[str, Any] | None = None,
) -> Iterator[Sink]:
    """Start or continue `path`, as its only writer. With `known`, it notices a file that holds another picture."""
    check_output(path)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0))
        except filelock.Timeout:
            raise StorageError(f"Another `neighbourcap caption` is writing {path}.") from None
        except OSError as error:
            raise unwritable(path, error) from error
        table = _Table(path, fingerprints, columns, renew, known, flags or {})
        stack.callback(table.close)
        yield table
    table.report()


class _Table:
    """New rows are added at once. Changes to old ones are gathered, as each rewrite copies the whole file."""

    def __init__(
        self,
        path: Path,
        fingerprints: Mapping[str, str],
        columns: Sequence[str],
        renew: bool,
        known: KnownPhotos | None,
        flags: Mapping[str, Any],
    ) -> None:
        self._path, self._job, self._renew, self._known = path, _job_of(fingerprints), renew, known
        self._format = format_for(path, columns)
        self._file, self._ids, self._index = TableFile(path, self._format), set[str](), RowIndex()
        self._outdated = self._unmarked = 0
        record, found = JobRecord.read(path), {column for row in self._file.rows() for column in row}
        self._has_rows = bool(found)
        if record is None or not found:
            record = JobRecord(Path.cwd(), columns, {})
        added = [column for column in columns if column not in found and column not in record.columns]
        self._record = JobRecord(
            record.working_folder, [*record.columns, *added], record.fingerprints, {**record.flags, **flags}
        )
        self._format.wanted = [column for column in columns if column in self._record.columns]
        self._load()
        self._file.mend()

    def holds(self, item: Input) -> bool:
        if self._format.key_column == "image_id" and self._key_of(item) in self._ids:
            raise ImageError(
                f"{item.path} has the id {item.image_id!r} of an earlier file, and COCO results hold one caption "
                "per id. Write .jsonl or .csv to keep both."
            )
        if self._format.key_column == "image_id":
            self._ids.add(self._key_of(item))
        rows = self._index.with_key(self._key_of(item))
        return bool(rows) and not any(self._is_due(row, item) for row in rows)

    def _is_due(self, row: KnownRow, item: Input) -> bool:
        if row.mark is None:
            # Only the job that wrote a row of format 1 can tell, by writing it again, whether it has been edited.
            is_same_job = _job_of(self._record.fingerprints) == self._job
            self._unmarked += bool(self._record.fingerprints) and not is_same_job
            return self._renew and is_same_job
        if not row.is_ours:
            return False
        job = item.tagged().in_source(self._job) if self._renew else self._job
        if row.mark.origin.is_due(Origin(job, self._picture_of(item) if row.mark.picture else ""), self._renew):
            return True
        self._outdated += not row.mark.job.startswith(self._job)
        return False

    def _picture_of(self, item: Input) -> str:
        if self._known and self._format.key_column == "path":
            with suppress(ImageError):  # a photo that has become unreadable keeps its row
                return self._known.identify(item.file).picture
        return ""

    def store(self, results: Sequence[tuple[Input, Row]]) -> None:
        lines, marks = [], []
        for item, result in results:
            # The file's relative paths start from the folder where the job was begun.
            path = item.path if self._record.working_folder == Path.cwd() else str(Path(item.path).absolute())
            cells = self._format.cells({**result, "path": path})
            new = self._format.as_read(cells)
            mark = Mark(self._name(new), self._text(new), item.tagged().in_source(self._job), item.picture or "")
            place = {column: value for column, value in cells.items() if column in ("path", "image_id")}
            if rows := self._index.with_key(self._key_of(item)):
                for row in rows:
                    if row.is_ours:
                        self._index.plan_change(row, {name: cells[name] for name in cells if name not in place}, mark)
                    elif row.mark is None:
                        self._index.plan_change(row, {}, mark)
            elif rows := self._left_behind(item):
                for row in rows:
                    self._index.plan_change(row, *((cells, mark) if row.is_ours else (place, row.mark or mark)))
            else:
                lines.append(self._format.line(cells, is_first=not self._has_rows))
                marks.append(mark)
                self._has_rows = True
        if lines:
            add_marks(self._path, marks)
            self._file.append("".join(lines))
        if time.monotonic() >= self._next_rewrite and self._rewrite():
            self._load()

    def _left_behind(self, item: Input) -> list[KnownRow]:
        """The rows of this picture under a path where there is no file any more."""
        if not item.picture or self._format.key_column != "path":
            return []
        # A name that isn't valid text has escapes, and can't be looked for.
        rows = (row for row in self._index.unchanged_with_picture(item.picture) if rb"\udc" not in row.key)
        gone = [row for row in rows if not os.path.lexists(row.key)]
        return [row for row in gone if row.key == gone[0].key]

    def close(self) -> None:
        try:
            if self._rewrite():
                self._load()
        finally:
            self._index.close()

    def report(self) -> None:
        if self._outdated:
            logger.warning(
                "Rows of %s that come from another model, memory or setting: %d. "
                "--renew captions them again, and keeps the rows that you edited.",
                *(self._path, self._outdated),
            )
        if self._unmarked:
            logger.warning(
                "Rows of %s that an earlier release wrote with another model, memory or setting: %d. They may hold "
                "your corrections, so --renew keeps them. Delete a row to have its photo captioned again.",
                *(self._path, self._unmarked),
            )

    def _load(self) -> None:
        """Match the rows with their marks, and drop the marks that are left over."""
        began = time.monotonic()
        self._index.close()
        self._index = RowIndex(read_marks(self._path))
        for row in self._file.rows():
            self._index.add(self._key(row), self._name(row), self._text(row))
        self._record.write(self._path, self._index.marks())
        self._next_rewrite = time.monotonic() + _SECONDS_BETWEEN_REWRITES * (1 + time.monotonic() - began)

    def _rewrite(self) -> bool:
        if not self._index.has_changes:
            return False
        marks = []

        def changes_for(row: Row) -> Row | None:
            if (planned := self._index.planned_change(self._key(row), self._text(row))) is None:
                return None
            cells, mark = planned
            new = {**row, **self._format.as_read(cells)}
            marks.append(mark._replace(row=self._name(new), text=self._text(new) if "caption" in cells else mark.text))
            return cells

        # Until the file is replaced, the old text and the new both count as ours, and neither as renewed.
        self._file.rewrite(changes_for, lambda: add_marks(self._path, (mark._replace(job="") for mark in marks)))
        add_marks(self._path, marks)
        return True

    def _key_of(self, item: Input) -> str:
        return place_of(item.path) if self._format.key_column == "path" else str(coco_id(item.image_id))

    def _key(self, row: Row) -> str:
        key = str(row[self._format.key_column])
        return place_of(str(self._record.working_folder / key)) if self._format.key_column == "path" else key

    def _name(self, row: Row) -> str:
        return digest_bytes(encode(str(row[self._format.key_column])))[:_DIGITS]

    def _text(self, row: Row) -> str:
        own = (column for column in _TEXT_COLUMNS if column in self._record.columns)
        cells = {column: row[column] for column in own if row.get(column)}
        return digest_json({name: plain(cell) if isinstance(cell, str) else cell for name, cell in cells.items()})[
            :_DIGITS
        ]


def _job_of(fingerprints: Mapping[str, str]) -> str:
    return digest_json(dict(fingerprints))[:_DIGITS]
