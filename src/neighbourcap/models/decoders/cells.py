"""Recurrent cells that take their summed input gates, so that parts of the sum can leave the time loop."""

import torch
from torch import Tensor


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """`gates` is (rows, 4 x size): input, forget, output, candidate."""
    sigmoids, candidate = gates.split(3 * cell.shape[1], dim=1)
    return _update(sigmoids, candidate.tanh(), cell)


def maxout_cell(gates: Tensor, cell: Tensor, attended: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Rennie et al.'s cell. `gates` is (rows, 5 x size); `attended` (rows, 2 x size) joins the candidates only."""
    sigmoids, candidates = gates.split(3 * cell.shape[1], dim=1)
    if attended is not None:
        candidates = candidates + attended
    return _update(sigmoids, torch.maximum(*candidates.chunk(2, dim=1)), cell)


def _update(sigmoids: Tensor, candidate: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    input_gate, forget_gate, output_gate = sigmoids.sigmoid().chunk(3, dim=1)
    cell = forget_gate * cell + input_gate * candidate
    return output_gate * cell.tanh(), cell
