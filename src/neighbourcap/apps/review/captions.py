"""Carrying an accepted or corrected caption to the journal, the photo's files and the memory, and taking it back."""

from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...captioning.pipeline import CaptionPipeline
from ...errors import DataError, SettingError
from ...library.captioning import flags_to_remember
from ...library.deciding import Writing
from ...library.inputs import Input, find_inputs
from ...library.library import Library, PhotoText, places_for
from ...teaching.new_entries import checked_captions
from ..showing import printable
from ..teacher import Teacher, key_of
from .gallery import Gallery, Photo, id_of
from .journal import Journal, Review, is_in_place

Options = dict[str, Any]  # `sidecar`, `embed`, `keywords` and `prefix`


class Writers(ExitStack):
    """A review is undone in the files that it went to, whichever are chosen today."""

    def __init__(self, folder: Path | None, pipe: CaptionPipeline) -> None:
        super().__init__()
        self._roots, self._pipe, self._open = [folder] if folder else [], pipe, dict[str, Library]()

    def __getitem__(self, options: Options) -> Library:
        if (name := repr(sorted(options.items()))) not in self._open:
            places = places_for(options["sidecar"], options["embed"])
            self._open[name] = self.enter_context(Library(self._roots, places, strict=True))
        library, given = self._open[name], {flag: options[flag] for flag in ("keywords", "prefix") if options[flag]}
        library.flags = flags_to_remember(given | {"model": self._pipe}, self._pipe)  # its memory changes with a lesson
        was_taught = "memory" in library.flags
        library.writing = Writing(**given, keeps_prefixes="prefix" not in given, renew=True, was_taught=was_taught)
        return library


class Captions:
    def __init__(self, gallery: Gallery, teacher: Teacher, journal: Journal, writers: Writers, chosen: Options) -> None:
        self._gallery, self._teacher, self._journal, self._writers = gallery, teacher, journal, writers
        self._chosen, self.writes_files = chosen, bool(chosen["sidecar"] or chosen["embed"])

    def review_of(self, photo: Photo) -> Review | None:
        """A photo that was corrected after it was dropped is known only to the memory."""
        if photo.review is None and (entry := self._teacher.entry(key := key_of(photo.item.file))):
            return Review(entry.captions[-1], key) if all(each.key != key for each in self._journal) else None
        return photo.review

    def corrections(self) -> dict[str, list[Review]]:
        """By key, the latest first. Copies of a photo that have one name share their key."""
        found: dict[str, list[Review]] = {}
        for review in sorted(self._journal, key=lambda review: -review.time):
            if review.key:
                found.setdefault(review.key, []).append(review)
        taught = reversed(self._teacher.corrections().items())
        return found | {key: [Review(caption, key)] for key, caption in taught if key not in found}

    def propose(self, photo: Photo, caption: str, is_correction: bool) -> tuple[Review | None, Review]:
        """The photo's review as it is, and as it would be. Nothing is changed."""
        caption, old = checked_caption(photo.name, caption), self.review_of(photo)
        key = (old and old.key) or (key_of(photo.item.file) if is_correction else None)
        if self._gallery.folder is None:
            if self._teacher.pipe.reader.memory is None:
                raise SettingError("This model has no memory, so a dropped photo's caption can't be kept.")
            return old, Review(caption, key)
        seen, photo.text = photo.persons_text, self._writers[self._chosen].read(photo.item)
        if photo.persons_text not in (seen, None):
            raise DataError(f"Another program has just written “{photo.persons_text}”. Save again to replace that.")
        written = old.written if old else []
        if old and photo.text and not photo.text.is_ours and not photo.text.says(old.caption):  # an undo brings it back
            old = replace(old, written=(written := [each for each in written if each["options"] != self._chosen]))
        is_there = photo.persons_text == caption or any(each["options"] == self._chosen for each in written)
        if self.writes_files and not is_there:
            written = [*written, {"options": self._chosen, "previous": photo.text and asdict(photo.text)}]
        return old, Review(caption, key, str(photo.item.file), photo.item.picture, written)

    def change(self, old: Review | None, new: Review | None, photo: Photo | None = None) -> str:
        """Go from one state of a photo's review to another, where None is no review. Returns a note for the page."""
        review = new or old
        assert review is not None
        photo = photo or self._gallery.photos.get(id_of(review.path or ""))
        item = photo.item if photo else _input_of(review)
        self._teacher.check_folder()
        if new:  # first, so that a kill can't lose the text that is replaced
            self._journal.put(new)
        try:
            is_complete = self._write(item, old, new, photo) if item else not review.written
            self._teach(item, old, new)
            if item and new and self.writes_files:  # the memory may have begun with this lesson
                self._writers[self._chosen].remember(item.file)
        except Exception:
            with suppress(DataError, OSError):  # If this fails too, the journal still has the earlier text.
                if item:
                    self._write(item, new, old, None)
                self._journal.put(old) if old and old.path else self._journal.remove(review)
            raise
        finally:
            if photo:
                self._gallery.read_text(photo)
        if not (new and new.path) and old:
            self._journal.remove(old)
        for each in self._gallery.photos.values():
            if each is photo or (old and old.key and each.review and each.review.key == old.key and not old.path):
                each.review = new
        return "" if is_complete else " The caption in its files has been edited or moved since, and is left as it is."

    def _write(self, item: Input, old: Review | None, new: Review | None, photo: Photo | None) -> bool:
        before, after = (review.written if review else [] for review in (old, new))
        is_complete = True
        for place in [*after, *(each for each in before if each not in after)]:
            library = self._writers[place["options"]]
            now = library.read(item)
            if old and place in before and now and not now.is_ours and not now.says(old.caption):
                is_complete = False
            elif new and place in after:
                library.write_by_hand(item, new.caption, photo.row if photo else None)
            elif old:
                library.take_back(item, old.caption, place["previous"] and PhotoText(**place["previous"]))
        return is_complete

    def _teach(self, item: Input | None, old: Review | None, new: Review | None) -> None:
        if self._teacher.pipe.reader.memory is None:
            return
        if new and new.key:
            self._teacher.teach(item.file if item else None, new.caption, new.key)
        elif old and old.key:
            copy = next((each for each in self._journal if each.key == old.key and each.path != old.path), None)
            self._teacher.teach(None, copy.caption, old.key) if copy else self._teacher.forget(old.key)


def checked_caption(name: str, caption: str) -> str:
    if not caption.strip():
        raise DataError("Write a caption first.")
    readable = "".join(" " if each < " " and each != "\n" else each for each in printable(caption))
    return checked_captions(name, readable.strip())[0]


def _input_of(review: Review) -> Input | None:
    files = find_inputs(Path(review.path or ""), takes_photos=True, on_error=lambda *_: None)
    return next(files) if is_in_place(review) else None
