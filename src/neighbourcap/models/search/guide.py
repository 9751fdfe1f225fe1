"""What a guide may do to a search, and what it is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor
from transformers import LogitsProcessor

from ...checking.sight import Sight
from ...errors import SettingError
from ...memory.retriever import Retrieved
from ...text.caption_encoder import CaptionEncoder
from ...text.tokenizers import SpecialTokens


@dataclass
class Request:
    """One call of `generate`."""

    options: dict[str, Any]  # those of all guides
    prompts: Tensor  # (images, tokens)
    special: SpecialTokens
    encoder: CaptionEncoder | None  # None for a model that has no tokenizer yet
    retrieved: Callable[[], list[Retrieved] | None]  # searches on its first call
    steering: list[dict[str, int]] | None  # per image, 1 for a wanted word and -1 for an unwanted one
    sights: Sequence[Sight] = ()  # empty without the check of words

    @property
    def text(self) -> CaptionEncoder:
        if self.encoder is None:
            raise SettingError("Limits on a caption's text need a model with a tokenizer.")
        return self.encoder


class Guide(LogitsProcessor):
    """Lives for one search, and overrides the steps that it has a say in. Each image has consecutive rows."""

    options: ClassVar[dict[str, Any]] = {}  # its keywords of `generate`; a default of None asks the model's config
    is_belief = False  # whether it changes how likely a token is, and so the confidence, and not what is allowed
    least_beams = 1  # above 1, it gets all finished beams to `choose` from

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        """None if it has nothing to do."""
        raise NotImplementedError

    def longest(self, tokens: int) -> int:
        """The most tokens that a caption may need, if it needs `tokens` without this guide."""
        return tokens

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """The scores (rows, vocabulary) of the token after `input_ids`."""
        return scores

    def choose(self, image: int, texts: list[str], scores: np.ndarray, order: list[int]) -> list[int]:
        """The order of one image's finished beams, the best first."""
        return order

    def revise(self, image: int, drafts: list[str], allows: Callable[[str], bool]) -> list[str]:
        """Better captions than one image's drafts, the best first. `allows` asks all guides."""
        return drafts

    def allows(self, image: int, text: str) -> bool:
        """Whether a revised caption keeps to its rules, which the search never applied to it."""
        return True

    def kept_tokens(self, ids: list[int], following: Callable[[], int]) -> int:
        """How many of a caption's tokens stay. `following` gives the one that comes after them."""
        return len(ids)
