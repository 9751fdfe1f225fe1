import json
import re
import runpy
import shutil
import time

import numpy as np
import pytest
import torch
import toy_world
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_world import NOTHING_RANDOM, same_weights

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.training.checkpoints import checkpoints_in
from neighbourcap.training.loop.stepper import Stepper
from neighbourcap.training.validation import Validation


def scripted_validation(monkeypatch, ciders):
    real, remaining = Validation.scores, iter(ciders)
    monkeypatch.setattr(
        Validation, "scores", lambda *args, **options: real(*args, **options) | {"cider": next(remaining, 0.0)}
    )


def test_the_command_leaves_a_model_its_arguments_scores_curves_and_card(
    train_command, photo_files, tmp_path, capsys, monkeypatch
):
    folder = tmp_path / "run"
    settings = {
        "max_steps": 6,
        "logging_steps": 2,
        "report_to": "tensorboard",
        "disable_tqdm": False,
        "scheduled_sampling": 0.3,
    }
    assert main([*train_command(folder, **settings), "--learning-rate=5e-3", "--hub_token", "secret"]) == 0
    output = capsys.readouterr()
    scores = json.loads(output.out)
    assert scores == json.loads((folder / "scores.json").read_text())
    assert {"bleu_1", "bleu_4", "rouge_l", "cider"} <= scores.keys()
    assert re.search(r"6/6 \[\d\d:\d\d<\d\d:\d\d", output.err)
    assert json.loads((folder / "training_args.json").read_text())["learning_rate"] == 0.005
    assert not any(b"secret" in file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert Image.open(folder / "curves.png").width > 400

    log = EventAccumulator(str(folder / "trackers/neighbourcap")).Reload()
    assert [event.step for event in log.Scalars("loss")] == [2, 4, 6]
    assert log.Scalars("eval_cider")[0].value == pytest.approx(scores["cider_plain_search"])

    card = ModelCard.load(folder / "README.md")
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["cider"] == round(
        scores["cider"], 2
    )
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo_files[0], "photo.jpg")
    (tmp_path / "snippet.py").write_text(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1])
    runpy.run_path("snippet.py")
    assert capsys.readouterr().out.strip() == neighbourcap.pipeline(folder)("photo.jpg")[0]["generated_text"]


def test_the_best_model_is_kept_and_a_run_without_gain_stops_early(trainer_for, tmp_path, monkeypatch):
    scripted_validation(monkeypatch, [1.0, 5.0, 4.0, 3.0, 9.0])
    trainer = trainer_for(max_steps=20, eval_steps=2, early_stopping_patience=2, save_total_limit=3)
    assert trainer.train()["steps"] == 8
    assert [path.name for path in checkpoints_in(tmp_path / "run")] == ["checkpoint-4", "checkpoint-6", "checkpoint-8"]
    assert same_weights(tmp_path / "run", tmp_path / "run/checkpoint-4")
    assert not same_weights(tmp_path / "run", tmp_path / "run/checkpoint-8")
    assert not list((tmp_path / "run").glob("checkpoint-*/*/")), "the memory or the backbone was copied"
    assert len(neighbourcap.pipeline(tmp_path / "run/checkpoint-8").model.memory) == 40


def test_accumulated_batches_equal_one_large_batch(trainer_for, tmp_path):
    gradients = []
    for name, size, count in (("whole", 12, 1), ("parts", 4, 3)):
        trainer_for(
            name, per_device_train_batch_size=size, gradient_accumulation_steps=count, max_steps=1, **NOTHING_RANDOM
        ).train()
        moments = load_file(tmp_path / name / "checkpoint-1/optimizer.safetensors")
        gradients.append({key: value for key, value in moments.items() if key.endswith("exp_avg")})
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-3)


def test_a_time_budget_becomes_a_stored_number_of_steps(trainer_for, tmp_path, monkeypatch):
    clock, step = [0.0], Stepper.step

    def two_seconds(self, number):
        clock[0] += 2
        return step(self, number)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Stepper, "step", two_seconds)
    scores = trainer_for(max_steps=None, max_train_minutes=1).train()
    assert 0.85 < scores["train_minutes"] <= 1
    assert json.loads((tmp_path / "run/training_args.json").read_text())["max_steps"] == scores["steps"]
    trainer_for("fixed", max_steps=scores["steps"]).train()
    assert same_weights(tmp_path / "run", tmp_path / "fixed"), "the timing trial left a trace"


