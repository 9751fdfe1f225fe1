"""Batches of a split, as arguments for a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..memory.memory import NO_NEIGHBOUR
from ..models.captioner import pad_regions
from ..models.modeling_base import CaptionModel
from ..models.neighbours import RECALLED_ENTRIES, gather_neighbours
from .extraction import CachedSplit
from .neighbours import find_neighbours


class Collator:
    """Searches once. In training, `spare_neighbours` further candidates let each step draw its own sample."""

    def __init__(
        self,
        model: CaptionModel,
        split: CachedSplit,
        spare_neighbours: int = 0,
        neighbour_dropout: float = 0.0,
        searches: bool = True,
    ) -> None:
        self.model, self.split, self.neighbour_dropout = model, split, neighbour_dropout
        self._memory, self._pool = model.memory, model.config.num_neighbours + spare_neighbours
        self._recalled = max(model.config.num_neighbours, RECALLED_ENTRIES)
        shape = (len(split), max(self._pool, self._recalled))
        if self._memory is not None and searches:
            self._rows, self._distances = find_neighbours(split, self._memory, shape[1])
        else:
            self._rows, self._distances = (
                np.broadcast_to(NO_NEIGHBOUR, shape),
                np.broadcast_to(np.float32("inf"), shape),
            )

    def references(self, rows: Sequence[int]) -> list[list[str]]:
        return self.split.table[list(rows)]["captions"]

    def images(self, rows: Sequence[int], rng: np.random.Generator | None = None) -> dict[str, Any]:
        """`regions`, `region_mask` and `neighbours`: drawn with `rng`, else the nearest."""
        regions, region_mask = pad_regions([torch.from_numpy(self.split.regions(row)) for row in rows])
        neighbours = None
        if self._memory is not None:
            count = self._recalled if rng is None else self._pool
            found, distances = self._rows[list(rows), :count], self._distances[list(rows), :count]
            if rng is not None:
                rank = np.where(found == NO_NEIGHBOUR, np.inf, rng.random(found.shape))
                chosen = np.sort(np.argsort(rank)[:, : self.model.config.num_neighbours])
                found, distances = np.take_along_axis(found, chosen, 1), np.take_along_axis(distances, chosen, 1)
                dropped = rng.random(len(found)) < self.neighbour_dropout
                found[dropped], distances[dropped] = NO_NEIGHBOUR, np.inf
            neighbours = gather_neighbours(
                self._memory, found, distances, self.model.caption_encoder, self.model.config, rng
            )
        return {"regions": regions, "region_mask": region_mask, "neighbours": neighbours}

    def captions(self, references: list[list[str]], per_image: int, rng: np.random.Generator) -> dict[str, Any]:
        """`input_ids` and `labels`, with equally many rows for each image; those left over have no labels."""
        per_image = min(per_image, max(map(len, references)))
        texts = []
        for captions in references:
            drawn = [captions[index] for index in rng.permutation(len(captions))[:per_image]]
            texts += drawn + [""] * (per_image - len(drawn))
        return self.model.caption_encoder.targets(texts, self.model.config.max_caption_tokens)
