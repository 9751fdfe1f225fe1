"""How like each of many photos is to words, to a photo or to a taught name. Each takes one pass over their keys."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..captioning.cached_photos import CachedPhotos
from ..captioning.reader import Reader
from ..captioning.recognition import recogniser_of
from ..memory.memory import NeighbourMemory
from ..memory.names.background import Whitening, background_of
from ..memory.names.stored import Name
from ..photos.input import Input

_ROWS_AT_ONCE = 256
_CANDIDATES, _MARGIN = 300, 1e-3
_WITHOUT_CELLS = 0.08  # a key alone must be that much more alike


def _length(keys: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(keys, dim=-1, keepdim=True).clamp_min(1e-12)


def _unit(keys: torch.Tensor) -> torch.Tensor:
    return (exact := keys.float()) / _length(exact)


class Keys:
    """The photos' keys, (photos, width), which count as scaled to length 1. In float16 they take half the memory.

    A whitened cosine is a product with the plain key, over a length that is kept here. That spares a second copy.
    """

    def __init__(self, keys: np.ndarray, photos: Sequence[Input] = ()) -> None:
        self._keys, self.photos = torch.from_numpy(keys), photos
        self._whitened: tuple[Whitening, np.ndarray] | None = None

    def __getitem__(self, row: int) -> np.ndarray:
        return _unit(self._keys[row]).numpy()

    def sample(self, limit: int) -> np.ndarray:
        return _unit(self._keys[:: math.ceil(len(self._keys) / limit)]).numpy()

    def cosines(self, vectors: np.ndarray, rows: Any = ...) -> np.ndarray:
        """(vectors, photos), for vectors of length 1."""
        columns = torch.from_numpy(np.asarray(vectors, np.float32)).T
        parts = (part.float() for part in self._keys[rows].split(_ROWS_AT_ONCE))
        return torch.cat([part @ columns / _length(part) for part in parts]).T.numpy()

    def whitened_cosines(self, vectors: np.ndarray, whitening: Whitening, rows: Any = ...) -> np.ndarray:
        """Equal to `vectors @ whitening(keys[rows]).T`."""
        shortened = vectors - (vectors @ whitening.axes.T * whitening.shortening) @ whitening.axes
        centred = self.cosines(shortened, rows) - (shortened @ whitening.centre)[:, None]
        return centred / self.lengths(whitening)[rows]

    def lengths(self, whitening: Whitening) -> np.ndarray:
        known = self._whitened
        if known is None or known[0] is not whitening:
            centre, axes = torch.from_numpy(whitening.centre), torch.from_numpy(whitening.axes)
            lost = torch.from_numpy(1 - (1 - whitening.shortening) ** 2)  # the axes are orthonormal
            centred = (_unit(rows) - centre for rows in self._keys.split(_ROWS_AT_ONCE))
            squares = torch.cat([rows.square().sum(1) - (rows @ axes.T).square() @ lost for rows in centred])
            known = self._whitened = whitening, squares.clamp_min(1e-12).sqrt().numpy()
        return known[1]


class NameScorer:
    """The keys find a name's candidates, and only those are matched by their cells, as a caption's photo is."""

    def __init__(self, memory: NeighbourMemory, reader: Reader) -> None:
        self._memory, self._reader = memory, reader
        self.names, self.whitening = memory.names, background_of(memory).keys
        self._known = WeakKeyDictionary[Keys, dict[Name, tuple[np.ndarray, float]]]()

    def scores(self, name: Name, keys: Keys) -> tuple[np.ndarray, float]:
        """Each photo's score, and the score from which it is given the name."""
        if name not in (known := self._known.setdefault(keys, {})):
            known[name] = self._scores(name, keys)
        return known[name]

    def _scores(self, name: Name, keys: Keys) -> tuple[np.ndarray, float]:
        recogniser, at = recogniser_of(self._memory), self.names.index(name)
        threshold = float(recogniser.thresholds[at])
        scores = keys.whitened_cosines(recogniser.keys[at][None], self.whitening)[0] - _WITHOUT_CELLS
        last = -min(_CANDIDATES, len(keys.photos))
        rows = {keys.photos[row].path: row for row in np.argpartition(scores, last)[last:].tolist() if last}
        with closing(CachedPhotos(self._reader)) as photos:
            for item, image in photos.read((keys.photos[row] for row in rows.values()), lambda *_: None):
                own, is_found, _ = recogniser.match(self._reader.regions_of(image).float().numpy())
                scores[rows[item.path]] = max(own[at], threshold) if is_found[at] else min(own[at], threshold - _MARGIN)
        return scores, threshold
