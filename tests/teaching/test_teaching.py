import csv
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import toy_world
from damage import flip_bit
from stand_in_hub import TOKEN, running_hub

import neighbourcap
from neighbourcap import NeighbourcapError, NeighbourMemory, add_name, list_names, remove_name, rename_name
from neighbourcap.apps.teacher import Teacher
from neighbourcap.cli.main import main
from neighbourcap.memory.names.stored import Name

HUB_CLIENT = """
import json, sys
import neighbourcap
neighbourcap.pipeline(sys.argv[1]).push_to_hub("user/unasked")
neighbourcap.pipeline(sys.argv[1]).push_to_hub("user/named", with_taught=True, with_file_names=True)
print(json.dumps([neighbourcap.pipeline("user/named")(sys.argv[2]), neighbourcap.list_names("user/named")]))
neighbourcap.remove_name(sys.argv[1], "Rex")
neighbourcap.pipeline(sys.argv[1]).push_to_hub("user/named", with_taught=True, with_file_names=True)
"""


@pytest.fixture
def shots(tmp_path):
    """New photos of a ball on snow."""

    def draw(colour, count=3):
        files, rng = [tmp_path / f"{colour}{index}.png" for index in range(count)], np.random.default_rng(7)
        for file in files:
            toy_world.draw_photo(colour, "snow", rng).save(file)
        return files

    return draw


@pytest.fixture
def rex(model, shots):
    """The model's red ball is called Rex. This is a photo of it that wasn't taught."""
    *taught, other = shots("red", 4)
    add_name(model, "Rex", taught)
    return other


def caption(pipe, photo, **options):
    return pipe(photo, **options)[0]["generated_text"]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".edit.lock"}


def test_the_commands_teach_show_and_remove_a_name(model_dir, shots, tmp_path, capsys):
    (*taught, other), (blue,), memory, name = shots("red", 4), shots("blue", 1), tmp_path / "new/memory", "=Шарик"

    def run(*words):
        assert main([*map(str, words), "--memory", str(memory)]) == 0
        return capsys.readouterr().out

    added = json.loads(run("names", "add", name, *taught, "--model", model_dir))
    assert added == {"name": name, "kind": "ball", "also_called": [], "photos": [f.name for f in taught], "not": []}
    assert json.loads(run("names", "list")) == [added]
    assert json.loads((memory / "manifest.json").read_text())["format_version"] == 3

    for output in ("rows.csv", "rows.jsonl"):
        printed = run("caption", other, blue, "--model", model_dir, "--output", tmp_path / output)
        assert [name in line for line in printed.splitlines()] == [True, False]
    with (tmp_path / "rows.csv").open(encoding="utf-8", newline="") as stream:
        assert [row["names"] for row in csv.DictReader(stream)] == [f"'{name}", ""]
    (found,) = json.loads((tmp_path / "rows.jsonl").read_text("utf-8").splitlines()[0])["names"]
    assert (found["name"], found["kind"]) == (name, "ball")
    assert found["photo"] in added["photos"]

    assert json.loads(run("names", "add", name, "--not", other, "--model", model_dir))["not"] == [other.name]
    assert name not in run("caption", other, "--model", model_dir)
    run("names", "remove", name)
    assert contents(memory) == contents(model_dir / "memory")


def test_the_name_takes_its_kinds_place_in_a_fresh_caption(model, rex):
    pipe = neighbourcap.pipeline(model)
    assert caption(pipe, rex, use_names=False) == "A red ball on snow."
    assert caption(pipe, rex) == caption(pipe, rex, neighbour_words=False, consensus=False) == "Rex on snow."
    assert caption(neighbourcap.pipeline([model, model]), rex) == "Rex on snow."
    assert caption(neighbourcap.pipeline(model, backbone_precision="int8"), rex) == "Rex on snow."
    assert caption(pipe, rex, text="A red") == caption(pipe, rex, banned_words="rex") == "A red ball on snow."


def test_a_name_that_would_overrun_the_limit_stays_out(model, shots):
    add_name(model, name := "Sir Reginald the Third of Snowdon", photos := shots("red"))
    pipe = neighbourcap.pipeline(model)
    assert name in caption(pipe, photos[0])
    assert len(caption(pipe, photos[0], max_characters=30)) <= 30


