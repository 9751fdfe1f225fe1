"""Limits on a caption's text. They look at its bytes, since a rare word can be spelled with tokens in many ways."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ...errors import SettingError
from ...text.normalising import tidy_caption
from ...text.tokenizers import EOS_ID

_FEWEST_CHARACTERS = 10
_ENDINGS = {mark.encode() for mark in ".!?。"}
_CLOSING_CHARACTERS, _CLOSING_ODDS = 20, 3.0


class NeverWrite(LogitsProcessor):
    def __init__(self, token_ids: list[int]) -> None:
        self.token_ids = token_ids

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return scores.index_fill(1, torch.tensor(self.token_ids, device=scores.device), -torch.inf)


class BannedWords(LogitsProcessor):
    """Rules out each token that would complete a banned word or phrase, in any case."""

    def __init__(self, words: str | Sequence[str], pieces: Sequence[bytes]) -> None:
        phrases = [tidy_caption(word) for word in (words.split(",") if isinstance(words, str) else words)]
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

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        banned = torch.zeros(scores.shape, dtype=torch.bool)
        banned[:, self.whole] = True
        for row, ids in enumerate(input_ids.tolist()):
            text = b"".join(self.pieces[token] for token in ids)
            for start, tokens in self.endings.items():
                if tokens and text.endswith(start) and not text[: len(text) - len(start)][-1:].isalnum():
                    banned[row, tokens] = True
        return scores.masked_fill(banned.to(scores.device), -torch.inf)


class MaxCharacters(LogitsProcessor):
    """Rules out each token that wouldn't fit, and near the limit favours an end, so that some beams end in time."""

    def __init__(self, limit: int, pieces: Sequence[bytes], device: torch.device) -> None:
        if not isinstance(limit, int) or limit < _FEWEST_CHARACTERS:
            raise SettingError(f"max_characters must be a whole number of at least {_FEWEST_CHARACTERS}, not {limit}.")
        self.room = limit + 1  # the space before the first word isn't written
        # Half a character counts as one, which is what it becomes if the other half never follows.
        self.lengths = torch.tensor([len(piece.decode(errors="replace")) for piece in pieces], device=device)
        self.ends = torch.tensor([piece in _ENDINGS for piece in pieces], device=device)
        self.has_space = torch.tensor([piece.startswith(b" ") or not piece for piece in pieces], device=device)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        lengths = self.lengths[input_ids]
        first = input_ids.gather(1, (lengths > 0).byte().argmax(1, keepdim=True))
        left = self.room - lengths.sum(1, keepdim=True) - (~self.has_space[first]).long()
        scores = (scores + _CLOSING_ODDS * (self.ends & (left <= _CLOSING_CHARACTERS))).log_softmax(1)
        too_long = self.lengths > left
        too_long[:, EOS_ID] = False
        return scores.masked_fill(too_long, -torch.inf)
