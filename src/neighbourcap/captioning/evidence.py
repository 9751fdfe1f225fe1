"""Why a caption was written: its neighbours, its names, and how likely each of its words is to be true."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from ..checking.banning import has_banned
from ..checking.fitting import sentences_of
from ..checking.sight import Sight
from ..memory.retriever import Retrieved
from ..models.families import not_offered
from ..models.search.neighbour_words import neighbour_weights
from ..text.kinds import is_known, is_person
from ..text.noun_phrases import noun_phrases
from .people_stage import claimed
from .reader import Reading
from .settings import EVIDENCE, REPORTS, Settings
from .text_stage import Caption
from .writers.base import Draft, Writer

DOUBTFUL_BELOW = 0.5  # a caption is then likelier to have a false word than not
UNFAMILIAR_BELOW = 0.01
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
_CLOSE_FROM = 0.5  # a neighbour's weight in the vote on the next word, where the model's own is 1


def describe(
    readings: Sequence[Reading],
    drafts: Sequence[Sequence[Draft]],
    captions: Sequence[Sequence[Caption]],
    writer: Writer,
    settings: Settings,
) -> Iterator[dict[str, Any]]:
    """The evidence that `settings` ask for, for one caption after the other."""
    asked, texts = settings.evidence, [caption.unnamed for own in captions for caption in own]
    wants_confidence = bool(asked & {"neighbours", "confidence", "words"})
    keys = ["confidence"] * wants_confidence + ["copied_words"] * ("neighbours" in asked)
    keys += ["words"] * ("words" in asked)
    # The writer's own account takes a second pass through its decoder.
    needs_writer = len(keys) > 1 or (keys and not readings[0].sight)
    accounts, described = iter(writer.explain(readings, texts, settings) if needs_writer else ()), []
    for reading, own_drafts, own in zip(readings, drafts, captions, strict=True):
        shared = _allowed(_of_photo(reading, own_drafts[0], asked), settings.banned_words)
        for draft, caption in zip(own_drafts, own, strict=True):
            account = next(accounts, {}) | ({"confidence": 1.0} if "correction" in caption.changes else {})
            result = {key: account.get(key) for key in keys}
            if wants_confidence or "chances" in asked:
                sight = _with_names(reading) if settings.is_english else None  # a German "Hut" isn't a hut
                is_free = (draft.writer or writer.follows_prompts) and "correction" not in caption.changes
                judge = describe_things if is_free else describe_truth
                result |= judge(sight, claimed(caption, reading)) if sight else {"chances": None}
            if "writer" in asked:
                result["writer"] = "a correction" if "correction" in caption.changes else draft.writer or writer.name
            if "places" in asked:
                result["places"] = _places(reading.sight, claimed(caption, reading)) if reading.sight else {}
            if "changes" in asked:
                result |= {"draft": draft.text, "changes": list(caption.changes)}
            described.append(result | shared)
    return iter(described)


def _with_names(reading: Reading) -> Sight | None:
    """The check mustn't take Ginger for a spice."""
    if (sight := reading.sight) is None or not reading.names:
        return sight
    words = sight.words_of(", ".join([*(each.name.text for each in reading.names), "shows"]))
    return replace(sight, granted=sight.granted | dict.fromkeys(words, 1.0))


def _of_photo(reading: Reading, draft: Draft, asked: frozenset[str]) -> dict[str, Any]:
    found, facts = reading.neighbours, dict[str, Any]()
    for name in sorted(asked - EVIDENCE):
        if name in draft.reports:
            facts[name] = draft.reports[name]
        elif reading.keywords is None or name not in REPORTS:
            raise not_offered(f"return_{name}")
        else:
            scored = [{"word": word, "score": score, "attention": None} for word, score in reading.keywords.items()]
            facts[name] = list(reading.keywords) if name == "keywords" else scored
    if "neighbours" in asked:
        facts["neighbours"] = _neighbours(found) if found else []
    if asked & {"neighbours", "familiarity"}:
        facts["familiarity"] = found.familiarity if found else None
    if "names" in asked:  # `photo` is the taught photo that matched best
        facts["names"] = [
            {"name": each.name.text, "kind": each.name.kind, "score": round(each.score, 3), "photo": each.photo}
            for each in reading.names
        ]
    return facts


