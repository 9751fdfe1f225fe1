"""Carrying an accepted or corrected caption to the journal, the photo's files and the memory, and taking it back."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...captioning.pipeline import CaptionPipeline
from ...errors import DataError, SettingError
from ...library.by_hand import take_back, write_by_hand
from ...library.captioning import flags_to_remember
from ...library.deciding import Writing, keywords_of
from ...library.inputs import Input, find_inputs
from ...library.keyword_edits import NO_EDITS, KeywordEdits
from ...library.library import Library, PhotoText, places_for
from ...library.sink import Row
from ...photos.metadata.fields import plain
from ...teaching.new_entries import checked_captions
from ..showing import printable
from ..teacher import Teacher, key_of
from .gallery import Gallery
from .journal import Journal, Review, is_in_place
from .photo import Photo, id_of

_MOST_KEYWORDS, _LONGEST_KEYWORD = 100, 100
Options = dict[str, Any]  # `sidecar`, `embed`, `keywords` and `prefix`
Step = tuple[Review | None, Review | None]  # from one state of a photo's review to another; None is no review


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
        self._without_path: dict[str | None, str | None] = {}  # the last caption for each key that the journal lacks

    def review_of(self, photo: Photo) -> Review | None:
        """A photo that was corrected after it was dropped is known only to the memory."""
        if (
            photo.review is None
            and photo.is_in_memory
            and (entry := self._teacher.entry(key := key_of(photo.item.file)))
        ):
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

    def propose(self, photo: Photo, caption: str, is_correction: bool, edits: KeywordEdits) -> Step:
        """The photo's review as it is, and as it would be. Nothing is changed."""
        caption, old = checked_caption(photo.name, caption), photo.review
        key = (old and old.key) or (key_of(photo.item.file) if is_correction else None)
        if self._gallery.folder is None:
            if self._teacher.pipe.reader.memory is None:
                raise SettingError("This model has no memory, so a dropped photo's caption can't be kept.")
            return old, Review(caption, key)
        written = old.written if old else []
        if old and photo.text and not photo.text.is_ours and not photo.text.says(old.caption):  # an undo brings it back
            old = replace(old, written=(written := [each for each in written if each["options"] != self._chosen]))
        is_theirs = _lines(photo.persons_text or "") == _lines(caption) and edits == NO_EDITS
        if self.writes_files and not is_theirs and all(each["options"] != self._chosen for each in written):
            had_keywords = bool(photo.stored_keywords.ours or photo.stored_keywords.declined)
            before = {"previous": photo.text and asdict(photo.text), "had_keywords": had_keywords}
            written = [*written, {"options": self._chosen} | before]
        return old, Review(caption, key, str(photo.item.file), photo.item.picture, written, keywords=edits)

    def can_take(self, step: Step) -> bool:
        """Whether the photo's review is still the one that the step starts from."""
        expected, review = step[0], step[0] or step[1]
        assert review is not None
        if review.path is None:
            caption = expected and expected.caption
            return self._without_path.get(review.key, caption) == caption
        now = self._journal.stored(review.path, review.picture)
        return (now and (now.caption, now.keywords)) == (expected and (expected.caption, expected.keywords))

    def change(self, old: Review | None, new: Review | None, photo: Photo | None = None) -> str:
        """Take a step. Returns a note for the page."""
        review = new or old
        assert review is not None
        photo = photo or self._gallery.photos.get(id_of(review.path or ""))
        item = photo.item if photo else input_of(review)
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
        for each in self._gallery.photos.values() if old and not old.path else ():
            if old and each.review and each.review.key == old.key:
                each.review = new
        if photo:
            photo.review = new
        if review.path is None:
            self._without_path[review.key] = new.caption if new else None
        return "" if is_complete else " The caption in its files has been edited or moved since, and is left as it is."

    def store_models(self, photo: Photo) -> None:
        """Its caption and keywords, wherever no person's are."""
        if not photo.review:
            self._writers[self._chosen].store([(photo.item, photo.row)])
        elif not photo.review.key:
            self._write(photo.item, photo.review, photo.review, photo)
        self._gallery.read_text(photo)

    def teach_again(self, review: Review) -> None:
        """The memory's copy of a correction has followed a name."""
        if review.key and self.can_take((review, None)) and self._teacher.entry(review.key):
            self._teacher.teach(None, review.caption, review.key)

    def _write(self, item: Input, old: Review | None, new: Review | None, photo: Photo | None) -> bool:
        before, after = (review.written if review else [] for review in (old, new))
        is_complete = True
        for place in [*after, *(each for each in before if each not in after)]:
            library = self._writers[place["options"]]
            now = library.read(item)
            if old and place in before and now and not now.is_ours and not now.says(old.caption):
                is_complete = False
            elif new and place in after:
                edits = (old.keywords if old and place in before else NO_EDITS, new.keywords)
                row = _row_for(photo, new) if photo and (place["previous"] or {}).get("is_ours", True) else None
                write_by_hand(library, item, new.caption, row, edits)
            elif old:
                previous = place["previous"] and PhotoText(**place["previous"])
                take_back(library, item, old.caption, previous, old.keywords, place.get("had_keywords", True))
        return is_complete

    def _teach(self, item: Input | None, old: Review | None, new: Review | None) -> None:
        if self._teacher.pipe.reader.memory is None:
            return
        if old and new and (old.key, old.caption) == (new.key, new.caption) and old.path:
            return
        if new and new.key:
            self._teacher.teach(item.file if item else None, new.caption, new.key)
        elif old and old.key:
            copy = next((each for each in self._journal if each.key == old.key and each.path != old.path), None)
            self._teacher.teach(None, copy.caption, old.key) if copy else self._teacher.forget(old.key)


def checked_caption(name: str, caption: str) -> str:
    if not caption.strip():
        raise DataError("Write a caption first.")
    readable = "".join(" " if each < " " and each not in "\t\r\n" else each for each in printable(caption))
    return checked_captions(name, readable.strip())[0]


def checked_keywords(words: Sequence[str]) -> list[str]:
    if len(words) > _MOST_KEYWORDS or any(len(word) > _LONGEST_KEYWORD for word in words):
        raise DataError(f"Add up to {_MOST_KEYWORDS} keywords at a time, of up to {_LONGEST_KEYWORD} characters each.")
    return [plain(printable(word)) for word in words]


def _row_for(photo: Photo, review: Review) -> Row:
    """A correction that leaves out a name loses its keyword too."""
    return photo.row if review.key else photo.row | {"keywords": keywords_of(photo.row)}


def _lines(text: str) -> list[str]:
    return text.strip().splitlines()


def input_of(review: Review) -> Input | None:
    files = find_inputs(Path(review.path or ""), takes_photos=True, on_error=lambda *_: None)
    return next(files) if is_in_place(review) else None
