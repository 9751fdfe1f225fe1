import shutil

import datasets
import numpy as np
import pytest
import torch
from transformers import AutoModelForImageTextToText

import neighbourcap
from neighbourcap.data.collator import Collator
from neighbourcap.data.extraction import cache_features
from neighbourcap.data.neighbours import find_neighbours


@pytest.fixture
def model(aia_dir):
    return AutoModelForImageTextToText.from_pretrained(aia_dir)


def test_only_other_training_images_are_neighbours(model, toy_data):
    data = neighbourcap.attach_neighbours(toy_data, model.memory, num_neighbours=4)
    captions = dict(zip(toy_data["train"]["image_id"], toy_data["train"]["captions"], strict=True))
    assert sorted(model.memory.image_ids) == sorted(captions)
    for split in data.values():
        assert split.column_names[:3] == ["image_id", "image", "captions"]
        for row in split:
            assert len(row["neighbour_ids"]) == 4
            assert row["image_id"] not in row["neighbour_ids"]
            assert row["neighbour_captions"] == [captions[name] for name in row["neighbour_ids"]]
            assert row["neighbour_distances"] == sorted(row["neighbour_distances"])


def test_the_result_survives_saving_selecting_and_shuffling(model, toy_data, tmp_path):
    attached = neighbourcap.attach_neighbours(toy_data["train"], model.memory, 3)
    expected = dict(zip(attached["image_id"], attached["neighbour_ids"], strict=True))
    attached.shuffle(seed=0).select(range(5, 25)).save_to_disk(tmp_path)
    loaded = datasets.load_from_disk(tmp_path).shuffle(seed=1)
    for data in (loaded, neighbourcap.attach_neighbours(loaded, model.memory, 3)):
        assert [row["neighbour_ids"] for row in data] == [expected[name] for name in loaded["image_id"]]
        assert data[0]["image"].size == (40, 32)


def test_a_copy_under_another_name_or_format_is_no_neighbour(model, toy_data, tmp_path):
    toy_data["train"][0]["image"].save(tmp_path / "copy.bmp")
    shutil.copy(
        toy_data["train"].cast_column("image", datasets.Image(decode=False))[0]["image"]["path"], tmp_path / "copy.png"
    )
    copies = datasets.Dataset.from_dict({"image_id": ["a", "b"], "image": [str(file) for file in tmp_path.iterdir()]})
    for names in neighbourcap.attach_neighbours(copies, model.memory, 100)["neighbour_ids"]:
        assert len(names) == 39
        assert "photo00.png" not in names


@pytest.mark.parametrize("kind", ["decoded", "files", "paths"])
def test_a_plain_data_set_needs_only_images_and_keeps_its_columns(model, toy_data, photo_files, kind):
    photos = list(toy_data["test"]["image"]) if kind == "decoded" else list(map(str, photo_files))
    plain = datasets.Dataset.from_dict({"note": list("abcdefgh"), "features": list(range(8)), "shot": photos})
    plain = plain.remove_columns("features") if kind == "paths" else plain.cast_column("shot", datasets.Image())
    attached = neighbourcap.attach_neighbours(plain, model.memory, 3)
    expected = neighbourcap.attach_neighbours(toy_data["test"], model.memory, 3)
    assert attached["neighbour_ids"][:] == expected["neighbour_ids"][:]
    assert attached.select_columns(plain.column_names).features == plain.features
    assert attached.select_columns(plain.column_names).to_dict() == plain.to_dict()


def test_a_lone_column_with_a_gap_is_read_and_an_unclear_one_is_refused(model, photo_files, caplog):
    lone = datasets.Dataset.from_dict({"shot": [None, str(photo_files[0])]})
    assert neighbourcap.attach_neighbours(lone, model.memory)["shot"][:] == [str(photo_files[0])]
    assert "in row 0" in caplog.text
    for columns, message in (({"a": ["1.jpg"], "b": ["2.jpg"]}, "a, b all hold images"), ({"a": ["text"]}, "None of")):
        with pytest.raises(neighbourcap.NeighbourcapError, match=message):
            neighbourcap.attach_neighbours(datasets.Dataset.from_dict(columns), model.memory)


def test_what_is_missing_is_masked_and_not_faked(trainer_for, toy_data):
    trainer = trainer_for(recipe="aia", data={"train": toy_data["train"].select([0, 1])}, max_steps=1, num_neighbours=3)
    trainer.train()
    model = trainer.model
    collator = Collator(model, cache_features(trainer.train_dataset, model.extractor))
    near = collator.images([0, 1], np.random.default_rng(0))["neighbours"]
    assert near.region_mask.any(-1).tolist() == [[True, False, False]] * 2
    assert near.caption_ids.any(-1).tolist() == [
        [[True, True], [False] * 2, [False] * 2],
        [[True, False], [False] * 2, [False] * 2],
    ]
    inputs = collator.images([0, 1], np.random.default_rng(0))
    before = model(**inputs).logits
    inputs["neighbours"].regions[:, 1:] = 9
    assert torch.equal(model(**inputs).logits, before)


def test_training_draws_among_the_nearest_and_sometimes_drops_all(aia_dir, toy_data):
    model = neighbourcap.pipeline(aia_dir).model
    split = cache_features(toy_data["train"], model.extractor)
    nearest = neighbourcap.attach_neighbours(toy_data["train"], model.memory, 5)[0]["neighbour_ids"]
    drawn = Collator(model, split, 2, 0.25).images([0] * 200, np.random.default_rng(0))["neighbours"]
    dropped = ~drawn.region_mask.any((1, 2))
    assert 30 < dropped.sum() < 70
    names = {entry.regions.tobytes(): entry.image_id for entry in model.memory}
    assert {names[regions.numpy().tobytes()] for regions in drawn.regions[~dropped].flatten(0, 1)} == set(nearest)


@pytest.mark.parametrize(("recipe", "searched"), [("default", []), ("aia", [40])])
def test_training_images_are_searched_for_only_where_a_refiner_reads_the_result(
    recipe, searched, trainer_for, monkeypatch
):
    sizes = []
    monkeypatch.setattr(
        "neighbourcap.data.collator.find_neighbours",
        lambda split, *rest: sizes.append(len(split)) or find_neighbours(split, *rest),
    )
    trainer_for(recipe=recipe, max_steps=1).train()
    assert sizes == searched
