"""Filling the feature cache for a data set."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
from datasets import Dataset
from filelock import Timeout
from tqdm.auto import tqdm

from ..errors import DataError, ImageError
from ..memory.memory import Identity
from ..vision.extractor import RegionExtractor
from .feature_cache import CacheDir, FeatureCache
from .image_sources import ImageSources
from .photo_paths import note_paths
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


def cache_features(
    dataset: Dataset,
    extractor: RegionExtractor,
    cache_dir: CacheDir = None,
    processes: Processes | None = None,
    strict: bool = False,
) -> CachedSplit:
    """Extract what the cache lacks. An unreadable image is named and left out, or refused if `strict`."""
    sources, cache = ImageSources(dataset), FeatureCache(extractor.spec, cache_dir)
    if sources.column == "features" and extractor.spec.backbone is not None:
        raise DataError(
            f"The data holds precomputed regions, but the model reads photos with {extractor.spec.backbone}."
        )
    job = _Extraction(sources, cache, extractor, processes or Processes.alone(), strict)
    digests = job.survey(len(dataset))
    job.fill(list(dict.fromkeys(digests.values())))
    kept = [row for row, digest in digests.items() if digest in cache]
    if job.processes.is_main:
        note_paths(((digests[row], path) for row in kept if (path := sources.path(row))), cache_dir)
    table = dataset.with_format(None).remove_columns([sources.column])
    if len(kept) < len(dataset):
        logger.warning("%d of %d images couldn't be read and are left out.", len(dataset) - len(kept), len(dataset))
        table = table.select(kept)
    return CachedSplit(table, [digests[row] for row in kept], cache, kept)


@dataclass
class _Extraction:
    sources: ImageSources
    cache: FeatureCache
    extractor: RegionExtractor
    processes: Processes
    strict: bool
    to_do: dict[str, int] = field(default_factory=dict)  # digest to row

    def survey(self, count: int) -> dict[int, str]:
        """The digest of each readable row. Notes which the cache lacks, and checks that they will fit."""
        spec, digests, needed_regions = self.extractor.spec, {}, 0
        for row in tqdm(range(count), "Checking the cache", unit="image", delay=3, disable=not self.processes.is_main):
            with self._skipping_unreadable(row):
                digests[row], regions = self.sources.digest(row)
                if digests[row] not in self.cache and self.to_do.setdefault(digests[row], row) == row:
                    needed_regions += regions or (spec.grid or 0) ** 2 + spec.pooled
        self.cache.check_space(2 * spec.width * needed_regions, len(self.to_do))
        return digests

    def fill(self, digests: list[str]) -> None:
        # Cut from all images and not the missing ones, so that every process and run cuts alike.
        size = max(1, min(_SHARD_IMAGES, math.ceil(len(digests) / self.processes.count)))
        shards = [digests[start : start + size] for start in range(0, len(digests), size)]
        shown = bool(self.to_do) and self.processes.is_main
        with tqdm(desc="Extracting features", total=len(self.to_do), unit="image", disable=not shown) as self._bar:
            for shard in self.processes.share(shards):
                with suppress(Timeout):  # another run is at it
                    self._fill_shard(shard, wait=False)
            self.processes.wait()
            for shard in shards:  # what is left: another run's shards, or those of a machine with its own cache
                self._fill_shard(shard, wait=True)

    def _fill_shard(self, shard: list[str], wait: bool) -> None:
        if not (wanted := [digest for digest in shard if digest in self.to_do]):
            return
        with self.cache.work_lock(shard).acquire(blocking=wait):
            self.cache.refresh()
            lacking = [digest for digest in wanted if digest not in self.cache]
            self._bar.update(len(wanted) - len(lacking))
            extracted: dict[str, np.ndarray] = {}
            for start in range(0, len(lacking), _BATCH_IMAGES):
                extracted |= self._extract(batch := lacking[start : start + _BATCH_IMAGES])
                self._bar.update(len(batch))
            if extracted:
                self.cache.add(extracted)
        for digest in wanted:
            del self.to_do[digest]

    def _extract(self, digests: list[str]) -> dict[str, np.ndarray]:
        read = self.extractor.checked_regions if self.sources.column == "features" else self.extractor.pixels
        images = {}
        for digest in digests:
            with self._skipping_unreadable(self.to_do[digest]):
                images[digest] = read(self.sources[self.to_do[digest]])
        if images and self.sources.column == "image":
            outputs = self.extractor.run(list(images.values()), self.processes.device)
            images = dict(zip(images, map(self.extractor.regions, outputs), strict=True))
        return {digest: regions.numpy() for digest, regions in images.items()}

    @contextmanager
    def _skipping_unreadable(self, row: int) -> Iterator[None]:
        try:
            yield
        except ImageError as error:
            message = f"Image {self.sources.image_ids[row]}: {error}"
            if self.strict:
                raise ImageError(message) from error
            logger.warning("Skipped. %s", message)
