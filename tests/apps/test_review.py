"""`neighbourcap demo`, in a real browser."""

import base64
import io
import re
import shutil
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
import requests
import toy_world
from PIL import Image
from playwright.sync_api import expect
from review_demo import PATIENCE, names, taught, text_of

import neighbourcap
from neighbourcap.captioning.writers.base import Draft, Writer
from neighbourcap.cli.main import main
from neighbourcap.photos.cache.feature_cache import FeatureCache
from neighbourcap.photos.cache.known_photos import KnownPhotos

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
PHONE = {"width": 360, "height": 700}


def button(page, name):
    return page.get_by_role("button", name=name)


def caption(page):
    return page.get_by_label("Caption", exact=True)


def card(page, name):
    return page.locator("#list li", has_text=name)


def choose(page, name, view="To review"):
    if page.locator("#editor").is_visible():
        button(page, "All photos").click()
    if view:
        button(page, view).click()
    card(page, name).get_by_role("button").click()
    expect(page.locator("#file")).to_have_text(name)
    expect(page.locator("#evidence details")).to_be_attached()


def says(page, text, where="#notice-text"):
    expect(page.locator(where)).to_contain_text(text)
    expect(page.locator("body.busy")).to_have_count(0)


def accept(page):
    name = page.locator("#file").inner_text()
    expect(page.locator("#picture")).to_have_js_property("complete", True)
    page.keyboard.press("Enter")
    says(page, f"Accepted the caption of {name}")


def correct(page, text):
    name = page.locator("#file").inner_text()
    caption(page).fill(text)
    page.keyboard.press("Enter")
    says(page, f"Saved your caption of {name}")


def teach(page, name, said):
    page.get_by_label("Name a pet or thing").fill(name)
    page.get_by_label("Kind (optional)").fill("ball")
    page.keyboard.press("Enter")
    says(page, said)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def held(page, route):
    """The page's requests for it reach the program only when the block ends."""
    waiting, is_held = [], True
    page.route(f"**/api/{route}", lambda request: waiting.append(request) if is_held else request.continue_())
    yield
    is_held = False
    for request in waiting:
        request.continue_()


def next_poll(page):
    for _ in range(2):  # the first may have been on its way, and is drawn before the second is asked for
        with page.expect_response("**/api/list", timeout=PATIENCE * 1000):
            page.evaluate("dispatchEvent(new Event('focus'))")


@pytest.fixture
def twins(album):
    """Further red balls on snow."""
    for number in (1, 2, 3):
        toy_world.draw_photo("red", "snow", np.random.default_rng(4 + number)).save(album / f"twin{number}.png")


def test_a_folder_is_reviewed_by_keyboard_and_changed_after_a_restart(start, album, page, model_dir):
    (album / "broken.jpg").write_text("no photo")
    page.goto(start(album, "--sidecar", "txt").link)
    expect(page.locator("#skipped")).to_contain_text("broken.jpg: it is damaged")
    assert ["stranger" in text for text in page.locator("#list small").all_inner_texts()[:3]] == [True, True, False]
    button(page, "Review one by one").press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Doubtful: this photo is unlike")
    first = album / page.locator("#file").inner_text()

    page.keyboard.type(MARKUP)
    button(page, "Next").click()
    expect(caption(page)).not_to_have_value(MARKUP)
    page.keyboard.press("ArrowLeft")
    expect(caption(page)).to_have_value(MARKUP)
    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(caption(page)).to_have_value(MARKUP)
    next_poll(page)
    page.keyboard.press("Enter")
    says(page, "Saved your caption")
    assert [text_of(first)] == taught() == [MARKUP]
    expect(page.locator("footer")).to_contain_text("41 entries")

    expect(page.locator("#evidence details")).to_be_attached()
    second, shown = album / page.locator("#file").inner_text(), caption(page).input_value()
    accept(page)
    assert (text_of(second), taught()) == (shown, [MARKUP])
    page.keyboard.press("Control+z")
    says(page, "Undone")
    expect(page.locator("#file")).to_have_text(second.name)
    assert not second.with_suffix(".txt").exists()
    page.go_back()
    expect(page.locator("#list li")).to_have_count(9)

    page.goto(start(album, "--sidecar", "txt").link)
    button(page, "Done (1)").click()
    expect(page.locator("#list .text")).to_have_text(MARKUP)
    button(page, "Names and corrections").click()
    row = page.locator("#corrections li")
    row.get_by_label(first.name).fill("A Quokka naps.")
    assert page.locator("img[src=x], q b, .text b").count() == 0
    page.keyboard.press("Enter")
    says(page, "Changed the caption")
    assert text_of(first) == "A Quokka naps."
    assert neighbourcap.pipeline(model_dir, memory="my-memory")(first)[0]["generated_text"] == "A Quokka naps."
    button(row, "Undo correction").click()
    expect(row).to_have_count(0)
    assert taught() == list(album.glob("*.txt")) == []


