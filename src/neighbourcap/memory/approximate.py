"""Approximate search for large memories: FAISS's inverted lists of 4-bit codes, then exact distances to the best.

The index is stored as plain arrays, one quantiser and one array of codes per segment, so an edit encodes only the
segments that it writes, and FAISS never parses a stranger's file.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save, save_file

from ..errors import StorageError
from ..storage import atomic_path, digest_bytes
from .search import Index, to_vectors, uses_faiss
from .segment import Segment, checked_name

APPROXIMATE_FROM = 50_000
_RETRAIN_GROWTH = 4
_SAMPLE_PER_LIST = 40
_PROBED_LISTS = 16
_RERANKED = 100
_CHUNK = 2048


def index_files(quantiser: object, segments: Sequence[object]) -> list[str]:
    name = checked_name(quantiser)
    codes = (f"{checked_name(segment)}.codes-{name.removeprefix('segment-')}.npy" for segment in segments)
    return [f"{name}.quantiser.safetensors", *codes]


@dataclass
class Codes:
    name: str
    quantiser: dict[str, np.ndarray]  # centre, centroids, ranges, and the memory's size when they were learned
    by_segment: dict[str, np.ndarray]

    def cover(self, segments: Sequence[Segment]) -> bool:
        return bool(segments) and all(segment.name in self.by_segment for segment in segments)

    @classmethod
    def open(cls, folder: Path, name: str, segments: Sequence[Segment]) -> "Codes":
        path, *paths = (folder / file for file in index_files(name, [segment.name for segment in segments]))
        try:
            codes = cls(name, load_file(path), {})
            lists, width = codes.quantiser["centroids"].shape
            shapes = {"centre": (width,), "centroids": (lists, width), "ranges": (2 * width,), "entries": (1,)}
            if {key: value.shape for key, value in codes.quantiser.items()} != shapes:
                raise ValueError("its arrays disagree in size")
            code_bytes = math.ceil((lists - 1).bit_length() / 8) + math.ceil(width / 2)
            for segment, path in zip(segments, paths, strict=True):
                array = codes.by_segment[segment.name] = np.load(path, mmap_mode="r", allow_pickle=False)
                if (array.shape, array.dtype, segment.keys.shape[1]) != ((len(segment), code_bytes), np.uint8, width):
                    raise ValueError("it doesn't fit its segment")
        except (OSError, ValueError, EOFError, KeyError, SafetensorError) as error:
            raise StorageError(f"The memory file {path} is missing, damaged or cut off: {error}") from error
        return codes


def _untrained_index(lists: int, width: int) -> Any:
    import faiss

    return faiss.IndexIVFScalarQuantizer(faiss.IndexFlatL2(width), width, lists, faiss.ScalarQuantizer.QT_4bit)


def _empty_index(quantiser: dict[str, np.ndarray]) -> Any:
    import faiss

    index = _untrained_index(*quantiser["centroids"].shape)
    index.quantizer.add(quantiser["centroids"])
    faiss.copy_array_to_vector(quantiser["ranges"].astype(np.float32), index.sq.trained)
    index.is_trained = True
    return index


def _keys_at(segments: Sequence[Segment], rows: np.ndarray) -> np.ndarray:
    """`rows` are in rising order."""
    starts = np.cumsum([0, *map(len, segments)])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return np.concatenate([s.keys[part - start] for s, part, start in zip(segments, parts, starts, strict=False)])


def _learn(segments: Sequence[Segment], metric: str) -> Codes:
    import faiss

    size = sum(map(len, segments))
    lists = math.isqrt(size)
    rows = np.random.default_rng(0).choice(size, min(size, _SAMPLE_PER_LIST * lists), replace=False)
    keys = _keys_at(segments, np.sort(rows))
    centre = keys.mean(0, dtype=np.float64).astype(np.float32)
    index = _untrained_index(lists, keys.shape[1])
    index.cp.min_points_per_centroid = 1
    index.train(to_vectors(keys, centre, metric))
    quantiser = {
        "centre": centre,
        "centroids": index.quantizer.reconstruct_n(0, lists),
        "ranges": faiss.vector_to_array(index.sq.trained),
        "entries": np.array([size]),
    }
    return Codes(f"segment-{digest_bytes(save(quantiser))}", quantiser, {})


def indexed(segments: Sequence[Segment], codes: Codes | None, metric: str, folder: Path) -> Codes | None:
    """Write the index of `segments` to `folder`, reusing `codes` where they hold. None if they need none."""
    size = sum(map(len, segments))
    if size < APPROXIMATE_FROM or not uses_faiss():
        return None
    if codes is None or size > _RETRAIN_GROWTH * codes.quantiser["entries"][0]:
        codes = _learn(segments, metric)
    quantiser_file, *files = (folder / name for name in index_files(codes.name, [s.name for s in segments]))
    if not quantiser_file.exists():
        with atomic_path(quantiser_file) as partial:
            save_file(codes.quantiser, partial)
    encoder = _empty_index(codes.quantiser)
    for segment, file in zip(segments, files, strict=True):
        if file.exists():
            continue
        if (array := codes.by_segment.get(segment.name)) is None:
            chunks = (segment.keys[start : start + _CHUNK] for start in range(0, len(segment), _CHUNK))
            array = np.concatenate(
                [encoder.sa_encode(to_vectors(k, codes.quantiser["centre"], metric)) for k in chunks]
            )
        with atomic_path(file) as partial:
            np.save(partial, array)
    return codes


class ApproximateIndex(Index):
    """Only the codes are held in memory. Keys are read from disk for the best candidates."""

    def __init__(self, codes: Codes, segments: Sequence[Segment], metric: str) -> None:
        super().__init__(codes.quantiser["centre"], metric)
        self._segments, self._index = segments, _empty_index(codes.quantiser)
        for segment in segments:
            rows = np.arange(self._index.ntotal, self._index.ntotal + len(segment))
            try:
                self._index.add_sa_codes(np.asarray(codes.by_segment[segment.name]), rows)
            except RuntimeError as error:
                raise StorageError(f"The index of the memory in {segment.folder} is damaged: {error}") from error

    def _candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        import faiss

        wanted = min(max(_RERANKED, 2 * count), self._index.ntotal)
        rows, probes = np.full((len(queries), wanted), -1), _PROBED_LISTS
        while (short := (rows < 0).any(1)).any():  # the probed lists held too few entries
            settings = faiss.SearchParametersIVF()
            settings.nprobe = probes
            rows[short] = self._index.search(queries[short], wanted, params=settings)[1]
            if probes >= self._index.nlist:
                break
            probes *= 4
        return rows

    def vectors_at(self, rows: np.ndarray) -> np.ndarray:
        return to_vectors(_keys_at(self._segments, rows), self.centre, self.metric)
