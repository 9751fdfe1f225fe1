"""Which sidecars are a photo's own. `a.txt` and `a.xmp` could belong to `a.jpg` or to `a.png`."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..data.formats.values import fold
from ..photos.images import IMAGE_SUFFIXES, RAW_SUFFIXES
from ..photos.metadata.texts import Texts
from .replacing import left_alone, remove_if_abandoned, version_of
from .text_sidecar import TextSidecar
from .xmp_sidecar import FOR_EXTENSION, XmpSidecar

_VIDEO_SUFFIXES = frozenset({".mov", ".mp4", ".m4v", ".avi", ".mts", ".3gp"})  # such as a Live Photo's


class Names(NamedTuple):
    own: list[Path]
    shared: list[Path]  # these exist, and may be another photo's


class _Listing(NamedTuple):
    photos: dict[str, list[str]]  # and videos, by each folded name that a sidecar of theirs could have, less its suffix
    sidecars: dict[str, str]  # by folded name; only those that aren't named as we would


class SidecarNames:
    """With `tidies`, it clears away what killed jobs left in the folders that it looks at."""

    def __init__(self, tidies: bool) -> None:
        self._listing = lru_cache(maxsize=32)(lambda folder: _list(folder, tidies))

    def text(self, files: Sequence[Path], suffix: str) -> Names:
        """Training tools read only `photo.txt`, so `photo.jpg.txt` is for where that can't serve."""
        short, long = self._short_and_long(files[0], suffix)
        if not any(_suffix(rival) in IMAGE_SUFFIXES for rival in self._rivals(files[0], files)):
            return Names(_existing(short, long) or [short], [])
        if (owner := _owner(_read(TextSidecar(short)))) in map(_suffix, files):
            return Names([*_existing(long), short], [])
        return Names([long], [] if owner else _existing(short))

    def xmp(self, file: Path, files: Sequence[Path], is_raw: bool) -> Names:
        """A new `photo.jpg.xmp` hides `photo.xmp` from Immich, and the reverse from digiKam. What is there is used."""
        short, long = self._short_and_long(file, ".xmp")
        rivals, owner = self._rivals(file, files), _owner(_read(XmpSidecar(short)))
        if owner == _suffix(file):
            return Names([*_existing(long), short], [])
        if owner in map(_suffix, rivals):
            return Names([long], [])
        # Beside a RAW file, `photo.xmp` is Lightroom's for that file.
        namesakes = [*rivals, *(each.name for each in files if each != file)]
        if owner or any(_suffix(name) in RAW_SUFFIXES or not is_raw for name in namesakes):
            return Names([long], _existing(short))
        if (found := _existing(long, short)) or not is_raw:
            return Names(found or [long], [])
        hidden = _existing(*(self._short_and_long(file.with_name(name), ".xmp")[1] for name in namesakes))
        marks = (_read(XmpSidecar(path)).mark for path in hidden)
        return Names([long, short] if all(mark and mark.created for mark in marks) else [long], [])

    def _short_and_long(self, file: Path, suffix: str) -> tuple[Path, Path]:
        known = self._listing(file.parent).sidecars
        short, long = (file.with_name(known.get(fold(name + suffix), name + suffix)) for name in (file.stem, file.name))
        return short, long

    def _rivals(self, file: Path, files: Sequence[Path]) -> set[str]:
        if file.name not in self._listing(file.parent).photos.get(fold(file.stem), ()):
            self._listing.cache_clear()  # it is newer than the listing
        return set(self._listing(file.parent).photos.get(fold(file.stem), ())) - {each.name for each in files}


def _read(place: TextSidecar | XmpSidecar) -> Texts:
    with left_alone(place.path):
        return place.read(version_of(place.path))


def _owner(sidecar: Texts) -> str:
    """The suffix of the file that it says it is for. One that we wrote stays with its photo when a namesake arrives."""
    extension = sidecar.xmp.text(FOR_EXTENSION).strip() if sidecar.xmp else ""
    return _suffix(f"a.{extension}" if extension else f"a{sidecar.mark.suffix if sidecar.mark else ''}")


def _suffix(file: str | Path) -> str:
    return Path(file).suffix.lower().replace(".jpeg", ".jpg")


def _existing(*paths: Path) -> list[Path]:
    return [path for path in paths if os.path.lexists(path)]


def _list(folder: Path, tidies: bool) -> _Listing:
    listing, sidecars = _Listing({}, {}), []
    with os.scandir(folder) as entries:
        for entry in entries:
            if tidies:
                remove_if_abandoned(entry)
            stem, suffix = os.path.splitext(entry.name)  # noqa: PTH122
            if suffix.lower() in IMAGE_SUFFIXES or suffix.lower() in _VIDEO_SUFFIXES:
                for name in (stem, entry.name):
                    listing.photos.setdefault(fold(name), []).append(entry.name)
            elif suffix.lower() in (".xmp", ".txt", ".caption"):
                sidecars.append((stem, suffix))
    for stem, suffix in sidecars:
        photos = [name for name in listing.photos.get(fold(stem), []) if _suffix(name) in IMAGE_SUFFIXES]
        # `IMG.XMP` is the sidecar of `img.jpg`, unless there is an `IMG.jpg` too.
        if len(photos) == 1 or (photos and not suffix.islower()):
            is_usual = suffix.islower() and photos[0].startswith(stem)
            listing.sidecars.update({} if is_usual else {fold(stem + suffix): stem + suffix})
    return listing
