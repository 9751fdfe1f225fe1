"""Keeps the search away from words that the photo doesn't show, and makes the best true caption of what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ...checking.choosing import best_captions
from ...checking.lexicon import Lexicon, plural_of
from ...checking.sight import Sight
from ...text.caption_encoder import CaptionEncoder
from .guide import Guide, Request

# A word whose chance is half of `FREE_FROM` becomes 2 ** `AVOIDANCE` times less likely.
AVOIDANCE, FREE_FROM = 3.0, 0.7


@lru_cache(maxsize=4)
def _spellings(encoder: CaptionEncoder, lexicon: Lexicon) -> tuple[Tensor, Tensor]:
    """Pairs of a token that is a word, and a term that it can spell or help to: "dog" for "dog" and for "hot dog"."""
    words = {token: piece.decode(errors="replace").lower() for token, piece in enumerate(encoder.pieces)}
    claims = {token: lexicon.claims(word) for token, word in words.items() if word.startswith(" ")}
    pairs = {(token, own[0].row) for token, own in claims.items() if own and own[0].row is not None}
    tokens, terms = {token for token, _ in pairs}, [*lexicon.rows, *(plural_of(t) for t in lexicon.rows if " " in t)]
    for term, ids in zip(terms, encoder.tokens(terms), strict=True):
        pairs |= {(token, row) for token in tokens.intersection(ids) if (row := lexicon.row_of(term)) is not None}
    return torch.tensor(sorted(pairs), dtype=torch.long).view(-1, 2).unbind(1)  # type: ignore[return-value]


class CheckedWords(Guide):
    """What the user asked for stays: a caption's given beginning, wanted words, and what was taught."""

    options: ClassVar[dict[str, Any]] = {"word_check": None, "borrowed_captions": None}
    least_beams = 3

    def __init__(self, request: Request, sights: Sequence[Sight]) -> None:
        self.request, self.prompts = request, request.text.texts(request.prompts)
        self.sights = [
            replace(sight, granted=sight.granted | dict.fromkeys(sight.words_of(prompt) | sight.asked_for, 1.0))
            for sight, prompt in zip(sights, self.prompts, strict=True)
        ]
        tokens, rows = _spellings(request.text, sights[0].lexicon)
        chances = torch.from_numpy(np.stack([sight.with_granted() for sight in self.sights]))[:, rows]
        best = torch.ones(len(sights), len(request.text.pieces))
        best.scatter_reduce_(1, tokens.expand_as(chances), chances, "amax", include_self=False)
        self.penalties = AVOIDANCE * (best / FREE_FROM).log().clamp_max(0).to(request.prompts.device)

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(request, request.sights) if request.sights else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return (scores.unflatten(0, (len(self.sights), -1)) + self.penalties[:, None]).flatten(0, 1)

    def revise(self, image: int, drafts: list[str], allows: Callable[[str], bool]) -> list[str]:
        sight, prompt = self.sights[image], self.prompts[image]
        if sight.is_taught:
            return drafts
        needed = sight.asked_for & sight.words_of(drafts[0])
        is_led = bool(prompt or needed or sight.has_lenders)  # other captions would undo what the first one was led to

        def fits(text: str) -> bool:
            return text.startswith(prompt) and (not needed or needed <= sight.words_of(text)) and allows(text)

        if sight.blank and not is_led and fits(sight.blank):
            return [sight.blank, *drafts]
        borrows = bool(self.request.options["borrowed_captions"]) and not is_led
        return best_captions(drafts[:1] if is_led else drafts, sight, borrows, fits)
