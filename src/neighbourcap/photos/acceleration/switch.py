"""The one switch for all acceleration, and what the processor offers while it is on."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from ...errors import unknown_choice

_VARIABLE = "NEIGHBOURCAP_ACCELERATION"


def is_enabled() -> bool:
    value = os.environ.get(_VARIABLE) or "on"
    if value.lower() not in ("on", "off"):
        raise unknown_choice(f"{_VARIABLE} value", value, ("on", "off"))
    return value.lower() == "on"


def processor_features() -> Mapping[str, Any]:
    """Empty where the switch is off or torch can't tell, which sends every caller down its plain path."""
    return getattr(torch.cpu, "get_capabilities", dict)() if is_enabled() else {}


def has_int8() -> bool:
    return bool(processor_features().get("avx2"))


def has_vnni() -> bool:
    """Whether the processor adds 8-bit products in 32 bits, so that weights can use all their codes."""
    return any(map(processor_features().get, ("avx512_vnni", "avx_vnni")))


def gains_from_bf16(device_type: str) -> bool:
    """Only with instructions for it: emulated, it is up to a hundred times slower."""
    if device_type == "cpu":
        return any(map(processor_features().get, ("avx512_bf16", "amx_bf16")))
    return is_enabled() and device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
