"""Whose a text is, and what a new sidecar would hide."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from exif import LIGHTROOM, description, edit, needs_exiftool, run_exiftool, tags
from photo_library import EMBED, KINDS, TXT, XMP, XMP_KINDS, describe, draw, place, run, stored

import neighbourcap
from neighbourcap.errors import ImageError

pytestmark = [needs_exiftool, pytest.mark.usefixtures("one_exiftool")]
ALT = "XMP-iptcCore:AltTextAccessibility"


def shown_by_immich(photo):
    found = tags(photo) | (tags(place(photo, XMP)) if place(photo, XMP).exists() else {})
    return found.get("XMP-tiff:ImageDescription") or found.get("IFD0:ImageDescription") or found["XMP-dc:Description"]


@pytest.mark.parametrize(
    ("tag", "text", "make", "is_filler"),
    [
        *(("XMP-dc:Description", text, "SAMSUNG", False) for text in ("Dav", "HDR", "Samsung", "default", "dav")),
        *(("EXIF:ImageDescription", text, "Acme", False) for text in ("Dav", "Rome", "My Acme", "1987", "Camera")),
        *(("EXIF:ImageDescription", text, "", True) for text in ("oznor", "ACME DIGITAL CAMERA", "<P5, Samsung #1>")),
        *(("EXIF:ImageDescription", text, "Acme", True) for text in ("ACME", "X-7 Image", "Exif JPEG", "DCF 1.0")),
        ("EXIF:ImageDescription", "newmode", "HUAWEI", True),
        ("XMP-dc:Description", "OLYMPUS DIGITAL CAMERA", "", True),
    ],
)
def test_filler_is_judged_by_its_field_and_its_camera(photo, tag, text, make, is_filler):
    edit(photo, f"-{tag}={text}", f"-Make={make}", f"-Model={make and 'X-7'}")
    assert run(photo, **XMP) == is_filler


@pytest.mark.parametrize(
    ("text", "copies", "is_filler"), [("VGA_0", 3, True), ("VGA_0", 2, False), ("At the lake", 3, False)]
)
def test_a_code_that_a_camera_repeats_is_no_caption_but_stays(photo, text, copies, is_filler):
    edit(photo, f"-EXIF:ImageDescription={text}", "-Make=Acme")
    for number in range(copies - 1):
        shutil.copy(photo, photo.with_name(f"{number}.jpg"))
    assert run(photo, **EMBED) == is_filler
    assert tags(photo)["IFD0:ImageDescription"] == text


def test_filler_that_a_program_copied_into_a_sidecar_is_still_filler(photo):
    edit(photo, "-EXIF:ImageDescription=oznor")
    describe(photo, XMP, "oznor")
    assert run(photo, **XMP)


@XMP_KINDS
def test_a_blank_exif_description_does_not_hide_our_caption(photo, kind):
    edit(photo, "-escapeHTML", f"-EXIF:ImageDescription={'&#32;' * 31}")
    before = tags(photo)
    run(photo, **kind)
    assert shown_by_immich(photo) == "A dog."
    neighbourcap.undo_captions(photo)
    assert tags(photo) == before


@XMP_KINDS
@pytest.mark.parametrize("tag", ["IPTC:Caption-Abstract", "EXIF:ImageDescription", "XMP-dc:Description"])
def test_an_edit_in_any_field_is_a_correction_which_our_copies_follow(photo, kind, tag):
    edit(photo, "-EXIF:ImageDescription=SONY DSC")
    run(photo, **kind, keywords=True)
    for correction in ("Our Rex.", "Our old Rex."):
        edit(photo, f"-{tag}={correction}")
        assert not run(photo, "Tom.", names=["Tom"], **kind, keywords=True, renew=True)
        found = tags(place(photo, kind))
        assert found["XMP-dc:Description"] == found[ALT] == shown_by_immich(photo) == correction
        assert found["XMP-dc:Subject"] == ["dog"]
    neighbourcap.undo_captions(photo)
    left = {name: text for name, text in tags(photo).items() if name.endswith(("Description", "Abstract", "ility"))}
    assert left == {"IFD0:ImageDescription": "SONY DSC", tag.replace("EXIF", "IFD0"): "Our old Rex."}


def test_a_correction_in_one_field_does_not_cost_another_the_words_that_we_added_to(photo):
    describe(photo, EMBED, "Mine.")
    run(photo, **EMBED, if_captioned="append")
    edit(photo, "-IPTC:Caption-Abstract=Also mine.")
    for _ in range(2):
        run(photo, **EMBED, renew=True)
        assert (description(photo), tags(photo)["IPTC:Caption-Abstract"]) == ("Mine.", "Also mine.")


def test_a_copy_in_iptc_follows_a_replaced_caption(photo):
    edit(
        photo,
        "-XMP-dc:Description=Größe",
        "-IPTC:Caption-Abstract=Größe",
        "-IPTCDigest=new",
    )
    before = tags(photo)
    run(photo, "A café.", **EMBED, if_captioned="replace")
    assert tags(photo)["IPTC:Caption-Abstract"] == "A café."
    stored_digest, current_digest = run_exiftool(["-s3", "-*IPTCDigest", str(photo)]).split()
    assert stored_digest == current_digest
    neighbourcap.undo_captions(photo)
    assert tags(photo) == before


@XMP_KINDS
@pytest.mark.parametrize(("charset", "word"), [("utf8", "風車"), ("latin", "Größe"), ("cyrillic", "Мельница")])
def test_iptc_that_names_no_encoding_is_never_garbled(photo, kind, charset, word):
    edit(photo, "-charset", f"iptc={charset}", f"-IPTC:Caption-Abstract={word}", f"-IPTC:Keywords={word}")
    if charset == "cyrillic":
        with pytest.raises(ImageError, match="names no encoding"):
            run(photo, **kind, keywords=True, if_captioned="append")
    else:
        run(photo, **kind, keywords=True, if_captioned="append")
        found = tags(place(photo, kind))
        assert (found["XMP-dc:Description"], found["XMP-dc:Subject"]) == (f"{word}\nA dog.", [word, "dog"])


def test_a_keyword_that_was_removed_in_one_file_comes_back_in_none(photo):
    both = XMP | EMBED | {"keywords": True}
    edit(photo, "-IPTC:Keywords=Rome")
    run(photo, words=["dog", "rug"], **both)
    edit(place(photo, XMP), "-XMP-dc:Subject-=rug", "-XMP-dc:Subject-=Rome")
    for caption in ("A cat.", "A cow."):
        run(photo, caption, ["dog", "rug"], **both, renew=True)
        assert [tags(place(photo, kind))["XMP-dc:Subject"] for kind in (XMP, EMBED)] == [["dog"], ["Rome", "dog"]]


@KINDS
def test_keywords_alone_join_a_persons_caption_and_are_renewed(photo, kind):
    describe(photo, EMBED if kind is XMP else kind, "Mine.")
    assert run(photo, names=["Rex"], **kind, keywords_only=True)
    assert not run(photo, **kind, keywords_only=True)
    run(photo, words=["cat"], names=["Tom"], **kind, renew=True)
    if kind is TXT:
        assert place(photo, TXT).read_bytes() == "\ufeffMine. Tom, cat\r\n".encode()
    else:
        assert (stored(photo, kind), tags(place(photo, kind))["XMP-dc:Subject"]) == ("Mine.", ["Tom", "cat"])


@pytest.mark.parametrize("kind", [XMP, TXT], ids=["xmp", "txt"])
def test_other_pixels_get_another_caption_and_a_persons_words_stay(photo, kind):
    describe(photo, kind, "Mine.")
    run(photo, **kind, if_captioned="append", keywords=True)
    edit(photo, "-XMP-xmp:Rating=2")
    assert not run(photo, "A cat.", **kind)
    assert run(draw(photo, seed=1), "A cat.", ["cat"], **kind)
    assert stored(photo, kind) == ("Mine. A cat. cat" if kind is TXT else "Mine.\nA cat.")


def test_ours_joins_the_first_line_of_a_text_file(photo):
    place(photo, TXT).write_text("ohwx dog\nsofa, rug")
    for caption in ("A dog.", "A cat."):
        run(photo, caption, **TXT, if_captioned="append", keywords=True, renew=True)
        assert stored(photo, TXT) == f"ohwx dog {caption} dog\nsofa, rug"


def test_a_description_in_takeouts_file_counts(photo):
    note = {"title": "a.jpg", "description": "Mine.", "photoTakenTime": {}}
    Path(f"{photo}.supplemental-metadata.json").write_text(json.dumps(note))
    assert not run(photo, **XMP)
    run(photo, **XMP, if_captioned="append")
    assert stored(photo, XMP) == "Mine.\nA dog."


def test_a_new_sidecar_starts_with_all_that_it_hides_and_follows_it(photo):
    draw(photo.with_suffix(".png"))
    edit(photo.with_suffix(".xmp"), "-XMP-exif:GPSLatitude=10.5", "-RegionName=Anna", "-XMP-xmp:Rating=4")
    own = [
        "-IPTC:ObjectName=Title",
        "-EXIF:Artist=Me",
        "-EXIF:Copyright=Mine",
        "-XMP-xmp:Label=Red",
        "-XMP-xmp:Rating=1",
    ]
    edit(photo, *own, "-XMP-tiff:Orientation#=6", "-AltTextAccessibility=My alt", "-HierarchicalSubject=a|b")
    run(photo, **XMP)
    found = tags(place(photo, XMP))
    assert {name.partition(":")[2]: value for name, value in found.items() if "neighbourcap" not in name} == {
        "Description": "A dog.",
        "AltTextAccessibility": "My alt",
        "HierarchicalSubject": ["a|b"],
        "Title": "Title",
        "Creator": ["Me"],
        "Rights": "Mine",
        "Label": "Red",
        "Rating": 4,
        "GPSLatitude": 10.5,
        "RegionInfo": {"RegionList": [{"Name": "Anna"}]},
    }
    edit(photo, "-IPTC:ObjectName=New", "-EXIF:Copyright=", "-XMP-xmp:Label=Blue", "-HierarchicalSubject=c")
    edit(place(photo, XMP), "-XMP-xmp:Label=Green")
    run(photo, **XMP, renew=True)
    found = tags(place(photo, XMP))
    names = ("XMP-dc:Title", "XMP-dc:Rights", "XMP-xmp:Label", "XMP-lr:HierarchicalSubject")
    assert [found.get(name) for name in names] == ["New", None, "Green", ["c"]]


def test_no_sidecar_for_lightroom_hides_the_jpegs(photo):
    (raw := photo.with_suffix(".CR2")).write_bytes(b"sensor data")
    edit(place(photo, XMP), "-XMP-xmp:Rating=5")
    run(photo, companions=[raw], **XMP)
    assert {path.name for path in photo.parent.glob("*.xmp")} == {"a.jpg.xmp", "a.CR2.xmp"}


@pytest.mark.parametrize("says_so", [True, False])
def test_a_videos_sidecar_is_not_written(photo, says_so):
    photo.with_suffix(".mov").touch()
    edit(sidecar := photo.with_suffix(".xmp"), "-XMP-xmp:Rating=4", f"-SidecarForExtension={'MOV' * says_so}")
    before = sidecar.read_bytes()
    run(photo, **XMP)
    assert (sidecar.read_bytes(), tags(place(photo, XMP)).get("XMP-xmp:Rating")) == (before, None if says_so else 4)


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable on PATH")
@pytest.mark.slow
def test_darktable_reads_our_sidecar_and_keeps_edits_that_are_only_in_its_database(photo, tmp_path, monkeypatch):
    def export(file):
        settings = ["--configdir", database.parent, "--library", database, "--conf", "write_sidecar_files=never"]
        words = ["darktable-cli", file, tmp_path / file.name, "--core", *settings, "--cachedir", tmp_path / "cache"]
        subprocess.run(words, check=True, capture_output=True, env=os.environ | {"HOME": str(tmp_path)})

    def rows(query):
        with closing(sqlite3.connect(database)) as connection, connection:
            return [value for (value,) in connection.execute(query)]

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    database = tmp_path / "darktable/library.db"
    edit(photo, "-XMP-dc:Title=Title", "-IPTC:By-line=Me", "-EXIF:Copyright=Mine", "-XMP-xmp:Label=Red")
    run(photo, **XMP, keywords=True)
    export(photo)
    assert {"Title", "Me", "Mine", "A dog."} <= set(rows("SELECT value FROM meta_data"))
    assert rows("SELECT color FROM color_labels") == [0]

    export(edited := draw(photo.with_name("b.jpg")))
    assert run(edited, **XMP, dry_run=True)
    rows("UPDATE history_hash SET current_hash = x'01'")  # as after any edit
    with pytest.raises(ImageError, match="only in its database"):
        run(edited, **XMP)


def test_edits_that_are_only_in_darktables_database_get_no_sidecar(photo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "darktable").mkdir()
    with closing(sqlite3.connect(tmp_path / "darktable/library.db")) as database:
        database.executescript(f"""
            CREATE TABLE film_rolls AS SELECT 1 id, '{photo.parent}' folder;
            CREATE TABLE images AS SELECT 1 id, 1 film_id, 0 version, 'a.jpg' filename UNION SELECT 2, 1, 0, 'b.jpg';
            CREATE TABLE history AS SELECT 1 imgid UNION SELECT 2;
            CREATE TABLE history_hash AS
                SELECT 1 imgid, 'a' basic_hash, NULL auto_hash, 'b' current_hash UNION SELECT 2, 'a', NULL, 'a';
        """)
    with pytest.raises(ImageError, match="only in its database"):
        run(photo, **XMP)
    assert run(draw(photo.with_name("b.jpg")), **XMP)
    place(photo, XMP).write_text(LIGHTROOM)
    assert run(photo, **XMP)
    assert description(place(photo, XMP)) == "A dog."


@pytest.mark.parametrize("keywords", [False, True])
def test_our_caption_of_another_picture_does_not_hide_this_ones_description(photo, keywords):
    run(photo, **XMP, keywords=keywords)
    describe(draw(photo, seed=1), EMBED, "Grandma.")
    run(photo, "A cat.", **XMP, keywords=keywords)
    assert stored(photo, XMP) == tags(place(photo, XMP))[ALT] == "Grandma."
    neighbourcap.undo_captions(photo)
    assert not place(photo, XMP).exists()


@pytest.mark.parametrize("source", ["same", "other"])
def test_a_sidecar_of_keywords_does_not_hide_a_later_description(photo, source):
    run(photo, **XMP, keywords_only=True, source="same")
    describe(photo, EMBED, "Grandma.")
    run(photo, **XMP, keywords_only=True, renew=True, source=source)
    assert stored(photo, XMP) == "Grandma."
    neighbourcap.undo_captions(photo)
    assert not place(photo, XMP).exists()


@pytest.mark.parametrize(
    ("first", "again", "left"),
    [
        ({"if_captioned": "append"}, {"if_captioned": "append"}, "A dog."),
        ({"if_captioned": "append"}, {"keywords_only": True}, "A dog."),
        ({"keywords_only": True}, {"keywords_only": True}, None),
        ({"keywords_only": True}, {}, "A dog."),
    ],
)
def test_our_copy_goes_with_a_description_that_is_deleted_from_the_photo(photo, first, again, left):
    edit(photo, "-EXIF:ImageDescription=My old dog.")
    run(photo, **XMP, **first)
    assert "My old dog." in stored(photo, XMP)
    edit(photo, "-EXIF:ImageDescription=")
    run(photo, **XMP, **again, renew=True)
    assert stored(photo, XMP) == left
    assert b"My old dog" not in place(photo, XMP).read_bytes()
    edit(photo, "-EXIF:ImageDescription=My old dog.")
    run(photo, **XMP, **again, renew=True)
    assert "My old dog." in stored(photo, XMP)


@pytest.mark.parametrize("loss", ["Takeout's file", "another picture", "the sidecar's own"])
def test_the_only_copy_of_a_description_that_nobody_deleted_stays(photo, loss):
    note = photo.with_name("a.jpg.json")
    if loss == "Takeout's file":
        note.write_text('{"title": "a.jpg", "photoTakenTime": {}, "description": "My old dog."}')
    else:
        for file in [photo, *[place(photo, XMP)] * (loss == "the sidecar's own")]:
            edit(file, "-XMP-dc:Description=My old dog.")
    run(photo, **XMP, if_captioned="append")
    note.unlink(missing_ok=True)
    draw(photo, seed=int(loss == "another picture"))
    for _ in range(2):
        run(photo, **XMP, if_captioned="append", renew=True)
        assert stored(photo, XMP) == "My old dog.\nA dog."
