import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from transformers import SiglipTextConfig, SiglipTextModel

import neighbourcap
from neighbourcap.photos import downloads, text_tower
from neighbourcap.photos.acceleration.siglip import QuickEncoder
from neighbourcap.photos.acceleration.switch import has_int8
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.photos.feature_spec import FeatureSpec


def test_the_download_is_announced_with_its_size_and_reason_before_it_starts(two_towers, monkeypatch, caplog):
    config = text_tower.AutoConfig.from_pretrained(two_towers)
    caplog.clear()

    def download(*_, **__):
        raise KeyboardInterrupt(caplog.text)

    monkeypatch.setattr(text_tower.AutoConfig, "from_pretrained", lambda *_, **__: config)
    monkeypatch.setattr(text_tower.AutoTokenizer, "from_pretrained", download)
    monkeypatch.setattr(text_tower.AutoModel, "from_pretrained", download)
    monkeypatch.setattr(downloads, "is_offline_mode", lambda: False)
    monkeypatch.setattr(downloads, "get_hf_file_metadata", lambda *_, **__: SimpleNamespace(size=1_500_000_000))
    tower = text_tower.TextTower(
        RegionExtractor(FeatureSpec(16, "user/towers", "main", pooled=True)), "A search by words needs"
    )
    assert not caplog.text
    with pytest.raises(KeyboardInterrupt, match=r"A search by words needs .* all of user/towers .* 1500 MB"):
        tower.fits("red")


def test_it_is_loaded_with_the_options_that_its_model_was_loaded_with(two_towers, reader_dir, tmp_path, monkeypatch):
    """The backbone lies only in the given cache, as a download from the Hub would."""
    revision, model = "0" * 40, shutil.copytree(reader_dir, tmp_path / "model")
    shutil.copytree(two_towers, tmp_path / "cache/models--user--towers/snapshots" / revision)
    monkeypatch.setattr(downloads, "is_offline_mode", lambda: False)
    monkeypatch.setattr(downloads, "get_hf_file_metadata", lambda *_, **__: pytest.fail("The Hub was asked."))
    options = {"cache_dir": tmp_path / "cache", "token": "mine", "local_files_only": True}
    extractor = neighbourcap.pipeline(model, **options).model.extractor
    expected = text_tower.TextTower(extractor).embed(["a red ball"])
    extractor.spec = replace(extractor.spec, backbone="user/towers", revision=revision)
    assert extractor.access == options
    assert (text_tower.TextTower(extractor).embed(["a red ball"]) == expected).all()


@pytest.mark.skipif(not has_int8(), reason="int8 needs AVX2")
def test_in_int8_it_is_close_to_float32():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    tower = SiglipTextModel(SiglipTextConfig(**sizes, vocab_size=50, max_position_embeddings=8)).requires_grad_(False)
    ids = torch.randint(50, (3, 8))
    exact = tower(input_ids=ids).pooler_output
    assert QuickEncoder.is_like(tower.encoder)
    tower.encoder = QuickEncoder(tower.encoder, 8)
    assert 0 < ((tower(input_ids=ids).pooler_output - exact).norm(dim=1) / exact.norm(dim=1)).max() < 0.03
