"""The one search per photo, and the value that the refiner, the guides and the evidence all read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..text.references import folded, updated
from .closeness import SAME_PHOTO, NeighbourScale
from .lessons import LIKE, Lessons, lessons_of
from .memory import NO_NEIGHBOUR, Identity, NeighbourMemory
from .search import retrieval_key
from .segment import MemoryEntry
from .sharing import is_correction

RETRIEVED_ENTRIES = 9
_TEACHES_FROM = 2.5  # the closeness at which an entry's words reach the caption
_COPIES_DIFFER = 1.01  # the closeness of two copies of a photo differs only by rounding


@dataclass(frozen=True)
class Retrieved:
    """One photo's nearest entries, the nearest first.

    Their captions are those that a writer may see: without names, and without what is true of another photo alone.
    """

    memory: NeighbourMemory
    entries: list[MemoryEntry]
    distances: np.ndarray  # in the memory's metric
    closeness: np.ndarray  # see `NeighbourScale`
    same_photo: MemoryEntry | None = None  # the entry of this very photo; of several copies, the one taught last
    was_added: Sequence[bool] = ()  # for each entry, whether it is a photo that came after the memory was built
    usual_closeness: Callable[[], float] = lambda: 1.0  # of the memory's photos; it takes a search
    rows: Sequence[int] = ()  # in the memory, which has the captions as they were typed
    same_row: int | None = None
    lessons: Lessons = field(default_factory=Lessons)

    @property
    def familiarity(self) -> float:
        """An entry that is only somewhat closer than usual teaches nothing, so it doesn't count."""
        if not self.entries:
            return 0.0
        usual = np.where(self.was_added, self.usual_closeness(), 1.0) if np.any(self.was_added) else 1.0
        discounts = np.where(self.closeness >= _TEACHES_FROM, 1.0, np.maximum(1.0, self.closeness / usual))
        distance = (self.distances * discounts).min()
        # Once a strange photo has been taught, all that are less strange would otherwise count as familiar.
        if len(self.was_added) and self.closeness.max() < _TEACHES_FROM and distance > self.memory.widest_gap:
            return 0.0
        return float(self.memory.familiarity(distance))

    @property
    def lenders(self) -> list[MemoryEntry]:
        """The entries that are close enough for their words to reach the caption."""
        return [entry for entry, close in zip(self.entries, self.closeness, strict=True) if close >= _TEACHES_FROM]

    @property
    def distinctness(self) -> np.ndarray:
        """Closeness, less what all the entries have. Any aerial photo is close to any other, whatever it shows."""
        is_crowded = len(self.entries) >= RETRIEVED_ENTRIES
        return self.closeness / max(1.0, self.closeness.min()) if is_crowded else self.closeness


def retrieve(
    memory: NeighbourMemory,
    scale: NeighbourScale,
    images: Sequence[np.ndarray],
    count: int,
    exclude: Sequence[Identity] | None = None,
    meaning: Callable[[np.ndarray], np.ndarray] | None = None,
) -> list[Retrieved]:
    """`images` are each (regions, width). With `exclude`, no photo finds itself.

    `meaning` turns pooled outputs into unit vectors of what they show, which tell kinds of scene apart better.
    """
    found = memory.search(np.stack([memory.key_of(image) for image in images]), max(count, RETRIEVED_ENTRIES), exclude)
    results: list[Retrieved] = []
    for image, all_rows, distances in zip(images, *found, strict=True):
        rows = all_rows[all_rows != NO_NEIGHBOUR]
        entries = [memory[row] for row in rows.tolist()]
        ratios = scale.ratios(retrieval_key(image, "cosine", memory.extractor.spec.pooled), memory, entries)
        of_photos = ratios * [entry.has_photo for entry in entries]
        copies = rows[of_photos >= max(SAME_PHOTO, of_photos.max(initial=0) / _COPIES_DIFFER)]
        same_row = int(copies.max()) if len(copies) and exclude is None else None
        closeness, shown = scale.closeness(ratios), [_without_names(entry, memory) for entry in entries]
        added = [
            entry.has_photo and (memory.was_added(row) or is_correction(entry.image_id, entry.digest))
            for row, entry in zip(rows.tolist(), entries, strict=True)
        ]
        lessons = Lessons()
        if own := np.flatnonzero(added).tolist():
            likeness = LIKE * closeness[own] / _TEACHES_FROM
            if meaning:
                pooled = np.array([image[0], *(entries[at].regions[0] for at in own)], np.float32)
                likeness = np.mean([each[1:] @ each[0] for each in (scale.vectors(pooled), meaning(pooled))], 0)
            # A caption with a name is about that one thing.
            lessons = lessons_of([shown[at] for at in own], likeness, [shown[at] is entries[at] for at in own])
        same_photo = None if same_row is None else shown[rows.tolist().index(same_row)]
        for at in own:
            if rows[at] != same_row:
                shown[at] = replace(shown[at], captions=list(filter(lessons.is_agreed, shown[at].captions)))
        usual = partial(scale.usual_closeness, memory)
        known = same_photo, added, usual, rows.tolist(), same_row, lessons
        results.append(Retrieved(memory, shown, distances[: len(rows)], closeness, *known))
    return results


def _without_names(entry: MemoryEntry, memory: NeighbourMemory) -> MemoryEntry:
    """The entry itself, if it has none."""
    captions = list(entry.captions)
    text = folded("\n".join(captions)) if memory.names else ""
    for name in memory.names:
        if folded(name.text) in text:
            captions = [updated(caption, name, None) for caption in captions]
    return entry if captions == list(entry.captions) else replace(entry, captions=captions)
