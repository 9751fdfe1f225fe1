"""The lists and cards that the page draws. They only read, so they needn't wait for their turn."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...library.deciding import keywords_of
from ...library.keyword_edits import without
from ...photos.images import IMAGE_SUFFIXES
from ..showing import printable
from ..teacher import file_name_in
from ..verdict import in_pieces
from .captions import Captions, Options
from .gallery import Gallery, is_gone
from .names import Names
from .photo import Photo, id_of

PAGE_SIZE = 60
_MOST_PROBLEMS = 50
_DONE = ("accepted", "corrected")
_REASONS = {
    "accepted": ("Accepted", "you found this caption right."),
    "corrected": ("Corrected", "you wrote this caption."),
    "unwritten": ("Not written yet", "you reviewed this caption, but the chosen files lack it. Accept it to write it."),
    "captioned": ("Has a caption", "its files held this text, which a person or another program wrote."),
}


class Views:
    def __init__(self, gallery: Gallery, captions: Captions, names: Names, teach_dir: Path, writing: Options) -> None:
        self._gallery, self._captions, self._names = gallery, captions, names
        self._teach_dir, self._writing = printable(teach_dir), writing
        self._gone: dict[str, Photo] = {}  # noticed when they were to be shown

    def page(self, view: str, label: str, found: Sequence[str], start: int, kept: Sequence[str]) -> dict[str, Any]:
        """`kept` are on the screen, and keep their order for as long as they belong to the view."""
        gone = {photo.id: photo for photo in list(self._gone.values()) if is_gone(photo)}
        groups = self._groups(gone)
        photos = self._listed(groups, view, label, found)
        start = max(0, start if start < len(photos) else (len(photos) - 1) // PAGE_SIZE * PAGE_SIZE)
        listed, shown = {photo.id: photo for photo in photos} if kept else {}, dict[str, Photo]()
        for photo in (*(listed[each] for each in kept if each in listed), *photos[start:]):
            if len(shown) == PAGE_SIZE:
                break
            (gone if is_gone(photo) else shown)[photo.id] = photo
        if gone.keys() != self._gone.keys():
            self._gone = gone
            return self.page(view, label, found, start, kept)
        self._gallery.on_screen = list(shown.values())
        page = {"photos": [*map(self.card, shown.values())], "start": start, "size": PAGE_SIZE, "total": len(photos)}
        return page | {"status": self._status(groups)}

    def everything(self, view: str, label: str, found: Sequence[str]) -> list[dict[str, Any]]:
        """What accepting needs of each photo of a view."""
        photos = self._listed(self._groups(self._gone), view, label, found)
        return [{"id": photo.id, "version": photo.version, "caption": photo.caption} for photo in photos]

    def card(self, photo: Photo) -> dict[str, Any]:
        state, verdict = self._state(photo), photo.verdict
        label, reason = _REASONS.get(state, (verdict.label, verdict.reason))
        keywords = photo.keywords(self._writing["keywords"])
        return {
            "id": photo.id,
            "version": photo.version,
            "picture": f"photos/{photo.id}/{(photo.item.picture or '')[:12]}",
            "name": photo.name,
            "caption": photo.caption,
            "pieces": in_pieces(photo.caption, verdict.doubted if state == "new" else ()),
            "suggestion": photo.row["caption"],
            "names": photo.names,
            "keywords": keywords,
            "offered_keywords": without(keywords_of(photo.row), keywords),
            "state": state,
            "level": verdict.level if state == "new" else "taught",
            "label": label,
            "reason": reason,
        }

    def changes(self, limit: int) -> dict[str, Any]:
        photos, names = self._gallery.photos, self._names.all()
        shown = self._gallery.showing(each.digest for name in names for each in (*name.photos, *name.not_photos))
        by_key = {photo.review.key: photo for photo in photos.values() if photo.review}
        corrections, every = [], self._captions.corrections()
        for key, (review, *_) in list(every.items())[:limit]:
            photo = photos.get(id_of(review.path or "")) or by_key.get(key)
            name = photo.name if photo else printable(review.path or file_name_in(key))
            picture = photo and self.card(photo)["picture"]
            corrections.append({"key": key, "name": name, "caption": review.caption, "picture": picture})
        listed = []
        for taught in names:
            examples = [
                {"file": photo.name if photo else each.file_name, "picture": photo and self.card(photo)["picture"]}
                | {"digest": each.digest, "shows": each in taught.photos}
                for each in (*taught.photos, *taught.not_photos)
                for photo in [shown.get(each.digest)]
            ]
            listed.append({"name": taught.text, "kind": taught.kind or "", "examples": examples})
        return {"names": listed, "corrections": corrections, "total": len(every)}

    def _groups(self, gone: dict[str, Photo]) -> dict[str, list[Photo]]:
        groups, has_folder = {"todo": list[Photo](), "done": []}, bool(self._gallery.folder)
        for photo in list(self._gallery.photos.values()):
            if photo.id not in gone:
                groups["done" if has_folder and photo.review and self._state(photo) in _DONE else "todo"].append(photo)
        return groups

    def _listed(self, groups: dict[str, list[Photo]], view: str, label: str, found: Sequence[str]) -> list[Photo]:
        photos = self._gallery.photos
        if view == "done":
            return sorted(groups[view], key=lambda photo: -photo.review.time if photo.review else 0)
        if view != "todo":
            return [photos[each] for each in found if each in photos and each not in self._gone]
        chosen = [photo for photo in groups[view] if self._label(photo) == label] if label else groups[view]
        return sorted(chosen, key=_doubt) if self._gallery.folder else chosen[::-1]

    def _state(self, photo: Photo) -> str:
        if photo.review is None:
            return "captioned" if photo.persons_text else "new"
        if self._captions.writes_files and not photo.persons_text:
            return "unwritten"
        return "corrected" if photo.review.key else "accepted"

    def _label(self, photo: Photo) -> str:
        return photo.verdict.label if (state := self._state(photo)) == "new" else _REASONS[state][0]

    def _status(self, groups: dict[str, list[Photo]]) -> dict[str, Any]:
        gallery, progress = self._gallery, ""
        if unread := len(gallery.unread):
            progress = f"Reading the photos: {unread:,} to go."
        elif outdated := len(gallery.outdated):
            progress = f"Updating the captions: {outdated:,} to go."
        gone = [f"{photo.name} has been deleted or moved." for photo in list(self._gone.values())[:_MOST_PROBLEMS]]
        return {name: len(members) for name, members in groups.items()} | {
            "labels": Counter(map(self._label, groups["todo"])),
            "folder": gallery.folder and printable(gallery.folder.name or gallery.folder),
            "unread": unread,
            "progress": progress,
            "skipped": len(gallery.problems) + len(self._gone),
            "problems": [*gone, *gallery.problems[:_MOST_PROBLEMS]],
            "names": [name.text for name in self._names.all()],
            "suffixes": [] if gallery.folder else sorted(IMAGE_SUFFIXES),
            "files": self.about_files(),
            "memory": self.about_memory(),
        }

    def about_files(self) -> str:
        sidecar, embeds = self._writing["sidecar"], self._writing["embed"]
        if not self._gallery.folder:
            return "Your files are never changed."
        if not (sidecar or embeds):
            return (
                "This page changes no file in the folder. To have it write captions, "
                "start the demo again with --sidecar xmp."
            )
        places = [f"to a .{sidecar} file beside the photo"] * bool(sidecar) + ["into the photo's own file"] * embeds
        what = "caption and keywords are" if self._writing["keywords"] else "caption is"
        return (
            f"When you accept, correct or name a photo, its {what} written {' and '.join(places)}. "
            "Looking writes nothing."
        )

    def about_memory(self) -> str:
        if (memory := self._gallery.pipe.reader.memory) is None:
            return "This model has no memory, so it doesn't learn from corrections."
        return (
            f"Corrections and names go to the memory in {self._teach_dir} ({len(memory):,} entries). "
            f"Other commands use it with --memory {self._teach_dir}."
        )


def _doubt(photo: Photo) -> tuple[bool, tuple[int, float]]:
    return photo.persons_text is not None, photo.verdict.trust
