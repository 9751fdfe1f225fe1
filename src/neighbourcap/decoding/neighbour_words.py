"""The direct path from the memory to the caption: the neighbours' n-grams join the next-word distribution."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ..retrieval.retriever import Retrieved
from ..text.caption_encoder import CaptionEncoder
from .guide import Guide, Request

# A neighbour of closeness 1, against 1 for the model, and how fast that grows. Tuned on Flickr8k and UCM validation.
WEIGHT, POWER = 0.005, 8.0
# By how many of the caption's last tokens agree with those before a neighbour's token.
BY_MATCH = (0.0, 0.1, 0.4, 1.0, 2.0)
_CONTEXT = len(BY_MATCH) - 1
_NO_TOKEN = -1


class NeighbourWords(Guide):
    """Every token of a neighbour's caption votes for itself wherever the caption so far ends as it was preceded."""

    options: ClassVar[dict[str, Any]] = {"neighbour_words": None}
    is_belief = True

    def __init__(self, retrieved: Sequence[Retrieved], encoder: CaptionEncoder, device: torch.device) -> None:
        parts = zip(*(_votes(image, encoder) for image in retrieved), strict=True)
        self.contexts, self.tokens, self.weights = (pad_sequence(list(p), batch_first=True).to(device) for p in parts)
        self.by_match, self.pad = torch.tensor(BY_MATCH, device=device), encoder.special.pad

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        retrieved = request.options["neighbour_words"] and request.retrieved()
        return cls(retrieved, request.text, request.prompts.device) if retrieved else None

    def longest(self, tokens: int) -> int:
        return 2 * tokens  # words that the model never saw are spelled in pieces

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        recent = F.pad(input_ids, (_CONTEXT, 0), value=self.pad)[:, -_CONTEXT:].unflatten(0, (len(self.tokens), -1))
        agrees = recent[:, :, None, -1] == self.contexts[:, None, :, -1]  # (images, beams, votes)
        matched = agrees.long()
        for back in range(2, _CONTEXT + 1):
            agrees = agrees & (recent[:, :, None, -back] == self.contexts[:, None, :, -back])
            matched += agrees
        votes = self.weights[:, None] * self.by_match[matched]
        tokens = self.tokens[:, None].expand_as(votes)
        mixed = scores.float().softmax(1).scatter_add(1, tokens.flatten(0, 1), votes.flatten(0, 1))
        mixed = mixed.masked_fill(scores.isneginf(), 0)  # what was ruled out stays so
        return (mixed / mixed.sum(1, keepdim=True).clamp_min(1e-30)).log()


def neighbour_weights(image: Retrieved) -> np.ndarray:
    return WEIGHT * image.closeness**POWER


def _votes(image: Retrieved, encoder: CaptionEncoder) -> tuple[Tensor, Tensor, Tensor]:
    """For each token of each caption: the tokens before it, itself, and its weight."""
    pad, start, end, _ = encoder.special
    stream, places, weights = [_NO_TOKEN], list[int](), list[float]()
    for entry, weight in zip(image.entries, neighbour_weights(image).tolist(), strict=True):
        captions = encoder.tokens(entry.captions)
        for ids in captions:
            # Padded as the caption so far is, so that a match back to the start counts as a long one.
            stream += [pad] * (_CONTEXT - 1) + [start]
            places += range(len(stream), len(stream) + len(ids) + 1)
            weights += [weight / len(captions)] * (len(ids) + 1)
            stream += [*ids, end]
    tokens, at = torch.tensor(stream), torch.tensor(places, dtype=torch.long)
    return tokens[at[:, None] + torch.arange(-_CONTEXT, 0)], tokens[at], torch.tensor(weights, dtype=torch.float32)
