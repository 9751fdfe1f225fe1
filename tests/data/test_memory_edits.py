import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
import toy_world

import neighbourcap
from neighbourcap import NeighbourcapError, NeighbourMemory, add_to_memory, build_memory, remove_from_memory
from neighbourcap.cli.main import main
from neighbourcap.memory.folder import memory_files


@pytest.fixture
def model(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "model")


@pytest.fixture
def new_photos(tmp_path):
    """Twelve photos with a caption beside each, and no splits."""
    folder, rng = tmp_path / "new", np.random.default_rng(5)
    folder.mkdir()
    for index in range(12):
        toy_world.draw_photo("red", "snow", rng).save(folder / f"new{index}.png")
        (folder / f"new{index}.txt").write_text(f"Secret number {index}.")
    return folder


def command(capsys, *words):
    assert main(["memory", *map(str, words)]) == 0
    return json.loads(capsys.readouterr().out)


def captions_of(folder):
    return {entry.image_id: entry.captions for entry in NeighbourMemory.load(folder)}


def test_build_takes_the_training_split_or_all_of_data_that_has_none(model, toy_dir, new_photos, tmp_path, capsys):
    for name, data, flags, entries in (
        ("a", toy_dir, [], 40),
        ("b", toy_dir, ["--split", "all"], 56),
        ("c", new_photos, [], 12),
    ):
        assert (
            command(capsys, "build", data, "--model", model, "--output_dir", tmp_path / name, *flags)["entries"]
            == entries
        )
    assert NeighbourMemory.load(tmp_path / "a").fingerprint == NeighbourMemory.load(model / "memory").fingerprint
    with pytest.raises(NeighbourcapError, match="holds a memory already"):
        build_memory(new_photos, tmp_path / "a", model)
    with pytest.raises(NeighbourcapError, match="isn't an empty folder"):
        build_memory(new_photos, new_photos, model)


def test_adding_rewrites_nothing_large_and_repeating_it_changes_nothing(model, new_photos, capsys):
    before = {file: file.stat().st_mtime_ns for file in (model / "memory").glob("segment-*")}
    assert command(capsys, "add", model, new_photos)["entries"] == 52
    assert {file: file.stat().st_mtime_ns for file in before} == before
    fingerprint = NeighbourMemory.load(model / "memory").fingerprint
    assert add_to_memory(model / "memory", new_photos).fingerprint == fingerprint
    assert command(capsys, "info", model, "--ids")["ids"][-1] == "new9.png"


def test_a_known_id_gains_captions_or_needs_replace(model, new_photos, tmp_path, capsys):
    photo = new_photos / "new0.png"
    command(capsys, "add", model, photo, "--caption", "First.")
    command(capsys, "add", model, photo, "--caption", "Second.")
    assert captions_of(model / "memory")["new0.png"] == ["First.", "Second."]
    namesake = shutil.copy(new_photos / "new1.png", tmp_path / "new0.png")
    with pytest.raises(NeighbourcapError, match=r"another photo.*new0.png.*--replace"):
        add_to_memory(model, {namesake: "Third.", new_photos / "new2.png": "Fourth."})
    assert len(captions_of(model / "memory")) == 41
    assert command(capsys, "add", model, namesake, "--caption", "Third.", "--replace")["entries"] == 41
    assert captions_of(model / "memory")["new0.png"] == ["Third."]


@pytest.mark.parametrize(
    ("name", "caption", "message"),
    [("new0.png", " ", "no caption"), ("gone.png", "A ball.", "gone.png"), ("new0.txt", "A ball.", "isn't an image")],
)
def test_a_bad_photo_or_caption_is_named(model, new_photos, name, caption, message):
    with pytest.raises(NeighbourcapError, match=message):
        add_to_memory(model, {new_photos / name: caption})


