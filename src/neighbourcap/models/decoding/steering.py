"""A nudge towards given attributes and away from banned ones."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ...text.caption_encoder import CaptionEncoder

STEERING_STRENGTH = 5.0


class AttributeNudge(LogitsProcessor):
    """A caption LSTM that sees the image learns to ignore an attribute that the image doesn't bear out.

    So a given word gains `strength` in log-odds until it has been written, and a banned one loses as much.
    """

    def __init__(self, steering: Sequence[dict[str, int]], strength: float, encoder: CaptionEncoder) -> None:
        self.nudges = torch.zeros(len(steering), len(encoder.pieces))
        for image, signs in enumerate(steering):
            for ids, sign in zip(encoder.tokens(list(signs)), signs.values(), strict=True):
                if len(ids) == 1:  # nudging a word's first piece would bring out other words
                    self.nudges[image, ids[0]] = sign * strength

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        nudges = self.nudges.to(scores.device).repeat_interleave(len(scores) // len(self.nudges), dim=0)
        is_steered = nudges.any(1, keepdim=True)
        nudges = nudges.scatter(1, input_ids, nudges.gather(1, input_ids).clamp_max(0))
        return torch.where(is_steered, (scores + nudges).log_softmax(1), scores)
