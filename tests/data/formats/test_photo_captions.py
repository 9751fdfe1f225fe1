import pytest
from caption_layouts import read_captions, write, write_photos
from exif import edit, needs_exiftool
from photo_library import library_for

from neighbourcap.errors import DataError
from neighbourcap.library.by_hand import write_by_hand
from neighbourcap.library.inputs import Input

pytestmark = needs_exiftool


def test_captions_inside_photos_and_in_sidecars_are_read_together(tmp_path, monkeypatch):
    write_photos(tmp_path, ["a.png", "b.png", "c.png", "d.png", "e.png"])
    edit(tmp_path / "a.png", "-XMP-dc:Description=Größe & Salz")
    edit(tmp_path / "b.png", "-EXIF:ImageDescription=From EXIF")
    edit(tmp_path / "c.png", "-XMP-dc:Description=Inside")
    edit(tmp_path / "d.png", "-EXIF:ImageDescription=SONY DSC")
    inside = {"a.png": ["Größe & Salz"], "b.png": ["From EXIF"], "c.png": ["Inside"]}
    assert read_captions(tmp_path)[0] == inside
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        with pytest.raises(DataError, match=r"Found no captions.*needs the program ExifTool"):
            read_captions(tmp_path)

    edit(tmp_path / "a.png.xmp", "-XMP-xmp:Rating=3")
    edit(tmp_path / "c.png.xmp", "-XMP-dc:Description=Beside")
    captions, problems = read_captions(tmp_path)
    assert captions == inside | {"c.png": ["Beside"]}
    assert [problem.split(": ")[0] for problem in problems] == ["d.png", "e.png"]


def test_a_raw_file_and_its_jpeg_are_one_photo(tmp_path):
    write_photos(tmp_path, ["a.jpg"])
    write(tmp_path / "a.nef", "sensor data")
    edit(tmp_path / "a.nef.xmp", "-XMP-dc:Description=A dog runs.")
    assert read_captions(tmp_path) == ({"a.jpg": ["A dog runs."]}, [])


@pytest.mark.parametrize("where", [{"sidecar": "xmp"}, {"sidecar": "caption"}, {"embed": True}], ids=str)
def test_our_own_captions_count_unless_they_are_left_out(tmp_path, where, caplog):
    write_photos(tmp_path, ["a.png", "b.png"])
    ours, corrected = (Input(str(file), file.stem, file) for file in sorted(tmp_path.iterdir()))
    with library_for(tmp_path, **where, keywords=True, prefix="ohwx") as texts:
        texts.store([(item, {"caption": "A dog.", "keywords": ["dog"]}) for item in (ours, corrected)])
        write_by_hand(texts, corrected, "A cat.")
    assert read_captions(tmp_path) == ({"a.png": ["ohwx A dog."], "b.png": ["ohwx A cat."]}, [])
    assert "1 captions are as `neighbourcap caption` wrote them" in caplog.text
    assert read_captions(tmp_path, skip_unedited=True) == ({"b.png": ["ohwx A cat."]}, [])
