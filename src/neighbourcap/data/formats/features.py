"""Joining precomputed regions to the annotations."""

from collections import Counter
from pathlib import Path

from ...photos.region_files import index_region_files
from ..coco_ids import coco_id
from .records import Entry
from .values import fold


def join_features(entries: list[Entry], features: str | Path) -> None:
    """Give each entry its locator, or the reason why it has none."""
    index = index_region_files(Path(features).expanduser())
    index = {fold(name): locator for name, locator in index.items()} | index
    # One kind of key serves all images: mixed, the id of one could meet the stem of another.
    kinds = zip(*((e.image_id, e.file_name, e.stem, str(coco_id(e.stem))) for e in entries), strict=True)
    found = ([index.get(key) or index.get(fold(key)) for key in keys] for keys in kinds)
    locators = min(found, key=lambda locators: locators.count(None))
    claims = Counter(locators)
    for entry, locator in zip(entries, locators, strict=True):
        if locator is None:
            entry.fault = ("missing features", f"{entry.name} has none in {features}")
        elif claims[locator] > 1:
            entry.fault = ("ambiguous features", f"{entry.name} and another image both match {locator}")
        else:
            entry.features, entry.fault = locator, None
