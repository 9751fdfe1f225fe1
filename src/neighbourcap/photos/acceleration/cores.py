"""One photo to a core. That is faster than sharing every product among the cores, which then wait for each other."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from .switch import is_enabled

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_own_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` must set its own gradient mode, which belongs to a thread."""
    cores = torch.get_num_threads()
    if not is_enabled() or cores == 1 or 2 * len(items) <= cores:
        return [work(item) for item in items]
    try:
        return list(_workers(cores, os.getpid()).map(work, items))
    finally:
        torch.set_num_threads(cores)  # a worker's choice has become the default for new threads


@cache
def _workers(cores: int, process: int) -> ThreadPoolExecutor:
    """They are kept, since each has its own compiled kernels. A forked process has none of its parent's."""
    return ThreadPoolExecutor(cores, "backbone", initializer=_use_one_core)


def _use_one_core() -> None:
    torch.get_num_threads()  # or torch would apply its default at the thread's first product
    torch.set_num_threads(1)
