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
from .answering import MODEL_NAME, Body, answer
from .batching import Batcher
from .chats import Said
from .refusals import refusal


class _Asked(Body):
    stream: bool | None = None
    format: Literal["", "json"] | dict[str, Any] | None = None


class _Generate(_Asked):
    prompt: str | None = None
    system: str | None = None
    images: list[str] | None = None


class _Message(BaseModel):
    role: str | None = None
    content: str | None = None
    images: list[str] | None = None


class _Chat(_Asked):
    messages: list[_Message] | None = None


class _Pull(_Asked):
    name: str | None = None  # what older clients call the model


def ollama_routes(batcher: Batcher) -> APIRouter:
    router, model = APIRouter(prefix="/api"), batcher.pipe.writer.model
    details = {"parent_model": "", "format": "safetensors", "family": MODEL_NAME, "families": [MODEL_NAME]}
    size, parameters = (model.get_memory_footprint(), model.num_parameters()) if model is not None else (0, 0)
    details |= {"parameter_size": f"{parameters / 1e6:.1f}M", "quantization_level": ""}
    described: dict[str, Any] = {"modified_at": _now(), "details": details, "capabilities": ["completion", "vision"]}
    listed = described | dict.fromkeys(("name", "model"), f"{MODEL_NAME}:latest")
    listed |= {"size": size, "digest": digest_json(batcher.pipe.writer.fingerprint())}

    async def reply(asked: _Asked, chat: Sequence[Said], wrap: Callable[[str], dict[str, Any]]) -> Response:
        """With an empty `chat`, clients have a model loaded."""
        started = time.perf_counter_ns()
        schema = asked.format if isinstance(asked.format, dict) else {} if asked.format else None
        text = await answer(batcher, chat, schema) if chat else ""
        duration = time.perf_counter_ns() - started
        head = {"model": asked.model_name, "created_at": _now()}
        chunk = head | wrap(text) | {"done": True}
        chunk |= {"done_reason": "stop" if chat else "load", "total_duration": duration, "load_duration": 0}
        chunk |= {"prompt_eval_count": 0, "prompt_eval_duration": 0}
        chunk |= {"eval_count": len(text.split()), "eval_duration": duration}
        # LiteLLM ignores the last chunk's text, and PhotoPrism keeps only that. But PhotoPrism never asks for a stream.
        if asked.stream and text:
            return _lines(asked, head | wrap(text) | {"done": False}, chunk | wrap(""))
        return _lines(asked, chunk)

    @router.post("/generate")
    async def generate(request: Request) -> Response:
        asked = await _Generate.of(request)
        chat = [Said("user", asked.prompt or "", asked.images or ())] if asked.prompt or asked.images else []
        chat = [Said("system", asked.system, ()), *chat] if chat and asked.system else chat
        return await reply(asked, chat, lambda text: {"response": text})

    @router.post("/chat")
    async def chat(request: Request) -> Response:
        asked = await _Chat.of(request)
        said = [Said(each.role, each.content or "", each.images or ()) for each in asked.messages or ()]
        return await reply(asked, said, lambda text: {"message": {"role": "assistant", "content": text}})

    @router.post("/pull")
    async def pull(request: Request) -> Response:
        asked = await _Pull.of(request)
        if (name := asked.model or asked.name or "").lower() not in (MODEL_NAME, listed["name"]):
            return refusal("/api/pull", 404, f"This server has only {MODEL_NAME}, and can't download {name[:100]!r}.")
        return _lines(asked, {"status": "success"})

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


def _lines(asked: _Asked, *chunks: dict[str, Any]) -> Response:
    kind = "application/json" if asked.stream is False else "application/x-ndjson"
    return Response("".join(json.dumps(chunk) + "\n" for chunk in chunks), media_type=kind)


def _now() -> str:
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")
