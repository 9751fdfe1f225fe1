import shutil

import pytest

import neighbourcap
from neighbourcap.cli.main import main

MARKUP = '<img src=x onerror="document.title=1"> & </style><b>bold</b>'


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
    caption = neighbourcap.pipeline([model, attribute_dir])(photo_files[0])[0]["generated_text"]
    assert known.locator("h2").inner_text() == caption
    assert known.locator(".words b").all_inner_texts() == caption.rstrip(".").split()
    assert known.locator(".words img").count() == len(caption.split())
    assert "red" in known.locator(".attributes b").all_inner_texts()
    assert known.locator(".neighbour").count() == known.locator(".neighbour img").count() == 9
    assert taught.locator(".neighbour img").count() == 8, "one file is gone"
    assert taught.locator(".neighbour b").first.inner_text() == named.name
    assert taught.locator("li").first.inner_text() == MARKUP
    assert page.locator("i, li b, img[src=x]").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_only_a_page_of_its_own_is_overwritten(model_dir, photo_files, tmp_path):
    for _ in range(2):
        neighbourcap.explain(model_dir, photo_files[0], tmp_path / "page.html")
    (tmp_path / "mine.html").write_text("<p>Mine</p>")
    for name, message in (("mine.html", "wasn't written by"), ("photo.jpg", "must be a .html")):
        with pytest.raises(neighbourcap.NeighbourcapError, match=message):
            neighbourcap.explain(model_dir, photo_files[0], tmp_path / name)
