"""Where this machine last saw each photo. It lives in the cache, so that a shared memory gives away no path."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..photos.cache.feature_cache import CacheDir, cache_root
from ..photos.cache.known_photos import KnownPhotos
from ..storage import open_database
from .segment import MemoryEntry

_FILE = "photo-paths.sqlite3"


@contextmanager
def _database(cache_dir: CacheDir) -> Iterator[sqlite3.Connection]:
    with closing(open_database(cache_root(cache_dir) / _FILE)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS photos (digest TEXT PRIMARY KEY, path BLOB) WITHOUT ROWID")
        yield database


def note_paths(photos: Iterable[tuple[str, str]], cache_dir: CacheDir = None) -> None:
    """Pairs of digest and path. Only thumbnails and exports need them, so a failure stops nothing."""
    rows = ((digest, os.fsencode(Path(path).absolute())) for digest, path in photos)
    with suppress(sqlite3.Error, OSError), _database(cache_dir) as database:
        database.executemany("INSERT OR REPLACE INTO photos VALUES (?, ?)", rows)


def photo_of(
    entry: MemoryEntry, image_dir: str | os.PathLike[str] | None = None, cache_dir: CacheDir = None
) -> Path | None:
    """The entry's file, if it is where it was seen or in `image_dir`, and is still the same photo."""
    places = []
    with suppress(sqlite3.Error, OSError), _database(cache_dir) as database:
        rows = database.execute("SELECT path FROM photos WHERE digest = ?", (entry.digest,))
        places += [Path(os.fsdecode(path)) for (path,) in rows]
    if image_dir is not None:
        places += [Path(image_dir, entry.image_id), Path(image_dir, Path(entry.image_id).name)]
    with KnownPhotos(cache_dir) as known:
        picture = known.picture_of(entry.digest)
        for place in filter(None, [*places, known.place_of(picture)]):
            with suppress(OSError, ValueError):
                if (now := known.identify(place)).digest == entry.digest or now.picture == picture:
                    return place
    return None
