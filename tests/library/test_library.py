import os
import shutil
import subprocess
from pathlib import Path

import pillow_heif
import pytest
from exif import DARKTABLE, LIGHTROOM, contents, description, edit, needs_exiftool, tags
from photo_library import EMBED, KINDS, TXT, XMP, XMP_KINDS, describe, draw, item_of, library_for, place, run, stored
from PIL import Image

from neighbourcap.errors import ImageError, MissingExtraError, SettingError
from neighbourcap.library.by_hand import take_back, write_by_hand
from neighbourcap.library.library import PhotoText

pytestmark = [needs_exiftool, pytest.mark.usefixtures("one_exiftool")]


def test_a_new_sidecar_has_the_fields_that_tools_read(photo):
    before = photo.read_bytes()
    run(photo, "Rex on a sofa.", ["dog", "rex", "sofa"], ["Rex"], **XMP, keywords=True, prefix="ohwx,")
    found = tags(place(photo, XMP))
    assert found["XMP-dc:Description"] == "ohwx, Rex on a sofa."
    assert found["XMP-iptcCore:AltTextAccessibility"] == "Rex on a sofa."
    assert found["XMP-dc:Subject"] == ["Rex", "dog", "sofa"]
    assert 'xml:lang="x-default"' in place(photo, XMP).read_text("utf-8").replace("'", '"')
    assert photo.read_bytes() == before
    assert sorted(path.name for path in photo.parent.iterdir()) == ["a.jpg", "a.jpg.xmp"]


@KINDS
@pytest.mark.parametrize("name", ["100%d $HOME @a", "two\nlines\\n"])
def test_text_stays_text_under_any_file_name(tmp_path, kind, name):
    (folder := tmp_path / name).mkdir()
    photo = draw(folder / os.fsdecode(b"-#\xff %f *.jpg"))
    text = '-execute <b>Größe</b> &amp; "犬" 🐕 $x @y \\n ]]> &#10;'
    run(photo, text, **kind)
    assert stored(photo, kind) == text
    with library_for(photo, **kind) as texts:
        assert texts.read(item_of(photo)) == PhotoText(text, [], is_ours=True)


def test_our_sidecar_is_valid_and_takes_the_same_changes_once_exiftool_has_saved_it(photo):
    edit(photo, "-EXIF:ImageDescription=Mine & <yours>", "-TagsList=a/b", "-XMP-xmp:Rating=3")
    other = Path(shutil.copy(photo, photo.with_name("b.jpg")))
    for caption, words in (("A dog.", ["dog", "R&D"]), ("A \x07cat.", ["R&D", "cat"])):
        for file in (photo, other):
            run(file, caption, words, **XMP, keywords=True, if_captioned="append", renew=True)
        edit(place(other, XMP), "-XMP-xmp:Label=Red")
        plain, saved = (tags(place(file, XMP)) | {"XMP-neighbourcap:Written": ""} for file in (photo, other))
        assert plain | {"XMP-xmp:Label": "Red"} == saved
    assert (plain["XMP-dc:Description"], plain["XMP-digiKam:TagsList"]) == (
        "Mine & <yours>\nA  cat.",
        ["a/b", "R&D", "cat"],
    )
    checked = subprocess.run(["exiftool", "-s3", "-validate", place(photo, XMP)], capture_output=True, text=True)
    assert checked.stdout.strip() == "OK"


def test_alt_text_is_short_and_a_persons_own_stays(photo):
    run(photo, "word " * 60, **XMP)
    assert tags(place(photo, XMP))["XMP-iptcCore:AltTextAccessibility"] == ("word " * 50).strip()
    edit(place(photo, XMP), "-AltTextAccessibility=Mine")
    run(photo, "A cat.", **XMP, renew=True)
    found = tags(place(photo, XMP))
    assert (found["XMP-dc:Description"], found["XMP-iptcCore:AltTextAccessibility"]) == ("A cat.", "Mine")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jpg.xmp", DARKTABLE.encode()), ("a.xmp", LIGHTROOM.encode()), ("A.XMP", LIGHTROOM.encode("utf-16"))],
    ids=["darktable", "lightroom", "utf-16"],
)
def test_an_existing_sidecar_keeps_all_that_it_said(photo, name, content):
    (sidecar := photo.with_name(name)).write_bytes(content)
    sidecar.chmod(0o640)
    before = tags(sidecar)
    run(photo, words=["dog", "rome"], **XMP, keywords=True)
    after, added = tags(sidecar), ["dog"] if name == "a.jpg.xmp" else ["dog", "rome"]
    for tag in {"XMP-dc:Subject", "XMP-lr:HierarchicalSubject"} & {"XMP-dc:Subject", *before}:
        assert after[tag] == before.pop(tag, []) + added
    assert {tag: after[tag] for tag in before} == before
    assert after["XMP-dc:Description"] == "A dog."
    assert sidecar.stat().st_mode & 0o777 == 0o640
    assert {path.name for path in photo.parent.iterdir()} == {"a.jpg", name}


