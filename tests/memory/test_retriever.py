import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import neighbourcap
from neighbourcap import NeighbourMemory
from neighbourcap.memory.closeness import NeighbourScale
from neighbourcap.memory.editing import as_taught
from neighbourcap.memory.memory import Identity
from neighbourcap.memory.retriever import retrieve
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec

WIDTH = 32
RNG = np.random.default_rng(0)
TOPICS = RNG.normal(size=(10, WIDTH))


def photos(count):
    return list(TOPICS[RNG.integers(len(TOPICS), size=count), None] + 0.5 * RNG.normal(size=(count, 1, WIDTH)))


def with_photos(memory, images, folder):
    entries = [memory.entry_of(image, ["A caption."], Identity(f"{folder.name}{n}")) for n, image in enumerate(images)]
    extended = memory.extended(entries, len(entries), folder)
    return as_taught(extended, memory) if len(memory) else extended


@pytest.fixture
def fitted(tmp_path):
    empty = NeighbourMemory(RegionExtractor(FeatureSpec(WIDTH, pooled=True)), "cosine", 1)
    memory, scale = with_photos(empty, photos(600), tmp_path / "training"), NeighbourScale(WIDTH)
    scale.fit(memory)
    return memory, scale


def test_the_nearest_training_photo_of_a_new_one_has_a_closeness_near_one(fitted):
    found = retrieve(*fitted, photos(200), 9)
    assert np.median([image.closeness[0] for image in found]) == pytest.approx(1, abs=0.1)
    assert not any(image.same_photo for image in found)


def test_closeness_is_inverse_to_distance_and_levels_off():
    assert NeighbourScale.closeness(np.array([0.5, 2, 4, 64, 1e9])) == pytest.approx([0.5, 2, 4, 8, 4 * 50**0.25])


def test_an_entrys_closeness_does_not_depend_on_the_rest_of_the_memory(fitted, tmp_path):
    (memory, scale), strange = fitted, RNG.normal(size=(1, WIDTH))
    taught = with_photos(memory, [strange + 0.4 * RNG.normal(size=WIDTH)], tmp_path / "taught")
    alone = NeighbourMemory(memory.extractor, "cosine", 1, segments=taught.segments[-1:])
    (among_many,), (by_itself,) = (retrieve(each, scale, [strange], 9) for each in (taught, alone))
    assert among_many.closeness[0] == pytest.approx(by_itself.closeness[0])
    assert among_many.closeness[0] > 3 * among_many.closeness[1]


def test_a_photo_is_recognised_through_rounding_unless_it_is_being_scored(fitted):
    memory, scale = fitted
    rounded = memory[7].regions + 0.03 * RNG.normal(size=WIDTH)
    assert retrieve(memory, scale, [rounded], 9)[0].same_photo.image_id == "training7"
    (scored,) = retrieve(memory, scale, [memory[7].regions], 9, [Identity("training7")])
    assert scored.same_photo is None
    assert "training7" not in [entry.image_id for entry in scored.entries]


def test_the_refiner_the_guides_and_the_evidence_share_one_search(aia_dir, photo_files, monkeypatch):
    pipe, searched = neighbourcap.pipeline(aia_dir), []
    expected = pipe(photo_files, return_neighbours=True, return_words=True)
    search = NeighbourMemory.search
    monkeypatch.setattr(NeighbourMemory, "search", lambda *args: searched.append(len(args[1])) or search(*args))
    assert pipe(photo_files, return_neighbours=True, return_words=True) == expected
    assert searched == [len(photo_files)]


def test_what_retrieve_gives_can_be_passed_on(aia_dir):
    model = neighbourcap.pipeline(aia_dir).model
    regions = torch.from_numpy(np.stack([entry.regions for entry in model.memory.sample(4)]))
    neighbours = model.retrieve(regions)
    assert torch.equal(model.generate(regions=regions, neighbours=neighbours), model.generate(regions=regions))
    assert torch.equal(model(regions=regions, neighbours=neighbours).logits, model(regions=regions).logits)
    assert not torch.equal(model(regions=regions, neighbours=neighbours[::-1]).logits, model(regions=regions).logits)


def test_teaching_lifts_no_other_thing_in_a_memory_that_holds_less_than_the_model_saw(fitted, tmp_path):
    (memory, scale), studio = fitted, RNG.normal(size=WIDTH)
    scale = copy.deepcopy(scale)
    scale.ratio *= 0.3
    things = [(studio + 1.5 * RNG.normal(size=WIDTH))[None] for _ in range(30)]
    taught = with_photos(memory, things[:20], tmp_path / "taught")
    assert scale.usual_closeness(taught) < 0.5
    others = retrieve(taught, scale, things[20:], 9)
    assert max(replace(each, was_added=()).familiarity for each in others) > 0.01
    assert max(each.familiarity for each in others) < 0.01


def test_teaching_makes_only_the_taught_thing_familiar(fitted, tmp_path):
    (memory, scale), studio = fitted, RNG.normal(size=WIDTH)
    things = [(studio + 1.5 * RNG.normal(size=WIDTH))[None] for _ in range(30)]
    taught = with_photos(memory, things[:20], tmp_path / "taught")
    others = retrieve(taught, scale, things[20:], 9)
    assert max(taught.familiarity(each.distances.min()) for each in others) > 0.01, "near, for they share a studio"
    assert max(each.familiarity for each in others) < 0.01
    assert retrieve(taught, scale, [things[0] + 0.3 * RNG.normal(size=WIDTH)], 9)[0].familiarity > 0.5
