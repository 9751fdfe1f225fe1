"""Training batches of a split, as arguments for a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..memory.memory import NO_NEIGHBOUR
from ..models.images import pad_regions
from ..models.modeling_base import CaptionModel
from ..models.neighbours import neighbour_tensors
from .extraction import CachedSplit
from .neighbours import find_neighbours


class Collator:
    """Searches once, and only for a refiner. `spare_neighbours` further candidates let each step draw its own."""

    def __init__(
        self, model: CaptionModel, split: CachedSplit, spare_neighbours: int = 0, neighbour_dropout: float = 0.0
    ) -> None:
        self.model, self.split, self.neighbour_dropout = model, split, neighbour_dropout
        self.candidates = model.config.num_neighbours + spare_neighbours
        self._memory, self._rows = model.memory, np.broadcast_to(NO_NEIGHBOUR, (len(split), self.candidates))
        if self._memory is not None and model.config.reads_neighbours:
            self._rows = find_neighbours(split, self._memory, self.candidates)[0]

    def references(self, rows: Sequence[int]) -> list[list[str]]:
        return self.split.table[list(rows)]["captions"]

    def images(self, rows: Sequence[int], rng: np.random.Generator) -> dict[str, Any]:
        """`regions`, `region_mask` and, for a refiner, `neighbours`."""
        regions, region_mask = pad_regions([torch.from_numpy(self.split.regions(row)) for row in rows])
        return {"regions": regions, "region_mask": region_mask} | self.neighbours(self._rows[list(rows)], rng)

    def neighbours(self, found: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        """Drawn from the rows of the memory in `found` (images, candidates)."""
        memory, config = self._memory, self.model.config
        if memory is None:
            return {}
        rank = np.where(found == NO_NEIGHBOUR, np.inf, rng.random(found.shape))
        found = np.take_along_axis(found, np.sort(np.argsort(rank)[:, : config.num_neighbours]), 1)
        found[rng.random(len(found)) < self.neighbour_dropout] = NO_NEIGHBOUR
        if not config.reads_neighbours:
            return {}
        entries = [[memory[row] for row in image if row != NO_NEIGHBOUR] for image in found.tolist()]
        return {"neighbours": neighbour_tensors(memory, entries, self.model.caption_encoder, config, rng)}

    def captions(self, references: list[list[str]], per_image: int, rng: np.random.Generator) -> dict[str, Any]:
        """`input_ids` and `labels`, with equally many rows for each image; those left over have no labels."""
        per_image = min(per_image, max(map(len, references)))
        texts = []
        for captions in references:
            drawn = [captions[index] for index in rng.permutation(len(captions))[:per_image]]
            texts += drawn + [""] * (per_image - len(drawn))
        return self.model.caption_encoder.targets(texts, self.model.config.max_caption_tokens)
