"""Who may ask. It is settled before a route sees the request."""

import ipaddress
import re
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ...errors import SettingError
from .refusals import Refused, refusal, refuse_and_discard


class Access:
    def __init__(
        self, api_key: str | None, allowed_hosts: Sequence[str], max_bytes: int, trusted_clients: Sequence[str] = ()
    ) -> None:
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
        try:
            clients = [trusted_clients] if isinstance(trusted_clients, str) else trusted_clients
            self.trusted = [ipaddress.ip_network(client, strict=False) for client in clients]
        except ValueError as error:
            raise SettingError(
                f"A trusted client is an address such as 192.168.1.20 or 172.17.0.0/16: {error}."
            ) from None

    @property
    def too_large(self) -> Refused:
        return 413, f"The request is over the limit of {self.max_bytes:,} bytes. Send a smaller photo."

    def why_refused(self, scope: Scope) -> Refused | None:
        headers = Headers(scope=scope)
        own, client = (_address((scope.get(end) or [None])[0]) for end in ("server", "client"))
        is_direct = "x-forwarded-for" not in headers  # uvicorn believes that header of any local program
        is_trusted = any(client in network for network in self.trusted if client and is_direct)
        if self.api_key is None and not is_trusted and own is not None and not own.is_loopback:
            return 403, f"This server has no key, so it doesn't answer {client}. Set one, or see --trusted_clients."
        # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
        host, is_for_others = headers.get("host", ""), self.api_key is not None or is_trusted
        if not self.is_named(host) and not (is_for_others and _address(_host_name(host))):
            return 403, f"The host {host[:100]!r} isn't this server's. If it is, name it in --allowed_hosts."
        if self.api_key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self.api_key.encode()):
                return None
            if not is_trusted:
                advice = f"Send the header `Authorization: Bearer KEY`, or name {client} in --trusted_clients."
                return 401, f"The key is missing or wrong. {advice}"
        page = re.match(r"https?://(.*)|null$", headers.get("origin", ""))
        return _foreign_page(page[0]) if page and not self.is_named(page[1] or "") else None

    def is_named(self, host: str) -> bool:
        address = _address(name := _host_name(host))
        return name in self.hosts or (address is not None and address.is_loopback)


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
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refused := self.access.why_refused(scope)):
            return await refuse_and_discard(scope, receive, send, refused)
        return await self.app(scope, receive, send)


class OtherPages(CORSMiddleware):
    """Lets the allowed web pages read the answers. A browser asks for that first, and without the key."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        super().__init__(app, allow_methods=["GET", "HEAD", "POST"], allow_headers=["*"], allow_private_network=True)
        self.access = access

    def is_allowed_origin(self, origin: str) -> bool:
        return self.access.is_named(origin.partition("://")[2])

    def preflight_response(self, request_headers: Headers) -> Response:
        if not self.is_allowed_origin(request_headers["origin"]):
            return refusal("/", *_foreign_page(request_headers["origin"]))
        return super().preflight_response(request_headers)


def _foreign_page(origin: str) -> Refused:
    return 403, f"The web page {origin[:100]!r} may not use this server. Name its host in --allowed_hosts."