def test_a_nan_stops_the_run_and_keeps_the_last_good_model(trainer_for, tmp_path, monkeypatch):
    step = Stepper.step

    def spoil(self, number):
        if number == 5:
            self.model.language_model.output.weight.data.fill_(torch.nan)
        return step(self, number)

    monkeypatch.setattr(Stepper, "step", spoil)
    for name, eval_steps in (("validated", 4), ("early", 50)):
        with pytest.raises(NeighbourcapError, match=r"NaN or infinite at step 6.* last good model"):
            trainer_for(name, max_steps=60, eval_steps=eval_steps, save_steps=4, logging_steps=4).train()
        assert same_weights(tmp_path / name, tmp_path / name / "checkpoint-4")


def test_nothing_is_overwritten_unasked(train_command, tmp_path, capsys):
    assert main(train_command(tmp_path, max_steps=2)) == 0
    (tmp_path / "notes.txt").write_text("mine")
    before = (tmp_path / "model.safetensors").read_bytes()
    assert main(train_command(tmp_path, max_steps=1)) == 2
    assert "--overwrite_output_dir" in capsys.readouterr().err
    assert main([*train_command(tmp_path, model_name_or_path=tmp_path), "--overwrite_output_dir"]) == 2
    assert (tmp_path / "model.safetensors").read_bytes() == before
    assert main([*train_command(tmp_path, max_steps=1), "--overwrite_output_dir"]) == 0
    assert [path.name for path in checkpoints_in(tmp_path)] == ["checkpoint-1"]
    assert (tmp_path / "notes.txt").exists()


def test_a_folder_that_is_no_run_is_never_cleared(train_command, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert main([*train_command(tmp_path, max_steps=1), "--overwrite_output_dir"]) == 2
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize("tokenizer_type", ["open", "word"])
def test_fine_tuning_learns_new_words_and_keeps_the_memory(trainer_for, tmp_path, tokenizer_type):
    trainer_for("first", tokenizer_type=tokenizer_type, max_steps=10).train()
    data = neighbourcap.load_captions(
        toy_world.write_data(tmp_path / "data", thing="kumquat", seed=1)
    )  # the same file names
    start = {"data": data, "model_name_or_path": str(tmp_path / "first")}
    trainer_for("tuned", **start, max_steps=60, learning_rate=0.02).train()
    pipe = neighbourcap.pipeline(tmp_path / "tuned")
    assert "kumquat" in pipe(data["test"][0])[0]["generated_text"]
    assert len(pipe.tokenizer.tokenize("kumquat")) == 1
    assert len(set(pipe.model.memory.image_ids)) == 80
    trainer_for("replaced", **start, replace_memory=True, max_steps=1).train()
    assert ["kumquat" in entry.captions[0] for entry in neighbourcap.pipeline(tmp_path / "replaced").model.memory] == [
        True
    ] * 40


def test_precomputed_regions_train_and_caption_and_photos_are_refused(
    toy_dir, train_command, photo_files, tmp_path, capsys
):
    (tmp_path / "regions").mkdir()
    rng = np.random.default_rng(0)
    for photo in (toy_dir / "images").iterdir():
        np.save(tmp_path / "regions" / photo.stem, rng.random((rng.integers(10, 101), 12), dtype=np.float32))
    np.save(tmp_path / "regions/photo00", np.ones((10, 5), np.float32))  # the first is odd, and mustn't decide
    assert (
        main(train_command(tmp_path / "run", features=tmp_path / "regions", regions_per_neighbour=20, max_steps=3)) == 0
    )
    assert "photo00.png: Expected regions of shape (regions, 12)" in capsys.readouterr().err
    assert main(["caption", str(tmp_path / "regions"), "--model", str(tmp_path / "run")]) == 1
    assert len(capsys.readouterr().out.splitlines()) == 55
    assert main(["caption", str(photo_files[0]), "--model", str(tmp_path / "run")]) == 2
    assert "precomputed regions" in capsys.readouterr().err


def test_staged_training_moves_one_module_at_a_time(trainer_for, tmp_path):
    settings = {"attribute_stage_share": 0.5, "true_attribute_share": 0.5, "save_steps": 1, "save_total_limit": None}
    trainer_for("run", "attribute", **settings, max_steps=4).train()
    weights = [load_file(path / "model.safetensors") for path in checkpoints_in(tmp_path / "run")]
    moved = [
        {name.split(".")[0] for name in a if not torch.equal(a[name], b[name])} for a, b in (weights[:2], weights[2:])
    ]
    assert moved == [{"image_encoder", "predictor"}, {"language_model", "vector_projection"}]


def test_bfloat16_trains_every_weight_and_stores_float32(trainer_for, tmp_path):
    trained = []
    for precision in ("bf16", "no"):  # both options use weights without a gradient first, which autocast may cache
        trainer_for(
            precision, "attribute", refiner="aia", scheduled_sampling=0.5, mixed_precision=precision, max_steps=2
        ).train()
        moments = load_file(tmp_path / precision / "checkpoint-2/optimizer.safetensors")
        trained.append({name: float(value) for name, value in moments.items() if name.endswith("step")})
    assert trained[0] == trained[1]
    assert not same_weights(tmp_path / "bf16", tmp_path / "no")
    assert {weight.dtype for weight in load_file(tmp_path / "bf16/model.safetensors").values()} == {torch.float32}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "Did you mean '--learning_rate'"),
        ({"max_steps": "many"}, "max_steps must be a whole number, not 'many'"),
        ({"dropout": 2}, "dropout must be between 0 and 1"),
        ({"decoder_type": "updwn"}, "Did you mean 'updown'"),
        ({"recipe": "fsat"}, "Did you mean 'fast'"),
        ({"recipe": "scst"}, "--model_name_or_path"),
        ({"regions_per_neighbour": 4}, "Try 1, 2, 5"),
        ({"max_attributes": 4}, "isn't a setting of the 'aia' family"),
        ({"image_processing": "{do_resize: false}"}, "can't read a photo that is prepared as"),
        ({"report_to": "wandb"}, "pip install wandb"),
    ],
)
def test_wrong_settings_are_refused_in_one_message(train_command, tmp_path, capsys, settings, message):
    assert main(train_command(tmp_path, **settings)) == 2
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} <= {".run.lock"}, "the refusal left something behind"


