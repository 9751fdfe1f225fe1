"""`neighbourcap demo`, in a real browser and through the page's own requests."""

import json
import os
import queue
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import requests
import toy_world
import uvicorn
from exif import needs_exiftool
from PIL import Image
from playwright.sync_api import expect

import neighbourcap
from neighbourcap.apps.review.session import Session
from neighbourcap.cli.main import main

STORED = Path(__file__).parents[1] / "stored"
MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'


class Demo:
    """The command, in a thread."""

    def __init__(self, words, servers):
        self._thread = threading.Thread(target=lambda: servers.put(main(["demo", *map(str, words)])), daemon=True)
        self._thread.start()
        self._servers, (self._server, (self.host, port)) = servers, servers.get(timeout=120)
        self.address, self.http = f"http://127.0.0.1:{port}", requests.Session()
        self.http.trust_env, self.link = False, f"{self.address}/?token={self._server.config.app.state.token}"
        self.http.get(self.link, timeout=120).raise_for_status()
        while (status := self.ask("list", view="todo", start=0, found=[])["status"])["is_reading"]:
            assert status["progress"].startswith("Reading the photos")
            time.sleep(0.05)

    def ask(self, route, **fields):
        answer = self.http.post(f"{self.address}/api/{route}", json=fields, timeout=120)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def refusal(self, route, **fields):
        answer = self.http.post(f"{self.address}/api/{route}", json=fields, timeout=120)
        assert answer.status_code == 400, answer.text
        return answer.json()["message"]

    def cards(self, view="todo"):
        return {card["name"]: card for card in self.ask("list", view=view, start=0, found=[])["photos"]}

    def id(self, name):
        return (self.cards() | self.cards("done"))[name]["id"]

    def stop(self):
        if self._thread.is_alive():
            self._server.should_exit = True
            assert self._servers.get(timeout=60) == 0
            self._thread.join()
            self.http.close()


@pytest.fixture
def start(model_dir, tmp_path, monkeypatch):
    """Each start stops the last one."""
    servers, started, run = queue.Queue(), [], uvicorn.Server.run

    def announced(server, sockets):
        servers.put((server, sockets[0].getsockname()))
        run(server, sockets)

    def start(*words, model=model_dir):
        if started:
            started.pop().stop()
        started.append(Demo([*words, "--model", model, "--port", 0], servers))
        return started[-1]

    monkeypatch.setattr(uvicorn.Server, "run", announced)
    monkeypatch.chdir(tmp_path)
    yield start
    for demo in started:
        demo.stop()


@pytest.fixture
def album(photo_files, stranger, tmp_path):
    """Eight everyday photos, of which photo48.png is a red ball on snow, and two strange ones."""
    (folder := tmp_path / "album").mkdir()
    for file in [*photo_files, *stranger[:2]]:
        shutil.copy(file, folder)
    return folder


def taught(folder="my-memory"):
    return [entry.captions[-1] for entry in neighbourcap.NeighbourMemory.load(folder)][40:]


def tags_of(file):
    command = ["exiftool", "-json", "-XMP-dc:Description", "-XMP-dc:Subject", "-Rating", file]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]


def press(page, key, notice=None):
    expect(page.locator("body.busy")).to_have_count(0)
    page.keyboard.press(key)
    if notice:
        expect(page.locator("#notice-text")).to_contain_text(notice)
    expect(page.locator("body.busy")).to_have_count(0)


