import json
import shutil

import numpy as np
import pytest
import torch

import neighbourcap
from neighbourcap import NeighbourcapError, load_recipe
from neighbourcap.cli.main import main
from neighbourcap.models.neighbours import neighbour_tensors
from neighbourcap.training.plan.recipes import recipe_names
from neighbourcap.training.plan.schedule import learning_rate_factor, rows_of_step, with_length

NEIGHBOURS_MATTER = [f"paper-{decoder}{aia}" for decoder in ("fc", "updown", "aoa") for aia in ("", "-aia")]


def test_flags_beat_the_recipe_which_beats_its_base(tmp_path):
    (tmp_path / "base.yaml").write_text("base: fast\nseed: 1\ndropout: 0.2\n")
    (tmp_path / "mine.yaml").write_text(
        "base: base.yaml\r\nseed: 2\r\nlearning-rate: 5e-4\r\nmixed_precision: no\r\n", encoding="utf-16"
    )
    config, args = load_recipe(tmp_path / "mine.yaml", output_dir=tmp_path, dropout="0.3")
    assert (config.backbone, config.dropout) == ("facebook/dinov2-small", 0.3)
    assert (args.seed, args.learning_rate, args.mixed_precision) == (2, 0.0005, "no")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hiden_size: 3", "Did you mean 'hidden_size'"),
        ("seed: 1.5", "seed must be a whole number"),
        ("- seed", "lines of `setting: value`"),
        ("base: mine.yaml", "its own base"),
        ("seed: !!python/name:os.getcwd", "isn't valid YAML"),
    ],
)
def test_a_wrong_recipe_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(NeighbourcapError, match=message):
        load_recipe(tmp_path / "mine.yaml", output_dir="out")


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_loads(name):
    assert load_recipe(name, output_dir="out")[1].objective == ("scst" if "scst" in name else "xe")


@pytest.mark.parametrize(
    ("name", "batch", "rates"),
    [
        *((name, 128, {2.9: 5e-4, 3.1: 4e-4, 6.1: 3.2e-4}) for name in NEIGHBOURS_MATTER),
        ("paper-attribute", 16, {1.9: 5e-4, 2.1: 4.5e-4}),
        ("paper-scst", 128, {0: 5e-5, 19.9: 5e-5}),
    ],
)
def test_the_papers_schedules(name, batch, rates):
    args, images = load_recipe(name, output_dir="out")[1], 113_287
    args = with_length(args, images)
    assert args.global_batch_size == batch
    assert round(args.max_steps * batch / images) == (20 if "scst" in name else 30)
    factors = {epoch: learning_rate_factor(args, images, int(epoch * images / batch)) for epoch in rates}
    assert {epoch: args.learning_rate * factor for epoch, factor in factors.items()} == pytest.approx(rates)


def test_each_epoch_shows_each_image_once_in_a_new_order():
    stream = [row for step in range(7) for row in rows_of_step(step, 6, 21, seed=0)]
    assert sorted(stream[:21]) == sorted(stream[21:]) == list(range(21))
    assert stream[:21] != stream[21:]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NEIGHBOURS_MATTER, "paper-attribute"])
def test_a_papers_recipe_takes_xe_and_scst_steps_at_its_true_size(name, tmp_path):
    rng, regions, images = np.random.default_rng(0), 196 if "attribute" in name else 36, []
    (tmp_path / "regions").mkdir()
    for index in range(14):
        np.save(tmp_path / "regions" / str(index), rng.random((regions, 2048), dtype=np.float32))
        # Enough words for the thousand attributes.
        sentences = [{"raw": " ".join(f"w{(80 * index + 16 * row + k) % 1000}" for k in range(16))} for row in range(5)]
        images.append({"filename": f"{index}.jpg", "split": "train" if index < 13 else "val", "sentences": sentences})
    (tmp_path / "dataset.json").write_text(json.dumps({"images": images}))
    second = "paper-attribute-scst" if "attribute" in name else "paper-scst"
    command = f"--recipe {name} --then {second} --max_steps 1 --global_batch_size 1 --min_word_count 1"
    places = ["--features", str(tmp_path / "regions"), "--output_dir", str(tmp_path / "run")]
    assert main(["train", str(tmp_path / "dataset.json"), *places, *command.split()]) == 0

    model = neighbourcap.pipeline(tmp_path / "run").model
    assert (model.config.region_size, model.config.hidden_size) == (2048, 1000 if "attribute" in name else 1024)
    if name.endswith("-aia"):
        (found,) = model.retrieve(torch.rand(1, 36, 2048))
        neighbours = neighbour_tensors(found.memory, [found.entries], model.caption_encoder, model.config)
        assert (neighbours.regions.shape, neighbours.caption_ids.shape) == ((1, 9, 36, 2048), (1, 9, 5, 16))
        assert (len(model.image_encoder.refiner.layers), model.memory.metric) == (3, "l2")
    if "attribute" in name:
        assert len(model.config.attribute_words) == 1000
    history = json.loads((tmp_path / "run/trainer_state.json").read_text())["log_history"]
    assert [row["step"] for row in history if "reward" in row] == [1]
    shutil.rmtree(tmp_path / "run")  # gigabytes of weights and moments


def test_another_family_leaves_the_recipes_decoder_behind_but_not_a_given_one():
    assert isinstance(load_recipe(output_dir="out", family="attribute")[0], neighbourcap.AttributeDrivenConfig)
    with pytest.raises(NeighbourcapError, match="decoder_type isn't a setting"):
        load_recipe(output_dir="out", family="attribute", decoder_type="fc")


def test_settings_for_a_refiner_that_is_off_are_pointed_out(caplog):
    load_recipe("aia", output_dir="out", refiner_layers=3)
    assert not caplog.text
    load_recipe(output_dir="out", refiner_layers=3)
    assert "refiner_layers has no effect" in caplog.text
