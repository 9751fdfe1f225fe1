"""Retrieval keys, and nearest-neighbour search over them."""

import os
import sys

import numpy as np

from ..errors import unknown_choice

_BACKEND_VARIABLE = "NEIGHBOURCAP_SEARCH"
_LOCAL_ENTRIES = 10
_SHORTLIST = 50


def retrieval_key(regions: np.ndarray, metric: str, pooled: bool) -> np.ndarray:
    """The pooled output where there is one, but for "l2" the mean region (section 3.1)."""
    if pooled and metric != "l2":
        return regions[0].astype(np.float32)
    return regions[pooled:].mean(0, dtype=np.float32)


def uses_faiss() -> bool:
    # On macOS the torch and FAISS wheels each bring an OpenMP runtime, and the two crash together.
    backend = os.environ.get(_BACKEND_VARIABLE) or ("torch" if sys.platform == "darwin" else "faiss")
    if backend not in ("faiss", "torch"):
        raise unknown_choice(f"value of {_BACKEND_VARIABLE}", backend, ("faiss", "torch"))
    return backend == "faiss"


def to_vectors(keys: np.ndarray, centre: np.ndarray | float, metric: str) -> np.ndarray:
    """Every metric is searched as L2: between unit vectors, half the squared distance is the cosine distance."""
    vectors = np.ascontiguousarray(keys - centre, dtype=np.float32)
    if metric != "l2":
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


class Index:
    """A subclass proposes candidates, and their distances and order are computed here."""

    def __init__(self, centre: np.ndarray | float, metric: str) -> None:
        self.centre, self.metric = centre, metric

    def _candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        """At least `count` rows for each query."""
        raise NotImplementedError

    def vectors_at(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def search(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, distances, and which of them have the query's own key; each (queries, count), nearest first."""
        return self.search_vectors(to_vectors(keys, self.centre, self.metric), count)

    def search_vectors(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # The fast kernels round differently for each batch size, so the final order is computed query by query.
        rows = np.sort(self._candidates(queries, count), axis=1)
        gaps = np.stack(
            [np.linalg.norm(self.vectors_at(row) - query, axis=1) for row, query in zip(rows, queries, strict=True)]
        )
        order = np.argsort(gaps, axis=1, kind="stable")[:, :count]
        rows, gaps = np.take_along_axis(rows, order, 1), np.take_along_axis(gaps, order, 1)
        same_key = gaps <= 1e-3 * np.linalg.norm(queries, axis=1, keepdims=True)
        return rows, gaps if self.metric == "l2" else gaps**2 / 2, same_key


class ExactIndex(Index):
    def __init__(self, keys: np.ndarray, metric: str) -> None:
        # Centring a single key would leave nothing of it.
        super().__init__(keys.mean(0, dtype=np.float64).astype(np.float32) if len(keys) > 1 else 0.0, metric)
        self._vectors = to_vectors(keys, self.centre, metric)
        self._uses_faiss = uses_faiss()

    def _candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        if self._uses_faiss:
            import faiss

            return faiss.knn(queries, self._vectors, count)[1]
        import torch

        gaps = torch.cdist(torch.from_numpy(queries), torch.from_numpy(self._vectors))
        return gaps.topk(count, largest=False).indices.numpy()

    def vectors_at(self, rows: np.ndarray) -> np.ndarray:
        return self._vectors[rows]


class HubCorrectedIndex(Index):
    """Cross-domain similarity local scaling (CSLS, Conneau et al. 2018), which holds back entries that are near to all.

    It orders the nearest entries by twice their distance, less their mean distance to their own ten nearest. The
    distances that it gives stay cosine distances.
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
