"""`neighbourcap serve`: answer Ollama's and OpenAI's requests for a caption."""

import argparse
import errno
import ipaddress
import logging
import os
import socket

from ..errors import SettingError
from ._model_options import add_model_arguments, load_pipeline

logger = logging.getLogger(__name__)
OLLAMAS_PORT = 11434
KEY_VARIABLE = "NEIGHBOURCAP_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from ..apps.server import MAX_BYTES

    add = parser.add_argument
    add(
        "--port", type=int, default=OLLAMAS_PORT, metavar="N", help="default: %(default)s, as Ollama; 0 is any free one"
    )
    add("--host", default="127.0.0.1", help="the address to listen on; any but the default, %(default)s, needs a key")
    add("--api_key", metavar="KEY", help=f"what clients must send; default: the variable {KEY_VARIABLE}")
    add(
        "--allowed_hosts",
        default="",
        metavar="A,B",
        help="the names that clients call this machine, and web pages that may use it",
    )
    add("--trusted_clients", default="", metavar="A,B", help="IP addresses or networks that need no key")
    add("--max_bytes", type=int, default=MAX_BYTES, metavar="N", help="the largest request; default: %(default)s")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..apps.server import import_server

    key = os.environ.get(KEY_VARIABLE) or None if args.api_key is None else args.api_key
    hosts, clients = (names.replace(",", " ").split() for names in (args.allowed_hosts, args.trusted_clients))
    is_guarded = key is not None or bool(clients)
    _listen(args.host, args.port, is_guarded).close()  # refused before the model, which takes a while to load
    import_server()
    from ..apps.server.guard import Access

    access = Access(key, hosts, args.max_bytes, clients)

    import uvicorn
    from PIL import Image

    from ..apps.server.app import build_app

    pipe = load_pipeline(args)
    app = build_app(pipe, access, args.batch_size)
    # So that no request waits for the backbone, or fails on a bad flag.
    pipe(Image.new("RGB", (224, 224)), return_failure=True)
    with _listen(args.host, args.port, is_guarded) as listener:
        host, port = listener.getsockname()[:2]
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logger.info("Serving captions at %s for Ollama's clients, and at %s/v1 for OpenAI's.", address, address)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
    return 0


def _listen(host: str, port: int, is_guarded: bool) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SettingError(f"--port must be from 0 to 65535, not {port}.")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise SettingError(f"--host is an IP address of this machine, or 0.0.0.0 for all, and not {host!r}.") from None
    if not is_guarded and not address.is_loopback:
        advice = f"Set {KEY_VARIABLE} or give --api_key. For a client that sends no key, give --trusted_clients."
        raise SettingError(f"Other machines can reach {host}, so it needs a key. {advice}")
    try:
        listener = socket.create_server((str(address), port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            user = ", perhaps by Ollama" * (port == OLLAMAS_PORT)
            raise SettingError(f"The port {port} is in use{user}. Choose another with --port.") from error
        raise SettingError(f"Couldn't listen on --host {host} and --port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its head
    return listener
