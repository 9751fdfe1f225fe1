"""The pieces that OpenVINO's graphs are built of here. Activations are (1, tokens, width)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .runtime import openvino
from .switch import has_vnni

_GELU_ZERO, _LOWEST_GELU = 16, 0.17
# The normal distribution's integral less a half, in odd powers from the ninth down. GELU is then right to 0.002.
_GELU_REACH, _GELU_TERMS = 3.5, (9.66946079e-06, -3.93079606e-04, 6.52167757e-03, -5.91380698e-02, 3.93508428e-01)
Node = Any


def ops() -> Any:
    return openvino().opset13


def constant(values: Tensor | float) -> Node:
    return ops().constant(
        np.array(values.detach().numpy() if isinstance(values, Tensor) else values, np.float32, order="C")
    )


def reshaped(node: Node, *shape: int) -> Node:
    return ops().reshape(node, shape, False)


def normed(rows: Node, norm: nn.LayerNorm) -> Node:
    return ops().mvn(rows, [-1], True, norm.eps, "inside_sqrt") * constant(norm.weight) + constant(norm.bias)


def exact_linear(rows: Node, weight: Tensor, bias: Tensor) -> Node:
    return ops().matmul(rows, constant(weight), False, True) + constant(bias)


def _weight_steps(weight: Tensor) -> Tensor:
    """What one code stands for, in each output's weights.

    Without VNNI, the products of two adjacent weights with inputs of up to 255 are added in 16 bits. So the sum of
    their codes is limited too, to twice 63.
    """
    steps = weight / 127
    if not has_vnni():
        steps = torch.cat([steps, weight.unfold(1, 2, 2).sum(-1) / 126], 1)
    return steps.abs().amax(1, keepdim=True).clamp_min(1e-14)


def int8_linear(rows: Node, weight: Tensor, bias: Tensor) -> Node:
    """Weights are scaled per output and inputs per token, so a photo's result doesn't depend on its batch."""
    largest = ops().maximum(ops().reduce_max(ops().abs(rows), [-1], True), constant(1e-12))
    return _product(rows, largest * constant(1 / 127), 128, weight, bias)


def int8_linear_of_gelu(rows: Node, weight: Tensor, bias: Tensor) -> Node:
    """GELU is hardly ever negative, so nearly all codes go to its positive side. OpenVINO's own is far slower."""
    near = ops().clamp(rows, -_GELU_REACH, _GELU_REACH)
    squares, series = near * near, constant(_GELU_TERMS[0])
    for term in _GELU_TERMS[1:]:
        series = squares * series + constant(term)
    activated = rows * ops().clamp(series * near + constant(0.5), 0, 1)
    scales = ops().reduce_max(rows, [-1], True) * constant(1 / (255 - _GELU_ZERO))
    return _product(activated, ops().maximum(scales, constant(_LOWEST_GELU / _GELU_ZERO)), _GELU_ZERO, weight, bias)


def _product(rows: Node, scales: Node, zero: int, weight: Tensor, bias: Tensor) -> Node:
    """As a convolution, because with AVX2 alone OpenVINO's matrix product in 8 bits is slower than in float32."""
    steps = _weight_steps(weight.detach())
    codes = (weight.detach() / steps).round_().to(torch.int8)[..., None, None].contiguous().numpy()
    kernel = ops().convert(ops().constant(codes), "f32") * constant(steps[..., None, None])
    limits = [constant(limit) for limit in (-zero, 255 - zero) * 2]
    rounded = ops().fake_quantize(rows * (constant(1) / scales), *limits, 256)
    image = ops().transpose(reshaped(rounded, 1, 1, -1, weight.shape[1]), [0, 3, 1, 2])
    products = ops().transpose(ops().convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), [0, 2, 3, 1])
    return reshaped(products, 1, -1, len(weight)) * scales + constant(bias)
