"""A linear layer for time loops, whose weight gradient is one large product instead of a small one per step."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ...photos.acceleration.products import linear, suits_onednn

_Records = list[tuple[Tensor, Tensor]]
_LOOP: ContextVar[dict[Tensor, tuple[Tensor, Tensor, _Records]] | None] = ContextVar("loop", default=None)


@contextmanager
def time_loop() -> Iterator[None]:
    token = _LOOP.set({})
    try:
        yield
    finally:
        _LOOP.reset(token)


class _WeightGradient(torch.autograd.Function):
    """Every step depends on this node, so autograd reaches it after all of them have left their records."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, records: _Records) -> Tensor:
        ctx.records = records
        return weight.new_zeros(())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        inputs, gradients = (torch.cat(part) for part in zip(*ctx.records, strict=True))
        ctx.records.clear()
        return linear(gradients.T, inputs.T), None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, anchor: Tensor, weight: Tensor, records: _Records) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.records = records
        return linear(inputs, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.records.append((inputs.detach(), gradient))
        return linear(gradient, weight.T) if ctx.needs_input_grad[0] else None, gradient.new_zeros(()), None, None


def loop_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Equal to `F.linear`. With the few rows of one step, a CPU spends more on moving gradients than on sums."""
    loop = _LOOP.get()
    if not (torch.is_grad_enabled() and weight.requires_grad and inputs.is_cpu):
        return linear(inputs, weight, bias)
    if loop is None:
        if not suits_onednn(inputs, weight):
            return linear(inputs, weight, bias)
        with time_loop():  # of one step, since that gives oneDNN's products a gradient
            return loop_linear(inputs, weight, bias)
    if inputs.ndim > 2:
        return loop_linear(inputs.flatten(0, -2), weight, bias).unflatten(0, inputs.shape[:-1])
    if weight not in loop:
        records: _Records = []
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        loop[weight] = _WeightGradient.apply(weight, records), weight.detach().to(dtype), records
    anchor, cast, records = loop[weight]
    outputs = _Step.apply(inputs.to(cast.dtype), anchor, cast, records).to(weight.dtype)
    return outputs if bias is None else outputs + bias


class LoopLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return loop_linear(inputs, self.weight, self.bias)
