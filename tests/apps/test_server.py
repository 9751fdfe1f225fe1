"""The server on a free loopback port, asked by the real clients."""

import base64
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import httpx
import ollama
import openai
import pytest
import uvicorn
from fastapi.testclient import TestClient
from pydantic import BaseModel

import neighbourcap
from neighbourcap import NeighbourcapError, build_server
from neighbourcap.apps.server import admission
from neighbourcap.apps.server.batching import Batcher
from neighbourcap.apps.server.json_answers import json_answer
from neighbourcap.cli.main import main
from neighbourcap.photos import read_ahead

LESSON = "A striped quokka."


class Running:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def ollama(self, key="none"):
        return ollama.Client(host=self.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60)

    def openai(self, key="none"):
        options = {"http_client": openai.DefaultHttpxClient(trust_env=False), "_strict_response_validation": True}
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=60, **options)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(model, **options):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(build_server(model, **options), log_config=None))
            running = Running(listener.getsockname()[1])
            (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
            stack.callback(thread.join, 60)
            stack.callback(setattr, server, "should_exit", True)
            stack.callback(running.http.close)
            return running

        yield start


@pytest.fixture(scope="module")
def pipe(model_dir):
    return neighbourcap.pipeline(model_dir)


@pytest.fixture(scope="module")
def captions(pipe, photo_files):
    texts = [result[0]["generated_text"] for result in pipe(photo_files)]
    assert len(set(texts)) > 4
    return texts


def in_base64(file):
    return base64.b64encode(file.read_bytes()).decode()


def data_url(file):
    return f"data:image/png;base64,{in_base64(file)}"


def chat_about(*urls):
    photos = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"role": "user", "content": [{"type": "text", "text": "Describe it."}, *photos]}]


def input_about(url):
    parts = [{"type": "input_text", "text": "Describe it."}, {"type": "input_image", "image_url": url, "detail": "low"}]
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "type": "message", "content": parts}]


def test_ollamas_client_gets_the_pipelines_captions(serve, pipe, photo_files, captions):
    client = serve(pipe).ollama()
    (name,) = (each.model for each in client.list().models)
    assert "vision" in client.show(name).capabilities
    assert client.generate(name).done_reason == client.chat(name).done_reason == "load"
    whole = client.generate("llava", "Describe it.", images=photo_files[:1], options={"temperature": 0.1})
    assert (whole.response, whole.model, whole.done) == (captions[0], "llava", True)
    chunks = list(client.generate(name, "", images=photo_files[1:2], stream=True))
    assert [(chunk.response, chunk.done) for chunk in chunks] == [(captions[1], False), ("", True)]
    assert client.pull(name).status == [*client.pull("neighbourcap", stream=True)][-1].status == "success"
    with pytest.raises(ollama.ResponseError, match="can't download 'llava'"):
        client.pull("llava")
    messages = [{"role": "user", "images": photo_files[:1]}, {"role": "assistant", "content": captions[0]}]
    messages.append({"role": "user", "content": "And these?", "images": photo_files[2:4]})
    assert client.chat(name, messages).message.content.splitlines() == captions[2:4]
    assert "".join(chunk.message.content for chunk in client.chat(name, messages[:1], stream=True)) == captions[0]
    with pytest.raises(ollama.ResponseError, match="has no photo") as refused:
        list(client.generate(name, "Why is the sky blue?", stream=True))
    assert refused.value.status_code == 400


def test_openais_client_gets_the_pipelines_captions(serve, pipe, photo_files, captions):
    client = serve(pipe).openai()
    (name,) = (each.id for each in client.models.list())
    assert client.models.retrieve(name).id == name
    chat = {"model": name, "messages": chat_about(data_url(photo_files[0]))}
    (choice,) = client.chat.completions.create(**chat, max_tokens=300).choices
    assert (choice.message.content, choice.finish_reason) == (captions[0], "stop")
    with client.chat.completions.stream(**chat, stream_options={"include_usage": True}) as stream:
        final = stream.get_final_completion()
    assert (final.choices[0].message.content, final.usage.total_tokens) == (captions[0], len(captions[0].split()))
    asked = {"model": "gpt-5-mini", "input": input_about(data_url(photo_files[3]))}
    assert client.responses.create(**asked).output_text == captions[3]
    with client.responses.stream(**asked) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == captions[3]
    with pytest.raises(openai.BadRequestError, match="has no photo"):
        client.responses.create(model=name, input="Why is the sky blue?")


