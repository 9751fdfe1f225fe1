"""Lets `generate` write the caption that a photo in the memory was taught last, within the search's limits."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from .guide import Guide, Request

_LEFT_TO_OTHERS = 1e-6  # so that further beams, and a caption that a limit rules out, have somewhere to go


class TaughtCaption(Guide):
    """The neighbours' n-grams alone lose their place in a caption that repeats four tokens, as most scripts do."""

    is_belief = True

    def __init__(self, request: Request, typed: dict[int, str]) -> None:
        self.images, self.special, encoder = len(request.prompts), request.special, request.text
        tokens = dict(zip(typed, encoder.tokens(list(typed.values())), strict=True))
        writable = (image for image, ids in tokens.items() if set(ids).isdisjoint(self.special.unwritten))
        self.ids = {image: [self.special.start, *tokens[image], self.special.end] for image in writable}
        self.written = {image: encoder.texts(torch.tensor([ids]))[0] for image, ids in self.ids.items()}

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        retrieved = enumerate((request.options["neighbour_words"] and request.retrieved()) or ())
        entries = {image: found.same_photo for image, found in retrieved if found.same_photo is not None}
        typed = {image: entry.captions[-1].strip() for image, entry in entries.items() if entry.captions}
        return cls(request, typed) if typed else None

    def longest(self, tokens: int) -> int:
        return max([tokens, *map(len, self.ids.values())])

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores, per_image = scores.clone(), len(scores) // self.images
        for image, taught in self.ids.items():
            for row in range(image * per_image, (image + 1) * per_image):
                so_far = [token for token in input_ids[row].tolist() if token != self.special.pad]
                follows_it = len(so_far) < len(taught) and so_far == taught[: len(so_far)]
                if follows_it and scores[row, token := taught[len(so_far)]].isfinite():
                    scores[row] = scores[row].log_softmax(0) + np.log(_LEFT_TO_OTHERS)
                    scores[row, token] = 0.0
        return scores

    def choose(self, image: int, texts: list[str], scores: np.ndarray, order: list[int]) -> list[int]:
        return sorted(order, key=lambda beam: texts[beam] != self.written.get(image))
