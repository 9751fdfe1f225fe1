"""Holds back a word that the caption has already, as in "a couch and a couch"."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from .guide import Guide, Request


class RepeatedWords(Guide):
    """Unlike transformers' `repetition_penalty`, it spares words such as "a", and the pieces of a rare word."""

    options: ClassVar[dict[str, Any]] = {"repeated_word_penalty": None}

    def __init__(self, penalties: Tensor) -> None:
        self.penalties = penalties

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        penalty = request.options["repeated_word_penalty"]
        return cls(penalty * request.text.is_telling.to(request.prompts.device)) if penalty else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return scores - torch.zeros_like(scores).scatter(1, input_ids, self.penalties[input_ids].to(scores.dtype))