def test_the_first_screen_explains_itself_and_stray_typing_writes_nothing(start, album, page, tmp_path):
    page.goto(start(album).link)
    expect(page.locator("#welcome")).to_contain_text("changes no file in the folder")
    page.goto(start(album, "--sidecar", "txt").link)
    expect(page.locator("#welcome")).to_contain_text("writes a caption for each photo in “album”")
    expect(page.locator("#welcome")).to_contain_text("written to a .txt file beside the photo")
    files, text = set(tmp_path.rglob("*")), "a sax, 2 nuts / a juke box"
    page.keyboard.type(text)
    expect(page.get_by_role("searchbox")).to_have_value(text)

    choose(page, "photo48.png")
    shown = caption(page).input_value()
    page.keyboard.type(text)
    expect(caption(page)).to_have_value(text)
    page.keyboard.press("Escape")
    expect(caption(page)).to_have_value(shown)
    button(page, "Undo").click()
    expect(caption(page)).to_have_value(text)
    button(page, "Cancel").click()
    expect(caption(page)).to_have_value(shown)
    expect(button(page, "Accept")).to_be_visible()
    assert set(tmp_path.rglob("*")) == files


def test_what_is_typed_while_the_program_works_is_kept_apart_and_whole(start, album, page):
    page.goto(start(album, "--sidecar", "txt").link)
    button(page, "Review one by one").click()
    typed = {}
    with held(page, "correct"):
        for text in ("One cherry.", "Two plums.", "Three pea"):
            page.keyboard.type(text)
            typed[page.locator("#file").inner_text()] = text
            if text.endswith("."):
                page.keyboard.press("Enter")
    says(page, f"Saved your caption of {list(typed)[1]}")
    next_poll(page)
    page.keyboard.type("rs.")
    page.keyboard.press("Enter")
    says(page, f"Saved your caption of {list(typed)[2]}")
    assert [text_of(album / name) for name in typed] == taught() == ["One cherry.", "Two plums.", "Three pears."]

    choose(page, "photo55.png")
    name = page.get_by_label("Name a pet or thing")
    with held(page, "teach_name"):
        name.fill("Rex")
        page.keyboard.press("Enter")
        name.press_sequentially("Lu")
    says(page, "Taught Rex")
    next_poll(page)
    page.keyboard.type("na")
    expect(name).to_have_value("Luna")
    with held(page, "search_similar"):
        button(page, "Find similar").click()
        page.keyboard.type("A yellow")
    expect(button(page, "Show it")).to_be_visible()
    page.keyboard.type(" ball.")
    expect(caption(page)).to_have_value("A yellow ball.")

    button(page, "Names and corrections").click()
    with held(page, "undo_correction"):
        button(page, "Undo correction").first.click()
        page.get_by_label("Name", exact=True).fill("Rex the")
    expect(page.locator("#corrections li")).to_have_count(2)
    page.keyboard.type(" Great")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Rex the Great")


