"""Search among the photos that have been read so far, so that a query never waits for a whole library."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import SettingError
from ...library.inputs import Input
from ...library.search import PhotoIndex
from .gallery import Gallery, id_of
from .views import PAGE_SIZE

_MOST_FOUND = 5 * PAGE_SIZE


class Finder(PhotoIndex):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery.pipe.reader, gallery.folder or Path())
        self._gallery, self._covered = gallery, 0

    def find(self, query: str | Path) -> dict[str, Any]:  # type: ignore[override]
        photos, unread = self._gallery.photos, len(self._gallery.unread)
        if not photos:
            raise SettingError("No photo has been read yet.")
        if isinstance(query, str) and self.read(query).photo is not None:
            raise SettingError(
                "Search by words or a name here. For photos like one, open it and choose “Find similar”."
            )
        if self._covered != len(photos):
            self._covered = len(photos)
            vars(self).pop("_photos", None)
        found = [id_of(path) for path, _ in self.search(query, _MOST_FOUND)]
        return {"found": found, "message": f"Photos that haven't been read or searched yet: {unread:,}." * bool(unread)}

    def _inputs(self) -> Iterator[Input]:
        return (photo.item for photo in self._gallery.photos.values())
