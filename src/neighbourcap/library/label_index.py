"""The labels of a library's photos, stored beside the search's keys so that only changed photos are read again."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..photos.cache.photo_keys import PhotoKeys
from ..photos.cache.stamps import seconds_until_trusted, stamp_of
from ..photos.input import Input
from ..photos.metadata.labels import Labels, labels_of
from ..photos.metadata.people import People
from ..photos.metadata.takeout import common_start
from ..storage import digest_bytes, unique_name

FILE = "labels.sqlite3"
_NONE = Labels()


def indexed_labels(items: Sequence[Input], roots: Sequence[Path], cache_folder: Path | None) -> list[Labels]:
    found, folders = list[Labels](), dict[str, dict[str, str]]()
    with closing(PhotoKeys(cache_folder, FILE)) as stored:
        each = tqdm(items, "Reading tags", unit="photo", delay=2, leave=False, disable=None)
        for folder, group in groupby(each, lambda item: item.path.removesuffix(item.file.name)):
            if (folder := os.path.realpath(folder)) not in folders:
                folders[folder] = _stamps_in(folder)
            own, new = list(group), []
            stamps = [(item.file.name, folders[folder].get(common_start(item.file.name), "")) for item in own]
            for item, (name, stamp), row in zip(own, stamps, stored.find(folder, stamps), strict=True):
                found.append(_NONE if item.locator else labels_of(item.files) if row is None else _loaded(row))
                if row is None and stamp:
                    new.append((folder, name, stamp, b"" if found[-1] == _NONE else json.dumps(found[-1]).encode()))
            stored.add(new)
        stored.forget_folders([*map(os.path.realpath, roots)], folders)
    return found


def _stamps_in(folder: str) -> dict[str, str]:
    """One for each photo together with its sidecars, by how their names start."""
    stamps = defaultdict[str, list[str]](list)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                stamp = unique_name() if seconds_until_trusted(status := entry.stat()) else stamp_of(status)
                stamps[common_start(entry.name)].append(f"{entry.name} {stamp}")
    return {start: digest_bytes(os.fsencode("/".join(sorted(own)))) for start, own in stamps.items()}


def _loaded(row: bytes) -> Labels:
    return labels_from(json.loads(row)) if row else _NONE


def labels_from(stored: Any) -> Labels:
    (names, *doubts), captions, keywords = stored
    return Labels(People(tuple(names), *doubts), tuple(captions), tuple(keywords))
