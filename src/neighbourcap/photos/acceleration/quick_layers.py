"""Stand-ins for a frozen backbone's layers that give the same values sooner on a CPU."""

from torch import Tensor, nn
from torch.nn import functional as F

from .products import linear
from .switch import is_enabled

_GELU_LINEAR, _GELU_CUBIC = 1.5957691216057308, 0.07135481627260025  # 2 sqrt(2 / pi), and 0.044715 times that


class QuickLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


class QuickGELU(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return gelu(inputs) if inputs.is_cpu else F.gelu(inputs, approximate="tanh")


def gelu(inputs: Tensor) -> Tensor:
    """(1 + tanh(x)) / 2 is sigmoid(2x), which torch computes several times faster. oneDNN's own is slower too."""
    return (inputs * inputs).mul_(_GELU_CUBIC).add_(_GELU_LINEAR).mul_(inputs).sigmoid_().mul_(inputs)


def quicken(backbone: nn.Module) -> None:
    """Only the classes change, so the weights keep their names and are saved as before."""
    from transformers.activations import GELUTanh

    if not is_enabled():
        return
    for module in backbone.modules():
        module.__class__ = {nn.Linear: QuickLinear, GELUTanh: QuickGELU}.get(type(module), type(module))
