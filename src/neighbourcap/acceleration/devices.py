"""The one rule for where the pipeline, the backbone and training run."""

import os
from typing import Any

import torch


def choose_device(asked: torch.device | str | int | None = None, model: Any = None) -> torch.device:
    """The device that was asked for, or the one where the user put `model`, or else a GPU if there is one."""
    if isinstance(asked, int):  # as in transformers' pipelines: a GPU's number, or -1
        return torch.device("cpu") if asked < 0 else torch.device(_best_kind(), asked)
    if asked is not None:
        return torch.device(asked)
    if getattr(model, "was_placed", False):
        return model.device
    return torch.device(_best_kind())


def _best_kind() -> str:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):  # `accelerate launch --cpu`
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
