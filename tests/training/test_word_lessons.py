import numpy as np
import pytest
import torch

from neighbourcap.memory.keywords import KeywordIndex
from neighbourcap.text.keywords import Keyword
from neighbourcap.training.caption_choice import as_sentence, typical_captions
from neighbourcap.training.word_lessons import WordLessons, holds, swapped


@pytest.mark.parametrize(
    ("caption", "new", "expected"),
    [
        ("A dog is near a hotdog.", "otter", "An otter is near a hotdog."),
        ("An old dog and a dog's bed.", "otter", "An old otter and an otter's bed."),
        ("A red dog is on a mat.", "scissors", "Some red scissors are on a mat."),
        ("A man with the dog.", "otter", "A man with the otter."),
        ("Two dogs.", "otter", "Two dogs."),
    ],
)
def test_a_swapped_noun_keeps_the_grammar(caption, new, expected):
    assert swapped(caption, "dog", new) == expected


def test_a_lesson_swaps_a_whole_noun_for_a_rare_one_and_moves_the_key():
    index, captions = KeywordIndex({}, 4), ["A dog on a dog bed by the beach."]
    words = {word: Keyword(word, word != "beach") for word in ("dog", "bed", "otter", "beach")}
    index.add(words, torch.eye(4))
    index.fit(torch.zeros(1, 4), captions)
    regions = torch.eye(4)[:1].expand(200, 1, 4)
    inputs, varied = WordLessons(index, 0.5).vary(regions, [["A dog by the beach."]] * 200, np.random.default_rng(0))
    rows = list(zip(inputs["attributes"], varied, inputs["regions"][:, 0], strict=True))
    assert all(holds(text, wanted) for wanted, (text,), _ in rows)
    assert {text for _, (text,), _ in rows} == {"A dog by the beach.", "An otter by the beach."}
    assert {tuple(wanted) for wanted, _, key in rows if key[2] > key[0]} == {("otter",)}
    assert 70 < sum(bool(wanted) for wanted, _, _ in rows) < 130

    compound = WordLessons(index, 1.0).vary(regions, [["A dog bed."]] * 200, np.random.default_rng(0))[1]
    assert compound == [["A dog bed."]] * 200


def test_the_captions_that_agree_are_kept():
    scenes = [["Nice one.", "A red bus stops.", "A red bus waits."], ["A cat."], ["A dog.", "A pup."]]
    assert typical_captions(scenes, 2) == [[1, 2], [0], [0, 1]]
    assert typical_captions(scenes, None) == [[0, 1, 2], [0], [0, 1]]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("a bus in Rome ", "A bus in Rome."), ("A RED BUS", "A red bus."), ("A Red Bus!", "A red bus!"), ("", "")],
)
def test_sentence_case(typed, expected):
    assert as_sentence(typed) == expected
