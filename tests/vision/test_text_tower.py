from types import SimpleNamespace

import pytest

from neighbourcap.vision import downloads, text_tower
from neighbourcap.vision.feature_spec import FeatureSpec


def test_the_download_is_announced_with_its_size_and_reason_before_it_starts(two_towers, monkeypatch, caplog):
    config = text_tower.AutoConfig.from_pretrained(two_towers)

    def download(*_, **__):
        raise KeyboardInterrupt(caplog.text)

    monkeypatch.setattr(text_tower.AutoConfig, "from_pretrained", lambda *_, **__: config)
    monkeypatch.setattr(text_tower.AutoTokenizer, "from_pretrained", download)
    monkeypatch.setattr(text_tower.AutoModel, "from_pretrained", download)
    monkeypatch.setattr(downloads, "is_offline_mode", lambda: False)
    monkeypatch.setattr(downloads, "get_hf_file_metadata", lambda *_, **__: SimpleNamespace(size=1_500_000_000))
    tower = text_tower.TextTower(FeatureSpec(16, "user/towers", "main", pooled=True), "A search by words needs")
    assert not caplog.text
    with pytest.raises(KeyboardInterrupt, match=r"A search by words needs .* all of user/towers .* 1500 MB"):
        tower.fits("red")
