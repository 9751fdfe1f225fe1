"""8-bit matrix products for a transformer backbone on the CPU."""

import torch
from torch import Tensor, nn

_LARGEST = 127


class Int8Linear(nn.Module):
    """Weights are scaled per output and inputs per token, so a photo's result doesn't depend on its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.codes, scales = _quantised(linear.weight.detach())
        self.scales = scales.T
        self.bias = torch.zeros(linear.out_features) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        codes, scales = _quantised(inputs.flatten(0, -2))
        products = torch._int_mm(codes, self.codes.T) * scales
        return torch.addcmul(self.bias, products, self.scales, out=products).unflatten(0, inputs.shape[:-1])


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(1, keepdim=True).clamp_min(1e-12) / _LARGEST
    return (rows / scales).round_().to(torch.int8), scales


def quantise(backbone: nn.Module) -> int:
    """Replace the linear layers of its stacked blocks, and count them. The head is small, and stays exact."""
    blocks = [block for stack in backbone.modules() if isinstance(stack, nn.ModuleList) for block in stack.modules()]
    layers = {
        (block, name): child for block in blocks for name, child in block.named_children() if type(child) is nn.Linear
    }
    for (block, name), linear in layers.items():
        setattr(block, name, Int8Linear(linear))
    return len(layers)