def test_a_save_that_fails_keeps_its_text_and_its_error(start, album, page):
    page.goto(start(album, "--sidecar", "txt").link)
    choose(page, "stranger0.png")
    page.route("**/api/correct", lambda request: request.abort())
    page.keyboard.type("A cherry.")
    page.keyboard.press("Enter")
    says(page, "stranger0.png: The page can't reach", "#errors")
    accept(page)
    button(page, "Open it").click()
    expect(caption(page)).to_have_value("A cherry.")
    page.unroute("**/api/correct")
    page.keyboard.press("Enter")
    says(page, "Saved your caption of stranger0.png")
    expect(page.locator("#errors li")).to_have_count(0)


def test_a_tab_that_is_behind_neither_saves_over_nor_undoes_the_other_tabs_work(start, album, page):
    photo, other = album / "photo48.png", page.context.new_page()
    link = start(album).link  # Without files, only the page itself can notice.
    for tab in (page, other):
        tab.goto(link)
        choose(tab, photo.name)
    page.keyboard.type("Older.")
    correct(other, "Newer.")
    next_poll(page)
    page.keyboard.press("Enter")
    says(page, "now says “Newer.”. Nothing was saved", "#errors")
    assert taught() == ["Newer."]
    button(page, "Open it").click()
    expect(page.locator("#was")).to_contain_text("Newer.")
    page.keyboard.press("Enter")
    says(page, "Saved your caption")

    other.keyboard.press("Control+z")
    says(other, "can't be undone", "#errors")
    assert taught() == ["Older."]

    for tab, text in ((page, "Third."), (other, "Fourth.")):
        button(tab, "Names and corrections").click()
        expect(tab.locator("#corrections textarea")).to_have_value("Older.")
        tab.locator("#corrections textarea").fill(text)
    page.keyboard.press("Enter")
    says(page, "Changed the caption")
    other.keyboard.press("Enter")
    says(other, "Another tab has just saved “Third.”", "#errors")
    assert taught() == ["Third."]
    button(other, "Cancel").click()
    expect(other.locator("#corrections textarea")).to_have_value("Third.")


def test_line_breaks_stay(start, album, page):
    theirs = b"Grandma's ball\r\n\r\n\tSummer 1987"
    (album / "photo48.txt").write_bytes(theirs)
    page.goto(start(album, "--sidecar", "txt").link)
    choose(page, "photo48.png")
    accept(page)
    assert (album / "photo48.txt").read_bytes() == theirs
    choose(page, "photo48.png", "Done")
    caption(page).press("Control+End")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("Leeds")
    page.keyboard.press("Enter")
    says(page, "Saved your caption")
    button(page, "Names and corrections").click()
    page.locator("#corrections textarea").press("Control+End")
    page.keyboard.type("!")
    page.keyboard.press("Enter")
    says(page, "Changed the caption")
    assert text_of(album / "photo48.png") == "Grandma's ball\n\n\tSummer 1987\nLeeds!"


def test_a_name_keeps_its_spelling_and_gives_a_photo_up_to_another(start, album, twins, page):
    page.goto(start(album, "--sidecar", "txt").link)
    for photo, name in (("photo48.png", "Rex"), ("twin1.png", "rex")):
        choose(page, photo)
        teach(page, name, "Taught Rex")
        expect(caption(page)).to_have_value(re.compile("Rex"))
    assert names() == {"Rex": (["photo48.png", "twin1.png"], [])}
    accept(page)
    choose(page, "twin1.png", "Done")
    teach(page, "Max", "is now Max")
    assert names() == {"Rex": (["photo48.png"], []), "Max": (["twin1.png"], [])}
    assert re.findall("Rex|Max", text_of(album / "twin1.png")) == ["Max"]
    button(page, re.compile("^Undo$")).click()
    says(page, "Undone")
    assert names() == {"Rex": (["photo48.png", "twin1.png"], [])}
    assert re.findall("Rex|Max", text_of(album / "twin1.png")) == ["Rex"]


