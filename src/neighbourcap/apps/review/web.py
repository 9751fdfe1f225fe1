"""The page's routes. A photo is asked for by its id, so no request names a file."""

import inspect
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from ...errors import ImageError, NeighbourcapError
from ...photos.images import read_image
from ...photos.read_ahead import room_to_decode
from ..showing import message_about, printable, small_jpeg
from .guard import only_own_page
from .session import Session
from .undos import BehindError
from .worker import Worker

_ACTIONS = (
    *("open", "changes", "search", "search_similar", "accept", "accept_many", "correct", "undo", "undo_many"),
    *("take_back", "change_correction", "undo_correction"),
)
_NAMING = ("teach_name", "deny_name", "ask_about", "answer_about", "change_name", "forget_example", "remove_name")
_SIDES = {"small": 400, "large": 1280}
MOST_DROPPED_BYTES = 1_000_000_000
Text = Annotated[str, Body()]
Texts = Annotated[list[str], Body()]


def build_app(session: Session) -> FastAPI:
    worker = Worker(session.gallery.step, session.gallery.turn)
    dropped = tempfile.TemporaryDirectory(prefix="neighbourcap-")

    @asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        worker.start()
        with dropped:
            yield
            worker.stop()
            session.close()

    app = FastAPI(lifespan=running, openapi_url=None)
    app.state.token = secrets.token_hex(24)
    app.middleware("http")(only_own_page)
    for kind in (NeighbourcapError, OSError):
        app.add_exception_handler(kind, _refusal)
    for owner, names in ((session, _ACTIONS), (session.naming, _NAMING)):
        for name in names:
            app.post(f"/api/{name}")(_route(getattr(owner, name), session, worker))

    @app.post("/api/list")
    def list_photos(view: Text, label: Text, found: Texts, start: Annotated[int, Body()], kept: Texts) -> Response:
        page = session.views.page(view, label, found, start, kept)
        page["status"]["progress"] = printable(worker.failure) or page["status"]["progress"]
        return JSONResponse(page)

    @app.post("/api/list_all")
    def list_all(view: Text, label: Text, found: Texts) -> Response:
        return JSONResponse(session.views.everything(view, label, found))

    @app.post("/api/drop")
    async def drop(request: Request, name: str) -> Any:
        def add() -> str:
            with worker.turn():
                return session.drop(file)

        if session.gallery.folder:
            raise ImageError("This page shows a folder. To drop photos, start the demo without one.")
        file = Path(tempfile.mkdtemp(dir=dropped.name), Path(name).name.lstrip(".") or "photo")
        try:
            await _receive(request, file)
            return {"photo": await run_in_threadpool(add)}
        except (NeighbourcapError, OSError, ValueError) as error:
            shutil.rmtree(file.parent)
            raise ImageError(message_about(error, file)) from error

    @app.get("/photos/{photo}/{version}/{size}")
    def picture(photo: str, version: str, size: Literal["small", "large"]) -> Response:
        content = _preview(session.gallery[photo].item.file, version, _SIDES[size])
        return Response(content, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _route(action: Callable[..., Any], session: Session, worker: Worker) -> Callable[..., Any]:
    """The action's arguments are the fields of the request's JSON."""

    def route(**fields: Any) -> Any:
        with worker.turn():
            session.teacher.refresh()
            answer = action(**fields)
        left = {"left": [*map(_for_the_page, answer["left"])]} if "left" in answer else {}
        return answer | left | ({"message": _for_the_page(answer["message"])} if "message" in answer else {})

    fields = [
        each.replace(default=Body(... if each.default is each.empty else each.default, embed=True))
        for each in inspect.signature(action).parameters.values()
    ]
    route.__signature__ = inspect.Signature(fields)  # type: ignore[attr-defined]
    return route


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, BehindError):
        return JSONResponse({"message": _for_the_page(error), "version": error.version}, 409)
    return JSONResponse({"message": _for_the_page(error)}, 400)


async def _receive(request: Request, file: Path) -> None:
    with file.open("wb") as stream:
        async for chunk in request.stream():
            if stream.tell() + len(chunk) > MOST_DROPPED_BYTES:
                raise ImageError(f"{file.name} is larger than the limit of {MOST_DROPPED_BYTES:,} bytes.")
            stream.write(chunk)


@lru_cache(maxsize=256)
def _preview(file: Path, version: str, side: int) -> bytes:
    """`version` only keeps a replaced photo from being answered from this cache."""
    with room_to_decode(file):
        return small_jpeg(read_image(file, side), side)


def _for_the_page(message: object) -> str:
    return printable(message).replace("with --kind", "under “Kind”")
