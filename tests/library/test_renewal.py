import csv
import json
import shutil
from pathlib import Path

import pytest

import neighbourcap
from neighbourcap.errors import StorageError
from neighbourcap.library import table, table_file
from neighbourcap.library.job import Counts, caption_files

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


def teach(captioner, word="new"):
    captioner.identity["memory"], captioner.template = word, word + " {}"


@every_format
def test_only_our_unedited_rows_are_renewed_and_only_once(captioner, photos, output):
    caption_files(captioner, [photos], output=output)
    correct(output, "value 1", "my dog")
    teach(captioner)
    assert caption_files(captioner, [photos], output=output, renew=True) == Counts(captioned=4, already_done=1)
    assert captions_of(output) == ["new 0", "my dog", "new 2", "new 3", "new 4"]
    assert caption_files(captioner, [photos], output=output, renew=True) == Counts(already_done=5)

    correct(output, "new 2", "value 2")  # to prefer our earlier caption is a correction too
    teach(captioner, "newer")
    caption_files(captioner, [photos / "1.png", photos / "2.png", photos / "3.png"], output=output, renew=True)
    assert captions_of(output) == ["new 0", "my dog", "value 2", "newer 3", "new 4"]


@every_format
@pytest.mark.parametrize("changed", ["model", "memory", "settings"])
def test_without_the_flag_another_job_does_what_is_new_and_mentions_it(captioner, photos, output, changed, caplog):
    caption_files(captioner, [photos / "0.png", photos / "1.png"], output=output)
    captioner.identity[changed], captioner.template = "another", "new {}"
    assert caption_files(captioner, [photos], output=output) == Counts(captioned=3, already_done=2)
    assert captions_of(output) == ["value 0", "value 1", "new 2", "new 3", "new 4"]
    assert "setting: 2. --renew" in caplog.text
    assert caption_files(captioner, [photos], output=output, renew=True) == Counts(captioned=2, already_done=3)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_columns_order_and_formulas_are_kept(captioner, photos, separator):
    output, paths = Path("out.csv"), sorted(photos.iterdir())
    caption_files(captioner, paths[:3], output=output)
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

    class WithKeywords(type(captioner)):
        def __call__(self, values):
            return [[result | {"keywords": ["ours"]}] for (result,) in super().__call__(values)]

    teach(captioner := WithKeywords())
    caption_files(captioner, paths[:4], output=output, renew=True, with_keywords=True)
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
    caption_files(captioner, [photos], output=output)
    correct(output, '"value 1"', '"value 1", "stars": [5, {"by": "me"}]')
    teach(captioner)
    caption_files(captioner, [photos], output=output, renew=True)
    assert rows_of(output)[1].items() >= {"caption": "new 1", "stars": [5, {"by": "me"}]}.items()


def test_a_first_name_gets_its_column_and_an_edit_there_is_a_correction(captioner, photos):
    class WithNames(type(captioner)):
        def __call__(self, values):
            return [[result | {"names": [{"name": "Rex"}]}] for (result,) in super().__call__(values)]

    output = Path("out.csv")
    caption_files(captioner, [photos / "0.png", photos / "1.png"], output=output)
    correct(output, "value 1", "my dog")
    teach(captioner := WithNames())
    assert caption_files(captioner, [photos / "2.png"], output=output, with_names=True) == Counts(captioned=1)
    caption_files(captioner, [photos], output=output, with_names=True, renew=True)
    assert [row["names"] for row in rows_of(output)] == ["Rex", "", "", "", ""]
    correct(output, "Rex", "Tom")
    teach(captioner, "newer")
    caption_files(captioner, [photos], output=output, with_names=True, renew=True)
    assert [row["names"] for row in rows_of(output)] == ["Tom", "", "Rex", "Rex", "Rex"]


@every_format
def test_a_kill_at_any_write_of_a_renewal_loses_nothing(captioner, photos, output, monkeypatch, tmp_path):
    """The folder is copied before and after each write, as a kill would leave it."""
    caption_files(captioner, [photos], output=output)
    correct(output, "value 1", "my dog")
    teach(captioner)
    moments, add_marks = [], table.add_marks

    def copy():
        moments.append(shutil.copytree(".", tmp_path / f"moment{len(moments)}"))

    with monkeypatch.context() as patch:
        patch.setattr(table, "_SECONDS_BETWEEN_REWRITES", 0)
        patch.setattr(table, "add_marks", lambda *args: [copy(), add_marks(*args), copy()])
        caption_files(captioner, [photos], output=output, renew=True, batch_size=2)
    assert len(moments) == 8
    for folder in moments:
        monkeypatch.chdir(folder)
        assert len(rows_of(output)) == 5
        with Path(f"{output}.job").open("a") as stream:
            stream.write('["torn')
        caption_files(captioner, [photos], output=output, renew=True)
        assert captions_of(output) == ["new 0", "my dog", "new 2", "new 3", "new 4"]
        assert not list(folder.glob(".partial*"))


