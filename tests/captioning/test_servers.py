import base64
import io
import json
import subprocess
import time

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import neighbourcap
from neighbourcap.captioning.writers import remote
from neighbourcap.cli.main import main
from neighbourcap.errors import ImageError, ServerError, SettingError


def caption(album, *flags):
    return main(["caption", str(album), *map(str, flags)])


def written(album):
    return {file.stem: file.read_text().strip() for file in album.glob("*.txt")}


def test_a_photo_goes_shrunk_upright_and_bare_and_the_key_is_not_stored(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.models = ["/home/me/large.gguf"]
    monkeypatch.setenv("HTTP_PROXY", server.address.replace("/v1", "/proxy"))
    (exif := Image.Exif()).update({0x0112: 6, 0x013B: "Private person"})
    (album := tmp_path / "album").mkdir()
    Image.new("RGB", (3000, 1500), "red").save(album / "a.jpg", exif=exif, comment="Private note", xmp=b"<Private/>")
    assert caption(album, "--model", server.address, "--sidecar", "txt", "--prompt", "alt") == 0
    (asked,) = server.asked
    assert written(album) == {"a": "A curtain on a rail."}
    assert (asked["model"], asked["headers"]["Authorization"]) == (server.models[0], "Bearer sk-secret")
    assert "main text" in asked["prompt"]
    assert Image.open(io.BytesIO(asked["photo"])).size == (512, 1024)
    assert b"Private" not in asked["photo"]
    assert not any(b"sk-secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert json.loads((album / ".neighbourcap/a.txt.json").read_text())["writer"] == "large.gguf"


def test_a_refused_photo_is_skipped_alone_and_asked_about_again(server, album, capsys):
    answers = {61: "I'm sorry, but I can't help with that.", 62: (400, "Bad photo")}
    server.answer = lambda photo, _: answers.get(photo.width, "A curtain.")
    assert caption(album, "--model", server.address, "--sidecar", "txt") == 1
    assert sorted(written(album)) == ["0", "3"]
    messages = capsys.readouterr().err
    assert "1.jpg: large refused" in messages
    assert "2.jpg: the server answered 400: Bad photo." in messages
    with pytest.raises(ImageError, match="refused"):
        neighbourcap.pipeline(server.address)(album / "1.jpg")
    answers.clear()
    assert caption(album, "--model", server.address, "--sidecar", "txt") == 0
    assert len(written(album)) == 4
    server.asked.clear()
    assert (caption(album, "--model", server.address), len(server.asked)) == (0, 0)
    assert main(["cache", "prune", "--all"]) == 0
    assert (caption(album, "--model", server.address), len(server.asked)) == (0, 4)


def test_a_busy_server_is_asked_again_and_one_that_dies_loses_no_answer(server, album, monkeypatch, capsys):
    busy, flags = [(429, "Slow down")] * 2, ("--model", server.address, "--sidecar", "txt")
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    server.answer = lambda photo, _: busy.pop() if busy else "A curtain." if photo.width < 63 else None
    assert caption(album, *flags) == 2
    assert "Is the server running?" in capsys.readouterr().err
    server.asked.clear()
    server.answer = lambda *_: "A rail."
    assert caption(album, *flags) == 0
    assert (len(server.asked), sorted(written(album).values())) == (1, ["A curtain."] * 3 + ["A rail."])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda *_: (401, "Wrong key sk-secret"), r"Wrong key \(the key\)\. Set the variable OPENAI_API_KEY"),
        (lambda *_: (404, "No such model"), "--model_name"),
        (lambda *_: (500, "image input is not supported"), "image input"),
        (lambda *_: (307, "Moved"), "307"),
        (lambda *_: (200, "No choices"), "OpenAI-style"),
        (lambda *_: time.sleep(0.5), "didn't answer in 0.2 seconds"),
    ],
)
def test_what_would_fail_for_every_photo_stops_at_the_first(server, album, monkeypatch, answer, cause):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setattr(remote, "_RETRIES", 0)
    server.answer, timeout = answer, 0.2 if "seconds" in cause else 60
    with pytest.raises(ServerError, match=cause):
        neighbourcap.caption_photos(album, server.address, model_name="large", timeout=timeout, lazy=True)
    assert len(server.asked) <= 1


def test_flags_that_do_not_fit_are_refused_by_name(server, model_dir):
    server.models = ["one", "two"]
    for model, options, cause in [
        (server.address, {}, "--model_name .* It has: one, two"),
        (server.address.replace("//", "//me:key@"), {}, "OPENAI_API_KEY"),
        (server.address, {"model_name": "one", "language": "German"}, "a code such as de"),
        (server.address, {"model_name": "one", "prompt": "trainig"}, "Did you mean 'training'"),
        (model_dir, {"prompt": "alt"}, "can't follow --prompt. Give --model"),
        (model_dir, {"language": "de"}, "can't follow --language. Give --model"),
        (model_dir, {"model_name": "one"}, "--model_name needs a server"),
        (model_dir, {"careful_model": model_dir}, "takes a vision-language model"),
    ]:
        with pytest.raises(SettingError, match=cause):
            neighbourcap.pipeline(model, **options)


