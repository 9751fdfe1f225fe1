import csv
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from neighbourcap.cli.main import main
from neighbourcap.errors import SettingError, StorageError
from neighbourcap.library.job import Counts, Job

every_format = pytest.mark.parametrize("output", [Path("out.jsonl"), Path("out.csv"), Path("out.json")], ids=str)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        if path.suffix == ".csv":
            return list(csv.DictReader(stream))
        return json.load(stream) if path.suffix == ".json" else [json.loads(line) for line in stream]


def captions_of(path):
    return [row["caption"] for row in rows_of(path)]


@every_format
def test_the_file_is_whole_after_each_batch_and_continues(captioner, photos, output):
    def interrupt(rows):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Job([photos], output=output, batch_size=2, on_rows=interrupt).run(captioner)
    assert captions_of(output) == ["value 0", "value 1"]
    assert Job([photos], output=output).run(captioner) == Counts(captioned=3, already_done=2)
    assert captions_of(output) == [f"value {value}" for value in range(5)]
    assert captioner.writer.seen == [0, 1, 2, 3, 4]


@every_format
def test_a_cut_at_any_byte_continues_to_the_same_file(captioner, photos, output):
    captioner.writer.template = 'Größe "{}", ]}}'
    paths = [photos / "0.png", photos / "1.png"]
    Job(paths, output=output).run(captioner)
    whole = output.read_bytes()
    for length in range(len(whole) + 1):
        output.write_bytes(whole[:length])
        Job(paths, output=output).run(captioner)
        assert output.read_bytes() == whole, whole[:length]


@every_format
def test_zeros_from_a_power_cut_are_replaced(captioner, photos, output):
    Job([photos], output=output).run(captioner)
    whole = output.read_bytes()
    output.write_bytes(whole[:-30] + bytes(30))
    Job([photos], output=output).run(captioner)
    assert output.read_bytes() == whole


@every_format
@pytest.mark.parametrize("has_record", [False, True])
def test_someone_elses_file_is_left_alone(captioner, photos, output, has_record):
    if has_record:
        Job([photos], output=output).run(captioner)
    output.write_text("my own notes")
    with pytest.raises(StorageError, match="left as it is"):
        Job([photos], output=output).run(captioner)
    assert output.read_text() == "my own notes"


@every_format
def test_corrections_saved_by_an_editor_are_kept(captioner, photos, output):
    Job([photos / "0.png", photos / "1.png"], output=output).run(captioner)
    edited = "\ufeff" + output.read_text().replace("value 1", "my dog").rstrip().replace("\n", "\r\n")
    output.write_bytes(edited.encode())
    assert Job([photos], output=output).run(captioner) == Counts(captioned=3, already_done=2)
    assert captions_of(output)[:3] == ["value 0", "my dog", "value 2"]


def test_a_row_typed_into_the_csv_is_kept(captioner, photos):
    Job([photos / "0.png"], output="out.csv").run(captioner)
    with Path("out.csv").open("a") as stream:
        stream.write("photos/1.png,1,my dog")
    Job([photos], output="out.csv").run(captioner)
    assert captions_of(Path("out.csv"))[:3] == ["value 0", "my dog", "value 2"]


@every_format
def test_damage_in_the_middle_is_refused_with_its_line(captioner, photos, output):
    Job([photos], output=output).run(captioner)
    lines = output.read_text().splitlines(keepends=True)
    output.write_text(damaged := "".join([*lines[:2], '"a"b\n', *lines[2:]]))
    with pytest.raises(StorageError, match="line 3"):
        Job([photos], output=output).run(captioner)
    assert output.read_text() == damaged


def test_a_second_writer_is_refused(captioner, photos):
    def write_too():
        with pytest.raises(StorageError, match="is writing"):
            Job([photos], output="out.csv").run(captioner)

    captioner.writer.after_batch = write_too
    assert Job([photos], output="out.csv").run(captioner) == Counts(captioned=5)


