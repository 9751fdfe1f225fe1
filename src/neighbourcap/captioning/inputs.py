"""What the pipeline takes: one image, or a stream of them."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from transformers.pipelines.pt_utils import KeyDataset

from ..errors import DataError
from ..photos.region_files import read_regions


def as_stream(inputs: Any) -> Iterable[Any] | None:
    """The images of a data set or an iterator, or None for anything else.

    A data set's photos come undecoded, so that they get the limits, formats and messages of any other photo.
    """
    kinds: Any = (Iterator, torch.utils.data.Dataset)
    if datasets := sys.modules.get("datasets"):  # it takes a second to import, and who has a data set has done that
        inputs = _undecoded(inputs, datasets)
        kinds += (datasets.Dataset, datasets.IterableDataset, datasets.Column, datasets.IterableColumn)
    return inputs if isinstance(inputs, kinds) and not hasattr(inputs, "read") else None


def _undecoded(inputs: Any, datasets: Any) -> Any:
    if isinstance(inputs, datasets.DatasetDict | datasets.IterableDatasetDict):
        raise DataError(f"Choose one split of the data set: {', '.join(map(str, inputs))}.")
    table, column = inputs, None
    if isinstance(inputs, datasets.Column | datasets.IterableColumn | KeyDataset):
        table, column = (
            (inputs.dataset, inputs.key) if isinstance(inputs, KeyDataset) else (inputs.source, inputs.column_name)
        )
    # A transform of the user's own expects decoded photos.
    if (
        isinstance(table, datasets.Dataset | datasets.IterableDataset)
        and getattr(table, "format", {}).get("type") != "custom"
    ):
        photos = [name for name, kind in (table.features or {}).items() if isinstance(kind, datasets.Image)]
        if column is None and "features" not in (table.features or {}):
            column = photos[0] if len(photos) == 1 and "image" not in table.features else "image"
        if column in photos:
            plain = table.select_columns([column]).with_format(None).cast_column(column, datasets.Image(decode=False))
            return (row[column] for row in plain)
    return inputs


def is_encoded(item: Any) -> bool:
    """Whether it is a path or a file's bytes, as opposed to pixels, regions or an open file."""
    return isinstance(item, str | os.PathLike | bytes) or (isinstance(item, dict) and item.keys() <= {"bytes", "path"})


def image_of(item: Any) -> Any:
    """The photo or the regions that a row, a path or an open file stands for."""
    if isinstance(item, dict) and not item.keys() <= {"bytes", "path"}:
        if not item.keys() & {"image", "features"}:
            raise DataError(f"A row needs an 'image' column, and this one has: {', '.join(item)}.")
        item = read_regions(item["features"]) if "features" in item else item["image"]
    elif isinstance(item, str | os.PathLike) and os.fspath(item).lower().endswith((".npy", ".npz")):
        item = read_regions(os.fspath(item))
    return item.read() if hasattr(item, "read") else item
