"""What a person can do on the page. Each public method answers the request of its name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...captioning.pipeline import CaptionPipeline
from ...errors import ImageError, SettingError
from ...storage import unique_name
from ..explanation import render_evidence, section_of
from ..teacher import Teacher, file_name_in
from .captions import Captions, Options, Writers, checked_caption
from .finder import Finder
from .gallery import Gallery, Photo
from .journal import Journal, Review
from .names import Edit, Names, teaching_warnings
from .views import Views

Answer = dict[str, Any]
Step = tuple[Review | None, Review | None]
_MOST_UNDOS = 200


class Session:
    def __init__(self, pipe: CaptionPipeline, folder: Path | None, teach_dir: Path, writing: Options) -> None:
        self.teacher, journal, self._writers = Teacher(pipe, teach_dir), Journal(teach_dir), Writers(folder, pipe)
        writing = self._writing = writing | {"prefix": writing["prefix"] or ""}
        self.gallery = Gallery(pipe, folder, self._writers[writing], journal)
        self._captions = Captions(self.gallery, self.teacher, journal, self._writers, writing)
        self._names, self._finder = Names(self.teacher), Finder(self.gallery)
        self.views = Views(self.gallery, self._captions, self._names, teach_dir, writing)
        self._undos: dict[str, Callable[[], object]] = {}

    def close(self) -> None:
        self.gallery.features.close()
        self._writers.close()

    def open(self, photo: str) -> Answer:
        shown = self.gallery[photo]
        features = self.gallery.renew(shown)
        self.gallery.read_text(shown)
        shown.review = self._captions.review_of(shown)
        section = section_of(self.gallery.pipe, shown.item.file, features=features, only_in=self.gallery.folder)
        return self.views.details(shown) | {"evidence": render_evidence(section, with_header=False)}

    def changes(self, limit: int) -> Answer:
        return self.views.changes(limit)

    def search(self, query: str) -> Answer:
        return self._finder.find(query)

    def search_similar(self, photo: str) -> Answer:
        return self._finder.find(self.gallery[photo].item.file)

    def accept(self, photo: str, caption: str) -> Answer:
        """The model's own caption would teach it nothing. But a dropped photo has no other place to keep one."""
        return self._save(self.gallery[photo], caption, is_correction=self.gallery.folder is None)

    def correct(self, photo: str, caption: str) -> Answer:
        return self._save(self.gallery[photo], caption, is_correction=True)

    def undo(self, photo: str) -> Answer:
        shown = self.gallery[photo]
        if shown.review is None:
            raise SettingError(f"{shown.name} has been neither accepted nor corrected.")
        return self._review(f"Undid the review of {shown.name}.", [(shown.review, None)], shown)

    def change_correction(self, key: str, caption: str) -> Answer:
        caption = checked_caption(file_name_in(key), caption)
        steps = [(old, replace(old, caption=caption)) for old in self._correction(key)]
        return self._review(f"Changed the caption of {file_name_in(key)}.", [*steps])

    def undo_correction(self, key: str) -> Answer:
        return self._review(f"Undid the correction of {file_name_in(key)}.", [(r, None) for r in self._correction(key)])

    def teach_name(self, photo: str, name: str, kind: str) -> Answer:
        shown, name = self.gallery[photo], name.strip()
        with teaching_warnings() as warnings:
            edit = self._names.teach(name, photos=[shown.item.file], kind=kind)
        what = f" as the name of this {edit[1].kind}" if edit[1] and edit[1].kind else ""
        answer = self._renamed(" ".join([f"Taught {name}{what}.", *warnings]), edit, shown)
        if name not in shown.caption and not warnings:
            answer["message"] += " This photo's caption stays as it is, so write the name in if you want it there."
        return answer

    def deny_name(self, photo: str, name: str) -> Answer:
        shown = self.gallery[photo]
        answer = self._renamed(
            f"{shown.name} is not {name}.", self._names.teach(name, not_photos=[shown.item.file]), shown
        )
        if name in shown.caption:
            answer["message"] += f" Its caption still has “{name}” from one that a person wrote, so correct it."
        return answer

    def change_name(self, name: str, new_name: str, kind: str) -> Answer:
        return self._renamed(f"Changed {name}.", self._names.change(name, new_name, kind))

    def forget_example(self, name: str, digest: str) -> Answer:
        return self._renamed(
            f"Took that photo out of what is taught for {name}.", self._names.forget_example(name, digest)
        )

    def remove_name(self, name: str) -> Answer:
        return self._renamed(f"Removed {name}.", self._names.remove(name))

    def take_back(self, token: str) -> Answer:
        if token not in self._undos:
            raise SettingError("That was before the last start. Undo it under “Done” or “Corrections and names”.")
        note = self._undos[token]()
        del self._undos[token]
        return {"message": f"Undone.{note}"}

    def _save(self, photo: Photo, caption: str, is_correction: bool) -> Answer:
        step = self._captions.propose(photo, caption, is_correction)
        done = "Saved your caption of" if is_correction else "Accepted the caption of"
        return self._review(f"{done} {photo.name}.", [step], photo)

    def _correction(self, key: str) -> list[Review]:
        if not (reviews := self._captions.corrections().get(key)):
            raise SettingError(f"{file_name_in(key)} has no correction any more.")
        return reviews

    def _review(self, message: str, steps: list[Step], photo: Photo | None = None) -> Answer:
        def take(steps: list[Step]) -> str:
            return max([self._captions.change(old, new, photo) for old, new in steps])

        return self._undoable(message + take(steps), partial(take, [(new, old) for old, new in reversed(steps)]))

    def _renamed(self, message: str, edit: Edit, photo: Photo | None = None) -> Answer:
        note = self._follow(edit, photo)
        return self._undoable(message + note, lambda: self._follow(self._names.swap(*edit[::-1]), photo))

    def _follow(self, edit: Edit, chosen: Photo | None) -> str:
        """Bring the edit to the files of the photo that it was made on, or else to those of the name's photos."""
        names = [name for name in edit if name]
        examples = (each.digest for name in names for each in (*name.photos, *name.not_photos))
        note = ""
        for photo in [chosen] if chosen else self.gallery.showing(examples).values():
            try:
                self.gallery.renew(photo)
                if (review := photo.review) and not review.key and review.caption != photo.row["caption"]:
                    texts = (review.caption, photo.row["caption"])
                    if any((name.text in texts[0]) != (name.text in texts[1]) for name in names):
                        self._captions.change(review, None, photo)  # What was accepted is no longer so.
                if chosen or photo.text:
                    self._writers[self._writing].store([(photo.item, photo.row)])
                    self.gallery.read_text(photo)
            except ImageError as error:
                note = f" {error}"
        return note

    def _undoable(self, message: str, undo: Callable[[], object]) -> Answer:
        self._undos[token := unique_name()] = undo
        if len(self._undos) > _MOST_UNDOS:
            del self._undos[next(iter(self._undos))]
        return {"message": message, "undo": token}
