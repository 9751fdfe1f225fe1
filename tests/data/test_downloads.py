"""URLs and Hub ids, against a stand-in server on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from caption_layouts import photo, read_captions, write, write_photos
from huggingface_hub import constants

from neighbourcap.data import downloads

COMMIT = "c" * 40
CARD = "---\nconfigs:\n- {config_name: en, data_files: en.csv}\n- {config_name: de, data_files: de.csv}\n---\n"
FILES = {
    "README.md": CARD.encode(),
    "en.csv": b"image,caption\na.png,A dog\n",
    "de.csv": b"image,caption\na.png,Ein Hund\n",
    "a.png": photo("a"),
}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.paths.append(path)
        body = FILES.get(path.rpartition("/")[2])
        if path.startswith("/api/datasets/us/pets/tree/"):
            tree = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in FILES.items()
            ]
            body = json.dumps(tree).encode()
        elif path.startswith("/api/datasets/us/pets"):
            body = json.dumps({"id": "us/pets", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}).encode()
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_urls_are_fetched_only_on_request_and_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "cached_assets_path", lambda *names: tmp_path / ".cache")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    write_photos(tmp_path, ["local.png"])
    write(tmp_path / "c.csv", f"image,caption\nlocal.png,A\n{server.url}/a.png,B\n{server.url}/gone.png,C\n")
    captions, problems = read_captions(tmp_path)
    assert (list(captions), server.paths) == (["local.png"], [])
    assert "--allow_urls" in problems[0]
    for _ in range(2):
        captions, problems = read_captions(tmp_path, allow_urls=True)
        assert captions == {"local.png": ["A"], "a.png": ["B"]}
        assert "line 4: failed download" in problems[0]
    assert server.paths.count("/a.png") == 1


@pytest.mark.slow
def test_a_hub_id(server, tmp_path):
    script = """
from neighbourcap.cli.main import main
for arguments in (["us/pets", "--subset", "de"], ["us/pets", "--subset", "en"], ["us/pets"], ["us/typo"]):
    print(main(["inspect", "--rows", *arguments]))
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "train\ta.png\tEin Hund\n0\ntrain\ta.png\tA dog\n0\n2\n2\n", result.stderr
    assert "Choose among en, de with --subset" in result.stderr
    assert "no file or folder us/typo, and no Hub data set" in result.stderr
