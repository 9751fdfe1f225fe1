import logging

from neighbourcap.library.inputs import find_inputs


def test_other_files_are_counted_but_sidecars_are_not(tmp_path, caplog):
    for name in ("a.jpg", "a.jpg.xmp", "a.XMP", "a.caption", "film.mov"):
        (tmp_path / name).touch()
    with caplog.at_level(logging.INFO, "neighbourcap"):
        assert [item.file.name for item in find_inputs(tmp_path, takes_photos=True, on_error=print)] == ["a.jpg"]
    assert "like photos: 1, such as film.mov" in caplog.text
