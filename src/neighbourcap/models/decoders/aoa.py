"""Attention on attention (Huang et al. 2019): a gate decides how much of an attention result fits its query."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..attention import attend, check_heads, masked_mean
from ..dropout import Dropout
from ..refiners import Nodes
from .base import Context, Decoder, Rows, State, Step, register_decoder
from .cells import lstm_cell
from .loop_linear import LoopLinear


class AoAEncoderLayer(nn.Module):
    def __init__(self, width: int, num_heads: int, dropout: float) -> None:
        super().__init__()
        check_heads(width, num_heads)
        self.num_heads = num_heads
        self.norm = nn.LayerNorm(width)
        self.projection = nn.Linear(width, 3 * width)
        self.gate = nn.Linear(2 * width, 2 * width)
        self.dropout = Dropout(dropout)

    def forward(self, items: Tensor, mask: Tensor) -> Tensor:
        normed = self.norm(items)
        queries, keys, values = self.projection(normed).chunk(3, dim=-1)
        attended = attend(queries, keys, values, mask, self.num_heads)
        return items + self.dropout(F.glu(self.gate(torch.cat([attended, normed], dim=-1))))


@register_decoder("aoa")
class AoADecoder(Decoder):
    def __init__(self, config: Any) -> None:
        super().__init__()
        size, width = config.hidden_size, config.item_size
        check_heads(size, config.aoa_heads)
        self.size, self.num_heads = size, config.aoa_heads
        self.encoder = nn.ModuleList(
            AoAEncoderLayer(width, config.aoa_heads, config.refiner_dropout) for _ in range(config.aoa_encoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.mean_projection = nn.Identity() if width == size else nn.Linear(width, size)
        self.key_value = nn.Linear(width, 2 * size)
        self.word_projection = LoopLinear(config.embedding_size, 4 * size)
        self.recurrent = LoopLinear(2 * size, 4 * size, bias=False)
        self.query = nn.Sequential(nn.LayerNorm(size), LoopLinear(size, size))
        self.gate = LoopLinear(2 * size, 2 * size)
        self.dropout = Dropout(config.dropout)
        self.pooled_region = config.pooled_region

    def prepare(self, image: Nodes, summary: Tensor) -> Context:
        items = image.items
        for layer in self.encoder:
            items = layer(items, image.mask)
        items = self.encoder_norm(items)
        keys, values = self.key_value(items).unflatten(-1, (2, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        summary = items[:, 0] if self.pooled_region else masked_mean(items, image.mask)
        return {
            "keys": keys.contiguous(),  # (images, heads, items, head width)
            "values": values.contiguous(),
            "hidden_items": ~image.mask,
            "summary": self.mean_projection(summary),
        }

    def initial_state(self, context: Context) -> State:
        return (torch.zeros_like(context["summary"]),) * 3

    def step(self, words: Tensor, state: State, context: Context, rows: Rows) -> Step:
        hidden, cell, output = state
        visual = rows.of_image(context["summary"]) + self.dropout(output)
        hidden, cell = lstm_cell(words + self.recurrent(torch.cat([visual, hidden], dim=1)), cell)
        queries = rows.by_image(self.query(hidden).unflatten(1, (self.num_heads, -1))).transpose(1, 2)
        scores = queries @ context["keys"].transpose(2, 3) * queries.shape[-1] ** -0.5
        weights = scores.masked_fill(context["hidden_items"][:, None, None], -torch.inf).softmax(-1)
        attended = rows.by_row((weights @ context["values"]).transpose(1, 2)).flatten(1)
        output = F.glu(self.gate(torch.cat([attended, hidden], dim=1)))
        return Step(output, (hidden, cell, output), rows.by_row(weights.mean(1)))
