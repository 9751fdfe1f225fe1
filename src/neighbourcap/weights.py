"""Loaded weights are views of their file, which stays mapped, and in memory, while any one of them is in use."""

from collections.abc import Container

from torch import nn


def copy_out_of_file(model: nn.Module, except_weights_of: Container[nn.Module] = ()) -> None:
    for module in model.modules():
        for name, weight in module.named_parameters(recurse=False):
            if name != "weight" or module not in except_weights_of:
                weight.data = weight.data.clone()
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.clone())  # with only its data replaced, a view would keep its base
