"""Corrections as entries of the memory in one folder, which starts as a copy of the model's."""

import re
from dataclasses import replace
from pathlib import Path

import datasets

from ..captioning.pipeline import CaptionPipeline
from ..errors import SettingError, StorageError
from ..memory.editing import as_taught, compacted, entries_named, without
from ..memory.folder import MANIFEST, edit_lock, is_vacant, remove_unused, why_read_only
from ..memory.memory import NeighbourMemory
from ..memory.segment import MemoryEntry
from ..storage import digest_file
from ..teaching.memory_edits import add_to_memory, remove_from_memory
from ..teaching.new_entries import checked_captions
from .showing import printable

_KEY = re.compile(r"(.*)-([0-9a-f]{8})(\.[^.]*)?", re.DOTALL)


class Teacher:
    """A correction's key is its entry's id. Its caller takes turns."""

    def __init__(self, pipe: CaptionPipeline, folder: Path) -> None:
        self.pipe, self.folder = pipe, folder
        self._forgotten: dict[str, MemoryEntry] = {}  # so that one can be put back without its photo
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
        """Teaching a key again replaces its caption, and needs no photo."""
        self.check_folder()
        self.refresh()
        key = key or (key_of(photo) if photo else "")
        if known := self.entry(key) or self._forgotten.get(key):
            self._put(replace(known, captions=checked_captions(file_name_in(key), caption)))
        elif photo is None:
            raise SettingError(f"{file_name_in(key)} is no longer in the memory.")
        else:
            # A data set can't hold a path that isn't valid text.
            image = str(photo) if printable(photo) == str(photo) else {"bytes": photo.read_bytes(), "path": None}
            columns = {"image_id": [key], "image": [image], "captions": [checked_captions(photo.name, caption)]}
            data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
            reader = self.pipe.reader
            reader.memory = add_to_memory(reader.memory, data, replace=True, output_dir=self.folder, strict=True)

    def forget(self, key: str) -> None:
        self.refresh()
        if entry := self.entry(key):
            self._forgotten[key] = replace(entry, key=entry.key.copy(), regions=entry.regions.copy())
            self.pipe.reader.memory = remove_from_memory(self.pipe.reader.memory, key, output_dir=self.folder)

    def _put(self, entry: MemoryEntry) -> None:
        with edit_lock(self.folder):
            self.refresh()
            others = without(self.pipe.reader.memory, [entry.image_id], self.folder)
            compacted(as_taught(others.extended([entry], 1, self.folder), others), self.folder).write(self.folder)
            remove_unused(self.folder)
        self.refresh()


def key_of(photo: Path) -> str:
    """Named by content too, since cameras reuse names."""
    return printable(f"{photo.stem}-{digest_file(photo)[:8]}{photo.suffix}")


def file_name_in(key: str) -> str:
    return _KEY.sub(r"\1\3", key)
