"""The one search per photo, and the value that the refiner, the guides and the evidence all read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .closeness import SAME_PHOTO, NeighbourScale
from .memory import NO_NEIGHBOUR, Identity, NeighbourMemory
from .names.recognising import Recognised, recognise
from .search import retrieval_key
from .segment import MemoryEntry

RETRIEVED_ENTRIES = 9
_TEACHES_FROM = 2.5  # the closeness at which an entry's words reach the caption
_COPIES_DIFFER = 1.01  # the closeness of two copies of a photo differs only by rounding


@dataclass(frozen=True)
class Retrieved:
    """One photo's nearest entries, the nearest first."""

    memory: NeighbourMemory
    entries: list[MemoryEntry]
    distances: np.ndarray  # in the memory's metric
    closeness: np.ndarray  # see `NeighbourScale`
    same_photo: MemoryEntry | None = None  # the entry of this very photo; of several copies, the one taught last
    names: Sequence[Recognised] = ()  # the best first
    was_added: Sequence[bool] = ()  # for each entry, whether it is a photo that came after the memory was built
    usual_closeness: Callable[[], float] = lambda: 1.0  # of the memory's photos; it takes a search

    @property
    def familiarity(self) -> float:
        """An entry that is only somewhat closer than usual teaches nothing, so it doesn't count."""
        if not self.entries:
            return 0.0
        usual = np.where(self.was_added, self.usual_closeness(), 1.0) if np.any(self.was_added) else 1.0
        discounts = np.where(self.closeness >= _TEACHES_FROM, 1.0, np.maximum(1.0, self.closeness / usual))
        return float(self.memory.familiarity((self.distances * discounts).min()))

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
) -> list[Retrieved]:
    """`images` are each (regions, width). With `exclude`, no photo finds itself."""
    found = memory.search(np.stack([memory.key_of(image) for image in images]), max(count, RETRIEVED_ENTRIES), exclude)
    results: list[Retrieved] = []
    for image, all_rows, distances in zip(images, *found, strict=True):
        rows = all_rows[all_rows != NO_NEIGHBOUR]
        entries = [memory[row] for row in rows.tolist()]
        ratios = scale.ratios(retrieval_key(image, "cosine", memory.extractor.spec.pooled), memory, entries)
        of_photos = ratios * [entry.has_photo for entry in entries]
        copies = rows[of_photos >= max(SAME_PHOTO, of_photos.max(initial=0) / _COPIES_DIFFER)]
        same_photo = memory[int(copies.max())] if len(copies) and exclude is None else None
        names = recognise(memory, image, exclude[len(results)].digest if exclude else None)
        added = [entry.has_photo and row >= len(memory.segments[0]) for row, entry in zip(rows, entries, strict=True)]
        nearness, usual = (distances[: len(rows)], scale.closeness(ratios)), partial(scale.usual_closeness, memory)
        results.append(Retrieved(memory, entries, *nearness, same_photo, names, added, usual))
    return results
