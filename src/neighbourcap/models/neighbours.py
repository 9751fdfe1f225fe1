"""A batch's neighbours as tensors."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from ..memory.memory import NO_NEIGHBOUR, NeighbourMemory
from ..text.caption_encoder import CaptionEncoder, pad_ids
from .configuration_base import CaptionConfig


@dataclass
class Neighbours:
    """A missing neighbour has no real region, and a missing caption holds only padding."""

    regions: Tensor  # (batch, neighbours, regions, width)
    region_mask: Tensor  # (batch, neighbours, regions)
    caption_ids: Tensor  # (batch, neighbours, captions, tokens)
    distances: Tensor  # (batch, neighbours)

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Neighbours":
        return Neighbours(*(getattr(self, part.name).to(device, non_blocking=non_blocking) for part in fields(self)))


def gather_neighbours(
    memory: NeighbourMemory,
    rows: np.ndarray,
    distances: np.ndarray,
    encoder: CaptionEncoder,
    config: CaptionConfig,
    rng: np.random.Generator | None = None,
) -> Neighbours:
    """Read the entries at `rows` (batch, neighbours). With `rng`, captions are drawn; without, the first are taken."""
    per_neighbour = config.captions_per_neighbour
    regions = np.zeros((rows.size, memory.num_regions, memory.extractor.spec.width), np.float16)
    region_mask = np.zeros(regions.shape[:2], bool)
    texts = []
    for slot, row in enumerate(rows.flatten().tolist()):
        captions: list[str] = []
        if row != NO_NEIGHBOUR:
            entry = memory[row]
            regions[slot, : len(entry.regions)], region_mask[slot, : len(entry.regions)] = entry.regions, True
            order = range(len(entry.captions)) if rng is None else rng.permutation(len(entry.captions))
            captions = [entry.captions[index] for index in order[:per_neighbour]]
        texts += captions + [""] * (per_neighbour - len(captions))
    caption_ids = pad_ids([ids[: config.neighbour_caption_tokens] for ids in encoder.tokens(texts)])
    return Neighbours(
        torch.from_numpy(regions).unflatten(0, rows.shape),
        torch.from_numpy(region_mask).unflatten(0, rows.shape),
        caption_ids.view(*rows.shape, per_neighbour, caption_ids.shape[1]),
        torch.from_numpy(distances),
    )
