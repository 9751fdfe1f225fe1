import json

import pytest
import torch
import toy_world
from transformers import AutoModelForImageTextToText, AutoProcessor, pipeline

import neighbourcap
from neighbourcap import CaptionEnsemble, NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.photos.extractor import RegionExtractor


@pytest.fixture(scope="module")
def member_dirs(model_dir, attribute_dir, toy_data, backbone_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("aoa")
    toy_world.make_trainer(toy_data, backbone_dir, folder, decoder_type="aoa", region_grid=3, max_steps=20).train()
    return [model_dir, attribute_dir, folder]


def test_it_averages_distributions_and_runs_the_backbone_once(member_dirs, photo_files, monkeypatch):
    ensemble = CaptionEnsemble(member_dirs)
    inputs = ensemble.get_processor()(images=photo_files[:2], captions=["A red ball", "The ball is blue"])
    expected = sum(member(**inputs).logits.softmax(-1) for member in ensemble.members) / 3
    torch.testing.assert_close(ensemble(**inputs).logits.exp(), expected)

    runs, run = [], RegionExtractor.run
    monkeypatch.setattr(RegionExtractor, "run", lambda *args: runs.append(1) or run(*args))
    cached = ensemble.generate(inputs.pixel_values, num_return_sequences=3)
    assert len(runs) == 1
    assert torch.equal(cached, ensemble.generate(inputs.pixel_values, num_return_sequences=3, use_cache=False))


def test_it_saves_and_loads_like_one_model(member_dirs, photo_files, tmp_path):
    expected = neighbourcap.pipeline(member_dirs)(photo_files, return_attributes=True, attributes=["snow"])
    CaptionEnsemble(member_dirs).save_pretrained(tmp_path)
    assert neighbourcap.pipeline(tmp_path)(photo_files, return_attributes=True, attributes=["snow"]) == expected
    model, processor = AutoModelForImageTextToText.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    captions = processor.batch_decode(model.generate(**processor(images=photo_files)), skip_special_tokens=True)
    results = pipeline("image-to-text", model=str(tmp_path), trust_remote_code=True)(photo_files)
    assert captions == [result[0]["generated_text"] for result in results]


def test_a_repeated_model_flag_is_an_ensemble_even_across_backbones(
    model_dir, toy_dir, toy_data, photo_files, tmp_path, capsys
):
    backbone = toy_world.write_backbone(tmp_path / "backbone", seed=2, size=24)
    toy_world.make_trainer(toy_data, backbone, tmp_path / "other", max_steps=10).train()
    models = ["--model", str(model_dir), "--model", str(tmp_path / "other")]
    expected = [
        result[0]["generated_text"] for result in neighbourcap.pipeline([model_dir, tmp_path / "other"])(photo_files)
    ]
    assert main(["caption", *map(str, photo_files), *models]) == 0
    assert [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()] == expected
    assert main(["evaluate", str(toy_dir), *models, "--metrics", "cider", "--output", str(tmp_path / "out.json")]) == 0
    assert [row["caption"] for row in json.loads((tmp_path / "out.json").read_text())] == expected


def test_different_vocabularies_are_refused_by_name(model_dir, trainer_for, tmp_path):
    trainer_for("wordy", tokenizer_type="word", max_steps=1).train()
    with pytest.raises(NeighbourcapError, match=f"{model_dir.name} .* and .*wordy .* different vocabularies"):
        CaptionEnsemble([model_dir, tmp_path / "wordy"])
