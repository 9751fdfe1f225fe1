"""Ollama's routes."""

import json
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from ...storage import digest_json
from .answering import MODEL_NAME, Body, answer, latest_photos
from .batching import Batcher


class _Asked(Body):
    stream: bool | None = None
    format: Literal["", "json"] | dict[str, Any] | None = None


class _Generate(_Asked):
    prompt: str | None = None
    images: list[str] | None = None


class _Message(BaseModel):
    images: list[str] | None = None


class _Chat(_Asked):
    messages: list[_Message] | None = None


def ollama_routes(batcher: Batcher) -> APIRouter:
    router, model = APIRouter(prefix="/api"), batcher.pipe.model
    details = {"parent_model": "", "format": "safetensors", "family": MODEL_NAME, "families": [MODEL_NAME]}
    details |= {"parameter_size": f"{model.num_parameters() / 1e6:.1f}M", "quantization_level": ""}
    described = {"modified_at": _now(), "details": details, "capabilities": ["completion", "vision"]}
    listed = described | dict.fromkeys(("name", "model"), f"{MODEL_NAME}:latest")
    listed |= {"size": model.get_memory_footprint(), "digest": digest_json(model.config.to_json_string())}

    async def reply(asked: _Asked, photos: Sequence[str] | None, wrap: Callable[[str], dict[str, Any]]) -> Response:
        """`photos` is None for an empty request, with which clients have a model loaded."""
        started = time.perf_counter_ns()
        schema = asked.format if isinstance(asked.format, dict) else {} if asked.format else None
        text = "" if photos is None else await answer(batcher, photos, schema)
        duration = time.perf_counter_ns() - started
        chunk = {"model": asked.model_name, "created_at": _now(), **wrap(text), "done": True}
        chunk |= {"done_reason": "load" if photos is None else "stop", "total_duration": duration, "load_duration": 0}
        chunk |= {"prompt_eval_count": 0, "prompt_eval_duration": 0}
        chunk |= {"eval_count": len(text.split()), "eval_duration": duration}
        # A stream is this one chunk. Most clients join the chunks, but PhotoPrism keeps only the last.
        kind = "application/json" if asked.stream is False else "application/x-ndjson"
        return Response(json.dumps(chunk) + "\n", media_type=kind)

    @router.post("/generate")
    async def generate(request: Request) -> Response:
        asked = await _Generate.of(request)
        return await reply(asked, asked.images or (() if asked.prompt else None), lambda text: {"response": text})

    @router.post("/chat")
    async def chat(request: Request) -> Response:
        asked = await _Chat.of(request)
        photos = latest_photos(message.images for message in asked.messages) if asked.messages else None
        return await reply(asked, photos, lambda text: {"message": {"role": "assistant", "content": text}})

    @router.get("/tags")
    @router.get("/ps")
    async def models() -> dict[str, Any]:
        return {"models": [listed]}

    @router.post("/show")
    async def show() -> dict[str, Any]:
        return described | {"model_info": {"general.architecture": MODEL_NAME}}

    @router.get("/version")
    async def own_version() -> dict[str, str]:
        return {"version": version("neighbourcap")}

    return router


def _now() -> str:
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")
