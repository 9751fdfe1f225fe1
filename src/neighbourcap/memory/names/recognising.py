"""Recognising the named things in a photo. docs/names.md gives the reasons for the settings, and what they reach."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ...text.kinds import is_living
from ..memory import NeighbourMemory
from ..search import retrieval_key
from .background import background_of
from .stored import Name

# All are cosines between whitened vectors. Animals of one kind differ less than made things do.
LEAST_SIMILARITY, _MORE_FOR_ANIMALS = 0.4, 0.1
# Photos that are alike ask more of another one, within bounds, since they may all be from one day.
_SHARE_OF_OWN, _MOST_FROM_OWN = 0.7, 0.15
# A stranger comes about as near as the other names do. The name's own photos must still be able to pass.
_ABOVE_RIVALS, _MOST_FROM_RIVALS, _BELOW_OWN = 0.05, 0.25, 0.85
_SAME_PHOTO = 0.95
_SECOND_EXPLAINS = 0.2  # of what the first name leaves unexplained
_SHARE_OF_CELLS = 3 / 16  # that a thing fills at least


@dataclass(frozen=True)
class Recognised:
    name: Name
    score: float  # the mean similarity to its photos
    photo: str  # the most similar of them


class Recogniser:
    def __init__(self, memory: NeighbourMemory) -> None:
        self.names, self._pooled, self._background = memory.names, memory.extractor.spec.pooled, background_of(memory)
        self._keys = [self.keys_of([photo.regions for photo in name.photos]) for name in self.names]
        self._not_keys = [self.keys_of([photo.regions for photo in name.not_photos]) for name in self.names]
        self._means = np.array([keys.mean(0) for keys in self._keys]).reshape(-1, memory.extractor.spec.width)
        self._between = self._means @ self._means.T  # the mean similarity of two names' photos
        self._cells: dict[int, list[np.ndarray]] = {}
        living = np.array([is_living(name.kind) for name in self.names])
        self._floors = np.maximum(LEAST_SIMILARITY + _MORE_FOR_ANIMALS * living, self._background.chance)
        self._thresholds = np.array([self._threshold(at) for at in range(len(self.names))])

    def keys_of(self, images: list[np.ndarray]) -> np.ndarray:
        keys = [retrieval_key(regions, "cosine", self._pooled) for regions in images]
        return self._background.keys(np.reshape(keys, (-1, len(self._background.keys.centre))))

    def cells_of(self, regions: np.ndarray) -> np.ndarray:
        return self._background.cells(regions[self._pooled :])

    def _threshold(self, at: int) -> float:
        floor, count = self._floors[at], len(self._keys[at])
        from_rivals = min(np.delete(self._between[at], at).max(initial=0) + _ABOVE_RIVALS, floor + _MOST_FROM_RIVALS)
        if count == 1:
            return max(floor, from_rivals)
        own = (count * self._between[at, at] - 1) / (count - 1)  # the mean similarity of two of its photos
        return max(floor, min(_SHARE_OF_OWN * own, floor + _MOST_FROM_OWN), min(from_rivals, _BELOW_OWN * own))

    def __call__(self, regions: np.ndarray, digest: str | None = None) -> list[Recognised]:
        """The best first. A photo that is being scored gives its `digest`, and gets no name that it taught."""
        (key,) = self.keys_of([regions])
        scores, each = self._means @ key, [keys @ key for keys in self._keys]
        nearest = np.array([similarities.max() for similarities in each])
        is_open = nearest > [(keys @ key).max(initial=-1) for keys in self._not_keys]
        is_open &= [all(photo.digest != digest for photo in name.photos) for name in self.names]
        if not is_open.any():
            return []
        found = set(np.flatnonzero(is_open & (nearest >= _SAME_PHOTO)).tolist())
        first = int(np.where(is_open, scores, -np.inf).argmax())
        if scores[first] > self._thresholds[first]:
            found.add(first)
        found.update(self._pair(regions, scores, first, first in found, is_open))
        best_first = sorted(found, key=lambda at: -scores[at])
        return [
            Recognised(self.names[at], float(scores[at]), self.names[at].photos[each[at].argmax()].file_name)
            for at in best_first
        ]

    def _pair(
        self, regions: np.ndarray, scores: np.ndarray, first: int, is_sure: bool, is_open: np.ndarray
    ) -> list[int]:
        """Two things share the key, so each scores less. Each must then add to the other, and have cells of its own."""
        lengths = np.maximum(self._between.diagonal(), 1e-6)
        along = self._between[first] / lengths[first]
        beyond = (scores - along * scores[first]) / np.sqrt(np.maximum(1 - along**2 * lengths[first] / lengths, 1e-2))
        candidates = np.flatnonzero(is_open & (beyond > _SECOND_EXPLAINS))
        for second in sorted(candidates.tolist(), key=lambda at: -beyond[at]):
            cells = self.cells_of(regions)
            ones, others = self._cell_scores(cells, first), self._cell_scores(cells, second)
            is_there = is_sure or (
                min(_best_cells(ones * (ones > others)), np.hypot(scores[first], beyond[second])) > self._floors[first]
            )
            if is_there and _best_cells(others * (others > ones)) > self._floors[second]:
                return [first, second]
        return []

    def _cell_scores(self, cells: np.ndarray, at: int) -> np.ndarray:
        """For each cell, its similarity to the best cell of a taught photo, as a mean over those."""
        if at not in self._cells:
            self._cells[at] = [self.cells_of(photo.regions) for photo in self.names[at].photos]
        return np.mean([(cells @ taught.T).max(1, initial=0) for taught in self._cells[at]], 0)

    def likeness(self, one: np.ndarray, other: np.ndarray) -> float:
        """Of two photos' regions: the mean of their keys' similarity and that of their best cells."""
        keys, cells = self.keys_of([one, other]), self.cells_of(one) @ self.cells_of(other).T
        best = [_best_cells(cells.max(axis, initial=0)) for axis in (0, 1)]
        return float(keys[0] @ keys[1] + np.mean(best)) / 2


def _best_cells(scores: np.ndarray) -> float:
    return float(np.sort(scores)[-max(1, round(_SHARE_OF_CELLS * len(scores))) :].mean()) if len(scores) else 0.0


_RECOGNISERS: WeakKeyDictionary[NeighbourMemory, Recogniser] = WeakKeyDictionary()


def recognise(memory: NeighbourMemory, regions: np.ndarray, digest: str | None = None) -> list[Recognised]:
    if not memory.names:
        return []
    if memory not in _RECOGNISERS:
        _RECOGNISERS[memory] = Recogniser(memory)
    return _RECOGNISERS[memory](regions, digest)
