"""A linear layer for time loops, whose weight gradient is one large product instead of a small one per step."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_Records = list[tuple[Tensor, Tensor]]
_LOOP: ContextVar[dict[nn.Module, tuple[Tensor, Tensor, _Records]] | None] = ContextVar("loop", default=None)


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
        return gradients.T @ inputs, None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, anchor: Tensor, weight: Tensor, records: _Records) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.records = records
        return inputs @ weight.T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.records.append((inputs.detach(), gradient))
        return gradient @ weight, gradient.new_zeros(()), None, None


class LoopLinear(nn.Linear):
    """Equal to `nn.Linear`. With the few rows of one step, a CPU spends more on moving gradients than on sums."""

    def forward(self, inputs: Tensor) -> Tensor:
        loop = _LOOP.get()
        learning = torch.is_grad_enabled() and self.weight.requires_grad
        if loop is None or not learning or not inputs.is_cpu:
            return super().forward(inputs)
        if self not in loop:
            records: _Records = []
            dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else self.weight.dtype
            loop[self] = _WeightGradient.apply(self.weight, records), self.weight.detach().to(dtype), records
        anchor, weight, records = loop[self]
        outputs = _Step.apply(inputs.to(weight.dtype), anchor, weight, records).to(self.weight.dtype)
        return outputs if self.bias is None else outputs + self.bias
