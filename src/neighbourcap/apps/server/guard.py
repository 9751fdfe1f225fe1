"""Who may ask, and how much they may send. It is settled before a route sees the request."""

import ipaddress
import re
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...errors import SettingError
from .refusals import refusal

Refused = tuple[int, str]
_DISCARDING_SECONDS = 30


class Access:
    def __init__(self, api_key: str | None, allowed_hosts: Sequence[str], max_bytes: int) -> None:
        if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
            raise SettingError(
                "The key must be ASCII letters, digits and signs with no space, so that headers hold it."
            )
        if max_bytes < 1:
            raise SettingError(f"max_bytes must be at least 1, not {max_bytes}.")
        self.api_key, self.max_bytes, self.hosts = api_key, max_bytes, {"localhost"}
        for host in [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts:
            if (name := _host_name(host)) is None:
                raise SettingError(f"An allowed host is one name, such as photos.example, and {host!r} isn't.")
            self.hosts.add(name)

    @property
    def too_large(self) -> Refused:
        return 413, f"The request is over the limit of {self.max_bytes:,} bytes. Send a smaller photo."

    def why_refused(self, scope: Scope) -> Refused | None:
        headers, own = Headers(scope=scope), _address((scope.get("server") or [None])[0])
        if self.api_key is None and own is not None and not own.is_loopback:
            return 403, "This server has no key, so it answers only on 127.0.0.1. Start it with one."
        # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
        if not self._allows(host := headers.get("host", "")):
            return 403, f"The host {host[:100]!r} isn't this server's. If it is, name it in --allowed_hosts."
        if self.api_key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), self.api_key.encode()):
                return 401, "The key is missing or wrong. Send the header `Authorization: Bearer KEY`."
        elif (page := re.match(r"https?://(.*)|null$", headers.get("origin", ""))) and not self._allows(page[1] or ""):
            return 403, f"The web page {page[0][:100]!r} may not use this server. Name its host in --allowed_hosts."
        length = headers.get("content-length", "")
        return self.too_large if length.isdecimal() and int(length) > self.max_bytes else None

    def _allows(self, host: str) -> bool:
        address = _address(name := _host_name(host))
        return name in self.hosts or (address is not None and (address.is_loopback or self.api_key is not None))


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname if re.fullmatch(r"[\w.:\[\]-]+", host) else None
    except ValueError:
        return None


def _address(name: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(name or "")
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


class Guard:
    """Reads the whole body first, so that no answer goes to a client which is still sending and would miss it."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refused, body, has_more = self.access.why_refused(scope), bytearray(), True
        while has_more and not refused:
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
            refused = self.access.too_large if len(body) > self.access.max_bytes else None
        unread = [] if refused else [{"type": "http.request", "body": bytes(body)}]
        del body
        if refused:
            return await _refuse(scope, receive, send, refused, has_more)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, receive_again, send)


async def _refuse(scope: Scope, receive: Receive, send: Send, refused: Refused, has_more: bool) -> None:
    """Answers at once, and then discards the body: closing on unread bytes would reset the connection."""
    response = refusal(scope["path"], *refused)
    await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with anyio.move_on_after(_DISCARDING_SECONDS):
        while has_more:
            has_more = (await receive()).get("more_body", False)
    await send({"type": "http.response.body"})
