"""Words that no caption may hold. It looks at bytes, since a rare word can be spelled with tokens in many ways."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ...text.naming import mentions
from ...text.normalising import tidy_caption
from .guide import Guide, Request


class BannedWords(Guide):
    """Rules out each token that would complete a banned word or phrase, in any case."""

    options: ClassVar[dict[str, Any]] = {"banned_words": None}

    def __init__(self, words: str | Sequence[str], pieces: Sequence[bytes]) -> None:
        phrases = [tidy_caption(word) for word in (words.split(",") if isinstance(words, str) else words)]
        self.phrases = [text.casefold() for text in phrases if text]
        # `bytes.lower` knows only ASCII.
        cases = (form for text in phrases if text for form in (text, text.lower(), text.upper(), text.title()))
        self.pieces = [piece.lower() for piece in pieces]
        by_piece = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            by_piece[piece].append(token)
        self.whole: list[int] = []  # tokens that hold a space and all of a word
        self.endings: dict[bytes, list[int]] = defaultdict(list)  # a word's beginning, and the tokens that complete it
        for word in {form.encode().lower() for form in cases}:
            self.whole += by_piece[b" " + word]
            for cut in range(len(word)):
                self.endings[word[:cut]] += by_piece[word[cut:]]

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(words, request.text.pieces) if (words := request.options["banned_words"]) else None

    def allows(self, image: int, text: str) -> bool:
        return not any(mentions(text.casefold(), phrase) for phrase in self.phrases)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        banned = torch.zeros(scores.shape, dtype=torch.bool)
        banned[:, self.whole] = True
        for row, ids in enumerate(input_ids.tolist()):
            text = b"".join(self.pieces[token] for token in ids)
            for start, tokens in self.endings.items():
                if tokens and text.endswith(start) and not text[: len(text) - len(start)][-1:].isalnum():
                    banned[row, tokens] = True
        return scores.masked_fill(banned.to(scores.device), -torch.inf)
