"""The photos on the page, which are read and kept up to date a few at a time."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from ...captioning.cached_photos import CachedPhotos
from ...captioning.draft_cache import drafts_of
from ...captioning.pipeline import CaptionPipeline
from ...errors import ImageError, SettingError
from ...library.inputs import Input
from ...library.library import Library
from ...models.images import PreparedImage
from ...photos.input import OnUnreadable
from ...photos.metadata.labels import labels_of
from ..showing import printable
from ..verdict import verdict_of
from .journal import Journal
from .photo import Photo, id_of

logger = logging.getLogger(__name__)
_STEP, _BATCH = 8, 32  # photos; a person's request waits for one step at most
Read = tuple[Input, PreparedImage]


class Gallery:
    """Without a folder, it holds the photos that were dropped. Whoever changes it holds `turn`."""

    def __init__(self, pipe: CaptionPipeline, folder: Path | None, library: Library, journal: Journal) -> None:
        self.pipe, self.folder, self._library, self._journal = pipe, folder, library, journal
        self.photos: dict[str, Photo] = {}
        self.problems: list[str] = []
        self.features, self.turn = CachedPhotos(pipe.reader), threading.Lock()
        self.unread = deque(library.inputs(self._skip))
        self.outdated: dict[str, Photo] = {}  # by a changed memory, the most doubtful first
        self.on_screen: Sequence[Photo] = ()
        self._memory, self._step = self._memory_now(), 1 if pipe.writer.is_slow else _STEP
        asked = ("neighbours", "names", "failure", *{"keywords"}.intersection(pipe.reports))
        self._asked: dict[str, Any] = {f"return_{name}": True for name in asked}

    def __getitem__(self, photo_id: str) -> Photo:
        if photo_id not in self.photos:
            raise SettingError("That photo hasn't been read yet, or is no longer in the folder.")
        return self.photos[photo_id]

    def step(self) -> bool:
        """Caption a few photos: outdated ones on the screen, then unread ones, then the other outdated ones."""
        with self.turn:
            is_slow = self.pipe.writer.is_slow
            self._note_lessons()
            urgent = [photo for photo in self.on_screen if photo.id in self.outdated]
            due = [] if self.unread and not urgent else list(islice(urgent or self.outdated.values(), self._step))
            items = [photo.item for photo in due] or list(islice(self.unread, self._step))
            skip: OnUnreadable = _ignore if due else self._skip
            read = list(self.features.read(items, skip))
            settings = self.pipe.settings(**self._asked)
            readings = self.pipe.reader.read([image for _, image in read], settings) if is_slow and read else []
        if readings:  # into the cache of drafts, while the page goes on answering
            with torch.no_grad():
                drafts = drafts_of(self.pipe.writer, readings, settings)
            for (item, _), (draft, *_) in zip(read, drafts, strict=True):
                if draft.failure:
                    skip(item, ImageError(f"Couldn't caption {item.path}: {draft.failure}"))
            read = [each for each, (draft, *_) in zip(read, drafts, strict=True) if not draft.failure]
        with self.turn:
            for photo in self._caption(read, skip):
                if not due:
                    self.read_text(photo)
                    photo.review = self._journal.find(str(photo.item.file), photo.item.picture)
                    self.photos[photo.id] = photo
            for item in items:
                self.outdated.pop(id_of(item.path), None) if due else self.unread.popleft()
            self._note_lessons()
            return bool(self.unread or self.outdated)

    def add(self, file: Path) -> Photo:
        photo = self.look_at(Input(str(file), file.stem, file))
        return self.photos.setdefault(photo.id, photo)

    def look_at(self, item: Input) -> Photo:
        """It needn't be one of the page's."""
        (photo,) = self._caption([self.features.read_one(item)])
        return photo

    def refresh(self, photo: Photo) -> PreparedImage:
        """Take up what has changed in its files and in the memory. Returns its features."""
        if is_gone(photo):
            raise ImageError(f"{photo.name} has been deleted or moved.")
        item, image = self.features.read_one(photo.item)
        if self.folder or photo.id not in self.photos:
            photo.review = self._journal.stored(str(item.file), item.picture)
        if (item.picture, self._memory_now()) != (photo.item.picture, photo.memory):
            self._caption([(item, image)])
        self.read_text(photo)
        return image

    def renew(self, photos: Iterable[Photo]) -> None:
        """Before refreshing many, since captions take a quarter of the time in batches."""
        due = [photo.item for photo in photos if photo.id in self.photos and photo.memory != self._memory_now()]
        for at in range(0, len(due), _BATCH):
            read = self.features.read(due[at : at + _BATCH], _ignore)
            self._caption([each for each in read if each[0].picture == self[id_of(each[0].path)].item.picture], _ignore)

    def recognised(self, images: Sequence[PreparedImage]) -> Iterator[list[str]]:
        for at in range(0, len(images), _BATCH):
            for reading in self.pipe.reader.read(images[at : at + _BATCH], self.pipe.settings()):
                yield [each.name.text for each in reading.names]

    def read_text(self, photo: Photo) -> None:
        with suppress(ImageError):  # Saving will say what is wrong with the file.
            photo.text, photo.stored_keywords = self._library.read_with_keywords(photo.item)
        photo.labels = labels_of(photo.item.files)

    def showing(self, digests: Iterable[str]) -> dict[str, Photo]:
        """By the digest that its file once had."""
        by_picture = {photo.item.picture: photo for photo in self.photos.values()}
        pictures = {digest: self.features.known.picture_of(digest) or digest for digest in digests}
        return {digest: by_picture[picture] for digest, picture in pictures.items() if picture in by_picture}

    def _note_lessons(self) -> None:
        if (memory := self._memory_now()) != self._memory:
            waiting = (photo for photo in self.photos.values() if photo.memory != memory and not photo.review)
            in_order = sorted(waiting, key=lambda photo: photo.verdict.trust)
            self._memory, self.outdated = memory, {photo.id: photo for photo in in_order}

    def _caption(self, read: Sequence[Read], skip: OnUnreadable | None = None) -> list[Photo]:
        results = self.pipe([image for _, image in read], batch_size=_BATCH, **self._asked)
        photos = []
        for (item, image), (result, *_) in zip(read, results, strict=True):
            if failure := result.get("failure"):
                error = ImageError(f"Couldn't caption {item.path}: {failure}")
                if skip is None:
                    raise error
                skip(item, error)
                continue
            row = {"caption": result["generated_text"], "names": result["names"], "keywords": result.get("keywords")}
            is_inside = self.folder and item.file.is_relative_to(self.folder)
            name = printable(item.file.relative_to(self.folder or "") if is_inside else item.file.name)
            is_in_memory = any(each["is_same_photo"] for each in result["neighbours"])
            new = Photo(id_of(item.path), name, item, row, verdict_of(result), self._memory_now(), is_in_memory)
            photo = self.photos.get(new.id, new)
            photo.item, photo.row, photo.verdict, photo.memory = item, row, new.verdict, new.memory
            photo.is_in_memory, photo.key = is_in_memory, self.pipe.reader.key_of(image).astype("<f2")
            photos.append(photo)
        return photos

    def _memory_now(self) -> str | None:
        return None if self.pipe.reader.memory is None else self.pipe.reader.memory.fingerprint

    def _skip(self, _: object, error: Exception) -> None:
        self.problems.append(printable(error))
        logger.warning("Skipped. %s", error)


def _ignore(*_: object) -> None:
    """Opening or saving the photo will say what is wrong with it."""


def is_gone(photo: Photo) -> bool:
    return not os.path.lexists(photo.item.file)
