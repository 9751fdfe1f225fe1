from typing import Any

import torch
from torch import Tensor, nn

from ..refiners import Nodes
from .base import Context, Decoder, Rows, State, Step, register_decoder
from .cells import maxout_cell
from .loop_linear import LoopLinear


@register_decoder("fc")
class FCDecoder(Decoder):
    """Rennie et al. 2017: the image is the first input of a maxout LSTM, which attends to nothing."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.image_embedding = nn.Linear(config.item_size, config.embedding_size)
        self.word_projection = LoopLinear(config.embedding_size, 5 * config.hidden_size)
        self.recurrent = LoopLinear(config.hidden_size, 5 * config.hidden_size, bias=False)
        # It sees the image only once, so that starts as loud as a word, and the forget gates start open.
        nn.init.normal_(self.image_embedding.weight, std=2 * config.item_size**-0.5)
        nn.init.constant_(self.word_projection.bias[config.hidden_size : 2 * config.hidden_size], 4.0)

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        gates = self.word_projection(self.image_embedding(summary))
        hidden, cell = maxout_cell(gates, torch.zeros_like(gates[:, : self.recurrent.in_features]))
        return {"hidden": hidden, "cell": cell}

    def initial_state(self, context: Context) -> State:
        return context["hidden"], context["cell"]

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        hidden, cell = maxout_cell(words + self.recurrent(state[0]), state[1])
        return Step(hidden, (hidden, cell))
