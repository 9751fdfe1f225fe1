"""Bringing a change of names to the captions that the model wrote. An accepted one stays accepted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ...errors import ImageError
from ...memory.names.stored import Name
from ...text.references import mentions_name, updated
from ..showing import counted
from .captions import Captions, Step, input_of
from .gallery import Gallery
from .journal import Journal, Review
from .photo import Photo, id_of


@dataclass
class Following:
    """One change's, with the way back."""

    gallery: Gallery
    captions: Captions
    journal: Journal
    _steps: list[tuple[Step, Photo]] = field(default_factory=list)
    _renewed: list[Photo] = field(default_factory=list)
    _corrected: list[Review] = field(default_factory=list)  # which still hold the name, as a person's words
    _problems: list[str] = field(default_factory=list)

    def everywhere(self, old: Name, new: Name | None) -> None:
        """After a rename or a removal. The journal also knows the photos of other folders."""
        touched = [photo for photo in self.gallery.photos.values() if _holds(photo, old.text)]
        self.gallery.renew(touched)
        for review in [each for each in self.journal if updated(each.caption, old, new) != each.caption]:
            if item := input_of(review):
                try:
                    photo = self.gallery.photos.get(id_of(item.path)) or self.gallery.look_at(item)
                    self.gallery.refresh(photo)
                    self._reword(photo, updated(review.caption, old, new))
                except ImageError as error:
                    self._problems.append(str(error))
        for photo in touched:
            self.renew(photo)

    def on_photo(self, photo: Photo, gained: Name | None, lost: Iterable[Name], begins_files: bool) -> None:
        """The photo mustn't have been refreshed since the change."""
        before = photo.row["caption"]
        if not (review := photo.review) and (begins_files or photo.text):
            self.renew(photo)
            return
        try:
            self.gallery.refresh(photo)
            if review:
                caption = review.caption
                for name in lost:
                    caption = updated(caption, name, None)
                is_named = gained and not review.key and mentions_name(photo.row["caption"], gained.text)
                self._reword(photo, photo.row["caption"] if is_named and review.caption == before else caption)
                self.renew(photo)  # for its keywords
        except ImageError as error:
            self._problems.append(str(error))

    def renew(self, photo: Photo) -> None:
        self._renewed.append(photo)
        try:
            self.gallery.refresh(photo)
            self.captions.store_models(photo)
        except ImageError as error:
            self._problems.append(str(error))

    def note(self) -> str:
        changed = f" {counted(len(self._steps), 'accepted caption')} changed with it." * bool(self._steps)
        kept = f" The name stays in {counted(len(self._corrected), 'caption')} that a person wrote."
        return changed + kept * bool(self._corrected) + "".join(f" {problem}" for problem in self._problems[:2])

    def back(self) -> str:
        """After the names have been swapped back."""
        undone = Following(self.gallery, self.captions, self.journal)
        self.gallery.renew(self._renewed)
        for (old, new), photo in reversed(self._steps):
            try:
                self.gallery.refresh(photo)
                if self.captions.can_take((new, old)):
                    self.captions.change(new, old, photo)
            except ImageError as error:
                undone._problems.append(str(error))
        for review in self._corrected:
            self.captions.teach_again(review)
        for photo in self._renewed:
            undone.renew(photo)
        return undone.note()

    def _reword(self, photo: Photo, caption: str) -> None:
        if (review := photo.review) is None or caption == review.caption:
            return
        is_edited = photo.persons_text and not (review.written and photo.text and photo.text.says(review.caption))
        if review.key or is_edited:
            self._corrected.append(review)
        else:
            self.captions.change(*(step := (review, replace(review, caption=caption))), photo)
            self._steps.append((step, photo))


def _holds(photo: Photo, name: str) -> bool:
    """In words of the model's that are stored."""
    is_models = not photo.review.key if photo.review else photo.text and photo.text.is_ours
    captions = [photo.text.caption if photo.text else photo.caption] if is_models else []
    return any(mentions_name(text, name) for text in (*captions, *photo.stored_keywords.ours))
