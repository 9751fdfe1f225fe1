"""What is a caption, what is a doubt, and what never is one."""

import json

import pytest
from caption_layouts import read_captions, write, write_photos

from neighbourcap.errors import DataError

NAMES = ["a.png", "b.png", "c.png", "d.png"]
SENTENCES = ["A dog runs.", "A cat sleeps.", "A bus waits.", "A ship leaves."]
EXPECTED = {name: [text] for name, text in zip(NAMES, SENTENCES, strict=True)}


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path, NAMES)
    return tmp_path


def read_column(folder, name, values):
    write(folder / "table.tsv", f"image\t{name}\n" + "\n".join(map("\t".join, zip(NAMES, values, strict=True))))
    return read_captions(folder)


@pytest.mark.parametrize(
    "pattern",
    [
        "{}. Oktober 2024 um 14:30 Uhr",
        "{} de mayo de 2024",
        "{} мая 2024 \u0433.",
        "2024년 5월 {}일 오후 3:00",
        "Mon May 0{} 2024 09:00:00 GMT+0200 (Central European Summer Time)",
        "{} days ago",
    ],
)
def test_a_date_in_any_language_is_no_caption(folder, pattern):
    with pytest.raises(DataError, match="--caption_column"):
        read_column(folder, "when", map(pattern.format, range(2, 6)))


def test_a_sentence_may_hold_a_date(folder):
    captions, problems = read_column(folder, "note", [f"On 4 May 2024 at 14:30: {text}" for text in SENTENCES])
    assert (len(captions), problems) == (4, [])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("label", SENTENCES),
        ("description", ["Front", "Side"] * 2),
        ("status", ["Not reviewed.", "Needs work."] * 2),
        ("title", ["The Hague", "The Bronx", "The Alps", "Paris"]),
    ],
)
def test_what_could_be_labels_is_listed(folder, name, values):
    captions, (problem,) = read_column(folder, name, values)
    assert captions["a.png"] == values[:1]
    assert "guessed column" in problem


def test_a_comma_never_cuts_a_caption_short_without_a_header(folder):
    write(folder / "table.csv", "a.png,A dog runs.\nb.png,A cat sleeps.\nc.png,A big red bus, parked")
    captions, (problem,) = read_captions(folder)
    assert sorted(captions) == NAMES[:2]
    assert problem.startswith("table.csv, line 3: unreadable row")


def gemini(name, text):
    question = {"role": "user", "parts": [{"fileData": {"fileUri": name}}, {"text": "Describe it."}]}
    return {"contents": [question, {"role": "model", "parts": [{"text": text}]}]}


def bare_turns(name, text):
    return [{"role": "user", "content": [{"type": "image", "image": name}]}, {"role": "assistant", "content": text}]


def label_studio_cell(name, text):
    return {"image": name, "caption": json.dumps({"text": [text]})}


@pytest.mark.parametrize("row", [gemini, bare_turns, label_studio_cell])
def test_wrapped_captions(folder, row):
    write(folder / "rows.json", json.dumps(list(map(row, NAMES, SENTENCES))))
    assert read_captions(folder) == (EXPECTED, [])


def test_kohyas_metadata_comes_before_the_files_that_it_was_merged_from(folder, caplog):
    write(folder / "meta_cap.json", json.dumps({name[0]: {"caption": text} for name, (text,) in EXPECTED.items()}))
    for name in NAMES:
        write(folder / f"{name[0]}.txt", "outdoors, no humans")
    assert read_captions(folder) == (EXPECTED, [])
    assert "Passed over 4 .txt files" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".json", '{"caption": "TEXT"}'),
        (
            ".xmp",
            '<RDF xmlns="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:tiff="http://ns.adobe.com/tiff/1.0/">'
            '<Description tiff:ImageDescription="TEXT"/></RDF>',
        ),
    ],
)
def test_metadata_under_the_images_whole_name(folder, suffix, content):
    for name, (text,) in EXPECTED.items():
        write(folder / f"{name}{suffix}", content.replace("TEXT", text))
    assert read_captions(folder) == (EXPECTED, [])