def test_a_request_without_a_content_type_or_a_stream_field_is_streamed(serve, pipe, photo_files, captions):
    server, content = serve(pipe), photo_files[0].read_bytes()
    wrapped, unpadded = base64.encodebytes(content).decode(), base64.urlsafe_b64encode(content).decode().rstrip("=")
    for photo in (wrapped, unpadded, data_url(photo_files[0])):
        answer = server.http.post("/api/generate", content=json.dumps({"images": [photo], "suffix": "", "id": "1"}))
        assert answer.headers["content-type"] == "application/x-ndjson"
        assert json.loads(answer.text.splitlines()[-1])["response"] == captions[0]


def test_json_holds_the_caption_and_the_labels_in_the_shape_that_was_asked(serve, attribute_dir, photo_files):
    class Label(BaseModel):
        name: str
        confidence: float
        topicality: float

    class Described(BaseModel):
        description: str | None
        tags: list[str]
        labels: list[Label]

    class Judged(BaseModel):
        caption: str
        nsfw: bool

    (expected,) = neighbourcap.pipeline(attribute_dir)(photo_files[0], return_attributes=True)
    text, words = expected["generated_text"], [each["word"] for each in expected["attributes"]]
    server, url = serve(attribute_dir), data_url(photo_files[0])
    plain = json.loads(server.ollama().generate("m", "Label it.", images=photo_files[:1], format="json").response)
    assert (plain["caption"], [label["name"] for label in plain["labels"]]) == (text, words)
    assert plain["labels"][0]["topicality"] == pytest.approx(expected["attributes"][0]["score"], abs=1e-3)
    schema, client = Described.model_json_schema(), server.openai()
    shaped = [
        Described.model_validate_json(server.ollama().generate("m", images=photo_files[:1], format=schema).response),
        client.responses.parse(model="m", input=input_about(url), text_format=Described).output_parsed,
        client.chat.completions.parse(model="m", messages=chat_about(url), response_format=Described)
        .choices[0]
        .message.parsed,
    ]
    assert shaped == [Described(description=text, tags=words, labels=plain["labels"])] * 3
    with pytest.raises(openai.BadRequestError, match=r"fill .*nsfw"):
        client.responses.parse(model="m", input=input_about(url), text_format=Judged)


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone(serve, model_dir, photo_files, captions, monkeypatch):
    pipe, sizes, batchers = neighbourcap.pipeline(model_dir), [], []
    forward, make = pipe._forward, Batcher.__init__
    monkeypatch.setattr(Batcher, "__init__", lambda self, *args: batchers.append(self) or make(self, *args))

    def held_until_all_wait(images, settings):
        deadline = time.monotonic() + 60
        while not sizes and len(images) + len(batchers[0]._waiting) < len(captions) and time.monotonic() < deadline:
            time.sleep(0.01)
        sizes.append(len(images))
        return forward(images, settings)

    pipe._forward = held_until_all_wait
    server, photos = serve(pipe, batch_size=4), ["bm8gcGhvdG8=", *map(in_base64, photo_files)]
    with ThreadPoolExecutor(len(photos)) as pool:
        bad, *good = pool.map(lambda photo: server.http.post("/api/generate", json={"images": [photo]}), photos)
    assert (bad.status_code, "isn't an image" in bad.json()["error"]) == (400, True)
    assert [answer.json()["response"] for answer in good] == captions
    assert (sum(sizes), max(sizes)) == (8, 4)


def test_the_next_request_sees_an_edit_and_outlives_a_damaged_memory(serve, model, stranger, caplog):
    server = serve(model)

    def caption():
        return server.ollama().generate("m", images=stranger[1:2]).response

    assert caption() != LESSON
    neighbourcap.add_to_memory(model, {stranger[0]: LESSON})
    assert caption() == LESSON
    assert [server.http.post("/reload").json()["changed"] for _ in range(2)] == [True, False]
    (model / "memory" / "manifest.json").write_text("{")
    assert [caption(), caption()] == [LESSON] * 2
    assert caplog.text.count("The memory stays as it was") == 1
    assert server.http.post("/reload").status_code == 400


