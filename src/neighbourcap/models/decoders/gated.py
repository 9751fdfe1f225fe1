from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..refiners import Nodes
from .base import Context, Decoder, Rows, State, Step, register_decoder
from .cells import lstm_cell
from .item_attention import ItemAttention
from .loop_linear import LoopLinear


@register_decoder("gated")
class GatedDecoder(Decoder):
    """One LSTM, and a gate that adds the image to its output. On so short a path to the words, it learns early."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        size = self.size = config.hidden_size
        self.word_projection = LoopLinear(config.embedding_size, 4 * size)
        self.summary_projection = nn.Linear(config.item_size, 6 * size, bias=False)
        self.recurrent = LoopLinear(size, 4 * size, bias=False)
        self.attention = ItemAttention(config, size)
        self.gate = LoopLinear(size + config.item_size, 2 * size)

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        for_cell, for_output = self.summary_projection(summary).split(4 * self.size, dim=1)
        return {**self.attention.prepare(image), "for_cell": for_cell, "for_output": for_output}

    def initial_state(self, context: Context) -> State:
        return (context["for_cell"].new_zeros(len(context["items"]), self.size),) * 2

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        hidden, cell = lstm_cell(words + rows.of_image(context["for_cell"]) + self.recurrent(state[0]), state[1])
        attended, weights = self.attention(hidden, context, rows)
        seen = F.glu(self.gate(torch.cat([hidden, attended], dim=1)) + rows.of_image(context["for_output"]))
        return Step(hidden + seen, (hidden, cell), weights)
