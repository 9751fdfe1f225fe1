"""An output file, and which inputs it holds already."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import filelock

from ..data.coco_ids import coco_id
from ..errors import SettingError, StorageError
from .formats import COLUMNS, Row, format_for
from .inputs import Input, place_of
from .record import JobRecord, record_path
from .row_file import RowFile
from .seen import Seen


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


class Output:
    """Made by `open_output`."""

    def __init__(self, file: RowFile, fingerprints: Mapping[str, str], done: Seen) -> None:
        self._file, self._done = file, done
        self.is_keyed_by_id = file.format.key_column == "image_id"
        record = JobRecord.read(file.path)
        self._base = record.working_folder if record else Path.cwd()
        has_rows = False
        for row in file.existing_rows():
            has_rows = True
            done.add(self._key(row))
        if record and has_rows:
            record.check_same_job(file.path, fingerprints)
        else:
            self._base = Path.cwd()
        JobRecord(fingerprints, self._base).write(file.path)
        file.append([])

    def holds(self, item: Input) -> bool:
        return (str(coco_id(item.image_id)) if self.is_keyed_by_id else place_of(item.path)) in self._done

    def append(self, rows: Sequence[Row]) -> None:
        if self._base != Path.cwd():
            # The file's relative paths start from the folder where the job was begun.
            rows = [{**row, "path": str(Path(row["path"]).absolute())} for row in rows]
        self._file.append(rows)

    def _key(self, row: Row) -> str:
        return str(row["image_id"]) if self.is_keyed_by_id else place_of(str(self._base / str(row["path"])))


@contextmanager
def open_output(path: Path, fingerprints: Mapping[str, str], columns: Sequence[str] = COLUMNS) -> Iterator[Output]:
    """Start `path`, or continue it if the same job wrote it, as its only writer."""
    check_output(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0))
        except filelock.Timeout:
            raise StorageError(f"Another `neighbourcap caption` is writing {path}.") from None
        yield Output(RowFile(path, format_for(path, columns)), fingerprints, stack.enter_context(closing(Seen())))
