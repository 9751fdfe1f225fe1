"""The one rule for where the pipeline, the backbone and training run."""

import os
from typing import Any

import torch

from ...errors import SettingError


def choose_device(asked: torch.device | str | int | None = None, model: Any = None) -> torch.device:
    """The device that was asked for, or the one where the user put `model`, or else a GPU if there is one."""
    if isinstance(asked, int):  # as in transformers' pipelines: a GPU's number, or -1
        has_gpu = asked >= 0 and _best_kind() != "cpu"
        return torch.device(_best_kind(), asked) if has_gpu else getattr(model, "device", torch.device("cpu"))
    if asked is not None:
        return torch.device(asked)
    if getattr(model, "was_placed", False):
        return model.device
    return torch.device(_best_kind())


def mapped_device(device_map: Any) -> torch.device | None:
    """The one device of transformers' `device_map`. A captioner is small, and its layers read each other's weights."""
    if device_map is None:
        return None
    places = set(device_map.values()) if isinstance(device_map, dict) else {device_map}
    if len(places) != 1 or "disk" in places:
        raise SettingError(f"A captioner runs on one device, and can't follow the device_map {device_map}.")
    (place,) = places
    return choose_device(None if place in ("auto", "balanced", "balanced_low_0", "sequential") else place)


def _best_kind() -> str:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):  # `accelerate launch --cpu`
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
