"""Keeps other web sites from reading the photos or changing anything through the user's browser."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

_OWN_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def only_own_page(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in _OWN_NAMES:
        return JSONResponse({"message": "Open this page as 127.0.0.1 or localhost."}, 403)
    # A browser names the page's origin in every POST, and all routes that act are POSTs.
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"message": "Only the review page itself may ask for this."}, 403)
    response = await answer(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
