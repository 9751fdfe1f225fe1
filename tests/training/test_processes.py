"""Two real CPU processes under `accelerate launch`."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from toy_world import NOTHING_RANDOM, same_weights

from neighbourcap.cli.main import main

WATCHED = """
import json, os, sys
from pathlib import Path
from transformers import TrainerCallback
from neighbourcap import CaptionPipeline, CaptionTrainer, CaptionTrainingArguments, load_captions
from neighbourcap.cli.main import main
from neighbourcap.data.collator import Collator
from neighbourcap.photos.cache.feature_cache import FeatureCache

def watch(owner, method, describe):
    real = getattr(owner, method)
    setattr(owner, method, lambda *args: seen.append(describe(*args)) or real(*args))

watch(FeatureCache, "add", lambda _, images: ["extract", list(images)])
watch(Collator, "images", lambda _, rows, rng: ["train", list(rows)])
watch(CaptionPipeline, "preprocess", lambda _, image: ["caption", [image.identity.image_id]])
folder = Path(sys.argv[1])
for name, command in json.loads((folder / "commands.json").read_text()).items():
    seen = []
    assert main(command) == 0
    (folder / f"{name}-{os.environ['RANK']}.json").write_text(json.dumps(seen))

class StopsOnOneProcess(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = state.global_step == 2 and not state.is_world_process_zero

args = CaptionTrainingArguments(folder / "stopped", model_name_or_path=folder / "xe", max_steps=9, disable_tqdm=True)
trainer = CaptionTrainer(None, args, load_captions(sys.argv[2])["train"], callbacks=[StopsOnOneProcess])
assert trainer.train()["steps"] == 2
"""


def launch(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--multi_gpu --num_processes 2 --num_machines 1 --mixed_precision no"
    options += " --dynamo_backend no --main_process_ip 127.0.0.1"
    command = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        *options.split(),
        "--main_process_port",
        port,
        *arguments,
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.run(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=600
    ).stdout


def test_all_work_is_shared_and_each_image_counts_once(train_command, toy_dir, tmp_path):
    shared = {"cache_dir": tmp_path / "cache", "global_batch_size": 5, "per_device_train_batch_size": 2, "max_steps": 8}
    xe = shared | NOTHING_RANDOM | {"save_steps": 1, "save_total_limit": "none"}
    scst = shared | {"recipe": "scst", "model_name_or_path": tmp_path / "xe", "save_steps": 5, "dropout": 0}
    evaluate = ["evaluate", str(toy_dir), "--model", str(tmp_path / "xe"), "--metrics", "cider", "--output"]
    commands = {
        "xe": train_command(tmp_path / "xe", **xe),
        "scst": train_command(tmp_path / "scst", **scst),
        "resumed": train_command(tmp_path / "resumed", **scst, resume_from_checkpoint=tmp_path / "scst/checkpoint-5"),
        "evaluate": [*evaluate, str(tmp_path / "two.json")],
    }
    (tmp_path / "commands.json").write_text(json.dumps(commands))
    (tmp_path / "watched.py").write_text(WATCHED)
    printed = launch(tmp_path / "watched.py", tmp_path, toy_dir)
    assert printed.count('"cider"') == 4

    def shares(name, kind):
        logs = (json.loads((tmp_path / f"{name}-{rank}.json").read_text()) for rank in range(2))
        return [Counter(item for event, items in log if event == kind for item in items) for log in logs]

    for name, kind, images in (
        ("xe", "extract", 48),
        ("xe", "train", 40),
        ("scst", "train", 40),
        ("evaluate", "caption", 8),
    ):
        first, second = shares(name, kind)
        assert min(len(first), len(second)) >= images // 3
        assert list((first + second).values()) == [1] * images
    assert same_weights(tmp_path / "scst/checkpoint-8", tmp_path / "resumed/checkpoint-8")
    assert not same_weights(tmp_path / "scst/checkpoint-8", tmp_path / "xe")

    assert main(train_command(tmp_path / "alone", **xe)) == main([*evaluate, str(tmp_path / "one.json")]) == 0
    assert (tmp_path / "one.json").read_text() == (tmp_path / "two.json").read_text()
    moments = (load_file(tmp_path / name / "checkpoint-1/optimizer.safetensors") for name in ("xe", "alone"))
    torch.testing.assert_close(*moments, atol=1e-7, rtol=1e-3)


@pytest.mark.slow
def test_the_script_trains_with_a_time_budget(train_command, tmp_path):
    script = Path(__file__).parents[2] / "scripts/train.py"
    scores = json.loads(launch(script, *train_command(tmp_path, recipe="attribute", max_train_minutes=0.05)[1:]))
    assert scores["images"] == 8
    assert json.loads((tmp_path / "trainer_state.json").read_text())["num_processes"] == 2