def test_its_own_route_gives_the_pipelines_whole_result(serve, pipe, photo_files):
    server = serve(pipe)
    answer = server.http.post("/caption", content=photo_files[0].read_bytes())
    assert answer.json() == pipe(photo_files[0], return_neighbours=True)[0]
    missing = server.http.post("/captions", content=b"x")
    assert (missing.status_code, "/caption," in missing.json()["error"]) == (404, True)


def test_no_url_is_fetched_and_no_file_is_read(serve, pipe, photo_files):
    server = serve(pipe)
    with socket.create_server(("127.0.0.1", 0)) as bait:
        for place in (f"http://127.0.0.1:{bait.getsockname()[1]}/a.png", photo_files[0].as_uri(), str(photo_files[0])):
            cause = "fetches no URL" if "://" in place else "isn't in base64"
            assert cause in server.http.post("/api/generate", json={"images": [place]}).json()["error"]
            with pytest.raises(openai.BadRequestError) as refused:
                server.openai().chat.completions.create(model="m", messages=chat_about(place))
            assert cause in refused.value.body["message"]
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_a_bad_request_is_refused_by_its_cause(serve, pipe, photo_files):
    server, photo = serve(pipe), in_base64(photo_files[0])
    for route, body, cause in [
        ("/api/generate", "{", "Invalid JSON"),
        ("/api/generate", "[" * 100_000, "Invalid JSON"),
        ("/api/generate", {"images": photo}, "images: Input should be a valid array"),
        ("/api/generate", {"images": [""]}, "it is empty"),
        ("/api/generate", {"images": [photo] * 17}, "16 photos at most"),
        ("/api/generate", {"images": [photo] * 2, "format": "json"}, "1 photo at most"),
        ("/api/generate", {"images": [photo], "format": {"$ref": "#"}}, "schema isn't valid"),
        ("/api/generate", {"images": [photo], "format": {"properties": 3}}, "schema isn't valid"),
        ("/v1/chat/completions", {}, "messages: Field required"),
        ("/v1/chat/completions", {"messages": chat_about(photo), "n": 2}, "n: Input should be 1"),
        ("/v1/responses", {"input": [{"content": [{"type": "input_image", "file_id": "a"}]}]}, "stores no files"),
    ]:
        answer = server.http.post(route, content=body if isinstance(body, str) else json.dumps(body))
        error = answer.json()["error"]
        assert answer.status_code == 400
        assert cause in (error["message"] if route.startswith("/v1") else error)


def test_every_client_can_read_that_its_body_is_too_large(serve, pipe, photo_files, captions):
    server, large = serve(pipe, max_bytes=100_000), bytes(8_000_000)
    with pytest.raises(ollama.ResponseError, match=r"100,000 bytes.*413"):
        server.ollama().generate("m", images=[large])
    with pytest.raises(openai.APIStatusError, match=r"413.*100,000 bytes"):
        server.openai().responses.create(model="m", input=input_about("A" * len(large)))
    with pytest.raises(urllib.error.HTTPError) as refused:  # it asks to close the connection
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{server.url}/caption", large, 60)
    assert (refused.value.code, "100,000 bytes" in json.load(refused.value)["error"]) == (413, True)
    assert server.http.post("/caption", content=iter([large[:60_000]] * 50)).status_code == 413  # of no stated length
    unsent = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    unsent.request("POST", "/caption", headers={"Content-Length": str(10**12)})
    assert "100,000 bytes" in json.load(unsent.getresponse())["error"]
    unsent.close()
    assert server.http.post("/caption", content=photo_files[0].read_bytes()).json()["generated_text"] == captions[0]


def test_only_its_own_names_are_answered(serve, pipe):
    server = serve(pipe, allowed_hosts=["Photos.example"])
    allowed = ["localhost:1", "127.0.0.1", "[::1]:80", "photos.EXAMPLE:8"]
    others = ["other.example", "localhost.other.example", "other.example@localhost", "192.0.2.1", "[", ""]
    statuses = [server.http.get("/api/tags", headers={"Host": host}).status_code for host in allowed + others]
    assert statuses == [200] * len(allowed) + [403] * len(others)
    pages = ["http://localhost:3000", "https://other.example", "null"]
    assert [server.http.post("/reload", headers={"Origin": page}).status_code for page in pages] == [200, 403, 403]


