"""Which sidecars are a photo's own. `a.txt` and `a.xmp` could belong to `a.jpg` or to `a.png`."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..data.formats.values import fold
from ..vision.images import IMAGE_SUFFIXES, RAW_SUFFIXES
from .replacing import remove_if_abandoned


class Names(NamedTuple):
    own: list[Path]
    shared: list[Path]  # these exist, and may be another photo's


class _Listing(NamedTuple):
    photos: dict[str, list[str]]  # by each folded name that a sidecar of theirs could have, less its suffix
    sidecars: dict[str, str]  # by folded name; only those that aren't named as we would


def is_raw(file: Path) -> bool:
    return file.suffix.lower() in RAW_SUFFIXES


class SidecarNames:
    def __init__(self) -> None:
        self._listing = lru_cache(maxsize=32)(_list)

    def text(self, files: Sequence[Path], suffix: str) -> Names:
        """Training tools read only `photo.txt`, so `photo.jpg.txt` is for where that can't serve."""
        short, long = self._short_and_long(files[0], suffix)
        if self._rivals(files[0], files):
            return Names([long], _existing(short))
        return Names(_existing(short, long) or [short], [])

    def xmp(self, file: Path, files: Sequence[Path]) -> Names:
        """A new `photo.jpg.xmp` would hide an existing `photo.xmp` from Immich, so what is there is used."""
        short, long = self._short_and_long(file, ".xmp")
        # Beside a RAW file, `photo.xmp` is Lightroom's for that file.
        if [rival for rival in self._rivals(file, files) if is_raw(Path(rival)) or not is_raw(file)]:
            return Names([long], _existing(short))
        found = _existing(long, short)
        return Names(found or ([long, short] if is_raw(file) else [long]), [])

    def _short_and_long(self, file: Path, suffix: str) -> tuple[Path, Path]:
        known = self._listing(file.parent).sidecars
        short, long = (file.with_name(known.get(fold(name + suffix), name + suffix)) for name in (file.stem, file.name))
        return short, long

    def _rivals(self, file: Path, files: Sequence[Path]) -> set[str]:
        if file.name not in self._listing(file.parent).photos.get(fold(file.stem), ()):
            self._listing.cache_clear()  # it is newer than the listing
        return set(self._listing(file.parent).photos.get(fold(file.stem), ())) - {each.name for each in files}


def _existing(*paths: Path) -> list[Path]:
    return [path for path in paths if os.path.lexists(path)]


def _list(folder: Path) -> _Listing:
    listing, sidecars = _Listing({}, {}), []
    with os.scandir(folder) as entries:
        for entry in entries:
            remove_if_abandoned(entry)
            stem, suffix = os.path.splitext(entry.name)  # noqa: PTH122
            if suffix.lower() in IMAGE_SUFFIXES:
                for name in (stem, entry.name):
                    listing.photos.setdefault(fold(name), []).append(entry.name)
            elif suffix.lower() in (".xmp", ".txt", ".caption"):
                sidecars.append((stem, suffix))
    for stem, suffix in sidecars:
        photos = listing.photos.get(fold(stem), [])
        # `IMG.XMP` is the sidecar of `img.jpg`, unless there is an `IMG.jpg` too.
        if len(photos) == 1 or (photos and not suffix.islower()):
            is_usual = suffix.islower() and photos[0].startswith(stem)
            listing.sidecars.update({} if is_usual else {fold(stem + suffix): stem + suffix})
    return listing
