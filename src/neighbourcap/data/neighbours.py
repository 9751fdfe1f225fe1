"""Between data sets and a memory: putting images into it, and finding each image's neighbours there."""

from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, DatasetDict, Features, List, Value, concatenate_datasets
from tqdm.auto import tqdm

from ..errors import DataError, SettingError
from ..memory.memory import NO_NEIGHBOUR, NeighbourMemory
from ..photos.cache.feature_cache import CacheDir
from ..photos.cache.known_photos import KnownPhotos
from ..storage import unique_name
from .extraction import CachedSplit, cache_features

_SEARCH_BATCH = 256
_COLUMNS = {
    "neighbour_ids": List(Value("string")),
    "neighbour_distances": List(Value("float32")),
    "neighbour_captions": List(List(Value("string"))),
    "neighbour_has_photo": List(Value("bool")),
}


def remember(memory: NeighbourMemory, split: CachedSplit, folder: Path) -> NeighbourMemory:
    """`memory` and the images of `split` that it doesn't hold yet with these captions."""
    picture_of = KnownPhotos(split.cache.folder.parent).picture_of
    held = {(picture_of(entry.digest) or entry.digest, hash(tuple(entry.captions))) for entry in memory.photos}
    taken = set(memory.image_ids)
    new = {}
    for row, (identity, captions) in enumerate(zip(split.identities(), split.table["captions"], strict=True)):
        if (picture_of(identity.digest) or identity.digest, hash(tuple(captions))) not in held:
            image_id, copy = str(identity.image_id), 1
            while image_id in taken:  # cameras reuse file names, and the earlier entry stays
                image_id = f"{identity.image_id}#{(copy := copy + 1)}"
            taken.add(image_id)
            new[row] = identity._replace(image_id=image_id)
    entries = (memory.entry_of(split.regions(row), split.table[row]["captions"], own) for row, own in new.items())
    return memory.extended(entries, len(new), folder)


def find_neighbours(split: CachedSplit, memory: NeighbourMemory, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the memory and distances, each (images, count). No image finds itself, a copy or its group."""
    rows = np.full((len(split), count), NO_NEIGHBOUR, np.int64)
    distances = np.full((len(split), count), np.inf, np.float32)
    identities = split.identities()
    for start in tqdm(range(0, len(split), _SEARCH_BATCH), "Finding neighbours", unit="batch", delay=3):
        part = slice(start, start + _SEARCH_BATCH)
        keys = np.stack([memory.key_of(split.regions(row)) for row in range(len(split))[part]])
        rows[part], distances[part] = memory.search(keys, count, identities[part])
    return rows, distances


def attach_neighbours(data: Any, memory: NeighbourMemory, num_neighbours: int = 9, cache_dir: CacheDir = None) -> Any:
    """Add `neighbour_ids`, `neighbour_distances`, `neighbour_captions` and `neighbour_has_photo` to a data set.

    The data needs only a column of images or of their paths. The new ones are plain columns, nearest first, and
    shorter where the memory has too few other images.
    """
    if not isinstance(memory, NeighbourMemory):
        raise SettingError(f"`memory` must be a NeighbourMemory, such as a trained model's, not {memory!r}.")
    if num_neighbours < 0:
        raise SettingError(f"num_neighbours must be at least 0, not {num_neighbours}.")
    if isinstance(data, DatasetDict):
        return DatasetDict({name: attach_neighbours(data[name], memory, num_neighbours, cache_dir) for name in data})
    if not isinstance(data, Dataset):
        raise DataError(f"attach_neighbours takes a Dataset or a DatasetDict, not a {type(data).__name__}.")
    split = cache_features(data, memory.extractor, cache_dir)
    rows, distances = find_neighbours(split, memory, num_neighbours)
    data = data.remove_columns([name for name in _COLUMNS if name in data.column_names])
    if len(split) < len(data):
        data = data.select(split.kept_rows)

    def columns(positions: list[int]) -> dict[str, list[Any]]:
        found = [[memory[row] for row in image if row != NO_NEIGHBOUR] for image in rows[positions].tolist()]
        return {
            "neighbour_ids": [[entry.image_id for entry in entries] for entries in found],
            "neighbour_distances": [gaps[np.isfinite(gaps)].tolist() for gaps in distances[positions]],
            "neighbour_captions": [[entry.captions for entry in entries] for entries in found],
            "neighbour_has_photo": [[entry.has_photo for entry in entries] for entries in found],
        }

    added = Dataset.from_dict({"row": range(len(data))}).map(
        columns,
        input_columns="row",
        batched=True,
        remove_columns="row",
        features=Features(_COLUMNS),
        new_fingerprint=unique_name(),  # spares hashing the memory
        desc="Attaching neighbours",
    )
    return concatenate_datasets([data, added], axis=1)