def test_accepted_captions_follow_a_name_and_stay_accepted_on_a_phone(start, album, twins, page):
    def said():
        return [
            re.findall("Rex|Шарик", text_of(album / f"{name}.png")) for name in ("photo48", "twin1", "twin2", "twin3")
        ]

    def undo():
        button(page, re.compile("^Undo$")).click()
        says(page, "Undone")

    page.set_viewport_size(PHONE)
    demo = start(album, "--sidecar", "txt")
    demo.ask("teach_name", photo="photo48.png", name="Rex", kind="ball")
    for name in ("twin1.png", "twin2.png"):
        demo.ask("accept", photo=demo.open(name))
    demo.ask("correct", photo="twin3.png", caption="Rex at Christmas.")
    page.goto(start(album, "--sidecar", "txt").link)
    button(page, "Names and corrections").click()
    page.get_by_label("Name", exact=True).fill("Шарик")
    assert fits(page)
    page.keyboard.press("Enter")
    says(page, "2 accepted captions changed with it. The name stays in 1 caption that a person wrote.")
    assert said() == [["Шарик"], ["Шарик"], ["Шарик"], ["Rex"]]

    choose(page, "twin1.png", "Done (3)")
    expect(page.locator("#save")).to_be_in_viewport()
    button(page, "Not Шарик").click()
    says(page, "twin1.png is not Шарик. 1 accepted caption changed")
    expect(caption(page)).to_have_value(re.compile("^A ball"))
    expect(page.locator("#verdict")).to_contain_text("Accepted")
    assert fits(page)
    assert said() == [["Шарик"], [], ["Шарик"], ["Rex"]]
    undo()

    button(page, "All photos").click()
    button(page, "Names and corrections").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Remove name").click()
    says(page, "Removed Шарик")
    assert (said(), names()) == ([[], [], [], ["Rex"]], {})
    undo()
    assert said() == [["Шарик"], ["Шарик"], ["Шарик"], ["Rex"]]
    expect(button(page, "Done (3)")).to_be_visible()


def test_is_this_rex_is_answered_for_many_photos_in_one_pass(start, album, twins, page, model_dir):
    def recognised():
        pipe, files = neighbourcap.pipeline(model_dir, memory="my-memory"), sorted(album.glob("*.png"))
        return [file.stem for file, (own,) in zip(files, pipe(files, return_names=True), strict=True) if own["names"]]

    page.goto(start(album).link)
    choose(page, "photo48.png")
    teach(page, "Rex", "Taught Rex")
    button(page, "Find more of Rex").click()
    expect(page.locator("#list li:has(:checked) small")).to_have_text([re.compile("twin")] * 3)
    expect(card(page, "photo48.png")).to_have_count(0)
    card(page, "twin2.png").get_by_role("button").click()
    button(page, "Save: 2 yes, 10 no").click()
    says(page, "No photo is left to ask about Rex", "#empty")
    assert recognised() == ["photo48", "twin1", "twin3"]
    assert names() == {"Rex": (["photo48.png", "twin1.png", "twin3.png"], ["twin2.png"])}, "only what it needs"

    button(page, re.compile("^Undo$")).click()
    says(page, "Undone")
    assert names() == {"Rex": (["photo48.png"], [])}
    button(page, "To review").click()
    button(page, "Is this Rex?").click()
    expect(page.locator("#list li")).to_have_count(12)