def test_a_removed_entry_is_gone_from_the_files_and_a_reader_goes_on(model, new_photos, capsys):
    reader = add_to_memory(model, new_photos)
    doomed = NeighbourMemory.load(model / "memory")[43]
    with pytest.raises(NeighbourcapError, match=r"'new99.png'.*Nothing was removed"):
        remove_from_memory(model, [doomed.image_id, "new99.png"])
    assert command(capsys, "remove", model, doomed.image_id)["entries"] == 51
    for file in (model / "memory").iterdir():
        content = str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()
        for trace in (
            doomed.image_id.encode(),
            doomed.captions[0].encode(),
            doomed.key.tobytes(),
            doomed.regions.tobytes(),
        ):
            assert trace not in content
    assert reader[43].captions == doomed.captions
    assert reader.search(doomed.key[None], 1)[0].tolist() == [[43]]
    emptied = remove_from_memory(model, list(captions_of(model / "memory")))
    assert len(emptied) == 0
    assert neighbourcap.pipeline(model)(new_photos / "new0.png", return_neighbours=True)[0]["generated_text"]


def test_edits_at_once_all_count_and_leave_few_segments(model, new_photos):
    def edit(index):
        add_to_memory(model, {new_photos / f"new{index}.png": "A ball."})
        remove_from_memory(model, f"photo{index:02}.png")
        return len(NeighbourMemory.load(model / "memory"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(edit, range(12))) <= set(range(40, 45))
    memory = NeighbourMemory.load(model / "memory")
    assert {*memory.image_ids} == {f"new{n}.png" for n in range(12)} | {f"photo{n}.png" for n in range(12, 40)}
    assert len(memory.segments) <= 4


KILLED_AT_EVERY_STEP = """
import os, shutil, sys
from neighbourcap import add_to_memory

def die_at(step):
    def hook(event, arguments):
        nonlocal step
        if event in ("os.rename", "os.remove") and "killed" in str(arguments[0]) and (step := step - 1) < 0:
            os._exit(9)
    sys.addaudithook(hook)

model, photo, folder = sys.argv[1:]
add_to_memory(model, {photo: "Old."})
for step in range(100):
    copy = shutil.copytree(model, f"{folder}/killed{step}")
    if not os.fork():
        die_at(step)
        add_to_memory(copy, {photo: "New."}, replace=True)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_kill_at_any_step_leaves_a_whole_memory(model, new_photos, tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_AT_EVERY_STEP, model, new_photos / "new0.png", tmp_path], check=True)
    outcomes = []
    for folder in tmp_path.glob("killed*/memory"):
        captions = captions_of(folder)
        assert len(captions) == 41
        outcomes.append(captions["new0.png"][0])
        remove_from_memory(folder, "new0.png")
        assert {file.name for file in folder.iterdir()} == {"manifest.json", ".edit.lock", *memory_files(folder)}
    assert outcomes.count("Old.") >= 4
    assert outcomes.count("New.") >= 4


def test_a_cached_or_packaged_memory_is_edited_through_a_copy(model, new_photos, tmp_path, monkeypatch):
    cached = shutil.copytree(model, tmp_path / "hub/models--user--name/snapshots/abc")
    monkeypatch.setattr("neighbourcap.memory.folder._PACKAGE", model)
    for place, reason in ((cached, "Hub's cache"), (model, "installed package")):
        with pytest.raises(NeighbourcapError, match=f"{reason}.*--output_dir"):
            add_to_memory(place, new_photos)
        assert len(add_to_memory(place, new_photos, output_dir=tmp_path / reason)) == 52
        assert len(remove_from_memory(tmp_path / reason, "photo00.png")) == 51
        assert len(NeighbourMemory.load(place / "memory")) == 40


def test_an_export_reads_back_as_a_data_set(model, new_photos, tmp_path, capsys):
    memory = build_memory(new_photos, tmp_path / "memory", model)
    assert command(capsys, "export", memory.folder, "--output_dir", tmp_path / "a") == {"entries": 12, "photos": 12}
    assert build_memory(tmp_path / "a", tmp_path / "again", model).fingerprint == memory.fingerprint

    moved = new_photos.rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "a")
    assert neighbourcap.export_memory(memory, tmp_path / "b")["photos"] == 0
    splits = neighbourcap.load_captions(tmp_path / "b", features=tmp_path / "b/regions")
    assert {row["image_id"]: row["captions"] for split in splits.values() for row in split} == captions_of(
        memory.folder
    )
    assert neighbourcap.export_memory(memory, tmp_path / "c", image_dir=moved)["photos"] == 12
