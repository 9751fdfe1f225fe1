import re
import shutil

import pytest

import neighbourcap
from neighbourcap.apps.verdict import verdict_of
from neighbourcap.cli.main import main

MARKUP = '<img src=x onerror="document.title=1"> & </style><b>bold</b>'
DOUBTED_RED = "Doubtful: the caption may have a false word, most likely “red”."


def test_the_page_stands_alone_and_keeps_text_as_text(model, attribute_dir, stranger, photo_files, tmp_path, page):
    named = shutil.copy(stranger[0], tmp_path / "<i>name&amp;.png")
    neighbourcap.add_to_memory(model, {named: MARKUP, stranger[2]: MARKUP})
    stranger[2].unlink()
    (tmp_path / "broken.png").write_text("no photo")
    flags = ["--model", model, "--model", attribute_dir, "--output", tmp_path / "page.html"]
    assert main(["explain", *map(str, [photo_files[0], named, tmp_path / "broken.png", *flags])]) == 1

    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    assert [url for url in fetched if not url.startswith("data:")] == [(tmp_path / "page.html").as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    known, taught = page.locator("section").all()
    assert taught.locator(".verdict").inner_text().startswith("Taught: this very photo is in the memory")
    assert taught.locator(".neighbour:visible q").all_inner_texts() == [MARKUP]
    for summary in page.locator("summary").all():
        summary.click()
    caption = neighbourcap.pipeline([model, attribute_dir])(photo_files[0])[0]["generated_text"]
    assert known.locator("h2").inner_text() == caption
    assert known.locator(".words b").all_inner_texts() == caption.rstrip(".").split()
    assert known.locator(".words img").count() == len(caption.split())
    assert "red" in known.locator(".attributes b").all_inner_texts()
    assert known.locator(".neighbours .neighbour").count() == known.locator(".neighbours img").count() == 9
    assert taught.locator(".neighbours img").count() == 8, "one file is gone"
    assert taught.locator(".neighbours .id").first.inner_text() == named.name
    assert taught.locator(".neighbours q").first.inner_text() == MARKUP
    assert page.locator("i, q b, span b, h2 b, img[src=x]").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_page_has_an_index_and_folds_away_what_did_not_matter(model, stranger, photo_files, tmp_path, page):
    neighbourcap.explain(model, [*photo_files, *stranger], tmp_path / "page.html")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator("h1").inner_text() == "Captions and their evidence"
    assert page.evaluate("document.documentElement.scrollHeight") < 10 * 700
    assert ["Doubtful · stranger" in text for text in page.locator("nav a").all_inner_texts()[:3]] == [True] * 3
    page.locator("nav a").first.click()
    strange = page.locator("section:target")
    assert "unlike anything in the memory" in strange.locator(".verdict").inner_text()
    assert strange.locator(".neighbour:visible").count() == 0
    assert "%" not in strange.inner_text()
    strange.locator("summary").click()
    for term in ("Confidence", "Familiarity", "Distance", "Weight"):
        assert re.search(rf"{term}( \d+%)? is ", strange.inner_text())

    neighbourcap.add_to_memory(model, {stranger[0]: "A Quokka naps."})
    neighbourcap.explain(model, stranger[1], tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator(".neighbour:visible q").all_inner_texts() == ["A Quokka naps."]


@pytest.mark.parametrize(
    ("facts", "sentence"),
    [
        ({}, "Probably true: its words were checked against the photo"),
        ({"familiarity": 0.0}, "Probably true: "),
        ({"confidence": 0.3, "chances": {"rex": None, "dog": 0.9, "red": 0.33}}, DOUBTED_RED),
        ({"copied_words": dict.fromkeys("abc", "x")}, "Worth a check: “a”, “b” and “c” came from a similar entry"),
        ({"copied_words": {"Dog": "x"}}, "Probably true: "),
        ({"chances": None, "confidence": 0.3}, "Not checked: "),
        ({"chances": None, "familiarity": 0.0}, "Doubtful: this photo is unlike"),
        ({"neighbours": [{"is_same_photo": True, "captions": ["A cat.", "A dog ."]}]}, "Taught: "),
        ({"neighbours": [{"is_same_photo": True, "captions": ["A cat."]}]}, "Probably true: "),
    ],
)
def test_the_verdict_names_its_reason(facts, sentence):
    usual = {"generated_text": "A dog.", "confidence": 0.8, "familiarity": 0.5, "copied_words": {}, "neighbours": []}
    verdict = verdict_of(usual | {"chances": {"dog": 0.8}} | facts)
    assert f"{verdict.label}: {verdict.reason}".startswith(sentence)


def test_explain_says_that_it_does_not_use_the_corrections(model_dir, stranger, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["explain", str(stranger[0]), "--model", str(model_dir), "--output", "page.html"]
    assert main(command) == 0
    assert "--memory" not in capsys.readouterr().err
    neighbourcap.add_to_memory(model_dir, {stranger[0]: "A Quokka naps."}, output_dir="my-memory")
    assert main(command) == 0
    assert "add --memory my-memory" in capsys.readouterr().err
    assert main([*command, "--memory", "my-memory"]) == 0
    assert "--memory" not in capsys.readouterr().err
    assert "A Quokka naps." in (tmp_path / "page.html").read_text("utf-8")


def test_only_a_page_of_its_own_is_overwritten(model_dir, photo_files, tmp_path):
    for _ in range(2):
        neighbourcap.explain(model_dir, photo_files[0], tmp_path / "page.html")
    (tmp_path / "mine.html").write_text("<p>Mine</p>")
    for name, message in (("mine.html", "wasn't written by"), ("photo.jpg", "must be a .html")):
        with pytest.raises(neighbourcap.NeighbourcapError, match=message):
            neighbourcap.explain(model_dir, photo_files[0], tmp_path / name)
