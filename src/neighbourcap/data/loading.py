"""Captioned images from a folder, an annotation file, the Hub or a `datasets` object."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from datasets import Dataset, DatasetDict

from ..storage import atomic_path, digest_json
from .formats.reading import Splits, read_and_report
from .formats.records import Entry
from .options import DEFAULT_SPLIT_SEED

# Embedded images and captions beyond this go through a memory-mapped file in the cache of `datasets`.
MAX_BYTES_IN_MEMORY = 256 * 2**20
ROWS_PER_BATCH = 100


def load_captions(
    data: str | Path | Dataset | DatasetDict,
    *,
    image_dir: str | Path | None = None,
    image_column: str | None = None,
    caption_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    features: str | Path | None = None,
    strict: bool = False,
    split_seed: int = DEFAULT_SPLIT_SEED,
    resplit: bool = False,
    encoding: str | None = None,
    allow_outside_paths: bool = False,
    allow_urls: bool = False,
    subset: str | None = None,
    revision: str | None = None,
    skip_unedited: bool = False,
) -> DatasetDict:
    """Read captioned images, finding the layout from the content. What has to be skipped is logged.

    Args:
        data: A folder, an annotation file, a Hub data set id, or a `Dataset` or `DatasetDict`.
        image_dir: The images' folder, if they aren't with the annotations.
        image_column: A table's column of images, where that is ambiguous. Dots lead into nested fields: `data.image`.
        caption_column: Its column or columns of captions, where that is ambiguous.
        group_column: A column whose equal values mark shots of one thing, which stay in one split.
        features: Precomputed regions (bottom-up TSV, or a `.npz` or `.npy` per image) to use in place of images.
        strict: Raise `DataError` at the first problem instead of skipping it.
        split_seed: The seed of the splits that the source doesn't give.
        resplit: Ignore the source's splits.
        encoding: The encoding of text files that aren't Unicode. Without it, it is guessed, which is a problem.
        allow_outside_paths: Follow paths that lead out of the data's folder and `image_dir`.
        allow_urls: Download images that are given by URL.
        subset: The configuration of a Hub data set that has several.
        revision: The branch, tag or commit of a Hub data set.
        skip_unedited: Leave out captions that are as `neighbourcap caption` wrote them.

    Returns:
        The non-empty ones of `train`, `validation` and `test`, with the columns `image_id`, `image` (or `features`),
        `captions` and, given a `group_column`, `group`.
    """
    options = {name: value for name, value in locals().items() if name != "data"}
    return _datasets(read_and_report(data, options), options)


def load_uncarved(data: Any, **options: Any) -> DatasetDict:
    """As `load_captions`, but with only the source's own splits. Data that has none is all `train`."""
    return _datasets(read_and_report(data, options, carves=False), options)


def _datasets(splits: Splits, options: dict[str, Any]) -> DatasetDict:
    text = datasets.Value("string")
    features = datasets.Features(
        {
            "image_id": text,
            **({"features": text} if options.get("features") else {"image": datasets.Image()}),
            "captions": datasets.List(text),
            **({"group": text} if options.get("group_column") else {}),
        }
    )
    return DatasetDict({name: _build_dataset(entries, features) for name, entries in splits.items()})


def _build_dataset(entries: list[Entry], features: datasets.Features) -> Dataset:
    info, schema = datasets.DatasetInfo(features=features), features.arrow_schema
    fingerprint = digest_json([list(features), *map(_digest, _batches(entries))])
    embedded = sum(len(entry.content) for entry in entries if entry.content is not None and not entry.features)
    if embedded + sum(len(caption) for entry in entries for caption in entry.captions) <= MAX_BYTES_IN_MEMORY:
        return Dataset(_table(entries, schema), info=info, fingerprint=fingerprint)
    path = Path(datasets.config.HF_DATASETS_CACHE) / "neighbourcap" / f"{fingerprint}.arrow"
    if not path.is_file():
        with atomic_path(path) as partial, partial.open("wb") as stream, pa.ipc.new_stream(stream, schema) as writer:
            for batch in _batches(entries):
                writer.write_table(_table(batch, schema))
    return Dataset.from_file(str(path), info=info)


def _batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    return (entries[start : start + ROWS_PER_BATCH] for start in range(0, len(entries), ROWS_PER_BATCH))


def _digest(entries: list[Entry]) -> str:
    return digest_json([(e.image_id, e.features or e.path or e.digest, e.captions, e.group) for e in entries])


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
