import os
import shutil
from pathlib import Path

import pytest
from exif import DARKTABLE, contents, description, edit, needs_exiftool, tags
from photo_library import EMBED, KINDS, TXT, XMP, describe, draw, place, run, stored

from neighbourcap import undo_captions
from neighbourcap.errors import ImageError, MissingExtraError
from neighbourcap.library.undo import Undone

pytestmark = [needs_exiftool, pytest.mark.usefixtures("one_exiftool")]
STORED = Path(__file__).parents[1] / "stored"


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@KINDS
def test_a_dry_run_says_what_a_run_and_an_undo_would_do_and_does_nothing(photo, kind):
    describe(photo, kind, "Mine.")
    options, said, done = kind | {"if_captioned": "replace", "keywords": True}, [], []
    before = contents(photo.parent), names_in(photo.parent)
    run(photo, **options, dry_run=True, on_changes=said.extend)
    assert (contents(photo.parent), names_in(photo.parent)) == before
    run(photo, **options, on_changes=done.extend)
    expected = {
        ("loses", "dc:description", "Mine."),
        ("gets", "dc:description", "A dog."),
        ("gets", "dc:subject", "dog"),
    }
    assert said == done
    assert {change[1:] for change in said if change.file == place(photo, kind)} >= expected

    before, said = contents(photo.parent), []
    assert undo_captions(photo.parent, dry_run=True, on_changes=said.extend) == Undone(restored=1)
    assert contents(photo.parent) == before
    assert {change[1:] for change in said} >= {("gets", "dc:description", "Mine."), ("loses", "dc:subject", "dog")}


@KINDS
def test_a_persons_changes_stay_and_are_reported(photo, kind):
    describe(photo, kind, "Mine.")
    run(photo, **kind, if_captioned="replace", keywords=True)
    describe(photo, kind, "Corrected. dog" if kind is TXT else "Corrected.")
    said = []
    assert undo_captions(photo, on_changes=said.extend) == Undone(restored=1, changed_since=1)
    assert [change.text for change in said if change.action == "keeps"] == [
        "Corrected. (before neighbourcap wrote: Mine.)"
    ]
    assert stored(photo, kind).strip("\ufeff\n") == "Corrected."
    assert kind is TXT or [name for name in tags(place(photo, kind)) if "XMP" in name] == ["XMP-dc:Description"]
    assert undo_captions(photo) == Undone()


def test_a_sidecar_that_darktable_has_taken_over_keeps_what_it_copied(photo):
    edit(photo, "-XMP-dc:Title=Title")
    run(photo, **XMP)
    history = '<darktable:xmp_version xmlns:darktable="http://darktable.sf.net/">5</darktable:xmp_version>'
    place(photo, XMP).write_text(place(photo, XMP).read_text("utf-8").replace("</rdf:D", f"{history}</rdf:D"), "utf-8")
    assert undo_captions(photo).changed_since == 1
    assert tags(place(photo, XMP)) == {"XMP-dc:Title": "Title", "XMP-darktable:Xmp_version": 5}


def test_a_photo_that_was_exported_with_our_sidecar_keeps_what_that_had_copied(photo):
    edit(photo, "-EXIF:Copyright=Mine", "-EXIF:ImageDescription=My dog.", "-IPTC:Keywords=Rome")
    run(photo, **XMP, if_captioned="append", keywords=True)
    edit(exported := draw(photo.with_name("b.jpg"), seed=1), f"-xmp<={place(photo, XMP)}")
    undo_captions(exported)
    assert {name.partition(":")[2]: value for name, value in tags(exported).items() if name.startswith("XMP")} == {
        "Rights": "Mine",
        "Description": "My dog.",
        "ImageDescription": "My dog.",
        "Subject": ["Rome"],
    }


def test_files_that_have_parted_from_their_photo_or_their_mark_are_undone(photo):
    gone, folder = draw(photo.with_name("b.jpg"), seed=1), photo.parent
    place(photo, TXT).write_bytes("Größe".encode("utf-16"))
    for file in (photo, gone):
        run(file, **TXT, if_captioned="replace")
        run(file, **XMP)
    gone.unlink()
    (folder / "trip").mkdir()
    for name in ("a.jpg", "a.txt"):
        (folder / name).rename(folder / "trip" / name.replace("a.", "c."))
    assert undo_captions(folder) == Undone(restored=4)
    assert names_in(folder) == ["trip", "trip/c.jpg", "trip/c.txt"]
    assert (folder / "trip/c.txt").read_bytes() == "Größe".encode("utf-16")


