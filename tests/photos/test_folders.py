import pytest
from PIL import Image

from neighbourcap.photos.folders import managed_folder_of, walk_files


def test_files_come_by_name_once_each_without_system_files(tmp_path):
    for name in ["b", "a", "y/d", "x/c", "._a", ".cache/e", "@eaDir/f", "__MACOSX/g", "../outside/h"]:
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).touch()
    root = tmp_path / "root"
    (root / "x" / "up").symlink_to(root)
    (root / "z").symlink_to(tmp_path / "outside")
    (root / "self").symlink_to("self")
    assert [file.relative_to(root).as_posix() for file in walk_files(root)] == ["a", "b", "self", "x/c", "y/d", "z/h"]


@pytest.mark.parametrize(
    "name",
    ["#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "My.photoslibrary", "A.lrlibrary", "A Previews.LRDATA"],
)
def test_a_managed_folder_is_entered_only_if_it_is_named_and_is_known_through_links(tmp_path, name):
    inside = tmp_path / name / "day 1"
    inside.mkdir(parents=True)
    (tmp_path / "recycle").mkdir()
    for file in (inside / "a.jpg", tmp_path / "recycle" / "b.jpg"):
        file.touch()
    (tmp_path / "link").symlink_to(inside)
    assert [file.name for file in walk_files(tmp_path)] == ["b.jpg"]
    assert [file.name for file in walk_files(tmp_path / name)] == ["a.jpg"]
    assert managed_folder_of(tmp_path / "link" / "a.jpg") == managed_folder_of(tmp_path / name) == tmp_path / name
    assert managed_folder_of(tmp_path / "recycle" / "b.jpg") is None


def test_masks_are_left_out_and_photos_of_masks_are_not(tmp_path):
    kept = {"face.jpg": "RGB", "face_mask.png": "RGB", "gas_mask.png": "L"}
    for name, mode in (kept | {"face-masklabel.png": "RGB", "face-condlabel.png": "RGB", "face.mask.png": "1"}).items():
        Image.new(mode, (4, 4)).save(tmp_path / name)
    assert [file.name for file in walk_files(tmp_path)] == list(kept)
