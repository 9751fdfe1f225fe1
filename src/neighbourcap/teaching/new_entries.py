"""What captioned photos become in a memory: which entry each one is, and which captions that then has."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DataError
from ..memory.editing import entries_named
from ..memory.memory import Identity, NeighbourMemory
from ..memory.sharing import hidden_id
from ..text.caption_limits import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_PHOTO


class Photo(NamedTuple):
    identity: Identity
    path: str | None
    captions: list[str]
    replaces: bool = False  # an entry that is there


def checked_captions(image_id: object, given: object) -> list[str]:
    """`given` is one caption or several. Blank ones are left out."""
    texts: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if any(not isinstance(text, str | None) for text in texts):
        raise DataError(f"A caption of {image_id} isn't text.")
    if not (captions := [str(text) for text in texts if text and text.strip()]):
        raise DataError(f"{image_id} has no caption, and a memory holds only captioned photos.")
    if (longest := max(map(len, captions))) > MAX_CAPTION_CHARACTERS:
        raise DataError(f"A caption of {image_id} has {longest:,} characters. The limit is {MAX_CAPTION_CHARACTERS:,}.")
    if len(captions) > MAX_CAPTIONS_PER_PHOTO:
        raise DataError(f"{image_id} would have {len(captions):,} captions. The limit is {MAX_CAPTIONS_PER_PHOTO:,}.")
    return captions


def changed_entries(memory: NeighbourMemory, photos: Sequence[Photo], replace: bool) -> dict[str, Photo]:
    """By id, the photos whose entries must be written, with all their captions, the latest last."""
    names = [str(photo.identity.image_id) for photo in photos]
    longer_names = [with_folder(name, photo.path) for name, photo in zip(names, photos, strict=True)]
    known = entries_named(memory, [*names, *longer_names])
    known |= entries_named(memory, [str(photo.identity.digest) for photo in photos], "digest")
    # A photo is there already if an entry has its content and its file name, whatever was added to that name.
    own = {(_file_name(image_id), entry.digest): image_id for image_id, entry in known.items()}
    own |= {(image_id, entry.digest): image_id for image_id, entry in known.items()}
    keys = [(name, photo.identity.digest) for name, photo in zip(names, photos, strict=True)]
    ids = {
        key: own.get(key) or own.get((_file_name(key[0]), key[1])) or own.get((hidden_id(str(key[1])), key[1]))
        for key in keys
    }
    namesakes, taken = Counter(name for name, _ in ids), {*ids.values(), *(() if replace else known)}

    entries: dict[str, Photo] = {}
    for photo, (name, digest), longer in zip(photos, keys, longer_names, strict=True):
        if (image_id := ids[name, digest]) is None:
            first = longer if namesakes[name] > 1 or (replace and longer in known) else name
            free = (choice for choice in (first, longer) if choice not in taken)
            image_id = ids[name, digest] = next(free, f"{name}#{str(digest)[:8]}")
            taken.add(image_id)
        earlier, group = [], photo.identity.group
        if image_id in entries:
            earlier = entries[image_id].captions
        elif image_id in known and not replace:
            earlier, group = list(known[image_id].captions), group or known[image_id].group
        captions = checked_captions(name, [text for text in earlier if text not in photo.captions] + photo.captions)
        entries[image_id] = Photo(Identity(name, digest, group), photo.path, captions, image_id in known)
    return {
        image_id: photo
        for image_id, photo in entries.items()
        if not (old := known.get(image_id)) or (old.digest, old.captions) != (photo.identity.digest, photo.captions)
    }


def with_folder(image_id: str, path: str | None) -> str:
    file = Path(os.path.normpath(Path(path or "").absolute()))
    return f"{file.parent.name}/{image_id}" if path and file.name == image_id else image_id


def _file_name(image_id: str) -> str:
    return re.sub(r"^.*/|#[0-9a-f]+$", "", image_id)
