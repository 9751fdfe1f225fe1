"""Arrow tables: Parquet files, and `datasets` in memory or on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import cached_assets_path

from ...errors import DataError, StorageError
from ...storage import atomic_path, digest_json
from ..options import DataOptions
from .files import AnnotationFile, register_format
from .records import Problems, Record, Source
from .tables import read_rows
from .values import split_in_name

MAX_BYTES_IN_MEMORY = 64 * 2**20


@register_format("parquet", suffixes=[".parquet"], generic=True)
def read_parquet(file: AnnotationFile) -> Iterator[Record] | None:
    if file.path.suffix.lower() != ".parquet" and not file.head.startswith("PAR1"):
        return None
    try:
        with pq.ParquetFile(file.path) as parquet:
            table = parquet.read() if file.path.stat().st_size <= MAX_BYTES_IN_MEMORY else _mapped(file, parquet)
        table.validate(full=True)
    except StorageError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"{file.name} is damaged or isn't a Parquet file: {error}") from error
    return _read_table(file, table)


def _mapped(file: AnnotationFile, parquet: pq.ParquetFile) -> pa.Table:
    """Unpack into the cache once, so that embedded images needn't fit into memory."""
    status = file.path.stat()
    key = digest_json([file.path.resolve(), status.st_size, status.st_mtime_ns])
    path = cached_assets_path("neighbourcap", "tables") / f"{key}.arrow"
    if not path.is_file():
        with atomic_path(path) as partial, pa.ipc.new_stream(str(partial), parquet.schema_arrow) as writer:
            for batch in parquet.iter_batches(batch_size=256):
                writer.write_batch(batch)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def _read_table(file: AnnotationFile, table: pa.Table) -> Iterator[Record]:
    batches, names = table.to_batches(max_chunksize=1000), table.column_names
    cells = (row for batch in batches for row in zip(*map(_cells, batch.columns), strict=True))
    rows = ((f"{file.name}, row {number}", dict(zip(names, row, strict=True))) for number, row in enumerate(cells, 1))
    return read_rows(file, rows, names)


def _cells(column: pa.Array) -> list[Any]:
    """Images stay buffers in the table, which is memory-mapped when it is large."""
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return [{"bytes": cell.as_buffer()} if cell.is_valid else None for cell in column]
    if pa.types.is_struct(column.type) and {"bytes", "path"} <= set(column.type.names):
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        contents = (cell.as_buffer() if cell.is_valid else None for cell in fields["bytes"])
        return [{"bytes": data, "path": path} for data, path in zip(contents, fields["path"].to_pylist(), strict=True)]
    return column.to_pylist()


def is_saved_dataset(folder: Path) -> bool:
    has_one_split = (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    return has_one_split or (folder / "dataset_dict.json").is_file()


def read_dataset(data: Any, folder: Path, options: DataOptions, problems: Problems) -> Iterator[Source]:
    """`data` is a `Dataset`, a `DatasetDict` or the folder in which one was saved."""
    import datasets

    try:
        data = datasets.load_from_disk(str(data)) if isinstance(data, Path) else data
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder} is a damaged saved data set: {error}") from error
    for name, part in data.items() if isinstance(data, dict) else [(None, data)]:
        if not isinstance(part, datasets.Dataset):
            raise DataError(f"Expected a path, a Hub id, a Dataset or a DatasetDict, but got {type(part).__name__}.")
        split = split_in_name(str(name or ""))
        if name and not split and len(data) > 1 and not options.resplit:
            raise DataError(f"Unknown split {name!r}. Call it train, validation or test, or give --resplit.")
        if len(part):
            file = AnnotationFile(folder, f"split {name}" if name else "the data set", options, problems)
            # The rows in their current order (after `select` or `shuffle`), with no image decoded.
            records = list(_read_table(file, pa.concat_tables(part.with_format("arrow").iter(batch_size=1000))))
            if split == "test" and not any(record.captions for record in records):  # one for a test server
                for record in records:
                    record.captions = None
            yield Source(file.name, records, folder, split)
