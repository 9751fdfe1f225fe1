"""The store of captioned photos that a model consults."""

import bisect
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import SettingError, StorageError, unknown_choice
from ..storage import FORMAT_VERSIONS, check_format, digest_json, read_json, write_json
from ..vision.extractor import RegionExtractor
from ..vision.feature_spec import FeatureSpec
from .search import METRICS, ExactIndex, retrieval_key
from .segment import MemoryEntry, Segment, segment_files

MANIFEST = "manifest.json"
NO_NEIGHBOUR = -1
_SEGMENT_BYTES = 2**31
_SPARE_CANDIDATES = 8


class Identity(NamedTuple):
    """What marks a query's own entries in a memory."""

    image_id: str | None = None
    digest: str | None = None
    group: str | None = None


class NeighbourMemory:
    """Per entry an id, a retrieval key, a few regions and its captions. Nothing depends on trained weights."""

    def __init__(
        self, extractor: RegionExtractor, metric: str, num_regions: int, segments: Sequence[Segment] = ()
    ) -> None:
        if metric not in METRICS:
            raise unknown_choice("retrieval metric", metric, METRICS)
        extractor.spec.check_region_count(num_regions)
        self.extractor = extractor
        self.metric = metric
        self.num_regions = num_regions
        self._segments = list(segments)
        self._starts = [0, *itertools.accumulate(map(len, self._segments))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> MemoryEntry:
        if not 0 <= row < len(self):
            raise IndexError(f"The memory has {len(self)} entries, and no entry {row}.")
        index = bisect.bisect_right(self._starts, row) - 1
        return self._segments[index].entry(row - self._starts[index])

    def __iter__(self) -> Iterator[MemoryEntry]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"NeighbourMemory({len(self)} entries, {self.metric}, {self.extractor.spec.describe()})"

    @cached_property
    def image_ids(self) -> list[str]:
        return [image_id for segment in self._segments for image_id in segment.table["image_id"].to_pylist()]

    @property
    def fingerprint(self) -> str:
        return digest_json([self.metric, [segment.name for segment in self._segments]])

    def key_of(self, regions: np.ndarray) -> np.ndarray:
        return retrieval_key(regions, self.metric, self.extractor.spec.pooled)

    def entry_of(self, regions: np.ndarray, captions: Sequence[str], identity: Identity) -> MemoryEntry:
        assert identity.image_id is not None
        kept = self.extractor.spec.fewer_regions(regions, self.num_regions)
        return MemoryEntry(identity.image_id, captions, self.key_of(regions), kept, identity.digest, identity.group)

    def extended(self, entries: Iterable[MemoryEntry], count: int, folder: Path) -> "NeighbourMemory":
        """This memory and `count` more entries, whose files go to `folder`. `save` makes that permanent."""
        width, stream, segments = self.extractor.spec.width, iter(entries), list(self._segments)
        per_segment = max(1, _SEGMENT_BYTES // (2 * self.num_regions * width))
        for start in range(0, count, per_segment):
            size = min(per_segment, count - start)
            segments.append(Segment.write(folder, itertools.islice(stream, size), size, self.num_regions, width))
        return NeighbourMemory(self.extractor, self.metric, self.num_regions, segments)

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(np.concatenate([segment.keys for segment in self._segments]), self.metric)

    def search(
        self, keys: np.ndarray, count: int, exclude: Sequence[Identity] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows and distances, each (queries, count), nearest first; -1 and infinity where entries run out.

        With `exclude`, a query finds neither itself, nor a copy under another name, nor its own group.
        """
        rows = np.full((len(keys), count), NO_NEIGHBOUR, dtype=np.int64)
        distances = np.full((len(keys), count), np.inf, dtype=np.float32)
        pending = list(range(len(keys))) if len(self) and count else []
        reach = count + _SPARE_CANDIDATES
        while pending:
            short = []
            candidates = self._index.search(keys[pending], min(reach, len(self)))
            for query, found, gaps, same_key in zip(pending, *candidates, strict=True):
                if exclude is not None:
                    others = ~same_key & [not self._is_own(row, exclude[query]) for row in found.tolist()]
                    found, gaps = found[others], gaps[others]
                rows[query, : len(found)], distances[query, : len(found)] = found[:count], gaps[:count]
                if len(found) < count and reach < len(self):
                    short.append(query)
            pending, reach = short, reach * 4
        return rows, distances

    def _is_own(self, row: int, identity: Identity) -> bool:
        entry = self[row]
        theirs = Identity(entry.image_id, entry.digest, entry.group)
        return any(mine is not None and mine == other for mine, other in zip(identity, theirs, strict=True))

    def check_fits(self, spec: FeatureSpec) -> None:
        own = self.extractor.spec
        if (own.backbone_id, own.pooled) != (spec.backbone_id, spec.pooled):
            raise SettingError(
                f"The memory was made with {own.describe()}, pooled_region={own.pooled}; the model reads "
                f"{spec.describe()}, pooled_region={spec.pooled}. A memory serves only models with the same features."
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Segments first, then the manifest, so that a kill leaves the earlier memory or this one."""
        folder = Path(folder)
        for segment in self._segments:
            segment.copy_to(folder)
        manifest = {
            "format_version": FORMAT_VERSIONS["memory"],
            "features": asdict(self.extractor.spec),
            "metric": self.metric,
            "num_regions": self.num_regions,
            "segments": [segment.name for segment in self._segments],
        }
        write_json(folder / MANIFEST, manifest)
        for path in set(folder.glob("segment-*")) - {folder / file for file in memory_files(folder)}:
            path.unlink()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "NeighbourMemory":
        folder = Path(folder)
        manifest = _read_manifest(folder)
        try:
            spec, num_regions = FeatureSpec(**manifest["features"]), manifest["num_regions"]
            segments = [Segment(folder, name, num_regions, spec.width) for name in manifest["segments"]]
            return cls(RegionExtractor(spec), manifest["metric"], num_regions, segments)
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(f"{folder / MANIFEST} is damaged: {error!r}.") from error


def _read_manifest(folder: Path) -> dict:
    if not (folder / MANIFEST).is_file():
        raise StorageError(f"{folder} isn't a memory: it has no {MANIFEST}.")
    manifest = read_json(folder / MANIFEST)
    check_format("memory", manifest.get("format_version"), folder)
    if not isinstance(manifest.get("segments"), list):
        raise StorageError(f"{folder / MANIFEST} is damaged: it lists no segments.")
    return manifest


def memory_files(folder: Path) -> list[str]:
    """The files that the manifest in `folder` refers to."""
    return [file for name in _read_manifest(folder)["segments"] for file in segment_files(name)]
