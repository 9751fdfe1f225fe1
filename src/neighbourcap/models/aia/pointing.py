"""A language model that attends to the words of its neighbours' captions, and favours those that it looks at."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...text.tokenizers import SpecialTokens
from ..attention import widened
from ..decoders.base import Context, Decoder, Rows, State, Step
from ..decoders.loop_linear import LoopLinear
from ..refiners import Nodes
from ..sequence_model import SequenceModel

_WIDTH = 64
# A word's first log-weight, by how many of the caption's last tokens agree with those before it.
_BY_MATCH = (-1.5, -0.5, 0.5, 1.0)
_CONTEXT = len(_BY_MATCH) - 1
_NEVER, _LOUDEST = -1e4, 12.0


class PointingModel(SequenceModel):
    """The refiner passes the neighbours' words through the photo's few regions, where most of them are lost.

    Here each word keeps its own voice: a token's likelihood is multiplied by one plus the weights of its occurrences.
    """

    def __init__(self, config: Any, special: SpecialTokens, decoder: Decoder) -> None:
        super().__init__(config, config.vocab_size, special, decoder)
        self.hidden_size = config.hidden_size
        self.word_key = nn.Linear(config.item_size, _WIDTH)
        self.query = LoopLinear(config.hidden_size, _WIDTH + len(_BY_MATCH))

    def read_neighbours(self, ids: Tensor, words: Nodes) -> Context:
        """`ids` are (images, neighbours, captions, tokens), and `words` their items."""
        history = F.pad(ids, (_CONTEXT, 0), value=self.special.start).unfold(-1, _CONTEXT, 1)[..., :-1, :]
        return {
            "neighbour_tokens": ids.flatten(1),
            "neighbour_history": history.flip(-1).flatten(1, -2),
            "neighbour_keys": self.word_key(words.items).flatten(1, -2),
        }

    def _initial_state(self, context: Context) -> State:
        inner = self.decoder.initial_state(context)
        return *inner, torch.full((len(inner[0]), _CONTEXT), self.special.start, device=inner[0].device)

    def _step(self, ids: Tensor, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        *inner, recent = state
        recent = torch.cat([ids[:, None], recent[:, :-1]], dim=1)
        output, inner_state, looked = self.decoder.step(words, tuple(inner), context, rows)
        if "neighbour_tokens" not in context:
            return Step(output, (*inner_state, recent), looked)
        query, by_match = self.query(output).split([_WIDTH, len(_BY_MATCH)], dim=1)
        agrees = rows.of_image(context["neighbour_history"]) == recent[:, None]
        matched = agrees.cumprod(2, dtype=torch.uint8).sum(2)
        scores = rows.by_row(rows.by_image(query * _WIDTH**-0.5) @ context["neighbour_keys"].to(query.dtype).mT)
        scores = widened(scores) + (widened(by_match) + scores.new_tensor(_BY_MATCH)).gather(1, matched)
        tokens = rows.of_image(context["neighbour_tokens"])
        scores = scores.clamp_max(_LOUDEST).masked_fill(tokens == self.special.pad, _NEVER)
        return Step(
            torch.cat([widened(output), scores, tokens.to(scores.dtype)], dim=1), (*inner_state, recent), looked
        )

    def logits(self, outputs: Tensor) -> Tensor:
        own = widened(super().logits(outputs[:, : self.hidden_size].to(self.word_key.weight.dtype)))
        if outputs.shape[1] == self.hidden_size:
            return own
        scores, tokens = outputs[:, self.hidden_size :].chunk(2, dim=1)
        return own + torch.zeros_like(own).scatter_add(1, tokens.long(), scores.exp()).log1p()
