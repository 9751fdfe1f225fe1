"""A taught name as a memory stores it: one file, which is named after its content."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy

from ...errors import StorageError
from ...storage import atomic_path, digest_bytes
from ..mapped import naming_file
from ..segment import checked_name

SUFFIX = ".name.safetensors"
MOST_PHOTOS = 50
_LENGTH_BYTES = 8  # the file begins with the length of its header


@dataclass(frozen=True, eq=False)
class NamedPhoto:
    file_name: str
    digest: str
    regions: np.ndarray = field(repr=False)  # (regions, width)
    caption: str = ""  # what a model made of it, from which the kind is found
    keywords: tuple[str, ...] = ()
    entry: str | None = None  # the id of the memory's entry, if it was taught by naming the thing in a caption


@dataclass(frozen=True, eq=False)
class Name:
    text: str
    backbone_id: str
    photos: tuple[NamedPhoto, ...] = ()
    not_photos: tuple[NamedPhoto, ...] = ()
    kind: str | None = None
    kind_was_given: bool = False
    also_called: tuple[str, ...] = ()  # other kinds that a model took it for

    def info(self) -> dict[str, object]:
        return {
            "name": self.text,
            "kind": self.kind,
            "also_called": list(self.also_called),
            "photos": [photo.file_name for photo in self.photos],
            "not": [photo.file_name for photo in self.not_photos],
        }

    @cached_property
    def _content(self) -> bytes:
        photos = (*self.photos, *self.not_photos)
        notes = {key: getattr(self, key) for key in ("text", "backbone_id", "kind", "kind_was_given", "also_called")}
        notes["taught"] = len(self.photos)
        notes["photos"] = [[photo.file_name, photo.digest, photo.caption, photo.keywords] for photo in photos]
        if entries := {at: photo.entry for at, photo in enumerate(photos) if photo.entry}:
            notes["entries"] = entries
        regions = {str(at): np.ascontiguousarray(photo.regions, "<f2") for at, photo in enumerate(photos)}
        return safetensors.numpy.save(regions, {"name": json.dumps(notes, ensure_ascii=False)})

    @cached_property
    def stem(self) -> str:
        """Its checksum too. It begins as a segment's does, so that edits and uploads clear it away like one."""
        return f"segment-{digest_bytes(self._content)}"

    def write(self, folder: Path) -> None:
        target = folder / name_file(self.stem)
        if not (target.is_file() and target.read_bytes() == self._content):
            with atomic_path(target) as partial:
                partial.write_bytes(self._content)

    @classmethod
    def read(cls, file: Path) -> "Name":
        with naming_file(file):
            content = file.read_bytes()
            if file.name != name_file(f"segment-{digest_bytes(content)}"):
                raise StorageError(f"The memory file {file} is damaged: it doesn't match its checksum.")
            header = content[_LENGTH_BYTES : _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")]
            notes, regions = json.loads(json.loads(header)["__metadata__"]["name"]), safetensors.numpy.load(content)
            entries = notes.pop("entries", {})
            photos = tuple(
                NamedPhoto(file_name, digest, regions[str(at)], caption, tuple(keywords), entries.get(str(at)))
                for at, (file_name, digest, caption, keywords) in enumerate(notes.pop("photos"))
            )
            taught, also_called = notes.pop("taught"), tuple(notes.pop("also_called"))
            name = cls(photos=photos[:taught], not_photos=photos[taught:], also_called=also_called, **notes)
        vars(name)["_content"] = content  # another release of safetensors might lay it out otherwise
        return name


def name_file(stem: object) -> str:
    return checked_name(stem) + SUFFIX
