"""A run's captions without photos: how they are placed, and how much of each step they make up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.extraction import CachedSplit
from ..data.text.bridge import MOST_PHOTOS, Bridge
from ..data.text.reading import Groups
from ..photos.text_tower import TextTower

# The photos are the only examples with regions, and with keys that are real.
_MOST_TEXT = 0.85


@dataclass(frozen=True)
class RunText:
    groups: Groups
    bridge: Bridge
    per_image: float  # how many of these captions a step has for each of its photos

    @classmethod
    def of(cls, groups: Groups, tower: TextTower, split: CachedSplit, args: Any) -> "RunText":
        references = split.table["captions"][:]
        rows = np.linspace(0, len(split) - 1, min(len(split), MOST_PHOTOS)).round().astype(int).tolist()
        photos = [(split.regions(row)[0].copy(), references[row]) for row in rows]
        # SCST learns once from a photo, however many captions it has.
        per_photo = min(args.captions_per_image, args.typical_captions or math.inf) if args.objective == "xe" else 1
        with_photos = sum(min(len(captions), per_photo) for captions in references)
        without = sum(map(len, groups.values())) if args.objective == "xe" else 0
        share = min(without / (without + with_photos), _MOST_TEXT) if args.text_share is None else args.text_share
        per_image = share / (1 - share) * with_photos / len(split)
        return cls(groups, Bridge(photos, groups.values(), tower, args.cache_dir), per_image)

    def learned_captions(self) -> Iterator[str]:
        return (text for captions in self.groups.values() for text in captions if self.per_image)
