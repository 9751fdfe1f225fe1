"""Captions without photos in a memory."""

import json
import shutil

import numpy as np
import pytest
import torch
import toy_world

import neighbourcap
from neighbourcap import NeighbourcapError
from neighbourcap.cli.main import main
from neighbourcap.data.text import bridge, word_vectors
from neighbourcap.photos.text_tower import TextTower


@pytest.fixture(scope="module")
def mixed(reader_dir, orbs, tmp_path_factory):
    return neighbourcap.add_to_memory(reader_dir, text=orbs, output_dir=tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="module")
def text_alone(mixed, tmp_path_factory):
    return neighbourcap.remove_from_memory(mixed, mixed.photos.image_ids, output_dir=tmp_path_factory.mktemp("alone"))


def test_a_photo_finds_the_captions_that_describe_it(reader_dir, toy_data, tmp_path):
    expected = [f"{colour} ball, {ground}" for colour in toy_world.COLOURS for ground in toy_world.GROUNDS]
    memory = neighbourcap.add_to_memory(reader_dir, text=expected, output_dir=tmp_path)
    rows = neighbourcap.attach_neighbours(
        toy_data["test"], neighbourcap.remove_from_memory(memory, memory.photos.image_ids), 1
    )
    assert [nearest[0][0] for nearest in rows["neighbour_captions"]] == expected
    assert rows["neighbour_has_photo"][:] == [[False]] * 8


def test_the_refiner_the_search_and_the_evidence_use_them(reader_dir, text_alone, mixed, photo_files, tmp_path):
    pipe = neighbourcap.pipeline(reader_dir, memory=text_alone)
    inputs = pipe.processor(photo_files[0], text="A red")
    (found,) = pipe.model.encode(pixel_values=inputs.pixel_values).retrieved()
    assert found.same_photo is None
    assert not torch.allclose(pipe.model(**inputs).logits, pipe.model(**inputs, neighbours=[]).logits, atol=1e-3)

    (result,) = pipe(np.repeat(text_alone[0].key[None], 5, axis=0), return_neighbours=True)
    assert "orb" in result["generated_text"]
    assert result["copied_words"]["orb"] == text_alone[0].image_id
    pipe.model.memory = mixed
    marks = {each["has_photo"] for (r,) in pipe(photo_files, return_neighbours=True) for each in r["neighbours"]}
    assert marks == {True, False}
    neighbourcap.explain(pipe, photo_files, tmp_path / "page.html")
    assert "Captions without a photo" in (tmp_path / "page.html").read_text("utf-8")


def test_they_do_not_make_photos_look_unfamiliar(reader_dir, photo_files, tmp_path):
    def familiarity(memory):
        results = neighbourcap.pipeline(reader_dir, memory=memory)(photo_files, return_neighbours=True)
        return np.mean([result["familiarity"] for (result,) in results])

    alike = [f"A red orb on snow{'!' * marks}" for marks in range(400)]
    crowded = neighbourcap.add_to_memory(reader_dir, text=[[text, "red orb"] for text in alike], output_dir=tmp_path)
    assert familiarity(crowded) == pytest.approx(familiarity(reader_dir), abs=0.15)


def test_the_commands_add_text_once_and_export_and_remove_it(reader_dir, toy_dir, orbs, tmp_path, capsys):
    def run(*words):
        assert main(["memory", *map(str, words)]) == 0
        return json.loads(capsys.readouterr().out)

    info = run("build", toy_dir, "--text", orbs, "--model", reader_dir, "--output_dir", tmp_path / "memory")
    assert (info["entries"], info["entries_without_photo"]) == (48, 8)
    assert run("add", tmp_path / "memory", "--text", orbs) == info
    (tmp_path / "more.txt").write_text("Красный шар.\n", encoding="utf-8")
    assert run("add", tmp_path / "memory", "--text", tmp_path / "more.txt")["entries_without_photo"] == 9
    assert sum(file.stat().st_size for file in tmp_path.glob("memory/*regions.npy")) < 41 * 5 * 16 * 2 + 3 * 128

    assert run("export", tmp_path / "memory", "--output_dir", tmp_path / "export") == {"entries": 49, "photos": 40}
    export = ["--text", tmp_path / "export/text.jsonl", "--strict", "--output_dir", tmp_path / "again"]
    assert run("build", tmp_path / "export", "--model", reader_dir, *export)["entries"] == 49
    ids = run("info", tmp_path / "memory", "--ids")["ids"]
    assert set(neighbourcap.NeighbourMemory.load(tmp_path / "again").image_ids) == set(ids)
    info = run("remove", tmp_path / "memory", *(name for name in ids if name.startswith("text-")))
    assert info["entries"] == 40


