"""On made-up regions: a thing is a direction, and a photo adds a setting of its own."""

from dataclasses import replace

import numpy as np
import pytest

from neighbourcap import NeighbourMemory
from neighbourcap.captioning.recognition import recognise
from neighbourcap.errors import DataError
from neighbourcap.memory.names.background import Whitening, background_of
from neighbourcap.memory.names.recognising import Recogniser
from neighbourcap.memory.names.stored import Name, NamedPhoto
from neighbourcap.models.stored_files import open_memory
from neighbourcap.teaching.name_photos import check_one_thing

SPEC = open_memory("starter").extractor.spec
EMPTY = NeighbourMemory(open_memory("starter").extractor, "cosine", 1)
BACKGROUND = background_of(EMPTY)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def direction(rng):
    return rng.normal(size=SPEC.width) / SPEC.width**0.5


def photo(rng, *things, share=0.6):
    """Two photos of one thing have about the similarity `share`. Several things divide the cells among them."""
    whole = share**0.5 * sum(things) / len(things) ** 0.5 + (1 - share) ** 0.5 * direction(rng)
    cells = [things[at * len(things) // 16] + 0.5 * direction(rng) for at in range(16)]
    regions = []
    for vector, whitening in [(whole, BACKGROUND.keys), *((cell, BACKGROUND.cells) for cell in cells)]:
        length = (1 - whitening.centre @ whitening.centre) ** 0.5  # so that the sum is a unit vector
        regions.append(whitening.centre + length * vector / np.linalg.norm(vector))
    return np.array(regions, np.float32)


def named(regions, keywords=()):
    return NamedPhoto(f"{regions.sum()}.jpg", str(regions.sum()), regions, "", keywords)


def name(rng, text, thing, count=3, share=0.6, **fields):
    return Name(text, SPEC.backbone_id, tuple(named(photo(rng, thing, share=share)) for _ in range(count)), **fields)


def found(regions, *names, digest=None):
    return [each.name.text for each in recognise(replace(EMPTY, names=names), regions, digest=digest)]


def look_alike(rng, thing, cosine):
    return cosine * thing + (1 - cosine**2) ** 0.5 * direction(rng)


@pytest.mark.parametrize("count", [1, 3])
def test_a_thing_is_recognised_in_another_setting_and_a_look_alike_is_not(rng, count):
    rex = name(rng, "Rex", thing := direction(rng), count)
    assert found(photo(rng, thing), rex) == ["Rex"]
    assert found(photo(rng, look_alike(rng, thing, 0.5)), rex) == []


def test_a_small_thing_is_known_by_its_cell_and_not_by_its_room(rng):
    def in_room(room, thing=None):
        regions = photo(rng, room, share=0.5)
        if thing is not None:
            regions[0] = photo(rng, room, thing)[0]
            regions[1 + rng.integers(16)] = photo(rng, thing)[1]
        return regions

    mug, rooms = direction(rng), [direction(rng) for _ in range(3)]
    taught = Name("Skully", SPEC.backbone_id, tuple(named(in_room(room, mug)) for room in rooms))
    assert found(in_room(rooms[0], mug), taught) == ["Skully"]
    assert found(in_room(rooms[0]), taught) == found(in_room(rooms[0], direction(rng)), taught) == []


def test_an_animal_must_match_more_closely_and_be_of_its_kind(rng):
    base = name(rng, "Rex", thing := direction(rng))
    doubtful = photo(rng, look_alike(rng, thing, 0.74))
    assert found(doubtful, base) == ["Rex"]
    pet, same = replace(base, kind="puppy"), photo(rng, thing)
    assert found(doubtful, pet) == []
    recogniser = Recogniser(replace(EMPTY, names=[pet]))
    assert recogniser(same)
    assert not recogniser(same, lambda _: False)


def test_a_photo_that_is_not_rex_rules_out_its_like_and_leaves_rex(rng):
    rex = name(rng, "Rex", thing := direction(rng))
    twin = look_alike(rng, thing, 0.85)
    told = replace(rex, not_photos=(named(photo(rng, twin, share=0.8)),))
    assert found(other_shot := photo(rng, twin, share=0.8), rex) == ["Rex"]
    assert found(other_shot, told) == found(told.not_photos[0].regions, told) == []
    assert found(photo(rng, thing), replace(rex, not_photos=(named(photo(rng, twin)),))) == ["Rex"]


def test_two_things_in_one_photo_get_both_names_and_one_thing_never_gets_two(rng):
    dog, cat = direction(rng), direction(rng)
    names = [name(rng, text, thing, share=0.8) for text, thing in (("Rex", dog), ("Tom", cat))]
    names.append(name(rng, "Max", look_alike(rng, dog, 0.8), share=0.8))
    assert sorted(found(photo(rng, dog, cat, share=0.7), *names)) == ["Rex", "Tom"]
    assert found(photo(rng, dog, share=0.8), *names) == ["Rex"]


def test_a_photo_that_is_being_scored_gets_no_name_that_it_taught(rng):
    rex = name(rng, "Rex", direction(rng))
    assert found(rex.photos[0].regions, rex, digest="another") == ["Rex"]
    assert found(rex.photos[0].regions, rex, digest=rex.photos[0].digest) == []


def test_plainly_different_photos_are_refused_and_doubtful_ones_get_a_warning(rng):
    def check(cosine, keywords, is_kind_given=False):
        things = (thing := direction(rng)), look_alike(rng, thing, cosine)
        photos = tuple(named(photo(rng, each), (word,)) for each, word in zip(things, keywords, strict=True))
        return check_one_thing(replace(EMPTY, names=[Name("Rex", "", photos)]), photos, is_kind_given)

    assert check(0.35, ["mug", "teacup"]) is None
    assert "may show different things" in check(0.35, ["mug", "laptop"])
    assert "may show different things" in check(0.35, ["mug", "beagle"], is_kind_given=True)
    for cosine, keywords in ((0.35, ["cat", "beagle"]), (-0.1, ["mug", "mug"])):
        with pytest.raises(DataError, match="show different things"):
            check(cosine, keywords)


def test_whitening_shortens_what_all_photos_vary_in(rng):
    vectors = rng.normal(size=(400, 8)) * [10, 1, 1, 1, 1, 1, 1, 1]
    whitened = Whitening.fit(vectors)(vectors)
    plain = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert whitened[:, 0].var() < 0.75 * plain[:, 0].var()
    assert np.isfinite(Whitening.fit(np.ones((40, 8)))(vectors)).all()
