"""A limit on a caption's length in characters."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ...checking.fitting import beginnings
from ...errors import SettingError
from ...metrics.caption_stats import dangling_share
from ...text.words import word_ends
from .guide import Guide, Request

_FEWEST_CHARACTERS = 10
_CLOSING_CHARACTERS, _CLOSING_ODDS = 20, 3.0
_OVERRUN_PENALTY = 8.0


class MaxCharacters(Guide):
    """Favours a full stop near the limit. A caption that runs past it is ended, at a cost, and cut back to a word.

    Ruling out the tokens that don't fit would leave the first letters of a word as the best that do.
    """

    options: ClassVar[dict[str, Any]] = {"max_characters": None}

    def __init__(self, request: Request, limit: int) -> None:
        if not isinstance(limit, int) or limit < _FEWEST_CHARACTERS:
            raise SettingError(f"max_characters must be a whole number of at least {_FEWEST_CHARACTERS}, not {limit}.")
        self.limit, self.encoder, self.end = limit, request.text, request.special.end
        self.is_stop = self.encoder.is_stop.to(request.prompts.device)
        self.is_glued = self.encoder.is_glued.to(request.prompts.device)

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return None if (limit := request.options["max_characters"]) is None else cls(request, limit)

    def _text(self, ids: list[int]) -> str:
        return b"".join(self.encoder.pieces[token] for token in ids).decode(errors="ignore").strip()

    def allows(self, image: int, text: str) -> bool:
        return len(text) <= self.limit

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        left = torch.tensor([[self.limit - len(self._text(ids))] for ids in input_ids.tolist()], device=scores.device)
        may_close = (left <= _CLOSING_CHARACTERS) & ~self.is_glued[input_ids[:, -1:]]  # not amid a word's pieces
        scores = (scores + _CLOSING_ODDS * (self.is_stop & may_close)).log_softmax(1)
        ending = torch.full_like(scores[0], -torch.inf)
        ending[self.end] = -_OVERRUN_PENALTY
        return torch.where(left < 0, ending, scores)

    def kept_tokens(self, ids: list[int], following: Callable[[], int]) -> int:
        if len(self._text(ids)) <= self.limit:
            return len(ids)
        ends = word_ends([self.encoder.pieces[token] for token in ids])
        fitting = [count for count in ends if len(self._text(ids[:count])) <= self.limit]
        finished = [count for count in fitting if (text := self._text(ids[:count])) and not dangling_share([text])]
        whole = {each.removesuffix(".") for each in beginnings(self._text(ids))}
        return max([count for count in finished if self._text(ids[:count]) in whole] or finished or fitting)