def test_an_interrupted_renewal_keeps_its_work(captioner, photos):
    def interrupt(rows):
        raise KeyboardInterrupt

    caption_files(captioner, [photos], output="out.csv")
    teach(captioner)
    with pytest.raises(KeyboardInterrupt):
        caption_files(captioner, [photos], output="out.csv", renew=True, batch_size=2, on_rows=interrupt)
    assert caption_files(captioner, [photos], output="out.csv", renew=True) == Counts(captioned=3, already_done=2)


def test_a_correction_of_the_same_length_during_a_renewal_is_kept(captioner, photos):
    caption_files(captioner, [photos], output=(output := Path("out.csv")))
    teach(captioner)
    captioner.after_batch = lambda: correct(output, "value 1", "my dogs")
    caption_files(captioner, [photos], output=output, renew=True)
    assert captions_of(output)[:3] == ["new 0", "my dogs", "new 2"]


def test_a_full_disk_leaves_the_table_as_it_was(captioner, photos, monkeypatch):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    caption_files(captioner, [photos], output=(output := Path("out.csv")))
    before = output.read_bytes()
    teach(captioner)
    monkeypatch.setattr(table_file.shutil, "copymode", no_space)
    with pytest.raises(StorageError, match=r"out\.csv: No space"):
        caption_files(captioner, [photos], output=output, renew=True)
    assert output.read_bytes() == before


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "stored"))
    return neighbourcap.pipeline("run", return_neighbours=True)


@pytest.mark.parametrize("name", ["captions.csv", "captions.jsonl", "captions.json"])
@pytest.mark.parametrize("is_checked_first", [False, True])
def test_a_job_of_format_1_keeps_whatever_may_be_a_correction(stored, name, is_checked_first, caplog, monkeypatch):
    output, options = Path("jobs", name), {"renew": True, "with_evidence": True}
    correct(output, "A blue ball on snow.", "My ball.")
    if is_checked_first:
        monkeypatch.setattr(stored, "fingerprints", lambda: json.loads(first)["fingerprints"])
        first = Path(f"{output}.job").read_text()
        caption_files(stored, ["photos"], output=output, **options)
    taught = neighbourcap.pipeline("run", text="The", return_neighbours=True)
    caption_files(taught, ["photos"], output=output, **options)
    unedited, corrected, *later = captions_of(output)
    assert (unedited.startswith("The"), corrected) == (is_checked_first, "My ball.")
    assert [caption[:3] for caption in later] == ["The"] * 6
    assert ("an earlier release wrote" in caplog.text) != is_checked_first


def test_a_job_of_format_2_is_renewed(stored):
    output = shutil.copytree(STORED / "v2/jobs", Path("later")) / "captions.csv"
    paths = ["photos/blue-coal.png", "photos/blue-snow.png"]
    assert caption_files(stored, paths, output=output) == Counts(already_done=2)
    caption_files(neighbourcap.pipeline("run", text="The"), paths, output=output, renew=True)
    assert [caption[:3] for caption in captions_of(output)] == ["The", "My "]


@pytest.mark.parametrize("output", [Path("out.jsonl"), Path("out.csv")], ids=str)
def test_a_row_follows_its_photo_and_another_picture_is_captioned_anew(stored, output):
    caption_files(stored, ["photos"], output=output)
    correct(output, "A blue ball on snow.", "My ball.")
    Path("photos/trip").mkdir()
    Path("photos/blue-coal.png").rename("photos/trip/a.png")
    Path("photos/blue-snow.png").rename("photos/trip/b.png")
    shutil.copy("photos/red-snow.png", "photos/green-coal.png")
    assert caption_files(stored, ["photos"], output=output) == Counts(captioned=3, already_done=5)
    caption_files(neighbourcap.pipeline("run", num_beams=2), ["photos"], output=output, renew=True)
    assert len(rows_of(output)) == 8
    assert [list(row.values()) for row in rows_of(output)[:3]] == [
        ["photos/trip/a.png", "a", "A blue ball on coal."],
        ["photos/trip/b.png", "b", "My ball."],
        ["photos/green-coal.png", "green-coal", "A red ball on snow."],
    ]
