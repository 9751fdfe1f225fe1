import re
import sys

import pytest
from playwright.sync_api import expect

import neighbourcap
from neighbourcap.cli.main import main


@pytest.fixture
def address(model, tmp_path, monkeypatch):
    import gradio

    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    monkeypatch.setenv("GRADIO_SERVER_NAME", "0.0.0.0")  # which the command must ignore
    apps = []
    monkeypatch.setattr(gradio.Blocks, "block_thread", lambda app: apps.append(app))
    assert main(["demo", "--model", str(model), "--teach_dir", str(tmp_path / "taught")]) == 0
    assert apps[0].server_name == "127.0.0.1"
    yield apps[0].local_url
    apps[0].close()


def test_a_corrected_caption_is_learned(address, page, model, stranger, tmp_path):
    expect.set_options(timeout=60_000)
    page.goto(address)
    page.get_by_role("button", name="Add this caption").click()
    expect(page.get_by_text("Choose a photo and write its caption first.")).to_be_visible()

    page.locator("input[type=file]").set_input_files(stranger[0])
    expect(page.get_by_text("unlike anything in the memory")).to_be_visible()
    page.get_by_label("Caption", exact=True).fill("A Quokka naps.")
    page.get_by_role("button", name="Add this caption").click()
    expect(page.get_by_label("Memory", exact=True)).to_have_value(re.compile("41 entries"))
    expect(page.locator(".evidence h2")).to_have_text("A Quokka naps.")

    page.reload()
    page.locator("input[type=file]").set_input_files(stranger[1])
    expect(page.get_by_label("Caption", exact=True)).to_have_value("A Quokka naps.")
    expect(page.locator(".neighbour").first).to_contain_text("stranger0")
    assert [len(neighbourcap.NeighbourMemory.load(place)) for place in (model / "memory", tmp_path / "taught")] == [
        40,
        41,
    ]


def test_without_gradio_the_install_command_is_given(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert main(["demo", "--model", "nowhere"]) == 2
    assert "pip install gradio" in capsys.readouterr().err
