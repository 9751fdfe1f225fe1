import json
import shutil
from functools import partial

import pytest
import torch
import transformers
from other_models import WORDS, write_model
from PIL import Image

import neighbourcap
from neighbourcap.captioning.writers import local_loading
from neighbourcap.cli.main import main
from neighbourcap.errors import SettingError

pytestmark = pytest.mark.usefixtures("toy_reader")


@pytest.fixture(scope="session")
def tiny(shared):
    return lambda kind: shared(f"tiny-{kind}", partial(write_model, kind))


def texts(results):
    return [result["generated_text"] for (result,) in results]


@pytest.mark.parametrize("kind", ["qwen", "gemma", "blip"])
def test_any_architecture_captions_a_batch_as_it_does_single_photos(tiny, kind, photo_files):
    photos = [Image.open(file).resize((60 + 50 * at, 60)) for at, file in enumerate(photo_files[:4])]
    pipe = neighbourcap.pipeline(tiny(kind), dtype="float32", max_new_tokens=6)
    captions = texts(pipe(photos))
    assert captions == texts(pipe(photos, batch_size=1))
    assert len(set(captions)) > 1
    assert all(caption.endswith(".") and set(caption[:-1].lower().split()) <= set(WORDS) for caption in captions)


def test_the_prompt_reaches_the_model_and_one_without_a_template_refuses_presets(tiny, photo_files):
    pipe = neighbourcap.pipeline(tiny("qwen"), max_new_tokens=6)
    assert texts(pipe(photo_files[:4], prompt="kola mino")) != texts(pipe(photo_files[:4], prompt="zovi rusu"))
    with pytest.raises(SettingError, match="doesn't take `consensus`"):
        pipe(photo_files[0], consensus=True)
    with pytest.raises(SettingError, match="no chat template"):
        neighbourcap.pipeline(tiny("blip"), prompt="alt")


def test_a_renewal_loads_no_model_and_the_mark_names_it(tiny, album, model, monkeypatch):
    flags = ["--model", str(tiny("gemma")), "--prompt", "kola mino", "--sidecar", "txt"]
    assert main(["caption", str(album), *flags]) == 0
    first = (album / "1.txt").read_text()
    assert json.loads((album / ".neighbourcap/1.txt.json").read_text())["writer"] == tiny("gemma").name
    neighbourcap.add_to_memory(model, {album / "0.jpg": "My own words"})
    monkeypatch.setattr(local_loading.LocalModel, "load", None)
    assert main(["caption", str(album), "--renew", "--memory", str(model)]) == 0
    assert [(album / f"{at}.txt").read_text().strip() for at in (0, 1)] == ["My own words", first.strip()]


def test_a_full_gpu_gets_smaller_batches(tiny, photo_files, monkeypatch):
    pipe = neighbourcap.pipeline(tiny("gemma"), dtype="float32", max_new_tokens=4)
    expected, generate = texts(pipe(photo_files[:5])), pipe.model.generate

    def cramped(**inputs):
        if len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError
        return generate(**inputs)

    monkeypatch.setattr(pipe.model, "generate", cramped)
    assert texts(pipe(photo_files[:5])) == expected


def with_own_code(folder, witness):
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "their_own"}
    config["auto_map"] = {"AutoConfig": "theirs.Config", "AutoModelForImageTextToText": "theirs.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "theirs.py").write_text(f"""import transformers as tf
open({str(witness)!r}, "w").close()
class Config(tf.BlipConfig):
    model_type = "their_own"
class Model(tf.BlipForConditionalGeneration):
    config_class = Config
""")


def too_large(folder, _):
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["vocab_size"] = 10**12
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder, _: transformers.GPT2Config().save_pretrained(folder), "can't caption photos"),
        (lambda folder, _: (folder / "model.safetensors").write_bytes(b"half"), "Couldn't load"),
        (too_large, "GB of memory"),
        (with_own_code, "--trust_remote_code"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_a_file_is_touched(tiny, album, tmp_path, capsys, spoil, cause):
    spoil(folder := shutil.copytree(tiny("blip"), tmp_path / "spoilt"), tmp_path / "ran")
    flags = ["--model", str(folder), "--sidecar", "txt", "--output", str(album / "all.csv")]
    assert main(["caption", str(album), *flags]) == 2
    assert cause in capsys.readouterr().err
    assert {file.suffix for file in album.iterdir()} == {".jpg"}
    assert not (tmp_path / "ran").exists()


def test_only_the_user_can_allow_a_models_own_code(tiny, album, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    with_own_code(folder := shutil.copytree(tiny("blip"), tmp_path / "theirs"), ran := tmp_path / "ran")
    flags = {"model": [str(folder)], "trust_remote_code": True, "model_kwargs": {"trust_remote_code": True}}
    (album / ".neighbourcap").mkdir()
    (record := album / ".neighbourcap/runs.json").write_text(
        json.dumps({"format_version": 1, "places": {"txt": flags}})
    )
    assert main(["caption", str(album), "--renew"]) == 2
    assert not ran.exists()
    record.unlink()
    assert main(["caption", str(album), "--sidecar", "txt", "--model", str(folder), "--trust_remote_code"]) == 0
    assert ran.exists()
    assert "trust" not in record.read_text().replace(str(tmp_path), "")


def test_evaluate_and_explain_take_it(tiny, toy_dir, album, tmp_path, capsys):
    flags = ["--model", str(tiny("blip"))]
    assert main(["evaluate", str(toy_dir), *flags, "--metrics", "cider", "--output", str(tmp_path / "all.json")]) == 0
    captions = [row["caption"] for row in json.loads((tmp_path / "all.json").read_text())]
    assert json.loads(capsys.readouterr().out)["images"] == len(captions)
    assert {caption.split()[0].lower().rstrip(".") for caption in captions if caption} & set(WORDS)
    assert main(["caption", str(album / "0.jpg"), *flags]) == 0
    caption = capsys.readouterr().out.split("\t")[1].strip()
    assert main(["explain", str(album / "0.jpg"), *flags, "--output", str(tmp_path / "page.html")]) == 0
    assert caption in (tmp_path / "page.html").read_text()
