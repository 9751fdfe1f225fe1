import csv
import json
import shutil
from pathlib import Path

import pytest

import neighbourcap
from neighbourcap.errors import StorageError
from neighbourcap.library import table, table_file
from neighbourcap.library.job import Counts, Job

STORED = Path(__file__).parents[1] / "stored"
every_format = pytest.mark.parametrize("output", [Path("out.jsonl"), Path("out.csv"), Path("out.json")], ids=str)


def rows_of(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        if path.suffix == ".csv":
            return list(csv.DictReader(stream, **dialect))
        return json.load(stream) if path.suffix == ".json" else [json.loads(line) for line in stream]


def captions_of(path):
    return [row["caption"] for row in rows_of(path)]


def correct(output, old, new):
    output.write_text(output.read_text().replace(old, new, 1))


def find(monkeypatch, **facts):
    monkeypatch.setattr("neighbourcap.captioning.evidence._of_photo", lambda *_: facts)


def teach(captioner, word="new"):
    captioner.writer.template = word + " {}"


@every_format
def test_only_our_unedited_rows_are_renewed_and_only_once(captioner, photos, output):
    Job([photos], output=output).run(captioner)
    correct(output, "value 1", "my dog")
    teach(captioner)
    assert Job([photos], output=output, renew=True).run(captioner) == Counts(captioned=4, already_done=1)
    assert captions_of(output) == ["new 0", "my dog", "new 2", "new 3", "new 4"]
    assert Job([photos], output=output, renew=True).run(captioner) == Counts(already_done=5)

    correct(output, "new 2", "value 2")  # to prefer our earlier caption is a correction too
    teach(captioner, "newer")
    Job([photos / "1.png", photos / "2.png", photos / "3.png"], output=output, renew=True).run(captioner)
    assert captions_of(output) == ["new 0", "my dog", "value 2", "newer 3", "new 4"]


@every_format
@pytest.mark.parametrize("changed", ["model", "memory", "settings"])
def test_without_the_flag_another_job_does_what_is_new_and_mentions_it(captioner, photos, output, changed, caplog):
    Job([photos / "0.png", photos / "1.png"], output=output).run(captioner)
    fingerprints = captioner.fingerprints() | {changed: "another"}
    captioner.fingerprints, captioner.writer.template = lambda: fingerprints, "new {}"
    assert Job([photos], output=output).run(captioner) == Counts(captioned=3, already_done=2)
    assert captions_of(output) == ["value 0", "value 1", "new 2", "new 3", "new 4"]
    assert "setting: 2. --renew" in caplog.text
    assert Job([photos], output=output, renew=True).run(captioner) == Counts(captioned=2, already_done=3)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_columns_order_and_formulas_are_kept(captioner, photos, separator, monkeypatch):
    output, paths = Path("out.csv"), sorted(photos.iterdir())
    Job(paths[:3], output=output).run(captioner)
    sheet = [
        ["keywords", "Caption", "path", "note"],
        ["mine", "value 2", "photos/2.png", "=A1"],
        ["", "Größe, my dog", "photos/1.png", 'two\n"lines"'],
        ["", "", "", ""],
        ["", "value 0", "photos/0.png", 'a;b,\n"c"'],
        ["", "a second caption", "photos/0.png", ""],
    ]
    with output.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows(sheet)
    output.chmod(0o640)
    mode = output.stat().st_mode

    teach(captioner)
    find(monkeypatch, keywords=["ours"])
    Job(paths[:4], output=output, renew=True, columns=["keywords"]).run(captioner)
    sheet[1][1], sheet[4][1] = "new 2", "new 0"
    with output.open(encoding="utf-8-sig", newline="") as stream:
        assert [row[:4] for row in csv.reader(stream, delimiter=separator)] == [
            *sheet,
            ["", "new 3", "photos/3.png", ""],
        ]
    assert output.read_bytes().startswith("\ufeff".encode())
    assert output.stat().st_mode == mode


@pytest.mark.parametrize("output", [Path("out.jsonl"), Path("out.json")], ids=str)
def test_a_persons_keys_are_kept(captioner, photos, output):
    Job([photos], output=output).run(captioner)
    correct(output, '"value 1"', '"value 1", "stars": [5, {"by": "me"}]')
    teach(captioner)
    Job([photos], output=output, renew=True).run(captioner)
    assert rows_of(output)[1].items() >= {"caption": "new 1", "stars": [5, {"by": "me"}]}.items()


def test_a_first_name_gets_its_column_and_an_edit_there_is_a_correction(captioner, photos, monkeypatch):
    output = Path("out.csv")
    Job([photos / "0.png", photos / "1.png"], output=output).run(captioner)
    correct(output, "value 1", "my dog")
    teach(captioner)
    find(monkeypatch, names=[{"name": "Rex"}])
    assert Job([photos / "2.png"], output=output, columns=["names"]).run(captioner) == Counts(captioned=1)
    Job([photos], output=output, columns=["names"], renew=True).run(captioner)
    assert [row["names"] for row in rows_of(output)] == ["Rex", "", "", "", ""]
    correct(output, "Rex", "Tom")
    teach(captioner, "newer")
    Job([photos], output=output, columns=["names"], renew=True).run(captioner)
    assert [row["names"] for row in rows_of(output)] == ["Tom", "", "Rex", "Rex", "Rex"]


@every_format
def test_a_kill_at_any_write_of_a_renewal_loses_nothing(captioner, photos, output, monkeypatch, tmp_path):
    """The folder is copied before and after each write, as a kill would leave it."""
    Job([photos], output=output).run(captioner)
    correct(output, "value 1", "my dog")
    teach(captioner)
    moments, add_marks = [], table.add_marks

    def copy():
        moments.append(shutil.copytree(".", tmp_path / f"moment{len(moments)}"))

    with monkeypatch.context() as patch:
        patch.setattr(table, "_SECONDS_BETWEEN_REWRITES", 0)
        patch.setattr(table, "add_marks", lambda *args: [copy(), add_marks(*args), copy()])
        Job([photos], output=output, renew=True, batch_size=2).run(captioner)
    assert len(moments) == 8
    for folder in moments:
        monkeypatch.chdir(folder)
        assert len(rows_of(output)) == 5
        with Path(f"{output}.job").open("a") as stream:
            stream.write('["torn')
        Job([photos], output=output, renew=True).run(captioner)
        assert captions_of(output) == ["new 0", "my dog", "new 2", "new 3", "new 4"]
        assert not list(folder.glob(".partial*"))


def test_an_interrupted_renewal_keeps_its_work(captioner, photos):
    def interrupt(rows):
        raise KeyboardInterrupt

    Job([photos], output="out.csv").run(captioner)
    teach(captioner)
    with pytest.raises(KeyboardInterrupt):
        Job([photos], output="out.csv", renew=True, batch_size=2, on_rows=interrupt).run(captioner)
    assert Job([photos], output="out.csv", renew=True).run(captioner) == Counts(captioned=3, already_done=2)


def test_a_correction_of_the_same_length_during_a_renewal_is_kept(captioner, photos):
    Job([photos], output=(output := Path("out.csv"))).run(captioner)
    teach(captioner)
    captioner.writer.after_batch = lambda: correct(output, "value 1", "my dogs")
    Job([photos], output=output, renew=True).run(captioner)
    assert captions_of(output)[:3] == ["new 0", "my dogs", "new 2"]


def test_a_full_disk_leaves_the_table_as_it_was(captioner, photos, monkeypatch):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    Job([photos], output=(output := Path("out.csv"))).run(captioner)
    before = output.read_bytes()
    teach(captioner)
    monkeypatch.setattr(table_file.shutil, "copymode", no_space)
    with pytest.raises(StorageError, match=r"out\.csv: No space"):
        Job([photos], output=output, renew=True).run(captioner)
    assert output.read_bytes() == before


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "stored"))
    return neighbourcap.pipeline("run", return_neighbours=True)


