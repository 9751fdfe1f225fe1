"""Captions without photos as entries of a memory."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ...errors import DataError, SettingError
from ...memory.editing import entries_named
from ...memory.memory import NeighbourMemory
from ...memory.segment import MemoryEntry
from ...photos.extractor import RegionExtractor
from ...photos.text_tower import TextTower
from .bridge import Bridge
from .reading import Groups

logger = logging.getLogger(__name__)
_BATCH = 2048


def text_tower_for(extractor: RegionExtractor, metric: str) -> TextTower:
    """Refuses features and metrics with which captions without photos can't work."""
    if metric == "l2":
        raise SettingError("Captions without photos have no regions for the l2 metric to compare. Use cosine or csls.")
    return TextTower(extractor)


def with_text(memory: NeighbourMemory, text: Groups, bridge: Bridge, folder: Path) -> NeighbourMemory:
    """`memory` and the scenes of `text` that it doesn't hold yet."""
    held = entries_named(memory, list(text))
    new = tqdm([name for name in text if name not in held], "Placing captions", unit="scene", delay=2)
    words = {name: known for name in new if (known := bridge.known_words(text[name]))}
    if unplaced := len(text) - len(held) - len(words):
        if unplaced == len(text):
            raise DataError("None of the captions without photos holds a word.")
        logger.warning("%d captions without photos are left out, since none of their words is frequent.", unplaced)
    names, no_regions = list(words), np.zeros((0, memory.extractor.spec.width), np.float16)

    def entries() -> Iterator[MemoryEntry]:
        for batch in (names[start : start + _BATCH] for start in range(0, len(names), _BATCH)):
            for name, key in zip(batch, bridge.keys([words[name] for name in batch]), strict=True):
                yield MemoryEntry(name, text[name], key, no_regions)

    return memory.extended(entries(), len(names), folder, with_photos=False)
