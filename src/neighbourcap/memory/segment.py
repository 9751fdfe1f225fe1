"""An immutable block of memory entries: three files that are named after their content."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from ..errors import StorageError
from ..storage import atomic_files, atomic_path

_NAME = re.compile(r"segment-[0-9a-f]{32}")
_SUFFIXES = ("keys.npy", "regions.npy", "entries.parquet")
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


def segment_files(name: object) -> list[str]:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise StorageError(f"The memory's manifest is damaged: {name!r} isn't the name of a segment.")
    return [f"{name}.{suffix}" for suffix in _SUFFIXES]


class Segment:
    def __init__(self, folder: Path, name: str, num_regions: int, width: int) -> None:
        self.name = name
        self._paths = [folder / file for file in segment_files(name)]
        path = self._paths[0]
        try:
            self.keys = np.load(path, allow_pickle=False)
            self.regions = np.load(path := self._paths[1], mmap_mode="r", allow_pickle=False)
            self.table = pq.ParquetFile(path := self._paths[2]).read().select(_SCHEMA.names).cast(_SCHEMA)
        except (OSError, ValueError, EOFError, KeyError, pa.ArrowException) as error:
            raise StorageError(f"The memory file {path} is missing, damaged or cut off: {error}") from error
        if self.keys.shape != (len(self), width) or self.regions.shape != (len(self), num_regions, width):
            raise StorageError(f"The memory in {folder} is damaged: the files of {name} disagree in size.")

    def __len__(self) -> int:
        return self.table.num_rows

    @classmethod
    def write(cls, folder: Path, entries: Iterable[MemoryEntry], count: int, num_regions: int, width: int) -> "Segment":
        """Stream `count` entries to disk, so that their regions are never all in memory."""
        keys, rows, content = np.empty((count, width), np.float32), [], xxhash.xxh3_128()
        header = {"descr": "<f2", "fortran_order": False, "shape": (count, num_regions, width)}
        with atomic_files(folder) as staging:
            with (staging / _SUFFIXES[1]).open("wb") as stream:
                np.lib.format.write_array_header_1_0(stream, header)
                for key, entry in zip(keys, entries, strict=True):
                    key[:] = entry.key
                    padded = np.zeros((num_regions, width), "<f2")
                    padded[: len(entry.regions)] = entry.regions
                    stream.write(padded.tobytes())
                    row = (entry.image_id, list(entry.captions), entry.digest, entry.group, len(entry.regions))
                    rows.append(dict(zip(_SCHEMA.names, row, strict=True)))
                    content.update(key.tobytes() + padded.tobytes() + ascii(row).encode())
            np.save(staging / _SUFFIXES[0], keys)
            pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), staging / _SUFFIXES[2])
            name = f"segment-{content.hexdigest()}"
            for suffix, file in zip(_SUFFIXES, segment_files(name), strict=True):
                (staging / suffix).rename(staging / file)
        return cls(folder, name, num_regions, width)

    def entry(self, row: int) -> MemoryEntry:
        image_id, captions, digest, group, region_count = (column[row].as_py() for column in self.table.columns)
        return MemoryEntry(image_id, captions, self.keys[row], self.regions[row, :region_count], digest, group)

    def copy_to(self, folder: Path) -> None:
        for source, content in zip(self._paths, (self.keys, self.regions, self.table), strict=True):
            if (folder / source.name).exists():
                continue
            with atomic_path(folder / source.name) as partial:
                try:
                    os.link(source.resolve(), partial)
                except OSError:  # another drive, or the source has been deleted since it was opened
                    pq.write_table(content, partial) if isinstance(content, pa.Table) else np.save(partial, content)
