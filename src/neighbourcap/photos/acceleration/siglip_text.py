"""The default backbone's text tower, straight from its files. Importing transformers takes longer than a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from ..downloads import TOWERS
from ..feature_spec import FeatureSpec
from .switch import is_enabled

_HEAD_WIDTH, _EPSILON = 64, 1e-6  # of the backbones in `TOWERS`


class MappedTextTower:
    """Stands in for a `TextTower` that reads a few texts. Its sums are the same, in float32."""

    def __init__(self, weights: str, tokenizer: str) -> None:
        self._weights, self._tokenizer = safe_open(weights, "pt"), Tokenizer.from_file(tokenizer)
        self._positions = self._tensor("embeddings.position_embedding.weight")
        self._tokenizer.enable_padding(length=len(self._positions))
        self._tokenizer.enable_truncation(len(self._positions))

    @staticmethod
    def files(spec: FeatureSpec, options: dict[str, Any]) -> list[str] | None:
        """Its weights and its tokenizer, if this is such a backbone and both have been downloaded."""
        if not (is_enabled() and spec.pooled and (spec.backbone, spec.revision) in TOWERS):
            return None
        where = {"cache_dir": options.get("cache_dir"), "revision": spec.revision}
        found = [
            try_to_load_from_cache(str(spec.backbone), name, **where)
            for name in ("model.safetensors", "tokenizer.json")
        ]
        return [*map(str, found)] if all(isinstance(file, str) for file in found) else None

    def fits(self, text: str) -> bool:
        return not self._tokenizer.encode(text).overflowing

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        ids = torch.tensor([self._tokenizer.encode(text).ids for text in texts])
        hidden, layer = self._tensor("embeddings.token_embedding.weight")[ids] + self._positions, 0
        while f"text_model.encoder.layers.{layer}.mlp.fc1.bias" in self._weights.keys():  # noqa: SIM118
            hidden, layer = self._block(hidden, f"encoder.layers.{layer}"), layer + 1
        return self._linear(self._normed(hidden[:, -1], "final_layer_norm"), "head").numpy()

    def _block(self, hidden: Tensor, name: str) -> Tensor:
        rows = self._normed(hidden, f"{name}.layer_norm1")
        parts = (self._linear(rows, f"{name}.self_attn.{part}_proj") for part in "qkv")
        queries, keys, values = (part.unflatten(-1, (-1, _HEAD_WIDTH)).transpose(1, 2) for part in parts)
        seen = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        hidden = hidden + self._linear(seen, f"{name}.self_attn.out_proj")
        wide = self._linear(self._normed(hidden, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
        return hidden + self._linear(F.gelu(wide, approximate="tanh"), f"{name}.mlp.fc2")

    def _linear(self, rows: Tensor, name: str) -> Tensor:
        return F.linear(rows, self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias"))

    def _normed(self, rows: Tensor, name: str) -> Tensor:
        scale, shift = self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias")
        return F.layer_norm(rows, scale.shape, scale, shift, _EPSILON)

    def _tensor(self, name: str) -> Tensor:
        return self._weights.get_tensor(f"text_model.{name}")
