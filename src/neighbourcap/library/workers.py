"""Captioning several batches at once, where writing captions takes a good part of the time, as in a renewal.

A search is thousands of small steps, which neither torch's threads nor Python's can share. So each core gets a
process. Only Linux can start one safely as a copy of this one, which takes no time and shares the model's memory.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np
import torch

from ..captioning.flow import caption
from ..captioning.reader import Reader
from ..captioning.settings import Settings
from ..captioning.writers.base import Writer
from ..errors import NeighbourcapError
from ..models.images import PreparedImage
from ..photos.input import Input

Batch = list[tuple[Input, PreparedImage]]
Way = tuple[Reader, Writer, Settings]
_SECONDS_ALONE, _LEAST_SHARE = 2.0, 0.15  # of the time that writing captions must have taken
_MOST_WORKERS = 16  # one process reads and stores for all of them
_way: Any = None  # in a worker


def captioned_batches(way: Way, batches: Iterator[Batch]) -> Generator[tuple[Batch, Any]]:
    """In order, each batch with its captions."""
    workers = min(torch.get_num_threads(), _MOST_WORKERS)
    can_share = sys.platform == "linux" and workers > 1 and way[1].can_fork
    can_share = can_share and not multiprocessing.current_process().daemon
    began, captioning = time.monotonic(), 0.0
    for batch in batches:
        before = time.monotonic()
        results = caption([image for _, image in batch], *way)
        captioning += time.monotonic() - before
        yield batch, results
        if can_share and captioning > max(_SECONDS_ALONE, _LEAST_SHARE * (time.monotonic() - began)):
            yield from _shared(way, batches, workers)


def _shared(way: Way, batches: Iterator[Batch], workers: int) -> Generator[tuple[Batch, Any]]:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (way,))
    waiting: deque[tuple[Batch, Future[Any]]] = deque()
    try:
        for batch in batches:
            # As arrays, since torch would pass each tensor through a file of shared memory.
            images = [{name: regions.numpy() for name, regions in image.regions.items()} for _, image in batch]
            waiting.append((batch, pool.submit(_caption, images, [image.people for _, image in batch])))
            while waiting and (len(waiting) > 2 * workers or waiting[0][1].done()):
                yield waiting[0][0], waiting.popleft()[1].result()
        yield from ((batch, results.result()) for batch, results in waiting)
    except BrokenProcessPool as error:
        raise NeighbourcapError(
            "A process of this job was killed, perhaps for lack of memory. Run the same command again to continue."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(way: Way) -> None:
    global _way
    _way, way[0].turn = way, threading.RLock()  # another thread may have had its turn when the copy was made
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # OpenMP's threads weren't copied, and asking for them would hang.
    torch.set_num_threads(1)
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker that outlived a killed job would keep the lock on its output."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _caption(images: list[dict[str, np.ndarray]], people: list[Any]) -> Any:
    regions = [{name: torch.from_numpy(own) for name, own in image.items()} for image in images]
    return caption([PreparedImage(regions=own, people=who) for own, who in zip(regions, people, strict=True)], *_way)
