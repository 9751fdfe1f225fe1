"""OpenAI's routes. A search has no first word before it ends, so a stream brings the caption in one piece."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from .answering import MODEL_NAME, answer
from .batching import Batcher
from .openai_requests import ChatRequest, ResponseRequest

Json = dict[str, Any]
_EVENTS = "text/event-stream"


def openai_routes(batcher: Batcher) -> APIRouter:
    router = APIRouter(prefix="/v1")
    listed = {"id": MODEL_NAME, "object": "model", "created": int(time.time()), "owned_by": MODEL_NAME}

    @router.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [listed]}

    @router.get("/models/{name:path}")
    async def model(name: str) -> Json:
        return listed | {"id": name}

    @router.post("/chat/completions")
    async def chat(request: Request) -> Response:
        asked = await ChatRequest.of(request)
        text = await answer(batcher, asked.chat, asked.response_format.wanted if asked.response_format else None)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": asked.model_name}
        usage = {"prompt_tokens": 0} | dict.fromkeys(("completion_tokens", "total_tokens"), len(text.split()))
        message = {"role": "assistant", "content": text, "refusal": None}
        if not asked.stream:
            choices = _choices("stop", message=message)
            return JSONResponse(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        chunks: list[Json] = [{"choices": _choices(None, delta=message)}, {"choices": _choices("stop", delta={})}]
        if asked.stream_options and asked.stream_options.include_usage:
            chunks.append({"choices": [], "usage": usage})
        lines = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        return Response("".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"]), media_type=_EVENTS)

    @router.post("/responses")
    async def respond(request: Request) -> Response:
        asked = await ResponseRequest.of(request)
        schema = asked.text.format.wanted if asked.text and asked.text.format else None
        response = _response(asked.model_name, await answer(batcher, asked.chat, schema))
        if not asked.stream:
            return JSONResponse(response)
        events = [
            {"type": f"response.{kind}", "sequence_number": at} | event
            for at, (kind, event) in enumerate(_events(response))
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(stream, media_type=_EVENTS)

    return router


def _choices(finish_reason: str | None, **content: Json) -> list[Json]:
    return [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]


def _response(model: str, text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "status": "completed"}
    usage: Json = {"input_tokens": 0} | dict.fromkeys(("output_tokens", "total_tokens"), len(text.split()))
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "completed",
        "output": [message | {"content": [part]}],
        "usage": usage,
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
    }


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    (message,) = response["output"]
    (part,) = message["content"]
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    place = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    yield "output_item.added", {"output_index": 0, "item": message | {"status": "in_progress", "content": []}}
    yield "content_part.added", place | {"part": part | {"text": ""}}
    yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
    yield "output_text.done", place | {"text": part["text"], "logprobs": []}
    yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": message}
    yield "completed", {"response": response}
