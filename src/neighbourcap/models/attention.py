"""Masked multi-head attention, for the refiners."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import SettingError


def check_heads(width: int, num_heads: int) -> None:
    if width % num_heads:
        raise SettingError(f"A width of {width} can't be split among {num_heads} attention heads.")


def full_precision_on_cpu() -> torch.autocast:
    """On a CPU only large matrix products gain from bfloat16. Small ones, attention and LSTMs get slower."""
    return torch.autocast("cpu", enabled=False)


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_cpu and torch.is_autocast_enabled("cpu") else tensor


def attend(queries: Tensor, keys: Tensor, values: Tensor, key_mask: Tensor, num_heads: int) -> Tensor:
    """Queries (..., items, width) over keys and values (..., keys, width); the leading axes broadcast.

    Where no key is real the result is meaningless but finite, and the caller masks it.
    """
    leading = torch.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])

    def by_head(tensor: Tensor) -> Tensor:
        flat = tensor.expand(*leading, -1, -1).flatten(0, -3)
        return flat.unflatten(-1, (num_heads, -1)).transpose(1, 2)

    visible = (key_mask | ~key_mask.any(-1, keepdim=True)).expand(*leading, -1).flatten(0, -2)
    query_heads, key_heads, value_heads = (by_head(widened(part)) for part in (queries, keys, values))
    with full_precision_on_cpu():
        result = F.scaled_dot_product_attention(query_heads, key_heads, value_heads, visible[:, None, None])
    return result.transpose(1, 2).reshape(*leading, *queries.shape[-2:])


def masked_mean(items: Tensor, mask: Tensor) -> Tensor:
    """The mean over the real ones of (..., items, width)."""
    return items.masked_fill(~mask[..., None], 0).sum(-2) / mask.sum(-1, keepdim=True).clamp_min(1)