@pytest.mark.parametrize("content", [DARKTABLE[:900].encode(), b"\xff\xd8 no text", b"<html>mine</html>"])
def test_a_sidecar_that_cannot_be_parsed_is_left_alone(photo, content):
    place(photo, XMP).write_bytes(content)
    before = contents(photo.parent)
    with pytest.raises(ImageError, match=r"a\.jpg\.xmp is left as it is"):
        run(photo, **XMP, if_captioned="replace")
    assert contents(photo.parent) == before


def test_damaged_metadata_inside_a_photo_is_left_alone(photo):
    Image.new("RGB", (8, 8)).save(photo, xmp=DARKTABLE.replace("</dc:subject>", "").encode())
    before = contents(photo.parent)
    with pytest.raises(ImageError, match=r"a\.jpg is left as it is: its XMP is damaged.*--sidecar xmp"):
        run(photo, **EMBED)
    assert contents(photo.parent) == before
    run(photo, **XMP)
    assert tags(place(photo, XMP))["XMP-xmp:Rating"] == 4


@KINDS
@pytest.mark.parametrize("mode", ["skip", "append", "replace"])
def test_a_persons_caption_over_the_weeks(photo, kind, mode):
    describe(photo, kind, "Mine.")
    options = kind | {"if_captioned": mode}
    template = {"skip": "Mine.", "append": "Mine. {}" if kind is TXT else "Mine.\n{}", "replace": "{}"}[mode]
    assert run(photo, **options) == (mode != "skip")
    before = contents(photo.parent)
    assert not run(photo, "A cat.", **options)
    run(photo, **options, renew=True)
    assert contents(photo.parent) == before
    assert stored(photo, kind).strip("\ufeff\n") == template.format("A dog.")

    photo = photo.parent.rename(photo.parent.with_name("moved")) / photo.name
    run(photo, "A cat.", **options, renew=True)
    assert stored(photo, kind).strip("\ufeff\n") == template.format("A cat.")

    describe(photo, kind, "A cat, corrected.")
    assert not run(photo, "A cow.", **options, renew=True, source="another model")


@pytest.mark.parametrize("mode", ["skip", "append", "replace"])
def test_only_a_renewal_rewrites_our_caption_and_only_that_of_another_model(photo, mode):
    run(photo, **TXT, source="one")
    assert not run(photo, "A cat.", **TXT, if_captioned=mode, source="two")
    assert not run(photo, "A cat.", **TXT, if_captioned=mode, source="one", renew=True)
    assert run(photo, "A cow.", **TXT, if_captioned=mode, source="two", renew=True)
    assert stored(photo, TXT) == "A cow."


def test_append_does_not_double_a_caption_whose_mark_is_lost(photo):
    run(photo, **TXT)
    shutil.rmtree(photo.parent / ".neighbourcap")
    assert not run(photo, "A cat.", **TXT, renew=True)
    run(photo, **TXT, if_captioned="append")
    assert stored(photo, TXT) == "A dog."


def test_a_text_in_an_old_code_page_is_not_garbled(photo):
    place(photo, TXT).write_bytes("Größe".encode("cp1252"))
    assert not run(photo, **TXT)
    with pytest.raises(ImageError, match="Save it as UTF-8"):
        run(photo, **TXT, if_captioned="append")
    assert place(photo, TXT).read_text("cp1252") == "Größe"


@XMP_KINDS
def test_other_languages_count_and_stay(photo, kind):
    edit(place(photo, kind), "-XMP-dc:Description-de=Ein Hund")
    assert not run(photo, **kind)
    run(photo, **kind, if_captioned="replace")
    found = tags(place(photo, kind))
    assert (found["XMP-dc:Description"], found["XMP-dc:Description-de"]) == ("A dog.", "Ein Hund")


