"""The app: its own two routes, the others', and its errors."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

from ...captioning.pipeline import CaptionPipeline
from ...errors import NeighbourcapError, ServerError, SettingError, StorageError
from .admission import Admission
from .batching import Batcher
from .guard import Access, Guard, OtherPages
from .ollama_routes import ollama_routes
from .openai_routes import openai_routes
from .refusals import refusal

_ROUTES = "POST to /caption, /reload, /api/generate, /api/chat, /v1/chat/completions or /v1/responses."


def build_app(pipe: CaptionPipeline, access: Access, batch_size: int) -> FastAPI:
    if not pipe.reader.takes_photos:
        raise SettingError("This model was trained on precomputed regions, so it can't caption a request's photo.")
    app, batcher = FastAPI(title="neighbourcap", openapi_url=None), Batcher(pipe, batch_size)
    for middleware in (Admission, Guard, OtherPages):  # a request meets the last one first
        app.add_middleware(middleware, access=access)
    app.include_router(ollama_routes(batcher))
    app.include_router(openai_routes(batcher))

    @app.api_route("/", methods=["GET", "HEAD"])
    async def health() -> Response:
        return PlainTextResponse("neighbourcap is running")

    @app.post("/caption")
    async def caption(request: Request) -> dict[str, Any]:
        return await batcher.caption(await request.body(), ("neighbours",))

    @app.post("/reload")
    async def reload() -> dict[str, bool]:
        return {"changed": await batcher.reload()}

    @app.exception_handler(NeighbourcapError)
    async def refused(request: Request, error: NeighbourcapError) -> Response:
        path = request.scope["path"]
        is_ours = isinstance(error, StorageError) and not path.endswith(("/caption", "/reload"))
        return refusal(path, 502 if isinstance(error, ServerError) else 500 if is_ours else 400, str(error))

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        response = refusal(request.scope["path"], error.status_code, f"{error.detail}. {_ROUTES}")
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        return refusal(request.scope["path"], 500, f"The server failed with {type(error).__name__}. Its log says more.")

    return app
