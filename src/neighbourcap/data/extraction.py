"""Filling the feature cache for a data set."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from datasets import Dataset
from filelock import Timeout
from tqdm.auto import tqdm

from ..errors import DataError, ImageError
from ..memory.memory import Identity
from ..memory.photo_paths import note_paths
from ..photos.cache.feature_cache import CacheDir, FeatureCache
from ..photos.cache.known_photos import KnownPhotos
from ..photos.extractor import RegionExtractor
from .image_sources import ImageSources
from .processes import Processes

logger = logging.getLogger(__name__)
_SHARD_IMAGES = 64
_BATCH_IMAGES = 8


@dataclass
class CachedSplit:
    """A split's readable images. `table` has its columns except the images, which `cache` holds by `keys`."""

    table: Dataset
    digests: list[str]  # of the files
    cache: FeatureCache
    kept_rows: list[int]  # in the data set that this came from
    keys: list[str] | None = None  # by default the digests

    def __len__(self) -> int:
        return len(self.digests)

    def regions(self, row: int) -> np.ndarray:
        return self.cache[(self.keys or self.digests)[row]]

    def identities(self) -> list[Identity]:
        return identities_of(self.table, self.digests)


def identities_of(table: Dataset, digests: list[str]) -> list[Identity]:
    ids = list(map(str, table["image_id"][:])) if "image_id" in table.column_names else [None] * len(digests)
    groups = table["group"][:] if "group" in table.column_names else [None] * len(digests)
    return list(map(Identity._make, zip(ids, digests, groups, strict=True)))


def cache_features(
    dataset: Dataset,
    extractor: RegionExtractor,
    cache_dir: CacheDir = None,
    processes: Processes | None = None,
    strict: bool = False,
) -> CachedSplit:
    """Extract what the cache lacks. An unreadable image is named and left out, or refused if `strict`."""
    return Extraction(dataset, extractor, cache_dir, processes, strict).run()


class Extraction:
    """Making one finds the `digests` of the readable rows, and what the cache lacks. Only `run` needs the backbone."""

    def __init__(
        self, data: Dataset, extractor: RegionExtractor, cache_dir: CacheDir, processes: Processes | None, strict: bool
    ) -> None:
        spec = extractor.spec
        self.data, self.extractor, self.strict = data.with_format(None), extractor, strict
        self.processes = processes or Processes.alone()
        self.sources = ImageSources(data, prefers_regions=spec.backbone is None)
        if self.sources.are_regions and spec.backbone is not None:
            raise DataError(f"The data holds precomputed regions, but the model reads photos with {spec.backbone}.")
        self.cache = FeatureCache(spec, cache_dir)
        self.digests: dict[int, str] = {}
        self.keys: dict[int, str] = {}  # in the cache
        self.to_do: dict[str, int] = {}  # key to row
        self.known = KnownPhotos(cache_dir)
        needed_regions, hidden = 0, not self.processes.is_main
        for row in tqdm(range(len(data)), "Checking the cache", unit="image", delay=3, disable=hidden):
            with self._skipping_unreadable(row):
                photo, regions = self.sources.identify(row, self.known)
                self.digests[row], self.keys[row] = photo.digest, self.known.key_in(self.cache, photo)
                if self.keys[row] not in self.cache and self.to_do.setdefault(self.keys[row], row) == row:
                    needed_regions += regions or (spec.grid or 0) ** 2 + spec.pooled
        self.known.save()
        self.cache.check_space(2 * spec.width * needed_regions, len(self.to_do))

    def run(self) -> CachedSplit:
        self._fill(list(dict.fromkeys(self.keys.values())))
        kept, table = {row: digest for row, digest in self.digests.items() if self.keys[row] in self.cache}, self.data
        if self.processes.is_main:
            paths = ((digest, path) for row, digest in kept.items() if (path := self.sources.path(row)))
            note_paths(paths, self.cache.folder.parent)
        if len(kept) < len(table):
            logger.warning("%d of %d images couldn't be read and are left out.", len(table) - len(kept), len(table))
            table = table.select(list(kept))
        table = table.remove_columns([self.sources.column])
        return CachedSplit(table, list(kept.values()), self.cache, list(kept), [self.keys[row] for row in kept])

    def _fill(self, digests: list[str]) -> None:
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
        read = self.extractor.checked_regions if self.sources.are_regions else self.extractor.pixels
        images = {}
        for digest in digests:
            with self._skipping_unreadable(self.to_do[digest]):
                images[digest] = read(self.sources[self.to_do[digest]])
        if images and not self.sources.are_regions:
            outputs = self.extractor.run(list(images.values()), self.processes.device)
            images = dict(zip(images, map(self.extractor.regions, outputs), strict=True))
        return {digest: regions.numpy() for digest, regions in images.items()}

    @contextmanager
    def _skipping_unreadable(self, row: int) -> Iterator[None]:
        try:
            yield
        except ImageError as error:
            name = self.data["image_id"][row] if "image_id" in self.data.column_names else f"in row {row}"
            message = f"Image {name}: {error}"
            if self.strict:
                raise ImageError(message) from error
            logger.warning("Skipped. %s", message)
