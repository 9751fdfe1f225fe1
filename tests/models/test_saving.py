import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy_world
from damage import drop_checksums, flip_bit
from safetensors.torch import load_file, save_file
from stand_in_hub import running_hub
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

import neighbourcap
from neighbourcap import AiAConfig, AiAForImageCaptioning, CaptionProcessor, NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.models.stored_files import STARTER_FOLDER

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


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loaded_model_lets_go_of_its_weights_file_as_windows_needs_to_save_over_it(tmp_path):
    folder = shutil.copytree(STARTER_FOLDER, tmp_path / "model")
    model = AiAForImageCaptioning.from_pretrained(folder)
    assert torch.bool in {buffer.dtype for buffer in model.buffers()}  # these are loaded as views
    gc.collect()
    assert str(folder / "model.safetensors") not in Path("/proc/self/maps").read_text()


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


@pytest.fixture(scope="module")
def ensemble_dir(model_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensemble")
    neighbourcap.CaptionEnsemble([model_dir, model_dir]).save_pretrained(folder, embed_backbone=True)
    return folder


def change_a_token(file):
    stored = json.loads(file.read_text())
    vocabulary = stored["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    file.write_text(json.dumps(stored))


def cut_off(file):
    file.write_bytes(file.read_bytes()[:-100])


def nan_without_checksums(file):
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    weights[max(weights)].view(-1)[0] = torch.nan
    save_file(weights, file, {"format": "pt"})


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *(
            (name, damage)
            for name in ("member-1/model.safetensors", "member-0/backbone/model.safetensors")
            for damage in (flip_bit, cut_off, nan_without_checksums)
        ),
        ("tokenizer.json", change_a_token),
        ("member-1/tokenizer.json", change_a_token),
    ],
)
def test_damage_gives_exit_2_and_the_files_name(ensemble_dir, photo_files, tmp_path, capsys, monkeypatch, name, damage):
    monkeypatch.setenv("NEIGHBOURCAP_CACHE", str(tmp_path / "cache"))  # or the backbone may not be needed
    damage(file := shutil.copytree(ensemble_dir, tmp_path / "broken") / name)
    assert main(["caption", str(photo_files[0]), "--model", str(tmp_path / "broken")]) == 2
    assert f"{file} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "damage"),
    [("model.safetensors", flip_bit), ("tokenizer.json", change_a_token), ("memory/*.keys.npy", flip_bit)],
)
def test_the_starter_has_checksums(tmp_path, name, damage):
    damage(file := next(shutil.copytree(STARTER_FOLDER, tmp_path / "copy").glob(name)))
    with pytest.raises(NeighbourcapError, match=f"{file.name} is damaged"):
        neighbourcap.pipeline(tmp_path / "copy")(torch.ones(17, 768).numpy())


def test_sharded_weights_are_checked(model_dir, tmp_path):
    AiAForImageCaptioning.from_pretrained(model_dir).save_pretrained(tmp_path, max_shard_size="20KB")
    AiAForImageCaptioning.from_pretrained(tmp_path)
    flip_bit(shard := max(tmp_path.glob("model-*.safetensors")))
    with pytest.raises(NeighbourcapError, match=f"{shard.name} is damaged"):
        AiAForImageCaptioning.from_pretrained(tmp_path)


def test_what_people_and_other_programs_change_is_no_damage(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer(["a ball", "a red ball"], padding=True, truncation=True, max_length=3)
    tokenizer.save_pretrained(model)
    for name, change in (("config.json", {"dropout": 0.3}), ("generation_config.json", {"num_beams": 2})):
        (model / name).write_text(json.dumps(json.loads((model / name).read_text()) | change))
    assert AiAForImageCaptioning.from_pretrained(model).generation_config.num_beams == 2
    AutoProcessor.from_pretrained(model).save_pretrained(model)

    other = AiAForImageCaptioning.from_pretrained(model)
    other.get_input_embeddings().weight.data += 1
    other.save_pretrained(model.with_name("other"))
    for has_checksums in (True, False):  # a kill after one rename, and a save by a release that has none
        if not has_checksums:
            drop_checksums(model.with_name("other"))
        shutil.copy(model.with_name("other") / "model.safetensors", model)
        loaded = AiAForImageCaptioning.from_pretrained(model)
        assert torch.equal(loaded.get_input_embeddings().weight, other.get_input_embeddings().weight)


def test_saving_mends_a_damaged_embedded_backbone(ensemble_dir, photo_files, tmp_path):
    folder = shutil.copytree(ensemble_dir / "member-0", tmp_path / "copy")
    flip_bit(folder / "backbone/model.safetensors")
    pipe = neighbourcap.pipeline(ensemble_dir / "member-0")
    pipe.model.save_pretrained(folder)
    assert neighbourcap.pipeline(folder)(photo_files[0]) == pipe(photo_files[0])


FROM_THE_HUB = """
import os, sys
from huggingface_hub import constants
assert constants.ENDPOINT.startswith("http://127.0.0.1:")
from neighbourcap.cli.main import main
def caption(name):
    os.environ["NEIGHBOURCAP_CACHE"] = os.path.join(os.environ["HF_HOME"], name)  # a cached photo needs no backbone
    return main(["caption", sys.argv[1], "--model", name])
print([caption(name) for name in sys.argv[2:]])
"""


def test_damage_is_found_in_what_comes_from_the_hub(ensemble_dir, photo_files, tmp_path):
    patterns = [None, "member-1/model.safetensors", "member-0/backbone/model.safetensors", "member-0/memory/*.keys.npy"]
    with running_hub() as hub:
        for index, pattern in enumerate(patterns):
            folder, repo = shutil.copytree(ensemble_dir, tmp_path / str(index)), f"user/model{index}"
            if pattern:
                flip_bit(next(folder.glob(pattern)))
            files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}
            hub.repos[repo], hub.private[repo] = files, False
        settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "0"}
        settings |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", FROM_THE_HUB, photo_files[0], *hub.repos]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "[0, 2, 2, 2]"
    assert all(f"{pattern.split('*')[-1]} is damaged" in result.stderr for pattern in patterns[1:])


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