def test_a_folder_is_reviewed_by_keyboard_and_changed_after_a_restart(start, album, page, model_dir):
    (album / "broken.jpg").write_text("no photo")
    errors, caption = [], page.get_by_label("Caption", exact=True)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(start(album, "--sidecar", "txt").link)
    expect(page.locator("#verdict")).to_contain_text("Doubtful: this photo is unlike")
    assert ["stranger" in text for text in page.locator("#list small").all_inner_texts()[:3]] == [True, True, False]
    expect(page.locator("#skipped")).to_contain_text("broken.jpg: it is damaged")
    first = album / page.locator("#file").inner_text()

    press(page, "e")
    caption.fill(MARKUP)
    press(page, "Escape")
    press(page, "j")
    expect(caption).not_to_have_value(MARKUP)
    press(page, "k")
    page.reload()
    expect(caption).to_have_value(MARKUP)
    press(page, "e")
    press(page, "Enter", "Saved your caption")
    assert first.with_suffix(".txt").read_text("utf-8").strip() == MARKUP
    assert taught() == [MARKUP]
    expect(page.locator("#destination")).to_contain_text("41 entries")

    second, shown = album / page.locator("#file").inner_text(), caption.input_value()
    assert second != first
    press(page, "a", "Accepted")
    assert second.with_suffix(".txt").read_text("utf-8").strip() == shown
    assert taught() == [MARKUP]
    press(page, "u", "Undone")
    expect(page.locator("#file")).to_have_text(second.name)
    assert not second.with_suffix(".txt").exists()
    page.locator("#list button", has_text="photo48.png").click()
    expect(page.locator("#notice-text")).to_be_empty()

    page.goto(start(album, "--sidecar", "txt").link)
    expect(page.get_by_role("button", name="Done (1)")).to_be_visible()
    press(page, "2")
    expect(caption).to_have_value(MARKUP)
    assert page.locator("img[src=x], q b, .text b").count() == 0
    press(page, "3")
    row = page.locator("#corrections li")
    row.get_by_label(first.name).fill("A Quokka naps.")
    press(page, "Enter", "Changed the caption")
    assert first.with_suffix(".txt").read_text("utf-8").strip() == "A Quokka naps."
    assert neighbourcap.pipeline(model_dir, memory="my-memory")(first)[0]["generated_text"] == "A Quokka naps."
    row.get_by_role("button", name="Undo").click()
    expect(row).to_have_count(0)
    assert taught() == []
    assert list(album.glob("*.txt")) == []
    assert errors == []


def test_a_name_is_taught_denied_found_and_changed_at_a_phones_width(start, album, page):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth") <= 360

    def choose(name):
        page.locator("#list button", has_text=name).click()
        expect(page.locator("#file")).to_have_text(name)
        expect(page.locator("#picture")).to_be_in_viewport()

    toy_world.draw_photo("red", "snow", np.random.default_rng(5)).save(album / "twin.png")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(start(album, "--sidecar", "txt").link)
    caption = page.get_by_label("Caption", exact=True)
    expect(page.locator("#save")).to_be_in_viewport()
    choose("photo48.png")
    press(page, "n")
    page.keyboard.type("Rex")
    press(page, "Tab")
    page.keyboard.type("ball")
    press(page, "Enter", "Taught Rex")
    expect(caption).to_have_value(re.compile("Rex"))
    assert "Rex" in (album / "photo48.txt").read_text()
    assert fits()

    press(page, "/")
    page.keyboard.type("Rex")
    press(page, "Enter")
    expect(page.locator("#list small").nth(0)).to_contain_text("photo48.png")
    expect(page.locator("#list small").nth(1)).to_contain_text("twin.png")
    press(page, "j")
    expect(caption).to_have_value(re.compile("Rex"))
    press(page, "a", "Accepted")
    press(page, "x", "twin.png is not Rex")
    expect(caption).not_to_have_value(re.compile("Rex"))
    assert (album / "twin.txt").read_text().strip() == caption.input_value()
    press(page, "s")
    expect(page.locator("#queue-title")).to_have_text("Photos like twin.png")
    expect(page.locator("#list small").nth(1)).to_contain_text("photo48.png")

    page.goto(start(album, "--sidecar", "txt").link)
    expect(caption).to_be_visible()
    press(page, "3")
    expect(page.locator(".examples b")).to_have_text(["Rex", "Not Rex"])
    assert fits()
    page.locator(".examples li", has_text="twin.png").get_by_role("button").click()
    expect(page.locator(".examples b")).to_have_text(["Rex"])
    page.get_by_label("Name", exact=True).fill("Шарик")
    press(page, "Enter", "Changed Rex")
    assert "Шарик" in (album / "photo48.txt").read_text("utf-8")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove name").click()
    expect(page.locator("#names > li")).to_have_count(0)
    assert neighbourcap.list_names("my-memory") == []
    assert "Шарик" not in (album / "photo48.txt").read_text("utf-8")
    press(page, "u", "Undone")
    (name,) = neighbourcap.list_names("my-memory")
    assert (name["name"], name["kind"], name["photos"], name["not"]) == ("Шарик", "ball", ["photo48.png"], [])


