"""A run's captions without photos: how they are placed, how much of each step they make up, and their batches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..data.collator import Collator
from ..data.extraction import CachedSplit
from ..data.text.bridge import MOST_PHOTOS, Bridge
from ..data.text.reading import Groups
from ..memory.memory import Identity
from ..photos.text_tower import TextTower

# The photos are the only examples with regions, and with keys that are real.
_MOST_TEXT = 0.85


class RunText:
    """`per_image` says how many of these captions a step has for each of its photos."""

    def __init__(self, groups: Groups, tower: TextTower, split: CachedSplit, args: Any) -> None:
        references = split.table["captions"][:]
        rows = np.linspace(0, len(split) - 1, min(len(split), MOST_PHOTOS)).round().astype(int).tolist()
        photos = [(split.regions(row)[0].copy(), references[row]) for row in rows]
        # SCST learns once from a photo, however many captions it has.
        per_photo = min(args.captions_per_image, args.typical_captions or math.inf) if args.objective == "xe" else 1
        with_photos = sum(min(len(captions), per_photo) for captions in references)
        without = sum(map(len, groups.values())) if args.objective == "xe" else 0
        share = min(without / (without + with_photos), _MOST_TEXT) if args.text_share is None else args.text_share
        self.per_image = share / (1 - share) * with_photos / len(split)
        self.groups, self.bridge = groups, Bridge(photos, groups.values(), tower, args.cache_dir)

    def learned_captions(self) -> Iterator[str]:
        return (text for captions in self.groups.values() for text in captions if self.per_image)


class TextCollator:
    """A row is one of the captions that `learned` numbers for each scene. Its image has only a pooled output."""

    def __init__(self, text: Groups, learned: Sequence[Sequence[int]], bridge: Bridge, photos: Collator) -> None:
        self._names, self._scenes, self._bridge, self._photos = list(text), list(text.values()), bridge, photos
        self._rows = np.array([(scene, caption) for scene, own in enumerate(learned) for caption in own])

    def __len__(self) -> int:
        return len(self._rows)

    def lessons(self, rows: Sequence[int]) -> list[tuple[list[str], int]]:
        """Each row's scene, and the number of its caption."""
        return [(self._scenes[scene], caption) for scene, caption in self._rows[rows].tolist()]

    def images(self, rows: Sequence[int], rng: np.random.Generator) -> dict[str, Any]:
        model, keys = self._photos.model, self._bridge.training_keys(self.lessons(rows), rng)
        inputs: dict[str, Any] = {"regions": torch.from_numpy(keys)[:, None]}
        if model.memory is not None and model.config.reads_neighbours:
            own = [Identity(self._names[scene]) for scene in self._rows[rows, 0].tolist()]
            inputs |= self._photos.neighbours(model.memory.search(keys, self._photos.candidates, own)[0], rng)
        return inputs
