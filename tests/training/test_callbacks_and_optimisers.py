import json

import pytest
import torch
import toy_world
from toy_world import same_weights
from transformers import Adafactor, EarlyStoppingCallback, TrainerCallback

import neighbourcap
from neighbourcap import CaptionTrainer, CaptionTrainingArguments, NeighbourcapError
from neighbourcap.training.checkpoints import checkpoints_in
from neighbourcap.training.validation import Validation


class Diary(TrainerCallback):
    """Notes the steps of each event, and raises the given flags at the end of their steps."""

    def __init__(self, **steps_of_flags):
        self.flags, self.steps, self.details = steps_of_flags, {}, {}

    def __getattribute__(self, event):
        def note(args, state, control, **details):
            self.steps.setdefault(event, []).append(state.global_step)
            self.details[event] = details | {"max_steps": state.max_steps}
            for flag, step in self.flags.items():
                if event == "on_step_end" and step == state.global_step:
                    setattr(control, flag, True)

        return note if event.startswith("on_") else super().__getattribute__(event)


@pytest.fixture
def tuner(model_dir, toy_data, tmp_path):
    def make(name="run", model=None, data=toy_data, settings=None, **options):
        settings = {"max_steps": 6, "num_evaluations": 1, "mixed_precision": "no"} | (settings or {})
        args = CaptionTrainingArguments(tmp_path / name, model_name_or_path=model_dir, **settings)
        return CaptionTrainer(model, args, data["train"], data.get("validation"), **options)

    return make


def test_callbacks_see_each_event_and_steer_the_run(tuner, tmp_path):
    diary = Diary(should_log=1, should_evaluate=2, should_save=3, should_training_stop=4)
    trainer = tuner(callbacks=[diary], settings={"max_steps": 9, "per_device_train_batch_size": 20})
    assert trainer.train()["steps"] == 4
    assert diary.steps == {
        "on_train_begin": [0],
        "on_epoch_begin": [0, 2],
        **{f"on_{name}": [0, 1, 2, 3] for name in ("step_begin", "pre_optimizer_step", "optimizer_step")},
        "on_step_end": [1, 2, 3, 4],
        "on_epoch_end": [2, 4],
        "on_log": [0, 1, 2, 4],
        "on_evaluate": [0, 2, 4],
        "on_save": [3, 4],
        "on_train_end": [4],
    }
    assert [path.name for path in checkpoints_in(tmp_path / "run")] == ["checkpoint-3", "checkpoint-4"]
    details = diary.details["on_evaluate"]
    assert (details["model"], details["max_steps"]) == (trainer.model, 9)
    assert details["metrics"]["eval_cider"] == trainer.state.log_history[-1]["eval_cider"]
    assert details["lr_scheduler"].get_last_lr()[0] == pytest.approx(2e-3 * 5 / 9)


def test_transformers_early_stopping_keeps_its_count_across_a_resume(tuner, monkeypatch):
    real, ciders = Validation.scores, iter([1.0, 1.0, 5.0, 4.0, 3.0, 2.0, 9.0])  # the start is scored twice
    monkeypatch.setattr(
        Validation,
        "scores",
        lambda *args, **options: real(*args, **options) | ({"cider": next(ciders)} if options.get("plain") else {}),
    )
    settings = {"eval_steps": 1}
    assert tuner(settings=settings, callbacks=[EarlyStoppingCallback(3), Diary(should_training_stop=2)]).train()
    assert tuner(settings=settings, callbacks=[EarlyStoppingCallback(3)]).train(True)["steps"] == 4


def own_pair(model):
    optimizer = torch.optim.SGD(model.language_model.parameters(), lr=0.5, momentum=0.9)
    return {"optimizers": (optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4], 0.5))}


