"""Filling the feature cache for a data set."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset, Image
from filelock import Timeout
from tqdm.auto import tqdm

from ..errors import DataError, ImageError
from ..memory.memory import Identity
from ..storage import digest_bytes, digest_file
from ..vision.extractor import RegionExtractor
from ..vision.region_files import read_regions
from .feature_cache import CacheDir, FeatureCache
from .processes import Processes

logger = logging.getLogger(__name__)
_SHARD_IMAGES = 64
_BATCH_IMAGES = 8


@dataclass
class CachedSplit:
    """A split's readable images. `table` has its columns except the images, which `cache` holds by digest."""

    table: Dataset
    digests: list[str]
    cache: FeatureCache
    kept_rows: list[int]  # in the data set that this came from

    def __len__(self) -> int:
        return len(self.digests)

    def regions(self, row: int) -> np.ndarray:
        return self.cache[self.digests[row]]

    def identities(self) -> list[Identity]:
        groups = self.table["group"][:] if "group" in self.table.column_names else [None] * len(self)
        return [
            Identity(str(image_id), *rest)
            for image_id, *rest in zip(self.table["image_id"][:], self.digests, groups, strict=True)
        ]


class _Sources:
    """A data set's photos or region files, undecoded."""

    def __init__(self, dataset: Dataset) -> None:
        self.column = "features" if "features" in dataset.column_names else "image"
        if missing := {"image_id", self.column} - set(dataset.column_names):
            raise DataError(f"The data set has no column {min(missing)!r}. Read it with neighbourcap.load_captions.")
        self._values = dataset.select_columns([self.column]).with_format(None)
        if isinstance(dataset.features[self.column], Image):
            self._values = self._values.cast_column(self.column, Image(decode=False))

    def __getitem__(self, row: int) -> Any:
        value = self._values[row][self.column]
        return read_regions(value) if self.column == "features" else value

    def digest(self, row: int) -> tuple[str, int]:
        """The digest of its content, and its number of regions where that is known."""
        value = self[row]
        if isinstance(value, np.ndarray):
            return digest_bytes(value.tobytes() + str(value.shape).encode()), len(value)
        if isinstance(value, dict) and value.get("bytes"):
            return digest_bytes(value["bytes"]), 0
        path = value.get("path") if isinstance(value, dict) else value
        try:
            return digest_file(Path(path or "")), 0
        except OSError as error:
            raise ImageError(f"Couldn't read {path}: {error.strerror}.") from error


def cache_features(
    dataset: Dataset,
    extractor: RegionExtractor,
    cache_dir: CacheDir = None,
    processes: Processes | None = None,
    strict: bool = False,
) -> CachedSplit:
    """Extract what the cache lacks. An unreadable image is named and left out, or refused if `strict`."""
    processes = processes or Processes.alone()
    spec, sources, cache = extractor.spec, _Sources(dataset), FeatureCache(extractor.spec, cache_dir)
    if sources.column == "features" and spec.backbone is not None:
        raise DataError(f"The data holds precomputed regions, but the model reads photos with {spec.backbone}.")
    digests: dict[int, str] = {}
    missing: dict[str, int] = {}  # digest to row
    first_rows: dict[str, int] = {}
    problems: dict[int, ImageError] = {}
    needed_bytes = 0

    def skip(row: int, error: ImageError) -> None:
        if strict:
            raise error
        problems[row] = error

    for row in tqdm(range(len(dataset)), "Checking the cache", unit="image", delay=3, disable=not processes.is_main):
        try:
            digests[row], count = sources.digest(row)
        except ImageError as error:
            skip(row, error)
            continue
        if first_rows.setdefault(digests[row], row) == row and digests[row] not in cache:
            missing[digests[row]] = row
            needed_bytes += 2 * spec.width * (count or (spec.grid or 0) ** 2 + spec.pooled)
    cache.check_space(needed_bytes, len(missing))

    # Cut from all images and not the missing ones, so that every process and run cuts alike.
    ordered = list(first_rows)
    size = max(1, min(_SHARD_IMAGES, math.ceil(len(ordered) / processes.count)))
    shards = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    shards_of_mine = processes.share(shards)
    with tqdm(
        desc="Extracting features", total=len(missing), unit="image", disable=not (missing and processes.is_main)
    ) as bar:
        # Own shards first; then wait for the rest, and take over what nobody is doing (another machine's share).
        for work, wait in ((shards_of_mine, False), (shards, True)):
            if wait:
                processes.wait()
            for shard in work:
                if all(digest in cache for digest in shard):
                    continue
                with suppress(Timeout), cache.work_lock(shard).acquire(blocking=wait):
                    cache.refresh()
                    rows = [
                        missing[digest] for digest in shard if digest not in cache and missing[digest] not in problems
                    ]
                    extracted = {
                        digests[row]: regions
                        for row, regions in _extract(sources, rows, extractor, processes.device, skip)
                    }
                    if extracted:
                        cache.add(extracted)
                bar.update(sum(digest in cache for digest in missing) - bar.n)
        bar.update(sum(digest in cache for digest in missing) - bar.n)

    kept = [row for row, digest in digests.items() if digest in cache]
    for error in problems.values():
        logger.warning("Skipped: %s", error)
    if len(kept) < len(dataset):
        logger.warning("%d of %d images couldn't be read and are left out.", len(dataset) - len(kept), len(dataset))
    table = dataset.with_format(None).remove_columns([sources.column])
    return CachedSplit(
        table if len(kept) == len(table) else table.select(kept), [digests[row] for row in kept], cache, kept
    )


def _extract(
    sources: _Sources, rows: Sequence[int], extractor: RegionExtractor, device: torch.device, skip: Any
) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(rows), _BATCH_IMAGES):
        photos = {}
        for row in rows[start : start + _BATCH_IMAGES]:
            try:
                if sources.column == "features":
                    yield row, extractor.checked_regions(sources[row]).numpy()
                else:
                    photos[row] = extractor.pixels(sources[row])
            except ImageError as error:
                skip(row, error)
        if photos:
            for row, output in zip(photos, extractor.run(list(photos.values()), device), strict=True):
                yield row, extractor.regions(output).numpy()
