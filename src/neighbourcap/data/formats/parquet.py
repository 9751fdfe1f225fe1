"""Parquet tables, with images by name or embedded."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import cached_assets_path

from ...errors import DataError, StorageError
from ...storage import atomic_path, digest_json
from ..annotations.arrow_tables import read_arrow
from ..annotations.files import AnnotationFile
from ..annotations.records import Record
from .base import register_format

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
    return read_arrow(file, table)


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
