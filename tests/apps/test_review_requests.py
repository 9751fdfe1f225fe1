"""`neighbourcap demo`, through the page's own requests."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from exif import needs_exiftool
from review_demo import names, tags_of, taught, text_of

import neighbourcap
from neighbourcap.apps.review.session import Session
from neighbourcap.cli.main import main

STORED = Path(__file__).parents[1] / "stored"


@needs_exiftool
@pytest.mark.parametrize("flags", [["--sidecar", "xmp"], ["--embed"]])
def test_a_persons_description_comes_back_after_a_move_and_a_restart(start, album, flags, tmp_path):
    file = "photo48.png" if flags == ["--embed"] else "photo48.png.xmp"
    own = ["-XMP-dc:Description=Grandma's ball", "-XMP-dc:Subject=toys", "-Rating=4"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *own, album / file], check=True)
    before = tags_of(album / file)
    demo = start(album, *flags)
    card = list(demo.cards().values())[-1]
    assert (card["name"], card["caption"], card["label"]) == ("photo48.png", "Grandma's ball", "Has a caption")
    demo.ask("teach_name", photo=card["name"], name="Rex", kind="ball")
    assert tags_of(album / file) == before
    for caption in ("First try.", "A cherry."):
        demo.ask("correct", photo=card["name"], caption=caption)
        assert tags_of(album / file) == before | {"Description": caption}
        assert taught() == [caption]

    demo = start(moved := album.rename(tmp_path / "moved"))
    changes = demo.ask("changes", limit=9)
    assert (
        changes["names"][0]["examples"][0]["picture"]
        == changes["corrections"][0]["picture"]
        == demo.card("photo48.png")["picture"]
    )
    demo.ask("undo", photo="photo48.png")
    assert tags_of(moved / file) == before | {"SourceFile": str(moved / file)}
    assert taught() == []


def test_what_another_program_wrote_is_never_lost(start, album):
    demo, sidecar = start(album, "--sidecar", "txt", "--prefix", "sks"), album / "photo48.txt"
    photo = "photo48.png"
    sidecar.write_text("Written meanwhile")
    assert "Written meanwhile" in demo.refusal("correct", photo=photo, caption="A cherry.")
    assert not Path("my-memory").exists()
    token = demo.ask("correct", photo=photo, caption="A cherry.")["undo"]
    assert sidecar.read_text().strip() == "sks A cherry."
    demo.ask("take_back", token=token)
    assert sidecar.read_text().strip() == "Written meanwhile"

    demo.ask("correct", photo=photo, caption="A cherry.")
    sidecar.write_text("Edited later")
    assert demo.open(photo)["caption"] == "Edited later"
    token = demo.ask("correct", photo=photo, caption="A plum.")["undo"]
    demo.ask("take_back", token=token)
    assert sidecar.read_text().strip() == "Edited later"
    demo.ask("correct", photo=photo, caption="A plum.")
    sidecar.write_text("Edited again")
    assert "Edited again" in demo.refusal("undo", photo=photo)
    assert "left as it is" in demo.ask("undo", photo=photo)["message"]
    assert sidecar.read_text().strip() == "Edited again"
    assert taught() == []


def test_a_refused_change_leaves_nothing_behind(start, album, monkeypatch):
    demo = start(album, "--sidecar", "txt")
    photo = "photo48.png"
    assert demo.refusal("correct", photo=photo, caption=" ") == "Write a caption first."
    assert "The limit is" in demo.refusal("correct", photo=photo, caption="long " * 10_000)
    assert "The name is empty" in demo.refusal("teach_name", photo=photo, name=" ", kind="")
    assert "no text tower" in demo.refusal("search", query="a red ball")
    assert "words or a name" in demo.refusal("search", query=str(album / "photo48.png"))

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(neighbourcap.NeighbourMemory, "write", full_disk)
    assert "No space left" in demo.refusal("correct", photo=photo, caption="A cherry.")
    assert list(album.glob("*.txt")) == []
    assert start(album, "--sidecar", "txt").cards("done") == {}


def test_copies_and_odd_names_keep_their_own_reviews(start, album):
    (album / "copies").mkdir()
    shutil.copy(album / "stranger0.png", album / "copies")
    (album / "stranger1.png").rename(album / os.fsdecode(b"caf\xe9.png"))
    demo = start(album)
    for name, caption in (("stranger0.png", "One."), ("copies/stranger0.png", "Two."), ("caf?.png", "Three.")):
        demo.ask("correct", photo=name, caption=caption)
    demo.ask("undo", photo="copies/stranger0.png")
    assert sorted(taught()) == ["One.", "Three."]

    demo = start(album, "--sidecar", "caption")
    card = demo.cards()["stranger0.png"]
    assert card["label"] == "Not written yet"
    demo.ask("accept", photo=card["name"], caption=card["caption"])
    assert (album / "stranger0.caption").read_text().strip() == "One."
    assert demo.cards("done")["stranger0.png"]["label"] == "Corrected"


def test_a_correction_leaves_the_photos_earlier_entry_alone(start, toy_dir, model_dir, tmp_path):
    (folder := tmp_path / "known").mkdir()
    shutil.copy(toy_dir / "images/photo00.png", folder)
    demo = start(folder)
    assert demo.ask("open", photo="photo00.png")["evidence"].count('alt=""') == 0, "the memory's are elsewhere"
    demo.ask("correct", photo="photo00.png", caption="A cherry.")
    assert demo.open("photo00.png")["suggestion"] == "A cherry."
    demo.ask("undo", photo="photo00.png")
    before, after = map(neighbourcap.NeighbourMemory.load, (model_dir / "memory", "my-memory"))
    assert [(each.image_id, each.captions) for each in after] == [(each.image_id, each.captions) for each in before]


def test_search_by_words_agrees_with_the_command(start, album, reader_dir):
    demo = start(album, model=reader_dir)
    found = neighbourcap.search_photos("a red ball", album, model=reader_dir)
    assert demo.ask("search", query="a red ball")["found"] == [demo.card(Path(path).name)["id"] for path, _ in found]


@pytest.mark.parametrize("kind", ["ensemble", "no memory"])
def test_any_model_is_searched_while_its_photos_are_read_and_takes_reviews(kind, album, model_dir, tmp_path):
    pipe = neighbourcap.pipeline([model_dir] * 2 if kind == "ensemble" else model_dir)
    if kind == "no memory":
        pipe.model.memory = None
    writing = {"sidecar": "txt", "embed": False, "keywords": False, "prefix": ""}
    with closing(Session(pipe, album, tmp_path / "taught", writing)) as session:
        assert session.gallery.step()
        photo, *_ = session.gallery.photos.values()
        early = session.search_similar(photo.id)
        assert len(early["found"]) == 8
        assert "2 photos had not been read" in early["hint"]
        assert not session.gallery.step()
        assert len(session.search_similar(photo.id)["found"]) == 10

        session.correct(photo.id, photo.version, "A cherry.")
        assert photo.item.file.with_suffix(".txt").read_text().strip() == "A cherry."
        assert (session.open(photo.id)["photo"]["suggestion"] == "A cherry.") == (kind == "ensemble")
        session.naming.teach_name(photo.id, "Rex", "ball")
        assert session.open(photo.id)["photo"]["names"] == ["Rex"]
        (correction,) = session.changes(9)["corrections"]
        session.undo_correction(correction["key"], "A cherry.")
        assert "cherry" not in session.open(photo.id)["photo"]["caption"]


def test_only_the_page_itself_is_answered_and_only_with_its_photos(start, album):
    demo = start(album, "--sidecar", "txt")
    card, get = demo.card("photo48.png"), lambda route, **headers: demo.http.get(demo.address + route, headers=headers)
    assert demo.host == "127.0.0.1"
    assert get(f"/{card['picture']}/small").headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert get(f"/{card['picture']}/small", Host="photos.example").status_code == 403
    assert get("/photos/photo48.png/1/small").status_code == 400
    assert get("/%2e%2e/web.py").status_code == get("/photo48.png").status_code == 404
    for origin in ("http://photos.example", "null", "http://127.0.0.1:1"):
        fields = {"photo": card["id"], "version": card["version"], "caption": "Not mine."}
        assert demo.http.post(f"{demo.address}/api/correct", json=fields, headers={"Origin": origin}).status_code == 403
    assert list(album.glob("*.txt")) == []


def test_the_stored_list_of_reviews_opens(start, tmp_path, capsys):
    shutil.copytree(STORED / "v2/reviews", "my-memory")
    photos = shutil.copytree(STORED / "v1/photos", tmp_path / "photos")
    (photos / "red-snow.txt").write_text("A cherry.")
    demo = start(photos, model=STORED / "v1/run")
    assert {name: card["label"] for name, card in demo.cards("done").items()} == {
        "red-snow.png": "Corrected",
        "green-snow.png": "Accepted",
    }
    demo.ask("undo", photo="red-snow.png")
    assert (photos / "red-snow.txt").read_text().strip() == "My own words"

    with closing(sqlite3.connect("my-memory/reviews.sqlite3")) as database:
        database.execute("PRAGMA user_version = 3")
    assert main(["demo", "--model", str(STORED / "v1/run"), "--port", "0"]) == 2
    assert "is from a later release" in capsys.readouterr().err


def test_mistakes_are_refused_before_the_model_loads(tmp_path, monkeypatch, capsys):
    def refusal(*words):
        assert main(["demo", "--model", "nowhere", *map(str, words)]) == 2
        return capsys.readouterr().err

    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "is in use. Choose another with --port." in refusal("--port", busy.getsockname()[1])
    assert "missing doesn't exist" in refusal(tmp_path / "missing")
    assert "need a FOLDER" in refusal("--sidecar", "txt")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pip install fastapi uvicorn" in refusal()


def keywords_of(file):
    found = tags_of(file).get("Subject", [])
    return sorted([found] if isinstance(found, str) else found)


@needs_exiftool
@pytest.mark.parametrize("flags", [["--sidecar", "xmp"], ["--embed"]])
def test_edited_keywords_outlast_a_renewal_and_are_undone(start, album, open_dir, flags):
    file = album / ("photo48.png" if flags == ["--embed"] else "photo48.png.xmp")
    own = [
        "-XMP-dc:Subject=toys",
        "-XMP-dc:Subject=Smith, Ann",
        "-XMP-dc:Subject=Leeds",
        "-HierarchicalSubject=UK|Leeds",
    ]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *own, file], check=True)
    command = ["caption", str(album / "photo48.png"), "--model", str(open_dir), *flags]
    assert main([*command, "--keywords"]) == 0
    demo, before = start(album, *flags, "--keywords", model=open_dir), keywords_of(file)
    shown = demo.card("photo48.png")["keywords"]
    assert sorted(shown) == before
    assert "keyword tree" in demo.refusal("accept", photo="photo48.png", removed=["Leeds"])
    assert (keywords_of(file), demo.cards("done")) == (before, {})

    files = set(album.iterdir())
    demo.ask("take_back", token=demo.ask("accept", photo="photo49.png")["undo"])
    assert (keywords_of(album / "photo49.png"), set(album.iterdir())) == ([], files), "keywords go as they came"

    edits = {"added": ["Köln"], "removed": ["toys", shown[3]]}
    edited = sorted({*before, "Köln"} - {*edits["removed"]})
    answer = demo.ask("accept", photo="photo48.png", **edits)
    assert keywords_of(file) == sorted(answer["photo"]["keywords"]) == edited
    demo.ask("take_back", token=answer["undo"])
    assert keywords_of(file) == before

    demo.ask("accept", photo="photo48.png", **edits)
    demo.stop()
    assert main([*command, "--keywords_only", "--renew"]) == 0
    assert keywords_of(file) == edited
    assert main(["undo", str(album)]) == 0
    assert keywords_of(file) == ["Köln", "Leeds", "Smith, Ann"], "a person's keywords stay"


def test_an_undo_of_a_name_never_takes_a_later_lesson_with_it(start, album):
    demo = start(album)
    token = demo.ask("teach_name", photo="stranger0.png", name="Rex", kind="ball")["undo"]
    demo.ask("teach_name", photo="stranger1.png", name="Rex", kind="")
    assert "has changed since" in demo.refusal("take_back", token=token)
    demo.ask("change_name", name="Rex", new_name="Rex", kind="toy", shown="ball")
    assert "Another tab" in demo.refusal("change_name", name="Rex", new_name="Max", kind="ball", shown="ball")
    assert names() == {"Rex": (["stranger0.png", "stranger1.png"], [])}


def test_a_rename_reaches_the_accepted_captions_of_other_folders(start, album, tmp_path):
    demo = start(album, "--sidecar", "txt")
    demo.ask("teach_name", photo="photo48.png", name="Rex", kind="ball")
    demo.ask("accept", photo="photo48.png")
    accepted = text_of(album / "photo48.png")
    shutil.move(album / "photo55.png", (other := tmp_path / "other").mkdir() or other)
    start(other).ask("change_name", name="Rex", new_name="Max", kind="ball", shown="ball")
    assert text_of(album / "photo48.png") == accepted.replace("Rex", "Max") != accepted


def test_two_runs_that_share_a_memory_keep_each_others_work(album, model_dir, tmp_path):
    def run():
        session = Session(neighbourcap.pipeline(model_dir), album, tmp_path / "taught", writing)
        session.gallery.step()
        return closing(session)

    writing = {"sidecar": None, "embed": False, "keywords": False, "prefix": ""}
    with run() as one, run() as other:
        photo = next(iter(one.gallery.photos.values()))
        first = photo.version
        token = one.correct(photo.id, first, "Older.")["undo"]
        with pytest.raises(neighbourcap.NeighbourcapError, match="now says “Older"):
            other.correct(photo.id, first, "Newer.")
        other.correct(photo.id, photo.version, "Newer.")
        with pytest.raises(neighbourcap.NeighbourcapError, match="can't be undone"):
            one.take_back(token)
    assert taught(tmp_path / "taught") == ["Newer."]


def test_the_stored_keywords_and_answers_open(start, tmp_path):
    shutil.copytree(STORED / "v3/reviews", "my-memory")
    demo = start(shutil.copytree(STORED / "v1/photos", tmp_path / "photos"), model=STORED / "v1/run")
    assert [(card["name"], card["keywords"]) for card in demo.cards("done").values()] == [("green-snow.png", ["Köln"])]
    demo.ask("teach_name", photo="red-coal.png", name="Rex", kind="ball")
    asked = demo.ask("ask_about", name="Rex")["found"]
    assert (len(asked), demo.card("red-snow.png")["id"] in asked) == (6, False)
