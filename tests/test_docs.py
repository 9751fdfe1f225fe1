"""The Python snippets of the manual run, and its links lead somewhere."""

import re
import shutil
from functools import partial
from importlib import import_module
from pathlib import Path

import exif
import pytest
import toy_world

import neighbourcap
from neighbourcap.captioning.writers.base import WRITERS
from neighbourcap.data.formats.files import FORMATS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "model_cards/README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(snippets_of, PAGES)), ids=lambda page: page.name)
def test_the_snippets_run(
    page, request, model_dir, attribute_dir, toy_dir, backbone_dir, photo_files, tmp_path, monkeypatch
):
    """In the toy world, so that nothing is downloaded."""
    if page.name == "library.md" and exif.IS_MISSING:
        pytest.skip(exif.REASON)
    folders = {"runs/attribute": attribute_dir, "user/name": model_dir, "my-folder": toy_dir}
    starter = request.getfixturevalue("open_dir") if page.name == "models.md" else model_dir
    for name, source in (folders | ({} if page.name == "training.md" else {"runs/first": model_dir})).items():
        shutil.copytree(source, tmp_path / name)
    shutil.copy(photo_files[0], tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    toy_recipe = partial(neighbourcap.load_recipe, backbone=str(backbone_dir), max_steps=2, **toy_world.SETTINGS)
    monkeypatch.setattr(neighbourcap, "load_recipe", toy_recipe)
    monkeypatch.setattr(import_module("neighbourcap.captioning.pipeline"), "STARTER_FOLDER", starter)
    monkeypatch.setattr(import_module("neighbourcap.captioning.reader"), "STARTER_FOLDER", starter)
    monkeypatch.setattr(WRITERS, "_parts", dict(WRITERS._parts))
    monkeypatch.setattr(FORMATS, "_parts", dict(FORMATS._parts))
    exec("\n".join(snippets_of(page)), {"__name__": "manual"})


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    links = [
        (page, page.parent / path if path else page, heading)
        for page in PAGES
        for path, heading in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
    ]
    assert links
    broken = [link for link in links if not link[1].exists() or (link[2] and link[2] not in headings_of(link[1]))]
    assert broken == []
