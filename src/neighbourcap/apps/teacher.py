"""Corrections as entries of the memory in one folder, which starts as a copy of the model's."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import datasets
import numpy as np

from ..captioning.cached_photos import CachedPhotos
from ..captioning.pipeline import CaptionPipeline
from ..data.tagged_people import NameFilter
from ..errors import SettingError, StorageError
from ..memory.editing import as_taught, compacted, entries_named, without
from ..memory.folder import MANIFEST, edit_lock, is_vacant, remove_unused, why_read_only
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import Name
from ..memory.segment import MemoryEntry
from ..photos.cache.known_photos import KnownPhotos
from ..photos.input import Input
from ..storage import digest_file
from ..teaching.memory_edits import add_to_memory, remove_from_memory
from ..teaching.name_edits import swap_name
from ..teaching.name_references import with_examples
from ..teaching.new_entries import checked_captions
from .showing import printable

_KEY = re.compile(r"(.*)-([0-9a-f]{8})(\.[^.]*)?", re.DOTALL)


class Teacher:
    """A correction's key is its entry's id. Its caller takes turns."""

    def __init__(self, pipe: CaptionPipeline, folder: Path) -> None:
        self.pipe, self.folder = pipe, folder
        self._forgotten: dict[str, MemoryEntry] = {}  # so that one can be put back without its photo
        self._regions: dict[str, np.ndarray] = {}  # and teach its names again
        self._had_name: dict[str, dict[str, tuple[str, str | None]]] = {}  # captions before and after a removal
        self.refresh()

    def refresh(self) -> None:
        """Take up what any program has taught to the folder."""
        memory = self.pipe.reader.memory
        if memory is not None and memory.folder == self.folder.resolve():
            self.pipe.reload_memory()
        elif (self.folder / MANIFEST).exists():
            self.pipe.reader.memory = NeighbourMemory.load(self.folder)

    def check_folder(self) -> None:
        is_free = (self.folder / MANIFEST).exists() or is_vacant(self.folder)
        if reason := why_read_only(self.folder) if is_free else "is neither a memory nor an empty folder":
            raise StorageError(f"Nothing can be saved, because {self.folder} {reason}. Choose another --teach_dir.")

    def corrections(self) -> dict[str, str]:
        """Captions by key, the latest last. The digest in a key tells them from the memory's other entries."""
        memory = self.pipe.reader.memory
        digests = {} if memory is None else {key[0]: key[2] for key in map(_KEY.fullmatch, memory.image_ids) if key}
        entries = entries_named(memory, list(digests)) if digests else {}
        return {key: each.captions[-1] for key, each in entries.items() if (each.digest or "").startswith(digests[key])}

    def entry(self, key: str) -> MemoryEntry | None:
        memory = self.pipe.reader.memory
        return None if memory is None else entries_named(memory, [key]).get(key)

    def teach(self, photo: Path | None, caption: str, key: str | None = None) -> None:
        """Teaching a key again replaces its caption, and needs no photo. The photo teaches each name in it."""
        caption = self._without_people(caption, photo, key)
        self.check_folder()
        self.refresh()
        key, reader = key or (key_of(photo) if photo else ""), self.pipe.reader
        self._keep_examples()
        if known := self.entry(key) or self._forgotten.get(key):
            if photo and reader.has_names and key not in self._regions:
                with closing(CachedPhotos(reader)) as photos:
                    _, read = photos.read_one(Input(str(photo), photo.stem, photo))
                self._regions[key] = reader.regions_of(read).numpy()
            self._put(replace(known, captions=checked_captions(file_name_in(key), caption)))
        elif photo is None:
            raise SettingError(f"{file_name_in(key)} is no longer in the memory.")
        else:
            # A data set can't hold a path that isn't valid text.
            image = str(photo) if printable(photo) == str(photo) else {"bytes": photo.read_bytes(), "path": None}
            columns = {"image_id": [key], "image": [image], "captions": [checked_captions(photo.name, caption)]}
            data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
            reader.memory = add_to_memory(reader.memory, data, replace=True, output_dir=self.folder, strict=True)

    def _without_people(self, caption: str, photo: Path | None, key: str | None) -> str:
        if photo is None and (entry := self.entry(key or "") or self._forgotten.get(key or "")):
            photo = (known := KnownPhotos()).place_of(known.picture_of(entry.digest))
        names = self.pipe.reader.memory.names if self.pipe.reader.has_names else ()
        return NameFilter(name.text for name in names)([caption], photo)[0]

    def forget(self, key: str) -> None:
        self.refresh()
        if entry := self.entry(key):
            self._keep_examples()
            self._forgotten[key] = replace(entry, key=entry.key.copy(), regions=entry.regions.copy())
            self.pipe.reader.memory = remove_from_memory(self.pipe.reader.memory, key, output_dir=self.folder)

    def swap_name(self, old: Name | None, new: Name | None) -> None:
        """Rename, change, remove or bring back a name. The corrections follow, and swapping back restores them."""
        self.check_folder()
        self.refresh()
        before = self.corrections()
        swap_name(self.folder, old, new, self.pipe.reader.memory)
        self.refresh()
        now = self.corrections()
        if old and not new:
            self._had_name[old.text] = {key: (text, now.get(key)) for key, text in before.items() if text != now[key]}
        elif new and not old:
            for key, (text, without_name) in self._had_name.pop(new.text, {}).items():
                if now.get(key) == without_name:
                    self.teach(None, text, key)

    def _keep_examples(self) -> None:
        names = self.pipe.reader.memory.names if self.pipe.reader.has_names else ()
        self._regions |= {photo.entry: photo.regions for name in names for photo in name.photos if photo.entry}

    def _put(self, entry: MemoryEntry) -> None:
        with edit_lock(self.folder):
            self.refresh()
            others = without(self.pipe.reader.memory, [entry.image_id], self.folder)
            memory = compacted(as_taught(others.extended([entry], 1, self.folder), others), self.folder)
            with_examples(memory, {entry.image_id: (entry, self._regions.get(entry.image_id))}).write(self.folder)
            remove_unused(self.folder)
        self.refresh()


def key_of(photo: Path) -> str:
    """Named by content too, since cameras reuse names."""
    return printable(f"{photo.stem}-{digest_file(photo)[:8]}{photo.suffix}")


def file_name_in(key: str) -> str:
    return _KEY.sub(r"\1\3", key)
