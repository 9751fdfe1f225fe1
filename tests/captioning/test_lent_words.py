"""With the starter, on made-up regions: shots of one scene are a direction with some noise."""

from dataclasses import replace

import numpy as np
import pytest

import neighbourcap
from neighbourcap.captioning.lent_words import with_better_nouns, with_lesson
from neighbourcap.memory.editing import as_taught
from neighbourcap.memory.lessons import Lessons
from neighbourcap.memory.memory import Identity


@pytest.fixture(scope="module")
def starter():
    return neighbourcap.pipeline()


@pytest.fixture(scope="module")
def shots(starter):
    scene, rng = starter.reader.memory[5].regions[0].astype(np.float32), np.random.default_rng(0)
    scene = scene + scene.std() * rng.normal(size=scene.shape)
    return [np.tile(scene + 0.3 * scene.std() * rng.normal(size=scene.shape), (17, 1)) for _ in range(6)]


@pytest.fixture
def after(starter, shots, tmp_path, monkeypatch):
    """The captions of the first shot and the last, which is never taught."""

    def captions(*taught, image_id="{}.jpg"):
        own = starter.reader.memory
        known = [Identity(image_id.format(f"{at:08}"), f"{at:08}") for at in range(len(taught))]
        entries = [own.entry_of(*each) for each in zip(shots, ([text] for text in taught), known, strict=False)]
        with monkeypatch.context() as patch:
            patch.setattr(starter.reader, "memory", as_taught(own.extended(entries, len(entries), tmp_path), own))
            return [each[0]["generated_text"] for each in starter([shots[0], shots[-1]])]

    return captions


def test_a_correction_stays_with_its_photo(after):
    _, before = after()
    assert after(*["A zorvex at Maeve's party."] * 2) == ["A zorvex at Maeve's party.", before]
    assert after(*["A zorvex at a party."] * 5, image_id="photo-{}.jpg")[1] == before, "as the review page saves them"
    assert after(*["Billy in Paris."] * 4)[1] == before


def test_several_photos_teach_the_word_that_they_agree_on(after):
    assert after("A zorvex at Maeve's party.", "A zorvex in Paris.", "A zorvex in Paris.")[1] == "A zorvex."
    assert after(*["A zorvex in Paris."] * 5)[1] == "A zorvex in Paris."


@pytest.fixture
def sight(starter, shots):
    (reading,) = starter.reader.read([starter.preprocess(shots[0])], starter.settings())
    true = np.zeros_like(reading.sight.true)
    true[[reading.sight.lexicon.rows[word] for word in ("akita", "sofa", "cake")]] = 0.8
    return replace(reading.sight, true=true, granted={})


@pytest.mark.parametrize(
    ("taught", "draft", "better"),
    [
        ("An akita with a birthday cake.", "A dog on a sofa.", "An akita on a sofa."),
        ("A corgi with a birthday cake.", "A dog on a sofa.", "A dog on a sofa."),
        ("Our trip to Akita.", "A dog on a sofa.", "A dog on a sofa."),
        ("An akita.", "Two dogs and a dog bed.", "Two dogs and a dog bed."),
    ],
)
def test_a_correction_gives_only_a_better_noun_that_is_seen(sight, taught, draft, better):
    assert with_better_nouns(draft, Lessons([taught]), sight) == better


def test_a_long_draft_gains_the_lesson_as_a_sentence(sight):
    lessons, draft = Lessons((), ["a zorvex on a sofa."], {"zorvex": 1.0}), "The room is large and bright. " * 4
    assert with_lesson(draft.strip(), lessons, sight) == f"{draft}A zorvex on a sofa."
    assert with_lesson("A zorvex by a window.", lessons, sight) == "A zorvex by a window."
