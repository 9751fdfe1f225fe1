"""8-bit matrix products for a transformer backbone on the CPU."""

import logging

import torch
from torch import Tensor, nn

from .switch import is_enabled, processor_features

logger = logging.getLogger(__name__)


class Int8Linear(nn.Module):
    """Weights are scaled per output and inputs per token, so a photo's result doesn't depend on its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.codes, scales = _quantised(linear.weight.detach(), 127)
        self.scales = scales.flatten()
        self.bias = torch.zeros(linear.out_features) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        codes, scales = _quantised(inputs.flatten(0, -2), 127)
        products = self._times_weight(codes)
        return torch.addcmul(self.bias, products, scales, out=products).unflatten(0, inputs.shape[:-1])

    def _times_weight(self, codes: Tensor) -> Tensor:
        return torch._int_mm(codes, self.codes.T) * self.scales


class Avx2Int8Linear(Int8Linear):
    """Without AVX-512 VNNI `torch._int_mm` is a plain loop, ten times slower than float32, so this calls oneDNN."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear)
        self.packed = PackedWeight(linear.weight.detach())
        del self.codes

    def _times_weight(self, codes: Tensor) -> Tensor:
        return self.packed.times(codes.view(torch.uint8) ^ 128, 1.0, 128)  # the same as adding 128


class PackedWeight:
    """In oneDNN's own layout, which may depend on how many `rows` it will be multiplied with."""

    def __init__(self, weight: Tensor, rows: int | None = None) -> None:
        # Without VNNI, two products of up to 255 times a weight are added in 16 bits.
        has_vnni = any(map(processor_features().get, ("avx512_vnni", "avx_vnni")))
        codes, scales = _quantised(weight, 127 if has_vnni else 63)
        codes = torch.ops.onednn.qlinear_prepack(codes.contiguous(), [rows, weight.shape[1]] if rows else None)
        self._parts = codes, scales.flatten(), torch.zeros(len(weight), dtype=torch.long)

    def times(
        self, codes: Tensor, scale: float, zero: int, bias: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """`codes` are bytes that stand for `scale * (codes - zero)`."""
        output: tuple[object, ...] = (1.0, 0, dtype, "none", [], "")
        return torch.ops.onednn.qlinear_pointwise(codes, scale, zero, *self._parts, bias, *output)


def as_bytes(rows: Tensor, factor: Tensor | float, zero: int) -> Tensor:
    """`rows * factor + zero`, rounded. It overwrites `rows`."""
    return rows.mul_(factor).add_(zero + 0.5).short().byte()  # the direct cast is three times slower


def has_packed_products() -> bool:
    has_calls = hasattr(torch.ops.onednn, "qlinear_prepack") and hasattr(torch.ops.onednn, "qlinear_pointwise")
    return has_calls and torch.backends.mkldnn.is_available() and bool(processor_features().get("avx2"))


def _quantised(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min_(1e-12) / largest
    return (rows / scales).round_().to(torch.int8), scales


def int8_layer() -> type[Int8Linear] | None:
    """The layer that is faster than float32 here, if there is one."""
    has = processor_features().get
    if not (torch.backends.mkldnn.is_available() and has("avx2")):
        return None
    if has("avx512_vnni"):
        return Int8Linear if hasattr(torch, "_int_mm") else None
    return Avx2Int8Linear if has_packed_products() else None


def stacked_linears(backbone: nn.Module) -> dict[tuple[nn.Module, str], nn.Linear]:
    """The layers that go to int8, by their parent and name. The head is small, and stays exact."""
    blocks = [block for stack in backbone.modules() if isinstance(stack, nn.ModuleList) for block in stack.modules()]
    return {
        (block, name): child for block in blocks for name, child in block.named_children() if type(child) is nn.Linear
    }


def quantise(backbone: nn.Module) -> int:
    """Replace the linear layers of its stacked blocks, and count them."""
    layers = stacked_linears(backbone)
    if (layer := int8_layer()) is None:
        need = "a processor with AVX2 and torch's 8-bit products" if is_enabled() else "NEIGHBOURCAP_ACCELERATION=on"
        logger.warning("int8 needs %s, so the backbone stays in float32.", need)
    else:
        for (block, name), linear in layers.items():
            setattr(block, name, layer(linear))
    return len(layers)
