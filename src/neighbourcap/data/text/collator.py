"""Training batches of captions without photos."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...memory.memory import Identity
from ..collator import Collator
from .bridge import Bridge
from .reading import Groups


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