def test_without_a_folder_a_dropped_photo_is_captioned_and_taught(start, page, stranger, odd_files, tmp_path):
    def drop(file):
        expect(page.locator("body.busy")).to_have_count(0)
        page.get_by_label("Photo", exact=True).set_input_files(file)

    page.goto(start("--teach_dir", "taught").link)
    caption, notice = page.get_by_label("Caption", exact=True), page.locator("#notice-text")
    Image.new("L", (16320, 12240)).save(tmp_path / "200-megapixels.jpg")
    photos, refusals = odd_files
    expect(page.locator("#drop")).to_be_visible()
    for file, refusal in refusals.items():
        drop(file)
        expect(notice).to_have_text(re.compile(f"^{re.escape(refusal)}"))
    for file in [*photos, tmp_path / "200-megapixels.jpg", stranger[0]]:
        drop(file)
        expect(page.locator("#file")).to_have_text(file.name)
        expect(page.locator("#picture")).not_to_have_js_property("naturalWidth", 0)
        expect(notice).to_be_empty()
    assert not (tmp_path / "taught").exists()

    caption.fill("A Quokka naps .")  # the model would mend this spacing
    for _ in range(2):
        page.locator("#save").click()
        expect(notice).to_contain_text("Saved your caption")
        expect(caption).to_have_value("A Quokka naps .")
        assert taught("taught") == ["A Quokka naps ."]
    assert contrast(page.locator("#save")) > 4.5
    drop(stranger[1])
    expect(caption).to_have_value("A Quokka naps.")

    demo = start("--teach_dir", "taught")
    ((key, name),) = [(each["key"], each["name"]) for each in demo.ask("changes", limit=9)["corrections"]]
    assert name == "stranger0.png"
    demo.ask("change_correction", key=key, caption="A Quokka yawns.")
    token = demo.ask("undo_correction", key=key)["undo"]
    assert taught("taught") == []
    demo.ask("take_back", token=token)
    assert taught("taught") == ["A Quokka yawns."]