def test_many_photos_are_selected_accepted_and_undone(start, page, tmp_path):
    (folder := tmp_path / "many").mkdir()
    for number in range(64):
        toy_world.draw_photo("blue", "coal", np.random.default_rng(number)).save(folder / f"{number}.png")
    page.goto(start(folder, "--sidecar", "txt").link)
    cards = page.locator("#list li")
    expect(cards).to_have_count(60)
    cards.last.get_by_role("button").click()
    last = page.locator("#file").inner_text()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#file")).not_to_have_text(last)
    page.keyboard.press("Escape")
    expect(page.locator("#pages span")).to_have_text("61 to 64 of 64")
    button(page, "Earlier").click()
    expect(cards).to_have_count(60)

    cards.nth(0).get_by_role("checkbox").click()
    cards.nth(2).get_by_role("button").click(modifiers=["Shift"])
    chosen = {
        folder / each.rpartition(" ")[2] for each in page.locator("#list li:has(:checked) small").all_inner_texts()
    }
    button(page, "Accept 3 captions").click()
    says(page, "Accepted the captions of 3 photos")
    assert {file.with_suffix(".png") for file in folder.glob("*.txt")} == chosen

    expect(button(page, "Done (3)")).to_be_visible()
    (theirs := (folder / last).with_suffix(".txt")).write_text("Written meanwhile")
    button(page, "Select these 60").click()
    button(page, "Select all 61").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Accept 61 captions").click()
    says(page, "Accepted the captions of 60 photos")
    expect(page.locator("#errors")).to_contain_text("Left out: 1 photo")
    assert (len(list(folder.glob("*.txt"))), theirs.read_text()) == (64, "Written meanwhile")
    button(page, re.compile("^Undo$")).click()
    says(page, "Undone")
    button(page, "Done (3)").click()
    button(page, "Select all").click()
    button(page, "Undo 3 reviews").click()
    says(page, "Undid the reviews of 3 photos")
    assert list(folder.glob("*.txt")) == [theirs]


def test_deleted_and_damaged_photos_jam_nothing(start, album, page):
    page.goto((demo := start(album, "--sidecar", "txt")).link)
    order = list(demo.cards())
    choose(page, order[0])
    with held(page, "list"):  # so that the page walks into them
        moved = (album / order[1]).rename(album.parent / order[1])
        (album / order[2]).write_text("damaged")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#evidence")).to_contain_text("deleted or moved")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#evidence")).to_contain_text("damaged")
        page.keyboard.press("ArrowRight")
    expect(page.locator("#file")).to_have_text(order[3])
    accept(page)
    button(page, "To review (8)").click()
    expect(page.locator("#skipped")).to_contain_text(f"{order[1]} has been deleted")
    expect(page.locator("#empty")).to_be_hidden()
    (album / order[2]).unlink()
    expect(button(page, "To review (7)")).to_be_visible()
    button(page, "Select all").click()
    button(page, "Accept 7 captions").click()
    says(page, "Every photo has been reviewed", "#empty")
    assert len(list(album.glob("*.txt"))) == 8
    moved.rename(album / order[1])
    expect(page.locator("#list small")).to_contain_text([order[1]])
    expect(page.locator("#empty")).to_be_hidden()


def test_a_correction_makes_no_unrelated_photo_look_surer(start, album, page):
    for number in range(4):
        noise = np.random.default_rng(number).integers(0, 255, (2, 2, 3), np.uint8)
        Image.fromarray(noise).resize((40, 32)).save(album / f"noise{number}.png")
    page.goto((demo := start(album)).link)
    before = {name: each["label"] for name, each in demo.cards().items() if "stranger" not in name}
    assert [before[f"noise{number}.png"] for number in range(4)].count("Doubtful") >= 3
    choose(page, "stranger0.png")
    correct(page, "A Quokka naps.")
    button(page, "To review").click()
    for name, label in before.items():
        assert demo.open(name)["label"] == label
        expect(card(page, name)).to_contain_text(label)


def test_search_finds_own_words_in_sight_on_a_phone_and_says_when_nothing_matches(start, album, page, reader_dir):
    def search(query, hint):
        page.get_by_role("searchbox").fill(query)
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_contain_text(query)
        expect(page.locator("#hint")).to_contain_text(hint)
        expect(page.locator("#hint")).to_be_in_viewport()
        expect(page.locator("#list img").first).to_be_in_viewport(ratio=1)
        assert fits(page)

    demo = start(album, model=reader_dir)
    demo.ask("correct", photo="photo55.png", caption="Our picnic.")
    demo.ask("accept", photo=demo.open("photo50.png"), added=["Köln"])
    for name, photo in (("Rex", "photo48.png"), ("Max", "stranger0.png")):
        demo.ask("teach_name", photo=photo, name=name, kind="ball")
    page.set_viewport_size(PHONE)
    page.goto(demo.link)
    for query, photo in (("picnics", "photo55.png"), ("köln", "photo50.png"), ("Rex", "photo48.png")):
        search(query, "Found")
        expect(page.locator("#list small").first).to_contain_text(photo)
    search("Rex and Max", "Nothing seems to match")
    page.go_back()
    choose(page, "photo48.png", view=None)
    button(page, "Find similar").click()
    expect(page.locator("#title")).to_have_text("Photos like photo48.png")
    expect(page.locator("#list img").first).to_be_in_viewport(ratio=1)


