"""Attention in attention (section 3.2) over the tree of a query, its neighbours and their captions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...errors import unknown_choice
from ..attention import attend, check_heads, masked_mean
from ..dropout import Dropout
from ..refiners import Nodes, register_refiner


class NodeNorm(nn.LayerNorm):
    """Layer norm, or instance norm: per channel over a node's real items."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__(width)
        self.kind = kind

    def forward(self, items: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        if self.kind == "layer":
            return super().forward(items)
        precise = items.to(torch.promote_types(items.dtype, torch.float32))
        centred = precise - masked_mean(precise, mask)[..., None, :]
        variance = masked_mean(centred.square(), mask)[..., None, :]
        return (centred * torch.rsqrt(variance + self.eps) * self.weight + self.bias).to(items.dtype)


class _Senders(NamedTuple):
    """Nodes with their outer keys and values, which are projected once per node and not once per edge."""

    keys: Tensor  # (..., nodes, items, width)
    values: Tensor
    mask: Tensor

    def as_parents(self) -> "_Senders":
        """Each node as the only sender of each of its children."""
        return _Senders(
            self.keys[..., None, None, :, :], self.values[..., None, None, :, :], self.mask[..., None, None, :]
        )


class AiALayer(nn.Module):
    def __init__(self, width: int, num_heads: int, aggregation: str, norm: str, dropout: float) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.inner = nn.Linear(width, 3 * width, bias=False)
        self.outer_query = nn.Linear(width, width, bias=False)
        self.outer_key_value = nn.Linear(width, 2 * width, bias=False)
        self.gate = nn.Linear(width, 2 * width, bias=False) if aggregation == "gate" else None
        self.first_norm, self.first_linear = NodeNorm(width, norm), nn.Linear(width, width)
        self.second_norm, self.second_linear = NodeNorm(width, norm), nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        # The layer starts close to the identity, so a refined model learns as fast as its baseline.
        # Scaling the norm, and not the matrix, also shrinks the effect of the matrix's first updates.
        nn.init.constant_(self.second_norm.weight, 0.2)

    def senders(self, nodes: Nodes) -> _Senders:
        keys, values = self.outer_key_value(nodes.items).chunk(2, dim=-1)
        return _Senders(keys, values, nodes.mask)

    def forward(self, nodes: Nodes, adjacent: list[_Senders]) -> Nodes:
        queries, keys, values = self.inner(nodes.items).chunk(3, dim=-1)
        mixed = attend(queries, keys, values, nodes.mask, self.num_heads)  # eqs. 1 and 2
        if adjacent:
            mixed = mixed + self._outer_attention(nodes, adjacent)
        hidden = self.first_linear(self.first_norm(mixed, nodes.mask)).relu()
        update = self.second_linear(self.second_norm(hidden, nodes.mask))
        return Nodes((self.dropout(update) + nodes.items).relu(), nodes.mask)  # eq. 6

    def _outer_attention(self, nodes: Nodes, adjacent: list[_Senders]) -> Tensor:
        """Eqs. 3 and 5 give one message per adjacent node, and eq. 4 merges them."""
        queries = self.outer_query(nodes.items)[..., None, :, :]
        each = [attend(queries, keys, values, mask, self.num_heads) for keys, values, mask in adjacent]
        messages = torch.cat(each, dim=-3)  # (..., adjacent nodes, items, width)
        exists = [senders.mask.any(-1).expand(part.shape[:-2]) for senders, part in zip(adjacent, each, strict=True)]
        absent = ~torch.cat(exists, dim=-1)[..., None, None]
        if self.gate is None:
            return messages.masked_fill(absent, -torch.inf).amax(-3).masked_fill(absent.all(-3), 0)
        gates, contents = self.gate(messages).chunk(2, dim=-1)
        return (gates.sigmoid() * contents).masked_fill(absent, 0).sum(-3)


class AiARefiner(nn.Module):
    """Refines an image's items with those of similar images and their captions. It fits before any decoder.

    Each argument of `forward` is a pair of items and a mask that is True where an item is real:

    - `query`: (batch, regions, width) and (batch, regions)
    - `neighbours`: (batch, neighbours, regions, width) and its mask, or None
    - `captions`: (batch, neighbours, captions, words, width) and its mask, or None

    It returns the query's items, (batch, regions, width).
    """

    def __init__(
        self,
        width: int,
        num_layers: int = 3,
        num_heads: int = 8,
        aggregation: str = "gate",
        norm: str = "layer",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_heads(width, num_heads)
        for kind, value, choices in (
            ("aggregation", aggregation, ("gate", "max")),
            ("norm", norm, ("layer", "instance")),
        ):
            if value not in choices:
                raise unknown_choice(kind, value, choices)
        self.layers = nn.ModuleList(AiALayer(width, num_heads, aggregation, norm, dropout) for _ in range(num_layers))

    def forward(
        self,
        query: tuple[Tensor, Tensor],
        neighbours: tuple[Tensor, Tensor] | None = None,
        captions: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        levels = []  # of the tree, from its root
        for level in (query, neighbours, captions):
            if level is None or level[1].numel() == 0:
                break
            mask = level[1].bool()
            levels.append(Nodes(level[0].masked_fill(~mask[..., None], 0), mask))
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, AiALayer)
            # Only the query is read out, so a level is updated only while its messages can still reach it.
            updated = min(len(levels), len(self.layers) - index)
            has_receiver = [depth > 0 or updated > 1 for depth in range(min(updated + 1, len(levels)))]
            senders = [layer.senders(levels[depth]) if sends else None for depth, sends in enumerate(has_receiver)]
            levels = [layer(levels[depth], _adjacent(senders, depth)) for depth in range(updated)]
        return levels[0].items


def _adjacent(senders: list[_Senders | None], depth: int) -> list[_Senders]:
    parents = senders[depth - 1] if depth else None
    children = senders[depth + 1] if depth + 1 < len(senders) else None
    return ([parents.as_parents()] if parents else []) + ([children] if children else [])


@register_refiner("aia")
def _from_config(config: Any) -> AiARefiner:
    return AiARefiner(
        config.item_size,
        config.refiner_layers,
        config.refiner_heads,
        config.refiner_aggregation,
        config.refiner_norm,
        config.refiner_dropout,
    )