def contrast(button):
    """As the Web Content Accessibility Guidelines define it."""
    colours = button.evaluate("button => ['color', 'backgroundColor'].map(name => getComputedStyle(button)[name])")
    channels = np.array([re.findall(r"\d+", colour) for colour in colours], float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (light + 0.05) / (dark + 0.05)


def test_a_large_folder_is_shown_a_page_at_a_time(start, page, tmp_path):
    (folder := tmp_path / "many").mkdir()
    for number in range(45):
        toy_world.draw_photo("blue", "coal", np.random.default_rng(number)).save(folder / f"{number}.png")
    page.goto(start(folder).link)
    expect(page.locator("#list li")).to_have_count(40)
    page.locator("#list button").last.click()
    press(page, "ArrowRight")
    expect(page.locator("#pages span")).to_have_text("41 to 45 of 45")
    expect(page.locator("#list button").first).to_have_attribute("aria-current", "true")
    press(page, "ArrowLeft")
    expect(page.locator("#list button").nth(39)).to_have_attribute("aria-current", "true")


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
    demo.ask("teach_name", photo=card["id"], name="Rex", kind="ball")
    assert tags_of(album / file) == before
    for caption in ("First try.", "A cherry."):
        demo.ask("correct", photo=card["id"], caption=caption)
        assert tags_of(album / file) == before | {"Description": caption}
        assert taught() == [caption]

    demo = start(moved := album.rename(tmp_path / "moved"))
    changes = demo.ask("changes", limit=9)
    assert changes["names"][0]["examples"][0]["photo"] == changes["corrections"][0]["photo"] == demo.id("photo48.png")
    demo.ask("undo", photo=demo.id("photo48.png"))
    assert tags_of(moved / file) == before | {"SourceFile": str(moved / file)}
    assert taught() == []


def test_what_another_program_wrote_is_never_lost(start, album):
    demo, sidecar = start(album, "--sidecar", "txt", "--prefix", "sks"), album / "photo48.txt"
    photo = demo.id("photo48.png")
    sidecar.write_text("Written meanwhile")
    assert "Written meanwhile" in demo.refusal("correct", photo=photo, caption="A cherry.")
    assert not Path("my-memory").exists()
    token = demo.ask("correct", photo=photo, caption="A cherry.")["undo"]
    assert sidecar.read_text().strip() == "sks A cherry."
    demo.ask("take_back", token=token)
    assert sidecar.read_text().strip() == "Written meanwhile"

    demo.ask("correct", photo=photo, caption="A cherry.")
    sidecar.write_text("Edited later")
    assert demo.ask("open", photo=photo)["caption"] == "Edited later"
    token = demo.ask("correct", photo=photo, caption="A plum.")["undo"]
    demo.ask("take_back", token=token)
    assert sidecar.read_text().strip() == "Edited later"
    demo.ask("correct", photo=photo, caption="A plum.")
    sidecar.write_text("Edited again")
    assert "left as it is" in demo.ask("undo", photo=photo)["message"]
    assert sidecar.read_text().strip() == "Edited again"
    assert taught() == []


def test_a_refused_change_leaves_nothing_behind(start, album, monkeypatch):
    demo = start(album, "--sidecar", "txt")
    photo = demo.id("photo48.png")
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
        demo.ask("correct", photo=demo.id(name), caption=caption)
    demo.ask("undo", photo=demo.id("copies/stranger0.png"))
    assert sorted(taught()) == ["One.", "Three."]

    demo = start(album, "--sidecar", "caption")
    card = demo.cards()["stranger0.png"]
    assert card["label"] == "Not written yet"
    demo.ask("accept", photo=card["id"], caption=card["caption"])
    assert (album / "stranger0.caption").read_text().strip() == "One."
    assert demo.cards("done")["stranger0.png"]["label"] == "Corrected"


def test_a_correction_leaves_the_photos_earlier_entry_alone(start, toy_dir, model_dir, tmp_path):
    (folder := tmp_path / "known").mkdir()
    shutil.copy(toy_dir / "images/photo00.png", folder)
    demo = start(folder)
    assert demo.ask("open", photo=demo.id("photo00.png"))["evidence"].count('alt=""') == 0, "the memory's are elsewhere"
    demo.ask("correct", photo=demo.id("photo00.png"), caption="A cherry.")
    assert demo.ask("open", photo=demo.id("photo00.png"))["suggestion"] == "A cherry."
    demo.ask("undo", photo=demo.id("photo00.png"))
    before, after = map(neighbourcap.NeighbourMemory.load, (model_dir / "memory", "my-memory"))
    assert [(each.image_id, each.captions) for each in after] == [(each.image_id, each.captions) for each in before]


def test_search_by_words_agrees_with_the_command(start, album, reader_dir):
    demo = start(album, model=reader_dir)
    found = neighbourcap.search_photos("a red ball", album, model=reader_dir)
    assert demo.ask("search", query="a red ball")["found"] == [demo.id(Path(path).name) for path, _ in found]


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
        assert (len(early["found"]), early["message"][-2:]) == (8, "2.")
        assert not session.gallery.step()
        assert len(session.search_similar(photo.id)["found"]) == 10

        session.correct(photo.id, "A cherry.")
        assert photo.item.file.with_suffix(".txt").read_text().strip() == "A cherry."
        assert (session.open(photo.id)["suggestion"] == "A cherry.") == (kind == "ensemble")
        session.teach_name(photo.id, "Rex", "ball")
        assert session.open(photo.id)["names"] == ["Rex"]
        (correction,) = session.changes(9)["corrections"]
        session.undo_correction(correction["key"])
        assert "cherry" not in session.open(photo.id)["caption"]


def test_only_the_page_itself_is_answered_and_only_with_its_photos(start, album):
    demo = start(album, "--sidecar", "txt")
    photo, get = demo.id("photo48.png"), lambda route, **headers: demo.http.get(demo.address + route, headers=headers)
    assert demo.host == "127.0.0.1"
    assert get(f"/photos/{photo}/small").headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert get(f"/photos/{photo}/small", Host="photos.example").status_code == 403
    assert get("/photos/photo48.png/small").status_code == 400
    assert get("/%2e%2e/web.py").status_code == get("/photo48.png").status_code == 404
    for origin in ("http://photos.example", "null", "http://127.0.0.1:1"):
        fields = {"photo": photo, "caption": "Not mine."}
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
    demo.ask("undo", photo=demo.id("red-snow.png"))
    assert (photos / "red-snow.txt").read_text().strip() == "My own words"

    with closing(sqlite3.connect("my-memory/reviews.sqlite3")) as database:
        database.execute("PRAGMA user_version = 2")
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


def test_only_the_printed_address_opens_the_page(start, album, page, capsys):
    demo = start(album, "--sidecar", "txt")
    printed, photo = re.search(r"Open (\S+) in a browser", capsys.readouterr().err)[1], demo.id("photo48.png")
    with requests.Session() as other_account:
        other_account.trust_env = False
        other_account.cookies.set(f"neighbourcap-{demo.address.rpartition(':')[2]}", "0" * 48)
        for query in ("", "?token=", "?token=é", f"?token={printed[-48:-1]}"):
            answers = [other_account.get(f"{demo.address}/{route}{query}") for route in ("", f"photos/{photo}/small")]
            answers.append(
                other_account.post(f"{demo.address}/api/correct{query}", json={"photo": photo, "caption": "A"})
            )
            assert [answer.status_code for answer in answers] == [403] * 3
    assert not list(album.glob("*.txt"))
    page.goto(demo.address)
    expect(page.locator("body")).to_contain_text("Open the address that the demo command printed")
    for address in (printed, demo.address):  # by then the browser has the cookie
        page.goto(address)
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", Image.open(album / "photo48.png").width)
    assert start(album).link[-48:] != printed[-48:]
