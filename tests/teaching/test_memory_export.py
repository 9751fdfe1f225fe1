import json

from caption_layouts import load_references

import neighbourcap


def test_an_export_loads_again_with_its_ids(model_dir, photo_files, tmp_path):
    names = ["Rex's ball.png", "rex.png", "rex.jpg", "50% [off]!.png"]
    (tmp_path / "photos").mkdir()
    for name, photo in zip(names, photo_files, strict=False):
        (tmp_path / "photos" / name).write_bytes(photo.read_bytes())
    expected = {name: [f"A photo called {name} here."] for name in names}
    (tmp_path / "photos/captions.json").write_text(json.dumps(expected))
    memory = neighbourcap.build_memory(tmp_path / "photos", tmp_path / "memory", model_dir)
    assert neighbourcap.export_memory(memory, tmp_path / "export")["photos"] == 4
    for options in ({}, {"features": tmp_path / "export/regions"}):
        splits = load_references(tmp_path / "export", strict=True, **options)
        assert {image: captions for split in splits.values() for image, captions in split.items()} == expected
