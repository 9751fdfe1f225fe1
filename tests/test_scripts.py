"""The scripts behind the published figures, on the toy world."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import neighbourcap
from neighbourcap.training.loop.stepper import Stepper

SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", sorted(file.name for file in SCRIPTS.glob("*.py")))
def test_every_script_still_finds_what_it_imports(name, script, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    with pytest.raises(SystemExit, match="0"):
        script(name, "--help")


def test_the_ablation_goes_on_where_it_stopped(script, toy_dir, two_towers, tmp_path, monkeypatch):
    (tmp_path / "text.txt").write_text("A red orb on snow.\nA blue orb on coal.")
    command = ["ablations.py", toy_dir, "--text", tmp_path / "text.txt", "--output_dir", tmp_path / "rows"]
    command += ["--steps", 2, "--scst_steps", 1, "--set", f"backbone={two_towers}", "node_size=24", "hidden_size=24"]
    steps, step = [], Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda self, number: steps.append(number) or step(self, number))
    script(*command, "--only", "aia")
    table = script(*command).splitlines()
    assert steps == [0, 1, 0] * 4
    assert [line.count(" to ") for line in table[2:]] == [0, 2, 2, 2, 2, 2]
    models = [neighbourcap.pipeline(tmp_path / "rows" / row / "scst").model for row in ("alone", "aia", "aia-photos")]
    assert [(model.config.refiner, len(model.memory)) for model in models] == [(None, 42), ("aia", 42), ("aia", 40)]
    with pytest.raises(SystemExit):
        script(*command, "--steps", 3)


def test_a_card_is_written_once_for_one_model(script, toy_dir, toy_data, model_dir, attribute_dir, tmp_path):
    command = ["write_card.py", toy_dir, "--hardware", "a toy", "--output_dir", tmp_path, "--model", model_dir]
    cider = json.loads(script(*command))["Own decoding"]["cider"]
    assert cider == pytest.approx(neighbourcap.evaluate_model(model_dir, toy_data["test"], metrics=["cider"])["cider"])
    assert f"| cider | {cider:.2f} |" in (tmp_path / "README.md").read_text()
    with pytest.raises(SystemExit, match="another model's"):
        script(*command, "--model", attribute_dir)


def test_a_starter_model_keeps_no_caption_of_its_data(script, toy_dir, toy_data, model_dir, photo_files, tmp_path):
    script("build_starter.py", toy_dir, "--model", model_dir, "--entries", 10, "--output_dir", tmp_path / "small")
    full, small = (
        neighbourcap.pipeline(folder, consensus=False, neighbour_words=False)
        for folder in (model_dir, tmp_path / "small")
    )
    theirs, ours = (
        {text.replace(" .", ".") for entry in pipe.model.memory for text in entry.captions} for pipe in (full, small)
    )
    assert ours
    assert ours.isdisjoint(theirs)
    assert small(photo_files) == full(photo_files)


def test_an_ensembles_card_names_its_members_and_each_stage_once(script, toy_dir, model_dir, tmp_path):
    run = shutil.copytree(model_dir, tmp_path / "run")
    first_stage = shutil.copytree(model_dir, run / "stage-1")
    members = ["--model", run, "--model", first_stage]
    script("write_card.py", toy_dir, "--hardware", "a toy", "--output_dir", tmp_path / "card", *members)
    text = (tmp_path / "card/README.md").read_text()
    assert f"Its members are `{run}`, `{first_stage}`." in text
    assert text.count("Cross-entropy training") == 2