def test_a_given_kind_lasts_and_a_thing_that_the_caption_omits_is_still_reported(model, stranger):
    add_name(model, "Stripes", stranger[0], kind="Flag")
    assert add_name(model, "STRIPES", stranger[1]) | {"also_called": []} == {
        "name": "Stripes",
        "kind": "Flag",
        "also_called": [],
        "not": [],
        "photos": ["stranger0.png", "stranger1.png"],
    }
    (result,) = neighbourcap.pipeline(model)(stranger[2], return_names=True, text="A red ball")
    assert "Stripes" not in result["generated_text"]
    assert [found["name"] for found in result["names"]] == ["Stripes"]


def test_no_writer_sees_a_name(model, rex, shots):
    neighbourcap.add_to_memory(model, {rex: "Rex in winter."} | dict.fromkeys(shots("red"), "Rex on snow."))
    pipe = neighbourcap.pipeline(model)
    (result,) = pipe(rex, return_changes=True, return_neighbours=True)
    assert (result["draft"], result["generated_text"]) == ("A ball in winter.", "Rex in winter.")
    assert result["neighbours"][0]["captions"] == ["Rex in winter."]
    (reading,) = pipe.reader.read([pipe.preprocess(rex)], pipe.settings())
    assert "Rex" not in str([entry.captions for entry in reading.neighbours.entries])
    assert caption(pipe, rex, use_names=False) == "A ball in winter."


def test_a_taught_caption_stays_as_typed(model, rex):
    neighbourcap.add_to_memory(model, {rex: "A red ball in winter."})
    (result,) = neighbourcap.pipeline(model)(rex, return_names=True)
    assert (result["generated_text"], result["names"][0]["name"]) == ("A red ball in winter.", "Rex")


def test_a_saved_caption_teaches_its_name_and_follows_it(model, rex):
    neighbourcap.add_to_memory(model, {rex: "rex in winter."})
    assert [(name["name"], name["photos"][3:]) for name in list_names(model)] == [("Rex", [rex.name])]
    assert main(["names", "rename", "REX", "Max", "--memory", str(model)]) == 0
    assert caption(neighbourcap.pipeline(model), rex) == "Max in winter."
    neighbourcap.add_to_memory(model, {rex: "Max's ball in winter."})
    assert len(list_names(model)[0]["photos"]) == 3
    remove_name(model, "Max")
    assert caption(neighbourcap.pipeline(model), rex) == "A ball's ball in winter."


def test_not_rex_reaches_the_photos_own_correction(model, rex):
    neighbourcap.add_to_memory(model, {rex: "Rex in winter."})
    add_name(model, "Rex", not_photos=rex)
    assert caption(neighbourcap.pipeline(model), rex) == "A ball in winter."


def test_a_teacher_can_take_back_a_correction_and_a_removal(model, rex):
    teacher = Teacher(neighbourcap.pipeline(model), model / "memory")
    teacher.teach(rex, "A ball in winter.")
    (key,) = teacher.corrections()
    for step, count in ((lambda: teacher.teach(rex, "Rex!"), 4), (lambda: teacher.forget(key), 3)):
        step()
        assert len(list_names(model)[0]["photos"]) == count
    teacher.teach(None, "Rex!", key)
    (name,) = teacher.pipe.reader.memory.names
    assert name.photos[-1].entry == key
    for old, new, expected in ((name, None, "A ball!"), (None, name, "Rex!")):
        teacher.swap_name(old, new)
        assert teacher.corrections() == {key: expected}


def test_a_photo_that_was_rex_becomes_max(model, rex):
    add_name(model, "Rex", rex)
    add_name(model, "Max", rex)
    assert [rex.name in name["photos"] for name in list_names(model)] == [False, True]
    assert caption(neighbourcap.pipeline(model), rex) == "Max on snow."
    with pytest.raises(NeighbourcapError, match="taught name already"):
        rename_name(model, "Max", "rex")


def test_the_latest_word_on_a_photo_holds_after_a_reload(model, rex):
    pipe = neighbourcap.pipeline(model)
    for given, expected in (({"not_photos": rex}, "A red ball on snow."), ({"photos": rex}, "Rex on snow.")):
        add_name(model, "Rex", **given, model=pipe)
        assert pipe.reload_memory()
        assert caption(pipe, rex) == expected


def test_a_memory_without_entries_holds_names(model, rex, shots):
    neighbourcap.remove_from_memory(model, NeighbourMemory.load(model / "memory").image_ids)
    assert caption(neighbourcap.pipeline(model), rex) == "Rex on snow."


