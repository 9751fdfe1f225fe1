"""The photos on the page, each with what the model and its files say of it."""

import logging
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...captioning.cached_photos import CachedPhotos
from ...captioning.pipeline import CaptionPipeline
from ...errors import ImageError, SettingError
from ...library.inputs import Input
from ...library.library import Library, PhotoText
from ...models.images import PreparedImage
from ...storage import digest_bytes
from ..showing import printable
from ..verdict import Verdict, verdict_of
from .journal import Journal, Review

logger = logging.getLogger(__name__)
_STEP = 8  # photos; a person's request waits for one step at most


@dataclass
class Photo:
    id: str
    name: str
    item: Input
    row: dict[str, Any]  # the model's caption, names and keywords, as a sink takes them
    verdict: Verdict
    text: PhotoText | None = None  # in the chosen files
    review: Review | None = None

    @property
    def persons_text(self) -> str | None:
        return self.text.caption if self.text and not self.text.is_ours else None

    @property
    def caption(self) -> str:
        return self.persons_text or (self.review.caption if self.review else self.row["caption"])


class Gallery:
    """Without a folder, it holds the photos that were dropped."""

    def __init__(self, pipe: CaptionPipeline, folder: Path | None, library: Library, journal: Journal) -> None:
        self.pipe, self.folder, self._library, self._journal = pipe, folder, library, journal
        self.photos: dict[str, Photo] = {}
        self.problems: list[str] = []
        self.features = CachedPhotos(pipe.reader)
        self.unread = deque(library.inputs(self._skip))
        self.outdated: deque[Photo] = deque()
        self._memory = self._memory_now()

    def __getitem__(self, photo_id: str) -> Photo:
        if photo_id not in self.photos:
            raise SettingError("That photo is no longer on the page. Reload the page.")
        return self.photos[photo_id]

    def step(self) -> bool:
        """Renew a few captions that a changed memory has outdated, the most doubtful first, and read a few photos."""
        if (memory := self._memory_now()) != self._memory:
            waiting = (photo for photo in self.photos.values() if not photo.review)
            self._memory, self.outdated = memory, deque(sorted(waiting, key=lambda photo: photo.verdict.trust))
        if self.outdated:
            batch = [self.outdated.popleft().item for _ in range(min(_STEP, len(self.outdated)))]
            self._caption(list(self.features.read(batch, lambda *_: None)))
        if self.unread:
            batch = [self.unread[at] for at in range(min(_STEP, len(self.unread)))]
            for photo in self._caption(list(self.features.read(batch, self._skip))):
                self.read_text(photo)
                photo.review = self._journal.find(str(photo.item.file), photo.item.picture)
                self.photos[photo.id] = photo
            for _ in batch:
                self.unread.popleft()
        return bool(self.unread or self.outdated)

    def add(self, file: Path) -> Photo:
        (photo,) = self._caption([self.features.read_one(Input(str(file), file.stem, file))])
        return self.photos.setdefault(photo.id, photo)

    def renew(self, photo: Photo) -> PreparedImage:
        """Caption it with the memory as it is now. Returns its features."""
        self._caption([read := self.features.read_one(photo.item)])
        return read[1]

    def read_text(self, photo: Photo) -> None:
        with suppress(ImageError):  # Saving will say what is wrong with the file.
            photo.text = self._library.read(photo.item)

    def showing(self, digests: Iterable[str]) -> dict[str, Photo]:
        """By the digest that its file once had."""
        by_picture = {photo.item.picture: photo for photo in self.photos.values()}
        pictures = {digest: self.features.known.picture_of(digest) or digest for digest in digests}
        return {digest: by_picture[picture] for digest, picture in pictures.items() if picture in by_picture}

    def _caption(self, read: Sequence[tuple[Input, PreparedImage]]) -> list[Photo]:
        asked = {"return_keywords": True} if "keywords" in self.pipe.reports else {}
        results = self.pipe([image for _, image in read], return_neighbours=True, return_names=True, **asked)
        photos = []
        for (item, _), (result, *_) in zip(read, results, strict=True):
            row = {"caption": result["generated_text"], "names": result["names"], "keywords": result.get("keywords")}
            name = printable(item.file.relative_to(self.folder) if self.folder else item.file.name)
            new = Photo(id_of(item.path), name, item, row, verdict_of(result))
            photo = self.photos.get(new.id, new)
            photo.item, photo.row, photo.verdict = item, row, new.verdict
            photos.append(photo)
        return photos

    def _memory_now(self) -> str | None:
        return None if self.pipe.reader.memory is None else self.pipe.reader.memory.fingerprint

    def _skip(self, _: object, error: Exception) -> None:
        self.problems.append(printable(error))
        logger.warning("Skipped. %s", error)


def id_of(path: str) -> str:
    return digest_bytes(path.encode(errors="backslashreplace"))[:20]
