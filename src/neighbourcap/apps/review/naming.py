"""What a person can do with names on the page. Each public method answers the request of its name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from ...errors import DataError, ImageError
from ...memory.names.stored import MOST_PHOTOS, Name
from ...text.references import mentions_name
from ..showing import counted
from .captions import Captions
from .finder import Finder
from .following import Following
from .gallery import Gallery, is_gone
from .journal import Journal
from .names import Names, Swap, teaching_warnings
from .photo import Photo
from .undos import Answer, BehindError, Undos

_ASKED_AT_ONCE = (24, 12)  # of the photos that pass for a name, and of those that fail
_ENOUGH_PHOTOS, _MOST_ROUNDS = 10, 3
Answers = Mapping[str, Mapping[str, bool | None]]  # for each name, by picture


class Naming:
    def __init__(
        self,
        gallery: Gallery,
        captions: Captions,
        names: Names,
        journal: Journal,
        finder: Finder,
        undos: Undos,
        card: Callable[[Photo], dict[str, Any]],
    ) -> None:
        self._gallery, self._captions, self._names, self._journal = gallery, captions, names, journal
        self._finder, self._undos, self._card = finder, undos, card

    def teach_name(self, photo: str, name: str, kind: str) -> Answer:
        shown, before = self._gallery[photo], self._names.all()
        image, had = self._gallery.refresh(shown), shown.names
        with teaching_warnings() as warnings:
            self._names.teach(name, photos=[image], kind=kind)
        taught, swaps, following = self._names[name], self._names.swaps_since(before), self._following()
        lost = [old for old, new in swaps if old and new is not taught and old.text in had]
        following.on_photo(shown, taught, lost, begins_files=True)
        what = f" as the name of this {taught.kind}" if taught.kind else ""
        if not (mentions_name(shown.caption, taught.text) or warnings):
            warnings = ["This photo's caption stays as it is, so write the name in if you want it there."]
        answer = self._done(" ".join([f"Taught {taught.text}{what}.", *warnings]), swaps, following)
        return answer | {"name": taught.text, "photo": self._card(shown)}

    def deny_name(self, photo: str, name: str) -> Answer:
        shown, before, denied = self._gallery[photo], self._names.all(), self._names[name]
        image, examples = self._gallery.refresh(shown), self._gallery.showing(each.digest for each in denied.photos)
        if all(
            each.digest in examples and examples[each.digest].item.picture == image.picture for each in denied.photos
        ):
            answer = self._swap(f"Removed {name}, which was taught with this photo alone.", denied, None)
        else:
            self._names.teach(name, not_photos=[image])
            (following := self._following()).on_photo(shown, None, [denied], begins_files=True)
            answer = self._done(f"{shown.name} is not {name}.", self._names.swaps_since(before), following)
        self._gallery.refresh(shown)
        return answer | {"photo": self._card(shown)}

    def change_name(self, name: str, new_name: str, kind: str, shown: str) -> Answer:
        if ((old := self._names[name]).kind or "") != shown:
            raise BehindError(f"Another tab has just made {name} a {old.kind}. Save again to replace that.")
        new = self._names.changed(old, new_name, kind)
        return self._swap(f"{name} is now {new.text}." if new.text != name else f"Changed {name}.", old, new)

    def forget_example(self, name: str, digest: str) -> Answer:
        new = self._names.without_example(old := self._names[name], digest)
        photos = list(self._gallery.showing([digest]).values())
        return self._swap(f"Took that photo out of what is taught for {name}.", old, new, photos)

    def remove_name(self, name: str) -> Answer:
        return self._swap(f"Removed {name}.", self._names[name], None)

    def ask_about(self, name: str) -> Answer:
        """The photos that are nearest to passing for it or to failing, of which `chosen` pass."""
        taught = self._names[name]
        settled = self._journal.answers(taught.text).keys() | self._pictures_of(taught)
        photos: dict[str, Photo] = {}
        for side, count in zip(self._finder.least_clear(taught), _ASKED_AT_ONCE, strict=True):
            unsettled = (photo for photo in side if photo.item.picture not in settled and not is_gone(photo))
            photos |= {photo.id: photo for photo in islice(unsettled, count)}
        self._gallery.renew(photos.values())
        chosen = [each for each, photo in photos.items() if taught.text in photo.names]
        hint = f"Select each photo that shows {name}, then save. The rest count as not {name}. "
        hint += f"The model has selected {len(chosen)}." if chosen else "The model recognises none of these."
        found = sorted(photos, key=lambda each: each not in chosen)
        return {"found": found, "chosen": chosen, "hint": hint if found else ""}

    def answer_about(self, name: str, yes: list[str], no: list[str]) -> Answer:
        """A name holds few photos, so it learns only from the answers that it needs."""
        taught, before = self._names[name], self._names.all()
        given = {each: each in yes for each in (*yes, *no) if self._is_readable(self._gallery[each])}
        photos = {self._gallery[each].item.picture or "": self._gallery[each] for each in given}
        new = {picture: given[photo.id] for picture, photo in photos.items()}
        with teaching_warnings() as warnings:
            try:
                wrong = self._learn(taught.text, new)
            except Exception:
                self._names.swap([swap[::-1] for swap in self._names.swaps_since(before)])
                raise
        following = self._following()
        for each, shows in given.items():
            if (photo := self._gallery[each]).review or photo.text:
                following.on_photo(photo, taught if shows else None, [] if shows else [taught], begins_files=False)
        message = f"Saved: {name} is in {counted(len(yes), 'photo')}, and not in {len(no)}."
        message += f" The model still gets {counted(wrong, 'answer')} wrong." * bool(wrong)
        message = " ".join([message, *(each for each in warnings if "taught as" in each)])
        return self._done(message, self._names.swaps_since(before), following, {taught.text: new})

    def _learn(self, name: str, new: Mapping[str, bool]) -> int:
        """A lesson may undo an earlier answer, so all are checked again. Returns how many are still wrong."""
        examples, earlier = self._pictures_of(self._names[name]), self._journal.answers(name)
        answers = {picture: shows for picture, shows in earlier.items() if picture not in examples} | dict(new)
        items = {p.item.picture: p.item for p in self._gallery.photos.values() if p.item.picture in answers}
        images = [image for _, image in self._gallery.features.read(items.values(), lambda *_: None)]
        shown = {id(image): answers.get(image.picture or "") for image in images}
        room = max(0, _ENOUGH_PHOTOS - len(self._names[name].photos))
        more = [image for image in images if new.get(image.picture or "")][:room]
        for rounds_left in reversed(range(_MOST_ROUNDS + 1)):
            found = self._gallery.recognised(images)
            wrong = [image for image, names in zip(images, found, strict=True) if (name in names) != shown[id(image)]]
            taught, lessons = self._names[name], {id(image): image for image in (*wrong, *more)}.values()
            yes = [image for image in lessons if shown[id(image)]][: MOST_PHOTOS - len(taught.photos)]
            no = [image for image in lessons if not shown[id(image)]][: MOST_PHOTOS - len(taught.not_photos)]
            if not (rounds_left and (yes or no)):
                break
            try:
                self._names.teach(name, yes, no)
            except DataError:  # One photo that can't be learned doesn't cost the other answers.
                for photos, not_photos in (([], no), *(([image], []) for image in yes)):
                    with suppress(DataError):
                        self._names.teach(name, photos, not_photos)
            more = []
        return len(wrong)

    def _is_readable(self, photo: Photo) -> bool:
        try:
            self._gallery.refresh(photo)
        except ImageError:
            return False
        return True

    def _pictures_of(self, name: Name) -> set[str | None]:
        shown = self._gallery.showing(each.digest for each in (*name.photos, *name.not_photos))
        return {photo.item.picture for photo in shown.values()}

    def _following(self) -> Following:
        return Following(self._gallery, self._captions, self._journal)

    def _swap(self, message: str, old: Name, new: Name | None, unanswered: Sequence[Photo] = ()) -> Answer:
        self._names.swap([(old, new)])
        following, given = self._following(), self._journal.answers(old.text)
        if new is None or (new.text, new.kind) != (old.text, old.kind):
            following.everywhere(old, new)
        for photo in unanswered:
            following.on_photo(photo, None, [], begins_files=False)
        kept = given | dict.fromkeys(photo.item.picture or "" for photo in unanswered)
        answers: Answers = {old.text: dict.fromkeys(given)} | ({new.text: kept} if new else {})
        return self._done(message, [(old, new)], following, answers)

    def _done(
        self, message: str, swaps: Sequence[Swap], following: Following, answers: Answers | None = None
    ) -> Answer:
        answers = answers or {}
        earlier = {name: dict.fromkeys(given) | self._journal.answers(name) for name, given in answers.items()}
        for name, given in answers.items():
            self._journal.answer(name, given)

        def undo() -> str:
            self._names.swap([swap[::-1] for swap in swaps])
            for name, given in answers.items():
                self._journal.answer(name, {picture: earlier[name][picture] for picture in given})
            return following.back()

        return self._undos.offer(message + following.note(), undo)
