import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_world
from PIL import Image
from transformers import AutoImageProcessor, AutoTokenizer, SiglipModel

import neighbourcap
from neighbourcap import NeighbourcapError, add_name, search_photos
from neighbourcap.cli.main import main
from neighbourcap.library.likeness import Keys
from neighbourcap.library.search import PhotoIndex
from neighbourcap.library.search_query import read_query
from neighbourcap.memory.names.background import Whitening
from neighbourcap.memory.names.stored import Name
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.text_tower import TextTower

NAMES = [Name(text, "", kind=kind) for text, kind in [("Rex", "dog"), ("Rex Jr.", "dog"), ("Rose", "cat")]]
NAMES += [Name("Zoë", "", kind="owl"), Name("小白", "", kind="cat"), Name("C++", "")]


@pytest.fixture
def library(tmp_path):
    """Two shots of every colour on every ground."""
    (folder := tmp_path / "library").mkdir()
    rng = np.random.default_rng(3)
    for colour in toy_world.COLOURS:
        for ground in toy_world.GROUNDS:
            for shot in range(2):
                toy_world.draw_photo(colour, ground, rng).save(folder / f"{colour}-{ground}-{shot}.png")
    return folder


@pytest.fixture
def reader(reader_dir, tmp_path):
    return shutil.copytree(reader_dir, tmp_path / "reader")


def stems(found):
    return [Path(path).stem for path, _ in found]


@pytest.mark.parametrize(
    ("query", "words", "names"),
    [
        ("a teapot  on a\tshelf", "a teapot on a shelf", []),
        (" rex ", "", ["Rex"]),
        ("Rex on a sofa", "a dog on a sofa", ["Rex"]),
        ("my rex\u2019s bowl", "my dog's bowl", ["Rex"]),
        ("Rex Jr. and Rose", "", ["Rex Jr.", "Rose"]),
        ("ZOE\u0308 at night", "an owl at night", ["Zoë"]),
        ("小白在沙发上", "a cat在沙发上", ["小白"]),
        ("C++ outside", "a thing outside", ["C++"]),
        ("a rose in a vase", "a rose in a vase", []),
        ('red "rose" and Rex', "red rose and a dog", ["Rex"]),
        ("a tyrannosaurex", "a tyrannosaurex", []),
    ],
)
def test_names_are_found_among_words(query, words, names):
    read = read_query(query, NAMES)
    assert (read.photo, read.words, [name.text for name in read.names]) == (None, words, names)


def test_a_word_stays_a_word_beside_a_file_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("teapot").touch()
    assert read_query("teapot", []).words == "teapot"
    assert read_query("./teapot", []).photo == read_query(Path("teapot"), []).photo == Path("teapot")


def test_a_whitened_cosine_needs_no_whitened_keys():
    keys = np.random.default_rng(0).normal(1, np.linspace(0.2, 3, 12), (200, 12)).astype(np.float32)
    whitening = Whitening.fit(keys)
    expected = whitening(keys[:3]) @ whitening(keys).T
    np.testing.assert_allclose(Keys(keys.copy()).whitened_cosines(whitening(keys[:3]), whitening), expected, atol=1e-4)


def test_words_get_the_backbones_own_cosines_and_a_little_for_being_like_the_best(
    reader_dir, two_towers, library, monkeypatch
):
    monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "off")  # or the towers run in int8, and the expected ones don't
    files = sorted(library.iterdir())
    ids = AutoTokenizer.from_pretrained(two_towers)(["a photo of red ball."], padding="max_length", max_length=8)
    pixels = AutoImageProcessor.from_pretrained(two_towers)([Image.open(file) for file in files], return_tensors="pt")
    with torch.no_grad():
        output = SiglipModel.from_pretrained(two_towers)(torch.tensor(ids.input_ids), pixels.pixel_values)
    expected = dict(zip(map(str, files), (output.image_embeds @ output.text_embeds[0]).tolist(), strict=True))
    found = search_photos("Red BALL.", library, model=reader_dir, top=99)
    likeness = dict(search_photos(found[0][0], library, model=reader_dir, top=99))
    assert {path: score - 0.06 * likeness[path] for path, score in found} == pytest.approx(expected, abs=0.001)
    assert expected[found[0][0]] == pytest.approx(max(expected.values()), abs=0.01)
    assert [score for _, score in found] == sorted(dict(found).values(), reverse=True)


def test_a_photo_finds_its_like_in_any_form_and_each_once(model_dir, library):
    file = library / "blue-coal-1.png"
    queries = [file, str(file), file.read_bytes(), Image.open(file)]
    for found in search_photos(queries, [library, library / ".." / "library"], model=model_dir, top=2):
        assert stems(found) == ["blue-coal-1", "blue-coal-0"]
        assert found[0][1] == pytest.approx(1, abs=1e-3)


