"""The processes that share a job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
# One process may extract or score for hours while the others wait.
PATIENCE = timedelta(days=7)


def default_device() -> torch.device:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):  # `accelerate launch --cpu`
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


@dataclass(frozen=True)
class Processes:
    index: int
    count: int
    device: torch.device

    @classmethod
    def alone(cls, device: torch.device | None = None) -> "Processes":
        return cls(0, 1, device or default_device())

    @classmethod
    def launched(cls) -> "Processes":
        """Those that `accelerate launch` started, or this one alone."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls.alone()
        from accelerate import PartialState

        state = PartialState(cpu=default_device().type != "cuda", timeout=PATIENCE)
        return cls(state.process_index, state.num_processes, state.device)

    @property
    def is_main(self) -> bool:
        return self.index == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.index :: self.count]

    def gather(self, value: Any) -> list[Any]:
        """Every process's `value`, in order."""
        if self.count == 1:
            return [value]
        values = [None] * self.count
        torch.distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)
