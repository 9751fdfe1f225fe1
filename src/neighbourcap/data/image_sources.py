from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image

from ..errors import DataError, ImageError
from ..storage import digest_bytes, digest_file
from ..vision.region_files import read_regions


class ImageSources:
    """A data set's photos or region files, undecoded."""

    def __init__(self, dataset: Dataset) -> None:
        self.column = "features" if "features" in dataset.column_names else "image"
        if missing := {"image_id", self.column} - set(dataset.column_names):
            raise DataError(f"The data set has no column {min(missing)!r}. Read it with neighbourcap.load_captions.")
        self.image_ids = dataset["image_id"]
        self._values = dataset.select_columns([self.column]).with_format(None)
        if isinstance(dataset.features[self.column], Image):
            self._values = self._values.cast_column(self.column, Image(decode=False))

    def __getitem__(self, row: int) -> Any:
        value = self._values[row][self.column]
        return read_regions(value) if self.column == "features" else value

    def path(self, row: int) -> str | None:
        """Of a photo that is a file of its own."""
        value = self._values[row][self.column] if self.column == "image" else None
        return (None if value.get("bytes") else value.get("path")) if isinstance(value, dict) else value

    def digest(self, row: int) -> tuple[str, int]:
        """The digest of its content, and its number of regions where that is known."""
        value = self[row]
        if isinstance(value, np.ndarray):
            return digest_bytes(value.tobytes() + str(value.shape).encode()), len(value)
        if isinstance(value, dict) and value.get("bytes"):
            return digest_bytes(value["bytes"]), 0
        path = value.get("path") if isinstance(value, dict) else value
        try:
            return digest_file(Path(path or "")), 0
        except OSError as error:
            raise ImageError(f"Couldn't read {path}: {error.strerror}.") from error
