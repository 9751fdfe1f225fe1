from pathlib import Path

import numpy as np
import pytest
import toy_world
from exif import edit
from photo_library import XMP, run

from neighbourcap import NeighbourcapError, Reader, add_name, search_photos
from neighbourcap.checking.lexicon import Claim
from neighbourcap.checking.sight import Judged
from neighbourcap.cli.main import main
from neighbourcap.library import label_index
from neighbourcap.library.own_words import OwnWords
from neighbourcap.photos.metadata.labels import Labels
from neighbourcap.photos.metadata.people import People

pytestmark = pytest.mark.usefixtures("one_exiftool")
WORDS = OwnWords(
    [
        Labels(People(("Anna Roe", "Ben")), ("At the Mühle",), ("puppies",)),
        Labels(People(("Roe, Anna", "Rose")), (), ("東京タワー",)),
        Labels(captions=("Anna's annals of a dog",)),
        Labels(),
    ]
)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("muhle", {0}),
        ("a puppy at the mühle", {0}),
        ("dogs", {2}),
        ("東京", {1}),
        ("roe", {0, 1}),
        ("ann", set()),
        ("?", set()),
    ],
)
def test_all_words_must_be_there_in_some_form(query, rows):
    assert WORDS.holding(query, {}) == rows


@pytest.mark.parametrize(
    ("query", "rows", "rest"),
    [
        ("anna", {0, 1, 2}, ""),
        ("Anna and Ben", {0}, ""),
        ("Ben with Rose", set(), ""),
        ("Ben on a beach", {0}, "a person on a beach"),
        ("red rose", None, "red rose"),
        ("a bench", None, "a bench"),
    ],
)
def test_people_are_found_among_words(query, rows, rest):
    assert WORDS.people_in(query, ()) == (rows, rest)


@pytest.fixture
def album(tmp_path):
    (folder := tmp_path / "album").mkdir()
    for number, colour in enumerate(["red", "red", "blue", "blue"]):
        toy_world.draw_photo(colour, next(iter(toy_world.GROUNDS)), np.random.default_rng(number)).save(
            folder / f"{number}.png"
        )
    return folder


def seeing(monkeypatch, chance):
    """The toy backbone has no check of words."""
    from dataclasses import replace
    from types import SimpleNamespace

    def sight(reading):
        judged = [Judged(Claim("word", 0, 1, 0), chance(Path(reading.image.photo or "").stem))]
        return SimpleNamespace(judge=lambda _: judged)

    read = Reader.read
    monkeypatch.setattr(Reader, "read", lambda *args: [replace(each, sight=sight(each)) for each in read(*args)])


def test_search_follows_the_tags_and_reads_only_those_that_changed(album, reader_dir, monkeypatch):
    def found(query, **options):
        return [Path(path).stem for path, _ in search_photos(query, album, model=reader, **options)]

    reader, read, labels_of = Reader.load(reader_dir), [], label_index.labels_of
    monkeypatch.setattr(label_index, "labels_of", lambda files: read.append(files[0].stem) or labels_of(files))
    monkeypatch.setattr(label_index, "seconds_until_trusted", lambda _: 0)
    edit(album / "1.png", "-PersonInImage=Anna")
    edit(album / "2.png.xmp", "-HierarchicalSubject=People|Anna", "-Description=Our wedding")
    assert found("Anna") == ["1", "2"]
    assert found("wedding")[0] == "2"
    (album / "3.txt").write_text("Two weddings")
    edit(album / "2.png.xmp", "-HierarchicalSubject=")
    assert found("anna") == ["1"]
    assert sorted(found("wedding", top=2)) == ["2", "3"]
    assert read == ["0", "1", "2", "3", "2", "3"]


def test_search_says_when_nothing_matches(album, reader_dir, monkeypatch, capsys, caplog):
    seeing(monkeypatch, lambda stem: 0.9 if stem == "3" else 0.1)
    assert [Path(path).stem for path, _ in search_photos("red", album, model=reader_dir, only_matches=True)] == ["3"]
    (album / "3.png").unlink()
    for flags, lines in (([], 3), (["--only_matches"], 0)):
        assert main(["search", "red", str(album), "--model", str(reader_dir), *flags]) == 0
        printed = capsys.readouterr()
        assert len(printed.out.splitlines()) == lines
        assert "Nothing seems to match" in caplog.text + printed.err


def test_a_name_is_learned_from_a_persons_keywords_and_not_from_ours(album, aia_dir, tmp_path):
    run(album / "2.png", **XMP, keywords=True, names=["Rex"])
    edit(album / "2.png", "-Subject=Rex")  # as a tool does that has read our sidecar
    with pytest.raises(NeighbourcapError, match=r"No photo in .* has the keyword Rex"):
        add_name(tmp_path / "memory", "Rex", tagged=album, model=aia_dir)
    edit(album / "0.png", "-IPTC:Keywords=rex")
    edit(album / "1.xmp", "-HierarchicalSubject=Pets|Rex")
    edit(album / "3.png", "-Subject=Rex", "-PersonInImage=Anna")
    words = ["--tagged", str(album), "--kind", "ball", "--model", str(aia_dir), "--memory", str(tmp_path / "memory")]
    assert main(["names", "add", "Rex", *words]) == 0
    (name,) = Reader.load(aia_dir, memory=tmp_path / "memory").memory.names
    assert [photo.file_name for photo in name.photos] == ["0.png", "1.png"]


@pytest.mark.parametrize(("tag", "chance"), [("-PersonInImage=Anna", 0.0), ("-Subject=Anna", 0.9)])
def test_a_person_is_not_learned(album, aia_dir, tmp_path, monkeypatch, tag, chance):
    edit(album / "0.png", tag)
    seeing(monkeypatch, lambda _: chance)
    with pytest.raises(NeighbourcapError, match="Faces aren't learned"):
        add_name(tmp_path / "memory", "Anna", tagged=album, model=aia_dir)
    assert not (tmp_path / "memory").exists()