def _allowed(facts: dict[str, Any], banned: Sequence[str]) -> dict[str, Any]:
    """A banned word is no keyword either, and taught names become keywords."""
    for name, key in (("keywords", None), ("attributes", "word"), ("names", "name")) if banned else ():
        if name in facts:
            facts[name] = [each for each in facts[name] if not has_banned(each[key] if key else each, banned)]
    return facts


def _neighbours(found: Retrieved) -> list[dict[str, Any]]:
    """`weight` is an entry's share of what the neighbours together add to the next-word distribution."""
    weights = neighbour_weights(found)
    shares, same_id = weights / (weights.sum() or 1), found.same_photo and found.same_photo.image_id
    typed = [found.memory[row] for row in found.rows]
    rows = zip(typed, found.distances.tolist(), shares.tolist(), weights.tolist(), strict=True)
    return [
        {"image_id": entry.image_id, "distance": distance, "weight": share, "captions": list(entry.captions)}
        | {"has_photo": entry.has_photo, "is_close": weight >= _CLOSE_FROM, "is_same_photo": entry.image_id == same_id}
        for entry, distance, share, weight in rows
    ]


def describe_truth(sight: Sight, text: str) -> dict[str, Any]:
    """A word that the check doesn't know has the chance None, and doesn't count towards the confidence.

    That is the weakest sentence's, or length alone would make a caption doubtful. Quoted words claim nothing.
    """
    chances, confidence = dict[str, float | None](), 1.0
    for sentence in sentences_of(text):
        judged = sight.judge(_QUOTED.sub('""', sentence))
        for claim, chance in judged:  # a colour may be true of one thing and false of another
            chances[claim.text] = chance and min(chance, chances.get(claim.text) or 1.0)
        own = (chances[word] for word in dict.fromkeys(claim.text for claim, _ in judged))
        confidence = min(confidence, math.prod(chance for chance in own if chance is not None))
    return {"chances": chances, "confidence": confidence}


def describe_things(sight: Sight, text: str) -> dict[str, Any]:
    """As `describe_truth`, for a large model's text. The confidence is that of the least likely thing that it names.

    The check learned from plain captions, and would doubt most true ones for a word such as "perched" or "pattern".
    """
    text = _QUOTED.sub('""', text)
    ends, chances = {phrase.end for phrase in noun_phrases(text)}, dict[str, float | None]()
    for claim, chance in sight.judge(text):
        if claim.end in ends and (is_known(claim.text) or is_person(claim.text)):
            chances[claim.text] = chance
        chances.setdefault(claim.text, None)
    return {"chances": chances, "confidence": min((each for each in chances.values() if each is not None), default=1.0)}


def _places(sight: Sight, text: str) -> dict[str, list[float]]:
    """For each word that the check knows, each cell's share in showing it, row by row."""
    if sight.cells is None:
        return {}
    rows = {claim.text: claim.row for claim in sight.lexicon.claims(text) if claim.row is not None}
    return {word: torch.from_numpy(sight.cells[:, row]).softmax(0).tolist() for word, row in rows.items()}


def doubt_of(result: Mapping[str, Any]) -> str | None:
    """Why a caption can't be trusted. A model without the check of words can only tell that a photo is strange."""
    if (chances := result["chances"]) is None:
        is_strange = result["familiarity"] is not None and result["familiarity"] < UNFAMILIAR_BELOW
        return "this photo is unlike anything in the memory, so the caption may be wrong." if is_strange else None
    if result["confidence"] >= DOUBTFUL_BELOW:
        return None
    return f"the caption may have a false word, most likely “{min(chances, key=lambda word: chances[word] or 1.0)}”."
