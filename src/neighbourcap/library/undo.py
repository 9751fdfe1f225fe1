"""What `neighbourcap undo` does, for Python."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..errors import DataError, ImageError
from ..photos.folders import walk_files
from ..photos.metadata.fields import XMP_LISTS, XMP_TEXTS
from ..photos.metadata.reading import PhotoReader
from ..photos.metadata.text_marks import MARKS_FOLDER, mark_path, next_mark_path
from ..photos.metadata.texts import Texts
from ..photos.metadata.xmp import NAMESPACES
from .inputs import AnyPaths, Input, check_paths, is_folder, paths_of, place_of
from .library import Library
from .photo import Target
from .photo_finder import XMP, folders_in, marked_text_files
from .place import Place
from .read_back import mapped
from .replacing import left_alone, remove_if_abandoned
from .runs import runs_path
from .text_sidecar import TextSidecar
from .undoing import Change, kept_by_undo, left_standing, undone
from .xmp_sidecar import XmpSidecar

logger = logging.getLogger(__name__)


@dataclass
class Undone:
    """Counts of files."""

    restored: int = 0
    changed_since: int = 0  # those of them in which a person's changes stay
    skipped: int = 0


def undo_captions(
    paths: AnyPaths, *, dry_run: bool = False, on_changes: Callable[[Sequence[Change]], None] | None = None
) -> Undone:
    """Give back what was there before neighbourcap wrote. Whatever a person has changed since stays.

    Args:
        paths: Photos, or folders of them.
        dry_run: Change nothing.
        on_changes: Gets what each file gets, loses and keeps. A dry run prints that by default.
    """
    check_paths(roots := paths_of(paths))
    with Library(roots, None, dry_run=dry_run) as library:
        undo = _Undo(library, on_changes or (print if dry_run else lambda _: None))
        items = library.inputs(lambda _, error: undo.skip(error))
        for item in tqdm(items, desc="Undoing", unit="photo", delay=2, leave=False, disable=None):
            undo.photo(item)
        for place in _sidecars_in([root for root in roots if is_folder(root)]):  # some have lost their photos
            undo.sidecar(place)
        if not dry_run:
            undo.forget_runs()
    return undo.counts


class _Undo:
    def __init__(self, library: Library, on_changes: Callable[[Sequence[Change]], None]) -> None:
        self._library, self._seen, self._on_changes, self.counts = library, set[str](), on_changes, Undone()

    def photo(self, item: Input) -> None:
        if item.file.suffix.lower() == ".xmp":
            return self.sidecar(XmpSidecar(item.file))
        if item.file.suffix.lower() in (".txt", ".caption"):
            return self.sidecar(TextSidecar(item.file))
        if not os.path.lexists(item.file):
            return self.skip(DataError(f"No such file or folder: {item.path}."))
        if self._library.reader is None and _is_marked(item.file):
            PhotoReader(f"Undoing {item.path}")  # which says how to install it
        for place, file in self._library.finder.places_of(item):
            self._undo(place, file, item)
            if isinstance(place, TextSidecar) and (mark := place.stray_mark):
                self._seen.add(place_of(str(mark.parent.parent / mark.stem)))
        return None

    def sidecar(self, place: XmpSidecar | TextSidecar) -> None:
        self._undo(place, place.path)

    def _undo(self, place: Place, photo: Path, item: Input | None = None) -> None:
        if (name := place_of(str(place.path))) in self._seen:
            return
        self._seen.add(name)
        if isinstance(place, XmpSidecar) and not _is_marked(place.path):  # it may be damaged, and is none of ours
            return
        try:
            target = Target(place, photo)
            if target.texts.mark:
                new = self._without_first_copies(undone(target.texts), target)
                if new.xmp and target.mark.created and isinstance(place, XmpSidecar):
                    target = self._with_its_photo(target, item)
                    new = left_standing(target.start(False) if target.insides else target.texts, target.hidden_words)
                changes = self._library.write(target, new)
                kept = list(kept_by_undo(place.path, target.texts, new))
                self.counts.restored += 1
                self.counts.changed_since += bool(kept)
                self._on_changes([*changes, *kept])
                if target.mark.began_in_format_1 and target.mark.mode == "replace":
                    logger.warning("The release that wrote %s didn't keep any text that it replaced.", place.path)
        except ImageError as error:
            self.skip(error)

    def _with_its_photo(self, sidecar: Target, item: Input | None) -> Target:
        with suppress(ImageError):  # another of the photo's files may be damaged
            targets = self._library.finder.photo(item, [XMP], with_picture=False).targets if item else ()
            return next((each for each in targets if each.place == sidecar.place), sidecar)
        return sidecar

    def _without_first_copies(self, new: Texts, target: Target) -> Texts:
        """Format 1 didn't note that it had made a sidecar. One that only repeats its photo was made by it."""
        reader, is_sidecar = self._library.reader, isinstance(target.place, XmpSidecar)
        if not (
            reader and is_sidecar and new.xmp and target.mark.began_in_format_1 and b"xmptk" not in new.xmp.content
        ):
            return new
        with left_alone(target.file):
            photo = reader.read(target.file).texts if target.file != target.place.path else Texts()
        rating = photo.xmp.text("xmp:Rating") if photo.xmp else ""
        is_copy = set(new.keywords) <= set(photo.keywords) and new.xmp.text("xmp:Rating") in ("", rating)
        is_copy &= all(new.text(name) == photo.own_words for name in new.fields)
        return Texts() if is_copy and set(new.xmp) <= {*XMP_TEXTS, *XMP_LISTS, "xmp:Rating"} else new

    def skip(self, error: DataError) -> None:
        self.counts.skipped += 1
        with tqdm.external_write_mode():
            logger.warning("Skipped. %s", error)

    def forget_runs(self) -> None:
        """Where no text of ours is left."""
        whole = set(folders_in([root for root in self._library.roots if is_folder(root)]))
        for folder in folders_in(self._library.roots):
            with suppress(OSError):
                for place in (folder, folder / MARKS_FOLDER):
                    with os.scandir(place) as entries:
                        for entry in entries:
                            remove_if_abandoned(entry)
                is_clear = folder in whole and not self.counts.skipped
                for text_file in list(marked_text_files(folder)) if is_clear else ():  # its text was never written
                    next_mark_path(mark_path(text_file)).unlink(missing_ok=True)
                if is_clear or not (any(marked_text_files(folder)) or any(map(_is_marked, folder.iterdir()))):
                    runs_path(folder).unlink(missing_ok=True)
                    (folder / MARKS_FOLDER).rmdir()


def _sidecars_in(roots: Sequence[Path]) -> Iterator[XmpSidecar | TextSidecar]:
    for root in roots:
        yield from (XmpSidecar(file) for file in walk_files(root, lambda *_: None) if file.suffix.lower() == ".xmp")
    for folder in folders_in(roots):
        yield from map(TextSidecar, list(marked_text_files(folder)))


def _is_marked(file: Path) -> bool:
    with suppress(OSError, ValueError):
        if file.is_file():
            with mapped(file) as content:
                return any(
                    content.find(NAMESPACES["neighbourcap"].encode(each)) >= 0 for each in ("utf-8", "utf-16-le")
                )
    return False
