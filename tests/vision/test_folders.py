from neighbourcap.vision.folders import walk_files


def test_files_come_by_name_once_each_without_system_files(tmp_path):
    for name in ["b", "a", "y/d", "x/c", "._a", ".cache/e", "@eaDir/f", "__MACOSX/g", "../outside/h"]:
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).touch()
    root = tmp_path / "root"
    (root / "x" / "up").symlink_to(root)
    (root / "z").symlink_to(tmp_path / "outside")
    (root / "self").symlink_to("self")
    assert [file.relative_to(root).as_posix() for file in walk_files(root)] == ["a", "b", "self", "x/c", "y/d", "z/h"]
