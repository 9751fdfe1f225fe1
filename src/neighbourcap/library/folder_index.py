"""A whole library for a search. A folder in which no file has changed is taken from the index in one piece."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..captioning.cached_photos import CachedPhotos
from ..captioning.reader import Reader
from ..photos.cache.photo_keys import PhotoKeys
from ..photos.input import Input
from ..photos.metadata.labels import Labels
from ..starting import making_many_objects
from ..storage import digest_bytes
from .folder_stamps import listing_of
from .indexing import indexed_keys
from .inputs import each_input, photo_input
from .label_index import indexed_labels, labels_from

FILE = "folders.sqlite3"


@dataclass
class IndexedPhotos(Sequence[Input]):
    """An `Input` is made only when it is asked for, since making all takes longer than the search."""

    paths: list[str] = field(default_factory=list)
    companions: list[Sequence[str]] = field(default_factory=list)  # by name
    labels: list[Labels] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: Any) -> Any:
        file = Path(self.paths[row])
        return photo_input(file, *map(file.with_name, self.companions[row]))


@dataclass
class _Folder:
    shown: str  # what goes before a file's name
    stamp: str  # empty if it mustn't be stored
    photos: list[Any] = field(default_factory=list)  # each with its name, its companions' names and its labels
    keys: bytes = b""


@making_many_objects()
def _stored(real: str, folder: _Folder, listings: PhotoKeys, keys: PhotoKeys) -> bool:
    """Fill `folder` in, if the index has it as it is."""
    (row,) = listings.find(real, [("", folder.stamp)])
    if row is not None:
        digest, photos = json.loads(row)
        if digest == digest_bytes(content := keys.joined(real, [name for name, _, _ in photos])):
            folder.photos, folder.keys = [(name, more, labels_from(said)) for name, more, said in photos], content
            return True
    return False


def indexed_folders(reader: Reader, roots: Sequence[Path], on_error: Any) -> tuple[IndexedPhotos, np.ndarray]:
    """The readable photos in the order of a walk, and their keys."""
    folders: dict[str, _Folder] = {}
    with closing(CachedPhotos(reader)) as cache, closing(PhotoKeys(cache.folder, FILE)) as listings:
        with closing(PhotoKeys(cache.folder)) as stored_keys:

            def is_known(path: Path) -> bool:
                if (real := os.path.realpath(path)) in folders:
                    return True
                stamp, _, seconds_to_wait = listing_of(real)
                folders[real] = _Folder(str(path / "x")[:-1], "" if seconds_to_wait else stamp)
                return _stored(real, folders[real], listings, stored_keys)

            changed = list(each_input(roots, on_error, passes_over=is_known))

        def skip(item: Input, error: Exception) -> None:
            folders[os.path.realpath(item.file.parent)].stamp = ""  # so that it is tried and reported again
            on_error(item, error)

        items, keys = indexed_keys(reader, roots, changed, skip)
        labels = indexed_labels(items, roots, cache.folder)
        for shown, group in groupby(range(len(items)), lambda row: items[row].path.removesuffix(items[row].file.name)):
            folder, rows = folders[real := os.path.realpath(shown)], list(group)
            folder.photos = [
                (items[row].file.name, [f.name for f in items[row].companions], labels[row]) for row in rows
            ]
            folder.keys = keys[rows].tobytes()
            if folder.stamp:
                listings.add(
                    [(real, "", folder.stamp, json.dumps([digest_bytes(folder.keys), folder.photos]).encode())]
                )
        listings.forget_folders([*map(os.path.realpath, roots)], folders)
    return _joined(list(folders.values()), reader.main.extractor.spec.width)


@making_many_objects()
def _joined(folders: list[_Folder], width: int) -> tuple[IndexedPhotos, np.ndarray]:
    photos, keys = IndexedPhotos(), np.empty((sum(len(folder.photos) for folder in folders), width), "<f2")
    for folder in (folder for folder in folders if folder.photos):
        names, companions, labels = zip(*folder.photos, strict=True)
        keys[len(photos) : len(photos) + len(names)] = np.frombuffer(folder.keys, keys.dtype).reshape(-1, width)
        photos.paths += [folder.shown + name for name in names]
        photos.companions += companions
        photos.labels += labels
        folder.keys = b""  # or all keys would be in memory twice
    return photos, keys
