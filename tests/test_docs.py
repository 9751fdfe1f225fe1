"""The Python snippets of the manual run, and its links and settings exist."""

import re
import shutil
from pathlib import Path

import pytest

from neighbourcap.training.recipes import all_setting_types

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/models.md", "docs/memory.md", "docs/architecture.md"])
def test_the_snippets_run(page, model_dir, attribute_dir, toy_dir, photo_files, tmp_path, monkeypatch):
    for source, name in ((model_dir, "runs/first"), (attribute_dir, "runs/attribute"), (toy_dir, "my-folder")):
        shutil.copytree(source, tmp_path / name)
    shutil.copy(photo_files[0], tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert snippets
    exec("\n".join(snippets), {"__name__": "manual"})


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in all_setting_types() if not re.search(rf"\b{name}\b", manual)] == []
