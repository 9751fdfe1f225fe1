"""Files in the layouts of cameras, phones and microscopes, which a write must leave whole or leave alone."""

import os
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from exif import contents, description, edit, needs_exiftool, tags
from photo_library import EMBED, XMP, draw, place, run
from PIL import Image

import neighbourcap
from neighbourcap.errors import ImageError
from neighbourcap.library import inside_photo
from neighbourcap.photos.metadata import reading

pytestmark = [needs_exiftool, pytest.mark.usefixtures("one_exiftool")]

VIDEO = b"\0\0\0\x14ftypmp42\0\0\0\0mp42" + b"frames " * 40
MOTION = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" '
    'xmlns:xmpNote="http://ns.adobe.com/xmp/note/" GCamera:MotionPhoto="1" {}/></rdf:RDF></x:xmpmeta>'
)


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def insert(photo, *segments, trailer=b""):
    content = photo.read_bytes()
    photo.write_bytes(content[:2] + b"".join(segments) + content[2:] + trailer)


def box(name, content):
    return struct.pack(">I4s", len(content) + 8, name) + content


def heic(folder):
    pillow_heif.register_heif_opener()
    return draw(folder / "a.heic", xmp=MOTION.format("").encode())


def assert_left_alone(photo, cause):
    before = contents(photo.parent)
    with pytest.raises(ImageError, match=rf"{cause}.*Use --sidecar xmp"):
        run(photo, **EMBED)
    assert contents(photo.parent) == before
    assert run(photo, **XMP)


def test_a_motion_photo_keeps_its_marker_its_video_and_the_rest_of_its_xmp(photo):
    guid, rest = "A" * 32, MOTION.format('GCamera:Notes="many"').replace('GCamera:MotionPhoto="1"', "").encode()
    continued = b"http://ns.adobe.com/xmp/extension/\0" + guid.encode() + struct.pack(">II", len(rest), 0) + rest
    first = b"http://ns.adobe.com/xap/1.0/\0" + MOTION.format(f'xmpNote:HasExtendedXMP="{guid}"').encode()
    insert(photo, segment(0xE1, first), segment(0xE1, continued), trailer=VIDEO)
    before = tags(photo)
    run(photo, **EMBED, keywords=True)
    content = photo.read_bytes()
    assert description(photo) == "A dog."
    assert (b'GCamera:MotionPhoto="1"' in content, content.endswith(VIDEO), continued in content) == (True,) * 3
    assert content.count(b"<rdf:Description") == 2  # Android looks for the marker in each one of the first packet
    neighbourcap.undo_captions(photo)
    assert tags(photo) == before


def test_a_heic_motion_photo_needs_a_newer_exiftool_and_is_checked_with_any(photo, monkeypatch):
    photo = heic(photo.parent)
    start = photo.stat().st_size + 8
    pointer = box(b"sefd", b"MotionPhoto_Datampv2" + struct.pack(">II", start, len(VIDEO)))
    photo.write_bytes(photo.read_bytes() + box(b"mpvd", VIDEO) + pointer)
    monkeypatch.setattr(reading.ExifTool, "version", 13.48)
    with pytest.raises(ImageError, match=r"needs ExifTool 13\.49 or later, and this is 13\.48"):
        run(photo, **EMBED)
    monkeypatch.setattr(reading.ExifTool, "version", 99)
    assert_left_alone(photo, "would change or move its video")


@pytest.mark.parametrize(
    ("name", "options", "needed"),
    [("a.jpg", {}, "12.40"), ("a.webp", {}, "12.46"), ("a.webp", {"lossless": True}, "13.15")],
)
def test_each_kind_of_file_has_its_oldest_exiftool(photo, name, options, needed, monkeypatch):
    Image.new("RGBA" if options else "RGB", (8, 8), (9, 9, 9, 9)).save(photo := photo.with_name(name), **options)
    monkeypatch.setattr(reading.ExifTool, "version", 12.16)
    assert_left_alone(photo, f"needs ExifTool {needed}")


def test_a_second_picture_stays_where_its_index_says_or_the_photo_is_left_alone(photo):
    frames = [Image.effect_noise((32, 32), 40 + at) for at in range(2)]
    frames[0].save(photo, "MPO", save_all=True, append_images=frames[1:])
    content = photo.read_bytes()
    end = (start := content.index(b"MPF\0") - 4) + 2 + int.from_bytes(content[start + 2 : start + 4])
    late = segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + MOTION.format("").encode())
    index = bytearray(content[start:end])
    at = index.rindex(struct.pack("<I", offset := content.rindex(b"\xff\xd8\xff") - start - 8))
    index[at : at + 4] = struct.pack("<I", offset + len(late))
    (other := photo.with_name("b.jpg")).write_bytes(content[:start] + index + late + content[end:])
    assert_left_alone(other, "MPImage would no longer be where")

    run(photo, **EMBED)
    with Image.open(photo) as image:
        image.seek(1)
        assert (description(photo), image.load() is not None) == ("A dog.", True)


