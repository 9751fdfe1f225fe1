"""Matrix products in float32 through oneDNN, which beats torch's usual choice, MKL, on AMD processors."""

import torch
from torch import Tensor
from torch.nn import functional as F

# Builds without MKL, as for ARM, have made their own choice.
_HAS_CHOICE = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
_FEWEST_ROWS = 6  # below that, oneDNN's copy of the weight costs more than it gains


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Equal to `F.linear`. oneDNN's call has no gradient, so it serves only where none is wanted."""
    suits = inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_wanted = _HAS_CHOICE and torch.backends.mkldnn.enabled and not torch.is_grad_enabled()
    if suits and is_wanted and inputs.shape[:-1].numel() >= _FEWEST_ROWS:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)