def test_an_edit_during_the_job_is_not_overwritten(captioner, photos):
    output = Path("out.csv")
    captioner.writer.after_batch = lambda: output.write_text(output.read_text() + "mine.jpg,mine,my dog\n")
    with pytest.raises(StorageError, match="Another program"):
        Job([photos], output=output).run(captioner)
    assert captions_of(output) == ["my dog"]


def test_it_continues_from_another_folder_and_after_a_move(captioner, photos, monkeypatch):
    Job([photos / "0.png"], output="out.jsonl").run(captioner)
    monkeypatch.chdir(shutil.move(Path.cwd(), Path.cwd().with_name("moved")))
    assert Job([photos / "0.png"], output="out.jsonl").run(captioner) == Counts(already_done=1)
    monkeypatch.chdir(photos)
    assert Job(["."], output="../out.jsonl").run(captioner) == Counts(captioned=4, already_done=1)
    monkeypatch.chdir("..")
    assert Job([photos], output="out.jsonl").run(captioner) == Counts(already_done=5)


@every_format
def test_odd_file_names_are_recognised_again(captioner, photos, output, monkeypatch):
    monkeypatch.chdir(photos)
    names = ["=1+1.png", "'=1+1.png", 'a,"b"\nc.png', "cafe\u0301.png", os.fsdecode(b"caf\xe9.png")]
    for value, name in enumerate(names):
        Path(f"{value}.png").rename(name)
    assert Job(["."], output=output).run(captioner) == Counts(captioned=5)
    assert Job(["."], output=output).run(captioner) == Counts(already_done=5)
    assert len(rows_of(output)) == 5


@pytest.mark.parametrize("caption", ["=SUM(1,2)", "+1", "-1", "@here", "\t=1", " =1"])
def test_formulas_stay_text_in_csv_and_unchanged_in_json(captioner, photos, caption):
    captioner.writer.template = caption
    for output, expected in [("out.csv", f"'{caption}"), ("out.jsonl", caption)]:
        Job([photos / "0.png"], output=output).run(captioner)
        assert rows_of(Path(output)) == [{"path": "photos/0.png", "image_id": "0", "caption": expected}]


def test_an_unknown_suffix_is_refused(captioner, photos):
    with pytest.raises(SettingError, match=r"\.jsonl, \.csv or \.json"):
        Job([photos], output="out.xlsx").run(captioner)


def test_text_after_the_end_of_coco_results_is_not_overwritten(captioner, photos):
    output = Path("out.json")
    Job([photos / "0.png"], output=output).run(captioner)
    output.write_text(edited := output.read_text() + "my notes\n")
    with pytest.raises(StorageError, match="left as it is"):
        Job([photos], output=output).run(captioner)
    assert output.read_text() == edited


@pytest.mark.skipif(os.name != "posix", reason="needs a folder's permissions")
@pytest.mark.parametrize("was_begun", [False, True])
def test_a_read_only_folder_is_told_of_the_users_file(captioner, photos, monkeypatch, was_begun):
    with tempfile.TemporaryDirectory() as folder:  # unlike tmp_path, other users may reach it
        monkeypatch.chdir(shutil.copytree(photos, folder, dirs_exist_ok=True))
        if was_begun:
            Job(["0.png"], output="out.csv").run(captioner)
        for file in Path().iterdir():
            file.chmod(0o666)
        Path().chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with pytest.raises(StorageError, match=r"^Couldn't write out\.csv in its folder: Permission denied\.$"):
                Job(["."], output="out.csv").run(captioner)
        finally:
            os.seteuid(user)


@pytest.mark.parametrize("name", ["captions.csv", "captions.jsonl", "captions.json"])
def test_a_job_of_the_first_release_is_continued(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/v1", tmp_path / "moved"))
    output = Path("jobs", name)
    before = rows_of(output)
    assert main(["caption", "photos", "--model", "run", "--output", str(output)]) == 0
    assert "6 captioned, 2 already in" in capsys.readouterr().err
    assert rows_of(output)[:2] == before
    assert len({row["image_id"] for row in rows_of(output)}) == 8
