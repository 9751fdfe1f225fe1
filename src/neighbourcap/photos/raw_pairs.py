"""A camera's RAW file and the JPEG of the same name beside it, which are one photo."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .raw_files import RAW_SUFFIXES

_JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe"})


class RawPairs:
    """It remembers the folder that it was last asked about, so ask about one folder's files in a row."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._photos: dict[str, list[str]] = {}

    def files_of(self, file: Path) -> tuple[Path, ...]:
        """The files of the photo that `file` belongs to. The one to read comes first."""
        suffix = file.suffix.lower()
        if suffix not in RAW_SUFFIXES and suffix not in _JPEG_SUFFIXES:
            return (file,)
        if (folder := str(file).removesuffix(file.name)) != self._folder:  # much quicker than comparing parents
            self._folder, self._photos = folder, _pairs_in(file.parent)
        return tuple(map(file.with_name, self._photos.get(file.name, ()))) or (file,)


def _pairs_in(folder: Path) -> dict[str, list[str]]:
    """For each paired file's name, the names of its photo's files."""
    raws: dict[str, list[str]] = defaultdict(list)
    for name in sorted(_names(folder, RAW_SUFFIXES)):
        raws[_folded_stem(name)].append(name)
    jpegs: dict[str, list[str]] = defaultdict(list)
    for name in sorted(_names(folder, _JPEG_SUFFIXES)) if raws else ():
        jpegs[_folded_stem(name)].append(name)
    photos: dict[str, list[str]] = {}
    for stem in raws.keys() & jpegs.keys():
        for raw in raws[stem]:
            jpeg = next((name for name in jpegs[stem] if Path(name).stem == Path(raw).stem), jpegs[stem][0])
            photos[raw] = photos.setdefault(jpeg, [jpeg])
            photos[raw].append(raw)
    return photos


def _names(folder: Path, suffixes: frozenset[str]) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:  # reading the photo will name the cause
        for entry in entries:
            if f".{entry.name.rpartition('.')[2].lower()}" in suffixes and os.path.isfile(entry):  # noqa: PTH113
                yield entry.name


def _folded_stem(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition(".")[0].casefold())
