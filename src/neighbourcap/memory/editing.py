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
    segments: list[Segment] = []
    for segment in memory.segments:
        if not (dropped := set(segment.rows_of(image_ids) if image_ids else ())):
            segments.append(segment)
        elif len(dropped) < len(segment):
            kept = (segment.entry(row) for row in range(len(segment)) if row not in dropped)
            segments.append(_segment(segment, kept, len(segment) - len(dropped), folder))
    return replace(memory, segments=segments)


def compacted(memory: NeighbourMemory, folder: Path) -> NeighbourMemory:
    """Small segments of like size are merged, so that a thousand single additions don't leave a thousand."""
    segments: list[Segment] = []
    for regions in (memory.num_regions, 0):  # photos and captions without photos stay apart
        kept = [segment for segment in memory.segments if segment.num_regions == regions]
        merged, kept = kept[-1:], kept[:-1]
        size = sum(map(len, merged))
        while kept and len(kept[-1]) < 2 * size and size + len(kept[-1]) <= _MERGED_UP_TO:
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        segments += kept + (merged if len(merged) < 2 else [_segment(merged[0], chain(*merged), size, folder)])
    return replace(memory, segments=segments)


def _segment(like: Segment, entries: Iterable[MemoryEntry], count: int, folder: Path) -> Segment:
    return Segment.write(folder, entries, count, like.num_regions, like.keys.shape[1])
