import json

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import GenerationConfig
from transformers.pipelines.pt_utils import KeyDataset

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.models.attribute.vocabulary import AttributeVocabulary, attribute_scores


@pytest.fixture(scope="module")
def pipe(model_dir):
    return neighbourcap.pipeline(model_dir)


def test_every_kind_of_input_gives_the_same_captions(pipe, photo_files, toy_data):
    expected, test = [pipe(str(file)) for file in photo_files], toy_data["test"]
    assert list(expected[0][0]) == ["generated_text"]
    assert pipe([Image.open(file) for file in photo_files], batch_size=3) == expected
    assert pipe([file.read_bytes() for file in photo_files]) == expected
    for stream in (test, test["image"], KeyDataset(test, "image"), iter(photo_files), test.to_iterable_dataset()):
        assert list(pipe(stream, batch_size=5)) == expected
    assert pipe([]) == []


def test_a_data_sets_photos_are_read_like_any_others(pipe, photo_files, tmp_path):
    expected = pipe(photo_files[:2])
    (tmp_path / "broken.jpg").write_text("no photo")
    files = [*map(str, photo_files[:2]), str(tmp_path / "broken.jpg")]
    table = datasets.Dataset.from_dict({"photo": files}).cast_column("photo", datasets.Image())
    lazy = table.to_iterable_dataset()
    for data in (table, table.with_format("torch"), table["photo"], KeyDataset(table, "photo"), lazy, lazy["photo"]):
        stream = pipe(data, batch_size=1)
        assert [next(stream), next(stream)] == expected
        with pytest.raises(NeighbourcapError, match=r"broken\.jpg"):
            next(stream)


def test_a_photo_gets_the_same_caption_from_its_file_as_from_the_cache(
    pipe, model_dir, toy_dir, toy_data, photo_files, tmp_path
):
    assert (
        main(
            [
                "evaluate",
                str(toy_dir),
                "--model",
                str(model_dir),
                "--metrics",
                "cider",
                "--output",
                str(tmp_path / "a.json"),
            ]
        )
        == 0
    )
    cached = {row["image_id"]: row["caption"] for row in json.loads((tmp_path / "a.json").read_text())}
    assert cached == {file.name: pipe(file)[0]["generated_text"] for file in photo_files}
    split = cache_features(toy_data["test"], pipe.model.extractor)
    regions = torch.from_numpy(np.stack([split.regions(row) for row in range(8)]))
    assert torch.equal(pipe.model(regions=regions).logits, pipe.model(**pipe.processor(images=photo_files)).logits)


def test_generation_options_pass_through(pipe, model_dir, photo_files):
    results = pipe(photo_files[:3], num_return_sequences=4, batch_size=2)
    assert [len({row["generated_text"] for row in result}) for result in results] == [4, 4, 4]
    assert pipe(photo_files[0], text="The ball is")[0]["generated_text"].startswith("The ball is red")
    short = neighbourcap.pipeline(model_dir, max_new_tokens=1)
    assert len(short(photo_files[0])[0]["generated_text"].split()) == 1
    assert len(short(photo_files[0], generate_kwargs={"max_new_tokens": 2})[0]["generated_text"].split()) == 2


def test_the_unknown_word_is_never_written(trainer_for, photo_files):
    trainer = trainer_for(tokenizer_type="word", min_word_count=30, max_steps=30, learning_rate=0.02)
    trainer.train()
    model, unknown = trainer.model, trainer.model.tokenizer.unk_token_id
    inputs = model.get_processor()(images=photo_files, text="a")
    assert (model(**inputs).logits[:, -1].argmax(-1) == unknown).all(), "the model should want to write it"
    for options in (
        {},
        {"do_sample": True},
        {"generation_config": GenerationConfig(max_new_tokens=5)},
        {"bad_words_ids": [[5]]},
    ):
        assert unknown not in model.generate(**inputs, **options)


def test_wrong_inputs_are_named(pipe, toy_data, tmp_path):
    with pytest.raises(NeighbourcapError, match=r"nowhere.jpg"):
        pipe(tmp_path / "nowhere.jpg")
    with pytest.raises(NeighbourcapError, match="Choose one split"):
        pipe(toy_data)
    with pytest.raises(NeighbourcapError, match="no such folder"):
        neighbourcap.pipeline(tmp_path / "nowhere")


def test_attribute_scores_count_pairs():
    references = {"1": ["a dog on grass"], "2": ["a dog", "snow and a ball"]}
    scores = attribute_scores(
        AttributeVocabulary(["dog", "cat", "snow", "grass"]), {"1": ["dog", "cat", "grass"], "2": []}, references
    )
    assert list(scores.values()) == pytest.approx([100 * 2 / 3, 100 * 2 / 4, 100 * 4 / 7, 100 * 4 / 6])


def test_evaluate_adds_the_attribute_scores(attribute_dir, toy_data):
    scores = neighbourcap.evaluate_model(attribute_dir, toy_data["test"], metrics=["cider"])
    assert scores["attribute_f1"] > scores["attribute_f1_of_most_frequent"] + 15
