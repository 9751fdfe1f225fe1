"""Why a caption was written: its neighbours, how sure the model was, and where each word came from and looked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor

from ..checking.sight import Sight
from ..memory.retriever import Retrieved
from ..models.search.neighbour_words import neighbour_weights
from ..models.search.search import Search
from ..text.words import FUNCTION_WORDS

DOUBTFUL_BELOW = 0.5  # a caption is then likelier to have a false word than not
UNFAMILIAR_BELOW = 0.01
_CLOSE_FROM = 0.5  # a neighbour's weight in the vote on the next word, where the model's own is 1
_OWN_WORD_FROM = math.log(1e-3)  # the model alone would hardly have written a less likely word
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}]+(?:['-]\w+)*", regex.V1)


def describe_neighbours(retrieved: Sequence[Retrieved] | None, index: int) -> dict[str, Any]:
    """`weight` is an entry's share of what the neighbours together add to the next-word distribution."""
    if retrieved is None:
        return {"neighbours": [], "familiarity": None}
    weights = neighbour_weights(image := retrieved[index])
    shares, same_id = weights / (weights.sum() or 1), image.same_photo and image.same_photo.image_id
    rows = zip(image.entries, image.distances.tolist(), shares.tolist(), weights.tolist(), strict=True)
    neighbours = [
        {"image_id": entry.image_id, "distance": distance, "weight": share, "captions": list(entry.captions)}
        | {"has_photo": entry.has_photo, "is_close": weight >= _CLOSE_FROM, "is_same_photo": entry.image_id == same_id}
        for entry, distance, share, weight in rows
    ]
    return {"neighbours": neighbours, "familiarity": image.familiarity}


def describe_names(retrieved: Sequence[Retrieved] | None, index: int) -> list[dict[str, Any]]:
    """`photo` is the taught photo that matched best."""
    found = retrieved[index].names if retrieved else ()
    return [{"name": n.name.text, "kind": n.name.kind, "score": round(n.score, 3), "photo": n.photo} for n in found]


def describe_truth(sight: Sight, text: str) -> dict[str, Any]:
    """A word that the check doesn't know has the chance None, and doesn't count towards the confidence."""
    chances: dict[str, float | None] = {}
    for claim, chance in sight.judge(text):  # a colour may be true of one thing and false of another
        chances[claim.text] = chance and min(chance, chances.get(claim.text) or 1.0)
    return {"chances": chances, "confidence": math.prod(chance for chance in chances.values() if chance is not None)}


def doubt_of(result: Mapping[str, Any]) -> str | None:
    """Why a caption can't be trusted. A model without the check of words can only tell that a photo is strange."""
    if (chances := result["chances"]) is None:
        is_strange = result["familiarity"] is not None and result["familiarity"] < UNFAMILIAR_BELOW
        return "this photo is unlike anything in the memory, so the caption may be wrong." if is_strange else None
    if result["confidence"] >= DOUBTFUL_BELOW:
        return None
    return f"the caption may have a false word, most likely “{min(chances, key=lambda word: chances[word] or 1.0)}”."


def describe_captions(search: Search, ids: Tensor, attention: Tensor | None) -> Iterator[dict[str, Any]]:
    """`confidence`, `copied_words` and `words` for each row of `ids`, which has equally many for each image."""
    request, own = search.request, search.logits_of(ids)[:, :-1].float().log_softmax(-1)
    mixed = torch.stack([search.believed(ids[:, : step + 1], own[:, step]) for step in range(own.shape[1])], dim=1)
    own, mixed = (scores.gather(2, ids[:, 1:, None]).squeeze(2).cpu() for scores in (own, mixed))
    retrieved, per_image = request.retrieved(), len(ids) // len(request.prompts)
    for row, written in enumerate(request.special.is_real(ids)[:, 1:].cpu()):
        words, sources = [], _sources(retrieved[row // per_image]) if retrieved else {}
        for word, steps in _words([request.text.pieces[token] for token in ids[row, 1:].tolist()]):
            is_rare = own[row, steps].sum() < _OWN_WORD_FROM and word.lower() not in FUNCTION_WORDS
            looked = None if attention is None else attention[row, steps].float().mean(0).tolist()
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


def _sources(image: Retrieved) -> dict[str, str]:
    """For each word of the neighbours' captions, the closest entry that has it."""
    farthest_first = (image.entries[index] for index in np.argsort(image.closeness))
    return {
        word.lower(): entry.image_id for entry in farthest_first for word in _WORD.findall(" ".join(entry.captions))
    }
