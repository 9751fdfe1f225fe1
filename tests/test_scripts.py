"""The scripts behind the published figures, on the toy world."""

import json
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import neighbourcap
from neighbourcap.memory.memory import Identity
from neighbourcap.models.image_encoder import ImageEncoder
from neighbourcap.models.neighbours import Neighbours
from neighbourcap.text.words import caption_words
from neighbourcap.training.loop.stepper import Stepper

SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture
def script(monkeypatch, capsys):
    monkeypatch.setattr("neighbourcap.metrics.meteor.find_java", lambda: None)  # it takes ten seconds to start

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


def test_the_papers_comparison_goes_on_where_it_stopped(script, toy_dir, backbone_dir, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    command = ["ablations.py", toy_dir, "--output_dir", tmp_path, "--seeds", 1, "--set_scst", "max_steps=1"]
    command += ["--set", f"backbone={backbone_dir}", "max_steps=2", "hidden_size=24", "min_word_count=1", "--only"]
    steps, step = [], Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda self, number: steps.append(number) or step(self, number))
    script(*command, "fc-aia")
    table = script(*command, "fc", "fc-aia", "fc-aia-swapped", "regions").splitlines()
    assert steps == [0, 1, 0] * 2 + [0, 1]
    assert [line.count(") to ") for line in table[2:]] == [0, 0, 1, 1, 1, 0]
    assert len(neighbourcap.NeighbourMemory.load(tmp_path / "fc-aia-1/scst/memory")) == 40
    with pytest.raises(SystemExit):
        script(*command, "--full")


def test_the_controls_neighbours_are_random_and_never_the_photo_itself(aia_dir, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    ablations, memory = import_module("ablations"), neighbourcap.NeighbourMemory.load(aia_dir / "memory")
    query = np.stack([entry.key for entry in memory]), 9, [Identity(entry.image_id) for entry in memory]
    with ablations.probed(["random"]):
        drawn, _ = memory.search(*query)
    assert all(len(set(rows) - {own, -1}) == 9 for own, rows in enumerate(drawn))
    shared = [len(set(rows) & set(nearest)) for rows, nearest in zip(drawn, memory.search(*query)[0], strict=True)]
    assert np.mean(shared) == pytest.approx(9 * 9 / 39, abs=0.6)


def test_a_told_model_gets_the_photo_itself_as_its_neighbour(aia_dir, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    memory = neighbourcap.NeighbourMemory.load(aia_dir / "memory")
    keys, identities = zip(*((entry.key, Identity(entry.image_id)) for entry in memory), strict=True)
    with import_module("ablations").probed(["itself"]):
        assert memory.search(np.stack(keys), 1, identities)[0][:, 0].tolist() == [*range(len(keys))]


def test_an_open_refiner_hears_the_neighbours_captions_from_the_start(aia_dir, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    config = neighbourcap.pipeline(aia_dir).model.config
    config.refiner_norm, config.refiner_layers = "layer", 3

    @torch.no_grad()
    def moved_by_other_captions():
        torch.manual_seed(0)
        encoder, embed = ImageEncoder(config).eval(), torch.nn.Embedding(20, config.embedding_size)
        regions, mask = torch.randn(8, 3, 5, config.region_size), torch.ones(8, 3, 5, dtype=torch.bool)
        first, second = (
            encoder(regions[:, 0], mask[:, 0], Neighbours(regions[:, 1:], mask[:, 1:], ids), embed)[1]
            for ids in torch.randint(4, 20, (2, 8, 2, 5, 6))
        )
        return (first - second).std() / first.std()

    with import_module("ablations").probed(["open"]):
        opened = moved_by_other_captions()
    assert opened > 5 * moved_by_other_captions() > 0


def test_a_card_is_written_once_for_one_model(script, toy_dir, toy_data, model_dir, attribute_dir, tmp_path):
    command = ["write_card.py", toy_dir, "--hardware", "a toy", "--output_dir", tmp_path, "--model", model_dir]
    cider = json.loads(script(*command))["Own decoding"]["cider"]
    assert cider == pytest.approx(neighbourcap.evaluate_model(model_dir, toy_data["test"], metrics=["cider"])["cider"])
    assert f"| cider | {cider:.2f} |" in (tmp_path / "README.md").read_text()
    with pytest.raises(SystemExit, match="another model's"):
        script(*command, "--model", attribute_dir)


def test_a_starter_model_keeps_no_caption_of_its_data(toy_data, model_dir, photo_files, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    written = {tuple(caption_words(text)) for own in toy_data["train"]["captions"] for text in own}
    import_module("starter.shrink").shrink(model_dir, toy_data["train"], written, tmp_path / "small")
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


@pytest.mark.parametrize(
    ("caption", "core"),
    [
        ("There is a very cute cat sitting on top of an old car", "A cat sitting on an old car."),
        ("a picture of a large apple that is sitting on top of a table .", "An apple on a table."),
        ("A man on a tennis court is getting ready to serve.", "A man on a tennis court."),
    ],
)
def test_the_starter_learns_the_core_of_a_caption(caption, core, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    assert import_module("starter.plain_captions").plain_caption(caption) == core


def test_an_ensembles_card_names_its_members_and_each_stage_once(script, toy_dir, model_dir, tmp_path):
    run = shutil.copytree(model_dir, tmp_path / "run")
    first_stage = shutil.copytree(model_dir, run / "stage-1")
    members = ["--model", run, "--model", first_stage]
    script("write_card.py", toy_dir, "--hardware", "a toy", "--output_dir", tmp_path / "card", *members)
    text = (tmp_path / "card/README.md").read_text()
    assert f"Its members are `{run}`, `{first_stage}`." in text
    assert text.count("Cross-entropy training") == 2
