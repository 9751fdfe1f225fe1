"""How like each of many photos is to words, to a photo or to a taught name. Each takes one pass over their keys."""

import math
from typing import Any

import numpy as np
import torch

from ..memory.names.background import Whitening
from ..memory.names.recognising import Recogniser
from ..memory.names.stored import Name

_ROWS_AT_ONCE = 4096
_FEWEST_CANDIDATES = 2000
_SAME_PHOTO = 0.95


class Keys:
    """The photos' keys, (photos, width), which are scaled to length 1 in place.

    A whitened cosine is a product with the plain key, over a length that is kept here. That spares a second copy.
    """

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = torch.from_numpy(keys)
        self._keys /= self._keys.norm(dim=1, keepdim=True).clamp_min(1e-12)
        self._whitened: tuple[Whitening, np.ndarray] | None = None

    def __getitem__(self, row: int) -> np.ndarray:
        return self._keys[row].numpy()

    def sample(self, limit: int) -> np.ndarray:
        return self._keys[:: math.ceil(len(self._keys) / limit)].numpy()

    def cosines(self, vectors: np.ndarray, rows: Any = ...) -> np.ndarray:
        """(vectors, photos), for vectors of length 1."""
        return (self._keys[rows] @ torch.from_numpy(np.asarray(vectors, np.float32)).T).T.numpy()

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
            centred = (rows - centre for rows in self._keys.split(_ROWS_AT_ONCE))
            squares = torch.cat([rows.square().sum(1) - (rows @ axes.T).square() @ lost for rows in centred])
            known = self._whitened = whitening, squares.clamp_min(1e-12).sqrt().numpy()
        return known[1]


class NameScorer(Recogniser):
    """The recogniser's measure and thresholds, for all photos at once."""

    @property
    def whitening(self) -> Whitening:
        return self._background.keys

    def scores(self, name: Name, keys: Keys) -> tuple[np.ndarray, float]:
        """Each photo's score, and the score from which it is given the name.

        A candidate that is more like a photo that was taught as not showing it gets -1.
        """
        at = self.names.index(name)
        threshold = float(self._thresholds[at])
        (scores,) = keys.whitened_cosines(self._means[at][None], self.whitening)
        # Comparing every photo with each taught one would take as many passes.
        last = -min(_FEWEST_CANDIDATES, len(scores))
        rows = np.flatnonzero(scores >= min(threshold, np.partition(scores, last)[last]))
        cosines = keys.whitened_cosines(np.concatenate([self._keys[at], self._not_keys[at]]), self.whitening, rows)
        nearest, refused = (part.max(0, initial=-1) for part in np.split(cosines, [len(self._keys[at])]))
        sure = np.where(nearest >= _SAME_PHOTO, np.maximum(scores[rows], threshold), scores[rows])
        scores[rows] = np.where(nearest > refused, sure, -1)
        return scores, threshold
