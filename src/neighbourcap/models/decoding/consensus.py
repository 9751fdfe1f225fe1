"""Choosing among finished captions: the one that agrees most with the neighbours' captions and the other beams."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ...memory.memory import NeighbourMemory
from ...metrics.reward import CiderReward
from ..neighbours import Recalled

CONSENSUS_BEAMS = 10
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


def consensus_order(beams: Sequence[str], scores: np.ndarray, image: Recalled) -> list[int]:
    """The beams from the best down. Where the neighbours are far, and so weigh little, the beams decide."""
    if not image.entries:
        return list(range(len(beams)))
    references, weights = list(beams), [1 / len(beams)] * len(beams)
    for entry, closeness in zip(image.entries, image.closeness.tolist(), strict=True):
        references += entry.captions
        weights += [WEIGHT * closeness**POWER / len(entry.captions)] * len(entry.captions)
    agreement = cider_of(image.memory).pairwise(beams, references) @ np.array(weights) / sum(weights)
    return np.argsort(-agreement - LIKELIHOOD * scores, kind="stable").tolist()
