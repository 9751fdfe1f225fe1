import json
import re
import shutil

import pytest
import torch
import toy_world

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.models.search.search import PLAIN_SEARCH


def tune(data, start, folder, **settings):
    flags = toy_world.flags(model_name_or_path=start, output_dir=folder, num_evaluations=1, **settings)
    assert main(["train", str(data), *flags]) == 0
    return json.loads((folder / "scores.json").read_text())


def test_only_flags_and_the_users_own_recipe_change_a_saved_setting(model_dir, toy_dir, tmp_path):
    model = neighbourcap.pipeline(model_dir).model
    model.config.update({"consensus": False, "neighbour_words": False, "region_dropout": 0.0})
    model.generation_config.num_beams = 2
    model.save_pretrained(tmp_path / "start")
    (tmp_path / "mine.yaml").write_text("base: default\ndropout: 0.25\n")
    for name, settings, changed in (
        ("plain", {}, {}),
        ("asked", {"recipe": tmp_path / "mine.yaml", "consensus": True}, {"dropout": 0.25, "consensus": True}),
    ):
        tune(toy_dir, tmp_path / "start", tmp_path / name, max_steps=1, **settings)
        tuned = neighbourcap.pipeline(tmp_path / name).model
        values = {key: getattr(tuned.config, key) for key in model.config.setting_types()}
        assert {key: value for key, value in values.items() if value != getattr(model.config, key)} == changed
        assert tuned.generation_config.num_beams == 2


def test_the_scores_say_whether_the_model_improved(model_dir, toy_dir, tmp_path, capsys):
    fruit = toy_world.write_data(tmp_path / "data", thing="kumquat", seed=1)
    validation = neighbourcap.load_captions(fruit)["validation"]
    start = neighbourcap.evaluate_model(model_dir, validation, metrics=["cider"], **PLAIN_SEARCH)
    scores = tune(fruit, model_dir, tmp_path / "better", max_steps=40, learning_rate=0.01)
    assert scores["cider_at_start"] == pytest.approx(start["cider"])
    assert (scores["improved"], scores["cider"] > start["cider"]) == (True, True)
    assert f"improved the model: validation CIDEr was {start['cider']:.2f}" in capsys.readouterr().err
    assert f"is {scores['cider_plain_search']:.2f} now" in scores["verdict"]
    resumed = tune(fruit, model_dir, tmp_path / "better", resume_from_checkpoint=True)
    assert resumed["verdict"] == scores["verdict"]

    scores = tune(toy_dir, model_dir, tmp_path / "spoilt", max_steps=2, learning_rate=5)
    assert scores["improved"] is False
    assert "did not improve" in scores["verdict"]
    assert "No step beat the starting weights" in scores["verdict"]


def test_a_model_stays_where_the_user_put_it(model_dir, toy_data, tmp_path, monkeypatch):
    model = neighbourcap.pipeline(model_dir).model.to("cpu")
    monkeypatch.setattr("neighbourcap.photos.acceleration.devices._best_kind", lambda: "meta")  # in place of a GPU
    args = neighbourcap.CaptionTrainingArguments(tmp_path, max_steps=1)
    trainer = neighbourcap.CaptionTrainer(model, args, toy_data["train"], toy_data["validation"])
    assert trainer.train()["cider"] == trainer.evaluate()["cider"]
    assert trainer.model.device == torch.device("cpu")


def test_a_few_captions_all_teach_a_style_and_leave_the_image_layers_alone(open_dir, toy_dir, tmp_path, capsys):
    folder = shutil.copytree(toy_dir / "images", tmp_path / "photos")
    for photo in folder.glob("*.png"):
        photo.with_suffix(".txt").write_text("Look, a ball!")
    flags = toy_world.flags(model_name_or_path=open_dir, output_dir=tmp_path / "tuned", learning_rate=0.02)
    assert main(["train", str(folder), *flags]) == 0
    printed = capsys.readouterr().err
    assert "parameters on 56 images: 80 steps" in printed
    # The thing is whichever keyword the random text tower favours, and however long it is, the caption is finished.
    assert re.search(r"photo00.png\n  before: A red .+ on snow\.\n  after:  Look, an? .+!", printed)
    start, tuned = (neighbourcap.pipeline(each).model for each in (open_dir, tmp_path / "tuned"))
    assert all(map(torch.equal, start.image_parameters(), tuned.image_parameters()))
