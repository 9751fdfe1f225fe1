"""The direct path from the memory to the caption: the neighbours' n-grams join the next-word distribution."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ...memory.retriever import Retrieved
from ...text.caption_encoder import CaptionEncoder
from ...text.words import word_ends
from .guide import Guide, Request

# A neighbour of closeness 1, against 1 for the model, and how fast that grows. Tuned on UCM validation.
WEIGHT, POWER = 0.0004, 8.0
# By how many of the caption's last tokens agree with those before a neighbour's token.
BY_MATCH = (0.0, 0.1, 0.4, 1.0, 2.0)
# What an entry does with a word that no other has: it makes a known word likelier, and offers an unknown one.
LONE_WEIGHT, MOST_FAVOUR, MOST_OFFER = 0.002, 3.0, 100.0
OFFER_BY_MATCH = (0.0, 0.0, 0.0, 1.0, 2.0)
_CONTEXT = len(BY_MATCH) - 1
_VOTES_FROM = 1.0  # in closeness; the votes of farther entries would cost time and change next to nothing
_NO_TOKEN, _NEGLIGIBLE = -1, 0.01


class Votes(NamedTuple):
    """One for each token of each caption. The last two have a column for each length of the match."""

    contexts: Tensor
    tokens: Tensor
    added: Tensor  # to the token's probability
    favour: Tensor  # times the token's probability, added to it


class NeighbourWords(Guide):
    """Every token of a neighbour's caption votes for itself wherever the caption so far ends as it was preceded.

    What several close entries say overrules the model. What only one says may be true of its own photo alone.
    """

    options: ClassVar[dict[str, Any]] = {"neighbour_words": None}
    is_belief = True

    def __init__(self, retrieved: Sequence[Retrieved], encoder: CaptionEncoder, device: torch.device) -> None:
        parts = zip(*(votes_of(image, encoder) for image in retrieved), strict=True)
        self.votes = Votes(*(pad_sequence(list(part), batch_first=True).to(device) for part in parts))
        self.pad = encoder.special.pad

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        retrieved = request.options["neighbour_words"] and request.retrieved()
        return cls(retrieved, request.text, request.prompts.device) if retrieved else None

    def longest(self, tokens: int) -> int:
        return 2 * tokens  # words that the model never saw are spelled in pieces

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        contexts, tokens = self.votes.contexts, self.votes.tokens
        recent = F.pad(input_ids, (_CONTEXT, 0), value=self.pad)[:, -_CONTEXT:].unflatten(0, (len(tokens), -1))
        agrees = recent[:, :, None, -1] == contexts[:, None, :, -1]  # (images, beams, votes)
        matched = agrees.long()
        for back in range(2, _CONTEXT + 1):
            agrees = agrees & (recent[:, :, None, -back] == contexts[:, None, :, -back])
            matched += agrees
        added, favour = (by_match.gather(2, matched.mT).mT.flatten(0, 1) for by_match in self.votes[2:])
        tokens, own = tokens[:, None].expand_as(matched).flatten(0, 1), scores.float().softmax(1)
        mixed = own.scatter_add(1, tokens, added + favour * own.gather(1, tokens))
        mixed = mixed.masked_fill(scores.isneginf(), 0)  # what was ruled out stays so
        return (mixed / mixed.sum(1, keepdim=True).clamp_min(1e-30)).log()


def neighbour_weights(image: Retrieved) -> np.ndarray:
    return WEIGHT * image.closeness**POWER


def votes_of(image: Retrieved, encoder: CaptionEncoder) -> Votes:
    pad, start, end, _ = encoder.special
    stream, places, owners = [_NO_TOKEN], list[int](), list[int]()
    is_offered, lone = list[bool](), LONE_WEIGHT * image.distinctness**POWER
    for owner, entry in enumerate(image.entries):
        for ids in encoder.tokens(entry.captions) if image.closeness[owner] > _VOTES_FROM else ():
            # Padded as the caption so far is, so that a match back to the start counts as a long one.
            stream += [pad] * (_CONTEXT - 1) + [start]
            places += range(len(stream), len(stream) + len(ids) + 1)
            owners += [owner] * (len(ids) + 1)
            stream += [*ids, end]
            is_offered += _offered(ids, encoder) if lone[owner] > _NEGLIGIBLE else [False] * (len(ids) + 1)
    at, owner_of = np.array(places, int), np.array(owners, int)
    tokens, share = (
        np.array(stream),
        1 / np.array([len(entry.captions) or 1 for entry in image.entries])[owner_of, None],
    )

    agreed = _agreed_weights(tokens[at], owner_of, neighbour_weights(image))[:, None] * BY_MATCH
    alone, is_known = lone[owner_of, None], ~np.array(is_offered, bool)[:, None]
    offered = np.minimum(alone, MOST_OFFER) * OFFER_BY_MATCH
    favour = np.minimum(alone * BY_MATCH, MOST_FAVOUR) * is_known
    added = np.maximum(agreed, offered * ~is_known)
    indices = (torch.from_numpy(tokens[places]) for places in (at[:, None] + np.arange(-_CONTEXT, 0), at))
    return Votes(*indices, *(torch.from_numpy(share * weights).float() for weights in (added, favour)))


def _offered(ids: list[int], encoder: CaptionEncoder) -> list[bool]:
    """For each token and the end token: whether the model can't judge it, as it is a piece of an unknown word."""
    pieces = [encoder.pieces[token] for token in ids]
    edges = {end for end in word_ends(pieces) if not end or pieces[end - 1] != b" "} | {len(ids)}
    return [not {place, place + 1} <= edges for place in range(len(ids))] + [False]


def _agreed_weights(tokens: np.ndarray, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each vote's weight: that of its entry, but no more than that of the best other entry with this token."""
    distinct, columns = np.unique(tokens, return_inverse=True)
    held = np.zeros((len(weights) + 2, len(distinct)))
    held[owners, columns] = weights[owners]
    return np.minimum(weights[owners], np.sort(held, axis=0)[-2, columns])
