"""Recognising the named things in a photo. docs/names.md gives the reasons for the settings, and what they reach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...text.kinds import is_living, same_kind
from ..memory import NeighbourMemory
from ..search import retrieval_key
from .background import background_of, unit
from .stored import Name, NamedPhoto


class _Rule(NamedTuple):
    """A score is a mean of two cosines between whitened vectors: that of the best cell, and that of the key.

    The cell tells one thing from another in the same room, and the key tells it from a look-alike elsewhere.
    """

    cell_weight: float
    threshold: float
    highest_threshold: float  # like photos ask more, within this bound, since they may all be from one day
    least_cell: float
    least_key: float
    less_in_company: float
    trust: float  # in where the kind is seen; for a made thing, that finds any other of its kind too


# By whether it is an animal, which differs less from its like, and whether one photo taught it.
_RULES = {
    (False, False): _Rule(0.6, 0.46, 0.54, 0.37, 0.47, 0.09, 0.5),
    (False, True): _Rule(0.25, 0.39, 0.39, 0.1, 0.41, 0.05, 3.0),
    (True, False): _Rule(0.7, 0.56, 0.69, 0.45, 0.58, 0.16, 2.0),
    (True, True): _Rule(0.5, 0.64, 0.64, 0.45, 0.58, 0.16, 3.0),
}
_SHARE_OF_OWN = 0.8, 0.66  # of the taught photos' likeness to each other, for an animal and for anything else
_FIRST_IN_COMPANY = 0.06  # how far the first of several things may fall short, and its key twice as far
_UNCLEAR_BELOW, _MORE_IF_UNCLEAR = 0.5, 0.04  # where the taught photos' cells hardly agree
_SHARPNESS, _ROUNDS, _SHARE_OF_BEST = 30.0, 2, 0.7
_LIKENESS_OF_CELLS = 0.6
SAME_PHOTO = 0.95

# For a name, how well each cell of each of its photos shows its kind, as logits.
KindCells = Callable[[Name], Sequence[np.ndarray] | None]


@dataclass(frozen=True)
class Recognised:
    name: Name
    score: float
    photo: str  # the most similar of its photos
    cells: np.ndarray  # for each cell of the photo, whether it shows the thing


class _Thing(NamedTuple):
    keys: np.ndarray  # (photos, width), the taught ones and then those that don't show it
    cells: np.ndarray  # the same shape: each photo's view of the thing
    key: np.ndarray
    cell: np.ndarray
    rule: _Rule


class Recogniser:
    def __init__(self, memory: NeighbourMemory, kind_cells: KindCells = lambda _: None) -> None:
        self.names, self.background, spec = memory.names, background_of(memory), memory.extractor.spec
        self._pooled = spec.pooled
        self._things = [self._thing(name, kind_cells(name)) for name in self.names]
        self.keys = np.reshape([thing.key for thing in self._things], (-1, spec.width))
        self._cells = np.reshape([thing.cell for thing in self._things], (-1, spec.width))
        rules = np.reshape([thing.rule for thing in self._things], (-1, len(_Rule._fields))).T
        self._weights, self.thresholds, _, _, _, self._less, _ = rules

    def _key_of(self, regions: np.ndarray) -> np.ndarray:
        return self.background.keys(retrieval_key(regions, "cosine", self._pooled))

    def _cells_of(self, regions: np.ndarray) -> np.ndarray:
        """Where cells can't be compared, the key is the only one."""
        whitening = self.background.cells
        return whitening(regions[1:]) if whitening and len(regions) > 1 else self._key_of(regions)[None]

    def _thing(self, name: Name, kind_cells: Sequence[np.ndarray] | None) -> _Thing:
        count, is_animal = len(name.photos), is_living(name.kind)
        keys = np.array([self._key_of(photo.regions) for photo in (*name.photos, *name.not_photos)])
        rule = _RULES[is_animal, count == 1]
        favour = [rule.trust * own for own in kind_cells] if kind_cells else [np.zeros(1)] * count
        views = _shared([self._cells_of(photo.regions) for photo in name.photos], favour)
        cell = unit(views.mean(0))
        others = [(cells := self._cells_of(photo.regions))[(cells @ cell).argmax()] for photo in name.not_photos]
        if count > 1:
            own = rule.cell_weight * _agreement(views) + (1 - rule.cell_weight) * _agreement(keys[:count])
            asked = min(max(rule.threshold, _SHARE_OF_OWN[not is_animal] * own), rule.highest_threshold)
            rule = rule._replace(threshold=asked)
            if _agreement(views) < _UNCLEAR_BELOW:
                rule = rule._replace(threshold=asked + _MORE_IF_UNCLEAR, less_in_company=0)
        elif not kind_cells:  # nothing tells which cells show it
            rule = rule._replace(cell_weight=0, threshold=rule.least_key, least_cell=-1)
        rule = rule._replace(threshold=max(rule.threshold, self.background.chance))
        return _Thing(keys, np.array([*views, *others]), unit(keys[:count].mean(0)), cell, rule)

    def __call__(self, regions: np.ndarray, is_possible: Callable[[Name], bool] = lambda _: True) -> list[Recognised]:
        """The best first. A taught photo has its name, possible or not."""
        scores, is_found, photos = self.match(regions, is_possible)
        best_first = sorted(np.flatnonzero(is_found).tolist(), key=lambda at: -scores[at])
        by_cell = self._cells[best_first] @ self._cells_of(regions).T
        return [
            Recognised(self.names[at], float(scores[at]), photos[at].file_name, own >= _SHARE_OF_BEST * own.max())
            for at, own in zip(best_first, by_cell, strict=True)
        ]

    def match(
        self, regions: np.ndarray, is_possible: Callable[[Name], bool] = lambda _: True
    ) -> tuple[np.ndarray, np.ndarray, dict[int, NamedPhoto]]:
        """Each name's score, whether the photo gets it, and for those that it might get the most similar photo."""
        key, cells = self._key_of(regions), self._cells_of(regions)
        by_cell = cells @ self._cells.T
        mixed = self._weights * by_cell + (1 - self._weights) * (self.keys @ key)
        scores, photos, taught = mixed.max(0), dict[int, NamedPhoto](), list[int]()
        for at, (name, thing) in enumerate(zip(self.names, self._things, strict=True)):
            by_key, count = thing.keys @ key, len(name.photos)
            if by_key.max() >= SAME_PHOTO:
                each = by_key
            elif scores[at] > thing.rule.threshold - thing.rule.less_in_company and is_possible(name):
                best_cell = cells[by_cell[:, at].argmax()]
                each = self._weights[at] * thing.cells @ best_cell + (1 - self._weights[at]) * by_key
            else:
                continue
            if (nearest := int(each.argmax())) >= count:
                scores[at] = -1
                continue
            photos[at] = name.photos[nearest]
            taught += [at] * (each is by_key)
        taught = [at for at in taught if not self._is_overruled(at, taught, photos)]
        # A cell shows one thing, so it counts only for the name that it fits best.
        bids = np.where(np.isin(np.arange(len(scores)), list(photos)), mixed, -np.inf)
        bids[:, taught] += mixed[:, taught] >= np.minimum(scores, self.thresholds - self._less)[taught]
        is_own = np.isfinite(bids) & (bids == bids.max(1, keepdims=True))
        best_cell = np.where(is_own, by_cell, -1).max(0)
        is_found = self._chosen(best_cell, self.keys @ key, is_own.any(0), taught)
        scores[taught] = 1.0
        return scores, is_found, photos

    def _chosen(self, by_cell: np.ndarray, by_key: np.ndarray, is_open: np.ndarray, taught: list[int]) -> np.ndarray:
        """Things in one photo share its key. So a further name needs less, but of what the first doesn't explain."""

        def margins(keys: np.ndarray) -> np.ndarray:
            return np.where(is_open, self._weights * by_cell + (1 - self._weights) * keys - self.thresholds, -1)

        alone = margins(by_key)
        first = taught[0] if taught else int(alone.argmax())
        beyond = margins(by_key - self.keys @ self.keys[first] * by_key[first])
        is_found = beyond > -self._less
        is_found[first] = False
        rule, slack = self._things[first].rule, _FIRST_IN_COMPANY * is_found.any()
        is_there = alone[first] > -slack and by_key[first] > rule.least_key - 2 * slack
        is_there &= by_cell[first] > rule.least_cell
        is_found[[first, *taught]] = True
        return is_found & (is_there or bool(taught))

    def _is_overruled(self, at: int, taught: list[int], photos: dict[int, NamedPhoto]) -> bool:
        """A name keeps its last photo when that is taught as another of its kind. A caption can name both."""
        later = (other for other in taught if other > at and not (photos[at].entry or photos[other].entry))
        return any(same_kind(self.names[at].kind, self.names[other].kind) for other in later)

    def likeness(self, one: np.ndarray, other: np.ndarray) -> float:
        """Of two photos' regions, as a score."""
        cells = float((self._cells_of(one) @ self._cells_of(other).T).max())
        return _LIKENESS_OF_CELLS * cells + (1 - _LIKENESS_OF_CELLS) * float(self._key_of(one) @ self._key_of(other))


def _shared(photos: list[np.ndarray], favour: Sequence[np.ndarray]) -> np.ndarray:
    """For each photo, the mean of the cells that show the kind and that the other photos have too."""
    every, starts = np.concatenate(photos), np.cumsum([0, *map(len, photos[:-1])])
    agreed = [(np.maximum.reduceat(own @ every.T, starts, 1).sum(1) - 1) / max(1, len(photos) - 1) for own in photos]
    for _ in range(_ROUNDS):
        logits = [_SHARPNESS * own + more for own, more in zip(agreed, favour, strict=True)]
        views = unit(np.array([np.exp(own - own.max()) @ cells for own, cells in zip(logits, photos, strict=True)]))
        agreed = [cells @ others for cells, others in zip(photos, unit(views.sum(0) - views), strict=True)]
    return views


def _agreement(vectors: np.ndarray) -> float:
    """The mean cosine of two of these unit vectors."""
    return float((np.square(vectors.sum(0)).sum() - len(vectors)) / (len(vectors) * (len(vectors) - 1)))
