import gc
import multiprocessing
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from transformers import SiglipImageProcessorPil, SiglipVisionConfig, SiglipVisionModel

from neighbourcap.data.new_extractor import new_extractor
from neighbourcap.errors import SettingError
from neighbourcap.models.configuration_base import CaptionConfig
from neighbourcap.photos.acceleration.cores import on_own_cores
from neighbourcap.photos.acceleration.graph import int8_linear, ops
from neighbourcap.photos.acceleration.runtime import Compiled
from neighbourcap.photos.acceleration.siglip import QuickSiglip
from neighbourcap.photos.extractor import RegionExtractor
from neighbourcap.storage import digest_bytes

needs_int8 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")


def siglip(heads=2):
    """Its norms and biases aren't the initial ones and zeros, which would hide a lost term."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": heads}
    model = SiglipVisionModel(SiglipVisionConfig(**sizes, image_size=16, patch_size=4)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.add_(0.3 * torch.randn_like(weight) * (weight.ndim == 1))
    return model


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@needs_int8
@pytest.mark.parametrize("heads", [2, 4])
@pytest.mark.parametrize("has_vnni", [False, True])
def test_it_is_close_to_float32_and_independent_of_its_batch(heads, has_vnni, processor):
    if not has_vnni:
        processor.update(avx512_vnni=False, avx_vnni=False)
    model, pixels = siglip(heads), torch.randn(3, 3, 16, 16)
    exact, quick = model(pixel_values=pixels), QuickSiglip.of(model)
    for name in ("last_hidden_state", "pooler_output"):
        ours = getattr(quick(pixels), name)
        assert 0 < ((ours - exact[name]).norm(dim=-1) / exact[name].norm(dim=-1)).max() < 0.03
        assert torch.equal(getattr(quick(pixels[1:2]), name)[0], ours[1])


@needs_int8
def test_the_largest_inputs_and_weights_overflow_nothing():
    torch.manual_seed(0)
    signs = torch.tensor([[1.0, 1.0], [-1.0, -1.0], [1.0, -1.0], [1.0, 0.0]]).repeat(1, 32)
    weight, inputs = torch.cat([signs, torch.rand(28, 64), -torch.rand(32, 64)]), torch.ones(1, 4, 64)
    rows = ops().parameter(list(inputs.shape))
    (ours,) = Compiled.of([int8_linear(rows, weight, torch.zeros(64))], rows)(inputs)
    torch.testing.assert_close(ours, inputs @ weight.T, rtol=0.01, atol=0.01)


@needs_int8
def test_a_new_model_chooses_it_without_a_flag_and_other_backbones_stay_exact(
    tmp_path, toy_data, backbone_dir, monkeypatch
):
    monkeypatch.setattr("neighbourcap.photos.acceleration.devices._best_kind", lambda: "cpu")
    siglip().save_pretrained(tmp_path)
    SiglipImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path)
    ours, other = (new_extractor(CaptionConfig(backbone=str(f)), toy_data["train"]) for f in (tmp_path, backbone_dir))
    assert (ours.spec.precision, other.spec.precision) == ("auto", "float32")
    assert isinstance(ours.backbone, QuickSiglip)
    (black,) = ours.run([ours.pixels(Image.new("RGB", (20, 20)))], torch.device("cpu"))
    assert ours.regions(black).isfinite().all()


@needs_int8
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("activation", ["gelu_pytorch_tanh", "relu"], ids=["like the default", "any other"])
def test_the_float32_file_does_not_stay_in_memory_beside_the_int8_weights(tmp_path, activation):
    model = siglip()
    model.config.hidden_act = activation
    model.save_pretrained(tmp_path)
    SiglipImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path)
    extractor = RegionExtractor.from_backbone(str(tmp_path), grid=2, pooled=True).with_precision("int8")
    assert isinstance(extractor.backbone, QuickSiglip) == (activation != "relu")
    gc.collect()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


@needs_int8
def test_a_published_backbone_is_compiled_once_and_again_if_that_is_damaged(tmp_path, monkeypatch, processor):
    siglip().save_pretrained(folder := tmp_path / "local")
    SiglipImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(folder)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    local = RegionExtractor.from_backbone(str(folder), grid=2, pooled=True).with_precision("int8")
    spec, pixels = replace(local.spec, backbone="user/siglip", revision="0" * 40), torch.randn(1, 3, 16, 16)
    expected = local.backbone(pixels).pooler_output
    assert not (tmp_path / "assets").exists(), "a folder's weights may change"
    shutil.copytree(folder, tmp_path / "hub/models--user--siglip/snapshots" / spec.revision)
    compiled, of = [], QuickSiglip.of
    monkeypatch.setattr(QuickSiglip, "of", lambda model: compiled.append(1) or of(model))

    def read():
        return RegionExtractor(spec, cache_dir=tmp_path / "hub", local_files_only=True).backbone(pixels).pooler_output

    assert [torch.equal(read(), expected) for _ in range(2)] + compiled == [True, True, 1]
    (file,) = (tmp_path / "assets/neighbourcap/compiled").iterdir()
    file.write_bytes((content := file.read_bytes())[:5000] + bytes(100) + content[5100:])
    assert [torch.equal(read(), expected) for _ in range(2)] + compiled == [True, True, 1, 1]
    processor["cpu_name"] = "another that shares this home folder"
    read()
    assert len(compiled) == 3
    for file in (tmp_path / "assets/neighbourcap/compiled").iterdir():  # whole, but not for this OpenVINO
        file.write_bytes(b"foreign" + digest_bytes(b"foreign").encode())
    assert torch.equal(read(), expected)


@needs_int8
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.usefixtures("two_threads")
def test_threads_get_the_same_result_and_a_forked_process_is_refused_rather_than_left_to_hang():
    quick, pixels = QuickSiglip.of(siglip()), torch.randn(6, 3, 16, 16)
    expected = quick(pixels).pooler_output
    assert torch.equal(torch.cat(on_own_cores(lambda one: quick(one).pooler_output, pixels.split(1))), expected)

    def in_child():
        torch.set_num_threads(1)  # as any forked user of torch must
        with pytest.raises(SettingError, match="spawn"):
            quick(pixels)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.usefixtures("two_threads")
def test_each_item_has_one_core_and_later_threads_have_all_again():
    together = threading.Barrier(2, timeout=60)

    def work(item):
        together.wait()
        return item, torch.get_num_threads()

    assert on_own_cores(work, range(4)) == [(item, 1) for item in range(4)]
    seen = []
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert [*seen, torch.get_num_threads()] == [2, 2]
    assert on_own_cores(lambda _: torch.get_num_threads(), [0]) == [2], "a single item has every core"
