"""A nudge towards wanted words and away from unwanted ones."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ...text.caption_encoder import CaptionEncoder
from ...text.naming import mentions
from .guide import Guide, Request


class Steering(Guide):
    """A decoder that sees the image learns to ignore a hint that the image doesn't bear out.

    So a wanted word gains `strength` in log-odds until it has been written, and an unwanted one loses as much.
    """

    options: ClassVar[dict[str, Any]] = {"steering_strength": 5.0}

    def __init__(self, steering: Sequence[dict[str, int]], strength: float, encoder: CaptionEncoder) -> None:
        self.unwanted = [[word for word, sign in signs.items() if sign < 0] for signs in steering]
        self.nudges = torch.zeros(len(steering), len(encoder.pieces))
        for image, signs in enumerate(steering):
            for ids, sign in zip(encoder.tokens(list(signs)), signs.values(), strict=True):
                if len(ids) == 1:  # nudging a word's first piece would bring out other words
                    self.nudges[image, ids[0]] = sign * strength

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        steering, strength = request.steering or (), request.options["steering_strength"]
        return cls(steering, strength, request.encoder) if any(steering) and strength and request.encoder else None

    def allows(self, image: int, text: str) -> bool:
        return not any(mentions(text.lower(), word) for word in self.unwanted[image])

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        nudges = self.nudges.to(scores.device).repeat_interleave(len(scores) // len(self.nudges), dim=0)
        is_steered = nudges.any(1, keepdim=True)
        nudges = nudges.scatter(1, input_ids, nudges.gather(1, input_ids).clamp_max(0))
        return torch.where(is_steered, (scores + nudges).log_softmax(1), scores)
