"""How far a neighbour is believed, against the model's own judgement."""

import numpy as np
import torch
from torch import Tensor, nn

from ...memory.memory import Identity, NeighbourMemory
from ...memory.segment import MemoryEntry

_SAMPLE = 2000
_DEFAULT_DISTANCE = 0.5
_CLOSEST = 0.05  # a copy of the photo is believed no more than one this close


class NeighbourScale(nn.Module):
    """Measures distances as they were in training, where the model learned what such a neighbour is worth.

    A memory's own distances won't do: they shift with its contents, and say nothing of what the model knows.
    """

    centre: Tensor
    usual_distance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("usual_distance", torch.tensor(_DEFAULT_DISTANCE))

    def fit(self, memory: NeighbourMemory) -> None:
        """Take the centre of the training memory, and the median distance from its entries to their nearest."""
        if len(entries := memory.sample(_SAMPLE)) < 3:
            return
        self.centre.copy_(torch.from_numpy(np.mean([summary_of(memory, entry) for entry in entries], axis=0)))
        keys, identities = zip(*((e.key, Identity(e.image_id, e.digest, e.group)) for e in entries), strict=True)
        nearest = memory.search(np.array(keys), 1, identities)[0][:, 0].tolist()
        distances = [
            self._distances(summary_of(memory, entry), summary_of(memory, memory[row])[None])[0]
            for entry, row in zip(entries, nearest, strict=True)
            if row >= 0
        ]
        self.usual_distance.fill_(max(float(np.median(distances)), 1e-6) if distances else _DEFAULT_DISTANCE)

    def closeness(self, summary: np.ndarray, memory: NeighbourMemory, entries: list[MemoryEntry]) -> np.ndarray:
        """1 for an entry that is as far as a nearest neighbour usually was, 2 for one half as far."""
        others = np.array([summary_of(memory, entry) for entry in entries]).reshape(-1, len(summary))
        return 1 / np.maximum(self._distances(summary, others) / float(self.usual_distance), _CLOSEST)

    def _distances(self, summary: np.ndarray, others: np.ndarray) -> np.ndarray:
        vectors = np.vstack([summary, others]) - self.centre.float().cpu().numpy()
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return 1 - (vectors[1:] * vectors[0]).sum(1)


def summary_of(memory: NeighbourMemory, entry: MemoryEntry) -> np.ndarray:
    """The entry's key under the cosine metric, whichever metric the memory has."""
    return entry.regions[0].astype(np.float32) if memory.extractor.spec.pooled else entry.key