@pytest.mark.parametrize(
    "layout", [{"imagej": True, "compression": "zlib"}, {"imagej": True, "truncate": True}, {"ome": True}], ids=str
)
def test_a_microscopes_header_is_no_caption_and_stays(tmp_path, layout):
    stack = np.random.default_rng(0).integers(0, 255, (3, 2, 8, 8), dtype=np.uint8)
    tifffile.imwrite(photo := tmp_path / "a.tif", stack, metadata={"axes": "ZCYX"}, **layout)
    assert run(photo, **EMBED)
    run(photo, "A cat.", **EMBED, if_captioned="replace", renew=True)
    assert description(photo) == "A cat."
    assert np.array_equal(tifffile.imread(photo), stack)


def test_a_stack_that_imagej_reads_as_one_block_is_not_split(tmp_path):
    tifffile.imwrite(photo := tmp_path / "a.tif", np.ones((6, 8, 8), np.uint8), imagej=True)
    assert_left_alone(photo, "would change or move its picture")


def test_data_that_no_tag_names_is_not_dropped(tmp_path):
    notes = b"A program's notes. " * 100
    entries = {256: 2, 257: 2, 258: 8, 262: 1, 273: 8 + len(notes), 278: 2, 279: 4}
    directory = b"\x07\0" + b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in entries.items())
    header = b"II*\0" + struct.pack("<I", 12 + len(notes))
    (photo := tmp_path / "a.tif").write_bytes(header + notes + b"abcd" + directory + bytes(4))
    assert_left_alone(photo, "would drop data")


def test_signed_content_credentials_are_not_broken(photo):
    label = box(b"jumd", b"c2pa" + bytes.fromhex("00110010800000aa00389b71") + b"\x03c2pa\0")
    insert(photo, segment(0xEB, b"JP\0\x01\0\0\0\x01" + box(b"jumb", label)))
    assert_left_alone(photo, "Content Credentials")


@pytest.mark.parametrize(
    ("spoiled", "cause"),
    [
        (
            lambda words: [word for word in words if not word.startswith("-XMP:XMP")] + ["-XMP-xmp:Rating=1"],
            "read back",
        ),
        (lambda words: [*words, "-Artist=Somebody"], "change or move its EXIF"),
        (lambda words: [*words, "-Comment="], "change or move its header"),
    ],
    ids=["our text", "EXIF", "a comment"],
)
def test_whatever_exiftool_gets_wrong_is_noticed(photo, monkeypatch, spoiled, cause):
    edit(photo, "-EXIF:Artist=Me", "-Comment=Mine")
    write = inside_photo.InsidePhoto._run
    monkeypatch.setattr(inside_photo.InsidePhoto, "_run", lambda self, words, file: write(self, spoiled(words), file))
    assert_left_alone(photo, cause)


def test_exif_that_cannot_be_rewritten_keeps_its_filler_and_the_photo_gets_its_caption(photo, caplog):
    entries = struct.pack("<HHHII", 2, 0x10E, 2, 9, 38) + struct.pack("<HHIII", 0x8769, 4, 1, 48, 0)
    damaged = struct.pack("<HHHIII", 1, 1, 282, 1, 0, 0)
    insert(photo, exif := segment(0xE1, b"Exif\0\0II*\0\x08\0\0\0" + entries + b"SONY DSC\0\0" + damaged))
    run(photo, **EMBED)
    assert (description(photo), exif in photo.read_bytes()) == ("A dog.", True)
    assert "keeps its camera's filler" in caplog.text
    before = contents(photo.parent)
    run(photo, **EMBED, renew=True)
    assert contents(photo.parent) == before


def test_a_photo_keeps_its_date(photo):
    os.utime(photo, (1_300_000_000,) * 2)
    run(photo, **EMBED)
    assert (description(photo), photo.stat().st_mtime) == ("A dog.", 1_300_000_000)


def test_links_are_neither_split_nor_followed_out_of_the_folder(photo, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (link := photo.with_name("link.jpg")).symlink_to(outside := draw(tmp_path / "elsewhere/b.jpg"))
    assert_left_alone(link, "outside the folders")
    assert description(outside) is None
    os.link(photo, tmp_path / "twin.jpg")
    assert_left_alone(photo, "hard links")


def test_nothing_is_written_in_another_programs_library(tmp_path):
    (folder := tmp_path / "Mine.photoslibrary").mkdir()
    with pytest.raises(ImageError, match="belongs to another program"):
        run(photo := draw(folder / "a.jpg"), **XMP)
    assert list(folder.iterdir()) == [photo]


def test_a_raw_file_under_another_name_is_never_changed(tmp_path):
    photo = tmp_path / "a.tif"
    mosaic = np.random.default_rng(0).integers(0, 4000, (64, 64), dtype=np.uint16)
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50706, "B", 4, (1, 4, 0, 0))]
    tifffile.imwrite(photo, mosaic, photometric="cfa", extratags=pattern)
    before = photo.read_bytes()
    run(photo, **EMBED)
    assert (photo.read_bytes(), description(place(photo, XMP))) == (before, "A dog.")
    assert description(Path(photo.with_suffix(".xmp"))) == "A dog."
