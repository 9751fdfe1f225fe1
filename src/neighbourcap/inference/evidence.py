"""Why a caption was written: its neighbours, how sure the model was, and where each word came from and looked."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor

from ..models.captioner import Captioner
from ..models.decoding.neighbour_words import NeighbourWords, neighbour_weights
from ..models.neighbours import Recalled
from ..text.attributes import FUNCTION_WORDS
from ..text.tokenizers import EOS_ID, PAD_ID

UNFAMILIAR_BELOW = 0.01
_OWN_WORD_FROM = math.log(1e-3)  # the model alone would hardly have written a less likely word
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}]+(?:['-]\w+)*", regex.V1)


def describe_neighbours(image: Recalled | None) -> dict[str, Any]:
    """`weight` is an entry's share of what the neighbours together add to the next-word distribution."""
    if image is None:
        return {"neighbours": [], "familiarity": None}
    weights = neighbour_weights(image)
    rows = zip(image.entries, image.distances.tolist(), (weights / (weights.sum() or 1)).tolist(), strict=True)
    neighbours = [
        {"image_id": entry.image_id, "distance": distance, "weight": weight, "captions": list(entry.captions)}
        for entry, distance, weight in rows
    ]
    return {"neighbours": neighbours, "familiarity": image.familiarity}


def describe_captions(
    model: Captioner, encodings: Sequence[Any], ids: Tensor, recalled: list[Recalled] | None, mixes: bool
) -> Iterator[dict[str, Any]]:
    """`confidence`, `copied_words` and `words` for each row of `ids`, which has equally many for each image."""
    # Beam search fills a finished row with the padding or the end token.
    is_real = (ids != PAD_ID) & ((ids == EOS_ID).cumsum(1) - (ids == EOS_ID).long() == 0)
    inputs = {"input_ids": ids, "attention_mask": is_real, "output_attentions": True}
    output = model(encodings=list(encodings), **inputs)
    own = mixed = output.logits[:, :-1].float().log_softmax(-1)
    if recalled and mixes:
        mix = NeighbourWords(recalled, model.caption_encoder, model.device)
        mixed = torch.stack([mix(ids[:, : step + 1], own[:, step]) for step in range(own.shape[1])], dim=1)
    own, mixed = (scores.gather(2, ids[:, 1:, None]).squeeze(2).cpu() for scores in (own, mixed))
    first = model.members[0]
    weights = (output if model is first else first(encodings=[encodings[0]], **inputs)).attentions
    attention = first.region_attention(encodings[0], weights[0]).float().cpu() if weights else None

    per_image = len(ids) // len(encodings[0])
    for row, written in enumerate(is_real[:, 1:].cpu()):
        words, sources = [], _sources(recalled[row // per_image]) if recalled else {}
        for word, steps in _words([model.caption_encoder.pieces[token] for token in ids[row, 1:].tolist()]):
            is_rare = own[row, steps].sum() < _OWN_WORD_FROM and word.lower() not in FUNCTION_WORDS
            looked = None if attention is None else attention[row, steps].mean(0).tolist()
            words.append({"word": word, "attention": looked, "source": sources.get(word.lower()) if is_rare else None})
        yield {
            "confidence": float(mixed[row, written].mean().exp()),
            "copied_words": {word["word"]: word["source"] for word in words if word["source"] is not None},
            "words": words,
        }


def _words(pieces: list[bytes]) -> Iterator[tuple[str, slice]]:
    """Each word, and the tokens that spell it."""
    text, ends = b"".join(pieces).decode(errors="surrogateescape"), np.cumsum([len(piece) for piece in pieces])
    for word in _WORD.finditer(text):
        start, end = (len(text[:at].encode(errors="surrogateescape")) for at in word.span())
        yield word[0], slice(int(np.searchsorted(ends, start, side="right")), int(np.searchsorted(ends, end)) + 1)


def _sources(image: Recalled) -> dict[str, str]:
    """For each word of the neighbours' captions, the closest entry that has it."""
    farthest_first = (image.entries[index] for index in np.argsort(image.closeness))
    return {
        word.lower(): entry.image_id for entry in farthest_first for word in _WORD.findall(" ".join(entry.captions))
    }
