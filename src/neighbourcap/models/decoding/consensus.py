"""Choosing among finished captions: the one that agrees most with the neighbours' captions and the other beams."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...memory.memory import NeighbourMemory
from ...metrics.reward import CiderReward
from ...text.caption_encoder import CaptionEncoder
from ..neighbours import Recalled
from .settings import SearchSettings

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


def search_with_consensus(
    search: Callable[..., Any], settings: SearchSettings, recalled: Sequence[Recalled], encoder: CaptionEncoder
) -> Any:
    """Have `search` return every beam, and give back what was asked for in the order of consensus."""
    beams, wanted = settings["num_beams"], settings["num_return_sequences"] or 1
    output = settings.changed(num_return_sequences=beams, return_dict_in_generate=True, output_scores=True).run(search)
    texts, scores = encoder.texts(output.sequences), output.sequences_scores.float().cpu().numpy()
    rows = []
    for start, image in zip(range(0, len(texts), beams), recalled, strict=True):
        own = slice(start, start + beams)
        rows += [start + beam for beam in consensus_order(texts[own], scores[own], image)[:wanted]]
    if not settings["return_dict_in_generate"]:
        return output.sequences[rows]
    parts = {name: output[name][rows] for name in ("sequences", "sequences_scores", "beam_indices")}
    unwanted = {} if settings["output_scores"] else {"scores": None, "sequences_scores": None}
    return type(output)(**{**output, **parts, **unwanted})
