import json
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from caption_layouts import write, write_photos

from neighbourcap import NeighbourMemory, list_names
from neighbourcap.cli.main import COMMANDS, REFUSED, main
from neighbourcap.models.stored_files import open_memory
from neighbourcap.training.plan.catalogue import setting_names
from neighbourcap.training.plan.recipes import all_setting_types

MODEL_LIBRARIES = {"torch", "transformers", "datasets", "faiss", "accelerate", "evaluate"}
# Each of these alone takes about as long as all of `--help`.
SLOW_LIBRARIES = MODEL_LIBRARIES | {"numpy", "pyarrow", "huggingface_hub", "matplotlib", "gradio", "fastapi", "PIL"}


def start(*words):
    """The exit code, the output, the messages and the imported packages of `python -m neighbourcap`."""
    command = [sys.executable, "-X", "importtime", "-m", "neighbourcap", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    packages = {line.split()[-1].partition(".")[0] for line in lines if line.startswith("import time:")}
    assert "neighbourcap" in packages
    return done.returncode, done.stdout, [line for line in lines if not line.startswith("import time:")], packages


@pytest.mark.parametrize("command", ["", *COMMANDS, "memory add", "names add"])
def test_help_imports_no_slow_library(command):
    code, output, messages, packages = start(*command.split(), "--help")
    assert code == 0, messages
    assert output.startswith(f"usage: neighbourcap {command}")
    assert not packages & SLOW_LIBRARIES


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("caption a.jpg --device cpu --backbone_precision int8 --num_beam 2", "--num_beams"),
        ("train data --then.hiden-size=8", "--then.hidden_size"),
        ("score a.json --metrics cider --refrences data", "--references"),
        ("memory info starter --idz", "--ids"),
    ],
)
def test_a_mistyped_flag_imports_no_slow_library(words, meant):
    code, _, messages, packages = start(*words.split())
    assert code == REFUSED
    assert f"Did you mean {meant!r}?" in messages[0]
    assert not packages & SLOW_LIBRARIES


def test_a_value_may_begin_like_a_flag(capsys):
    assert main(["inspect", "--", "--photos"]) == REFUSED
    assert main(["inspect", "--old photos"]) == REFUSED
    assert capsys.readouterr().err.count("There is no file or folder --") == 2


def test_the_flags_of_train_are_the_settings():
    assert setting_names() == {name: bool in (kind, *get_args(kind)) for name, kind in all_setting_types().items()}


def test_inspect_and_score_need_no_model_library(toy_dir, toy_data, tmp_path):
    code, output, messages, packages = start("inspect", toy_dir)
    assert code == 0, messages
    assert json.loads(output)["splits"]["test"]["images"] == len(toy_data["test"])
    assert not packages & MODEL_LIBRARIES

    results = [{"image_id": row["image_id"], "caption": row["captions"][0]} for row in toy_data["test"]]
    (tmp_path / "results.json").write_text(json.dumps(results))
    flags = ["--references", toy_dir, "--metrics", "bleu,rouge_l,cider", "--bootstrap", 100]
    code, output, messages, packages = start("score", tmp_path / "results.json", *flags)
    assert code == 0, messages
    assert json.loads(output)["bleu_1"] == pytest.approx(100)
    assert not packages & MODEL_LIBRARIES


def test_describing_a_memory_needs_no_model_library():
    folder = Path(__file__).parents[1] / "stored/v2/names"
    memory = NeighbourMemory.load(folder)
    for words, expected in [
        (["memory", "info", folder, "--ids"], memory.info() | {"ids": memory.image_ids}),
        (["memory", "info", "starter"], open_memory("starter").info()),
        (["names", "list", "--memory", folder], list_names(folder)),
    ]:
        code, output, messages, packages = start(*words)
        assert code == 0, messages
        assert json.loads(output) == expected != []
        assert not packages & MODEL_LIBRARIES


@pytest.mark.parametrize("ascii_by", [{"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "ascii"}])
def test_names_stay_text_in_an_ascii_locale(tmp_path, ascii_by):
    write_photos(folder := tmp_path / "Mühle", ["Zoë.png"])
    write(folder / "captions.csv", "image,caption\nZoë.png,Zoë at the 風車.\nÅsa.png,Not there.")
    command = [sys.executable, "-m", "neighbourcap", "inspect", folder, "--rows"]
    done = subprocess.run(command, env=os.environ | {"LC_ALL": "C"} | ascii_by, capture_output=True, encoding="utf-8")
    assert done.stdout == "train\tZoë.png\tZoë at the 風車.\n"
    assert "missing image: Åsa.png" in done.stderr
