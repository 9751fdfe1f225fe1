"""Captioning the photos of concurrent requests together, with the memory as it is on disk now."""

import asyncio
import logging
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from ...captioning.pipeline import CaptionPipeline
from ...errors import ImageError, NeighbourcapError, SettingError
from ...memory.folder import MANIFEST
from ...photos.read_ahead import room_to_decode

logger = logging.getLogger(__name__)
Result = dict[str, Any]
_DECODED_AT_ONCE = 4


class _Waiting(NamedTuple):
    prepared: Any
    reports: tuple[str, ...]
    prompt: str
    result: Future[Result]


class Batcher:
    """No request waits for company. Those that come in during one batch make up the next."""

    def __init__(self, pipe: CaptionPipeline, batch_size: int) -> None:
        if batch_size < 1:
            raise SettingError(f"batch_size must be at least 1, not {batch_size}.")
        self.pipe, self._batch_size = pipe, batch_size
        self._readers, self._worker = ThreadPoolExecutor(_DECODED_AT_ONCE), ThreadPoolExecutor(1)
        self._waiting: deque[_Waiting] = deque()
        self._places = asyncio.Semaphore(2 * batch_size + _DECODED_AT_ONCE)  # a tiny file has as many pixels in here
        self._manifests: list[Any] | None = None
        self._has_changed = False

    async def caption(self, photo: bytes, reports: tuple[str, ...] = (), prompt: str = "") -> Result:
        """`reports` are the pipeline's `return_` options. A bad photo fails here, before it joins a batch."""
        async with self._places:
            prepared = await asyncio.wrap_future(self._readers.submit(self._prepare, photo))
            if isinstance(prepared, NeighbourcapError):
                raise type(prepared)(*prepared.args)
            self._waiting.append(waiting := _Waiting(prepared, reports, prompt, Future()))
            self._worker.submit(self._run_batch)
            return await asyncio.wrap_future(waiting.result)

    def _prepare(self, photo: bytes) -> Any:
        with room_to_decode(photo):
            try:
                return self.pipe.preprocess(photo)
            except NeighbourcapError as error:  # its traceback would keep a half-decoded picture in memory
                return type(error)(*error.args)

    async def reload(self) -> bool:
        """Whether the memory has changed since this was last asked."""

        def reload() -> bool:
            has_changed, self._has_changed = self.pipe.reload_memory() or self._has_changed, False
            return has_changed

        return await asyncio.wrap_future(self._worker.submit(reload))

    def _run_batch(self) -> None:
        batches = defaultdict(list)
        for _ in range(min(self._batch_size, len(self._waiting))):
            if (waiting := self._waiting.popleft()).result.set_running_or_notify_cancel():
                batches[waiting.reports, waiting.prompt].append(waiting)
        for (reports, prompt), batch in batches.items():
            try:
                self._take_up_edits()
                options: dict[str, Any] = {f"return_{name}": True for name in ("failure", *reports)}
                options |= {"prompt": prompt} if prompt else {}
                results = self.pipe([each.prepared for each in batch], batch_size=len(batch), **options)
            except Exception as error:  # whatever it is, its requests must get an answer
                for each in batch:
                    each.result.set_exception(error)
            else:
                for each, result in zip(batch, results, strict=True):
                    if failure := result[0].get("failure"):
                        each.result.set_exception(ImageError(f"Couldn't caption the photo: {failure}"))
                    else:
                        each.result.set_result(result[0])

    def _take_up_edits(self) -> None:
        """An edit replaces the manifest last. A memory that can't be read leaves the one before it in use."""
        memories = [part.memory for part in self.pipe.reader.parts]
        folders = [memory.folder for memory in memories if memory is not None and memory.folder]
        manifests: list[Any] = []
        for folder in folders:
            try:
                status = (folder / MANIFEST).stat()
                manifests.append((status.st_ino, status.st_mtime_ns, status.st_size))
            except OSError:
                manifests.append(None)
        if manifests != self._manifests:
            self._manifests = manifests
            try:
                self._has_changed |= self.pipe.reload_memory()
            except NeighbourcapError as error:
                logger.warning("%s The memory stays as it was.", error)