def test_a_damaged_sidecar_or_a_later_releases_stops_nothing_else(photo):
    run(photo, **XMP, **EMBED)
    photo.with_suffix(".xmp").write_text(DARKTABLE[:900])
    place(photo, XMP).write_bytes(later := place(photo, XMP).read_bytes().replace(b'version":2', b'version":3'))
    assert undo_captions(photo.parent) == Undone(restored=1, skipped=1)
    assert (description(photo), place(photo, XMP).read_bytes()) == (None, later)
    photo.with_suffix(".xmp").unlink()
    with pytest.raises(ImageError, match="Upgrade neighbourcap"):
        run(photo, **XMP, if_captioned="replace")


def test_only_a_text_inside_a_photo_needs_exiftool(photo, monkeypatch):
    run(other := draw(photo.with_name("b.jpg")), **EMBED)
    run(photo, **XMP)
    monkeypatch.setenv("PATH", "")
    assert undo_captions(photo) == Undone(restored=1)
    with pytest.raises(MissingExtraError, match=r"Undoing .*b\.jpg needs"):
        undo_captions(other)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_what_a_release_wrote_is_undone(version, tmp_path):
    folder = shutil.copytree(STORED / version / "library", tmp_path / "library")
    assert undo_captions(folder) == Undone(restored=3)
    assert names_in(folder) == ["photo.png"]
    assert description(folder / "photo.png") == {"v1": None, "v2": "My orb."}[version]


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
@KINDS
def test_what_we_write_about_a_private_photo_is_private(photo, kind, monkeypatch):
    photo.chmod(0o600)
    modes, rename = [], Path.replace
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode & 0o777))
    monkeypatch.setattr(Path, "replace", lambda self, to: modes.append(self.stat().st_mode & 0o777) or rename(self, to))
    run(photo, **kind)
    assert {*modes, *(path.stat().st_mode & 0o777 for path in contents(photo.parent))} == {0o600}


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(
    ("groups", "mode", "refusal"), [({77}, 0o660, ""), ({77}, 0o620, "locked out"), (set(), 0o666, "group")]
)
def test_another_member_of_the_family_keeps_the_group_or_leaves_the_photo_alone(
    photo, groups, mode, refusal, monkeypatch
):
    def chown_as_a_user(path, owner, group):
        if owner != -1 or group not in groups:
            raise PermissionError
        chown(path, owner, group)

    (chown := os.chown)(photo, 54321, 77)
    photo.chmod(mode)
    monkeypatch.setattr(os, "chown", chown_as_a_user)
    if refusal:
        with pytest.raises(ImageError, match=refusal):
            run(photo, **EMBED)
    else:
        run(photo, **EMBED, **XMP)
    assert {(path.stat().st_gid, path.stat().st_mode & 0o777) for path in photo.parent.iterdir()} == {(77, mode)}


@pytest.mark.parametrize("is_renewed", [False, True])
def test_our_keywords_leave_iptc_where_a_program_has_copied_them(photo, is_renewed):
    edit(photo, "-IPTC:Keywords=Rome", "-IPTC:Caption-Abstract=Mine.")
    before = tags(photo)
    run(photo, words=["dog"], names=["Zoë"], **EMBED, keywords_only=True)
    edit(photo, "-IPTC:Keywords+=Zoë", "-IPTC:Keywords+=dog")
    if is_renewed:
        run(photo, words=["cat"], **EMBED, keywords_only=True, renew=True)
        assert tags(photo)["XMP-dc:Subject"] == ["Rome", "cat"]
    assert undo_captions(photo) == Undone(restored=1)
    assert tags(photo) == before


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_sidecar_that_stays_hides_nothing_that_the_photo_says_by_now(photo, mode):
    edit(photo, "-XMP-dc:Title=Old", "-EXIF:Copyright=Mine", "-IPTC:Keywords=Rome", "-XMP-dc:Description=My dog.")
    run(photo, **XMP, keywords=True, if_captioned=mode)
    edit(place(photo, XMP), "-XMP-xmp:Rating=4")
    edit(photo, "-XMP-dc:Title=New")
    said = []
    assert undo_captions(photo.parent, on_changes=said.extend) == Undone(restored=1, changed_since=1)
    assert [change.text for change in said if change.action == "keeps"] == ["since it also holds xmp:Rating"]
    assert {name.partition(":")[2]: value for name, value in tags(place(photo, XMP)).items()} == {
        "Rating": 4,
        "Title": "New",
        "Rights": "Mine",
        "Subject": ["Rome"],
        "Description": "My dog.",
    }
