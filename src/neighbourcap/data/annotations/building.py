"""Entries as a `datasets.Dataset`."""

from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from ...storage import atomic_path, digest_json
from .options import DataOptions
from .records import Entry

# Embedded images beyond this go through a memory-mapped file in the cache of `datasets`.
MAX_BYTES_IN_MEMORY = 256 * 2**20
ROWS_PER_BATCH = 100


def build_dataset(entries: list[Entry], options: DataOptions) -> datasets.Dataset:
    text = datasets.Value("string")
    features = datasets.Features(
        {
            "image_id": text,
            **({"features": text} if options.features else {"image": datasets.Image()}),
            "captions": datasets.List(text),
            **({"group": text} if options.group_column else {}),
        }
    )
    info, schema = datasets.DatasetInfo(features=features), features.arrow_schema
    fingerprint = digest_json(
        [list(features), [(e.image_id, e.features or e.path or e.digest, e.captions, e.group) for e in entries]]
    )
    embedded = 0 if options.features else sum(len(entry.content) for entry in entries if entry.content is not None)
    if embedded <= MAX_BYTES_IN_MEMORY:
        return datasets.Dataset(_table(entries, schema), info=info, fingerprint=fingerprint)
    path = Path(datasets.config.HF_DATASETS_CACHE) / "neighbourcap" / f"{fingerprint}.arrow"
    if not path.is_file():
        with atomic_path(path) as partial, partial.open("wb") as stream, pa.ipc.new_stream(stream, schema) as writer:
            for start in range(0, len(entries), ROWS_PER_BATCH):
                writer.write_table(_table(entries[start : start + ROWS_PER_BATCH], schema))
    return datasets.Dataset.from_file(str(path), info=info)


def _table(entries: list[Entry], schema: pa.Schema) -> pa.Table:
    def row(entry: Entry) -> dict[str, Any]:
        content = None if entry.content is None or entry.features else bytes(entry.content)
        return {
            "image_id": entry.image_id,
            "image": {"bytes": content, "path": entry.path},
            "features": entry.features,
            "captions": entry.captions,
            "group": entry.group or f"image {entry.image_id}",  # an image in no group is a group of its own
        }

    return pa.Table.from_pylist([row(entry) for entry in entries], schema=schema)
