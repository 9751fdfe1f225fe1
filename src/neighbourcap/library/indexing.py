"""The keys of a library's photos: from the stored index, which is brought up to date on the way."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..captioning.cached_photos import CachedPhotos
from ..captioning.reader import Reader
from ..photos.cache.photo_keys import PhotoKeys
from ..photos.cache.stamps import seconds_until_trusted, stamp_of
from ..photos.input import Input, OnUnreadable
from ..starting import making_many_objects

_STORED_AT_ONCE = 1024


def indexed_keys(
    reader: Reader, roots: Sequence[Path], inputs: Iterable[Input], on_error: OnUnreadable
) -> tuple[list[Input], np.ndarray]:
    """The readable inputs in order, and their keys, (inputs, width) in float16. Only new and changed files are read."""
    keys: list[bytes | None] = []
    items, lacking, folders = list[Input](), dict[Input, tuple[int, str, str]](), set[str]()
    with closing(CachedPhotos(reader)) as photos, closing(PhotoKeys(photos.folder)) as stored:
        with making_many_objects():
            inputs = list(inputs)
        for folder, group in groupby(inputs, lambda item: item.path.removesuffix(item.file.name)):
            folders.add(folder := os.path.realpath(folder))
            own = list(group)
            stamps = [(item.file.name, _stamp(item)) for item in own]
            for item, (_, stamp), key in zip(own, stamps, stored.find(folder, stamps), strict=True):
                if key is None:
                    lacking[item] = len(keys), folder, stamp
                keys.append(key)
            items += own
        stored.forget_folders([*map(os.path.realpath, roots)], folders)
        read, new = photos.read(lacking, on_error), []
        for item, image in tqdm(read, "Reading photos", len(lacking), unit="photo", delay=2, leave=False, disable=None):
            at, folder, stamp = lacking[item]
            keys[at] = key = reader.key_of(image).astype("<f2").tobytes()  # as exact as the regions are
            new += [(folder, item.file.name, stamp, key)] * bool(stamp)
            if len(new) >= _STORED_AT_ONCE:
                stored.add(new)
                new.clear()
        stored.add(new)
    halves = np.frombuffer(bytearray().join(filter(None, keys)), "<f2").reshape(-1, reader.main.extractor.spec.width)
    return [item for item, key in zip(items, keys, strict=True) if key], halves


def _stamp(item: Input) -> str:
    """Empty for what mustn't be stored."""
    with suppress(OSError):
        if item.locator is None and not seconds_until_trusted(status := os.stat(item.path)):  # noqa: PTH116
            return stamp_of(status)
    return ""
