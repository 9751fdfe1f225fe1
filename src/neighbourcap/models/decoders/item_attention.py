"""Single-head attention of a decoder's state over an image's items."""

from typing import Any

import torch
from torch import Tensor, nn

from ..attention import full_precision_on_cpu, widened
from ..refiners import Nodes
from .base import Context, Rows
from .loop_linear import LoopLinear


class ItemAttention(nn.Module):
    """Additive, as in both papers, or a scaled dot product, which costs far less."""

    def __init__(self, config: Any, query_size: int) -> None:
        super().__init__()
        self.key = LoopLinear(config.item_size, config.attention_size)
        self.query = LoopLinear(query_size, config.attention_size, bias=False)
        self.score = nn.Linear(config.attention_size, 1, bias=False) if config.attention == "additive" else None

    def prepare(self, image: Nodes) -> Context:
        keys = widened(self.key(image.items))
        keys = keys if self.score is None else 2 * keys
        return {"items": widened(image.items), "keys": keys, "hidden_items": ~image.mask}

    def forward(self, state: Tensor, context: Context, rows: Rows) -> tuple[Tensor, Tensor]:
        """The attended item (rows, width) and the weights (rows, items)."""
        queries = widened(self.query(state))
        with full_precision_on_cpu():
            if self.score is None:
                scores = rows.by_image(queries * queries.shape[1] ** -0.5) @ context["keys"].transpose(1, 2)
            else:
                # tanh(x) is 2 sigmoid(2x) - 1. The sigmoid is several times faster, and the softmax ignores the 1.
                summed = rows.of_image(context["keys"]).add_(queries[:, None], alpha=2)
                scores = rows.by_image(2 * self.score(summed.sigmoid_())[..., 0])
            weights = scores.masked_fill(context["hidden_items"][:, None], -torch.inf).softmax(-1)
            return rows.by_row(weights @ context["items"]), rows.by_row(weights)
