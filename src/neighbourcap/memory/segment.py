"""An immutable block of memory entries: three files that are named after their content."""

import bisect
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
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
from ..storage import atomic_files, atomic_path

_NAME = re.compile(r"segment-[0-9a-f]{32}")
_GROUP_ROWS = 1024
_SUFFIXES = ("keys.npy", "regions.npy", "entries.parquet")
_DAMAGE = (OSError, ValueError, EOFError, KeyError, pa.ArrowException)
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


class Segment:
    """Its files are opened at once and read on demand, so opening is quick and a later edit can't take them away."""

    def __init__(self, folder: Path, name: str, num_regions: int, width: int) -> None:
        self.folder, self.name = folder, name
        self._paths = [folder / file for file in segment_files(name)]
        path = self._paths[0]
        try:
            self.keys = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
            self.regions = np.asarray(np.load(path := self._paths[1], mmap_mode="r", allow_pickle=False))
            self._table_bytes = np.asarray(np.memmap(path := self._paths[2], np.uint8, "r"))
            self._metadata = pq.read_metadata(pa.BufferReader(self._table_bytes))
        except _DAMAGE as error:
            raise StorageError(f"The memory file {path} is missing, damaged or cut off: {error}") from error
        if self.keys.shape != (len(self), width) or self.regions.shape != (len(self), num_regions, width):
            raise StorageError(f"The memory in {folder} is damaged: the files of {name} disagree in size.")
        sizes = (self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups))
        self._group_starts = [0, *itertools.accumulate(sizes)]
        self._groups: dict[int, pa.Table] = {}

    def __len__(self) -> int:
        return self._metadata.num_rows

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
                    key, padded = np.empty(width, "<f4"), np.zeros((num_regions, width), "<f2")
                    key[:], padded[: len(entry.regions)] = entry.key, entry.regions
                    keys.write(key.tobytes())
                    regions.write(padded.tobytes())
                    row = (entry.image_id, list(entry.captions), entry.digest, entry.group, len(entry.regions))
                    rows.append(dict(zip(_SCHEMA.names, row, strict=True)))
                    content.update(key.tobytes() + padded.tobytes() + ascii(row).encode())
                    if len(rows) == _GROUP_ROWS or written == count:
                        table.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                        rows.clear()
            name = f"segment-{content.hexdigest()}"
            for suffix, file in zip(_SUFFIXES, segment_files(name), strict=True):
                (staging / suffix).rename(staging / file)
        return cls(folder, name, num_regions, width)

    def _read(self, groups: Sequence[int], columns: list[str]) -> pa.Table:
        try:
            file = pq.ParquetFile(pa.BufferReader(self._table_bytes), metadata=self._metadata)
            table = file.read_row_groups(groups, columns, use_threads=False).select(columns)
            return table.cast(pa.schema(map(_SCHEMA.field, columns)))
        except _DAMAGE as error:
            raise StorageError(f"The memory file {self._paths[2]} is damaged: {error}") from error

    def column(self, name: str) -> pa.ChunkedArray:
        return self._read(range(self._metadata.num_row_groups), [name])[name]

    def rows_of(self, image_ids: Sequence[str]) -> list[int]:
        is_wanted = pc.is_in(self.column("image_id"), pa.array(image_ids, pa.string()))
        return np.flatnonzero(is_wanted.to_numpy()).tolist()

    def entry(self, row: int) -> MemoryEntry:
        group = bisect.bisect_right(self._group_starts, row) - 1
        if group not in self._groups:
            self._groups[group] = self._read([group], _SCHEMA.names)
        cells = (column[row - self._group_starts[group]].as_py() for column in self._groups[group].columns)
        image_id, captions, digest, shot_group, region_count = cells
        return MemoryEntry(image_id, captions, self.keys[row], self.regions[row, :region_count], digest, shot_group)

    def copy_to(self, folder: Path) -> None:
        for source, content in zip(self._paths, (self.keys, self.regions, self._table_bytes), strict=True):
            if (folder / source.name).exists():
                continue
            with atomic_path(folder / source.name) as partial:
                try:
                    os.link(source.resolve(), partial)
                except OSError:  # another drive, or the source has been deleted since it was opened
                    content.tofile(partial) if content is self._table_bytes else np.save(partial, content)