def test_single_additions_of_both_kinds_are_merged(reader_dir, photo_files, tmp_path):
    folder = shutil.copytree(reader_dir / "memory", tmp_path / "memory")
    for number, photo in enumerate(photo_files):
        neighbourcap.add_to_memory(folder, {photo: "A ball."})
        memory = neighbourcap.add_to_memory(folder, text=[f"A red orb {number}."])
    assert sorted(map(len, memory.segments)) == [8, 8, 40]
    assert sum(entry.has_photo for entry in memory) == 48


def test_a_stopped_addition_goes_on_where_it_was(reader_dir, orbs, mixed, tmp_path, monkeypatch):
    read, embed = [], TextTower.embed

    def stopping(tower, texts):
        if len(read) == 8 and not (tmp_path / "go").exists():
            raise KeyboardInterrupt
        read.extend(texts)
        return embed(tower, texts)

    monkeypatch.setattr(word_vectors, "_SHARD_WORDS", 4)
    monkeypatch.setattr(TextTower, "embed", stopping)
    folder = shutil.copytree(reader_dir / "memory", tmp_path / "memory")
    command = ["memory", "add", str(folder), "--text", str(orbs), "--cache_dir", str(tmp_path / "cache")]
    assert main(command) == 130
    assert len(neighbourcap.NeighbourMemory.load(folder)) == 40
    (tmp_path / "go").touch()
    assert main(command) == 0
    assert len(read) == len(set(read)) > 8
    keys = [[entry.key for entry in memory] for memory in (neighbourcap.NeighbourMemory.load(folder), mixed)]
    np.testing.assert_allclose(*keys, atol=1e-3)


def test_what_cannot_work_is_refused_and_changes_nothing(model, reader_dir, text_alone, toy_data, orbs, tmp_path):
    before = sorted((model / "memory").glob("[!.]*"))
    for memory, text, message in (
        (model, orbs, "no text tower in .*backbone"),
        (model, tmp_path / "nowhere.txt", "nowhere.txt isn't a file"),
        (model, None, "Name the photos to add"),
        (text_alone, ["A blue orb."], "comparing captioned photos, and there are 0"),
    ):
        with pytest.raises(NeighbourcapError, match=message):
            neighbourcap.add_to_memory(memory, text=text)
    assert sorted((model / "memory").glob("[!.]*")) == before
    with pytest.raises(NeighbourcapError, match="l2 metric"):
        neighbourcap.build_memory(toy_data, tmp_path / "l2", reader_dir, text=orbs, metric="l2")
    with pytest.raises(NeighbourcapError, match="holds a word"):
        neighbourcap.add_to_memory(reader_dir, text=["..."], output_dir=tmp_path / "marks")


def test_the_errors_of_the_map_are_those_of_photos_that_it_did_not_see():
    torch.manual_seed(0)
    sums, targets = torch.randn(12, 5), torch.randn(12, 7)
    without_first = bridge._fit(sums[1:], targets[1:])[0]
    torch.testing.assert_close(bridge._fit(sums, targets)[1][0], targets[0] - sums[0] @ without_first)


def test_words_that_no_photo_shows_keep_the_direction_that_the_towers_give_them():
    seen = torch.eye(6)[:3].repeat(5, 1)
    torch.testing.assert_close(bridge._fit(seen, 0.5 * seen)[0], 0.5 * torch.eye(6))
