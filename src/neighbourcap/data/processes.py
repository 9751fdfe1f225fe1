"""The processes that share a job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch

from ..photos.acceleration.devices import choose_device

Item = TypeVar("Item")
# One process may extract or score for hours while the others wait.
PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Processes:
    index: int
    count: int
    device: torch.device

    @classmethod
    def alone(cls, device: torch.device | None = None, model: Any = None) -> "Processes":
        return cls(0, 1, choose_device(device, model))

    @classmethod
    def launched(cls, model: Any = None) -> "Processes":
        """Those that `accelerate launch` started, or this one alone."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls.alone(model=model)
        from accelerate import PartialState

        state = PartialState(cpu=choose_device(model=model).type != "cuda", timeout=PATIENCE)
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