@pytest.mark.parametrize("name", ["captions.csv", "captions.jsonl", "captions.json"])
@pytest.mark.parametrize("is_checked_first", [False, True])
def test_a_job_of_format_1_keeps_whatever_may_be_a_correction(stored, name, is_checked_first, caplog, monkeypatch):
    output, options = Path("jobs", name), {"renew": True, "columns": ["evidence"]}
    correct(output, "A blue ball on snow.", "My ball.")
    if is_checked_first:
        monkeypatch.setattr(stored, "fingerprints", lambda: json.loads(first)["fingerprints"])
        first = Path(f"{output}.job").read_text()
        Job(["photos"], output=output, **options).run(stored)
    taught = neighbourcap.pipeline("run", text="The", return_neighbours=True)
    Job(["photos"], output=output, **options).run(taught)
    unedited, corrected, *later = captions_of(output)
    assert (unedited.startswith("The"), corrected) == (is_checked_first, "My ball.")
    assert [caption[:3] for caption in later] == ["The"] * 6
    assert ("an earlier release wrote" in caplog.text) != is_checked_first


def test_a_job_of_format_2_is_renewed(stored):
    output = shutil.copytree(STORED / "v2/jobs", Path("later")) / "captions.csv"
    paths = ["photos/blue-coal.png", "photos/blue-snow.png"]
    assert Job(paths, output=output).run(stored) == Counts(already_done=2)
    Job(paths, output=output, renew=True).run(neighbourcap.pipeline("run", text="The"))
    assert [caption[:3] for caption in captions_of(output)] == ["The", "My "]


@pytest.mark.parametrize("output", [Path("out.jsonl"), Path("out.csv")], ids=str)
def test_a_row_follows_its_photo_and_another_picture_is_captioned_anew(stored, output):
    Job(["photos"], output=output).run(stored)
    correct(output, "A blue ball on snow.", "My ball.")
    Path("photos/trip").mkdir()
    Path("photos/blue-coal.png").rename("photos/trip/a.png")
    Path("photos/blue-snow.png").rename("photos/trip/b.png")
    shutil.copy("photos/red-snow.png", "photos/green-coal.png")
    assert Job(["photos"], output=output).run(stored) == Counts(captioned=3, already_done=5)
    Job(["photos"], output=output, renew=True).run(neighbourcap.pipeline("run", num_beams=2))
    assert len(rows_of(output)) == 8
    assert [list(row.values()) for row in rows_of(output)[:3]] == [
        ["photos/trip/a.png", "a", "A blue ball on coal."],
        ["photos/trip/b.png", "b", "My ball."],
        ["photos/green-coal.png", "green-coal", "A red ball on snow."],
    ]