@XMP_KINDS
def test_only_our_keywords_are_renewed(photo, kind):
    options = kind | {"keywords": True}
    edit(place(photo, kind), "-XMP-dc:Subject=sofa", "-XMP-digiKam:TagsList=home/sofa")
    run(photo, **kind)
    assert run(photo, "Not asked for.", ["sofa", "dog", "rug", "lamp"], **options)
    assert not run(photo, **options)
    assert stored(photo, kind) == "A dog."
    edit(place(photo, kind), "-TagsList-=rug", "-TagsList+=mine", "-XMP-dc:Subject-=sofa")
    for _ in range(2):
        run(photo, "Rex.", ["dog", "Rug", "sofa"], ["Rex"], **options, renew=True)
        found = tags(place(photo, kind))
        assert set(found["XMP-digiKam:TagsList"]) == {"home/sofa", "dog", "mine", "Rex"}
        assert set(found["XMP-dc:Subject"]) == {"dog", "Rex"}
    describe(photo, kind, "Corrected.")
    run(photo, "Tom.", ["cat"], ["Tom"], **options, renew=True)
    assert (stored(photo, kind), set(tags(place(photo, kind))["XMP-dc:Subject"])) == ("Corrected.", {"dog", "Rex"})


def test_keywords_follow_the_caption_in_a_text_file(photo):
    run(photo, words=["dog", "sofa"], **TXT, keywords=True)
    assert stored(photo, TXT) == "A dog. dog, sofa"
    run(photo, "Rex.", names=["Rex"], **TXT, keywords=True, renew=True)
    assert stored(photo, TXT) == "Rex. Rex, dog"
    place(photo, TXT).write_text("Rex. Rex, dog, mine")
    assert not run(photo, **TXT, keywords=True, renew=True)
    place(photo, TXT).unlink()
    run(photo, **TXT, keywords=True)
    assert stored(photo, TXT) == "A dog. dog"


@pytest.mark.parametrize("tag", ["XMP-dc:Description", "IPTC:Caption-Abstract", "EXIF:ImageDescription"])
def test_a_sidecar_does_not_hide_what_the_photo_says(photo, tag):
    edit(photo, f"-{tag}=Mine.", "-IPTC:Keywords=Rome", "-XMP-xmp:Rating=3")
    assert not run(photo, **XMP)
    run(photo, **XMP, keywords=True, if_captioned="append")
    found = tags(place(photo, XMP))
    assert (found["XMP-dc:Description"], found["XMP-xmp:Rating"]) == ("Mine.\nA dog.", 3)
    assert found["XMP-dc:Subject"] == ["Rome", "dog"]
    assert found.get("XMP-tiff:ImageDescription") == ("Mine.\nA dog." if tag.startswith("EXIF") else None)


def test_a_cameras_filler_is_no_caption(photo):
    edit(photo, "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA     ")
    run(photo, **EMBED)
    run(photo, "A cat.", **EMBED, renew=True)
    assert tags(photo)["IFD0:ImageDescription"] == description(photo) == "A cat."


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "gif", "avif", "jp2", "heic"])
def test_embedding_keeps_the_pixels_and_the_other_metadata(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    photo = draw(tmp_path / f"a.{suffix}")
    edit(photo, "-XMP-xmp:Rating=2", "-EXIF:Artist=Me")
    with Image.open(photo) as image:
        pixels = image.tobytes()
    run(photo, **EMBED, keywords=True)
    found = tags(photo)
    assert (found["XMP-dc:Description"], found["XMP-xmp:Rating"]) == ("A dog.", 2)
    assert suffix == "gif" or found["IFD0:Artist"] == "Me"
    with Image.open(photo) as image:
        assert image.tobytes() == pixels
    assert list(tmp_path.iterdir()) == [photo]


def test_embedding_follows_links_and_content_and_spares_what_is_read_only(photo, tmp_path, monkeypatch):
    (link := photo.with_name("link.jpg")).symlink_to(draw(photo.with_name("real.png")))
    run(link, **EMBED)
    assert link.is_symlink()
    assert description(photo.with_name("real.png")) == "A dog."
    photo.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, _: bool(Path(path).stat().st_mode & 0o200))  # root may write all
    with pytest.raises(ImageError, match="read-only"):
        run(photo, **EMBED)
    with pytest.raises(ImageError, match="Use --sidecar xmp"):
        run(draw(tmp_path / "b.bmp"), **EMBED)


