import json
import shutil
import subprocess
import sys

import pytest
import torch
import toy_world
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

import neighbourcap
from neighbourcap import AiAConfig, AiAForImageCaptioning, CaptionProcessor, NeighbourcapError

NEW_PROCESS = """
import json, sys
from transformers import pipeline
folder, copy, photo = sys.argv[1:]
pipe = pipeline("image-to-text", model=folder, trust_remote_code=True)
pipe.save_pretrained(copy)
again = pipeline("image-to-text", model=copy, trust_remote_code=True)
sys.platform = "darwin"
import neighbourcap
print(json.dumps([neighbourcap.pipeline(copy)(photo), "faiss" in sys.modules]))
sys.platform = "linux"
print(json.dumps([pipe(photo), again([photo])[0], "faiss" in sys.modules, "torchvision" in sys.modules]))
"""


def test_the_auto_classes_caption_a_photo(model_dir, photo_files):
    model, processor = AutoModelForImageTextToText.from_pretrained(model_dir), AutoProcessor.from_pretrained(model_dir)
    assert (type(model), type(processor), type(AutoConfig.from_pretrained(model_dir))) == (
        AiAForImageCaptioning,
        CaptionProcessor,
        AiAConfig,
    )
    assert len(model.memory) == 40
    assert AutoTokenizer.from_pretrained(model_dir).get_vocab() == model.tokenizer.get_vocab()
    ids = model.generate(**processor(images=photo_files, return_tensors="pt"), num_beams=3)
    colours = [colour for colour in toy_world.COLOURS for _ in toy_world.GROUNDS]
    for colour, caption in zip(colours, processor.batch_decode(ids, skip_special_tokens=True), strict=True):
        assert colour in caption
        assert " ." not in caption


def test_forward_retrieves_for_itself_and_gives_a_loss(aia_dir, photo_files):
    model, processor = AutoModelForImageTextToText.from_pretrained(aia_dir), AutoProcessor.from_pretrained(aia_dir)
    right, wrong = (
        processor(images=photo_files[0], captions=f"A {colour} ball on snow.") for colour in ("red", "blue")
    )
    output = model(**right)
    assert output.logits.shape == (*right.input_ids.shape, len(model.tokenizer))
    assert output.loss < model(**wrong).loss
    model.memory = None
    assert model(**right).loss != output.loss


def test_a_new_process_needs_no_import_and_on_macos_no_faiss(model_dir, photo_files, tmp_path):
    command = [sys.executable, "-c", NEW_PROCESS, model_dir, tmp_path / "copy", photo_files[0]]
    lines = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    expected = neighbourcap.pipeline(model_dir)(photo_files[0])
    assert [json.loads(line) for line in lines] == [[expected, False], [expected, expected, True, False]]
    assert [file.name for file in (tmp_path / "copy").glob("*.py")] == ["load_neighbourcap.py"]


def test_a_round_trip_over_its_own_folder_keeps_everything(model_dir, photo_files, tmp_path):
    folder = shutil.copytree(model_dir, tmp_path / "model")
    model = AiAForImageCaptioning.from_pretrained(folder)
    model.save_pretrained(folder)
    loaded = AiAForImageCaptioning.from_pretrained(tmp_path, subfolder="model")
    inputs = model.get_processor()(images=photo_files)
    assert torch.equal(loaded(**inputs).logits, model(**inputs).logits)
    assert loaded.memory.fingerprint == model.memory.fingerprint
    assert {file.suffix for file in folder.rglob("*.*")} <= {
        ".json",
        ".safetensors",
        ".npy",
        ".parquet",
        ".md",
        ".png",
        ".py",
        ".lock",
    }


def test_the_backbone_is_named_or_embedded(toy_data, photo_files, tmp_path):
    backbone = toy_world.write_backbone(tmp_path / "backbone", seed=5)
    trainer = toy_world.make_trainer(toy_data, backbone, tmp_path / "embedded", max_steps=1)
    trainer.train()
    trainer.model.save_pretrained(tmp_path / "named", embed_backbone=False)
    assert not (tmp_path / "named/backbone").exists()
    expected = neighbourcap.pipeline(tmp_path / "named")(photo_files)
    shutil.rmtree(backbone)
    assert neighbourcap.pipeline(tmp_path / "embedded")(photo_files) == expected
    with pytest.raises(NeighbourcapError, match="Couldn't load the backbone"):
        neighbourcap.pipeline(tmp_path / "named")(photo_files)


def test_a_memory_of_another_backbone_is_refused(model_dir, toy_data, tmp_path):
    other = toy_world.make_trainer(
        toy_data, toy_world.write_backbone(tmp_path / "other", seed=1), tmp_path / "run", max_steps=1
    )
    other.train()
    with pytest.raises(NeighbourcapError, match=r"The memory was made with .*other"):
        AiAForImageCaptioning.from_pretrained(model_dir).memory = other.model.memory


@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors", "tokenizer.json", "generation_config.json", "memory/manifest.json"]
)
@pytest.mark.parametrize("damage", ["cut", "gone"])
def test_a_damaged_model_is_refused_by_name(model_dir, tmp_path, name, damage):
    file = shutil.copytree(model_dir, tmp_path / "broken") / name
    file.unlink() if damage == "gone" else file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(NeighbourcapError, match="broken"):
        neighbourcap.pipeline(tmp_path / "broken")


def test_missing_weights_a_pickle_and_a_newer_format_are_refused(model_dir, tmp_path):
    folder = shutil.copytree(model_dir, tmp_path / "model")
    weights = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()}
    save_file({name: w for name, w in weights.items() if "output_bias" not in name}, folder / "model.safetensors")
    with pytest.raises(NeighbourcapError, match=r"lacks the weight language_model.output_bias"):
        neighbourcap.pipeline(folder)
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(NeighbourcapError, match=r"model.safetensors"):
        neighbourcap.pipeline(folder)
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | {"format_version": 99})
    )
    with pytest.raises(NeighbourcapError, match=r"format 99.*Upgrade"):
        neighbourcap.pipeline(folder)


def test_whoever_may_read_a_runs_config_may_read_its_weights(model_dir):
    modes = {file.stat().st_mode for file in model_dir.rglob("*.safetensors")}
    assert modes == {(model_dir / "config.json").stat().st_mode}
