"""Cross-domain similarity local scaling (CSLS, Conneau et al. 2018), which holds back entries that are near to all."""

import numpy as np

from .search import Index

_LOCAL_ENTRIES = 10
_SHORTLIST = 50


class HubCorrectedIndex(Index):
    """Orders the nearest entries by twice their distance, less their mean distance to their own ten nearest.

    The distances that it gives stay cosine distances.
    """

    def __init__(self, index: Index, size: int) -> None:
        self._index, self._size = index, size
        self._radii = np.full(size, np.nan, np.float32)  # filled as entries turn up, so that opening stays quick

    def search(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, distances, same_key = self._index.search(keys, min(max(count, _SHORTLIST), self._size))
        if len(new := np.unique(rows[np.isnan(self._radii[rows])])):
            gaps = self._index.search_vectors(self._index.vectors_at(new), min(_LOCAL_ENTRIES + 1, self._size))[1]
            self._radii[new] = gaps.sum(1) / max(gaps.shape[1] - 1, 1)  # the first is the entry itself
        order = np.argsort(2 * distances - self._radii[rows], axis=1, kind="stable")[:, :count]
        rows, distances, same_key = (np.take_along_axis(part, order, 1) for part in (rows, distances, same_key))
        return rows, distances, same_key
