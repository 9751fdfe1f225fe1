import json

import pytest
import torch
from toy_world import same_weights

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.models.sequence_model import draw
from neighbourcap.training.objectives import advantages


def test_the_three_baselines():
    rewards = torch.tensor([[1.0, 2.0, 6.0]])
    assert advantages(rewards, "mean").tolist() == [[-2, -1, 3]]
    assert advantages(rewards, "leave_one_out").tolist() == [[-3, -1.5, 4.5]]
    assert advantages(rewards, "greedy", torch.tensor([[2.0]])).tolist() == [[-1, 0, 4]]


def test_draw_follows_the_distribution():
    torch.manual_seed(0)
    chances = torch.tensor([0.0, 0.6, 0.0, 0.3, 0.1, 0.0])
    counts = draw(chances.log().expand(20_000, -1)).bincount(minlength=6)
    assert (counts / 20_000).tolist() == pytest.approx(chances.tolist(), abs=0.01)
    assert counts[chances == 0].sum() == 0


@pytest.mark.parametrize(
    ("start", "baseline"), [("model_dir", "mean"), ("model_dir", "greedy"), ("attribute_dir", "leave_one_out")]
)
def test_scst_follows_a_users_reward(request, trainer_for, toy_data, start, baseline):
    def prefers_lies(captions, references):
        assert len(captions) == len(references)
        return [float("lies" in caption) for caption in captions]

    settings = {"scst_baseline": baseline, "learning_rate": 5e-3, "max_steps": 24, "logging_steps": 4}
    folder = str(request.getfixturevalue(start))
    trainer = trainer_for(
        "run", "scst", prefers_lies, data={"train": toy_data["train"]}, model_name_or_path=folder, **settings
    )
    trainer.train()
    history = trainer.state.log_history
    assert history[-1]["reward"] > history[0]["reward"] + 0.15
    assert all(0 <= row["dangling_share"] <= 1 for row in history)
    assert ("attribute_loss" in history[0]) == (start == "attribute_dir")


def test_both_stages_in_one_command_raise_the_cider_reward(train_command, tmp_path):
    second = {"then": "scst", "then.max_steps": 40, "then.learning_rate": 3e-3}
    command = train_command(tmp_path, max_steps=30, learning_rate=0.02, logging_steps=10, **second)
    assert main(command) == 0
    rewards = [
        row["reward"]
        for row in json.loads((tmp_path / "trainer_state.json").read_text())["log_history"]
        if "reward" in row
    ]
    assert rewards[-1] > 1.2 * rewards[0]
    assert not same_weights(tmp_path / "checkpoint-40", tmp_path / "stage-1")
    assert main(command) == 2
    assert main([*command, "--resume_from_checkpoint", "true"]) == 0


def test_a_reward_can_be_named_on_the_command_line_and_is_checked(train_command, model_dir, tmp_path, capsys):
    (tmp_path / "rewards.py").write_text("def single(captions, references):\n    return [1.0]\n")
    settings = {
        "recipe": "scst",
        "model_name_or_path": model_dir,
        "reward_function": f"{tmp_path / 'rewards.py'}:single",
    }
    assert main(train_command(tmp_path / "run", max_steps=1, **settings)) == 2
    assert "one number per caption: 40" in capsys.readouterr().err


@neighbourcap.register_refiner("mean-of-neighbours")
class MeanRefiner(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.mix, self.strength = (
            torch.nn.Linear(config.item_size, config.item_size),
            config.refiner_options["strength"],
        )

    def forward(self, query, neighbours, captions):
        if neighbours is None:
            return query.items
        total = (neighbours.items * neighbours.mask[..., None]).sum((1, 2))
        return (
            query.items + self.strength * self.mix(total / neighbours.mask.sum((1, 2)).clamp_min(1)[:, None])[:, None]
        )


@pytest.mark.parametrize("base", ["default", "attribute"])
def test_a_refiner_from_outside_goes_through_a_recipe_xe_scst_and_reloading(train_command, photo_files, tmp_path, base):
    (tmp_path / "mine.yaml").write_text(
        f"base: {base}\nrefiner: mean-of-neighbours\nrefiner_options: {{strength: 0.5}}\nlearning_rate: 1e-2\n"
    )
    assert main(train_command(tmp_path / "run", recipe=tmp_path / "mine.yaml", then="scst", max_steps=10)) == 0
    pipes = [neighbourcap.pipeline(tmp_path / "run" / name) for name in ("stage-1", "checkpoint-10")]
    before, after = (pipe.model.image_encoder.refiner for pipe in pipes)
    assert (type(after), after.strength) == (MeanRefiner, 0.5)
    assert not torch.equal(before.mix.weight, after.mix.weight)
    assert pipes[1](photo_files[0])[0]["generated_text"]
