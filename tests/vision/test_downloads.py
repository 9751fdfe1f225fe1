import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save

from neighbourcap import NeighbourcapError
from neighbourcap.vision import downloads

NAME, REVISION = "maker/two-towers", "a" * 40
VISION = {"vision_model.a": torch.arange(50_000.0), "vision_model.b": torch.ones(3, 5)}
FILE = save({"text_model.a": torch.zeros(700_000), **VISION}, {"format": "pt"})
TOWER_BYTES = sum(tensor.nbytes for tensor in VISION.values())


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, data = self.server, self.server.file
        if is_part := server.has_ranges and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            data = data[first : last + 1]
        self.send_response(206 if is_part else 200)
        for name, value in {"Content-Length": len(data), "ETag": "abc", "X-Repo-Commit": REVISION}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and is_part:
            server.sent += len(data[: server.cut_at])
            self.wfile.write(data[: server.cut_at])

    do_HEAD = do_GET


@pytest.fixture
def server(monkeypatch):
    header_end, start = 8 + int.from_bytes(FILE[:8], "little"), len(FILE) - TOWER_BYTES
    checksum = hashlib.sha256(FILE[:header_end] + FILE[start:]).hexdigest()
    monkeypatch.setitem(downloads.TOWERS, (NAME, REVISION), downloads.Tower(header_end, start, len(FILE), checksum))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(downloads, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/file")
        server.file, server.has_ranges, server.cut_at, server.sent = FILE, True, None, 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    given = {"revision": REVISION, "cache_dir": tmp_path, "token": False}
    return lambda **options: downloads.weights_source(NAME, given | options)


def test_only_the_tower_is_fetched_and_only_once(fetch, server, caplog):
    assert fetch(local_files_only=True) == NAME
    folder = fetch()
    torch.testing.assert_close(load_file(f"{folder}/model.safetensors"), VISION)
    assert fetch() == fetch(local_files_only=True) == folder
    assert TOWER_BYTES < server.sent < TOWER_BYTES + 1000
    assert caplog.text.count(f"the vision tower of {NAME}") == 1


def test_a_broken_download_is_continued(fetch, server):
    server.cut_at = 150_000
    with pytest.raises(NeighbourcapError, match="broke off"):
        fetch()
    torch.testing.assert_close(load_file(f"{fetch()}/model.safetensors"), VISION)
    assert server.sent < TOWER_BYTES + 1000


def test_wrong_bytes_are_refused_and_not_kept(fetch, server):
    server.file = FILE[:-1] + b"\0"
    with pytest.raises(NeighbourcapError, match="wrong checksum"):
        fetch()
    server.file = FILE
    torch.testing.assert_close(load_file(f"{fetch()}/model.safetensors"), VISION)


@pytest.mark.parametrize(("has_ranges", "revision"), [(False, REVISION), (True, "b" * 40)])
def test_otherwise_the_whole_file_is_announced(fetch, server, caplog, has_ranges, revision):
    server.has_ranges = has_ranges
    assert fetch(revision=revision) == NAME
    assert f"all of {NAME} from the Hugging Face Hub, once: 3 MB" in caplog.text
