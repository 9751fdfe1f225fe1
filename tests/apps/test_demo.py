"""The Gradio app of `build_demo`. The `demo` command is in test_review.py."""

import re

import pytest
from playwright.sync_api import expect

import neighbourcap


@pytest.fixture
def address(model, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    app = neighbourcap.build_demo(model, teach_dir=tmp_path / "taught")
    yield app.launch(server_name="127.0.0.1", prevent_thread_lock=True)[1]
    app.close()


def test_a_corrected_caption_is_learned_and_bad_files_are_named(address, page, model, stranger, odd_files, tmp_path):
    def choose(file):
        if (clear := page.get_by_role("button", name="Clear")).count():
            clear.click()
            expect(page.locator(".evidence")).to_have_count(0)
        page.locator("input[type=file]").set_input_files(file)

    caption, message, memory = (page.get_by_label(name, exact=True) for name in ("Caption", "Message", "Memory"))
    page.goto(address)
    expect(memory).to_have_value("40 entries")
    page.get_by_role("button", name="Add this caption").click()
    expect(message).to_have_value("Choose a photo and write its caption first.")
    caption.fill("Typed first.")
    page.get_by_role("button", name="Caption again").click()
    expect(message).to_have_value("Choose a photo first.")
    expect(caption).to_have_value("Typed first.")

    choose(stranger[0])
    expect(page.get_by_text("unlike anything in the memory")).to_be_visible()
    expect(message).to_be_hidden()
    caption.fill("A Quokka naps .")
    page.get_by_role("button", name="Add this caption").click()
    expect(memory).to_have_value("41 entries")
    expect(page.locator(".evidence h2")).to_have_text("A Quokka naps.")
    expect(caption).to_have_value("A Quokka naps .")

    page.reload()
    expect(memory).to_have_value("41 entries")
    choose(stranger[1])
    expect(caption).to_have_value("A Quokka naps.")
    expect(page.locator(".neighbour").first).to_contain_text("stranger0")
    sizes = [len(neighbourcap.NeighbourMemory.load(place)) for place in (model / "memory", tmp_path / "taught")]
    assert sizes == [40, 41]

    photos, refusals = odd_files
    choose(next(iter(refusals)))
    expect(message).to_have_value(re.compile(f"^{re.escape(next(iter(refusals.values())))}"))
    for photo in photos:
        choose(photo)
        expect(page.locator(".evidence header small").first).to_have_text(photo.name)
        expect(message).to_be_hidden()
