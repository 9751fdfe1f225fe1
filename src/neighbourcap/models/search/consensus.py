"""Choosing among finished captions: the one that agrees most with the neighbours' captions and the other beams."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from ...memory.memory import NeighbourMemory
from ...memory.retriever import Retrieved
from ...metrics.reward import CiderReward
from .guide import Guide, Request

# A neighbour of closeness 1, against 1 for all beams, and how fast that grows. Tuned on Flickr8k and UCM validation.
WEIGHT, POWER = 10.0, 4.0
LIKELIHOOD = 0.2  # the worth of a beam's own score, a mean log-probability, against its mean CIDEr-D
_FREQUENCY_SAMPLE = 10_000
_CIDERS: WeakKeyDictionary[NeighbourMemory, CiderReward] = WeakKeyDictionary()


def cider_of(memory: NeighbourMemory) -> CiderReward:
    """CIDEr-D with the memory's own document frequencies."""
    if memory not in _CIDERS:
        _CIDERS[memory] = CiderReward(entry.captions for entry in memory.sample(_FREQUENCY_SAMPLE))
    return _CIDERS[memory]


class Consensus(Guide):
    """Where the neighbours are far, and so weigh little, the beams decide."""

    options: ClassVar[dict[str, Any]] = {"consensus": None}
    least_beams = 10

    def __init__(self, retrieved: Sequence[Retrieved]) -> None:
        self.retrieved = retrieved

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(retrieved) if request.options["consensus"] and (retrieved := request.retrieved()) else None

    def choose(self, image: int, texts: list[str], scores: np.ndarray, order: list[int]) -> list[int]:
        if not (found := self.retrieved[image]).entries:
            return order
        references, weights = list(texts), [1 / len(texts)] * len(texts)
        for entry, closeness in zip(found.entries, found.closeness.tolist(), strict=True):
            references += entry.captions
            weights += [WEIGHT * closeness**POWER / len(entry.captions) for _ in entry.captions]
        agreement = cider_of(found.memory).pairwise(texts, references) @ np.array(weights) / sum(weights)
        return np.argsort(-agreement - LIKELIHOOD * scores, kind="stable").tolist()