def test_namesakes_never_share_a_text(photo):
    run(photo, "The first.", **TXT)
    other = draw(photo.with_suffix(".png"))
    for _ in range(2):
        run(other, "The second.", **TXT, renew=True)
        run(photo, "The first again.", **TXT, renew=True)
        texts = {path.name: path.read_text() for path in photo.parent.glob("*.txt")}
        assert texts == {"a.txt": "The first again.", "a.png.txt": "The second."}


def test_a_sidecar_that_could_be_either_photos_is_never_written(photo):
    other = draw(photo.with_suffix(".png"))
    photo.with_suffix(".txt").write_text("Mine.")
    photo.with_suffix(".xmp").write_text(LIGHTROOM)
    for file in (photo, other):
        assert not run(file, **TXT)
        run(file, file.name, **TXT, if_captioned="replace")
        run(file, file.name, **XMP)
    for file in (photo, other):
        assert Path(f"{file}.txt").read_text() == description(Path(f"{file}.xmp")) == file.name
    assert (photo.with_suffix(".txt").read_text(), photo.with_suffix(".xmp").read_text()) == ("Mine.", LIGHTROOM)


@pytest.mark.parametrize(
    ("kind", "written"),
    [(XMP, {"a.jpg.xmp", "a.CR2.xmp", "a.xmp"}), (EMBED, {"a.jpg", "a.CR2.xmp", "a.xmp"}), (TXT, {"a.txt"})],
)
def test_a_raw_file_gets_sidecars_and_is_never_changed(photo, kind, written):
    (raw := photo.with_suffix(".CR2")).write_bytes(b"sensor data")
    before = contents(photo.parent)
    assert run(photo, companions=[raw], **kind)
    assert not run(photo, companions=[raw], **kind)
    changed = [path for path, now in contents(photo.parent).items() if now != before.get(path)]
    assert {path.name for path in changed if path.parent == photo.parent} == written
    assert kind is TXT or {description(path) for path in changed} == {"A dog."}


@KINDS
def test_a_caption_by_hand_is_kept_and_can_be_undone(photo, kind):
    item, options = item_of(photo), kind | {"prefix": "ohwx", "keywords": True}
    before = photo.read_bytes()
    with library_for(photo, **options) as library:
        assert library.read(item) is None
        for caption in ("First.", "Second."):
            write_by_hand(library, item, caption)
        take_back(library, item, "Second.", None)
        assert (list(photo.parent.glob("a.*")), photo.read_bytes()) == ([photo], before)

        run(photo, **options)
        ours = library.read(item)
        assert ours == PhotoText("A dog.", ["dog"], is_ours=True)
        write_by_hand(library, item, "A dog.", {"keywords": ["dog"], "names": [{"name": "Rex"}]})
        run(photo, "A cat.", ["cat"], **options, renew=True, if_captioned="replace")
        assert library.read(item) == PhotoText("A dog.", ["dog"], is_ours=False)
        assert stored(photo, kind).startswith("ohwx A dog.")
        take_back(library, item, "A dog.", None)
        assert library.read(item) == ours


def test_taking_back_a_review_gives_each_file_of_a_pair_its_own_caption(photo):
    (raw := photo.with_suffix(".CR2")).write_bytes(b"sensor data")
    sidecars, item = [place(file, XMP) for file in (photo, raw)], item_of(photo, raw)
    for sidecar in sidecars:
        edit(sidecar, f"-XMP-dc:Description=Of {sidecar.name}")
    with library_for(photo, **XMP) as library:
        previous = library.read(item)
        write_by_hand(library, item, "Both.")
        assert [*map(description, sidecars)] == ["Both."] * 2
        take_back(library, item, "Both.", previous)
    assert [*map(description, sidecars)] == ["Of a.jpg.xmp", "Of a.CR2.xmp"]


def test_wrong_settings_and_a_missing_exiftool_are_refused(photo, monkeypatch):
    for settings in ({"sidecar": "json"}, {"if_captioned": "merge"}, {"prefix": "two\nlines"}):
        with pytest.raises(SettingError):
            library_for(photo, **settings)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingExtraError, match="apt install libimage-exiftool-perl"):
        library_for(photo, **EMBED)
    assert run(photo, **TXT)
