"""Teaches a model with open attributes to write the word that it is asked for.

Real captions hardly show that: the decoder knows their nouns already. So in some, a noun becomes a rare one that it
can get only from the attributes.
"""

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..memory.keywords import KeywordIndex
from ..text.articles import article_for
from ..text.words import FUNCTION_WORDS

_SWAPPED, _SECOND_WORD = 0.6, 0.25
_SIMILAR, _NEAREST = 0.6, 40  # how often the new noun is one of those nearest to the old one
_SHOWN = 0.8  # how often the photo's key changes too; else the word is wanted though the photo doesn't show it
_FIRST_NOUN = 3.0  # times as likely as a later one, since it is the subject
_MOST_ADJECTIVES = 2
_ARTICLES = ("a", "an", "the")
_AFTER_A_NOUN = FUNCTION_WORDS | {"", "near", "next", "sits", "stands", "under", "down", "parked", "filled", "over"}
_WORD = re.compile(r"[\w'-]+")


class WordLessons:
    """`share` of the images get a wanted word."""

    def __init__(self, index: KeywordIndex, share: float) -> None:
        self._index, self._share = index, share
        self._directions = index.directions(torch.arange(len(index.words))).float().cpu()
        self._is_thing, self._rare = index.is_thing.tolist(), index.is_unfamiliar_thing.nonzero()[:, 0].cpu()
        self._centre = index.centre.float().cpu()
        self._nearest: dict[int, Tensor] = {}

    def vary(
        self, regions: Tensor, captions: list[list[str]], rng: np.random.Generator
    ) -> tuple[dict[str, Any], list[list[str]]]:
        """`regions` and `attributes` for the model, and each image's captions as they then read."""
        regions, varied, wanted = regions.clone(), list(captions), [list[str]() for _ in captions]
        for image in np.flatnonzero(rng.random(len(captions)) < self._share).tolist():
            words = words_of(captions[image][rng.integers(len(captions[image]))])
            nouns = self._nouns(words)
            if nouns and len(self._rare) and rng.random() < _SWAPPED:
                odds = np.array([_FIRST_NOUN] + [1.0] * (len(nouns) - 1))
                old = nouns[rng.choice(len(nouns), p=odds / odds.sum())]
                new = self._stand_in(old, rng)
                wanted[image] = [self._index.words[new]]
                varied[image] = [swapped(text, self._index.words[old], wanted[image][0]) for text in captions[image]]
                if rng.random() < _SHOWN:
                    regions[image, 0] = self._showing(regions[image, 0].float(), old, new)
            elif telling := [word for word in dict.fromkeys(words[1:]) if word not in FUNCTION_WORDS]:
                wanted[image] = rng.permutation(telling)[: 1 + (rng.random() < _SECOND_WORD)].tolist()
        return {"regions": regions, "attributes": wanted}, varied

    def _nouns(self, words: list[str]) -> list[int]:
        """The listed things that have an article and aren't part of a compound."""
        nouns, earlier_end = [], 0
        for row, start, end in self._index.terms_in(words):
            before, after = words[max(earlier_end, start - _MOST_ADJECTIVES - 1) : start], "".join(words[end : end + 1])
            opening = next((word for word in reversed(before) if word in FUNCTION_WORDS), None)
            if self._is_thing[row] and opening in _ARTICLES and (after in _AFTER_A_NOUN or after.endswith("ing")):
                nouns.append(row)
            earlier_end = end
        return nouns

    def _stand_in(self, old: int, rng: np.random.Generator) -> int:
        if old not in self._nearest:
            likeness = (self._directions @ self._directions[old])[self._rare]
            self._nearest[old] = self._rare[likeness.topk(min(_NEAREST, len(likeness))).indices]
        choices = self._nearest[old] if rng.random() < _SIMILAR else self._rare
        return int(choices[rng.integers(len(choices))])

    def _showing(self, pooled: Tensor, old: int, new: int) -> Tensor:
        """The pooled output, leaning as far towards the new word as it did towards the old one."""
        lean = ((pooled - pooled.norm() * self._centre) @ self._directions[old]).clamp_min(0)
        return pooled + lean * (self._directions[new] - self._directions[old])


def words_of(caption: str) -> list[str]:
    return _WORD.findall(caption.lower())


def holds(caption: str, wanted: list[str]) -> bool:
    """Whether it has these words as the model would copy them: whole, and in lower case."""
    return all(re.search(rf"(?<![\w'-]){re.escape(word)}(?![\w-])", caption) for word in wanted)


def swapped(caption: str, old: str, new: str) -> str:
    """`new` in the place of `old`, with the article and the verb that it needs."""
    article = article_for(new)

    def phrase(found: re.Match[str]) -> str:
        first, between, verb = found["article"] or "", found["between"] or "", found["verb"] or ""
        if first.lower() in ("a ", "an ") and (article == "some" or not between):
            first = f"{article.capitalize() if first[0].isupper() else article} "
        return first + between + new + (" are" if verb and article == "some" else verb)

    adjectives = rf"(?P<between>(?:(?!(?:{'|'.join(sorted(FUNCTION_WORDS))}) )[\w-]+ ){{0,{_MOST_ADJECTIVES}}}?)"
    pattern = rf"\b(?:(?P<article>an? ){adjectives})?{re.escape(old)}(?![\w-])(?P<verb> is\b)?"
    return re.sub(pattern, phrase, caption, flags=re.IGNORECASE)
