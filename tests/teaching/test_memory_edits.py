import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import toy_world

import neighbourcap
from neighbourcap import NeighbourcapError, NeighbourMemory, add_to_memory, build_memory, remove_from_memory
from neighbourcap.cli.main import main
from neighbourcap.memory.folder import memory_files
from neighbourcap.photos.extractor import RegionExtractor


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


def test_a_known_photo_gains_captions_with_the_latest_last(model, new_photos, capsys):
    for caption, expected in (("A.", ["A."]), ("B.", ["A.", "B."]), ("A.", ["B.", "A."])):
        command(capsys, "add", model, new_photos / "new0.png", "--caption", caption)
        assert captions_of(model / "memory")["new0.png"] == expected
    assert command(capsys, "add", model, new_photos / "new0.png", "--caption", "C.", "--replace")["entries"] == 41
    assert captions_of(model / "memory")["new0.png"] == ["C."]


@pytest.fixture
def namesakes(new_photos, tmp_path):
    """Three different photos called 02.jpg, the last two in folders of the same name."""
    files = [tmp_path / "trips" / folder / "02.jpg" for folder in ("a", "b", "old/b")]
    for index, file in enumerate(files):
        file.parent.mkdir(parents=True)
        shutil.copy(new_photos / f"new{index}.png", file)
        file.with_suffix(".txt").write_text(f"Trip {index}.")
    return files


def taught(model):
    return {name: texts for name, texts in captions_of(model / "memory").items() if not name.startswith("photo")}


def test_namesakes_enter_one_by_one_and_are_found_again(model, namesakes, capsys, caplog):
    for caption in ("First", "Second"):
        for index, file in enumerate(namesakes):
            command(capsys, "add", model, file, "--caption", f"{caption} {index}.")
    first, second, third = taught(model)
    assert (first, second, third[:7]) == ("02.jpg", "b/02.jpg", "02.jpg#")
    assert list(taught(model).values()) == [[f"First {index}.", f"Second {index}."] for index in range(3)]
    assert "'b/02.jpg'" in caplog.text


@pytest.mark.parametrize("replace", [False, True])
def test_namesakes_enter_together_and_are_found_again(model, namesakes, replace):
    add_to_memory(model, {namesakes[0]: "A.", namesakes[1]: "B."}, replace=replace)
    assert taught(model) == {"a/02.jpg": ["A."], "b/02.jpg": ["B."]}
    add_to_memory(model, {namesakes[1]: "C."})
    add_to_memory(model, namesakes[0].parents[1])
    assert taught(model) == {
        "a/02.jpg": ["A.", "Trip 0."],
        "b/02.jpg": ["B.", "C.", "Trip 1."],
        "old/b/02.jpg": ["Trip 2."],
    }


def test_replace_takes_the_entry_of_the_photo_or_else_of_its_name(model, namesakes, new_photos):
    for file in namesakes[:2]:
        add_to_memory(model, {file: "Old."})
    add_to_memory(model, {namesakes[1]: "Same photo."}, replace=True)
    assert taught(model) == {"02.jpg": ["Old."], "b/02.jpg": ["Same photo."]}
    for index, file in enumerate(namesakes[:2]):
        shutil.copy(new_photos / f"new{index + 5}.png", file)
        add_to_memory(model, {file: f"Retouched {index}."}, replace=True)
    assert taught(model) == {"02.jpg": ["Retouched 0."], "b/02.jpg": ["Retouched 1."]}


def test_captions_beyond_the_limits_are_refused_before_the_backbone_loads(
    model, new_photos, tmp_path, monkeypatch, capsys
):
    photo, many = new_photos / "new0.png", [f"Number {number}." for number in range(1001)]
    add_to_memory(model, {photo: [*many[:999], "x" * 10_000]})
    monkeypatch.setattr(RegionExtractor, "backbone", property(lambda _: pytest.fail("The backbone was loaded.")))
    empty_cache = tmp_path / "cache"
    assert main(["memory", "add", str(model), str(photo), "--caption", "x" * 10_001]) == 2
    assert "new0.png has 10,001 characters. The limit is 10,000" in capsys.readouterr().err
    with pytest.raises(NeighbourcapError, match=r"new0.png would have 1,001 captions"):
        add_to_memory(model, {photo: "One more."}, cache_dir=empty_cache)
    table = datasets.Dataset.from_dict({"image_id": ["new0.png"], "image": [str(photo)], "captions": [many]})
    with pytest.raises(NeighbourcapError, match=r"new0.png would have 1,001 captions"):
        build_memory(table, tmp_path / "built", model, cache_dir=empty_cache)
    assert add_to_memory(model, {photo: many[0]})[40].captions[-1] == many[0]


