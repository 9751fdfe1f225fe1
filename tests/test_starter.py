"""The model inside the package. Without its backbone, the features in its memory stand for photos."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import neighbourcap
from neighbourcap.checking.word_check import STORED, stored_check
from neighbourcap.cli.main import main
from neighbourcap.data.coco_ids import coco_id
from neighbourcap.data.text.reading import read_text
from neighbourcap.models.stored_files import STARTER_FOLDER
from neighbourcap.text.words import caption_words

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared/data/coco-6k"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"needs {DATA}")


@pytest.fixture(scope="module")
def pipe():
    return neighbourcap.pipeline(backbone_precision="float32")  # as its card was written


def test_it_is_small_and_is_the_model_of_its_card(pipe):
    assert sum(file.stat().st_size for file in (*STARTER_FOLDER.rglob("*"), STORED)) < 40e6
    assert pipe.fingerprints() == json.loads((ROOT / "model_cards/starter/fingerprints.json").read_text())


def test_its_memory_is_marked_and_leads_to_no_photo(pipe):
    assert {(entry.image_id.rpartition("-")[0], entry.digest) for entry in pipe.model.memory} == {
        ("model-labelled", None)
    }


def test_its_own_weights_know_dogs(pipe):
    dogs = [entry for entry in pipe.model.memory if all("dog" in text for text in entry.captions)][:20]
    results = pipe([np.array(entry.regions) for entry in dogs], neighbour_words=False, consensus=False)
    assert sum("dog" in result["generated_text"] for (result,) in results) >= 18


def test_only_a_copy_of_its_memory_can_be_edited(pipe, tmp_path, capsys):
    first, copy = pipe.model.memory[0].image_id, str(tmp_path / "mine")
    assert main(["memory", "remove", "starter", first]) == 2
    assert "part of the installed package" in capsys.readouterr().err
    assert main(["memory", "remove", "starter", first, "--output_dir", copy]) == 0
    assert neighbourcap.pipeline(memory=copy).model.memory.image_ids == pipe.model.memory.image_ids[1:]


def test_a_users_own_folder_of_that_name_comes_first(model_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "starter").mkdir()
    assert neighbourcap.pipeline("starter").model.config.region_size == 768
    shutil.copytree(model_dir, "starter", dirs_exist_ok=True)
    assert neighbourcap.pipeline("starter").model.config.region_size == 16
    assert neighbourcap.pipeline().model.config.region_size == 768


@pytest.mark.real_data
@needs_data
def test_its_memory_holds_no_caption_of_coco(pipe):
    scenes = [texts for split in neighbourcap.load_captions(DATA).values() for texts in split["captions"]]
    scenes += read_text(DATA.with_name("coco-text") / "captions.jsonl").values()
    written = {tuple(caption_words(text)) for texts in scenes for text in texts}
    assert written.isdisjoint(tuple(caption_words(text)) for entry in pipe.model.memory for text in entry.captions)
    assert written.isdisjoint(tuple(caption_words(text)) for own in stored_check().captions for text in own)


@pytest.mark.real_data
@needs_data
def test_from_photos_it_writes_the_captions_of_its_card(pipe):
    test = neighbourcap.load_captions(DATA)["test"].select(range(20))
    rows = json.loads((ROOT / "model_cards/starter/predictions.json").read_text())
    stated = {row["image_id"]: row["caption"] for row in rows}
    same = [
        result["generated_text"] == stated[coco_id(name)]
        for name, (result,) in zip(test["image_id"], pipe(test), strict=True)
    ]
    assert sum(same) >= 18  # another processor rounds otherwise, which can tip a close choice


@pytest.mark.real_data
def test_it_captions_the_samples_and_keeps_a_correction_to_its_photo(tmp_path, capsys):
    shown = subprocess.run([sys.executable, ROOT / "examples/samples.py"], capture_output=True, text=True, check=True)
    photo = shown.stdout.splitlines()[2]
    other_shot = tmp_path / "other.jpg"
    ImageOps.mirror(Image.open(photo)).crop((60, 30, 480, 470)).rotate(4).save(other_shot)
    subjects = ({"woman"}, {"man", "person"}, {"cat"})
    for text, words in zip(shown.stdout.splitlines()[1:6:2], subjects, strict=True):
        assert words & set(caption_words(text))
    assert {"field", "camera", "tripod"} & set(caption_words(shown.stdout.splitlines()[3]))
    assert not re.search("on top of|in front of|planes|table", shown.stdout)
    lesson = ["--caption", "Lav films the park.", "--output_dir", str(tmp_path / "mine")]
    assert main(["memory", "add", "starter", photo, *lesson]) == 0
    capsys.readouterr()
    assert main(["caption", photo, str(other_shot), "--memory", str(tmp_path / "mine")]) == 0
    same, other = capsys.readouterr().out.splitlines()
    assert same == f"{photo}\tLav films the park."
    assert "Lav" not in other.split("\t")[1]
    taught = neighbourcap.pipeline(memory=tmp_path / "mine")
    assert taught.model.encode([other_shot]).retrieved()[0].same_photo is None, "it should count as another photo"
    assert "Lav" not in taught(shown.stdout.splitlines()[0])[0]["generated_text"]
