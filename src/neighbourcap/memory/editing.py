"""Adding and removing entries. Both write new segments, and `NeighbourMemory.write` then makes them count."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from .memory import NeighbourMemory
from .segment import MemoryEntry, Segment

_MERGED_UP_TO = 2048


def entries_named(memory: NeighbourMemory, values: Sequence[str], column: str = "image_id") -> dict[str, MemoryEntry]:
    """By id, the entries that have one of `values` in `column`."""
    entries = (segment.entry(row) for segment in memory.segments for row in segment.rows_of(values, column))
    return {entry.image_id: entry for entry in entries}


def without(memory: NeighbourMemory, image_ids: Sequence[str], folder: Path) -> NeighbourMemory:
    """A segment that held one of them is rewritten, so that nothing of them stays in the files."""
    for segment in memory.segments if image_ids else ():
        if dropped := set(segment.rows_of(image_ids)):
            kept = (segment.entry(row) for row in range(len(segment)) if row not in dropped)
            memory = rewritten(memory, segment, kept, len(segment) - len(dropped), folder)
    return memory


def rewritten(
    memory: NeighbourMemory, old: Segment, entries: Iterable[MemoryEntry], count: int, folder: Path
) -> NeighbourMemory:
    """With `count` entries in the place of one segment. They are taught if that was."""
    new = [Segment.write(folder, entries, count, old.num_regions, old.keys.shape[1])] if count else []
    segments = [each for segment in memory.segments for each in (new if segment is old else [segment])]
    taught = memory.taught | {each.name for each in new if old.name in memory.taught}
    return replace(memory, segments=segments, taught=taught)


def as_taught(memory: NeighbourMemory, before: NeighbourMemory) -> NeighbourMemory:
    """`memory` is `before` with more segments at its end. Those are noted as taught."""
    return replace(memory, taught=memory.taught | {each.name for each in memory.segments[len(before.segments) :]})


def compacted(memory: NeighbourMemory, folder: Path) -> NeighbourMemory:
    """Small taught segments of like size are merged, so that a thousand single additions don't leave a thousand."""
    for regions in (memory.num_regions, 0):  # photos and captions without photos stay apart
        kept = [segment for segment in memory.segments if segment.num_regions == regions]
        merged: list[Segment] = []
        size = 0
        while kept and kept[-1].name in memory.taught:
            if merged and not (len(kept[-1]) < 2 * size and size + len(kept[-1]) <= _MERGED_UP_TO):
                break
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        if len(merged) > 1:
            memory = replace(memory, segments=[each for each in memory.segments if each not in merged[1:]])
            memory = rewritten(memory, merged[0], chain(*merged), size, folder)
    return replace(memory, segments=sorted(memory.segments, key=lambda segment: not segment.num_regions))
