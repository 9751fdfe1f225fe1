"""The default backbone in 8 bits, rearranged so that little time is left between its matrix products."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutputWithPooling

from .int8 import PackedWeight, as_bytes
from .products import linear
from .quick_layers import gelu
from .switch import gains_from_bf16

_BLOCK = 32
_LOWEST_GELU, _GELU_ZERO = 0.17, 16


def _rotation() -> Tensor:
    """A Hadamard matrix, which is symmetric and its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < _BLOCK:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix * _BLOCK**-0.5


def _rotated(rows: Tensor, rotation: Tensor) -> Tensor:
    """A few channels are far larger than the rest, and would use up the 8 bits. This spreads each over its block."""
    return linear(rows.reshape(-1, _BLOCK), rotation).view(rows.shape)


def _attention(parts: Tensor) -> Tensor:
    """From the queries, keys and values, each (heads, tokens, width), to the same shape. The queries are scaled."""
    if parts.dtype == torch.float32:
        queries, keys, values = parts[:, None]
        return F.scaled_dot_product_attention(queries, keys, values, scale=1.0)[0]
    # In bfloat16 the plain steps take half the time of torch's fused call.
    queries, keys, values = parts.contiguous()
    return (keys @ queries.mT).softmax(1).mT @ values


class _AfterNorm:
    """A norm and a linear layer. All rows then share a scale, so the product itself can add the bias."""

    def __init__(self, norm: nn.LayerNorm, weight: Tensor, bias: Tensor, tokens: int) -> None:
        self.norm, self.bias, self.rotation = norm, bias, _rotation()
        self.weight = PackedWeight(_rotated(weight, self.rotation), tokens)

    def __call__(self, hidden: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        rows = _rotated(self.norm(hidden), self.rotation)
        lowest, highest = map(float, rows.aminmax())
        scale = max(highest, -lowest, 1e-12) / 127
        return self.weight.times(as_bytes(rows, 1 / scale, 128), scale, 128, self.bias, dtype)


class _Block:
    def __init__(self, layer: Any, tokens: int) -> None:
        attention, mlp, rotation = layer.self_attn, layer.mlp, _rotation()
        self.heads, scale = attention.num_heads, attention.head_dim**-0.5
        self.attention_dtype = torch.bfloat16 if gains_from_bf16("cpu") else torch.float32
        weights: Sequence[Tensor] = attention.q_proj.weight * scale, attention.k_proj.weight, attention.v_proj.weight
        biases: Sequence[Tensor] = attention.q_proj.bias * scale, attention.k_proj.bias, attention.v_proj.bias
        out = attention.out_proj.weight
        if attention.head_dim % _BLOCK == 0:  # attention only mixes values, so they can be rotated once and for all
            weights = *weights[:2], _rotated(weights[2].T, rotation).T
            biases, out = (*biases[:2], _rotated(biases[2], rotation)), _rotated(out, rotation)
        self.attend = _AfterNorm(layer.layer_norm1, torch.cat([*weights]), torch.cat([*biases]), tokens)
        self.widen = _AfterNorm(layer.layer_norm2, mlp.fc1.weight, mlp.fc1.bias, tokens)
        self.out, self.out_bias = PackedWeight(out, tokens), attention.out_proj.bias
        self.narrow, self.narrow_bias = PackedWeight(mlp.fc2.weight, tokens), mlp.fc2.bias

    def add_to(self, hidden: Tensor) -> None:
        parts = self.attend(hidden, self.attention_dtype).view(len(hidden), 3, self.heads, -1).permute(1, 2, 0, 3)
        seen = _attention(parts).transpose(0, 1).reshape(hidden.shape).float()
        scales = seen.abs().amax(1, keepdim=True).clamp_min_(1e-12).div_(127)
        products = self.out.times(as_bytes(seen, 1 / scales, 128), 1.0, 128)
        hidden.add_(self.out_bias).addcmul_(products, scales)

        wide = gelu(self.widen(hidden))
        scales = wide.amax(1, keepdim=True).div_(255 - _GELU_ZERO).clamp_min_(_LOWEST_GELU / _GELU_ZERO)
        products = self.narrow.times(as_bytes(wide, 1 / scales, _GELU_ZERO), 1.0, _GELU_ZERO)
        hidden.add_(self.narrow_bias).addcmul_(products, scales)


class QuickSiglip(nn.Module):
    """Stands in for a `SiglipVisionModel` on the CPU. Each photo is computed alone, so its batch changes nothing."""

    @staticmethod
    def is_like(model: Any) -> bool:
        """Whether it is built as the default backbone is, whatever the processor."""
        config = model.config if type(model).__name__ == "SiglipVisionModel" and hasattr(model, "head") else None
        return config is not None and config.hidden_act == "gelu_pytorch_tanh" and config.hidden_size % _BLOCK == 0

    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.config, self.embeddings = model.config, model.embeddings
        self.last_norm, self.head = model.post_layernorm, model.head
        self.blocks = [_Block(layer, self.embeddings.num_patches) for layer in model.encoder.layers]
        self.norms = nn.ModuleList(part.norm for block in self.blocks for part in (block.attend, block.widen))

        # The head has one fixed query. So the keys' weights go into that, and the values' come after the sum.
        attention = self.head.attention
        (query, keys, values), (query_bias, _, value_bias) = (
            each.chunk(3) for each in (attention.in_proj_weight, attention.in_proj_bias)
        )
        by_head = (attention.num_heads, attention.head_dim, -1)
        probe = F.linear(self.head.probe.flatten(), query, query_bias).view(attention.num_heads, 1, -1)
        self.probes = (probe @ keys.view(by_head))[:, 0] * attention.head_dim**-0.5
        self.values, self.value_bias = values.view(by_head), value_bias

    def forward(self, pixel_values: Tensor) -> BaseModelOutputWithPooling:
        hidden, pooled = zip(*map(self._read, pixel_values), strict=True)
        return BaseModelOutputWithPooling(last_hidden_state=torch.stack(hidden), pooler_output=torch.cat(pooled))

    def _read(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        side, patch = self.config.patch_size, self.embeddings.patch_embedding
        patches = pixels.unfold(1, side, side).unfold(2, side, side).permute(1, 2, 0, 3, 4).flatten(2).flatten(0, 1)
        hidden = linear(patches, patch.weight.flatten(1), patch.bias) + self.embeddings.position_embedding.weight
        for block in self.blocks:
            block.add_to(hidden)
        hidden = self.last_norm(hidden)
        seen = (self.probes @ hidden.T).softmax(1) @ hidden
        pooled = self.head.attention.out_proj((self.values @ seen[..., None]).view(1, -1) + self.value_bias)
        return hidden, pooled + self.head.mlp(self.head.layernorm(pooled))
