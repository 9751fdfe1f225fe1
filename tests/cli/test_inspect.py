import argparse
import inspect
import io
import json
import sys

import pytest
from caption_layouts import CAPTIONS, LAYOUTS, pairs, photo, write, write_photos

from neighbourcap.cli._data_options import add_data_arguments, data_options
from neighbourcap.cli.main import main
from neighbourcap.data.loading import load_captions


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(["inspect", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_prints_the_same_rows(layout, tmp_path, run):
    for folder, name in (("reference", "kaggle_captions"), ("other", layout)):
        (tmp_path / folder).mkdir()
        LAYOUTS[name](tmp_path / folder, CAPTIONS)
    expected = run(tmp_path / "reference", "--rows").out
    assert sorted(tuple(line.split("\t")[1:]) for line in expected.splitlines()) == sorted(pairs(CAPTIONS))
    if layout == "coco_json":
        for number, name in enumerate(CAPTIONS, 1):
            expected = expected.replace(name, str(number))
    assert run(tmp_path / "other", "--rows", "--strict").out == expected


@pytest.fixture
def flawed(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png"])
    write(tmp_path / "cut.png", photo("cut")[:45])
    rows = "a.png,One,val\nb.png,Two,train\nb.png, ,train\ngone.png,Three,train\ncut.png,Four,train\n"
    write(tmp_path / "c.csv", "image,caption,split\n" + rows)
    return tmp_path


def test_problems_are_named_with_file_and_line(flawed, run):
    report = json.loads(run(flawed).out)
    assert report["splits"] == {"train": {"images": 1, "captions": 1}, "validation": {"images": 1, "captions": 1}}
    assert report["problems"][:2] == ["c.csv, line 4: empty caption: b.png", "c.csv, line 5: missing image: gone.png"]
    assert report["problems"][2].startswith("c.csv, line 6: broken image")


def test_rows_come_with_a_summary_of_what_was_skipped(flawed, run):
    assert "empty caption: 1, missing image: 1, broken image: 1" in run(flawed, "--rows").err


def test_strict_refuses(flawed, run):
    result = run(flawed, "--strict", status=2)
    assert "c.csv, line 4: empty caption" in result.err
    assert not result.out


def test_skip_images_finds_missing_but_not_broken_ones(flawed, run):
    report = json.loads(run(flawed, "--skip-images").out)
    assert report["splits"]["train"]["images"] == 2
    assert len(report["problems"]) == 2


def test_annotations_alone_are_described(tmp_path, run):
    path = write(tmp_path / "c.csv", "image,caption\na.png,One\n")
    result = run(path)
    assert "--image_dir" in result.err
    assert json.loads(result.out)["problems"] == ["c.csv, line 2: missing image: a.png"]
    assert json.loads(run(path, "--skip_images").out)["problems"] == []


def test_flags_and_keywords_have_the_same_defaults():
    parser = argparse.ArgumentParser()
    add_data_arguments(parser)
    keywords = list(inspect.signature(load_captions).parameters.values())[1:]
    assert data_options(parser.parse_args([])) == {keyword.name: keyword.default for keyword in keywords}


def test_any_text_is_printed_in_any_encoding(tmp_path, monkeypatch):
    write(tmp_path / "c.json", json.dumps({"a\tb\n犬.png": "A 犬 at the café."}))
    printed = []
    for flags in (["--rows"], []):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", newline="", write_through=True))
        assert main(["inspect", str(tmp_path), *flags]) == 0
        printed.append(sys.stdout.buffer.getvalue().decode("cp1252"))
    assert printed[0] == "train\ta\\tb\\n\\u72ac.png\tA \\u72ac at the café.\n"
    assert json.loads(printed[1])["problems"][0].endswith("missing image: a\tb\n犬.png")
