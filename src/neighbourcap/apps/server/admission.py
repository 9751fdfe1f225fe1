"""Reading requests' bodies, but only so many bytes at once. The others wait in the network, and take no memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .guard import Access
from .refusals import refuse_and_discard

BYTES_AT_ONCE = 110_000_000  # a body is there about four times, as JSON, base64 and photo
STALLED_SECONDS = 30
_FREE_BYTES = 2**17


class Admission:
    """Reads the whole body first, so that no answer goes to a client which is still sending and would miss it."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access
        self._free, self._freed = BYTES_AT_ONCE, asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        length, most = Headers(scope=scope).get("content-length", ""), self.access.max_bytes
        size = int(length) if length.isdecimal() else most
        refused, body, has_more, has_room = self.access.too_large if size > most else None, bytearray(), True, False
        async with AsyncExitStack() as held:
            while has_more and not refused:
                message: Message = {}
                with anyio.move_on_after(STALLED_SECONDS):  # or it would keep its room for ever
                    message = await receive()
                if not message:
                    refused = 408, f"No more of the request came for {STALLED_SECONDS} seconds."
                    break
                if message["type"] == "http.disconnect":
                    return None
                body += message.get("body", b"")
                has_more = message.get("more_body", False)
                if len(body) > most:
                    refused = self.access.too_large
                elif len(body) > _FREE_BYTES and not has_room:
                    has_room = await held.enter_async_context(self._room(min(size, BYTES_AT_ONCE)))
            unread = [] if refused else [{"type": "http.request", "body": bytes(body)}]
            del body

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            if not refused:
                return await self.app(scope, receive_again, send)
        return await refuse_and_discard(scope, receive, send, refused, has_more)

    @asynccontextmanager
    async def _room(self, size: int) -> AsyncIterator[bool]:
        """A small request that fits passes the large ones that wait."""
        while self._free < size:
            await self._freed.wait()
        self._free -= size
        try:
            yield True
        finally:
            self._free += size
            self._freed.set()
            self._freed = asyncio.Event()