@contextmanager
def audited(hook):
    hooks = [hook]  # an audit hook can't be removed
    sys.addaudithook(lambda event, arguments: hooks and hooks[0](event, arguments))
    try:
        yield
    finally:
        hooks.clear()


def test_a_late_addition_opens_no_more_files_than_an_early_one(model, tmp_path):
    rng, opened = np.random.default_rng(0), []
    for index in range(18):
        toy_world.draw_photo("red", "snow", rng).save(photo := tmp_path / f"{index}.png")
        opened.append([])
        with audited(lambda event, arguments: event == "open" and opened[-1].append(str(arguments[0]))):
            add_to_memory(model, {photo: "A ball."}, cache_dir=tmp_path / "cache")
    # Without the locks' folder, where taking a lock needs more or fewer calls.
    of_the_cache = [sum(str(tmp_path / "cache") in name and "locks" not in name for name in names) for names in opened]
    assert len(set(of_the_cache[1:])) == 1
    assert not list(tmp_path.glob("cache/*/locks/user-*"))
    assert sum(str(model) in name for name in opened[17]) <= 2 * sum(str(model) in name for name in opened[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_mapped_file_is_linked_renamed_or_deleted_as_windows_would_refuse(model, new_photos, tmp_path, monkeypatch):
    monkeypatch.setenv("NEIGHBOURCAP_SEARCH", "faiss")
    monkeypatch.setattr("neighbourcap.memory.approximate.APPROXIMATE_FROM", 41)
    cache, refused, checked = tmp_path / "cache", [], []

    def as_windows(event, arguments):
        if event in ("os.link", "os.rename", "os.remove"):
            mapped = [
                line.split() for line in Path("/proc/self/maps").read_text().splitlines() if str(tmp_path) in line
            ]
            paths = [Path(path) for path in arguments[:2] if not isinstance(path, int)]
            files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
            checked.extend(files)
            refused.extend(file for file in files if any(int(line[4]) == file.stat().st_ino for line in mapped))

    with audited(as_windows):
        for index, replace in ((0, False), (1, False), (0, True)):
            add_to_memory(model, {new_photos / f"new{index}.png": f"{replace}."}, replace=replace, cache_dir=cache)
        remove_from_memory(model, "photo03.png")
        remove_from_memory(model, "photo04.png", output_dir=tmp_path / "copy")
        reader = NeighbourMemory.load(tmp_path / "copy")
        for _ in range(2):
            reader.save(tmp_path / "saved")
            reader = NeighbourMemory.load(tmp_path / "saved")
        NeighbourMemory.load(tmp_path / "copy").save(tmp_path / "saved")
        assert main(["cache", "prune", "--all", "--cache_dir", str(cache)]) == 0
    assert any(file.name.startswith("segment-") for file in checked)
    assert refused == []


@pytest.mark.parametrize("flag", ["--output_dir", "--cache_dir"])
@pytest.mark.parametrize("below", ["", "new"])
def test_a_folder_that_cant_be_written_is_named(model, new_photos, tmp_path, capsys, flag, below):
    (drive := tmp_path / "drive").mkdir()

    def read_only(event, arguments):  # permissions wouldn't stop root
        creates = event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT)
        if creates and str(arguments[0]).startswith(f"{drive}{os.sep}"):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), arguments[0])

    with audited(read_only):
        assert main(["memory", "add", str(model), str(new_photos), flag, str(drive / below)]) == 2
    assert f"Couldn't write {drive / below}: Read-only file system." in capsys.readouterr().err


@pytest.mark.parametrize("below", ["", "memory"])
def test_a_memory_without_its_manifest_is_called_a_memory(model, capsys, below):
    (model / "memory/manifest.json").unlink()
    assert main(["memory", "info", str(model / below)]) == 2
    assert f"the memory {model / 'memory'}: it has no manifest.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "caption", "message"),
    [
        ("new0.png", " ", "no caption"),
        ("new0.png", [3], "isn't text"),
        ("new0.png", "\udcff", "valid Unicode"),
        ("gone.png", "A ball.", "gone.png"),
        ("new0.txt", "A ball.", "isn't an image"),
    ],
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
