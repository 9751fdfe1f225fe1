"""The pipeline behind HTTP, in Ollama's and OpenAI's words and in its own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...errors import import_extra

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_BYTES = 50_000_000


def import_server() -> None:
    for module in ("fastapi", "uvicorn"):
        import_extra(module, package="fastapi uvicorn", purpose="Serving captions")


def build_server(
    model: Any = None,
    *,
    memory: Any = None,
    api_key: str | None = None,
    allowed_hosts: Sequence[str] = (),
    trusted_clients: Sequence[str] = (),
    max_bytes: int = MAX_BYTES,
    batch_size: int = 16,
) -> "FastAPI":
    """A FastAPI app that captions with a pipeline, or with what `pipeline` takes.

    Without an `api_key` it answers only on a loopback address, and to `trusted_clients`. A request must be addressed
    to that, to `localhost`, to one of `allowed_hosts` or, with a key or from a trusted client, to any IP address.
    """
    import_server()
    from ...captioning.pipeline import CaptionPipeline, pipeline
    from ...models.stored_files import open_memory
    from .app import build_app
    from .guard import Access

    access = Access(api_key, allowed_hosts, max_bytes, trusted_clients)
    if not isinstance(model, CaptionPipeline):
        model = pipeline(model, memory=memory)
    elif memory is not None:
        model.reader.memory = open_memory(memory)
    return build_app(model, access, batch_size)