def test_a_plain_table_trains_keeps_its_spelling_and_its_groups_apart(toy_dir, backbone_dir, tmp_path, capsys):
    folder = shutil.copytree(toy_dir / "images", tmp_path / "shop")
    texts = ["iPhone 15 Pro, Größe 10,5.", "一只狗在草地上跑。"]  # on snow, and on coal
    rows = [f'{file.name};"{texts[index % 2]}";item{index // 4}' for index, file in enumerate(sorted(folder.iterdir()))]
    (folder / "list.csv").write_text("\n".join(["File;Caption;Item", *rows]), encoding="utf-8-sig")
    settings = toy_world.SETTINGS | {
        "backbone": backbone_dir,
        "max_steps": 80,
        "num_evaluations": 1,
        "learning_rate": 0.01,
    }
    assert (
        main(["train", str(folder), *toy_world.flags(output_dir=tmp_path / "run", group_column="item", **settings)])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["tokenizer"] == "ptb+characters"

    pipe = neighbourcap.pipeline(tmp_path / "run")
    assert [result["generated_text"] for (result,) in pipe([folder / "photo00.png", folder / "photo01.png"])] == texts
    train = neighbourcap.load_captions(folder, group_column="item")["train"]
    group_of = dict(zip(train["image_id"], train["group"], strict=True))
    for row in neighbourcap.attach_neighbours(train, pipe.model.memory, 100):
        assert set(row["neighbour_ids"]) == {name for name, group in group_of.items() if group != row["group"]}


def test_a_run_gives_each_scoring_warning_once(train_command, tmp_path, caplog):
    for run in ("first", "second"):
        caplog.clear()
        assert main(train_command(tmp_path / run, max_steps=3, eval_steps=1)) == 0
        assert caplog.text.count("validation CIDEr") == 3
        assert caplog.text.count("CIDEr means little") == 1