@pytest.mark.parametrize(
    ("choose", "rates"),
    [
        (own_pair, [0.5, 0.5, 0.25, 0.25, 0.125, 0.125]),
        (
            lambda model: {"optimizers": (torch.optim.Adagrad(model.parameters(), 0.06), None)},
            [0.06, 0.05, 0.04, 0.03, 0.02, 0.01],
        ),
        (  # its state has plain numbers beside the tensors
            lambda model: {"optimizer_cls_and_kwargs": (Adafactor, {"lr": 0.6, "relative_step": False})},
            [0.6, 0.5, 0.4, 0.3, 0.2, 0.1],
        ),
    ],
    ids=["pair", "optimiser alone", "class"],
)
def test_a_users_optimiser_trains_a_growing_vocabulary_and_resumes_exactly(tuner, model_dir, tmp_path, choose, rates):
    data = {"train": neighbourcap.load_captions(toy_world.write_data(tmp_path / "data", thing="kumquat"))["train"]}

    def train(name, resume=False, **options):
        model = neighbourcap.pipeline(model_dir).model
        model.image_encoder.requires_grad_(False)
        trainer = tuner(name, model, data, {"logging_steps": 1}, **choose(model), **options)
        trainer.train(resume)
        return model, trainer

    given, straight = train("straight")
    train("stopped", callbacks=[Diary(should_training_stop=3)])
    with pytest.raises(NeighbourcapError, match="can't become the default"):
        tuner("stopped", None, data).train(True)
    train("stopped", resume=True)
    assert same_weights(tmp_path / "straight", tmp_path / "stopped")
    assert [row["learning_rate"] for row in straight.state.log_history] == pytest.approx(rates)
    assert {file.suffix for file in (tmp_path / "stopped/checkpoint-6").iterdir()} == {".json", ".safetensors", ".py"}
    before, after = (model.get_input_embeddings().weight for model in (given, straight.model))
    assert len(after) > len(before)
    assert not torch.equal(before, after[: len(before)])
    torch.testing.assert_close(*(model.image_encoder.state_dict() for model in (given, straight.model)), rtol=0, atol=0)


def test_a_time_budget_leaves_no_trace_in_the_users_optimiser(tuner, model_dir, tmp_path):
    def train(name, **settings):
        model = neighbourcap.pipeline(model_dir).model
        return tuner(name, model, settings=settings, **own_pair(model)).train()["steps"]

    steps = train("timed", max_steps=None, num_train_epochs=1, max_train_minutes=60)
    assert train("fixed", max_steps=steps) == steps
    assert same_weights(*(tmp_path / name / f"checkpoint-{steps}" for name in ("timed", "fixed")))


def test_an_optimiser_that_cannot_train_the_model_is_refused_before_anything_is_written(tuner, model_dir, tmp_path):
    model, other = (neighbourcap.pipeline(model_dir).model for _ in range(2))
    optimizer, scheduler = own_pair(model)["optimizers"]
    for given, pair, message in (
        (None, (optimizer, None), "optimizer_cls_and_kwargs"),
        (other, (optimizer, None), "the model that the trainer is given"),
        (model, (None, scheduler), "the optimiser that it was made for"),
        (model, (optimizer, torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)), "step's number alone"),
    ):
        with pytest.raises(NeighbourcapError, match=message):
            tuner(model=given, optimizers=pair).train()
    assert not (tmp_path / "run").exists()


def test_the_encoder_learns_at_its_own_rate_and_resumes_exactly(tuner, model_dir, tmp_path):
    settings = {"learning_rate": 0.01, "encoder_learning_rate": 0.001, "weight_decay": 0, "warmup_ratio": 0}
    tuner("first", settings=settings | {"max_steps": 1}).train()
    before = neighbourcap.pipeline(model_dir).model.state_dict()
    after = neighbourcap.pipeline(tmp_path / "first/checkpoint-1").model.state_dict()
    for part, rate in (("image_encoder", 0.001), ("language_model", 0.01)):  # Adam's first step is its rate
        moved = max(float((after[name] - before[name]).abs().max()) for name in after if name.startswith(part))
        assert moved == pytest.approx(rate, rel=0.01)
    tuner("straight", settings=settings).train()
    tuner("stopped", settings=settings, callbacks=[Diary(should_training_stop=3)]).train()
    tuner("stopped", settings=settings).train(True)
    assert same_weights(*(tmp_path / name / "checkpoint-6" for name in ("straight", "stopped")))


def test_a_new_model_takes_an_optimisers_class(toy_data, backbone_dir, tmp_path):
    settings = toy_world.SETTINGS | {"backbone": str(backbone_dir), "max_steps": 1, "learning_rate": 0.25}
    config, args = neighbourcap.load_recipe(output_dir=str(tmp_path), **settings)
    diary, before = Diary(), (config.to_dict(), args.to_dict())
    options = {"optimizer_cls_and_kwargs": (torch.optim.SGD, {"momentum": 0.5}), "callbacks": [diary]}
    trainer = CaptionTrainer(config, args, toy_data["train"], **options)
    trainer.train()
    optimizer = diary.details["on_step_end"]["optimizer"]
    assert (type(optimizer), optimizer.defaults["lr"], optimizer.defaults["momentum"]) == (torch.optim.SGD, 0.25, 0.5)
    assert (config.to_dict(), args.to_dict()) == before, "the caller's settings were changed"
    assert trainer.args.to_dict() == json.loads((tmp_path / "training_args.json").read_text())
