"""Which picture each file holds, so that a photo stays the same when its metadata changes or it moves."""

import logging
import os
import sqlite3
import stat
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from PIL import Image

from ...errors import ImageError
from ...storage import digest_file, open_database
from ..identity import picture_digest
from ..images import check_image
from ..read_ahead import room_to_decode
from .feature_cache import CacheDir, FeatureCache, cache_root
from .stamps import seconds_until_trusted, stamp_of

logger = logging.getLogger(__name__)
FILE = "known-photos.sqlite3"
_TABLES = """
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pictures (digest TEXT PRIMARY KEY, picture TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS places (picture TEXT PRIMARY KEY, path BLOB) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS versions ON pictures (picture);
"""
_SAVE_EVERY = 256


class PhotoId(NamedTuple):
    digest: str  # of the whole file, which memories and checkpoints store
    picture: str


class KnownPhotos:
    """Several threads may use it. It only saves work, so where it can't be stored each file is read again."""

    def __init__(self, cache_dir: CacheDir = None) -> None:
        self._turn = threading.RLock()
        self._unsaved: dict[bytes, tuple[str, PhotoId]] = {}
        self._database: sqlite3.Connection | None = None
        file = cache_root(cache_dir) / FILE
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._database = open_database(file, timeout=60, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            self._database.executescript(_TABLES)
        except (OSError, sqlite3.OperationalError):
            pass  # The feature cache reports a folder that can't be written.
        except sqlite3.Error as error:
            logger.warning("Couldn't use %s: %s. If you delete it, it is made again.", file, error)

    def __enter__(self) -> "KnownPhotos":
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def identify(self, file: Path, on_decoded: Callable[[PhotoId, Image.Image], None] | None = None) -> PhotoId:
        """A known, unchanged file costs a stat. `on_decoded` gets a picture that had to be decoded anyway."""
        try:
            path, status = os.fsencode(file.absolute()), file.stat()
            stamp, is_too_fresh = stamp_of(status), seconds_until_trusted(status)
            query = "SELECT digest, picture FROM files JOIN pictures USING (digest) WHERE path = ? AND stamp = ?"
            for row in self._rows(query, path, stamp):
                return PhotoId(*row)
            if not stat.S_ISREG(status.st_mode):
                check_image(file)
            digest = digest_file(file)
        except OSError as error:
            raise ImageError(f"Couldn't read {file}: {error.strerror}.") from error
        if picture := self.picture_of(digest):
            photo = PhotoId(digest, picture)
        else:
            with room_to_decode(file):
                picture, image = picture_digest(file)
                photo = PhotoId(digest, picture)
                if image is not None and on_decoded:
                    on_decoded(photo, image)
                del image
        with self._turn:
            self._unsaved[path] = ("" if is_too_fresh else stamp, photo)
            if len(self._unsaved) >= _SAVE_EVERY:
                self.save()
        return photo

    def note_copy(self, file: Path, copy: Path) -> None:
        """They differ only in their metadata, so the copy needn't be decoded."""
        if picture := self.picture_of(digest_file(file)):
            row = (digest_file(copy), picture)
            with self._turn, suppress(sqlite3.Error), cast(sqlite3.Connection, self._database) as database:
                database.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?)", row)

    def picture_of(self, digest: str | None) -> str | None:
        """The picture in a file that had this digest, if one was ever seen."""
        return next(
            (picture for (picture,) in self._rows("SELECT picture FROM pictures WHERE digest = ?", digest)), None
        )

    def digests_of(self, picture: str) -> list[str]:
        """Of every file that was seen to hold it."""
        return [digest for (digest,) in self._rows("SELECT digest FROM pictures WHERE picture = ?", picture)]

    def place_of(self, picture: str | None) -> Path | None:
        """Where it last turned up."""
        rows = self._rows("SELECT path FROM places WHERE picture = ?", picture)
        return Path(os.fsdecode(rows[0][0])) if rows else None

    def key_in(self, cache: FeatureCache, photo: PhotoId) -> str:
        """Regions are stored under the picture. Earlier releases stored them under the digest of its file."""
        if cache.lists(photo.picture):
            return photo.picture
        earlier = self.digests_of(photo.picture)
        return next((digest for digest in (photo.digest, *earlier) if digest in cache), photo.picture)

    def forget_missing_files(self) -> None:
        """Which picture a digest stood for is kept, because memories know their photos by those digests."""
        missing = [row for row in self._rows("SELECT path FROM files") if not os.path.lexists(row[0])]
        with self._turn, suppress(sqlite3.Error):
            if self._database:
                with self._database as database:
                    database.executemany("DELETE FROM files WHERE path = ?", missing)
                    database.execute("DELETE FROM places WHERE path NOT IN (SELECT path FROM files)")
                self._database.execute("VACUUM")

    def save(self) -> None:
        with self._turn, suppress(sqlite3.Error):
            unsaved, self._unsaved = self._unsaved, {}
            if unsaved and self._database:
                with self._database as database:
                    for path, (stamp, photo) in unsaved.items():
                        database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, stamp, photo.digest))
                        database.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?)", photo)
                        database.execute("INSERT OR REPLACE INTO places VALUES (?, ?)", (photo.picture, path))

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._turn, suppress(sqlite3.Error):
            return self._database.execute(query, values).fetchall() if self._database else []
        return []
