import random
import re

import pytest

from neighbourcap.checking.choosing import best_captions
from neighbourcap.checking.mending import mended, shortened, tidied
from neighbourcap.checking.word_check import stored_check
from neighbourcap.metrics.caption_stats import dangling_share


def best(drafts, sight, borrows=False):
    return best_captions(drafts, sight, borrows, lambda _: True)[0]


@pytest.mark.parametrize(
    ("draft", "true", "expected"),
    [
        ("A heron standing in the water.", "bird standing water", "A bird standing in the water."),
        ("Two women on a beach.", "two person beach", "Two people on a beach."),
        ("A bobcat in the snow.", "animal snow", "An animal in the snow."),
        ("A pizza on a table.", "food table", "Food on a table."),
        ("An old dog running on the grass.", "dog grass", "A dog on the grass."),
        ("Three ducks on a lake.", "duck lake", "Ducks on a lake."),
        ("A black and white cat.", "cat", "A cat."),
        ("A man on a snow covered slope.", "man slope covered", "A man on a slope."),
        ("A woman holding an umbrella.", "woman umbrella", "A woman with an umbrella."),
    ],
)
def test_a_failing_word_is_dropped_or_broadened(seeing, draft, true, expected):
    assert mended(draft, seeing(dict.fromkeys(true.split(), 0.9)), 0.5) == expected


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        ("A pair of sneaker on a grass.", "A sneaker on the grass."),
        ("A table with a bunch of fruit.", "A table with fruit."),
        ("A bunch of bananas by a water bottle.", "A bunch of bananas by a water bottle."),
    ],
)
def test_uncounted_numbers_and_slips_go(draft, expected):
    assert tidied(draft) == expected


def test_a_caption_is_cut_only_after_a_whole_phrase():
    assert shortened("A group of people surfing in front of a pier.")[1:] == [
        "A group of people.",
        "A group of people surfing.",
    ]
    assert shortened("A man holding a phone")[1:] == ["A man"]


def test_what_the_photo_does_not_show_is_cut_off(seeing):
    sight = seeing({"sunset": 0.95, "sea": 0.95})
    assert best(["A sunset over the sea with kites flying in it."], sight) == "A sunset over the sea."
    assert best(["A man flying a kite.", "A sunset."], sight) == "A sunset."


def test_a_true_draft_is_left_as_it_is(seeing):
    sight = seeing(dict.fromkeys(["dog", "running", "beach"], 0.9), similar=["A dog on a beach."])
    assert best(["A dog running on a beach."], sight, borrows=True) == "A dog running on a beach."


def test_true_words_that_make_no_sense_together_lose(seeing):
    assert best(["A tent with a night."], seeing({"tent": 0.95, "night": 0.95})) == "A tent."
    assert best(["A dog on a tree."], seeing({"dog": 0.95, "tree": 0.9})) == "A dog."
    assert best(["A squirrel on an animal."], seeing({"squirrel": 0.95})) == "A squirrel."


def test_a_toy_is_not_taken_for_an_animal(seeing):
    chances = {"dog": 0.9, "figurine": 0.9, "toy": 0.9, "couch": 0.9}
    assert best(["A dog on a couch."], seeing(chances)) == "A dog on a couch."
    assert best(["A dog on a couch."], seeing({"figurine": 0.9} | chances)) == "A toy dog on a couch."


def test_a_written_caption_is_borrowed_only_when_allowed_and_gets_the_right_subject(seeing):
    sight = seeing({"toucan": 0.95, "branch": 0.95}, similar=["A parrot on a branch."])
    assert best(["A man."], sight, borrows=True) == "A toucan on a branch."
    assert best(["A man."], sight) == "A man."


def test_whatever_fails_every_revision_is_a_whole_phrase(seeing):
    rng, lexicon = random.Random(0), stored_check().lexicon
    for draft in rng.sample(
        [text for own in stored_check().captions for text in own if not dangling_share([text])], 150
    ):
        words = [claim.text for claim in lexicon.claims(draft) if claim.row is not None] or ["sky"]
        sight = seeing({word: rng.choice([0.1, 0.9]) for word in words})
        for text in best_captions([draft], sight, False, lambda _: True):
            assert re.fullmatch(r"[A-Z]\S*(?: \S+)*\.", text), draft
            assert not re.search(r"\b(?:a|an|the|and|of|with|in|on)\.$|\b[Aa] [aeio]\w{4}", text) or text == draft, (
                draft
            )
