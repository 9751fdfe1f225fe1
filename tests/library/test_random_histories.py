"""Two copies of a library get the same life, and only one of them gets us. After `undo` they must be alike."""

import random
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pillow_heif
import pytest
from exif import DARKTABLE, edit, needs_exiftool, tags
from photo_library import draw

from neighbourcap import undo_captions
from neighbourcap.library.deciding import Writing
from neighbourcap.library.library import Library
from neighbourcap.photos.cache.known_photos import KnownPhotos

pytestmark = [needs_exiftool, pytest.mark.usefixtures("one_exiftool")]
PHOTOS = ("a.jpg", "b.heic", "c.png", "d.jpg")  # the last has a RAW file
TEXTS = ("XMP-dc:Description", "XMP-dc:Title", "AltTextAccessibility", "XMP-dc:Description-de")
OLDER_TEXTS = ("EXIF:ImageDescription", "IPTC:Caption-Abstract", "EXIF:Copyright")
LISTS = ("XMP-dc:Subject", "HierarchicalSubject")


class Killed(BaseException):
    pass


class History:
    def __init__(self, folder, seed, monkeypatch):
        self.rng, self.monkeypatch, self.count, self.has_replaced = random.Random(seed), monkeypatch, 0, False
        self.ours, self.twin, self.stems = folder / "ours", folder / "twin", {name: Path(name[0]) for name in PHOTOS}
        self.ours.mkdir()
        for name in PHOTOS:
            draw(self.ours / name, seed=ord(name[0]))
        (self.ours / "d.CR2").write_bytes(b"sensor data")
        (self.ours / self.rng.choice(["a.xmp", "d.CR2.xmp", "c.png.xmp"])).write_text(DARKTABLE)
        edit(self.ours / "a.jpg", f"-EXIF:ImageDescription={self.rng.choice(['SONY DSC', 'oznor', '    '])}")
        shutil.copytree(self.ours, self.twin)
        for _ in range(3):
            self.edit()

    def fresh(self):
        self.count += 1
        return f"Wört{self.count}x"

    def edit(self):
        """A person edits a photo, a sidecar that they would have without us too, or a text file."""
        name, text = self.rng.choice(PHOTOS), self.fresh()
        photo, sidecars = self.stems[name].with_suffix(name[1:]), sorted(self.twin.rglob("*.xmp"))
        file = self.rng.choice([photo, photo, sidecars[0].relative_to(self.twin), photo.with_suffix(".txt")])
        changes = [f"-{tag}={text}" for tag in TEXTS + OLDER_TEXTS * (file.suffix == ".jpg")]
        change = self.rng.choice([*changes, *(f"-{tag}+={text}" for tag in LISTS), f"-XMP-xmp:Rating={self.count % 5}"])
        for folder in (self.ours, self.twin):
            (folder / file).write_text(text, "utf-8") if file.suffix == ".txt" else edit(folder / file, change)

    def move(self):
        """The library, or one photo with its sidecars."""
        if self.rng.random() < 0.5:
            self.ours = self.ours.rename(self.ours.with_name(self.fresh()))
            return
        old = self.stems[name := self.rng.choice(PHOTOS)]
        new = self.stems[name] = Path(self.fresh(), old.name)
        for folder in (self.ours, self.twin):
            (folder / new.parent).mkdir()
            for file in list((folder / old.parent).glob(f"{old.name}.*")):
                file.rename(folder / new.parent / file.name)

    def replace(self):
        """A text that has left its record behind is known only by its picture, so that one isn't replaced."""
        name, _ = self.rng.choice(PHOTOS), self.fresh()
        text = (self.ours / self.stems[name]).with_suffix(".txt")
        if (
            not text.exists()
            or self.stems[name].parent == Path()
            or (text.parent / f".neighbourcap/{text.name}.json").exists()
        ):
            for folder in (self.ours, self.twin):
                draw(folder / self.stems[name].with_suffix(name[1:]), seed=1000 + self.count)

    def caption(self, renew=False):
        places = self.rng.choice([["xmp"], ["embed"], ["txt"], ["xmp", "embed"]])
        mode = self.rng.choice(["skip", "skip", "append", "replace"])
        self.has_replaced |= mode == "replace"
        wishes = {"keywords": self.rng.random() < 0.7, "keywords_only": self.rng.random() < 0.2}
        writing = Writing(**wishes, if_captioned=mode, renew=renew, source=self.fresh())
        with Library([self.ours], places, writing, flags={}, strict=True) as library, KnownPhotos() as known:
            for item in library.inputs(pytest.fail):
                row = {"caption": f"A thing {self.count}.", "keywords": self.rng.sample(["dog", "rug", "Rome"], 2)}
                if not library.holds(item):
                    library.store([(replace(item, picture=known.identify(item.file).picture), row)])

    def renew(self):
        self.caption(renew=True)

    def kill(self):
        """From some rename or deletion on, nothing more reaches the disk."""
        steps = iter(range(self.rng.randrange(8)))

        def mortal(action):
            def step(*arguments, **options):
                if next(steps, None) is None:
                    raise Killed
                return action(*arguments, **options)

            return step

        with self.monkeypatch.context() as patch, suppress(Killed):
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, mortal(getattr(Path, name)))
            self.rng.choice([self.caption, self.renew, lambda: undo_captions(self.ours)])()
        for leftover in self.ours.rglob(".partial-*"):  # this process lives on, so they don't count as abandoned
            leftover.unlink()

    def undo(self):
        assert undo_captions(self.ours).skipped == 0
        assert said_in(self.ours) == said_in(self.twin)
        self.has_replaced = False

    def check_nothing_is_lost(self):
        """Only what was replaced on request may be out of sight."""
        ours = said_in(self.ours)
        for file, said in said_in(self.twin).items():
            for tag, value in said.items():
                if not (self.has_replaced and tag.endswith(("Description", "Abstract", "text"))):
                    for text in value if isinstance(value, list) else [value]:
                        assert "rt" not in str(text) or str(text) in str(ours[file][tag]), (file, tag)


def said_in(folder):
    def said(file):
        if file.suffix in (".txt", ".CR2"):
            return {"text": file.read_text("utf-8")}
        return {tag: value for tag, value in tags(file).items() if "MediaData" not in tag}

    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder): said(file) if ".neighbourcap" not in file.parts else {} for file in files}


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 16))])
def test_nothing_of_a_persons_is_lost_and_undo_leaves_no_trace(seed, tmp_path, monkeypatch):
    pillow_heif.register_heif_opener()
    history = History(tmp_path, seed, monkeypatch)
    actions = ["caption"] * 3 + ["edit"] * 4 + ["renew"] * 2 + ["kill"] * 2 + ["move", "replace", "undo"]
    for action in ["caption", *history.rng.choices(actions, k=12), "undo"]:
        print(action)
        getattr(history, action)()
        if action in ("caption", "renew", "kill"):
            history.check_nothing_is_lost()
