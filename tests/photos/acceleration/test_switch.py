import pytest
import torch

import neighbourcap
from neighbourcap.cli.main import main
from neighbourcap.data.extraction import cache_features
from neighbourcap.photos.acceleration.switch import gains_from_bf16

has_fast_paths = torch.backends.mkl.is_available() and torch.cpu.get_capabilities().get("avx2")
pytestmark = pytest.mark.skipif(not has_fast_paths, reason="the fast paths are for x86")
ONEDNN = "mkldnn::_linear_pointwise"


def captions_and_calls(pipe, photos):
    with torch.profiler.profile() as profile:
        results = pipe(photos, max_new_tokens=8)
    return results, {event.key for event in profile.key_averages()}


def own_layers(pipe):
    return [layer for layer in pipe.model.extractor.backbone.modules() if "neighbourcap" in type(layer).__module__]


def test_on_and_off_give_the_same_captions(model_dir, photo_files, monkeypatch):
    quick = neighbourcap.pipeline(model_dir)
    on, calls = captions_and_calls(quick, photo_files)
    assert ONEDNN in calls
    assert own_layers(quick)
    assert len({result["generated_text"] for (result,) in on}) > 4

    monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "off")
    plain = neighbourcap.pipeline(model_dir)
    off, calls = captions_and_calls(plain, photo_files)
    assert ONEDNN not in calls
    assert not own_layers(plain)
    assert off == on


@pytest.mark.parametrize("lacking", ["the switch", "the capabilities"])
def test_int8_that_cannot_run_is_float32_and_cached_as_that(
    model_dir, photo_files, toy_data, monkeypatch, caplog, lacking
):
    real_int8 = neighbourcap.pipeline(model_dir, backbone_precision="int8").model.extractor.spec.fingerprint
    if lacking == "the switch":
        monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "off")
    else:
        monkeypatch.delattr(torch.cpu, "get_capabilities")
    exact, asked = (neighbourcap.pipeline(model_dir, backbone_precision=name) for name in ("float32", "int8"))
    captions, calls = captions_and_calls(asked, photo_files[:2])
    assert ONEDNN not in calls
    assert "stays in float32" in caplog.text
    assert captions == exact(photo_files[:2], max_new_tokens=8)
    ours, theirs = (cache_features(toy_data["test"], pipe.model.extractor).cache for pipe in (asked, exact))
    assert ours.folder == theirs.folder
    assert ours.spec.fingerprint != real_int8


def test_bfloat16_is_chosen_only_with_the_instructions_and_the_switch(processor, monkeypatch):
    processor.update(avx512_bf16=False, amx_bf16=False)
    assert not gains_from_bf16("cpu")
    processor["amx_bf16"] = True
    assert gains_from_bf16("cpu")
    monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "OFF")
    assert not gains_from_bf16("cpu")


def test_an_unknown_value_is_refused(model_dir, photo_files, monkeypatch, capsys):
    monkeypatch.setenv("NEIGHBOURCAP_ACCELERATION", "0")
    assert main(["caption", str(photo_files[0]), "--model", str(model_dir)]) == 2
    assert "NEIGHBOURCAP_ACCELERATION value '0'. Choose from: off, on." in capsys.readouterr().err
