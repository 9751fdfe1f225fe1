"""Keeps the machine's other accounts, and other web sites in the user's browser, from the photos and the actions."""

import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

_OWN_NAMES = ("127.0.0.1", "localhost")
_NO_TOKEN = "Open the address that the demo command printed, with its token. A tab that is open then works again."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def only_own_page(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in _OWN_NAMES:
        return JSONResponse({"message": "Open this page as 127.0.0.1 or localhost."}, 403)
    # A browser names the page's origin in every POST, and all routes that act are POSTs.
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"message": "Only the review page itself may ask for this."}, 403)
    # As in Jupyter, the address brings the token, and a cookie keeps it. Ports share cookies, so each has its own.
    token, cookie = request.app.state.token, f"neighbourcap-{request.url.port}"
    in_address, in_cookie = (
        secrets.compare_digest(given.get(name, "").encode(errors="replace"), token.encode())
        for given, name in ((request.query_params, "token"), (request.cookies, cookie))
    )
    if not (in_address or in_cookie):
        return JSONResponse({"message": _NO_TOKEN}, 403)
    response = await answer(request)
    if in_address:
        response.set_cookie(cookie, token, httponly=True, samesite="strict")
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
