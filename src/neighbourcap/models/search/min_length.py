"""Makes a caption that must go on go on with words."""

from typing import Self

from torch import Tensor

from .guide import Guide, Request

_PENALTY = 50.0  # not a ban, so that a taught caption may still begin with "..."


class NoFiller(Guide):
    """While a minimum length rules out the end, a model would write its full stop and then repeat it."""

    def __init__(self, request: Request) -> None:
        self.end, device = request.special.end, request.prompts.device
        self.is_stop, self.is_mark = request.text.is_stop.to(device), request.text.is_mark.to(device)
        self.is_glued = request.text.is_glued.to(device)

    @classmethod
    def for_request(cls, request: Request) -> Self | None:
        return cls(request) if request.encoder and request.encoder.is_mark.any() else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        must_go_on = scores[:, self.end, None].isneginf()
        if not must_go_on.any():
            return scores
        follows_mark = self.is_mark[input_ids[:, -1:]]
        word_is_over = follows_mark | self.is_stop[scores.argmax(1, keepdim=True)]
        is_filler = self.is_stop | (follows_mark & self.is_mark) | (word_is_over & self.is_glued)
        return scores - _PENALTY * (must_go_on & is_filler)
