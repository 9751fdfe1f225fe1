"""The store of captioned photos that a model consults."""

import bisect
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, SettingError, unknown_choice
from ..photos.extractor import RegionExtractor
from ..photos.feature_spec import FeatureSpec
from ..storage import FORMAT_VERSIONS, digest_json, write_json
from .approximate import ApproximateIndex, Codes, indexed
from .contents import Contents, naming_manifest
from .distances import METRICS
from .folder import MANIFEST, edit_lock, read_manifest, remove_unused
from .names.stored import Name
from .search import ExactIndex, HubCorrectedIndex, Index, retrieval_key
from .segment import MemoryEntry, Segment

NO_NEIGHBOUR = -1
_SEGMENT_BYTES, _SEGMENT_ENTRIES = 2**30, 2**16  # removing an entry rewrites its segment
_SPARE_CANDIDATES = 8
_CALIBRATION_ENTRIES = 500
_SAME_PHOTO = 1e-4
_FIRST_BUILT_FROM, _BUILT_FROM = 32, 2049  # entries; single additions are never merged into more than 2,048


class Identity(NamedTuple):
    """What marks a query's own entries in a memory."""

    image_id: str | None = None
    digest: str | None = None
    group: str | None = None


@lru_cache(maxsize=1024)
def hidden_group(group: str | None) -> str | None:
    """What a saved copy has in place of a group's name."""
    return group if not group or re.fullmatch(r"group_[0-9a-f]{16}", group) else f"group_{digest_json(group)[:16]}"


