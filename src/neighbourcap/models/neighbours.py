"""A batch's neighbours as tensors, which only a refiner needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..memory.memory import NeighbourMemory
from ..memory.segment import MemoryEntry
from ..text.caption_encoder import CaptionEncoder, pad_ids
from .configuration_base import CaptionConfig


class Neighbours(NamedTuple):
    """A missing neighbour has no real region, and a missing caption holds only padding."""

    regions: Tensor  # (batch, neighbours, regions, width)
    region_mask: Tensor  # (batch, neighbours, regions)
    caption_ids: Tensor  # (batch, neighbours, captions, tokens)


def neighbour_tensors(
    memory: NeighbourMemory,
    entries: Sequence[Sequence[MemoryEntry]],
    encoder: CaptionEncoder,
    config: CaptionConfig,
    rng: np.random.Generator | None = None,
) -> Neighbours:
    """From each image's entries. With `rng`, their captions are drawn; without, the first are taken."""
    slots = (len(entries), config.num_neighbours)
    regions = np.zeros((*slots, memory.num_regions, memory.extractor.spec.width), np.float16)
    region_mask, texts = np.zeros(regions.shape[:3], bool), np.full((*slots, config.captions_per_neighbour), "", object)
    for image, nearest in enumerate(entries):
        for rank, entry in enumerate(nearest[: config.num_neighbours]):
            own = entry.regions if entry.has_photo else entry.key[None]  # such a key stands for a pooled output
            regions[image, rank, : len(own)], region_mask[image, rank, : len(own)] = own, True
            order = range(len(entry.captions)) if rng is None else rng.permutation(len(entry.captions))
            for place, index in enumerate(order[: config.captions_per_neighbour]):
                texts[image, rank, place] = entry.captions[index]
    tokens = [ids[: config.neighbour_caption_tokens] for ids in encoder.tokens(texts.flatten().tolist())]
    caption_ids = pad_ids(tokens, encoder.special.pad)
    return Neighbours(
        torch.from_numpy(regions), torch.from_numpy(region_mask), caption_ids.view(*texts.shape, caption_ids.shape[1])
    )
