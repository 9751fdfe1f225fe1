"""Background work in small steps, which gives way to whatever a person asks for."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ...errors import NeighbourcapError

logger = logging.getLogger(__name__)
_PAUSE = 0.5  # seconds after a request, since one action of the page is several requests in a row


class Worker:
    """`step` says whether there is more to do, and takes `lock` itself. After a failure, a request starts it again."""

    def __init__(self, step: Callable[[], bool], lock: AbstractContextManager[object]) -> None:
        self.failure = ""
        self._step, self._lock = step, lock
        self._waiting: list[None] = []
        self._quiet_until = 0.0
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="review", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        self._thread.join()

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._waiting.append(None)
        try:
            with self._lock:
                yield
        finally:
            self._quiet_until = time.monotonic() + _PAUSE
            self._waiting.pop()
            self._woken.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            if self._waiting or time.monotonic() < self._quiet_until:
                self._stopped.wait(_PAUSE / 5)
            elif not self._try_step():
                self._woken.wait()
                self._woken.clear()

    def _try_step(self) -> bool:
        try:
            has_more, self.failure = self._step(), ""
            return has_more
        except Exception as error:  # The page must be able to say why nothing more appears.
            self.failure = str(error)
            logger.error("%s", error, exc_info=not isinstance(error, NeighbourcapError | OSError))
            return False
