"""What a person can do with captions on the page. Each public method answers the request of its name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...captioning.pipeline import CaptionPipeline
from ...errors import DataError, ImageError, SettingError
from ..explanation import render_evidence, section_of
from ..teacher import Teacher, file_name_in
from .captions import Captions, Options, Step, Writers, checked_caption, checked_keywords
from .finder import Finder
from .gallery import Gallery
from .journal import Journal, Review
from .names import Names
from .naming import Naming
from .photo import Photo
from .undos import Answer, BehindError, Undos
from .views import Views


@dataclass
class Shown:
    """A photo as a tab showed it."""

    id: str
    version: str
    caption: str


class Session:
    def __init__(self, pipe: CaptionPipeline, folder: Path | None, teach_dir: Path, writing: Options) -> None:
        self.teacher, journal, self._writers = Teacher(pipe, teach_dir), Journal(teach_dir), Writers(folder, pipe)
        writing = writing | {"prefix": writing["prefix"] or ""}
        self.gallery = Gallery(pipe, folder, self._writers[writing], journal)
        self._captions = Captions(self.gallery, self.teacher, journal, self._writers, writing)
        names, self._finder, self._undos = Names(self.teacher), Finder(self.gallery), Undos()
        self.views = Views(self.gallery, self._captions, names, teach_dir, writing)
        self.naming = Naming(self.gallery, self._captions, names, journal, self._finder, self._undos, self.views.card)

    def close(self) -> None:
        self.gallery.features.close()
        self._writers.close()

    def drop(self, file: Path) -> str:
        photo = self.gallery.add(file)
        photo.review = self._captions.review_of(photo)
        return photo.id

    def open(self, photo: str) -> Answer:
        features = self.gallery.refresh(shown := self.gallery[photo])
        shown.review = self._captions.review_of(shown)
        section = section_of(self.gallery.pipe, shown.item.file, features=features, only_in=self.gallery.folder)
        return {"photo": self.views.card(shown), "evidence": render_evidence(section, with_header=False)}

    def changes(self, limit: int) -> Answer:
        return self.views.changes(limit)

    def search(self, query: str) -> Answer:
        return self._finder.by_words(query)

    def search_similar(self, photo: str) -> Answer:
        return self._finder.like(self.gallery[photo])

    def accept(
        self, photo: str, version: str, caption: str, added: Sequence[str] = (), removed: Sequence[str] = ()
    ) -> Answer:
        shown = self._as_shown(Shown(photo, version, caption), is_accepted=True)
        done = "Saved the keywords and the caption of" if added or removed else "Accepted the caption of"
        return self._review(f"{done} {shown.name}.", self._acceptance(shown, added, removed), shown)

    def correct(
        self, photo: str, version: str, caption: str, added: Sequence[str] = (), removed: Sequence[str] = ()
    ) -> Answer:
        shown = self._as_shown(Shown(photo, version, caption))
        step = self._captions.propose(shown, caption, True, shown.edits_with(checked_keywords(added), removed))
        return self._review(f"Saved your caption of {shown.name}.", step, shown)

    def undo(self, photo: str, version: str) -> Answer:
        shown = self._as_shown(Shown(photo, version, ""))
        return self._review(f"Undid the review of {shown.name}.", self._withdrawal(shown), shown)

    def accept_many(self, photos: list[Shown]) -> Answer:
        return self._many(photos, self._acceptance)

    def undo_many(self, photos: list[Shown]) -> Answer:
        return self._many(photos, self._withdrawal)

    def change_correction(self, key: str, caption: str, shown: str) -> Answer:
        caption = checked_caption(file_name_in(key), caption)
        steps = [(old, replace(old, caption=caption)) for old in self._correction(key, shown)]
        return self._steps(f"Changed the caption of {file_name_in(key)}.", [(step, None) for step in steps])

    def undo_correction(self, key: str, shown: str) -> Answer:
        steps = [((old, None), None) for old in self._correction(key, shown)]
        return self._steps(f"Undid the correction of {file_name_in(key)}.", steps)

    def take_back(self, token: str) -> Answer:
        return self._undos.take(token)

    def _as_shown(self, shown: Shown, is_accepted: bool = False) -> Photo:
        self.gallery.refresh(photo := self.gallery[shown.id])
        photo.review = self._captions.review_of(photo)
        if photo.version != shown.version:
            message = f"Another tab or program has changed {photo.name}, which now says “{photo.caption}”."
            raise BehindError(f"{message} Nothing was saved. Do it again if you still want to.", photo.version)
        if is_accepted and photo.caption != shown.caption:
            message = f"After your last lesson, the model says “{photo.caption}” of {photo.name}, so look at it again."
            raise BehindError(message, photo.version)
        return photo

    def _acceptance(self, photo: Photo, added: Sequence[str] = (), removed: Sequence[str] = ()) -> Step:
        """The model's own caption would teach it nothing. But a dropped photo has no other place to keep one."""
        edits = photo.edits_with(checked_keywords(added), removed)
        return self._captions.propose(photo, photo.caption, self.gallery.folder is None, edits)

    def _withdrawal(self, photo: Photo) -> Step:
        if photo.review is None:
            raise SettingError(f"{photo.name} has been neither accepted nor corrected.")
        return photo.review, None

    def _correction(self, key: str, shown: str) -> list[Review]:
        if not (reviews := self._captions.corrections().get(key)):
            raise SettingError(f"{file_name_in(key)} has no correction any more.")
        if reviews[0].caption != shown:
            raise BehindError(f"Another tab has just saved “{reviews[0].caption}”. Do it again to replace that.")
        return reviews

    def _review(self, message: str, step: Step, photo: Photo) -> Answer:
        return self._steps(message, [(step, photo)]) | {"photo": self.views.card(photo)}

    def _steps(self, message: str, steps: Sequence[tuple[Step, Photo | None]]) -> Answer:
        note = max(self._captions.change(*step, photo) for step, photo in steps)
        return self._undos.offer(message + note, partial(self._back, steps))

    def _many(self, photos: Sequence[Shown], step_for: Callable[[Photo], Step]) -> Answer:
        """One that has changed or can't be written doesn't stop the others."""
        steps, left = [], []
        if step_for == self._acceptance:
            self.gallery.renew(self.gallery.photos[each.id] for each in photos if each.id in self.gallery.photos)
        for shown in photos:
            try:
                step = step_for(photo := self._as_shown(shown, is_accepted=step_for == self._acceptance))
                self._captions.change(*step, photo)
                steps.append((step, photo))
            except (ImageError, DataError, SettingError) as error:
                left.append(str(error))
        return self._undos.offer("", partial(self._back, steps)) | {"left": left}

    def _back(self, steps: Sequence[tuple[Step, Photo | None]]) -> str:
        notes, passed = [""], 0
        for (old, new), photo in reversed(steps):
            if self._captions.can_take((new, old)):
                notes.append(self._captions.change(new, old, photo))
            else:
                passed += 1
        if steps and passed == len(steps):
            raise BehindError("That can't be undone, because it has been changed since, perhaps in another tab.")
        return max(notes) + " What has been changed since is left as it is." * bool(passed)
