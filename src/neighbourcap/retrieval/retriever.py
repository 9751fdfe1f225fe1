"""The one search per photo, and the value that the refiner, the guides and the evidence all read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..memory.memory import NO_NEIGHBOUR, Identity, NeighbourMemory
from ..memory.search import retrieval_key
from ..memory.segment import MemoryEntry
from .closeness import SAME_PHOTO, NeighbourScale
from .names import Recognised, recognise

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

    @property
    def familiarity(self) -> float:
        """An entry that is only somewhat closer than the training photos teaches nothing, so it doesn't count."""
        if not self.entries:
            return 0.0
        closeness = self.closeness.max()
        discount = 1.0 if closeness >= _TEACHES_FROM else max(1.0, closeness)
        return float(self.memory.familiarity(self.distances.min() * discount))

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
        results.append(Retrieved(memory, entries, distances[: len(rows)], scale.closeness(ratios), same_photo, names))
    return results
