"""Arrow tables: Parquet files, and `datasets` in memory or on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import DataError
from .files import AnnotationFile
from .options import DataOptions
from .records import Problems, Record, Source
from .tables import Row, read_rows
from .values import split_in_name


def read_arrow(file: AnnotationFile, table: pa.Table) -> Iterator[Record]:
    def rows() -> Iterator[Row]:
        number = 0
        for batch in table.to_batches(max_chunksize=1000):
            for cells in zip(*map(_cells, batch.columns), strict=True):
                number += 1
                yield f"{file.name}, row {number}", cells

    return read_rows(file, table.column_names, rows())


def _cells(column: pa.Array) -> list[Any]:
    """Images stay buffers in the table, which is memory-mapped when it is large."""
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return [{"bytes": cell.as_buffer()} if cell.is_valid else None for cell in column]
    if pa.types.is_struct(column.type) and {"bytes", "path"} <= set(column.type.names):
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        contents = [cell.as_buffer() if cell.is_valid else None for cell in fields["bytes"]]
        return [
            {"bytes": content, "path": path} for content, path in zip(contents, fields["path"].to_pylist(), strict=True)
        ]
    return column.to_pylist()


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    )


def load_saved_dataset(folder: Path) -> Any:
    import datasets

    try:
        return datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder} is a damaged saved data set: {error}") from error


def read_dataset(data: Any, folder: Path, options: DataOptions, problems: Problems) -> Iterator[Source]:
    import datasets

    for name, part in data.items() if isinstance(data, dict) else [(None, data)]:
        if not isinstance(part, datasets.Dataset):
            raise DataError(f"Expected a path, a Hub id, a Dataset or a DatasetDict, but got {type(part).__name__}.")
        split = split_in_name(str(name or ""))
        if name and not split and len(data) > 1 and not options.resplit:
            raise DataError(f"Unknown split {name!r}. Call it train, validation or test, or give --resplit.")
        if len(part):
            file = AnnotationFile(folder, f"split {name}" if name else "the data set", options, problems)
            yield Source(file.name, _with_uncaptioned(read_arrow(file, _table(part)), split), folder, split)


def _table(dataset: Any) -> pa.Table:
    """The rows in their current order (after `select` or `shuffle`), with no image decoded."""
    return pa.concat_tables(dataset.with_format("arrow").iter(batch_size=1000))


def _with_uncaptioned(records: Iterator[Record], split: str | None) -> list[Record]:
    """A test split without a single caption is one for a test server."""
    listed = list(records)
    if split == "test" and not any(record.captions for record in listed):
        for record in listed:
            record.captions = None
    return listed
