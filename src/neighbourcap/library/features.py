"""Photos' regions through the feature cache, so that the backbone reads each picture once."""

import logging
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..captioning.pipeline import CaptionPipeline
from ..errors import DataError, ImageError, StorageError
from ..models.images import PreparedImage
from ..photos.cache.feature_cache import CacheDir, FeatureCache
from ..photos.cache.known_photos import KnownPhotos, PhotoId
from ..photos.extractor import RegionExtractor
from ..photos.read_ahead import read_ahead, room_to_decode
from .inputs import Input, OnUnreadable, prepared

logger = logging.getLogger(__name__)
_BATCH_SIZE = 16
_BYTES_LEFT_FREE = 500_000_000  # for the captions, and for everything else on the disk


def photo_regions(
    pipe: CaptionPipeline,
    items: Iterable[Input],
    on_error: Callable[[Path, DataError], None],
    cache_dir: CacheDir = None,
) -> Iterator[tuple[Input, Tensor]]:
    """In order, each readable photo with the float16 regions (regions, width) that the model's memory is searched by.

    The backbone is loaded only if a picture is new. `on_error` gets each file that can't be read.
    """
    extractor = pipe.model.memory_owner.extractor
    with closing(PhotoFeatures(pipe, cache_dir, [extractor])) as features:
        for item, image in features.read(items, lambda item, error: on_error(item.file, error)):
            yield item, image.regions[extractor.spec.fingerprint]


@dataclass
class _Photo:
    item: Input
    image: PreparedImage  # with pixels, until the backbone has read them
    id: PhotoId | None = None  # region files aren't cached


class PhotoFeatures:
    """A cache that can't be used is reported once, and the work goes on without it."""

    def __init__(
        self, pipe: CaptionPipeline, cache_dir: CacheDir = None, extractors: Sequence[RegionExtractor] = ()
    ) -> None:
        self._pipe, self._extractors = pipe, extractors or pipe.model.extractors
        self._specs = {extractor.spec.fingerprint: extractor.spec for extractor in self._extractors}
        self.known, self._is_storing = KnownPhotos(cache_dir), True
        self._caches: dict[str, FeatureCache] = {}
        with self._giving_up_storing():
            if pipe.takes_photos:
                self._caches = {name: FeatureCache(spec, cache_dir) for name, spec in self._specs.items()}

    def close(self) -> None:
        self.known.save()
        for cache in self._caches.values():
            cache.close()

    def read(
        self, items: Iterable[Input], on_error: OnUnreadable, batch_size: int = _BATCH_SIZE
    ) -> Generator[tuple[Input, PreparedImage]]:
        """In order, each readable input with its `picture` filled in, and its regions for every extractor."""
        with closing(self._readable(items, on_error, batch_size)) as photos:
            while batch := list(islice(photos, batch_size)):
                self._extract([photo for photo in batch if photo.image.pixels])
                self.known.save()
                for photo in batch:
                    yield replace(photo.item, picture=photo.id.picture if photo.id else None), photo.image

    def _readable(self, items: Iterable[Input], on_error: OnUnreadable, batch_size: int) -> Generator[_Photo]:
        with closing(read_ahead(items, self._read_one, 2 * batch_size)) as readings:
            for item, reading in readings:
                try:
                    yield reading.result()
                except ImageError as error:
                    on_error(item, error)

    def _read_one(self, item: Input) -> _Photo:
        if item.locator or not self._pipe.takes_photos:
            return _Photo(item, prepared(self._pipe.prepare, item, item.read()))
        image = None

        def use_decoded(photo: PhotoId, decoded: Any) -> None:
            nonlocal image
            image = self._cached(photo) or prepared(self._pipe.prepare, item, decoded)

        photo = self.known.identify(item.file, use_decoded)
        if (image := image or self._cached(photo)) is None:
            with room_to_decode(item.file):
                image = self._pipe.prepare(item.file)  # from the file, which may be decoded at a smaller size
        return _Photo(item, image, photo)

    def _cached(self, photo: PhotoId) -> PreparedImage | None:
        regions = {}
        with self._giving_up_storing():
            for name, cache in self._caches.items():
                if (found := cache.get(self.known.key_in(cache, photo))) is not None:
                    regions[name] = torch.from_numpy(found)
        return PreparedImage(regions=regions) if len(regions) == len(self._specs) else None

    def _extract(self, photos: Sequence[_Photo]) -> None:
        ids = [photo.id for photo in photos if photo.id]
        # A copy may have been extracted since this photo was read ahead.
        images = {id.picture: self._cached(id) or photo.image for id, photo in zip(ids, photos, strict=True)}
        if new := {picture: image for picture, image in images.items() if image.pixels}:
            new = dict(zip(new, self._pipe.extract(list(new.values()), self._extractors), strict=True))
            self._store(new)
        for id, photo in zip(ids, photos, strict=True):
            photo.image = new.get(id.picture) or images[id.picture]

    def _store(self, images: dict[str, PreparedImage]) -> None:
        with self._giving_up_storing():
            for name, cache in self._caches.items() if self._is_storing else ():
                if (free := shutil.disk_usage(cache.folder).free) < _BYTES_LEFT_FREE:
                    raise StorageError(f"The disk of {cache.folder.parent} has only {free / 1e9:.2f} GB free.")
                if new := {key: image.regions[name].numpy() for key, image in images.items() if key not in cache}:
                    cache.add(new)

    @contextmanager
    def _giving_up_storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._is_storing:
                logger.warning(
                    "%s The photos' features aren't kept, so renewing and searching will read the photos again. "
                    "Set NEIGHBOURCAP_CACHE to keep them elsewhere.",
                    error,
                )
            self._is_storing = False