def test_bad_input_is_refused_and_changes_nothing(model, rex, stranger, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("no photo")
    (tmp_path / "nothing").mkdir()
    pipe, before = neighbourcap.pipeline(model), contents(model / "memory")
    for name, photos, options, message in [
        (" \u200b", rex, {}, "name is empty"),
        ("a\nb", rex, {}, "line break"),
        ("\udc80", rex, {}, "broken Unicode"),
        ("x" * 101, rex, {}, "limit is 100"),
        (None, rex, {}, "must be text"),
        ("Max", rex, {"kind": ""}, "kind is empty"),
        ("Max", [], {"not_photos": rex}, "at least one photo"),
        ("Max", [rex] * 51, {}, "limit is 50"),
        ("Max", [rex, broken], {}, "broken.jpg"),
        ("Max", rex, {"not_photos": tmp_path / "missing.jpg"}, "missing.jpg"),
        ("Max", tmp_path / "nothing", {}, "no photos"),
        ("Max", rex, {"not_photos": rex}, "both as Max and as not Max"),
        ("Max", [rex, toy_world.draw_photo("blue", "coal", np.random.default_rng(0))], {}, "different things"),
    ]:
        for folder in (model, tmp_path / "new"):
            with pytest.raises(NeighbourcapError, match=message):
                add_name(folder, name, photos, **options, model=pipe)
    with pytest.raises(NeighbourcapError, match="without a photo"):
        add_name(model, "Rex", not_photos=[rex.with_stem(f"red{index}") for index in range(3)])
    with pytest.raises(NeighbourcapError, match=r"Did you mean 'Rex'.*Nothing was removed"):
        remove_name(model, "Rexx")
    for folder, message in ((tmp_path, "neither a memory"), ("starter", "installed package")):
        with pytest.raises(NeighbourcapError, match=message):
            add_name(folder, "Max", rex, model=pipe)
    with pytest.raises(NeighbourcapError, match="--model"):
        add_name(model / "memory", "Max", rex)
    assert contents(model / "memory") == before
    assert not (tmp_path / "new").exists()


def test_an_edit_that_fails_halfway_leaves_the_earlier_names(model, rex, stranger, monkeypatch):
    write = Name.write

    def write_and_fail(self, folder):
        write(self, folder)
        if self.text == "Stripes":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Name, "write", write_and_fail)
        with pytest.raises(KeyboardInterrupt):
            add_name(model, "Stripes", stranger)
    assert [name["name"] for name in list_names(model)] == ["Rex"]
    remove_name(model, "rex")
    assert not list((model / "memory").glob("*.name.*"))


def test_names_taught_at_once_into_a_new_folder_are_all_kept(model_dir, shots, tmp_path):
    pipe, photos = neighbourcap.pipeline(model_dir), {colour: shots(colour) for colour in toy_world.COLOURS}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda colour: add_name(tmp_path / "memory", colour, photos[colour], model=pipe), photos))
    assert {name["name"] for name in list_names(tmp_path / "memory")} == set(photos)


def test_a_damaged_or_missing_name_is_refused_by_its_file(model, rex):
    (file,) = (model / "memory").glob("*.name.*")
    for damage in (flip_bit, os.remove):
        damage(file)
        with pytest.raises(NeighbourcapError, match=file.name):
            list_names(model)


def test_names_travel_through_edits_saving_and_an_export(model, rex, tmp_path):
    neighbourcap.remove_from_memory(model, "photo00.png", output_dir=tmp_path / "edited")
    neighbourcap.pipeline(model).save_pretrained(tmp_path / "saved")
    assert neighbourcap.export_memory(model, tmp_path / "export")["names"] == 1
    neighbourcap.build_memory(tmp_path / "export", tmp_path / "built", model)
    remove_name(added := shutil.copytree(model / "memory", tmp_path / "added"), "Rex")
    neighbourcap.add_to_memory(added, tmp_path / "export")
    for place in ("edited", "saved", "built", "added"):
        assert caption(neighbourcap.pipeline(model, memory=tmp_path / place), rex) == "Rex on snow."


def test_names_go_to_the_hub_if_asked_and_a_removed_one_leaves_it(model, rex, tmp_path):
    listed = list_names(model)
    with running_hub() as hub:
        environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": TOKEN}
        environment |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
        environment |= {"NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", HUB_CLIENT, model, rex]
        client = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    assert json.loads(client.stdout) == [[{"generated_text": "Rex on snow."}], listed]
    for repo in ("user/named", "user/unasked"):
        assert "memory/manifest.json" in hub.repos[repo]
        assert not [file for file in hub.repos[repo] if ".name." in file]
