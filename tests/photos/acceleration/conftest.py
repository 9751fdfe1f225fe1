import pytest
import torch

from neighbourcap.photos.acceleration import products


@pytest.fixture(autouse=True)
def processor(monkeypatch):
    """An AMD one unless a test renames it, so that every machine runs oneDNN's path."""
    capabilities = {**torch.cpu.get_capabilities(), "cpu_name": "AMD EPYC 7B13"}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.delenv("NEIGHBOURCAP_ACCELERATION", raising=False)
    products._onednn_is_faster.cache_clear()
    yield capabilities
    products._onednn_is_faster.cache_clear()
