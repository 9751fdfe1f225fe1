"""A memory as it may leave its owner's hands: without file names, and without what was taught after training."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .editing import rewritten, without
from .memory import NeighbourMemory, hidden_group
from .names.stored import NamedPhoto
from .segment import MemoryEntry, Segment

# COCO's ids have at most 7 digits. Longer numbers are the dates and times that cameras name files by.
_SAYS_NOTHING = re.compile(r"\d{1,7}|photo[-_][0-9a-f]{8,12}(#\d+)?")


def hidden_id(digest: str) -> str:
    return f"photo_{digest[:12]}"


def without_taught(memory: NeighbourMemory, folder: Path) -> NeighbourMemory:
    """New segments go to `folder`. Earlier releases marked nothing as taught, but their corrections' ids tell."""
    trained = memory.trained
    corrections = [
        image_id
        for segment in trained.segments
        for image_id, digest, _ in _rows(segment)
        if is_correction(image_id, digest)
    ]
    return without(trained, corrections, folder)


def without_file_names(memory: NeighbourMemory, folder: Path) -> NeighbourMemory:
    """Photos are named after their digests. New segments go to `folder`."""
    seen = Counter(image_id.partition("#")[0] for image_id in memory.image_ids if _SAYS_NOTHING.fullmatch(image_id))

    def hidden(entry: MemoryEntry) -> MemoryEntry:
        image_id = entry.image_id
        if entry.digest and not _SAYS_NOTHING.fullmatch(image_id):
            # A correction's id stays of the kind by which the review page knows it.
            image_id = f"photo-{entry.digest[:8]}" if is_correction(image_id, entry.digest) else hidden_id(entry.digest)
            seen[image_id] += 1
            image_id += f"#{seen[image_id]}" if seen[image_id] > 1 else ""
        return replace(entry, image_id=image_id, group=hidden_group(entry.group))

    def hidden_photos(photos: Sequence[NamedPhoto]) -> tuple[NamedPhoto, ...]:
        return tuple(replace(photo, file_name=hidden_id(photo.digest), entry=None) for photo in photos)

    for segment in memory.segments:
        rows = _rows(segment)
        if any(
            (digest and not _SAYS_NOTHING.fullmatch(name)) or hidden_group(group) != group
            for name, digest, group in rows
        ):
            memory = rewritten(memory, segment, map(hidden, segment), len(segment), folder)
    names = [replace(n, photos=hidden_photos(n.photos), not_photos=hidden_photos(n.not_photos)) for n in memory.names]
    return replace(memory, names=names)


def is_correction(image_id: str, digest: str | None) -> bool:
    """Whether it was saved on a page, which puts the digest into the id."""
    return digest is not None and f"-{digest[:8]}" in image_id


def _rows(segment: Segment) -> list[tuple[str, str | None, str | None]]:
    return list(zip(*(segment.column(name).to_pylist() for name in ("image_id", "digest", "group")), strict=True))
