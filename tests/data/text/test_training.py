"""Learning from captions without photos."""

import json
import shutil

import numpy as np
import pytest
import toy_world

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.data.collator import Collator
from neighbourcap.data.extraction import cache_features
from neighbourcap.data.text.bridge import Bridge
from neighbourcap.data.text.reading import read_text
from neighbourcap.photos.text_tower import TextTower
from neighbourcap.training.text import TextCollator


@pytest.fixture
def command(train_command, two_towers, orbs):
    return lambda folder, **settings: train_command(folder, **{"backbone": two_towers, "text": orbs} | settings)


@pytest.mark.parametrize("recipe", ["default", "aia", "attribute"])
def test_the_weights_learn_what_only_the_text_says(command, recipe, photo_files, tmp_path):
    settings = {"recipe": recipe, "max_steps": 150, "learning_rate": 0.015, "dropout": 0, "text_share": 0.6}
    assert main(command(tmp_path, **settings)) == 0
    assert "40 images with 79 captions, and 24 captions without photos" in (tmp_path / "README.md").read_text()
    model = neighbourcap.pipeline(tmp_path).model
    assert len(model.memory) - len(model.memory.photos) == 8
    model.memory = None
    chilly, sooty = (ids[0] for ids in model.caption_encoder.tokens(["chilly", "sooty"]))
    logits = model(**model.get_processor()(photo_files, text="A")).logits[:, -1]
    on_snow, on_coal = (logits[:, chilly] - logits[:, sooty]).view(4, 2).T
    assert (on_snow > on_coal).all(), "real photos of each colour, whose own captions have neither word"


def test_a_caption_is_never_learned_from_its_own_words_or_entry(reader_dir, orbs, toy_data, tmp_path):
    model = neighbourcap.pipeline(reader_dir).model
    photos, text = [(entry.key, entry.captions) for entry in model.memory], read_text(orbs)
    bridge = Bridge(photos, text.values(), TextTower(model.extractor), None)

    def keys(captions, count=1):
        return bridge.training_keys([(captions, 0)] * count, np.random.default_rng(0))

    assert np.array_equal(keys(["red orb", "on snow"]), keys(["blue ball", "on snow"]))
    assert np.array_equal(keys(["red orb", "red orb", "on snow"]), keys(["red orb", "on snow"]))
    assert not np.array_equal(keys(["red orb", "on snow"]), keys(["red orb", "on coal"]))
    bridge._errors *= 0
    assert len(np.unique(keys(["red orb snow"], 200), axis=0)) == 2**3, "any of a lone caption's words may be dropped"

    mixed = neighbourcap.add_to_memory(model.memory, text=orbs, output_dir=tmp_path / "mixed")
    model.memory = neighbourcap.remove_from_memory(mixed, mixed.photos.image_ids)
    split = cache_features(toy_data["train"], model.extractor)
    collator = TextCollator(text, [range(3)] * 8, bridge, Collator(model, split))
    inputs = collator.images(range(24), np.random.default_rng(0))
    for (own, _), neighbours in zip(collator.lessons(range(24)), inputs["neighbours"].caption_ids, strict=True):
        read = model.caption_encoder.texts(neighbours.flatten(0, 1))
        assert all(read)
        assert not set(read) & set(own[:2])  # other scenes have the third too


def test_a_run_resumes_exactly_and_only_with_its_text(command, tmp_path, capsys):
    settings = {"recipe": "aia", "max_steps": 6, "save_steps": 3}
    assert main(command(tmp_path / "whole", **settings)) == 0
    shutil.rmtree(shutil.copytree(tmp_path / "whole", tmp_path / "resumed") / "checkpoint-6")
    (tmp_path / "other.txt").write_text("A red orb.")
    settings |= {"resume_from_checkpoint": "true"}
    assert main(command(tmp_path / "resumed", **settings, text=tmp_path / "other.txt")) == 2
    assert "isn't what the run began with" in capsys.readouterr().err
    assert main(command(tmp_path / "resumed", **settings)) == 0
    assert toy_world.same_weights(tmp_path / "whole/checkpoint-6", tmp_path / "resumed/checkpoint-6")


def test_with_a_share_of_zero_and_in_scst_the_text_only_fills_the_memory(command, trainer_for, two_towers, tmp_path):
    assert main([*command(tmp_path / "both", max_steps=4, text_share=0), "--then", "scst"]) == 0
    trainer_for("photos", backbone=str(two_towers)).train()
    models = [neighbourcap.pipeline(tmp_path / name).model for name in ("both/stage-1", "photos", "both")]
    assert all(map(np.array_equal, *([w.detach() for w in model.parameters()] for model in models[:2])))
    assert [len(model.memory) for model in models] == [48, 40, 48]
    assert json.loads((tmp_path / "both/scores.json").read_text())["steps"] == 4


def test_a_backbone_without_text_is_refused_before_any_extraction(trainer_for, orbs, tmp_path):
    with pytest.raises(NeighbourcapError, match="no text tower"):
        trainer_for(text=orbs, cache_dir=str(tmp_path / "cache")).train()
    assert not (tmp_path / "cache").exists()
    with pytest.raises(NeighbourcapError, match="text_share must be below 1"):
        trainer_for(text=orbs, text_share=1.0)


def test_the_everyday_recipe_runs_both_stages_on_the_text(command, photo_files, tmp_path):
    unchecked = {"then.truth_reward": 0}  # the check of words reads only the real backbone
    assert main(command(tmp_path / "both", recipe="everyday", max_steps=3, min_word_count=2, **unchecked)) == 0
    stages = [json.loads((tmp_path / "both" / stage / "training_args.json").read_text()) for stage in ("stage-1", "")]
    assert [(stage["objective"], stage["text_share"] > 0) for stage in stages] == [("xe", True), ("scst", True)]
    pipe = neighbourcap.pipeline(tmp_path / "both")
    assert {text[-1] for entry in pipe.model.memory for text in entry.captions} == {"."}
    assert pipe(photo_files[0], return_keywords=True)[0]["keywords"]

    assert main(command(tmp_path / "one", recipe="everyday", max_steps=1, then="none")) == 0
    assert not (tmp_path / "one/stage-1").exists()
