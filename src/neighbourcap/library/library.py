"""Photos on disk: finding them, knowing whose their words are, every write to them, and the way back."""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from ..errors import DataError, ImageError, unknown_choice
from ..photos.folders import managed_folder_of
from ..photos.metadata.fields import plain
from ..photos.metadata.reading import PhotoReader
from ..photos.metadata.texts import Texts
from . import runs
from .darktable import edited_in_darktable
from .deciding import Writing
from .inputs import Input, each_input, is_folder
from .inside_photo import ADVICE, InsidePhoto
from .keyword_edits import Keywords, keywords_in
from .merging import marked
from .photo import Photo, Target
from .photo_finder import EMBED, PLACES, TEXT_SIDECARS, XMP, PhotoFinder
from .replacing import ChangedMeanwhileError, Replacement, left_alone
from .sink import Row
from .undoing import Change, changes_between

logger = logging.getLogger(__name__)
SIDECARS = (XMP, *TEXT_SIDECARS)
WRITERS = 4  # they mostly wait, for the disk or for ExifTool
_TRIES = 3
Decide = Callable[[Photo, Target], Texts]


@dataclass(frozen=True)
class PhotoText:
    caption: str  # without the prefix
    keywords: list[str]
    is_ours: bool  # we wrote all of it, and nobody has edited it
    as_stored: str = field(default="", compare=False, repr=False)

    def says(self, caption: str) -> bool:
        """The prefix may have been typed."""
        return plain(caption) in (plain(self.caption), plain(self.as_stored))


def places_for(sidecar: str | None, embed: bool) -> tuple[str, ...]:
    if sidecar is not None and sidecar not in SIDECARS:
        raise unknown_choice("sidecar", sidecar, SIDECARS)
    return tuple(place for place in (sidecar, embed and EMBED) if place)


