"""The default backbone as one graph in 8 bits, arranged so that little time is left between its matrix products."""

import os
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from huggingface_hub import constants
from torch import Tensor, nn
from torch.nn import functional as F

from ...storage import digest_json
from .graph import Node, constant, exact_linear, int8_linear, int8_linear_of_gelu, normed, ops, reshaped
from .runtime import Compiled, openvino
from .switch import has_vnni

_BLOCK = 32
_GRAPH_VERSION = 2  # raise it with each change here or in graph.py, so that stored graphs are compiled again
Linear = Callable[[Node, Tensor, Tensor], Node]


class QuickSiglip(nn.Module):
    """Stands in for a `SiglipVisionModel` on the CPU. Each photo is computed alone, so its batch changes nothing."""

    def __init__(self, config: Any, compiled: Compiled) -> None:
        super().__init__()
        self.config, self.compiled = config, compiled

    @staticmethod
    def is_like(model: Any) -> bool:
        """Whether it is built as the default backbone is, whatever the processor."""
        is_whole = type(model).__name__ == "SiglipVisionModel" and hasattr(model, "head")
        return is_whole and QuickEncoder.is_like(model.encoder)

    @classmethod
    @torch.no_grad()
    def of(cls, model: Any) -> "QuickSiglip":
        patch, positions = model.embeddings.patch_embedding, model.embeddings.position_embedding.weight
        patches = ops().parameter([1, len(positions), patch.weight[0].numel()])
        hidden = exact_linear(patches, patch.weight.flatten(1), patch.bias) + constant(positions)
        hidden = normed(reduce(_block, model.encoder.layers, hidden), model.post_layernorm)
        return cls(model.config, Compiled.of([hidden, _pooled(hidden, model.head)], patches, torch.get_num_threads()))

    @classmethod
    def stored(cls, config: Any, revision: str) -> "QuickSiglip | None":
        compiled = Compiled.load(_file(revision), torch.get_num_threads())
        return None if compiled is None else cls(getattr(config, "vision_config", config), compiled)

    def store(self, revision: str) -> None:
        self.compiled.save(_file(revision))

    def forward(self, pixel_values: Tensor) -> SimpleNamespace:
        side = self.config.patch_size
        patches = pixel_values.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
        hidden, pooled = zip(*map(self.compiled, patches.flatten(1, 2).split(1)), strict=True)
        return SimpleNamespace(last_hidden_state=torch.cat(hidden), pooler_output=torch.cat(pooled))


class QuickEncoder(nn.Module):
    """Stands in for the blocks of SigLIP's text tower, whose texts are all padded to `tokens`."""

    @torch.no_grad()
    def __init__(self, encoder: Any, tokens: int) -> None:
        super().__init__()
        hidden = ops().parameter([1, tokens, encoder.config.hidden_size])
        # Without VNNI the weights are coarser. Exact queries, keys and values make up for that.
        block = _block if has_vnni() else partial(_block, attention_linear=exact_linear)
        self._compiled = Compiled.of([reduce(block, encoder.layers, hidden)], hidden, torch.get_num_threads())

    @staticmethod
    def is_like(encoder: Any) -> bool:
        config = encoder.config if type(encoder).__name__ == "SiglipEncoder" else None
        return config is not None and config.hidden_act == "gelu_pytorch_tanh" and config.hidden_size % _BLOCK == 0

    def forward(self, inputs_embeds: Tensor, **_: Any) -> SimpleNamespace:
        return SimpleNamespace(last_hidden_state=torch.cat([self._compiled(one)[0] for one in inputs_embeds.split(1)]))


def _file(revision: str) -> Path:
    processor = dict(torch.cpu.get_capabilities()), os.environ.get("ONEDNN_MAX_CPU_ISA")
    build = digest_json([_GRAPH_VERSION, openvino().__version__, processor])
    return Path(constants.HF_ASSETS_CACHE, "neighbourcap", "compiled", f"{revision}-{build[:16]}")


def _rotation() -> Tensor:
    """A Hadamard matrix, which is symmetric and its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < _BLOCK:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix * _BLOCK**-0.5


def _rotated(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, _BLOCK) @ _rotation()).view(rows.shape)


def _after_norm(hidden: Node, norm: nn.LayerNorm, weight: Tensor, bias: Tensor, linear: Linear = int8_linear) -> Node:
    """A few channels are far larger than the rest, and would use up the 8 bits. This spreads each over its block."""
    rows = ops().matmul(reshaped(normed(hidden, norm), -1, _BLOCK), constant(_rotation()), False, True)
    return linear(reshaped(rows, 1, -1, weight.shape[1]), _rotated(weight), bias)


def _block(hidden: Node, layer: Any, attention_linear: Linear = int8_linear) -> Node:
    attention, mlp, scale = layer.self_attn, layer.mlp, layer.self_attn.head_dim**-0.5
    weights = [attention.q_proj.weight * scale, attention.k_proj.weight, attention.v_proj.weight]
    biases = [attention.q_proj.bias * scale, attention.k_proj.bias, attention.v_proj.bias]
    out = attention.out_proj.weight
    if attention.head_dim % _BLOCK == 0:  # attention only mixes values, so they can be rotated once and for all
        weights[2], biases[2], out = _rotated(weights[2].T).T, _rotated(biases[2]), _rotated(out)
    joined = _after_norm(hidden, layer.layer_norm1, torch.cat(weights), torch.cat(biases), attention_linear)
    parts = ops().split(joined, 2, 3)
    queries, keys, values = (
        ops().transpose(reshaped(part, 1, -1, attention.num_heads, attention.head_dim), [0, 2, 1, 3])
        for part in parts.outputs()
    )
    seen = ops().matmul(ops().softmax(ops().matmul(queries, keys, False, True), 3), values, False, False)
    seen = reshaped(ops().transpose(seen, [0, 2, 1, 3]), 1, -1, len(out))
    hidden = hidden + int8_linear(seen, out, attention.out_proj.bias)
    wide = _after_norm(hidden, layer.layer_norm2, mlp.fc1.weight, mlp.fc1.bias)
    return hidden + int8_linear_of_gelu(wide, mlp.fc2.weight, mlp.fc2.bias)


def _pooled(hidden: Node, head: Any) -> Node:
    """The head has one fixed query. So the keys' weights go into that, and the values' come after the sum."""
    attention, mlp = head.attention, head.mlp
    (query, keys, values), (query_bias, _, value_bias) = (
        attention.in_proj_weight.chunk(3),
        attention.in_proj_bias.chunk(3),
    )
    by_head = (attention.num_heads, attention.head_dim, -1)
    probe = F.linear(head.probe.flatten(), query, query_bias).view(attention.num_heads, 1, -1)
    probes = (probe @ keys.view(by_head))[:, 0] * attention.head_dim**-0.5
    shares = ops().softmax(ops().transpose(ops().matmul(hidden, constant(probes), False, True), [0, 2, 1]), 2)
    seen = reshaped(ops().matmul(shares, hidden, False, False), attention.num_heads, 1, -1)
    seen = reshaped(ops().matmul(seen, constant(values.view(by_head)), False, True), 1, -1) + constant(value_bias)
    pooled = exact_linear(seen, attention.out_proj.weight, attention.out_proj.bias)
    wide = ops().gelu(exact_linear(normed(pooled, head.layernorm), mlp.fc1.weight, mlp.fc1.bias), "tanh")
    return pooled + exact_linear(wide, mlp.fc2.weight, mlp.fc2.bias)