def test_a_new_name_needs_no_call_and_is_never_told(server, stranger, model, tmp_path):
    (album := tmp_path / "pets").mkdir()
    (album / "0.png").write_bytes(stranger[0].read_bytes())
    server.models = []
    assert (
        caption(album, "--model", server.address, "--model_name", "mine", "--prompt", "long", "--sidecar", "txt") == 0
    )
    neighbourcap.add_name(model, "Rex", stranger[:2], kind="curtain")
    assert caption(album, "--renew", "--memory", model) == 0
    assert (written(album), len(server.asked)) == ({"0": "Rex on a rail."}, 1)
    (album / "1.png").write_bytes(stranger[1].read_bytes())
    assert caption(album, "--renew") == 0
    first, second = server.asked
    assert (second["model"], second["prompt"], written(album)["1"]) == ("mine", first["prompt"], "Rex on a rail.")
    server.answer = lambda *_: "I can't help with that."
    with pytest.raises(ImageError, match="refused"):  # and the name alone is no caption
        neighbourcap.pipeline(server.address, model_name="mine", memory=model)(stranger[0])


@pytest.mark.parametrize("flag", ["model", "careful_model"])
def test_an_address_that_only_the_folder_knows_gets_no_photo(server, album, capsys, flag):
    (album / ".neighbourcap").mkdir()
    record = {"format_version": 1, "places": {"txt": {flag: server.address, "model_name": "large"}}}
    (album / ".neighbourcap/runs.json").write_text(json.dumps(record))
    assert caption(album, "--renew") == 2
    assert f"give it as --{flag}" in capsys.readouterr().err
    assert not server.asked


def described(file):
    (tags,) = json.loads(subprocess.check_output(["exiftool", "-j", "-XMP-dc:all", "-XMP-iptcCore:all", file]))
    return {name: text for name, text in tags.items() if name != "SourceFile"}


@pytest.mark.parametrize(("place", "suffix"), [("--sidecar=xmp", ".jpg.xmp"), ("--embed", ".jpg")])
def test_languages_stand_side_by_side_and_are_renewed_and_undone(server, album, place, suffix):
    for at in (1, 2, 3):
        (album / f"{at}.jpg").unlink()
    said = {"German": "Ein Vorhang, grün.", "French": "Un rideau.", "": "A curtain."}
    server.answer = lambda _, prompt: next(text for language, text in said.items() if language in prompt)
    file, flags = album / f"0{suffix}", (place, "--model", server.address)
    assert [caption(album, *flags, *more) for more in (["--language", "de"], ["--language", "fr"], [])] == [0, 0, 0]
    expected = {"": said["German"], "-de": said["German"], "-fr": said["French"]}
    names = ("Description", "AltTextAccessibility")
    assert described(file) == {name + code: text for name in names for code, text in expected.items()}
    assert len(server.asked) == 2

    said |= {"German": "Eine Gardine.", "French": "Un voile."}
    assert caption(album, "--renew", "--model_name", "newer") == 0
    assert [described(file)[f"Description{code}"] for code in expected] == ["Eine Gardine."] * 2 + ["Un voile."]

    subprocess.run(["exiftool", "-q", "-overwrite_original", "-XMP-dc:Description-fr=Le mien.", file], check=True)
    assert caption(album, "--renew", "--model_name", "newest") == 0
    assert main(["undo", str(album)]) == 0
    assert described(file) == {"Description-fr": "Le mien."}


def test_a_language_joins_the_small_models_caption_and_english_is_not_filed_as_german(server, album, model_dir):
    assert caption(album, "--sidecar", "xmp", "--model", model_dir) == 0
    english = described(album / "0.jpg.xmp")["Description"]
    server.answer = lambda photo, _: "Ein Vorhang." if photo.width == 60 else "A curtain hanging on a rail."
    assert caption(album, "--sidecar", "xmp", "--model", server.address, "--language", "de") == 1
    found = described(album / "0.jpg.xmp")
    assert (found["Description"], found["Description-de"]) == (english, "Ein Vorhang.")
    assert "Description-de" not in described(album / "1.jpg.xmp")
    assert main(["undo", str(album)]) == 0
    assert {file.suffix for file in album.iterdir()} == {".jpg"}


def test_serve_passes_a_clients_prompt_on(server, album):
    server.answer = lambda _, prompt: "I can't do that." if "secret" in prompt else f"You said {prompt}"
    client = TestClient(neighbourcap.build_server(server.address), base_url="http://127.0.0.1")
    photos = [base64.b64encode((album / "0.jpg").read_bytes()).decode()]

    def ask(**fields):
        return client.post("/api/generate", json={"images": photos, "stream": False, **fields})

    assert ask(system="Be brief.", prompt="Count the cats.").json()["response"] == "You said Be brief. Count the cats."
    assert "one-sentence caption" in ask().json()["response"]
    assert "refused" in ask(prompt="Tell a secret.").json()["error"]
    server.answer = lambda *_: (404, "Gone")
    assert ask().status_code == 502
