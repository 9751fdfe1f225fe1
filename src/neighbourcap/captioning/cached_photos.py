"""Photos' regions through the feature cache, so that the backbone reads each picture once."""

import logging
import shutil
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from ..errors import ImageError, SettingError, StorageError
from ..models.images import PreparedImage
from ..photos.cache.feature_cache import CacheDir, FeatureCache
from ..photos.cache.known_photos import KnownPhotos, PhotoId
from ..photos.input import Input, OnUnreadable
from ..photos.read_ahead import read_ahead, room_to_decode
from ..photos.region_files import read_regions
from .reader import Reader

logger = logging.getLogger(__name__)
_BATCH_SIZE = 16
_BYTES_LEFT_FREE = 500_000_000  # for the captions, and for everything else on the disk


@dataclass
class _Photo:
    item: Input
    image: PreparedImage  # with pixels, until the backbone has read them
    id: PhotoId | None = None  # region files aren't cached


class CachedPhotos:
    """A reader's way to a library's files. A cache that can't be used is reported once, and the work goes on."""

    def __init__(self, reader: Reader, cache_dir: CacheDir = None) -> None:
        self._reader, self._specs = reader, {each.spec.fingerprint: each.spec for each in reader.extractors}
        self.known, self._is_storing = KnownPhotos(cache_dir), True
        self._caches: dict[str, FeatureCache] = {}
        with self._giving_up_storing():
            if reader.takes_photos:
                self._caches = {name: FeatureCache(spec, cache_dir) for name, spec in self._specs.items()}

    @property
    def folder(self) -> Path | None:
        """Of the cache of the regions that the memory is searched by."""
        cache = self._caches.get(self._reader.main.extractor.spec.fingerprint)
        return None if cache is None else cache.folder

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
                    picture, people = photo.id.picture if photo.id else None, replace(photo.item, people=None).tagged()
                    image = replace(photo.image, photo=photo.item.file, picture=picture, people=people)
                    yield replace(photo.item, picture=picture, people=people), image

    def read_one(self, item: Input) -> tuple[Input, PreparedImage]:
        def refuse(_: Input, error: ImageError) -> None:
            raise error

        (read,) = self.read([item], refuse)
        return read

    def _readable(self, items: Iterable[Input], on_error: OnUnreadable, batch_size: int) -> Generator[_Photo]:
        with closing(read_ahead(items, self._decoded, 2 * batch_size)) as readings:
            for item, reading in readings:
                try:
                    yield reading.result()
                except ImageError as error:
                    on_error(item, error)

    def _prepared(self, item: Input, content: Any) -> PreparedImage:
        try:
            return self._reader.prepare(content)
        except (ImageError, SettingError) as error:
            raise type(error)(f"Couldn't caption {item.path}: {error}") from None

    def _decoded(self, item: Input) -> _Photo:
        if item.locator or not self._reader.takes_photos:
            return _Photo(item, self._prepared(item, read_regions(item.locator) if item.locator else item.file))
        image = None

        def use_decoded(photo: PhotoId, decoded: Any) -> None:
            nonlocal image
            image = self._cached(photo) or self._prepared(item, decoded)

        photo = self.known.identify(item.file, use_decoded)
        if (image := image or self._cached(photo)) is None:
            with room_to_decode(item.file):
                image = self._reader.prepare(item.file)  # from the file, which may be decoded at a smaller size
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
            new = dict(zip(new, self._reader.extract(list(new.values())), strict=True))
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
