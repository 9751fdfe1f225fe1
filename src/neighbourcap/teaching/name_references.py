"""Keeps a memory's captions and its names in step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
import regex

from ..captioning.recognition import may_show, sights_of
from ..memory.editing import rewritten
from ..memory.memory import NeighbourMemory
from ..memory.names.stored import MOST_PHOTOS, Name, NamedPhoto
from ..memory.segment import MemoryEntry
from ..text.references import references
from .same_photo import ROUNDING, difference

# "Rex's bowl" and "waiting for Rex" don't show him.
_OWNS, _ABSENT = regex.compile(r"['\u2019]s\b"), regex.compile(r"(?ri)\b(?:for|from|without|not|no|missing|like) $")


def with_examples(
    memory: NeighbourMemory, entries: Mapping[str, tuple[MemoryEntry, np.ndarray | None] | None]
) -> NeighbourMemory:
    """A saved caption makes its photo an example of each name in it, for as long as it holds that name.

    `entries` has, by id, a new or changed entry with all its regions if those are at hand, or None for a removed one.
    """
    names, spec = list(memory.names), memory.extractor.spec
    for image_id, saved in entries.items():
        entry, regions = saved or (None, None)
        for at, name in enumerate(names):
            if entry is None or not _shows(entry.captions[-1], name):
                if kept := tuple(photo for photo in name.photos if photo.entry != image_id):
                    names[at] = name if len(kept) == len(name.photos) else replace(name, photos=kept)
            elif regions is not None:
                photo = NamedPhoto(PurePath(image_id).name, str(entry.digest), regions.astype("<f2"), entry=image_id)
                if all(may_show(name, sight, spec) for sight in sights_of(spec, [photo])):  # "Rex loves this beach"
                    names[at] = _with_example(name, photo)
    return replace(memory, names=names)


def _shows(caption: str, name: Name) -> bool:
    found = references(caption, name.text)
    return any(not _OWNS.match(caption, each.end()) and not _ABSENT.search(caption, 0, each.start()) for each in found)


def _with_example(name: Name, photo: NamedPhoto) -> Name:
    def is_same(other: NamedPhoto) -> bool:
        return other.digest == photo.digest or difference(photo.regions, other.regions) < ROUNDING

    is_needed = len(name.photos) < MOST_PHOTOS and not any(map(is_same, name.photos))
    not_photos = tuple(other for other in name.not_photos if not is_same(other))
    return replace(name, photos=name.photos + (photo,) * is_needed, not_photos=not_photos)


def with_captions(memory: NeighbourMemory, change: Callable[[MemoryEntry, str], str], folder: Path) -> NeighbourMemory:
    """With each taught caption as `change` gives it. Those that the model was trained on refer to no name."""
    for segment in memory.taught_segments:
        entries = [replace(entry, captions=[change(entry, text) for text in entry.captions]) for entry in segment]
        if any(new.captions != old.captions for new, old in zip(entries, segment, strict=True)):
            memory = rewritten(memory, segment, entries, len(entries), folder)
    return memory
