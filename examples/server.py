"""The pipeline behind HTTP: `python examples/server.py MODEL`, then POST a photo's bytes to /caption."""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import neighbourcap

MAX_BYTES = 50_000_000


def make_server(pipe: neighbourcap.CaptionPipeline, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "0")
            if not length.isdecimal() or int(length) > MAX_BYTES:
                return self.reply(413, {"error": f"Send at most {MAX_BYTES} bytes, with their Content-Length."})
            photo = self.rfile.read(int(length))
            try:
                if self.path == "/caption":
                    return self.reply(200, pipe(photo, return_neighbours=True)[0])
                if self.path == "/reload":
                    return self.reply(200, {"changed": pipe.reload_memory()})
            except neighbourcap.NeighbourcapError as error:
                return self.reply(400, {"error": str(error)})
            return self.reply(404, {"error": "POST to /caption or /reload."})

        def reply(self, status: int, content: dict[str, Any]) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--memory", help="a memory's folder, in place of the model's")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    make_server(neighbourcap.pipeline(args.model, memory=args.memory), args.port).serve_forever()
