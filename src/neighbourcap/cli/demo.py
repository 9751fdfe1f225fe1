"""`neighbourcap demo`: review, correct and teach in the browser, on this machine only."""

import argparse
import errno
import logging
import os
import socket
from contextlib import suppress
from pathlib import Path

from ..errors import DataError, SettingError, StorageError, import_extra
from ._model_options import add_model_arguments, load_pipeline
from ._writing_options import add_writing_arguments, writing_options

logger = logging.getLogger(__name__)
_TEACH_DIR = "my-memory"
_PORTS = range(7860, 7960)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="photos to review; without it, drop one")
    parser.add_argument("--port", type=int, help=f"default: the first free one from {_PORTS[0]}")
    parser.add_argument(
        "--teach_dir",
        metavar="DIR",
        help=f"the memory that corrections go to; default: --memory, or else {_TEACH_DIR}, a copy of the model's",
    )
    add_writing_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)  # before the model, which takes a while to load
    _, uvicorn = (import_extra(name, package="fastapi uvicorn", purpose="The demo") for name in ("fastapi", "uvicorn"))
    with _listen(args.port) as listener:
        from ..apps.demo import check_takes_photos
        from ..apps.review.session import Session
        from ..apps.review.web import build_app
        from ..memory.folder import why_read_only

        check_takes_photos(pipe := load_pipeline(args))
        given = pipe.reader.memory.folder if args.memory else None
        teach_dir = Path(args.teach_dir or (given if given and not why_read_only(given) else _TEACH_DIR))
        writing = {name: value for name, value in writing_options(args).items() if name != "if_captioned"}
        session = Session(pipe, args.folder and args.folder.resolve(), teach_dir, writing)
        if args.folder and not session.gallery.unread:
            session.close()
            raise DataError(f"Found no photos in {args.folder}.")
        try:
            session.teacher.check_folder()
            logger.info("%s %s", session.views.about_files(), session.views.about_memory())
        except StorageError as error:  # Looking still works.
            logger.warning("%s", error)
        app, port = build_app(session), listener.getsockname()[1]
        logger.warning("Open http://127.0.0.1:%d/?token=%s in a browser. Ctrl+C stops the demo.", port, app.state.token)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
    return 0


def mention_corrections(args: argparse.Namespace) -> None:
    """For other commands, which read the model's own memory unless they are told otherwise."""
    from ..memory.folder import MANIFEST

    if not args.memory and Path(_TEACH_DIR, MANIFEST).is_file():
        logger.warning("The corrections and names in %s aren't used. To use them, add --memory %s.", *[_TEACH_DIR] * 2)


def _check_arguments(args: argparse.Namespace) -> None:
    if args.folder and not args.folder.is_dir():
        problem = "isn't a folder. Give the folder that holds it" if os.path.lexists(args.folder) else "doesn't exist"
        raise DataError(f"{args.folder} {problem}.")
    if not args.folder and (args.sidecar or args.embed):
        raise SettingError("--sidecar and --embed need a FOLDER, since a dropped photo is only a copy.")
    if (args.keywords or args.prefix) and not (args.sidecar or args.embed):
        raise SettingError("--keywords and --prefix need --sidecar or --embed.")
    if args.if_captioned not in (None, "skip"):
        logger.warning("--if_captioned has no effect here. The page shows a photo's caption, and saving replaces it.")


def _listen(port: int | None) -> socket.socket:
    if not 0 <= (port or 0) <= 65535:
        raise SettingError(f"--port must be from 0 to 65535, not {port}.")
    for each in _PORTS if port is None else [port]:
        try:
            listener = socket.create_server(("127.0.0.1", each))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise SettingError(f"Couldn't listen on --port {each}: {os.strerror(error.errno or 0)}.") from error
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    busy = f"The ports {_PORTS[0]} to {_PORTS[-1]} are" if port is None else f"The port {port} is"
    raise SettingError(f"{busy} in use. Choose another with --port.")