class Library:
    """Nothing is shared between photos, so threads and processes may write different ones side by side.

    `places` are where captions go. With None, it is wherever a photo has a mark of ours. `flags` are remembered in each
    folder that has a text of ours. `on_changes` hears what each file gets and loses.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        places: Collection[str] | None = (),
        writing: Writing | None = None,
        *,
        flags: Mapping[str, Any] | None = None,
        strict: bool = False,
        dry_run: bool = False,
        on_changes: Callable[[Sequence[Change]], None] | None = None,
    ) -> None:
        self.roots, self.writing, self.flags, self.dry_run = paths, writing or Writing(), flags, dry_run
        self.vocabulary: Collection[str] | None = None  # the model's, if no memory was chosen for it
        self.failed: set[str] = set()  # the paths of the inputs that `store` had to skip
        self.only_marked = places is None  # a file that we haven't written to gets nothing
        self._places, self._strict, self._on_changes = places, strict, on_changes
        needs_tool = shutil.which("exiftool") if places is None else {XMP, EMBED} & set(places)
        self.reader = PhotoReader("--embed" if EMBED in (places or ()) else "--sidecar xmp") if needs_tool else None
        self._real_roots = {Path(os.path.realpath(path if is_folder(path) else path.parent)) for path in paths}
        self._remembered, self._leads = dict[Path, Mapping[str, Any]](), dict[str, str]()
        self._edited_in_darktable = lru_cache(maxsize=32)(edited_in_darktable)
        self._writers = ThreadPoolExecutor(WRITERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writers.shutdown(cancel_futures=True)
        self.look_anew()
        if self.reader:
            self.reader.close()

    @cached_property
    def finder(self) -> PhotoFinder:
        return PhotoFinder(self.roots, self.reader, tidies=not self.dry_run)

    def look_anew(self) -> None:
        """Forget what was seen of the folders."""
        if finder := vars(self).pop("finder", None):
            finder.known.save()

    def inputs(self, on_error: Callable[[Path, DataError], None]) -> Iterator[Input]:
        return each_input(self.roots, on_error)

    def photo(self, item: Input, with_picture: bool = True) -> Photo:
        photo = self.finder.photo(item, PLACES if self._places is None else self._places, with_picture)
        if self.only_marked:
            return replace(photo, targets=[each for each in photo.targets if each.texts.mark])
        return photo

    def holds(self, item: Input) -> bool:
        photo, writing = self.photo(item), self._writing_for(item) if self.writing.renew else self.writing
        for target in photo.targets if self.vocabulary is not None else ():
            if lessons := writing.forgotten_lessons(target, photo.picture, self.vocabulary or ()):
                raise ImageError(
                    f"{target.place.path} is left as it is: {lessons}. Give that --memory, or `--memory starter` "
                    "(or your model's name) to renew without it."
                )
        wants = (writing.wants_caption, writing.wants_keywords)
        if any(wanted(target, photo.picture) for target in photo.targets for wanted in wants):
            return False
        self._report(self.change(item, lambda photo, target: writing.tidied(target, photo.picture), photo))
        return True

    def store(self, results: Sequence[tuple[Input, Row]]) -> None:
        for item, job in [(item, self._writers.submit(self._store, item, row)) for item, row in results]:
            try:
                self._report(job.result())
            except ImageError as error:
                if self._strict:
                    raise
                self.failed.add(item.path)
                with tqdm.external_write_mode():
                    logger.warning("Skipped. %s", error)

    def written(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the rows that were stored, each with the prefix that its photo kept."""
        stored = [(row, self._leads.pop(row["path"], self.writing.lead)) for row in rows]
        return [
            {**row, "caption": lead + row["caption"].removeprefix(self.writing.lead)}
            for row, lead in stored
            if row["path"] not in self.failed
        ]

    def read(self, item: Input) -> PhotoText | None:
        """The photo's caption. If its files differ, it is one that a person wrote."""
        return self._text_in(self.photo(item, with_picture=False).targets)

    def read_with_keywords(self, item: Input) -> tuple[PhotoText | None, Keywords]:
        targets = self.photo(item, with_picture=False).targets
        return self._text_in(targets), keywords_in(targets)

    def _text_in(self, targets: Sequence[Target]) -> PhotoText | None:
        captioned = (target for target in targets if target.caption)
        if (target := max(captioned, key=lambda each: bool(each.own_words), default=None)) is None:
            return None
        caption = target.caption.removeprefix(self.writing.lead_for(target))
        return PhotoText(caption, target.texts.keywords, not target.own_words, target.caption)

    def change(self, item: Input, decide: Decide, photo: Photo | None = None) -> list[Change]:
        """Write what `decide` makes of each of the photo's files. One that must be left alone doesn't stop the rest."""
        for tries_left in reversed(range(_TRIES)):
            photo, changes, failures = photo or self.photo(item), [], []
            # All are decided before any is written, or the first one's new text would sway the others.
            decided = [(target, self._decided(decide, photo, target)) for target in photo.targets]
            for target, new in decided:
                try:
                    changes += self.write(target, new)
                except ImageError as error:
                    failures.append(error)
            if not (tries_left and any(isinstance(error, ChangedMeanwhileError) for error in failures)):
                break
            photo = None
        if failures:
            self._report(changes)
            raise failures[0]
        return changes

    def write(self, target: Target, new: Texts) -> list[Change]:
        old, place, is_inside = target.texts, target.place, isinstance(target.place, InsidePhoto)
        new = marked(new, suffix="" if is_inside else target.file.suffix) if new.mark and new != old else new
        with left_alone(place.path, ADVICE if is_inside and new.mark else ""):
            found = old
            if _essence(new) != _essence(old):
                self._check_allowed(target)
                found = place.write(old, new, Replacement(place.path, target.version, target.file, self.dry_run))
            if found.mark:
                self.remember(target.file)
        return list(changes_between(place.path, old, found))

    def _store(self, item: Input, row: Row) -> list[Change]:
        def merged(photo: Photo, target: Target) -> Texts:
            if (lead := self.writing.lead_for(target)) != self.writing.lead:
                self._leads[item.path] = lead
            return self._writing_for(item).merged(target, photo.picture, row)

        return self.change(item, merged)

    def _writing_for(self, item: Input) -> Writing:
        source = item.tagged().in_source(self.writing.source)
        return self.writing if source == self.writing.source else replace(self.writing, source=source)

    def _decided(self, decide: Decide, photo: Photo, target: Target) -> Texts:
        with left_alone(target.place.path):
            return decide(photo, target)

    def _check_allowed(self, target: Target) -> None:
        path = target.place.path
        real = Path(os.path.realpath(path))
        if managed := managed_folder_of(path):
            raise ValueError(f"it is in {managed}, which belongs to another program")
        if real != path.absolute() and self._real_roots.isdisjoint(real.parents):
            cause = f"a link leads to it, and it is outside the folders that you named. Name {real.parent} too"
            # A sidecar would lie beside a linked photo, but inside a linked folder.
            raise ValueError(cause) if path.is_symlink() else ImageError(f"{path} is left as it is: {cause}.")
        is_new = target.version is None and path.name == f"{target.file.name}.xmp"
        if is_new and target.file.name in self._edited_in_darktable(path.parent):
            raise ValueError(
                "darktable has edits of this photo only in its database, and would drop them on reading a new sidecar. "
                "Have it write its sidecar files first"
            )

    def remember(self, file: Path) -> None:
        """In its folder, and in the one that was named, where later folders will look."""
        if self.flags is None or self._places == () or self.dry_run or self._remembered.get(file.parent) == self.flags:
            return
        self._remembered[file.parent] = self.flags
        named = set(self.roots).intersection(file.parents)
        for folder in {file.parent, *named}:
            with suppress(OSError, ValueError):  # the marks still keep a renewal from stripping anything
                runs.remember(folder, self._places, self.flags, bool(named) and not self.only_marked)

    def _report(self, changes: Sequence[Change]) -> None:
        if changes and self._on_changes:
            self._on_changes(changes)


def _essence(texts: Texts) -> Texts:
    """A file isn't written only to note that another model, or another look at the photo, came to the same."""
    if (mark := texts.mark) is None:
        return Texts(texts.fields, texts.lists, None, texts.xmp)
    caption, keywords = (each and each._replace(source="") for each in (mark.caption_origin, mark.keywords_origin))
    return marked(
        Texts(texts.fields, texts.lists, mark, texts.xmp),
        caption_origin=caption,
        keywords_origin=keywords,
        writer="",
        translations={language: made_by[1:2] for language, made_by in mark.translations.items()},
        basis="",
        seen=(),
    )
