"""Seeded properties of the readers."""

import tempfile
import unicodedata
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from caption_layouts import CAPTIONS, LAYOUTS, as_csv, pairs, read, read_captions, write, write_photos
from hypothesis import given, settings
from hypothesis import strategies as st

from neighbourcap.errors import DataError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def data_sets(alphabet):
    texts = st.text(alphabet, max_size=12).map(lambda text: " ".join(f"A {text} b".split()))
    names = st.text("abé _-1", max_size=4).map(lambda stem: f"p{stem}.png")
    return st.dictionaries(names, st.lists(texts, min_size=1, max_size=3), min_size=1, max_size=4)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(seeded, max_examples=12)
@given(captions=data_sets("aZ9 ,;\"'#\\[]{}=é犬я🐕"))
def test_what_is_written_is_read(either_size, layout, captions):
    with scratch() as folder:
        LAYOUTS[layout](folder, captions)
        assert read_captions(folder) == (captions, [])


@settings(seeded, max_examples=150)
@given(
    captions=data_sets("aZ9 ,;|\"'äß€"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([0, 1]),
    above=st.sampled_from([[], [["Our photos"]], [["Export", "May 2024"], []], [["", ""]]]),
    header=st.sampled_from([("image", "caption"), (" File Name ", "CAPTION "), ("Photo", "Description")]),
    prefix=st.sampled_from(["", "images/", "images\\", ".\\Images\\"]),
    gap=st.sampled_from([" ", "\n", "\r\n", "\t", "\xa0"]),
    swap=st.booleans(),
    from_a_mac=st.booleans(),
)
def test_resaving_changes_nothing(
    captions, encoding, delimiter, ending, quoting, above, header, prefix, gap, swap, from_a_mac
):
    rows = [header, *((prefix + name, text.replace(" ", gap)) for name, text in pairs(captions)), ("", "")]
    rows = above + [row[::-1] if swap else row for row in rows]
    with scratch() as folder:
        names = [unicodedata.normalize("NFD", name) if from_a_mac else name for name in captions]
        write_photos(folder / "images", names)
        write(folder / "._c.csv", b"\0\5\26\7\xff")
        # The csv module quotes only the line breaks that occur in its own line ending, so it writes CRLF.
        text = as_csv(rows, delimiter=delimiter, quoting=quoting).replace("\r\n", ending)
        write(folder / "c.csv", text.encode(encoding))
        assert read_captions(folder, encoding=None if encoding.startswith("utf") else encoding) == (captions, [])


@seeded
@given(rows=st.lists(st.tuples(st.sampled_from(["a.png", "b.png", "gone.png", ""]), st.sampled_from(["A b", " "]))))
def test_every_row_is_read_or_its_image_is_named(rows):
    rows = [("a.png", "First"), *rows]
    with scratch() as folder:
        write_photos(folder, ["a.png", "b.png"])
        captions, problems = read_captions(write(folder / "c.csv", as_csv([("image", "caption"), *rows])))
    good = [(name, text) for name, text in rows if name in ("a.png", "b.png") and text.strip()]
    assert sorted(pairs(captions)) == sorted(good)
    for line, (name, text) in enumerate(rows, 2):
        if bool(name) != bool(text.strip()):
            assert any(problem.startswith(f"c.csv, line {line}: ") for problem in problems)
    assert any("missing image: gone.png" in problem for problem in problems) == (("gone.png", "A b") in rows)


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS) - {"sidecars", "saved_dataset"}))
def test_damage_gives_a_result_or_a_refusal(layout, tmp_path):
    LAYOUTS[layout](tmp_path, CAPTIONS)
    (path,) = (path for path in tmp_path.rglob("*.*") if path.suffix != ".png")
    whole = path.read_bytes()

    @seeded
    @given(start=st.integers(0, len(whole)), cut=st.integers(0, 30), patch=st.binary(max_size=3))
    def check(start, cut, patch):
        path.write_bytes(whole[:start] + patch + whole[start + cut :])
        with suppress(DataError):
            read(tmp_path)

    check()
