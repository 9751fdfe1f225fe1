"""From a photo's files to its `Photo`: where its caption goes, and where else a person may have described it."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

from ..errors import ImageError, SettingError
from ..photos.cache.known_photos import KnownPhotos, PhotoId
from ..photos.folders import walk_paths
from ..photos.images import RAW_SUFFIXES
from ..photos.metadata.mark import Mark, Origin
from ..photos.metadata.reading import PhotoReader
from ..photos.metadata.takeout import TakeoutDescriptions
from ..photos.metadata.text_marks import MARKS_FOLDER, mark_path, next_mark_path
from ..photos.raw_files import is_raw
from ..storage import digest_file, digest_json
from .inputs import Input, is_folder
from .inside_photo import InsidePhoto
from .photo import Photo, Target
from .place import Place
from .replacing import left_alone
from .sidecar_names import SidecarNames
from .text_sidecar import TextSidecar
from .xmp_sidecar import XmpSidecar

EMBED, XMP, TEXT_SIDECARS = "embed", "xmp", ("txt", "caption")
PLACES = (*TEXT_SIDECARS, XMP, EMBED)
_DIGITS = 16


class PhotoFinder:
    def __init__(self, roots: Sequence[Path], reader: PhotoReader | None, tidies: bool) -> None:
        self._roots, self._reader, self._names, self.known = roots, reader, SidecarNames(tidies), KnownPhotos()
        self._takeout = lru_cache(maxsize=32)(lambda _: TakeoutDescriptions())

    def photo(self, item: Input, places: Collection[str], with_picture: bool = True) -> Photo:
        if item.locator and places:
            raise SettingError(f"--sidecar and --embed are for photos, and {item.path} holds regions.")
        files, identify = [item.file, *item.companions], cache(lambda: self._identify(item.file))

        def digest() -> str:
            return digest_file(item.file) if item.picture else identify().digest

        with left_alone(item.file):
            targets = [each for kind in TEXT_SIDECARS if kind in places for each in self._texts(files, kind)]
            targets += self._xmp(files, places, digest) if XMP in places or EMBED in places else []
        # A new photo's picture isn't needed before the backbone has read it.
        is_needed = with_picture and any(target.texts.mark for target in targets)
        return Photo(files, (item.picture or (identify().picture if is_needed else ""))[:_DIGITS], targets)

    def places_of(self, item: Input) -> Iterator[tuple[Place, Path]]:
        """Each that may hold a text of ours, with the file that it belongs to. A damaged one hides no other."""
        files = [item.file, *item.companions]
        for file in files:
            if not (raw := _is_raw(file)) and self._reader:
                yield InsidePhoto(file, self._reader, self.known), file
            own = [file.with_name(f"{file.name}.{XMP}")]
            with suppress(ImageError, OSError):
                own = self._names.xmp(file, files, raw).own
            yield from ((XmpSidecar(path), file) for path in own)
        for kind in TEXT_SIDECARS:
            with suppress(ImageError, OSError):
                paths = self._names.text(files, f".{kind}").own
                yield from ((TextSidecar(path, self._stray_mark(path, item.file)), item.file) for path in paths)

    def _identify(self, file: Path) -> PhotoId:
        with suppress(ImageError):  # one that has become unreadable keeps its caption
            return self.known.identify(file)
        return PhotoId("", "")

    def _texts(self, files: list[Path], kind: str) -> Iterator[Target]:
        own, shared = self._names.text(files, f".{kind}")
        for path in own:
            place = TextSidecar(path, self._stray_mark(path, files[0]))
            yield Target(place, files[0], [*map(TextSidecar, (*own, *shared))])

    def _xmp(self, files: list[Path], places: Collection[str], digest: Callable[[], str]) -> Iterator[Target]:
        raws = set(filter(_is_raw, files))
        names = {file: self._names.xmp(file, files, file in raws) for file in files}
        sidecars: list[Place] = [
            *dict.fromkeys(XmpSidecar(path) for own, shared in names.values() for path in own + shared)
        ]
        exported, written = self._takeout(files[0].parent).of(files[0]), set()
        for file, (own, shared) in names.items():
            insides = [
                InsidePhoto(each, self._reader, self.known) for each in dict.fromkeys([file, *files]) if self._reader
            ]
            basis = partial(_basis, digest, [*files[1:], *shared])
            # A RAW file is never changed. Lightroom does the same: it embeds in a JPEG, and gives a RAW a sidecar.
            for path in (path for path in own if (XMP in places or file in raws) and path not in written):
                written.add(path)
                yield Target(XmpSidecar(path), file, sidecars, insides, [*map(XmpSidecar, shared)], exported, basis)
            if EMBED in places and insides and file not in raws:
                yield Target(insides[0], file, sidecars, insides, exported=exported)

    def _stray_mark(self, text_file: Path, photo: Path) -> Path | None:
        """People move a photo with its text, and not with the hidden folder."""
        if text_file.exists() and not _stored_marks(text_file) and self._stray_marks:
            found = self._stray_marks.get((self._identify(photo).picture[:_DIGITS], text_file.suffix), ())
            return next((mark_path(path) for path in found if _stored_marks(path)), None)
        return None

    @cached_property
    def _stray_marks(self) -> dict[tuple[str, str], list[Path]]:
        """The text files that are gone, by their photo's picture and their suffix."""
        found: dict[tuple[str, str], list[Path]] = {}
        for text_file in (file for folder in folders_in(self._roots) for file in marked_text_files(folder)):
            for path in () if os.path.lexists(text_file) else _stored_marks(text_file):
                with suppress(OSError, ValueError):
                    mark = Mark.loads(path.read_bytes(), {}, {}) or Mark()
                    if picture := mark.caption_origin.picture or (mark.keywords_origin or Origin()).picture:
                        found.setdefault((picture, text_file.suffix), []).append(text_file)
        return found


def _stored_marks(text_file: Path) -> list[Path]:
    return [path for path in (mark_path(text_file), next_mark_path(mark_path(text_file))) if os.path.lexists(path)]


def folders_in(roots: Sequence[Path]) -> list[Path]:
    """The folders that were named, those below them, and those of the files that were named."""
    found = [root if is_folder(root) else root.parent for root in roots]

    def enters(folder: Path) -> bool:
        found.append(folder)
        return True

    for root in filter(is_folder, roots):
        deque(walk_paths(root, lambda *_: None, enters), maxlen=0)
    return list(dict.fromkeys(found))


def marked_text_files(folder: Path) -> Iterator[Path]:
    """Whether they exist or not."""
    with suppress(OSError), os.scandir(folder / MARKS_FOLDER) as entries:
        for name in (Path(entry.name) for entry in entries):
            if name.suffix in (".json", ".next") and Path(name.stem).suffix[1:].lower() in TEXT_SIDECARS:
                yield folder / name.stem


def _is_raw(file: Path) -> bool:
    return file.suffix.lower() in RAW_SUFFIXES or is_raw(file)


def _basis(digest: Callable[[], str], others: Sequence[Path]) -> str:
    return digest_json([digest(), *((each.stat().st_size, each.stat().st_mtime_ns) for each in others)])[:_DIGITS]
