"""Joining precomputed regions to the annotations."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ...vision.region_files import index_region_files
from ..coco_ids import coco_id
from .records import Entry
from .values import fold

_KEYS: list[Callable[[Entry], str]] = [
    lambda entry: entry.image_id,
    lambda entry: entry.file_name,
    lambda entry: entry.stem,
    lambda entry: str(coco_id(entry.stem)),
]


def join_features(entries: list[Entry], features: str | Path) -> None:
    """Give each entry its locator, or the reason why it has none."""
    index = index_region_files(Path(features).expanduser())
    index = {fold(name): locator for name, locator in index.items()} | index

    def find(name: str) -> str | None:
        return index.get(name) or index.get(fold(name))

    # One kind of key serves all images: mixed, the id of one could meet the stem of another.
    key = max(_KEYS, key=lambda key: sum(find(key(entry)) is not None for entry in entries))
    locators = [find(key(entry)) for entry in entries]
    claims = Counter(locators)
    for entry, locator in zip(entries, locators, strict=True):
        if locator is None:
            entry.fault = ("missing features", f"{entry.name} has none in {features}")
        elif claims[locator] > 1:
            entry.fault = ("ambiguous features", f"{entry.name} and another image both match {key(entry)!r}")
        else:
            entry.features, entry.fault = locator, None
