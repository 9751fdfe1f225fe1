"""The server inside a program of your own: `python examples/server.py MODEL`, then POST a photo's bytes to /caption.

It needs the `serve` extra. `neighbourcap serve` is the same server, with more options.
"""

import argparse
import socket
from typing import Self

import uvicorn

import neighbourcap


class Server:
    def __init__(self, pipe: neighbourcap.CaptionPipeline, port: int) -> None:
        self._server = uvicorn.Server(uvicorn.Config(neighbourcap.build_server(pipe), log_level="warning"))
        self.socket = socket.create_server(("127.0.0.1", port))
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]

    def serve_forever(self) -> None:
        self._server.run([self.socket.dup()])

    def shutdown(self) -> None:
        self._server.should_exit = True

    def server_close(self) -> None:
        self.shutdown()
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server_close()


make_server = Server

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--memory", help="a memory's folder, in place of the model's")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    make_server(neighbourcap.pipeline(args.model, memory=args.memory), args.port).serve_forever()
