"""A batch's neighbours: as tensors for a refiner, and as entries for decoding and for the user."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ..memory.memory import NO_NEIGHBOUR, NeighbourMemory
from ..memory.segment import MemoryEntry
from ..text.caption_encoder import CaptionEncoder, pad_ids
from .configuration_base import CaptionConfig

RECALLED_ENTRIES = 9


@dataclass
class Recalled:
    """One image's nearest entries."""

    memory: NeighbourMemory
    entries: list[MemoryEntry]
    distances: np.ndarray  # in the memory's metric
    closeness: np.ndarray  # see `NeighbourScale`

    @property
    def familiarity(self) -> float:
        return float(self.memory.familiarity(self.distances.min())) if self.entries else 0.0


@dataclass
class Neighbours:
    """A missing neighbour has no real region, and a missing caption holds only padding."""

    regions: Tensor  # (batch, neighbours, regions, width)
    region_mask: Tensor  # (batch, neighbours, regions)
    caption_ids: Tensor  # (batch, neighbours, captions, tokens)
    distances: Tensor  # (batch, neighbours)
    # Where they came from. These may be more than a refiner reads.
    memory: NeighbourMemory | None = field(default=None, repr=False)
    rows: np.ndarray | None = None
    row_distances: np.ndarray | None = None

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Neighbours":
        names = ("regions", "region_mask", "caption_ids", "distances")
        return replace(self, **{name: getattr(self, name).to(device, non_blocking=non_blocking) for name in names})


def gather_neighbours(
    memory: NeighbourMemory,
    rows: np.ndarray,
    distances: np.ndarray,
    encoder: CaptionEncoder,
    config: CaptionConfig,
    rng: np.random.Generator | None = None,
) -> Neighbours:
    """Read the entries at `rows` (batch, neighbours). With `rng`, captions are drawn; without, the first are taken."""
    per_neighbour, origin = config.captions_per_neighbour, (memory, rows, distances)
    rows, distances = (part[:, : config.num_neighbours * config.reads_neighbours] for part in (rows, distances))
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
        torch.from_numpy(regions.reshape(rows.shape + regions.shape[1:])),
        torch.from_numpy(region_mask.reshape(rows.shape + region_mask.shape[1:])),
        caption_ids.view(*rows.shape, per_neighbour, caption_ids.shape[1]),
        torch.from_numpy(distances),
        *origin,
    )
