"""Captioned images from a folder, an annotation file, the Hub or a `datasets` object."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict

from .annotations.building import build_dataset
from .annotations.options import DEFAULT_SPLIT_SEED, DataOptions
from .annotations.reading import Splits, check_header, read_splits
from .annotations.records import Problems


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
) -> DatasetDict:
    """Read captioned images, finding the layout from the content. What has to be skipped is logged.

    Args:
        data: A folder, an annotation file, a Hub data set id, or a `Dataset` or `DatasetDict`.
        image_dir: The images' folder, if they aren't with the annotations.
        image_column: A table's column of images, where that is ambiguous.
        caption_column: Its column or columns of captions, where that is ambiguous.
        group_column: A column whose equal values mark shots of one thing, which stay in one split.
        features: Precomputed regions (bottom-up TSV, or a `.npz` or `.npy` per image) to use in place of images.
        strict: Raise `DataError` at the first problem instead of skipping it.
        split_seed: The seed of the splits that the source doesn't give.
        resplit: Ignore the source's splits.
        encoding: The encoding of text files that are neither Unicode nor Windows-1252.
        allow_outside_paths: Follow paths that lead out of the data's folder and `image_dir`.
        allow_urls: Download images that are given by URL.
        subset: The configuration of a Hub data set that has several.
        revision: The branch, tag or commit of a Hub data set.

    Returns:
        The non-empty ones of `train`, `validation` and `test`, with the columns `image_id`, `image` (or `features`),
        `captions` and, given a `group_column`, `group`.
    """
    options = DataOptions(
        image_dir=image_dir,
        image_column=image_column,
        caption_column=caption_column,
        group_column=group_column,
        features=features,
        strict=strict,
        split_seed=split_seed,
        resplit=resplit,
        encoding=encoding,
        allow_outside_paths=allow_outside_paths,
        allow_urls=allow_urls,
        subset=subset,
        revision=revision,
    )
    splits = _read(data, options, needs_images=True)
    return DatasetDict({name: build_dataset(entries, options) for name, entries in splits.items()})


def load_uncarved(data: Any, **options: Any) -> dict[str, Dataset]:
    """As `load_captions`, but with only the source's own splits. Data that has none is all `train`."""
    settings = DataOptions(**options)
    splits = _read(data, settings, needs_images=True, carves=False)
    return {name: build_dataset(entries, settings) for name, entries in splits.items()}


def load_references(data: str | Path | Dataset | DatasetDict, **options: Any) -> dict[str, dict[str, list[str]]]:
    """Captions by split and image id. It takes `load_captions`' options, but also works with no images at hand."""
    splits = _read(data, DataOptions(**options), needs_images=False)
    return {name: {entry.image_id: entry.captions for entry in entries} for name, entries in splits.items()}


def _read(data: object, options: DataOptions, needs_images: bool, carves: bool = True) -> Splits:
    problems = Problems(options.strict)
    splits = read_splits(data, options, problems, check=check_header, needs_images=needs_images, carves=carves)
    problems.log()
    return splits
