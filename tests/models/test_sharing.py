"""What a saved copy holds of its user. `with_taught=False` is how an upload saves it."""

import json
import shutil
from pathlib import Path

import datasets
import pytest

import neighbourcap
from neighbourcap import NeighbourcapError, NeighbourMemory
from neighbourcap.apps.teacher import Teacher
from neighbourcap.memory.memory import Identity

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def taught(model, stranger, tmp_path):
    (folder := tmp_path / "Secret holiday").mkdir()
    files = [Path(shutil.copy(file, folder / f"secret{at}.png")) for at, file in enumerate(stranger)]
    rows = {"image_id": ["Secret holiday/secret0.png"], "image": [str(files[0])], "captions": [["A quokka."]]}
    neighbourcap.add_to_memory(model, datasets.Dataset.from_dict(rows | {"group": ["secret trip"]}))
    pipe = neighbourcap.pipeline(model)
    Teacher(pipe, model / "memory").teach(files[1], "A corrected quokka.")
    neighbourcap.add_name(model, "Quincy", files[2:], model=pipe, kind="ball")
    pipe.reload_memory()
    return pipe, files


def told_by(memory):
    return str([(each.image_id, each.group, each.captions) for each in memory] + [n.info() for n in memory.names])


def as_an_earlier_release_wrote_it(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    kept = {key: value for key, value in manifest.items() if key not in ("taught_segments", "notes_teaching")}
    (folder / "manifest.json").write_text(json.dumps(kept))


def test_a_copy_knows_all_that_was_taught_and_no_file_name(taught, model, tmp_path):
    pipe, files = taught
    pipe.save_pretrained(tmp_path / "copy")
    copy = neighbourcap.pipeline(tmp_path / "copy")
    assert copy(files) == pipe(files)
    told = told_by(memory := copy.model.memory).lower()
    assert ("secret" in told, ".png" in told, "quincy" in told, len(set(memory.image_ids))) == (False, False, True, 42)
    assert list(Teacher(copy, memory.folder).corrections().values()) == ["A corrected quokka."]
    rows, _ = memory.search(memory[0].key[None], 42, [Identity(group="secret trip")])
    assert "A quokka." not in [memory[row].captions[0] for row in rows[0].tolist() if row >= 0]
    assert len(neighbourcap.add_to_memory(memory, {files[0]: "Again."})) == 42
    pipe.save_pretrained(model)
    pipe.save_pretrained(tmp_path / "named", with_file_names=True)
    for folder in (model, tmp_path / "named"):
        assert told_by(NeighbourMemory.load(folder / "memory")) == told_by(pipe.model.memory)


def test_what_is_taught_stays_known_through_edits_and_copies(taught, model_dir, tmp_path):
    pipe, _ = taught
    trained = NeighbourMemory.load(model_dir / "memory")
    pipe.model.memory = neighbourcap.remove_from_memory(pipe.model.memory, trained.image_ids[0])
    pipe.save_pretrained(tmp_path / "copy")
    neighbourcap.pipeline(tmp_path / "copy").save_pretrained(tmp_path / "upload", with_taught=False)
    uploaded = NeighbourMemory.load(tmp_path / "upload/memory")
    assert ([each.captions for each in uploaded], uploaded.names) == ([each.captions for each in trained][1:], [])
    assert len(list((tmp_path / "upload/memory").glob("segment-*"))) == 3


def test_an_earlier_releases_memory_is_uploaded_only_as_far_as_it_is_known_to_be_trained(taught, model, tmp_path):
    as_an_earlier_release_wrote_it(model / "memory")
    with pytest.raises(NeighbourcapError, match="--with_taught"):
        neighbourcap.pipeline(model).push_to_hub("user/name", dry_run=True)
    assert neighbourcap.pipeline(model).push_to_hub("user/name", dry_run=True, with_taught=True)
    (model / "trainer_state.json").unlink()
    neighbourcap.pipeline(model).save_pretrained(tmp_path / "upload", with_taught=False)
    assert "corrected" not in told_by(NeighbourMemory.load(tmp_path / "upload/memory"))
    assert "memory/manifest.json" in neighbourcap.pipeline(STORED / "v1/run").push_to_hub("user/name", dry_run=True)
    with pytest.raises(NeighbourcapError, match="--with_taught"):
        neighbourcap.pipeline(STORED / "v1/run", memory=STORED / "v1/memory").push_to_hub("user/name", dry_run=True)


@pytest.mark.parametrize("name", ["model_dir", "aia_dir"])
def test_a_model_without_its_memory_still_captions(name, request, photo_files, tmp_path):
    neighbourcap.pipeline(request.getfixturevalue(name)).save_pretrained(tmp_path, without_memory=True)
    assert not (tmp_path / "memory").exists()
    assert neighbourcap.pipeline(tmp_path)(photo_files[0])[0]["generated_text"]
