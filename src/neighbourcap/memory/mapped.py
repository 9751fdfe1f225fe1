"""A memory's files are mapped when it opens, and each block is checked when it is first read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from ..errors import StorageError
from ..storage import atomic_path

_BLOCK_BYTES = 2**17
_DIGITS = 8  # of a block's checksum


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except Exception as error:  # the parsers raise nearly anything for damaged bytes
        raise StorageError(f"The memory file {path} is missing, damaged or cut off: {error}") from error


class MappedFile:
    """`checksums` joins those of its blocks. It is None for a file that was stored without them."""

    def __init__(self, path: Path, checksums: str | None) -> None:
        self.path, self.checksums, self._folder = path, checksums, path.parent.resolve()
        with naming_file(path):
            self.content = np.asarray(np.memmap(path, np.uint8, "r"))
        self._blocks = range(-(-len(self.content) // _BLOCK_BYTES))
        self._checked: set[int] = set()

    def _checksum(self, block: int) -> str:
        return xxhash.xxh3_64_hexdigest(self.content[block * _BLOCK_BYTES :][:_BLOCK_BYTES].data)[:_DIGITS]

    def take_checksums(self) -> None:
        """Of a file that is known to be whole."""
        self.checksums = "".join(map(self._checksum, self._blocks))

    def check(self, start: int = 0, size: int | None = None) -> None:
        """`size` bytes from `start`, or all."""
        if self.checksums is None:
            return
        blocks = self._blocks if size is None else range(start // _BLOCK_BYTES, (start + size - 1) // _BLOCK_BYTES + 1)
        for block in blocks:
            if block not in self._checked and not self.checksums.startswith(self._checksum(block), block * _DIGITS):
                raise StorageError(f"The memory file {self.path} is damaged: it doesn't match its checksum.")
            self._checked.add(block)

    def copy_to(self, folder: Path) -> None:
        """Not a link: Windows can't rename or delete any name of a file that is mapped."""
        target = folder / self.path.name
        if not (folder.resolve() == self._folder and target.exists()):
            self.check()
            with atomic_path(target) as partial:
                partial.write_bytes(self.content.data)


class MappedArray(MappedFile):
    """A `.npy` file that gives out only checked rows."""

    def __init__(self, path: Path, checksums: str | None, dtype: str, *shape: int) -> None:
        super().__init__(path, checksums)
        self.shape = shape
        with naming_file(path):
            stored = np.load(path, mmap_mode="r", allow_pickle=False)
            if (stored.dtype, stored.shape) != (dtype, shape):
                raise ValueError(f"it holds {stored.dtype} {stored.shape}, not {np.dtype(dtype)} {shape}")
            self._start, self._row_bytes = stored.offset, stored[0].nbytes
            self._array = self.content[self._start :].view(dtype).reshape(shape)

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(self.shape[0])
            self.check(self._start + first * self._row_bytes, (stop - first) * self._row_bytes)
        else:
            for row in rows.tolist() if isinstance(rows, np.ndarray) else [rows]:
                self.check(self._start + row * self._row_bytes, self._row_bytes)
        values = self._array[rows]
        if self.checksums is None and not np.isfinite(values).all():
            raise StorageError(f"The memory file {self.path} is damaged: it holds a NaN or an infinity.")
        return values