def test_a_key_is_asked_of_every_route(serve, pipe, photo_files, captions):
    server = serve(pipe, api_key="sesame")
    assert server.ollama("sesame").generate("m", images=photo_files[:1]).response == captions[0]
    assert len(server.openai("sesame").models.list().data) == 1
    with pytest.raises(openai.AuthenticationError):
        server.openai("sesam").models.list()
    assert {server.http.post(route).status_code for route in ("/caption", "/reload", "/api/chat", "/")} == {401}
    assert server.http.get("/", headers={"Authorization": "Bearer é".encode()}).status_code == 401
    with pytest.raises(NeighbourcapError, match="The key must"):
        build_server(pipe, api_key="")


def test_an_app_on_another_address_needs_a_key_whoever_runs_it(pipe):
    """The test client opens no socket. It only tells the app that this is its address."""
    headers = {"Host": "localhost", "Authorization": "Bearer sesame"}
    open_app, locked = (TestClient(build_server(pipe, api_key=key), "http://192.0.2.1") for key in (None, "sesame"))
    assert "has no key" in open_app.get("/api/tags", headers=headers).json()["error"]
    assert locked.get("/api/tags", headers=headers | {"Host": "192.0.2.1"}).status_code == 200


def test_the_command_refuses_before_it_loads_a_model(monkeypatch, capsys):
    monkeypatch.delenv("NEIGHBOURCAP_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for flags, cause in [
            (["--port", "0", "--host", "0.0.0.0"], "needs a key"),
            (["--port", str(busy.getsockname()[1])], "Choose another with --port"),
            (["--port", "0", "--trusted_clients", "kitchen"], "A trusted client is an address"),
            (["--port", "70000"], "from 0 to 65535"),
            (["--port", "0", "--allowed_hosts", "*"], "one name"),
        ]:
            assert main(["serve", "--model", "/no/model", *flags]) == 2
            assert cause in capsys.readouterr().err


def test_the_command_serves_until_it_is_interrupted(model_dir, photo_files, captions, monkeypatch):
    monkeypatch.setenv("NEIGHBOURCAP_API_KEY", "sesame")
    command = [sys.executable, "-m", "neighbourcap", "serve", "--model", model_dir, "--port", "0"]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits "ignore"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
        try:
            address = next(filter(None, (re.search(r"http://127\.0\.0\.1:(\d+) ", line) for line in process.stderr)))
            server = Running(int(address[1]))
            assert server.ollama("sesame").generate("m", images=photo_files[:1]).response == captions[0]
            assert server.http.get("/").status_code == 401
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130


def test_a_label_is_sent_as_likely_whatever_its_kind_of_score():
    keywords = [{"word": "dog", "score": 0.9}, {"word": "sofa", "score": 0.08}]
    result = {"generated_text": "Rex.", "names": [{"name": "Rex", "score": 0.4}], "attributes": keywords}
    labels = json.loads(json_answer(result, {}))["labels"]
    assert [tuple(label.values()) for label in labels] == [("Rex", 0.5, 0.4), ("dog", 0.9, 0.9), ("sofa", 0.5, 0.08)]


