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
    """Each caption is a row, with an image of its own that has only a pooled output."""

    def __init__(self, text: Groups, bridge: Bridge, photos: Collator) -> None:
        self._names, self._scenes, self._bridge, self._photos = list(text), list(text.values()), bridge, photos
        self._starts = np.cumsum([0, *map(len, self._scenes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def batch(self, rows: Sequence[int], rng: np.random.Generator) -> tuple[dict[str, Any], list[list[str]]]:
        """The arguments for the model, and each row's scene."""
        model, scenes = self._photos.model, (np.searchsorted(self._starts, rows, side="right") - 1).tolist()
        lessons = [(self._scenes[scene], row - self._starts[scene]) for scene, row in zip(scenes, rows, strict=True)]
        keys = self._bridge.training_keys(lessons, rng)
        inputs: dict[str, Any] = {"regions": torch.from_numpy(keys)[:, None]}
        if model.memory is not None and model.config.reads_neighbours:
            own = [Identity(self._names[scene]) for scene in scenes]
            inputs |= self._photos.neighbours(model.memory.search(keys, self._photos.candidates, own)[0], rng)
        texts = [captions[learned] for captions, learned in lessons]
        inputs |= model.caption_encoder.targets(texts, model.config.max_caption_tokens)
        return inputs, [captions for captions, _ in lessons]