def test_keywords_are_edited_and_outlast_a_renewal(start, album, page, open_dir):
    page.goto(start(album, "--sidecar", "txt", "--keywords", model=open_dir).link)
    choose(page, "photo48.png")
    shown, (wrong, *right) = caption(page).input_value(), page.locator("#keywords button").all_inner_texts()
    button(page, f"Remove {wrong[:-2]}").click()
    page.get_by_label("Add a keyword").fill("Köln, <b>")
    page.keyboard.press("Enter")
    page.keyboard.type("typed last")
    button(page, "Save").click()
    says(page, "Saved the keywords")
    line = f"{shown} {', '.join([*(word[:-2] for word in right), 'Köln', '<b>', 'typed last'])}"
    assert text_of(album / "photo48.png") == line
    assert main(["caption", str(album), "--renew", "--keywords_only"]) == 0
    assert text_of(album / "photo48.png") == line
    choose(page, "photo48.png", "Done")
    button(page, "Remove Köln").click()
    button(page, "Save").click()
    expect(button(page, "Remove Köln")).to_have_count(0)
    expect(button(page, "Cancel")).to_be_hidden()
    assert text_of(album / "photo48.png") == line.replace("Köln, ", "")
    button(page, "Undo acceptance").click()
    says(page, "Undid the review")
    assert not (album / "photo48.txt").exists()
    expect(button(page, f"Remove {wrong[:-2]}")).to_be_visible()


def test_without_a_folder_dropped_photos_and_folders_are_captioned_and_taught(start, page, stranger, odd_files, album):
    def drop(*paths):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 100, "data": data})

    page.goto(start("--teach_dir", "taught").link)
    devtools, (photos, refusals) = page.context.new_cdp_session(page), odd_files
    Image.new("L", (16320, 12240)).save(large := album.parent / "200-megapixels.jpg")
    expect(page.locator("#drop")).to_be_visible()
    page.get_by_label("Photos", exact=True).set_input_files([*refusals, *photos, large])
    says(page, "Read 3 photos")
    for refusal in refusals.values():
        expect(page.locator("#errors")).to_contain_text(refusal)
    for file in (*photos, large):
        expect(card(page, file.name).locator("img")).not_to_have_js_property("naturalWidth", 0)

    (album / "notes.txt").write_text("no photo")
    shutil.move(album / "photo55.png", (album / "deeper").mkdir() or album / "deeper")
    drop(album, stranger[2])
    says(page, "Read 11 photos")
    expect(page.locator("#list li")).to_have_count(14)
    expect(page.locator("#errors li")).to_have_count(0)
    assert not (album.parent / "taught").exists()

    drop(stranger[0])
    expect(page.locator("#file")).to_have_text("stranger0.png")
    assert contrast(page.locator("#save")) > 4.5
    correct(page, "A Quokka naps .")  # the model would mend this spacing
    assert taught("taught") == ["A Quokka naps ."]

    demo = start("--teach_dir", "taught")
    (correction,) = demo.ask("changes", limit=9)["corrections"]
    assert correction["name"] == "stranger0.png"
    first = demo.ask("change_correction", key=correction["key"], caption="A Quokka yawns.", shown="A Quokka naps .")
    token = demo.ask("undo_correction", key=correction["key"], shown="A Quokka yawns.")["undo"]
    assert "changed since" in demo.refusal("take_back", token=first["undo"])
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


