from typing import Any

import torch
from torch import Tensor, nn

from ..refiners import Nodes
from .base import Context, Decoder, Rows, State, Step, register_decoder
from .cells import lstm_cell
from .item_attention import ItemAttention
from .loop_linear import LoopLinear


@register_decoder("updown")
class UpDownDecoder(Decoder):
    """Anderson et al. 2018 (section 3.3): a bottom LSTM steers attention, and a top LSTM reads what it found."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        size = self.size = config.hidden_size
        self.word_projection = LoopLinear(config.embedding_size, 4 * size)
        self.summary_projection = nn.Linear(config.item_size, 4 * size, bias=False)
        self.bottom = LoopLinear(2 * size, 4 * size, bias=False)
        self.attention = ItemAttention(config, size)
        self.top = LoopLinear(config.item_size + 2 * size, 4 * size)

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        return {**self.attention.prepare(image), "summary_gates": self.summary_projection(summary)}

    def initial_state(self, context: Context) -> State:
        return (context["summary_gates"].new_zeros(len(context["items"]), self.size),) * 4

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        bottom, bottom_cell, top, top_cell = state
        gates = words + rows.of_image(context["summary_gates"]) + self.bottom(torch.cat([bottom, top], dim=1))
        bottom, bottom_cell = lstm_cell(gates, bottom_cell)
        attended, weights = self.attention(bottom, context, rows)
        top, top_cell = lstm_cell(self.top(torch.cat([attended, bottom, top], dim=1)), top_cell)
        return Step(top, (bottom, bottom_cell, top, top_cell), weights)
