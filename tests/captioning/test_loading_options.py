import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.photos.acceleration import devices


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"torch_dtype": torch.float64}, torch.float64),
        ({"model_kwargs": {"dtype": "float64"}}, torch.float64),
        ({"torch_dtype": torch.bfloat16}, torch.bfloat16),
        ({"dtype": "float16"}, torch.float16),
        ({"device_map": "auto"}, torch.float32),
        ({"device_map": {"": "cpu"}, "force_download": True}, torch.float32),
    ],
)
def test_transformers_options_of_loading(aia_dir, attribute_dir, photo_files, options, dtype):
    for models in (aia_dir, [aia_dir, attribute_dir]):
        pipe = neighbourcap.pipeline(models, **options)
        assert pipe.model.dtype == dtype
        assert "red" in pipe(photo_files[0], return_neighbours=True, return_words=True)[0]["generated_text"]


def test_a_device_map_never_splits_the_model(model_dir, photo_files):
    pipe = transformers.pipeline("image-to-text", str(model_dir), trust_remote_code=True, device_map="auto")
    assert "red" in pipe(photo_files[0])[0]["generated_text"]
    assert set(pipe.model._no_split_modules) & {type(module).__name__ for module in pipe.model.children()}
    with pytest.raises(NeighbourcapError, match="runs on one device"):
        type(pipe.model).from_pretrained(model_dir, device_map={"image_encoder": "cpu", "language_model": "disk"})
    with pytest.raises(NeighbourcapError, match="either that or `device`"):
        neighbourcap.pipeline(model_dir, device_map="auto", device="cpu")


def test_a_model_goes_to_the_best_device_unless_its_user_placed_it(model_dir, monkeypatch):
    monkeypatch.setattr(devices, "_best_kind", lambda: "meta")  # stands for a GPU

    def load(**options):
        return neighbourcap.AiAForImageCaptioning.from_pretrained(model_dir, **options)

    for model in (model_dir, load(), load().to(torch.float64)):
        assert neighbourcap.pipeline(model).model.device.type == "meta"
    for model in (load().cpu(), load().to("cpu"), load(device_map="cpu"), [load().cpu(), load().cpu()]):
        assert neighbourcap.pipeline(model).model.device.type == "cpu"
    assert neighbourcap.pipeline(model_dir, device="cpu").model.device.type == "cpu"
    assert neighbourcap.pipeline(load().cpu(), device="meta").model.device.type == "meta"


def test_a_loaded_model_does_not_change_with_its_file(model_dir, tmp_path):
    weights = shutil.copytree(model_dir, tmp_path / "copy") / "model.safetensors"
    model = neighbourcap.pipeline(weights.parent).model
    with weights.open("rb+") as file:
        file.write(bytes(weights.stat().st_size))
    torch.testing.assert_close(model.state_dict(), load_file(model_dir / "model.safetensors"), atol=0, rtol=0)
