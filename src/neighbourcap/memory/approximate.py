"""Approximate search for large memories: FAISS's inverted lists of 4-bit codes, then exact distances to the best.

The index is stored as plain arrays, one quantiser and one array of codes per segment, so an edit encodes only the
segments that it writes, and FAISS never parses a stranger's file.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from ..storage import atomic_path, digest_bytes
from .mapped import MappedArray, naming_file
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


class Codes:
    """A quantiser, which is named after its file's content, and what it made of each segment's keys."""

    def __init__(self, content: bytes) -> None:
        self.content, self.name = content, f"segment-{digest_bytes(content)}"
        self.quantiser = load(content)  # centre, centroids, ranges, and the memory's size when they were learned
        self.by_segment: dict[str, MappedArray] = {}

    def cover(self, segments: Sequence[Segment]) -> bool:
        return bool(segments) and all(segment.name in self.by_segment for segment in segments)

    def mapped(self, path: Path, segment: Segment, checksums: str | None = None) -> MappedArray:
        lists, width = self.quantiser["centroids"].shape
        code_bytes = math.ceil((lists - 1).bit_length() / 8) + math.ceil(width / 2)
        return MappedArray(path, checksums, "u1", len(segment), code_bytes)

    @classmethod
    def open(cls, folder: Path, name: str, segments: Sequence[Segment], checksums: Mapping[str, str]) -> "Codes":
        path, *paths = (folder / file for file in index_files(name, [segment.name for segment in segments]))
        with naming_file(path):
            codes = cls(path.read_bytes())
            if codes.name != name:
                raise ValueError("it doesn't match its checksum")
            lists, width = codes.quantiser["centroids"].shape
            shapes = {"centre": (width,), "centroids": (lists, width), "ranges": (2 * width,), "entries": (1,)}
            if {key: value.shape for key, value in codes.quantiser.items()} != shapes:
                raise ValueError("its arrays disagree in size")
            for segment, file in zip(segments, paths, strict=True):
                if segment.keys.shape[1] != width:
                    raise ValueError("it doesn't fit the keys")
                codes.by_segment[segment.name] = codes.mapped(file, segment, checksums.get(file.name))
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
    return Codes(save(quantiser))


def indexed(segments: Sequence[Segment], codes: Codes | None, metric: str, folder: Path) -> Codes | None:
    """Write the index of `segments` to `folder`, reusing `codes` where they hold. None if they need none."""
    size = sum(map(len, segments))
    if size < APPROXIMATE_FROM or not uses_faiss():
        return None
    if codes is None or size > _RETRAIN_GROWTH * codes.quantiser["entries"][0]:
        codes = _learn(segments, metric)
    quantiser_file, *files = (folder / name for name in index_files(codes.name, [s.name for s in segments]))
    with atomic_path(quantiser_file) as partial:
        partial.write_bytes(codes.content)
    written, encoder, centre = Codes(codes.content), _empty_index(codes.quantiser), codes.quantiser["centre"]
    for segment, file in zip(segments, files, strict=True):
        if (array := codes.by_segment.get(segment.name)) is None:
            chunks = (segment.keys[start : start + _CHUNK] for start in range(0, len(segment), _CHUNK))
            with atomic_path(file) as partial:
                np.save(partial, np.concatenate([encoder.sa_encode(to_vectors(k, centre, metric)) for k in chunks]))
            array = codes.mapped(file, segment)
            array.take_checksums()
        array.copy_to(folder)
        written.by_segment[segment.name] = array
    return written


class ApproximateIndex(Index):
    """Only the codes are held in memory. Keys are read from disk for the best candidates."""

    def __init__(self, codes: Codes, segments: Sequence[Segment], metric: str) -> None:
        super().__init__(codes.quantiser["centre"], metric)
        self._segments, self._index = segments, _empty_index(codes.quantiser)
        for segment in segments:
            rows = np.arange(self._index.ntotal, self._index.ntotal + len(segment))
            with naming_file((array := codes.by_segment[segment.name]).path):
                self._index.add_sa_codes(array[:], rows)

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
