"""The recurrent steps of *Show, Observe and Tell*."""

from typing import Any

import torch
from torch import Tensor, nn

from ..decoders.base import Context, Decoder, Rows, State, Step
from ..decoders.cells import maxout_cell
from ..decoders.fc import FCDecoder
from ..decoders.item_attention import ItemAttention
from ..decoders.loop_linear import LoopLinear
from ..refiners import Nodes


class Att2inDecoder(Decoder):
    """Eqs. 2, 4 and 5 over regions, or eqs. 3, 8 and 9 over the attributes' context features."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.size = config.hidden_size
        self.attention = ItemAttention(config, self.size)
        self.feature_embedding = LoopLinear(config.item_size, config.embedding_size)
        self.feature_projection = LoopLinear(config.embedding_size, 2 * self.size, bias=False)
        for layer in (self.feature_embedding, self.feature_projection):  # or the words drown out the image
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
        self.word_projection = LoopLinear(config.embedding_size, 5 * self.size)
        self.recurrent = LoopLinear(self.size, 5 * self.size, bias=False)

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        return {**self.attention.prepare(image), "hidden": summary.new_zeros(len(summary), self.size)}

    def initial_state(self, context: Context) -> State:
        return context["hidden"], torch.zeros_like(context["hidden"])

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        hidden, cell = state
        attended, weights = self.attention(hidden, context, rows)
        embedded = self.feature_embedding(attended).relu()
        hidden, cell = maxout_cell(words + self.recurrent(hidden), cell, self.feature_projection(embedded))
        return Step(hidden, (hidden, cell), weights)


class A5Decoder(FCDecoder):
    """LSTM-A5 (Yao et al. 2017): the image starts the LSTM, and the attributes join the word at every step."""

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        return super().step(words + rows.of_image(context["attribute_gates"]), state, context, rows)
