"""An error in the shape that the client of each route reads."""

import logging

import anyio
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

logger = logging.getLogger(__name__)
Refused = tuple[int, str]
_DISCARDING_SECONDS = 30


def refusal(path: str, status: int, message: str) -> JSONResponse:
    """It is logged too, since tools such as PhotoPrism don't show it."""
    logger.warning("Answered %r with %d: %s", path[:100], status, message)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if "/v1/" not in path:
        return JSONResponse({"error": message}, status, headers)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "invalid_api_key" if status == 401 else None
    return JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": code}}, status, headers)


async def refuse_and_discard(
    scope: Scope, receive: Receive, send: Send, refused: Refused, has_more: bool = True
) -> None:
    """Answers at once, and then discards the body: closing on unread bytes would reset the connection."""
    response = refusal(scope["path"], *refused)
    await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with anyio.move_on_after(_DISCARDING_SECONDS):
        while has_more:
            has_more = (await receive()).get("more_body", False)
    await send({"type": "http.response.body"})
