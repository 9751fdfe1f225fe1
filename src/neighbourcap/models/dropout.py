"""Dropout with a cheaper mask. On a CPU, torch's takes a twentieth of a training step."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        dropped = round(self.p * _LEVELS)
        if not (self.training and inputs.is_cpu and 0 < dropped < _LEVELS):
            return super().forward(inputs)
        # One 64-bit draw decides four elements.
        draws = torch.empty(inputs.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: inputs.numel()].view(inputs.shape) >= dropped - _LEVELS // 2
        return inputs * kept.to(inputs.dtype).mul_(_LEVELS / (_LEVELS - dropped))