def test_doubted_words_are_marked_and_each_word_is_shown_where_it_was_seen(start, page, tmp_path):
    """The starter gets planted features, which spares its backbone."""
    (folder := tmp_path / "planted").mkdir()
    toy_world.draw_stranger(np.random.default_rng(0)).save(file := folder / "a.png")
    pipe = neighbourcap.pipeline()
    spec = pipe.reader.main.extractor.spec
    regions = np.random.default_rng(1).normal(size=(17, spec.width)).astype("<f2")
    with KnownPhotos() as known, closing(FeatureCache(spec, None)) as cache:
        cache.add({known.identify(file).picture: regions})
    (result,) = pipe(regions.astype(np.float32), return_confidence=True, return_places=True)
    doubted = [word for word, chance in result["chances"].items() if chance < 0.5]
    assert 0 < len(doubted) < len(result["chances"])

    page.goto(start(folder, model="starter").link)
    marks = [re.compile(f"^{word}$", re.IGNORECASE) for word in doubted]
    expect(page.locator("#list mark")).to_have_text(marks)
    choose(page, "a.png")
    expect(page.locator("#marks mark")).to_have_text(marks)
    assert page.locator("#marks").bounding_box() == caption(page).bounding_box()
    for tile, (word, cells) in zip(page.locator(".seen figure").all(), result["places"].items(), strict=True):
        expect(tile).to_contain_text(re.compile(word + ("may be wrong" if word in doubted else "(clearly|probably)")))
        veil = base64.b64decode(tile.locator("img").get_attribute("src").partition(",")[2])
        assert np.array(Image.open(io.BytesIO(veil)))[..., 1].argmin() == np.argmax(cells)
    assert "%" not in page.locator("#editor").inner_text()


def test_the_page_answers_while_a_slow_writer_is_at_work(start, album, page, open_dir, monkeypatch):
    class Slow(Writer):
        is_slow, sources = True, (str(album),)

        def write(self, readings, settings):
            for reading in readings:
                asked.append(reading.image.photo.name)
                assert len(asked) == 1 or may_go_on.wait(PATIENCE)
            is_refused = [reading.image.photo.name == "photo50.png" for reading in readings]
            return [[Draft("", failure="it refused.") if each else Draft("A ball on a table.")] for each in is_refused]

    asked, may_go_on, pipe = [], threading.Event(), neighbourcap.pipeline(open_dir)
    pipe.writer = Slow()
    monkeypatch.setattr("neighbourcap.cli.demo.load_pipeline", lambda _: pipe)
    try:
        page.goto(start(album, "--sidecar", "txt", waits=False).link)
        expect(page.locator("#progress")).to_contain_text("9 to go")
        choose(page, "photo48.png")
        teach(page, "Rex", "Taught Rex")
        accept(page)
        expect(page.locator("#empty")).to_be_hidden()
        assert text_of(album / "photo48.png") == "Rex on a table."
    finally:
        may_go_on.set()
    expect(page.locator("#list li")).to_have_count(8)
    expect(page.locator("#skipped")).to_contain_text("photo50.png: it refused.")
    assert len(asked) == len(set(asked)) == 10


def test_only_the_printed_address_opens_the_page(start, album, page, capsys):
    demo = start(album, "--sidecar", "txt")
    printed, photo = re.search(r"Open (\S+) in a browser", capsys.readouterr().err)[1], demo.card("photo48.png")
    with requests.Session() as other_account:
        other_account.trust_env = False
        other_account.cookies.set(f"neighbourcap-{demo.address.rpartition(':')[2]}", "0" * 48)
        for query in ("", "?token=", "?token=é", f"?token={printed[-48:-1]}"):
            answers = [
                other_account.get(f"{demo.address}/{route}{query}") for route in ("", f"{photo['picture']}/small")
            ]
            answers.append(
                other_account.post(f"{demo.address}/api/correct{query}", json=photo | {"photo": photo["id"]})
            )
            assert [answer.status_code for answer in answers] == [403] * 3
    assert not list(album.glob("*.txt"))
    page.goto(demo.address)
    expect(page.locator("body")).to_contain_text("Open the address that the demo command printed")
    for address in (printed, demo.address):  # by then the browser has the cookie
        page.goto(address)
        expect(page.locator("#list img").first).to_have_js_property("naturalWidth", 40)
    assert start(album).link[-48:] != printed[-48:]
