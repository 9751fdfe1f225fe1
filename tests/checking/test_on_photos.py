"""The starter with its check, on scikit-image's sample photos. These tests download the backbone."""

from importlib.metadata import distribution

import pytest
from datasets import Dataset, Image
from PIL import Image as Picture
from PIL import ImageFilter

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.training.check_fit import false_words, settle_check

pytestmark = pytest.mark.real_data
NAMES = ("chelsea.png", "motorcycle_left.png", "coffee.png", "rocket.jpg", "astronaut.png")
FILES = [str(distribution("scikit-image").locate_file(f"skimage/data/{name}")) for name in NAMES]


@pytest.fixture(scope="module")
def pipe():
    return neighbourcap.pipeline()


@pytest.fixture(scope="module")
def photos(pipe):
    return pipe.reader.extract(list(map(pipe.preprocess, FILES)))


def test_it_judges_any_text(pipe, photos):
    chances = pipe.check(photos[1], "Zorblax's red motorcycle and a blue giraffe")["chances"]
    assert min(chances["red"], chances["motorcycle"]) > 0.5
    assert chances["giraffe"] < 0.1
    assert chances["zorblax"] is None
    assert pipe.check(photos[1], "A green motorcycle.")["confidence"] < 0.3


def test_the_confidence_and_the_keywords_are_the_checks(pipe, photos):
    for photo, (result,) in zip(photos, pipe(photos, return_confidence=True, return_attributes=True), strict=True):
        assert result["confidence"] == pytest.approx(
            pipe.check(photo, result["generated_text"])["confidence"], abs=1e-3
        )
        assert result["attributes"]
        assert all(pipe.check(photo, each["word"])["confidence"] > 0.7 for each in result["attributes"])
    assert pipe(photos[0], word_check=False, return_confidence=True)[0]["chances"] is None


def test_an_empty_picture_is_called_that(pipe, tmp_path, capsys):
    Picture.new("RGB", (640, 480)).save(tmp_path / "1.jpg")
    Picture.new("RGB", (640, 480), "white").save(tmp_path / "2.jpg")
    Picture.open(FILES[1]).filter(ImageFilter.GaussianBlur(60)).save(tmp_path / "3.jpg")
    assert main(["caption", str(tmp_path), "--keywords"]) == 0
    rows = [line.split("\t")[1:] for line in capsys.readouterr().out.splitlines()]
    assert rows == [[f"A {word} picture.", ""] for word in ("black", "blank", "blurred")]


def test_what_the_user_asks_for_outranks_the_check(pipe, photos):
    def caption(**options):
        return pipe(photos[1], **options)[0]["generated_text"]

    assert "motorcycle" in caption()
    assert "motorcycle" not in caption(banned_words="motorcycle")
    assert "beach" in caption(attributes=["beach"])
    assert caption(text="A green giraffe").startswith("A green giraffe")
    assert len(caption(max_characters=15)) <= 15
    several = [result["generated_text"] for result in pipe(photos[1], num_return_sequences=3)]
    assert (several[0], len(set(several))) == (caption(), 3)


def test_the_reward_counts_false_words(photos):
    regions = next(iter(photos[0].regions.values()))[None]
    true, false, wanted = (
        float(false_words(regions, [text], [words]))
        for text, words in (("A cat.", []), ("A cat on a surfboard.", []), ("A cat on a surfboard.", ["surfboard"]))
    )
    assert true == wanted < 0.2
    assert false > 0.8


@pytest.mark.parametrize(
    ("captions", "is_on", "trusted"),
    [
        ([f"sks {thing}" for thing in ("cat", "motorcycle", "coffee", "rocket", "astronaut")], True, ["sks"]),
        (["Eine Katze.", "Rotes Motorrad.", "Tasse Kaffee.", "Die Rakete.", "Raumfahrerin."], False, []),
    ],
)
def test_a_trained_model_keeps_the_check_where_it_suits_the_captions(captions, is_on, trusted):
    model = neighbourcap.pipeline().model
    data = Dataset.from_dict({"image": FILES, "captions": [[text] for text in captions]}).cast_column("image", Image())
    settle_check(model, cache_features(data, model.extractor))
    assert (model.config.word_check, model.config.trusted_words, model.config.borrowed_captions) == (
        is_on,
        trusted,
        False,
    )
