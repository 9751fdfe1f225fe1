"""Reading photos in threads while the backbone works, in order and in bounded memory."""

import ctypes
import io
import os
import platform
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from ..errors import NeighbourcapError
from ._pixels import MAX_UNSHRUNK_PIXELS
from .images import _opened
from .raw_files import holds_raw, is_raw

Item = TypeVar("Item")
Result = TypeVar("Result")
_USUAL_RAW_PIXELS, _MANY_PIXELS = 30_000_000, 4_000_000


def read_ahead(
    items: Iterable[Item], read: Callable[[Item], Result], ahead: int
) -> Generator[tuple[Item, Future[Result]]]:
    """Each item with the future of its reading. `items` is taken in the caller's thread, at most `ahead` too soon."""
    pool, remaining = ThreadPoolExecutor(min(_cores(), ahead), "read-ahead"), iter(items)
    started = ((item, pool.submit(read, item)) for item in remaining)
    try:
        waiting = deque(islice(started, ahead))
        while waiting:
            yield waiting.popleft()
            waiting.extend(islice(started, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    """This process's share of those that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


class _Room:
    """Photos that are decoded at once have no more pixels together than one photo may have unshrunk."""

    def __init__(self) -> None:
        self._free, self._changed, self._queue = MAX_UNSHRUNK_PIXELS, threading.Condition(), threading.Lock()

    @contextmanager
    def __call__(self, photo: Any) -> Iterator[None]:
        needed = min(_pixels_of(photo), MAX_UNSHRUNK_PIXELS)
        with self._queue, self._changed:  # or small photos would keep passing a large one
            self._changed.wait_for(lambda: self._free >= needed)
            self._free -= needed
        try:
            yield
        finally:
            if needed > _MANY_PIXELS and platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # or each thread would keep the memory of its largest photo
            with self._changed:
                self._free += needed
                self._changed.notify()


room_to_decode = _Room()


def _pixels_of(photo: Any) -> int:
    if isinstance(photo, bytes) and holds_raw(io.BytesIO(photo), ""):
        return _USUAL_RAW_PIXELS
    if isinstance(photo, str | os.PathLike) and is_raw(Path(photo)):
        return _USUAL_RAW_PIXELS
    try:
        with _opened(photo) as image:
            if image.format not in ("JPEG", "MPO"):
                return image.width * image.height
            # A large JPEG is decoded at half its size or less, but a progressive one keeps all its coefficients.
            scale = (getattr(image, "decoderconfig", None) or (1,))[0]
            return image.width * image.height * scale**2 // (1 if image.info.get("progressive") else 4)
    except NeighbourcapError:  # Reading it will say why.
        return 0
