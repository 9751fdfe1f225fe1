"""Matrix products in float32 through oneDNN, which beats torch's usual choice, MKL, on AMD processors."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from .switch import is_enabled, processor_features

_FEWEST_ROWS = 6  # below that, oneDNN's copy of the weight costs more than it gains


@cache
def _onednn_is_faster() -> bool:
    """Builds without MKL, as for ARM, have made their own choice. On Intel's processors MKL wins."""
    has_choice = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return has_choice and "intel" not in processor_features().get("cpu_name", "intel").lower()


def suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    suits = inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_wanted = is_enabled() and _onednn_is_faster() and bool(torch.backends.mkldnn.enabled)
    return suits and is_wanted and inputs.shape[:-1].numel() >= _FEWEST_ROWS


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Equal to `F.linear`. oneDNN's call has no gradient, so it serves only where none is wanted."""
    if not torch.is_grad_enabled() and suits_onednn(inputs, weight):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)
