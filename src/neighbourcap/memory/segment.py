"""An immutable block of memory entries: three files that are named after their content."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from ..errors import StorageError
from ..storage import atomic_files
from .mapped import MappedArray, MappedFile, naming_file

_NAME = re.compile(r"segment-[0-9a-f]{32}")
_GROUP_ROWS = 1024
_SUFFIXES = ("keys.npy", "regions.npy", "entries.parquet")
_QUICKLY_READ_ENTRIES, _QUICKLY_READ_BYTES = 10_000, 2**27
_SCHEMA = pa.schema(
    [
        ("image_id", pa.string()),
        ("captions", pa.list_(pa.string())),
        ("digest", pa.string()),
        ("group", pa.string()),
        ("region_count", pa.int32()),
    ]
)


@dataclass(frozen=True)
class MemoryEntry:
    image_id: str
    captions: Sequence[str]
    key: np.ndarray  # (width,)
    regions: np.ndarray  # (regions, width)
    digest: str | None = None  # of the photo's file
    group: str | None = None

    @property
    def has_photo(self) -> bool:
        """Captions without a photo have a key, which is estimated from their words, and no regions."""
        return len(self.regions) > 0


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise StorageError(f"The memory's manifest is damaged: {name!r} isn't the name of a segment.")
    return name


def segment_files(name: object) -> list[str]:
    return [f"{checked_name(name)}.{suffix}" for suffix in _SUFFIXES]


@contextmanager
def _array_stream(path: Path, dtype: str, *shape: int) -> Iterator[BinaryIO]:
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
        yield stream


def _stored(entry: MemoryEntry, num_regions: int, width: int) -> tuple[bytes, bytes, tuple[object, ...]]:
    """Its part of each of the three files."""
    key, padded = np.empty(width, "<f4"), np.zeros((num_regions, width), "<f2")
    key[:], padded[: len(entry.regions)] = entry.key, entry.regions
    row = (entry.image_id, list(entry.captions), entry.digest, entry.group, len(entry.regions))
    return key.tobytes(), padded.tobytes(), row


class Segment:
    """Its files are opened at once and read on demand, so opening is quick and a later edit can't take them away."""

    def __init__(self, folder: Path, name: str, num_regions: int, width: int, checksums: Mapping[str, str]) -> None:
        self.name, self.num_regions = name, num_regions  # 0 for captions without photos
        keys, regions, table = ((folder / file, checksums.get(file)) for file in segment_files(name))
        self._table = MappedFile(*table)
        with naming_file(self._table.path):
            self._metadata = pq.read_metadata(pa.BufferReader(self._table.content))
            sizes = [self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups)]
        self.keys = MappedArray(*keys, "<f4", len(self), width)
        self.regions = MappedArray(*regions, "<f2", len(self), num_regions, width)
        self.files = (self.keys, self.regions, self._table)
        self._group_starts = [0, *itertools.accumulate(sizes)]
        self._groups: dict[int, pa.Table] = {}

    def __len__(self) -> int:
        return self._metadata.num_rows

    def __iter__(self) -> Iterator[MemoryEntry]:
        return map(self.entry, range(len(self)))

    @classmethod
    def open(cls, folder: Path, name: str, num_regions: int, width: int, checksums: Mapping[str, str]) -> "Segment":
        """One that has no checksums is checked against its name and gains them, if it is quickly read whole."""
        segment = cls(folder, name, num_regions, width, checksums)
        is_small = len(segment) <= _QUICKLY_READ_ENTRIES and len(segment.regions.content) <= _QUICKLY_READ_BYTES
        if segment.keys.checksums is None and is_small:
            content = xxhash.xxh3_128()
            for key, regions, row in (_stored(entry, num_regions, width) for entry in segment):
                content.update(key + regions + ascii(row).encode())
            if name != f"segment-{content.hexdigest()}":
                raise StorageError(f"The memory in {folder} is damaged: one of {', '.join(segment_files(name))}.")
            for file in segment.files:
                file.take_checksums()
        return segment

    @classmethod
    def write(cls, folder: Path, entries: Iterable[MemoryEntry], count: int, num_regions: int, width: int) -> "Segment":
        """Stream `count` entries to disk, so that they are never all in memory."""
        rows, content = [], xxhash.xxh3_128()
        with atomic_files(folder) as staging:
            with (
                _array_stream(staging / _SUFFIXES[0], "<f4", count, width) as keys,
                _array_stream(staging / _SUFFIXES[1], "<f2", count, num_regions, width) as regions,
                pq.ParquetWriter(staging / _SUFFIXES[2], _SCHEMA) as table,
            ):
                for written, entry in zip(range(1, count + 1), entries, strict=True):
                    key, padded, row = _stored(entry, num_regions, width)
                    keys.write(key)
                    regions.write(padded)
                    rows.append(dict(zip(_SCHEMA.names, row, strict=True)))
                    content.update(key + padded + ascii(row).encode())
                    if len(rows) == _GROUP_ROWS or written == count:
                        table.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                        rows.clear()
            name = f"segment-{content.hexdigest()}"
            for suffix, file in zip(_SUFFIXES, segment_files(name), strict=True):
                (staging / suffix).rename(staging / file)
        segment = cls(folder, name, num_regions, width, {})
        for mapped in segment.files:
            mapped.take_checksums()
        return segment

    def _read(self, groups: Sequence[int], columns: list[str]) -> pa.Table:
        self._table.check()
        with naming_file(self._table.path):
            file = pq.ParquetFile(pa.BufferReader(self._table.content), metadata=self._metadata)
            table = file.read_row_groups(groups, columns, use_threads=False).select(columns)
            table.validate(full=self._table.checksums is None)
            return table.cast(pa.schema(map(_SCHEMA.field, columns)))

    def column(self, name: str) -> pa.ChunkedArray:
        return self._read(range(self._metadata.num_row_groups), [name])[name]

    def rows_of(self, values: Sequence[str], column: str = "image_id") -> list[int]:
        return np.flatnonzero(pc.is_in(self.column(column), pa.array(values, pa.string())).to_numpy()).tolist()

    def entry(self, row: int) -> MemoryEntry:
        group = bisect.bisect_right(self._group_starts, row) - 1
        if group not in self._groups:
            self._groups[group] = self._read([group], _SCHEMA.names)
        cells = (column[row - self._group_starts[group]].as_py() for column in self._groups[group].columns)
        image_id, captions, digest, shot_group, region_count = cells
        return MemoryEntry(image_id, captions, self.keys[row], self.regions[row][:region_count], digest, shot_group)