def test_a_model_without_a_memory_finds_a_photos_like(model_dir, library):
    pipe = neighbourcap.pipeline(model_dir)
    pipe.model.memory = None
    assert stems(search_photos(library / "red-snow-0.png", library, model=pipe, top=2)) == ["red-snow-0", "red-snow-1"]


def test_a_search_after_captioning_runs_no_backbone(reader_dir, library, monkeypatch):
    assert main(["caption", str(library), "--model", str(reader_dir)]) == 0
    monkeypatch.setattr(RegionExtractor, "backbone", property(lambda _: pytest.fail("the backbone was loaded")))
    by_words, by_photo = search_photos(["red", library / "red-snow-0.png"], library, model=reader_dir, top=3)
    assert (len(by_words), stems(by_photo)[0]) == (3, "red-snow-0")


def test_an_open_index_follows_what_is_taught(model, library, stranger):
    pipe = neighbourcap.pipeline(model)
    index = PhotoIndex(pipe.reader, [library, *stranger[1:]])
    index.load()
    with pytest.raises(NeighbourcapError, match=r"search by words needs.*no text tower"):
        index.search("Rex")
    add_name(model, "Rex", stranger[:1], kind="ball", model=model)
    pipe.reload_memory()
    assert sorted(stems(index.search("rex", 2))) == ["stranger1", "stranger2"]
    third = index.search("Rex", 3)[2][0]
    add_name(model, "Rex", [], not_photos=[third], model=model)
    pipe.reload_memory()
    assert dict(index.search("Rex", 99))[third] == -1
    assert sorted(stems(index.search("Rex", 2))) == ["stranger1", "stranger2"]


def test_words_choose_among_the_photos_of_a_name(reader, library, monkeypatch):
    """The toy text tower is random, so the words are given the vector of a photo that shows them."""
    add_name(reader, "Rex", [library / "red-snow-0.png", library / "yellow-snow-0.png"], kind="ball", model=reader)
    pipe, texts = neighbourcap.pipeline(reader), []
    extractor, index = pipe.model.extractor, PhotoIndex(pipe.reader, library)
    (output,) = extractor.run([extractor.pixels(library / "red-coal-0.png")], torch.device("cpu"))
    monkeypatch.setattr(TextTower, "embed", lambda _, own: texts.extend(own) or output.pooled[None].numpy())
    monkeypatch.setattr("neighbourcap.library.search._LIKE_THE_BEST", 0)
    by_words, with_name = index.search("a ball on coal", 99), index.search("Rex on coal", 99)
    assert texts == ["a photo of a ball on coal."] * 2
    assert stems(by_words)[0] == "red-coal-0"
    assert [stem.split("-")[1] for stem in stems(with_name)[:4]] == ["snow"] * 4
    of_rex = [found for found in by_words if Path(found[0]).stem in ("red-snow-0", "yellow-snow-0")]
    assert [found for found in with_name if found in of_rex] == of_rex


def test_the_command_lists_paths_and_scores_and_names_what_it_skipped(model, library, stranger, tmp_path, capsys):
    add_name(tmp_path / "names", "Rex", stranger[:2], kind="ball", model=model)
    shutil.copy(stranger[2], library / "tab\there.png")
    command = ["search", "Rex", str(library), "--top", "2", "--model", str(model), "--memory", str(tmp_path / "names")]
    capsys.readouterr()
    assert main(command) == 0
    printed = capsys.readouterr()
    (best, high), (_, low) = (line.split("\t") for line in printed.out.splitlines())
    assert (best, float(high) > float(low)) == (f"{library}/tab\\there.png", True)
    assert "the taught name Rex" in printed.err
    (library / "empty.jpg").touch()
    assert main(command) == 1
    again = capsys.readouterr()
    assert (again.out, "empty.jpg: it is empty" in again.err) == (printed.out, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([" ", "library"], "query is empty"),
        (["red " * 300, "library"], "1,000 characters at most"),
        (["gone.JPG", "library"], "no such file: gone.JPG"),
        (["https://example.invalid/a.png", "library"], "URLs aren't fetched"),
        (["text.jpg", "library"], "text.jpg: it is damaged"),
        (["red", "gone"], "No such file or folder: gone"),
        (["red", "bare"], "Found no photos in bare"),
    ],
)
def test_a_bad_search_is_refused_by_its_cause(words, cause, reader_dir, library, monkeypatch, capsys):
    monkeypatch.chdir(library.parent)
    Path("bare").mkdir()
    Path("text.jpg").write_text("no photo")
    assert main(["search", *words, "--model", str(reader_dir)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, cause in printed.err) == ("", True)


def test_no_results_at_all_cant_be_asked_for(library):
    with pytest.raises(NeighbourcapError, match="at least 1, not 0"):
        search_photos("red", library, top=0)


def test_a_query_that_is_cut_off_says_so(reader_dir, library, caplog):
    search_photos("red", library, model=reader_dir)
    assert "its end is ignored" not in caplog.text
    search_photos("the ball is red and lies on snow", library, model=reader_dir)
    assert "its end is ignored" in caplog.text