def test_a_schemas_fields_keep_their_own_spelling(serve, pipe, photo_files, captions):
    fields = {"Description": {"type": "string"}, "altText": {"type": "string"}, "KEYWORDS": {"type": "array"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    answer = json.loads(serve(pipe).ollama().generate("m", images=photo_files[:1], format=schema).response)
    assert answer == {"Description": captions[0], "altText": captions[0], "KEYWORDS": []}


def test_reference_photos_are_left_out_and_any_others_of_the_turn_get_a_line(serve, pipe, photo_files, captions):
    server = serve(pipe)

    def ask(*messages):
        chat = [{"role": "user", "content": text, "images": [photo_files[at] for at in ats]} for text, *ats in messages]
        return server.ollama().chat("m", chat).message.content.splitlines()

    assert len(set(captions[:3])) == 3
    assert ask(("What is here?", 0), ("For reference, my ball:", 1)) == captions[:1]
    assert ask(("Who is it?", 0), ("These serve as reference.",), ("Ann:", 1), ("Bo:", 2)) == captions[:1]
    assert ask(("These serve as reference. Ann:", 1, 2), ("Who is it?", 0)) == captions[:1]
    assert ask(("Describe this reference photo.", 0)) == captions[:1]
    assert ask(("One.", 0), ("Two.", 1)) == captions[:2]
    chat = chat_about(data_url(photo_files[0])) + chat_about(data_url(photo_files[1]))
    chat[1]["content"][0]["text"] = "For reference:"
    assert server.openai().chat.completions.create(model="m", messages=chat).choices[0].message.content == captions[0]


def test_a_test_of_the_connection_is_answered(serve, pipe):
    server, chat = serve(pipe), [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    answers = {
        server.openai().chat.completions.create(model="m", messages=chat).choices[0].message.content,
        server.openai().responses.create(model="m", input="Hello!").output_text,
        server.ollama().chat("m", [{"role": "user", "content": "test"}]).message.content,
    }
    assert answers == {"Hello. Send me a photo, and I will caption it."}


@pytest.mark.parametrize(("key", "status"), [(None, 403), ("sesame", 401)])
def test_only_a_trusted_client_needs_no_key(pipe, key, status):
    """The test client opens no socket."""
    app = build_server(pipe, api_key=key, trusted_clients=["192.0.2.8/30"])
    trusted, other = (TestClient(app, "http://192.0.2.1", client=(f"192.0.2.{end}", 1)) for end in (9, 12))
    assert (trusted.get("/api/tags").status_code, other.get("/api/tags").status_code) == (200, status)
    assert trusted.get("/api/tags", headers={"X-Forwarded-For": "192.0.2.9"}).status_code == status
    for headers in ({"Origin": "http://192.0.2.99"}, {"Host": "other.example"}):
        assert trusted.get("/api/tags", headers=headers).status_code == 403


def test_an_allowed_web_page_reads_the_answers(serve, pipe, page, photo_files, captions):
    server = serve(pipe, api_key="sesame", allowed_hosts=["notes.example"])
    page.goto(serve(pipe).url)  # another port is another origin
    ask = """async ([url, key, images]) => (await fetch(url, {method: "POST", body: JSON.stringify({images}),
        headers: {Authorization: `Bearer ${key}`, "Content-Type": "application/json"}})).json()"""
    url, images = f"{server.url}/api/generate", [in_base64(photo_files[0])]
    assert page.evaluate(ask, [url, "sesame", images])["response"] == captions[0]
    assert "key is missing" in page.evaluate(ask, [url, "wrong", images])["error"]
    for origin, status in [("https://notes.example", 200), ("https://other.example", 403), ("http://192.0.2.1", 403)]:
        answer = server.http.options(url, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        assert (answer.status_code, "access-control-allow-origin" in answer.headers) == (status, status == 200)


@pytest.mark.parametrize("limited", ["bytes", "bytes of no stated length", "pixels"])
def test_only_so_much_is_worked_on_at_once(serve, model_dir, photo_files, captions, monkeypatch, limited):
    pipe, photo = neighbourcap.pipeline(model_dir), photo_files[0].read_bytes() + bytes(400_000)
    if limited == "pixels":
        monkeypatch.setattr(read_ahead.room_to_decode, "_free", 2 * read_ahead._pixels_of(photo))
    else:
        monkeypatch.setattr(admission, "BYTES_AT_ONCE", 1_000_000)
    prepare, pairs, inside, counts = pipe.reader.prepare, threading.Barrier(2, timeout=60), [], []

    def prepare_in_pairs(photo):
        inside.append(photo)
        pairs.wait()
        time.sleep(0.05)  # for a third to come in, if it may
        counts.append(len(inside))
        inside.pop()
        return prepare(photo)

    pipe.reader.prepare = prepare_in_pairs
    server = serve(pipe, max_bytes=450_000)
    with ThreadPoolExecutor(8) as pool:
        bodies = [iter([photo]) if "length" in limited else photo for _ in range(8)]
        answers = list(pool.map(lambda body: server.http.post("/caption", content=body).json(), bodies))
    assert ({answer["generated_text"] for answer in answers}, max(counts)) == ({captions[0]}, 2)


def test_a_stalled_request_gives_up_its_room(serve, pipe, photo_files, monkeypatch):
    monkeypatch.setattr(admission, "BYTES_AT_ONCE", 500_000)
    monkeypatch.setattr(admission, "STALLED_SECONDS", 1)
    server = serve(pipe)
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as stalled:
        stalled.request("POST", "/caption", bytes(300_000), {"Content-Length": "500000"})
        assert stalled.getresponse().status == 408
        assert server.http.post("/caption", content=photo_files[0].read_bytes() + bytes(300_000)).status_code == 200
