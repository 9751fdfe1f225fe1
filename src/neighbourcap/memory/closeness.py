"""How far a neighbour is believed, against the model's own judgement."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from .memory import NO_NEIGHBOUR, Identity, NeighbourMemory
from .search import to_vectors
from .segment import MemoryEntry

_SAMPLE = 10_000
_TOPICS, _ENTRIES_PER_TOPIC, _ROUNDS = 256, 10, 10
_HELD_OUT_EVERY = 6
# Beyond this closeness all neighbours are believed, and small differences among them shouldn't silence the others.
_KNEE, _SLOPE = 4.0, 0.25
_CLOSEST = 200.0
# Another precision of the backbone leaves a photo at 50 or more, and another shot of the same scene is below 10.
SAME_PHOTO = 25.0
_ROUNDING = 1e-6
_USUAL: WeakKeyDictionary[NeighbourMemory, dict[float, float]] = WeakKeyDictionary()


class NeighbourScale(nn.Module):
    """Compares a neighbour's distance with that of the nearest training photo, which it estimates from their topics.

    A memory's own distances won't do: they shift with its contents, and say nothing of what the model knows.
    """

    centre: Tensor
    topics: Tensor  # unit vectors; unused rows are zero
    ratio: Tensor  # of the distance to the nearest training photo and that to the nearest topic

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("topics", torch.zeros(_TOPICS, width))
        self.register_buffer("ratio", torch.tensor(0.5))

    def fit(self, memory: NeighbourMemory) -> None:
        if len(entries := memory.photos.sample(_SAMPLE)) < 3:
            return
        summaries = _summaries(memory, entries)
        self.centre.copy_(torch.from_numpy(summaries.mean(0)))
        vectors = self.vectors(summaries)
        topics = _cluster(np.delete(vectors, np.s_[::_HELD_OUT_EVERY], axis=0))
        self.topics.zero_()[: len(topics)] = torch.from_numpy(topics)

        held_out, vectors = entries[::_HELD_OUT_EVERY], vectors[::_HELD_OUT_EVERY]
        identities = [Identity(entry.image_id, entry.digest, entry.group) for entry in held_out]
        rows = memory.search(np.array([entry.key for entry in held_out]), 1, identities)[0][:, 0]
        if (found := rows != NO_NEIGHBOUR).any():
            nearest = self.vectors(_summaries(memory, [memory[row] for row in rows[found].tolist()]))
            to_topic = 1 - (vectors[found] @ topics.T).max(1)
            to_photo = 1 - (vectors[found] * nearest).sum(1)
            self.ratio.fill_(float(np.median(to_photo / np.maximum(to_topic, 1e-6))))

    def ratios(self, summary: np.ndarray, memory: NeighbourMemory, entries: list[MemoryEntry]) -> np.ndarray:
        """1 for an entry that is as far as the nearest training photo, 2 for one half as far."""
        (query,) = self.vectors(summary[None])
        to_topic = 1 - (self.topics @ torch.from_numpy(query).to(self.topics)).max()
        to_training = max(float(self.ratio * to_topic), _CLOSEST * _ROUNDING)
        distances = 1 - (self.vectors(_summaries(memory, entries)) * query).sum(1)
        return to_training / np.maximum(distances, _ROUNDING)

    def usual_closeness(self, memory: NeighbourMemory) -> float:
        """Of the memory's photos to their nearest entries. It is below 1 if the model has seen more than that holds."""
        known, scale = _USUAL.setdefault(memory, {}), float(self.ratio)
        if scale not in known:
            pairs = memory.nearest_pairs
            ratios = [self.ratios(_summaries(memory, [own])[0], memory, [other]) for own, other, _ in pairs]
            known[scale] = min(1.0, float(np.median(ratios or 1.0)))
        return known[scale]

    @staticmethod
    def closeness(ratios: np.ndarray) -> np.ndarray:
        """How far an entry is believed. It follows the ratio at first, and then levels off."""
        return np.minimum(ratios, _KNEE * (np.minimum(ratios, _CLOSEST) / _KNEE) ** _SLOPE)

    def vectors(self, summaries: np.ndarray) -> np.ndarray:
        return to_vectors(summaries, self.centre.float().cpu().numpy(), "cosine")


def _summaries(memory: NeighbourMemory, entries: list[MemoryEntry]) -> np.ndarray:
    """The entries' keys under the cosine metric, whichever metric the memory has."""
    spec = memory.extractor.spec
    summaries = [entry.regions[0] if spec.pooled and entry.has_photo else entry.key for entry in entries]
    return np.array(summaries, np.float32).reshape(-1, spec.width)


def _cluster(vectors: np.ndarray) -> np.ndarray:
    """Spherical k-means. FAISS has one, but isn't there on every platform."""
    count = min(_TOPICS, max(1, len(vectors) // _ENTRIES_PER_TOPIC))
    topics = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
    for _ in range(_ROUNDS):
        sums = np.zeros_like(topics)
        np.add.at(sums, (vectors @ topics.T).argmax(1), vectors)
        topics = to_vectors(sums, 0.0, "cosine")
    return topics
