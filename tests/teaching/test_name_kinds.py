from types import SimpleNamespace

import numpy as np
import pytest

from neighbourcap.checking.word_check import stored_check
from neighbourcap.memory.names.stored import NamedPhoto
from neighbourcap.teaching.name_kinds import kinds_of, kinds_seen, other_words


def photos(*seen):
    return [NamedPhoto("", "", np.zeros(0), caption, tuple(keywords)) for caption, *keywords in seen]


@pytest.mark.parametrize(
    ("seen", "kind"),
    [
        ([["A puppy on a couch."], ["A close up of a brown dog."], ["A couch with a dog on it."]], "dog"),
        ([["A woman in a red shirt is holding a teapot."]], "teapot"),
        ([["A woman in a red shirt is standing in front of a building."]], None),
        ([["A dog on a bed."], ["A car on a road."], ["A vase on a table."]], None),
        ([["A laptop on a desk.", "teapot", "laptop"], ["A vase on a table.", "kitchen", "teapot"]], "teapot"),
        ([["A sheep on a desk.", "lamb", "stuffed animal"]], "stuffed animal"),
        ([["A dog wearing a coat.", "coat", "raincoat", "dog"]], "dog"),
        ([["A sandy beach at sunset.", "beach"]], "beach"),
    ],
)
def test_the_kind_is_what_most_photos_agree_on_and_never_a_person(seen, kind):
    assert next(iter(kinds_of(photos(*seen))), None) == kind


@pytest.mark.parametrize(
    ("seen", "kind"),
    [
        ([{"laptop": 0.9, "teapot": 0.4}, {"couch": 0.9, "teapot": 0.4}], "teapot"),
        ([{"animal": 1.0, "woman": 0.9, "beagle": 0.6}], "dog"),
        ([{"cat": 0.9, "figurine": 0.5}], "figurine"),
        ([{"laptop": 0.3}, {"couch": 0.3}], None),
    ],
)
def test_the_check_finds_the_kind_that_stays_while_the_rooms_change(seen, kind):
    lexicon, sights = stored_check().lexicon, []
    for chances in seen:
        sights.append(SimpleNamespace(lexicon=lexicon, subject=np.zeros(len(lexicon))))
        sights[-1].subject[[lexicon.rows[word] for word in chances]] = list(chances.values())
    assert next(iter(kinds_seen(sights)), None) == kind


def test_what_the_model_takes_the_thing_for_is_kept_and_what_stands_beside_it_is_not():
    assert other_words("teapot", photos(["A vase on a table."])) == ("vase",)
    assert other_words("cat", photos(["A cat on a bed."], ["A dog on a bed."], ["A cat."])) == ("dog",)
    assert other_words("dog", photos(["A dog on a couch.", "beagle", "couch"])) == ()
