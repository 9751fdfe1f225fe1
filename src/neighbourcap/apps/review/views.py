"""The lists and cards that the page draws."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...library.deciding import keywords_of
from ..showing import printable
from ..teacher import file_name_in
from .captions import Captions, Options
from .gallery import Gallery, Photo, id_of
from .names import Names

PAGE_SIZE = 40
_MOST_PROBLEMS = 50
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

    def page(self, view: str, start: int, found: Sequence[str]) -> dict[str, Any]:
        """It only reads, so it needn't wait for its turn."""
        gallery, views = self._gallery, {"todo": list[Photo](), "done": []}
        for photo in list(gallery.photos.values()):
            views["done" if gallery.folder and self._state(photo) in ("accepted", "corrected") else "todo"].append(
                photo
            )
        if view == "done":
            photos = sorted(views[view], key=lambda photo: -photo.review.time if photo.review else 0)
        elif view == "todo":
            photos = sorted(views[view], key=_doubt) if gallery.folder else views[view][::-1]
        else:
            photos = [gallery.photos[each] for each in found if each in gallery.photos]
        start = max(0, start if start < len(photos) else (len(photos) - 1) // PAGE_SIZE * PAGE_SIZE)
        cards = [self._card(photo) for photo in photos[start : start + PAGE_SIZE]]
        status = self._status() | {name: len(members) for name, members in views.items()}
        return {"photos": cards, "start": start, "size": PAGE_SIZE, "total": len(photos), "status": status}

    def details(self, photo: Photo) -> dict[str, Any]:
        return self._card(photo) | {
            "suggestion": photo.row["caption"],
            "names": [each["name"] for each in photo.row["names"]],
            "keywords": keywords_of(photo.row) if self._writing["keywords"] else [],
            "known_names": [name.text for name in self._names.all()],
            "is_dropped": self._gallery.folder is None,
        }

    def changes(self, limit: int) -> dict[str, Any]:
        photos, names = self._gallery.photos, self._names.all()
        shown = self._gallery.showing(each.digest for name in names for each in (*name.photos, *name.not_photos))
        by_key = {photo.review.key: photo for photo in photos.values() if photo.review}
        corrections = []
        for key, (review, *_) in self._captions.corrections().items():
            photo = photos.get(id_of(review.path or "")) or by_key.get(key)
            name = photo.name if photo else printable(review.path or file_name_in(key))
            corrections.append({"key": key, "name": name, "caption": review.caption, "photo": photo and photo.id})
        listed = []
        for taught in names:
            examples = [
                {"file": photo.name if photo else each.file_name, "photo": photo and photo.id, "digest": each.digest}
                | {"shows": each in taught.photos}
                for each in (*taught.photos, *taught.not_photos)
                for photo in [shown.get(each.digest)]
            ]
            listed.append({"name": taught.text, "kind": taught.kind, "examples": examples})
        return {"names": listed, "corrections": corrections[:limit], "total": len(corrections)}

    def _state(self, photo: Photo) -> str:
        if photo.review is None:
            return "captioned" if photo.persons_text else "new"
        if self._captions.writes_files and not photo.persons_text:
            return "unwritten"
        return "corrected" if photo.review.key else "accepted"

    def _card(self, photo: Photo) -> dict[str, Any]:
        state, (level, label, reason, _) = self._state(photo), photo.verdict
        if state in _REASONS:
            level, (label, reason) = "taught", _REASONS[state]
        card = {"id": photo.id, "name": photo.name, "caption": photo.caption, "state": state}
        return card | {"level": level, "label": label, "reason": reason}

    def _status(self) -> dict[str, Any]:
        gallery, progress = self._gallery, ""
        if unread := len(gallery.unread):
            progress = f"Reading the photos: {unread:,} to go. The order changes until then."
        elif gallery.outdated:
            progress = "Bringing the captions up to date…"
        status = {"has_folder": bool(gallery.folder), "is_reading": bool(unread), "progress": progress}
        problems = {"skipped": len(gallery.problems), "problems": gallery.problems[:_MOST_PROBLEMS]}
        return status | problems | {"destination": self.destination()}

    def destination(self) -> str:
        memory, sidecar = self._gallery.pipe.reader.memory, self._writing["sidecar"]
        places = [f".{sidecar} files beside the photos"] * bool(sidecar) + ["the photos' metadata"] * self._writing[
            "embed"
        ]
        files = f"Captions go to {' and to '.join(places)}. " if places else ""
        if self._gallery.folder and not places:
            files = "No caption is written to the photos' files, since neither --sidecar nor --embed was given. "
        if memory is None:
            return f"{files}This model has no memory, so it doesn't learn from corrections."
        return (
            f"{files}Corrections and names go to the memory in {self._teach_dir} ({len(memory):,} entries). "
            f"Other commands use it with --memory {self._teach_dir}."
        )


def _doubt(photo: Photo) -> tuple[bool, tuple[int, float]]:
    return photo.persons_text is not None, photo.verdict.trust
