"""Search among the photos that have been read so far, so that a query never waits for a whole library."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import SettingError
from ...library.likeness import Keys
from ...library.own_words import OwnWords
from ...library.search import PhotoIndex
from ...memory.names.stored import Name
from ..showing import counted
from .gallery import Gallery
from .photo import Photo, id_of
from .views import PAGE_SIZE

_MOST_FOUND, _NEAREST = 4 * PAGE_SIZE, 12


class Finder(PhotoIndex):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery.pipe.reader, gallery.folder or Path())
        self._gallery, self._covered = gallery, list[str | None]()

    def by_words(self, query: str) -> dict[str, Any]:
        self._cover()
        if self.read(query).photo is not None:
            raise SettingError(
                "Search by words or a name here. For photos like one, open it and choose “Find similar”."
            )
        found, matching = self.find(query, _MOST_FOUND)
        hint = f"These are the best {matching}." if matching == _MOST_FOUND else f"Found {counted(matching, 'photo')}."
        hint = hint if matching else "Nothing seems to match." + " These are the nearest photos." * bool(found)
        return self._answer([id_of(path) for path, _ in found[: matching or _NEAREST]], hint)

    def like(self, photo: Photo) -> dict[str, Any]:
        self._cover()
        return self._answer([id_of(path) for path, _ in self.search(photo.item.file, PAGE_SIZE)], "")

    def least_clear(self, name: Name) -> tuple[Iterator[Photo], Iterator[Photo]]:
        """The photos that pass for the name and those that fail, each beginning with the narrowest."""
        self._cover()
        (paths, keys), scorer = self._photos, self._name_scorer
        assert scorer is not None
        scores, threshold = scorer.scores(name, keys)
        rows = np.argsort(abs(scores - threshold))
        passing, failing = (
            (self._gallery[id_of(paths[row])] for row in rows[(scores[rows] >= threshold) == passes])
            for passes in (True, False)
        )
        return passing, failing

    def _answer(self, found: list[str], hint: str) -> dict[str, Any]:
        unread = len(self._gallery.unread)
        return {"found": found, "hint": hint + f" {counted(unread, 'photo')} had not been read yet." * bool(unread)}

    def _cover(self) -> None:
        """The gallery has the keys already, so no file is read."""
        if not self._gallery.photos:
            raise SettingError("No photo has been read yet.")
        photos = list(self._gallery.photos.values())
        if [photo.item.picture for photo in photos] != self._covered:
            self._covered, self._items = [photo.item.picture for photo in photos], [photo.item for photo in photos]
            keys = Keys(np.array([photo.key for photo in photos], np.float32), self._items)
            self._photos = [item.path for item in self._items], keys

    def _own_words(self) -> OwnWords:
        return OwnWords([photo.labels for photo in self._gallery.photos.values()])

    def _texts(self) -> dict[str, list[str]]:
        own = (photo for photo in self._gallery.photos.values() if photo.review or photo.persons_text)
        return {photo.item.path: [photo.caption, *photo.keywords(with_models=False)] for photo in own}
