"""Where a data set has its photos or regions."""

from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image

from ..errors import DataError, ImageError
from ..photos.cache.known_photos import KnownPhotos, PhotoId
from ..photos.images import IMAGE_SUFFIXES
from ..photos.region_files import read_regions
from ..storage import digest_bytes


def _photo_column(dataset: Dataset) -> str | None:
    """The column of the type Image, or else the one that holds photos' paths."""
    found = [name for name, kind in dataset.features.items() if isinstance(kind, Image)]
    if not found and "image" not in dataset.column_names and "features" not in dataset.column_names:
        first_rows = dataset.with_format("arrow")[:100].to_pydict()
        found = [name for name, values in first_rows.items() if name != "image_id" and any(map(_is_path, values))]
    if len(found) > 1 and "image" not in found:
        raise DataError(f"The columns {', '.join(found)} all hold images. Rename the one to read to 'image'.")
    return found[0] if len(found) == 1 else "image" if "image" in dataset.column_names else None


def _is_path(value: object) -> bool:
    return isinstance(value, str) and Path(value).suffix.lower() in IMAGE_SUFFIXES


class ImageSources:
    """A data set's photos or region files, undecoded."""

    def __init__(self, dataset: Dataset, prefers_regions: bool) -> None:
        photos = _photo_column(dataset)
        self.are_regions = "features" in dataset.column_names and (prefers_regions or photos is None)
        if (column := "features" if self.are_regions else photos) is None:
            raise DataError(f"None of the data set's columns holds images or their paths: {dataset.column_names}.")
        self.column, self._values = column, dataset.select_columns([column]).with_format("arrow")

    def _value(self, row: int) -> Any:
        value = self._values[row][self.column][0].as_py()
        return (value.get("bytes") or value.get("path")) if isinstance(value, dict) else value

    def __getitem__(self, row: int) -> Any:
        return read_regions(self._value(row)) if self.are_regions else self._value(row)

    def path(self, row: int) -> str | None:
        """Of a photo that is a file of its own."""
        value = None if self.are_regions else self._value(row)
        return value if isinstance(value, str) else None

    def identify(self, row: int, known: KnownPhotos) -> tuple[PhotoId, int]:
        """What is no file of its own is known by its bytes. The number is that of its regions, where it has some."""
        value = self[row]
        if isinstance(value, np.ndarray):
            digest = digest_bytes(value.tobytes() + str(value.shape).encode())
            return PhotoId(digest, digest), len(value)
        if not isinstance(value, str | bytes):
            raise ImageError(f"Its {self.column} is {value!r:.40}, and neither an image nor a path.")
        if isinstance(value, str):
            return known.identify(Path(value)), 0
        return PhotoId(digest := digest_bytes(value), digest), 0
