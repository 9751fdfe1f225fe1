import hashlib
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file, save

from neighbourcap import NeighbourcapError
from neighbourcap.photos import downloads

NAME, REVISION = "maker/two-towers", "a" * 40
VISION = {"vision_model.a": torch.arange(50_000.0), "vision_model.b": torch.ones(3, 5)}
FILE = save({"text_model.a": torch.zeros(700_000), **VISION}, {"format": "pt"})
TOWER_BYTES = sum(tensor.nbytes for tensor in VISION.values())


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, data = self.server, self.server.file
        status, headers = 200, {"ETag": "abc", "X-Repo-Commit": REVISION}
        if "Range" in self.headers and (status := server.range_status) == 206:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            data = data[first : last + 1][: server.longest_answer]
            headers["Content-Range"] = f"bytes {first}-{first + len(data) - 1}/{len(server.file)}"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and (status == 206 or "Range" not in self.headers):
            data = data[: next(server.cuts, None)]
            server.sent += len(data)
            self.wfile.write(data)

    do_HEAD = do_GET


@pytest.fixture
def server(monkeypatch):
    header_end, start = 8 + int.from_bytes(FILE[:8], "little"), len(FILE) - TOWER_BYTES
    checksum = hashlib.sha256(FILE[:header_end] + FILE[start:]).hexdigest()
    monkeypatch.setitem(downloads.TOWERS, (NAME, REVISION), downloads.Tower(header_end, start, len(FILE), checksum))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(downloads.time, "sleep", lambda _: None)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(downloads, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/file")
        server.file, server.range_status, server.cuts, server.longest_answer, server.sent = FILE, 206, iter([]), None, 0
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


@pytest.mark.parametrize("break_", ["dropped", "dropped at once", "short answers"])
def test_a_dropped_connection_is_continued_in_the_same_call(fetch, server, break_):
    server.cuts = {"dropped": itertools.repeat(20_000), "dropped at once": iter([0, 0, 9, 0])}.get(break_, iter([]))
    server.longest_answer = 20_000 if break_ == "short answers" else None
    torch.testing.assert_close(load_file(f"{fetch()}/model.safetensors"), VISION)
    assert server.sent < TOWER_BYTES + 1000


def test_a_connection_that_stays_down_is_given_up_and_continued_later(fetch, server):
    server.cuts = iter([None, 150_000, *[0] * 5])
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


@pytest.mark.parametrize(("range_status", "revision"), [(200, REVISION), (416, REVISION), (206, "b" * 40)])
def test_otherwise_the_hub_client_gets_the_whole_file(fetch, server, caplog, tmp_path, range_status, revision):
    server.range_status = range_status
    assert fetch(revision=revision) == NAME
    assert f"all of {NAME} from the Hugging Face Hub, once: 3 MB" in caplog.text
    assert not list(tmp_path.rglob("*.incomplete"))
    endpoint = f"http://127.0.0.1:{server.server_port}"
    whole = hf_hub_download(NAME, "model.safetensors", endpoint=endpoint, cache_dir=tmp_path, token=False)
    assert Path(whole).read_bytes() == FILE
