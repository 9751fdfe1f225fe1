"""Retrieval keys, and exact nearest-neighbour search over them."""

import os
import sys

import numpy as np
import torch

from ..errors import unknown_choice

METRICS = ("cosine", "l2")
_BACKEND_VARIABLE = "NEIGHBOURCAP_SEARCH"


def retrieval_key(regions: np.ndarray, metric: str, pooled: bool) -> np.ndarray:
    """The pooled output for "cosine" where there is one, else the mean region (section 3.1)."""
    if pooled and metric == "cosine":
        return regions[0].astype(np.float32)
    return regions[pooled:].mean(0, dtype=np.float32)


def _uses_faiss() -> bool:
    # On macOS the torch and FAISS wheels each bring an OpenMP runtime, and the two crash together.
    backend = os.environ.get(_BACKEND_VARIABLE) or ("torch" if sys.platform == "darwin" else "faiss")
    if backend not in ("faiss", "torch"):
        raise unknown_choice(f"value of {_BACKEND_VARIABLE}", backend, ("faiss", "torch"))
    return backend == "faiss"


class ExactIndex:
    """Both metrics are searched as L2: between unit vectors, half the squared distance is the cosine distance."""

    def __init__(self, keys: np.ndarray, metric: str) -> None:
        self._metric = metric
        # Centring a single key would leave nothing of it.
        self._centre = keys.mean(0, dtype=np.float64).astype(np.float32) if len(keys) > 1 else 0.0
        self._vectors = self._to_vectors(keys)
        self._faiss_index = None
        if _uses_faiss():
            import faiss

            self._faiss_index = faiss.IndexFlatL2(keys.shape[1])
            self._faiss_index.add(self._vectors)

    def _to_vectors(self, keys: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(keys - self._centre, dtype=np.float32)
        if self._metric == "cosine":
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def search(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, distances, and which of them have the query's own key; each (queries, count), nearest first."""
        queries = self._to_vectors(keys)
        if self._faiss_index is not None:
            rows = self._faiss_index.search(queries, count)[1]
        else:
            rows = torch.cdist(torch.from_numpy(queries), torch.from_numpy(self._vectors)).topk(count, largest=False)[1]
        # The fast kernels round differently for each batch size, so the final order is computed query by query.
        rows = np.sort(np.asarray(rows), axis=1)
        gaps = np.stack(
            [np.linalg.norm(self._vectors[row] - query, axis=1) for row, query in zip(rows, queries, strict=True)]
        )
        order = np.argsort(gaps, axis=1, kind="stable")
        rows, gaps = np.take_along_axis(rows, order, 1), np.take_along_axis(gaps, order, 1)
        same_key = gaps <= 1e-3 * np.linalg.norm(queries, axis=1, keepdims=True)
        return rows, gaps**2 / 2 if self._metric == "cosine" else gaps, same_key
