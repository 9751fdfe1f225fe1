import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import neighbourcap
from neighbourcap.data.extraction import cache_features
from neighbourcap.photos.acceleration.int8 import Int8Linear, quantise

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")


@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_is_close_to_float32_and_independent_of_its_batch(bias):
    torch.manual_seed(0)
    linear, inputs = nn.Linear(96, 40, bias=bias), torch.randn(11, 7, 96) * torch.logspace(-3, 3, 7)[:, None]
    quick, exact = Int8Linear(linear)(inputs), linear(inputs)
    assert 0 < ((quick - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02
    assert torch.equal(Int8Linear(linear)(inputs[1]), quick[1])


def test_the_largest_codes_do_not_overflow():
    linear, inputs = nn.Linear(96, 40), torch.tensor([[1.0], [-1.0]]).repeat(4, 96)
    nn.init.ones_(linear.weight)
    torch.testing.assert_close(Int8Linear(linear)(inputs), linear(inputs))


def test_with_avx2_alone_nothing_overflows_and_openvino_reports_to_nobody(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('the reporting package was imported')")
    program = """
import torch
from neighbourcap.photos.acceleration.int8 import Int8Linear
torch.cpu.get_capabilities = lambda: {"avx2": True}
linear, inputs = torch.nn.Linear(96, 40), torch.ones(8, 96)
torch.nn.init.ones_(linear.weight)
torch.testing.assert_close(Int8Linear(linear)(inputs), linear(inputs))
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(("features", "layer"), [(["avx2"], Int8Linear), (["neon"], nn.Linear)])
def test_no_processor_gets_a_layer_that_is_slower_than_float32(features, layer, monkeypatch, caplog):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    blocks = nn.ModuleList([nn.Linear(8, 8)])
    assert quantise(blocks) == 1
    assert type(blocks[0]) is layer
    assert ("stays in float32" in caplog.text) == (layer is nn.Linear)


def test_it_captions_with_a_float32_memory_and_keeps_its_features_apart(model_dir, photo_files, toy_data, tmp_path):
    exact, quick = (neighbourcap.pipeline(model_dir, backbone_precision=name) for name in ("float32", "int8"))
    ours, theirs = (pipe(photo_files, return_neighbours=True) for pipe in (quick, exact))
    for (a,), (b,) in zip(ours, theirs, strict=True):
        assert a["neighbours"][0]["captions"][0] == b["neighbours"][0]["captions"][0]
        assert 0 < abs(a["confidence"] - b["confidence"]) < 0.05
    ours, theirs = (cache_features(toy_data["test"], pipe.model.extractor).regions(0) for pipe in (quick, exact))
    assert (ours != theirs).any()

    quick.save_pretrained(tmp_path, with_file_names=True)
    assert neighbourcap.pipeline(tmp_path).fingerprints() == quick.fingerprints() != exact.fingerprints()
    restored = neighbourcap.pipeline(tmp_path, backbone_precision="float32")
    assert restored(photo_files, return_confidence=True) == exact(photo_files, return_confidence=True)


def test_a_model_can_be_trained_on_int8_features(trainer_for, photo_files, tmp_path):
    trainer_for(backbone_precision="int8").train()
    pipe = neighbourcap.pipeline(tmp_path / "run")
    assert any(isinstance(layer, Int8Linear) for layer in pipe.model.extractor.backbone.modules())
    assert len(neighbourcap.add_to_memory(tmp_path / "run", {photo_files[0]: "A ball."})) == 41
