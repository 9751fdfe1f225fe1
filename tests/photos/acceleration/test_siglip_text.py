import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoTokenizer, SiglipConfig, SiglipModel

from neighbourcap.captioning.reader import Reader
from neighbourcap.photos.acceleration.siglip_text import MappedTextTower
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec
from neighbourcap.photos.text_tower import TextTower


def assert_equal_towers(mapped, usual, texts):
    np.testing.assert_allclose(mapped.embed(texts), usual.embed(texts), atol=2e-4)
    assert [*map(mapped.fits, texts)] == [*map(usual.fits, texts)]
    assert {*map(mapped.fits, texts)} == {True, False}


def test_it_gives_what_transformers_gives(two_towers, tmp_path):
    config = SiglipConfig.from_pretrained(two_towers)
    config.text_config.update({"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 3})
    torch.manual_seed(0)
    model = SiglipModel(config)
    for weight in model.parameters():  # the norms and biases start as ones and zeros
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(two_towers).save_pretrained(tmp_path)
    extractor = RegionExtractor(FeatureSpec(16, str(tmp_path), pooled=True))
    mapped = MappedTextTower(str(tmp_path / "model.safetensors"), str(tmp_path / "tokenizer.json"))
    texts = ["a photo of a red ball", "шар", "a " * 8, "a " * 8 + "orb"]
    assert_equal_towers(mapped, TextTower(extractor, for_few_texts=True), texts)
    assert MappedTextTower.files(extractor.spec, {}) is None


@pytest.mark.real_data
def test_the_default_backbone_is_searched_alike_and_without_transformers(tmp_path, monkeypatch):
    extractor = Reader.load().main.extractor
    usual = TextTower(extractor, for_few_texts=True)
    usual.fits("This downloads it.")
    texts = ["a photo of two  dogs.", "ein Foto von Äpfeln 🍎", "<eos>海", *("dog " * count for count in (62, 63, 99))]
    assert_equal_towers(MappedTextTower(*MappedTextTower.files(extractor.spec, {})), usual, texts)

    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.png")
    program = "import sys; from neighbourcap.cli.main import main; main(); print('transformers' in sys.modules)"
    command = [sys.executable, "-c", program, "search", "blue", tmp_path, "--top", "1"]
    first, second = (subprocess.check_output(command, text=True).split() for _ in range(2))
    assert first[0] == str(tmp_path / "blue.png")
    assert second == [*first[:-1], "False"]
