"""Choosing the photos to learn a name from, among those that their owner has given it as a keyword."""

import logging
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..captioning.reader import Reader, Reading
from ..captioning.settings import Settings
from ..errors import DataError, ImageError
from ..models.images import PreparedImage
from ..photos.folders import walk_files
from ..photos.images import IMAGE_SUFFIXES
from ..photos.metadata.fields import plain
from ..photos.metadata.labels import Labels, labels_of
from ..photos.raw_pairs import RawPairs
from ..text.kinds import alike, is_person, is_thing, kind_of

logger = logging.getLogger(__name__)
_MOST_READ, _MOST_TAUGHT = 40, 12
_PEOPLE, _SEEN_FROM = ("person", "people", "man", "woman", "child", "boy", "girl", "baby"), 0.5
_NO_FACES = "Faces aren't learned, and captions name tagged people anyway. For a pet or a thing, give its photos."


def tagged_photos(name: str, folders: Any, reader: Reader, kind: str | None) -> list[PreparedImage]:
    """Some from all over the folders, which show no person and agree on what they show."""
    roots = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    found, wanted = dict[Path, Labels](), plain(name).casefold()
    for files in _photos_in(roots):
        labels = labels_of(files)
        is_listed = wanted in map(str.casefold, labels.people.names)
        if is_listed and not labels.people.may_be_pets:
            raise DataError(f"{name} is tagged as a person in {files[0]}. {_NO_FACES}")
        if is_listed or wanted in map(str.casefold, labels.keywords):
            found[files[0]] = labels
    if not found:
        places = ", ".join(map(str, roots))
        raise DataError(f"No photo in {places} has the keyword {name}. Keywords that neighbourcap wrote don't count.")
    readings = _read(list(found)[:: math.ceil(len(found) / _MOST_READ)], reader)
    alone = [each for each in readings if not _shows_a_person(each, found[each.image.photo], wanted)]
    if 3 * len(alone) < len(readings) or (kind and is_person(kind_of(kind.lower().split()))):
        raise DataError(f"{name} seems to be a person, or is seldom shown without one. {_NO_FACES}")
    chosen = _of_one_kind(alone, kind)
    chosen = chosen[:: math.ceil(len(chosen) / _MOST_TAUGHT)]
    logger.info("Learning from %d of the %d photos that have the keyword %s.", len(chosen), len(found), name)
    return [each.image for each in chosen]


def _photos_in(roots: Sequence[Path]) -> Iterator[tuple[Path, ...]]:
    pairs = RawPairs()
    for root in roots:
        if not root.is_dir():
            raise DataError(f"No such folder: {root}.")
        for file in walk_files(root, lambda folder, error: logger.warning("Skipped %s: %s.", folder, error.strerror)):
            if file.suffix.lower() in IMAGE_SUFFIXES and (files := pairs.files_of(file))[0] == file:
                yield files


def _read(files: Sequence[Path], reader: Reader) -> list[Reading]:
    images = []
    for file in files:
        try:
            images.append(replace(reader.prepare(file), photo=file))
        except ImageError as error:
            logger.warning("Skipped. %s", error)
    if not images:
        raise DataError("None of the photos with that keyword could be read.")
    return reader.read(images, Settings(use_names=False, word_check=True))


def _shows_a_person(reading: Reading, labels: Labels, name: str) -> bool:
    judged = reading.sight.judge(", ".join(_PEOPLE)) if reading.sight else []
    is_seen = any((chance or 0) >= _SEEN_FROM for _, chance in judged)
    return is_seen or any(other.casefold() != name for other in labels.people.names)


def _of_one_kind(readings: Sequence[Reading], kind: str | None) -> Sequence[Reading]:
    """A photo of Rex's bowl may have his keyword too."""
    kinds = [[kind_of(word.lower().split()) for word in each.keywords or () if is_thing(word)] for each in readings]
    votes = Counter(word for own in kinds for word in {*own[:2]})
    common = kind_of(kind.lower().split()) if kind else max(sorted(votes), key=votes.__getitem__, default="")
    fitting = [each for each, own in zip(readings, kinds, strict=True) if not alike(common).isdisjoint(own)]
    return fitting if 2 * len(fitting) >= len(readings) else readings
