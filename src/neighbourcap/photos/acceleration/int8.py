"""8-bit matrix products for any transformer on the CPU, layer by layer."""

import logging

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .graph import int8_linear, ops
from .runtime import Compiled
from .switch import has_int8, is_enabled

logger = logging.getLogger(__name__)
_ROWS = 66  # a graph of fixed size is twice as fast, and the usual 197 or 257 tokens nearly fill a few of these


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        rows = ops().parameter([1, _ROWS, linear.in_features])
        bias = torch.zeros(linear.out_features) if linear.bias is None else linear.bias
        self._compiled = Compiled.of([int8_linear(rows, linear.weight, bias)], rows)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        parts = F.pad(rows, (0, 0, 0, -len(rows) % _ROWS)).view(-1, 1, _ROWS, rows.shape[1])
        return torch.cat([self._compiled(part)[0][0] for part in parts])[: len(rows)].view(*inputs.shape[:-1], -1)


def stacked_linears(backbone: nn.Module) -> dict[tuple[nn.Module, str], nn.Linear]:
    """The layers that go to int8, by their parent and name. The head is small, and stays exact."""
    blocks = [block for stack in backbone.modules() if isinstance(stack, nn.ModuleList) for block in stack.modules()]
    return {
        (block, name): child for block in blocks for name, child in block.named_children() if type(child) is nn.Linear
    }


def quantise(backbone: nn.Module) -> int:
    """Replace the linear layers of its stacked blocks, and count them."""
    layers = stacked_linears(backbone)
    if has_int8():
        for (block, name), linear in layers.items():
            setattr(block, name, Int8Linear(linear))
    else:
        need = "a processor with AVX2" if is_enabled() else "NEIGHBOURCAP_ACCELERATION=on"
        logger.warning("int8 needs %s, so the backbone stays in float32.", need)
    return len(layers)
