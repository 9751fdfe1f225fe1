"""An error in the shape that the client of each route reads."""

import logging

from fastapi.responses import JSONResponse

logger = logging.getLogger(__name__)


def refusal(path: str, status: int, message: str) -> JSONResponse:
    """It is logged too, since tools such as PhotoPrism don't show it."""
    logger.warning("Answered %r with %d: %s", path[:100], status, message)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if "/v1/" not in path:
        return JSONResponse({"error": message}, status, headers)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "invalid_api_key" if status == 401 else None
    return JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": code}}, status, headers)