@dataclass(eq=False, repr=False)
class NeighbourMemory:
    """Per entry an id, a retrieval key, a few regions and its captions. Nothing depends on trained weights.

    It is a snapshot: an edit to its folder shows only after `load`.
    """

    extractor: RegionExtractor
    metric: str
    num_regions: int
    exact: bool = False  # never searched approximately, whatever its size
    segments: Sequence[Segment] = ()
    codes: Codes | None = None  # of the approximate index; they may cover only some segments
    names: Sequence[Name] = ()
    taught: frozenset[str] = frozenset()  # the segments that were added after training, and so are someone's own
    notes_teaching: bool = True  # earlier releases didn't, so in their memories any segment may be taught
    folder: Path | None = field(default=None, init=False)  # where it was loaded from

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise unknown_choice("retrieval metric", self.metric, METRICS)
        self.extractor.spec.check_region_count(self.num_regions)
        self._starts = [0, *itertools.accumulate(map(len, self.segments))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> MemoryEntry:
        if not 0 <= row < len(self):
            raise IndexError(f"The memory has {len(self)} entries, and no entry {row}.")
        index = bisect.bisect_right(self._starts, row) - 1
        return self.segments[index].entry(row - self._starts[index])

    def __iter__(self) -> Iterator[MemoryEntry]:
        return itertools.chain.from_iterable(self.segments)

    def __repr__(self) -> str:
        return f"NeighbourMemory({len(self)} entries, {self.metric}, {self.extractor.spec.describe()})"

    @cached_property
    def image_ids(self) -> list[str]:
        return self._contents.image_ids

    @property
    def fingerprint(self) -> str:
        return digest_json([self.metric, [segment.name for segment in self.segments], *(n.stem for n in self.names)])

    @property
    def _contents(self) -> Contents:
        features = asdict(self.extractor.spec)
        return Contents(features, self.metric, self.num_regions, self.exact, self.segments, self.codes, self.names)

    def info(self) -> dict[str, Any]:
        return self._contents.info()

    @property
    def photos(self) -> "NeighbourMemory":
        """Only the entries that have a photo."""
        return replace(self, segments=[segment for segment in self.segments if segment.num_regions])

    @property
    def trained(self) -> "NeighbourMemory":
        """Without names and taught entries."""
        return replace(self, segments=[each for each in self.segments if each.name not in self.taught], names=())

    @property
    def taught_segments(self) -> list[Segment]:
        """Those that the model wasn't trained with. Where that wasn't noted, they are all but the first."""
        earlier = () if self.notes_teaching else self.segments[1:]
        return [each for each in self.segments if each.name in self.taught or each in earlier]

    def was_added(self, row: int) -> bool:
        """Whether it came later. Without a trained part, what was built in one go stands for that."""
        at = bisect.bisect_right(self._starts, row) - 1
        is_built = len(self.segments[at]) >= (_BUILT_FROM if at else _FIRST_BUILT_FROM)
        return self.segments[at] in (own := self.taught_segments) and not (is_built and self.segments[0] in own)

    def sample(self, limit: int) -> list[MemoryEntry]:
        """All entries, or `limit` of them at even steps."""
        return [self[row] for row in np.linspace(0, len(self) - 1, min(limit, len(self))).round().astype(int).tolist()]

    def key_of(self, regions: np.ndarray) -> np.ndarray:
        return retrieval_key(regions, self.metric, self.extractor.spec.pooled)

    def entry_of(self, regions: np.ndarray, captions: Sequence[str], identity: Identity) -> MemoryEntry:
        assert identity.image_id is not None
        if not np.isfinite(regions).all():
            raise DataError(f"The regions of {identity.image_id} hold a NaN or an infinity.")
        kept = self.extractor.spec.fewer_regions(regions, self.num_regions)
        return MemoryEntry(identity.image_id, captions, self.key_of(regions), kept, identity.digest, identity.group)

    def extended(
        self, entries: Iterable[MemoryEntry], count: int, folder: Path, with_photos: bool = True
    ) -> "NeighbourMemory":
        """This memory and `count` more entries, whose files go to `folder`. `save` makes that permanent."""
        width, stream, segments = self.extractor.spec.width, iter(entries), list(self.segments)
        per_segment = max(1, min(_SEGMENT_ENTRIES, _SEGMENT_BYTES // (2 * self.num_regions * width)))
        regions = self.num_regions if with_photos else 0
        for start in range(0, count, per_segment):
            size = min(per_segment, count - start)
            segments.append(Segment.write(folder, itertools.islice(stream, size), size, regions, width))
        return replace(self, segments=segments)

    @cached_property
    def _index(self) -> Index:
        index: Index
        if self.codes is not None and self._contents.is_approximate:
            index = ApproximateIndex(self.codes, self.segments, self.metric)
        else:
            index = ExactIndex(np.concatenate([segment.keys[:] for segment in self.segments]), self.metric)
        return HubCorrectedIndex(index, len(self)) if self.metric == "csls" else index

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
        if identity.group and entry.group == hidden_group(identity.group):
            return True
        return any(mine is not None and mine == other for mine, other in zip(identity, theirs, strict=True))

    @cached_property
    def nearest_pairs(self) -> list[tuple[MemoryEntry, MemoryEntry, float]]:
        """A sample of the photos, each with the nearest other entry and the distance to it."""
        # Keys that come from words lie closer to each other than any photo does to them.
        entries = (self.photos or self).sample(_CALIBRATION_ENTRIES)
        keys = np.array([entry.key for entry in entries])
        found = zip(
            entries, *self.search(keys, 1, [Identity(own.image_id, own.digest) for own in entries]), strict=True
        )
        return [(entry, self[int(row)], gap) for entry, (row,), (gap,) in found if row != NO_NEIGHBOUR]

    @cached_property
    def _own_distances(self) -> np.ndarray:
        return np.sort([gap for *_, gap in self.nearest_pairs] or [_SAME_PHOTO])  # a single photo knows only itself

    @cached_property
    def widest_gap(self) -> float:
        """The furthest that a photo is from its nearest entry, among those that weren't taught."""
        taught = set(self.image_ids[len(self.trained) :]) if self.taught else set()
        return max((gap for entry, _, gap in self.nearest_pairs if entry.image_id not in taught), default=np.inf)

    def familiarity(self, distances: np.ndarray) -> np.ndarray:
        """For each distance to a nearest entry, the share of photos whose own nearest is at least as far."""
        own = self._own_distances
        return (len(own) - np.searchsorted(own, distances)) / len(own)

    def check_fits(self, spec: FeatureSpec) -> None:
        own = self.extractor.spec
        if (own.backbone_id, own.pooled) != (spec.backbone_id, spec.pooled):
            raise SettingError(
                f"The memory was made with {own.describe()}, pooled_region={own.pooled}; the model reads "
                f"{spec.describe()}, pooled_region={spec.pooled}. A memory serves only models with the same features."
            )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Replaces any memory in `folder`."""
        folder = Path(folder)
        is_there = (folder / MANIFEST).exists()
        is_own = is_there and self.folder == folder.resolve()
        if is_own and self._manifest(self.codes).items() <= read_manifest(folder).items():
            return
        with edit_lock(folder) if is_there else nullcontext():
            self.write(folder)
            remove_unused(folder)

    def write(self, folder: Path) -> None:
        """Segments first, then the manifest, so that a kill leaves the earlier memory or this one."""
        files = [file for segment in self.segments for file in segment.files]
        for file in files:
            file.copy_to(folder)
        for name in self.names:
            name.write(folder)
        codes = None if self.exact else indexed(self.segments, self.codes, self.metric, folder)
        files += codes.by_segment.values() if codes else []
        checksums = {file.path.name: file.checksums for file in files if file.checksums}
        version = {"format_version": FORMAT_VERSIONS["memory"]}
        write_json(folder / MANIFEST, version | self._manifest(codes) | {"checksums": checksums})

    def _manifest(self, codes: Codes | None) -> dict[str, Any]:
        return {
            "features": asdict(self.extractor.spec),
            "metric": self.metric,
            "num_regions": self.num_regions,
            "exact": self.exact,
            "segments": [segment.name for segment in self.segments],
            "segments_without_photos": [segment.name for segment in self.segments if not segment.num_regions],
            "names": [name.stem for name in self.names],
            "taught_segments": [segment.name for segment in self.segments if segment.name in self.taught],
            "notes_teaching": self.notes_teaching,
            "quantiser": None if codes is None else codes.name,
        }

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "NeighbourMemory":
        folder = Path(folder)
        stored = Contents.read(folder)
        with naming_manifest(folder):
            extractor = RegionExtractor(FeatureSpec(**stored.features))
            memory = cls(extractor, stored.metric, stored.num_regions, stored.exact, stored.segments, stored.codes)
        memory.names, memory.taught, memory.notes_teaching = stored.names, stored.taught, stored.notes_teaching
        memory.folder = folder.resolve()
        return memory
