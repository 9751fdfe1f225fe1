import base64
import json
from pathlib import Path

import pytest
from exif import description, edit
from photo_library import EMBED, TXT, XMP, stored

import neighbourcap
from neighbourcap.apps.teacher import Teacher, key_of

pytestmark = pytest.mark.usefixtures("one_exiftool")
PLAIN = "A woman riding a horse."


def tag(file, *names):
    faces = ",".join(f"{{Name={name},Type=Face}}" for name in names)
    edit(file, f"-XMP-mwg-rs:RegionInfo={f'{{RegionList=[{faces}]}}' if names else ''}")


@pytest.fixture
def pipe(captioner):
    captioner.writer.template = PLAIN
    return captioner


@pytest.mark.parametrize("kind", [XMP, TXT, EMBED, {"output": "out.jsonl"}], ids=["xmp", "txt", "embed", "table"])
def test_a_renewal_follows_the_tags_and_does_nothing_else(pipe, photo, kind, monkeypatch, caplog):
    monkeypatch.chdir(photo.parent.parent)
    neighbourcap.caption_photos(photo.parent, pipe, **kind)
    for names, caption in [
        (["Anna"], "Anna riding a horse."),
        (["Cy"], "Cy riding a horse."),
        (["Cy", "Ben"], f"{PLAIN} Pictured: Cy and Ben."),
        ([], PLAIN),
    ]:
        tag(photo, *names)
        assert neighbourcap.caption_photos(photo.parent, pipe, **kind).captioned == 0
        counts = [neighbourcap.caption_photos(photo.parent, pipe, renew=True, **kind).captioned for _ in range(2)]
        found = json.loads(Path("out.jsonl").read_text())["caption"] if "output" in kind else stored(photo, kind)
        assert (counts, found) == ([1, 0], caption)
    assert "another model" not in caplog.text


@pytest.mark.parametrize("field", ["PersonInImage=", "HierarchicalSubject=People|", "RegionName="])
def test_our_sidecars_copy_follows_the_photo_until_a_person_changes_it(pipe, photo, field):
    def renewed():
        neighbourcap.caption_photos(photo, pipe, renew=True, **XMP)
        return description(sidecar)

    sidecar = Path(f"{photo}.xmp")
    edit(photo, f"-{field}Anna")
    assert renewed() == "Anna riding a horse."
    edit(photo, f"-{field}Ben")
    assert renewed() == "Ben riding a horse."
    edit(sidecar, f"-{field}Cy")
    assert renewed() == "Cy riding a horse."
    edit(sidecar, f"-{field.replace('RegionName', 'RegionInfo').removesuffix('People|')}")
    assert renewed() == PLAIN


def test_the_pipeline_names_them_for_a_file_and_within_its_limits(pipe, photo):
    tag(photo, "Annabella Roe")
    rows = []
    neighbourcap.caption_photos(photo, pipe, on_rows=rows.extend)
    assert pipe(photo)[0]["generated_text"] == rows[0]["caption"] == "Annabella Roe riding a horse."
    for options in ({"use_names": False}, {"banned_words": ["roe"]}, {"max_characters": len(PLAIN)}):
        assert pipe(photo, **options)[0]["generated_text"] == PLAIN


def test_the_server_names_nobody(pipe, photo):
    from fastapi.testclient import TestClient

    tag(photo, "Anna")
    request = {"images": [base64.b64encode(photo.read_bytes()).decode()], "stream": False}
    with TestClient(neighbourcap.build_server(pipe), base_url="http://127.0.0.1") as client:
        assert client.post("/api/generate", json=request).json()["response"] == PLAIN


def test_the_check_does_not_take_a_name_for_a_thing(pipe, photo, monkeypatch):
    from dataclasses import replace

    read, judged = pipe.reader.read, []
    monkeypatch.setattr(pipe.reader, "read", lambda *args: [replace(each, sight=True) for each in read(*args)])
    monkeypatch.setattr("neighbourcap.captioning.evidence.describe_truth", lambda _, text: judged.append(text) or {})
    tag(photo, "Rose")
    pipe(photo, return_chances=True)
    assert judged == [" riding a horse."]


def holds(folder, text):
    return any(text.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("way", ["memory add", "review", "review again"])
def test_a_correction_comes_back_with_names_that_the_memory_does_not_hold(aia_dir, stranger, tmp_path, way):
    photo, folder, typed = Path(stranger[0]), tmp_path / "memory", "Annika holding Benedikt."
    tag(Path(f"{photo}.xmp"), "Benedikt", "Annika Roe")
    pipe = neighbourcap.pipeline(aia_dir, neighbour_words=True)
    if way == "memory add":
        pipe.reader.memory = neighbourcap.add_to_memory(aia_dir, {photo: typed}, output_dir=folder)
    else:
        (teacher := Teacher(pipe, folder)).teach(photo, typed if way == "review" else "A first try.")
        if way == "review again":
            teacher.teach(None, typed, key_of(photo))
    assert pipe(photo)[0]["generated_text"] == typed
    pipe.save_pretrained(tmp_path / "saved")
    taught = " ".join(caption for entry in pipe.reader.memory for caption in entry.captions)
    assert [word in taught for word in ("holding", "Annika", "Benedikt")] == [True, False, False]
    assert not holds(tmp_path / "saved", "Annika")
    tag(Path(f"{photo}.xmp"), "Cy", "Annika Roe")
    assert pipe(photo)[0]["generated_text"] == "Annika holding someone. Pictured: Cy and Annika Roe."


def test_training_learns_no_tagged_name(trainer_for, toy_data, stranger):
    import datasets

    tag(Path(f"{stranger[0]}.xmp"), "Annika")
    row = {"image_id": ["own"], "image": [str(stranger[0])], "captions": [["Annika juggling."] * 5]}
    data = datasets.concatenate_datasets(
        [toy_data["train"], datasets.Dataset.from_dict(row, toy_data["train"].features)]
    )
    trainer = trainer_for(data={"train": data}, max_steps=1)
    trainer.train()
    assert [*(entry.captions[0] for entry in trainer.model.memory if entry.image_id == "own")] == ["Someone juggling."]
